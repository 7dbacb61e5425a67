//! Putting a denial on record, within bounds, and telling the owner of those that they must hear of.

use std::collections::BTreeSet;

use super::pass::Pass;
use super::{Authorizer, Interruption};
use crate::gates::verdict::Verdict;
use crate::ledger::{Actor, Event};
use crate::model::call::{Call, CallStatus, Ending, Part, SaltedPayload, Stage};
use crate::model::digest::Digest;
use crate::model::ids::CallId;
use crate::model::incident::{Incident, IncidentKind};
use crate::model::json;
use crate::model::reason::{Denial, Reason};
use crate::model::repeat::last_sent;
use crate::model::text::Text;
use crate::model::time::Timestamp;
use crate::providers::abridged;
use crate::store::{Db, Prepared, Stored, Tx};

/// Larger arguments and readings of a denied call leave only their digest.
const LARGEST_PAYLOAD: usize = 16 * 1024;
const LONGEST_TOOL_NAME: usize = 200;

impl Pass<'_> {
    /// Puts a denial on record, and says what the agent is told.
    pub(super) async fn refuse(&mut self, denial: Denial) -> Result<Verdict, Interruption> {
        let reason = denial.reason;
        let verdict_on = |call: &CallId| match reason {
            Reason::UnknownTool => Verdict::UnknownTool { call: call.clone() },
            _ => Verdict::denied(call, &denial),
        };
        if reason == Reason::StoreUnavailable {
            return Ok(verdict_on(&self.draft.id));
        }
        if !self.is_worth_a_record(&denial).await? {
            self.gate.quotas.count_refusals(&self.delegation.id, 1, self.gate.store.now());
            return Ok(verdict_on(&self.draft.id));
        }
        let mut tx = self.transaction(vec![]).await?;
        let joined = match self.submission.joined() {
            Some(id) => tx.call(id).await?,
            None => None,
        };
        let sent = joined.as_ref().filter(|call| call.was_sent()).map(|call| call.id.clone());
        let is_unattended = self.submission.is_unattended();
        let call = match joined.filter(Call::is_open) {
            Some(mut call)
                if matches!(reason, Reason::RequestExpired | Reason::ApprovalExpired) =>
            {
                tx.end_call(Actor::Sayso, &mut call, Ending::Expired, denial.clone());
                call
            }
            Some(mut call) if !reason.is_transient() => {
                call.end(Ending::Denied, denial.clone(), tx.now());
                self.record_denied(&mut tx, call, reason, None)
            }
            // The call will be tried again, and no agent has been refused anything.
            Some(call) if is_unattended => call,
            _ if is_unattended => return Ok(Verdict::Unheard),
            _ => self.file_denied(&mut tx, &denial),
        };
        if let Some((incident, cause)) = self.incident_for(&mut tx, &call, &denial).await? {
            tx.raise_incident(incident, &cause, &BTreeSet::new()).await?;
        }
        tx.commit().await?;
        Ok(match sent {
            // "Nothing ran" would be false of the call that the agent was waiting for.
            Some(sent) => Verdict::withheld(&sent, &denial),
            None => verdict_on(&call.id),
        })
    }

    fn is_alive(&self) -> bool {
        self.delegation.check_alive(self.gate.store.now()).is_ok()
    }

    /// Past the delegation's allowance, only a denial that ends a hold or opens an incident is.
    async fn is_worth_a_record(&self, denial: &Denial) -> Result<bool, Interruption> {
        let Authorizer { store, quotas, .. } = self.gate;
        if !store.has_room() {
            return Ok(self.submission.joined().is_some());
        }
        if self.submission.is_unattended()
            || quotas.take_refusal(&self.delegation.id, self.is_alive(), store.now())
        {
            return Ok(true);
        }
        let mut db = store.read().await?;
        if let Some(id) = self.submission.joined()
            && db
                .call(id)
                .await?
                .is_some_and(|call| !call.is_open() || !denial.reason.is_transient())
        {
            return Ok(true);
        }
        Ok(
            match self
                .incident_for(&mut db, &self.denied_draft(denial, store.now()), denial)
                .await?
            {
                Some((incident, cause)) => db.would_open_incident(incident.kind, &cause).await?,
                None => false,
            },
        )
    }

    /// The draft as a denied call of its own, cut to a bounded size.
    fn denied_draft(&self, denial: &Denial, at: Timestamp) -> Call {
        let mut draft = self.draft.clone();
        draft.request.resources = abridged(&draft.request.resources);
        draft.request.tool = Text::clipped(draft.request.tool.raw(), LONGEST_TOOL_NAME);
        let stage = Stage::Ended { how: Ending::Denied, why: denial.explanation(), at };
        Call { detail: denial.detail.clone(), ..draft.at(stage) }
    }

    /// A token that is no longer good stores no arguments.
    fn file_denied(&self, tx: &mut Tx, denial: &Denial) -> Call {
        let is_small = |payload: &SaltedPayload| json::size_of(&payload.value) <= LARGEST_PAYLOAD;
        let mut rows = Prepared::default();
        if self.is_alive() && is_small(&self.arguments) {
            rows.put_payload(&self.draft.id, Part::Arguments, &self.arguments);
        }
        let reading = self.reading();
        if let Some(reading) = reading.as_ref().filter(|reading| is_small(reading)) {
            self.put_payload(&mut rows, &self.draft.id, Part::Before, reading);
        }
        tx.apply(rows);
        let call = self.denied_draft(denial, tx.now());
        self.record_denied(tx, call, denial.reason, reading.as_ref().map(SaltedPayload::digest))
    }

    fn record_denied(
        &self,
        tx: &mut Tx,
        mut call: Call,
        reason: Reason,
        before_digest: Option<Digest>,
    ) -> Call {
        if reason == Reason::PolicyForbids {
            call.rules = self.draft.rules.clone();
        } else if call.hold.is_none() {
            call.rules.clear();
        }
        tx.record(
            self.actor(),
            &call.id,
            Event::CallDenied { request: call.request.clone(), reason, before_digest },
        );
        tx.put_call(&call);
        call
    }

    /// The incident, with its cause, for missing context or for a write replayed after a revocation.
    async fn incident_for(
        &self,
        db: &mut Db,
        call: &Call,
        denial: &Denial,
    ) -> Stored<Option<(Incident, String)>> {
        let Some(version) = &self.version else { return Ok(None) };
        let now = self.gate.store.now();
        let id = &version.capability.id;
        let revocation = match denial.reason {
            Reason::DelegationRevoked => self.delegation.revocation.clone(),
            Reason::CapabilityRetired => version.capability.halt.clone(),
            _ => None,
        };
        Ok(if denial.reason.is_missing_context() {
            let summary = format!("Calls of {id} are denied: {}", denial.message.raw());
            let incident = Incident::new(IncidentKind::MissingContext, summary, now).about(call);
            incident.map(|incident| (incident, format!("{id} {}", denial.reason)))
        } else if revocation.is_some()
            && !version.contract().is_read()
            && let Ok(repeat) = self.repeat_key(version)
            && let Some(first) = last_sent(&db.calls_with_key(repeat.key).await?)
        {
            let summary = format!(
                "{} repeated {} after a revocation, and was denied.",
                call.request.agent, first.id
            );
            let incident =
                Incident::new(IncidentKind::ReplayAfterRevocation, summary, now).about(first);
            let repeat = Some(call.id.clone());
            incident
                .map(|incident| (Incident { repeat, revocation, ..incident }, first.id.to_string()))
        } else {
            None
        })
    }
}
