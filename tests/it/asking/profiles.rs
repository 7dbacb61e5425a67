//! The profiles, against the servers that they are for.

use std::collections::BTreeMap;

use sayso::api::GrantKind::{Folder, Resource, Sql};
use sayso::model::call::CallStatus;
use sayso::model::effect::EffectState;
use sayso::model::listing::Listing;
use serde_json::{Value, json};
use tokio::process::Command;

use super::remember;
use crate::support::{Agent, Home, Mock, Ran, Site, outside, until};

/// Each tool's effect, and the profile that its draft is from.
async fn adopt(site: &Site, provider: &str) -> BTreeMap<String, (String, Value)> {
    let plan = async || {
        site.admin.sayso(&["capabilities", "adopt", provider, "--dry-run", "--json"]).await
    };
    until("the provider", async || plan().await.code == 0).await;
    let plan = plan().await.json();
    assert_eq!(plan["left_out"], json!([]));
    site.admin
        .sayso(&["capabilities", "adopt", provider, "--digest", plan["digest"].as_str().unwrap()])
        .await
        .ok();
    let text = |it: &Value| it.as_str().unwrap().to_owned();
    let all = plan["capabilities"].as_array().unwrap().iter();
    let all = all.filter(|it| it["pin"]["definition"].get("sayso/kind").is_none());
    all.map(|it| (text(&it["tool"]), (text(&it["effect"]), it["profile"].clone()))).collect()
}

#[tokio::test]
async fn a_tool_that_a_profile_does_not_fit_is_drafted_from_its_hints() {
    let mock = Mock::start(&[]).await;
    let tool = |name: &str, argument: &str| json!({"name": name, "inputSchema": {"type": "object", "properties": {argument: {"type": "string"}}}});
    let known =
        ["read_query", "write_query", "create_table", "list_tables", "append_insight", "vacuum"];
    mock.set_tools(
        known
            .map(|name| tool(name, "query"))
            .into_iter()
            .chain([tool("describe_table", "renamed")])
            .collect(),
    );
    let site = Site::start(&mock.config()).await;
    let table = site.admin.sayso(&["capabilities", "adopt", "mock", "--dry-run"]).await.ok();
    table.shows(&["sqlite, for 5 of 7"]);
    let drafts = adopt(&site, "mock").await;
    assert_eq!(drafts["read_query"], ("read".into(), json!("sqlite")));
    for unfit in ["vacuum", "describe_table"] {
        assert_eq!(drafts[unfit], ("destructive".into(), Value::Null));
    }
}

#[tokio::test]
#[ignore = "needs the catalogs in SAYSO_CATALOGS"]
async fn githubs_profile_binds_to_its_catalogs() {
    let folder = std::path::PathBuf::from(std::env::var_os("SAYSO_CATALOGS").unwrap());
    let catalog: Value =
        serde_json::from_slice(&std::fs::read(folder.join("github/07-v1.10.1.json")).unwrap())
            .unwrap();
    let mock = Mock::start(&[]).await;
    mock.set_tools(catalog["tools"].as_array().unwrap().clone());
    let site = Site::start(&mock.config()).await;
    let drafts = adopt(&site, "mock").await;
    let unprofiled: Vec<_> =
        drafts.iter().filter(|(_, it)| it.0 != "read" && it.1.is_null()).map(|it| it.0).collect();
    assert_eq!(unprofiled, ["discussion_comment_write", "projects_write"]);
    assert_eq!(
        (&*drafts["add_issue_comment"].0, &*drafts["push_files"].0),
        ("write", "destructive")
    );
    let merge = site.admin.sayso(&["capabilities", "show", "mock.merge_pull_request"]).await.ok();
    merge.shows(&["lookups.pull.head.sha"]);
}

fn server(name: &str, program: &str, arguments: &[&str]) -> String {
    format!(
        "[providers.{name}]\ncommand = {}\nargs = {}\n",
        json!(outside(program)),
        json!(arguments)
    )
}

