//! Incidents, and the resources that they guard.

use std::collections::BTreeSet;

use super::charges::{ResourceKey, with_keys};
use super::select::{Order, Select};
use super::sql::{Db, Param, body, placeholders};
use super::{Stored, Tx};
use crate::ledger::{Actor, Event};
use crate::model::alert::Topic;
use crate::model::call::{Call, CallStatus};
use crate::model::ids::{CallId, GroupName, IncidentId};
use crate::model::incident::{Incident, IncidentKind, IncidentState};
use crate::model::listing::{Listing, Page};

impl Db {
    pub async fn incident(&mut self, id: &IncidentId) -> Stored<Option<Incident>> {
        self.one("SELECT body FROM incidents WHERE id = $1", params![id]).await
    }

    pub async fn incidents_of(&mut self, call: &CallId) -> Stored<Vec<Incident>> {
        self.all("SELECT body FROM incidents WHERE call_id = $1 ORDER BY id", params![call]).await
    }

    pub async fn latest_incident(&mut self, cause: &str) -> Stored<Option<Incident>> {
        self.one(
            "SELECT body FROM incidents WHERE cause = $1 ORDER BY id DESC LIMIT 1",
            params![cause],
        )
        .await
    }

    /// The newest open incident that guards any of these resources.
    pub async fn guarding_incident(
        &mut self,
        keys: &BTreeSet<ResourceKey>,
    ) -> Stored<Option<Incident>> {
        if self.known().is_some_and(|known| known.are_settled(keys)) {
            return Ok(None);
        }
        let (params, list) = with_keys(vec![], keys);
        let sql = format!(
            "SELECT body FROM guards JOIN incidents ON id = incident \
            WHERE resource IN ({list}) ORDER BY id DESC LIMIT 1"
        );
        self.one(&sql, params).await
    }

    pub async fn incident_page(&mut self, listing: &Listing) -> Stored<Page<Incident>> {
        Select::from("incidents")
            .when(!listing.all, "state = 'open'")
            .page(self, Order::Descending, listing)
            .await
    }

    /// Those of these owner groups, and for an operator those about the whole registry.
    pub async fn count_open_incidents(
        &mut self,
        groups: &BTreeSet<GroupName>,
        is_operator: bool,
    ) -> Stored<u64> {
        let owned = format!("owner IN ({})", placeholders(1, groups.len()));
        let whose = match (groups.is_empty(), is_operator) {
            (true, false) => return Ok(0),
            (true, true) => "call_id = ''".to_owned(),
            (false, true) => format!("(call_id = '' OR {owned})"),
            (false, false) => owned,
        };
        let sql = format!("SELECT COUNT(*) FROM incidents WHERE state = 'open' AND {whose}");
        self.count(&sql, groups.iter().map(Param::from).collect()).await
    }

    /// Whether [`Tx::raise_incident`] would open an incident, and not only count or drop it.
    pub async fn would_open_incident(&mut self, kind: IncidentKind, cause: &str) -> Stored<bool> {
        let latest = self.latest_incident(&format!("{kind} {cause}")).await?;
        Ok(latest.is_none_or(|it| {
            it.state != IncidentState::Open && kind != IncidentKind::ReplayAfterRevocation
        }))
    }
}

impl Tx {
    /// Opens an incident, unless one of the same `cause` is open, which then counts it instead.
    pub async fn raise_incident(
        &mut self,
        incident: Incident,
        cause: &str,
        resources: &BTreeSet<ResourceKey>,
    ) -> Stored<()> {
        let cause = format!("{} {cause}", incident.kind);
        match self.latest_incident(&cause).await? {
            Some(mut open) if open.state == IncidentState::Open => {
                open.occurrences += 1;
                self.update_incident(&open).await
            }
            // An agent that keeps replaying must not be able to page the owner again and again.
            Some(_) if incident.kind == IncidentKind::ReplayAfterRevocation => Ok(()),
            _ => {
                let guards =
                    if incident.kind.guards_resource() { resources } else { &BTreeSet::new() };
                let event = Event::IncidentOpened {
                    cause: incident.kind,
                    call: incident.call.clone(),
                    repeat: incident.repeat.clone(),
                };
                self.record(Actor::Sayso, &incident.id, event);
                self.add_incident(&incident, &cause, guards).await
            }
        }
    }

    /// Keeps the incidents of a call in step with its effect.
    pub async fn update_incidents_of(&mut self, call: &Call) -> Stored<()> {
        for incident in self.incidents_of(&call.id).await? {
            self.update_incident(&Incident { effect: call.effect_state(), ..incident }).await?;
        }
        Ok(())
    }

    /// `cause` is what later occurrences find it by.
    async fn add_incident(
        &mut self,
        incident: &Incident,
        cause: &str,
        guards: &BTreeSet<ResourceKey>,
    ) -> Stored<()> {
        let Incident { id, state, owner, call, .. } = incident;
        let sql = "INSERT INTO incidents VALUES ($1, $2, $3, $4, $5, $6)";
        let call = call.as_ref().map_or("", CallId::as_str);
        self.run(sql, params![id, state, owner, call, cause, body(incident)]).await?;
        let source = incident.capability.as_ref().map(|it| it.as_str());
        self.call_for_people(Topic::Incident, id.as_str(), owner, source);
        for key in guards {
            self.run("INSERT INTO guards VALUES ($1, $2)", params![&key.0, id]).await?;
        }
        Ok(())
    }

    pub async fn update_incident(&mut self, incident: &Incident) -> Stored<()> {
        if incident.state == IncidentState::Resolved {
            self.run("DELETE FROM guards WHERE incident = $1", params![&incident.id]).await?;
        }
        let sql = "UPDATE incidents SET state = $2, body = $3 WHERE id = $1";
        self.run(sql, params![&incident.id, &incident.state, body(incident)]).await
    }
}
