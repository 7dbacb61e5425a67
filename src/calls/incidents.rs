//! Incidents: opened by the gates, resolved by a person.

use std::sync::Arc;

use crate::api::Because;
use crate::ledger::Event;
use crate::model::ids::IncidentId;
use crate::model::incident::{Incident, IncidentState};
use crate::model::listing::{Listing, Page};
use crate::model::problem::{Outcome, Problem};
use crate::model::signature::Signed;
use crate::model::user::{Remark, User};
use crate::refuse;
use crate::store::Store;

pub struct Incidents {
    pub store: Arc<Store>,
}

impl Incidents {
    pub async fn incidents(&self, listing: &Listing) -> Outcome<Page<Incident>> {
        Ok(self.store.read().await?.incident_page(listing).await?)
    }

    pub async fn incident(&self, id: &IncidentId) -> Outcome<Incident> {
        let incident = self.store.read().await?.incident(id).await?;
        incident.ok_or_else(|| Problem::not_found("incident", id))
    }

    pub async fn resolve_incident(
        &self,
        me: &User,
        id: &IncidentId,
        because: Because,
        signed: Signed,
    ) -> Outcome<Incident> {
        let mut tx = self.store.begin().await?;
        let mut incident =
            tx.incident(id).await?.ok_or_else(|| Problem::not_found("incident", id))?;
        incident.check_resolver(me)?;
        if let Some(by) = incident.resolution.as_ref().and_then(|it| it.by.as_ref()) {
            refuse!(Conflict, "{id} was already resolved by {by}");
        }
        let why = Remark::required(me, tx.now(), because.reason)?;
        tx.record(
            me,
            id,
            Event::IncidentResolved { reason: why.reason.clone(), signed: Some(signed) },
        );
        (incident.state, incident.resolution) = (IncidentState::Resolved, Some(why));
        tx.update_incident(&incident).await?;
        tx.commit().await?;
        Ok(incident)
    }
}
