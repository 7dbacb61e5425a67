//! One write at a time on each resource. The lease in the store is what counts; the queue in front
//! of it only spares this process from polling.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::model::call::{RepeatKey, Request};
use crate::model::contract::Contract;
use crate::model::ids::{CallId, LeaseId};
use crate::model::reason::{Denial, Reason};
use crate::model::sync::lock;
use crate::model::time::Span;
use crate::store::{Fact, ResourceKey, Store, Stored, Tx, resource_keys};

const LASTS: Span = Span::seconds(15);
/// How long after its decision began a write may still leave. It is well inside the lease that the
/// decision extends, so no other server has taken the call over by then.
pub const SEND_WITHIN: Duration = Duration::from_secs(12);
const RENEW_EVERY: Duration = Duration::from_secs(4);
const POLL: Duration = Duration::from_millis(40);

pub struct Leases {
    store: Arc<Store>,
    tasks: TaskTracker,
    queues: Mutex<HashMap<ResourceKey, Weak<tokio::sync::Mutex<()>>>>,
}

/// The sole right to write to some resources. It is renewed until it is dropped.
pub struct ResourceLease {
    state: Arc<LeaseState>,
    _renewal: DropGuard,
}

/// The front of this process's queue for some resources. It is no lease yet.
pub struct LeaseTurn {
    id: LeaseId,
    keys: BTreeSet<ResourceKey>,
    places: Vec<OwnedMutexGuard<()>>,
}

struct LeaseState {
    id: LeaseId,
    keys: BTreeSet<ResourceKey>,
    is_freed: AtomicBool,
}

/// What a write must lease. One that names no resource waits only for identical calls.
pub fn lease_keys(
    contract: &Contract,
    request: &Request,
    repeat: Option<RepeatKey>,
) -> BTreeSet<ResourceKey> {
    match repeat {
        Some(repeat) if request.resources.is_empty() => [ResourceKey(repeat.key)].into(),
        _ => resource_keys(contract, request),
    }
}

impl Leases {
    pub fn new(store: Arc<Store>, tasks: TaskTracker) -> Self {
        Self { store, tasks, queues: Mutex::default() }
    }

    /// `recovering` names the call whose lapsed lease this one takes over.
    pub async fn acquire(
        &self,
        keys: BTreeSet<ResourceKey>,
        recovering: Option<&CallId>,
        patience: Duration,
    ) -> Result<ResourceLease, Denial> {
        let busy = || Reason::ResourceBusy.because("Another call is still using the resource.");
        let deadline = Instant::now() + patience;
        loop {
            let places = timeout_at(deadline, self.queue_for(&keys)).await.map_err(|_| busy())?;
            let turn =
                LeaseTurn { id: LeaseId::generate(self.store.now()), keys: keys.clone(), places };
            let mut tx = self.store.begin_with(lease_facts(&keys)).await?;
            if turn.take(&mut tx, recovering).await? {
                tx.commit().await?;
                return Ok(self.hold(turn));
            }
            // Whoever is recovering the holder's call may be behind us in the queue.
            drop((tx, turn));
            if Instant::now() + POLL >= deadline {
                return Err(busy());
            }
            sleep(POLL).await;
        }
    }

    /// `None` if another task of this process has any of the resources, or waits for one.
    pub fn turn_at_once(&self, keys: BTreeSet<ResourceKey>) -> Option<LeaseTurn> {
        let places = keys.iter().map(|key| self.queue(*key).try_lock_owned().ok());
        let places = places.collect::<Option<_>>()?;
        Some(LeaseTurn { id: LeaseId::generate(self.store.now()), keys, places })
    }

    /// For a turn whose lease has been taken and committed.
    pub fn hold(&self, LeaseTurn { id, keys, places }: LeaseTurn) -> ResourceLease {
        let state = Arc::new(LeaseState { id, keys, is_freed: false.into() });
        let dropped = CancellationToken::new();
        self.tasks.spawn(renew(self.store.clone(), state.clone(), dropped.clone(), places));
        ResourceLease { state, _renewal: dropped.drop_guard() }
    }

    /// Keys are taken in sorted order, so two calls never wait for each other.
    async fn queue_for(&self, keys: &BTreeSet<ResourceKey>) -> Vec<OwnedMutexGuard<()>> {
        let mut places = Vec::with_capacity(keys.len());
        for key in keys {
            places.push(self.queue(*key).lock_owned().await);
        }
        places
    }

    fn queue(&self, key: ResourceKey) -> Arc<tokio::sync::Mutex<()>> {
        let mut queues = lock(&self.queues);
        let queue = queues.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        queues.insert(key, Arc::downgrade(&queue));
        queue
    }

    pub fn forget_idle_queues(&self) {
        lock(&self.queues).retain(|_, queue| queue.strong_count() > 0);
    }
}

fn lease_facts(keys: &BTreeSet<ResourceKey>) -> Vec<Fact> {
    keys.iter().copied().map(Fact::Lease).collect()
}

impl LeaseTurn {
    pub fn facts(&self) -> Vec<Fact> {
        lease_facts(&self.keys)
    }

    /// False if another server holds any of the resources.
    pub async fn take(&self, tx: &mut Tx, recovering: Option<&CallId>) -> Stored<bool> {
        let until = tx.now() + LASTS;
        tx.mark_routine();
        tx.take_leases(&self.keys, &self.id, recovering, until).await
    }
}

impl ResourceLease {
    /// What a transaction reads to extend or release the lease.
    pub fn facts(&self) -> Vec<Fact> {
        lease_facts(&self.state.keys)
    }

    /// Extends the lease and ties it to a call. False if it has been lost.
    pub async fn extend(&self, tx: &mut Tx, call: Option<&CallId>) -> Stored<bool> {
        let until = tx.now() + LASTS;
        tx.keep_leases(&self.state.keys, &self.state.id, call, until).await
    }

    /// Ends the lease with the transaction that finishes its call.
    pub async fn release_with(self, mut tx: Tx, call: &CallId) -> Stored<()> {
        tx.free_leases(&self.state.keys, call).await?;
        tx.commit().await?;
        self.state.is_freed.store(true, Ordering::Release);
        Ok(())
    }
}

async fn renew(
    store: Arc<Store>,
    lease: Arc<LeaseState>,
    dropped: CancellationToken,
    _places: Vec<OwnedMutexGuard<()>>,
) {
    loop {
        let is_held = dropped.run_until_cancelled(sleep(RENEW_EVERY)).await.is_some();
        if lease.is_freed.load(Ordering::Acquire) {
            return;
        }
        let written = async {
            let mut tx = store.begin_with(lease_facts(&lease.keys)).await?;
            let until = tx.now() + LASTS;
            if is_held {
                tx.keep_leases(&lease.keys, &lease.id, None, until).await?;
            } else {
                tx.abandon_leases(&lease.keys, &lease.id).await?;
            }
            tx.mark_routine();
            tx.commit().await
        };
        // A lease that cannot be written lapses, which the next transaction under it notices.
        let _ = written.await;
        if !is_held {
            return;
        }
    }
}
