//! What providers are sent, and where it never goes.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sayso::net::http_client;
use serde_json::{Value, json};

use super::issuer::Issuer;
use super::{Served, assert_refused, ledger, token_of};
use crate::support::{Home, Mock, Site, contract, until};

fn oauth(token_url: &str) -> String {
    format!(
        "[providers.mock.oauth]\ntoken_url = '{token_url}'\nclient_id = 'sayso'\n\
         client_secret = 'hunter2hunter2'\nscopes = ['orders', 'refunds']\n"
    )
}

fn observed_at(base: &str) -> String {
    let observer = format!("{{ provider = 'mock', url = '{base}/things/{{id}}' }}");
    contract("read", "read")
        + &format!("[resource]\nid = 'arguments.path'\nobserver = {observer}\n")
}

fn bearer(headers: &HeaderMap) -> String {
    headers["authorization"].to_str().unwrap().to_owned()
}

/// Passes `/mcp` on to the mock, until `refusing` makes it answer calls with `refusal`.
async fn gate(
    mock: &Mock,
    refusing: Arc<AtomicBool>,
    refusal: impl Fn(&HeaderMap, &Value) -> axum::response::Response + Clone + Send + Sync + 'static,
) -> Served {
    let url: url::Url = format!("{}/mcp", mock.base).parse().unwrap();
    let pass = move |headers: HeaderMap, Json(body): Json<Value>| {
        let (url, refusing, refusal) = (url.clone(), refusing.clone(), refusal.clone());
        async move {
            if refusing.load(SeqCst) && body["method"] == "tools/call" {
                return refusal(&headers, &body);
            }
            let request = http_client(&url).unwrap().post(url).json(&body);
            let reply = request.header("authorization", bearer(&headers)).send().await.unwrap();
            (reply.status(), reply.headers().clone(), reply.bytes().await.unwrap()).into_response()
        }
    };
    Served::start(|_| Router::new().route("/mcp", post(pass))).await
}

#[tokio::test]
async fn a_provider_and_its_observer_share_one_token_until_it_ages() {
    let (issuer, mock) = (Issuer::start().await, Mock::start(&["read"]).await);
    let seen = Arc::new(Mutex::new(String::new()));
    let note = seen.clone();
    let thing = move |headers: HeaderMap| {
        *note.lock().unwrap() = bearer(&headers);
        async { Json(json!({})) }
    };
    let observer = Served::start(|_| Router::new().route("/things/{id}", get(thing))).await;
    let origins = format!("observer_origins = ['{}']\n", observer.base);
    let table = mock.config() + &origins + &oauth(&format!("{}/token", issuer.url));
    let site = Site::start(&table).await;
    site.admit(&observed_at(&observer.base)).await;
    let agent = site.agent(json!({})).await;
    let sent = async || {
        agent.call("read", json!({"path": "a"})).await.is("allowed");
        bearer(&mock.received().last().unwrap().headers)
    };
    for _ in 0..3 {
        assert_eq!(sent().await, "Bearer provider-token-1");
    }
    assert_eq!(*seen.lock().unwrap(), "Bearer provider-token-1");
    let (headers, form) = issuer.script().asked[0].clone();
    assert_eq!(bearer(&headers), format!("Basic {}", STANDARD.encode("sayso:hunter2hunter2")));
    assert_eq!(form["scope"], "orders refunds");
    assert_eq!(form["resource"], format!("{}/mcp", mock.base));

    // Another secret is no drift.
    issuer.script().token_seconds = 1;
    site.configure(&table.replace("hunter2hunter2", "swordfish"));
    site.admin.sayso(&["providers", "refresh"]).await.ok();
    let first = sent().await;
    assert_ne!(first, "Bearer provider-token-1");
    until("a new token", async || sent().await != first).await;
    assert!(!format!("{:?}", ledger(&site).await).contains("hunter2"));

    site.configure(&table.replace("'refunds'", "'admin'"));
    site.admin.sayso(&["providers", "refresh"]).await.ok();
    agent.call("read", json!({"path": "a"})).await.is("denied");
}

#[tokio::test]
async fn a_refused_token_is_replaced_and_never_repeated() {
    let (issuer, mock) = (Issuer::start().await, Mock::start(&["read"]).await);
    let refusing = Arc::new(AtomicBool::new(false));
    let gate = gate(&mock, refusing.clone(), |headers, body| {
        let error = json!({"code": -32001, "message": format!("{} is revoked", bearer(headers))});
        let reply = json!({"jsonrpc": "2.0", "id": body["id"], "error": error});
        (StatusCode::UNAUTHORIZED, Json(reply)).into_response()
    })
    .await;
    let table = format!("[providers.mock]\nurl = '{}/mcp'\n", gate.base);
    let site = Site::start(&(table + &oauth(&format!("{}/token", issuer.url)))).await;
    site.admit(&contract("read", "read")).await;
    let agent = site.agent(json!({})).await;

    refusing.store(true, SeqCst);
    let refused = agent.call("read", json!({})).await;
    assert!(refused.is_error() && mock.received().is_empty());
    let told = format!("{refused:?} {:?}", site.call(&refused.id()).await);
    assert!(!told.contains("provider-token"), "{told}");

    refusing.store(false, SeqCst);
    agent.call("read", json!({})).await.is("allowed");
    assert_ne!(bearer(&mock.received()[0].headers), "Bearer provider-token-1");
}

