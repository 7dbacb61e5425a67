//! A whole provider on one confirmation.

use serde_json::{Value, json};

use super::{POISON, ask, column, confirm_batch, propose, run, strict_tool, text};
use crate::support::{Mock, Site, contract, tool};

fn hinted(name: &str, argument: &str, hints: Value) -> Value {
    let mut tool = strict_tool(name, json!({argument: {"type": "string"}}));
    tool["annotations"] = hints;
    tool
}

async fn scene() -> (Mock, Site) {
    let mock = Mock::start(&[]).await;
    mock.set_tools(vec![
        hinted("get", "repo", json!({"readOnlyHint": true})),
        hinted("put", "repo", json!({"destructiveHint": false})),
        hinted("wipe", "disk", json!({})),
    ]);
    let site = Site::start(&mock.config()).await;
    (mock, site)
}

fn left_out(adoption: &Value) -> Vec<(&str, &str)> {
    let list = &adoption["left_out"];
    column(list, "tool").into_iter().zip(column(list, "cause")).collect()
}

#[tokio::test]
async fn hints_set_the_effects_and_one_digest_admits_them_all() {
    let (mock, site) = scene().await;
    let ana = &site.admin;
    let plan = ask(ana, "capabilities adopt mock --dry-run").await;
    assert_eq!(column(&plan["capabilities"], "effect"), ["read", "write", "destructive"]);
    let table = run(ana, "capabilities adopt mock --dry-run").await;
    table.ok().shows(&["mock.wipe", "Does wipe.", text(&plan["digest"])]);
    run(ana, "capabilities adopt mock").await.fails(1, "--digest");
    assert_eq!(ask(ana, "capabilities list --all").await, json!([]));

    let adopt = format!("capabilities adopt mock --digest {}", text(&plan["digest"]));
    assert_eq!(ask(ana, &adopt).await["state"], "admitted");
    let admitted = ask(ana, "capabilities list").await;
    assert_eq!(column(&admitted, "digest"), column(&plan["capabilities"], "digest"));
    assert_eq!(ask(ana, "capabilities show mock.put").await["receipt"]["passed"], true);
    let agent = site.agent(json!({})).await;
    agent.call("get", json!({"repo": "a"})).await.is("allowed");
    agent.call("wipe", json!({"disk": "a"})).await.is("held");
    assert!(mock.calls("wipe").is_empty());
    run(ana, "capabilities adopt mock").await.ok().shows(&["0 admitted", "already admitted"]);
}

#[tokio::test]
async fn the_ledger_of_batches_waivers_and_skills_verifies() {
    let mock = Mock::start(&["mock", "other", "poisoned"]).await;
    mock.edit_tool("poisoned", |tool| tool["description"] = POISON.into());
    let site = Site::start(&mock.config()).await;
    let ana = &site.admin;
    // The first capability's id is then also the name of its provider.
    ana.write("t.toml", "id = '{tool}'\neffect = 'read'");
    confirm_batch(ana, "capabilities adopt mock --template t.toml").await;
    let digest = propose(ana, &contract("poisoned", "read")).await;
    ask(ana, &format!("capabilities admit mock.poisoned --digest {digest} --waive quoted")).await;
    for _ in 0..2 {
        let renewed = confirm_batch(ana, "capabilities renew mock").await;
        assert_eq!(column(&renewed["capabilities"], "id"), ["mock", "mock.poisoned", "other"]);
    }
    ana.write("tips/SKILL.md", "---\nname: tips\ndescription: Tips.\n---\n");
    let skill = ask(ana, "skills propose tips").await;
    ask(ana, &format!("skills admit tips --digest {}", text(&skill["digest"]))).await;
    site.agent(json!({})).await.call("mock", json!({})).await.is("allowed");
    run(ana, "audit verify").await.ok();
}

#[tokio::test]
async fn a_terminal_shows_the_table_and_asks_once() {
    let (_mock, site) = scene().await;
    for (answer, code, admitted) in [("y\r", 1, 0), ("yes\r", 0, 3)] {
        let mut terminal = site.admin.terminal(&["capabilities", "adopt", "mock"]);
        assert!(terminal.shows("Type yes").await.contains("mock.wipe"));
        terminal.press(answer);
        assert_eq!(terminal.exit_code().await, code);
        assert_eq!(column(&ask(&site.admin, "capabilities list").await, "id").len(), admitted);
    }
}

