//! A write waits for a person, is bound to its exact arguments, and runs once.

use sayso::model::call::CallState;
use serde_json::{Value, json};

use crate::support::{Agent, Mock, Site, contract};

async fn admitted(site: Site) -> (Site, Agent) {
    site.admit(&contract("read", "read")).await;
    site.admit(&contract("write", "write")).await;
    let agent = site.agent(json!({})).await;
    (site, agent)
}

async fn scene(settings: &str) -> (Mock, Site, Agent) {
    let mock = Mock::start(&["read", "write"]).await;
    let (site, agent) =
        admitted(Site::start(&format!("{settings}\n{}", mock.config())).await).await;
    (mock, site, agent)
}

fn at(path: &str) -> Value {
    json!({"path": path})
}

#[tokio::test]
async fn the_main_job_with_commands_alone() {
    let mock = Mock::start(&["read", "write"]).await;
    let mut site = Site::spawn(&mock.config()).await;
    let ana = &site.admin;
    for (tool, effect) in [("read", "read"), ("write", "write")] {
        ana.write("contract.toml", contract(tool, effect));
        let proposed = ana.json(&["capabilities", "propose", "contract.toml"]).await;
        let (id, digest) = (proposed["id"].as_str().unwrap(), proposed["digest"].as_str().unwrap());
        let admitted = ana.json(&["capabilities", "admit", id, "--digest", digest]).await;
        assert_eq!(admitted["state"], "admitted");
    }
    let issued = ana.json(&["delegations", "add", "--agent", "bot", "--expires", "8h"]).await;
    let delegation = issued["id"].as_str().unwrap().parse().unwrap();
    let agent = Agent::new(&site.url(), issued["token"].as_str().unwrap(), delegation);
    assert_eq!(agent.tools().await, ["read", "write"]);
    agent.call("read", at("a")).await.is("allowed");

    let held = agent.call("write", at("a")).await.is("held");
    assert!(held.is_error() && held.text().contains("nothing has run"));
    let waiting = ana.json(&["approvals", "list"]).await;
    let (id, digest) = (waiting[0]["id"].as_str().unwrap(), waiting[0]["digest"].as_str().unwrap());
    assert_eq!(id, held.id().as_str());
    ana.sayso(&["approvals", "show", id]).await.ok().shows(&["bot", "ana", "path  \"a\""]);
    let approved = ana.json(&["approvals", "approve", id, "--digest", digest]).await;
    assert_eq!(approved["state"], "approved");
    assert!(mock.calls("write").is_empty());

    let ran = agent.call("write", at("a")).await.is("allowed");
    assert_eq!((ran.id(), &ran.result()["structuredContent"]), (held.id(), &at("a")));
    assert_eq!(ana.json(&["calls", "show", id]).await["state"], "succeeded");
    assert_ne!(agent.call("write", at("a")).await.is("held").id(), held.id());
    assert_eq!(mock.calls("write"), [at("a")]);
    site.stop().await;
}

#[tokio::test]
async fn agents_on_the_line_share_one_hold_and_one_dispatch() {
    let (mock, site, agent) = scene("hold_for = \"60s\"").await;
    let first = agent.call_in_background("write", at("a"));
    let held = site.held_call().await;
    let mut second = agent.modern().over_stdio().await;
    let meta = json!({"progressToken": 1});
    second.ask("tools/call", json!({"name": "write", "arguments": at("a"), "_meta": meta})).await;
    second.notice("notifications/progress").await;

    site.admin.approve(&held.id).await.unwrap();
    for reply in [first.await.unwrap(), second.reply().await] {
        assert_eq!((reply.id(), &reply.result()["structuredContent"]), (held.id.clone(), &at("a")));
    }
    assert_eq!(mock.calls("write"), [at("a")]);
}

