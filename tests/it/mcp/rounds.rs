//! Holding through multi round-trip requests, and a provider's own requests for input.

use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransport, StreamableHttpClientTransportConfig,
};
use sayso::model::call::CallState;
use sayso::net::http_client;
use serde_json::{Value, json};

use super::{Rig, assert_refused};
use crate::support::{Agent, Reply};

const BRIEFLY: &str = "hold_for = \"20ms\"";

async fn round(agent: &Agent, state: &Value) -> Reply {
    let call = json!({"name": "write", "arguments": {"path": "a"}, "requestState": state});
    agent.modern().request("tools/call", call).await
}

#[track_caller]
fn state_of(reply: Reply) -> Value {
    let result = reply.result();
    assert_eq!(result["resultType"], "input_required", "{reply:#?}");
    assert!(result.get("inputRequests").is_none());
    result["requestState"].clone()
}

#[tokio::test]
async fn rounds_outlive_a_crash_and_end_in_one_write() {
    let mut rig = Rig::spawn(BRIEFLY).await;
    let state = state_of(round(&rig.agent, &Value::Null).await);
    rig.site.kill().await;
    rig.site.serve().await;
    let state = state_of(round(&rig.agent, &state).await);

    let id = rig.site.held_call().await.id;
    rig.site.admin.approve(&id).await.unwrap();
    assert!(rig.mock.received().is_empty());
    assert_eq!(round(&rig.agent, &state).await.is("allowed").id(), id);
    // The same round again, as after a lost reply.
    assert_eq!(round(&rig.agent, &state).await.is("replayed").id(), id);
    assert_eq!(rig.asked().await, 1);
    let [sent] = &rig.mock.received()[..] else { panic!("not sent once") };
    assert!(sent.params.get("requestState").is_none());
}

#[tokio::test]
async fn the_last_round_says_held_before_the_official_client_gives_up() {
    let rig = Rig::start(BRIEFLY).await;
    let url = rig.agent.url.join("mcp").unwrap();
    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
    let config = config.auth_header(rig.agent.token.clone());
    let transport = StreamableHttpClientTransport::with_client(http_client(&url).unwrap(), config);
    let modern =
        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    let client = ().serve_with_lifecycle(transport, modern).await.unwrap();
    let call = serde_json::from_value(json!({"name": "write"})).unwrap();
    let result = json!(client.call_tool(call).await.unwrap());
    assert_eq!(result["_meta"]["sayso/decision"]["status"], "held");

    let (mut reply, mut rounds) = (round(&rig.agent, &Value::Null).await, 1);
    while reply.status().is_empty() {
        (reply, rounds) = (round(&rig.agent, &state_of(reply)).await, rounds + 1);
    }
    assert_eq!((reply.status(), rounds), ("held", 10));
    rig.agent.call("write", json!({"path": "a"})).await.is("held");
    assert_eq!((rig.asked().await, rig.mock.received().len()), (2, 0));
}

#[tokio::test]
async fn a_hold_that_ends_between_rounds_is_not_asked_again() {
    let rig = Rig::start(BRIEFLY).await;
    let state = state_of(round(&rig.agent, &Value::Null).await);
    let id = rig.site.held_call().await.id;
    rig.site.clock.advance("2h");
    rig.site.call_becomes(&id, CallState::Expired).await;
    round(&rig.agent, &state).await.denied("request-expired");
    assert_eq!(rig.asked().await, 1);
}

#[tokio::test]
async fn state_serves_only_the_call_that_it_was_given_for() {
    let rig = Rig::start(BRIEFLY).await;
    let state = state_of(round(&rig.agent, &Value::Null).await);
    let id = rig.site.held_call().await.id;
    rig.site.admin.approve(&id).await.unwrap();

    let other = rig.site.agent(json!({"agent": "other"})).await;
    assert_refused(&round(&other, &state).await, 200, "requestState");
    for (tool, path) in [("write", "b"), ("read", "a")] {
        let call = json!({"name": tool, "arguments": {"path": path}, "requestState": state});
        assert_refused(&rig.agent.modern().request("tools/call", call).await, 200, "requestState");
    }
    for state in [json!(7), json!(""), json!("call-0/2"), json!(format!("{id}/255"))] {
        assert_refused(&round(&rig.agent, &state).await, 200, "requestState");
    }
    assert!(rig.mock.received().is_empty());
}

#[tokio::test]
async fn an_answer_from_the_agents_client_approves_nothing() {
    let rig = Rig::start(BRIEFLY).await;
    let state = state_of(round(&rig.agent, &Value::Null).await);
    let call = json!({
        "name": "write", "arguments": {"path": "a"}, "requestState": state,
        "inputResponses": {"approve": {"action": "accept", "content": {"approved": true}}},
    });
    state_of(rig.agent.modern().request("tools/call", call).await);
    assert!(rig.mock.received().is_empty());
}

#[tokio::test]
async fn a_providers_request_for_input_is_refused_and_never_reaches_the_agent() {
    let mut rig = Rig::start("").await;
    rig.mock.set_modern(true);
    rig.site.restart().await;
    rig.mock.on("read", |arguments| async move {
        let asked = arguments["ask"].as_str().map(|method| json!({"it": {"method": method}}));
        json!({"resultType": "input_required", "inputRequests": asked, "requestState": "theirs"})
    });
    let can = json!({"elicitation": {}, "sampling": {}, "roots": {}});
    let meta = json!({"io.modelcontextprotocol/clientCapabilities": can});
    for ask in ["elicitation/create", "sampling/createMessage", "roots/list"] {
        let call = json!({"name": "read", "arguments": {"ask": ask}, "_meta": meta});
        let reply = rig.agent.modern().request("tools/call", call).await;
        assert_eq!(reply.result()["resultType"], "complete");
        assert!(reply.is_error() && reply.text().contains("does not relay"), "{reply:#?}");
    }
    // It asks for nothing, so it may be at work.
    rig.agent.modern().call("read", json!({})).await.is("unknown");

    let received = rig.mock.received();
    assert_eq!(received.len(), 4);
    for call in received {
        assert_eq!(call.params["_meta"]["io.modelcontextprotocol/clientCapabilities"], json!({}));
    }
}
