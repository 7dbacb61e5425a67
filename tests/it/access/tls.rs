use std::process::Stdio;

use sayso::net::{Trust, http_client_trusting, is_confidential};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::authority::{Authority, Front, Issued};
use super::issuer::Issuer;
use super::{Office, assert_refused, refusal_of, sign_on};
use crate::support::{Home, Mock, PATIENCE, Site, contract};

const TLS: &str = "[tls]\ncert = 'cert.pem'\nkey = 'key.pem'\n";

fn install(site: &Site, issued: &Issued) {
    site.admin.write("cert.pem", &issued.cert);
    site.admin.write("key.pem", &issued.key);
}

async fn serving(issued: &Issued, more: &str) -> Site {
    let mut site = Site::init(&format!("{TLS}{more}")).await;
    install(&site, issued);
    site.serve().await;
    site
}

async fn invite(site: &Site) -> String {
    let invited = site.admin.json(&["users", "add", "bo", "--role", "auditor"]).await;
    invited["invite"].as_str().unwrap().to_owned()
}

async fn answers(site: &Site, trust: &Trust) -> bool {
    let http = http_client_trusting(&[site.url()], trust).unwrap();
    http.get(site.url().join("healthz").unwrap()).send().await.is_ok()
}

#[tokio::test]
async fn people_and_agents_reach_the_listener_under_a_private_ca() {
    let (ca, mock) = (Authority::new("ours"), Mock::start(&["read"]).await);
    let site = serving(&ca.issue("127.0.0.1"), &mock.config()).await;
    let (url, code) = (site.url().to_string(), invite(&site).await);
    assert!(url.starts_with("https://"));

    let home = Home::new();
    home.write("other.pem", Authority::new("theirs").pem());
    let file = home.write("ca.pem", format!("\u{feff}{}", ca.pem().replace('\n', "\r\n")));
    let login = ["login", &url, "--invite", &code, "--ca"];
    home.sayso(&login[..4]).await.fails(2, "--ca FILE");
    home.sayso(&[&login[..], &["other.pem"]].concat()).await.fails(2, "invalid peer certificate");
    home.sayso(&[&login[..], &["ca.pem"]].concat()).await.ok();
    // The login keeps the CA, and needs its file no more.
    std::fs::remove_file(file).unwrap();
    assert_eq!(home.json(&["status"]).await["me"]["id"], "bo");
    home.terminal(&[]).shows("bo").await;

    site.admit(&contract("read", "read")).await;
    let (agent, theirs) = (site.agent(json!({})).await, Home::new());
    theirs.write("ca.pem", ca.pem());
    let mut connect = theirs.command(&["connect", "--url", &url, "--ca", "ca.pem"]);
    connect.env("SAYSO_TOKEN", &agent.token).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = connect.spawn().unwrap();
    let call =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "read"}});
    child.stdin.as_mut().unwrap().write_all(format!("{call}\n").as_bytes()).await.unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let reply = tokio::time::timeout(PATIENCE, lines.next_line()).await.unwrap().unwrap().unwrap();
    assert!(reply.contains("allowed"), "{reply}");
    assert_eq!(mock.calls("read").len(), 1);
}

#[tokio::test]
async fn a_login_moves_to_a_new_ca_without_a_new_invite() {
    let (old, new) = (Authority::new("old"), Authority::new("new"));
    let (mut site, home) = (serving(&old.issue("127.0.0.1"), "").await, Home::new());
    let (url, code) = (site.url().to_string(), invite(&site).await);
    home.write("old.pem", old.pem());
    home.write("new.pem", new.pem());
    home.sayso(&["login", &url, "--invite", &code, "--ca", "old.pem"]).await.ok();

    install(&site, &new.issue("127.0.0.1"));
    site.restart().await;
    home.sayso(&["status"]).await.fails(2, "sayso login --ca FILE");
    home.sayso(&["login", "--ca", "old.pem"]).await.fails(2, "certificate");
    let other = Site::start("").await;
    home.sayso(&["login", other.url().as_str(), "--invite", &invite(&other).await]).await.ok();
    assert_eq!(home.json(&["login", &url, "--ca", "new.pem"]).await["current"], true);
    assert_eq!(home.json(&["status"]).await["me"]["id"], "bo");
}

