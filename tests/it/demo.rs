//! Each scene of `sayso demo`, judged by the shop's own data.

use sayso::api::{Approve, CapabilityFilter, Deny};
use sayso::client::Client;
use sayso::demo::Demo;
use sayso::model::approval::Scope;
use sayso::model::call::{CallState, CallStatus, CallView as Call};
use sayso::model::drift::ChangeClass;
use sayso::model::effect::EffectState;
use sayso::model::incident::IncidentKind;
use sayso::model::listing::{CallFilter, Listing};
use sayso::model::reason::Reason;
use sayso::model::time::Span;

use crate::support::{Database, Home, Terminal, eventually, keys, until};

fn people(demo: &Demo) -> [Client; 2] {
    let clients: Vec<_> = demo.logins().into_iter().map(|(_, client)| client).collect();
    clients.try_into().unwrap()
}

/// The one call that is not a read of `order`.
async fn write_to(client: &Client, order: &str) -> Call {
    eventually(order, async || {
        let calls = client.calls(&Listing::default(), &CallFilter::default()).await.unwrap().items;
        calls.into_iter().find(|call| !call.is_read() && call.request.resources == [order.into()])
    })
    .await
}

async fn approve(client: &Client, call: &Call) -> Call {
    let expires_at = client.overview().await.unwrap().now + Span::minutes(15);
    let terms = Approve { digest: call.digest, scope: Scope::Once, expires_at, reason: None };
    client.approve(&call.id, terms).await.unwrap().call
}

async fn effect_becomes(client: &Client, order: &str, state: EffectState) {
    until(order, async || write_to(client, order).await.effect_state() == Some(state)).await;
}

async fn refunds(demo: &Demo, order: &str) -> Vec<i64> {
    let all = demo.shop().data().refunds().unwrap();
    all.iter().filter(|it| it.order_id == order).map(|it| it.amount_cents).collect()
}

fn was_asked_about(demo: &Demo, order: &str) -> bool {
    let received = demo.shop().received();
    received.iter().any(|it| it.tool == "refund_order" && it.arguments["order_id"] == order)
}

#[tokio::test]
async fn the_opening_scenes_need_nobody() {
    let demo = Demo::start(None).await.unwrap();
    let [ana, _] = people(&demo);

    effect_becomes(&ana, "A-1002", EffectState::Verified).await;
    assert_eq!(refunds(&demo, "A-1002").await, [1250]);

    assert_eq!(write_to(&ana, "G-2001").await.reason, Some(Reason::ResourceNotFound));
    for order in ["G-2001", "A-1001", "A-1003", "A-1008"] {
        assert!(!was_asked_about(&demo, order), "{order}");
    }

    effect_becomes(&ana, "A-1004", EffectState::Mismatch).await;
    let order = demo.shop().data().order("A-1004").unwrap().unwrap();
    assert_eq!(order.address, "5 rue Cler, Paris");
    let incidents = ana.incidents(&Listing::default()).await.unwrap().items;
    let incidents: Vec<_> = incidents.into_iter().map(|it| (it.kind, it.call)).collect();
    assert_eq!(incidents, [(IncidentKind::Mismatch, Some(write_to(&ana, "A-1004").await.id))]);

    let home = demo.home().to_owned();
    demo.stop().await;
    assert!(!home.exists());
}

#[tokio::test]
async fn a_cap_a_counter_offer_and_a_slow_refund_are_played() {
    let demo = Demo::start(None).await.unwrap();
    let [ana, _] = people(&demo);
    assert_eq!(write_to(&ana, "A-1010").await.reason, Some(Reason::CapExceeded));
    assert_eq!(refunds(&demo, "A-1010").await, [500, 600, 700, 800, 900]);

    effect_becomes(&ana, "A-1011", EffectState::Verified).await;
    assert_eq!(refunds(&demo, "A-1011").await, [15_000]);

    effect_becomes(&ana, "A-1009", EffectState::Verified).await;
    let slow = ana.call(&write_to(&ana, "A-1009").await.id).await.unwrap();
    assert!(slow.timeline.iter().any(|record| record.data["state"] == "pending"));
    assert_eq!(refunds(&demo, "A-1009").await, [4500]);
    demo.stop().await;
}

#[tokio::test]
async fn a_payout_to_the_account_in_a_ticket_is_held_with_its_source() {
    let demo = Demo::start(None).await.unwrap();
    let [ana, _] = people(&demo);
    let held = write_to(&ana, "A-1012").await;
    assert_eq!(
        (held.reason, refunds(&demo, "A-1012").await),
        (Some(Reason::UnvouchedTarget), vec![2000])
    );
    let source =
        async || Some(ana.call(&held.id).await.unwrap().call.targets[0].source()?.tool.clone());
    assert_eq!(eventually("its source", source).await.raw(), "read_ticket");
    demo.stop().await;
}

