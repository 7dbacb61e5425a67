//! Gathering the facts about a call: from the providers, and then from the store.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::facts::{Basis, OpenRequest, Signers, StoredFacts};
use super::pass::Pass;
use super::policy::PolicyOutcome;
use super::{
    Authorizer, ComparedSession, Facts, Interruption, arguments, eligibility, limits, policy,
    resources,
};
use crate::authority::ActiveVersion;
use crate::gates::denials::{observer_down, provider_down};
use crate::gates::doubts;
use crate::gates::intent::Attachment;
use crate::gates::lease::{SEND_WITHIN, lease_keys};
use crate::gates::quotas::{BYTES_A_CALL, StorageRoom};
use crate::mcp::provider::Fence;
use crate::model::approval::FactChange;
use crate::model::call::{Call, CallStatus, NewCall, Observation, Part, Request, Stage};
use crate::model::contract::Contract;
use crate::model::delegation::Delegation;
use crate::model::ids::{CallId, IncidentId, UserName};
use crate::model::reason::{Denial, Reason};
use crate::model::text::Text;
use crate::model::time::Timestamp;
use crate::policy::rules::{Resource, ResourceId};
use crate::providers::{Freshness, LookupPermit};
use crate::store::{Commit, Db, Stored, Tx, resource_keys};

/// How long a write waits for its lease before it is told to come back.
const LEASE_PATIENCE: Duration = Duration::from_secs(45);

/// What is known of a call before the store's writer is taken.
pub struct Gathered {
    pub version: Arc<ActiveVersion>,
    pub session: ComparedSession,
    pub resources: Vec<Resource>,
    pub aliases: Vec<Text>,
    /// The open call that this pass tries to run.
    pub resumed: Option<CallId>,
    pub forecast: PolicyOutcome,
    /// A read that needs nobody's approval, and that no earlier call bears on.
    pub is_plain_read: bool,
    pub room: StorageRoom,
    /// Counted from before the decision, which extends the lease.
    pub fence: Fence,
}

impl<'a> Pass<'a> {
    pub(super) async fn gather_from_providers(&mut self) -> Result<Gathered, Interruption> {
        let version = self.eligible_version()?;
        let contract = version.contract();
        let is_write = !contract.is_read();
        let room = self.check_room()?;
        arguments::check(self.invocation(&version), &self.snapshot.policies)?;

        if is_write && contract.has_canonical_id() && self.submission.canonical.is_none() {
            Box::pin(self.learn_canonical_ids(&version)).await?;
        }
        let looks_back = is_write || self.submission.attachment != Attachment::Alone;
        let resumed = if looks_back { Box::pin(self.check_repeats(&version)).await? } else { None };

        let ids = self.invocation(&version).resource_ids()?;
        self.draft.request.resources = self.known_canonical_ids(&ids);
        if is_write {
            Box::pin(self.lease_resources(&version, resumed.as_ref())).await?;
        }
        let session = self.compare(&version).await?;
        let permit = self.permit_lookup(&version, &ids).await?;
        let findings =
            resources::inspect(&self.gate.reader, &permit, self.invocation(&version), ids).await?;
        if contract.has_canonical_id() {
            self.confirm_canonical_ids(&version, &findings)?;
        }
        self.before = findings.observations;
        self.draft.request.amount = findings.amount;
        self.draft.limit = limits::against_limit(&self.delegation.terms, findings.amount, &[]);

        let fence = Fence::after(SEND_WITHIN);
        let aliases = self.aliases();
        let context = self.policy_context(self.gate.store.now());
        let forecast = policy::ask(
            self.invocation(&version),
            context,
            &self.draft.request,
            &aliases,
            self.draft.limit.as_ref(),
        );
        let is_plain_read = !looks_back && !matches!(forecast.quorum, Ok(1..));
        Ok(Gathered {
            version,
            session,
            resources: findings.seen,
            aliases,
            resumed,
            forecast,
            is_plain_read,
            room,
            fence,
        })
    }

    /// Opens the transaction that the decision commits with, so that no race can overspend what is
    /// read here. A plain read that is charged nothing rests on the snapshot alone, and needs none.
    pub(super) async fn gather_from_store(
        &mut self,
        gathered: &mut Gathered,
    ) -> Result<(Commit<'a>, StoredFacts), Interruption> {
        let version = &gathered.version;
        let contract = version.contract();
        let is_charged = contract.amount.is_some() || contract.max_calls.is_some();
        if gathered.is_plain_read && !is_charged && version.has_served.load(Ordering::Relaxed) {
            return Ok((self.conditional_commit(version), StoredFacts::default()));
        }
        let mut tx = self.transaction().await?;
        let records = Box::pin(self.read_records(&mut tx, gathered)).await?;
        Ok((Commit::With(tx), records))
    }

