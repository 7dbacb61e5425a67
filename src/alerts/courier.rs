//! Sends one receiver its deliveries, one at a time, so that a slow receiver holds up no other.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::send::{Failure, Next};
use super::{PERSISTENCE, Receiver, SHORTEST_REST, pending, rest, send, subjects};
use crate::model::alert::{Delivery, DeliveryState};
use crate::model::instance::Instance;
use crate::model::secret::random_bytes;
use crate::model::time::{Span, Timestamp};
use crate::store::{Store, Stored};

/// If a server dies while sending, another takes the delivery up after this long.
const CLAIM: Span = Span::seconds(send::TIMEOUT.as_secs() as i64 + 5);
/// Past `limits.pages_per_source`, a source gets one page this often, for all of its that wait.
const PAST_BURST: Span = Span::minutes(1);
const FIRST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(300);
/// How long an attempt may go on once the server is stopping.
const LAST_MOMENT: Duration = Duration::from_secs(2);

pub struct Courier {
    pub store: Arc<Store>,
    pub instance: Arc<Instance>,
    pub receiver: Receiver,
    pub stopping: CancellationToken,
}

impl Courier {
    pub async fn run(self) {
        loop {
            let seen = self.store.head().revision;
            if let Err(error) = self.work().await {
                tracing::debug!(receiver = self.receiver.name, %error, "the alerts will be tried again");
            }
            let rested = rest(&self.store, seen, SHORTEST_REST);
            if self.stopping.run_until_cancelled(rested).await.is_none() {
                return;
            }
        }
    }

    async fn work(&self) -> Stored<()> {
        while !self.stopping.is_cancelled() {
            self.take_from_outbox().await?;
            let Some(delivery) = self.claim().await? else { break };
            let stopped = async {
                self.stopping.cancelled().await;
                sleep(LAST_MOMENT).await;
            };
            let result = tokio::select! {
                result = send::attempt(&self.instance, &self.receiver, &delivery) => result,
                () = stopped => Err(Failure::passing("the server stopped while sending it")),
            };
            self.record(delivery, result).await?;
        }
        Ok(())
    }

    async fn take_from_outbox(&self) -> Stored<()> {
        let Receiver { name, topics, groups, after, .. } = &self.receiver;
        let now = self.store.now();
        let before = now - *after;
        if self.store.read().await?.unpaged(name, topics, groups, before, now).await?.is_empty() {
            return Ok(());
        }
        let (mut tx, burst) = (self.store.begin().await?, self.instance.limits.pages_per_source);
        let mut unpaged = VecDeque::from(tx.unpaged(name, topics, groups, before, now).await?);
        while let Some(waiting) = unpaged.pop_front() {
            let Some((mut alert, _)) = subjects::describe(&mut tx, &waiting).await? else {
                continue;
            };
            if !tx.count_page(name, &waiting.source, burst, PAST_BURST).await? {
                let (merged, rest): (VecDeque<_>, _) =
                    unpaged.into_iter().partition(|it| it.source == waiting.source);
                for other in &merged {
                    tx.merge_page(name, &other.subject, &waiting.subject).await?;
                }
                if !merged.is_empty() {
                    let (summary, more) = (alert.summary.raw(), merged.len());
                    alert.summary = format!("{summary} And {more} more like it.").into();
                }
                unpaged = rest;
            }
            let page = pending(name.as_str().into(), alert, tx.now());
            tx.put_delivery(&page).await?;
        }
        tx.mark_routine();
        tx.commit().await
    }

    async fn claim(&self) -> Stored<Option<Delivery>> {
        let name = &self.receiver.name;
        if self.store.read().await?.next_delivery(name, self.store.now()).await?.is_none() {
            return Ok(None);
        }
        let mut tx = self.store.begin().await?;
        let now = tx.now();
        let Some(mut delivery) = tx.next_delivery(name, now).await? else {
            return Ok(None);
        };
        (delivery.attempts, delivery.last_attempt_at) = (delivery.attempts + 1, Some(now));
        tx.claim_delivery(&delivery, now + CLAIM).await?;
        tx.mark_routine();
        tx.commit().await?;
        Ok(Some(delivery))
    }

    async fn record(&self, mut delivery: Delivery, result: Result<(), Failure>) -> Stored<()> {
        let mut tx = self.store.begin().await?;
        // The claim may have lapsed, and another server may have got further.
        if tx.delivery(&delivery.id).await?.as_ref() != Some(&delivery) {
            return Ok(());
        }
        let (now, name) = (tx.now(), &self.receiver.name);
        let (id, subject) = (delivery.id.clone(), delivery.alert.subject.clone());
        (delivery.state, delivery.next_attempt_at, delivery.error) = match result {
            Ok(()) => {
                tracing::info!(delivery = %id, %subject, receiver = name, "paged");
                (DeliveryState::Delivered, None, None)
            }
            Err(Failure { cause, next }) => {
                tracing::warn!(delivery = %id, %subject, receiver = name, cause, "could not page");
                let mut again = later(now, back_off(delivery.attempts));
                if let Next::Pause(asked) = next {
                    again = again.max(later(now, asked));
                    tx.pause_receiver(name, again).await?;
                }
                if matches!(next, Next::GiveUp) || now > delivery.created_at + PERSISTENCE {
                    (DeliveryState::Failed, None, Some(cause.into()))
                } else {
                    (DeliveryState::Retrying, Some(again), Some(cause.into()))
                }
            }
        };
        tx.put_delivery(&delivery).await?;
        tx.commit().await
    }
}

/// Doubles with each attempt, plus up to a quarter at random so that retries spread out.
fn back_off(attempts: u32) -> Duration {
    let delay = FIRST_DELAY.saturating_mul(2_u32.saturating_pow(attempts.saturating_sub(1)));
    let [jitter] = random_bytes::<1>();
    delay.min(LONGEST_DELAY).mul_f64(1.0 + f64::from(jitter) / 1024.0)
}

fn later(now: Timestamp, delay: Duration) -> Timestamp {
    Timestamp::from_millis(now.millis() + delay.as_millis() as i64)
}
