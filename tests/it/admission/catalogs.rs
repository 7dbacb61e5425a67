//! Adopting the catalogs of real servers, read from the folder that `SAYSO_CATALOGS` names.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{ask, column, confirm_batch, run, text};
use crate::support::{Agent, Mock, Site};

fn folder() -> PathBuf {
    std::env::var_os("SAYSO_CATALOGS").expect("run this test from .ci/suites").into()
}

fn tools_in(file: &str) -> Vec<Value> {
    let mut catalog: Value =
        serde_json::from_slice(&std::fs::read(folder().join(file)).unwrap()).unwrap();
    serde_json::from_value(catalog["tools"].take()).unwrap()
}

async fn serving(file: &str) -> Mock {
    let mock = Mock::start(&[]).await;
    mock.set_tools(tools_in(file));
    mock
}

#[tokio::test]
#[ignore = "needs the catalogs in SAYSO_CATALOGS"]
async fn githubs_tools_take_five_commands() {
    let mock = serving("github/07-v1.10.1.json").await;
    // The first and the third: `init` and `serve`.
    let mut site = Site::init("").await;
    let settings = json!({"mcpServers": {"github": {"url": format!("{}/mcp", mock.base)}}});
    site.admin.write("mcp.json", settings.to_string());
    run(&site.admin, "providers import mcp.json").await.ok();
    site.serve().await;
    let mut terminal = site.admin.terminal(&["capabilities", "adopt", "github"]);
    terminal.shows("Sign for these 117?").await;
    terminal.press("yes\r");
    assert_eq!(terminal.exit_code().await, 0);
    let add = "delegations add --agent cursor --expires 8h --print-config cursor";
    let settings = run(&site.admin, add).await.ok().json();

    let bearer = text(&settings["mcpServers"]["sayso"]["headers"]["Authorization"]);
    let agent =
        Agent::new(&site.url(), bearer.strip_prefix("Bearer ").unwrap(), "-".parse().unwrap());
    let listed = agent.request("tools/list", json!({})).await;
    let mut served = tools_in("github/07-v1.10.1.json");
    served.sort_by_key(|tool| text(&tool["name"]).to_owned());
    assert_eq!(listed.result()["tools"], json!(served));
    agent.call("get_me", json!({})).await.is("allowed");
    let branch = json!({"owner": "acme", "repo": "app", "branch": "fix"});
    agent.call("create_branch", branch).await.is("held");
    assert_eq!(mock.received().len(), 1);
}

#[tokio::test]
#[ignore = "needs the catalogs in SAYSO_CATALOGS"]
async fn a_template_binds_just_the_github_tools_that_name_a_repository() {
    let mock = serving("github/07-v1.10.1.json").await;
    let site = Site::start(&mock.config()).await;
    site.admin.write("t.toml", "[resource]\nid = \"arguments.owner + '/' + arguments.repo\"");
    let adopted = confirm_batch(&site.admin, "capabilities adopt mock --template t.toml").await;
    let tools = tools_in("github/07-v1.10.1.json");
    let takes = |tool: &Value, name| tool["inputSchema"]["properties"].get(name).is_some();
    let fitting = tools.iter().filter(|tool| takes(tool, "owner") && takes(tool, "repo"));
    let mut fitting: Vec<_> = fitting.map(|tool| text(&tool["name"])).collect();
    fitting.sort_unstable();
    assert_eq!(column(&adopted["capabilities"], "tool"), fitting);
    assert_eq!(column(&adopted["left_out"], "cause"), vec!["unbound"; tools.len() - fitting.len()]);
}

#[tokio::test]
#[ignore = "needs the catalogs in SAYSO_CATALOGS"]
async fn of_every_catalog_only_invalid_tools_are_left_out() {
    let mock = Mock::start(&[]).await;
    let site = Site::start(&mock.config()).await;
    let mut invalid = 0;
    for entry in walkdir::WalkDir::new(folder()).into_iter().map(Result::unwrap) {
        if entry.path().extension().is_none_or(|it| it != "json") {
            continue;
        }
        let tools = tools_in(entry.relative_path().to_str().unwrap());
        let untyped = tools.iter().filter(|tool| tool["inputSchema"]["type"] != "object").count();
        mock.set_tools(tools);
        let plan = ask(&site.admin, "capabilities adopt mock --dry-run").await;
        let left_out = &plan["left_out"];
        assert_eq!(column(left_out, "cause"), vec!["invalid"; untyped], "{entry:?}: {left_out:#}");
        invalid += untyped;
    }
    assert!(invalid > 0);
}
