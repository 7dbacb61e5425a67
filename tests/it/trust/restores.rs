//! A store that is an older copy of itself, and a clock that steps back.

use std::process::Stdio;

use sayso::model::call::CallState;
use sayso::model::ids::CallId;
use sayso::model::incident::IncidentKind;
use sayso::model::listing::Listing;
use sayso::model::time::{Clock, Span};
use serde_json::json;

use super::till::{AMOUNT, Counter, RESOURCE, Till, VERIFY};
use super::{incidents, records, run};
use crate::support::{Agent, Database, Home, Site, refund, until};

const RUNS_ON_APPROVAL: &str = "[approval]\nrun_on_approval = true\n";

/// On SQLite whatever this run tests, since these tests copy its file.
async fn counter(contract: &[&str]) -> Counter {
    let (till, home) = (Till::start().await, Home::new());
    let database = Database::sqlite(home.path());
    let mut site = Site::init_in(home, database, &till.mock.config()).await;
    site.serve().await;
    Counter::of(site, till, contract).await
}

fn again(site: &Site, agent: &Agent) -> Agent {
    Agent::new(&site.url(), &agent.token, agent.delegation.clone())
}

/// A refund that is approved, and waits for its agent.
async fn approved(counter: &Counter, bot: &Agent) -> CallId {
    let id = bot.call("refund", refund("#A1", 25_000)).await.is("held").id();
    counter.ben.approve(&id).await.unwrap();
    id
}

/// Checks that it starts with no authority, and that people can give that back.
async fn is_noticed(site: &Site, till: &Till, bot: &Agent, approved: &CallId) {
    let (bot, client) = (again(site, bot), &site.admin.client);
    assert_eq!(site.call(approved).await.call.state, CallState::Voided);
    assert_eq!(incidents(site).await, [IncidentKind::Restore]);
    site.agent(json!({"tenant": "acme"}))
        .await
        .call("refund", refund("#A1", 1))
        .await
        .denied("stopped");

    let stop = client.stops(&Listing::default()).await.unwrap().items.remove(0);
    client.lift_stop(&stop.id, "Compared.").await.unwrap();
    let reply = bot.call("refund", refund("#A2", 1)).await.is("denied");
    assert!(reply.text().contains("renew"), "{}", reply.text());
    run(&site.admin, &format!("delegations renew {} --expires 9h", bot.delegation)).await.ok();
    bot.call("refund", refund("#A1", 25_000)).await.is("held");
    bot.call("refund", refund("#A2", 1)).await.is("allowed");
    assert_eq!(till.paid(), [25_000, 1]);
}

#[tokio::test]
async fn a_backup_does_not_pay_an_approval_again() {
    let mut counter = counter(&[RESOURCE, AMOUNT, VERIFY, RUNS_ON_APPROVAL]).await;
    let (bot, copy) = (counter.rich_bot().await, Home::new());
    let id = bot.call("refund", refund("#A1", 25_000)).await.is("held").id();
    counter.till.mock.set_down(true);
    counter.ben.approve(&id).await.unwrap();
    counter.admin.json(&["backup", copy.path().to_str().unwrap()]).await;
    assert_eq!(Database::sqlite(copy.path()).query("SELECT state FROM calls").await, ["approved"]);
    counter.till.mock.set_down(false);
    counter.admin.client.refresh_providers().await.unwrap();
    counter.clock.advance("2m");
    counter.call_becomes(&id, CallState::Succeeded).await;
    counter.stop().await;

    let database = Database::sqlite(copy.path());
    let mut restored = Site::in_home(copy, database).on_its_own_clock();
    restored.serve().await;
    is_noticed(&restored, &counter.till, &bot, &id).await;
    restored.restart().await;
    again(&restored, &bot).call("refund", refund("#A3", 1)).await.is("allowed");
    assert_eq!(records(&restored, "registry.restored").await.len(), 1);
    run(&restored.admin, "audit verify").await.ok();
}

