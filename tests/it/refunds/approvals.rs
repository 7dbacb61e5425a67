//! Whose word counts, how many it takes, and what voids it.

use sayso::demo::shop::Order;
use sayso::model::call::{CallState, CallStatus};
use sayso::model::effect::EffectState;
use sayso::model::reason::Reason;
use sayso::policy::cedar::DEFAULT_POLICY;
use serde_json::json;

use super::{HARD_CEILING, REFUND, TWO_PERSON, approved, desk_with, held, refused};
use crate::support::{Desk, refund, until};

#[tokio::test]
async fn only_an_approver_in_the_owner_group_decides() {
    let desk = desk_with(|it| format!("owner = \"payments\"\n{it}")).await;
    let bot = desk.bot().await;
    let id = held(&bot, "A-1001", 25_000).await;
    let auditor = desk.person("dan", &["auditor", "operator"], &["payments"]).await;
    refused(auditor.approve(&id).await, "approver role");
    refused(desk.ben.approve(&id).await, "owner group payments");
    refused(desk.ben.deny(&id, "No.").await, "owner group payments");
    held(&bot, "A-1001", 25_000).await;

    desk.admin.json(&["users", "edit", "ben", "--group", "payments"]).await;
    desk.ben.approve(&id).await.unwrap();
    bot.call(REFUND, refund("A-1001", 25_000)).await.is("allowed");
    assert_eq!(desk.paid("A-1001"), [25_000]);
}

#[tokio::test]
async fn nobody_approves_a_payment_that_they_asked_for() {
    let desk = Desk::start("").await;
    for user in ["ben", "Ben"] {
        let bot = desk.bot_with(json!({"user": user})).await;
        let id = held(&bot, "A-1001", 25_000).await;
        refused(desk.admin.approve(&id).await, "no self-approval");
        refused(desk.ben.approve(&id).await, "no self-approval");
        assert_eq!(json!(desk.call(&id).await.may_sign), json!(["cleo"]));
        held(&bot, "A-1001", 25_000).await;
    }
    assert_eq!(desk.sent(), 0);
}

#[tokio::test]
async fn a_contract_can_allow_self_approval() {
    let desk = desk_with(|it| format!("{it}[approval]\nself_approval = true")).await;
    let bot = desk.bot().await;
    desk.admin.approve(&held(&bot, "A-1001", 25_000).await).await.unwrap();
    bot.call(REFUND, refund("A-1001", 25_000)).await.is("allowed");
    assert_eq!(desk.paid("A-1001"), [25_000]);
}

#[tokio::test]
async fn two_people_are_two_different_people() {
    let desk = Desk::start("").await;
    desk.apply_policy(TWO_PERSON).await;
    let bot = desk.bot().await;
    let id = approved(&desk, &bot, "A-1003", 50_001).await;
    refused(desk.ben.approve(&id).await, "needs approval from 2 people");
    assert_eq!((held(&bot, "A-1003", 50_001).await, desk.sent()), (id.clone(), 0));
    let shown = [
        "1 more of owners: cleo",
        "two-people",
        "over the 100.00 USD limit",
        "total_cents     480000",
    ];
    desk.cleo.sayso(&["approvals", "show", id.as_str()]).await.ok().shows(&shown);

    desk.cleo.approve(&id).await.unwrap();
    bot.call(REFUND, refund("A-1003", 50_001)).await.is("allowed");
    approved(&desk, &bot, "A-1000", 50_000).await;
    bot.call(REFUND, refund("A-1000", 50_000)).await.is("allowed");
    assert_eq!((desk.paid("A-1003"), desk.paid("A-1000")), (vec![50_001], vec![50_000]));
}

#[tokio::test]
async fn a_first_signature_that_has_expired_makes_no_pair() {
    let desk = Desk::start("").await;
    desk.apply_policy(TWO_PERSON).await;
    let bot = desk.bot().await;
    let id = approved(&desk, &bot, "A-1003", 60_000).await;
    desk.clock.advance("16m");
    assert_eq!(desk.cleo.approve(&id).await.unwrap().call.state, CallState::Held);
    held(&bot, "A-1003", 60_000).await;
    desk.ben.approve(&id).await.unwrap();
    bot.call(REFUND, refund("A-1003", 60_000)).await.is("allowed");
}

#[tokio::test]
async fn one_no_overrules_a_yes_under_any_token() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    let id = approved(&desk, &bot, "A-1001", 25_000).await;
    desk.cleo.deny(&id, "It was paid by cheque.").await.unwrap();
    for bot in [bot, desk.bot().await] {
        let told = bot.call(REFUND, refund("A-1001", 25_000)).await.denied("denied-by-owner");
        assert!(told.text().contains("paid by cheque"));
    }
    assert_eq!(desk.sent(), 0);
}

#[tokio::test]
async fn nobody_is_asked_about_what_is_above_a_hard_ceiling() {
    let desk = Desk::start("").await;
    desk.apply_policy(HARD_CEILING).await;
    let (bot, order) = (desk.bot().await, desk.add_orders(1).remove(0));
    let told = bot.call(REFUND, refund(&order, 500_001)).await.denied("policy-forbids");
    assert!(told.text().contains("No agent pays more than 5000.00 USD"));
    refused(desk.ben.approve(&told.id()).await, "never held");
    approved(&desk, &bot, &order, 500_000).await;
    bot.call(REFUND, refund(&order, 500_000)).await.is("allowed");
    assert_eq!(desk.paid(&order), [500_000]);
}

