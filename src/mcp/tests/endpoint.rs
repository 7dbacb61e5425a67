use reqwest::RequestBuilder;
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransport, StreamableHttpClientTransportConfig,
};

use super::*;
use crate::mcp::framing::Events;

fn bare(server: &Server, token: &str) -> RequestBuilder {
    let accept = "application/json, text/event-stream";
    client()
        .post(server.url())
        .bearer_auth(token)
        .header("accept", accept)
        .header("content-type", "application/json")
}

fn post(server: &Server, version: &str, message: &Value) -> RequestBuilder {
    let mut post =
        bare(server, "ann").header("mcp-protocol-version", version).body(message.to_string());
    for (header, value) in
        [("mcp-method", &message["method"]), ("mcp-name", &message["params"]["name"])]
    {
        if let (true, Some(value)) = (version >= MODERN, value.as_str()) {
            post = post.header(header, value);
        }
    }
    post
}

/// The last message of the reply, whether or not a slow machine made it a stream.
async fn reply(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    let status = response.status().as_u16();
    let body = response.text().await.unwrap();
    let last =
        body.lines().filter_map(|line| line.strip_prefix("data: ")).next_back().unwrap_or(&body);
    (status, serde_json::from_str(last).unwrap_or_default())
}

async fn error(request: RequestBuilder) -> (u16, i64) {
    let (status, body) = reply(request).await;
    (status, body["error"]["code"].as_i64().unwrap_or_else(|| panic!("no error in {body}")))
}

async fn next(events: &mut Events) -> Option<Value> {
    let event = tokio::time::timeout(WAIT, events.next()).await.unwrap().unwrap()?;
    Some(serde_json::from_str(&event.data.unwrap()).unwrap())
}

#[tokio::test]
async fn the_official_client_lists_and_calls_in_both_eras() {
    let server = Server::start(Desk::new().app());
    let modern =
        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    for mode in [ClientLifecycleMode::Initialize, modern] {
        let config = StreamableHttpClientTransportConfig::with_uri(server.url()).auth_header("ann");
        let transport = StreamableHttpClientTransport::with_client(client(), config);
        let agent = ().serve_with_lifecycle(transport, mode).await.unwrap();
        assert_eq!(agent.list_all_tools().await.unwrap().len(), 2);
        let call =
            serde_json::from_value(json!({"name": "echo", "arguments": {"region": "zürich"}}))
                .unwrap();
        assert_eq!(json!(agent.call_tool(call).await.unwrap())["content"][0]["text"], "done");
        agent.cancel().await.unwrap();
    }
}

