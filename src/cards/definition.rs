//! A tool's definition, with its inputs as a table. Every value in it is shown.

use serde_json::{Map, Value};

use super::text::{compact, key_of};
use super::{Doc, Line, Tone};

const WIDEST_NAME: usize = 24;

pub fn write(tool: &Value, doc: &mut Doc) {
    doc.heading("What the model is told", "written by the provider");
    let mut rest = tool.as_object().cloned().unwrap_or_default();
    if let Some(Value::String(description)) = take_if(&mut rest, "description", Value::is_string) {
        doc.quote(&description, Tone::Claim);
    }
    if let Some(Value::Object(schema)) = rest.get_mut("inputSchema") {
        inputs(schema, doc);
    }
    doc.gap();
    doc.members(rest.iter().map(|(key, value)| (key.as_str(), value)), Tone::Plain);
}

/// Writes the schema's properties, and takes out of it what that has said.
fn inputs(schema: &mut Map<String, Value>, doc: &mut Doc) {
    let all_objects =
        |it: &Value| it.as_object().is_some_and(|all| all.values().all(Value::is_object));
    let Some(Value::Object(properties)) = take_if(schema, "properties", all_objects) else {
        return;
    };
    let is_property = |name: &Value| name.as_str().is_some_and(|it| properties.contains_key(it));
    let all_known = |it: &Value| it.as_array().is_some_and(|names| names.iter().all(is_property));
    let required = take_if(schema, "required", all_known).unwrap_or_default();
    let widths = properties.keys().map(|name| key_of(name).width());
    let widest = widths.filter(|width| *width <= WIDEST_NAME).max().unwrap_or(0);
    for (name, property) in &properties {
        let mut keywords = property.as_object().cloned().unwrap_or_default();
        let about = take_if(&mut keywords, "description", Value::is_string);
        let kind = take_if(&mut keywords, "type", |it| it.as_str().is_some_and(is_word));
        let is_required =
            required.as_array().is_some_and(|all| all.contains(&name.as_str().into()));
        let head = [
            Line::from(kind.as_ref().and_then(Value::as_str)),
            is_required.then(|| Tone::Warning.of("required")).into(),
        ];
        let bounds = keywords
            .iter()
            .map(|(key, value)| key_of(key).toned(Tone::Muted) + " " + compact(value, Tone::Plain));
        let name = key_of(name).toned(Tone::Strong);
        let gap = Line::blank(widest.saturating_sub(name.width()) + 2);
        doc.hanging(Line::blank(2) + name + gap, Line::join(head.into_iter().chain(bounds), " · "));
        for line in about.iter().filter_map(Value::as_str).flat_map(|text| text.split('\n')) {
            doc.barred(Line::blank(widest + 4) + Tone::Border.of("│ "), Tone::Claim.of(line));
        }
    }
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_lowercase())
}

fn take_if(
    from: &mut Map<String, Value>,
    key: &str,
    fits: impl Fn(&Value) -> bool,
) -> Option<Value> {
    if from.get(key).is_some_and(fits) { from.shift_remove(key) } else { None }
}
