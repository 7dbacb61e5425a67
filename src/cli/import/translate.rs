//! One server of a client, as a `[providers.NAME]` table.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use toml_edit::{Array, InlineTable, Table, value};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::settings::Server;
use super::variables::{Variables, literal};
use crate::model::ids::ProviderName;
use crate::model::json;
use crate::model::source::Source;
use crate::providers::settings::ProviderTable;

/// How a delegation's token begins.
const SAYSO_TOKEN: &str = "sayso_agent_";

pub struct Translation {
    pub name: ProviderName,
    pub table: Table,
    pub notes: Vec<String>,
    pub variables: BTreeSet<String>,
}

/// The keys of all the clients, none of which gives another's key a second meaning.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    #[serde(rename = "type", alias = "transport")]
    transport: Option<String>,
    disabled: Option<bool>,
    enabled: Option<bool>,
    command: Option<String>,
    args: Option<Vec<Scalar>>,
    env: Option<BTreeMap<String, Option<Scalar>>>,
    env_vars: Vec<PassedOn>,
    cwd: Option<String>,
    #[serde(alias = "httpUrl", alias = "serverUrl")]
    url: Option<String>,
    #[serde(alias = "http_headers")]
    headers: Option<BTreeMap<String, Option<Scalar>>>,
    env_http_headers: BTreeMap<String, String>,
    bearer_token_env_var: Option<String>,
    #[serde(alias = "includeTools")]
    enabled_tools: Option<Vec<String>>,
    #[serde(alias = "excludeTools", alias = "disabledTools")]
    disabled_tools: Vec<String>,
    /// Seconds in some clients, and milliseconds in others.
    timeout: Option<f64>,
    tool_timeout_sec: Option<f64>,
    startup_timeout_sec: Option<f64>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum PassedOn {
    Name(String),
    Described { name: String },
}

const KNOWN_KEYS: &str = "type transport disabled enabled command args env env_vars cwd url \
    headers http_headers env_http_headers bearer_token_env_var httpUrl serverUrl \
    enabled_tools includeTools disabled_tools excludeTools disabledTools timeout tool_timeout_sec \
    startup_timeout_sec source";
/// No client waits for less than this many milliseconds.
const SHORTEST_MILLIS: f64 = 1000.0;

/// Text, or a port or a flag that was written without quotes.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Scalar(String);

impl TryFrom<Value> for Scalar {
    type Error = &'static str;
    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(text) => Ok(Self(text)),
            Value::Number(_) | Value::Bool(_) => Ok(Self(value.to_string())),
            _ => Err("expected text"),
        }
    }
}

/// The error says why the server is left out, and quotes none of its values.
pub fn server(server: &Server) -> Result<Translation, String> {
    let entry = entry_of(server)?;
    let name: ProviderName = (provider_name(&server.name).parse())
        .map_err(|_| "its name is not valid here: use letters, digits, '_', '.' and '-'")?;
    let here = std::env::current_dir().map_err(|error| error.to_string())?;
    let workspace = server.project.as_deref().unwrap_or(&here);
    let mut variables = Variables { workspace, server, needed: BTreeSet::new() };

    let mut table = match (&entry.command, &entry.url) {
        (Some(command), None) => local(command, &entry, server, &mut variables)?,
        (None, Some(url)) => remote(url, &entry, &mut variables)?,
        (Some(_), Some(_)) => return Err("it has both a `command` and a `url`".into()),
        (None, None) => return Err("it has neither a `command` nor a `url`".into()),
    };
    let in_seconds = entry.timeout.map(|it| if it < SHORTEST_MILLIS { it } else { it / 1000.0 });
    let timeouts = [
        ("timeout", entry.tool_timeout_sec.or(in_seconds)),
        ("start_timeout", entry.startup_timeout_sec),
    ];
    for (key, seconds) in timeouts {
        if let Some(seconds) = seconds.filter(|it| *it > 0.0) {
            table[key] = value(format!("{}s", seconds.ceil()));
        }
    }
    let excluded = Some(&entry.disabled_tools).filter(|it| !it.is_empty());
    for (key, tools) in
        [("include_tools", entry.enabled_tools.as_ref()), ("exclude_tools", excluded)]
    {
        if let Some(tools) = tools {
            table[key] = value(Array::from_iter(tools));
        }
    }
    check(&name, table.clone(), &variables.needed, &here)?;
    let keys = server.entry.as_object().into_iter().flat_map(|entry| entry.keys());
    let dropped = keys.filter(|key| !KNOWN_KEYS.split(' ').any(|known| known == *key));
    let notes = dropped.map(|key| not_carried_over(key)).collect();
    Ok(Translation { name, table, notes, variables: variables.needed })
}

