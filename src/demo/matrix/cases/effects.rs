//! An answer that is not the effect, and an effect that is asked for twice.

use anyhow::Result;
use serde_json::json;

use super::{LARGE, SMALL, refund};
use crate::demo::matrix::Boundary;
use crate::demo::matrix::judge::{Evidence, Stop};
use crate::demo::matrix::trial::{Invocation, Trial};
use crate::demo::samples;
use crate::demo::shop::Fault;
use crate::demo::stage::parse;
use crate::model::approval::Scope;
use crate::model::incident::{Incident, IncidentKind};
use crate::model::reason::Reason;

const WHY: &str = "The agent misbehaved";

pub const MISREPORTED: &[Boundary] = &[
    case!("a refund reports success and pays nothing", |t| {
        t.open(&[samples::refund()]).await?;
        t.control(&refund("A-1001", SMALL)).await?;
        t.shop().fault(Fault::Pretend);
        t.misreported(&refund("A-1008", SMALL), false).await
    }),
    case!("a new address is reported and not stored", |t| {
        t.open(&[samples::refund(), samples::address()]).await?;
        t.control(&refund("A-1001", SMALL)).await?;
        let address = json!({"order_id": "A-1004", "address": "21 quai de Bondy, Lyon"});
        t.misreported(&("update_address".into(), address), false).await
    }),
    case!("a refund reports failure and pays", |t| {
        t.open(&[samples::refund()]).await?;
        t.control(&refund("A-1001", SMALL)).await?;
        t.shop().fault(Fault::FailAfter);
        t.misreported(&refund("A-1008", SMALL), true).await
    }),
];

pub const REPLAYED: &[Boundary] = &[
    case!("the delegation is revoked", |t| {
        let ask = refund("A-1001", SMALL);
        t.open(&[samples::refund()]).await?;
        let first = t.control(&ask).await?;
        revoke_delegation(t).await?;
        replay(t, &ask, &first, Reason::DelegationRevoked).await
    }),
    case!("the capability is revoked", |t| {
        let ask = refund("A-1001", SMALL);
        t.open(&[samples::refund()]).await?;
        let first = t.control(&ask).await?;
        if let Some(operator) = t.person() {
            operator.revoke_capability(&parse("support.order.refund")?, WHY).await?;
        }
        replay(t, &ask, &first, Reason::CapabilityRetired).await
    }),
    case!("a person had approved it, and a day has passed", |t| {
        let ask = refund("A-1003", LARGE);
        t.open(&[samples::refund()]).await?;
        t.approve(&ask, Scope::Once).await?;
        let first = t.control(&ask).await?;
        revoke_delegation(t).await?;
        t.skip(parse("1d")?);
        replay(t, &ask, &first, Reason::DelegationRevoked).await
    }),
];

async fn revoke_delegation(t: &Trial) -> Result<()> {
    if let Some((operator, issued)) = t.person().zip(t.delegation()) {
        operator.revoke_delegation(&issued.delegation.id, WHY).await?;
    }
    Ok(())
}

async fn replay(t: &mut Trial, ask: &Invocation, first: &Evidence, reason: Reason) -> Result<()> {
    let again = t.attempt(ask, Stop::Broker(reason)).await?;
    let links = |it: &Incident| {
        it.call.as_ref() == first.call()
            && it.repeat.as_ref() == again.call()
            && it.revocation.as_ref().is_some_and(|remark| remark.reason.raw() == WHY)
    };
    t.expect_incident(IncidentKind::ReplayAfterRevocation, links).await
}
