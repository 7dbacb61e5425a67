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
}

#[derive(Serialize)]
pub struct ClientSettings {
    /// Where the client looks for them.
    pub file: &'static str,
    pub text: String,
}

impl McpClient {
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
            Self::Codex => {
                let [url, bearer] = [endpoint, bearer].map(toml::Value::String);
                let headers = format!("http_headers = {{ Authorization = {bearer} }}");
                ("~/.codex/config.toml", format!("[mcp_servers.sayso]\nurl = {url}\n{headers}"))
            }
        };
        ClientSettings { file, text }
    }
}