#[tokio::test]
async fn a_move_to_a_new_ca_signs_on_again_only_if_the_login_has_lapsed() {
    let ([first, second, third], issuer) =
        (["first", "second", "third"].map(Authority::new), Issuer::start().await);
    let sso = format!(
        "[sso]\nissuer = '{}'\nclient_id = 'sayso'\ngroups.audit.roles = ['auditor']",
        issuer.url
    );
    let (mut site, home) = (serving(&first.issue("127.0.0.1"), &sso).await, Home::new());
    let claims = json!({"aud": "sayso", "sub": "17", "email": "bo@shop.test", "groups": "audit"});
    for (ca, wait, signs_on) in [(first, "1m", true), (second, "1h", false), (third, "12h", true)] {
        install(&site, &ca.issue("127.0.0.1"));
        site.restart().await;
        site.clock.advance(wait);
        home.write("ca.pem", ca.pem());
        let visit = async |_: &str| issuer.script().verdict = Some(Ok(claims.clone()));
        let ran = sign_on(&home, &[site.url().as_str(), "--ca", "ca.pem"], visit).await.ok();
        assert_eq!(ran.stderr.contains("To sign on"), signs_on, "{ran:?}");
        assert_eq!(home.json(&["status"]).await["me"]["id"], "bo@shop.test");
    }
}

#[tokio::test]
async fn a_certificate_for_another_name_or_past_its_date_is_refused() {
    let ca = Authority::new("ours");
    let site = serving(&ca.issue("sayso.test"), "").await;
    assert!(!answers(&site, &ca.trust()).await);
    // The server's own home knows the very certificate, so the name does not matter to it.
    let code = invite(&site).await;

    install(&site, &ca.issue_expired("127.0.0.1"));
    site.admin.sayso(&["providers", "refresh"]).await.ok();
    let home = Home::new();
    home.write("ca.pem", ca.pem());
    let url = site.url().to_string();
    home.sayso(&["login", &url, "--invite", &code, "--ca", "ca.pem"]).await.fails(2, "expired");
}

#[tokio::test]
async fn a_self_signed_certificate_can_be_trusted_by_itself() {
    let issued = Issued::self_signed("127.0.0.1");
    let site = serving(&issued, "").await;
    let (home, url, code) = (Home::new(), site.url().to_string(), invite(&site).await);
    home.write("twin.pem", Issued::self_signed("127.0.0.1").cert);
    home.write("cert.pem", &issued.cert);
    home.sayso(&["login", &url, "--invite", &code, "--ca", "twin.pem"])
        .await
        .fails(2, "certificate");
    home.sayso(&["login", &url, "--invite", &code, "--ca", "cert.pem"]).await.ok();
}

#[tokio::test]
async fn a_certificate_is_renewed_without_a_restart_and_a_wrong_one_changes_nothing() {
    let (old, new) = (Authority::new("old"), Authority::new("new"));
    let site = serving(&old.issue("127.0.0.1"), "").await;
    let renewed = new.issue("127.0.0.1");
    site.admin.write("cert.pem", &renewed.cert);
    site.admin.sayso(&["providers", "refresh"]).await.fails(1, "tls.key: is not the key");
    assert!(answers(&site, &old.trust()).await);

    install(&site, &renewed);
    site.admin.sayso(&["providers", "refresh"]).await.ok();
    assert!(answers(&site, &new.trust()).await && !answers(&site, &old.trust()).await);
    site.admin.sayso(&["status"]).await.ok();
}

#[tokio::test]
async fn plain_http_is_turned_away_and_a_silent_client_holds_nobody_up() {
    let mut site = serving(&Authority::new("ours").issue("127.0.0.1"), "").await;
    let _silent = TcpStream::connect(("127.0.0.1", site.url().port().unwrap())).await.unwrap();
    let (plain, code) = (site.url().as_str().replace("https", "http"), invite(&site).await);
    Home::new().sayso(&["login", &plain, "--invite", &code]).await.fails(2, "use https://");
    site.restart().await;
    site.admin.sayso(&["status"]).await.ok();
}

#[tokio::test]
async fn behind_a_proxy_invites_name_the_public_url() {
    let office = Office::start("behind_proxy = true\npublic_url = 'https://sayso.test/mcp'").await;
    let (site, ca) = (&office.site, Authority::new("ours"));
    let added = site.admin.sayso(&["users", "add", "cy", "--role", "auditor"]).await;
    added.ok().shows(&["sayso login https://sayso.test/ --invite"]);
    let about = site.admin.client.http().get(site.url().join(".well-known/sayso").unwrap());
    assert_eq!(about.header("host", "sayso.test").send().await.unwrap().status(), 200);

    let proxy = Front::start(&ca.issue("127.0.0.1"), site.url().as_str()).await;
    let (home, code) = (Home::new(), office.invite("bo").await);
    home.write("ca.pem", ca.pem());
    home.sayso(&["login", &proxy.base, "--invite", &code, "--ca", "ca.pem"]).await.ok();
    office.approved_from(&home, "a").await;
}