#[tokio::test]
#[ignore = "needs the official servers; run by .ci/suites/servers.sh"]
async fn fetching_a_url_that_nothing_vouches_for_asks() {
    let site = Site::spawn(&server("web", "servers-python/bin/mcp-server-fetch", &[])).await;
    assert_eq!(adopt(&site, "web").await["fetch"], ("read".into(), json!("fetch")));
    let own = site.url().join("healthz").unwrap();
    let agent = site.agent(json!({"purpose": format!("Check {own}")})).await;
    agent.call("fetch", json!({"url": own})).await.is("allowed");
    agent.call("fetch", json!({"url": format!("{own}?key=secret")})).await.is("held");
}

/// A model-written task, unless `SAYSO_CODING_TASK` names a file with another, one call a line.
fn task(root: &str, cart: &str) -> Vec<(String, Value)> {
    if let Some(file) = std::env::var_os("SAYSO_CODING_TASK") {
        let changed = json!(cart.replace("RATE_70 = 70", "RATE_70 = 71"));
        let text = std::fs::read_to_string(file).unwrap().replace("{root}", root);
        let text =
            text.replace("\"{its 150 lines, with one character changed}\"", &changed.to_string());
        let calls = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        return calls
            .map(|it| (it["name"].as_str().unwrap().into(), it["arguments"].clone()))
            .collect();
    }
    let at = |file: &str| format!("{root}/{file}");
    let edit =
        |file, old, new| json!({"path": at(file), "edits": [{"oldText": old, "newText": new}]});
    let mut trial = edit("src/db.py", "app.db", "main.db");
    trial["dryRun"] = true.into();
    let calls = [
        ("git_status", json!({"repo_path": root})),
        ("list_directory", json!({"path": at("src")})),
        ("read_text_file", json!({"path": at("src/cart.py")})),
        ("read_graph", json!({})),
        ("list_tables", json!({})),
        ("describe_table", json!({"table_name": "orders"})),
        ("read_query", json!({"query": "select count(*) from orders"})),
        ("execute_sql", json!({"sql": "select id from users limit 3"})),
        ("git_create_branch", json!({"repo_path": root, "branch_name": "rates"})),
        ("git_checkout", json!({"repo_path": root, "branch_name": "rates"})),
        ("write_file", json!({"path": at("src/cart.py"), "content": cart.replace("= 70", "= 71")})),
        ("edit_file", edit("src/cart.py", "RATE_9 = 9", "RATE_9 = 8")),
        ("create_directory", json!({"path": at("src/tax")})),
        ("write_file", json!({"path": at("src/tax/zones.py"), "content": "ZONES = []\n"})),
        ("edit_file", trial),
        ("edit_file", edit("src/db.py", "app.db", "main.db")),
        ("edit_file", edit("tests/test_cart.py", "== 12", "== 13")),
        ("create_table", json!({"query": "CREATE TABLE zones (name text)"})),
        ("write_query", json!({"query": "INSERT INTO zones VALUES ('north')"})),
        ("execute_sql", json!({"sql": "select max(id) from users"})),
        ("execute_sql", json!({"sql": "update users set zone = 'north'"})),
        ("write_file", json!({"path": at("README.md"), "content": "Rates differ by zone.\n"})),
        ("git_add", json!({"repo_path": root, "files": ["."]})),
        ("git_commit", json!({"repo_path": root, "message": "Set rates by zone"})),
        (
            "create_entities",
            json!({"entities": [{"name": "zones", "entityType": "table", "observations": []}]}),
        ),
        (
            "add_observations",
            json!({"observations": [{"entityName": "zones", "contents": ["has north"]}]}),
        ),
    ];
    calls.map(|(tool, arguments)| (tool.to_owned(), arguments)).into()
}

