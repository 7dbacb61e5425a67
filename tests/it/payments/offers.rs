//! An owner says "150, not 250".

use sayso::api::MakeOffer;
use sayso::model::call::CallState;
use sayso::model::ids::CallId;
use serde_json::json;

use super::{Platform, RECIPE, REFUND, refund};
use crate::support::{Person, Ran};

async fn offer(by: &Person, id: &CallId, edit: &str) -> Ran {
    let digest = by.client.call(id).await.unwrap().call.digest.to_string();
    let flags = ["--digest", &digest, "--set", edit, "--reason", "Part of it", "--json"];
    by.sayso(&[&["approvals", "offer", id.as_str()], &flags[..]].concat()).await
}

fn id_in(ran: Ran) -> CallId {
    ran.ok().json()["id"].as_str().unwrap().parse().unwrap()
}

#[tokio::test]
async fn the_agent_is_told_and_makes_the_call_itself() {
    let it = Platform::start(&format!("{RECIPE}\n[approval]\nrun_on_approval = true")).await;
    let asked = it.refund("pi_ann_1", 25_000).await.is("held").id();
    let offered = id_in(offer(&it.ben, &asked, "/amount=15000").await);
    assert_eq!(it.call(&asked).await.call.state, CallState::Voided);
    assert!(!it.call(&offered).await.call.hold.unwrap().run_on_approval);

    let told = it.refund("pi_ann_1", 25_000).await.denied("counter-offer");
    assert_eq!(told.decision()["offer"], refund("pi_ann_1", 15_000));
    assert!(told.text().contains("Part of it") && it.stripe.paid().is_empty());
    assert_eq!(it.refund("pi_ann_1", 15_000).await.is("allowed").id(), offered);
    it.refund("pi_ann_1", 15_000).await.is("replayed");
    let late = it.refund("pi_ann_1", 25_000).await.denied("counter-offer");
    assert_eq!((late.decision().get("offer"), it.stripe.paid()), (None, vec![15_000]));

    it.admin.sayso(&["audit", "verify"]).await.ok();
    for id in [&asked, &offered] {
        let bundle = it.admin.sayso(&["audit", "bundle", id.as_str()]).await.ok().stdout;
        assert!(bundle.contains(asked.as_str()) && bundle.contains(offered.as_str()));
        let file = it.admin.write("bundle.json", bundle);
        it.admin.sayso(&["audit", "verify", file.to_str().unwrap()]).await.ok();
    }
}

#[tokio::test]
async fn a_mistake_is_refused_and_the_request_stays() {
    let it = Platform::start(&RECIPE.replace("over = \"ask\"", "")).await;
    let asked = it.refund("pi_ann_1", 25_000).await.is("held").id();
    for (edit, cause) in [
        ("/amount=\"150\"", "invalid-arguments"),
        ("/amuont=15000", "invalid-arguments"),
        ("/amount=-1", "invalid-amount"),
        ("/amount=450000", "cap-exceeded"),
        ("/payment_intent=\"pi_gus_1\"", "resource-not-found"),
        ("/amount=25000", "approve the call as it is"),
    ] {
        let ran = offer(&it.ben, &asked, edit).await;
        assert!(format!("{}{}", ran.stdout, ran.stderr).contains(cause), "{edit}: {}", ran.stderr);
    }
    let own = offer(&it.admin, &asked, "/amount=1").await;
    assert!(format!("{}{}", own.stdout, own.stderr).contains("no self-approval"));
    assert_eq!(it.call(&asked).await.call.state, CallState::Held);
    assert_eq!(it.database.query("SELECT id FROM calls").await, [asked.as_str()]);
}

#[tokio::test]
async fn an_offer_takes_over_the_idempotency_key() {
    let it = Platform::start(RECIPE).await;
    let call = async |amount| it.bot.call_with_key(REFUND, refund("pi_ann_1", amount), "k").await;
    let offered = id_in(offer(&it.ben, &call(25_000).await.id(), "/amount=5000").await);
    call(25_000).await.denied("counter-offer");
    call(4000).await.denied("key-reused");
    assert_eq!(call(5000).await.is("allowed").id(), offered);
    it.clock.advance("2d");
    call(5000).await.is("replayed");
    call(25_000).await.denied("counter-offer");
    assert_eq!(it.stripe.paid(), [5000]);
}

