//! Agents that present the identity provider's JWT.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use futures_util::future::join_all;
use jsonwebtoken::{EncodingKey, Header};
use serde_json::{Value, json};

use super::Office;
use super::issuer::{Issuer, Key, in_seconds};
use crate::support::{Agent, Reply};

struct Scene {
    office: Office,
    issuer: Issuer,
    delegation: String,
}

const DELEGATE: [&str; 8] =
    ["delegations", "add", "--agent", "bot", "--expires", "1d", "--subject", "svc-bot"];

impl Scene {
    async fn start(more: &str) -> Self {
        let issuer = Issuer::start().await;
        let sso = format!("[sso]\nissuer = '{}'\n[sso.agents]\n{more}", issuer.url);
        let office = Office::start(&sso).await;
        let issued = office.site.admin.json(&DELEGATE).await;
        assert!(issued["token"].is_null());
        Self { office, issuer, delegation: issued["id"].as_str().unwrap().to_owned() }
    }

    fn claims(&self, changes: Value) -> Value {
        let mut claims =
            json!({"sub": "svc-bot", "aud": self.office.site.url().join("mcp").unwrap()});
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        claims
    }

    fn jwt(&self, changes: Value) -> String {
        self.issuer.script().sign(&self.claims(changes))
    }

    fn agent(&self, token: &str) -> Agent {
        Agent::new(&self.office.site.url(), token, self.delegation.parse().unwrap())
    }

    async fn read(&self, token: &str) -> Reply {
        self.agent(token).call("read", json!({})).await
    }

    async fn challenge(&self, token: Option<&str>) -> (u16, String) {
        let site = &self.office.site;
        let mut request = site.admin.client.http().post(site.url().join("mcp").unwrap());
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        let response = request.send().await.unwrap();
        let challenge = response.headers()["www-authenticate"].to_str().unwrap();
        (response.status().as_u16(), challenge.to_owned())
    }
}

#[tokio::test]
async fn a_jwt_acts_under_the_delegation_of_its_subject_and_goes_no_further() {
    let scene = Scene::start("").await;
    let (Office { site, mock, .. }, jwt) = (&scene.office, scene.jwt(json!({"tenant": "other"})));
    let call = site.call(&scene.read(&jwt).await.is("allowed").id()).await.call;
    assert_eq!(call.request.delegation.as_str(), scene.delegation);
    assert_eq!(call.request.tenant, None);
    assert!(!mock.received()[0].headers.contains_key("authorization"));
    scene.agent(&jwt).call("write", json!({})).await.is("held");
    assert_eq!(super::status_with(site, &jwt).await, 401);
    scene.office.agent.call("read", json!({})).await.is("allowed");

    site.admin.sayso(&DELEGATE).await.fails(1, "already has this subject");
    site.admin
        .sayso(&["delegations", "replace-token", &scene.delegation])
        .await
        .fails(1, "no token");
    site.admin.sayso(&["delegations", "revoke", &scene.delegation, "--reason", "done"]).await.ok();
    scene.read(&jwt).await.is("denied");

    // Each later delegation takes the subject over, with no restart.
    let second = site.admin.json(&DELEGATE).await["id"].take();
    scene.read(&jwt).await.is("allowed");
    site.clock.advance("25h");
    scene.read(&jwt).await.is("denied");
    site.admin.sayso(&DELEGATE).await.ok();
    scene.read(&jwt).await.is("allowed");
    let renew = ["delegations", "renew", second.as_str().unwrap(), "--expires", "2d"];
    site.admin.sayso(&renew).await.fails(1, "already has this subject");
    assert_eq!(mock.calls("read").len(), 4);
}

#[tokio::test]
async fn a_jwt_that_is_wrong_in_any_way_reaches_nothing() {
    let scene = Scene::start("").await;
    let good = scene.issuer.script().claims(&scene.claims(json!({})));
    let mut forger = Key::generate();
    forger.id = scene.issuer.script().keys[0].id.clone();
    let shared_secret = Header { kid: Some("h".into()), ..Header::default() };
    let secret = EncodingKey::from_secret(b"hhh").unwrap();
    let part = |value: &Value| URL_SAFE_NO_PAD.encode(value.to_string());
    let cases = [
        (scene.jwt(json!({"iss": "https://other.test"})), "is not from"),
        (scene.jwt(json!({"iss": null})), "has no `iss`"),
        (scene.jwt(json!({"aud": ["https://other.test/mcp"]})), "is not for"),
        (scene.jwt(json!({"aud": null})), "has no `aud`"),
        (scene.jwt(json!({"exp": in_seconds(-1)})), "has expired"),
        (scene.jwt(json!({"exp": null})), "has no `exp`"),
        (scene.jwt(json!({"nbf": in_seconds(3600)})), "not valid yet"),
        (scene.jwt(json!({"sub": null})), "has no `sub`"),
        (scene.jwt(json!({"sub": "SVC-BOT\0"})), "no delegation has the subject"),
        (scene.jwt(json!({"cnf": {"jkt": "x"}})), "bound to a key"),
        (forger.sign(&good), "not signed by a key of the identity provider"),
        (Key::generate().sign(&good), "not signed by a key of the identity provider"),
        (jsonwebtoken::encode(&shared_secret, &good, &secret).unwrap(), "does not accept"),
        (format!("{}.{}.", part(&json!({"alg": "none"})), part(&good)), "not a signed JWT"),
        ("a.b.c".into(), "not a signed JWT"),
    ];
    for (token, cause) in cases {
        let reply = scene.read(&token).await;
        assert!(reply.http_status == 401 && reply.message.to_string().contains(cause), "{reply:?}");
    }
    assert!(scene.office.mock.received().is_empty());

    let brief = scene.jwt(json!({"exp": in_seconds(3600)}));
    scene.office.site.clock.advance("59m 10s");
    scene.read(&brief).await.is("allowed");
    scene.office.site.clock.advance("50s");
    assert_eq!(scene.read(&brief).await.http_status, 401);
}

