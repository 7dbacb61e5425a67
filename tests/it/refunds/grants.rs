//! Standing grants, and each of their bounds.

use futures_util::future::join_all;
use sayso::demo::shop::Fault;
use sayso::model::approval::{Bounds, Grant, Scope};
use sayso::model::listing::Listing;
use serde_json::json;

use super::{REFUND, TWO_PERSON, count, desk_with, held, impatient, refused};
use crate::support::{Agent, Desk, refund};

fn standing(uses: u32, total: &str, resource: Option<&str>) -> Scope {
    Scope::Standing(Bounds {
        uses,
        total: total.parse().ok(),
        resource: resource.map(Into::into),
        ..Bounds::default()
    })
}

/// An agent whose first refund, of 150.00 USD on `A-1003`, has run under a grant from `ben`.
async fn granted(desk: &Desk, scope: Scope) -> Agent {
    let bot = desk.bot().await;
    desk.ben.approve_with(&held(&bot, "A-1003", 15_000).await, scope).await.unwrap();
    bot.call(REFUND, refund("A-1003", 15_000)).await.is("allowed");
    bot
}

async fn grants(desk: &Desk) -> Vec<Grant> {
    desk.admin.client.grants(&Listing { all: true, ..Listing::default() }).await.unwrap().items
}

#[tokio::test]
async fn racing_refunds_never_pass_a_grants_uses_or_total() {
    for scope in [standing(4, "9000 USD", None), standing(50, "749.99 USD", None)] {
        let desk = Desk::start("").await;
        let (bot, orders) = (granted(&desk, scope).await, desk.add_orders(8));
        let replies = join_all(orders.iter().map(|id| bot.call(REFUND, refund(id, 15_000)))).await;
        assert_eq!((count(&replies, "allowed"), count(&replies, "held"), desk.sent()), (3, 5, 4));
        let [grant] = grants(&desk).await.try_into().unwrap();
        assert_eq!((grant.used, grant.spent), (4, "600 USD".parse().ok()));
    }
}

#[tokio::test]
async fn a_grant_keeps_to_its_resource_delegation_and_time() {
    let desk = Desk::start("").await;
    let bot = granted(&desk, standing(9, "4000 USD", Some("A-1003"))).await;
    held(&bot, "A-1001", 15_000).await;
    held(&desk.bot().await, "A-1003", 15_001).await;
    bot.call(REFUND, refund("A-1003", 15_002)).await.is("allowed");
    desk.clock.advance("16m");
    held(&bot, "A-1003", 15_003).await;
    assert_eq!((desk.paid("A-1003"), desk.sent()), (vec![15_000, 15_002], 2));
    assert_eq!(desk.ben.json(&["grants", "list", "--all"]).await[0]["state"], "expired");
}

#[tokio::test]
async fn a_grant_is_signed_listed_and_revoked_with_commands() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    let (first, _) = (held(&bot, "A-1003", 15_000).await, held(&bot, "A-1001", 16_000).await);
    let digest = desk.call(&first).await.call.digest.to_string();
    let approve = ["approvals", "approve", first.as_str(), "--digest", &digest, "--uses", "5"];
    desk.ben.sayso(&approve).await.fails(1, "total");
    desk.ben
        .sayso(&[&approve[..], &["--total", "149 USD"]].concat())
        .await
        .fails(1, "must cover this call");
    desk.ben.json(&[&approve[..], &["--total", "900 usd"]].concat()).await;
    bot.call(REFUND, refund("A-1001", 16_000)).await.is("allowed");
    desk.cleo.sayso(&["grants", "list"]).await.ok().shows(&["2 of 5", "310.00 USD of 900.00 USD"]);

    desk.cleo.json(&["grants", "revoke", grants(&desk).await[0].id.as_str()]).await;
    assert_ne!(held(&bot, "A-1003", 15_000).await, first);
    held(&bot, "A-1008", 17_000).await;
    assert_eq!((desk.cleo.json(&["grants", "list"]).await, desk.sent()), (json!([]), 1));
}

#[tokio::test]
async fn a_grant_counts_for_no_more_people_than_still_stand_behind_it() {
    let desk = Desk::start("").await;
    desk.apply_policy(TWO_PERSON).await;
    let bot = granted(&desk, standing(9, "4000 USD", None)).await;
    let large = held(&bot, "A-1003", 60_000).await;
    desk.ben.approve_with(&large, standing(9, "1300 USD", None)).await.unwrap();
    desk.cleo.approve_with(&large, standing(3, "4000 USD", None)).await.unwrap();
    for cents in [60_000, 60_001] {
        bot.call(REFUND, refund("A-1003", cents)).await.is("allowed");
    }
    held(&bot, "A-1003", 60_002).await;

    desk.admin.json(&["users", "edit", "ben", "--no-groups"]).await;
    held(&bot, "A-1001", 15_000).await;
    assert_eq!(desk.sent(), 3);
}

#[tokio::test]
async fn one_signature_never_makes_two_grants() {
    let desk = Desk::start("").await;
    let (bot, scope) = (desk.bot().await, standing(2, "4000 USD", None));
    let id = held(&bot, "A-1003", 60_000).await;
    desk.ben.approve_with(&id, scope.clone()).await.unwrap();
    desk.apply_policy(TWO_PERSON).await;
    held(&bot, "A-1003", 60_000).await;
    desk.cleo.approve_with(&id, scope).await.unwrap();
    for cents in [60_000, 15_000] {
        bot.call(REFUND, refund("A-1003", cents)).await.is("allowed");
    }
    held(&bot, "A-1003", 15_001).await;
    assert_eq!((grants(&desk).await.len(), desk.sent()), (1, 2));
}

#[tokio::test]
async fn no_grant_serves_a_resource_that_is_in_question() {
    let desk = desk_with(impatient).await;
    let bot = granted(&desk, standing(9, "4000 USD", None)).await;
    desk.shop.fault(Fault::Pretend);
    assert_eq!(bot.call(REFUND, refund("A-1003", 15_001)).await.decision()["effect"], "mismatch");
    let id = held(&bot, "A-1003", 15_002).await;
    refused(
        desk.ben.approve_with(&id, standing(2, "400 USD", None)).await,
        "only `once` approvals",
    );
    bot.call(REFUND, refund("A-1001", 15_000)).await.is("allowed");
    assert_eq!(desk.paid("A-1003"), [15_000]);
}
