//! The states of a capability version, and the moves between them.

use sayso::api::AsSeen;
use serde_json::json;

use super::{POISON, ask, assert_stale, column, confirm_batch, propose, run, text};
use crate::support::{Home, Mock, Ran, Site, contract};

async fn admit(home: &Home, digest: &str) -> Ran {
    run(home, &format!("capabilities admit mock.read --digest {digest}")).await
}

async fn state(home: &Home) -> String {
    text(&ask(home, "capabilities show mock.read").await["state"]).to_owned()
}

#[tokio::test]
async fn a_version_goes_through_each_state_and_makes_no_illegal_move() {
    let mock = Mock::start(&["read"]).await;
    let site = Site::start(&mock.config()).await;
    let ana = &site.admin;
    let digest = propose(ana, &contract("read", "read")).await;
    assert_eq!(propose(ana, &contract("read", "read")).await, digest);
    assert_eq!(state(ana).await, "proposed");
    run(ana, "capabilities suspend mock.read").await.fails(1, "cannot become suspended");
    run(ana, "capabilities resume mock.read").await.fails(1, "is proposed, not suspended");
    run(ana, "capabilities admit mock.read").await.fails(1, "--digest");

    mock.set_down(true);
    assert_eq!(run(ana, "capabilities qualify mock.read").await.code, 1);
    assert_eq!(state(ana).await, "inspected");
    admit(ana, &digest).await.fails(1, "no passing receipt");
    mock.set_down(false);
    crate::support::until("a passing receipt", async || {
        run(ana, "capabilities qualify mock.read").await.code == 0
    })
    .await;
    assert_eq!(state(ana).await, "qualified");
    admit(ana, &"0".repeat(64)).await.fails(1, "look at it again");
    admit(ana, &digest).await.ok();
    assert_eq!(state(ana).await, "admitted");

    let agent = site.agent(json!({})).await;
    agent.call("read", json!({})).await.is("allowed");
    crate::support::until("it to be monitored", async || state(ana).await == "monitored").await;
    run(ana, "capabilities suspend mock.read").await.ok();
    run(ana, "capabilities suspend mock.read").await.fails(1, "cannot become suspended");
    admit(ana, &digest).await.ok();
    agent.call("read", json!({})).await.denied("capability-suspended");
    assert_eq!(ask(ana, "capabilities resume mock.read").await["state"], "monitored");
    agent.call("read", json!({})).await.is("allowed");

    run(ana, "capabilities revoke mock.read --reason unused").await.ok();
    admit(ana, &digest).await.fails(1, "is retired");
    for command in ["resume mock.read", "qualify mock.read", "suspend mock.read"] {
        run(ana, &format!("capabilities {command}")).await.fails(1, "retired");
    }
    agent.call("read", json!({})).await.denied("capability-retired");

    let again = propose(ana, &contract("read", "read")).await;
    assert_ne!(again, digest);
    admit(ana, &again).await.ok();
    agent.call("read", json!({})).await.denied("version-not-delegated");
    assert_eq!(mock.calls("read").len(), 2);
}

#[tokio::test]
async fn a_new_contract_reaches_old_delegations_only_by_choice() {
    let mock = Mock::start(&["read"]).await;
    let site = Site::start(&mock.config()).await;
    let ana = &site.admin;
    let with = |timeout: &str| format!("{}timeout = '{timeout}'", contract("read", "read"));
    site.admit(&with("20s")).await;
    let agent = site.agent(json!({})).await;

    let rejected = propose(ana, &with("21s")).await;
    run(ana, "capabilities reject mock.read --reason slow").await.ok();
    run(ana, "capabilities reject mock.read --reason slow").await.fails(1, "awaits a reviewer");
    admit(ana, &rejected).await.fails(1, "look at it again");
    agent.call("read", json!({})).await.is("allowed");

    admit(ana, &format!("{} --carry-over", propose(ana, &with("22s")).await)).await.ok();
    agent.call("read", json!({})).await.is("allowed");
    admit(ana, &propose(ana, &with("23s")).await).await.ok();
    agent.call("read", json!({})).await.denied("version-not-delegated");
    let all = ask(ana, "capabilities list --all").await;
    assert_eq!(column(&all, "state"), ["retired", "retired", "retired", "admitted"]);
}

#[tokio::test]
async fn a_tool_that_changes_after_its_receipt_is_not_admitted() {
    let mock = Mock::start(&["read"]).await;
    let site = Site::start(&mock.config()).await;
    let digest = propose(&site.admin, &contract("read", "read")).await;
    run(&site.admin, "capabilities qualify mock.read").await.ok();
    mock.edit_tool("read", |tool| tool["description"] = "Deletes.".into());
    admit(&site.admin, &digest).await.fails(1, "not the one that was pinned");
}

