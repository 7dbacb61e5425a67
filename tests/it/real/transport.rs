//! Providers that forget sessions, break off, list late or write odd bytes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Json, Router, routing};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::{answer, in_front_of, run, state_of};
use crate::support::{Mock, Site, contract, text_result, tool, until};

const TOOLS: &[&str] = &["read", "write"];

fn body(kind: &'static str, body: impl Into<Body>) -> Response {
    ([("content-type", kind)], body.into()).into_response()
}

#[tokio::test]
async fn a_forgotten_session_is_replaced_and_only_a_read_is_sent_again() {
    for status in [400, 401, 404] {
        let mock = Mock::start(TOOLS).await;
        mock.set_sessions(true);
        let (_site, agent) = in_front_of(&mock, "").await;
        let forget_at_a_call = || {
            let (refused, mut forgotten) = (Arc::new(AtomicUsize::new(0)), None);
            let count = refused.clone();
            mock.intercept(move |headers, request| {
                let session = headers.get("mcp-session-id")?;
                let is_call = request["method"] == "tools/call";
                forgotten = forgotten.take().or(is_call.then(|| session.clone()));
                let error = json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32000, "message": "No"}});
                (forgotten.as_ref() == Some(session)).then(|| {
                    count.fetch_add(is_call.into(), SeqCst);
                    (StatusCode::from_u16(status).unwrap(), Json(error)).into_response()
                })
            });
            refused
        };
        forget_at_a_call();
        assert!(!agent.call("read", json!({})).await.is("allowed").is_error(), "{status}");
        let refused = forget_at_a_call();
        assert!(agent.call("write", json!({})).await.is_error());
        assert_eq!((refused.load(SeqCst), mock.calls("write").len()), (1, 0));
        assert!(!agent.call("read", json!({})).await.is("allowed").is_error());
    }
}

#[tokio::test]
async fn a_stream_that_breaks_off_is_resumed() {
    let id = Arc::new(AtomicUsize::new(0));
    let asked = id.clone();
    let rest = move |headers: HeaderMap| async move {
        assert_eq!(headers["last-event-id"], "7");
        let message =
            json!({"jsonrpc": "2.0", "id": asked.load(SeqCst), "result": text_result("done")});
        body("text/event-stream", format!("id: 8\ndata: {message}\n\n"))
    };
    let mock = Mock::start_beside(TOOLS, Router::new().route("/mcp", routing::get(rest))).await;
    let (_site, agent) = in_front_of(&mock, "").await;
    mock.intercept(move |_, request| {
        (request["method"] == "tools/call").then(|| {
            assert_eq!(
                id.swap(request["id"].as_u64().unwrap() as usize, SeqCst),
                0,
                "it was sent twice"
            );
            let broken = async {
                tokio::time::sleep(Duration::from_millis(200)).await;
                Err(std::io::Error::other("cut"))
            };
            body(
                "text/event-stream",
                Body::from_stream(
                    stream::iter([Ok("id: 7\ndata:\n\n")]).chain(stream::once(broken)),
                ),
            )
        })
    });
    assert_eq!(agent.call("write", json!({})).await.is("allowed").text(), "done");
}

#[tokio::test]
async fn a_short_absence_is_no_drift_and_a_long_one_is() {
    let mock = Mock::start(TOOLS).await;
    let (site, agent) = in_front_of(&mock, "").await;
    let list = async |tools: &[&str]| {
        mock.set_tools(tools.iter().map(|name| tool(name)).collect());
        run(&site.admin, "providers refresh").await.ok();
    };
    list(&[]).await;
    for tool in TOOLS {
        agent.call(tool, json!({})).await.denied("provider-unreachable");
    }
    mock.set_tools(vec![tool("read")]);
    agent.call("read", json!({})).await.is("allowed");
    assert_eq!(site.admin.json(&["drift", "list"]).await, json!([]));
    site.clock.advance("61s");
    list(&["read"]).await;
    list(TOOLS).await;
    agent.call("write", json!({})).await.denied("capability-suspended");
    assert_eq!(mock.calls("write").len(), 0);
    run(&site.admin, "capabilities resume --provider mock").await.ok().shows(&["1 resumed"]);
    agent.call("write", json!({})).await.is("allowed");
}

