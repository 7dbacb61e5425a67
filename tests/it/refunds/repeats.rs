//! However often a refund is asked for, it is paid once.

use futures_util::future::join_all;
use sayso::demo::shop::Fault;
use serde_json::json;

use super::{REFUND, approved, count, default_policy_and, desk_with, refund_contract};
use crate::support::{Desk, refund, until};

#[tokio::test]
async fn fifty_concurrent_retries_of_one_approved_refund_pay_once() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    let id = approved(&desk, &bot, "A-1003", 25_000).await;
    let replies = join_all((0..50).map(|_| bot.call(REFUND, refund("A-1003", 25_000)))).await;
    assert_eq!((count(&replies, "allowed"), count(&replies, "replayed")), (1, 49));
    for reply in replies {
        assert_eq!(reply.id(), id);
        assert_eq!(reply.result()["structuredContent"]["refunded"], 25_000);
    }
    assert_eq!((desk.paid("A-1003"), desk.sent()), (vec![25_000], 1));
}

#[tokio::test]
async fn racing_tokens_pay_a_small_refund_once() {
    let desk = Desk::start("").await;
    let bots = join_all((0..4).map(|_| desk.bot())).await;
    let calls = bots.iter().cycle().take(20).map(|bot| bot.call(REFUND, refund("A-1001", 100)));
    let replies = join_all(calls).await;
    assert_eq!((count(&replies, "allowed"), count(&replies, "replayed")), (1, 19));
    assert_eq!((desk.paid("A-1001"), desk.sent()), (vec![100], 1));
}

#[tokio::test]
async fn a_repeat_is_replayed_across_tokens_restarts_and_versions_until_its_window_ends() {
    let mut desk = Desk::start("").await;
    let first = desk.bot().await.call(REFUND, refund("A-1001", 100)).await.is("allowed");
    desk.restart().await;
    desk.admit(&format!("timeout = \"31s\"\n{}", refund_contract())).await;
    let fresh = desk.bot_with(json!({"agent": "other-bot"})).await;
    let replay = fresh.call(REFUND, refund("A-1001", 100)).await.is("replayed");
    assert_eq!((replay.id(), replay.is_error()), (first.id(), false));
    assert!(replay.text().starts_with(&first.text()) && replay.text().contains("not run again"));
    assert_eq!(desk.paid("A-1001"), [100]);

    desk.clock.advance("11m");
    fresh.call(REFUND, refund("A-1001", 100)).await.is("allowed");
    assert_eq!(desk.paid("A-1001"), [100, 100]);
}

#[tokio::test]
async fn nobody_is_replayed_another_tenants_or_users_result() {
    let desk = Desk::start("").await;
    let pay = async |terms| {
        desk.bot_with(terms).await.call_with_key(REFUND, refund("A-1001", 100), "k").await
    };
    let first = pay(json!({})).await.is("allowed").id();
    pay(json!({"tenant": "globex"})).await.denied("resource-not-found");
    assert_ne!(pay(json!({"user": "kim"})).await.is("allowed").id(), first);
}

#[tokio::test]
async fn an_idempotency_key_outlasts_the_window_and_binds_its_arguments() {
    let desk = desk_with(|it| format!("{it}[repeat]\nkey = \"arguments.request_id\"")).await;
    let keyed =
        |cents, key| json!({"order_id": "A-1001", "amount_cents": cents, "request_id": key});
    let bot = desk.bot().await;
    bot.call(REFUND, keyed(100, "r1")).await.is("allowed");
    bot.call_with_key(REFUND, refund("A-1001", 200), "m1").await.is("allowed");

    desk.clock.advance("30d");
    let bot = desk.bot().await;
    bot.call(REFUND, keyed(100, "r1")).await.is("replayed");
    bot.call_with_key(REFUND, keyed(100, "r1"), "m2").await.is("replayed");
    bot.call_with_key(REFUND, refund("A-1001", 200), "m1").await.is("replayed");
    bot.call(REFUND, keyed(101, "r1")).await.denied("key-reused");
    bot.call_with_key(REFUND, refund("A-1002", 200), "m1").await.denied("key-reused");
    bot.call(REFUND, keyed(100, "r2")).await.is("allowed");
    assert_eq!((desk.paid("A-1001"), desk.sent()), (vec![100, 200, 100], 3));
}

#[tokio::test]
async fn one_refund_approved_under_two_tokens_is_paid_once() {
    let desk = Desk::start("").await;
    let bots = [desk.bot().await, desk.bot().await];
    for bot in &bots {
        approved(&desk, bot, "A-1003", 25_000).await;
    }
    let replies = join_all(bots.iter().map(|bot| bot.call(REFUND, refund("A-1003", 25_000)))).await;
    assert_eq!((count(&replies, "allowed"), count(&replies, "replayed")), (1, 1));
    let withdrawn = desk.admin.json(&["calls", "list", "--state", "withdrawn"]).await;
    assert_eq!((withdrawn.as_array().unwrap().len(), desk.sent()), (1, 1));
}

#[tokio::test]
async fn a_repeat_that_policy_now_forbids_is_denied_and_not_run_anew() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    bot.call(REFUND, refund("A-1001", 100)).await.is("allowed");
    let stricter = "forbid (principal, action, resource) when { context.approvals < 2 };";
    desk.apply_policy(&default_policy_and(stricter)).await;
    bot.call(REFUND, refund("A-1001", 100)).await.is("replayed");
    desk.apply_policy("forbid (principal, action, resource);").await;
    bot.call(REFUND, refund("A-1001", 100)).await.denied("policy-forbids");
    assert_eq!(desk.sent(), 1);
}

#[tokio::test]
async fn an_agent_that_hung_up_gets_its_result_when_it_comes_back() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    desk.shop.fault(Fault::Hang);
    let first = bot.call_in_background(REFUND, refund("A-1001", 100));
    until("the dispatch", async || desk.sent() == 1).await;
    first.abort();
    let second = bot.call_in_background(REFUND, refund("A-1001", 100));
    desk.shop.release();
    assert_eq!(second.await.unwrap().result()["structuredContent"]["refunded"], 100);
    assert_eq!((desk.paid("A-1001"), desk.sent()), (vec![100], 1));
}

#[tokio::test]
async fn a_refund_that_is_known_to_have_failed_may_be_tried_again() {
    let desk = desk_with(super::trusting).await;
    let bot = desk.bot().await;
    desk.shop.fault(Fault::Fail);
    let failed = bot.call(REFUND, refund("A-1001", 10_000)).await;
    assert_eq!((failed.is_error(), &failed.decision()["effect"]), (true, &json!("none")));
    assert_ne!(bot.call(REFUND, refund("A-1001", 10_000)).await.is("allowed").id(), failed.id());
    assert_eq!((desk.paid("A-1001"), desk.incidents().await), (vec![10_000], vec![]));
}

#[tokio::test]
async fn writing_a_b_a_ends_with_a() {
    let desk = Desk::start("").await;
    desk.apply_policy("permit (principal, action, resource);").await;
    let bot = desk.bot().await;
    for note in ["A", "B", "A"] {
        bot.call("set_note", json!({"order_id": "A-1001", "note": note})).await.is("allowed");
    }
    assert_eq!(desk.order("A-1001").note, "A");
}
