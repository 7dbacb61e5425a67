//! Replacing the registry's key.

use serde_json::{Value, json};

use super::{run, text};
use crate::support::{Database, Desk, Home, Site, refund, until};

async fn jwks(site: &Site) -> Value {
    site.get("/.well-known/jwks.json").await.unwrap().json().await.unwrap()
}

#[tokio::test]
async fn logins_tokens_and_exports_follow_the_new_key() {
    let mut desk = Desk::start("").await;
    let bot = desk.bot().await;
    let early = bot.call("refund_order", refund("A-1001", 100)).await.is("allowed").id();
    let ana = &desk.admin;
    ana.write("first.pub", run(ana, "audit key").await.stdout);
    run(ana, "audit export --out old.jsonl").await.ok();
    run(&desk.ben, "keys rotate-registry").await.fails(1, "admin");
    let before = jwks(&desk).await;
    for _ in 0..2 {
        run(ana, "keys rotate-registry").await.ok();
    }
    let after = jwks(&desk).await;
    assert!(after["keys"].as_array().unwrap().len() == 1 && after != before);

    // One of ben's clients has been running all along.
    assert_eq!(desk.ben.client.witness().await.unwrap().alarm, None);
    run(&desk.ben, "status").await.ok();
    assert_eq!(run(&desk.ben, "audit key").await.stdout, run(ana, "audit key").await.stdout);
    let private = ana.read("server.key");
    let stored = desk.database.query("SELECT body FROM settings").await.concat()
        + &desk.database.ledger().await.concat();
    assert!(!stored.contains("PRIVATE") && !stored.contains(private.lines().nth(3).unwrap()));

    desk.restart().await;
    let ana = &desk.admin;
    run(ana, "audit export --out new.jsonl").await.ok();
    run(ana, &format!("audit bundle {early} --out call.json")).await.ok();
    for check in [
        "",
        "new.jsonl",
        "call.json",
        "new.jsonl --key first.pub",
        "call.json --key first.pub",
        "old.jsonl --key first.pub",
    ] {
        run(ana, &format!("audit verify {check}")).await.ok();
    }
    // Whoever has the old key could have made this one.
    assert_eq!(run(ana, "audit verify old.jsonl").await.shows(&["was replaced since"]).code, 1);
    run(ana, "doctor").await.shows(&["ok"]);
    // The shop fetches the published keys again.
    desk.shop
        .guard(&desk.url(), std::sync::Arc::new(sayso::model::time::SystemClock))
        .await
        .unwrap();
    let held = bot.call("refund_order", refund("A-1003", 25_000)).await.is("held").id();
    desk.ben.approve(&held).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run by .ci/suites/postgres.sh"]
async fn a_replica_without_the_new_key_is_not_ready() {
    let database = Database::postgres(&std::env::var("SAYSO_TEST_POSTGRES").unwrap()).await;
    let first = Site::spawn_on(database, "").await;
    let mut second = first.replica();
    second.serve().await;
    let is_ready = async |site: &Site| site.get("/readyz").await.unwrap().status().is_success();
    let rotated = run(&first.admin, "keys rotate-registry --json").await.ok().json();
    assert!(is_ready(&first).await && !is_ready(&second).await);
    assert_eq!(jwks(&first).await, jwks(&second).await);
    second.stop().await;
    let _unready = second.admin.command(&["serve"]).spawn().unwrap();
    until("the replica to listen", async || second.get("/healthz").await.is_ok()).await;
    let about: Value = second.get("/.well-known/sayso").await.unwrap().json().await.unwrap();
    assert_eq!((text(&about["key"]), is_ready(&second).await), (text(&rotated["key"]), false));
    second.admin.write("server.key", first.admin.read("server.key"));
    until("the replica to be ready", async || is_ready(&second).await).await;

    let next = sayso::model::server_key::ServerKey::generate();
    for home in [&first.admin, &second.admin].map(|it| -> &Home { it }) {
        home.write("server.key.next", next.to_openssh().unwrap().expose());
    }
    let rotated = run(&first.admin, "keys rotate-registry --json").await.ok().json();
    assert_eq!((&rotated["key"], is_ready(&second).await), (&json!(next.public()), true));
    run(&second.admin, "serve --stop").await.ok();
    run(&first.admin, "audit verify").await.ok();
}
