//! What a provider offers besides tools. Each resource, template and prompt, and its instructions,
//! is given the form of a tool that only reads, so that the same gates stand before it.

use serde_json::{Map, Value, json};

use super::ids::ProviderName;
use super::text::Text;

/// Keys of such a definition. They are taken out of what a provider calls a tool.
pub const KIND_KEY: &str = "sayso/kind";
const LISTED_KEY: &str = "sayso/listed";

pub const RESOURCE_PREFIX: &str = "resource:";
pub const PROMPT_PREFIX: &str = "prompt:";
const INSTRUCTIONS: &str = "server:instructions";

/// A `..` or a `.` that a server could take as a step along a path, however it is encoded.
fn step_pattern() -> String {
    let (dot, slash) = (r"(\.|%(25)*2[eE])", r"([/\\]|%(25)*(2[fF]|5[cC]))");
    format!("{dot}{{2}}{slash}|({slash}|[:=]){dot}{{1,2}}($|{slash}|[?#& ]|%20|%00)")
}

/// A URI without what a server is likely to ignore, to tell whether two may name one resource.
pub fn folded_uri(uri: &str) -> String {
    let path = uri.split(['?', '#']).next().unwrap_or_default();
    let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy().to_lowercase();
    path.split(['/', '\\']).filter(|step| !step.is_empty()).collect::<Vec<_>>().join("/")
}

keywords! {
    /// What a capability is at its provider.
    Offering {
        Tool = "tool",
        Resource = "resource",
        Template = "template",
        Prompt = "prompt",
        Instructions = "instructions",
    }
}

impl Offering {
    pub fn of(definition: &Value) -> Self {
        definition[KIND_KEY].as_str().and_then(|it| it.parse().ok()).unwrap_or(Self::Tool)
    }

    /// The definition of an entry of a provider's list, unless the entry has no URI or name.
    pub fn define(self, listed: Value) -> Option<Value> {
        let text = |key: &str| listed[key].as_str();
        let (name, schema) = match self {
            Self::Tool => return Some(listed),
            Self::Resource => {
                let uri = text("uri")?;
                (
                    format!("{RESOURCE_PREFIX}{uri}"),
                    taking_uri(json!({"type": "string", "const": uri})),
                )
            }
            Self::Template => {
                let template = text("uriTemplate")?;
                let not = json!({"pattern": step_pattern()});
                let uri = json!({"type": "string", "pattern": pattern_of(template), "not": not});
                (format!("{RESOURCE_PREFIX}{template}"), taking_uri(uri))
            }
            Self::Prompt => (format!("{PROMPT_PREFIX}{}", text("name")?), prompt_schema(&listed)),
            Self::Instructions => (INSTRUCTIONS.to_owned(), taking(Map::new(), vec![])),
        };
        let Value::Object(mut listed) = listed else { return None };
        // These follow the content, which is not pinned.
        listed.shift_remove("size");
        listed
            .get_mut("annotations")
            .and_then(Value::as_object_mut)
            .map(|it| it.shift_remove("lastModified"));
        let mut definition = json!({"name": name, "inputSchema": schema, KIND_KEY: self});
        if let Some(description) = listed.shift_remove("description") {
            definition["description"] = description;
        }
        definition[LISTED_KEY] = listed.into();
        Some(definition)
    }

    /// The entry that agents are shown, from a definition under the name that they see.
    pub fn entry(definition: &Value) -> Value {
        let mut entry = definition[LISTED_KEY].as_object().cloned().unwrap_or_default();
        entry.extend(definition.get("description").map(|it| ("description".into(), it.clone())));
        let prompt = definition["name"].as_str().and_then(|it| it.strip_prefix(PROMPT_PREFIX));
        entry.extend(prompt.map(|name| ("name".into(), name.into())));
        entry.into()
    }

    /// The name that calls go by. `chosen` is the contract's, or the tool's own with the prefix.
    pub fn served_name(self, provider: &ProviderName, tool: &Text, chosen: Text) -> Text {
        match self {
            Self::Tool => chosen,
            Self::Resource | Self::Template => tool.clone(),
            Self::Prompt => format!("{PROMPT_PREFIX}{}", chosen.raw()).into(),
            Self::Instructions => format!("instructions:{provider}").into(),
        }
    }

    /// The URI or the name, as its provider knows it.
    pub fn bare_name(self, tool: &str) -> &str {
        match self {
            Self::Tool => tool,
            _ => tool.split_once(':').map_or(tool, |(_, name)| name),
        }
    }
}

fn taking(properties: Map<String, Value>, required: Vec<&str>) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn taking_uri(uri: Value) -> Value {
    taking(Map::from_iter([("uri".into(), uri)]), vec!["uri"])
}

fn prompt_schema(prompt: &Value) -> Value {
    let arguments = prompt["arguments"].as_array().into_iter().flatten();
    let named = arguments.filter_map(|it| Some((it["name"].as_str()?, it["required"] == true)));
    let properties = named.clone().map(|(name, _)| (name.to_owned(), json!({"type": "string"})));
    taking(properties.collect(), named.filter(|it| it.1).map(|it| it.0).collect())
}

/// The URIs that an RFC 6570 template can expand to.
fn pattern_of(template: &str) -> String {
    let literal = |text: &str| -> String {
        let escape =
            |c: char| if r"\^$.|?*+()[]{}".contains(c) { format!("\\{c}") } else { c.into() };
        text.chars().map(escape).collect()
    };
    let (mut pattern, mut rest) = (String::from("^"), template);
    while let Some((before, opened)) = rest.split_once('{')
        && let Some((variables, after)) = opened.split_once('}')
    {
        pattern += &literal(before);
        let is_exploded = variables.contains('*');
        let names = variables.trim_start_matches(['?', '&']).split(',');
        let names: Vec<_> =
            names.map(|it| literal(it.split([':', '*']).next().unwrap_or(it))).collect();
        let value = r"[^&#\x00-\x1f]*";
        pattern += &match variables.chars().next() {
            Some('+') => r"[^\x00-\x1f]+".into(),
            Some('#') => r"(#[^\x00-\x1f]*)?".into(),
            Some('/') if is_exploded => r"(/[^?#\\\x00-\x1f]*)?".into(),
            Some('/') => format!(r"(/[^/?#\\\x00-\x1f]*){{0,{}}}", names.len()),
            Some('?') => format!(r"(\?({0})={value}(&({0})={value})*)?", names.join("|")),
            Some('&') => format!("(&({})={value})*", names.join("|")),
            Some('.' | ';') => r"([.;][^/?#\\\x00-\x1f]*)?".into(),
            _ if pattern.contains(r"\?") => value.into(),
            _ if is_exploded => r"[^?#\\\x00-\x1f]+".into(),
            _ => r"[^/?#\\\x00-\x1f]+".to_owned(),
        };
        rest = after;
    }
    pattern + &literal(rest) + "$"
}
