//! Addresses that a call can send something to: finding them in text, and telling two apart.

use std::sync::LazyLock;

use regex::Regex;

use super::fold::fold_id;

const TRAILING: &[char] = &['.', ',', ';', ':', '!', '?', ')', ']'];
const QUOTES: &[char] = &['"', '\'', '`', '“', '”', '‘', '’', '«', '»'];
const SHORTEST_IBAN: usize = 15;

#[expect(clippy::expect_used, reason = "the patterns are fixed")]
static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    let rest = r#"[^\s<>"'`]"#;
    let host = r"(?:(?:[\w-]+\.)+\pL[\w-]+|[0-9]{1,3}(?:\.[0-9]{1,3}){3})";
    let link = format!(
        r"[a-zA-Z][a-zA-Z0-9+.-]*://{rest}+|[\w.%+-]+@{host}|{host}(?::[0-9]+)?(?:[/?#]{rest}*)?"
    );
    let iban = r"(?-u:\b)[a-zA-Z]{2}[0-9]{2}(?:[ \u{a0}-]?[a-zA-Z0-9]){11,30}";
    [&link, iban].map(|pattern| Regex::new(pattern).expect("a pattern"))
});

/// The e-mail addresses, links and IBANs in a text, in their order. An IBAN loses its spaces.
pub fn addresses(text: &str) -> Vec<String> {
    let [links, ibans] = &*PATTERNS;
    let links =
        links.find_iter(text).map(|it| (it.start(), it.as_str().trim_end_matches(TRAILING).into()));
    let mut found: Vec<_> = links.collect();
    let mut from = 0;
    while let Some(candidate) = ibans.find_at(text, from) {
        found.extend(iban_in(candidate.as_str()).map(|iban| (candidate.start(), iban)));
        // The match may have run on into the next one.
        from = candidate.start() + 4;
    }
    found.sort_by_key(|(at, _)| *at);
    found.into_iter().map(|(_, address)| address).collect()
}

/// Words may follow an IBAN that is written in groups. Its checksum says where it ends, and failing
/// that, the first group of letters does.
fn iban_in(candidate: &str) -> Option<String> {
    let groups: Vec<_> = candidate.split([' ', '\u{a0}', '-']).collect();
    let through = |end: usize| groups[..end].concat().to_ascii_uppercase();
    let is_word = |group: &&str| group.chars().all(char::is_alphabetic);
    let unchecked = groups.iter().skip(2).position(is_word).map_or(groups.len(), |at| at + 2);
    let checked =
        (1..=groups.len()).map(through).find(|it| it.len() >= SHORTEST_IBAN && has_checksum(it));
    let is_likely =
        |it: &String| it.len() >= SHORTEST_IBAN && it.matches(char::is_numeric).count() >= 8;
    checked.or(Some(through(unchecked)).filter(is_likely))
}

fn has_checksum(iban: &str) -> bool {
    let digits = iban.chars().skip(4).chain(iban.chars().take(4)).filter_map(|c| c.to_digit(36));
    digits.fold(0, |rest, digit| (rest * if digit < 10 { 10 } else { 100 } + digit) % 97) == 1
}

/// The form in which a target is compared. Letter case counts only after a URL's host.
pub fn comparable(value: &str) -> String {
    let from = value.find("://").map_or(0, |at| at + 3);
    let path = value.match_indices(['/', '?', '#', '\\']).map(|(at, _)| at).find(|at| *at >= from);
    let (head, tail) = value.split_at(path.unwrap_or(value.len()));
    let is_url = from > 0 || head.contains(['.', ':']) && !head.contains(' ');
    // A sign that only looks like a capital, such as Kelvin's K, is not one.
    let lower =
        |c: char| c.to_lowercase().next().filter(|it| it.to_uppercase().eq([c])).unwrap_or(c);
    head.chars().map(lower).chain(tail.chars().map(|c| if is_url { c } else { lower(c) })).collect()
}

/// A value with all taken out that a provider or a writer may vary. A match on it must only ever
/// restrict or explain.
pub fn squashed(value: &str) -> String {
    fold_id(value).chars().filter(|c| c.is_alphanumeric()).collect()
}

/// Whether `value` stands in `text` between spaces or quotes, trailing punctuation aside.
pub fn stands_in(text: &str, value: &str) -> bool {
    let (wanted, length) = (comparable(value), value.chars().count());
    let is_edge = |c: Option<char>| c.is_none_or(char::is_whitespace);
    // An apostrophe inside a word is no quote.
    let opens = |before: &str| match before.strip_suffix(QUOTES) {
        Some(earlier) => !earlier.ends_with(char::is_alphanumeric),
        None => is_edge(before.chars().next_back()),
    };
    let closes = |after: &str| {
        let after = after.trim_start_matches(TRAILING);
        match after.strip_prefix(QUOTES) {
            Some(later) => !later.starts_with(char::is_alphanumeric),
            None => is_edge(after.chars().next()),
        }
    };
    !value.trim().is_empty()
        && text.char_indices().map(|(at, _)| text.split_at(at)).any(|(before, rest)| {
            opens(before) && {
                let end = rest.char_indices().nth(length).map_or(rest.len(), |(at, _)| at);
                let (word, after) = rest.split_at(end);
                closes(after) && comparable(word) == wanted
            }
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_found_however_they_are_written() {
        let text = "Mail Bob.X+1@evil.example, see (https://a.example/B?c=1). Or bit.ly/Zx, 10.0.0.1:80/a! \
            Pay de89 3704 0044 0532 0130 00 GB82WEST12345698765432 or XX11 2222 3333 4444 5555 today. \
            It costs 12.50, e.g. in 2027.";
        let expected = [
            "Bob.X+1@evil.example",
            "https://a.example/B?c=1",
            "bit.ly/Zx",
            "10.0.0.1:80/a",
            "DE89370400440532013000",
            "GB82WEST12345698765432",
            "XX112222333344445555",
        ];
        assert_eq!(addresses(text), expected);
    }

    #[test]
    fn case_counts_only_in_a_path() {
        assert_eq!(comparable("HTTPS://A.Example/Path?Q"), "https://a.example/Path?Q");
        assert_eq!(comparable("A.Example/Path"), "a.example/Path");
        assert_eq!(comparable("Acme/Shop"), "acme/shop");
        assert_eq!(comparable("Éva@X.example"), "éva@x.example");
        assert_ne!(comparable("\u{212a}im@x.example"), "kim@x.example");
    }

    #[test]
    fn a_purpose_names_only_whole_values() {
        let purpose = "Pay \"DE89 3704\" 12.50, and tell o'brien@x.example (or Ann@x.example). See a.example/B.";
        for value in ["de89 3704", "o'brien@x.example", "ann@x.example", "A.example/B", "12.50"] {
            assert!(stands_in(purpose, value), "{value}");
        }
        for value in
            ["", " ", "12", "brien@x.example", "o", "x.example", "a.example", "a.example/b"]
        {
            assert!(!stands_in(purpose, value), "{value}");
        }
    }
}
