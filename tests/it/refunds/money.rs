//! Limits, budgets and rates, in exact money.

use futures_util::future::join_all;
use sayso::demo::shop::Fault;
use serde_json::json;

use super::{REFUND, count, desk_with, swap};
use crate::support::{Desk, refund};

#[tokio::test]
async fn a_refund_flows_up_to_the_limit_and_not_a_cent_above() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    let small = bot.call(REFUND, refund("A-1001", 10_000)).await.is("allowed");
    assert_eq!((small.is_error(), &small.decision()["effect"]), (false, &json!("verified")));
    assert_eq!(desk.paid("A-1001"), [10_000]);

    let large = bot.call(REFUND, refund("A-1008", 10_001)).await.is("held");
    assert_eq!(desk.sent(), 1);
    desk.ben.approve(&large.id()).await.unwrap();
    assert_eq!(bot.call(REFUND, refund("A-1008", 10_001)).await.is("allowed").id(), large.id());
    assert_eq!(desk.paid("A-1008"), [10_001]);
}

#[tokio::test]
async fn a_refund_without_an_amount_is_judged_by_what_the_shop_would_pay() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    let whole = bot.call(REFUND, json!({"order_id": "A-1001"})).await.is("held");
    assert_eq!(desk.call(&whole.id()).await.call.request.amount, "420 USD".parse().ok());
    bot.call(REFUND, json!({"order_id": "A-1002"})).await.is("allowed");
    assert_eq!((desk.paid("A-1002"), desk.sent()), (vec![8900], 1));
}

#[tokio::test]
async fn splitting_a_refund_does_not_dodge_the_limit_under_any_token() {
    let desk = Desk::start("").await;
    let (bot, other) = (desk.bot().await, desk.bot_with(json!({"user": "kim"})).await);
    bot.call(REFUND, refund("A-1001", 6000)).await.is("allowed");
    other.call(REFUND, refund("A-1001", 4000)).await.is("allowed");
    let third = other.call(REFUND, refund("A-1001", 1)).await.is("held");
    let check = desk.call(&third.id()).await.call.limit.unwrap();
    assert_eq!((check.recent.minor, check.within_limit), (10_000, false));
    bot.call(REFUND, refund("A-1008", 6000)).await.is("allowed");

    desk.clock.advance("25h");
    desk.bot().await.call(REFUND, refund("A-1001", 2)).await.is("allowed");
    assert_eq!(desk.paid("A-1001"), [6000, 4000, 2]);
}

#[tokio::test]
async fn racing_splits_never_pass_the_limit() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    let replies = join_all((0..10).map(|n| bot.call(REFUND, refund("A-1001", 3000 + n)))).await;
    assert_eq!((count(&replies, "allowed"), count(&replies, "held")), (3, 7));
    assert_eq!((desk.paid("A-1001").len(), desk.sent()), (3, 3));
}

#[tokio::test]
async fn twenty_racing_refunds_never_pass_a_budget() {
    let desk = Desk::start("").await;
    let orders = desk.add_orders(20);
    let bot = desk.bot_with(json!({"budget": "500 USD"})).await;
    let replies = join_all(orders.iter().map(|id| bot.call(REFUND, refund(id, 7000)))).await;
    assert_eq!(count(&replies, "allowed"), 7);
    for reply in replies.into_iter().filter(|reply| reply.status() != "allowed") {
        reply.denied("budget-exceeded");
    }
    let refunds = desk.shop.data().refunds().unwrap();
    assert_eq!((refunds.iter().map(|it| it.amount_cents).sum::<i64>(), desk.sent()), (49_000, 7));

    bot.call(REFUND, refund("A-1001", 1001)).await.denied("budget-exceeded");
    bot.call(REFUND, refund("A-1001", 1000)).await.is("allowed");
}

#[tokio::test]
async fn no_approval_lifts_a_budget() {
    let desk = Desk::start("").await;
    let bot = desk.bot_with(json!({"budget": "300 USD"})).await;
    bot.call(REFUND, refund("A-1001", 30_001)).await.denied("budget-exceeded");
    desk.ben.approve(&bot.call(REFUND, refund("A-1001", 25_000)).await.id()).await.unwrap();
    bot.call(REFUND, refund("A-1002", 6000)).await.is("allowed");
    bot.call(REFUND, refund("A-1001", 25_000)).await.denied("budget-exceeded");
    assert_eq!(desk.sent(), 1);
}

