//! One change to a call's arguments, as a person types it: `/amount_cents=15000`.

use std::str::FromStr;

use serde_json::Value;

use super::json;
use super::limits::Limits;

#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    /// A JSON pointer.
    pointer: String,
    /// Absent to leave the argument out.
    value: Option<Value>,
}

impl FromStr for Edit {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let (pointer, value) =
            text.split_once('=').ok_or("write POINTER=JSON, such as /amount_cents=15000")?;
        let pointer = format!("/{}", pointer.trim().trim_start_matches('/'));
        let value = Some(value.trim()).filter(|value| !value.is_empty());
        Ok(Self { pointer, value: value.map(typed_json).transpose()? })
    }
}

impl Edit {
    pub fn apply(&self, arguments: &mut Value) -> Result<(), String> {
        let (parent, last) = self.pointer.rsplit_once('/').unwrap_or_default();
        let name = last.replace("~1", "/").replace("~0", "~");
        let nowhere = || format!("the arguments have nothing at {}", self.pointer);
        match (arguments.pointer_mut(parent), self.value.clone()) {
            (Some(Value::Object(members)), Some(value)) => drop(members.insert(name, value)),
            (Some(Value::Object(members)), None) => {
                members.shift_remove(&name).ok_or_else(nowhere)?;
            }
            (Some(Value::Array(items)), value) => {
                let at = name.parse::<usize>().ok().filter(|at| *at < items.len());
                let at = at.ok_or_else(nowhere)?;
                items.splice(at..=at, value);
            }
            _ => return Err(nowhere()),
        }
        Ok(())
    }
}

/// JSON that a person typed. A number that would be rounded is refused.
pub fn typed_json(text: &str) -> Result<Value, String> {
    let parsed = json::parse(text.as_bytes(), Limits::default().nesting).map_err(|_| {
        format!("{text} is not JSON: write a number as bare digits, and text in double quotes")
    })?;
    match parsed.inexact.is_empty() {
        true => Ok(parsed.value),
        false => Err(format!("{text} cannot be kept exactly as it is written")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn edited(edit: &str) -> Result<Value, String> {
        let mut arguments = json!({"n": 1, "items": [{"a/b": 2}, 3]});
        edit.parse::<Edit>()?.apply(&mut arguments).map(|()| arguments)
    }

    #[test]
    fn an_edit_sets_adds_or_removes() {
        assert_eq!(edited("/n=150").unwrap()["n"], 150);
        assert_eq!(edited("note = \"a=b\"").unwrap()["note"], "a=b");
        assert_eq!(edited("/items/0/a~1b=null").unwrap()["items"], json!([{"a/b": null}, 3]));
        assert_eq!(edited("/items/0=").unwrap()["items"], json!([3]));
        for wrong in
            ["/n", "/n=word", "/items/2=1", "/none/n=1", "/none=", "/n=0.10000000000000000001"]
        {
            assert!(edited(wrong).is_err(), "{wrong}");
        }
    }
}
