//! A list of tools, as a provider serves it or a person saves it.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::model::json;
use crate::model::limits::Limits;
use crate::model::source::{FileError, Source};
use crate::model::text::Text;

/// Definitions by name. A tool with no name goes by its place, as `#3`. A name that is listed
/// more than once has all of its definitions, in an array.
pub struct Catalog(pub BTreeMap<Text, Value>);

pub struct CatalogFile {
    pub catalog: Catalog,
    /// Where the catalog may not be all that the file's author meant.
    pub warnings: Vec<Text>,
}

impl Catalog {
    pub fn new(tools: impl IntoIterator<Item = Value>) -> Self {
        let mut named = BTreeMap::<Text, Vec<Value>>::new();
        for (place, tool) in tools.into_iter().enumerate() {
            let name = tool["name"].as_str().map_or_else(|| format!("#{place}"), str::to_owned);
            named.entry(name.into()).or_default().push(tool);
        }
        let one = |all| <[Value; 1]>::try_from(all).map_or_else(Value::Array, |[only]| only);
        Self(named.into_iter().map(|(name, all)| (name, one(all))).collect())
    }

    /// Reads `{"tools": […]}`, a bare array, a whole JSON-RPC reply, or one tool.
    pub fn read(source: &Source) -> Result<CatalogFile, FileError> {
        let refuse = |cause: String| source.error_at(None, cause);
        if source.text.trim().is_empty() {
            return Err(refuse("the file is empty".into()));
        }
        let json::Parsed { mut value, inexact } =
            json::parse(source.text.as_bytes(), Limits::default().nesting).map_err(|error| {
                let found = error.found_in(&source.text).map(|it| format!(", at `{}`", it.raw()));
                let error =
                    refuse(format!("cannot be read as JSON: {error}{}", found.unwrap_or_default()));
                source.with_stray(error)
            })?;
        let mut warnings: Vec<Text> = inexact.into_iter().map(Text::from).collect();
        if let Some(error) = value.get("error").filter(|_| value.get("jsonrpc").is_some()) {
            return Err(refuse(format!("this reply is an error: {}", error["message"])));
        }
        if let Some(result) = value.get_mut("result").filter(|it| it.get("tools").is_some()) {
            value = result.take();
        }
        if value["nextCursor"].as_str().is_some_and(|cursor| !cursor.is_empty()) {
            warnings.push("it has a nextCursor, so it is one page of a longer list".into());
        }
        let tools = match value.get_mut("tools").filter(|it| it.is_array()).map(Value::take) {
            Some(Value::Array(tools)) => tools,
            _ => match value {
                Value::Array(tools) => tools,
                tool if tool["name"].is_string() && tool.get("inputSchema").is_some() => vec![tool],
                _ => return Err(refuse(NOT_A_CATALOG.into())),
            },
        };
        // Saved pages or replies in an array would otherwise pass for nameless tools.
        let is_page = |it: &Value| {
            it.get("name").is_none()
                && (it.get("tools").or(it.get("result")).is_some() || it.is_array())
        };
        if tools.iter().any(is_page) {
            return Err(refuse(
                "this is a list of lists or replies: join their tools in one".into(),
            ));
        }
        Ok(CatalogFile { catalog: Self::new(tools), warnings })
    }
}

const NOT_A_CATALOG: &str =
    r#"holds no list of tools: expected {"tools": […]}, an array, or a reply to tools/list"#;
