//! Caps hold across delegations, capabilities and replicas.

use futures_util::future::join_all;
use sayso::model::approval::{Bounds, Scope};
use sayso::model::source::Source;
use serde_json::json;

use super::{Platform, REFUND, recipe_with, refund, terms};
use crate::support::Agent;

const DENY: (&str, &str) = ("over = \"ask\"", "over = \"deny\"");
const SMALL: (&str, &str) = ("4000.00 USD", "200.00 USD");

fn as_credit(contract: &str) -> String {
    contract.replace("stripe.refund", "stripe.credit").replace("create_refund", "create_credit")
}

/// 20 refunds of 900.00, each on a payment of its own, of which four fit the customer's cap.
async fn race(it: &Platform, agents: &[Agent]) {
    let calls = (0..20).map(|n| agents[n % 2].call(REFUND, refund(&format!("pi_ann_{n}"), 90_000)));
    let replies = join_all(calls).await;
    assert_eq!(it.stripe.paid(), [90_000; 4]);
    assert_eq!(replies.iter().filter(|it| it.decision()["reason"] == "cap-exceeded").count(), 16);
}

#[tokio::test]
async fn racing_refunds_never_pass_a_cap() {
    let it = Platform::start(&recipe_with(&[DENY])).await;
    race(&it, &[it.agent(terms("1000 USD")).await, it.agent(terms("1000 USD")).await]).await;
    it.refund("pi_bea_1", 5000).await.is("allowed");
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run by .ci/suites/postgres.sh"]
async fn racing_refunds_on_two_replicas_never_pass_a_cap() {
    let it = Platform::spawn(&recipe_with(&[DENY])).await;
    let mut second = it.replica();
    second.serve().await;
    race(&it, &[it.agent(terms("1000 USD")).await, second.agent(terms("1000 USD")).await]).await;
}

#[tokio::test]
async fn the_window_rolls_and_capabilities_share_a_name() {
    let contract = recipe_with(&[DENY, SMALL]);
    let it = Platform::start(&contract).await;
    it.admit(&it.stripe.pointed_here(&as_credit(&contract))).await;
    let bot = it.agent(terms("100 USD")).await;
    it.refund("pi_ann_1", 9000).await.is("allowed");
    it.clock.advance("12h");
    bot.call("create_credit", refund("pi_ann_2", 9000)).await.is("allowed");
    it.refund("pi_ann_3", 2001).await.denied("cap-exceeded");
    it.refund("pi_ann_3", 2000).await.is("allowed");
    it.refund("pi_ann_eur", 1).await.denied("cap-exceeded");
    it.clock.advance("13h");
    it.refund("pi_ann_4", 9001).await.denied("cap-exceeded");
    it.refund("pi_ann_4", 9000).await.is("allowed");
    it.refund("pi_ann_5", 1).await.denied("cap-exceeded");
    assert_eq!(it.stripe.paid(), [9000, 9000, 2000, 9000]);
}

#[tokio::test]
async fn what_is_in_doubt_counts_until_it_is_settled() {
    let it = Platform::start(&recipe_with(&[DENY, ("4000.00 USD", "100.00 USD")])).await;
    it.stripe.books().declines = true;
    let failed = it.refund("pi_ann_1", 9000).await.id();
    it.refund("pi_ann_2", 9000).await.denied("cap-exceeded");
    it.ben.sayso(&["calls", "settle", failed.as_str(), "--not-happened"]).await.ok();
    it.refund("pi_ann_2", 9000).await.is("allowed");
    it.clock.advance("25h");
    it.refund("pi_ann_3", 10_000).await.is("allowed");
    it.refund("pi_ann_4", 1).await.denied("cap-exceeded");
}

#[tokio::test]
async fn only_an_approval_that_saw_the_cap_passes_it() {
    let it = Platform::start(&recipe_with(&[SMALL])).await;
    let early = it.refund("pi_ann_1", 15_000).await.is("held").id();
    let bounds = Bounds { uses: 9, total: "900 USD".parse().ok(), ..Bounds::default() };
    it.ben.approve_with(&early, Scope::Standing(bounds.clone())).await.unwrap();
    it.refund("pi_ann_2", 9000).await.is("allowed");

    assert_eq!(it.refund("pi_ann_1", 15_000).await.is("held").decision()["reason"], "over-cap");
    it.refund("pi_ann_3", 15_000).await.is("held");
    let card = it.ben.sayso(&["approvals", "show", early.as_str()]).await.ok();
    card.shows(&[
        "customer-daily: 40.00 USD over the cap",
        "15000 = 150.00 USD",
        "pi_ann_2",
        "Recent calls",
    ]);
    assert!(it.ben.approve_with(&early, Scope::Standing(bounds)).await.is_err());
    it.ben.approve(&early).await.unwrap();
    it.refund("pi_ann_1", 15_000).await.is("allowed");
    assert_eq!(it.stripe.paid(), [9000, 15_000]);
}

#[tokio::test]
async fn a_count_is_capped_within_the_tenant() {
    let changes = [DENY, ("per = \"resource.customer\"\namount = \"4000.00 USD\"", "calls = 2")];
    let it = Platform::start(&recipe_with(&changes)).await;
    it.refund("pi_ann_1", 1).await.is("allowed");
    it.refund("pi_bea_1", 1).await.is("allowed");
    it.refund("pi_cat_1", 1).await.denied("cap-exceeded");
    let other = it.agent(json!({"tenant": "globex", "limit": "1 USD"})).await;
    other.call(REFUND, refund("pi_gus_1", 1)).await.is("allowed");
}

#[tokio::test]
async fn one_name_has_one_set_of_terms() {
    let it = Platform::start(&recipe_with(&[])).await;
    let changed = recipe_with(&[SMALL]);
    let why = it.refusal_of(&as_credit(&changed)).await;
    assert!(why.contains("stripe.refund gives the cap `customer-daily` other terms"), "{why}");
    let both = Source::new("c.toml", &it.stripe.pointed_here(&changed));
    it.admin.client.propose(&both).await.unwrap();
    it.admit(&it.stripe.pointed_here(&as_credit(&changed))).await;
    it.admit(&both.text).await;
}

#[tokio::test]
async fn max_calls_counts_what_earlier_versions_sent() {
    let it = Platform::start(&recipe_with(&[])).await;
    it.refund("pi_ann_1", 1).await.is("allowed");
    it.admit(&it.stripe.pointed_here(&format!("max_calls = \"2/1h\"\n{}", recipe_with(&[])))).await;
    let bot = it.agent(terms("1 USD")).await;
    it.clock.advance("40m");
    bot.call(REFUND, refund("pi_ann_2", 1)).await.is("allowed");
    bot.call(REFUND, refund("pi_ann_3", 1)).await.denied("rate-exceeded");
    it.clock.advance("30m");
    bot.call(REFUND, refund("pi_ann_3", 1)).await.is("allowed");
    bot.call(REFUND, refund("pi_ann_4", 1)).await.denied("rate-exceeded");
}
