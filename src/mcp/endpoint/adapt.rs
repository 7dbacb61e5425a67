//! Changes a definition or a result only where the caller's revision cannot express it.

use std::borrow::Cow;

use serde_json::{Value, json};

use crate::mcp::protocol::Revision;

/// Legacy revisions want an output schema to describe an object, and each top-level property's
/// schema to be an object. Their clients reject the whole list otherwise.
pub fn definition(tool: &Value, revision: Revision) -> Cow<'_, Value> {
    let mut tool = Cow::Borrowed(tool);
    // Clients of any revision reject the whole list for these two.
    if tool["inputSchema"].as_object().is_some_and(|schema| !schema.contains_key("type")) {
        tool.to_mut()["inputSchema"]["type"] = "object".into();
    }
    for (key, empty) in [("properties", json!({})), ("required", json!([]))] {
        if tool["inputSchema"]
            .get(key)
            .is_some_and(|it| it.is_null() || *it == json!([]) && *it != empty)
        {
            tool.to_mut()["inputSchema"][key] = empty;
        }
    }
    if revision.is_modern() {
        return tool;
    }
    if tool.get("outputSchema").is_some_and(|schema| schema["type"] != "object")
        && let Some(fields) = tool.to_mut().as_object_mut()
    {
        fields.shift_remove("outputSchema");
    }
    for path in ["/inputSchema/properties", "/outputSchema/properties"] {
        let properties = tool.pointer(path).and_then(Value::as_object);
        if properties.is_some_and(|properties| properties.values().any(Value::is_boolean))
            && let Some(Value::Object(properties)) = tool.to_mut().pointer_mut(path)
        {
            for schema in properties.values_mut().filter(|schema| schema.is_boolean()) {
                *schema = if *schema == true { json!({}) } else { json!({"not": {}}) };
            }
        }
    }
    tool
}

pub fn result(result: &mut Value, revision: Revision) {
    let Some(fields) = result.as_object_mut() else {
        return;
    };
    let mut inexpressible = None;
    if revision.is_modern() {
        fields.insert("resultType".to_owned(), "complete".into());
    } else if fields.get("structuredContent").is_some_and(|value| !value.is_object()) {
        inexpressible = fields.shift_remove("structuredContent").filter(|value| !value.is_null());
    }
    let Value::Array(content) = fields.entry("content").or_insert_with(|| json!([])) else {
        return;
    };
    if let Some(value) = inexpressible {
        let repeats = |block: &Value| {
            let text = block["text"].as_str().unwrap_or_default();
            value == text || serde_json::from_str::<Value>(text).is_ok_and(|said| said == value)
        };
        if !content.iter().any(repeats) {
            content.push(text_block(crate::model::numerals::restore(&value.to_string()).into()));
        }
    }
    for block in content {
        match block["type"].as_str() {
            Some("resource_link") if revision < Revision::Jun2025 => {
                *block = text_block(block.to_string())
            }
            Some("audio") if revision < Revision::Mar2025 => {
                let audio = json!({"uri": "sayso:audio", "mimeType": block["mimeType"], "blob": block["data"]});
                *block = json!({"type": "resource", "resource": audio});
            }
            _ => {}
        }
    }
}

fn text_block(text: String) -> Value {
    json!({"type": "text", "text": text})
}
