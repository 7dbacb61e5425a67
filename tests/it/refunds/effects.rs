//! What the shop reports, set beside what it did.

use sayso::api::CallDetail;
use sayso::demo::shop::Fault;
use sayso::model::call::{CallState, CallStatus};
use sayso::model::effect::{EffectState, Reported};
use sayso::model::ids::CallId;
use sayso::model::incident::IncidentKind;
use serde_json::json;

use super::{REFUND, approved, desk_with, held, impatient, refund_contract, swap};
use crate::support::{Agent, Desk, eventually, refund, until};

async fn effect_becomes(desk: &Desk, id: &CallId, state: EffectState) -> CallDetail {
    let shown = |it: &CallDetail| it.call.effect_state() == Some(state) && !it.call.is_in_flight();
    eventually(state.as_str(), async || Some(desk.call(id).await).filter(shown)).await
}

fn refund_until_the_crash(bot: &Agent) {
    let (bot, params) = (bot.clone(), json!({"name": REFUND, "arguments": refund("A-1001", 100)}));
    tokio::spawn(async move { bot.try_request("tools/call", params).await });
}

async fn newest_call(desk: &Desk) -> CallId {
    desk.admin.json(&["calls", "list"]).await[0]["id"].as_str().unwrap().parse().unwrap()
}

#[tokio::test]
async fn a_lagging_store_is_waited_out() {
    let desk = desk_with(|it| swap(it, "\"2s\"", "\"60s\"")).await;
    desk.shop.lag_reads(3);
    let id = desk.bot().await.call(REFUND, refund("A-1001", 100)).await.is("allowed").id();
    let CallDetail { call, before, after, .. } = desk.call(&id).await;
    let refunded = [&before[0], &after[0]].map(|it| &it.value["refunded_cents"]);
    assert_eq!(
        (call.effect_state(), json!(refunded)),
        (Some(EffectState::Verified), json!([0, 100]))
    );
    assert!(desk.incidents().await.is_empty());
}

#[tokio::test]
async fn success_that_did_nothing_guards_the_order_until_a_person_resolves_it() {
    let desk = desk_with(impatient).await;
    let bot = desk.bot().await;
    let id = approved(&desk, &bot, "A-1001", 25_000).await;
    let early = approved(&desk, &bot, "A-1001", 15_000).await;
    desk.shop.fault(Fault::Pretend);
    let told = bot.call(REFUND, refund("A-1001", 25_000)).await;
    assert!(told.is_error() && told.text().contains("Do not report success"));
    assert_eq!(told.decision()["effect"], "mismatch");
    desk.ben.sayso(&["effects", "list"]).await.ok().shows(&[
        "mismatch",
        "success",
        "not as expected",
    ]);
    let [incident] = desk.incidents().await.try_into().unwrap();
    assert_eq!((incident.call, json!(incident.approvers)), (Some(id.clone()), json!(["ben"])));
    assert_eq!(incident.effect, Some(EffectState::Mismatch));

    // An approval from before the incident no longer counts, and one from after it does.
    assert!(bot.call(REFUND, refund("A-1001", 25_000)).await.is("replayed").is_error());
    assert_eq!((held(&bot, "A-1001", 15_000).await, desk.sent()), (early.clone(), 1));
    desk.cleo.approve(&early).await.unwrap();
    bot.call(REFUND, refund("A-1001", 15_000)).await.is("allowed");

    desk.clock.advance("25h");
    let bot = desk.bot().await;
    assert_eq!(bot.call(REFUND, refund("A-1001", 1)).await.decision()["reason"], "open-incident");
    bot.call(REFUND, refund("A-1002", 1)).await.is("allowed");
    let resolve = ["incidents", "resolve", incident.id.as_str(), "--reason"];
    desk.ben.sayso(&[&resolve[..], &[" "]].concat()).await.fails(1, "give a reason");
    desk.ben.json(&[&resolve[..], &["The shop is mended."]].concat()).await;
    bot.call(REFUND, refund("A-1001", 2)).await.is("allowed");
    assert_eq!(desk.paid("A-1001"), [15_000, 2]);
}

#[tokio::test]
async fn a_failure_that_paid_all_the_same_is_never_tried_again() {
    let desk = desk_with(impatient).await;
    let bot = desk.bot().await;
    desk.shop.fault(Fault::FailAfter);
    let told = bot.call(REFUND, refund("A-1001", 100)).await;
    assert_eq!(told.decision()["effect"], "mismatch");
    desk.clock.advance("1h");
    assert_eq!(bot.call(REFUND, refund("A-1001", 100)).await.is("unknown").id(), told.id());

    desk.ben.json(&["calls", "settle", told.id().as_str(), "--happened"]).await;
    let replay = bot.call(REFUND, refund("A-1001", 100)).await.is("replayed");
    assert!(!replay.is_error() && replay.text().contains("took effect"));
    assert_eq!((desk.paid("A-1001"), desk.sent()), (vec![100], 1));
}

#[tokio::test]
async fn a_lost_reply_is_settled_by_reading_and_never_resent() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    desk.shop.fault(Fault::LoseReply);
    let told = bot.call(REFUND, refund("A-1001", 100)).await;
    assert!(!told.is_error() && told.text().contains("took effect"), "{:#}", told.message);
    let call = desk.call(&told.id()).await.call;
    assert_eq!(
        (call.state, call.effect.unwrap().reported),
        (CallState::Succeeded, Reported::Nothing)
    );
    assert_eq!(desk.incidents().await[0].kind, IncidentKind::UnknownOutcome);
    desk.bot().await.call(REFUND, refund("A-1001", 100)).await.is("replayed");
    assert_eq!((desk.paid("A-1001"), desk.sent()), (vec![100], 1));
}

