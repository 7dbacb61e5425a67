//! Alerts to people. Whatever waits for a person is in the store's outbox. Each receiver has a courier that
//! turns those rows into deliveries and sends them; one more task ends the pages of what has been
//! decided. All of their state is in the store, so any replica, or a restart, carries on.

mod courier;
mod deliveries;
mod message;
mod receiver;
mod send;
mod subjects;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::courier::Courier;
pub use self::deliveries::Deliveries;
pub use self::receiver::{NotifyTable, Receiver, receivers};
use crate::model::alert::{Alert, AllClear, Delivery, DeliveryState};
use crate::model::ids::DeliveryId;
use crate::model::instance::Instance;
use crate::model::text::Text;
use crate::model::time::{Span, Timestamp};
use crate::store::{Store, Stored};

/// Changes that come faster than this are looked at together.
const SHORTEST_REST: Duration = Duration::from_millis(200);
const LONGEST_REST: Duration = Duration::from_secs(1);
/// With no receiver there is only tidying to do.
const TIDY_EVERY: Duration = Duration::from_secs(60);
/// For how long a delivery is tried.
const PERSISTENCE: Span = Span::days(3);

pub fn start(
    store: &Arc<Store>,
    instance: &Arc<Instance>,
    receivers: Vec<Receiver>,
    stopping: &CancellationToken,
    tasks: &TaskTracker,
) {
    let least = if receivers.is_empty() { TIDY_EVERY } else { SHORTEST_REST };
    tasks.spawn(close_pages(store.clone(), least, stopping.clone()));
    for receiver in receivers {
        let courier = Courier {
            store: store.clone(),
            instance: instance.clone(),
            receiver,
            stopping: stopping.clone(),
        };
        tasks.spawn(courier.run());
    }
}

async fn close_pages(store: Arc<Store>, least: Duration, stopping: CancellationToken) {
    let store = &*store;
    loop {
        let seen = store.head().revision;
        if let Err(error) = async { close_decided(store).await.and(tidy(store).await) }.await {
            tracing::debug!(%error, "pages will be resolved later");
        }
        if stopping.run_until_cancelled(rest(store, seen, least)).await.is_none() {
            return;
        }
    }
}

/// Waits for a change since the revision `seen`, or for time to pass.
async fn rest(store: &Store, seen: i64, least: Duration) {
    sleep(least).await;
    let mut head = store.watch_head();
    let _ = timeout(LONGEST_REST, async { head.wait_for(|it| it.revision != seen).await.is_ok() })
        .await;
}

async fn close_decided(store: &Store) -> Stored<()> {
    while !store.read().await?.decided(store.now()).await?.is_empty() {
        let mut tx = store.begin().await?;
        let (now, mut paged) = (tx.now(), false);
        for waiting in tx.decided(now).await? {
            for mut page in tx.deliveries_raising(&waiting.subject).await? {
                paged = true;
                // An attempt that seemed to fail may have arrived all the same.
                let may_have_arrived = page.attempts > 0 && page.state != DeliveryState::Failed;
                if page.next_attempt_at.take().is_some() {
                    page.state = DeliveryState::Cancelled;
                    tx.put_delivery(&page).await?;
                }
                if may_have_arrived
                    && let Some((_, outcome)) = subjects::describe(&mut tx, &waiting).await?
                {
                    let resolves = Some(AllClear { page: page.id, outcome });
                    let end = Delivery { resolves, ..pending(page.receiver, page.alert, now) };
                    tx.put_delivery(&end).await?;
                }
            }
            tx.close_subject(&waiting.subject).await?;
        }
        if !paged {
            tx.mark_routine();
        }
        tx.commit().await?;
    }
    Ok(())
}

/// Fails the deliveries whose receiver is no longer configured, and forgets old ones.
async fn tidy(store: &Store) -> Stored<()> {
    let (mut db, now) = (store.read().await?, store.now());
    let unclaimed = db.deliveries_due_by(now - PERSISTENCE).await?;
    if unclaimed.is_empty() && !db.has_old_deliveries(now).await? {
        return Ok(());
    }
    drop(db);
    let mut tx = store.begin().await?;
    for mut delivery in tx.deliveries_due_by(now - PERSISTENCE).await? {
        (delivery.state, delivery.next_attempt_at) = (DeliveryState::Failed, None);
        delivery.error = Some("no server with this receiver took it up".into());
        tx.put_delivery(&delivery).await?;
    }
    tx.forget_old_deliveries().await?;
    tx.commit().await
}

fn pending(receiver: Text, alert: Alert, now: Timestamp) -> Delivery {
    Delivery {
        id: DeliveryId::generate(now),
        state: DeliveryState::Pending,
        receiver,
        alert,
        resolves: None,
        created_at: now,
        attempts: 0,
        last_attempt_at: None,
        next_attempt_at: Some(now),
        error: None,
    }
}