#[tokio::test]
async fn bad_messages_get_the_protocols_errors_and_reach_no_tool() {
    let desk = Desk::new();
    let server = Server::start(desk.app());
    let raw = |body: &str| bare(&server, "ann").body(body.to_owned());
    let call = |params: &str| {
        raw(&format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#))
    };
    let echo =
        request(MODERN, 1, "tools/call", json!({"name": "echo", "arguments": {"region": "eu"}}));
    let list = |version| request(version, 1, "tools/list", json!({}));
    let cases = [
        (bare(&server, "eve").body("{"), 401, -32600),
        (raw("{"), 400, -32700),
        (raw(&format!("{}{}", "[".repeat(70), "]".repeat(70))), 400, -32700),
        (raw(&" ".repeat(10_001)), 413, -32600),
        (raw("7"), 400, -32600),
        (raw("[]"), 400, -32600),
        (raw(r#"{"id":1,"method":"ping"}"#), 400, -32600),
        (raw(r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#), 400, -32600),
        (call("null"), 200, -32602),
        (call(r#"{"name":"hidden"}"#), 200, -32602),
        (call(r#"{"name":"echo","arguments":[]}"#), 200, -32602),
        (call(r#"{"name":"echo","arguments":{"a":1,"a":2}}"#), 200, -32602),
        (call(r#"{"name":"echo","arguments":{"n":123456789012345678901234567890}}"#), 200, -32602),
        (call(r#"{"name":"echo","_meta":{"sayso/idempotency-key":7}}"#), 200, -32602),
        (
            post(&server, LEGACY, &request(LEGACY, 1, "tools/list", json!({"cursor": "x"}))),
            200,
            -32602,
        ),
        (post(&server, LEGACY, &request(LEGACY, 1, "logging/setLevel", json!({}))), 200, -32601),
        (post(&server, LEGACY, &json!([list(LEGACY)])), 400, -32600),
        (post(&server, MODERN, &request(MODERN, 1, "ping", json!({}))), 404, -32601),
        (post(&server, MODERN, &list(LEGACY)), 400, -32602),
        (post(&server, LEGACY, &list(MODERN)), 400, -32020),
        (post(&server, "2099-01-01", &list("2099-01-01")), 400, -32022),
        (post(&server, MODERN, &echo), 400, -32020),
        (post(&server, MODERN, &echo).header("mcp-param-region", "us"), 400, -32020),
    ];
    for (index, (request, status, code)) in cases.into_iter().enumerate() {
        assert_eq!(error(request).await, (status, code), "case {index}");
    }
    assert_eq!(desk.count(), 0);
}

#[tokio::test]
async fn only_allowed_hosts_and_origins_are_served() {
    let server = Server::start(Desk::new().app());
    for (header, value, status) in [
        ("host", "localhost:1", 200),
        ("host", "[::1]:1", 200),
        ("host", "Sayso.Test:443", 200),
        ("host", "other.test", 403),
        ("host", "localhost.other.test", 403),
        ("origin", "http://localhost:3000", 200),
        ("origin", "https://app.test", 200),
        ("origin", "http://app.test", 403),
        ("origin", "https://app.test:8443", 403),
        ("origin", "null", 403),
    ] {
        let ping = post(&server, LEGACY, &request(LEGACY, 1, "ping", json!({})));
        assert_eq!(reply(ping.header(header, value)).await.0, status, "{header}: {value}");
    }
}

#[tokio::test]
async fn results_and_definitions_change_only_where_a_revision_needs_it() {
    let desk = Desk::new();
    let tool = json!({"name": "t", "inputSchema": {"type": "object", "properties": {"any": true}}, "outputSchema": {"type": "array"}});
    *desk.tools.lock().unwrap() = vec![Arc::new(tool.clone())];
    let server = Server::start(desk.app());
    let ask = async |version, method, params| {
        reply(post(&server, version, &request(version, 1, method, params))).await.1["result"].take()
    };
    assert_eq!(ask(MODERN, "tools/list", json!({})).await["tools"][0], tool);
    assert_eq!(
        ask(LEGACY, "tools/list", json!({})).await["tools"][0],
        json!({"name": "t", "inputSchema": {"type": "object", "properties": {"any": {}}}})
    );

    let echo = |result: &Value| json!({"name": "echo", "arguments": {"result": result}});
    let link = json!({"type": "resource_link", "uri": "file:///a", "name": "a"});
    let whole = json!({"content": [link], "structuredContent": {"n": 9007199254740993_u64}, "_meta": {"k": 1}, "new": 1});
    assert_eq!(ask(LEGACY, "tools/call", echo(&whole)).await, whole);
    assert_eq!(
        ask("2025-03-26", "tools/call", echo(&whole)).await["content"][0]["text"],
        link.to_string()
    );
    let list = json!({"content": [], "structuredContent": [1]});
    assert_eq!(
        ask(MODERN, "tools/call", echo(&list)).await,
        json!({"content": [], "structuredContent": [1], "resultType": "complete"})
    );
    assert_eq!(
        ask(LEGACY, "tools/call", echo(&list)).await,
        json!({"content": [{"type": "text", "text": "[1]"}]})
    );
}

#[tokio::test]
async fn a_batch_gets_an_answer_for_each_request() {
    let desk = Desk::new();
    let server = Server::start(desk.app());
    let call = request(
        LEGACY,
        2,
        "tools/call",
        json!({"name": "echo", "_meta": {"sayso/idempotency-key": "k"}}),
    );
    let batch = json!([request(LEGACY, 1, "ping", json!({})), {"jsonrpc": "2.0", "method": "notifications/initialized"}, call, 7]);
    let (status, answers) =
        reply(client().post(server.url()).bearer_auth("ann").json(&batch)).await;
    let mut ids: Vec<_> =
        answers.as_array().unwrap().iter().map(|answer| answer["id"].as_u64()).collect();
    ids.sort();
    assert_eq!((status, ids), (200, vec![None, Some(1), Some(2)]));
    let seen = desk.call(0).await;
    assert_eq!((seen.arguments, seen.idempotency_key.as_deref()), (json!({}), Some("k")));
    assert!(!seen.gone.is_cancelled());
}

#[tokio::test]
async fn progress_increases_and_precedes_the_result() {
    let server = Server::start(Desk::new().app());
    let call =
        request(LEGACY, 1, "tools/call", json!({"name": "echo", "_meta": {"progressToken": "p"}}));
    let mut events = Events::new(post(&server, LEGACY, &call).send().await.unwrap(), 10_000);
    for expected in [
        json!({"progressToken": "p", "progress": 1.0, "message": "waiting"}),
        json!({"progressToken": "p", "progress": 2.0, "total": 12.0}),
        json!({"progressToken": "p", "progress": 12.0, "total": 12.0}),
    ] {
        assert_eq!(next(&mut events).await.unwrap()["params"], expected);
    }
    assert_eq!(next(&mut events).await.unwrap()["id"], 1);
    assert_eq!(next(&mut events).await, None);
}

#[tokio::test]
async fn a_disconnect_cancels_only_a_modern_call_and_aborts_neither() {
    for version in [LEGACY, MODERN] {
        let desk = Desk::new();
        let server = Server::start(desk.app());
        let call = request(version, 1, "tools/call", json!({"name": "hold"}));
        drop(post(&server, version, &call).send().await.unwrap());
        let seen = desk.call(0).await;
        until("the caller is gone", || seen.gone.is_cancelled()).await;
        assert_eq!(seen.cancelled.is_cancelled(), version == MODERN);
        desk.release.add_permits(1);
        until("the call runs to its end", || *desk.finished.lock().unwrap() == 1).await;
    }
}

#[tokio::test]
async fn a_cancellation_is_private_to_its_caller_and_session() {
    let desk = Desk::new();
    let server = Server::start(desk.app());
    let call = request(LEGACY, 1, "tools/call", json!({"name": "hold"}));
    let held = post(&server, LEGACY, &call).header("mcp-session-id", "a").send().await.unwrap();
    let seen = desk.call(0).await;
    let cancel =
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}});
    for (token, session, cancels) in [("bob", "a", false), ("ann", "b", false), ("ann", "a", true)]
    {
        assert_eq!(
            reply(bare(&server, token).header("mcp-session-id", session).body(cancel.to_string()))
                .await
                .0,
            202
        );
        assert_eq!((seen.cancelled.is_cancelled(), seen.gone.is_cancelled()), (cancels, cancels));
    }
    assert_eq!(next(&mut Events::new(held, 10_000)).await, None);
}

#[tokio::test]
async fn a_session_is_not_said_to_end_while_it_goes_on() {
    let server = Server::start(Desk::new().app());
    let delete = client().delete(server.url()).bearer_auth("ann").header("mcp-session-id", "a");
    assert_eq!(reply(delete).await.0, 405);
}

#[tokio::test]
async fn a_long_list_of_tools_comes_in_pages() {
    let desk = Desk::new();
    let names: Vec<_> = (0..2001).map(|number| json!(format!("t{number}"))).collect();
    let tool = |name| Arc::new(json!({"name": name, "inputSchema": {"type": "object"}}));
    *desk.tools.lock().unwrap() = names.iter().map(tool).collect();
    let server = Server::start(desk.app());
    for version in [LEGACY, MODERN] {
        let (mut listed, mut params, mut pages) = (vec![], json!({}), 0);
        while pages == 0 || params["cursor"].is_string() {
            let ask = post(&server, version, &request(version, 1, "tools/list", params));
            let page = reply(ask).await.1["result"].take();
            listed.extend(page["tools"].as_array().unwrap().iter().map(|it| it["name"].clone()));
            (params, pages) = (json!({"cursor": page["nextCursor"]}), pages + 1);
        }
        assert_eq!((&listed, pages), (&names, 3));
    }
}
