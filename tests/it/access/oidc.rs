//! Against npm's `oidc-provider`, with the official SDK as the agent.

use std::collections::BTreeMap;
use std::process::Stdio;

use regex::Regex;
use sayso::net::http_client;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use url::Url;

use super::{Office, sign_on};
use crate::support::{Agent, Home, Mock, PATIENCE, Ran, Site, contract, outside};

/// Packages are looked for beside a script, so it runs from standard input in their folder.
fn node(script: &str) -> Command {
    let file = format!("{}/tests/clients/{script}", env!("CARGO_MANIFEST_DIR"));
    let mut node = Command::new(outside("node22/bin/node"));
    node.args(["--input-type=module", "-"]).current_dir(outside("access-node"));
    node.stdin(std::fs::File::open(file).unwrap()).kill_on_drop(true);
    node
}

struct Provider {
    url: Url,
    issuer: String,
    _child: Child,
}

impl Provider {
    async fn start() -> Self {
        let mut child = node("identity-provider.mjs").stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let first = tokio::time::timeout(PATIENCE, lines.next_line()).await.unwrap();
        let issuer = first.unwrap().expect("the identity provider ended");
        tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
        Self { url: issuer.parse().unwrap(), issuer, _child: child }
    }

    fn post(&self, path: &str) -> reqwest::RequestBuilder {
        http_client(&self.url).unwrap().post(self.url.join(path).unwrap())
    }

    async fn token(&self, resource: &str) -> String {
        let form =
            [("grant_type", "client_credentials"), ("resource", resource), ("scope", "tools")];
        let request = self.post("token").basic_auth("bot", Some("bot-secret")).form(&form);
        let answer: Value = request.send().await.unwrap().json().await.unwrap();
        answer["access_token"].as_str().unwrap_or_else(|| panic!("{answer}")).to_owned()
    }

