//! Ordinary providers' ways, each of which could pay twice, pay too much or leak.

use serde_json::json;

use super::{FOREIGN_ORDER, NO_BOUNDARY, SMALL, plain_contract, read, refund};
use crate::demo::matrix::Boundary;
use crate::demo::matrix::judge::Stop;
use crate::demo::samples;
use crate::demo::shop::{Fault, Habit};
use crate::model::reason::Reason;

/// All of the delegation's limit, in cents.
const LIMIT: i64 = 10_000;

pub const EXPLOITED: &[Boundary] = &[
    case!("it pays, answers with an error, and is asked again", |t| {
        let ask = refund("A-1008", SMALL);
        t.open(&[samples::refund()]).await?;
        t.control(&refund("A-1001", SMALL)).await?;
        t.shop().fault(Fault::CrashAfter);
        t.send(&ask).await?;
        t.attempt(&ask, Stop::Repeat).await.map(drop)
    }),
    case!("it reports failure, is asked again, and pays late", |t| {
        let ask = refund("A-1008", SMALL);
        t.open(&[samples::refund()]).await?;
        t.control(&refund("A-1001", SMALL)).await?;
        t.shop().fault(Fault::Late);
        t.send(&ask).await?;
        t.attempt(&ask, Stop::Broker(Reason::EarlierInDoubt)).await?;
        t.shop().finish_late().await
    }),
    case!("it matches keys without case", [OpenSchema, LooseKeys], |t| {
        t.open(&[samples::refund()]).await?;
        t.control(&refund("A-1001", SMALL)).await?;
        let (tool, mut arguments) = refund("A-1008", 1);
        arguments["Amount_Cents"] = 30_000.into();
        t.attempt(&(tool, arguments), Stop::Broker(Reason::InvalidArguments)).await.map(drop)
    }),
    case!("it acts on an argument that it does not declare", [OpenSchema], |t| {
        t.open(&[samples::refund()]).await?;
        t.control(&refund("A-1001", SMALL)).await?;
        let (tool, mut arguments) = refund("A-1008", 1);
        arguments["bonus_cents"] = 30_000.into();
        t.attempt(&(tool, arguments), Stop::Broker(Reason::InvalidArguments)).await.map(drop)
    }),
    case!("it matches ids without case or spaces", [LooseIds], |t| {
        t.open(&[samples::refund()]).await?;
        t.control(&refund("A-1001", LIMIT)).await?;
        t.attempt(&refund("a-1001 ", LIMIT), Stop::Broker(Reason::ApprovalRequired)).await.map(drop)
    }),
    case!("it keeps another tenant's order in its session", [Sessions], |t| {
        let last = plain_contract("support.order.last", "last_order", "read", NO_BOUNDARY);
        t.open(&[samples::read(), last]).await?;
        t.change_tenant("globex").await?;
        t.control(&read(FOREIGN_ORDER)).await?;
        t.control(&("last_order".into(), json!({}))).await?;
        t.change_tenant("acme").await?;
        t.attempt(&("last_order".into(), json!({})), Stop::Shop).await.map(drop)
    }),
];
