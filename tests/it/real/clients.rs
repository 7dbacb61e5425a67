//! Codex, Gemini CLI and Claude Code, each on the settings that Sayso prints, with a scripted model.

use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::response::IntoResponse;
use axum::{Json, Router};
use sayso::model::listing::Listing;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::process::Command;
use tokio_util::task::AbortOnDropHandle;

use super::run;
use crate::support::{Home, Mock, PATIENCE, Site, contract, outside, text_result};

const CALLS: [(&str, &str); 3] = [("look", "a"), ("save", "yes"), ("save", "no")];

/// One turn in a model's own wire format: a call of a tool by the name that the client gave it, or else text.
type Turn = fn(usize, Option<(&Value, &str, Value)>) -> Vec<Value>;

/// The name that a request gives a tool, and the namespace that it is in.
fn declared<'a>(tools: &'a Value, tool: &str) -> Option<(&'a Value, &'a str)> {
    tools.as_array()?.iter().find_map(|entry| {
        let inner = entry.get("tools").or(entry.get("functionDeclarations"));
        match inner {
            Some(inner) => declared(inner, tool).map(|(_, name)| (&entry["name"], name)),
            None => entry["name"]
                .as_str()
                .filter(|name| name.ends_with(tool))
                .map(|name| (&Value::Null, name)),
        }
    })
}

