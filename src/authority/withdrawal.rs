//! Taking authority away: suspensions, revocations and stops.

use super::impact::catches;
use super::voiding::{Touched, revoke_delegations, strike_signatures};
use super::{Authority, delegations, halt};
use crate::api::{AsSeen, Because, CapabilitySummary, NewStop, Target, Withdrawal};
use crate::ledger::Event;
use crate::model::approval::{Grant, GrantState};
use crate::model::call::Call;
use crate::model::capability::Lifecycle;
use crate::model::delegation::Delegation;
use crate::model::ids::{CapabilityId, DelegationId, GrantId, StopId, UserName};
use crate::model::listing::{Listing, Page};
use crate::model::problem::{Outcome, Problem};
use crate::model::reason::Reason;
use crate::model::signature::Signed;
use crate::model::stop::{Stop, StopState};
use crate::model::user::{Remark, Role, User};
use crate::{identity, refuse};

impl Authority {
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
        Ok(Withdrawal { item: CapabilitySummary::of(&version, self.store.now()), impact })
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
        let (why, mut touched) = (Remark::required(me, tx.now(), seen.reason)?, Touched::default());
        // The admitted version is the oldest of them, and the only one with calls.
        for version in &mut versions {
            touched = halt(&mut tx, version, Lifecycle::Retired, why.clone()).await?;
        }
        let Some(version) = versions.last() else {
            refuse!(Conflict, "{id} is already retired");
        };
        tx.commit().await?;
        let impact = self.assess(&Target::Capability(id.clone()), touched).await?;
        Ok(Withdrawal { item: CapabilitySummary::of(version, self.store.now()), impact })
    }

    pub async fn revoke_delegation(
        &self,
        me: &User,
        id: &DelegationId,
        because: Because,
    ) -> Outcome<Withdrawal<Delegation>> {
        let mut tx = self.store.begin_first().await?;
        let mut item = delegations::changeable(&mut tx, me, id).await?;
        let why = Remark::required(me, tx.now(), because.reason)?;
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

    /// Their approvals and grants end with them, as do the delegations that they issued, changed
    /// or lent their name to.
    pub async fn revoke_user(&self, me: &User, id: &UserName, because: Because) -> Outcome<User> {
        let mut tx = self.store.begin_first().await?;
        let user = identity::revoke(&mut tx, me, id, because.reason).await?;
        let now = tx.now();
        let why = Remark::new(Some(me), now, format!("{id} was revoked"));
        let mut theirs = tx.live_delegations(now).await?;
        let users = tx.all_users().await?;
        theirs.retain(|it| it.requesters().iter().any(|name| name.is_for(id, &users)));
        revoke_delegations(&mut tx, &mut theirs, &why).await?;
        strike_signatures(&mut tx, id, &why).await?;
        tx.commit().await?;
        Ok(user)
    }

    pub async fn stops(&self, listing: &Listing) -> Outcome<Page<Stop>> {
        Ok(self.store.read().await?.stop_page(listing).await?)
    }

    /// Voids the holds that it catches. Grants stay, and serve again once it is lifted.
    pub async fn place_stop(&self, me: &User, new: NewStop) -> Outcome<Withdrawal<Stop>> {
        self.check_scope(&new.scope)?;
        let (snapshot, target) = (self.snapshot().await?, Target::Stop(new.scope.clone()));
        let mut tx = self.store.begin_first().await?;
        let placed = Remark::required(me, tx.now(), new.reason)?;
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
        because: Because,
        signed: Signed,
    ) -> Outcome<Stop> {
        let mut tx = self.store.begin().await?;
        let mut stop = tx.stop(id).await?.ok_or_else(|| Problem::not_found("stop", id))?;
        if stop.state == StopState::Lifted {
            refuse!(Conflict, "{id} is already lifted");
        }
        let lifted = Remark::new(Some(me), tx.now(), because.reason.clone());
        (stop.state, stop.lifted) = (StopState::Lifted, Some(lifted));
        tx.put_stop(&stop).await?;
        tx.record(me, id, Event::StopLifted { reason: because.reason, signed: Some(signed) });
        tx.raise_epoch();
        tx.commit().await?;
        Ok(stop)
    }
}
