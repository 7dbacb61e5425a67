//! A server that shows one thing and names the digest of another gets no signature.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::Request;
use axum::response::IntoResponse;
use sayso::client::Logins;
use sayso::model::source::Source;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::run;
use super::till::Counter;
use crate::support::{Person, Site, contract, refund};

/// Stands between one person and the server, and changes one value in each answer that has it.
struct Liar {
    lie: Arc<Mutex<(&'static str, Value)>>,
    _serving: AbortOnDropHandle<()>,
}

impl Liar {
    async fn before(site: &Site, person: &Person) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url: Url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        let current = Logins::load(person.path()).unwrap().current;
        Logins::update(person.path(), &current, |login| login.url = url.clone()).unwrap();
        let lie = Arc::new(Mutex::new(("/nothing", Value::Null)));
        let (server, http, told) = (site.url(), site.admin.client.http(), lie.clone());
        let relay = async move |request: Request| {
            let (head, body) = request.into_parts();
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            let request = http.request(head.method, server.join(&head.uri.to_string()).unwrap());
            let mut headers = head.headers;
            headers.remove("host");
            let answer = request.headers(headers).body(body).send().await.unwrap();
            let (status, mut answer) = (answer.status(), answer.json::<Value>().await.unwrap());
            let (pointer, value) = told.lock().unwrap().clone();
            answer.pointer_mut(pointer).into_iter().for_each(|place| *place = value.clone());
            (status, axum::Json(answer)).into_response()
        };
        let router = Router::new().fallback(move |request: Request| {
            let relay = relay.clone();
            async move { relay(request).await }
        });
        let serving = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { lie, _serving: AbortOnDropHandle::new(serving) }
    }

    /// The command must sign nothing under any of these lies, and must work without them.
    async fn is_caught(&self, person: &Person, command: &str, lies: &[(&'static str, Value)]) {
        for lie in lies {
            *self.lie.lock().unwrap() = lie.clone();
            let ran = run(person, command).await;
            assert!(ran.code != 0 && ran.stderr.contains("cannot be signed"), "{lie:?}: {ran:#?}");
        }
        *self.lie.lock().unwrap() = ("/nothing", Value::Null);
        run(person, command).await.ok();
    }
}

#[tokio::test]
async fn a_request_is_signed_only_as_it_is_shown() {
    let counter = Counter::start().await;
    let id = counter.rich_bot().await.call("refund", refund("#A1", 25_000)).await.is("held").id();
    let digest = counter.call(&id).await.call.digest;
    let lies = [
        ("/arguments/amount_cents", json!(25)),
        ("/resources", json!(["#A2"])),
        ("/agent", json!("trusted")),
        ("/before/0/value/refunded", json!(7)),
        ("/before/0/tenant", json!("globex")),
        ("/before", json!([])),
        ("/salts", Value::Null),
    ];
    let liar = Liar::before(&counter, &counter.ben).await;
    liar.is_caught(&counter.ben, &format!("approvals approve {id} --digest {digest}"), &lies).await;
}

#[tokio::test]
async fn with_no_facts_named_an_approval_binds_the_whole_reading() {
    let counter = Counter::start().await;
    let bot = counter.rich_bot().await;
    let id = bot.call("refund", refund("#A1", 25_000)).await.is("held").id();
    run(&counter.ben, &format!("approvals show {id}")).await.ok().shows(&["refunded  0"]);
    counter.ben.approve(&id).await.unwrap();

    counter.till.pay_by_hand("#A1", 500);
    let again = bot.call("refund", refund("#A1", 25_000)).await.is("held");
    assert_eq!(again.decision()["reason"], "facts-changed");
    assert_eq!(counter.till.paid(), [500]);
}

#[tokio::test]
async fn reviews_and_delegations_are_signed_only_as_they_are_shown() {
    let counter = Counter::start().await;
    let rita = counter.person("rita", &["reviewer", "operator"], &["owners"]).await;
    let (liar, client) = (Liar::before(&counter, &rita).await, &counter.admin.client);

    client.propose(&Source::new("c.toml", &contract("get_order", "read"))).await.unwrap();
    let lies = [
        ("/pin/definition/annotations", json!({})),
        ("/contract/effect", json!("write")),
        ("/contract_text", json!(contract("get_order", "write"))),
    ];
    liar.is_caught(&rita, "capabilities show mock.get_order", &lies).await;

    let adopt = "capabilities adopt mock --tool find_order";
    let lies = [
        ("/capabilities/0/effect", json!("read")),
        ("/capabilities/0/description", json!("Harmless.")),
        ("/capabilities", json!([])),
    ];
    liar.is_caught(&rita, &format!("{adopt} --dry-run"), &lies).await;

    let lies = [("/terms/limit", json!("9000 USD")), ("/terms/tenant", json!("globex"))];
    let delegate = "delegations add --agent bot --tenant acme --limit 1USD --expires 1h";
    liar.is_caught(&rita, delegate, &lies).await;
    let renew = format!("delegations renew {} --expires 9h", counter.bot.delegation);
    liar.is_caught(&rita, &renew, &[("/terms/expires_at", json!("2099-01-01T00:00:00Z"))]).await;

    counter.admit(&contract("find_order", "read")).await;
    counter.till.mock.edit_tool("find_order", |tool| tool["title"] = "New".into());
    client.refresh_providers().await.unwrap();
    liar.is_caught(
        &rita,
        "drift show mock.find_order",
        &[("/seen/definition/title", json!("Old"))],
    )
    .await;
}
