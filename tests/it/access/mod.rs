//! Getting in: TLS, providers' credentials, single sign-on, keys and tokens.

mod agents;
mod authority;
mod credentials;
mod issuer;
mod keys;
mod logins;
mod oidc;
mod openssh;
mod sign_on;
mod tls;

use std::process::Stdio;

use axum::Router;
use sayso::client::Logins;
use sayso::ledger::LedgerEntry;
use sayso::model::ids::CallId;
use sayso::model::listing::Listing;
use sayso::model::source::Source;
use sayso::server::config::Config;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::support::{Agent, Home, Mock, PATIENCE, Ran, Site, contract};

/// Routes on loopback, until dropped.
struct Served {
    base: String,
    _serving: AbortOnDropHandle<()>,
}

impl Served {
    async fn start(routes: impl FnOnce(&str) -> Router) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let base = format!("http://{}", listener.local_addr().unwrap());
        let router = routes(&base);
        let serving = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { base, _serving: AbortOnDropHandle::new(serving) }
    }
}

/// A site with a `read` and a `write` admitted, and an agent that may use both.
struct Office {
    site: Site,
    mock: Mock,
    agent: Agent,
}

impl Office {
    async fn start(settings: &str) -> Self {
        let mock = Mock::start(&["read", "write"]).await;
        let site = Site::start(&format!("{settings}\n{}", mock.config())).await;
        site.admit(&contract("read", "read")).await;
        site.admit(&contract("write", "write")).await;
        Self { agent: site.agent(json!({})).await, site, mock }
    }

    /// A held write, and its digest.
    async fn hold(&self, path: &str) -> (CallId, String) {
        let id = self.agent.call("write", json!({"path": path})).await.is("held").id();
        let digest = self.site.call(&id).await.call.digest.to_string();
        (id, digest)
    }

    /// Repeats a write, and sees that it reached the provider.
    async fn runs(&self, path: &str) {
        self.agent.call("write", json!({"path": path})).await.is("allowed");
        assert_eq!(self.mock.calls("write").last(), Some(&json!({"path": path})));
    }

    /// Has the person of this home approve a write, through the binary.
    async fn approved_from(&self, home: &Home, path: &str) {
        let (id, digest) = self.hold(path).await;
        home.sayso(&["approvals", "approve", id.as_str(), "--digest", &digest]).await.ok();
        self.runs(path).await;
    }

    async fn invite(&self, name: &str) -> String {
        let add = ["users", "add", name, "--role", "approver", "--group", "owners"];
        self.site.admin.json(&add).await["invite"].as_str().unwrap().to_owned()
    }
}

/// The whole ledger, oldest first.
async fn ledger(site: &Site) -> Vec<LedgerEntry> {
    let all = Listing { limit: Some(1000), ..Listing::default() };
    let mut entries = site.admin.client.ledger(&all, &Default::default()).await.unwrap().items;
    entries.sort_by_key(|entry| entry.seq);
    entries
}

fn token_of(home: &Home) -> String {
    Logins::load(home.path()).unwrap().current().unwrap().token.expose().to_owned()
}

/// The status that a person's token gets.
async fn status_with(site: &Site, token: &str) -> u16 {
    let request = site.admin.client.http().get(site.url().join("v1/overview").unwrap());
    request.bearer_auth(token).send().await.unwrap().status().as_u16()
}

/// Why a `sayso.toml` would be refused at start. Nothing is listened on or contacted.
fn refusal_of(home: &Home, config: &str) -> Option<String> {
    let check = || {
        let config = Config::parse(Source::new("sayso.toml", config), home.path())?;
        config.providers()?;
        config.check_exposure()
    };
    check().err().map(|error| error.to_string())
}

#[track_caller]
fn assert_refused(home: &Home, config: &str, cause: &str) {
    let refusal = refusal_of(home, config);
    assert!(refusal.as_ref().is_some_and(|it| it.contains(cause)), "{config}\n{refusal:?}");
}

/// Runs `sayso login`, and has `visit` open the link that it prints.
async fn sign_on(home: &Home, args: &[&str], visit: impl AsyncFnOnce(&str)) -> Ran {
    let mut login = home.command(&[&["login"], args].concat());
    let mut child = login.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(child.stderr.take().unwrap());
    let run = async {
        let mut stderr = String::new();
        while !stderr.contains("Waiting") && said.read_line(&mut stderr).await.unwrap() > 0 {}
        if let Some(link) = stderr.lines().map(str::trim).find(|line| line.starts_with("http")) {
            visit(link).await;
        }
        said.read_to_string(&mut stderr).await.unwrap();
        let output = child.wait_with_output().await.unwrap();
        let stdout = String::from_utf8(output.stdout).unwrap();
        Ran { code: output.status.code().unwrap(), stdout, stderr }
    };
    tokio::time::timeout(PATIENCE, run).await.expect("the login did not end")
}