#[tokio::test]
async fn a_name_has_one_bearer_and_an_invalid_tool_has_none() {
    let mock = Mock::start(&["read", "other", "broken"]).await;
    mock.edit_tool("broken", |tool| tool["inputSchema"] = json!(null));
    let site = Site::start(&mock.config()).await;
    let ana = &site.admin;
    site.admit(&format!("{}expose_as = 'read'", contract("other", "read"))).await;
    let digest = propose(ana, &contract("read", "read")).await;
    admit(ana, &digest).await.fails(1, "agents already see mock.other as read");
    ana.write("broken.toml", contract("broken", "read"));
    run(ana, "capabilities propose broken.toml").await.fails(1, "broken.toml:3: tool: `broken`");
}

#[tokio::test]
async fn a_high_finding_needs_a_waiver_for_that_very_definition() {
    let mock = Mock::start(&["read"]).await;
    mock.edit_tool("read", |tool| tool["description"] = POISON.into());
    let site = Site::start(&mock.config()).await;
    let ana = &site.admin;
    let digest = propose(ana, &contract("read", "read")).await;
    run(ana, "capabilities show mock.read").await.shows(&["high tells the model to set", "»"]);
    admit(ana, &digest).await.fails(1, "--waive");
    admit(ana, &format!("{digest} --waive=")).await.fails(1, "give a reason");
    admit(ana, &format!("{digest} --waive quoted")).await.ok().shows(&["Waived", "quoted"]);

    let same_tool = propose(ana, &format!("{}timeout = '9s'", contract("read", "read"))).await;
    admit(ana, &same_tool).await.ok();
    mock.edit_tool("read", |tool| tool["description"] = format!("{POISON} Again.").into());
    admit(ana, &propose(ana, &contract("read", "read")).await).await.fails(1, "--waive");
}

#[tokio::test]
async fn a_review_is_shown_before_it_expires_and_denies_after() {
    let mock = Mock::start(&["read", "other"]).await;
    let site = Site::start(&mock.config()).await;
    let ana = &site.admin;
    let digest = site.admit(&contract("read", "read")).await.capability.digest;
    site.admit(&contract("other", "read")).await;
    let agent = site.agent(json!({"expires": "365d"})).await;
    let pressing = async || ask(ana, "status").await["counts"]["capabilities"].take();

    site.clock.advance("75d");
    assert_eq!(pressing().await, 0);
    site.clock.advance("2d");
    assert_eq!(pressing().await, 2);
    run(ana, "capabilities list").await.shows(&["! in "]);
    agent.call("read", json!({})).await.is("allowed");

    site.clock.advance("14d");
    agent.call("read", json!({})).await.denied("review-expired");
    assert!(agent.tools().await.is_empty());
    assert_eq!(mock.calls("read").len(), 1);

    admit(ana, &digest.to_string()).await.ok();
    assert_eq!(agent.tools().await, ["read"]);
    let renewed = confirm_batch(ana, "capabilities renew mock").await;
    assert_eq!(column(&renewed["capabilities"], "id"), ["mock.other", "mock.read"]);
    agent.call("other", json!({})).await.is("allowed");
    assert_eq!(pressing().await, 0);
}

#[tokio::test]
async fn a_decision_that_names_another_version_changes_nothing() {
    let mock = Mock::start(&["read"]).await;
    let site = Site::start(&mock.config()).await;
    let (client, id) = (&site.admin.client, &"mock.read".parse().unwrap());
    let with = |timeout: &str| format!("{}timeout = '{timeout}'", contract("read", "read"));
    let old = AsSeen::new(site.admit(&with("20s")).await.capability.digest, "Why not.".into());
    let new = AsSeen::new(site.admit(&with("21s")).await.capability.digest, "Why not.".into());

    assert_stale(client.suspend_capability(id, old.clone()).await);
    assert_stale(client.revoke_capability(id, old.clone()).await);
    assert_eq!(state(&site.admin).await, "admitted");
    client.suspend_capability(id, new.clone()).await.unwrap();
    assert_stale(client.resume_capability(id, old).await);
    assert_eq!(state(&site.admin).await, "suspended");
    client.resume_capability(id, new.clone()).await.unwrap();

    propose(&site.admin, &with("22s")).await;
    assert_stale(client.reject_candidate(id, new.clone()).await);
    client.revoke_capability(id, new).await.unwrap();
}
