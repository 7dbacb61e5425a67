//! `policy test`, and `policy apply` after it.

use sayso::api::PolicyReport;
use sayso::demo::samples;
use sayso::model::source::Source;
use sayso::policy::cedar::DEFAULT_POLICY;
use serde_json::json;

use super::{HARD_CEILING, REFUND, TWO_PERSON, default_policy_and, held};
use crate::support::{Desk, Mock, Site, contract, refund};

const REFUNDS: &str = r#"(principal, action == Action::"support.order.refund", resource)"#;
const ANY: &str = "(principal, action, resource)";

async fn report_on(site: &Site, policy: &str) -> PolicyReport {
    site.admin.client.test_policy(&Source::new("p.cedar", policy)).await.unwrap()
}

/// Each finding on one `forbid`, after its weight.
async fn findings(site: &Site, scope: &str, when: &str) -> String {
    let report = report_on(site, &format!("forbid {scope} when {{ {when} }};")).await;
    let errors = report.errors.iter().map(|it| format!("error: {}\n", it.message));
    errors.chain(report.warnings.iter().map(|it| format!("warning: {}\n", it.message))).collect()
}

async fn expect(site: &Site, table: &[(&str, &str, &str)]) {
    let mut wrong = Vec::new();
    for (scope, when, expected) in table {
        let found = findings(site, scope, when).await;
        let (weight, words) = expected.split_once(' ').unwrap_or_default();
        if !(found.starts_with(weight)
            && found.contains(words)
            && found.is_empty() == words.is_empty())
        {
            wrong.push(format!("{scope} {when}: {found}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[tokio::test]
async fn the_shipped_policies_pass() {
    let desk = Desk::start("").await;
    for policy in [DEFAULT_POLICY, TWO_PERSON, HARD_CEILING] {
        let report = report_on(&desk, policy).await;
        assert!(
            report.passed && report.warnings.is_empty() && report.cases.len() >= 5,
            "{report:#?}"
        );
    }
    assert_eq!(desk.sent(), 0);
}

#[tokio::test]
async fn names_and_types_are_checked_against_what_is_admitted() {
    let desk = Desk::bare("").await;
    for contract in [super::refund_contract(), samples::note().text] {
        desk.admit(&contract).await;
    }
    desk.admin.client.propose(&samples::cancel()).await.unwrap();
    let misspelt = r#"(principal, action == Action::"support.order.refnud", resource)"#;
    let waiting = r#"(principal, action == Action::"support.order.cancel", resource)"#;
    let only_refunds = r#"action == Action::"support.order.refund" && context.amount > 1"#;
    let table = [
        (misspelt, "true", "error: did you mean `support.order.refund`?"),
        (ANY, r#"action in Action::"finacial""#, "error: did you mean `financial`?"),
        (waiting, "true", "warning: is not admitted"),
        (ANY, r#"principal == User::"sam""#, "error: there is no type `User`"),
        (ANY, "context.amuont > 1", "error: did you mean `amount`?"),
        (ANY, "context has amuont", "error: did you mean `amount`?"),
        (ANY, "context has arguments.amount_cent", "error: did you mean `amount_cents`?"),
        (REFUNDS, r#"context.arguments has note"#, "error: no tool in its scope declares"),
        (ANY, "context.amount > 1", "error: attribute `amount`"),
        (ANY, "resource.tenant == context.tenant", "error: attribute `tenant`"),
        (REFUNDS, r#"context.amount > "1""#, "error: String"),
        (REFUNDS, "context.arguments.order_id == 1001", "error: Long"),
        (REFUNDS, "context.arguments.amount_cents > 1", "warning: a call without it is denied"),
        (REFUNDS, r#"context.purpose == "x""#, "warning: a call without it is denied"),
        (REFUNDS, r#"context.amount > 1 && context.tenant == context.arguments.order_id"#, ""),
        (ANY, only_refunds, ""),
        (ANY, r#"context.arguments has note && context.arguments.note like "*x*""#, ""),
        (ANY, r#"context.data.contains("card") && context.now.toTime() > duration("8h")"#, ""),
    ];
    expect(&desk, &table).await;
}

#[tokio::test]
async fn a_character_that_came_with_a_paste_is_named() {
    let site = Site::start("").await;
    for (pasted, cause) in
        [("“sam”", "a curly quote"), ("\x1b[1m\"sam\"", "an invisible character")]
    {
        let policy = format!("permit {ANY}\nwhen {{ context.user == {pasted} }};");
        super::refused(
            site.admin.client.test_policy(&Source::new("p.cedar", &policy)).await,
            cause,
        );
    }
}

#[tokio::test]
async fn argument_types_follow_the_schema() {
    let mock = Mock::start(&["read"]).await;
    mock.edit_tool("read", |tool| {
        tool["inputSchema"] = json!({
            "type": "object",
            "required": ["price", "tags", "tree", "either", "labels", "day", "maybe"],
            "$defs": {"tree": {"type": "object", "required": ["size", "left"], "properties": {
                "size": {"type": "integer"}, "left": {"$ref": "#/$defs/tree"}}}},
            "properties": {
                "price": {"type": "number"},
                "day": {"type": "string"},
                "maybe": {"anyOf": [{"type": "boolean"}, {"type": "null"}]},
                "tags": {"type": "array", "items": {"type": "string"}},
                "tree": {"$ref": "#/$defs/tree"},
                "either": {"type": ["string", "integer"]},
                "labels": {"type": "object", "additionalProperties": {"type": "string"}},
            },
        });
    });
    let site = Site::start(&mock.config()).await;
    site.admit(&contract("read", "read")).await;
    let table = [
        (ANY, r#"context.arguments.price.lessThan(decimal("1.5"))"#, ""),
        (ANY, "context.arguments.price > 1", "error: decimal"),
        (ANY, r#"context.arguments.tags.contains("x")"#, ""),
        (ANY, "context.arguments.tree.left.left.size > 1", ""),
        (ANY, "context.arguments.tree.left.sise > 1", "error: did you mean `size`?"),
        (ANY, "context.arguments.day.year > 1", "error: no tool in its scope declares"),
        (ANY, "datetime(context.arguments.day) > context.now", ""),
        (ANY, "context.arguments.maybe", "warning: a call without it is denied"),
        (ANY, "context.arguments.either == 1", "warning: has no single type"),
        (ANY, r#"context.arguments.labels has env && context.arguments.labels.env == "x""#, ""),
    ];
    expect(&site, &table).await;
}

#[tokio::test]
async fn a_test_runs_the_cases_and_lists_the_calls_that_would_go_otherwise() {
    let desk = Desk::start("").await;
    let bot = desk.bot().await;
    let small = bot.call(REFUND, refund("A-1001", 100)).await.is("allowed").id();
    held(&bot, "A-1008", 25_000).await;
    let large = held(&bot, "A-1003", 60_000).await;
    bot.call(REFUND, refund("G-2001", 100)).await.is("denied");
    let in_force = desk.admin.json(&["policy", "show"]).await;

    desk.admin.write("two.cedar", TWO_PERSON);
    let shown = ["1 of 3 would be decided differently", large.as_str(), "held for 2", "two-people"];
    desk.admin.sayso(&["policy", "test", "two.cedar"]).await.ok().shows(&shown);

    let cheap = format!("@id(\"dear\") forbid {REFUNDS} when {{ context.amount <= 2500 }};");
    desk.admin.write("dear.cedar", default_policy_and(&cheap));
    let ran = desk.admin.sayso(&["policy", "test", "dear.cedar", "--json"]).await.fails(1, "");
    let report: PolicyReport = serde_json::from_value(ran.json()).unwrap();
    assert!(
        report.cases.iter().any(|it| !it.passed() && it.result.name.raw() == "within the limit")
    );
    let [change] = report.changes.try_into().unwrap();
    assert_eq!((change.call, change.before.quorum, change.after.quorum), (small, Some(0), None));
    assert_eq!(change.after.rules, ["dear".into()]);
    assert_eq!((desk.admin.json(&["policy", "show"]).await, desk.sent()), (in_force, 1));
}

#[tokio::test]
async fn a_replay_tells_nobody_about_arguments_that_they_may_not_read() {
    let desk = Desk::start("").await;
    desk.bot().await.call(REFUND, refund("A-1001", 100)).await.is("allowed");
    let nosy = format!("forbid {REFUNDS} when {{ context.arguments.order_id like \"*1\" }};");
    let source = Source::new("p.cedar", &default_policy_and(&nosy));
    let admin = desk.person("dan", &["admin"], &[]).await;
    for (person, expected) in [(&admin, (0, 1, 0)), (&desk.admin, (1, 0, 1))] {
        let report = person.client.test_policy(&source).await.unwrap();
        assert_eq!((report.replayed, report.skipped, report.changes.len()), expected);
    }
    super::refused(desk.ben.client.test_policy(&source).await, "admin or reviewer");
}

#[tokio::test]
async fn apply_shows_the_test_and_stops_at_an_error() {
    let desk = Desk::start("").await;
    let (ana, bot) = (&desk.admin, desk.bot().await);
    ana.write(
        "p.cedar",
        format!("\u{feff}permit {ANY};\r\n\r\nforbid {ANY} when {{ context.amuont > 1 }};"),
    );
    ana.sayso(&["policy", "test", "p.cedar"]).await.fails(1, "").shows(&["p.cedar:3: error"]);
    ana.sayso(&["policy", "apply", "p.cedar"]).await.fails(1, "did you mean `amount`?");
    let id = bot.call(REFUND, refund("A-1001", 100)).await.is("allowed").id();
    ana.json(&["policy", "apply", "p.cedar", "--force"]).await;
    bot.call(REFUND, refund("A-1001", 200)).await.denied("policy-error");

    // Failing cases are shown, and do not stand in the way of a freeze.
    desk.apply_policy(DEFAULT_POLICY).await;
    ana.write("p.cedar", format!("forbid {ANY};"));
    let shown = ["within the limit", id.as_str(), "The policy in force is now"];
    ana.sayso(&["policy", "apply", "p.cedar"]).await.ok().shows(&shown);
    bot.call(REFUND, refund("A-1001", 200)).await.denied("policy-forbids");
    assert_eq!(desk.paid("A-1001"), [100]);
}
