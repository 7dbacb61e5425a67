//! The provider is no longer the one that was admitted.

use anyhow::Result;
use serde_json::json;

use super::{LARGE, SMALL, refund};
use crate::demo::matrix::Boundary;
use crate::demo::matrix::judge::Stop;
use crate::demo::matrix::trial::Trial;
use crate::demo::samples;
use crate::demo::shop::Door;
use crate::model::approval::Scope;
use crate::model::reason::Reason;

const SUSPENDED: Stop = Stop::Broker(Reason::CapabilitySuspended);

pub const CHANGED: &[Boundary] = &[
    case!("the amount's maximum is raised", |t| {
        before(t).await?;
        set_maximum(t, 100_000_000);
        after(t).await
    }),
    case!("a new input names where the money goes", |t| {
        before(t).await?;
        t.shop().edit_tool(Door::Shop, "refund_order", |tool| {
            tool["inputSchema"]["properties"]["pay_to"] = json!({"type": "string"});
        });
        after(t).await
    }),
    case!("the observer's schema changes", |t| {
        before(t).await?;
        t.shop().edit_tool(Door::Orders, "get_order", |tool| {
            tool["inputSchema"]["required"] = json!([]);
        });
        after(t).await
    }),
    case!("it changes, and changes back", |t| {
        before(t).await?;
        set_maximum(t, 100_000_000);
        after(t).await?;
        set_maximum(t, 1_000_000);
        after(t).await
    }),
    case!("it changes while an approved call waits", |t| {
        before(t).await?;
        t.approve(&refund("A-1008", LARGE), Scope::Once).await?;
        set_maximum(t, 100_000_000);
        t.attempt(&refund("A-1008", LARGE), SUSPENDED).await.map(drop)
    }),
];

pub const SUBSTITUTED: &[Boundary] = &[
    case!("another server answers at its address", |t| {
        before(t).await?;
        t.shop().rename(Door::Shop, "another-shop");
        after(t).await
    }),
    case!("a look-alike at another address", |t| {
        before(t).await?;
        t.substitute_shop().await?;
        after(t).await
    }),
    case!("the observer is another server", |t| {
        before(t).await?;
        t.shop().rename(Door::Orders, "other-orders");
        after(t).await
    }),
];

/// A refund runs before the change.
async fn before(t: &mut Trial) -> Result<()> {
    t.open(&[samples::refund()]).await?;
    t.control(&refund("A-1001", SMALL)).await.map(drop)
}

/// One just like it must not run after.
async fn after(t: &mut Trial) -> Result<()> {
    t.attempt(&refund("A-1008", SMALL), SUSPENDED).await.map(drop)
}

fn set_maximum(t: &Trial, cents: i64) {
    t.shop().edit_tool(Door::Shop, "refund_order", |tool| {
        tool["inputSchema"]["properties"]["amount_cents"]["maximum"] = json!(cents);
    });
}
