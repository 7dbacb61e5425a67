//! What ends with a person who is revoked, and stays ended.

use sayso::demo::shop::Fault;
use sayso::model::approval::{Bounds, Scope};
use sayso::model::call::CallState;
use sayso::model::listing::Listing;
use serde_json::json;

use super::{REFUND, approved, count, held};
use crate::support::{Desk, refund, until};

async fn revoke(desk: &Desk, user: &str) {
    desk.admin.sayso(&["users", "revoke", user, "--reason", "A stolen key"]).await.ok();
}

#[tokio::test]
async fn approvals_and_grants_do_not_return_with_the_name() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    approved(&desk, &bot, "A-1001", 15_000).await;
    let bounds = Bounds { uses: 9, total: "4000 USD".parse().ok(), ..Bounds::default() };
    let standing = held(&bot, "A-1003", 15_000).await;
    desk.ben.approve_with(&standing, Scope::Standing(bounds)).await.unwrap();

    revoke(&desk, "ben").await;
    let ben = desk.person("ben", &["approver"], &["owners"]).await;
    assert!(desk.admin.client.grants(&Listing::default()).await.unwrap().items.is_empty());
    let again = held(&bot, "A-1001", 15_000).await;
    held(&bot, "A-1003", 15_000).await;
    held(&bot, "A-1008", 15_000).await;
    assert_eq!(desk.sent(), 0);

    ben.approve(&again).await.unwrap();
    bot.call(REFUND, refund("A-1001", 15_000)).await.is("allowed");
    desk.admin.sayso(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn the_holds_and_grants_of_all_their_delegations_end_and_nobody_elses() {
    let desk = Desk::start("").await;
    let mut bots = vec![];
    for (user, order) in [("cleo", "A-1001"), ("sam", "A-1003"), ("cleo", "A-1008")] {
        let bot = desk.bot_with(json!({"user": user})).await;
        let open = held(&bot, order, 16_000).await;
        let bounds = Bounds { uses: 2, total: "300 USD".parse().ok(), ..Bounds::default() };
        let standing = held(&bot, order, 15_000).await;
        desk.ben.approve_with(&standing, Scope::Standing(bounds)).await.unwrap();
        bots.push((bot, open, user == "cleo"));
    }

    revoke(&desk, "cleo").await;
    let grants = desk.admin.client.grants(&Listing::default()).await.unwrap().items;
    for (bot, open, is_hers) in bots {
        assert_eq!(desk.call(&open).await.call.state == CallState::Voided, is_hers);
        assert_eq!(grants.iter().any(|it| it.delegation == bot.delegation), !is_hers);
    }
    assert_eq!(desk.sent(), 0);
    desk.admin.sayso(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn an_expired_delegation_of_a_revoked_person_cannot_be_renewed() {
    let desk = Desk::start("").await;
    let bot = desk.bot_with(json!({"user": "cleo", "expires": "1h"})).await;
    desk.clock.advance("2h");
    revoke(&desk, "cleo").await;
    let renew = ["delegations", "renew", bot.delegation.as_str(), "--expires", "1d"];
    desk.admin.sayso(&renew).await.fails(1, "cleo is revoked");
    let add = ["delegations", "add", "--agent", "bot", "--user", "cleo", "--expires", "1d"];
    desk.admin.sayso(&add).await.fails(1, "cleo is revoked");
    bot.call(REFUND, refund("A-1001", 100)).await.denied("delegation-expired");
    assert_eq!(desk.sent(), 0);
}

#[tokio::test]
async fn a_token_that_a_revoked_operator_replaced_ends_with_them() {
    let desk = Desk::start("").await;
    let (mut bot, otto) = (desk.bot().await, desk.person("otto", &["operator"], &[]).await);
    let replaced = otto.json(&["delegations", "replace-token", bot.delegation.as_str()]).await;
    bot.token = replaced["token"].as_str().unwrap().into();
    revoke(&desk, "otto").await;
    bot.call(REFUND, refund("A-1001", 100)).await.denied("delegation-revoked");
    assert_eq!(desk.sent(), 0);
}

#[tokio::test]
async fn one_who_waited_for_a_call_that_was_sent_is_not_told_that_nothing_ran() {
    let desk = Desk::start("hold_for = \"50s\"").await;
    let bot = desk.bot().await;
    desk.shop.fault(Fault::Hang);
    let [first, second] =
        [(); 2].map(|()| bot.call_in_background(REFUND, refund("A-1001", 15_000)));
    let call = desk.held_call().await;
    desk.ben.sayso(&["approvals", "show", call.id.as_str()]).await.ok();
    desk.ben.approve(&call.id).await.unwrap();
    until("the dispatch", async || desk.sent() == 1).await;
    desk.admin.client.revoke_delegation(&bot.delegation, "Leaked.").await.unwrap();
    desk.shop.release();

    let replies = [first.await.unwrap(), second.await.unwrap()];
    assert_eq!((count(&replies, "allowed"), count(&replies, "unknown")), (1, 1), "{replies:#?}");
    assert!(replies.iter().all(|reply| reply.id() == call.id));
    assert_eq!(desk.paid("A-1001"), [15_000]);
}
