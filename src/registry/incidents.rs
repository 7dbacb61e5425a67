//! Incidents: opened by the broker, resolved by a person.

use std::collections::BTreeSet;

use super::{Registry, withdrawal};
use crate::api::{Because, WithSignature};
use crate::ledger::{Actor, Event};
use crate::model::call::Call;
use crate::model::ids::{GroupName, IncidentId};
use crate::model::incident::{Incident, IncidentKind, IncidentState};
use crate::model::listing::{Listing, Page};
use crate::model::problem::{Outcome, Problem};
use crate::model::signature::Act;
use crate::model::text::Text;
use crate::model::time::Timestamp;
use crate::model::user::User;
use crate::refuse;
use crate::store::{Db, ResourceKey, Stored, Tx};

/// An incident about a call, or none if the call names no capability.
pub fn about(call: &Call, kind: IncidentKind, summary: Text, now: Timestamp) -> Option<Incident> {
    let approvals = call.hold.iter().flat_map(|hold| &hold.approvals);
    Some(Incident {
        id: IncidentId::generate(now),
        state: IncidentState::Open,
        kind,
        opened_at: now,
        summary,
        capability: Some(call.request.capability.clone()?),
        owner: call.owner.clone()?,
        resources: call.request.resources.clone(),
        call: Some(call.id.clone()),
        approvers: approvals.map(|approval| approval.by.clone()).collect(),
        effect: call.effect_state(),
        repeat: None,
        revocation: None,
        occurrences: 1,
        resolution: None,
    })
}

/// Opens an incident about the whole registry, which is for `owners` and for operators.
pub async fn raise_for_registry(
    tx: &mut Tx,
    kind: IncidentKind,
    summary: String,
    cause: &str,
) -> Stored<()> {
    let incident = Incident {
        id: IncidentId::generate(tx.now()),
        state: IncidentState::Open,
        kind,
        opened_at: tx.now(),
        summary: summary.into(),
        capability: None,
        owner: GroupName::owners(),
        resources: vec![],
        call: None,
        approvers: vec![],
        effect: None,
        repeat: None,
        revocation: None,
        occurrences: 1,
        resolution: None,
    };
    raise(tx, incident, cause, &BTreeSet::new()).await
}

/// Whether [`raise`] would open an incident, and not only count.
pub async fn is_new(db: &mut Db, kind: IncidentKind, cause: &str) -> Stored<bool> {
    let latest = db.latest_incident(&format!("{kind} {cause}")).await?;
    Ok(latest.is_none_or(|it| {
        it.state != IncidentState::Open && kind != IncidentKind::ReplayAfterRevocation
    }))
}

/// Opens an incident, unless one of the same `cause` is open, which then counts it instead.
pub async fn raise(
    tx: &mut Tx,
    incident: Incident,
    cause: &str,
    resources: &BTreeSet<ResourceKey>,
) -> Stored<()> {
    let cause = format!("{} {cause}", incident.kind);
    match tx.latest_incident(&cause).await? {
        Some(mut open) if open.state == IncidentState::Open => {
            open.occurrences += 1;
            tx.update_incident(&open).await
        }
        // An agent that keeps replaying must not be able to page the owner again and again.
        Some(_) if incident.kind == IncidentKind::ReplayAfterRevocation => Ok(()),
        _ => {
            let guards = if incident.kind.guards_resource() { resources } else { &BTreeSet::new() };
            let (call, repeat) = (incident.call.clone(), incident.repeat.clone());
            let event = Event::IncidentOpened { cause: incident.kind, call, repeat };
            tx.record(Actor::Sayso, &incident.id, event);
            tx.add_incident(&incident, &cause, guards).await
        }
    }
}

/// Keeps the incidents of a call in step with its effect.
pub async fn follow_effect(tx: &mut Tx, call: &Call) -> Stored<()> {
    for incident in tx.incidents_of(&call.id).await? {
        tx.update_incident(&Incident { effect: call.effect_state(), ..incident }).await?;
    }
    Ok(())
}

impl Registry {
    pub async fn incidents(&self, me: &User, listing: &Listing) -> Outcome<Page<Incident>> {
        me.require_staff()?;
        Ok(self.store.read().await?.incident_page(listing).await?)
    }

    pub async fn incident(&self, me: &User, id: &IncidentId) -> Outcome<Incident> {
        me.require_staff()?;
        let incident = self.store.read().await?.incident(id).await?;
        incident.ok_or_else(|| Problem::not_found("incident", id))
    }

    pub async fn resolve_incident(
        &self,
        me: &User,
        id: &IncidentId,
        WithSignature { terms: because, signature }: WithSignature<Because>,
    ) -> Outcome<Incident> {
        me.require_staff()?;
        let statement = because.statement(self.id(), Act::Resolve, id.as_str());
        let signed = Some(self.accept_signature(me, statement, signature.as_ref()).await?);
        let mut tx = self.store.begin().await?;
        let mut incident =
            tx.incident(id).await?.ok_or_else(|| Problem::not_found("incident", id))?;
        incident.check_resolver(me)?;
        if let Some(by) = incident.resolution.as_ref().and_then(|it| it.by.as_ref()) {
            refuse!(Conflict, "{id} was already resolved by {by}");
        }
        let why = withdrawal::remark(me, &tx, because.reason)?;
        tx.record(me, id, Event::IncidentResolved { reason: why.reason.clone(), signed });
        (incident.state, incident.resolution) = (IncidentState::Resolved, Some(why));
        tx.update_incident(&incident).await?;
        tx.commit().await?;
        Ok(incident)
    }
}
