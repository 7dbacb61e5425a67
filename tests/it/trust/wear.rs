//! One agent cannot wear the service out, alive or revoked.

use std::future::ready;
use std::io::Write;
use std::path::PathBuf;

use sayso::api::Erasure;
use sayso::model::call::CallState;
use sayso::model::time::Clock;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::till::Counter;
use super::{incidents, records, run};
use crate::operations::{at, scene};
use crate::support::{Agent, Database, Home, Mock, Site, contract, refund, text_result, until};

/// Like [`scene`], with a server whose clock the test moves.
async fn timed_scene(settings: &str) -> (Mock, Site, Agent) {
    let mock = Mock::start(&["read", "write"]).await;
    let site = Site::start(&format!("{settings}\n{}", mock.config())).await;
    site.admit(&contract("read", "read")).await;
    site.admit(&contract("write", "write")).await;
    let agent = site.agent(json!({})).await;
    (mock, site, agent)
}

/// The bytes of the calls, their payloads and the ledger.
async fn stored(site: &Site) -> usize {
    let all = "SELECT body FROM payloads UNION ALL SELECT body FROM calls UNION ALL SELECT line FROM ledger";
    site.database.query(all).await.iter().map(String::len).sum()
}

async fn counted(site: &Site) -> u64 {
    let counts = records(site, "calls.refused").await;
    counts.iter().map(|record| record["data"]["count"].as_u64().unwrap()).sum()
}

#[tokio::test]
async fn a_revoked_token_leaves_a_few_digests_and_then_a_count() {
    let (mock, mut site, agent) = timed_scene("").await;
    site.admin.client.revoke_delegation(&agent.delegation, "Leaked.").await.unwrap();
    let before = stored(&site).await;
    for number in 0..12 {
        agent
            .call("write", at(format!("{number}{}", "x".repeat(500_000))))
            .await
            .denied("delegation-revoked");
    }
    site.restart().await;
    assert_eq!((records(&site, "call.denied").await.len(), counted(&site).await), (5, 7));
    assert!(stored(&site).await - before < 20_000 && mock.received().is_empty());
    run(&site.admin, "audit verify").await.ok();
}

#[tokio::test]
async fn a_live_tokens_refusals_are_bounded_in_number_and_size() {
    let (_mock, mut site, agent) = timed_scene("[limits]\nrefusals_per_delegation = 3").await;
    let (before, long) = (stored(&site).await, "x".repeat(100_000));
    for _ in 0..5 {
        agent.call(&long, json!({})).await;
        agent.call("read", json!({"path": [long]})).await.denied("invalid-arguments");
    }
    agent.call("read", at("a")).await.is("allowed");
    site.restart().await;
    assert_eq!((records(&site, "call.denied").await.len(), counted(&site).await), (3, 2));
    assert!(stored(&site).await - before < 30_000);
}

#[tokio::test]
async fn a_delegation_that_has_stored_its_share_is_refused_and_others_are_not() {
    let (mock, site, agent) = timed_scene("[limits]\nstored_per_delegation = 400000").await;
    for _ in 0..3 {
        agent
            .call("write", at("x".repeat(150_000) + &stored(&site).await.to_string()))
            .await
            .is("held");
    }
    let refused = agent.call("write", at("one more")).await.is("denied");
    assert!(refused.text().contains("stored_per_delegation"), "{}", refused.text());
    site.agent(json!({})).await.call("read", at("a")).await.is("allowed");
    assert_eq!(mock.received().len(), 1);
}

#[tokio::test]
async fn results_that_an_agent_does_not_read_are_charged_to_it_until_it_is_cut_off() {
    let (mock, site, agent) = scene("[limits]\nmemory_per_delegation = 4000000").await;
    mock.on("read", |arguments| {
        ready(text_result(&"x".repeat(if arguments["path"] == "big" { 12 << 20 } else { 1 })))
    });
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "read", "arguments": at("big")}});
    let (body, address) = (body.to_string(), site.url().socket_addrs(|| None).unwrap()[0]);
    let request = format!(
        "POST /mcp HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {}\r\ncontent-type: application/json\r\n\
         accept: application/json, text/event-stream\r\ncontent-length: {}\r\n\r\n{body}",
        agent.token,
        body.len()
    );
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    let mut deaf = socket.connect(address).await.unwrap();
    deaf.write_all(request.as_bytes()).await.unwrap();

    until("the agent to be refused", async || agent.call("read", at("a")).await.http_status == 429)
        .await;
    site.agent(json!({})).await.call("read", at("a")).await.is("allowed");
    until("its connection to be ended", async || {
        agent.call("read", at("a")).await.status() == "allowed"
    })
    .await;
}

