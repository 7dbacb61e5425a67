//! One transaction inside the writer's batch.

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};

use tokio::sync::{OwnedMutexGuard, oneshot};

use super::charges::ResourceKey;
use super::facts::{Fact, Known};
use super::sql::Db;
use super::staged::Rows;
use super::{Head, StoreError, Stored};
use crate::model::capability::Epoch;
use crate::model::digest::Digest;
use crate::model::ids::CallId;
use crate::model::time::Timestamp;

/// The database transaction that the writer has open, and all that has committed into it.
pub(super) struct Batch {
    pub db: Db,
    pub head: Head,
    pub changed: Vec<CallId>,
    pub waiting: Vec<Waiter>,
}

/// What waits for a transaction's commit.
pub(super) enum Waiter {
    Task(oneshot::Sender<Stored<Written>>),
    Guard(Box<dyn Send + Sync>),
}

impl Waiter {
    pub fn tell(self, written: Stored<Written>) {
        match self {
            Self::Task(task) => drop(task.send(written)),
            Self::Guard(guard) => drop(guard),
        }
    }
}

pub(super) enum Written {
    Durable,
    /// The condition on prepared rows no longer held.
    Outdated(Epoch),
}

/// A transaction. Dropping it undoes its writes.
pub struct Tx {
    batch: OwnedMutexGuard<Batch>,
    now: Timestamp,
    pub(super) head: Head,
    pub(super) changed: Vec<CallId>,
    routine: bool,
}

impl Tx {
    pub(super) fn new(batch: OwnedMutexGuard<Batch>, now: Timestamp) -> Self {
        Self { head: batch.head, batch, now, changed: vec![], routine: false }
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn epoch(&self) -> Epoch {
        self.head.epoch
    }

    /// Outdates every snapshot, and with it every decision that has not yet committed.
    pub fn raise_epoch(&mut self) -> Epoch {
        self.head.epoch.0 += 1;
        self.head.epoch
    }

    /// After a restore: outdates the snapshots of the history that was lost, too.
    pub fn raise_epoch_past(&mut self, lost: Epoch) {
        // Another replica may have seen a few more epochs than this one knows of.
        const MARGIN: i64 = 1000;
        self.head.epoch = Epoch(self.head.epoch.max(lost).0 + MARGIN);
    }

    /// Says that this transaction changes nothing that a console shows, but for its audit feed.
    pub fn mark_routine(&mut self) {
        self.routine = true;
    }

    pub(super) fn staged(&mut self) -> &mut Rows {
        let own = &mut self.batch.db.staging.get_or_insert_default().own;
        own.is_used = true;
        own
    }

    /// Whoever stages a write brings this up to date.
    pub(super) fn known_mut(&mut self) -> &mut Known {
        &mut self.batch.db.staging.get_or_insert_default().known
    }

    pub(super) async fn fetch(&mut self, facts: &[Fact]) -> Stored<&Known> {
        let Db { connection, staging } = &mut self.batch.db;
        let staging = staging.get_or_insert_default();
        staging.fetch(connection, &Vec::from_iter(facts), self.now).await?;
        Ok(&staging.known)
    }

    /// Whether no call has the repeat key, and no doubt, pending effect or incident is on the keys.
    pub async fn is_untouched(
        &mut self,
        repeat: Digest,
        keys: &BTreeSet<ResourceKey>,
    ) -> Stored<bool> {
        let facts = keys.iter().copied().map(Fact::Unsettled).chain([Fact::Repeated(repeat)]);
        let known = self.fetch(&Vec::from_iter(facts)).await?;
        Ok(known.are_settled(keys) && known.repeated.get(&repeat) == Some(&false))
    }

    /// Returns once the writes are durable.
    pub async fn commit(self) -> Stored<()> {
        let (waiter, written) = oneshot::channel();
        self.join_batch(Waiter::Task(waiter));
        written.await.map_err(|_| StoreError::closed())?.map(drop)
    }

    pub(super) fn join_batch(self, waiter: Waiter) {
        let Self { mut batch, mut head, changed, routine, .. } = self;
        head.revision += i64::from(!routine);
        batch.head = head;
        batch.changed.extend(changed);
        batch.waiting.push(waiter);
    }
}

impl Deref for Tx {
    type Target = Db;
    fn deref(&self) -> &Db {
        &self.batch.db
    }
}

impl DerefMut for Tx {
    fn deref_mut(&mut self) -> &mut Db {
        &mut self.batch.db
    }
}
