//! Tests over real loopback sockets and child processes.

mod bridge;
mod endpoint;
mod http_provider;
#[cfg(unix)]
mod stdio_provider;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;

use super::endpoint::{
    AgentCall, CallRejection, CallReply, Endpoint, Gateway, Patience, Refusal, Task, TaskRequest,
};
use super::guard::Allowed;
use super::protocol::{META_CAPABILITIES, META_VERSION};
use super::provider::{Connection, Provider, ProviderSpec, Status, ToolCall, Transport};
use crate::model::ids::CallId;
use crate::model::limits::Limits;

const WAIT: Duration = Duration::from_secs(60);
const MODERN: &str = "2026-07-28";
const LEGACY: &str = "2025-11-25";

fn client() -> reqwest::Client {
    crate::net::http_client(&"http://localhost".parse().unwrap()).unwrap()
}

async fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(WAIT, wait).await.unwrap_or_else(|_| panic!("never happened: {what}"));
}

/// A server on a runtime of its own, so that dropping it cuts its connections as a crash would.
struct Server {
    address: SocketAddr,
    runtime: Option<tokio::runtime::Runtime>,
}

impl Server {
    fn start(app: Router) -> Self {
        Self::start_at("127.0.0.1:0".parse().unwrap(), app)
    }

    fn start_at(address: SocketAddr, app: Router) -> Self {
        let listener = std::net::TcpListener::bind(address).unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        runtime.spawn(async {
            axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), app).await
        });
        Self { address, runtime: Some(runtime) }
    }

    fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let runtime = self.runtime.take();
        std::thread::spawn(move || drop(runtime)).join().unwrap();
    }
}

/// A gateway whose `echo` returns the result that it is given and whose `hold` waits for release.
struct Desk {
    tools: Mutex<Vec<Arc<Value>>>,
    calls: Mutex<Vec<Received>>,
    release: Semaphore,
    finished: Mutex<usize>,
    changes: watch::Sender<u64>,
}

#[derive(Clone)]
struct Received {
    caller: String,
    arguments: Value,
    idempotency_key: Option<String>,
    traceparent: Option<String>,
    gone: CancellationToken,
    cancelled: CancellationToken,
}

fn echo_tool() -> Value {
    let properties = json!({"region": {"type": "string", "x-mcp-header": "Region"}});
    json!({"name": "echo", "inputSchema": {"type": "object", "properties": properties}, "x-unknown": [1]})
}

impl Desk {
    fn new() -> Arc<Self> {
        let hold = json!({"name": "hold", "inputSchema": {"type": "object"}});
        Arc::new(Self {
            tools: Mutex::new(vec![Arc::new(echo_tool()), Arc::new(hold)]),
            calls: Mutex::default(),
            release: Semaphore::new(0),
            finished: Mutex::default(),
            changes: watch::Sender::new(0),
        })
    }

    fn app(self: &Arc<Self>) -> Router {
        let limits = Limits { request_bytes: 10_000, ..Limits::default() };
        let allowed =
            Allowed { hosts: vec!["sayso.test".into()], origins: vec!["https://app.test".into()] };
        let endpoint = Arc::new(Endpoint::new(Arc::clone(self), limits, CancellationToken::new()));
        let serve = async move |request: axum::extract::Request| match allowed.refuse(&request) {
            Some(refusal) => refusal,
            None => endpoint.serve(request).await,
        };
        Router::new().route("/mcp", axum::routing::any(serve))
    }

    fn count(&self) -> usize {
        self.calls.lock().unwrap().len()
    }

    async fn call(&self, index: usize) -> Received {
        until("the call arrives", || self.count() > index).await;
        self.calls.lock().unwrap()[index].clone()
    }

    async fn change_tools_once_heard(&self) {
        until("someone listens", || self.changes.receiver_count() > 0).await;
        let added = json!({"name": "added", "inputSchema": {"type": "object"}});
        let mut tools = self.tools.lock().unwrap();
        tools.push(Arc::new(added));
        self.changes.send_modify(|count| *count += 1);
    }
}

impl Gateway for Desk {
    type Caller = String;

    async fn authenticate(&self, bearer: Option<&str>) -> Result<String, Refusal> {
        match bearer {
            Some(name @ ("ann" | "bob")) => Ok(name.to_owned()),
            _ => Err(Refusal::Unauthorized("unknown token".into())),
        }
    }

    fn caller_id(caller: &String) -> &str {
        caller
    }

    async fn list_tools(&self, _: &String) -> Result<Vec<Arc<Value>>, Refusal> {
        Ok(self.tools.lock().unwrap().clone())
    }

    async fn call_tool(
        self: Arc<Self>,
        caller: String,
        call: AgentCall,
        _: Patience,
    ) -> Result<CallReply, CallRejection> {
        let AgentCall {
            name,
            arguments,
            idempotency_key,
            traceparent,
            progress,
            gone,
            cancelled,
            ..
        } = call;
        if name != "echo" && name != "hold" {
            return Err(CallRejection::UnknownTool);
        }
        let result = arguments
            .get("result")
            .cloned()
            .unwrap_or(json!({"content": [{"type": "text", "text": "done"}]}));
        self.calls.lock().unwrap().push(Received {
            caller,
            arguments,
            idempotency_key,
            traceparent,
            gone,
            cancelled,
        });
        if let Some(progress) = progress {
            progress.report(1.0, None, Some("waiting".into()));
            progress.report(0.0, Some(10.0), None);
            progress.report(10.0, Some(10.0), None);
        }
        if name == "hold" {
            self.release.acquire().await.unwrap().forget();
        }
        *self.finished.lock().unwrap() += 1;
        Ok(CallReply::Result(result))
    }

    async fn task(
        self: Arc<Self>,
        _: String,
        _: CallId,
        _: TaskRequest,
    ) -> Result<Option<Task>, Refusal> {
        Ok(None)
    }

    fn tool_changes(&self) -> watch::Receiver<u64> {
        self.changes.subscribe()
    }
}

fn request(version: &str, id: u64, method: &str, mut params: Value) -> Value {
    if version >= MODERN {
        params["_meta"][META_VERSION] = version.into();
        params["_meta"][META_CAPABILITIES] = json!({});
    }
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

fn start(transport: Transport) -> Arc<Provider> {
    let limits = Limits { result_bytes: 200_000, ..Limits::default() };
    Provider::start(ProviderSpec {
        start_timeout: std::time::Duration::from_secs(10),
        name: "test".parse().unwrap(),
        transport,
        limits,
        credentials: Default::default(),
    })
}

async fn up(provider: &Provider) -> Connection {
    until("the provider is up", || matches!(provider.status(), Status::Up { .. })).await;
    provider.connection().await.unwrap()
}

fn tool_call<'a>(name: &'a str, arguments: &'a Value) -> ToolCall<'a> {
    ToolCall {
        room: None,
        fence: None,
        name,
        arguments,
        definition: &Value::Null,
        timeout: WAIT,
        bearer: None,
        traceparent: None,
        progress: None,
        cancel: CancellationToken::new(),
    }
}
