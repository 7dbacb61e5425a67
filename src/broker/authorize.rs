//! Authorize: steps 1 to 8. Only here is an [`Authorized`] made, and only after its decision has
//! been committed.
//!
//! Steps that a plain read never takes are boxed, here and in the other gates. A future is as large
//! as its largest step, and every call would pay for moving and keeping it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::Value;

use super::approvals::Cover;
use super::attempt::{Ask, Attempt, Detour};
use super::observe::{Findings, canonical_ids, look_failed, observer_down, provider_down};
use super::quotas::{BYTES_A_CALL, Room};
use super::turns::Turn;
use super::weigh::{Case, Regime};
use super::{Broker, Present, approvals, doubts, standing, turns, weigh};
use crate::ledger::Event;
use crate::mcp::provider::{Connection, Fence};
use crate::model::call::{Call, CallState, Request};
use crate::model::capability::Lifecycle;
use crate::model::delegation::Delegation;
use crate::model::reason::{Denial, Reason};
use crate::model::text::Text;
use crate::model::time::Span;
use crate::policy::rules::{Resource, ResourceId};
use crate::registry::{ActiveVersion, Freshness, Upstream};
use crate::store::{Tx, resource_keys};

/// How long past its timeout and `within` a call may be in flight before it counts as lost.
const GRACE: Span = Span::seconds(60);

/// A committed decision to send one call, once.
pub struct Authorized(Order);

/// What an [`Authorized`] allows, once it has been given up.
pub struct Order {
    pub call: Call,
    pub served: Arc<ActiveVersion>,
    pub delegation: Arc<Delegation>,
    /// As they are stored.
    pub arguments: Value,
    pub before: Vec<Resource>,
    pub upstream: Arc<Upstream>,
    /// The one that was compared.
    pub connection: Connection,
    pub turn: Option<Turn>,
    /// For a write: when its lease can no longer be relied on.
    pub fence: Option<Fence>,
    pub running: Present,
}

impl Authorized {
    pub fn redeem(self) -> Order {
        self.0
    }
}

impl Broker {
    pub(super) async fn authorize(self: &Arc<Self>, ask: &mut Ask) -> Result<Authorized, Detour> {
        let mut attempt = Attempt::begin(self, ask).await?;
        // Held until the refusal is on record, so that a twin meets that and not the open call.
        let mut turn = None;
        match attempt.pass_gates(&mut turn).await {
            Err(Detour::Deny(denial)) => {
                Err(Detour::Answer(Box::pin(attempt.refuse(denial)).await?))
            }
            other => other,
        }
    }
}

