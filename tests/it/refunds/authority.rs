//! Authority that ends between approval and dispatch, and the people who lend it.

use sayso::demo::samples;
use sayso::demo::shop::Fault;
use sayso::model::call::CallState;
use sayso::model::incident::IncidentKind;
use serde_json::json;

use super::{REFUND, TWO_PERSON, approved, default_policy_and, held, refused};
use crate::support::{Agent, Desk, refund, until};

#[tokio::test]
async fn each_withdrawal_between_approval_and_dispatch_stops_the_refund() {
    let desk = Desk::start("").await;
    let id = "support.order.refund";
    for (agent, reason) in [
        ("a", "delegation-revoked"),
        ("b", "stopped"),
        ("c", "capability-suspended"),
        ("d", "capability-retired"),
    ] {
        let bot = desk.bot_with(json!({"agent": agent})).await;
        let call = approved(&desk, &bot, "A-1001", 25_000).await;
        let command = match agent {
            "a" => ["delegations", "revoke", bot.delegation.as_str()],
            "b" => ["stop", "--agent", agent],
            "c" => ["capabilities", "suspend", id],
            _ => ["capabilities", "revoke", id],
        };
        desk.admin.json(&[&command[..], &["--reason", "A drill."]].concat()).await;
        bot.call(REFUND, refund("A-1001", 25_000)).await.denied(reason);
        assert_eq!(desk.call(&call).await.call.state, CallState::Voided);
        if agent == "c" {
            desk.admin.client.resume_capability(&id.parse().unwrap(), "Over.").await.unwrap();
            assert_ne!(held(&bot, "A-1001", 25_000).await, call);
        }
    }
    assert_eq!(desk.sent(), 0);
}

#[tokio::test]
async fn expiry_between_approval_and_dispatch_stops_the_refund() {
    let desk = Desk::start("").await;
    let (brief, bot) = (desk.bot_with(json!({"expires": "10m"})).await, desk.bot().await);
    approved(&desk, &brief, "A-1008", 25_000).await;
    let id = approved(&desk, &bot, "A-1001", 25_000).await;
    desk.clock.advance("11m");
    brief.call(REFUND, refund("A-1008", 25_000)).await.denied("delegation-expired");
    desk.clock.advance("5m");
    assert_ne!(held(&bot, "A-1001", 25_000).await, id);
    desk.call_becomes(&id, CallState::Expired).await;
    assert_eq!(desk.sent(), 0);
}

#[tokio::test]
async fn a_new_forbid_or_a_higher_quorum_meets_an_approved_refund() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    approved(&desk, &bot, "A-1001", 25_000).await;
    let large = approved(&desk, &bot, "A-1003", 60_000).await;
    let frozen = r#"forbid (principal, action, resource == Resource::"A-1001");"#;
    desk.apply_policy(&format!("{TWO_PERSON}{frozen}")).await;
    bot.call(REFUND, refund("A-1001", 25_000)).await.denied("policy-forbids");
    assert_eq!((held(&bot, "A-1003", 60_000).await, desk.sent()), (large.clone(), 0));

    desk.cleo.approve(&large).await.unwrap();
    bot.call(REFUND, refund("A-1003", 60_000)).await.is("allowed");
    assert_eq!((desk.paid("A-1003"), desk.sent()), (vec![60_000], 1));
}

#[tokio::test]
async fn a_policy_that_errors_never_allows() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    approved(&desk, &bot, "A-1001", 25_000).await;
    for (cents, broken) in [
        (25_000, "forbid (principal, action, resource) when { context.amuont > 1 };"),
        (1, "permit (principal, action, resource) when { context.user > 1 };"),
        (
            2,
            "forbid (principal, action, resource) when { context.amount * 9223372036854775807 < 0 };",
        ),
    ] {
        desk.apply_policy(&default_policy_and(broken)).await;
        bot.call(REFUND, refund("A-1001", cents)).await.denied("policy-error");
    }
    let incidents: Vec<_> =
        desk.incidents().await.iter().map(|it| (it.kind, it.occurrences)).collect();
    assert_eq!((incidents, desk.sent()), (vec![(IncidentKind::MissingContext, 3)], 0));
}

#[tokio::test]
async fn the_word_of_somebody_who_has_left_no_longer_counts() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    let id = approved(&desk, &bot, "A-1001", 25_000).await;
    desk.admin.json(&["users", "edit", "ben", "--no-groups"]).await;
    assert_eq!(held(&bot, "A-1001", 25_000).await, id);
    desk.cleo.approve(&id).await.unwrap();
    desk.admin.json(&["users", "revoke", "cleo"]).await;
    assert_eq!(held(&bot, "A-1001", 25_000).await, id);
    desk.cleo.approve(&id).await.unwrap_err();
    assert_eq!(desk.sent(), 0);
}

