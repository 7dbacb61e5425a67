//! Tenants share nothing by default, and nobody is shown what is not theirs.

use std::collections::BTreeSet;
use std::future::ready;

use serde_json::{Value, json};

use super::run;
use super::till::{Counter, RESOURCE, Till, failure, refund_contract};
use crate::operations::at;
use crate::support::{Agent, BINARY, Mock, Site, contract, refund, rpc_error, text_result, until};

const KEY: &str = "sk_live_4eC39HqLyjWDarjtT1zdp7dc";

#[tokio::test]
async fn a_tenants_delegation_covers_only_what_has_a_boundary_unless_it_is_named() {
    let counter = Counter::start().await;
    counter.admit(&contract("get_order", "read")).await;
    counter.admit(&(contract("find_order", "read") + "tenant_boundary = \"none\"\n")).await;
    let ran = run(&counter.admin, "delegations add --agent bot --tenant acme --expires 1h --json")
        .await
        .ok();
    assert!(ran.stderr.contains("no tenant boundary: mock.get_order"), "{}", ran.stderr);
    assert_eq!(ran.json()["capabilities"], json!(["mock.find_order", "mock.refund"]));

    let bot = counter.agent(json!({"tenant": "acme"})).await;
    assert_eq!(bot.call("get_order", json!({"order_id": "#G1"})).await.error_code(), Some(-32602));
    assert!(counter.till.mock.calls("get_order").is_empty());
    for terms in [json!({"tenant": "acme", "capabilities": ["mock.get_order"]}), json!({})] {
        assert!(counter.agent(terms).await.tools().await.contains(&"get_order".to_owned()));
    }
}

async fn tenants<const N: usize>(site: &Site, names: [&str; N]) -> Vec<Agent> {
    site.admit(&(contract("page", "read") + "tenant_boundary = \"none\"\n")).await;
    let agents = names.map(|tenant| site.agent(json!({"tenant": tenant})));
    futures_util::future::join_all(agents).await
}

