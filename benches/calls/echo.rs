//! The tool that every peer stands in front of. It runs as a process of its own.
//!
//! `echo` returns its text. `put` and `get` keep numbers by id, for writes that can be verified.
//! `tell` and `pay` are `echo` and `put` with a target, and `payee` gives that target.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use axum::{Json, Router, routing};
use clap::ValueEnum;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use tokio::process::{Child, Command};
use url::Url;

pub const PAYEE: &str = "account-1";

#[derive(Clone, Copy, ValueEnum)]
pub enum Transport {
    Http,
    Stdio,
}

pub struct Echo {
    pub url: Url,
    _process: Child,
}

impl Echo {
    /// With `spare` more tools, named `spare_0` and so on.
    pub async fn spawn(spare: usize) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--echo", "http", "--spare-tools", &spare.to_string()]);
        let mut process = command.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let url = lines.next_line().await.unwrap().unwrap().parse().unwrap();
        Self { url, _process: process }
    }

    /// Its table in `sayso.toml`.
    pub fn config(&self) -> String {
        format!("[providers.tool]\nurl = \"{}\"\n", self.url)
    }
}

struct Tools {
    list: Value,
    numbers: Mutex<HashMap<String, Value>>,
}

pub async fn serve(transport: Transport, spare: usize) {
    let tools = Arc::new(Tools::new(spare));
    match transport {
        Transport::Stdio => {
            for line in std::io::stdin().lines() {
                let request = serde_json::from_str(&line.unwrap()).unwrap();
                if let Some(answer) = tools.answer(&request) {
                    println!("{answer}");
                }
            }
        }
        Transport::Http => {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            println!("http://{}/mcp", listener.local_addr().unwrap());
            let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap());
            let router = Router::new().route("/mcp", routing::post(post)).with_state(tools);
            axum::serve(listener, router).await.unwrap();
        }
    }
}

async fn post(State(tools): State<Arc<Tools>>, Json(request): Json<Value>) -> Response {
    match tools.answer(&request) {
        Some(answer) => Json(answer).into_response(),
        None => StatusCode::ACCEPTED.into_response(),
    }
}

impl Tools {
    fn new(spare: usize) -> Self {
        let tool = |name: String, properties: Value| {
            let schema = json!({"type": "object", "properties": properties});
            json!({"name": name, "description": "For benchmarks.", "inputSchema": schema, "annotations": {"readOnlyHint": name == "get"}})
        };
        let (text, id) = (json!({"text": {"type": "string"}}), json!({"type": "string"}));
        let mut list = vec![
            tool("echo".into(), text.clone()),
            tool("get".into(), json!({"id": id})),
            tool("put".into(), json!({"id": id, "number": {"type": "integer"}})),
            tool("payee".into(), json!({})),
            tool("tell".into(), json!({"text": id, "to": id})),
            tool("pay".into(), json!({"id": id, "number": {"type": "integer"}, "to": id})),
        ];
        list.extend((0..spare).map(|n| tool(format!("spare_{n}"), text.clone())));
        Self { list: json!({"tools": list}), numbers: Mutex::default() }
    }

    fn answer(&self, request: &Value) -> Option<Value> {
        let (id, params) = (request.get("id")?, &request["params"]);
        let result = match request["method"].as_str()? {
            "initialize" => json!({
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "echo", "version": "1"},
            }),
            "ping" => json!({}),
            "tools/list" => self.list.clone(),
            "tools/call" => {
                let text = self.call(params["name"].as_str()?, &params["arguments"]);
                json!({"content": [{"type": "text", "text": text}]})
            }
            _ => {
                let error = json!({"code": -32601, "message": "no such method"});
                return Some(json!({"jsonrpc": "2.0", "id": id, "error": error}));
            }
        };
        Some(json!({"jsonrpc": "2.0", "id": id, "result": result}))
    }

    fn call(&self, tool: &str, arguments: &Value) -> String {
        let text = |key: &str| arguments[key].as_str().unwrap().to_owned();
        match tool {
            "get" => {
                let number = self.numbers.lock().unwrap().get(&text("id")).cloned();
                json!({"tenant": "acme", "number": number.unwrap_or(0.into())}).to_string()
            }
            "payee" => PAYEE.into(),
            "put" | "pay" => {
                self.numbers.lock().unwrap().insert(text("id"), arguments["number"].clone());
                text("id")
            }
            _ => text("text"),
        }
    }
}