    /// Opens a link as a browser would, and submits each page's form with `typed` added.
    async fn browse(&self, link: &str, typed: &[(&str, &str)]) {
        let http = http_client(&self.url).unwrap();
        let action = Regex::new(r#"<form[^>]* action="([^"]+)""#).unwrap();
        let hidden = Regex::new(r#"type="hidden" name="(\w+)" value="([^"]*)""#).unwrap();
        let own = |url: &str| {
            Some(self.url.join(url).unwrap()).filter(|it| it.origin() == self.url.origin())
        };
        let (mut cookies, mut request) = (BTreeMap::new(), http.get(own(link).unwrap()));
        for _ in 0..15 {
            let jar: Vec<String> = cookies.values().cloned().collect();
            let response = request.header("cookie", jar.join("; ")).send().await.unwrap();
            for cookie in response.headers().get_all("set-cookie") {
                let pair = cookie.to_str().unwrap().split(';').next().unwrap();
                cookies.insert(pair.split('=').next().unwrap().to_owned(), pair.to_owned());
            }
            if let Some(next) = response.headers().get("location") {
                let next = next.to_str().unwrap();
                if next.starts_with("http://127.0.0.1:") && next.contains("/callback?") {
                    return drop(http.get(next).send().await.unwrap());
                }
                request = http.get(own(next).unwrap());
                continue;
            }
            let page = response.text().await.unwrap();
            if page.contains("Sign-in Success") || page.contains("interrupted") {
                return;
            }
            let form = action.captures(&page).unwrap_or_else(|| panic!("no form in {page}"));
            let fields = hidden.captures_iter(&page).map(|it| it.extract::<2>().1);
            let fields: Vec<_> =
                fields.map(|[name, value]| (name, value)).chain(typed.iter().copied()).collect();
            request = http.post(own(&form[1]).unwrap()).form(&fields);
        }
        panic!("the pages never ended");
    }
}

#[tokio::test]
#[ignore = "needs Node and oidc-provider: .ci/suites/access.sh"]
async fn people_sign_on_by_the_device_flow_with_a_public_or_a_confidential_client() {
    let provider = Provider::start().await;
    for client in ["client_id = 'public'", "client_id = 'sayso'\nclient_secret = 'sayso secret&'"] {
        let office = Office::start(&format!(
            "[sso]\nissuer = '{}'\n{client}\nscopes = ['email', 'groups']\n\
             groups.finance = {{ roles = ['approver'], groups = ['owners'] }}",
            provider.issuer
        ))
        .await;
        let (home, url) = (Home::new(), office.site.url().to_string());
        let login = async |args: &[&str], typed: &[(&str, &str)]| {
            sign_on(&home, args, async |link: &str| provider.browse(link, typed).await).await
        };
        login(&[&url], &[("abort", "yes")]).await.fails(1, "declined");
        login(&[&url], &[("login", "cy")]).await.fails(1, "has a role here: chess");
        login(&[&url], &[("login", "bo")]).await.ok().shows(&["as bo@shop.test", "approver"]);
        office.approved_from(&home, "a").await;

        provider.post("rotate").send().await.unwrap();
        office.site.clock.advance("12h");
        home.sayso(&["status"]).await.fails(1, "lapsed");
        login(&[], &[("login", "bo")]).await.ok();
        home.sayso(&["status"]).await.ok();
    }
}

#[tokio::test]
#[ignore = "needs Node and oidc-provider: .ci/suites/access.sh"]
async fn the_sdk_finds_the_identity_provider_from_the_challenge_and_keys_rotate() {
    let provider = Provider::start().await;
    let sso = format!("[sso]\nissuer = '{}'\nagents.scope = 'tools'", provider.issuer);
    let Office { site, mock, .. } = Office::start(&sso).await;
    let add = ["delegations", "add", "--agent", "bot", "--expires", "1h", "--subject", "bot"];
    let id = site.admin.json(&add).await["id"].as_str().unwrap().to_owned();
    let endpoint = site.url().join("mcp").unwrap().to_string();
    Ran::of(node("sign-on.mjs").args([&endpoint, &provider.issuer])).await.ok().shows(&["allowed"]);

    let read = async |token: &str| {
        Agent::new(&site.url(), token, id.parse().unwrap()).call("read", json!({})).await
    };
    assert_eq!(read(&provider.token("https://other.test/mcp").await).await.http_status, 401);
    let old = provider.token(&endpoint).await;
    read(&old).await.is("allowed");
    provider.post("rotate").send().await.unwrap();
    let new = provider.token(&endpoint).await;
    read(&new).await.is("allowed");
    site.clock.advance("2m");
    assert_eq!(read(&old).await.http_status, 401);
    site.clock.advance("10m");
    assert!(read(&new).await.message.to_string().contains("has expired"));
    assert_eq!(mock.calls("read").len(), 3);
}

#[tokio::test]
#[ignore = "needs Node and oidc-provider: .ci/suites/access.sh"]
async fn a_provider_is_sent_a_token_that_was_issued_for_it() {
    let (provider, mock) = (Provider::start().await, Mock::start(&["read"]).await);
    let site = Site::start(&format!(
        "{}oauth = {{ token_url = '{}/token', client_id = 'bot', client_secret = 'bot-secret', \
         scopes = ['tools'] }}",
        mock.config(),
        provider.issuer
    ))
    .await;
    site.admit(&contract("read", "read")).await;
    site.agent(json!({})).await.call("read", json!({})).await.is("allowed");
    let sent = mock.received()[0].headers["authorization"].to_str().unwrap().replace("Bearer ", "");
    let claims: Value = jsonwebtoken::dangerous::insecure_decode_claims(sent).unwrap();
    assert_eq!((&claims["aud"], &claims["scope"]), (&json!(mock.base + "/mcp"), &json!("tools")));
}

#[tokio::test]
#[ignore = "needs Node and oidc-provider: .ci/suites/access.sh"]
async fn an_operator_logs_in_to_the_official_sdks_protected_server() {
    let provider = Provider::start().await;
    let mut server = node("../providers/protected.mjs");
    let mut server = server.env("ISSUER", &provider.issuer).stdout(Stdio::piped()).spawn().unwrap();
    let url = BufReader::new(server.stdout.take().unwrap()).lines().next_line().await;
    let mut site =
        Site::spawn(&format!("[providers.mock]\nurl = '{}'", url.unwrap().unwrap())).await;
    let browse = async |link: Url| {
        provider.browse(link.as_str(), &[("login", "bo")]).await;
        None
    };
    assert!(crate::real::login::log_in(&site.admin, browse).await);
    site.admit(&contract("whoami", "read")).await;
    let agent = site.agent(json!({})).await;
    for _ in 0..2 {
        assert_eq!(agent.call("whoami", json!({})).await.is("allowed").text(), "bo");
        // Its access tokens last three seconds, and each refresh token works once.
        tokio::time::sleep(std::time::Duration::from_secs(4)).await;
        site.restart().await;
    }
}
