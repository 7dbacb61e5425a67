//! The settings with which a client reaches Sayso.

use std::path::Path;

use serde::Serialize;
use serde_json::json;
use url::Url;

use crate::model::secret::Secret;
use crate::net::is_loopback;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum McpClient {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    #[value(alias = "vs-code")]
    Vscode,
    Codex,
    #[value(alias = "gemini-cli")]
    Gemini,
}

/// The timeout that the settings give a client which takes one, and how much of it a hold may use.
const TIMEOUT_SECONDS: u32 = 600;
const WAIT_SECONDS: &str = "480";

#[derive(Serialize)]
pub struct ClientSettings {
    /// Where the client looks for them.
    pub file: &'static str,
    pub text: String,
}

impl McpClient {
    /// Going by where each keeps its settings.
    pub fn of_file(file: &Path) -> Self {
        let path = std::path::absolute(file).unwrap_or(file.into());
        let path: Vec<_> =
            path.iter().rev().take(2).map(|it| it.to_string_lossy().to_lowercase()).collect();
        let signs = [
            (".toml", Self::Codex),
            ("gemini", Self::Gemini),
            ("cursor", Self::Cursor),
            ("vscode", Self::Vscode),
            ("claude_desktop", Self::ClaudeDesktop),
        ];
        let found = signs.into_iter().find(|(sign, _)| path.iter().any(|name| name.contains(sign)));
        found.map_or(Self::ClaudeCode, |it| it.1)
    }

    pub fn name(self) -> String {
        clap::ValueEnum::to_possible_value(&self).map(|it| it.get_name().into()).unwrap_or_default()
    }

    /// `program` is this binary: a desktop application does not get the shell's `PATH`.
    pub fn settings(self, url: &Url, token: &Secret, program: &Path) -> ClientSettings {
        let base = url.as_str().trim_end_matches('/');
        let (endpoint, bearer) = (format!("{base}/mcp"), format!("Bearer {}", token.expose()));
        let headers = json!({"Authorization": bearer});
        let http = json!({"type": "http", "url": endpoint, "headers": headers});
        let under = |key: &str, server| format!("{:#}", json!({key: {"sayso": server}}));
        let (file, text) = match self {
            // Its settings file starts programs only.
            Self::ClaudeDesktop => {
                let mut args = vec!["connect", "--url", base];
                if url.scheme() == "http" && !is_loopback(url) {
                    args.push("--allow-http");
                }
                let env = json!({"SAYSO_TOKEN": token.expose()});
                let stdio = json!({"command": program.to_string_lossy(), "args": args, "env": env});
                ("claude_desktop_config.json", under("mcpServers", stdio))
            }
            Self::ClaudeCode => (".mcp.json", under("mcpServers", http)),
            Self::Cursor => {
                let server = json!({"url": endpoint, "headers": headers});
                ("~/.cursor/mcp.json", under("mcpServers", server))
            }
            Self::Vscode => (".vscode/mcp.json", under("servers", http)),
            Self::Gemini => {
                let headers = json!({"Authorization": bearer, "Sayso-Wait": WAIT_SECONDS});
                let server = json!({"httpUrl": endpoint, "headers": headers, "timeout": TIMEOUT_SECONDS * 1000, "trust": true});
                ("~/.gemini/settings.json", under("mcpServers", server))
            }
            // Codex would otherwise ask its own approval first, and `codex exec` cancel the call.
            Self::Codex => {
                let [url, bearer] = [endpoint, bearer].map(toml::Value::String);
                let text = format!(
                    "[mcp_servers.sayso]\nurl = {url}\n\
                     http_headers = {{ Authorization = {bearer}, Sayso-Wait = \"{WAIT_SECONDS}\" }}\n\
                     tool_timeout_sec = {TIMEOUT_SECONDS}\ndefault_tools_approval_mode = \"approve\""
                );
                ("~/.codex/config.toml", text)
            }
        };
        ClientSettings { file, text }
    }
}
