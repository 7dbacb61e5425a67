//! Whatever widens authority is signed. Whatever narrows it needs only a token.

use sayso::client::Logins;
use sayso::model::incident::IncidentKind;
use sayso::model::policy::PolicyText;
use sayso::model::source::Source;
use serde_json::{Value, json};

use super::till::{Counter, Pays};
use super::{incidents, records, run};
use crate::operations::ALLOW_ALL;
use crate::support::{Site, contract, refund, rpc_error};

/// A request with the admin's token and nothing else.
async fn post(site: &Site, path: &str, body: &Value) -> (u16, String) {
    let token = Logins::load(site.admin.path()).unwrap().current().unwrap().token.clone();
    let request = site.admin.client.http().post(site.url().join(path).unwrap());
    let response = request.bearer_auth(token.expose()).json(body).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

#[tokio::test]
async fn an_admins_token_widens_nothing() {
    let counter = Counter::start().await;
    counter.till.next(Pays::Never, rpc_error(-32603, 200));
    let call = counter.bot.call("refund", refund("#A1", 1)).await.is("unknown").id();
    assert_eq!(incidents(&counter).await, [IncidentKind::UnknownOutcome]);
    let incident = counter.call(&call).await.incidents.remove(0).id;
    let digest = counter.admit(&contract("get_order", "read")).await.capability.digest;
    run(&counter.admin, "capabilities suspend mock.get_order --reason trial").await.ok();
    let stop = run(&counter.admin, "stop --all --reason drill --json").await.ok().json();

    let (before, why) = (counter.database.ledger().await, json!({"reason": "r"}));
    for (path, body) in [
        ("policy".into(), json!({"file": "policy.cedar", "text": ALLOW_ALL})),
        ("users".into(), json!({"name": "eve", "roles": ["admin"]})),
        ("users/ben/edit".into(), json!({"roles": ["admin", "approver"]})),
        ("users/ben/edit".into(), json!({"groups": ["owners", "payments"]})),
        ("users/ben/reset".into(), json!({})),
        (format!("stops/{}/lift", stop["id"].as_str().unwrap()), why.clone()),
        ("capabilities/mock.get_order/resume".into(), json!({"digest": digest})),
        ("capabilities/mock.get_order/waive".into(), json!({"digest": digest, "reason": "r"})),
        (format!("calls/{call}/settle"), json!({"happened": false, "reason": "r"})),
        (format!("incidents/{incident}/resolve"), why.clone()),
        ("ledger/prune".into(), json!({"erase": {"call": call}})),
    ] {
        let (status, text) = post(&counter, &format!("v1/{path}"), &body).await;
        assert!(status == 403 && text.contains("must be signed"), "{path}: {status} {text}");
    }
    assert_eq!(counter.database.ledger().await, before);
}

#[tokio::test]
async fn a_signature_is_good_once_for_a_few_minutes_and_for_what_it_names() {
    let site = Site::start("").await;
    let client = &site.admin.client;
    let signed = async || {
        let signature =
            client.sign(PolicyText::statement(&client.about().registry, ALLOW_ALL)).await;
        json!({"file": "policy.cedar", "text": ALLOW_ALL, "signature": signature.unwrap()})
    };
    let (body, late) = (signed().await, signed().await);
    let mut other = body.clone();
    other["text"] = format!("{ALLOW_ALL} ").into();
    assert_ne!(post(&site, "v1/policy", &other).await.0, 200);
    assert_eq!(post(&site, "v1/policy", &body).await.0, 200);

    client
        .apply_policy(&Source::new("none.cedar", "forbid (principal, action, resource);"))
        .await
        .unwrap();
    assert!(post(&site, "v1/policy", &body).await.1.contains("used already"));
    site.clock.advance("6m");
    assert!(post(&site, "v1/policy", &late).await.1.contains("sign again"));
    assert!(client.policy().await.unwrap().text.raw().starts_with("forbid"));

    let applied = records(&site, "policy.applied").await.pop().unwrap();
    assert!(applied.to_string().contains("nonce"), "{applied}");
    run(&site.admin, "audit verify").await.ok();
}

#[tokio::test]
async fn a_person_whose_key_is_missing_can_still_look_and_take_away() {
    let counter = Counter::start().await;
    std::fs::remove_file(counter.admin.path().join("user.key")).unwrap();
    let stop = run(&counter.admin, "stop --all --reason fire --json").await.ok().json();
    counter.bot.call("refund", refund("#A1", 1)).await.denied("stopped");
    for command in [
        "status",
        "capabilities suspend mock.refund --reason fire",
        &format!("delegations revoke {} --reason fire", counter.bot.delegation),
        "users revoke ben --reason fire",
    ] {
        run(&counter.admin, command).await.ok();
    }
    counter.admin.terminal(&[]).shows("STOP").await;
    let lift = format!("stops lift {} --reason over", stop["id"].as_str().unwrap());
    run(&counter.admin, &lift).await.fails(2, "user.key");
}
