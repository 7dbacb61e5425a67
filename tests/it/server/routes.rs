use std::collections::BTreeSet;

use regex::Regex;
use reqwest::Method;
use sayso::api::endpoints;
use sayso::api::route::{Access, Verb};
use sayso::model::user::Role;
use serde_json::{Value, json};

use super::{request, token_of};
use crate::support::{Mock, Site, contract};

async fn description(site: &Site) -> Value {
    site.get("openapi.json").await.unwrap().json().await.unwrap()
}

/// Each method and path that is described.
fn operations(description: &Value) -> Vec<(Method, String, &Value)> {
    let mut all = Vec::new();
    for (path, item) in description["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            all.push((method.to_uppercase().parse().unwrap(), path.clone(), operation));
        }
    }
    all
}

fn with_parameters(path: &str, value: &str) -> String {
    Regex::new(r"\{[^}]*\}").unwrap().replace_all(path, value).into_owned()
}

#[tokio::test]
async fn everything_under_v1_but_logging_in_needs_a_persons_token() {
    let mock = Mock::start(&["read"]).await;
    let site = Site::start(&mock.config()).await;
    site.admit(&contract("read", "read")).await;
    let agent = site.agent(json!({})).await;
    let invite = site.admin.json(&["users", "add", "bo", "--role", "admin"]).await["invite"].take();

    let description = description(&site).await;
    let mut guarded = operations(&description);
    guarded.retain(|(_, path, _)| path.starts_with("/v1/") && !path.starts_with("/v1/login"));
    assert!(guarded.len() > 40);
    for (method, path, operation) in guarded {
        assert_eq!(operation["security"], json!([{"token": []}]), "{path}");
        for token in [None, Some(agent.token.as_str()), invite.as_str()] {
            let mut sent = request(&site, method.clone(), &with_parameters(&path, "x"));
            if let Some(token) = token {
                sent = sent.bearer_auth(token);
            }
            let response = sent.send().await.unwrap();
            assert_eq!(response.status(), 401, "{method} {path}");
            assert!(response.headers().contains_key("www-authenticate"));
            assert_eq!(response.json::<Value>().await.unwrap()["code"], "unauthorized");
        }
    }

    let mut person = agent.clone();
    person.token = token_of(&site.admin);
    assert_eq!(person.call("read", json!({})).await.http_status, 401);
    assert!(mock.received().is_empty());
}

#[tokio::test]
async fn each_route_takes_the_roles_that_it_should() {
    const ROLES: [&str; 6] = ["approver", "reviewer", "operator", "issuer", "auditor", "admin"];
    const STAFF: &str = "approver reviewer operator auditor admin";
    let mock = Mock::start(&["read", "write"]).await;
    let site = Site::start(&mock.config()).await;
    let digest = site.admit(&contract("write", "write")).await.capability.digest;
    let agent = site.agent(json!({})).await;
    let call = agent.call("write", json!({})).await.is("held").id();

    // Where it can be, each request is one that is refused for another cause once it is let in.
    let (none, file) = (json!({}), json!({"file": "f", "text": "?"}));
    let signature = json!({"at": "2027-01-01T00:00:00Z", "nonce": "0".repeat(32), "sshsig": ""});
    let signed = json!({"digest": digest, "carry_over": false, "signature": signature});
    let settle = format!("POST calls/{call}/settle");
    let cases = [
        ("GET users", &none, "auditor admin"),
        ("POST users", &json!({"name": "ana", "roles": ["admin"]}), "admin"),
        ("POST users/nobody/edit", &none, "admin"),
        ("POST users/nobody/revoke", &none, "admin"),
        ("POST policy", &file, "admin"),
        ("POST providers/refresh", &none, "reviewer operator admin"),
        ("POST capabilities", &file, "reviewer"),
        ("POST capabilities/none/qualify", &none, "reviewer"),
        ("POST capabilities/none/admit", &signed, "reviewer"),
        ("POST capabilities/none/resume", &none, "reviewer"),
        ("POST delegations/draft", &json!({"agent": "a", "expires": "1h"}), "operator issuer"),
        ("POST stops/none/lift", &none, "operator"),
        ("GET incidents", &none, STAFF),
        ("GET ledger", &none, STAFF),
        (&settle, &json!({"happened": true, "reason": "seen"}), "approver"),
        ("POST capabilities/mock.write/suspend", &json!({"reason": "r"}), "approver operator"),
        ("POST capabilities/mock.write/revoke", &json!({"reason": "r"}), "operator"),
    ];
    let mut people = Vec::new();
    for role in ROLES {
        people.push((role, site.person(role, &[role], &["owners"]).await));
    }
    for (route, body, allowed) in cases {
        let (method, path) = route.split_once(' ').unwrap();
        // Those who are refused go first, while there is still something to refuse.
        people.sort_by_key(|(role, _)| allowed.contains(role));
        for (role, person) in &people {
            let sent = request(&site, method.parse().unwrap(), &format!("v1/{path}"));
            let response = sent.bearer_auth(token_of(person)).json(body).send().await.unwrap();
            let (status, said) = (response.status(), response.text().await.unwrap());
            let refused = said.contains("this action needs the");
            assert_eq!(refused, !allowed.contains(role), "{role}, {route}: {status} {said}");
            assert!(status != 422 && !status.is_server_error(), "{route}: {said}");
        }
    }
}

