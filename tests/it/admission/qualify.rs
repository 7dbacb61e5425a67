//! What a receipt says, and what keeps one from passing.

use serde_json::{Value, json};

use super::{ask, column, propose, run, strict_tool, text};
use crate::support::{Mock, Site, contract, text_result};

const PAY: &str = r#"
id = "pay"
provider = "mock"
tool = "pay"
effect = "financial"
data = ["customer"]
workflows = ["support"]

[resource]
id = "arguments.order"
observer = { provider = "mock", tool = "look", arguments = "{'order': id}" }
tenant = "resource.tenant"

[amount]
value = "arguments.cents"
unit = "minor"
currency = "'USD'"

[verify]
expect = "after.paid == before.paid + amount"

[[cases]]
tenant = "acme"
limit = "100 USD"
arguments = { order = "A", cents = 25000 }
expect = "held"
"#;

async fn scene() -> (Mock, Site) {
    let mock = Mock::start(&[]).await;
    let order = json!({"order": {"type": "string"}});
    let mut look = strict_tool("look", order);
    let members = json!({"tenant": {"type": "string"}, "paid": {"type": "integer"}});
    look["annotations"] = json!({"readOnlyHint": true});
    look["outputSchema"] = json!({"type": "object", "properties": members});
    let pay = json!({"order": {"type": "string"}, "cents": {"type": "integer"}});
    mock.set_tools(vec![look, strict_tool("pay", pay)]);
    mock.on("look", |_| async { text_result(r#"{"tenant": "acme", "paid": 0}"#) });
    let site = Site::start(&mock.config()).await;
    (mock, site)
}

/// The receipt, after checking that the exit code and admission agree with it.
async fn receipt(site: &Site, contract: &str) -> Value {
    let digest = propose(&site.admin, contract).await;
    let id = text(&ask(&site.admin, "capabilities list").await[0]["id"]).to_owned();
    let ran = run(&site.admin, &format!("capabilities qualify {id} --json")).await;
    let receipt = ran.json()["receipt"].take();
    assert_eq!((receipt["passed"] == true, text(&receipt["version"])), (ran.code == 0, &*digest));
    if ran.code != 0 {
        let admit = run(&site.admin, &format!("capabilities admit {id} --digest {digest}")).await;
        admit.fails(1, "no passing receipt");
    }
    receipt
}

fn failure(receipt: &Value) -> String {
    receipt["checks"].as_array().unwrap().iter().filter_map(|it| it["failure"].as_str()).collect()
}

fn figures(receipt: &Value) -> [u64; 4] {
    ["total", "executed", "denials", "unexpected_grants"].map(|key| receipt[key].as_u64().unwrap())
}

#[tokio::test]
async fn the_boundaries_that_apply_are_tried_and_nothing_is_sent() {
    let (mock, site) = scene().await;
    let receipt = receipt(&site, PAY).await;
    let boundaries = [
        "no workflow",
        "another workflow",
        "a delegation without customer data",
        "no tenant",
        "no `order`",
        "another tenant",
        "over the budget",
        "a negative amount",
    ];
    let names = column(&receipt["cases"], "name");
    assert_eq!(names[1..], boundaries.map(|name| format!("boundary: {name}")));
    assert_eq!((figures(&receipt), &receipt["passed"]), ([9, 9, 8, 0], &json!(true)));
    assert_eq!(receipt["evidence_gaps"], json!(["self-reported", "static-credential"]));
    assert!(mock.calls("pay").is_empty());
    assert_eq!(ask(&site.admin, "calls list").await, json!([]));
}

#[tokio::test]
async fn a_bare_contract_passes_with_its_gaps_on_show() {
    let (_mock, site) = scene().await;
    let receipt = receipt(&site, &contract("pay", "write")).await;
    let gaps = json!(["no-tenant-boundary", "no-verifier", "static-credential"]);
    assert_eq!((figures(&receipt), &receipt["evidence_gaps"]), ([1, 1, 1, 0], &gaps));
}

#[tokio::test]
async fn a_tenant_rule_that_lets_everybody_in_is_an_unexpected_grant() {
    let (_mock, site) = scene().await;
    let leaky = PAY.replace("\"resource.tenant\"", "\"resource.paid == 0 ? tenant : 'x'\"");
    assert_eq!(figures(&receipt(&site, &leaky).await), [9, 9, 7, 1]);
    run(&site.admin, "capabilities show pay").await.shows(&["Receipt  failed", "held, not denied"]);
}

#[tokio::test]
async fn a_case_that_comes_out_otherwise_fails_the_receipt() {
    let (_mock, site) = scene().await;
    let granted = receipt(&site, &PAY.replace("25000", "25")).await;
    assert_eq!((&granted["passed"], figures(&granted)[3]), (&json!(false), 1));
    let stricter = receipt(&site, &PAY.replace("\"held\"", "\"allowed\"")).await;
    assert_eq!((&stricter["passed"], figures(&stricter)[3]), (&json!(false), 0));
}

#[tokio::test]
async fn a_receipt_does_not_outlive_its_policy() {
    let (_mock, site) = scene().await;
    let receipt = receipt(&site, PAY).await;
    site.apply_policy("permit (principal, action, resource);").await;
    let admit = format!("capabilities admit pay --digest {}", text(&receipt["version"]));
    run(&site.admin, &admit).await.fails(1, "case 1 should be held and was allowed");
}

#[tokio::test]
async fn a_field_that_is_not_there_is_named() {
    let (mock, site) = scene().await;
    for (right, wrong, cause) in [
        ("arguments.cents", "arguments.cent", "takes no `cent`; did you mean `cents`?"),
        ("arguments.cents", "has(arguments.sum) ? 1 : 2", "amount.value reads `arguments.sum`"),
        ("arguments.order", "arguments.order.id", "takes no `id`"),
        ("after.paid", "after.payed", "the observer returns no `payed`"),
    ] {
        let receipt = receipt(&site, &PAY.replace(right, wrong)).await;
        assert!(failure(&receipt).contains(cause), "{receipt:#}");
        assert_eq!(receipt["executed"], 0);
    }
    assert!(mock.received().is_empty());
}

#[tokio::test]
async fn fields_are_found_behind_references_and_choices() {
    let (mock, site) = scene().await;
    mock.edit_tool("pay", |tool| {
        let either = json!([{"$ref": "#/$defs/Node"}, {"type": "null"}]);
        let node = json!({"type": "object", "properties": {"name": {}, "next": {"anyOf": either}}});
        let free = json!({"type": "object"});
        tool["inputSchema"] = json!({
            "type": "object",
            "allOf": [{"properties": {"to": {"anyOf": either}, "labels": free}}],
            "$defs": {"Node": node},
        });
    });
    for (path, found) in [("to.next.next.name", true), ("labels.any", true), ("to.nam", false)] {
        let reads = format!("{}[resource]\nid = 'arguments.{path}'", contract("pay", "write"));
        assert_eq!(receipt(&site, &reads).await["passed"], found, "{path}");
    }
}

#[tokio::test]
async fn an_observer_must_be_one_that_can_be_read() {
    let (mock, site) = scene().await;
    mock.edit_tool("pay", |tool| tool["annotations"] = json!({"readOnlyHint": true}));
    run(&site.admin, "providers refresh").await.ok();
    let itself = receipt(&site, &PAY.replace("\"look\"", "\"pay\"")).await;
    assert!(failure(&itself).contains("the observer is the tool itself"));
    let elsewhere = Mock::start(&[]).await;
    let by_url = format!("url = \"{}/{{id}}\"", elsewhere.base);
    let by_url = PAY.replace("tool = \"look\", arguments = \"{'order': id}\"", &by_url);
    assert!(failure(&receipt(&site, &by_url).await).contains("`observer_origins`"));
    assert!(mock.received().is_empty());

    site.admin.write("gone.toml", PAY.replace("\"look\"", "\"lok\""));
    run(&site.admin, "capabilities propose gone.toml").await.fails(1, "did you mean `look`?");
}
