//! Step 5: one write at a time on each resource. The lease in the store is what counts; the queue
//! in front of it only spares this process from polling.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Broker;
use crate::model::call::Call;
use crate::model::contract::Contract;
use crate::model::ids::{CallId, LeaseId};
use crate::model::reason::{Denial, Reason};
use crate::model::sync::lock;
use crate::model::time::Span;
use crate::store::{ResourceKey, Stored, Tx, resource_keys};

const LEASE: Span = Span::seconds(15);
/// How long after its decision began a write may still leave. It is well inside the lease that the
/// decision extends, so no other server has taken the call over by then.
pub const SEND_WITHIN: Duration = Duration::from_secs(12);
const RENEW_EVERY: Duration = Duration::from_secs(4);
const POLL: Duration = Duration::from_millis(40);
/// How long a write waits for its turn before it is told to come back.
pub const PATIENCE: Duration = Duration::from_secs(45);

#[derive(Default)]
pub struct Queues(Mutex<HashMap<ResourceKey, Weak<tokio::sync::Mutex<()>>>>);

impl Queues {
    /// Keys are taken in sorted order, so two calls never wait for each other.
    async fn join(&self, keys: &BTreeSet<ResourceKey>) -> Vec<OwnedMutexGuard<()>> {
        let mut guards = Vec::with_capacity(keys.len());
        for key in keys {
            let queue = {
                let mut queues = lock(&self.0);
                let queue = queues.get(key).and_then(Weak::upgrade).unwrap_or_default();
                queues.insert(*key, Arc::downgrade(&queue));
                queue
            };
            guards.push(queue.lock_owned().await);
        }
        guards
    }

    pub fn forget_idle(&self) {
        lock(&self.0).retain(|_, queue| queue.strong_count() > 0);
    }
}

/// Renewed until it is dropped.
pub struct Turn {
    lease: Arc<Lease>,
    _renewal: DropGuard,
}

struct Lease {
    id: LeaseId,
    keys: BTreeSet<ResourceKey>,
    freed: AtomicBool,
}

impl Turn {
    /// Extends the lease and ties it to a call. False if it has been lost.
    pub async fn keep(&self, tx: &mut Tx, call: Option<&CallId>) -> Stored<bool> {
        let until = tx.now() + LEASE;
        tx.keep_leases(&self.lease.keys, &self.lease.id, call, until).await
    }

    /// Ends the turn with the transaction that finishes its call.
    pub async fn end_with(self, mut tx: Tx, call: &CallId) -> Stored<()> {
        tx.free_leases(call).await?;
        tx.commit().await?;
        self.lease.freed.store(true, Ordering::Release);
        Ok(())
    }
}

/// A write that names no resource waits only for its own twins.
pub fn keys_of(contract: &Contract, call: &Call) -> BTreeSet<ResourceKey> {
    match call.repeat {
        Some(repeat) if call.request.resources.is_empty() => [ResourceKey(repeat.key)].into(),
        _ => resource_keys(contract, &call.request),
    }
}

impl Broker {
    pub(super) async fn take_turn(
        self: &Arc<Self>,
        keys: BTreeSet<ResourceKey>,
        recovering: Option<&CallId>,
        patience: Duration,
    ) -> Result<Turn, Denial> {
        let busy =
            || Reason::ResourceBusy.because("Another call is still at work on the resource.");
        let (deadline, id) = (Instant::now() + patience, LeaseId::generate(self.registry.now()));
        loop {
            let places = timeout_at(deadline, self.turns.join(&keys)).await.map_err(|_| busy())?;
            let mut tx = self.store().begin().await?;
            let until = tx.now() + LEASE;
            if tx.take_leases(&keys, &id, recovering, until).await? {
                tx.mark_routine();
                tx.commit().await?;
                let lease = Arc::new(Lease { id, keys, freed: false.into() });
                let dropped = CancellationToken::new();
                self.tasks.spawn(self.clone().renew(lease.clone(), dropped.clone(), places));
                return Ok(Turn { lease, _renewal: dropped.drop_guard() });
            }
            // Whoever is recovering the holder's call may be behind us in the queue.
            drop((tx, places));
            if Instant::now() + POLL >= deadline {
                return Err(busy());
            }
            sleep(POLL).await;
        }
    }

    async fn renew(
        self: Arc<Self>,
        lease: Arc<Lease>,
        dropped: CancellationToken,
        _places: Vec<OwnedMutexGuard<()>>,
    ) {
        loop {
            let held = dropped.run_until_cancelled(sleep(RENEW_EVERY)).await.is_some();
            if lease.freed.load(Ordering::Acquire) {
                return;
            }
            let written = async {
                let mut tx = self.store().begin().await?;
                let until = tx.now() + LEASE;
                if held {
                    tx.keep_leases(&lease.keys, &lease.id, None, until).await?;
                } else {
                    tx.abandon_leases(&lease.id).await?;
                }
                tx.mark_routine();
                tx.commit().await
            };
            // A lease that cannot be written lapses, which the next transaction under it notices.
            let _ = written.await;
            if !held {
                return;
            }
        }
    }
}
