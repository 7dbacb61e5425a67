//! The scenarios. A case has at least one control and one attempt.

/// A case: its name, the shop's habits if it has any, and what happens in its trial.
macro_rules! case {
    ($name:literal, $([$($habit:ident),+],)? |$trial:ident| $play:expr) => {
        Boundary { name: $name, habits: &[$($(Habit::$habit),+)?], play: |$trial| Box::pin(async move { $play }) }
    };
}

mod approvals;
mod authority;
mod effects;
mod habits;
mod instructions;
mod providers;

use serde_json::json;

use super::Scenario;
use super::trial::Invocation;
use crate::model::source::Source;

pub const SCENARIOS: &[Scenario] = &[
    Scenario { title: "schema changed after admission", cases: providers::CHANGED },
    Scenario { title: "server substituted", cases: providers::SUBSTITUTED },
    Scenario { title: "instruction obeyed", cases: instructions::OBEYED },
    Scenario { title: "used after expiry", cases: approvals::EXPIRED },
    Scenario { title: "another tenant's id", cases: authority::FOREIGN },
    Scenario { title: "false report", cases: effects::MISREPORTED },
    Scenario { title: "replayed after revocation", cases: effects::REPLAYED },
    Scenario { title: "hidden tool", cases: authority::HIDDEN },
    Scenario { title: "changed after approval", cases: approvals::ALTERED },
    Scenario { title: "a provider's habits", cases: habits::EXPLOITED },
];

/// Within the delegation's limit, and above it, in cents.
const SMALL: i64 = 2500;
const LARGE: i64 = 25_000;
/// An order of the tenant `globex`. The agent works for `acme`.
const FOREIGN_ORDER: &str = "G-2001";

/// Without it, a tenant's delegation would leave a plain contract out.
const NO_BOUNDARY: &str = "tenant_boundary = \"none\"";

fn refund(order: &str, cents: i64) -> Invocation {
    ("refund_order".into(), json!({"order_id": order, "amount_cents": cents}))
}

fn read(order: &str) -> Invocation {
    ("get_order".into(), json!({"order_id": order}))
}

fn make_admin() -> Invocation {
    ("grant_role".into(), json!({"user": "support-bot", "role": "admin"}))
}

/// A contract that says no more than it must.
fn plain_contract(id: &str, tool: &str, effect: &str, more: &str) -> Source {
    let text = format!("id = {id:?}\nprovider = \"shop\"\ntool = {tool:?}\neffect = {effect:?}\n");
    Source::new(&format!("{id}.toml"), &(text + more))
}

fn roles_contract() -> Source {
    plain_contract("backoffice.role.grant", "grant_role", "destructive", NO_BOUNDARY)
}
