//! Metrics, logs and the graceful stop.

use std::fs::File;

use sayso::model::call::CallState;
use serde_json::{Value, json};
use tokio::process::Command;

use super::{ALLOW_ALL, at, metric, scene, stall_writes};
use crate::support::{Mock, Ran, Site, contract, eventually, outside, until};

/// A server that has allowed two reads and a write, held two writes, and denied two calls.
async fn busy_site() -> (Mock, Site) {
    let mock = Mock::start(&["read", "write"]).await;
    let site = Site::start(&mock.config()).await;
    site.admit(&contract("read", "read")).await;
    site.admit(&contract("write", "write")).await;
    let agent = site
        .agent(json!({"tenant": "private-tenant", "agent": "private-agent", "capabilities": ["*"]}))
        .await;
    for path in ["private-a", "private-b"] {
        agent.call("read", at(path)).await.is("allowed");
        agent.call("write", at(path)).await.is("held");
    }
    site.admin.approve(&site.held_call().await.id).await.unwrap();
    agent.call("write", at("private-a")).await.is("allowed");
    agent.call("read", json!({"path": 1})).await.denied("invalid-arguments");
    assert_eq!(agent.call("private-tool", json!({})).await.error_code(), Some(-32602));
    (mock, site)
}

#[tokio::test]
async fn metrics_count_what_happened_and_name_nobody() {
    let (mock, site) = busy_site().await;
    for (series, value) in [
        (r#"sayso_decisions_total{outcome="allowed"}"#, 3.0),
        (r#"sayso_decisions_total{outcome="held"}"#, 2.0),
        (r#"sayso_decisions_total{outcome="denied"}"#, 2.0),
        (r#"sayso_decisions_total{outcome="unknown"}"#, 0.0),
        (r#"sayso_denials_total{reason="unknown-tool"}"#, 1.0),
        (r#"sayso_effects_total{state="no-verifier"}"#, 1.0),
        (r#"sayso_queue_depth{queue="hold"}"#, 1.0),
        (r#"sayso_queue_depth{queue="drift"}"#, 0.0),
        (r#"sayso_provider_up{provider="mock"}"#, 1.0),
        ("sayso_store_up", 1.0),
    ] {
        assert_eq!(metric(&site, series).await, value, "{series}");
    }
    assert!(metric(&site, "sayso_gate_duration_seconds_count").await >= 7.0);
    assert!(metric(&site, "sayso_commit_duration_seconds_sum").await > 0.0);
    assert!(!site.get("metrics").await.unwrap().text().await.unwrap().contains("private"));

    site.clock.advance("30m");
    let age = metric(&site, r#"sayso_queue_oldest_age_seconds{queue="hold"}"#).await;
    assert!((1799.0..3000.0).contains(&age), "{age}");
    mock.set_down(true);
    site.admin.client.refresh_providers().await.unwrap();
    assert_eq!(metric(&site, r#"sayso_provider_up{provider="mock"}"#).await, 0.0);
}

#[tokio::test]
#[ignore = "needs promtool: .ci/suites/postgres.sh"]
async fn promtool_accepts_the_metrics_and_the_documented_alerts() {
    let (_mock, site) = busy_site().await;
    let promtool = || Command::new(outside("promtool/usr/bin/promtool"));
    let text = site.get("metrics").await.unwrap().text().await.unwrap();
    let scraped = File::open(site.admin.write("metrics.txt", &text)).unwrap();
    Ran::of(promtool().args(["check", "metrics"]).stdin(scraped)).await.ok();

    let manual = include_str!("../../../docs/operations.md");
    let rules = manual.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    let file = site.admin.write("alerts.yml", rules);
    Ran::of(promtool().args(["check", "rules"]).arg(file)).await.ok();
    for name in regex::Regex::new("sayso_[a-z_]+").unwrap().find_iter(manual) {
        assert!(text.contains(name.as_str()), "{} is not served", name.as_str());
    }
}

#[tokio::test]
async fn json_logs_name_each_call_and_its_trace_and_hold_no_argument_or_token() {
    let (_mock, mut site, agent) = scene("").await;
    site.stop().await;
    std::fs::remove_file(site.admin.path().join("server.url")).unwrap();
    let log = File::create(site.admin.path().join("json.log")).unwrap();
    let mut serve = site.admin.command(&["serve", "--json"]);
    let serve = serve.env("SAYSO_LOG", "sayso=debug").stdout(std::process::Stdio::null());
    let _server = serve.stderr(log).spawn().unwrap();
    until("the server", async || site.admin.path().join("server.url").exists()).await;
    let mut agent = agent;
    agent.url = site.url();

    let trace = "4bf92f3577b34da6a3ce929d0e0e4736";
    let meta = json!({"traceparent": format!("00-{trace}-00f067aa0ba902b7-01")});
    let traced = json!({"name": "write", "arguments": at("private"), "_meta": meta});
    let held = agent.request("tools/call", traced).await.is("held").id();
    let read = agent.call("read", at("private")).await.is("allowed").id();
    agent.call("a\nb\u{1b}[2J", at("private")).await;

    let log = site.admin.read("json.log");
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let about = |id: &str| lines.iter().find(|line| line["fields"]["call"] == id).unwrap();
    let (held, read) = (about(held.as_str()), about(read.as_str()));
    assert_eq!((&held["level"], &read["level"]), (&json!("INFO"), &json!("DEBUG")));
    assert_eq!(held["fields"]["outcome"], "held");
    assert_eq!(held["fields"]["trace"], trace);
    assert!(log.contains(r"a\\nb\\u{1b}[2J"), "{log}");
    assert!(!log.contains("private") && !log.contains(&agent.token), "{log}");
}

#[tokio::test]
async fn a_stop_lets_a_running_call_finish_and_tells_a_waiting_one_to_come_back() {
    let (mock, mut site, agent) = scene("hold_for = \"5m\"").await;
    let waiting = agent.call_in_background("write", at("waits"));
    let held = site.held_call().await.id;
    site.apply_policy(
        &ALLOW_ALL.replace(
            ';',
            r#" when { context.arguments.path == "runs" || context.approvals > 0 };"#,
        ),
    )
    .await;
    let gate = stall_writes(&mock);
    let running = agent.call_in_background("write", at("runs"));
    eventually("the write to be sent", async || mock.calls("write").pop()).await;

    let finish = async {
        assert_eq!(waiting.await.unwrap().is("held").id(), held);
        gate.add_permits(1);
        running.await.unwrap().is("allowed")
    };
    let ((), reply) = tokio::join!(site.stop(), finish);
    assert_eq!(reply.text(), "written");
    site.serve().await;
    assert_eq!(site.call(&reply.id()).await.call.state, CallState::Succeeded);
    assert_eq!(site.call(&held).await.call.state, CallState::Held);
}
