//! Arbitrary JSON, and requests with a part replaced or corrupted, sent to `/mcp`.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use sayso::net::http_client;
use serde_json::{Value, json};

use super::Rig;
use crate::support::Reply;

const CASES: usize = 750;
const MODERN: &str = "2026-07-28";
const METHODS: &[&str] = &[
    "tools/call",
    "tools/call",
    "tools/call",
    "tools/call",
    "tools/list",
    "initialize",
    "ping",
    "server/discover",
    "subscriptions/listen",
    "tasks/get",
    "tasks/update",
    "tasks/cancel",
    "notifications/cancelled",
];
/// Words that mean something to the endpoint, as keys and as values.
const WORDS: &[&str] =
    &["id", "method", "params", "name", "path", "_meta", "error", "read", "2.0", "call-0/2", "\0"];
const PARTS: &[&str] = &[
    "",
    "/jsonrpc",
    "/id",
    "/method",
    "/params",
    "/params/name",
    "/params/arguments",
    "/params/arguments/path",
    "/params/arguments/more",
    "/params/cursor",
    "/params/taskId",
    "/params/requestId",
    "/params/requestState",
    "/params/notifications",
    "/params/protocolVersion",
    "/params/_meta",
    "/params/_meta/progressToken",
    "/params/_meta/traceparent",
    "/params/_meta/sayso~1idempotency-key",
    "/params/_meta/io.modelcontextprotocol~1protocolVersion",
    "/params/_meta/io.modelcontextprotocol~1clientCapabilities",
];

#[derive(Debug)]
struct Case {
    version: &'static str,
    method: &'static str,
    name: &'static str,
    body: Vec<u8>,
}

fn any_json() -> impl Strategy<Value = Value> {
    let text = || prop_oneof![select(WORDS).prop_map(String::from), any::<String>()];
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..5)
                .prop_map(|members| Value::Object(members.into_iter().collect())),
        ]
    })
}

fn any_case() -> impl Strategy<Value = Case> {
    let request = (
        select(vec!["2025-03-26", "2025-11-25", MODERN]),
        select(METHODS),
        select(vec!["read", "write", "look"]),
    );
    let changes = prop::collection::vec((select(PARTS), any_json()), 1..3);
    let corruption = prop::option::weighted(0.15, (any::<Index>(), any::<u8>()));
    (request, changes, prop::bool::weighted(0.1), corruption).prop_map(
        |((version, method, name), changes, batched, corruption)| {
            let tasks = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
            let mut request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": {
                "name": name, "arguments": {"path": "a", "more": 1}, "cursor": null,
                "taskId": name, "requestId": 0, "requestState": null, "notifications": {},
                "protocolVersion": version,
                "_meta": {
                    "progressToken": null, "traceparent": null, "sayso/idempotency-key": null,
                    "io.modelcontextprotocol/protocolVersion": version,
                    "io.modelcontextprotocol/clientCapabilities": tasks,
                },
            }});
            for (part, value) in changes {
                if let Some(place) = request.pointer_mut(part) {
                    *place = value;
                }
            }
            let request = if batched { json!([request]) } else { request };
            let mut body = request.to_string().into_bytes();
            if let Some((place, byte)) = corruption {
                *place.get_mut(&mut body) = byte;
            }
            Case { version, method, name, body }
        },
    )
}

/// A batch's members, or the lone message.
fn members(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

#[tokio::test]
async fn any_body_gets_a_protocol_answer_and_only_valid_reads_are_sent() {
    let Rig { mock, site, agent } = Rig::spawn("").await;
    let (url, http) = (agent.url.join("mcp").unwrap(), http_client(&agent.url).unwrap());
    let (mut runner, cases) = (TestRunner::deterministic(), any_case());
    let mut allowed = Vec::new();
    for _ in 0..CASES {
        let Case { version, method, name, body } = cases.new_tree(&mut runner).unwrap().current();
        let post = http
            .post(url.clone())
            .bearer_auth(&agent.token)
            .header("Content-Type", "application/json")
            .header("MCP-Protocol-Version", version)
            .header("Mcp-Method", method)
            .header("Mcp-Name", name);
        let reply = Reply::of(post.body(body.clone())).await.unwrap();
        let shown = format!("{}\n{reply:#?}", String::from_utf8_lossy(&body));
        assert!(matches!(reply.http_status, 200 | 202 | 400 | 404), "{shown}");
        if reply.http_status == 202 {
            continue;
        }
        for answer in members(&reply.message) {
            assert_eq!(answer["jsonrpc"], "2.0", "{shown}");
            assert!(answer["result"].is_object() != answer["error"].is_object(), "{shown}");
            assert_ne!(answer["error"]["code"], -32603, "{shown}");
            if answer["result"]["_meta"]["sayso/decision"]["status"] == "allowed" {
                let sent: Value = serde_json::from_slice(&body).unwrap();
                let arguments = &members(&sent)[0]["params"]["arguments"];
                allowed.push(if arguments.is_null() { json!({}) } else { arguments.clone() });
            }
        }
    }
    assert!(allowed.len() > 5, "too few cases got through to prove anything");
    assert!(allowed.iter().all(|it| it.is_object() && it.get("path").is_none_or(Value::is_string)));
    assert_eq!(mock.calls("read"), allowed);
    assert_eq!(mock.received().len(), allowed.len());
    assert!(!site.log().contains("panicked"), "{}", site.log());
}
