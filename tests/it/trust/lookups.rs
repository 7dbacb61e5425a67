//! Nothing reaches a provider unrecorded or under a stop.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use sayso::model::source::Source;
use serde_json::json;
use tokio::sync::watch;

use super::till::{AMOUNT, Counter, RESOURCE, Till, VERIFY, refund_contract};
use super::{records, run};
use crate::support::{Site, contract, refund, text_result, until};

const CASE: &str = r##"
[[cases]]
name = "small"
tenant = "acme"
limit = "100 USD"
arguments = { order_id = "#A1", amount_cents = 1 }
expect = "allowed"
"##;

fn observed_by(tool: &str) -> String {
    RESOURCE.replace("get_order", tool)
}

async fn refusal(site: &Site, contract: &str) -> String {
    site.admin
        .client
        .propose(&Source::new("contract.toml", contract))
        .await
        .unwrap_err()
        .to_string()
}

#[tokio::test]
async fn a_dry_run_never_looks_up_through_the_tool_that_pays() {
    let till = Till::start().await;
    let site = Site::start(&till.mock.config()).await;
    let template = ["effect = \"financial\"\n", &observed_by("refund"), AMOUNT, CASE].concat();
    site.admin.write("template.toml", template);
    let ran = run(
        &site.admin,
        "capabilities adopt mock --tool refund --template template.toml --dry-run",
    )
    .await;
    assert!(format!("{ran:?}").contains("observer"), "{ran:?}");
    assert!(till.mock.received().is_empty());
}

#[tokio::test]
async fn an_observer_is_a_tool_that_something_says_only_reads() {
    let till = Till::start().await;
    let site = Site::start(&till.mock.config()).await;
    let unhinted = refund_contract(&[&observed_by("find_order"), AMOUNT, CASE]);
    assert!(refusal(&site, &unhinted).await.contains("observers = [\"find_order\"]"));
    site.admit(&contract("get_order", "write")).await;
    let hinted = refund_contract(&[RESOURCE, AMOUNT, CASE]);
    assert!(refusal(&site, &hinted).await.contains("is admitted as write"));
    assert!(till.mock.received().is_empty());

    site.configure(&(till.mock.config() + "observers = [\"find_order\"]\n"));
    site.admin.client.refresh_providers().await.unwrap();
    site.admit(&unhinted).await;
    site.admin.write("write.toml", contract("find_order", "write"));
    run(&site.admin, "capabilities propose write.toml").await.ok();
    run(&site.admin, "capabilities qualify mock.find_order")
        .await
        .shows(&["Receipt  failed", "is the observer of"]);
}

#[tokio::test]
async fn a_look_up_obeys_stops_and_leaves_a_record() {
    let counter = Counter::with(&[RESOURCE, AMOUNT, CASE]).await;
    counter.bot.call("refund", refund("#A1", 1)).await.is("allowed");
    let looked = || counter.till.mock.calls("get_order").len();
    let before = looked();
    assert_eq!(records(&counter, "lookup.authorized").await.len(), before);

    counter
        .admin
        .write("new.toml", refund_contract(&["data = [\"orders\"]\n", RESOURCE, AMOUNT, CASE]));
    for scope in ["--all", "--provider mock"] {
        let stop =
            run(&counter.admin, &format!("stop {scope} --reason drill --json")).await.ok().json();
        run(&counter.admin, "capabilities propose new.toml").await.ok();
        run(&counter.admin, "capabilities qualify mock.refund")
            .await
            .shows(&["Receipt  failed", "stop"]);
        assert_eq!(looked(), before);
        run(&counter.admin, &format!("stops lift {} --reason over", stop["id"].as_str().unwrap()))
            .await
            .ok();
    }
    run(&counter.admin, "capabilities qualify mock.refund").await.ok();
    assert!(looked() > before);
    assert_eq!(records(&counter, "lookup.authorized").await.len(), looked());
}

#[tokio::test]
async fn a_delegation_that_expires_while_its_provider_is_compared_looks_nothing_up() {
    let counter = Counter::with(&[RESOURCE, AMOUNT, CASE]).await;
    let (mock, clock) = (&counter.till.mock, counter.clock.clone());
    let before = mock.received().len();
    mock.intercept(move |_, request| {
        if request["method"] == "tools/list" {
            clock.advance("400d");
        }
        None
    });
    counter.bot.call("refund", refund("#A1", 1)).await.denied("delegation-expired");
    assert_eq!(mock.received().len(), before);
}

#[tokio::test]
async fn an_outcome_is_on_record_while_a_slow_observer_is_still_being_read() {
    let counter = Counter::with(&[RESOURCE, AMOUNT, VERIFY, CASE]).await;
    let (release, released) = watch::channel(false);
    let readings = AtomicUsize::new(0);
    counter.till.mock.on("get_order", move |_| {
        let (is_after, mut released) = (readings.fetch_add(1, Relaxed) > 0, released.clone());
        async move {
            released.wait_for(|is_released| *is_released || !is_after).await.unwrap();
            text_result(&json!({"tenant": "acme", "refunded": u8::from(is_after)}).to_string())
        }
    });
    let watching = async {
        until("the outcome", async || records(&counter, "call.finished").await.len() == 1).await;
        assert!(records(&counter, "effect.observed").await.is_empty());
        release.send_replace(true);
    };
    let (reply, ()) = tokio::join!(counter.bot.call("refund", refund("#A1", 1)), watching);
    assert_eq!(reply.is("allowed").decision()["effect"], "verified");
    assert_eq!(counter.till.paid(), [1]);
    assert_eq!(records(&counter, "call.finished").await.len(), 1);
}
