//! People who sign on, against a scripted identity provider.

use sayso::client::Client;
use serde_json::{Value, json};

use super::issuer::Issuer;
use super::{Office, assert_refused, ledger, sign_on, status_with, token_of};
use crate::support::{Home, Ran, until};

struct Scene {
    office: Office,
    issuer: Issuer,
}

impl Scene {
    async fn start() -> Self {
        let issuer = Issuer::start().await;
        let office = Office::start(&format!(
            "[limits]\nfailed_logins_per_minute = 100\n\
             [sso]\nissuer = '{}'\nclient_id = 'sayso'\nlogin_lasts = '1h'\n\
             groups.finance = {{ roles = ['approver'], groups = ['owners'] }}\n\
             groups.audit.roles = ['Auditor']\n",
            issuer.url
        ))
        .await;
        Self { office, issuer }
    }

    /// Signs on as Bo of finance, but for `changes` to the ID token.
    async fn login(&self, home: &Home, changes: Value) -> Ran {
        let mut claims =
            json!({"aud": "sayso", "sub": "17", "email": "bo@shop.test", "groups": "finance"});
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        self.answer(home, Ok(claims)).await
    }

    async fn answer(&self, home: &Home, verdict: Result<Value, &'static str>) -> Ran {
        let url = self.office.site.url().to_string();
        let args = if Client::open(home.path()).is_ok() { vec![] } else { vec![url.as_str()] };
        sign_on(home, &args, async |_: &str| self.issuer.script().verdict = Some(verdict)).await
    }
}

