//! Numbers in a provider's result that no 64-bit number holds. Each travels as marked text, and
//! is a number again in what the agent is sent.

use std::borrow::Cow;

use serde_json::Value;

use super::json::rounded_numbers;

/// A noncharacter, which Unicode sets aside for a program's own use.
const MARK: char = '\u{fdd0}';

/// JSON in which each number that would be rounded is marked text.
pub fn mark(json: &[u8]) -> Vec<u8> {
    let (mut marked, mut done) = (Vec::with_capacity(json.len()), 0);
    for span in rounded_numbers(json) {
        marked.extend(&json[done..span.start]);
        marked
            .extend(format!("\"{MARK}{}\"", String::from_utf8_lossy(&json[span.clone()])).bytes());
        done = span.end;
    }
    marked.extend(&json[done..]);
    marked
}

/// Undoes [`mark`] in JSON that serde has written.
pub fn restore(json: &str) -> Cow<'_, str> {
    if !json.contains(MARK) {
        return json.into();
    }
    let opening = format!("\"{MARK}");
    let mut parts = json.split(opening.as_str());
    let mut restored = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let is_number = |text: &str| {
            text.starts_with(|c: char| c == '-' || c.is_ascii_digit())
                && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
        };
        let is_value = |after: &str| !restored.ends_with('\\') && !after.starts_with(':');
        match part.split_once('"').filter(|(number, after)| is_number(number) && is_value(after)) {
            Some((number, after)) => restored.extend([number, after]),
            None => restored.extend([opening.as_str(), part]),
        }
    }
    restored.into()
}

pub fn has_marked(value: &Value) -> bool {
    match value {
        Value::String(text) => text.starts_with(MARK),
        Value::Array(items) => items.iter().any(has_marked),
        Value::Object(members) => members.values().any(has_marked),
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_survive_and_text_stays_text() {
        let json = format!(
            r#"{{"a":[25000000000000000001,-12345678901234567.89,1e999,1.5],"{MARK}1":"x\"{MARK}2","b":"{MARK}3,4"}}"#
        );
        let value: Value = serde_json::from_slice(&mark(json.as_bytes())).unwrap();
        assert!(has_marked(&value["a"]));
        assert_eq!(restore(&value.to_string()), json);
    }
}