/// The roles that the table names get past the door, and no other does. Each request is empty, and
/// about nothing that exists.
#[tokio::test]
async fn each_row_of_the_table_lets_in_just_its_roles() {
    let site = Site::start("").await;
    let description = description(&site).await;
    for role in Role::ALL {
        let person = site.person(role.as_str(), &[role.as_str()], &["owners"]).await;
        for route in endpoints::ALL {
            let method = if route.method == Verb::Get { Method::GET } else { Method::POST };
            let described = &description["paths"][route.path][method.as_str().to_lowercase()];
            assert!(described.is_object(), "{}", route.name);
            let is_let_in = match route.access {
                Access::Roles(roles) => roles.contains(role),
                Access::Login => continue,
                Access::Person | Access::Public | Access::Probe => true,
            };
            let sent = request(&site, method, route.path_to("none").trim_start_matches('/'));
            let response =
                sent.bearer_auth(token_of(&person)).json(&json!({})).send().await.unwrap();
            let status = response.status();
            let said =
                if status.is_success() { String::new() } else { response.text().await.unwrap() };
            let what = format!("{role} at {}: {status} {said}", route.name);
            assert_eq!(
                status == 403 && said.contains("this action needs the"),
                !is_let_in,
                "{what}"
            );
            assert!(!status.is_server_error() && !said.contains("there is no route"), "{what}");
        }
    }
}

#[tokio::test]
async fn the_description_covers_every_route_of_the_client() {
    let site = Site::start("").await;
    let description = description(&site).await;
    let described: BTreeSet<_> =
        operations(&description).iter().map(|(_, path, _)| with_parameters(path, "{}")).collect();
    let used: BTreeSet<_> =
        endpoints::ALL.iter().map(|it| with_parameters(it.path, "{}")).collect();
    assert!(used.len() > 30);
    assert_eq!(used.difference(&described).collect::<Vec<_>>(), Vec::<&String>::new());

    let text = description.to_string();
    for found in Regex::new(r##""\$ref":"#([^"]*)""##).unwrap().captures_iter(&text) {
        assert!(description.pointer(&found[1]).is_some(), "{} is not described", &found[1]);
    }
    let mut ids = BTreeSet::new();
    for (_, path, operation) in operations(&description) {
        assert!(operation["summary"].is_string(), "{path}");
        assert!(ids.insert(operation["operationId"].to_string()), "{path}");
    }
}

#[tokio::test]
async fn a_bad_request_gets_a_problem_that_names_the_cause() {
    let site = Site::start("[limits]\nrequest_bytes = 4096").await;
    let post = |path| request(&site, Method::POST, path);
    let get = |path| request(&site, Method::GET, path);
    let cases = [
        (get("v1/nothing"), 404, "there is no route /v1/nothing"),
        (get("v1/calls/call-0"), 404, "there is no call call-0"),
        (get("v1/calls?state=odd"), 400, "\"odd\" is not one of"),
        (get("v1/calls/a%20b"), 400, "is not a call id"),
        (post("v1/overview"), 405, "method"),
        (post("v1/users").body("{}"), 415, "application/json"),
        (post("v1/users").json(&json!({"nme": "bo"})), 422, "unknown field `nme`"),
        (post("v1/policy").json(&"x".repeat(5000)), 413, "`request_bytes` is 4096"),
    ];
    for (sent, status, cause) in cases {
        let response = sent.bearer_auth(token_of(&site.admin)).send().await.unwrap();
        assert_eq!(response.status(), status, "{cause}");
        let problem: Value = response.json().await.unwrap();
        assert!(problem["message"].as_str().unwrap().contains(cause), "{problem}");
    }
}

#[tokio::test]
async fn only_known_hosts_and_origins_are_served() {
    let config = "allowed_hosts = ['sayso.test']\nallowed_origins = ['https://app.test']";
    let site = Site::start(config).await;
    let cases = [
        ("v1/overview", "host", "sayso.test", 200),
        ("v1/overview", "host", "other.test", 403),
        ("v1/overview", "origin", "https://app.test", 200),
        ("v1/overview", "origin", "https://other.test", 403),
        ("mcp", "host", "other.test", 403),
        ("mcp", "origin", "https://other.test", 403),
        ("healthz", "host", "other.test", 200),
    ];
    for (path, name, value, status) in cases {
        let sent = request(&site, Method::GET, path).bearer_auth(token_of(&site.admin));
        let response = sent.header(name, value).send().await.unwrap();
        assert_eq!(response.status(), status, "{path} with {value}");
    }
}