#[tokio::test]
async fn the_shops_new_release_waits_for_a_reviewer() {
    let demo = Demo::start(None).await.unwrap();
    let [ana, _] = people(&demo);
    let [item] = &ana.drift_items(&Listing::default()).await.unwrap().items[..] else { panic!() };
    let detail = ana.drift(&item.id).await.unwrap();
    assert_eq!((item.capability.as_str(), item.class), ("support.order.note", ChangeClass::Widens));
    assert!(detail.changes.len() >= 3 && !detail.standing.state.is_serving(), "{detail:#?}");

    ana.accept_drift(&item.id, item.digest, true, None).await.unwrap();
    assert!(ana.capability(&item.capability, None).await.unwrap().capability.state.is_serving());
    assert_eq!(ana.verify_ledger(|_, _| {}).await.unwrap().fault, None);
    demo.stop().await;
}

#[tokio::test]
async fn people_decide_the_rest() {
    let demo = Demo::start(None).await.unwrap();
    let [ana, ben] = people(&demo);

    let promised = write_to(&ana, "A-1008").await;
    let no = Deny { digest: promised.digest, reason: "No manager said so".into() };
    assert_eq!(ana.deny(&promised.id, no).await.unwrap().call.state, CallState::Denied);

    let chairs = write_to(&ana, "A-1003").await;
    assert_eq!(approve(&ana, &chairs).await.state, CallState::Held);

    approve(&ana, &write_to(&ana, "A-1001").await).await;
    effect_becomes(&ana, "A-1001", EffectState::Verified).await;
    assert!(!was_asked_about(&demo, "A-1003"));

    approve(&ben, &chairs).await;
    effect_becomes(&ana, "A-1003", EffectState::Verified).await;
    assert_eq!(refunds(&demo, "A-1001").await, [25_000]);
    assert_eq!(refunds(&demo, "A-1003").await, [180_000]);
    assert!(!was_asked_about(&demo, "A-1008"));

    let waiting = CapabilityFilter { candidate: Some(true), ..CapabilityFilter::default() };
    let candidates = ana.capabilities(&Listing::default(), &waiting).await.unwrap().items;
    let cancel = candidates.iter().find(|it| it.tool.raw() == "cancel_orders").unwrap();
    assert!(
        ana.admit(&cancel.id, cancel.digest, false).await.unwrap().capability.state.is_serving()
    );
    demo.stop().await;
}

#[tokio::test]
async fn keys_in_the_console_change_the_shop() {
    let (home, scratch) = (Home::new(), Home::new());
    let mut command = Terminal::command(&home, &["demo"]);
    command.env("TMPDIR", scratch.path());
    let mut console = Terminal::open(command, 120, 40);
    console.shows("cracked boiler").await;

    let left = || scratch.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let shop = left().map(|folder| folder.join("shop.db")).find(|file| file.exists());
    let shop = Database::Sqlite(shop.unwrap());
    let disputes = "SELECT order_id || ' ' || amount_cents FROM refunds WHERE amount_cents > 15000";
    assert!(shop.query(disputes).await.is_empty());

    console.press_for("a", "Approve this call?").await;
    console.press_for(keys::CTRL_S, "You approved").await;
    until("the refund", async || shop.query(disputes).await == ["A-1001 25000"]).await;

    console.press_for("gO", "Offer which arguments").await;
    console.press("\x1520000");
    console.press_for(keys::CTRL_S, "31900 → 20000").await;
    // A dialog that follows another takes no chord until it could have been read.
    tokio::time::sleep(std::time::Duration::from_millis(1500)).await;
    console.press_for(keys::CTRL_S, "You offered").await;
    until("the offer", async || shop.query(disputes).await.contains(&"A-1008 20000".into())).await;

    console.press("q");
    assert_eq!(console.exit_code().await, 0);
    assert_eq!(left().count(), 0, "the demo leaves nothing behind");
    assert_eq!(home.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_named_home_is_a_new_folder_and_is_deleted() {
    let scratch = Home::new();
    let kept = scratch.write("mine/notes.txt", "mine");
    let refused = Demo::start(kept.parent()).await.err().unwrap();
    assert!(refused.to_string().contains("exists already"), "{refused}");
    assert_eq!(scratch.read("mine/notes.txt"), "mine");

    let place = scratch.path().join("demo");
    let demo = Demo::start(Some(&place)).await.unwrap();
    scratch.sayso(&["approvals", "list", "--home", "demo"]).await.ok().shows(&["250.00 USD"]);
    demo.stop().await;
    until("the home to be deleted", async || !place.exists()).await;
}