#[tokio::test]
async fn a_revocation_lists_what_was_sent_and_a_replay_after_it_opens_one_incident() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    desk.shop.fault(Fault::Hang);
    let first = bot.call_in_background(REFUND, refund("A-1001", 100));
    until("the dispatch", async || desk.sent() == 1).await;
    let revoked = desk.admin.client.revoke_delegation(&bot.delegation, "Leaked.").await.unwrap();
    desk.shop.release();
    let first = first.await.unwrap().is("allowed").id();
    assert_eq!(revoked.impact.running, std::slice::from_ref(&first));

    let repeat = bot.call(REFUND, refund("A-1001", 100)).await.denied("delegation-revoked").id();
    bot.call(REFUND, refund("A-1001", 100)).await.denied("delegation-revoked");
    bot.call(REFUND, refund("A-1001", 200)).await.denied("delegation-revoked");
    let [incident] = desk.incidents().await.try_into().unwrap();
    assert_eq!((incident.call, incident.repeat), (Some(first), Some(repeat)));
    assert_eq!(incident.revocation.unwrap().reason.raw(), "Leaked.");
    assert_eq!((desk.paid("A-1001"), desk.sent()), (vec![100], 1));
}

#[tokio::test]
async fn renewing_and_extending_keep_the_token_and_what_it_has_spent() {
    let desk = Desk::bare("").await;
    desk.admit(&samples::refund().text).await;
    let bot = desk.bot_with(json!({"expires": "1h", "budget": "50 USD"})).await;
    let (id, order) = (bot.delegation.as_str(), json!({"order_id": "A-1001"}));
    bot.call(REFUND, refund("A-1001", 3000)).await.is("allowed");
    desk.admit(&samples::read().text).await;
    assert_eq!(bot.call("get_order", order.clone()).await.error_code(), Some(-32602));

    desk.admin.json(&["delegations", "renew", id, "--expires", "7d"]).await;
    desk.admin.json(&["delegations", "extend", id, "--capability", "*.read"]).await;
    desk.clock.advance("2h");
    bot.call("get_order", order).await.is("allowed");
    bot.call(REFUND, refund("A-1001", 2001)).await.denied("budget-exceeded");
    bot.call(REFUND, refund("A-1001", 2000)).await.is("allowed");
    assert_eq!(desk.paid("A-1001"), [3000, 2000]);
}

#[tokio::test]
async fn no_signature_is_taken_once_the_delegation_has_ended() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    let id = held(&bot, "A-1001", 25_000).await;
    desk.admin.json(&["delegations", "renew", bot.delegation.as_str(), "--expires", "5m"]).await;
    desk.clock.advance("6m");
    refused(desk.ben.approve(&id).await, "The delegation expired");
}

#[tokio::test]
async fn a_backend_issues_and_sees_its_own_delegations_alone() {
    let desk = Desk::start("").await;
    let (backend, theirs) = (desk.person("helpdesk", &["issuer"], &[]).await, desk.bot().await);
    let add = "delegations add --agent bot --tenant acme --user sam --expires 1h --limit 10USD";
    let issued = backend.json(&add.split(' ').collect::<Vec<_>>()).await;
    let (id, token) = (issued["id"].as_str().unwrap(), issued["token"].as_str().unwrap());
    let ours = Agent::new(&desk.url(), token, id.parse().unwrap());
    let call = ours.call(REFUND, refund("A-1001", 100)).await.is("allowed").id();
    let hidden = held(&theirs, "A-1008", 25_000).await;

    for (list, only) in [("calls", call.as_str()), ("delegations", id)] {
        let seen = backend.json(&[list, "list"]).await;
        assert_eq!((seen.as_array().unwrap().len(), seen[0]["id"].as_str()), (1, Some(only)));
    }
    assert_eq!(backend.client.call(&call).await.unwrap().arguments, Some(refund("A-1001", 100)));
    refused(backend.client.call(&hidden).await, "there is no call");
    refused(backend.client.revoke_delegation(&theirs.delegation, "Mine.").await, "there is no");
    backend.sayso(&["delegations", "extend", id, "--capability", "*"]).await.fails(1, "operator");
    backend.json(&["delegations", "renew", id, "--expires", "2h"]).await;

    desk.admin.json(&["users", "revoke", "helpdesk"]).await;
    ours.call(REFUND, refund("A-1001", 200)).await.denied("delegation-revoked");
    assert_eq!(desk.sent(), 1);
}

#[tokio::test]
async fn an_issuer_who_may_see_all_delegations_still_changes_only_their_own() {
    let desk = Desk::start("").await;
    let backend = desk.person("helpdesk", &["issuer", "auditor"], &[]).await;
    let theirs = desk.bot().await;
    let id = theirs.delegation.as_str();
    backend.sayso(&["delegations", "show", id]).await.ok();
    for change in [
        &["replace-token", id][..],
        &["renew", id, "--expires", "1h"],
        &["revoke", id, "--reason", "r"],
    ] {
        let ran = backend.sayso(&[&["delegations"], change].concat()).await;
        assert!(
            ran.code != 0 && ran.stderr.contains("this action needs the operator"),
            "{}",
            ran.stderr
        );
    }
    theirs.call(REFUND, refund("A-1001", 100)).await.is("allowed");
}
