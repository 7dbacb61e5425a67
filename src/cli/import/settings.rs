//! Finding the servers in a client's settings, whichever client wrote them.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::model::source::{FileError, Source};

/// Where a JSON file keeps its servers: Claude and Cursor, then VS Code's `mcp.json`, settings,
/// workspace and dev container, then Zed.
const JSON_PLACES: [&str; 8] = [
    "/mcpServers",
    "/servers",
    "/mcp/servers",
    "/mcp.servers",
    "/settings/mcp/servers",
    "/settings/mcp.servers",
    "/customizations/vscode/mcp/servers",
    "/context_servers",
];
const GEMINI_KEYS: [&str; 6] =
    ["httpUrl", "includeTools", "excludeTools", "trust", "allowed", "excluded"];
const TOML_PLACE: &str = "/mcp_servers";
/// Settings in a folder of one of these names belong to the project around it.
const SETTINGS_FOLDERS: [&str; 6] =
    [".vscode", ".cursor", ".codex", ".devcontainer", ".gemini", ".zed"];

/// One server as a client has it.
pub struct Server {
    pub name: String,
    pub entry: Value,
    /// The folder in which the client would start it, if the settings say.
    pub project: Option<PathBuf>,
    pub placeholders: Placeholders,
    /// The settings around it say that it is not to start.
    pub is_off: bool,
    /// VS Code's `inputs`.
    pub inputs: Value,
}

/// What the client fills in.
#[derive(Clone, Copy, PartialEq)]
pub enum Placeholders {
    /// Codex.
    None,
    Braced,
    /// Gemini CLI also takes `$NAME`.
    Bare,
}

/// `path` is absolute.
pub fn read(source: &Source, path: &Path) -> Result<Vec<Server>, FileError> {
    let is_json = source.text.trim_start().starts_with(['{', '/'])
        || path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json"));
    let document: Value = if is_json { jsonc(source)? } else { source.toml()? };
    let is_geminis = |entry: &Value| GEMINI_KEYS.iter().any(|key| entry.get(key).is_some());
    let is_gemini = path.iter().rev().take(2).any(|name| name.to_string_lossy().contains("gemini"))
        || is_geminis(&document["mcp"])
        || document["mcpServers"].as_object().is_some_and(|all| all.values().any(is_geminis));
    let placeholders = match (is_json, is_gemini) {
        (false, _) => Placeholders::None,
        (true, false) => Placeholders::Braced,
        (true, true) => Placeholders::Bare,
    };
    let servers_in = |table: Option<&Value>, around: &Value, project: Option<PathBuf>| {
        let entries = table.and_then(Value::as_object).into_iter().flatten();
        let server = |(name, entry): (&String, &Value)| {
            let has_it = |list: &Value| {
                list.as_array().map(|all| {
                    all.iter()
                        .filter_map(Value::as_str)
                        .any(|it| crate::model::fold::same_name(it, name))
                })
            };
            Server {
                name: name.clone(),
                entry: entry.clone(),
                project: project.clone(),
                placeholders,
                is_off: has_it(&around["disabledMcpServers"]) == Some(true)
                    || has_it(&document["mcp"]["excluded"]) == Some(true)
                    || has_it(&document["mcp"]["allowed"]) == Some(false),
                inputs: document.get("inputs").unwrap_or(&document["mcp"]["inputs"]).clone(),
            }
        };
        entries.map(server).collect::<Vec<_>>()
    };
    let mut servers = vec![];
    for place in if is_json { &JSON_PLACES[..] } else { &[TOML_PLACE] } {
        servers.extend(servers_in(document.pointer(place), &document, project_of(path)));
    }
    // Claude Code keeps each project's private servers in `~/.claude.json`.
    for (folder, project) in document["projects"].as_object().into_iter().flatten() {
        servers.extend(servers_in(project.get("mcpServers"), project, Some(folder.into())));
    }
    // A plugin's file has nothing around its servers.
    let is_server = |entry: &Value| entry["command"].is_string() || entry["url"].is_string();
    if servers.is_empty() && document.as_object().is_some_and(|all| all.values().all(is_server)) {
        servers = servers_in(Some(&document), &document, project_of(path));
    }
    if servers.is_empty() {
        let cause = "has no MCP servers under `mcpServers`, `servers` or `[mcp_servers]`";
        return Err(source.error_at(None, cause));
    }
    Ok(servers)
}

fn jsonc(source: &Source) -> Result<Value, FileError> {
    jsonc_parser::parse_to_serde_value(&source.text, &Default::default()).map_err(|error| {
        let cause = format!("this is not JSON: {}", error.kind());
        source.with_stray(source.error_at(Some(error.range().start), cause))
    })
}

fn project_of(file: &Path) -> Option<PathBuf> {
    let folder = file.parent()?;
    let name = file.file_name()?.to_string_lossy();
    let project = if SETTINGS_FOLDERS.iter().any(|it| folder.ends_with(it)) {
        folder.parent()?
    } else if name == ".mcp.json" || name.ends_with(".code-workspace") {
        folder
    } else {
        return None;
    };
    // `~/.cursor` and `~/.codex` hold a user's settings, which serve every project.
    (std::env::home_dir().as_deref() != Some(project)).then(|| project.to_owned())
}
