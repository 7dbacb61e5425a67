//! A failure is a claim too.

use std::future::ready;

use sayso::model::call::{CallState, CallStatus};
use sayso::model::effect::EffectState;
use sayso::model::ids::CallId;
use sayso::model::incident::IncidentKind;
use serde_json::json;

use super::till::{AMOUNT, Counter, Pays, RESOURCE, Till, VERIFY, failure};
use super::{incidents, run};
use crate::support::{
    Agent, Reply, Site, contract, http_error, refund, rpc_error, text_result, until,
};

async fn pay(bot: &Agent, order: &str, cents: i64) -> Reply {
    bot.call_with_key("refund", refund(order, cents), &format!("{order} {cents}")).await
}

#[track_caller]
fn in_doubt(reply: Reply) -> CallId {
    assert_eq!(reply.decision()["reason"], "earlier-in-doubt", "{:#}", reply.message);
    reply.is("held").id()
}

async fn effect_becomes(site: &Site, id: &CallId, state: EffectState) {
    until("the effect", async || site.call(id).await.call.effect_state() == Some(state)).await;
}

#[tokio::test]
async fn an_error_that_may_have_come_after_the_payment_is_never_paid_again() {
    for parts in [&[RESOURCE, AMOUNT, VERIFY][..], &[RESOURCE, AMOUNT]] {
        let counter = Counter::with(parts).await;
        let errors =
            [(-32603, 200), (-32001, 200), (-32000, 200), (7, 200), (-32603, 500), (-32603, 400)];
        let errors = errors.map(|(code, status)| rpc_error(code, status)).into_iter();
        for (count, error) in (1..).zip(errors.chain([400, 409, 429, 502].map(http_error))) {
            counter.till.next(Pays::Now, error.clone());
            let first = pay(&counter.bot, &format!("#A{count}"), 100).await.id();
            for _ in 0..2 {
                assert_eq!(
                    pay(&counter.bot, &format!("#A{count}"), 100).await.id(),
                    first,
                    "{error}"
                );
            }
            assert_ne!(counter.call(&first).await.call.state, CallState::Failed, "{error}");
            assert_eq!(counter.till.paid().len(), count, "{error}");
            assert_eq!(counter.spent(&counter.bot).await, 100 * count as i64, "{error}");
        }
    }
}

#[tokio::test]
async fn an_error_that_says_that_nothing_ran_frees_the_budget_and_the_key() {
    let counter = Counter::start().await;
    let errors = [-32700, -32600, -32601].map(|code| rpc_error(code, 200)).into_iter();
    for (count, error) in (1..).zip(errors.chain([401, 403, 404, 405, 413, 415].map(http_error))) {
        counter.till.next(Pays::Never, error.clone());
        assert!(pay(&counter.bot, "#A1", 10_000).await.is_error(), "{error}");
        assert_eq!((counter.till.sent(), counter.spent(&counter.bot).await), (count, 0), "{error}");
    }
    assert!(!pay(&counter.bot, "#A1", 10_000).await.is_error());
    assert_eq!((counter.till.paid(), incidents(&counter).await), (vec![10_000], vec![]));
}

#[tokio::test]
async fn a_late_payment_is_paid_once_and_opens_an_incident() {
    for error in [failure("gateway timed out"), rpc_error(-32602, 200)] {
        let counter = Counter::start().await;
        counter.till.next(Pays::Late, error);
        let first = pay(&counter.bot, "#A1", 10_000).await.id();
        let repeat = in_doubt(pay(&counter.bot, "#A1", 10_000).await);
        for _ in 0..4 {
            assert_eq!(in_doubt(pay(&counter.bot, "#A1", 10_000).await), repeat);
        }
        assert_eq!(counter.spent(&counter.bot).await, 10_000);
        let shown = run(&counter.ben, &format!("approvals show {repeat}")).await;
        shown.ok().shows(&["Tried before", &format!("! {first} · "), "no effect so far"]);

        counter.till.pay_late();
        counter.clock.advance("2m");
        effect_becomes(&counter, &first, EffectState::Mismatch).await;
        assert_eq!(incidents(&counter).await, [IncidentKind::Mismatch]);
        assert_eq!(counter.call(&repeat).await.call.state, CallState::Withdrawn);
        assert_eq!(pay(&counter.bot, "#A1", 10_000).await.id(), first);
        assert_eq!(
            (counter.till.paid(), counter.spent(&counter.bot).await),
            (vec![10_000], 10_000)
        );
    }
}