#[tokio::test]
async fn budget_comes_back_only_when_nothing_is_known_to_have_happened() {
    let desk = desk_with(super::trusting).await;
    let bot = desk.bot_with(json!({"budget": "100 USD"})).await;
    for (fault, order, reserved) in [
        (Fault::Fail, "A-1001", 0),
        (Fault::Pretend, "A-1002", 4000),
        (Fault::LoseRequest, "A-1008", 8000),
    ] {
        desk.shop.fault(fault);
        let id = bot.call(REFUND, refund(order, 4000)).await.id();
        assert_eq!(desk.call(&id).await.spent.unwrap().minor, reserved, "{fault:?}");
    }
    bot.call(REFUND, refund("A-1001", 4000)).await.denied("budget-exceeded");

    let unknown = desk.incidents().await[0].call.clone().unwrap().to_string();
    desk.ben.json(&["calls", "settle", &unknown, "--not-happened"]).await;
    desk.cleo.sayso(&["calls", "settle", &unknown, "--not-happened"]).await.fails(1, "by ben");
    bot.call(REFUND, refund("A-1001", 6001)).await.denied("budget-exceeded");
    bot.call(REFUND, refund("A-1001", 6000)).await.is("allowed");
    assert_eq!(desk.shop.data().refunds().unwrap().len(), 1);
}

#[tokio::test]
async fn max_calls_holds_across_racing_delegations() {
    let desk = desk_with(|it| format!("max_calls = \"5/1h\"\n{it}")).await;
    let (orders, bots) = (desk.add_orders(12), [desk.bot().await, desk.bot().await]);
    let calls = orders.iter().zip(bots.iter().cycle());
    let replies = join_all(calls.map(|(id, bot)| bot.call(REFUND, refund(id, 100)))).await;
    assert_eq!((count(&replies, "allowed"), desk.sent()), (5, 5));
    bots[0].call(REFUND, refund("A-1001", 100)).await.denied("rate-exceeded");
    desk.clock.advance("61m");
    bots[0].call(REFUND, refund("A-1001", 100)).await.is("allowed");
}

#[tokio::test]
async fn minor_units_follow_the_orders_currency() {
    let desk = Desk::start("").await;
    for (order, limit, most) in [("A-1005", "5000 JPY", 5000), ("A-1006", "12.5 kwd", 12_500)] {
        let bot = desk.bot_with(json!({"limit": limit})).await;
        bot.call(REFUND, refund(order, most + 1)).await.is("held");
        let id = bot.call(REFUND, refund(order, most)).await.is("allowed").id();
        assert_eq!(desk.call(&id).await.call.request.amount, limit.parse().ok());
        assert_eq!(desk.paid(order), [most]);
    }
}

#[tokio::test]
async fn another_currency_goes_to_a_person_or_meets_no_budget() {
    let desk = Desk::start("").await;
    desk.bot().await.call(REFUND, refund("A-1004", 1)).await.is("held");
    desk.bot_with(json!({"limit": null})).await.call(REFUND, refund("A-1001", 1)).await.is("held");
    let budgeted = desk.bot_with(json!({"budget": "500 USD"})).await;
    budgeted.call(REFUND, refund("A-1004", 1)).await.denied("budget-currency");
    assert_eq!(desk.sent(), 0);
}

#[tokio::test]
async fn an_absent_negative_or_inexact_amount_denies_with_one_incident() {
    let value = "has(arguments.amount_cents) ? arguments.amount_cents : resource.total_cents - resource.refunded_cents";
    let desk = desk_with(|it| swap(it, value, "arguments.reason")).await;
    let bot = desk.bot().await;
    bot.call(REFUND, refund("A-1001", 100)).await.denied("invalid-amount");
    for amount in ["-1", "0.5", "1e2", "1,00", "99999999999999999999"] {
        let arguments = json!({"order_id": "A-1001", "reason": amount});
        bot.call(REFUND, arguments).await.denied("invalid-amount");
    }
    let occurrences: Vec<_> = desk.incidents().await.iter().map(|it| it.occurrences).collect();
    assert_eq!((occurrences, desk.sent()), (vec![6], 0));
}
