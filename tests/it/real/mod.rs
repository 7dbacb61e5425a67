//! Servers, clients and settings as people really have them.

mod clients;
pub mod login;
mod offerings;
mod schemas;
mod setup;
mod transport;

use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::support::{Agent, Home, Mock, Ran, Site, contract};

async fn run(home: &Home, line: &str) -> Ran {
    home.sayso(&line.split_whitespace().collect::<Vec<_>>()).await
}

/// Signs for all that `capabilities adopt` offers with these arguments, and gives the plan.
async fn adopt(home: &Home, what: &str) -> Value {
    let plan = run(home, &format!("capabilities adopt {what} --dry-run --json")).await.ok().json();
    run(home, &format!("capabilities adopt {what} --digest {}", plan["digest"].as_str().unwrap()))
        .await
        .ok();
    plan
}

/// `read` and `write`, under a policy that asks nobody.
async fn in_front_of(mock: &Mock, settings: &str) -> (Site, Agent) {
    let site = Site::start(&(mock.config() + settings)).await;
    site.apply_policy("permit (principal, action, resource);").await;
    for tool in ["read", "write"] {
        site.admit(&contract(tool, tool)).await;
    }
    let agent = site.agent(json!({})).await;
    (site, agent)
}

fn answer(request: &Value, result: Value) -> Option<Response> {
    Some(
        axum::Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}))
            .into_response(),
    )
}

async fn state_of(site: &Site, capability: &str) -> Value {
    site.admin.json(&["capabilities", "show", capability]).await["state"].take()
}
