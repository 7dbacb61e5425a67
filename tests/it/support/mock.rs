//! A provider that a test scripts, and that records what reached it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{Event, Sse};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::{Json, Router, routing};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::BINARY;

type Handler = Arc<dyn Fn(Value) -> BoxFuture<'static, Value> + Send + Sync>;

/// Streamable HTTP on loopback, in the handshake era. Unless scripted, a tool answers with its
/// arguments, as `structuredContent` and as text. Asked for progress, it reports 0, 50 and 100.
pub struct Mock {
    /// Its base URL, without `/mcp`.
    pub base: String,
    script: Arc<Mutex<Script>>,
    _serving: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Script {
    name: String,
    tools: Vec<Value>,
    handlers: HashMap<String, Handler>,
    received: Vec<Received>,
    down: bool,
    modern: bool,
    page_size: Option<usize>,
    cancelled: Vec<Value>,
    /// How many it has given out, if it does.
    sessions: Option<usize>,
    progress_message: String,
    before_each_call: Option<Box<dyn Fn() + Send>>,
    intercept: Option<Intercept>,
    /// The results of `resources/list` and its kin, merged, with any `instructions`.
    offerings: Value,
}

/// Sees each request first, and may answer in the mock's place.
type Intercept = Box<dyn FnMut(&HeaderMap, &Value) -> Option<Response> + Send>;

/// One `tools/call`.
#[derive(Clone, Debug)]
pub struct Received {
    pub id: Value,
    pub params: Value,
    pub headers: HeaderMap,
}

/// A definition that takes any object, with a `path` that must be a string.
pub fn tool(name: &str) -> Value {
    let properties = json!({"path": {"type": "string"}});
    let schema = json!({"type": "object", "properties": properties, "additionalProperties": true});
    json!({"name": name, "description": format!("Does {name}."), "inputSchema": schema})
}

/// The least contract for a tool of the provider `mock`. Its id is `mock.TOOL`.
pub fn contract(tool: &str, effect: &str) -> String {
    format!("id = \"mock.{tool}\"\nprovider = \"mock\"\ntool = \"{tool}\"\neffect = \"{effect}\"\n")
}

pub fn text_result(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

/// In place of a result: a JSON-RPC error, under this HTTP status.
pub fn rpc_error(code: i64, status: u16) -> Value {
    json!({"mock": {"status": status, "error": {"code": code, "message": "something broke"}}})
}

/// In place of a result: an HTTP status with no JSON-RPC in it.
pub fn http_error(status: u16) -> Value {
    json!({"mock": {"status": status}})
}

impl Mock {
    /// Serves a [`tool`] for each name.
    pub async fn start(tools: &[&str]) -> Self {
        Self::start_beside(tools, Router::new()).await
    }

    /// With further routes on the same port.
    pub async fn start_beside(tools: &[&str], routes: Router) -> Self {
        let tools = tools.iter().map(|name| tool(name)).collect();
        let script =
            Arc::new(Mutex::new(Script { name: "mock".into(), tools, ..Script::default() }));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let base = format!("http://{}", listener.local_addr().unwrap());
        let router = Router::new().route("/mcp", routing::post(answer));
        let router =
            router.layer(DefaultBodyLimit::disable()).with_state(script.clone()).merge(routes);
        let serving = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { base, script, _serving: AbortOnDropHandle::new(serving) }
    }

    /// Its table in `sayso.toml`, as the provider `mock`. More keys can be appended.
    pub fn config(&self) -> String {
        self.config_as("mock")
    }

    pub fn config_as(&self, name: &str) -> String {
        format!("[providers.{name}]\nurl = \"{}/mcp\"\n", self.base)
    }

    /// The provider `mock` as a child process on stdio: a `sayso connect` that relays to it.
    pub fn stdio_config(&self) -> String {
        let (command, args) = (json!(BINARY), json!(["connect", "--url", self.base]));
        format!(
            "[providers.mock]\ncommand = {command}\nargs = {args}\nenv.SAYSO_TOKEN = \"none\"\n"
        )
    }

    pub fn set_tools(&self, tools: Vec<Value>) {
        self.script().tools = tools;
    }

    pub fn edit_tool(&self, name: &str, edit: impl FnOnce(&mut Value)) {
        edit(self.script().tools.iter_mut().find(|tool| tool["name"] == name).unwrap());
    }

    /// Changes the name that it reports for itself.
    pub fn rename(&self, name: &str) {
        self.script().name = name.into();
    }

    /// While down, it answers everything with 503.
    pub fn set_down(&self, down: bool) {
        self.script().down = down;
    }

    /// Makes it speak 2026-07-28, and nothing older.
    pub fn set_modern(&self, modern: bool) {
        self.script().modern = modern;
    }

    /// Makes it give each client that connects a session.
    pub fn set_sessions(&self, has_sessions: bool) {
        self.script().sessions = has_sessions.then_some(0);
    }

    pub fn set_progress_message(&self, message: &str) {
        self.script().progress_message = message.into();
    }

    pub fn before_each_call(&self, act: impl Fn() + Send + 'static) {
        self.script().before_each_call = Some(Box::new(act));
    }

    pub fn intercept(
        &self,
        first: impl FnMut(&HeaderMap, &Value) -> Option<Response> + Send + 'static,
    ) {
        self.script().intercept = Some(Box::new(first));
    }

    /// Its `resources`, `resourceTemplates`, `prompts` and `instructions`. What is read or got is
    /// made by [`Self::on`], under the URI or the name, or else says which it is.
    pub fn set_offerings(&self, offerings: Value) {
        self.script().offerings = offerings;
    }

    pub fn set_page_size(&self, tools: usize) {
        self.script().page_size = Some(tools);
    }

    /// The ids of the requests that were cancelled by a notification.
    pub fn cancelled(&self) -> Vec<Value> {
        self.script().cancelled.clone()
    }

    /// Makes a tool's result from its arguments. The future may wait, or never end.
    pub fn on<F>(&self, tool: &str, result: impl Fn(Value) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Value> + Send + 'static,
    {
        let handler: Handler = Arc::new(move |arguments| result(arguments).boxed());
        self.script().handlers.insert(tool.into(), handler);
    }

    pub fn received(&self) -> Vec<Received> {
        self.script().received.clone()
    }

    /// The arguments of each call of `tool` that reached it, oldest first.
    pub fn calls(&self, tool: &str) -> Vec<Value> {
        let calls = self.received().into_iter().filter(|call| call.params["name"] == tool);
        calls.map(|call| call.params["arguments"].clone()).collect()
    }

    fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }
}

async fn answer(
    State(script): State<Arc<Mutex<Script>>>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let (id, params) = (&request["id"], &request["params"]);
    let (mut session, message) = (None, script.lock().unwrap().progress_message.clone());
    let result = {
        let mut script = script.lock().unwrap();
        if let Some(response) =
            script.intercept.as_mut().and_then(|first| first(&headers, &request))
        {
            return response;
        }
        let mut capabilities = json!({"tools": {}});
        if !script.offerings.is_null() {
            (capabilities["resources"], capabilities["prompts"]) = (json!({}), json!({}));
        }
        if let Some(count) = script.sessions.as_mut().filter(|_| request["method"] == "initialize")
        {
            *count += 1;
            session = Some(("mcp-session-id", count.to_string()));
        }
        let now = |result: Value| std::future::ready(result).boxed();
        match request["method"].as_str().unwrap_or_default() {
            _ if script.down => return StatusCode::SERVICE_UNAVAILABLE.into_response(),
            _ if id.is_null() => {
                script.cancelled.extend(params.get("requestId").cloned());
                return StatusCode::ACCEPTED.into_response();
            }
            "server/discover" if script.modern => now(json!({
                "supportedVersions": ["2026-07-28"],
                "capabilities": capabilities,
                "instructions": script.offerings["instructions"],
                "_meta": {"io.modelcontextprotocol/serverInfo": {"name": script.name}},
            })),
            method if script.modern && headers.get("mcp-method").is_none_or(|it| it != method) => {
                return StatusCode::BAD_REQUEST.into_response();
            }
            "initialize" => now(json!({
                "protocolVersion": "2025-11-25",
                "capabilities": capabilities,
                "instructions": script.offerings["instructions"],
                "serverInfo": {"name": script.name, "version": "1"},
            })),
            "ping" => now(json!({})),
            "tools/list" => now(script.page(params["cursor"].as_str())),
            "resources/list" | "resources/templates/list" | "prompts/list" => {
                now(script.offerings.clone())
            }
            "resources/read" | "prompts/get" => {
                script.received.push(Received { id: id.clone(), params: params.clone(), headers });
                let name = params["uri"].as_str().or(params["name"].as_str()).unwrap();
                let text = json!({"type": "text", "text": params["arguments"].to_string()});
                match (script.handlers.get(name), params.get("uri")) {
                    (Some(handler), _) => handler(params.clone()),
                    (None, Some(uri)) => now(json!({"contents": [{"uri": uri, "text": name}]})),
                    (None, None) => now(json!({"messages": [{"role": "user", "content": text}]})),
                }
            }
            "tools/call" => {
                script.received.push(Received { id: id.clone(), params: params.clone(), headers });
                script.before_each_call.iter().for_each(|act| act());
                let arguments = params["arguments"].clone();
                match script.handlers.get(params["name"].as_str().unwrap()) {
                    Some(handler) => handler(arguments),
                    None => {
                        let mut echo = text_result(&arguments.to_string());
                        echo["structuredContent"] = arguments;
                        now(echo)
                    }
                }
            }
            _ => {
                let error = json!({"code": -32601, "message": "no such method"});
                return Json(json!({"jsonrpc": "2.0", "id": id, "error": error})).into_response();
            }
        }
    };
    let id = id.clone();
    let answer = result.map(move |result| {
        let Some(failure) = result.get("mock") else {
            return (StatusCode::OK, json!({"jsonrpc": "2.0", "id": id, "result": result}));
        };
        let status = failure["status"].to_string().parse().unwrap();
        let error =
            failure.get("error").map(|error| json!({"jsonrpc": "2.0", "id": id, "error": error}));
        (status, error.unwrap_or("It failed.".into()))
    });
    let Some(token) = params["_meta"].get("progressToken") else {
        let (status, answer) = answer.await;
        return (status, AppendHeaders(session), Json(answer)).into_response();
    };
    // A failure that is ready at once keeps its HTTP status, which a stream could not have.
    let answer = answer.shared();
    if let Some((status, answer)) =
        answer.clone().now_or_never().filter(|it| it.0 != StatusCode::OK)
    {
        return (status, Json(answer)).into_response();
    }
    let reports = [0, 50, 100].map(|progress| {
        let mut params = json!({"progressToken": token, "progress": progress, "total": 100});
        if !message.is_empty() {
            params["message"] = message.clone().into();
        }
        json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params})
    });
    let messages = stream::iter(reports).chain(answer.map(|(_, answer)| answer).into_stream());
    Sse::new(messages.map(|message| Event::default().json_data(message))).into_response()
}

impl Script {
    fn page(&self, cursor: Option<&str>) -> Value {
        let start = cursor.map_or(0, |cursor| cursor.parse().unwrap());
        let end = self.tools.len().min(start + self.page_size.unwrap_or(self.tools.len()));
        let mut page = json!({"tools": self.tools[start..end]});
        if end < self.tools.len() {
            page["nextCursor"] = end.to_string().into();
        }
        page
    }
}
