//! Named look-ups: how they are read, pinned, stopped and shown.

use std::future::ready;
use std::sync::Arc;

use chrono::{Datelike, Weekday};
use sayso::model::listing::Listing;
use sayso::model::source::Source;
use sayso::model::time::{Clock, Timestamp};
use serde_json::{Value, json};
use tokio::sync::Barrier;

use super::{Platform, RECIPE, recipe_with};
use crate::support::{Agent, Mock, Site, contract, text_result};

const VARIANTS: &str = r#"
[lookups.variants]
each = "arguments.ids"
provider = "mock"
tool = "get_variant"
arguments = "{'id': item}"
optional = true
gone_when = "text == 'No such variant'"

[[require]]
that = "lookups.variants.all(i, it, it == null || it.id == arguments.ids[i])"
"#;

/// A tool `exchange` that needs nobody, and whose contract has these tables.
async fn exchange(settings: &str, tables: &str) -> (Mock, Site, Agent) {
    let mock = Mock::start(&[]).await;
    let schema = json!({"type": "object", "properties": {"ids": {}, "id": {}}});
    let tool = |name, reads| json!({"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": reads}});
    mock.set_tools(vec![tool("exchange", false), tool("get_variant", true)]);
    let site = Site::start(&format!("{settings}\n{}", mock.config())).await;
    site.apply_policy("permit (principal, action, resource);").await;
    site.admit(&(contract("exchange", "write") + tables)).await;
    let agent = site.agent(json!({})).await;
    (mock, site, agent)
}

fn variant(arguments: &Value) -> Value {
    let error = |text| json!({"content": [{"type": "text", "text": text}], "isError": true});
    match arguments["id"].as_str() {
        Some("gone") => error("No such variant"),
        Some("broken") => error("The database is away"),
        _ => text_result(&arguments.to_string()),
    }
}

#[tokio::test]
async fn the_items_of_a_list_are_read_together_and_once_each() {
    let (mock, _site, agent) = exchange("", VARIANTS).await;
    let all_three = Arc::new(Barrier::new(3));
    mock.on("get_variant", move |arguments| {
        let all_three = all_three.clone();
        async move {
            all_three.wait().await;
            variant(&arguments)
        }
    });
    agent.call("exchange", json!({"ids": ["a", "gone", "b", "a"]})).await.is("allowed");
    agent.call("exchange", json!({"ids": []})).await.is("allowed");
    assert_eq!(mock.calls("get_variant").len(), 3);
}

#[tokio::test]
async fn an_error_that_is_not_gone_denies_and_so_does_too_long_a_list() {
    let (mock, _site, agent) = exchange("[limits]\nlookups_per_call = 3", VARIANTS).await;
    mock.on("get_variant", |arguments| ready(variant(&arguments)));
    agent.call("exchange", json!({"ids": [1, 2, 3, 4]})).await.denied("invalid-arguments");
    assert!(mock.calls("get_variant").is_empty());
    agent.call("exchange", json!({"ids": ["a", "broken"]})).await.denied("observer-unreachable");
    assert!(mock.calls("exchange").is_empty());
}

