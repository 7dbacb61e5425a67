//! The one writer. It opens a database transaction, lends it in turn to each [`Tx`] that has
//! queued, and commits them all with one sync.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard, mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use super::clock::SharedClock;
use super::connect::{PATIENCE, Pool};
use super::reserve::Reserve;
use super::sql::Db;
use super::staged::{Rows, Staging};
use super::{Head, Meters, Signals, StoreError, Stored};
use crate::model::capability::Epoch;
use crate::model::ids::CallId;
use crate::model::time::{Clock, Timestamp};

const MAX_BATCH: usize = 128;
const UNHURRIED_WAIT: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Urgency {
    /// Ahead of the queue, in a batch of its own.
    First,
    Now,
    Soon,
    /// Stops the writer once all before it are committed.
    Last,
}

pub(super) struct Ticket {
    urgency: Urgency,
    lend: oneshot::Sender<Stored<Tx>>,
}

impl Ticket {
    pub async fn queue(tickets: &mpsc::UnboundedSender<Self>, urgency: Urgency) -> Stored<Tx> {
        let (lend, lent) = oneshot::channel();
        tickets.send(Self { urgency, lend }).map_err(|_| StoreError::closed())?;
        lent.await.map_err(|_| StoreError::closed())?
    }
}

struct Batch {
    db: Db,
    head: Head,
    changed: Vec<CallId>,
    /// Those that have committed into it, and wait to hear that it is durable.
    waiting: Vec<oneshot::Sender<Stored<()>>>,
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

    /// Says that no console needs to look again because of this, but for its audit feed.
    pub fn mark_routine(&mut self) {
        self.routine = true;
    }

    pub(super) fn staged(&mut self) -> &mut Rows {
        &mut self.batch.db.staging.get_or_insert_default().own
    }