#[tokio::test]
async fn groups_give_roles_and_a_login_lapses() {
    let (scene, home) = (Scene::start().await, Home::new());
    let site = &scene.office.site;
    let ran = scene.login(&home, json!({"groups": ["finance", "audit", "chess"]})).await.ok();
    assert!(ran.stderr.contains(r"WDJB\u{1b}[2J") && ran.stdout.contains("lapses"), "{ran:?}");
    let me = home.json(&["status"]).await["me"].take();
    assert_eq!(
        (&me["id"], &me["roles"]),
        (&json!("bo@shop.test"), &json!(["approver", "auditor"]))
    );
    scene.office.approved_from(&home, "a").await;
    let edit = ["users", "edit", "bo@shop.test", "--role", "admin"];
    site.admin.sayso(&edit).await.fails(1, "come from the identity provider");

    // A new token does not put the lapse off.
    home.sayso(&["logins", "replace-token"]).await.ok();
    let running = Client::open(home.path()).unwrap();
    site.clock.advance("61m");
    home.sayso(&["status"]).await.fails(1, "lapsed; run `sayso login`");

    // Renamed at the identity provider, Bo is still the same user.
    scene.login(&home, json!({"groups": ["audit"], "email": "robert@shop.test"})).await.ok();
    assert_eq!(home.json(&["logins", "list"]).await.as_array().unwrap().len(), 1);
    until("an open client to take the new token", async || running.overview().await.is_ok()).await;
    let (id, digest) = scene.office.hold("b").await;
    let approve = ["approvals", "approve", id.as_str(), "--digest", &digest];
    home.sayso(&approve).await.fails(1, "approver");

    let bos = ledger(site).await.into_iter().filter(|it| it.subject.raw() == "bo@shop.test");
    let kinds: Vec<_> = bos.map(|it| it.kind.as_str().trim_start_matches("user.")).collect();
    let expected = "invited enrolled signed-on token-replaced tokens-ended edited signed-on";
    assert_eq!(kinds.join(" "), expected);
    site.admin.sayso(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn somebody_who_has_lost_their_groups_loses_their_other_logins_too() {
    let (scene, home) = (Scene::start().await, Home::new());
    scene.login(&home, json!({})).await.ok();
    scene.login(&home, json!({"groups": ["chess"]})).await.fails(1, "has a role here: chess");
    assert_eq!(status_with(&scene.office.site, &token_of(&home)).await, 401);
    scene.login(&home, json!({})).await.ok();
    scene.office.approved_from(&home, "a").await;
}

#[tokio::test]
async fn a_browser_alone_brings_neither_a_new_key_nor_a_revoked_user_back() {
    let (scene, home, other) = (Scene::start().await, Home::new(), Home::new());
    let admin = &scene.office.site.admin;
    scene.login(&home, json!({})).await.ok();
    scene.login(&other, json!({})).await.fails(1, "signs with another key");
    home.sayso(&["status"]).await.ok();

    assert!(admin.json(&["users", "reset", "bo@shop.test"]).await["invite"].is_null());
    home.sayso(&["status"]).await.fails(1, "revoked");
    scene.login(&other, json!({})).await.ok();
    scene.office.approved_from(&other, "a").await;

    admin.sayso(&["users", "revoke", "bo@shop.test"]).await.ok();
    scene.login(&other, json!({"email": "new@shop.test"})).await.fails(1, "is revoked");
    admin.sayso(&["audit", "verify"]).await.ok();
}

#[tokio::test]
async fn a_sign_on_that_is_wrong_in_any_way_makes_no_user() {
    let (scene, home) = (Scene::start().await, Home::new());
    let site = &scene.office.site;
    let cases = [
        (json!({"aud": "another-client"}), "is not for sayso"),
        (json!({"iss": "https://other.test"}), "is not from"),
        (json!({"exp": 1}), "has expired"),
        (json!({"email": "ana"}), "joined by invite"),
        (json!({"email_verified": false}), "has not verified"),
        (json!({"email": null}), "sent no `email`"),
        (json!({"email": "b\u{202e}o"}), "invisible"),
        (json!({"groups": null}), "sent no `groups`"),
    ];
    for (changes, cause) in cases {
        scene.login(&home, changes).await.fails(1, cause);
    }
    scene.answer(&home, Err("access_denied")).await.fails(1, "declined");
    scene.answer(&home, Err("expired_token")).await.fails(1, "expired");
    assert_eq!(site.admin.json(&["users", "list"]).await.as_array().unwrap().len(), 1);

    scene.login(&home, json!({})).await.ok();
    scene.login(&Home::new(), json!({"sub": "18"})).await.fails(1, "belongs to another account");
    let twin = Home::new();
    twin.write("user.key", home.read("user.key"));
    let second = json!({"sub": "19", "email": "cy@shop.test"});
    scene.login(&twin, second).await.fails(1, "each person needs their own");
}

#[tokio::test]
async fn an_invited_user_moves_to_single_sign_on_by_a_reset() {
    let scene = Scene::start().await;
    let bo = scene.office.site.person("bo@shop.test", &["admin"], &[]).await;
    let reset = scene.office.site.admin.json(&["users", "reset", "bo@shop.test"]).await;
    scene.login(&bo, json!({})).await.ok();
    assert_eq!(bo.json(&["status"]).await["me"]["roles"], json!(["approver"]));
    let (url, code) = (scene.office.site.url().to_string(), reset["invite"].as_str().unwrap());
    Home::new()
        .sayso(&["login", &url, "--invite", code])
        .await
        .fails(1, "unknown, used or expired");
}

#[test]
fn a_wrong_sso_table_is_refused_with_its_line() {
    let (home, sso) = (Home::new(), "[sso]\nissuer = 'https://id.test'\n");
    let people = format!("{sso}client_id = 'c'\n");
    let cases = [
        ("[sso]\nclient_id = 'c'".to_owned(), "sso.issuer: must start with https://"),
        (sso.replace("https", "http"), "sayso.toml:2: sso.issuer: must start with https://"),
        (sso.into(), "sso.client_id: is needed"),
        (people.clone(), "nobody could sign on"),
        (
            format!("{people}groups.a.roles = ['aprover']"),
            "sayso.toml:4: \"aprover\" is not one of",
        ),
        (format!("{people}groups.a.roles = ['admin']\nagents.audience = 'c'"), "must differ"),
        (format!("{sso}agents.scope = 'a b'"), "must be one scope"),
        (format!("behind_proxy = true\n{sso}[sso.agents]"), "needs `public_url`"),
    ];
    for (config, cause) in cases {
        assert_refused(&home, &config, cause);
    }
}

#[tokio::test]
async fn a_groups_overage_is_named_and_strips_no_role() {
    let (scene, home) = (Scene::start().await, Home::new());
    scene.login(&home, json!({})).await.ok();
    let overage = json!({"groups": null, "_claim_names": {"groups": "src1"}});
    scene.login(&home, overage).await.fails(1, "groups overage");
    scene.office.approved_from(&home, "a").await;
}
