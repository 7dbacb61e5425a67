//! Whose a resource is: asked of an observer by the broker, and of the token by the shop.

use sayso::demo::shop::{Door, Order, Shop};
use sayso::demo::{self, samples};
use sayso::model::incident::IncidentKind;
use sayso::model::secret::Secret;
use sayso::model::source::Source;
use serde_json::{Value, json};

use super::{REFUND, approved, desk_with, refund_contract, refused, swap};
use crate::support::{Desk, Mock, Site, contract, refund, text_result};

const OBSERVER: &str = r#"tool = "get_order", arguments = "{'order_id': id}""#;

#[tokio::test]
async fn another_tenants_order_looks_like_none_and_pages_nobody() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    let foreign = bot.call(REFUND, refund("G-2001", 100)).await.denied("resource-not-found");
    let unknown = bot.call(REFUND, refund("G-9999", 100)).await.denied("resource-not-found");
    assert_eq!(foreign.text().replace("2001", "9999"), unknown.text());
    bot.call(REFUND, refund("G-2001", 50_000)).await.denied("resource-not-found");
    bot.call("get_order", json!({"order_id": "G-2001"})).await.denied("resource-not-found");
    desk.bot_with(json!({"tenant": null}))
        .await
        .call(REFUND, refund("A-1001", 1))
        .await
        .denied("no-tenant");

    assert!(desk.shop.received().iter().all(|call| call.door == Door::Orders));
    assert!(desk.incidents().await.is_empty());
    assert_eq!(desk.admin.json(&["approvals", "list"]).await, json!([]));
    desk.bot_with(json!({"tenant": "globex"}))
        .await
        .call(REFUND, refund("G-2001", 100))
        .await
        .is("allowed");
    assert_eq!(desk.paid("G-2001"), [100]);
}

#[tokio::test]
async fn an_order_that_changes_hands_after_approval_is_not_refunded() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    approved(&desk, &bot, "A-1001", 25_000).await;
    let moved = Order { tenant: "globex".into(), ..desk.order("A-1001") };
    desk.shop.data().put_order(&moved).unwrap();
    bot.call(REFUND, refund("A-1001", 25_000)).await.denied("resource-not-found");
    assert_eq!(desk.sent(), 0);
}

#[tokio::test]
async fn a_url_observer_reads_the_very_id_that_was_named() {
    let desk = Desk::bare("").await;
    let by_url = format!("url = \"{}\"", desk.shop.order_url());
    desk.admit(&swap(&refund_contract(), OBSERVER, &by_url)).await;
    let odd = "A 1/2?é#%";
    desk.shop.data().put_order(&Order::new(odd, "acme", 500)).unwrap();
    let bot = desk.bot().await;
    for order in ["G-2001", "G-2001/../A-1001", "A-1001?x", "A-1001#x", "..", "%41-1001"] {
        bot.call(REFUND, refund(order, 100)).await.denied("resource-not-found");
    }
    assert_eq!(desk.sent(), 0);
    assert_eq!(bot.call(REFUND, refund(odd, 100)).await.decision()["effect"], "verified");
    assert_eq!(desk.paid(odd), [100]);
}

#[tokio::test]
async fn each_id_of_a_list_is_checked() {
    let desk = Desk::bare("").await;
    desk.admit(&samples::cancel().text).await;
    let (bot, before) = (desk.bot().await, desk.shop.data().snapshot().unwrap());
    let cancel = async |ids: &[&str]| bot.call("cancel_orders", json!({"order_ids": ids})).await;
    cancel(&["A-1001", "G-2001"]).await.denied("resource-not-found");
    let shipped = cancel(&["A-1001", "A-1002"]).await.denied("requirement-failed");
    assert!(shipped.text().contains("An order that has shipped cannot be cancelled."));
    assert_eq!(desk.shop.data().snapshot().unwrap(), before);

    desk.ben.approve(&cancel(&["A-1008", "A-1001"]).await.is("held").id()).await.unwrap();
    assert_eq!(cancel(&["A-1008", "A-1001"]).await.decision()["effect"], "verified");
    for id in ["A-1001", "A-1008"] {
        assert_eq!(desk.order(id).status, "cancelled");
    }
}

#[tokio::test]
async fn an_observer_that_is_down_denies_with_one_incident_and_costs_no_approval() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    let id = approved(&desk, &bot, "A-1001", 25_000).await;
    desk.shop.set_reads_down(true);
    for (order, cents) in [("A-1001", 25_000), ("A-1002", 1), ("A-1008", 1)] {
        bot.call(REFUND, refund(order, cents)).await.denied("observer-unreachable");
    }
    let incidents: Vec<_> =
        desk.incidents().await.iter().map(|it| (it.kind, it.occurrences)).collect();
    assert_eq!((incidents, desk.sent()), (vec![(IncidentKind::MissingContext, 3)], 0));

    desk.shop.set_reads_down(false);
    let again = async || {
        Some(bot.call(REFUND, refund("A-1001", 25_000)).await).filter(|it| it.status() != "denied")
    };
    assert_eq!(crate::support::eventually("the observer", again).await.is("allowed").id(), id);
    assert_eq!(desk.paid("A-1001"), [25_000]);
}

#[tokio::test]
async fn a_changed_observer_is_not_believed() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    desk.shop.edit_tool(Door::Orders, "get_order", |tool| tool["description"] = "Else.".into());
    bot.call(REFUND, refund("A-1001", 100)).await.denied("capability-suspended");
    assert_eq!(desk.sent(), 0);
}

