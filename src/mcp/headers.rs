//! The protocol's HTTP headers, and the parts of a modern request that they mirror.

use std::borrow::Cow;

use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::protocol::method;

pub const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub const NAME: HeaderName = HeaderName::from_static("mcp-name");
/// For how many seconds the client can wait on one request.
pub const WAIT: HeaderName = HeaderName::from_static("sayso-wait");
pub const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");

pub const JSON: &str = "application/json";
pub const EVENT_STREAM: &str = "text/event-stream";

const ENCODED_START: &str = "=?base64?";
const ENCODED_END: &str = "?=";

/// What every request to an MCP server says about its body and the replies that it takes.
pub fn for_client() -> HeaderMap {
    HeaderMap::from_iter([
        (header::CONTENT_TYPE, HeaderValue::from_static(JSON)),
        (header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream")),
    ])
}

/// A header value that debug output hides.
pub fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text.trim()).ok()?;
    value.set_sensitive(true);
    Some(value)
}

pub fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

pub fn has_content_type(headers: &HeaderMap, wanted: &str) -> bool {
    text(headers, header::CONTENT_TYPE)
        .and_then(|value| value.split(';').next())
        .is_some_and(|found| found.trim().eq_ignore_ascii_case(wanted))
}

/// Sets a header to `text`, in Base64 if it could not otherwise travel unchanged.
pub fn mirror(headers: &mut HeaderMap, name: HeaderName, text: &str) {
    let plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && text.trim() == text
        && encoded_part(text).is_none();
    let value = if plain {
        HeaderValue::from_str(text)
    } else {
        HeaderValue::try_from(format!(
            "{ENCODED_START}{}{ENCODED_END}",
            BASE64_STANDARD.encode(text)
        ))
    };
    if let Ok(value) = value {
        headers.insert(name, value);
    }
}

/// The part of a modern request that `Mcp-Name` mirrors.
pub fn name_in<'a>(asked: &str, params: &'a Value) -> Option<&'a str> {
    match asked {
        method::CALL_TOOL | method::GET_PROMPT => params["name"].as_str(),
        method::READ_RESOURCE => params["uri"].as_str(),
        method::GET_TASK | method::UPDATE_TASK | method::CANCEL_TASK => params["taskId"].as_str(),
        _ => None,
    }
}

/// Sets `Mcp-Param-*` for each argument that the tool's definition marks with `x-mcp-header`.
pub fn mirror_arguments(headers: &mut HeaderMap, definition: &Value, arguments: &Value) {
    for (name, argument) in marked_arguments(definition, arguments) {
        if let Some(text) = argument_text(argument) {
            mirror(headers, name, &text);
        }
    }
}

/// Checks that a header, given once, says what the body says.
pub fn check(headers: &HeaderMap, name: &HeaderName, body: &str) -> Result<(), String> {
    match mirrored(headers, name)? {
        Some(found) if found == body => Ok(()),
        Some(_) => Err(format!("the {name} header does not match the body")),
        None => Err(format!("the {name} header is missing")),
    }
}

pub fn check_arguments(
    headers: &HeaderMap,
    definition: &Value,
    arguments: &Value,
) -> Result<(), String> {
    for (name, argument) in marked_arguments(definition, arguments) {
        let found = mirrored(headers, &name)?;
        // `42.0` mirrors `42`.
        let same_number = found
            .as_ref()
            .and_then(|found| found.parse::<f64>().ok())
            .is_some_and(|number| Some(number) == argument.as_f64());
        match argument_text(argument) {
            Some(_) if same_number => {}
            Some(text) => check(headers, &name, &text)?,
            None if found.is_some() => {
                return Err(format!("the {name} header does not correspond to any argument"));
            }
            None => {}
        }
    }
    Ok(())
}

fn mirrored<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<Cow<'a, str>>, String> {
    let mut values = headers.get_all(name).iter();
    let Some(value) = values.next() else {
        return Ok(None);
    };
    if values.next().is_some() {
        return Err(format!("the {name} header is given twice"));
    }
    let decoded = value.to_str().ok().and_then(|text| match encoded_part(text) {
        Some(encoded) => {
            String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned)
        }
        None => Some(Cow::Borrowed(text)),
    });
    decoded.map(Some).ok_or_else(|| format!("the {name} header is neither ASCII nor valid Base64"))
}

fn encoded_part(text: &str) -> Option<&str> {
    text.strip_prefix(ENCODED_START)?.strip_suffix(ENCODED_END)
}

fn argument_text(argument: &Value) -> Option<Cow<'_, str>> {
    match argument {
        Value::String(text) => Some(Cow::Borrowed(text)),
        Value::Bool(_) | Value::Number(_) => Some(Cow::Owned(argument.to_string())),
        _ => None,
    }
}

/// Each marked property's header, with its argument (null if absent).
fn marked_arguments<'a>(definition: &Value, arguments: &'a Value) -> Vec<(HeaderName, &'a Value)> {
    fn collect<'a>(schema: &Value, instance: &'a Value, found: &mut Vec<(HeaderName, &'a Value)>) {
        for (key, property) in schema["properties"].as_object().into_iter().flatten() {
            if let Some(suffix) = property["x-mcp-header"].as_str()
                && let Ok(name) = HeaderName::try_from(format!("mcp-param-{suffix}"))
            {
                found.push((name, &instance[key]));
            }
            collect(property, &instance[key], found);
        }
    }
    let mut found = Vec::new();
    collect(&definition["inputSchema"], arguments, &mut found);
    found
}