#[tokio::test]
async fn a_provider_is_trusted_under_its_own_ca_which_is_part_of_its_identity() {
    let (ca, mock) = (Authority::new("ours"), Mock::start(&["read"]).await);
    let front = Front::start(&ca.issue("127.0.0.1"), &mock.base).await;
    let table = format!("[providers.mock]\nurl = '{}/mcp'\n", front.base);
    let site = Site::start(&table).await;
    let provider = async || site.admin.json(&["providers", "refresh"]).await[0].take();
    let untrusted = provider().await;
    assert_eq!(untrusted["state"], "down");
    assert!(untrusted["detail"].as_str().unwrap().contains("certificate"), "{untrusted}");

    site.admin.write("ca.pem", ca.pem());
    site.configure(&format!("{table}ca = 'ca.pem'"));
    assert_eq!(provider().await["proven"], true);
    site.admit(&contract("read", "read")).await;
    let agent = site.agent(json!({})).await;
    site.admin.write("ca.pem", format!("Our CA\n{}", ca.pem().replace('\n', "\r\n")));
    provider().await;
    agent.call("read", json!({})).await.is("allowed");

    site.admin.write("ca.pem", ca.pem() + &Authority::new("another").pem());
    provider().await;
    agent.call("read", json!({})).await.is("denied");
    assert_eq!(mock.calls("read").len(), 1);
}

#[test]
fn a_file_that_would_send_tokens_in_the_clear_is_refused() {
    let home = Home::new();
    let issued = Authority::new("ours").issue("sayso.test");
    home.write("cert.pem", &issued.cert);
    home.write("key.pem", &issued.key);
    let remote = "[providers.a]\nurl = 'http://shop.test/mcp'\n";
    let oauth = "oauth = { token_url = 'http://id.test/t', client_id = 'a', client_secret = 'b' }";
    let refused = [
        ("listen = '0.0.0.0:7340'".to_owned(), "sayso.toml:1: listen: tokens would reach"),
        ("listen = '[::]:7340'".into(), "behind_proxy"),
        ("public_url = 'http://sayso.test'".into(), "public_url: must start with https://"),
        (format!("{remote}headers.X-Key = 'k'"), "sayso.toml:2: providers.a.url: would carry"),
        (format!("{remote}credential = 'per-call'"), "allow_http"),
        (remote.replace("//", "//ana:pw@"), "allow_http"),
        (remote.replace("/mcp", "/mcp?key=k"), "allow_http"),
        (remote.replace("http", "https") + oauth, "oauth.token_url: would carry"),
        (
            remote.replace("http", "https")
                + "headers.K = 'k'\nobserver_origins = ['http://o.test']",
            "observer_origins.0: would carry",
        ),
    ];
    for (config, cause) in refused {
        assert_refused(&home, &config, cause);
    }
    let accepted = [
        "listen = '0.0.0.0:7340'\nbehind_proxy = true".to_owned(),
        format!("listen = '0.0.0.0:7340'\n{TLS}"),
        "listen = '[::1]:7340'".into(),
        remote.into(),
        format!("{remote}allow_http = true\n{oauth}"),
    ];
    for config in accepted {
        assert_eq!(refusal_of(&home, &config), None);
    }
    for (url, safe) in [("http://LOCALHOST", true), ("http://localhost.test", false)] {
        assert_eq!(is_confidential(&url.parse().unwrap()), safe, "{url}");
    }
}

#[test]
fn a_wrong_certificate_file_is_refused_with_its_cause() {
    let home = Home::new();
    let issued = Authority::new("ours").issue("sayso.test");
    assert_refused(&home, TLS, "sayso.toml:2: tls.cert: ");
    home.write("cert.pem", &issued.key);
    assert_refused(&home, TLS, "holds no certificate");
    home.write("cert.pem", b"\x30\x82\x01\xff");
    assert_refused(&home, TLS, "is not PEM text");
    home.write("cert.pem", issued.cert.replacen("MII", "AAA", 1));
    assert_refused(&home, TLS, "damaged");
    home.write("cert.pem", &issued.cert);
    home.write("key.pem", issued.key.replace("PRIVATE", "ENCRYPTED PRIVATE"));
    assert_refused(&home, TLS, "only an encrypted one");

    let both = format!("\u{feff}{}{}", issued.key, issued.cert).replace('\n', "\r\n");
    home.write("both.pem", both);
    assert_eq!(refusal_of(&home, "tls = { cert = 'both.pem', key = 'both.pem' }"), None);
}
