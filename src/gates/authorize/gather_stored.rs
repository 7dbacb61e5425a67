//! Gathering what the store says about a call, in the transaction that its decision commits with.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use super::facts::{OpenRequest, Signers, StoredFacts};
use super::gather::Gathered;
use super::pass::Pass;
use super::{Interruption, caps, limits, policy};
use crate::gates::doubts;
use crate::gates::intent::Attachment;
use crate::model::call::FactChange;
use crate::model::call::{Call, CallStatus, CapCheck, Observation, Part, Request, Stage};
use crate::model::contract::Contract;
use crate::model::delegation::Delegation;
use crate::model::ids::{IncidentId, UserName};
use crate::store::{Commit, Counter, Db, Fact, Stored, Tx, resource_keys};

impl<'a> Pass<'a> {
    /// Opens the transaction that the decision commits with, so that no race can overspend what is
    /// read here. A plain read that is charged nothing rests on the snapshot alone, and needs none.
    pub(super) async fn gather_from_store(
        &mut self,
        gathered: &mut Gathered,
    ) -> Result<(Commit<'a>, StoredFacts), Interruption> {
        let version = &gathered.version;
        let contract = version.contract();
        let is_charged = contract.amount.is_some()
            || contract.max_calls.is_some()
            || !contract.caps.is_empty()
            || gathered.sent_keys.is_some();
        if gathered.is_plain_read && !is_charged && version.has_served.load(Ordering::Relaxed) {
            return Ok((self.conditional_commit(version), StoredFacts::default()));
        }
        let mut tx = self.transaction(self.facts_to_read(gathered)).await?;
        let records = Box::pin(self.read_records(&mut tx, gathered)).await?;
        Ok((Commit::With(tx), records))
    }

    /// What [`Self::read_records`] and the commit will read, for a call that no person is needed for.
    fn facts_to_read(&self, gathered: &Gathered) -> Vec<Fact> {
        let (version, request) = (&gathered.version.capability, &self.draft.request);
        let contract = &version.contract;
        let caps = self.draft.caps.iter();
        let mut facts: Vec<_> =
            caps.map(|it| Fact::Used(Counter::Cap(it.counter), it.window)).collect();
        facts.extend(
            contract.max_calls.map(|rate| Fact::Used(Counter::of_calls(version), rate.per)),
        );
        if let Some(rule) = &contract.amount {
            let keys = resource_keys(contract, request).into_iter();
            facts.extend(keys.map(|key| Fact::Amounts(key, rule.window)));
            facts.push(Fact::Delegation(self.delegation.id.clone()));
        }
        if let Some(lease) = &self.lease {
            let keys = doubts::keys(contract, request, self.draft.repeat, &gathered.witnesses);
            facts.extend(keys.into_iter().map(Fact::Unsettled).chain(lease.facts()));
            facts.extend(self.draft.repeat.map(|repeat| Fact::Repeated(repeat.key)));
            facts.extend(self.gate.restore_guard.fact().filter(|_| self.gate.store.is_shared()));
        }
        facts
    }

    async fn read_records(
        &mut self,
        tx: &mut Tx,
        gathered: &mut Gathered,
    ) -> Result<StoredFacts, Interruption> {
        let contract = gathered.version.contract();
        let now = tx.now();
        let mut records = StoredFacts::default();
        if let Some(rate) = contract.max_calls {
            let counter = Counter::of_calls(&gathered.version.capability);
            records.sent_in_window = tx.used_since(&counter, now - rate.per).await?;
        }
        caps::read_caps(tx, &mut self.draft.caps, now).await?;
        let request = &self.draft.request;
        if let Some(rule) = &contract.amount {
            let recent = tx.amounts_within(&resource_keys(contract, request), rule.window).await?;
            self.draft.limit =
                limits::against_limit(&self.delegation.terms, request.amount, &recent);
            if self.delegation.terms.budget.is_some() {
                let spent = tx.delegation(&self.delegation.id).await?.and_then(|it| it.spent);
                records.spent = spent.map_or(0, |spent| spent.minor);
            }
        }
        if !gathered.forecast.holds_for(self.draft.limit.as_ref()) {
            let invocation = self.invocation(&gathered.version);
            gathered.forecast = policy::ask(
                invocation,
                self.policy_context(now),
                request,
                &gathered.aliases,
                self.draft.limit.as_ref(),
            );
            gathered.is_plain_read = contract.is_read()
                && self.submission.attachment == Attachment::Alone
                && !matches!(gathered.forecast.quorum, Ok(1..));
        }
        let is_over_cap = !CapCheck::asking(&self.draft.caps).is_empty();
        gathered.is_plain_read &= !is_over_cap && !self.has_unvouched();
        if gathered.is_plain_read {
            return Ok(records);
        }
        records.doubt =
            doubts::find(tx, &gathered.version, request, self.draft.repeat, &gathered.witnesses)
                .await?;
        records.incident = guarding_incident(tx, contract, request).await?;
        if let Some(call) =
            self.confirm_repeats(tx, &gathered.version, gathered.resumed.as_ref()).await?
        {
            let has_changed = self.has_changed_since(tx, &call).await?;
            records.earlier =
                if has_changed { OpenRequest::Outdated(call) } else { OpenRequest::Open(call) };
        }
        let is_routine = matches!(
            records,
            StoredFacts { earlier: OpenRequest::None, incident: None, doubt: None, .. }
        );
        if !is_routine
            || is_over_cap
            || self.has_unvouched()
            || self.submission.in_place_of().is_some()
            || matches!(gathered.forecast.quorum, Ok(1..))
        {
            records.people = self.read_signers(tx, contract, &records.earlier).await?;
        }
        Ok(records)
    }