#[tokio::test]
async fn a_repeat_joins_the_hold_whatever_the_order_of_its_keys() {
    let (_mock, site, agent) = scene("").await;
    let first = agent.call("write", json!({"path": "a", "mode": 1})).await.is("held");
    let again = agent.modern().call("write", json!({"mode": 1, "path": "a"})).await.is("held");
    assert_eq!(first.id(), again.id());
    assert_eq!(site.admin.json(&["approvals", "list"]).await.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn an_approval_covers_no_other_arguments_and_no_other_delegation() {
    let (mock, site, agent) = scene("").await;
    let arguments = json!({"path": "a", "n": 9_007_199_254_740_992_u64});
    let id = agent.call("write", arguments.clone()).await.is("held").id();
    site.admin.approve(&id).await.unwrap();
    for changed in [
        json!({"path": "A", "n": 9_007_199_254_740_992_u64}),
        json!({"path": "a", "n": 9_007_199_254_740_993_u64}),
        json!({"path": "a", "n": 9_007_199_254_740_992_u64, "force": null}),
        at("a"),
    ] {
        assert_ne!(agent.call("write", changed).await.is("held").id(), id);
    }
    let other = site.agent(json!({})).await;
    assert_ne!(other.call("write", arguments.clone()).await.is("held").id(), id);
    assert!(mock.calls("write").is_empty());

    agent.call("write", arguments.clone()).await.is("allowed");
    assert_eq!(mock.calls("write"), [arguments]);
}

#[tokio::test]
async fn a_denial_answers_repeats_with_its_reason_until_the_request_would_have_expired() {
    let (mock, site, agent) = scene("").await;
    let id = agent.call("write", at("a")).await.is("held").id();
    site.admin.json(&["approvals", "deny", id.as_str(), "--reason", "Wrong quarter."]).await;
    let told = agent.call("write", at("a")).await.denied("denied-by-owner");
    assert!(told.text().contains("Wrong quarter."));
    site.admin.approve(&id).await.unwrap_err();

    site.clock.advance("61m");
    assert_ne!(agent.call("write", at("a")).await.is("held").id(), id);
    assert!(mock.calls("write").is_empty());
}

#[tokio::test]
async fn a_request_that_nobody_decides_expires() {
    let (mock, site, agent) = scene("").await;
    let id = agent.call("write", at("a")).await.is("held").id();
    site.clock.advance("61m");
    site.admin.approve(&id).await.unwrap_err();
    site.call_becomes(&id, CallState::Expired).await;
    assert_eq!(site.admin.json(&["approvals", "list"]).await, json!([]));
    assert_eq!(site.admin.json(&["approvals", "list", "--all"]).await[0]["state"], "expired");
    assert!(mock.calls("write").is_empty());
}

#[tokio::test]
async fn an_approval_that_has_expired_runs_nothing() {
    let (mock, site, agent) = scene("").await;
    let id = agent.call("write", at("a")).await.is("held").id();
    site.admin.approve(&id).await.unwrap();
    site.clock.advance("16m");
    assert!(agent.call("write", at("a")).await.is_error());
    site.call_becomes(&id, CallState::Expired).await;
    assert_ne!(agent.call("write", at("a")).await.is("held").id(), id);
    assert!(mock.calls("write").is_empty());
}

#[tokio::test]
async fn policy_and_the_delegation_are_checked_again_at_execution() {
    let (mock, site, agent) = scene("").await;
    let brief = site.agent(json!({"expires": "5m", "user": "sam"})).await;
    site.admin.approve(&brief.call("write", at("a")).await.id()).await.unwrap();
    site.admin.approve(&agent.call("write", at("b")).await.id()).await.unwrap();

    site.clock.advance("6m");
    brief.call("write", at("a")).await.denied("delegation-expired");
    site.apply_policy("forbid (principal, action, resource);").await;
    agent.call("write", at("b")).await.denied("policy-forbids");
    assert!(mock.calls("write").is_empty());
}

#[tokio::test]
async fn held_and_approved_calls_survive_kill_9_and_so_does_the_bridge() {
    let mock = Mock::start(&["read", "write"]).await;
    let (mut site, agent) = admitted(Site::spawn(&mock.config()).await).await;
    let mut bridge = agent.over_stdio().await;
    let held = bridge.call("write", at("held")).await.is("held").id();
    let approved = bridge.call("write", at("approved")).await.is("held").id();
    site.admin.approve(&approved).await.unwrap();

    site.kill().await;
    site.serve().await;
    assert_eq!(bridge.call("write", at("held")).await.is("held").id(), held);
    assert_eq!(bridge.call("write", at("approved")).await.is("allowed").id(), approved);
    site.admin.approve(&held).await.unwrap();
    assert_eq!(bridge.call("write", at("held")).await.is("allowed").id(), held);
    assert_eq!(mock.calls("write"), [at("approved"), at("held")]);
}

#[tokio::test]
async fn a_call_in_flight_at_kill_9_is_unknown_and_never_sent_again() {
    let mock = Mock::start(&["read", "write"]).await;
    mock.on("write", |_| std::future::pending());
    let (mut site, agent) = admitted(Site::spawn(&mock.config()).await).await;
    let id = agent.call("write", at("a")).await.is("held").id();
    site.admin.approve(&id).await.unwrap();
    let call = agent.try_request("tools/call", json!({"name": "write", "arguments": at("a")}));
    let crash = async {
        crate::support::until("the dispatch", async || !mock.calls("write").is_empty()).await;
        site.kill().await;
    };
    let _ = tokio::join!(call, crash);

    site.serve().await;
    site.call_becomes(&id, CallState::Unknown).await;
    agent.call("write", at("a")).await.is("unknown");
    assert_eq!(mock.calls("write").len(), 1);
}

#[tokio::test]
async fn an_id_cannot_pass_for_lines_of_the_card() {
    let mock = Mock::start(&["write"]).await;
    let site = Site::start(&mock.config()).await;
    site.admit(&format!("{}\n[resource]\nid = 'arguments.path'", contract("write", "write"))).await;
    let agent = site.agent(json!({})).await;
    let path = format!("a · read{}Signed      ✓ ben just now", " ".repeat(60));
    let id = agent.call("write", json!({"path": path})).await.is("held").id();
    let shown = site.admin.sayso(&["approvals", "show", id.as_str()]).await.ok().stdout;
    let headline = shown.lines().nth(2).unwrap();
    assert!(
        headline.starts_with("write on \"a · read") && headline.ends_with("\" · write"),
        "{shown}"
    );
    assert!(!headline.contains("Signed"), "{shown}");
}
