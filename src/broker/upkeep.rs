//! What happens with the passing of time. No gate relies on it: each checks expiry for itself.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::Broker;
use crate::ledger::{Actor, Event};
use crate::model::call::CallState;
use crate::model::ids::CallId;
use crate::model::incident::IncidentKind;
use crate::model::listing::Listing;
use crate::model::time::Span;
use crate::registry::incidents;
use crate::store::Stored;

const TICK: Duration = Duration::from_millis(500);
const TICKS_BETWEEN_RETRIES: u64 = 6;
const TICKS_BETWEEN_CHECKPOINTS: u64 = 120;
const TICKS_BETWEEN_TOKEN_COUNTS: u64 = 120;
const TICKS_BETWEEN_WATCHES: u64 = 20;
const EARLY_WATCH: Span = Span::minutes(1);
const RETENTION_EVERY: Duration = Duration::from_secs(5);
/// A smaller step back is made up for in silence.
const LARGE_STEP_BACK: Span = Span::minutes(1);
/// For how long an effect that has not shown is still looked for.
const LATE_EFFECTS: Span = Span::minutes(60);

impl Broker {
    pub(super) async fn keep_house(self: Arc<Self>) {
        let (mut expired_reviews, mut step_back) = (0, Span::ZERO);
        for tick in 0_u64.. {
            self.announce_expired_reviews(&mut expired_reviews).await;
            if let Err(error) = self.sweep(tick).await {
                tracing::debug!(%error, "upkeep will be tried again");
            }
            if let Err(error) = self.report_clock(&mut step_back).await {
                tracing::debug!(%error, "the clock will be reported later");
            }
            if tick.is_multiple_of(2)
                && let Err(problem) = self.registry.check_for_restore().await
            {
                tracing::debug!(%problem, "the ledger's head will be checked again");
            }
            if (tick + 1).is_multiple_of(TICKS_BETWEEN_CHECKPOINTS)
                && let Err(problem) = self.registry.store_checkpoint().await
            {
                tracing::debug!(%problem, "the checkpoint will be tried again");
            }
            if self.stopping.run_until_cancelled(tokio::time::sleep(TICK)).await.is_none() {
                break;
            }
        }
        let _ = self.count_refused_tokens().await;
    }

    pub(super) async fn erase_old_payloads(self: Arc<Self>) {
        loop {
            if let Err(problem) =
                self.registry.apply_retention(self.retention, &self.stopping).await
            {
                tracing::debug!(%problem, "old payloads will be erased later");
            }
            if self
                .stopping
                .run_until_cancelled(tokio::time::sleep(RETENTION_EVERY))
                .await
                .is_none()
            {
                return;
            }
        }
    }

    /// Opens an incident when the clock has stepped back further than is `known`.
    async fn report_clock(&self, known: &mut Span) -> Stored<()> {
        let step = self.store().clock_step_back();
        if step.millis() - known.millis() > LARGE_STEP_BACK.millis() {
            let summary = format!(
                "The clock is {} behind the time on record. Sayso's own time goes on from the last \
                 record, so nothing that had expired works again. Check the clock of this server, \
                 or of its database.",
                step.rough()
            );
            let mut tx = self.store().begin().await?;
            incidents::raise_for_registry(&mut tx, IncidentKind::Clock, summary, "step back")
                .await?;
            tx.commit().await?;
            *known = step;
        }
        *known = step.min(*known);
        Ok(())
    }

    /// Tells listening agents to list again whenever authority has changed.
    pub(super) async fn announce_tool_changes(self: Arc<Self>) {
        let mut head = self.store().watch_head();
        loop {
            let known = head.borrow().epoch;
            let changed = head.wait_for(|head| head.epoch != known);
            if !matches!(self.stopping.run_until_cancelled(changed).await, Some(Ok(_))) {
                return;
            }
            self.tool_changes.send_modify(|count| *count += 1);
        }
    }