    /// Returns once the writes are durable.
    pub async fn commit(self) -> Stored<()> {
        let Self { mut batch, mut head, changed, routine, .. } = self;
        let (tell, told) = oneshot::channel();
        head.revision += i64::from(!routine);
        batch.head = head;
        batch.changed.extend(changed);
        batch.waiting.push(tell);
        drop(batch);
        told.await.map_err(|_| StoreError::closed())?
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

pub(super) fn spawn(
    pool: Pool,
    clock: Arc<SharedClock>,
    signals: Arc<Signals>,
    meters: Meters,
) -> mpsc::UnboundedSender<Ticket> {
    let (sender, tickets) = mpsc::unbounded_channel();
    tokio::spawn(
        Writer { pool, clock, signals, meters, tickets, queue: VecDeque::new(), batch: None }.run(),
    );
    sender
}

struct Writer {
    pool: Pool,
    clock: Arc<SharedClock>,
    signals: Arc<Signals>,
    meters: Meters,
    tickets: mpsc::UnboundedReceiver<Ticket>,
    queue: VecDeque<Ticket>,
    /// Kept from one batch to the next for its connection, until something fails on it.
    batch: Option<Arc<Mutex<Batch>>>,
}

impl Writer {
    async fn run(mut self) {
        while self.wait_for_work().await {
            let is_alone = self.has_first();
            let result = self.write_batch(is_alone).await;
            self.signals.last_write_failed.store(result.is_err(), Ordering::Relaxed);
            if let Some(batch) = &self.batch {
                let mut batch = batch.lock().await;
                for waiting in batch.waiting.drain(..) {
                    let _ = waiting.send(result.clone());
                }
                if result.is_err() {
                    batch.db.connection.discard();
                }
            }
            if let Err(error) = result {
                tracing::error!(%error, "a write failed");
                self.meters.failures.inc();
                self.batch = None;
                self.signals
                    .reserve
                    .iter()
                    .filter(|_| error.is_disk_full())
                    .for_each(Reserve::release);
                // Each queued transaction would wait just as long for the same error. One that
                // goes first still gets a try of its own.
                self.take_arrivals();
                let is_kept = |it: &Ticket| {
                    it.urgency == Urgency::Last || it.urgency == Urgency::First && !is_alone
                };
                let (kept, failed): (_, VecDeque<_>) = self.queue.drain(..).partition(is_kept);
                self.queue = kept;
                for ticket in failed {
                    let _ = ticket.lend.send(Err(error.clone()));
                }
            }
        }
    }

    async fn wait_for_work(&mut self) -> bool {
        if self.queue.is_empty() {
            self.queue.extend(self.tickets.recv().await);
        }
        let deadline = Instant::now() + UNHURRIED_WAIT;
        while self.queue.iter().all(|ticket| ticket.urgency == Urgency::Soon) {
            match timeout_at(deadline, self.tickets.recv()).await {
                Ok(Some(ticket)) => self.enqueue(ticket),
                _ => break,
            }
        }
        self.take_arrivals();
        self.queue.front().is_some_and(|ticket| ticket.urgency != Urgency::Last)
    }

    fn has_first(&self) -> bool {
        self.queue.front().is_some_and(|ticket| ticket.urgency == Urgency::First)
    }

    fn enqueue(&mut self, ticket: Ticket) {
        if ticket.urgency == Urgency::First {
            let ahead = self.queue.iter().take_while(|it| it.urgency == Urgency::First).count();
            self.queue.insert(ahead, ticket);
        } else {
            self.queue.push_back(ticket);
        }
    }

    fn take_arrivals(&mut self) {
        while let Ok(ticket) = self.tickets.try_recv() {
            self.enqueue(ticket);
        }
    }

    fn next_in_queue(&mut self) -> Option<Ticket> {
        self.queue.pop_front_if(|ticket| ticket.urgency != Urgency::Last)
    }

    /// Begins the database's transaction, and gives the batch with the head that it starts from.
    async fn begin(&mut self) -> Stored<(Arc<Mutex<Batch>>, Head)> {
        if let Some(kept) = self.batch.take() {
            let (began, mut batch) = (Instant::now(), kept.lock().await);
            let locked = batch.db.lock_head(&self.clock).await;
            if locked.is_err() {
                batch.db.connection.discard();
            }
            // A quick failure is a connection that died while idle, and a new one may do.
            if locked.is_ok() || began.elapsed() > PATIENCE / 2 {
                return Ok((self.batch.insert(kept.clone()).clone(), locked?));
            }
        }
        let db = self.pool.acquire().await?;
        let batch = Batch { db, head: Head::default(), changed: vec![], waiting: vec![] };
        let shared = self.batch.insert(Arc::new(Mutex::new(batch))).clone();
        let head = shared.lock().await.db.lock_head(&self.clock).await?;
        Ok((shared, head))
    }

    async fn write_batch(&mut self, is_alone: bool) -> Stored<()> {
        self.signals.reserve.iter().for_each(Reserve::check);
        let (shared, start) = self.begin().await?;
        let mut batch = shared.clone().lock_owned().await;
        self.signals.publish(start);
        batch.head = start;
        batch.db.staging = Some(Staging::default());

        for _ in 0..if is_alone { 1 } else { MAX_BATCH } {
            self.take_arrivals();
            if !is_alone && self.has_first() {
                break;
            }
            let Some(ticket) = self.next_in_queue() else { break };
            let committed = batch.waiting.len();
            let (now, head) = (self.clock.now(), batch.head);
            drop(ticket.lend.send(Ok(Tx { batch, now, head, changed: vec![], routine: false })));
            batch = shared.clone().lock_owned().await;
            let keep = batch.waiting.len() > committed;
            let Db { connection, staging } = &mut batch.db;
            staging.get_or_insert_default().end(connection, keep).await?;
        }

        let (Batch { db, head, changed, waiting }, began) = (&mut *batch, Instant::now());
        db.staging.take().unwrap_or_default().flush(&mut db.connection).await?;
        if *head != start {
            db.put_head(*head).await?;
        }
        if (head.revision, head.epoch) != (start.revision, start.epoch) || !changed.is_empty() {
            db.notify(&self.signals.sender, changed).await?;
        }
        db.connection.commit().await?;
        self.meters.committed(waiting.len(), began.elapsed());
        self.signals.publish(*head);
        if !changed.is_empty() {
            let _ = self.signals.calls.send(std::mem::take(changed).into());
        }
        Ok(())
    }
}