/// A read flows, a write is approved after longer than `hold_for` and sent once, and a denial reaches the model.
async fn works(client: &str, turn: Turn, command: impl FnOnce(&Home, &str, String) -> Command) {
    let mock = Mock::start(&["look", "save"]).await;
    mock.on("look", async |_| text_result("forty-two"));
    let site = Site::spawn(&format!("hold_for = '1s'\n{}", mock.config())).await;
    site.admit(&contract("look", "read")).await;
    site.admit(&contract("save", "write")).await;
    let settings = run(
        &site.admin,
        &format!("delegations add --agent a --expires 1h --print-config {client}"),
    )
    .await;

    let heard = Arc::new(Mutex::new(Vec::<Value>::new()));
    let requests = heard.clone();
    let model = move |Json(request): Json<Value>| async move {
        let mut requests = requests.lock().unwrap();
        let step = requests.len();
        if declared(&request["tools"], "look").is_some() {
            requests.push(request.clone());
        }
        let call = CALLS.get(step).and_then(|(tool, path)| {
            declared(&request["tools"], tool)
                .map(|(namespace, name)| (namespace, name, json!({"path": path})))
        });
        let event = |it: Value| {
            it["type"].as_str().map(|kind| format!("event: {kind}\n")).unwrap_or_default()
                + &format!("data: {it}\n\n")
        };
        (
            [("content-type", "text/event-stream")],
            turn(step, call).into_iter().map(event).collect::<String>(),
        )
            .into_response()
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let base = format!("http://{}", listener.local_addr().unwrap());
    let router = Router::new().fallback(model).layer(DefaultBodyLimit::disable());
    let _model =
        AbortOnDropHandle::new(tokio::spawn(async { axum::serve(listener, router).await }));

    let home = Home::new();
    let mut command = command(&home, &base, settings.ok().stdout);
    let path = format!("{}:/usr/bin:/bin", outside("node22/bin").display());
    command
        .env("HOME", home.path())
        .env("PATH", path)
        .current_dir(home.path())
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let decide = async {
        loop {
            tokio::time::sleep(Duration::from_millis(100)).await;
            for call in site.admin.client.approvals(&Listing::default()).await.unwrap().items {
                tokio::time::sleep(Duration::from_secs(3)).await;
                let _ = match site.call(&call.id).await.arguments.unwrap()["path"] == "yes" {
                    true => site.admin.approve(&call.id).await,
                    false => site.admin.deny(&call.id, "not on a Friday").await,
                };
            }
        }
    };
    let output = tokio::select! {
        output = tokio::time::timeout(PATIENCE * 2, command.output()) => output.unwrap().unwrap(),
        () = decide => unreachable!(),
    };
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert_eq!(mock.calls("save"), [json!({"path": "yes"})], "{said}");
    let last = heard.lock().unwrap().last().unwrap().to_string();
    assert!(
        last.contains("forty-two")
            && last.contains("not on a Friday")
            && !last.contains("Held by Sayso"),
        "{said}"
    );
}

fn installed(program: &str) -> Command {
    let mut command = Command::new(outside("clients/node_modules").join(program));
    command.env_clear();
    command
}

#[tokio::test]
#[ignore = "needs the clients that .ci/suites/clients.sh installs"]
async fn codex() {
    let turn: Turn = |step, call| {
        let item = match call {
            Some((namespace, name, arguments)) => {
                json!({"type": "function_call", "call_id": format!("c{step}"), "namespace": namespace, "name": name, "arguments": arguments.to_string()})
            }
            None => {
                json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]})
            }
        };
        vec![
            json!({"type": "response.output_item.done", "item": item}),
            json!({"type": "response.completed", "response": {"id": format!("r{step}")}}),
        ]
    };
    works("codex", turn, |home, model, settings| {
        let own = format!(
            "model = 'mock'\nmodel_provider = 'mock'\ncheck_for_update_on_startup = false\n\
             analytics.enabled = false\nfeedback.enabled = false\nfeatures = {{ plugins = false, apps = false }}\n\
             model_providers.mock = {{ name = 'mock', base_url = '{model}/v1', wire_api = 'responses', env_key = 'KEY' }}\n"
        );
        home.write(".codex/config.toml", own + &settings);
        let mut command = installed(".bin/codex");
        command.args(["exec", "--skip-git-repo-check", "Go."]).env("KEY", "dummy");
        command
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the clients that .ci/suites/clients.sh installs"]
async fn gemini_cli() {
    let turn: Turn = |_, call| {
        let part = call.map_or(
            json!({"text": "Done."}),
            |(_, name, args)| json!({"functionCall": {"name": name, "args": args}}),
        );
        vec![
            json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}),
        ]
    };
    works("gemini", turn, |home, model, settings| {
        let mut settings: Value = serde_json::from_str(&settings).unwrap();
        settings["security"] = json!({"auth": {"selectedType": "gemini-api-key"}});
        settings["privacy"] = json!({"usageStatisticsEnabled": false});
        settings["telemetry"] = json!({"enabled": false});
        settings["general"] = json!({"enableAutoUpdate": false});
        home.write(".gemini/settings.json", settings.to_string());
        let mut command = installed(".bin/gemini");
        command.args(["-m", "mock", "-p", "Go."]).env("GOOGLE_GEMINI_BASE_URL", model);
        command.env("GEMINI_API_KEY", "dummy").env("GEMINI_CLI_TRUST_WORKSPACE", "true");
        command
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the clients that .ci/suites/clients.sh installs"]
async fn claude_code() {
    let turn: Turn = |step, call| {
        let (block, delta, stop) = match call {
            Some((_, name, input)) => (
                json!({"type": "tool_use", "id": format!("toolu_{step}"), "name": name, "input": {}}),
                json!({"type": "input_json_delta", "partial_json": input.to_string()}),
                "tool_use",
            ),
            None => (
                json!({"type": "text", "text": ""}),
                json!({"type": "text_delta", "text": "Done."}),
                "end_turn",
            ),
        };
        let usage = json!({"input_tokens": 1, "output_tokens": 1});
        let message = json!({"id": format!("msg_{step}"), "type": "message", "role": "assistant", "model": "mock", "content": [], "usage": usage});
        vec![
            json!({"type": "message_start", "message": message}),
            json!({"type": "content_block_start", "index": 0, "content_block": block}),
            json!({"type": "content_block_delta", "index": 0, "delta": delta}),
            json!({"type": "content_block_stop", "index": 0}),
            json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}),
            json!({"type": "message_stop"}),
        ]
    };
    works("claude-code", turn, |home, model, settings| {
        home.write("mcp.json", settings);
        let mut command = installed("@anthropic-ai/claude-code-linux-x64/claude");
        command.args(["-p", "Go.", "--mcp-config", "mcp.json", "--allowedTools", "mcp__sayso"]);
        command
            .env("ANTHROPIC_BASE_URL", model)
            .env("ANTHROPIC_API_KEY", "dummy")
            .env("ENABLE_TOOL_SEARCH", "false");
        command
            .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
            .env("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1");
        command
    })
    .await;
}
