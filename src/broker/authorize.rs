//! Authorize: steps 1 to 8. Only here is an [`Authorized`] made, and only after its decision has
//! been committed.
//!
//! Steps that a plain read never takes are boxed, here and in the other gates. A future is as large
//! as its largest step, and every call would pay for moving and keeping it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::Value;

use super::approvals::{self, Cover};
use super::attempt::{Ask, Attempt, Detour};
use super::observe::{look_failed, observer_down, provider_down};
use super::turns::{self, Turn};
use super::weigh::{self, Case, Regime};
use super::{Broker, Present, standing};
use crate::mcp::provider::Connection;
use crate::model::call::{Call, CallState, Request};
use crate::model::capability::Lifecycle;
use crate::model::delegation::Delegation;
use crate::model::ledger::Event;
use crate::model::reason::{Denial, Reason};
use crate::model::time::Span;
use crate::policy::rules::Seen;
use crate::registry::{Freshness, Served, Upstream};
use crate::store::{Tx, resource_keys};

/// How long past its timeout and `within` a call may be in flight before it counts as lost.
const GRACE: Span = Span::seconds(60);

/// A committed decision to send one call, once.
pub struct Authorized(Order);

/// What an [`Authorized`] allows, once it has been given up.
pub struct Order {
    pub call: Call,
    pub served: Arc<Served>,
    pub delegation: Arc<Delegation>,
    /// As they are stored.
    pub arguments: Value,
    pub before: Vec<Seen>,
    pub upstream: Arc<Upstream>,
    /// The one that was compared.
    pub connection: Connection,
    pub turn: Option<Turn>,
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
    pub fn case<'a>(&'a self, served: &'a Served) -> Case<'a> {
        let traceparent = self.ask.call.traceparent.as_deref();
        Case {
            served,
            terms: &self.delegation.terms,
            arguments: &self.arguments.value,
            traceparent,
            limits: self.broker.registry.limits(),
        }
    }

    pub fn regime(&self) -> Regime<'_> {
        let (registry, policies) = (&self.broker.registry, &self.snapshot.policies);
        Regime { policies, environment: registry.environment(), now: registry.now() }
    }

    /// Asks policy about the draft.
    pub fn quorum(&mut self, served: &Served) -> Result<u8, Denial> {
        let (registry, terms) = (&self.broker.registry, &self.delegation.terms);
        let policies = &self.snapshot.policies;
        let regime = Regime { policies, environment: registry.environment(), now: registry.now() };
        let case = self.broker.case(served, terms, &self.arguments.value);
        weigh::quorum(&regime, &case, &mut self.draft)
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
        standing::check_arguments(&self.case(&served))?;

        if !contract.is_read() || self.ask.looks_back {
            Box::pin(self.pass_repeats(&served)).await?;
        }

        let ids = broker.resource_ids(&self.case(&served))?;
        self.draft.request.resources = ids.iter().map(|id| id.text.clone()).collect();
        if !contract.is_read() {
            let keys = turns::keys_of(contract, &self.draft);
            *turn = Some(Box::pin(broker.take_turn(keys, None, turns::PATIENCE)).await?);
            self.confirm_repeats(&mut broker.store().read().await?, &served).await?;
        }
        let (upstream, connection) = self.compare(&served).await?;

        let findings = broker.inspect(&self.case(&served), ids).await?;
        (self.draft.request.amount, self.before) = (findings.amount, findings.observations);

        let (call, running) = self.decide(&served, turn.as_ref()).await?;
        Ok(Authorized(Order {
            call,
            served,
            delegation: self.delegation.clone(),
            arguments: self.arguments.value.take(),
            before: findings.seen,
            upstream,
            connection,
            turn: turn.take(),
            running,
        }))
    }

    /// Any drift that this finds raises the epoch, so the call starts over and meets a suspension.
    async fn compare(&self, served: &Arc<Served>) -> Result<(Arc<Upstream>, Connection), Detour> {
        let (registry, contract) = (&self.broker.registry, served.contract());
        let freshness = if contract.is_read() { Freshness::Recent } else { Freshness::Now };
        let upstream = registry.upstream(&contract.provider).map_err(provider_down)?;
        let observer = async {
            let Some(observer) = contract.observer() else { return Ok(()) };
            let upstream = registry.upstream(&observer.provider).map_err(observer_down)?;
            let compared = match observer.tool {
                Some(_) if observer.provider == contract.provider => Ok(()),
                Some(_) => registry.look(&upstream, freshness).await.map(drop),
                None => Box::pin(registry.compare_url_observers(&upstream, vec![served])).await,
            };
            compared.map_err(|error| look_failed(error, observer_down))
        };
        let (sighting, observer) = tokio::join!(registry.look(&upstream, freshness), observer);
        let epoch = registry.store().head().epoch;
        if epoch != self.snapshot.epoch {
            return Err(Detour::Outdated(epoch));
        }
        let sighting = sighting.map_err(|error| look_failed(error, provider_down))?;
        observer?;
        Ok((upstream, sighting.connection.clone()))
    }

    /// Steps 7 and 8, in one transaction.
    async fn decide(
        &mut self,
        served: &Served,
        turn: Option<&Turn>,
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
        let allowance = weigh::check_allowance(&mut tx, &case, &mut self.draft, now).await;
        let tipped = self.draft.is_within_limit() != within_limit;
        let quorum = allowance.and_then(|()| if tipped { self.quorum(served) } else { early });

        let plain_read = contract.is_read() && !self.ask.looks_back && !matches!(quorum, Ok(1..));
        let resumed = if plain_read { None } else { self.confirm_repeats(&mut tx, served).await? };
        let (mut call, cover) =
            match approvals::claim(self, &mut tx, served, resumed, quorum?).await? {
                Ok(covered) => covered,
                Err(held) => {
                    tx.commit().await?;
                    self.ask.reweighed = true;
                    return Err(Detour::Wait(held));
                }
            };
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
        served: &Served,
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