#[tokio::test]
async fn a_database_that_is_put_back_by_hand_is_noticed_even_after_a_crash() {
    let mut counter = counter(&[RESOURCE, AMOUNT, VERIFY]).await;
    let bot = counter.rich_bot().await;
    let id = approved(&counter, &bot).await;
    let file = |name: &str| counter.admin.path().join(name);
    let (live, old, head) = (file("sayso.db"), file("old.db"), file("server.head"));
    counter.database.query(&format!("VACUUM INTO '{}'", old.display())).await;

    // As a crash would leave it: the file is as it was when the provider got the payment.
    let (tell, told) = std::sync::mpsc::channel();
    let seen = head.clone();
    counter.till.mock.before_each_call(move || drop(tell.send(std::fs::read(&seen).unwrap())));
    bot.call("refund", refund("#A1", 25_000)).await.is("allowed");
    let at_payment = told.try_iter().nth(1).unwrap();
    counter.stop().await;
    std::fs::write(head, at_payment).unwrap();
    std::fs::rename(old, live).unwrap();

    counter.serve().await;
    is_noticed(&counter, &counter.till, &bot, &id).await;
    let summary = run(&counter.admin, "incidents list --json").await.ok().stdout;
    assert!(summary.contains("last sent a payment at"), "{summary}");
}

#[tokio::test]
async fn a_ledger_that_lacks_its_last_record_is_noticed_though_the_head_is_whole() {
    let mut counter = counter(&[RESOURCE, AMOUNT, VERIFY]).await;
    let bot = counter.rich_bot().await;
    bot.call("refund", refund("#A1", 100)).await.is("allowed");
    counter.stop().await;
    counter.database.query("DELETE FROM ledger WHERE seq = (SELECT seq FROM head)").await;

    counter.serve().await;
    again(&counter, &bot).call("refund", refund("#A1", 200)).await.is("denied");
    assert_eq!(incidents(&counter).await, [IncidentKind::Restore]);
    assert_eq!(counter.till.paid(), [100]);
}

#[tokio::test]
async fn an_operator_can_say_that_a_whole_home_was_restored() {
    let mut counter = counter(&[RESOURCE, AMOUNT, VERIFY]).await;
    let bot = counter.rich_bot().await;
    let id = approved(&counter, &bot).await;
    counter.restart().await;
    assert_eq!(counter.call(&id).await.call.state, CallState::Approved);
    counter.stop().await;

    let mut serve = counter.admin.command(&["serve", "--restored"]);
    let _server = serve.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    until("the server", async || counter.admin.client.ping().await.is_ok()).await;
    assert_eq!(counter.call(&id).await.call.state, CallState::Voided);
    again(&counter, &bot).call("refund", refund("#A1", 25_000)).await.is("denied");
    assert_eq!(incidents(&counter).await, [IncidentKind::Restore]);
}

#[tokio::test]
async fn a_clock_that_steps_back_revives_nothing() {
    let mut counter = Counter::start().await;
    let brief = counter.agent(json!({"tenant": "acme", "limit": "1 USD", "expires": "1h"})).await;
    counter.clock.advance("2h");
    brief.call("refund", refund("#A1", 1)).await.denied("delegation-expired");
    let before = counter.admin.client.overview().await.unwrap().now;
    counter.clock.set(counter.clock.now() - Span::minutes(120));
    brief.call("refund", refund("#A1", 1)).await.denied("delegation-expired");
    until("an incident", async || incidents(&counter).await == [IncidentKind::Clock]).await;

    counter.restart().await;
    again(&counter, &brief).call("refund", refund("#A1", 1)).await.denied("delegation-expired");
    let first = counter.admin.client.overview().await.unwrap().now;
    until("time to go on", async || counter.admin.client.overview().await.unwrap().now > first)
        .await;
    assert!(first > before && counter.till.paid().is_empty());
}
