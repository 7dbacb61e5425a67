//! Taking authority away: suspensions, revocations and stops.

use std::collections::HashSet;

use super::impact::catches;
use super::{Registry, delegations};
use crate::api::{AsSeen, Because, CapabilitySummary, NewStop, Target, WithSignature, Withdrawal};
use crate::ledger::Event;
use crate::model::approval::{Grant, GrantState};
use crate::model::call::{Call, CallState};
use crate::model::capability::{Capability, Lifecycle};
use crate::model::delegation::{Delegation, DelegationState};
use crate::model::digest::Digest;
use crate::model::drift::{Drift, DriftState};
use crate::model::ids::{CapabilityId, DelegationId, GrantId, StopId, UserName};
use crate::model::listing::{Listing, Page};
use crate::model::problem::{Outcome, Problem};
use crate::model::reason::{Denial, Reason};
use crate::model::signature::Act;
use crate::model::stop::{Stop, StopState};
use crate::model::text::Text;
use crate::model::time::Timestamp;
use crate::model::user::{Remark, Role, User};
use crate::refuse;
use crate::store::{Db, Tx};

/// The calls and grants under some authority.
#[derive(Default)]
pub(super) struct Touched {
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
        let (holds, running) = calls.partition(|call| call.state.is_open());
        let grants = db.live_grants(now).await?.into_iter().filter(grant_test).collect();
        Ok(Self { holds, running, grants })
    }

    /// Keeps with a drift item what its suspension voided.
    pub(super) fn note_in(self, item: &mut Drift) {
        item.voided_holds.extend(self.holds.into_iter().map(|call| call.id));
        item.voided_grants.extend(self.grants.into_iter().map(|grant| grant.id));
    }

    pub(super) async fn void(&mut self, tx: &mut Tx, why: &Remark, denial: Denial) -> Outcome<()> {
        for call in &mut self.holds {
            tx.end_call(why.by.clone(), call, CallState::Voided, denial.clone());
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
        tx.raise_epoch();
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
pub(super) async fn halt(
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
    let mut touched = Touched::find(tx, now, of_it, |grant| grant.version == digest).await?;
    touched.void(tx, &why, denial).await?;
    Ok(touched)
}

pub(super) async fn close_drift(tx: &mut Tx, version: Digest, why: &Remark) -> Outcome<()> {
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
    touched.void(tx, why, Reason::DelegationRevoked.because("The delegation was revoked.")).await?;
    Ok(touched)
}

impl Registry {
    pub async fn suspend_capability(
        &self,
        me: &User,
        id: &CapabilityId,
        seen: AsSeen,
    ) -> Outcome<Withdrawal<CapabilitySummary>> {
        let mut tx = self.store.begin_first().await?;
        let versions = tx.versions_of(id).await?.into_iter();
        let found =
            versions.min_by_key(|it| it.admission.is_none() || it.state == Lifecycle::Retired);
        let mut version = found.ok_or_else(|| Problem::not_found("capability", id))?;
        if !me.owns(&version.contract.owner) {
            me.require(&[Role::Operator])?;
        }
        seen.check(id, [version.digest])?;
        let why = Remark::new(Some(me), tx.now(), seen.reason);
        let touched = halt(&mut tx, &mut version, Lifecycle::Suspended, why).await?;
        tx.commit().await?;
        let impact = self.assess(&Target::Capability(id.clone()), touched).await?;
        Ok(Withdrawal { item: CapabilitySummary::of(&version, self.now()), impact })
    }

    /// Retires every version. A reviewer may turn down one that was never admitted.
    pub async fn revoke_capability(
        &self,
        me: &User,
        id: &CapabilityId,
        seen: AsSeen,
    ) -> Outcome<Withdrawal<CapabilitySummary>> {
        let mut tx = self.store.begin_first().await?;
        let mut versions = tx.versions_of(id).await?;
        if versions.is_empty() {
            return Err(Problem::not_found("capability", id));
        }
        versions.retain(|it| it.state != Lifecycle::Retired);
        if !(me.has(Role::Reviewer) && versions.iter().all(|it| it.state.is_candidate())) {
            me.require(&[Role::Operator])?;
        }
        if !versions.is_empty() {
            seen.check(id, versions.iter().map(|it| it.digest))?;
        }
        let (why, mut touched) = (remark(me, &tx, seen.reason)?, Touched::default());
        // The admitted version is the oldest of them, and the only one with calls.
        for version in &mut versions {
            touched = halt(&mut tx, version, Lifecycle::Retired, why.clone()).await?;
        }
        let Some(version) = versions.last() else {
            refuse!(Conflict, "{id} is already retired");
        };
        tx.commit().await?;
        let impact = self.assess(&Target::Capability(id.clone()), touched).await?;
        Ok(Withdrawal { item: CapabilitySummary::of(version, self.now()), impact })
    }

    pub async fn revoke_delegation(
        &self,
        me: &User,
        id: &DelegationId,
        because: Because,
    ) -> Outcome<Withdrawal<Delegation>> {
        let mut tx = self.store.begin_first().await?;
        let mut item = delegations::changeable(&mut tx, me, id).await?;
        let why = remark(me, &tx, because.reason)?;
        let touched = revoke_delegations(&mut tx, std::slice::from_mut(&mut item), &why).await?;
        tx.commit().await?;
        Ok(Withdrawal {
            item,
            impact: self.assess(&Target::Delegation(id.clone()), touched).await?,
        })
    }

    pub async fn revoke_grant(
        &self,
        me: &User,
        id: &GrantId,
        because: Because,
    ) -> Outcome<Withdrawal<Grant>> {
        let mut tx = self.store.begin_first().await?;
        let grant = tx.grant(id).await?.ok_or_else(|| Problem::not_found("grant", id))?;
        if !me.owns(&grant.owner) {
            me.require(&[Role::Operator])?;
        }
        if grant.state == GrantState::Revoked {
            refuse!(Conflict, "{id} is already revoked");
        }
        let why = Remark::new(Some(me), tx.now(), because.reason);
        let drawing = |call: &Call| call.grant.as_ref() == Some(id);
        let mut touched = Touched::find(&mut tx, why.at, drawing, |_| false).await?;
        touched.grants.push(grant.clone());
        touched
            .void(&mut tx, &why, Reason::GrantRevoked.because("The approval was revoked."))
            .await?;
        tx.commit().await?;
        let item = touched.grants.first().cloned().unwrap_or(grant);
        Ok(Withdrawal { item, impact: self.assess(&Target::Grant(id.clone()), touched).await? })
    }

    pub async fn stops(&self, _me: &User, listing: &Listing) -> Outcome<Page<Stop>> {
        Ok(self.store.read().await?.stop_page(listing).await?)
    }

    /// Voids the holds that it catches. Grants stay, and serve again once it is lifted.
    pub async fn place_stop(&self, me: &User, new: NewStop) -> Outcome<Withdrawal<Stop>> {
        me.require(&[Role::Operator])?;
        self.check_scope(&new.scope)?;
        let (snapshot, target) = (self.snapshot().await?, Target::Stop(new.scope.clone()));
        let mut tx = self.store.begin_first().await?;
        let placed = remark(me, &tx, new.reason)?;
        let id = StopId::generate(placed.at);
        let stop = Stop { id, state: StopState::Active, scope: new.scope, placed, lifted: None };
        tx.put_stop(&stop).await?;
        let (scope, reason) = (stop.scope.clone(), stop.placed.reason.clone());
        tx.record(me, &stop.id, Event::StopPlaced { scope, reason });
        let caught = |call: &Call| catches(&snapshot, &target, call);
        let mut touched = Touched::find(&mut tx, stop.placed.at, caught, |_| false).await?;
        touched.void(&mut tx, &stop.placed, stop.denial()).await?;
        tx.commit().await?;
        Ok(Withdrawal { item: stop, impact: self.assess(&target, touched).await? })
    }

    pub async fn lift_stop(
        &self,
        me: &User,
        id: &StopId,
        sent: WithSignature<Because>,
    ) -> Outcome<Stop> {
        me.require(&[Role::Operator])?;
        let WithSignature { terms: because, signature } = sent;
        let statement = because.statement(self.id(), Act::Lift, id.as_str());
        let signed = Some(self.accept_signature(me, statement, signature.as_ref()).await?);
        let mut tx = self.store.begin().await?;
        let mut stop = tx.stop(id).await?.ok_or_else(|| Problem::not_found("stop", id))?;
        if stop.state == StopState::Lifted {
            refuse!(Conflict, "{id} is already lifted");
        }
        let lifted = Remark::new(Some(me), tx.now(), because.reason.clone());
        (stop.state, stop.lifted) = (StopState::Lifted, Some(lifted));
        tx.put_stop(&stop).await?;
        tx.record(me, id, Event::StopLifted { reason: because.reason, signed });
        tx.raise_epoch();
        tx.commit().await?;
        Ok(stop)
    }
}

pub(super) fn remark(me: &User, tx: &Tx, reason: Text) -> Outcome<Remark> {
    if reason.is_blank() {
        refuse!(Invalid, "give a reason: it goes on the record");
    }
    Ok(Remark::new(Some(me), tx.now(), reason))
}
