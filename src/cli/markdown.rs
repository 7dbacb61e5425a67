//! Outside text in Markdown, where it must not become a link, a tag or a mention.

use std::fmt::Display;

use crate::model::text::Text;

/// One line, as it reads in a paragraph or in a table's cell.
pub fn escaped(text: impl Display) -> String {
    let shown = Text::from(text.to_string()).to_string();
    let word = |word: &str| {
        // A forge links these whatever their escapes, but never inside a code span.
        let is_linked = ["@", "#", "://", "www."].iter().any(|it| word.to_lowercase().contains(it));
        match is_linked {
            true => format!("`{}`", word.replace('`', "'").replace('|', "\\|")),
            false => word
                .chars()
                .flat_map(|c| "\\`*_[]<>|~&$".contains(c).then_some('\\').into_iter().chain([c]))
                .collect(),
        }
    };
    shown.split(' ').map(word).collect::<Vec<String>>().join(" ")
}

pub fn fenced(language: &str, lines: &[Text]) -> String {
    let runs = lines.iter().flat_map(|line| line.raw().split(|c| c != '`')).map(str::len);
    let fence = "`".repeat(runs.max().unwrap_or(0).max(2) + 1);
    let body: String = lines.iter().map(|line| format!("{line}\n")).collect();
    format!("{fence}{language}\n{body}{fence}\n")
}

pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let line = |cells: [String; N]| format!("| {} |\n", cells.join(" | "));
    let body: String = rows.into_iter().map(|row| line(row.map(escaped))).collect();
    line(headings.map(String::from)) + &line(headings.map(|_| "---".into())) + &body
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outside_text_stays_text() {
        assert_eq!(escaped("[a](b) <img> x|y\n# z"), r"\[a\](b) \<img\> `x\|y\n#` z");
        assert_eq!(escaped("ask @ana at https://x.example`"), "ask `@ana` at `https://x.example'`");
        assert_eq!(fenced("", &["```".into()]), "````\n```\n````\n");
    }
}