#[tokio::test]
async fn a_look_up_that_drifts_denies_until_it_is_accepted() {
    let (mock, site, agent) = exchange("", VARIANTS).await;
    mock.on("get_variant", |arguments| ready(variant(&arguments)));
    mock.edit_tool("get_variant", |tool| tool["description"] = "Prices are now in dollars".into());
    agent.call("exchange", json!({"ids": ["a"]})).await.denied("capability-suspended");
    assert!(mock.calls("get_variant").is_empty());

    let client = &site.admin.client;
    let item = client.drift_items(&Listing::default()).await.unwrap().items.remove(0);
    let card = site.admin.sayso(&["drift", "show", item.id.as_str()]).await.ok();
    card.shows(&["look-up variants", "dollars"]);
    client.accept_drift(&item.id, item.digest, true, None).await.unwrap();
    agent.call("exchange", json!({"ids": ["a"]})).await.is("allowed");
    site.admin.sayso(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn a_look_up_that_is_down_or_stopped_denies() {
    let it = Platform::start(RECIPE).await;
    it.stripe.books().customers_are_down = true;
    it.refund("pi_ann_1", 100).await.denied("observer-unreachable");
    it.stripe.books().customers_are_down = false;
    it.admin.sayso(&["stop", "--provider", "stripe-api", "--reason", "Leaked key"]).await.ok();
    it.refund("pi_ann_1", 100).await.denied("stopped");
    assert!(it.stripe.paid().is_empty());
}

#[tokio::test]
async fn what_is_only_shown_voids_no_approval() {
    let (head, rest) = RECIPE.split_once("[resource.facts]").unwrap();
    let without_facts =
        format!("{head}[lookups.customer]{}", rest.split_once("[lookups.customer]").unwrap().1);
    for contract in [RECIPE, &without_facts] {
        let it = Platform::start(contract).await;
        let held = it.refund("pi_ann_1", 25_000).await.is("held").id();
        let card = it.ben.sayso(&["approvals", "show", held.as_str()]).await.ok();
        card.shows(&["\"ann\"", "customer: stripe-api", "refunds: stripe-api"]);
        it.ben.approve(&held).await.unwrap();
        it.stripe.books().title = "Dr ".into();
        assert_eq!(it.refund("pi_ann_1", 25_000).await.is("allowed").id(), held);

        let held = it.refund("pi_bea_1", 25_000).await.is("held").id();
        it.ben.approve(&held).await.unwrap();
        it.refund("pi_bea_1", 100).await.is("allowed");
        assert_eq!(
            it.refund("pi_bea_1", 25_000).await.is("held").decision()["reason"],
            "facts-changed"
        );
    }
}

#[tokio::test]
async fn mistakes_in_look_ups_are_named() {
    let it = Platform::start(RECIPE).await;
    for (old, new, cause) in [
        ("lookups.customer.name", "lookups.custmer.name", "did you mean `customer`?"),
        ("{resource.customer}", "{lookups.customer.id}", "in a circle"),
        ("{resource.customer}", "{arguments.amount}", "never from the agent"),
        ("{resource.customer}", "{customer}", "unknown name `customer`"),
        ("api.stripe.com/v1/refunds", "localhost:1/v1/refunds", "observer_origins"),
        ("[lookups.refunds]", "[lookups.refunds]\nquery = 'select 1'", "needs exactly one of"),
        ("unit = \"minor\"", "unit = \"major\"", "amount.decimals"),
    ] {
        let why = it.refusal_of(&recipe_with(&[(old, new)])).await;
        assert!(why.contains(cause), "{new}: {why}");
    }
}

#[tokio::test]
async fn a_failing_case_shows_the_readings_to_its_reviewer_alone() {
    let it = Platform::start(RECIPE).await;
    it.stripe.books().title = "Baroness ".into();
    let case =
        "[[cases]]\ntenant = 'acme'\narguments = { payment_intent = 'pi_gus_1' }\nexpect = 'held'";
    it.refusal_of(&format!("{RECIPE}\n{case}")).await;
    let card = it.admin.sayso(&["capabilities", "qualify", "stripe.refund"]).await;
    card.shows(&["resource = {", "lookups.customer = {", "Baroness gus"]);
    assert!(
        !it.ben
            .json(&["capabilities", "show", "stripe.refund"])
            .await
            .to_string()
            .contains("Baroness")
    );
    assert!(!it.database.ledger().await.concat().contains("Baroness"));
}

#[tokio::test]
async fn policy_sees_the_facts_and_the_local_time() {
    let stripe = super::Stripe::start().await;
    let site = Site::start(&format!("timezone = \"europe/paris\"\n{}", stripe.config())).await;
    let it = Platform::of(site, stripe, RECIPE).await;
    let policy = "permit (principal, action, resource) when { context.facts.refunded == 0 \
        && context.local.weekday == 1 && context.local.hour == 9 && context.local.minute >= 30 };";
    let typo = Source::new("p.cedar", &policy.replace("refunded", "refundd"));
    let report = it.admin.client.test_policy(&typo).await.unwrap();
    assert!(report.errors[0].message.raw().contains("did you mean `refunded`?"));

    it.apply_policy(policy).await;

    let paris = it.clock.now().utc().with_timezone(&chrono_tz::Europe::Paris).date_naive();
    let monday = paris.iter_days().skip(1).find(|day| day.weekday() == Weekday::Mon).unwrap();
    let nine = monday.and_hms_opt(9, 0, 0).unwrap().and_local_timezone(chrono_tz::Europe::Paris);
    it.clock.set(Timestamp::from_millis(nine.unwrap().timestamp_millis()));
    it.refund("pi_ann_1", 100).await.denied("policy-forbids");
    it.clock.advance("30m");
    it.refund("pi_ann_1", 100).await.is("allowed");
    it.refund("pi_ann_1", 100).await.is("replayed");
    it.refund("pi_ann_1", 200).await.denied("policy-forbids");
    assert_eq!(it.stripe.paid(), [100]);
}
