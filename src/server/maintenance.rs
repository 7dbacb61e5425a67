//! What happens with the passing of time. No gate relies on it: each checks expiry for itself.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::door::McpDoor;
use super::services::Services;
use crate::calls::recovery::Recovery;
use crate::ledger::{Actor, Event};
use crate::model::call::{Call, CallStatus, Ending};
use crate::model::ids::CallId;
use crate::model::incident::{Incident, IncidentKind};
use crate::model::listing::Listing;
use crate::model::retention::Retention;
use crate::model::time::Span;
use crate::store::Stored;

const TICK: Duration = Duration::from_millis(500);
const TICKS_BETWEEN_RETRIES: u64 = 6;
const TICKS_BETWEEN_CHECKPOINTS: u64 = 120;
const TICKS_BETWEEN_REFUSAL_COUNTS: u64 = 120;
const TICKS_BETWEEN_WATCHES: u64 = 20;
const TICKS_BETWEEN_LONG_WATCHES: u64 = 1200;
const LONG_WATCH: Span = Span::minutes(60);
const EARLY_WATCH: Span = Span::minutes(1);
const RETENTION_EVERY: Duration = Duration::from_secs(5);
/// A smaller step back of the clock is made up for in silence.
const LARGE_STEP_BACK: Span = Span::minutes(1);
/// For how long an effect that has not shown is still looked for.
const LATE_EFFECTS: Span = Span::minutes(60);

pub fn start(services: &Arc<Services>, door: &Arc<McpDoor>, retention: Retention) {
    let maintenance = Maintenance {
        services: services.clone(),
        door: door.clone(),
        expired_reviews: 0,
        step_back: Span::ZERO,
    };
    services.tasks.spawn(maintenance.run());
    services.tasks.spawn(announce_epochs(services.clone(), door.clone()));
    services.tasks.spawn(erase_old_payloads(services.clone(), retention));
}

/// Has listening agents' tools checked for changes whenever authority has changed.
async fn announce_epochs(services: Arc<Services>, door: Arc<McpDoor>) {
    let mut head = services.store.watch_head();
    loop {
        let known = head.borrow().epoch;
        let changed = head.wait_for(|head| head.epoch != known);
        if !matches!(services.stopping.run_until_cancelled(changed).await, Some(Ok(_))) {
            return;
        }
        door.announce_tool_change();
    }
}

async fn erase_old_payloads(services: Arc<Services>, retention: Retention) {
    loop {
        if let Err(problem) = services.audit.apply_retention(retention, &services.stopping).await {
            tracing::debug!(%problem, "old payloads will be erased later");
        }
        if services.stopping.run_until_cancelled(sleep(RETENTION_EVERY)).await.is_none() {
            return;
        }
    }
}

struct Maintenance {
    services: Arc<Services>,
    door: Arc<McpDoor>,
    /// How many reviews had expired when agents were last told.
    expired_reviews: usize,
    /// The step back of the clock that has been reported.
    step_back: Span,
}

impl Maintenance {
    async fn run(mut self) {
        for tick in 0_u64.. {
            self.announce_expired_reviews().await;
            if let Err(error) = self.sweep(tick).await {
                tracing::debug!(%error, "upkeep will be tried again");
            }
            if let Err(error) = self.report_clock().await {
                tracing::debug!(%error, "the clock will be reported later");
            }
            if tick.is_multiple_of(2)
                && let Err(problem) = self.services.restore_guard.check_for_restore().await
            {
                tracing::debug!(%problem, "the ledger's head will be checked again");
            }
            if self.services.store.is_shared()
                && let Err(problem) = self.services.keeper.catch_up().await
                && tick.is_multiple_of(TICKS_BETWEEN_CHECKPOINTS)
            {
                tracing::error!("{problem}");
            }
            self.services.providers.follow_logins().await;
            if tick.is_multiple_of(TICKS_BETWEEN_RETRIES)
                && let Err(problem) = self.services.providers.report_lapsed_logins().await
            {
                tracing::debug!(%problem, "a lapsed login will be reported later");
            }
            if (tick + 1).is_multiple_of(TICKS_BETWEEN_CHECKPOINTS)
                && let Err(problem) = self.services.audit.store_checkpoint().await
            {
                tracing::debug!(%problem, "the checkpoint will be tried again");
            }
            if self.services.stopping.run_until_cancelled(sleep(TICK)).await.is_none() {
                break;
            }
        }
        let _ = self.record_refusals().await;
    }

    /// Opens an incident when the clock has stepped back further than was known.
    async fn report_clock(&mut self) -> Stored<()> {
        let store = &self.services.store;
        let step = store.clock_step_back();
        if step.millis() - self.step_back.millis() > LARGE_STEP_BACK.millis() {
            let summary = format!(
                "The clock is {} behind the time on record. Sayso's own time goes on from the last \
                 record, so nothing that had expired works again. Check the clock of this server, \
                 or of its database.",
                step.rough()
            );
            let mut tx = store.begin().await?;
            let incident = Incident::new(IncidentKind::Clock, summary, tx.now());
            tx.raise_incident(incident, "step back", &BTreeSet::new()).await?;
            tx.commit().await?;
            self.step_back = step;
        }
        self.step_back = step.min(self.step_back);
        Ok(())
    }