    /// Whether the facts are no longer those that the call's approvers were shown.
    async fn has_changed_since(&self, db: &mut Db, call: &Call) -> Stored<bool> {
        let then = &call.request;
        let now = &self.draft.request;
        if (&then.resources, then.amount, then.version) != (&now.resources, now.amount, now.version)
        {
            return Ok(true);
        }
        // The same payment under another customer is another request.
        if call.caps.iter().map(|it| it.counter).ne(self.draft.caps.iter().map(|it| it.counter)) {
            return Ok(true);
        }
        let shown = db.observations(&call.id, Part::Before).await?;
        if FactChange::between(&shown, &self.before).is_empty() {
            return Ok(false);
        }
        let bound = db.payload(&call.id, Part::Facts).await?;
        let binds_reading = bound.is_none_or(|it| it.value[0].get(Observation::READING).is_some());
        Ok(binds_reading || shown.iter().any(|seen| !seen.facts.is_empty()))
    }

    async fn read_signers(
        &self,
        tx: &mut Tx,
        contract: &Contract,
        earlier: &OpenRequest,
    ) -> Stored<Signers> {
        let now = tx.now();
        let mut people = Signers {
            grants: tx.live_grants_of(&self.delegation.id, now).await?,
            open_holds: tx.count_holds_of(&self.delegation.id).await?,
            ..Signers::default()
        };
        if matches!(earlier, OpenRequest::Outdated(Call { stage: Stage::Held { .. }, .. })) {
            people.open_holds = people.open_holds.saturating_sub(1);
        }
        if !contract.allows_self_approval() {
            people.barred = requesters(tx, &self.delegation).await?;
        }
        let approvals =
            earlier.open().and_then(Call::hold).into_iter().flat_map(|hold| &hold.approvals);
        let mut signers: BTreeSet<_> = approvals.map(|approval| approval.by.clone()).collect();
        signers.extend(people.grants.iter().flat_map(|grant| grant.signers.clone()));
        for name in signers {
            if tx.user(&name).await?.is_some_and(|user| user.owns(&contract.owner)) {
                people.owners.insert(name);
            }
        }
        Ok(people)
    }
}

/// The open incident, if any, that makes a write to these resources need a fresh approval.
pub async fn guarding_incident(
    db: &mut Db,
    contract: &Contract,
    request: &Request,
) -> Stored<Option<IncidentId>> {
    if contract.is_read() {
        return Ok(None);
    }
    Ok(db.guarding_incident(&resource_keys(contract, request)).await?.map(|incident| incident.id))
}

/// The people whose own request a call is, with anybody whose own JWT leads to its delegation.
pub async fn requesters(db: &mut Db, delegation: &Delegation) -> Stored<BTreeSet<UserName>> {
    let mut names = delegation.requesters();
    if let Some(subject) = &delegation.terms.subject {
        let mut users = db.active_users().await?;
        users.retain(|user| user.sign_on.as_ref().is_some_and(|it| it.account == *subject));
        names.extend(users.into_iter().map(|user| user.id));
    }
    Ok(names)
}