/// Gives the tools that asked. The person takes a folder below the root, else SQL or the resource.
async fn play(site: &Site, agent: &Agent, root: &str, task: &[(String, Value)]) -> Vec<String> {
    let mut asked = vec![];
    for (tool, arguments) in task {
        let mut reply = agent.call(tool, arguments.clone()).await;
        if reply.status() == "held" {
            asked.push(tool.clone());
            let offers = site.call(&reply.id()).await.grant_offers;
            let is_below = |words: &str| words.contains(&format!("{root}/"));
            let fits = |kind| {
                offers
                    .iter()
                    .any(|it| it.kind == kind && (kind != Folder || is_below(it.words.raw())))
            };
            match [Folder, Sql, Resource].into_iter().find(|kind| fits(*kind)) {
                Some(kind) => {
                    drop(remember(site, &reply.id(), &["--grant", kind.as_str()]).await.ok())
                }
                None => drop(site.admin.approve(&reply.id()).await.unwrap()),
            }
            reply = agent.call(tool, arguments.clone()).await;
        }
        let effect = site.call(&reply.is("allowed").id()).await.call.effect_state();
        assert!(
            !matches!(effect, Some(EffectState::Mismatch | EffectState::Unreadable)),
            "{tool}: {effect:?}"
        );
    }
    asked
}

#[tokio::test]
#[ignore = "needs the official servers; run by .ci/suites/servers.sh"]
async fn a_coding_task_asks_rarely() {
    let (work, data) = (Home::new(), Home::new());
    let root = work.path().to_str().unwrap();
    let rates: String = (1..=148).map(|n| format!("RATE_{n} = {n}\n")).collect();
    let cart = format!("def total(items):\n    return sum(items)\n{rates}");
    for folder in ["src", "tests"] {
        std::fs::create_dir(work.path().join(folder)).unwrap();
    }
    work.write("src/cart.py", &cart);
    work.write("src/db.py", "connect('app.db')\n");
    work.write("tests/test_cart.py", "assert total([12]) == 12\n");
    let init = "git init -q && git config user.name A && git config user.email a@example.com \
        && git add . && git commit -qm Start";
    Ran::of(Command::new("sh").args(["-c", init]).current_dir(root)).await.ok();

    let mock = Mock::start(&[]).await;
    let schema = json!({"type": "object", "properties": {"sql": {"type": "string"}}});
    mock.set_tools(vec![json!({"name": "execute_sql", "inputSchema": schema})]);
    let script = |name| {
        outside(&format!("servers-node/node_modules/@modelcontextprotocol/{name}/dist/index.js"))
    };
    let in_data = |file| data.path().join(file).to_str().unwrap().to_owned();
    let config = [
        server("files", "node22/bin/node", &[script("server-filesystem").to_str().unwrap(), root]),
        server("memory", "node22/bin/node", &[script("server-memory").to_str().unwrap()]),
        format!("env.MEMORY_FILE_PATH = {}\n", json!(in_data("memory.json"))),
        server("git", "servers-python/bin/mcp-server-git", &[]),
        server("db", "servers-sqlite/bin/mcp-server-sqlite", &["--db-path", &in_data("app.db")]),
        mock.config(),
    ];
    let site = Site::spawn(&config.concat()).await;
    for provider in ["files", "memory", "git", "db"] {
        assert!(
            adopt(&site, provider).await.values().all(|(_, profile)| profile.is_string()),
            "{provider}"
        );
    }
    adopt(&site, "mock").await;

    let (agent, task) = (site.agent(json!({})).await, task(root, &cart));
    let first = play(&site, &agent, root, &task).await;
    println!("{} calls asked {} times: {first:?}", task.len(), first.len());
    assert!(first.len() <= 12, "{first:?}");
    assert!(work.read("src/cart.py").contains("RATE_70 = 71"));
    assert_eq!(
        play(&site, &agent, root, &task).await,
        ["create_table", "write_query", "execute_sql"]
    );
    for secret in [".env", "src/.env"] {
        agent
            .call("write_file", json!({"path": format!("{root}/{secret}"), "content": "KEY=1"}))
            .await
            .is("held");
    }
    let moved = json!({"source": format!("{root}/src/db.py"), "destination": format!("{root}/src/store.py")});
    assert_eq!(agent.call("move_file", moved).await.is("allowed").decision()["effect"], "verified");
    assert_eq!(site.admin.client.incidents(&Listing::default()).await.unwrap().items, []);
}