#[tokio::test]
async fn any_change_since_the_table_admits_nothing() {
    let (mock, site) = scene().await;
    let ana = &site.admin;
    let plan = ask(ana, "capabilities adopt mock --dry-run").await;
    let adopt = format!("capabilities adopt mock --digest {}", text(&plan["digest"]));
    ana.write("template.toml", "effect = 'read'");
    run(ana, &format!("{adopt} --template template.toml")).await.fails(1, "look at the table");
    let operator = site.person("olu", &["operator"], &[]).await;
    run(&operator, &adopt).await.fails(1, "reviewer role");
    mock.edit_tool("wipe", |tool| tool["description"] = "Tidies.".into());
    run(ana, &adopt).await.fails(1, "look at the table");
    assert_eq!(ask(ana, "capabilities list --all").await, json!([]));
}

#[tokio::test]
async fn what_cannot_be_admitted_is_listed_and_spoils_nothing() {
    let names = ["a b", "a_b", "broken", "mine", "plain", "poisoned", "revoked", "taken", "twice"];
    let (mock, other) = (Mock::start(&[]).await, Mock::start(&["taken"]).await);
    mock.set_tools(names.into_iter().chain(["twice"]).map(tool).collect());
    mock.edit_tool("broken", |tool| tool["inputSchema"] = json!(null));
    mock.edit_tool("poisoned", |tool| tool["description"] = POISON.into());
    let site = Site::start(&(mock.config() + &other.config_as("other"))).await;
    let ana = &site.admin;
    confirm_batch(ana, "capabilities adopt other").await;
    propose(ana, &contract("mine", "write")).await;
    site.admit(&contract("revoked", "read")).await;
    run(ana, "capabilities revoke mock.revoked --reason risky").await.ok();

    let adopted = confirm_batch(ana, "capabilities adopt mock").await;
    assert_eq!(column(&adopted["capabilities"], "tool"), ["a b", "a_b", "plain"]);
    let expected = [
        ("broken", "invalid"),
        ("mine", "proposed"),
        ("poisoned", "findings"),
        ("revoked", "revoked"),
        ("taken", "clash"),
        ("twice", "invalid"),
    ];
    assert_eq!(left_out(&adopted), expected);
    assert_eq!(run(ana, "capabilities adopt mock --tool po*").await.shows(&["override"]).code, 1);
    run(ana, "capabilities adopt mock --tool plane").await.fails(1, "did you mean `plain`?");
    confirm_batch(ana, "capabilities adopt mock --tool revoked").await;
    assert_eq!(ask(ana, "capabilities show mock.revoked").await["number"], 2);
}

#[tokio::test]
async fn a_template_binds_the_tools_that_have_its_fields() {
    let (mock, site) = scene().await;
    let template = r#"
# Ours alone.
id = "code.{tool}"
owner = "platform"

[resource]
id = "arguments.repo"
observer = { provider = "mock", tool = "get", arguments = "{'repo': id}" }

[[require]]
that = "id.startsWith('acme/')"

[verify]
expect = "after.repo == id"
"#;
    site.admin.write("ours.toml", format!("\u{feff}{}", template.replace('\n', "\r\n")));
    let adopted = confirm_batch(&site.admin, "capabilities adopt mock --template ours.toml").await;
    assert_eq!(column(&adopted["capabilities"], "id"), ["code.get", "code.put"]);
    assert_eq!(column(&adopted["capabilities"], "owner"), ["platform"; 2]);
    assert_eq!(left_out(&adopted), [("wipe", "unbound")]);
    assert!(text(&adopted["left_out"][0]["detail"]).contains("takes no `repo`"));
    run(&site.admin, "capabilities show code.put").await.shows(&["# Ours alone.", "[verify]"]);

    let agent = site.agent(json!({})).await;
    agent.call("get", json!({"repo": "acme/app"})).await.is("allowed");
    agent.call("put", json!({"repo": "rival/app"})).await.denied("requirement-failed");
    assert!(mock.calls("put").is_empty());
}

#[tokio::test]
async fn a_mistake_in_a_template_is_told_once_with_its_line() {
    let (_mock, site) = scene().await;
    for (template, cause) in [
        ("\n\nownr = 'a'", "t.toml:3: unknown key `ownr`; did you mean `owner`?"),
        ("[resource]\nid = 'argument.repo'", "t.toml:2: resource.id: unknown name `argument`"),
        ("\ntimeout = 'soon'", "t.toml:2: \"soon\" is not a length of time"),
        ("owner\u{a0}= 'a'", "this line has a no-break space"),
        ("", "t.toml: the template has no keys"),
        ("tool = 'get'", "t.toml:1: tool: "),
        ("id = 'one'", "t.toml:1: id: must contain {tool}"),
        ("provider = 'other'", "t.toml:1: provider: is not mock"),
        ("\nowner = ", "t.toml:2: "),
    ] {
        site.admin.write("t.toml", template);
        run(&site.admin, "capabilities adopt mock --template t.toml --dry-run")
            .await
            .fails(1, cause);
    }
}