impl Attempt<'_> {
    pub fn case<'a>(&'a self, served: &'a ActiveVersion) -> Case<'a> {
        let traceparent = self.ask.call.traceparent.as_deref();
        Case {
            traceparent,
            ..self.broker.case_under(served, &self.delegation, &self.arguments.value)
        }
    }

    pub fn regime(&self) -> Regime<'_> {
        let (registry, policies) = (&self.broker.registry, &self.snapshot.policies);
        Regime { policies, environment: registry.environment(), now: registry.now() }
    }

    /// Asks policy about the draft.
    pub fn quorum(&mut self, served: &ActiveVersion) -> Result<u8, Denial> {
        let (registry, terms) = (&self.broker.registry, &self.delegation.terms);
        let policies = &self.snapshot.policies;
        let regime = Regime { policies, environment: registry.environment(), now: registry.now() };
        let case = self.broker.case(served, terms, &self.arguments.value);
        let aliases: Vec<_> =
            self.ask.canonical.iter().flat_map(|ids| ids.keys().cloned()).collect();
        weigh::quorum(&regime, &case, &mut self.draft, &aliases)
    }

    async fn pass_gates(&mut self, turn: &mut Option<Turn>) -> Result<Authorized, Detour> {
        let (broker, now) = (self.broker, self.broker.registry.now());
        self.delegation.check_alive(now)?;
        let known =
            self.served.clone().filter(|it| self.delegation.terms.ever_covered(&it.capability));
        let served = known.ok_or_else(|| Reason::UnknownTool.because("There is no such tool."))?;
        let contract = served.contract();
        standing::check(
            &self.snapshot,
            &self.delegation,
            &served,
            broker.registry.environment(),
            now,
        )?;
        let room = self.check_room()?;
        standing::check_arguments(&self.case(&served), &self.snapshot.policies)?;

        if contract.has_canonical_id() && !contract.is_read() && self.ask.canonical.is_none() {
            Box::pin(self.learn_canonical_ids(&served)).await?;
        }
        if !contract.is_read() || self.ask.looks_back {
            Box::pin(self.pass_repeats(&served)).await?;
        }

        let ids = broker.resource_ids(&self.case(&served))?;
        self.draft.request.resources = self.canonical_ids(&ids);
        if !contract.is_read() {
            let keys = turns::keys_of(contract, &self.draft);
            *turn = Some(Box::pin(broker.take_turn(keys, None, turns::PATIENCE)).await?);
            Box::pin(self.look_for_late_effect(&served)).await?;
        }
        let (upstream, connection, findings) = self.compare_and_inspect(&served, ids).await?;
        if contract.has_canonical_id() {
            self.confirm_canonical_ids(&served, &findings)?;
        }
        (self.draft.request.amount, self.before) = (findings.amount, findings.observations);

        let fence = turn.is_some().then(|| Fence::after(turns::SEND_WITHIN));
        let (call, running) = self.decide(&served, turn.as_ref(), room).await?;
        Ok(Authorized(Order {
            call,
            served,
            delegation: self.delegation.clone(),
            arguments: self.arguments.value.take(),
            before: findings.seen,
            upstream,
            connection,
            turn: turn.take(),
            fence,
            running,
        }))
    }

    fn check_room(&self) -> Result<Room, Denial> {
        let (broker, now) = (self.broker, self.broker.registry.now());
        if !broker.store().has_room() {
            return Err(Reason::StoreUnavailable
                .because("Sayso's disk is full, and no call runs without a record."));
        }
        match broker.quotas.store(&self.ask.delegation, BYTES_A_CALL, now) {
            Room::Nothing => Err(Reason::RateExceeded.because(format!(
                "The delegation has stored its limit of {} bytes a day (limits.stored_per_delegation).",
                broker.registry.limits().stored_per_delegation
            ))),
            room => Ok(room),
        }
    }

    /// With the turn taken, an earlier failure's late effect can still be told from this call's.
    async fn look_for_late_effect(&mut self, served: &ActiveVersion) -> Result<(), Detour> {
        let mut db = self.broker.store().read().await?;
        if let Some(doubt) = doubts::find(&mut db, served.contract(), &self.draft).await? {
            drop(db);
            self.broker.read_again(&doubt.call).await?;
            db = self.broker.store().read().await?;
        }
        self.confirm_repeats(&mut db, served).await.map(drop)
    }

    async fn compare_and_inspect(
        &self,
        served: &Arc<ActiveVersion>,
        ids: Vec<ResourceId>,
    ) -> Result<(Arc<Upstream>, Connection, Findings), Detour> {
        let (upstream, connection) = self.compare(served).await?;
        self.authorize_lookup(served, &ids).await?;
        Ok((upstream, connection, self.broker.inspect(&self.case(served), ids).await?))
    }

    async fn authorize_lookup(
        &self,
        served: &ActiveVersion,
        ids: &[ResourceId],
    ) -> Result<(), Detour> {
        if served.contract().observer().is_some() {
            let mut tx = self.transaction().await?;
            let call = self.ask.joined.as_ref().unwrap_or(&self.draft.id);
            self.case(served).record_lookup(&mut tx, self.actor(), ids, Some(call));
            tx.commit().await?;
        }
        Ok(())
    }

    /// A write's repeats and its turn go by the canonical ids, so those are read first. Without
    /// them a repeat could pass for a new call, so it is denied.
    async fn learn_canonical_ids(&mut self, served: &Arc<ActiveVersion>) -> Result<(), Detour> {
        let case = self.case(served);
        let ids = self.broker.resource_ids(&case)?;
        self.compare(served).await?;
        self.authorize_lookup(served, &ids).await?;
        let (seen, _) = self.broker.read_own_resources(&case, ids).await?;
        self.ask.canonical = Some(canonical_ids(&case, &seen)?);
        Ok(())
    }

    /// Sorted and distinct. An id that has not been read yet stands for itself.
    fn canonical_ids(&self, ids: &[ResourceId]) -> Vec<Text> {
        let known = |id| self.ask.canonical.as_ref()?.get(id);
        let mut ids: Vec<_> =
            ids.iter().map(|id| known(&id.text).unwrap_or(&id.text).clone()).collect();
        ids.sort();
        ids.dedup();
        ids
    }

    /// A write starts over if its turn was taken under other ids than the observer now gives.
    fn confirm_canonical_ids(
        &mut self,
        served: &ActiveVersion,
        findings: &Findings,
    ) -> Result<(), Detour> {
        let assumed = self.ask.canonical.clone();
        self.ask.canonical.get_or_insert_default().extend(findings.canonical.clone());
        self.draft.request.resources = findings.resources();
        if assumed != self.ask.canonical && !served.contract().is_read() {
            return Err(Detour::Again);
        }
        Ok(())
    }

    /// Any drift that this finds raises the epoch, so the call starts over and meets a suspension.
    async fn compare(
        &self,
        served: &Arc<ActiveVersion>,
    ) -> Result<(Arc<Upstream>, Connection), Detour> {
        let (registry, contract) = (&self.broker.registry, served.contract());
        let freshness = if contract.is_read() { Freshness::Recent } else { Freshness::Now };
        let caller = self.case(served).caller();
        let upstream =
            registry.session(&contract.provider, caller.clone()).await.map_err(provider_down)?;
        let observer = async {
            let Some(observer) = contract.observer() else { return Ok(()) };
            let upstream = registry.upstream(&observer.provider).map_err(observer_down)?;
            let compared = match observer.tool {
                Some(_) if observer.provider == contract.provider => Ok(()),
                Some(_) => {
                    let session = registry.session(&observer.provider, caller).await;
                    registry.look(&*session.map_err(observer_down)?, freshness).await.map(drop)
                }
                None => Box::pin(registry.compare_url_observers(&upstream, vec![served])).await,
            };
            compared.map_err(|error| look_failed(error, observer_down))
        };
        let (listing, observer) = tokio::join!(registry.look(&upstream, freshness), observer);
        let epoch = registry.store().head().epoch;
        if epoch != self.snapshot.epoch {
            return Err(Detour::Outdated(epoch));
        }
        let listing = listing.map_err(|error| look_failed(error, provider_down))?;
        observer?;
        Ok((upstream, listing.connection.clone()))
    }

    /// Steps 7 and 8, in one transaction.
    async fn decide(
        &mut self,
        served: &ActiveVersion,
        turn: Option<&Turn>,
        room: Room,
    ) -> Result<(Call, Present), Detour> {
        let contract = served.contract();
        // Policy is asked before the writer is taken, and again only if recent amounts tip the limit.
        weigh::check_limit(&self.delegation.terms, &mut self.draft, &[]);
        let (early, within_limit) = (self.quorum(served), self.draft.is_within_limit());

        let mut tx = self.transaction().await?;
        let (now, environment) = (tx.now(), self.broker.registry.environment());
        standing::check(&self.snapshot, &self.delegation, served, environment, now)?;
        let terms = &self.delegation.terms;
        let case = self.broker.case(served, terms, &self.arguments.value);
        let mut allowance = weigh::check_allowance(&mut tx, &case, &mut self.draft, now).await;
        let doubt = doubts::find(&mut tx, contract, &self.draft).await?;
        // The attempt that it repeats may be what fills the budget, and a person can settle that.
        let over_budget = match &allowance {
            Err(denial)
                if denial.reason == Reason::BudgetExceeded
                    && doubt.as_ref().is_some_and(|it| it.is_repeated) =>
            {
                std::mem::replace(&mut allowance, Ok(())).err()
            }
            _ => None,
        };
        let tipped = self.draft.is_within_limit() != within_limit;
        let quorum = allowance.and_then(|()| if tipped { self.quorum(served) } else { early });

        let plain_read = contract.is_read() && !self.ask.looks_back && !matches!(quorum, Ok(1..));
        let resumed = if plain_read { None } else { self.confirm_repeats(&mut tx, served).await? };
        self.keeps_payloads = !plain_read || room == Room::Payloads;
        let (mut call, cover) = match approvals::claim(
            self,
            &mut tx,
            served,
            resumed,
            quorum?,
            doubt.map(|it| it.call),
        )
        .await?
        {
            Ok(covered) => covered,
            Err(held) => {
                tx.commit().await?;
                self.ask.reweighed = true;
                return Err(Detour::Wait(held));
            }
        };
        over_budget.map_or(Ok(()), Err)?;
        if turn.is_some()
            && self.broker.store().is_shared()
            && self.broker.registry.has_lost_records(&mut tx).await?
        {
            return Err(Reason::StoreUnavailable.because("Sayso's store has lost records.").into());
        }
        if self.ask.call.gone.is_cancelled() && self.ask.unattended.is_none() && !plain_read {
            // An approved call stays approved, for when the agent comes back.
            if self.resumed.is_some() {
                return Err(Detour::Answer(Value::Null));
            }
            return Err(Reason::Withdrawn
                .because("The agent left before the call was sent.")
                .into());
        }
        if let Some(turn) = turn
            && !turn.keep(&mut tx, Some(&call.id)).await?
        {
            return Err(Detour::Again);
        }
        self.record_decision(&mut tx, served, &mut call, cover).await?;
        if plain_read {
            tx.mark_routine();
        }
        let running = self.broker.running.enter(&call.id);
        tx.commit().await?;
        served.has_served.store(true, Ordering::Relaxed);
        Ok((call, running))
    }

    async fn record_decision(
        &self,
        tx: &mut Tx,
        served: &ActiveVersion,
        call: &mut Call,
        cover: Cover,
    ) -> Result<(), Detour> {
        let (contract, now) = (served.contract(), tx.now());
        let within = contract.verify.as_ref().map_or(Span::ZERO, |verify| verify.within);
        call.state = CallState::Running;
        (call.reason, call.message, call.detail) = (None, None, None);
        call.dispatched_at = Some(now);
        call.due_at = Some(now + contract.timeout + within + GRACE);
        let event = Event::CallAuthorized {
            request: call.request.clone(),
            quorum: cover.quorum,
            approvers: cover.approvers,
            grant: call.grant.clone(),
            policy: self.snapshot.policy_digest,
            before_digest: self.file_before(tx, &call.id),
        };
        tx.record(self.actor(), &call.id, event);
        tx.put_call(call);
        if !contract.is_read() || call.request.amount.is_some() {
            tx.charge(call, &resource_keys(contract, &call.request)).await?;
        } else if contract.max_calls.is_some() {
            // It counts toward the rate, but is no write to its resources.
            let unnamed = Request { resources: vec![], ..call.request.clone() };
            tx.charge(call, &resource_keys(contract, &unnamed)).await?;
        }
        if !served.has_served.load(Ordering::Relaxed)
            && let Some(mut version) = tx.version(served.capability.digest).await?
            && version.first_served_at.is_none()
        {
            version.first_served_at = Some(now);
            version.move_to(Lifecycle::Monitored)?;
            tx.put_version(&version).await?;
        }
        Ok(())
    }
}
