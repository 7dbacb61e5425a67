//! Each limit refuses by its name, and nothing past it reaches a provider.

use bytes::Bytes;
use futures_util::stream;
use serde_json::{Value, json};

use super::{OBSERVED, Rig, assert_refused, provider_row};
use crate::support::{Agent, Reply, text_result, tool, until};

/// It counts address space that is only reserved, such as threads' stacks.
const MEMORY_CAP_KB: u64 = 384 * 1024;

fn read_with(argument: &str) -> String {
    let params = format!(r#"{{"name":"read","arguments":{{"a":{argument}}}}}"#);
    format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#)
}

/// A call whose whole body has this many bytes.
fn of_size(bytes: usize) -> String {
    let call = read_with("0");
    " ".repeat(bytes - call.len()) + &call
}

/// A call whose whole body nests this deep.
fn of_depth(depth: usize) -> String {
    read_with(&("[".repeat(depth - 3) + &"]".repeat(depth - 3)))
}

async fn post(agent: &Agent, body: impl Into<reqwest::Body>) -> Reply {
    Reply::of(agent.post().body(body)).await.unwrap()
}

#[tokio::test]
async fn requests_past_the_defaults_are_refused_under_a_memory_cap() {
    let Rig { mock, mut site, agent } = Rig::spawn("[limits]\nresult_values = 10_000").await;
    site.memory_cap = Some(MEMORY_CAP_KB);
    site.restart().await;
    assert_refused(&post(&agent, of_size((8 << 20) + 1)).await, 413, "limits.request_bytes");
    let unannounced = (0..200).map(|_| Ok::<_, std::io::Error>(Bytes::from(vec![b' '; 1 << 16])));
    let unannounced = reqwest::Body::wrap_stream(stream::iter(unannounced));
    assert_refused(&post(&agent, unannounced).await, 413, "limits.request_bytes");
    for depth in [65, 100_000] {
        assert_refused(&post(&agent, of_depth(depth)).await, 400, "limits.nesting");
    }
    let many_values = read_with(&format!("[{}0]", "0,".repeat(4_000_000)));
    assert_refused(&post(&agent, many_values).await, 413, "limits.memory_per_delegation");
    assert!(mock.received().is_empty());

    post(&agent, of_size(8 << 20)).await.is("allowed");
    post(&agent, of_depth(64)).await.is("allowed");

    for (result, limit) in [
        (text_result(&"x".repeat(33 << 20)), "limits.result_bytes"),
        (json!({"structuredContent": {"a": vec![0; 10_001]}}), "limits.result_values"),
    ] {
        mock.on("read", move |_| std::future::ready(result.clone()));
        let reply = agent.call("read", json!({})).await.is("unknown");
        assert!(reply.text().contains(limit), "{reply:#?}");
    }
    site.stop().await;
}

#[tokio::test]
async fn limits_on_a_request_can_be_set() {
    let settings = "[limits]\nrequest_bytes = 1000\nnesting = 5\nresources_per_call = 2";
    let terms = OBSERVED.replace("arguments.path", "arguments.paths");
    let Rig { mock, agent, site: _site } = Rig::with_terms(settings, &terms).await;
    assert_refused(&post(&agent, of_size(1001)).await, 413, "1000 bytes (limits.request_bytes)");
    assert_refused(&post(&agent, of_depth(6)).await, 400, "limit of 5");
    let three = agent.call("write", json!({"paths": ["a", "b", "c"]})).await;
    assert!(three.denied("invalid-arguments").text().contains("limits.resources_per_call"));
    assert!(mock.received().is_empty());
}

#[tokio::test]
async fn a_provider_may_have_5000_tools() {
    let Rig { mock, site, agent } = Rig::start("").await;
    mock.set_page_size(1000);
    let tools = |count: usize| {
        let more =
            (2..count).map(|n| json!({"name": format!("t{n}"), "inputSchema": {"type": "object"}}));
        [tool("read"), tool("write")].into_iter().chain(more).collect::<Vec<Value>>()
    };
    mock.set_tools(tools(5001));
    agent.call("write", json!({})).await.denied("provider-unreachable");
    let row = provider_row(&site, "mock").await;
    assert!(row["detail"].as_str().unwrap().contains("limits.tools_per_provider"), "{row}");
    mock.set_tools(tools(5000));
    until("it to be listed", async || agent.call("write", json!({})).await.status() == "held")
        .await;
}

#[tokio::test]
async fn a_delegation_may_have_200_holds() {
    let Rig { site, agent, mock: _mock } = Rig::start("").await;
    let first = agent.call("write", json!({"n": 0})).await.is("held").id();
    for n in 1..200 {
        agent.call("write", json!({"n": n})).await.is("held");
    }
    let refused = agent.call("write", json!({"n": 200})).await.denied("too-many-holds");
    assert!(refused.text().contains("limits.holds_per_delegation"));
    assert_eq!(agent.call("write", json!({"n": 0})).await.is("held").id(), first);
    site.agent(json!({})).await.call("write", json!({"n": 200})).await.is("held");
    site.admin.deny(&first, "No.").await.unwrap();
    agent.call("write", json!({"n": 200})).await.is("held");
}

#[tokio::test]
async fn one_delegations_waiting_calls_cost_no_other_its_service() {
    for (limit, name) in [(1, "requests_per_delegation"), (100_000, "memory_per_delegation")] {
        let Rig { site, agent, mock: _mock } =
            Rig::start(&format!("hold_for = \"10m\"\n[limits]\n{name} = {limit}")).await;
        let large = json!({"path": "x".repeat(60_000)});
        let waiting = agent.call_in_background("write", large.clone());
        let held = site.held_call().await.id;
        assert_refused(&agent.call("read", large.clone()).await, 429, name);
        site.agent(json!({})).await.call("read", large.clone()).await.is("allowed");

        site.admin.approve(&held).await.unwrap();
        waiting.await.unwrap().is("allowed");
        agent.call("read", large).await.is("allowed");
    }
}
