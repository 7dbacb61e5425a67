//! The provider acts on what the gates saw.

use sayso::policy::cedar::DEFAULT_POLICY;
use serde_json::json;

use super::till::{AMOUNT, Counter, Pays, RESOURCE, VERIFY};
use crate::support::{contract, refund, text_result};

#[tokio::test]
async fn an_argument_that_no_gate_saw_is_denied_by_name() {
    let counter = Counter::start().await;
    for key in ["Order_ID", "AMOUNT_CENTS", "amountCents", "amount-cents", "to_card"] {
        let mut arguments = refund("#A0", 1);
        arguments[key] = json!("#G1");
        let reply = counter.bot.call("refund", arguments).await.denied("invalid-arguments");
        assert!(reply.text().contains(key), "{}", reply.text());
    }
    assert_eq!(counter.till.sent(), 0);
}

#[tokio::test]
async fn a_schema_that_allows_more_and_an_unchecked_read_still_take_no_look_alike() {
    let counter = Counter::start().await;
    counter.admit(&contract("get_order", "read")).await;
    counter
        .till
        .mock
        .edit_tool("find_order", |it| it["inputSchema"]["additionalProperties"] = true.into());
    counter.admin.client.refresh_providers().await.unwrap();
    counter.admit(&(contract("find_order", "read") + RESOURCE)).await;
    let agent = counter.agent(json!({"tenant": "acme", "capabilities": ["*"]})).await;
    for tool in ["get_order", "find_order"] {
        agent.call(tool, json!({"order_id": "#A1", "verbose": true})).await.is("allowed");
        let twice = json!({"order_id": "#A1", "ORDER_ID": "#G1"});
        agent.call(tool, twice).await.denied("invalid-arguments");
    }
}

#[tokio::test]
async fn every_spelling_of_an_id_shares_one_limit() {
    let counter = Counter::start().await;
    let bot = counter.rich_bot().await;
    bot.call("refund", refund("#A1", 10_000)).await.is("allowed");
    for spelling in ["#a1", "#A1 ", " #a1", "#A1\t", "#A1\u{a0}", "#A\u{ff11}"] {
        bot.call("refund", refund(spelling, 10_000)).await.is("held");
    }
    assert_eq!(counter.till.paid(), [10_000]);
}

#[tokio::test]
async fn spellings_that_race_are_paid_one_limit_in_all() {
    let counter = Counter::start().await;
    let bot = counter.rich_bot().await;
    let calls = ["#A1", "#a1", "#A1 ", " #a1"].map(|id| bot.call("refund", refund(id, 10_000)));
    futures_util::future::join_all(calls).await;
    assert_eq!(counter.till.paid(), [10_000]);
}

#[tokio::test]
async fn another_spelling_only_ever_restricts() {
    let counter = Counter::start().await;
    let rules = r##"
        forbid (principal, action, resource == Resource::"#A7");
        permit (principal, action, resource == Resource::"#A8");"##;
    counter.apply_policy(&format!("{DEFAULT_POLICY}{rules}")).await;
    let bot = counter.rich_bot().await;
    bot.call("refund", refund("#a7 ", 1)).await.denied("policy-forbids");
    bot.call("refund", refund("#a8", 20_000)).await.is("held");
    bot.call("refund", refund("#A8", 20_000)).await.is("allowed");

    counter.till.next(Pays::Never, text_result("Paid."));
    bot.call("refund", refund("#A9", 1)).await.is("allowed");
    let guarded = bot.call("refund", refund("#a9", 2)).await.is("held");
    assert_eq!(guarded.decision()["reason"], "open-incident");
    assert_eq!(counter.till.paid(), [20_000]);
}

#[tokio::test]
async fn a_canonical_id_makes_two_spellings_one_request() {
    let counter = Counter::with(&[RESOURCE, "canonical = \"resource.id\"\n", AMOUNT, VERIFY]).await;
    let rule = r##"permit (principal, action, resource == Resource::"#A8");"##;
    counter.apply_policy(&format!("{DEFAULT_POLICY}{rule}")).await;
    let paid = counter.rich_bot().await.call("refund", refund(" #a8", 20_000)).await.is("allowed");
    assert_eq!(counter.call(&paid.id()).await.call.request.resources, ["#A8".into()]);
}

#[tokio::test]
async fn a_payment_with_no_amount_is_denied_under_a_budget() {
    let counter = Counter::with(&[RESOURCE]).await;
    counter.bot.call("refund", refund("#A1", 99_999_999)).await.denied("no-amount");
    let unbudgeted = counter.agent(json!({"tenant": "acme"})).await;
    unbudgeted.call("refund", refund("#A1", 99_999_999)).await.is("held");
    assert_eq!(counter.till.sent(), 0);
}

#[tokio::test]
async fn a_repeat_is_known_by_its_canonical_id_or_not_sent() {
    let once = "canonical = \"resource.id\"\n[[require]]\nthat = \"resource.refunded == 0\"\n";
    let counter = Counter::with(&[RESOURCE, once, AMOUNT, VERIFY]).await;
    let pay = async |id| counter.bot.call_with_key("refund", refund(id, 100), "k").await;
    let first = pay("#a1").await.is("allowed").id();
    for spelling in ["#a1", "#A1 "] {
        assert_eq!(pay(spelling).await.is("replayed").id(), first);
    }
    counter.till.mock.on("get_order", async |_| crate::support::http_error(429));
    pay("#a1").await.denied("observer-unreachable");
    assert_eq!(counter.till.paid(), [100]);
}