#[tokio::test]
async fn a_failure_counts_as_none_once_its_watch_has_passed_even_across_a_restart() {
    let mut counter = Counter::start().await;
    counter.till.next(Pays::Never, failure("try later"));
    let first = pay(&counter.bot, "#A1", 6000).await.id();
    in_doubt(pay(&counter.bot, " #a1", 1).await);
    pay(&counter.bot, "#A2", 6000).await.denied("budget-exceeded");
    assert!(!pay(&counter.bot, "#A2", 1000).await.is_error());

    counter.restart().await;
    let bot = Agent::new(&counter.url(), &counter.bot.token, counter.bot.delegation.clone());
    counter.clock.advance("14m");
    in_doubt(pay(&bot, "#A1", 2).await);
    counter.clock.advance("2m");
    effect_becomes(&counter, &first, EffectState::None).await;
    assert!(!pay(&bot, "#A1", 6000).await.is("allowed").is_error());
    assert_eq!((counter.till.paid(), counter.spent(&bot).await), (vec![1000, 6000], 7000));
    run(&counter.admin, "audit verify").await.ok();
}

#[tokio::test]
async fn refused_when_ends_the_doubt_at_once() {
    let rule = "refused_when = \"text.contains('card declined')\"\n";
    let counter = Counter::with(&[rule, RESOURCE, AMOUNT, VERIFY]).await;
    counter.till.next(Pays::Never, failure("card declined"));
    counter.till.next(Pays::Never, failure("timed out"));
    pay(&counter.bot, "#A1", 6000).await.is("allowed");
    assert_eq!(counter.spent(&counter.bot).await, 0);
    pay(&counter.bot, "#A1", 6000).await.is("allowed");
    in_doubt(pay(&counter.bot, "#A1", 6000).await);
    assert_eq!(counter.till.sent(), 2);
}

#[tokio::test]
async fn with_nothing_to_read_a_failure_stays_in_doubt_until_an_owner_settles_it() {
    let counter = Counter::with(&[RESOURCE, AMOUNT]).await;
    counter.till.next(Pays::Never, failure("timed out"));
    let first = pay(&counter.bot, "#A1", 10_000).await.id();
    counter.clock.advance("2h");
    let repeat = in_doubt(pay(&counter.bot, "#A1", 10_000).await);
    let refused = counter.ben.approve(&repeat).await.unwrap_err().to_string();
    assert!(refused.contains(&format!("calls settle {first} --not-happened")), "{refused}");

    run(&counter.ben, &format!("calls settle {first} --not-happened --reason checked")).await.ok();
    assert!(!pay(&counter.bot, "#A1", 10_000).await.is("allowed").is_error());
    assert_eq!((counter.till.paid(), counter.spent(&counter.bot).await), (vec![10_000], 10_000));
}

#[tokio::test]
async fn a_person_who_has_seen_the_first_attempt_can_let_its_repeat_through() {
    let counter = Counter::start().await;
    let bot = counter.rich_bot().await;
    counter.till.next(Pays::Never, failure("timed out"));
    let first = pay(&bot, "#A1", 3000).await.id();
    let repeat = in_doubt(pay(&bot, "#A1", 3000).await);
    let earlier = counter.ben.approve(&repeat).await.unwrap().earlier.unwrap();
    assert_eq!((earlier.id, earlier.error), (first, Some("timed out".into())));
    assert_eq!(pay(&bot, "#A1", 3000).await.is("allowed").id(), repeat);
    assert_eq!(pay(&bot, "#A1", 3000).await.is("replayed").id(), repeat);
    assert_eq!(counter.till.paid(), [3000]);
    run(&counter.admin, "audit verify").await.ok();
}

#[tokio::test]
async fn a_plain_write_is_in_doubt_only_if_it_has_a_key() {
    let (mock, site, agent) = crate::operations::scene("").await;
    site.apply_policy(crate::operations::ALLOW_ALL).await;
    mock.on("write", |_| ready(failure("timed out")));
    for _ in 0..2 {
        agent.call("write", json!({"path": "a"})).await.is("allowed");
    }
    agent.call_with_key("write", json!({"path": "b"}), "k").await.is("allowed");
    in_doubt(agent.call_with_key("write", json!({"path": "b"}), "k").await);
    assert_eq!(mock.calls("write").len(), 3);
}