    pub(super) fn facts<'b>(
        &'b self,
        gathered: &'b Gathered,
        records: &'b StoredFacts,
        now: Timestamp,
    ) -> Facts<'b> {
        Facts {
            invocation: self.invocation(&gathered.version),
            context: self.policy_context(now),
            basis: Basis::Delegated {
                delegation: &self.delegation,
                stops: &self.snapshot.stops,
                patience: self.submission.intent.patience,
            },
            request: &self.draft.request,
            aliases: &gathered.aliases,
            limit: self.draft.limit.as_ref(),
            forecast: Some(&gathered.forecast),
            records,
        }
    }

    /// A tool that the delegation never covered is denied as one that does not exist.
    fn eligible_version(&self) -> Result<Arc<ActiveVersion>, Denial> {
        let now = self.gate.store.now();
        self.delegation.check_alive(now)?;
        let known =
            self.version.clone().filter(|it| self.delegation.terms.ever_covered(&it.capability));
        let version = known.ok_or_else(|| Reason::UnknownTool.because("There is no such tool."))?;
        eligibility::check(
            &self.snapshot.stops,
            &self.delegation,
            &version,
            &self.gate.instance.environment,
            now,
        )?;
        Ok(version)
    }

    fn check_room(&self) -> Result<StorageRoom, Denial> {
        let Authorizer { store, quotas, instance, .. } = self.gate;
        if !store.has_room() {
            return Err(Reason::StoreUnavailable
                .because("Sayso's disk is full, and no call runs without a record."));
        }
        match quotas.store(&self.delegation.id, BYTES_A_CALL, store.now()) {
            StorageRoom::Nothing => Err(Reason::RateExceeded.because(format!(
                "The delegation has stored its limit of {} bytes a day (limits.stored_per_delegation).",
                instance.limits.stored_per_delegation
            ))),
            room => Ok(room),
        }
    }

    /// Under the lease, an earlier failure's late effect can still be told from this call's.
    async fn lease_resources(
        &mut self,
        version: &ActiveVersion,
        resumed: Option<&CallId>,
    ) -> Result<(), Interruption> {
        let NewCall { request, repeat, .. } = &self.draft;
        let keys = lease_keys(version.contract(), request, *repeat);
        self.lease = Some(self.gate.leases.acquire(keys, None, LEASE_PATIENCE).await?);
        let mut db = self.gate.store.read().await?;
        if let Some(doubt) = doubts::find(&mut db, version.contract(), request, *repeat).await? {
            drop(db);
            self.gate.verifier.read_again(&doubt.call).await?;
            db = self.gate.store.read().await?;
        }
        self.confirm_repeats(&mut db, version, resumed).await.map(drop)
    }

    /// Any drift that this finds raises the epoch, so the call starts over and meets a suspension.
    pub(super) async fn compare(
        &self,
        version: &Arc<ActiveVersion>,
    ) -> Result<ComparedSession, Interruption> {
        let Authorizer { store, providers, comparer, .. } = self.gate;
        let contract = version.contract();
        let freshness = if contract.is_read() { Freshness::Recent } else { Freshness::Now };
        let key = self.invocation(version).session_key();
        let upstream =
            providers.session(&contract.provider, key.clone()).await.map_err(provider_down)?;
        let observer = async {
            let Some(observer) = contract.observer() else { return Ok(()) };
            let first = providers.upstream(&observer.provider).map_err(observer_down)?;
            let compared = match observer.tool {
                Some(_) if observer.provider == contract.provider => Ok(()),
                Some(_) => {
                    let session =
                        providers.session(&observer.provider, key).await.map_err(observer_down)?;
                    comparer.listing(&session, freshness).await.map(drop)
                }
                None => Box::pin(comparer.compare_url_observers(&first, vec![version])).await,
            };
            compared.map_err(|error| error.into_denial(observer_down))
        };
        let (listing, observer) = tokio::join!(comparer.listing(&upstream, freshness), observer);
        let epoch = store.head().epoch;
        if epoch != self.snapshot.epoch {
            return Err(Interruption::Outdated(epoch));
        }
        let listing = listing.map_err(|error| error.into_denial(provider_down))?;
        observer?;
        Ok(ComparedSession { upstream, channel: listing.channel.clone() })
    }

    pub(super) async fn permit_lookup(
        &self,
        version: &ActiveVersion,
        ids: &[ResourceId],
    ) -> Result<LookupPermit, Interruption> {
        let call = self.submission.joined().unwrap_or(&self.draft.id);
        let commit = self.conditional_commit(version);
        Ok(LookupPermit::issue(
            commit,
            version.capability.clone(),
            &self.delegation.terms,
            ids,
            Some(call),
        )
        .await?)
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
            records.sent_in_window = tx.count_sent_since(&contract.id, now - rate.per).await?;
        }
        let request = &self.draft.request;
        if let Some(rule) = &contract.amount {
            let recent =
                tx.amounts_since(&resource_keys(contract, request), now - rule.window).await?;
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
        if gathered.is_plain_read {
            return Ok(records);
        }
        records.doubt = doubts::find(tx, contract, request, self.draft.repeat).await?;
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
        if !is_routine || matches!(gathered.forecast.quorum, Ok(1..)) {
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
