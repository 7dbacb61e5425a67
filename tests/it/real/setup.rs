//! From a client's settings to a working agent, and the next morning.

use serde_json::{Value, json};

use super::run;
use crate::support::{Agent, Home, Mock, Site};

/// Ends the home's detached server, however the test ends.
struct Detached<'a>(&'a Home);

impl Drop for Detached<'_> {
    fn drop(&mut self) {
        let _ = self.0.command(&["serve", "--stop"]).as_std_mut().output();
    }
}

fn agent_in(done: &Value) -> Agent {
    let settings: Value = serde_json::from_str(done["config"]["text"].as_str().unwrap()).unwrap();
    let url = settings["mcpServers"]["sayso"]["url"].as_str().unwrap().trim_end_matches("mcp");
    let id = done["delegation"]["id"].as_str().unwrap().parse().unwrap();
    Agent::new(&url.parse().unwrap(), done["delegation"]["token"].as_str().unwrap(), id)
}

#[tokio::test]
async fn one_command_puts_several_servers_behind_sayso_and_can_be_run_again() {
    let (notes, mail) = (Mock::start(&["search", "save"]).await, Mock::start(&["search"]).await);
    mail.edit_tool("search", |tool| tool["annotations"] = json!({"readOnlyHint": true}));
    let (home, server) = (Home::new(), |mock: &Mock| json!({"url": format!("{}/mcp", mock.base)}));
    let _server = Detached(&home);
    let servers = json!({"notes": server(&notes), "mail": server(&mail), "gone": {"command": "no-such-program"}});
    home.write("mcp.json", json!({"mcpServers": servers}).to_string());
    home.write("sayso.toml", "listen = '127.0.0.1:0'\nhold_for = '0s'\n");
    let plan = run(&home, "setup mcp.json --user ana --dry-run").await.ok();
    plan.shows(&["Reads, which need no approval", "notes.save", "gone is left out"]);
    let mut terminal = home.terminal(&["setup", "mcp.json"]);
    terminal.shows("Sign for these 3, and delegate them to claude-code for").await;
    terminal.press_for("yes\r", "Bearer sayso_agent_").await;
    assert_eq!(terminal.exit_code().await, 0);

    let agent = agent_in(&home.json(&["setup", "mcp.json"]).await);
    assert_eq!(agent.tools().await, ["mail_search", "notes_search", "save"]);
    agent.call("mail_search", json!({})).await.is("allowed");
    agent.call("save", json!({})).await.is("held");
    run(&home, "serve --detach").await.fails(2, "already running");
    run(&home, "serve --stop").await.ok();
    run(&home, "serve --stop").await.fails(1, "is running");

    let mut console = home.terminal(&[]);
    console.shows("● live").await;
    console.press_for("q", "Leave it running?").await;
    console.press_for("\r", "in the background").await;
    assert_eq!(console.exit_code().await, 0);
    run(&home, "status").await.ok();
    run(&home, "service").await.ok().shows(&[home.path().to_str().unwrap(), "serve"]);
}

#[tokio::test]
async fn an_expiring_delegation_is_shown_and_its_agent_is_told_the_remedy() {
    let mock = Mock::start(&["read", "write"]).await;
    let (site, agent) = super::in_front_of(&mock, "").await;
    assert!(!run(&site.admin, "status").await.ok().stdout.contains("expiring"));
    site.clock.advance("450m");
    run(&site.admin, "status").await.shows(&["The delegation of helper expires in"]);
    site.clock.advance("1h");
    let remedy = format!("sayso delegations renew {} --expires 8h", agent.delegation);
    run(&site.admin, "status").await.shows(&["expired", &remedy]);
    assert!(agent.call("read", json!({})).await.text().contains(&remedy));
}

#[tokio::test]
async fn each_clients_settings_are_read_as_that_client_reads_them() {
    let cases = [
        (json!({"a": {"command": "x"}}), "[providers.a]", "[providers.b]"),
        (
            json!({"mcp": {"excluded": ["b"]}, "mcpServers": {"a": {"command": "x", "args": ["$KEY/y"], "excludeTools": ["wipe"], "timeout": 90_000}, "b": {"command": "x"}}}),
            "args = [\"${KEY}/y\"]\ntimeout = \"90s\"\nexclude_tools = [\"wipe\"]",
            "[providers.b]",
        ),
        (
            json!({"projects": {"/p": {"disabledMcpServers": ["b"], "mcpServers": {"a": {"command": "x"}, "b": {"command": "x"}}}}}),
            "[providers.a]",
            "[providers.b]",
        ),
        (
            json!({"inputs": [{"id": "path", "default": "/p"}], "servers": {"a": {"command": "x", "args": ["${input:path}"]}}}),
            "${INPUT_PATH:-/p}",
            "${PATH}",
        ),
        (
            json!({"mcpServers": {"Café": {"command": "x --in 'a b' ~/y"}, "b": {"url": "http://127.0.0.1:1/sse"}}}),
            "[providers.Cafe]\ncommand = \"x\"\nargs = [\"--in\", \"a b\", \"/",
            "[providers.b]",
        ),
        (
            json!({"mcpServers": {"a": {"serverUrl": "http://127.0.0.1:1/mcp", "disabledTools": ["wipe"]}}}),
            "exclude_tools",
            "serverUrl",
        ),
        (
            json!({"context_servers": {"a": {"command": {"path": "x", "args": ["y"]}}}}),
            "command = \"x\"\nargs = [\"y\"]",
            "path =",
        ),
    ];
    for (settings, has, lacks) in cases {
        let home = Home::new();
        home.write("sayso.toml", "");
        home.write("mcp.json", settings.to_string());
        run(&home, "providers import mcp.json").await.ok();
        let config = home.read("sayso.toml");
        assert!(config.contains(has) && !config.contains(lacks), "{config}");
    }
}

#[tokio::test]
async fn an_excluded_tool_is_not_listed_and_slips_are_named_in_plain_words() {
    let mock = Mock::start(&["read", "wipe"]).await;
    let site = Site::start(&(mock.config() + "exclude_tools = ['wipe']")).await;
    assert!(!run(&site.admin, "tools list").await.shows(&["read"]).stdout.contains("wipe"));
    site.configure("[limits]\nconnections = '100'");
    run(&site.admin, "providers refresh")
        .await
        .fails(1, "a whole number, zero or more, without quotes");
    for (file, command) in [
        ("a.cedar", "policy apply"),
        ("a.toml", "capabilities propose"),
        ("a.json", "providers import"),
    ] {
        site.admin.write(file, "```text\n```\n");
        site.configure("");
        let said = run(&site.admin, &format!("{command} {file}")).await.stderr;
        assert!(said.contains("Markdown fence"), "{said}");
    }
}