#[tokio::test]
async fn without_a_token_the_provider_is_down_with_the_cause_and_then_recovers() {
    let (issuer, mock) = (Issuer::start().await, Mock::start(&["read"]).await);
    issuer.script().down = true;
    let more = "client_auth = 'post'\nresource = ''\nparams = { audience = 'shop' }";
    let site =
        Site::start(&(mock.config() + &oauth(&format!("{}/token", issuer.url)) + more)).await;
    let provider = async || site.admin.json(&["providers", "refresh"]).await[0].take();
    let down = provider().await.to_string();
    assert!(down.contains("invalid_client") && !down.contains("hunter2"), "{down}");

    issuer.script().down = false;
    until("the provider to be up", async || provider().await["state"] == "up").await;
    let (_, form) = issuer.script().asked[0].clone();
    assert_eq!((&*form["client_secret"], &*form["audience"]), ("hunter2hunter2", "shop"));
    assert!(!form.contains_key("resource"));
}

#[tokio::test]
async fn no_redirect_takes_a_credential_to_another_origin() {
    let arrived = Arc::new(AtomicUsize::new(0));
    let count = arrived.clone();
    let note = move || {
        count.fetch_add(1, SeqCst);
        async { Json(json!({})) }
    };
    let elsewhere = Served::start(|_| Router::new().fallback(note)).await;
    let to = elsewhere.base.clone();
    let redirect = move |_: &HeaderMap, _: &Value| Redirect::temporary(&to).into_response();
    let (mock, refusing) = (Mock::start(&["read", "look"]).await, Arc::new(AtomicBool::new(true)));
    let gate = gate(&mock, refusing, redirect).await;

    // It passes for the registry, so that a login trusts it with a token, and redirects the rest.
    let (site, to) = (Site::start("").await, elsewhere.base.clone());
    let about = site.admin.client.about().clone();
    let moved = Served::start(|_| {
        let router = Router::new().route("/.well-known/sayso", get(async move || Json(about)));
        router.fallback(move |_: Request| std::future::ready(Redirect::temporary(&to)))
    })
    .await;
    site.configure(&format!(
        "[providers.mock]\nurl = '{}/mcp'\nheaders.Authorization = 'Bearer secret'\n\
         observer_origins = ['{moved}']\n{}{}",
        gate.base,
        mock.config_as("other"),
        oauth(&format!("{}/token", moved.base)).replace(".mock.", ".other."),
        moved = moved.base,
    ));
    let providers = site.admin.json(&["providers", "refresh"]).await;
    assert!(providers[1]["detail"].as_str().unwrap().contains("redirects are not followed"));
    site.admit(&contract("look", "read")).await;
    site.admit(&observed_at(&moved.base)).await;
    let mut agent = site.agent(json!({})).await;
    assert!(agent.call("look", json!({})).await.is_error());
    agent.call("read", json!({"path": "a"})).await.is("denied");

    let home = Home::new();
    home.sayso(&["login", &moved.base, "--invite", "code"]).await.fails(2, "redirects");
    let bo = site.person("bo", &["auditor"], &[]).await;
    let logins = bo.read("logins.toml").replace(site.url().as_str(), &moved.base);
    assert!(logins.contains(&token_of(&bo)));
    bo.write("logins.toml", logins);
    bo.sayso(&["status"]).await.fails(2, "redirects");
    agent.url = moved.base.parse().unwrap();
    let bridged = agent.modern().over_stdio().await.call("look", json!({})).await;
    assert!(bridged.error_code().is_some() || bridged.is_error());
    assert_eq!(arrived.load(SeqCst), 0);
}

#[test]
fn a_wrong_oauth_table_is_refused_with_its_line() {
    let (home, table) = (Home::new(), oauth("https://id.test/token"));
    let remote = "[providers.mock]\nurl = 'https://shop.test/mcp'\n";
    let cases = [
        (format!("{remote}credential = 'per-call'\n{table}"), "oauth: contradicts"),
        (format!("[providers.mock]\ncommand = 'x'\n{table}"), "oauth: works only with `url`"),
        (format!("{remote}{table}ca = 'gone.pem'"), "sayso.toml:8: providers.mock.oauth.ca"),
        (format!("{remote}{table}scope = 'a'"), "did you mean `scopes`?"),
        (remote.to_owned() + &table.replace("hunter2hunter2", "${SAYSO_NOT_SET}"), "is not set"),
    ];
    for (config, cause) in cases {
        assert_refused(&home, &config, cause);
    }
}
