//! Reading outside JSON so that what is checked, shown, digested and sent is one value.

use std::cell::RefCell;
use std::fmt;

use serde::Serialize;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::text::Text;

/// serde_json reads an object whose key starts so as another value altogether.
const PRIVATE_KEY: &str = "$serde_json::private::";
const TOO_DEEP: &str = "nesting is past the limit of";
const MAX_NOTES: usize = 8;

#[derive(Debug)]
pub struct Parsed {
    pub value: Value,
    /// Where `value` is not what the sender wrote: rounded numbers and repeated keys.
    pub inexact: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct JsonError(#[from] serde_json::Error);

impl JsonError {
    /// serde carries a visitor's error as text alone.
    pub fn is_too_deep(&self) -> bool {
        self.0.to_string().starts_with(TOO_DEEP)
    }

    /// What stands in `text` where the reading stopped.
    pub fn found_in(&self, text: &str) -> Option<Text> {
        let line = text.lines().nth(self.0.line().checked_sub(1)?)?;
        let rest = line.get(self.0.column().saturating_sub(1)..)?;
        Some(Text::clipped(rest.trim_end(), 20))
    }
}

pub fn parse(bytes: &[u8], max_depth: usize) -> Result<Parsed, JsonError> {
    let notes = RefCell::new(Vec::new());
    let mut reader = serde_json::Deserializer::from_slice(bytes);
    let value = Strict { depth: 0, max_depth, notes: &notes }.deserialize(&mut reader)?;
    reader.end()?;
    let mut inexact = notes.into_inner();
    inexact.extend(rounded_numbers(bytes).take(MAX_NOTES).map(|span| {
        let shown = Text::clipped(&String::from_utf8_lossy(&bytes[span]), 40);
        format!("the number {shown} cannot be forwarded exactly")
    }));
    Ok(Parsed { value, inexact })
}

/// What an observer said: JSON if it is that, with any number that would be rounded marked.
pub fn reading(text: &str, max_depth: usize) -> Value {
    let marked = super::numerals::mark(text.as_bytes());
    parse(&marked, max_depth).map_or_else(|_| text.into(), |parsed| parsed.value)
}

/// For Sayso's own types, whose keys are all strings, so that serializing cannot fail.
pub fn to_value(value: &(impl Serialize + ?Sized)) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}

/// See [`to_value`].
pub fn to_string(value: &(impl Serialize + ?Sized)) -> String {
    // Room for most records, which would otherwise be moved three times as they grow.
    let mut bytes = Vec::with_capacity(1024);
    let written = serde_json::to_writer(&mut bytes, value).ok();
    written.and_then(|()| String::from_utf8(bytes).ok()).unwrap_or_default()
}

/// About how many bytes a value takes as text, found without writing it.
pub fn size_of(value: &Value) -> usize {
    const PUNCTUATION: usize = 4;
    PUNCTUATION
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(size_of).sum(),
            Value::Object(members) => members.iter().map(|(key, it)| key.len() + size_of(it)).sum(),
            Value::Null | Value::Bool(_) | Value::Number(_) => PUNCTUATION,
        }
}

#[derive(Clone, Copy)]
struct Strict<'a> {
    depth: usize,
    max_depth: usize,
    notes: &'a RefCell<Vec<String>>,
}

impl Strict<'_> {
    fn deeper<E: Error>(self) -> Result<Self, E> {
        if self.depth >= self.max_depth {
            return Err(E::custom(format!("{TOO_DEEP} {}", self.max_depth)));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Strict<'_> {
    type Value = Value;
    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Value, D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Strict<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut from: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut items = Vec::new();
        while let Some(item) = from.next_element_seed(inner)? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut from: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut members = Map::new();
        while let Some(key) = from.next_key::<String>()? {
            if key.starts_with(PRIVATE_KEY) {
                return Err(A::Error::custom(format!("a key may not start with {PRIVATE_KEY}")));
            }
            if members.contains_key(&key) && self.notes.borrow().len() < MAX_NOTES {
                let note = format!("the key \"{}\" is given twice", Text::clipped(&key, 80));
                self.notes.borrow_mut().push(note);
            }
            members.insert(key, from.next_value_seed(inner)?);
        }
        Ok(members.into())
    }
}

/// The numbers in valid JSON that would be sent on as another number. A parser hands over only
/// the rounded value, so this reads the digits themselves.
pub fn rounded_numbers(json: &[u8]) -> impl Iterator<Item = std::ops::Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        while let Some(&byte) = json.get(at) {
            let start = at;
            at += 1;
            if byte == b'"' {
                while let Some(&inner) = json.get(at) {
                    at += if inner == b'\\' { 2 } else { 1 };
                    if inner == b'"' {
                        break;
                    }
                }
            } else if byte == b'-' || byte.is_ascii_digit() {
                at += json[at..].iter().take_while(|b| b"0123456789+-.eE".contains(b)).count();
                let literal = String::from_utf8_lossy(&json[start..at]);
                if !survives(&literal) && literal.parse::<f64>().is_ok() {
                    return Some(start..at);
                }
            }
        }
        None
    })
}

fn survives(literal: &str) -> bool {
    if literal.parse::<i64>().is_ok() || literal.parse::<u64>().is_ok() {
        return true;
    }
    let significant = |number: &str| {
        let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    // An integer past 64 bits would leave as a float, even where its digits are kept.
    literal.contains(['.', 'e', 'E'])
        && literal
            .parse::<f64>()
            .is_ok_and(|float| significant(&format!("{float:e}")) == significant(literal))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notes(json: &str) -> Vec<String> {
        parse(json.as_bytes(), 8).unwrap().inexact
    }

    #[test]
    fn exact_values_pass() {
        let json =
            r#"[0.1, 1.50, -0.0, 1e3, 18446744073709551615, true, "\"1.00000000000000000001"]"#;
        assert_eq!(notes(json), Vec::<String>::new());
    }

    #[test]
    fn whatever_would_change_on_the_way_is_noted() {
        for json in ["18446744073709551616", "0.10000000000000000001", "1e-999", r#"{"a":1,"a":2}"#]
        {
            assert_eq!(notes(json).len(), 1, "{json}");
        }
    }

    #[test]
    fn private_keys_and_deep_nesting_are_refused() {
        assert!(parse(br#"{"a":{"$serde_json::private::RawValue":"[1]"}}"#, 8).is_err());
        assert!(parse(b"[[1]]", 2).is_ok());
        assert!(parse(b"[[[1]]]", 2).unwrap_err().to_string().contains("limit of 2"));
    }
}
