//! Logging in to a provider, against an authorization server whose refresh tokens work once.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Form, Json, Router, routing};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use sayso::net::http_client;
use serde_json::{Value, json};
use sha2::Digest;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use url::Url;

use super::{run, state_of};
use crate::support::{Agent, Database, Home, Mock, Site, contract, until};

type Fields = HashMap<String, String>;
type Shared = Arc<Mutex<Issuer>>;

#[derive(Default)]
struct Issuer {
    account: &'static str,
    asked: Fields,
    /// Only the newest tokens work.
    issued: usize,
    is_expired: bool,
    is_revoked: bool,
}

fn base(headers: &HeaderMap) -> String {
    format!("http://{}", headers["host"].to_str().unwrap())
}

async fn token(
    State(issuer): State<Shared>,
    headers: HeaderMap,
    Form(form): Form<Fields>,
) -> Response {
    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    let mut issuer = issuer.lock().unwrap();
    assert_eq!((&*form["client_id"], &form["resource"]), ("made-up", &(base(&headers) + "/mcp")));
    issuer.is_revoked = match form.get("code_verifier") {
        Some(verifier) => {
            BASE64.encode(sha2::Sha256::digest(verifier)) != issuer.asked["code_challenge"]
        }
        None => issuer.is_revoked || form["refresh_token"] != format!("REFRESH-{}", issuer.issued),
    };
    if issuer.is_revoked {
        return (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_grant"}))).into_response();
    }
    (issuer.issued, issuer.is_expired) = (issuer.issued + 1, false);
    Json(json!({
        "token_type": "Bearer",
        "access_token": format!("ACCESS-{}", issuer.issued),
        "refresh_token": format!("REFRESH-{}", issuer.issued),
        "expires_in": 3600,
        "id_token": format!("e30.{}.", BASE64.encode(json!({"sub": issuer.account}).to_string())),
    }))
    .into_response()
}

async fn protected() -> (Mock, Shared) {
    let issuer = Shared::new(Mutex::new(Issuer { account: "ana", ..Issuer::default() }));
    let resource = async |headers: HeaderMap| {
        Json(
            json!({"resource": base(&headers) + "/mcp", "authorization_servers": [base(&headers) + "/as"]}),
        )
    };
    let metadata = async |headers: HeaderMap| {
        let at = |path| base(&headers) + path;
        Json(json!({
            "issuer": at("/as"),
            "authorization_endpoint": at("/authorize"),
            "token_endpoint": at("/token"),
            "registration_endpoint": at("/register"),
            "code_challenge_methods_supported": ["S256"],
        }))
    };
    let authorize = async |State(issuer): State<Shared>, Query(asked): Query<Fields>| {
        let back = format!("{}?code=c&state={}", asked["redirect_uri"], asked["state"]);
        issuer.lock().unwrap().asked = asked;
        Redirect::to(&back)
    };
    let routes = Router::new()
        .route("/about", routing::get(resource))
        .route("/as/.well-known/openid-configuration", routing::get(metadata))
        .route("/register", routing::post(async || Json(json!({"client_id": "made-up"}))))
        .route("/authorize", routing::get(authorize))
        .route("/token", routing::post(token));
    let mock = Mock::start_beside(&["read"], routes.with_state(issuer.clone())).await;
    let known = issuer.clone();
    mock.intercept(move |headers, _| {
        let issuer = known.lock().unwrap();
        let is_good = headers
            .get("authorization")
            .is_some_and(|it| *it == format!("Bearer ACCESS-{}", issuer.issued));
        let challenge =
            format!("Bearer resource_metadata=\"{}/about\", scope=\"notes\"", base(headers));
        (!is_good || issuer.is_expired)
            .then(|| (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response())
    });
    (mock, issuer)
}

/// Where a page sends the browser, if anywhere.
async fn visit(url: &str) -> String {
    let response = http_client(&url.parse().unwrap()).unwrap().get(url).send().await.unwrap();
    response.headers().get("location").map_or("", |it| it.to_str().unwrap()).to_owned()
}

/// Runs `providers login`. `browse` is given the link, and may give an address to paste.
pub async fn log_in(home: &Home, browse: impl AsyncFnOnce(Url) -> Option<String>) -> bool {
    let mut command = home.command(&["providers", "login", "mock"]);
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut lines, mut said) =
        (BufReader::new(child.stderr.take().unwrap()).lines(), String::new());
    while !said.starts_with("http") {
        said = lines.next_line().await.unwrap().unwrap_or_else(|| panic!("no link after {said}"));
    }
    if let Some(address) = browse(said.parse().unwrap()).await {
        child.stdin.take().unwrap().write_all(format!("{address}\n").as_bytes()).await.unwrap();
    }
    while let Some(line) = lines.next_line().await.unwrap() {
        println!("{line}");
    }
    child.wait().await.unwrap().success()
}

async fn by_loopback(link: Url) -> Option<String> {
    visit(&visit(link.as_str()).await).await;
    None
}

async fn reader(site: &Site) -> Agent {
    assert!(log_in(&site.admin, by_loopback).await);
    site.admit(&contract("read", "read")).await;
    site.agent(json!({})).await
}

async fn reads(agent: &Agent) -> bool {
    !agent.call("read", json!({})).await.is_error()
}

async fn provider(site: &Site) -> Value {
    site.admin.json(&["providers", "list"]).await[0]["state"].take()
}

#[tokio::test]
async fn a_login_is_renewed_outlasts_restarts_and_keys_and_pages_when_it_lapses() {
    let (mock, issuer) = protected().await;
    let mut site = Site::start(&mock.config()).await;
    run(&site.admin, "providers list").await.shows(&["needs-login", "sayso providers login mock"]);
    run(&site.admin, "capabilities adopt mock --dry-run").await.fails(1, "providers login mock");
    let rita = site.person("rita", &["reviewer"], &[]).await;
    run(&rita, "providers login mock").await.fails(1, "operator");
    assert!(
        !log_in(&site.admin, async |_| Some("http://127.0.0.1/callback?code=c&state=other".into()))
            .await
    );
    let agent = reader(&site).await;
    assert_eq!(issuer.lock().unwrap().asked["scope"], "notes");

    site.clock.advance("50m");
    let echoed = agent.call("read", json!({"path": "ACCESS-2"})).await.is("allowed");
    assert!(!echoed.text().contains("ACCESS") && issuer.lock().unwrap().issued == 2);
    run(&site.admin, "keys rotate-registry").await.ok();
    site.restart().await;
    issuer.lock().unwrap().is_expired = true;
    assert!(reads(&agent).await);
    let stored =
        [site.database.query("SELECT body FROM settings").await, site.database.ledger().await];
    assert!(["ACCESS", "REFRESH"].iter().all(|it| !stored.concat().concat().contains(it)));

    {
        let mut issuer = issuer.lock().unwrap();
        (issuer.is_expired, issuer.is_revoked) = (true, true);
    }
    assert!(!reads(&agent).await);
    let incidents = async || site.admin.json(&["incidents", "list"]).await;
    until("the page", async || incidents().await[0]["kind"] == "needs-login").await;
    assert!(log_in(&site.admin, async |link: Url| Some(visit(link.as_str()).await)).await);
    assert!(reads(&agent).await && incidents().await == json!([]));

    issuer.lock().unwrap().account = "eve";
    assert!(log_in(&site.admin, by_loopback).await);
    assert_eq!(
        (reads(&agent).await, state_of(&site, "mock.read").await),
        (false, json!("suspended"))
    );
    run(&site.admin, "providers logout mock").await.ok();
    assert_eq!(provider(&site).await, "needs-login");
    run(&site.admin, "audit list --kind provider.logged-in").await.shows(&["as eve at"]);
    run(&site.admin, "audit verify").await.ok();
}

#[tokio::test]
async fn the_console_logs_in() {
    let (mock, _issuer) = protected().await;
    let site = Site::spawn(&mock.config()).await;
    let console = site.admin.terminal(&["--open", "providers"]);
    console.shows("needs login").await;
    console.shows("L log").await;
    let screen = console.press_for("L", "Log in to mock?").await;
    let link = screen.split_whitespace().find(|it| it.starts_with("http://")).unwrap();
    by_loopback(visit(link).await.parse().unwrap()).await;
    until("the login", async || {
        console.press("\x13");
        tokio::time::sleep(std::time::Duration::from_millis(700)).await;
        provider(&site).await == "up"
    })
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: .ci/suites/postgres.sh"]
async fn two_replicas_on_postgres_use_a_refresh_token_once() {
    let (mock, issuer) = protected().await;
    let database = Database::postgres(&std::env::var("SAYSO_TEST_POSTGRES").unwrap()).await;
    let first = Site::spawn_on(database, &mock.config()).await;
    let mut second = first.replica();
    second.serve().await;
    let here = reader(&first).await;
    let there = Agent::new(&second.url(), &here.token, here.delegation.clone());
    until("the replica to follow", async || reads(&there).await).await;
    for _ in 0..3 {
        issuer.lock().unwrap().is_expired = true;
        assert_eq!(tokio::join!(reads(&here), reads(&there)), (true, true));
    }
    assert!(!issuer.lock().unwrap().is_revoked);
}