#[tokio::test]
async fn an_offer_that_needs_two_people_gets_them() {
    let it = Platform::start(RECIPE).await;
    it.apply_policy("permit (principal, action, resource) when { context.approvals >= 2 };").await;
    let cleo = it.person("cleo", &["approver"], &["owners"]).await;
    let asked = it.refund("pi_ann_1", 25_000).await.id();
    let first = id_in(offer(&it.ben, &asked, "/amount=20000").await);
    let second = id_in(offer(&cleo, &first, "/amount=15000").await);
    assert_eq!(it.refund("pi_ann_1", 25_000).await.decision()["offer"]["amount"], 15_000);
    it.refund("pi_ann_1", 20_000).await.denied("counter-offer");
    assert_eq!(it.refund("pi_ann_1", 15_000).await.is("held").id(), second);
    it.ben.approve(&second).await.unwrap();
    it.refund("pi_ann_1", 15_000).await.is("allowed");
    assert_eq!(it.stripe.paid(), [15_000]);
    it.admin.sayso(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn an_agent_on_the_line_hears_of_it_at_once() {
    let stripe = super::Stripe::start().await;
    let site =
        crate::support::Site::start(&format!("hold_for = \"50s\"\n{}", stripe.config())).await;
    let it = Platform::of(site, stripe, RECIPE).await;
    let waiting = it.bot.call_in_background(REFUND, json!({"payment_intent": "pi_ann_1"}));
    offer(&it.ben, &it.held_call().await.id, "/amount=100").await.ok();
    let told = waiting.await.unwrap().denied("counter-offer");
    assert_eq!(told.decision()["offer"], refund("pi_ann_1", 100));
}

#[tokio::test]
async fn a_denial_does_not_contradict_its_reason() {
    let it = Platform::start(RECIPE).await;
    let asked = it.refund("pi_ann_1", 25_000).await.id();
    it.ben.deny(&asked, "Ask again with the receipt's amount.").await.unwrap();
    let told = it.refund("pi_ann_1", 25_000).await.denied("denied-by-owner").text();
    assert!(told.contains("Use that reason") && !told.contains("work around"), "{told}");
}

#[tokio::test]
async fn an_offer_passes_no_cap_that_its_signer_did_not_see() {
    let it = Platform::start(&RECIPE.replace("4000.00 USD", "200.00 USD")).await;
    let held = it.call(&it.refund("pi_ann_1", 19_000).await.id()).await.call;
    let (draft, drafted) =
        it.ben.client.draft_offer(&held, refund("pi_ann_1", 15_000)).await.unwrap();
    it.refund("pi_ann_2", 10_000).await.is("allowed");
    let offer = MakeOffer::of(draft, &drafted.call, held.due_at.unwrap(), None);
    assert!(
        it.ben
            .client
            .offer(&held.id, offer)
            .await
            .unwrap_err()
            .to_string()
            .contains("look at it again")
    );
}

#[tokio::test]
async fn a_late_offer_is_told_and_a_slip_can_be_corrected() {
    let it = Platform::start(RECIPE).await;
    let keyed = async |amount| it.bot.call_with_key(REFUND, refund("pi_bea_1", amount), "k").await;
    keyed(25_000).await.is("held");
    let asked = it.refund("pi_ann_1", 25_000).await.id();
    it.clock.advance("55m");
    let slip = id_in(offer(&it.ben, &asked, "/amount=150").await);
    offer(&it.ben, &slip, "/amount=15000").await.ok();
    it.clock.advance("6m");
    assert_eq!(it.refund("pi_ann_1", 25_000).await.decision()["offer"]["amount"], 15_000);

    offer(&it.ben, &keyed(25_000).await.is("held").id(), "/amount=12000").await.ok();
    let paid = keyed(12_000).await.is("allowed").id();
    assert!(keyed(25_000).await.text().contains(&format!("sent as {paid}")));
}
