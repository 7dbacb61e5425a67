//! Agents that speak MCP by hand, so that a test sees exactly what is on the wire.

use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering};

use sayso::model::ids::{CallId, DelegationId};
use sayso::net::http_client;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use tokio::task::JoinHandle;
use url::Url;

use super::{Home, PATIENCE};

const LEGACY: &str = "2025-11-25";
const MODERN: &str = "2026-07-28";

/// An agent on Streamable HTTP. It speaks the newest handshake revision unless made `modern`.
#[derive(Clone)]
pub struct Agent {
    /// The server's base URL.
    pub url: Url,
    pub token: String,
    pub delegation: DelegationId,
    revision: &'static str,
    http: reqwest::Client,
}

/// A JSON-RPC response, and the notifications that came before it.
#[derive(Clone, Debug)]
pub struct Reply {
    /// 200 on stdio.
    pub http_status: u16,
    pub message: Value,
    pub notices: Vec<Value>,
}

impl Agent {
    pub fn new(url: &Url, token: &str, delegation: DelegationId) -> Self {
        let http = http_client(url).unwrap();
        Self { url: url.clone(), token: token.into(), delegation, revision: LEGACY, http }
    }

    pub fn modern(&self) -> Self {
        Self { revision: MODERN, ..self.clone() }
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Reply {
        self.request("tools/call", json!({"name": tool, "arguments": arguments})).await
    }

    pub async fn call_with_key(&self, tool: &str, arguments: Value, key: &str) -> Reply {
        let meta = json!({"sayso/idempotency-key": key});
        self.request("tools/call", json!({"name": tool, "arguments": arguments, "_meta": meta}))
            .await
    }

    /// Makes a call and stays on the line, while the test goes on.
    pub fn call_in_background(&self, tool: &str, arguments: Value) -> JoinHandle<Reply> {
        let (agent, tool) = (self.clone(), tool.to_owned());
        tokio::spawn(async move { agent.call(&tool, arguments).await })
    }

    /// The names of the tools that it is shown, in order.
    pub async fn tools(&self) -> Vec<String> {
        self.request("tools/list", json!({})).await.tool_names()
    }

    pub async fn request(&self, method: &str, params: Value) -> Reply {
        self.try_request(method, params).await.unwrap()
    }

    /// For a server that may die meanwhile.
    pub async fn try_request(&self, method: &str, params: Value) -> reqwest::Result<Reply> {
        let mut post = self.post();
        if self.revision == MODERN {
            post = post.header("Mcp-Method", method);
            if let Some(name) = params["name"].as_str().or(params["taskId"].as_str()) {
                post = post.header("Mcp-Name", name);
            }
        }
        Reply::of(post.body(request(self.revision, method, params).to_string())).await
    }

    /// A POST to `/mcp` with its token and the usual headers, for [`Reply::of`].
    pub fn post(&self) -> reqwest::RequestBuilder {
        self.http
            .post(self.url.join("mcp").unwrap())
            .bearer_auth(&self.token)
            .header("Content-Type", "application/json")
            .header("Accept", "application/json, text/event-stream")
            .header("MCP-Protocol-Version", self.revision)
            .timeout(PATIENCE * 2)
    }

    /// The same delegation through a real `sayso connect`, after any handshake.
    pub async fn over_stdio(&self) -> StdioAgent {
        let home = Home::new();
        let mut connect = home.command(&["connect", "--url", self.url.as_str()]);
        connect.env("SAYSO_TOKEN", &self.token);
        StdioAgent::start(connect, self.revision == MODERN, home).await
    }
}

pub struct StdioAgent {
    pub child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    revision: &'static str,
    _home: Home,
}

impl StdioAgent {
    /// Talks to any server on stdio, after any handshake. `home` is kept for as long as it runs.
    pub async fn start(mut server: Command, modern: bool, home: Home) -> Self {
        server.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let mut child = server.spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let revision = if modern { MODERN } else { LEGACY };
        let mut agent = Self { child, lines, revision, _home: home };
        if modern {
            return agent;
        }
        let client = json!({"name": "test", "version": "1"});
        let greeting = json!({"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": client});
        assert_eq!(agent.request("initialize", greeting).await.result()["protocolVersion"], LEGACY);
        agent.send(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#).await;
        agent
    }

    pub async fn call(&mut self, tool: &str, arguments: Value) -> Reply {
        self.request("tools/call", json!({"name": tool, "arguments": arguments})).await
    }

    pub async fn request(&mut self, method: &str, params: Value) -> Reply {
        self.ask(method, params).await;
        self.reply().await
    }

    /// Sends a request without waiting for its reply, and gives its id.
    pub async fn ask(&mut self, method: &str, params: Value) -> Value {
        let mut request = request(self.revision, method, params);
        self.send(&request.to_string()).await;
        request["id"].take()
    }

    pub async fn send(&mut self, line: &str) {
        let input = self.child.stdin.as_mut().unwrap();
        input.write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }

    /// The next response.
    pub async fn reply(&mut self) -> Reply {
        let mut notices = Vec::new();
        loop {
            let message = self.message().await;
            if message["method"].is_null() {
                return Reply { http_status: 200, message, notices };
            }
            notices.push(message);
        }
    }

    /// Waits for a notification, which must come before any response.
    pub async fn notice(&mut self, method: &str) -> Value {
        loop {
            let message = self.message().await;
            assert!(!message["method"].is_null(), "no {method} before {message:#}");
            if message["method"] == method {
                return message;
            }
        }
    }

    async fn message(&mut self) -> Value {
        let line = tokio::time::timeout(PATIENCE, self.lines.next_line()).await.unwrap();
        serde_json::from_str(&line.unwrap().expect("it ended")).unwrap()
    }
}

fn request(revision: &str, method: &str, mut params: Value) -> Value {
    static ID: AtomicU64 = AtomicU64::new(1);
    if revision == MODERN {
        params["_meta"]["io.modelcontextprotocol/protocolVersion"] = MODERN.into();
        let capabilities = &mut params["_meta"]["io.modelcontextprotocol/clientCapabilities"];
        if capabilities.is_null() {
            *capabilities = json!({});
        }
    }
    let id = ID.fetch_add(1, Ordering::Relaxed);
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

impl Reply {
    /// Sends a request, and reads its answer as JSON or as a stream of events.
    pub async fn of(request: reqwest::RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        let http_status = response.status().as_u16();
        let body = response.text().await?;
        let events = body.lines().filter_map(|line| line.strip_prefix("data:"));
        // A stream may open with an empty event, only to give an id to resume from.
        let events = events.filter(|data| !data.trim().is_empty());
        let mut notices: Vec<Value> = events.map(|it| serde_json::from_str(it).unwrap()).collect();
        let message = notices.pop().or_else(|| serde_json::from_str(&body).ok());
        Ok(Self { http_status, message: message.unwrap_or(body.into()), notices })
    }

    pub fn result(&self) -> &Value {
        &self.message["result"]
    }

    pub fn decision(&self) -> &Value {
        &self.result()["_meta"]["sayso/decision"]
    }

    /// `allowed`, `held`, `denied`, `replayed` or `unknown`; empty for a protocol error.
    pub fn status(&self) -> &str {
        self.decision()["status"].as_str().unwrap_or_default()
    }

    #[track_caller]
    pub fn id(&self) -> CallId {
        let id = self.decision()["call"].as_str();
        id.unwrap_or_else(|| panic!("no call in {:#}", self.message)).parse().unwrap()
    }

    /// All of its text blocks.
    pub fn text(&self) -> String {
        let blocks = self.result()["content"].as_array().into_iter().flatten();
        blocks.filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n")
    }

    pub fn is_error(&self) -> bool {
        self.result()["isError"] == true
    }

    pub fn error_code(&self) -> Option<i64> {
        self.message["error"]["code"].as_i64()
    }

    #[track_caller]
    pub fn tool_names(&self) -> Vec<String> {
        let tools = self.result()["tools"].as_array();
        let tools = tools.unwrap_or_else(|| panic!("no tools in {:#}", self.message));
        tools.iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }

    /// Asserts the decision's status.
    #[track_caller]
    pub fn is(self, status: &str) -> Self {
        assert_eq!(self.status(), status, "{:#}", self.message);
        self
    }

    /// Asserts a denial, and its reason code.
    #[track_caller]
    pub fn denied(self, reason: &str) -> Self {
        assert_eq!(self.decision()["reason"], reason, "{:#}", self.message);
        assert!(self.is_error());
        self.is("denied")
    }
}
