//! Effects that show late, fail late, or are reversed.

use sayso::model::call::CallStatus;
use sayso::model::effect::EffectState::{Mismatch, Pending, Verified};
use sayso::model::ids::CallId;
use sayso::model::incident::IncidentKind;

use super::{Platform, RECIPE, REFUND, refund};
use crate::support::{Agent, until};

/// The recipe, with an `expect` that goes by the payment's total alone.
fn by_total() -> String {
    let total = |of: &str| {
        format!("sum({of}.refunds.data.filter(r, r.status == 'succeeded').map(r, r.amount))")
    };
    let head = RECIPE.split_once("[verify]").unwrap().0;
    let (after, before) = (total("lookups_after"), total("lookups"));
    format!(
        "{head}[verify]\nexpect = \"{after} == {before} + amount\"\nwithin = \"3d\"\nwatch = \"1d\""
    )
}

async fn pending(it: &Platform, payment: &str, amount: i64) -> CallId {
    it.stripe.books().is_slow = true;
    let reply = it.refund(payment, amount).await.is("allowed");
    assert_eq!((&reply.decision()["effect"], reply.is_error()), (&"pending".into(), false));
    reply.id()
}

#[tokio::test]
async fn an_identical_call_joins_a_pending_one_however_long_it_takes() {
    let it = Platform::start(RECIPE).await;
    let id = pending(&it, "pi_ann_1", 2500).await;
    it.clock.advance("2d");
    let again = it.refund("pi_ann_1", 2500).await.is("replayed");
    assert_eq!((again.id(), &again.decision()["effect"]), (id.clone(), &"pending".into()));
    it.stripe.set_status(0, "succeeded");
    it.clock.advance("2h");
    it.effect_becomes(&id, Verified).await;
    assert_eq!(it.refund("pi_ann_1", 2500).await.is("replayed").decision()["effect"], "verified");
    assert_eq!((it.stripe.paid(), it.incidents().await), (vec![2500], vec![]));
    it.admin.sayso(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn a_failure_a_deadline_and_a_reversal_each_open_an_incident() {
    let it = Platform::start(RECIPE).await;
    let reversed = it.refund("pi_ann_1", 100).await.id();
    let failed = pending(&it, "pi_ann_2", 200).await;
    let overdue = pending(&it, "pi_ann_3", 300).await;

    it.stripe.set_status(1, "failed");
    it.effect_becomes(&failed, Mismatch).await;
    assert_eq!(it.call(&overdue).await.call.effect_state(), Some(Pending));
    it.clock.advance("4d");
    it.effect_becomes(&overdue, Mismatch).await;
    assert_eq!(it.call(&reversed).await.call.effect_state(), Some(Verified));
    it.stripe.set_status(0, "failed");
    it.clock.advance("2h");
    it.effect_becomes(&reversed, Mismatch).await;
    let expected = [reversed, failed, overdue].map(|id| (IncidentKind::Mismatch, id));
    assert_eq!(it.incidents().await, expected);
}

#[tokio::test]
async fn the_watch_for_a_reversal_ends() {
    let it = Platform::start(RECIPE).await;
    let id = it.refund("pi_ann_1", 100).await.id();
    let followed = async || it.database.query("SELECT call_id FROM follows").await;
    assert_eq!(followed().await, [id.as_str()]);
    it.clock.advance("8d");
    until("the watch to end", async || followed().await.is_empty()).await;
    assert_eq!(it.call(&id).await.call.effect_state(), Some(Verified));
    assert_eq!(it.incidents().await, []);
}

#[tokio::test]
async fn a_pending_refund_survives_a_kill() {
    let mut it = Platform::spawn(RECIPE).await;
    let id = pending(&it, "pi_ann_1", 2500).await;
    it.kill().await;
    it.stripe.set_status(0, "succeeded");
    it.serve().await;
    it.effect_becomes(&id, Verified).await;
    it.refund("pi_ann_1", 2500).await.is("replayed");
    assert_eq!(it.stripe.paid(), [2500]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run by .ci/suites/postgres.sh"]
async fn another_replica_follows_a_pending_refund() {
    let it = Platform::spawn(RECIPE).await;
    let mut second = it.replica();
    second.serve().await;
    it.stripe.books().is_slow = true;
    let there = Agent::new(&second.url(), &it.bot.token, it.bot.delegation.clone());
    let id = there.call(REFUND, refund("pi_ann_1", 2500)).await.is("allowed").id();
    second.kill().await;
    it.stripe.set_status(0, "failed");
    it.effect_becomes(&id, Mismatch).await;
    assert_eq!(it.incidents().await, [(IncidentKind::Mismatch, id)]);
}

#[tokio::test]
async fn refunds_that_the_result_names_are_told_apart() {
    let it = Platform::start(RECIPE).await;
    let first = pending(&it, "pi_ann_1", 1000).await;
    let second = pending(&it, "pi_ann_1", 1001).await;
    it.stripe.set_status(1, "succeeded");
    it.effect_becomes(&second, Verified).await;
    it.stripe.set_status(0, "failed");
    it.effect_becomes(&first, Mismatch).await;
}

#[tokio::test]
async fn overlapping_refunds_do_not_verify_each_other() {
    let it = Platform::start(&by_total()).await;
    let first = pending(&it, "pi_ann_1", 1000).await;
    let twin = async || it.bot.call_with_key(REFUND, refund("pi_ann_1", 1000), "another").await;
    let held = twin().await.is("held");
    assert_eq!(held.decision()["reason"], "earlier-in-doubt");
    it.ben.approve(&held.id()).await.unwrap();
    it.stripe.books().is_slow = false;
    assert_eq!(twin().await.is("allowed").decision()["effect"], "pending");

    let both = [first.clone(), held.id()].map(|id| (IncidentKind::OverlappingEffects, id));
    until("both incidents", async || it.incidents().await == both).await;
    assert_eq!(it.call(&first).await.call.effect_state(), Some(Pending));
    it.ben.sayso(&["calls", "settle", held.id().as_str(), "--happened"]).await.ok();
    it.refund("pi_ann_1", 5).await.is("held");
    it.ben.sayso(&["calls", "settle", first.as_str(), "--not-happened"]).await.ok();
    it.refund("pi_ann_1", 6).await.is("allowed");
}

#[tokio::test]
async fn a_write_after_the_effect_has_shown_needs_nobody_and_is_no_reversal() {
    let it = Platform::start(&by_total()).await;
    let first = pending(&it, "pi_ann_1", 1000).await;
    it.stripe.set_status(0, "succeeded");
    it.stripe.books().is_slow = false;
    assert_eq!(it.refund("pi_ann_1", 2000).await.is("allowed").decision()["effect"], "verified");
    it.clock.advance("2d");
    let followed = async || it.database.query("SELECT call_id FROM follows").await;
    until("the watches to end", async || followed().await.is_empty()).await;
    assert_eq!(it.call(&first).await.call.effect_state(), Some(Verified));
    assert_eq!(it.incidents().await, []);
}

#[tokio::test]
async fn a_mere_mention_of_the_result_names_no_effect() {
    let it = Platform::start(
        &by_total().replace("expect = \"", "expect = \"size(result.content) > 0 && "),
    )
    .await;
    pending(&it, "pi_ann_1", 1000).await;
    it.refund("pi_ann_1", 999).await.is("held");
}

#[tokio::test]
async fn effects_that_are_read_from_one_place_take_turns() {
    let shared =
        by_total().replace("payment_intent={id}", "payment_intent=pi_ann_1&of={resource.customer}");
    let it = Platform::start(&shared).await;
    pending(&it, "pi_ann_1", 1000).await;
    assert_eq!(
        it.refund("pi_ann_2", 1000).await.is("held").decision()["reason"],
        "earlier-in-doubt"
    );
    it.refund("pi_bea_1", 1000).await.is("allowed");
}

#[tokio::test]
async fn a_failure_in_doubt_verifies_no_later_refund() {
    let it = Platform::start(&by_total()).await;
    it.stripe.books().declines = true;
    it.refund("pi_ann_1", 1000).await;
    let later = it.refund("pi_ann_1", 999).await.is("held").id();
    it.ben.approve(&later).await.unwrap();
    assert_eq!(it.refund("pi_ann_1", 999).await.decision()["effect"], "pending");
    assert_eq!(it.incidents().await, [(IncidentKind::OverlappingEffects, later)]);
}

#[tokio::test]
async fn failed_when_outlasts_a_later_write_and_a_stop_hides_no_deadline() {
    let failed_when =
        "failed_when = \"lookups_after.refunds.data.exists(r, r.status == 'failed')\"";
    let it = Platform::start(&format!("{}\n{failed_when}", by_total())).await;
    let first = it.refund("pi_ann_1", 1000).await.id();
    it.refund("pi_ann_1", 1).await.is("allowed");
    it.stripe.set_status(0, "failed");
    it.effect_becomes(&first, Mismatch).await;

    let stopped = pending(&it, "pi_bea_1", 1000).await;
    it.admin.sayso(&["stop", "--agent", "helper", "--reason", "Looping"]).await.ok();
    it.clock.advance("4d");
    let incident = (IncidentKind::UnreadableEffect, stopped);
    until("its incident", async || it.incidents().await.contains(&incident)).await;
}

#[tokio::test]
async fn a_mistake_in_verify_is_shown_on_the_pending_call() {
    let it = Platform::start(&RECIPE.replace("&& r.status in", "&& r.staus in")).await;
    let id = pending(&it, "pi_ann_1", 1000).await;
    it.ben
        .sayso(&["calls", "show", id.as_str()])
        .await
        .ok()
        .shows(&["verify.failed_when", "staus"]);
}