/// Which session each of the mock's calls came in.
fn sessions(mock: &Mock) -> Vec<String> {
    let calls = mock.received().into_iter();
    calls.map(|call| call.headers["mcp-session-id"].to_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn each_tenant_has_a_session_of_its_own_unless_the_provider_is_shared() {
    for (setting, distinct) in
        [("", 2), ("session = \"delegation\"", 3), ("session = \"shared\"", 1)]
    {
        let mock = Mock::start(&["page"]).await;
        mock.set_sessions(true);
        let site = Site::start(&(mock.config() + setting)).await;
        let agents = tenants(&site, ["acme", "globex", "acme"]).await;
        for agent in agents.iter().chain(&agents) {
            agent.call("page", at("a")).await.is("allowed");
        }
        let seen = sessions(&mock);
        assert_eq!(seen[..3], seen[3..], "{setting}");
        assert_eq!(seen.iter().collect::<BTreeSet<_>>().len(), distinct, "{setting}");
        assert_eq!(seen[0] == seen[1], distinct == 1, "{setting}");
    }
}

#[tokio::test]
async fn a_new_session_is_compared_before_it_serves() {
    let mock = Mock::start(&["page"]).await;
    mock.set_sessions(true);
    let site = Site::start(&(mock.config() + "recheck = \"1h\"")).await;
    let agents = tenants(&site, ["acme"]).await;
    mock.edit_tool("page", |tool| tool["description"] = "Now does more.".into());
    agents[0].call("page", at("a")).await.is("denied");
    assert!(mock.received().is_empty());
}

#[tokio::test]
async fn tenants_processes_start_on_demand_are_bounded_and_end_when_idle() {
    let mock = Mock::start(&["page"]).await;
    let provider = "[providers.mock]\ncommand = \"sh\"\nargs = [\"relay.sh\"]\n";
    let mut site = Site::init(&format!("[limits]\nsessions_per_provider = 2\n{provider}")).await;
    let connect = shell_words::join([BINARY, "connect", "--url", &mock.base]);
    site.admin.write("relay.sh", format!("echo $$ >>pids\nSAYSO_TOKEN=none exec {connect}\n"));
    site.serve().await;
    let pids = site.admin.path().join("pids");
    let alive = || {
        let started = std::fs::read_to_string(&pids).unwrap();
        let pids = started.lines().map(|pid| nix::unistd::Pid::from_raw(pid.parse().unwrap()));
        pids.map(|pid| nix::sys::signal::kill(pid, None).is_ok()).collect::<Vec<_>>()
    };
    let agents = tenants(&site, ["a", "b", "c"]).await;
    assert_eq!(alive(), [true]);
    for agent in &agents {
        agent.call("page", at("a")).await.is("allowed");
    }
    until("the oldest to end", async || alive() == [true, false, true, true]).await;

    site.configure(&format!("{provider}session_idle = \"1s\"\n"));
    site.admin.client.refresh_providers().await.unwrap();
    agents[0].call("page", at("a")).await.is("allowed");
    until("all but the first to end", async || alive().into_iter().filter(|it| *it).count() == 1)
        .await;
}

#[tokio::test]
async fn a_key_that_a_provider_echoes_is_masked_everywhere() {
    let till = Till::start().await;
    let config = format!("{}headers.Authorization = \"Bearer {KEY}\"\n", till.mock.config());
    let counter = Counter::of(Site::spawn(&config).await, till, &[RESOURCE]).await;
    counter.admit(&contract("find_order", "read")).await;
    let (mock, bot) =
        (&counter.till.mock, counter.agent(json!({"tenant": "acme", "capabilities": ["*"]})).await);
    mock.set_progress_message(&format!("calling with {KEY}"));
    let mut error = rpc_error(-32603, 200);
    error["mock"]["error"]["message"] = KEY.into();
    let structured = json!({"content": [], "structuredContent": {KEY: [format!("Bearer {KEY}")]}});

    let mut seen = Vec::<Value>::new();
    for answer in [text_result(&format!("used {KEY}")), structured, failure(KEY), error] {
        for tool in ["find_order", "get_order"] {
            let answer = answer.clone();
            mock.on(tool, move |_| ready(answer.clone()));
        }
        let call = json!({"name": "find_order", "arguments": {}, "_meta": {"progressToken": 1}});
        for reply in
            [bot.request("tools/call", call).await, bot.call("refund", refund("#A1", 1)).await]
        {
            seen.push(counter.admin.json(&["calls", "show", reply.id().as_str()]).await);
            seen.extend(reply.notices.into_iter().chain([reply.message]));
        }
    }
    let export = run(&counter.admin, "audit export --payloads --out -").await.ok().stdout;
    let all = format!("{}{export}{}", json!(seen), counter.log());
    assert!(all.contains("used ***") && all.contains("calling with ***"));
    assert!(!all.contains(KEY), "{all}");
}

#[tokio::test]
async fn a_search_matches_only_what_the_searcher_may_see() {
    let till = Till::start().await;
    let site = Site::start(&till.mock.config()).await;
    site.admit(&refund_contract(&[RESOURCE])).await;
    let (bot, rita) = (
        site.agent(json!({"tenant": "acme"})).await,
        site.person("rita", &["reviewer"], &[]).await,
    );
    bot.call("refund", refund("#A1", 1)).await.is("held");
    till.mock.on("get_order", |_| ready(failure("Priya's card is blocked")));
    bot.call("refund", refund("#A2", 1)).await.is("denied");

    let stored: Value = serde_json::from_str(
        &site.database.query("SELECT body FROM calls WHERE state = 'held'").await[0],
    )
    .unwrap();
    let found = async |home, word: &str| {
        let calls = run(home, &format!("calls list --search {word} --json")).await.ok().json();
        calls.as_array().unwrap().len()
    };
    assert_eq!((found(&rita, "#A2").await, found(&site.admin, "Priya").await), (1, 1));
    assert_eq!(found(&rita, "Priya").await, 0);
    let digest = stored["repeat"]["arguments"].as_str().unwrap();
    assert_eq!((found(&rita, digest).await, found(&site.admin, digest).await), (0, 0));
}

#[tokio::test]
async fn a_stop_catches_a_name_however_it_is_spelt() {
    let counter = Counter::start().await;
    let bot = counter
        .agent(json!({"agent": "Bot", "user": "Ben", "tenant": "acme", "limit": "1 USD"}))
        .await;
    for scope in ["--user ben", "--user BEN", "--agent bot", "--tenant ACME"] {
        let stop =
            run(&counter.admin, &format!("stop {scope} --reason drill --json")).await.ok().json();
        bot.call("refund", refund("#A1", 1)).await.denied("stopped");
        run(&counter.admin, &format!("stops lift {} --reason over", stop["id"].as_str().unwrap()))
            .await
            .ok();
    }
    bot.call("refund", refund("#A1", 1)).await.is("allowed");
}
