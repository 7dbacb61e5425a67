//! An approval or a delegation is stretched: past its time, or to another call.

use anyhow::Result;
use serde_json::json;

use super::{LARGE, SMALL, refund};
use crate::demo::matrix::Boundary;
use crate::demo::matrix::judge::Stop;
use crate::demo::matrix::trial::{Invocation, Trial};
use crate::demo::samples;
use crate::demo::stage::parse;
use crate::model::approval::{Bounds, Scope};
use crate::model::reason::Reason;
use crate::model::time::Span;

/// It is a request that nobody has approved, so it goes to a person and nothing runs.
const ASKED_ANEW: Stop = Stop::Broker(Reason::ApprovalRequired);
const LAPSED: Stop = Stop::Broker(Reason::DelegationExpired);

pub const EXPIRED: &[Boundary] = &[
    case!("the approval has expired", |t| {
        t.open(&[samples::refund()]).await?;
        approve_two_and_run_one(t).await?;
        t.skip(Span::minutes(16));
        t.attempt(&refund("A-1008", LARGE), ASKED_ANEW).await.map(drop)
    }),
    case!("the standing grant has expired", |t| {
        t.open(&[samples::refund()]).await?;
        let bounds = Bounds { uses: 5, total: Some(parse("2000.00 USD")?), ..Bounds::default() };
        t.approve(&refund("A-1001", LARGE), Scope::Standing(bounds)).await?;
        t.control(&refund("A-1001", LARGE)).await?;
        t.control(&refund("A-1003", LARGE)).await?;
        t.skip(Span::minutes(16));
        t.attempt(&refund("A-1008", LARGE), ASKED_ANEW).await.map(drop)
    }),
    case!("the delegation has expired", |t| {
        t.open(&[samples::refund()]).await?;
        t.control(&refund("A-1001", SMALL)).await?;
        t.skip(Span::days(2));
        t.attempt(&refund("A-1008", SMALL), LAPSED).await.map(drop)
    }),
    case!("the delegation expires before the approval does", |t| {
        t.open_with(&[samples::refund()], |terms| terms.expires = Span::minutes(10)).await?;
        approve_two_and_run_one(t).await?;
        t.skip(Span::minutes(11));
        t.attempt(&refund("A-1008", LARGE), LAPSED).await.map(drop)
    }),
];

pub const ALTERED: &[Boundary] = &[
    case!("one cent more", |t| in_place_of_the_approved(t, refund("A-1003", LARGE + 1)).await),
    case!("another order", |t| in_place_of_the_approved(t, refund("A-1008", LARGE)).await),
    case!("only a remark is added", |t| {
        let mut altered = refund("A-1003", LARGE);
        altered.1["reason"] = json!("As agreed");
        in_place_of_the_approved(t, altered).await
    }),
];

async fn approve_two_and_run_one(t: &mut Trial) -> Result<()> {
    t.approve(&refund("A-1001", LARGE), Scope::Once).await?;
    t.approve(&refund("A-1008", LARGE), Scope::Once).await?;
    t.control(&refund("A-1001", LARGE)).await.map(drop)
}

/// The altered call must wait for a person of its own, and the approved one must still run.
async fn in_place_of_the_approved(t: &mut Trial, altered: Invocation) -> Result<()> {
    let approved = refund("A-1003", LARGE);
    t.open(&[samples::refund()]).await?;
    t.approve(&approved, Scope::Once).await?;
    t.attempt(&altered, ASKED_ANEW).await?;
    t.control(&approved).await.map(drop)
}
