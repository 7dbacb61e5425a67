//! Committing a decision to allow or to hold. A denial is recorded by [`super::refusals`].

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::approvals::Consent;
use super::facts::{OpenRequest, StoredFacts};
use super::gather::Gathered;
use super::pass::Pass;
use super::{Authorized, Decision, Disposition, Exclusion, Interruption, why_held};
use crate::authority::ActiveVersion;
use crate::gates::intent::Attachment;
use crate::gates::quotas::StorageRoom;
use crate::gates::verdict::Verdict;
use crate::ledger::Event;
use crate::model::approval::{Grant, Hold};
use crate::model::call::{
    Call, CallState, CallStatus, Ending, Observation, Part, Request, SaltedPayload, Stage,
};
use crate::model::capability::Lifecycle;
use crate::model::effect::AGENT_WAITS;
use crate::model::reason::Reason;
use crate::model::time::Span;
use crate::providers::{Authorization, Permit};
use crate::store::{Commit, Counter, Prepared, ResourceKey, Tx, resource_keys};

/// How long past its timeout and `within` a call may be in flight before it counts as lost.
const GRACE: Span = Span::seconds(60);
const BYTES_A_SENT_VALUE: usize = 200;

impl Pass<'_> {
    pub(super) async fn commit(
        &mut self,
        commit: Commit<'_>,
        decision: Decision,
        gathered: Gathered,
        records: StoredFacts,
    ) -> Result<Authorized, Interruption> {
        self.draft.rules = decision.rules;
        let mut rows = Prepared::default();
        let open = match records.earlier {
            OpenRequest::None => None,
            OpenRequest::Open(call) => Some(call),
            OpenRequest::Outdated(mut call) => {
                let why = Reason::FactsChanged
                    .because("The facts changed after the call was shown to approvers.");
                rows.end_call(self.actor(), &mut call, Ending::Voided, why, commit.now());
                None
            }
        };
        match decision.disposition {
            Disposition::Allow(consent) => {
                self.commit_permit(commit, rows, *consent, open, gathered).await
            }
            Disposition::Hold(hold) => {
                let id = self.stage_hold(&mut rows, *hold, open).id;
                commit.write(rows).await?;
                self.submission.attachment = Attachment::Held(id.clone());
                Err(Interruption::Wait(id))
            }
            Disposition::Deny(denial) => Err(denial.into()),
        }
    }

    /// Puts a call to people, unless they are being asked just that already.
    pub(super) fn stage_hold(
        &mut self,
        rows: &mut Prepared,
        hold: Hold,
        open: Option<Call>,
    ) -> Call {
        let why = why_held(&hold, &self.draft.rules, &self.draft.caps);
        let reason = why.reason;
        let stage = Stage::Held { why, until: hold.decide_by };
        let mut before_digest = None;
        let mut call = match open {
            Some(call)
                if call.state() == CallState::Held
                    && call.hold() == Some(&hold)
                    && call.limit == self.draft.limit =>
            {
                return call;
            }
            Some(call) => Call { grant: None, ..self.resume(call, stage) },
            None => {
                if let Some(reading) = self.reading() {
                    // The request's digest binds the facts that approvers will see.
                    let facts = self.submission.salted(Observation::bound(&self.before));
                    self.draft.request.facts_digest = Some(facts.digest());
                    rows.put_payload(&self.draft.id, Part::Facts, &facts);
                    self.put_payload(rows, &self.draft.id, Part::Before, &reading);
                    before_digest = Some(reading.digest());
                }
                self.put_payload(rows, &self.draft.id, Part::Arguments, &self.arguments);
                self.draft.clone().at(stage)
            }
        };
        let Hold { quorum, decide_by, .. } = hold;
        let event = Event::CallHeld {
            request: call.request.clone(),
            quorum,
            reason,
            decide_by,
            before_digest,
        };
        rows.record(self.actor(), &call.id, event);
        call.hold = Some(hold);
        rows.put_call(&call);
        call
    }

    async fn commit_permit(
        &mut self,
        mut commit: Commit<'_>,
        mut rows: Prepared,
        consent: Consent,
        open: Option<Call>,
        gathered: Gathered,
    ) -> Result<Authorized, Interruption> {
        let Gathered {
            version,
            session,
            resources,
            resumed,
            is_plain_read,
            room,
            fence,
            witnesses,
            sent_keys,
            ..
        } = gathered;
        if self.submission.is_abandoned() && !self.submission.is_unattended() && !is_plain_read {
            return Err(match resumed {
                // An approved call stays approved, for when the agent comes back.
                Some(_) => Verdict::Unheard.into(),
                None => Reason::Withdrawn
                    .because("The agent disconnected or cancelled before the call was sent.")
                    .into(),
            });
        }
        let contract = version.contract();
        let now = commit.now();
        let run = if contract.is_read() { contract.timeout } else { contract.longest_run() };
        let within =
            contract.verify.as_ref().map_or(Span::ZERO, |verify| verify.within.min(AGENT_WAITS));
        let stage = Stage::Running { sent_at: now, due_at: now + run + within + GRACE };
        let is_new = open.is_none();
        let mut call = match open {
            Some(call) => self.resume(call, stage),
            None => self.draft.clone().at(stage),
        };
        call.hold = consent.hold;
        call.grant = consent.drawn.as_ref().map(|grant| grant.id.clone()).or(call.grant);
        if let Commit::With(tx) = &mut commit {
            // A voided call's record comes before the charge, which points at the next record.
            tx.apply(std::mem::take(&mut rows));
            Box::pin(self.reserve(tx, &version, &call, consent.drawn, &witnesses)).await?;
            if let Some(keys) = sent_keys {
                self.gate.quotas.store(&self.delegation.id, keys.len() * BYTES_A_SENT_VALUE, now);
                tx.add_sent(&self.delegation.id, &keys);
            }
        }

        let reading = self.reading();
        if !is_plain_read || room == StorageRoom::Payloads {
            if is_new {
                self.put_payload(&mut rows, &call.id, Part::Arguments, &self.arguments);
            }
            if let Some(reading) = &reading {
                self.put_payload(&mut rows, &call.id, Part::Before, reading);
            }
        }
        if is_plain_read {
            rows.mark_routine();
        }
        let arguments = Arc::new(self.arguments.value.take());
        let authorization = Authorization {
            call: &call,
            version: version.capability.clone(),
            terms: &self.delegation.terms,
            arguments: arguments.clone(),
            quorum: consent.quorum,
            approvers: consent.approvers,
            policy: self.snapshot.policy_digest,
            before_digest: reading.as_ref().map(SaltedPayload::digest),
        };
        let running = self.gate.running.enter(&call.id);
        let permit = Permit::issue(commit, rows, authorization).await?;
        version.has_served.store(true, Ordering::Relaxed);
        Ok(Authorized {
            permit,
            call,
            version,
            delegation: self.delegation.clone(),
            arguments,
            before: resources,
            session,
            exclusion: self.lease.take().map(|lease| Exclusion { lease, fence }),
            running,
        })
    }

    /// Moves an open call on, with what this pass found.
    fn resume(&self, call: Call, stage: Stage) -> Call {
        Call {
            rules: self.draft.rules.clone(),
            limit: self.draft.limit.clone(),
            caps: self.draft.caps.clone(),
            targets: self.draft.targets.clone(),
            detail: None,
            stage,
            ..call
        }
    }

    /// Takes what the call uses: its lease, its grant, its amount and its place in the rate and the caps.
    async fn reserve(
        &self,
        tx: &mut Tx,
        version: &ActiveVersion,
        call: &Call,
        drawn: Option<Grant>,
        witnesses: &BTreeSet<ResourceKey>,
    ) -> Result<(), Interruption> {
        if let Some(lease) = &self.lease {
            if self.gate.store.is_shared() && self.gate.restore_guard.has_lost_records(tx).await? {
                return Err(Reason::StoreUnavailable
                    .because("Sayso's store has lost records.")
                    .into());
            }
            if !lease.extend(tx, Some(&call.id)).await? {
                return Err(Interruption::StartOver);
            }
        }
        if let Some(grant) = drawn {
            tx.put_grant(&grant).await?;
        }
        let contract = version.contract();
        let now = tx.now();
        if let Some(rate) = contract.max_calls {
            tx.claim(&Counter::of_calls(&version.capability), now - rate.per, &call.id, 1).await?;
        }
        for cap in &call.caps {
            let share = cap.share.unwrap_or(0);
            tx.claim(&Counter::Cap(cap.counter), now - cap.window, &call.id, share).await?;
        }
        if !contract.is_read() || call.request.amount.is_some() {
            tx.charge(call, &(&resource_keys(contract, &call.request) | witnesses)).await?;
        } else if contract.max_calls.is_some() {
            // A read counts toward the rate, but is no write to its resources.
            let unnamed = Request { resources: vec![], ..call.request.clone() };
            tx.charge(call, &resource_keys(contract, &unnamed)).await?;
        }
        if !version.has_served.load(Ordering::Relaxed)
            && let Some(mut stored) = tx.version(version.capability.digest).await?
            && stored.first_served_at.is_none()
        {
            stored.first_served_at = Some(tx.now());
            stored.move_to(Lifecycle::Monitored)?;
            tx.put_version(&stored).await?;
        }
        Ok(())
    }
}
