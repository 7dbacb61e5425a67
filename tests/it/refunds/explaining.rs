//! `calls show` says what each gate made of a call.

use sayso::demo::shop::Fault;
use sayso::model::ids::CallId;
use serde_json::json;

use super::manual::{POLICY, blocks};
use super::{HARD_CEILING, REFUND, approved, desk_with, held, impatient};
use crate::support::{Desk, refund};

/// The gates that did not simply pass, up to the last that was reached.
async fn remarkable(desk: &Desk, id: &CallId) -> String {
    let shown = desk.ben.json(&["calls", "show", id.as_str()]).await;
    let gates = shown["gates"].as_array().unwrap();
    assert_eq!(gates.len(), 10);
    let words = gates.iter().map(|it| ["gate", "outcome"].map(|key| it[key].as_str().unwrap()));
    let words = words.filter(|[_, outcome]| !["passed", "not-reached"].contains(outcome));
    let passed = gates.iter().filter(|it| it["outcome"] == "passed").count();
    words.fold(format!("{passed} passed"), |all, words| format!("{all}, {}", words.join(" ")))
}

#[tokio::test]
async fn a_denial_names_its_gate_and_leaves_the_later_ones_unreached() {
    let desk = Desk::start("").await;
    desk.apply_policy(HARD_CEILING).await;
    let bot = desk.bot().await;
    for (arguments, gates, why) in [
        (refund("A-1001", 0), "2 passed, arguments refused", "amount_cents"),
        (refund("G-2001", 1), "5 passed, resource refused", "it belongs to another tenant"),
        (refund("A-1004", 1), "6 passed, policy refused", "(hard-ceiling)"),
    ] {
        let id = bot.call(REFUND, arguments).await.is("denied").id();
        assert_eq!(remarkable(&desk, &id).await, gates);
        desk.ben.sayso(&["calls", "show", id.as_str()]).await.ok().shows(&[why, "not-reached"]);
    }

    let foreign = bot.call(REFUND, refund("G-2001", 1)).await.id();
    let reviewer = desk.person("dan", &["reviewer"], &[]).await;
    let shown = reviewer.sayso(&["calls", "show", foreign.as_str()]).await.ok();
    assert!(!shown.shows(&["resource-not-found"]).stdout.contains("another tenant"));
}

#[tokio::test]
async fn a_held_call_is_followed_to_its_effect() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    let id = held(&bot, "A-1001", 25_000).await;
    assert_eq!(remarkable(&desk, &id).await, "7 passed, approval waiting");
    desk.ben.approve(&id).await.unwrap();
    assert_eq!(remarkable(&desk, &id).await, "8 passed, dispatch waiting");
    bot.call(REFUND, refund("A-1001", 25_000)).await.is("allowed");
    assert_eq!(remarkable(&desk, &id).await, "10 passed");
    let in_the_manual: Vec<_> = blocks(POLICY, "text")[0].lines().collect();
    desk.ben.sayso(&["calls", "show", id.as_str()]).await.ok().shows(&in_the_manual);

    let read = bot.call("get_order", json!({"order_id": "A-1001"})).await.id();
    desk.call_becomes(&read, sayso::model::call::CallState::Succeeded).await;
    let skipped = "7 passed, repeat skipped, approval skipped, effect skipped";
    assert_eq!(remarkable(&desk, &read).await, skipped);
}

#[tokio::test]
async fn what_goes_wrong_later_is_put_down_to_its_own_gate() {
    let desk = desk_with(impatient).await;
    let bot = desk.bot().await;
    for (fault, order, gates) in [
        (Fault::Pretend, "A-1001", "8 passed, approval skipped, effect failed"),
        (Fault::Fail, "A-1002", "7 passed, approval skipped, dispatch failed, effect waiting"),
        (
            Fault::LoseRequest,
            "A-1008",
            "7 passed, approval skipped, dispatch unknown, effect waiting",
        ),
    ] {
        desk.shop.fault(fault);
        let id = bot.call(REFUND, refund(order, 100)).await.id();
        assert_eq!(remarkable(&desk, &id).await, gates);
    }
    let id = approved(&desk, &bot, "A-1003", 25_000).await;
    desk.admin.client.revoke_delegation(&bot.delegation, "Done.").await.unwrap();
    assert_eq!(remarkable(&desk, &id).await, "7 passed, delegation refused");
    desk.ben.sayso(&["calls", "show", id.as_str()]).await.ok().shows(&["after it was held"]);
}