#[tokio::test]
async fn a_bad_id_is_the_agents_mistake_and_no_incident() {
    let counter = Counter::start().await;
    for id in [String::new(), "  ".into(), "#A".repeat(5000)] {
        counter.bot.call("refund", refund(&id, 1)).await.denied("invalid-arguments");
    }
    assert!(incidents(&counter).await.is_empty() && counter.till.mock.received().is_empty());
}

#[tokio::test]
async fn a_dry_prune_only_reads_and_a_real_one_goes_in_small_steps() {
    let (_mock, site, agent) = timed_scene("").await;
    for _ in 0..4 {
        let id = agent.call("read", at("x".repeat(500_000))).await.is("allowed").id();
        site.call_becomes(&id, CallState::Succeeded).await;
    }
    site.clock.advance("1m");
    let (client, old) = (&site.admin.client, Erasure::Before(site.clock.now()));
    let writer = site.database.lock().await;
    assert_eq!(client.prune(old.clone(), true, |_| {}).await.unwrap().calls, 4);
    drop(writer);

    assert_eq!(client.prune(old, false, |_| {}).await.unwrap().calls, 4);
    assert_eq!(records(&site, "payloads.erased").await.len(), 4);
    run(&site.admin, "audit verify").await.ok();
}

#[tokio::test]
async fn what_an_agent_reads_is_kept_for_a_day_and_the_rest_as_retention_says() {
    for (settings, is_kept) in [("", true), ("[retention]\npayloads = \"2 Days\"", false)] {
        let (_mock, site, agent) = timed_scene(settings).await;
        let read = agent.call("read", at("a")).await.is("allowed").id();
        let write = agent.call("write", at("a")).await.is("held").id();
        site.admin.approve(&write).await.unwrap();
        agent.call("write", at("a")).await.is("allowed");
        assert!(site.call_becomes(&read, CallState::Succeeded).await.result.is_some());

        site.clock.advance("25h");
        until("the result to go", async || site.call(&read).await.result.is_none()).await;
        assert!(
            site.call(&read).await.arguments.is_some() && site.call(&write).await.result.is_some()
        );
        site.clock.advance("25h");
        until("the payloads", async || site.call(&write).await.arguments.is_some() == is_kept)
            .await;
        run(&site.admin, "audit verify").await.ok();
    }
}

#[tokio::test]
#[ignore = "needs a small file system of its own, which .ci/suites/disk.sh mounts"]
async fn a_stop_gets_through_a_full_disk() {
    let disk =
        PathBuf::from(std::env::var_os("SAYSO_TEST_SMALL_DISK").expect("run .ci/suites/disk.sh"));
    let (mock, home) = (Mock::start(&["read"]).await, Home::new_in(&disk));
    let database = Database::sqlite(home.path());
    let mut site = Site::init_in(home, database, &mock.config()).await;
    site.serve().await;
    site.admit(&contract("read", "read")).await;
    let agent = site.agent(json!({})).await;

    let mut filler = std::fs::File::create(disk.join("filler")).unwrap();
    assert!((0..100_000).any(|_| filler.write_all(&[1; 4096]).is_err()), "the disk is not small");
    until("it to be unready", async || site.get("readyz").await.unwrap().status() == 503).await;
    for _ in 0..20 {
        agent.call("read", at("x".repeat(500_000))).await.denied("store-unavailable");
    }
    run(&site.admin, "stop --all --reason full").await.ok();

    filler.set_len(0).unwrap();
    until("it to be ready", async || site.get("readyz").await.unwrap().status() == 200).await;
    agent.call("read", at("a")).await.denied("stopped");
    assert!(mock.received().is_empty());
}
