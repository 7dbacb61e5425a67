//! What a reviewer is told of a changed contract, a changed provider, and a group that nobody is in.

use serde_json::json;

use super::{run, text};
use crate::support::{Mock, Site, contract};

const BEFORE: &str = r#"
[resource]
id = "arguments.id"
observer = { provider = "mock", tool = "get", arguments = "{'id': id}" }
tenant = "resource.tenant"

[[require]]
that = "resource.open"

[amount]
value = "arguments.cents"
unit = "minor"
currency = "'USD'"

[[cap]]
name = "daily"
amount = "3000 USD"
window = "24h"
"#;

#[tokio::test]
async fn only_what_provably_lets_less_through_narrows() {
    let mock = Mock::start(&["pay", "get"]).await;
    mock.edit_tool("get", |tool| tool["annotations"] = json!({"readOnlyHint": true}));
    let site = Site::start(&mock.config()).await;
    let before = contract("pay", "write") + BEFORE;
    site.admit(&before).await;
    for (old, new, class, words) in [
        ("tenant = \"resource.tenant\"", "", "widens", "no longer checks the tenant"),
        ("\"resource.tenant\"", "\"resource.org\"", "widens", "is now `resource.org`"),
        ("3000", "4000", "widens", "the cap daily rises from 3000.00 USD to 4000.00 USD"),
        ("3000", "2000", "narrows", "falls from"),
        ("3000 USD", "2000 EUR", "widens", "changes from"),
        ("\"24h\"", "\"1h\"", "widens", "counts over 1h"),
        ("\"minor\"", "\"major\"", "widens", "major units"),
        (
            "\"resource.open\"",
            "\"resource.open && true\"",
            "widens",
            "no longer requires `resource.open`",
        ),
        ("[amount]", "[[require]]\nthat = 'true'\n[amount]", "narrows", "now requires"),
        (
            "[amount]",
            "[approval]\nvalid_for = '8h'\n[amount]",
            "widens",
            "the life of an approval rises",
        ),
        ("[resource]", "owner = 'others'\n[resource]", "widens", "approved by others"),
    ] {
        site.admin.write("new.toml", before.replace(old, new));
        let proposed = run(&site.admin, "capabilities propose new.toml --json").await.ok().json();
        let gravest = &proposed["changes"][0];
        assert!(
            gravest["class"] == class && text(&gravest["summary"]).contains(words),
            "{new}: {gravest}"
        );
    }
    run(&site.admin, "capabilities show mock.pay").await.shows(&[
        "▲ widens",
        "approved by others",
        "only the delegation's own",
    ]);
}

#[tokio::test]
async fn a_new_identity_is_said_once_and_hides_no_tool() {
    let mock = Mock::start(&["a", "b", "z"]).await;
    mock.edit_tool("z", |tool| tool["annotations"] = json!({"destructiveHint": false}));
    let site = Site::start(&mock.config()).await;
    for tool in ["a", "b", "z"] {
        site.admit(&contract(tool, "write")).await;
    }
    let (ana, agent) = (&site.admin, site.agent(json!({})).await);
    mock.edit_tool("z", |tool| tool["annotations"] = json!({"destructiveHint": true}));
    site.configure(&mock.config().replace("/mcp", "/mcp?v=2"));
    run(ana, "providers refresh").await.ok();
    for command in ["drift list", "drift accept --up-to widens --dry-run"] {
        let table = run(ana, command).await.ok().stdout;
        let rows: Vec<_> = table.lines().filter(|line| line.starts_with("mock.")).collect();
        assert!(
            table.starts_with("mock has another identity")
                && table.matches("identity,").count() == 1,
            "{table}"
        );
        assert!(rows[0].starts_with("mock.z") && rows[0].contains("destructive"), "{table}");
        assert!(rows[1].contains("the tool itself is unchanged"), "{table}");
    }
    let told = agent.call("a", json!({})).await.denied("capability-suspended").text();
    assert!(told.contains("accept the change") && !told.contains("resumes"), "{told}");
}

#[tokio::test]
async fn a_group_that_reaches_nobody_is_named_with_its_near_match() {
    let mock = Mock::start(&["a", "b"]).await;
    let notify = format!("[[notify]]\nurl = '{}/hook'\ngroups = ['biling']\n", mock.base);
    let site = Site::start(&(mock.config() + &notify)).await;
    site.person("ben", &["approver"], &["payments", "billing"]).await;
    site.admit(&(contract("a", "write") + "owner = 'payment'")).await;
    site.admit(&(contract("b", "write") + "owner = 'billing'")).await;
    let doctor = run(&site.admin, "doctor").await;
    let doctor = doctor.shows(&[
        "payment has no approver. Did you mean payments?",
        "biling owns nothing. Did you mean billing?",
    ]);
    assert_eq!(doctor.code, 1);
    site.admin.terminal(&[]).shows("payment has no approver").await;
}