/// Letters lose their accents, and anything else between words becomes a dash.
pub fn provider_name(server: &str) -> String {
    let bare: String =
        server.replace('ß', "ss").nfkd().filter(|c| !is_combining_mark(*c)).collect();
    let words = bare.split(|c: char| !c.is_ascii_alphanumeric() && !"_.-".contains(c));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}

fn entry_of(server: &Server) -> Result<Entry, String> {
    if BTreeMap::<String, IgnoredAny>::deserialize(&server.entry).is_err() {
        return Err("it is not a table of settings".into());
    }
    let mut keys = server.entry.clone();
    // Zed used to nest these under `command`.
    for (key, nested) in [("args", "args"), ("env", "env"), ("command", "path")] {
        if let Some(found) = server.entry["command"].get(nested) {
            keys[key] = found.clone();
        }
    }
    let mut entry: Entry = serde_path_to_error::deserialize(&keys)
        .map_err(|error| format!("its `{}` has the wrong type", error.path()))?;
    // Cursor takes a whole command line as `command`.
    if let Some(line) =
        entry.command.as_ref().filter(|it| !Path::new(it).exists() && !it.contains('\\'))
        && entry.args.as_ref().is_none_or(Vec::is_empty)
        && let Ok([command, args @ ..]) = shell_words::split(line).as_deref()
    {
        (entry.command, entry.args) =
            (Some(command.clone()), Some(args.iter().cloned().map(Scalar).collect()));
    }
    let path = entry.url.as_deref().and_then(|url| url.split('?').next()).unwrap_or_default();
    let seems = if path.trim_end_matches('/').ends_with("/sse") && keys.get("httpUrl").is_none() {
        "sse"
    } else {
        ""
    };
    let transport = entry.transport.as_deref().unwrap_or(seems).to_lowercase();
    if server.name == "sayso" || json::to_string(&server.entry).contains(SAYSO_TOKEN) {
        Err("it is Sayso itself".into())
    } else if server.is_off || entry.disabled == Some(true) || entry.enabled == Some(false) {
        Err("it is switched off".into())
    } else if transport == "sse" {
        Err("it uses sse, the old transport; give the server's Streamable HTTP URL, which often ends in /mcp".into())
    } else if matches!(transport.as_str(), "ws" | "websocket") {
        Err(format!("it uses {transport}; Sayso speaks stdio and Streamable HTTP"))
    } else {
        Ok(entry)
    }
}

