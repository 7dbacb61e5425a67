//! Text from agents, providers and people, which must stay text wherever it is shown.

use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};
use unicode_general_category::{GeneralCategory as Category, get_general_category};
use utoipa::ToSchema;

/// Outside text. It is stored and sent as it came; `Display` shows hidden characters as escapes.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
#[serde(transparent)]
pub struct Text(String);

impl Text {
    /// The characters as they came: for comparing and forwarding, never for showing.
    pub fn raw(&self) -> &str {
        &self.0
    }

    /// With a full stop, unless it ends in one or the like, so that another sentence can follow.
    pub fn as_sentence(&self) -> String {
        let text = self.raw().trim_end();
        if text.ends_with(['.', '!', '?']) { text.into() } else { format!("{text}.") }
    }

    pub fn is_blank(&self) -> bool {
        self.0.trim().is_empty()
    }

    /// At most `chars` characters of `text`, with a visible mark where it was cut.
    pub fn clipped(text: &str, chars: usize) -> Self {
        let mut rest = text.chars();
        let mut kept: String = rest.by_ref().take(chars).collect();
        if rest.next().is_some() {
            kept.push('…');
        }
        Self(kept)
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = String::with_capacity(self.0.len());
        for c in self.0.chars() {
            match escape(c) {
                Some(escaped) => shown.push_str(&escaped),
                None => shown.push(c),
            }
        }
        f.pad(&shown)
    }
}

/// Whether a terminal would obey this character, drop it, or draw it as nothing or as a space.
pub fn is_hidden(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_control();
    }
    // Letters, marks and symbols that Unicode nonetheless lets a renderer leave blank.
    let blank = matches!(c,
        '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}'
        | '\u{2800}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{ffa0}' | '\u{e0000}'..='\u{e0fff}');
    blank
        || matches!(
            get_general_category(c),
            Category::Control
                | Category::Format
                | Category::LineSeparator
                | Category::ParagraphSeparator
                | Category::SpaceSeparator
                | Category::PrivateUse
                | Category::Unassigned
        )
}

/// How a hidden character is shown; `None` for one that shows as itself.
pub fn escape(c: char) -> Option<String> {
    is_hidden(c).then(|| c.escape_default().to_string())
}

/// The same JSON value, with the hidden characters that JSON lets pass written as `\uXXXX`.
pub fn terminal_safe_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if c >= '\u{7f}' && is_hidden(c) {
            for unit in c.encode_utf16(&mut [0; 2]) {
                let _ = write!(safe, "\\u{unit:04x}");
            }
        } else {
            safe.push(c);
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_characters_show_as_escapes() {
        let text = Text::from("a\x1b[2J\n\u{9b}\u{202e}\u{200b}\u{e0041}é漢");
        assert_eq!(text.to_string(), r"a\u{1b}[2J\n\u{9b}\u{202e}\u{200b}\u{e0041}é漢");
    }

    #[test]
    fn safe_json_keeps_its_value() {
        let value = serde_json::json!({"k\u{202e}": "\u{9b}\u{7f}\u{e0041}\n"});
        let safe = terminal_safe_json(&value.to_string());
        assert!(!safe.chars().any(is_hidden));
        assert_eq!(serde_json::from_str::<serde_json::Value>(&safe).unwrap(), value);
    }
}