#[tokio::test]
async fn a_new_key_works_at_once_and_a_withdrawn_one_soon_stops() {
    let scene = Scene::start("").await;
    let old = scene.jwt(json!({}));
    scene.read(&old).await.is("allowed");
    scene.issuer.script().keys.push(Key::generate());
    let new = scene.jwt(json!({}));
    scene.read(&new).await.is("allowed");
    scene.read(&old).await.is("allowed");

    scene.issuer.script().keys.remove(0);
    scene.office.site.clock.advance("6m");
    assert_eq!(scene.read(&old).await.http_status, 401);
    scene.read(&new).await.is("allowed");

    // Made-up keys share their fetches.
    let before = scene.issuer.script().key_fetches;
    let made_up: Vec<_> = (0..30).map(|_| Key::generate().sign(&json!({}))).collect();
    let replies = join_all(made_up.iter().map(|token| scene.read(token))).await;
    assert!(replies.iter().all(|reply| reply.http_status == 401));
    assert!(scene.issuer.script().key_fetches - before < 15);
}

#[tokio::test]
async fn an_outage_of_the_identity_provider_is_ridden_out_for_an_hour_and_then_denies() {
    let scene = Scene::start("").await;
    let (site, jwt) = (&scene.office.site, scene.jwt(json!({})));
    scene.read(&jwt).await.is("allowed");
    scene.issuer.script().down = true;
    site.clock.advance("30m");
    scene.read(&jwt).await.is("allowed");
    site.clock.advance("31m");
    assert_eq!(scene.read(&jwt).await.http_status, 503);
    scene.office.agent.call("read", json!({})).await.is("allowed");
    scene.issuer.script().down = false;
    scene.read(&jwt).await.is("allowed");
}

#[tokio::test]
async fn the_challenge_names_the_metadata_and_the_scope() {
    let scene =
        Scene::start("scope = 'tools'\nsubject_claim = '/client/id'\naudience = 'api'").await;
    let (site, url) = (&scene.office.site, scene.office.site.url());
    for path in [".well-known/oauth-protected-resource", ".well-known/oauth-protected-resource/mcp"]
    {
        let metadata: Value = site.get(path).await.unwrap().json().await.unwrap();
        assert_eq!(metadata["resource"], format!("{url}mcp"));
        assert_eq!(metadata["authorization_servers"], json!([scene.issuer.url]));
        assert_eq!(metadata["scopes_supported"], json!(["tools"]));
    }
    let plain = format!(
        "Bearer resource_metadata=\"{url}.well-known/oauth-protected-resource/mcp\", scope=\"tools\""
    );
    let with = |error: &str| format!("{plain}, error=\"{error}\"");
    let jwt = |scope: &str| {
        scene.jwt(json!({"aud": "api", "sub": "x", "client": {"id": "svc-bot"}, "scope": scope}))
    };
    assert_eq!(scene.challenge(None).await, (401, plain.clone()));
    assert_eq!(scene.challenge(Some("wrong")).await, (401, with("invalid_token")));
    assert_eq!(scene.challenge(Some(&jwt("toolshed"))).await, (403, with("insufficient_scope")));
    scene.read(&jwt("openid tools")).await.is("allowed");
}

#[tokio::test]
async fn without_an_identity_provider_there_is_no_metadata_and_no_subject() {
    let site = Office::start("").await.site;
    assert_eq!(site.get(".well-known/oauth-protected-resource").await.unwrap().status(), 404);
    site.admin.sayso(&DELEGATE).await.fails(1, "needs [sso.agents]");
}

#[tokio::test]
async fn a_person_whose_own_jwt_made_the_call_cannot_approve_it() {
    let scene = Scene::start("").await;
    let site = &scene.office.site;
    let strict = crate::support::contract("write", "write") + "[approval]\nself_approval = false";
    site.admit(&strict).await;
    site.admin.sayso(&["delegations", "extend", &scene.delegation, "--capability", "*"]).await.ok();
    let sue = site.person("sue", &["approver"], &["owners"]).await;
    let agent = scene.agent(&scene.jwt(json!({})));
    let call = agent.call("write", json!({})).await.is("held").id();

    let account =
        json!({"issuer": scene.issuer.url, "account": "svc-bot", "until": "2099-01-01T00:00:00Z"});
    let sign_on = format!(
        "UPDATE users SET body = REPLACE(body, '\"created_at\"', '\"sign_on\":{account},\"created_at\"') \
         WHERE id = 'sue'"
    );
    site.database.query(&sign_on).await;
    let refusal = sue.approve(&call).await.unwrap_err().to_string();
    assert!(refusal.contains("no self-approval"), "{refusal}");
    agent.call("write", json!({})).await.is("held");
    assert!(scene.office.mock.calls("write").is_empty());
}
