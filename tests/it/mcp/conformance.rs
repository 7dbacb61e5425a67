//! The official conformance scenarios, against a real `sayso serve` with a fixture behind it.
//!
//! `tests/conformance` has the fixture's tools, and the failures that are expected, with reasons.

use std::path::{Path, PathBuf};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use axum::{Router, routing};
use sayso::model::listing::Listing;
use sayso::model::time::{Clock, SystemClock};
use sayso::net::http_client;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::process::Command;
use tokio_util::task::AbortOnDropHandle;

use crate::support::{Agent, Mock, PATIENCE, Site, contract, outside, text_result, tool};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fixture {
    name: String,
    input_schema: Option<Value>,
    /// A write is held, which is how a call becomes a task.
    #[serde(default)]
    held: bool,
    result: Value,
}

fn own_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/conformance").join(name)
}

async fn serve() -> (Mock, Site) {
    let fixtures = std::fs::read(own_file("tools.json")).unwrap();
    let fixtures: Vec<Fixture> = serde_json::from_slice(&fixtures).unwrap();
    let mock = Mock::start(&[]).await;
    let definition = |fixture: &Fixture| {
        let mut definition = tool(&fixture.name);
        if let Some(schema) = &fixture.input_schema {
            definition["inputSchema"] = schema.clone();
        }
        definition
    };
    mock.set_tools(fixtures.iter().map(definition).collect());
    let offerings: Value =
        serde_json::from_slice(&std::fs::read(own_file("offerings.json")).unwrap()).unwrap();
    mock.set_offerings(offerings.clone());
    let site = Site::spawn(&format!("hold_for = \"25s\"\n{}", mock.config())).await;
    for Fixture { name, held, result, .. } in fixtures {
        site.admit(&contract(&name, if held { "write" } else { "read" })).await;
        mock.on(&name, move |_| std::future::ready(result.clone()));
    }
    for (list, field, key) in [
        ("resources", "uri", "uri"),
        ("resourceTemplates", "uriTemplate", "uri"),
        ("prompts", "name", "prompt"),
    ] {
        for (number, entry) in offerings[list].as_array().unwrap().iter().enumerate() {
            site.admit(&format!(
                "id = '{list}{number}'\nprovider = 'mock'\neffect = 'read'\n{key} = {}",
                entry[field]
            ))
            .await;
        }
    }
    for (name, result) in offerings["results"].as_object().unwrap().clone() {
        mock.on(&name, move |_| std::future::ready(result.clone()));
    }
    mock.on("greet", |arguments| async move {
        text_result(&format!("Hello, {}!", arguments["name"].as_str().unwrap_or_default()))
    });
    (mock, site)
}

/// Approves each held call after as many `seconds` as it names, where the scenarios expect a sleep.
async fn approve_in_time(site: &Site) -> std::convert::Infallible {
    loop {
        for call in site.admin.client.approvals(&Listing::default()).await.unwrap().items {
            let arguments = site.call(&call.id).await.arguments.unwrap();
            let seconds = arguments["seconds"].as_i64().unwrap_or(0);
            if SystemClock.now().since(call.created_at).millis() >= seconds * 1000 {
                // The scenario may have cancelled it meanwhile.
                let _ = site.admin.approve(&call.id).await;
            }
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// The suite cannot send a token, so this adds one. All else, `Host` included, goes on as it came.
async fn with_token(agent: &Agent) -> (String, AbortOnDropHandle<()>) {
    let (url, token) = (agent.url.join("mcp").unwrap(), agent.token.clone());
    let http = http_client(&url).unwrap();
    let forward = move |request: Request| async move {
        let (parts, body) = request.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
        let request = http.request(parts.method, url).headers(parts.headers).bearer_auth(token);
        let answer = request.body(body).send().await.unwrap();
        Response::<reqwest::Body>::from(answer).map(Body::new)
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}/mcp", listener.local_addr().unwrap());
    let router = Router::new().route("/mcp", routing::any(forward));
    let serving = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
    (address, AbortOnDropHandle::new(serving))
}

/// Fails on any other failure than those in the file, and on one of those that now passes.
async fn conforms(expected_failures: &str, selections: &[&[&str]]) {
    let expected = own_file(expected_failures);
    for line in std::fs::read_to_string(&expected).unwrap().lines() {
        assert!(!line.starts_with("  - ") || line.contains(" # "), "no reason for {line}");
    }
    let (_mock, site) = serve().await;
    let (url, _proxy) = with_token(&site.agent(json!({})).await).await;
    let mut passed = true;
    for selection in selections {
        let mut suite = Command::new(outside("node22/bin/node"));
        suite
            .arg(outside("conformance/node_modules/.bin/conformance"))
            .args(["server", "--url", &url, "--expected-failures"])
            .arg(&expected)
            .args(*selection)
            .current_dir(site.admin.path())
            .kill_on_drop(true);
        let status = tokio::select! {
            status = tokio::time::timeout(PATIENCE * 10, suite.status()) => status.unwrap().unwrap(),
            never = approve_in_time(&site) => match never {},
        };
        passed &= status.success();
    }
    assert!(passed, "the suite's report is above");
}

#[tokio::test]
#[ignore = "needs the suite that .ci/suites/conformance.sh installs"]
async fn in_the_handshake_era() {
    conforms("2025-11-25.yml", &[&["--suite", "all", "--spec-version", "2025-11-25"]]).await;
}

#[tokio::test]
#[ignore = "needs the suite that .ci/suites/conformance.sh installs"]
async fn in_the_stateless_era() {
    conforms("2026-07-28.yml", &[&["--suite", "all", "--spec-version", "2026-07-28"]]).await;
}

#[tokio::test]
#[ignore = "needs the suite that .ci/suites/conformance.sh installs"]
async fn with_the_tasks_extension() {
    let scenarios = [
        "tasks-lifecycle",
        "tasks-capability-negotiation",
        "tasks-wire-fields",
        "tasks-request-state-removal",
        "tasks-mrtr-input",
        "tasks-request-headers",
        "tasks-dispatch-and-envelope",
        "tasks-status-notifications",
        "tasks-required-task-error",
        "tasks-mrtr-composition",
    ];
    let selections = scenarios.map(|scenario| ["--scenario", scenario]);
    conforms("tasks.yml", &selections.each_ref().map(|selection| &selection[..])).await;
}