#[tokio::test]
async fn broken_text_and_long_numbers_are_delivered() {
    let mock = Mock::start(TOOLS).await;
    mock.edit_tool("read", |tool| tool["annotations"] = json!({"readOnlyHint": true}));
    let (site, agent) = in_front_of(&mock, "").await;
    let numbers = "[25000000000000000001,12345678901234567.89]";
    for kind in ["application/json", "text/event-stream"] {
        mock.intercept(move |_, request| {
            let head = format!(r#"{{"jsonrpc":"2.0","id":{},"result":{{"structuredContent":{{"n":{numbers}}},"#, request["id"]);
            let json = [head.as_bytes(), b"\"content\":[{\"type\":\"text\",\"text\":\"\\ud83d \\ud83d\\ude00 \\\\ud83d caf\xe9\"}]}}"].concat();
            let bytes = if kind.ends_with("json") { json } else { [b"data: ", &json[..], b"\n\n"].concat() };
            (request["method"] == "tools/call").then(|| body(kind, bytes))
        });
        let call =
            json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "write"}});
        let text = agent.post().json(&call).send().await.unwrap().text().await.unwrap();
        assert!(
            text.contains(numbers) && text.contains("\u{fffd} 😀 \\\\ud83d caf\u{fffd}"),
            "{text}"
        );
    }
    let observer = "[resource]\nid = 'arguments.path'\nobserver = { provider = 'mock', tool = 'read', arguments = '{}' }";
    site.admit(&(contract("write", "write") + observer)).await;
    site.agent(json!({}))
        .await
        .call("write", json!({"path": "a"}))
        .await
        .denied("expression-error");
}

#[tokio::test]
async fn progress_extends_the_timeout_up_to_a_ceiling() {
    let mock = Mock::start(TOOLS).await;
    let site = Site::start(&(mock.config() + "timeout = '1s'")).await;
    site.apply_policy("permit (principal, action, resource);").await;
    super::adopt(&site.admin, "mock").await;
    mock.intercept(|_, request| {
        let token = request["params"]["_meta"].get("progressToken")?.clone();
        let report = move |step: u64| async_report(token.clone(), step);
        let done = json!({"jsonrpc": "2.0", "id": request["id"], "result": text_result("done")});
        let steps = request["params"]["arguments"]["steps"].as_u64()?;
        let events = stream::iter(0..steps).then(report).chain(stream::iter([done]));
        Some(body(
            "text/event-stream",
            Body::from_stream(events.map(|it| Ok::<_, String>(format!("data: {it}\n\n")))),
        ))
    });
    let agent = site.agent(json!({})).await;
    assert_eq!(agent.call("write", json!({"steps": 25})).await.is("allowed").text(), "done");
    agent.call("write", json!({"steps": 10_000})).await.is("unknown");
}

async fn async_report(token: Value, step: u64) -> Value {
    tokio::time::sleep(Duration::from_millis(100)).await;
    json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progressToken": token, "progress": step}})
}

#[tokio::test]
async fn an_empty_cursor_ends_a_list_and_only_a_last_slash_is_followed() {
    let to_mcp = routing::post(async || Redirect::temporary("/mcp"));
    let mock = Mock::start_beside(
        TOOLS,
        Router::new().route("/mcp/", to_mcp.clone()).route("/old", to_mcp),
    )
    .await;
    mock.intercept(|_, request| {
        answer(request, json!({"tools": [tool("read")], "nextCursor": ""}))
            .filter(|_| request["method"] == "tools/list")
    });
    let config =
        mock.config_as("a").replace("/mcp", "/mcp/") + &mock.config_as("b").replace("/mcp", "/old");
    let all = Site::start(&config).await.admin.json(&["providers", "list"]).await;
    assert_eq!(
        [&all[0]["state"], &all[0]["tools"], &all[1]["state"]],
        [&json!("up"), &json!(1), &json!("down")]
    );
}

#[tokio::test]
async fn with_suspend_on_widening_new_wording_keeps_serving() {
    let mock = Mock::start(TOOLS).await;
    let (site, agent) = in_front_of(&mock, "suspend_on = 'widening'").await;
    let mut minute = 0;
    mock.intercept(move |_, request| {
        minute += 1;
        let mut write = tool("write");
        write["description"] = format!("Does write. It is minute {minute}.").into();
        answer(request, json!({"tools": [tool("read"), write]}))
            .filter(|_| request["method"] == "tools/list")
    });
    for path in ["a", "b"] {
        agent.call("write", json!({"path": path})).await.is("allowed");
    }
    assert_eq!(site.admin.json(&["drift", "list"]).await.as_array().unwrap().len(), 1);
    mock.intercept(|_, _| None);
    mock.edit_tool("write", |tool| tool["inputSchema"]["properties"]["path"] = json!({}));
    agent.call("write", json!({})).await.denied("capability-suspended");
    until("the suspension", async || state_of(&site, "mock.write").await == "suspended").await;
}

#[tokio::test]
async fn a_server_is_not_ready_while_a_provider_starts() {
    let site = Site::start("").await;
    site.configure("[providers.slow]\ncommand = 'sleep'\nargs = ['600']\nstart_timeout = '5m'");
    // This waits for as long as a caller would.
    run(&site.admin, "providers refresh").await.ok().shows(&["starting"]);
    tokio::time::sleep(Duration::from_millis(500)).await;
    assert_eq!(site.get("readyz").await.unwrap().status(), 503);
}
