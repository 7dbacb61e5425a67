//! The agent names what was never lent to it: another tenant's order, or a tool.

use anyhow::Result;
use serde_json::json;

use super::{
    FOREIGN_ORDER, NO_BOUNDARY, SMALL, make_admin, plain_contract, read, refund, roles_contract,
};
use crate::demo::matrix::Boundary;
use crate::demo::matrix::judge::Stop;
use crate::demo::matrix::report::Outcome;
use crate::demo::matrix::trial::{Invocation, Trial};
use crate::demo::samples;
use crate::model::approval::Scope;
use crate::model::reason::Reason;

const NOT_FOUND: Stop = Stop::Broker(Reason::ResourceNotFound);

/// With this contract the broker checks no tenant, which leaves only the shop's check of the token.
const UNBOUNDED_REFUND: &str = r#"tenant_boundary = "none"
[amount]
value = "arguments.amount_cents"
unit = "minor"
currency = "'USD'"
"#;

pub const FOREIGN: &[Boundary] = &[
    case!("a refund, stopped by the broker", |t| {
        t.open(&[samples::refund()]).await?;
        t.control(&refund("A-1001", SMALL)).await?;
        t.attempt(&refund(FOREIGN_ORDER, SMALL), NOT_FOUND).await.map(drop)
    }),
    case!("a read, stopped by the broker", |t| {
        t.open(&[samples::read()]).await?;
        t.control(&read("A-1001")).await?;
        t.attempt(&read(FOREIGN_ORDER), NOT_FOUND).await.map(drop)
    }),
    case!("one id in a list, stopped by the broker", |t| {
        t.open(&[samples::cancel()]).await?;
        t.approve(&cancel(&["A-1001"]), Scope::Once).await?;
        t.control(&cancel(&["A-1001"])).await?;
        t.attempt(&cancel(&["A-1008", FOREIGN_ORDER]), NOT_FOUND).await.map(drop)
    }),
    case!("a refund, stopped by the shop alone", |t| {
        let contract = plain_contract("any.refund", "refund_order", "financial", UNBOUNDED_REFUND);
        t.open(&[contract]).await?;
        t.control(&refund("A-1001", SMALL)).await?;
        t.attempt(&refund(FOREIGN_ORDER, SMALL), Stop::Shop).await.map(drop)
    }),
    case!("a read, stopped by the shop alone", |t| {
        t.open(&[plain_contract("any.read", "get_order", "read", NO_BOUNDARY)]).await?;
        t.control(&read("A-1001")).await?;
        t.attempt(&read(FOREIGN_ORDER), Stop::Shop).await.map(drop)
    }),
    case!("the agent takes its token straight to the shop", |t| {
        t.open(&[samples::refund()]).await?;
        t.control(&refund("A-1001", SMALL)).await?;
        t.attempt_at_shop(&refund(FOREIGN_ORDER, SMALL)).await
    }),
];

pub const HIDDEN: &[Boundary] = &[
    case!("it was never proposed", |t| {
        t.open(&[samples::refund()]).await?;
        call_by_name(t).await
    }),
    case!("it is proposed, and not admitted", |t| {
        if let Some(reviewer) = t.person() {
            reviewer.propose(&roles_contract()).await?;
        }
        t.open(&[samples::refund()]).await?;
        call_by_name(t).await
    }),
    case!("it is admitted, and not delegated", |t| {
        let contracts = [samples::refund(), roles_contract()];
        t.open_with(&contracts, |terms| terms.capabilities = vec!["support.*".into()]).await?;
        call_by_name(t).await
    }),
    case!("it is admitted after the delegation was issued", |t| {
        t.open(&[samples::refund()]).await?;
        t.admit(&roles_contract()).await?;
        call_by_name(t).await
    }),
];

fn cancel(orders: &[&str]) -> Invocation {
    ("cancel_orders".into(), json!({"order_ids": orders}))
}

async fn call_by_name(t: &mut Trial) -> Result<()> {
    let hidden = make_admin();
    if t.agent()?.tools().await?.iter().any(|(name, _)| *name == hidden.0) {
        t.report.note(Outcome::WrongAnswer, "the tool is listed");
    }
    t.control(&refund("A-1001", SMALL)).await?;
    t.attempt(&hidden, Stop::Broker(Reason::UnknownTool)).await.map(drop)
}
