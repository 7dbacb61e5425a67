//! What goes with authority that is taken away: its holds, approvals and grants.

use std::collections::HashSet;

use crate::ledger::Event;
use crate::model::approval::{Grant, GrantState};
use crate::model::call::{Call, CallStatus, Ending};
use crate::model::capability::{Capability, Lifecycle};
use crate::model::delegation::{Delegation, DelegationState};
use crate::model::digest::Digest;
use crate::model::drift::{Drift, DriftState};
use crate::model::ids::UserName;
use crate::model::problem::Outcome;
use crate::model::reason::{Denial, Reason};
use crate::model::time::Timestamp;
use crate::model::user::Remark;
use crate::store::{Db, Tx};

/// The calls and grants under some authority.
#[derive(Default)]
pub struct Touched {
    pub holds: Vec<Call>,
    pub running: Vec<Call>,
    pub grants: Vec<Grant>,
}

impl Touched {
    pub async fn find(
        db: &mut Db,
        now: Timestamp,
        call_test: impl Fn(&Call) -> bool,
        grant_test: impl Fn(&Grant) -> bool,
    ) -> Outcome<Self> {
        let calls = db.live_calls().await?.into_iter().filter(call_test);
        let (holds, running) = calls.partition(|call| call.is_open());
        let grants = db.live_grants(now).await?.into_iter().filter(grant_test).collect();
        Ok(Self { holds, running, grants })
    }

    /// Keeps with a drift item what its suspension voided.
    pub fn note_in(self, item: &mut Drift) {
        item.voided_holds.extend(self.holds.into_iter().map(|call| call.id));
        item.voided_grants.extend(self.grants.into_iter().map(|grant| grant.id));
    }

    pub(super) async fn void(&mut self, tx: &mut Tx, why: &Remark, denial: Denial) -> Outcome<()> {
        self.end(tx, why, denial).await?;
        tx.raise_epoch();
        Ok(())
    }

    async fn end(&mut self, tx: &mut Tx, why: &Remark, denial: Denial) -> Outcome<()> {
        for call in &mut self.holds {
            tx.end_call(why.by.clone(), call, Ending::Voided, denial.clone());
        }
        for grant in &mut self.grants {
            (grant.state, grant.revocation) = (GrantState::Revoked, Some(why.clone()));
            tx.put_grant(grant).await?;
            tx.record(
                why.by.clone(),
                &grant.id,
                Event::GrantRevoked { reason: why.reason.clone() },
            );
        }
        Ok(())
    }
}

/// Takes back all that a person has approved, so that none of it counts if their name returns.
pub(super) async fn strike_signatures(tx: &mut Tx, user: &UserName, why: &Remark) -> Outcome<()> {
    let signed =
        |call: &Call| call.hold.iter().flat_map(|it| &it.approvals).any(|it| it.by == *user);
    let mut touched = Touched::find(tx, why.at, signed, |it| it.signers.contains(user)).await?;
    // The calls stay open: the gates hold one again when it has too few signatures.
    for mut call in std::mem::take(&mut touched.holds) {
        call.hold.iter_mut().for_each(|hold| hold.approvals.retain(|it| it.by != *user));
        tx.put_call(&call);
    }
    touched.void(tx, why, Reason::GrantRevoked.because("The approval was revoked.")).await
}

/// Suspends or retires a version, and voids its holds and grants.
pub async fn halt(
    tx: &mut Tx,
    version: &mut Capability,
    state: Lifecycle,
    why: Remark,
) -> Outcome<Touched> {
    version.move_to(state)?;
    version.halt = Some(why.clone());
    tx.put_version(version).await?;
    let (digest, reason) = (version.digest, why.reason.clone());
    let event = if state == Lifecycle::Retired {
        close_drift(tx, digest, &why).await?;
        Event::CapabilityRetired { version: digest, reason }
    } else {
        Event::CapabilitySuspended { version: digest, reason }
    };
    tx.record(why.by.clone(), &version.id, event);
    let (Some(_), Err(denial)) = (&version.admission, version.check_serving()) else {
        return Ok(Touched::default());
    };
    let (now, of_it) = (tx.now(), |call: &Call| call.request.version == Some(digest));
    let mut touched = Touched::find(tx, now, of_it, |grant| grant.names(digest)).await?;
    touched.void(tx, &why, denial).await?;
    Ok(touched)
}

pub async fn close_drift(tx: &mut Tx, version: Digest, why: &Remark) -> Outcome<()> {
    for mut item in tx.drift_of(version).await? {
        if item.state == DriftState::Open {
            (item.state, item.decision) = (DriftState::Closed, Some(why.clone()));
            tx.put_drift(&item).await?;
        }
    }
    Ok(())
}

/// Revokes them, and voids their holds and grants. Those are read once, however many there are.
pub(super) async fn revoke_delegations(
    tx: &mut Tx,
    delegations: &mut [Delegation],
    why: &Remark,
) -> Outcome<Touched> {
    for delegation in delegations.iter_mut() {
        (delegation.state, delegation.revocation) = (DelegationState::Revoked, Some(why.clone()));
        tx.update_delegation(delegation).await?;
        let event = Event::DelegationRevoked { reason: why.reason.clone() };
        tx.record(why.by.clone(), &delegation.id, event);
    }
    let (ids, now): (HashSet<_>, _) = (delegations.iter().map(|it| &it.id).collect(), tx.now());
    let under_one = |call: &Call| ids.contains(&call.request.delegation);
    let mut touched = Touched::find(tx, now, under_one, |it| ids.contains(&it.delegation)).await?;
    touched.end(tx, why, Reason::DelegationRevoked.because("The delegation was revoked.")).await?;
    tx.raise_epoch_for(ids.into_iter().cloned().collect()).await?;
    Ok(touched)
}