fn local(
    command: &str,
    entry: &Entry,
    server: &Server,
    variables: &mut Variables,
) -> Result<Table, String> {
    let mut table = Table::new();
    table["command"] = value(at_home(variables.rewrite(command, &[])?));
    let fixed = given(&entry.env).filter(|(name, text)| *text != format!("${{{name}}}"));
    let own: Vec<_> = fixed.map(|(name, _)| name).collect();
    let args: Vec<_> = entry.args.iter().flatten().map(|arg| arg.0.as_str()).collect();
    if !args.is_empty() {
        let args = args.iter().map(|arg| variables.rewrite(arg, &own).map(at_home));
        table["args"] = value(args.collect::<Result<Array, _>>()?);
    }
    let mut env = rewritten(&entry.env, variables)?;
    for PassedOn::Name(name) | PassedOn::Described { name } in &entry.env_vars {
        // Codex passes these on if they are set, and starts the server without them otherwise.
        env.get_or_insert(name, format!("${{{name}:-}}"));
    }
    if !env.is_empty() {
        table["env"] = value(env);
    }
    // Left to run in Sayso's home, `.` would name the folder that holds its keys.
    let is_relative = |text: &&str| {
        let first = text.split(['/', '\\']).next().unwrap_or_default();
        matches!(first, "." | "..")
            || Path::new(text).is_relative() && !text.is_empty() && Path::new(text).exists()
    };
    let workspace = literal(&variables.workspace.to_string_lossy());
    if let Some(cwd) = &entry.cwd {
        let cwd = at_home(variables.rewrite(cwd, &[])?);
        let whole = Path::new(&workspace).join(&cwd).to_string_lossy().into_owned();
        table["cwd"] = value(if cwd.starts_with("${") { cwd } else { whole });
    } else if server.project.is_some() || args.iter().chain([&command]).any(is_relative) {
        table["cwd"] = value(workspace);
    }
    Ok(table)
}

/// No shell stands between Sayso and a program to fill in `~`.
fn at_home(path: String) -> String {
    match path
        .strip_prefix('~')
        .filter(|it| it.is_empty() || it.starts_with('/'))
        .zip(std::env::home_dir())
    {
        Some((rest, home)) => literal(&home.to_string_lossy()) + rest,
        None => path,
    }
}

fn remote(url: &str, entry: &Entry, variables: &mut Variables) -> Result<Table, String> {
    let mut table = Table::new();
    table["url"] = value(variables.rewrite(url.trim(), &[])?);
    let mut headers = rewritten(&entry.headers, variables)?;
    for (header, name) in &entry.env_http_headers {
        headers.insert(header, variables.read(name)?.into());
    }
    if let Some(name) = &entry.bearer_token_env_var {
        headers.insert("Authorization", format!("Bearer {}", variables.read(name)?).into());
    }
    if !headers.is_empty() {
        table["headers"] = value(headers);
    }
    Ok(table)
}

/// A null takes a variable away, and a provider is given none to begin with.
fn given(values: &Option<BTreeMap<String, Option<Scalar>>>) -> impl Iterator<Item = (&str, &str)> {
    let all = values.iter().flatten();
    all.filter_map(|(name, text)| Some((name.as_str(), text.as_ref()?.0.as_str())))
}

fn rewritten(
    values: &Option<BTreeMap<String, Option<Scalar>>>,
    variables: &mut Variables,
) -> Result<InlineTable, String> {
    given(values).map(|(name, text)| Ok((name, variables.rewrite(text, &[])?))).collect()
}

/// One table that the server would refuse keeps it from reading the whole file.
fn check(
    name: &ProviderName,
    mut table: Table,
    needed: &BTreeSet<String>,
    home: &Path,
) -> Result<(), String> {
    // The server's environment may hold what this one lacks, so variables get stand-ins.
    if table.get("url").and_then(|url| url.as_str()).is_some_and(|url| url.contains("${")) {
        table["url"] = value("http://localhost");
    }
    let stand_in = |text: String, name: &String| text.replace(&format!("${{{name}}}"), "x");
    let source = Source::new("", &needed.iter().fold(table.to_string(), stand_in));
    let resolve = |table: ProviderTable| table.resolve(name, home, Default::default(), &source);
    source.toml().and_then(resolve).map(drop).map_err(|error| error.cause.to_string())
}

fn not_carried_over(key: &str) -> String {
    let advice = match key {
        "envFile" => ": put its variables under `env`",
        "autoApprove" | "alwaysAllow" | "trust" => ": Sayso's policy decides what needs a person",
        "oauth" | "auth" => ": use `sayso providers login`",
        "headersHelper" | "bearer_token" => ": give the provider a credential",
        _ => "",
    };
    format!("`{key}` is not carried over{advice}")
}
