//! Putting a denial on record, within bounds, and telling the owner of those that they must hear of.

use std::collections::BTreeSet;

use serde_json::Value;

use super::attempt::{Attempt, Detour};
use super::reply;
use crate::ledger::{Actor, Event};
use crate::model::call::{Call, CallState, Part};
use crate::model::digest::Digest;
use crate::model::incident::{Incident, IncidentKind};
use crate::model::json;
use crate::model::reason::{Denial, Reason};
use crate::model::repeat::last_sent;
use crate::model::text::Text;
use crate::registry::incidents;
use crate::store::{Db, Tx};

/// Larger arguments and readings of a refused call leave only their digest.
const LARGEST_PAYLOAD: usize = 16 * 1024;
const MOST_IDS: usize = 5;
const LONGEST_ID: usize = 100;

/// The first few ids, each cut short, for a record that no decision rests on.
pub fn abridged<'a>(ids: impl IntoIterator<Item = &'a Text>) -> Vec<Text> {
    ids.into_iter().take(MOST_IDS).map(|id| Text::clipped(id.raw(), LONGEST_ID)).collect()
}

impl Attempt<'_> {
    /// Puts a denial on record, and says what the agent is told.
    pub async fn refuse(&mut self, denial: Denial) -> Result<Value, Detour> {
        let reason = denial.reason;
        if reason == Reason::StoreUnavailable {
            return Err(denial.into());
        }
        if !self.is_worth_a_record(&denial).await? {
            self.broker.quotas.count_refusals(&self.ask.delegation, 1, self.broker.registry.now());
            return Err(if reason == Reason::UnknownTool {
                Detour::NoSuchTool
            } else {
                denial.into()
            });
        }
        let mut tx = self.transaction().await?;
        let joined = match &self.ask.joined {
            Some(id) => tx.call(id).await?,
            None => None,
        };
        let sent = joined.as_ref().filter(|it| it.dispatched_at.is_some()).map(|it| it.id.clone());
        let call = match joined.filter(|call| call.state.is_open()) {
            Some(mut call)
                if matches!(reason, Reason::RequestExpired | Reason::ApprovalExpired) =>
            {
                tx.end_call(Actor::Sayso, &mut call, CallState::Expired, denial.clone());
                call
            }
            Some(call) if !reason.is_transient() => self.deny(&mut tx, call, &denial, None),
            // It will be tried again, and no agent has been refused anything.
            Some(call) if self.ask.unattended.is_some() => call,
            _ if self.ask.unattended.is_some() => return Ok(Value::Null),
            _ => {
                let (call, before_digest) = self.file_refused(&mut tx);
                self.deny(&mut tx, call, &denial, before_digest)
            }
        };
        if let Some((incident, cause)) = self.incident_for(&mut tx, &call, &denial).await? {
            incidents::raise(&mut tx, incident, &cause, &BTreeSet::new()).await?;
        }
        tx.commit().await?;
        match (reason, sent) {
            // "Nothing ran" would be false of the call that it was waiting for.
            (_, Some(sent)) => Ok(reply::withheld(&sent, &denial)),
            (Reason::UnknownTool, _) => Err(Detour::NoSuchTool),
            _ => Ok(reply::refusal(&call.id, &denial)),
        }
    }

    fn is_alive(&self) -> bool {
        self.delegation.check_alive(self.broker.registry.now()).is_ok()
    }

    /// Past the delegation's allowance, only a refusal that ends a hold or opens an incident is.
    async fn is_worth_a_record(&self, denial: &Denial) -> Result<bool, Detour> {
        let (broker, now) = (self.broker, self.broker.registry.now());
        if !broker.store().has_room() {
            return Ok(self.ask.joined.is_some());
        }
        if self.ask.unattended.is_some()
            || broker.quotas.take_refusal(&self.ask.delegation, self.is_alive(), now)
        {
            return Ok(true);
        }
        let mut db = broker.store().read().await?;
        if let Some(id) = &self.ask.joined
            && db
                .call(id)
                .await?
                .is_some_and(|it| !it.state.is_open() || !denial.reason.is_transient())
        {
            return Ok(true);
        }
        Ok(match self.incident_for(&mut db, &self.draft, denial).await? {
            Some((incident, cause)) => incidents::is_new(&mut db, incident.kind, &cause).await?,
            None => false,
        })
    }

    /// Turns the draft into a call of its own. A token that is no longer good stores no payload.
    fn file_refused(&mut self, tx: &mut Tx) -> (Call, Option<Digest>) {
        let (id, is_alive) = (self.draft.id.clone(), self.is_alive());
        if is_alive && json::size_of(&self.arguments.value) <= LARGEST_PAYLOAD {
            tx.put_payload(&id, Part::Arguments, &self.arguments);
        }
        self.keeps_payloads = json::size_of(&json::to_value(&self.before)) <= LARGEST_PAYLOAD;
        let before_digest = self.file_before(tx, &id);
        let request = &mut self.draft.request;
        request.resources = abridged(&request.resources);
        request.tool = Text::clipped(request.tool.raw(), 2 * LONGEST_ID);
        (Call { digest: self.draft.request.digest(), ..self.draft.clone() }, before_digest)
    }

    fn deny(
        &self,
        tx: &mut Tx,
        mut call: Call,
        denial: &Denial,
        before_digest: Option<Digest>,
    ) -> Call {
        call.end(CallState::Denied, denial.clone(), tx.now());
        if denial.reason == Reason::PolicyForbids {
            call.rules = self.draft.rules.clone();
        } else if call.hold.is_none() {
            call.rules.clear();
        }
        let (request, reason) = (call.request.clone(), denial.reason);
        tx.record(self.actor(), &call.id, Event::CallDenied { request, reason, before_digest });
        tx.put_call(&call);
        call
    }

    /// The incident, with its cause, for missing context or for a write replayed after a revocation.
    async fn incident_for(
        &self,
        db: &mut Db,
        call: &Call,
        denial: &Denial,
    ) -> Result<Option<(Incident, String)>, Detour> {
        let (Some(served), now) = (&self.served, self.broker.registry.now()) else {
            return Ok(None);
        };
        let (reason, id) = (denial.reason, &served.capability.id);
        let revocation = match reason {
            Reason::DelegationRevoked => self.delegation.revocation.clone(),
            Reason::CapabilityRetired => served.capability.halt.clone(),
            _ => None,
        };
        Ok(if reason.is_missing_context() {
            let summary = format!("Calls of {id} are denied: {}", denial.message.raw()).into();
            let incident = incidents::about(call, IncidentKind::MissingContext, summary, now);
            incident.map(|incident| (incident, format!("{id} {reason}")))
        } else if revocation.is_some()
            && !served.contract().is_read()
            && let Ok(repeat) = self.repeat_key(served)
            && let Some(first) = last_sent(&db.calls_with_key(repeat.key).await?)
        {
            let agent = &call.request.agent;
            let summary =
                format!("{agent} repeated {} after a revocation, and was denied.", first.id);
            let incident =
                incidents::about(first, IncidentKind::ReplayAfterRevocation, summary.into(), now);
            let repeat = Some(call.id.clone());
            incident.map(|it| (Incident { repeat, revocation, ..it }, first.id.to_string()))
        } else {
            None
        })
    }
}