#[tokio::test]
async fn of_two_held_refunds_on_one_order_the_second_is_asked_about_again() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    approved(&desk, &bot, "A-1001", 20_000).await;
    let second = approved(&desk, &bot, "A-1001", 21_000).await;
    bot.call(REFUND, refund("A-1001", 20_000)).await.is("allowed");

    let again = bot.call(REFUND, refund("A-1001", 21_000)).await.is("held");
    assert_eq!(again.decision()["reason"], "facts-changed");
    let voided = desk.call(&second).await.call;
    assert_eq!((voided.state, voided.reason), (CallState::Voided, Some(Reason::FactsChanged)));
    let change = "A-1001 refunded_cents  0 → 20000";
    desk.ben.sayso(&["approvals", "show", again.id().as_str()]).await.ok().shows(&[change]);
    assert_eq!(desk.paid("A-1001"), [20_000]);

    desk.ben.approve(&again.id()).await.unwrap();
    bot.call(REFUND, refund("A-1001", 21_000)).await.is("allowed");
    assert_eq!(desk.paid("A-1001"), [20_000, 21_000]);
}

#[tokio::test]
async fn two_approved_refunds_that_race_on_one_order_pay_one() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    for cents in [20_000, 21_000] {
        approved(&desk, &bot, "A-1001", cents).await;
    }
    let pay = |cents| bot.call(REFUND, refund("A-1001", cents));
    let replies: [_; 2] = tokio::join!(pay(20_000), pay(21_000)).into();
    assert_eq!((super::count(&replies, "allowed"), super::count(&replies, "held")), (1, 1));
    assert_eq!((desk.paid("A-1001").len(), desk.sent()), (1, 1));
}

#[tokio::test]
async fn what_is_not_among_the_facts_may_change() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    approved(&desk, &bot, "A-1001", 25_000).await;
    approved(&desk, &bot, "A-1008", 25_000).await;
    let noted = Order { note: "Rang twice".into(), ..desk.order("A-1001") };
    let cancelled = Order { status: "cancelled".into(), ..desk.order("A-1008") };
    for order in [noted, cancelled] {
        desk.shop.data().put_order(&order).unwrap();
    }
    bot.call(REFUND, refund("A-1001", 25_000)).await.is("allowed");
    bot.call(REFUND, refund("A-1008", 25_000)).await.denied("requirement-failed");
    assert_eq!(desk.sent(), 1);
}

#[tokio::test]
async fn run_on_approval_pays_with_no_agent_there_and_keeps_the_result_for_it() {
    let desk = desk_with(|it| format!("{it}[approval]\nrun_on_approval = true")).await;
    let bot = desk.bot().await;
    let id = approved(&desk, &bot, "A-1001", 25_000).await;
    let verified = async || desk.call(&id).await.call.effect_state() == Some(EffectState::Verified);
    until("the refund", verified).await;

    let collected = bot.call(REFUND, refund("A-1001", 25_000)).await.is("allowed");
    assert_eq!(collected.result()["structuredContent"]["refunded"], 25_000);
    assert_eq!(bot.call(REFUND, refund("A-1001", 25_000)).await.is("replayed").id(), id);
    assert_eq!(desk.paid("A-1001"), [25_000]);
}

#[tokio::test]
async fn run_on_approval_asks_again_when_the_facts_have_changed() {
    let desk = desk_with(|it| format!("{it}[approval]\nrun_on_approval = true")).await;
    let bot = desk.bot().await;
    let id = held(&bot, "A-1001", 25_000).await;
    bot.call(REFUND, refund("A-1001", 100)).await.is("allowed");
    desk.ben.approve(&id).await.unwrap();
    desk.call_becomes(&id, CallState::Voided).await;
    let again = desk.held_call().await.id;
    assert_eq!(desk.paid("A-1001"), [100]);
    desk.cleo.approve(&again).await.unwrap();
    until("the refund", async || desk.paid("A-1001") == [100, 25_000]).await;
}

#[tokio::test]
async fn a_held_call_meets_a_new_policy_when_it_is_repeated() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    let id = held(&bot, "A-1003", 60_000).await;
    for (policy, quorum) in [(TWO_PERSON, 2), (DEFAULT_POLICY, 1), (TWO_PERSON, 2)] {
        desk.apply_policy(policy).await;
        assert_eq!(held(&bot, "A-1003", 60_000).await, id);
        assert_eq!(desk.call(&id).await.call.hold.unwrap().quorum, quorum);
    }
    desk.apply_policy("forbid (principal, action, resource);").await;
    assert_eq!(bot.call(REFUND, refund("A-1003", 60_000)).await.denied("policy-forbids").id(), id);
    assert_eq!((desk.admin.json(&["approvals", "list"]).await, desk.sent()), (json!([]), 0));
}

#[tokio::test]
async fn a_change_of_facts_is_shown_when_only_one_of_two_had_signed() {
    let desk = Desk::start("").await;
    desk.apply_policy(TWO_PERSON).await;
    let bot = desk.bot().await;
    let id = approved(&desk, &bot, "A-1003", 60_000).await;
    bot.call(REFUND, refund("A-1003", 100)).await.is("allowed");
    desk.apply_policy("permit (principal, action, resource);").await;
    for _ in 0..2 {
        let again = desk.call(&held(&bot, "A-1003", 60_000).await).await;
        assert_eq!((again.call.hold.unwrap().replaces, again.changes.len()), (Some(id.clone()), 1));
    }
    assert_eq!(desk.paid("A-1003"), [100]);
}