#[tokio::test]
async fn an_observer_that_fails_does_not_show_that_a_resource_is_gone() {
    let gone_when = "gone_when = \"text.contains('no such order')\"";
    let verify = "[verify]\nexpect = \"after == null\"\nwithin = \"0s\"\n";
    for (rule, answer, effect) in [
        ("", failure("rate limited"), "unreadable"),
        ("", failure("no such order"), "unreadable"),
        (gone_when, failure("rate limited"), "unreadable"),
        (gone_when, failure("no such order"), "verified"),
    ] {
        let mock = std::sync::Arc::new(Till::start().await.mock);
        let site = Site::start(&mock.config()).await;
        site.apply_policy(crate::operations::ALLOW_ALL).await;
        site.admit(&[&contract("refund", "destructive"), RESOURCE, verify, rule].concat()).await;
        let theirs = std::sync::Arc::downgrade(&mock);
        mock.on("refund", move |_| {
            let (answer, mock) = (answer.clone(), theirs.upgrade().unwrap());
            async move {
                mock.on("get_order", move |_| ready(answer.clone()));
                text_result("Deleted.")
            }
        });
        let reply =
            site.agent(json!({"tenant": "acme"})).await.call("refund", refund("#A1", 1)).await;
        assert_eq!(reply.decision()["effect"], effect, "{:#}", reply.message);
    }
}

#[tokio::test]
async fn a_late_payment_is_not_taken_for_none_because_the_order_changed_otherwise_too() {
    let counter = Counter::start().await;
    counter.till.next(Pays::Late, failure("timed out"));
    let first = pay(&counter.bot, "#A1", 9000).await;
    assert!(first.text().contains("may yet take effect"), "{}", first.text());
    counter.till.pay_by_hand("#A1", 100);
    counter.till.pay_late();
    counter.clock.advance("16m");
    effect_becomes(&counter, &first.id(), EffectState::Unreadable).await;
    assert_eq!(incidents(&counter).await, [IncidentKind::UnreadableEffect]);
    pay(&counter.bot, "#A1", 9000).await.is("unknown");
    assert_eq!((counter.till.sent(), counter.spent(&counter.bot).await), (1, 9000));
}

#[tokio::test]
async fn a_key_whose_first_attempt_turns_out_to_have_paid_is_replayed_though_its_second_failed() {
    let counter = Counter::with(&[RESOURCE, AMOUNT]).await;
    let bot = counter.rich_bot().await;
    counter.till.next(Pays::Now, failure("timed out"));
    counter.till.next(Pays::Never, http_error(403));
    let first = pay(&bot, "#A1", 3000).await.id();
    counter.ben.approve(&in_doubt(pay(&bot, "#A1", 3000).await)).await.unwrap();
    assert!(pay(&bot, "#A1", 3000).await.is("allowed").is_error());
    run(&counter.ben, &format!("calls settle {first} --happened")).await.ok();
    assert_eq!(pay(&bot, "#A1", 3000).await.id(), first);
    assert_eq!(counter.till.paid(), [3000]);
}

#[tokio::test]
async fn saysos_own_refusal_coming_back_does_not_say_that_nothing_ran() {
    let counter = Counter::with(&[RESOURCE, AMOUNT]).await;
    let mut echo = rpc_error(-32601, 200);
    echo["mock"]["error"]["message"] = "MCP error -32601: Sayso does not relay a server's \
        requests, such as sampling, elicitation or roots"
        .into();
    counter.till.next(Pays::Now, echo);
    for _ in 0..2 {
        pay(&counter.bot, "#A1", 3000).await.is("unknown");
    }
    assert_eq!(counter.till.paid(), [3000]);
}

#[tokio::test]
async fn the_watch_of_a_failure_that_cannot_be_read_ends() {
    let unreadable = VERIFY.replace("before.refunded", "result.structuredContent.refunded");
    let counter = Counter::with(&[RESOURCE, AMOUNT, &unreadable]).await;
    counter.till.next(Pays::Never, failure("timed out"));
    assert_eq!(pay(&counter.bot, "#A1", 3000).await.decision()["effect"], "unreadable");
    counter.clock.advance("2h");
    let watched = "SELECT call_id FROM doubts WHERE watch_until IS NOT NULL";
    until("the watch to end", async || counter.database.query(watched).await.is_empty()).await;
    pay(&counter.bot, "#A1", 3000).await.is("unknown");
}