    /// A review that runs out takes a tool away, and raises no epoch.
    async fn announce_expired_reviews(&mut self) {
        let Ok(snapshot) = self.services.authority.snapshot().await else { return };
        let now = self.services.store.now();
        let expired = snapshot
            .live()
            .filter_map(|it| it.capability.review_due())
            .filter(|due| *due <= now)
            .count();
        if std::mem::replace(&mut self.expired_reviews, expired) != expired {
            self.door.announce_tool_change();
        }
    }

    async fn sweep(&self, tick: u64) -> Stored<()> {
        let Services { store, providers, recovery, broker, .. } = &*self.services;
        if store.is_shared() {
            store.catch_up().await?;
        }
        store.check_room();
        recovery.leases.forget_idle_queues();
        providers.end_idle_sessions();
        let mut db = store.read().await?;
        let now = store.now();
        let (open, overdue): (Vec<_>, _) =
            db.calls_due(now).await?.into_iter().partition(Call::is_open);
        let mut orphans = db.calls_with_lapsed_leases(now).await?;
        orphans.extend(overdue.into_iter().map(|call| call.id));
        for id in orphans.into_iter().filter(|id| !recovery.running.contains(id)) {
            let services = self.services.clone();
            self.services.tasks.spawn(async move { services.recovery.take_over(&id).await });
        }
        if tick.is_multiple_of(TICKS_BETWEEN_RETRIES) {
            db.calls_to_run_on_approval()
                .await?
                .iter()
                .for_each(|call| broker.run_on_approval(call));
            for incident in db.incident_page(&Listing::default()).await?.items {
                let is_in_question = matches!(
                    incident.kind,
                    IncidentKind::UnknownOutcome | IncidentKind::UnreadableEffect
                );
                if let Some(call) = incident
                    .call
                    .filter(|_| is_in_question && now < incident.opened_at + LATE_EFFECTS)
                {
                    self.read_again(call);
                }
            }
        }
        for (call, until) in db.watched_calls().await? {
            // A late write is likeliest at first, so the watch slows down.
            let is_younger = |age: Span| call >= CallId::floor(now - age);
            let ticks = match () {
                () if now >= until || is_younger(EARLY_WATCH) => 2,
                () if is_younger(LONG_WATCH) => TICKS_BETWEEN_WATCHES,
                () => TICKS_BETWEEN_LONG_WATCHES,
            };
            if tick.is_multiple_of(ticks) {
                self.read_again(call);
            }
        }
        let has_readings_due = db.has_readings_due(now).await?;
        drop(db);
        if has_readings_due {
            self.follow_effects().await?;
        }
        self.expire(&open).await?;
        if tick.is_multiple_of(TICKS_BETWEEN_REFUSAL_COUNTS) {
            self.record_refusals().await?;
        }
        Ok(())
    }

    fn read_again(&self, call: CallId) {
        let Recovery { running, verifier, .. } = &self.services.recovery;
        if let Some(guard) = running.enter_alone(&call) {
            let verifier = verifier.clone();
            self.services.tasks.spawn(async move {
                let _until_read = guard;
                verifier.read_again(&call).await
            });
        }
    }

    async fn follow_effects(&self) -> Stored<()> {
        let mut tx = self.services.store.begin().await?;
        let due = tx.claim_readings().await?;
        tx.commit().await?;
        for call in due {
            let Some(guard) = self.services.recovery.running.enter_alone(&call) else { continue };
            let services = self.services.clone();
            self.services.tasks.spawn(async move {
                let _until_read = guard;
                let Recovery { verifier, leases, .. } = &services.recovery;
                services.stopping.run_until_cancelled(verifier.follow(&call, Some(leases))).await
            });
        }
        Ok(())
    }

    async fn expire(&self, due: &[Call]) -> Stored<()> {
        if due.is_empty() {
            return Ok(());
        }
        let mut tx = self.services.store.begin().await?;
        for Call { id, .. } in due {
            if let Some(mut call) = tx.call(id).await?
                && let Some(why) = call.expiry(tx.now())
            {
                tx.end_call(Actor::Sayso, &mut call, Ending::Expired, why);
            }
        }
        tx.commit().await
    }

    /// Puts in the ledger how many logins, calls and tokens were refused without a record each.
    async fn record_refusals(&self) -> Stored<()> {
        self.services.people.record_refused_logins().await?;
        self.record_refused_calls().await?;
        self.door.record_refused_tokens().await
    }

    async fn record_refused_calls(&self) -> Stored<()> {
        let store = &self.services.store;
        let quotas = &self.services.recovery.quotas;
        let counts = quotas.take_uncounted(store.now());
        if counts.is_empty() {
            return Ok(());
        }
        let recorded = async {
            let mut tx = store.begin().await?;
            for (delegation, count) in counts.iter().cloned() {
                tx.record(Actor::Sayso, "calls", Event::CallsRefused { delegation, count });
            }
            tx.commit().await
        };
        recorded.await.inspect_err(|_| {
            counts.iter().for_each(|(id, count)| quotas.count_refusals(id, *count, store.now()));
        })
    }
}