    /// A review that runs out takes a tool away, and raises no epoch.
    async fn announce_expired_reviews(&self, known: &mut usize) {
        let Ok(snapshot) = self.registry.snapshot().await else { return };
        let (now, live) = (self.registry.now(), snapshot.live());
        let expired =
            live.filter_map(|it| it.capability.review_due()).filter(|due| *due <= now).count();
        if std::mem::replace(known, expired) != expired {
            self.tool_changes.send_modify(|count| *count += 1);
        }
    }

    async fn sweep(self: &Arc<Self>, tick: u64) -> Stored<()> {
        if self.store().is_shared() {
            self.store().catch_up().await?;
        }
        self.store().check_room();
        self.turns.forget_idle();
        self.registry.end_idle_sessions();
        let (mut db, now) = (self.store().read().await?, self.registry.now());
        let (open, overdue): (Vec<_>, _) =
            db.calls_due(now).await?.into_iter().partition(|it| it.state.is_open());
        let mut orphans = db.calls_with_lapsed_leases(now).await?;
        orphans.extend(overdue.into_iter().map(|call| call.id));
        for id in orphans.into_iter().filter(|id| !self.running.contains(id)) {
            let broker = self.clone();
            self.tasks.spawn(async move { broker.recover(&id).await });
        }
        if tick.is_multiple_of(TICKS_BETWEEN_RETRIES) {
            db.calls_to_run_on_approval().await?.iter().for_each(|call| self.run_unattended(call));
            for incident in db.incident_page(&Listing::default()).await?.items {
                let in_question = matches!(
                    incident.kind,
                    IncidentKind::UnknownOutcome | IncidentKind::UnreadableEffect
                );
                if in_question
                    && now < incident.opened_at + LATE_EFFECTS
                    && let Some(call) = &incident.call
                {
                    self.read_again_aside(call);
                }
            }
        }
        for (call, until) in db.watched_calls().await? {
            // Often at first, when a late write is likeliest, and then less often.
            let is_early = call >= CallId::floor(now - EARLY_WATCH);
            if tick.is_multiple_of(if is_early || now >= until { 2 } else { TICKS_BETWEEN_WATCHES })
            {
                self.read_again_aside(&call);
            }
        }
        drop(db);
        self.expire(open.into_iter().map(|call| call.id).collect()).await?;
        if tick.is_multiple_of(TICKS_BETWEEN_TOKEN_COUNTS) {
            self.count_refused_tokens().await?;
        }
        Ok(())
    }

    fn read_again_aside(self: &Arc<Self>, call: &CallId) {
        if let Some(present) = self.running.enter_alone(call) {
            let broker = self.clone();
            self.tasks.spawn(async move {
                broker.read_again(&present.call).await.map(|()| drop(present))
            });
        }
    }

    async fn count_refused_calls(&self) -> Stored<()> {
        let counts = self.quotas.take_uncounted(self.registry.now());
        if counts.is_empty() {
            return Ok(());
        }
        let recorded = async {
            let mut tx = self.store().begin().await?;
            for (delegation, count) in counts.iter().cloned() {
                tx.record(Actor::Sayso, "calls", Event::CallsRefused { delegation, count });
            }
            tx.commit().await
        };
        recorded.await.inspect_err(|_| {
            let now = self.registry.now();
            counts.iter().for_each(|(id, count)| self.quotas.count_refusals(id, *count, now));
        })
    }

    async fn expire(&self, due: Vec<CallId>) -> Stored<()> {
        if due.is_empty() {
            return Ok(());
        }
        let mut tx = self.store().begin().await?;
        for id in &due {
            if let Some(mut call) = tx.call(id).await?
                && let Some(why) = call.expiry(tx.now())
            {
                tx.end_call(Actor::Sayso, &mut call, CallState::Expired, why);
            }
        }
        tx.commit().await
    }

    async fn count_refused_tokens(&self) -> Stored<()> {
        self.registry.record_refused_logins().await?;
        self.count_refused_calls().await?;
        let count = self.refused_tokens.load(Ordering::Relaxed);
        if count > 0 {
            let mut tx = self.store().begin().await?;
            tx.record(Actor::Sayso, "tokens", Event::TokensRefused { count });
            tx.commit().await?;
            self.refused_tokens.fetch_sub(count, Ordering::Relaxed);
        }
        Ok(())
    }
}