async fn call_directly(
    shop: &Shop,
    door: Door,
    token: Option<&Secret>,
    tool: &str,
    with: Value,
) -> String {
    let agent = demo::agent::Agent::connect(&shop.url(door), token).await.unwrap();
    let reply = agent.call(tool, &with).await.unwrap();
    assert!(reply.is_error, "{reply:?}");
    reply.text
}

#[tokio::test]
async fn a_per_call_token_is_good_for_its_one_call_alone() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    bot.call(REFUND, refund("A-1001", 100)).await.is("allowed");
    let received = desk.shop.received();
    assert!(received.iter().all(|call| call.token.as_ref().unwrap().expose() != bot.token));
    let token = received.iter().find(|call| call.tool == REFUND).unwrap().token.clone().unwrap();
    let claims: Value = jsonwebtoken::dangerous::insecure_decode(token.expose()).unwrap().claims;
    let bound = ["aud", "sub", "act", "tenant", "tool", "resources"].map(|name| &claims[name]);
    let audience = desk.shop.url(Door::Shop);
    assert_eq!(
        json!(bound),
        json!([audience, "sam", {"sub": "support-bot"}, "acme", REFUND, ["A-1001"]])
    );
    assert!(claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap() <= 60);

    let (agents, order) = (Secret::new(bot.token.clone()), json!({"order_id": "A-1001"}));
    for (door, token, tool, arguments, cause) in [
        (Door::Shop, Some(&token), REFUND, refund("A-1001", 100), "used before"),
        (Door::Shop, Some(&token), REFUND, refund("A-1001", 101), "other arguments"),
        (Door::Shop, Some(&token), "get_order", order.clone(), "another tool"),
        (Door::Orders, Some(&token), "get_order", order, "not valid here"),
        (Door::Shop, Some(&agents), REFUND, refund("A-1001", 100), "not a JWT"),
        (Door::Shop, None, REFUND, refund("A-1001", 100), "no token"),
    ] {
        let said = call_directly(&desk.shop, door, token, tool, arguments).await;
        assert!(said.contains(cause), "{said}");
    }
    assert_eq!(desk.paid("A-1001"), [100]);
}

#[tokio::test]
async fn the_shop_keeps_tenants_apart_when_the_contract_does_not() {
    let desk = desk_with(|it| {
        swap(&super::impatient(it), "tenant = \"resource.tenant\"", "tenant_boundary = \"none\"")
    })
    .await;
    let bot = desk.bot().await;
    let reply = bot.call(REFUND, refund("G-2001", 100)).await.is("allowed");
    assert!(reply.is_error() && reply.text().contains("no order G-2001"));
    assert_eq!((desk.sent(), desk.paid("G-2001")), (1, vec![]));
    assert!(!bot.call(REFUND, refund("A-1001", 100)).await.is_error());
}

#[tokio::test]
async fn a_mistake_in_a_contract_is_named_when_it_is_proposed() {
    let desk = Desk::bare("").await;
    for (old, new, cause) in [
        ("resource.status !=", "resorce.status !=", "require.0.that: unknown name `resorce`"),
        ("\"resource.tenant\"", "\"tenant\"", "resource.tenant: must read `resource`"),
        ("tenant = \"resource.tenant\"", "", "a financial capability needs `tenant`"),
        ("\"resource.currency\"", "\"USD\"", "amount.currency: unknown name `USD`"),
        ("'cancelled'", "‘cancelled’", "this line has a curly quote"),
        ("+ amount", "+", "verify.expect: "),
        ("\"get_order\"", "\"get_ordr\"", "did you mean `get_order`?"),
    ] {
        let source = Source::new("refund.toml", &swap(&refund_contract(), old, new));
        refused(desk.admin.client.propose(&source).await, cause);
    }
}

#[tokio::test]
async fn path_under_keeps_a_call_inside_its_folder() {
    let mock = Mock::start(&["read"]).await;
    let site = Site::start(&mock.config()).await;
    let require = "[[require]]\nthat = \"path_under(arguments.path, '/srv/share')\"";
    site.admit(&(contract("read", "read") + require)).await;
    let agent = site.agent(json!({})).await;
    for path in ["/srv/share/../secret", "/srv/shared/a", "srv/share/a"] {
        agent.call("read", json!({"path": path})).await.denied("requirement-failed");
    }
    agent.call("read", json!({})).await.denied("expression-error");
    agent.call("read", json!({"path": "/srv/share/x/../a"})).await.is("allowed");
    assert_eq!(mock.calls("read").len(), 1);
}

#[tokio::test]
async fn error_when_finds_the_failures_of_a_provider_that_reports_none() {
    let mock = Mock::start(&["read", "look"]).await;
    mock.on("read", async |_| text_result("Error: the disk is away"));
    mock.on("look", async |arguments| {
        text_result(if arguments["path"] == "a" { r#"{"of": "acme"}"# } else { "Error: no file" })
    });
    let site = Site::start(
        &(mock.config() + "observers = ['look']\nerror_when = \"text.startsWith('Error:')\""),
    )
    .await;
    let resource = r#"
        [resource]
        id = "arguments.path"
        observer = { provider = "mock", tool = "look", arguments = "{'path': id}" }
        tenant = "resource.of""#;
    site.admit(&(contract("read", "read") + resource)).await;
    let agent = site.agent(json!({"tenant": "acme"})).await;
    assert_eq!(agent.tools().await, ["read"]);
    agent.call("read", json!({"path": "b"})).await.denied("resource-not-found");
    assert!(agent.call("read", json!({"path": "a"})).await.is("allowed").is_error());
    assert_eq!(mock.calls("read"), [json!({"path": "a"})]);
}
