//! Spellings that a provider or a person may take for the same name.
//!
//! Compare folded names only where a match restricts: a limit, a lease, a stop or a `forbid`.
//! Whatever allows a call compares the exact name.

use unicode_normalization::UnicodeNormalization;

use super::text::is_hidden;

/// The id in NFKC, trimmed and in lower case.
pub fn fold_id(id: &str) -> String {
    let is_padding = |c: char| c.is_whitespace() || is_hidden(c);
    if id.is_ascii() {
        return id.trim_matches(is_padding).to_ascii_lowercase();
    }
    // Through upper case, so that `ß` meets `ss`, and the Turkish `ı` meets `i`.
    let lower = id.nfkc().flat_map(char::to_lowercase);
    let cased = lower.flat_map(char::to_uppercase).flat_map(char::to_lowercase);
    cased.nfkc().collect::<String>().replace("i\u{307}", "i").trim_matches(is_padding).to_owned()
}

/// As [`fold_id`], without `_` and `-`. Go's JSON reader takes `Order_ID` for `order_id`, and
/// protobuf's takes `orderId`.
pub fn fold_key(key: &str) -> String {
    fold_id(key).replace(['_', '-'], "")
}

pub fn same_name(one: &str, other: &str) -> bool {
    one == other || fold_id(one) == fold_id(other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_id_fold_alike() {
        for spelling in ["#a1", "#A1 ", "\t#A1\n", "\u{feff}#A1\u{a0}", "＃Ａ１", "#A¹"] {
            assert_eq!(fold_id(spelling), "#a1", "{spelling:?}");
        }
        for (one, other) in [("Straße", "STRASSE"), ("ẞ", "ss"), ("é", "E\u{301}"), ("İd", "ıD")]
        {
            assert!(same_name(one, other), "{one} {other}");
        }
        assert!(!same_name("A-1", "A1") && !same_name("e", "é") && !same_name("a b", "ab"));
    }

    #[test]
    fn keys_fold_as_json_readers_match_them() {
        for key in ["Amount_Cents", "amountCents", "amount-cents", "amount_centſ"] {
            assert_eq!(fold_key(key), "amountcents");
        }
        assert_eq!(fold_key("\u{212a}ey"), "key");
    }
}