#[tokio::test]
async fn a_lost_reply_with_no_verifier_waits_for_the_owner() {
    let desk = desk_with(|it| it.split("[verify]").next().unwrap().to_owned()).await;
    desk.shop.fault(Fault::LoseReply);
    let told = desk.bot().await.call(REFUND, refund("A-1001", 100)).await.is("unknown");
    assert!(told.is_error() && told.text().contains("Do not try it again"));
    desk.clock.advance("30d");
    let bot = desk.bot().await;
    assert_eq!(bot.call(REFUND, refund("A-1001", 100)).await.is("unknown").id(), told.id());

    let (id, operator) = (told.id(), desk.person("dan", &["operator"], &[]).await);
    let settle = ["calls", "settle", id.as_str(), "--happened"];
    operator.sayso(&settle).await.fails(1, "approver");
    assert_eq!(desk.ben.json(&settle).await["state"], "succeeded");
    bot.call(REFUND, refund("A-1001", 100)).await.is("replayed");
    assert_eq!((desk.paid("A-1001"), desk.sent()), (vec![100], 1));
}

#[tokio::test]
async fn only_the_owner_can_say_that_a_lost_request_did_not_happen() {
    let desk = desk_with(impatient).await;
    let bot = desk.bot().await;
    desk.shop.fault(Fault::LoseRequest);
    let told = bot.call(REFUND, refund("A-1001", 100)).await.is("unknown");
    assert_eq!(told.decision()["effect"], "pending");
    bot.call(REFUND, refund("A-1001", 100)).await.is("unknown");

    desk.ben.json(&["calls", "settle", told.id().as_str(), "--not-happened"]).await;
    approved(&desk, &bot, "A-1001", 100).await;
    bot.call(REFUND, refund("A-1001", 100)).await.is("allowed");
    assert_eq!((desk.paid("A-1001"), desk.sent()), (vec![100], 2));
}

#[tokio::test]
async fn a_refund_that_lands_after_its_timeout_is_found() {
    let desk = desk_with(|it| format!("timeout = \"5s\"\n{}", impatient(it))).await;
    let bot = desk.bot().await;
    desk.shop.fault(Fault::Hang);
    let id = bot.call(REFUND, refund("A-1001", 100)).await.is("unknown").id();
    desk.shop.release();
    let found = effect_becomes(&desk, &id, EffectState::Verified).await;
    assert_eq!(found.call.state, CallState::Succeeded);
    assert_eq!(found.incidents[0].effect, Some(EffectState::Verified));
    assert_eq!(bot.call(REFUND, refund("A-1001", 100)).await.id(), id);
    assert_eq!((desk.paid("A-1001"), desk.sent()), (vec![100], 1));
}

#[tokio::test]
async fn an_effect_that_could_not_be_read_is_read_later() {
    let desk = desk_with(impatient).await;
    desk.shop.fault(Fault::Hang);
    let call = desk.bot().await.call_in_background(REFUND, refund("A-1001", 100));
    until("the dispatch", async || desk.sent() == 1).await;
    desk.shop.set_reads_down(true);
    desk.shop.release();
    let told = call.await.unwrap().is("allowed");
    assert_eq!(told.decision()["effect"], "unreadable");

    desk.shop.set_reads_down(false);
    let incidents = effect_becomes(&desk, &told.id(), EffectState::Verified).await.incidents;
    let incidents: Vec<_> = incidents.iter().map(|it| (it.kind, it.effect)).collect();
    assert_eq!(incidents, [(IncidentKind::UnreadableEffect, Some(EffectState::Verified))]);
}

#[tokio::test]
async fn verification_resumes_after_a_crash() {
    let mut desk = Desk::spawn("").await;
    desk.admit(&swap(&refund_contract(), "\"2s\"", "\"10m\"")).await;
    let bot = desk.bot().await;
    desk.shop.lag_reads(u32::MAX);
    refund_until_the_crash(&bot);
    until("the dispatch", async || desk.sent() == 1).await;
    let id = newest_call(&desk).await;
    desk.call_becomes(&id, CallState::Succeeded).await;
    desk.kill().await;

    desk.shop.lag_reads(0);
    desk.serve().await;
    assert!(effect_becomes(&desk, &id, EffectState::Verified).await.incidents.is_empty());
    let collected = bot.call(REFUND, refund("A-1001", 100)).await.is("allowed");
    assert_eq!(collected.result()["structuredContent"]["refunded"], 100);
    assert_eq!((desk.paid("A-1001"), desk.sent()), (vec![100], 1));
}

#[tokio::test]
async fn a_crash_before_the_reply_is_settled_by_reading() {
    let mut desk = Desk::spawn("").await;
    let bot = desk.bot_with(json!({"budget": "1.50 USD"})).await;
    desk.shop.fault(Fault::HangAfter);
    refund_until_the_crash(&bot);
    until("the refund", async || desk.paid("A-1001") == [100]).await;
    desk.kill().await;

    desk.serve().await;
    let told = bot.call(REFUND, refund("A-1001", 100)).await;
    let found = effect_becomes(&desk, &told.id(), EffectState::Verified).await;
    assert_eq!(found.call.effect.unwrap().reported, Reported::Nothing);
    bot.call(REFUND, refund("A-1002", 100)).await.denied("budget-exceeded");
    assert_eq!(desk.sent(), 1);
}
