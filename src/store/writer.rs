//! The one writer. It opens a database transaction, takes in the work that has queued, and commits
//! all of it with one sync (group commit).

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard, mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use super::clock::SharedClock;
use super::connect::{PATIENCE, Pool};
use super::reserve::Reserve;
use super::sql::Db;
use super::staged::Staging;
use super::tx::{Batch, Waiter, Written};
use super::{
    CommitError, Condition, Fact, Head, Prepared, Signals, StoreError, StoreMeters, Stored, Tx,
    replicas,
};
use crate::model::time::Clock;

const MAX_BATCH: usize = 128;
/// How long unhurried work, such as a read's outcome, waits in the hope of sharing a commit.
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

struct Ticket {
    urgency: Urgency,
    work: Work,
    /// What the work will read.
    facts: Vec<Fact>,
}

enum Work {
    /// The transaction is lent to a task, and the writer waits for it to come back.
    Lend(oneshot::Sender<Stored<Tx>>),
    Write {
        rows: Prepared,
        condition: Option<Condition>,
        waiter: Waiter,
    },
}

impl Work {
    fn run(self, mut tx: Tx) {
        match self {
            Self::Lend(borrower) => drop(borrower.send(Ok(tx))),
            Self::Write { condition: Some(Condition { epoch, before }), waiter, .. }
                if tx.epoch() != epoch || tx.now() >= before =>
            {
                waiter.tell(Ok(Written::Outdated(tx.epoch())));
            }
            Self::Write { rows, waiter, .. } => {
                tx.apply(rows);
                tx.join_batch(waiter);
            }
        }
    }

    fn fail(self, error: StoreError) {
        match self {
            Self::Lend(borrower) => drop(borrower.send(Err(error))),
            Self::Write { waiter, .. } => waiter.tell(Err(error)),
        }
    }
}

/// The way to the writer.
pub(super) struct Queue(mpsc::UnboundedSender<Ticket>);

impl Queue {
    pub async fn begin(&self, urgency: Urgency, facts: Vec<Fact>) -> Stored<Tx> {
        let (borrower, lent) = oneshot::channel();
        self.push(Ticket { urgency, work: Work::Lend(borrower), facts })?;
        lent.await.map_err(|_| StoreError::closed())?
    }

    pub fn write_later(&self, rows: Prepared, kept: Box<dyn Send + Sync>) {
        let work = Work::Write { rows, condition: None, waiter: Waiter::Guard(kept) };
        let _ = self.push(Ticket { urgency: Urgency::Soon, work, facts: vec![] });
    }

    pub async fn write(&self, rows: Prepared, condition: Condition) -> Result<(), CommitError> {
        let (waiter, written) = oneshot::channel();
        let work = Work::Write { rows, condition: Some(condition), waiter: Waiter::Task(waiter) };
        self.push(Ticket { urgency: Urgency::Now, work, facts: vec![] })?;
        match written.await.map_err(|_| StoreError::closed())?? {
            Written::Durable => Ok(()),
            Written::Outdated(epoch) => Err(CommitError::Outdated(epoch)),
        }
    }

    fn push(&self, ticket: Ticket) -> Stored<()> {
        self.0.send(ticket).map_err(|_| StoreError::closed())
    }
}

pub(super) fn spawn(
    pool: Pool,
    clock: Arc<SharedClock>,
    signals: Arc<Signals>,
    meters: StoreMeters,
) -> Queue {
    let (sender, tickets) = mpsc::unbounded_channel();
    tokio::spawn(
        Writer { pool, clock, signals, meters, tickets, queue: VecDeque::new(), batch: None }.run(),
    );
    Queue(sender)
}

struct Writer {
    pool: Pool,
    clock: Arc<SharedClock>,
    signals: Arc<Signals>,
    meters: StoreMeters,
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
                    waiting.tell(result.clone().map(|()| Written::Durable));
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
                    ticket.work.fail(error.clone());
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
        let mut db = self.pool.acquire().await?;
        db.keep_for_writer().await?;
        let batch = Batch { db, head: Head::default(), changed: vec![], waiting: vec![] };
        let shared = self.batch.insert(Arc::new(Mutex::new(batch))).clone();
        let head = shared.lock().await.db.lock_head(&self.clock).await?;
        Ok((shared, head))
    }

    /// Runs the work that has queued by now, and says how much that was. All of it gets the same
    /// time, so that one statement can fetch the facts that depend on a window.
    async fn run_round(
        &mut self,
        shared: &Arc<Mutex<Batch>>,
        mut batch: OwnedMutexGuard<Batch>,
        room: usize,
        is_alone: bool,
    ) -> Stored<(OwnedMutexGuard<Batch>, usize)> {
        self.take_arrivals();
        let ready = self.queue.iter().take(room).take_while(|it| it.urgency != Urgency::Last);
        let (count, now) = (ready.count(), self.clock.now());
        let last_record = Fact::Record(batch.head.seq);
        for taken in 0..count {
            let Db { connection, staging } = &mut batch.db;
            let staging = staging.get_or_insert_default();
            let mut next = self.queue.front().into_iter().flat_map(|it| &it.facts);
            if next.any(|fact| !staging.known.has(fact, now)) {
                let rest = self.queue.iter().take(count - taken).flat_map(|it| &it.facts);
                let mut facts: Vec<_> = rest.collect();
                // The check for lost records reads the newest record that it knows of. By its turn
                // that is often the ledger's last, and no longer the one that its ticket named.
                if facts.iter().any(|fact| matches!(fact, Fact::Record(_))) {
                    facts.push(&last_record);
                }
                staging.fetch(connection, &facts, now).await?;
            }
            if !is_alone {
                self.take_arrivals();
            }
            let Some(ticket) =
                self.queue.pop_front_if(|it| is_alone || it.urgency != Urgency::First)
            else {
                return Ok((batch, taken));
            };
            let committed = batch.waiting.len();
            ticket.work.run(Tx::new(batch, now));
            batch = shared.clone().lock_owned().await;
            let keep = batch.waiting.len() > committed;
            let Db { connection, staging } = &mut batch.db;
            staging.get_or_insert_default().end(connection, keep).await?;
        }
        Ok((batch, count))
    }

    async fn write_batch(&mut self, is_alone: bool) -> Stored<()> {
        self.signals.reserve.iter().for_each(Reserve::check);
        let (shared, start) = self.begin().await?;
        let mut batch = shared.clone().lock_owned().await;
        self.signals.publish(start);
        batch.head = start;
        batch.db.staging = Some(Staging::default());

        let mut room = if is_alone { 1 } else { MAX_BATCH };
        loop {
            let taken;
            (batch, taken) = self.run_round(&shared, batch, room, is_alone).await?;
            room -= taken;
            // On PostgreSQL another round would cost about as many round trips as another batch.
            if taken == 0 || room == 0 || batch.db.connection.is_postgres() {
                break;
            }
        }

        let (Batch { db, head, changed, waiting }, began) = (&mut *batch, Instant::now());
        let mut writes = db.staging.take().unwrap_or_default().into_writes();
        writes.extend((*head != start).then(|| head.write()));
        let is_news = (head.revision, head.epoch) != (start.revision, start.epoch);
        if db.connection.is_postgres() && (is_news || !changed.is_empty()) {
            writes.push(replicas::notice(&self.signals.sender, changed));
        }
        db.connection.commit_with(writes).await?;
        self.meters.committed(waiting.len(), began.elapsed());
        self.signals.publish(*head);
        if !changed.is_empty() {
            let _ = self.signals.calls.send(std::mem::take(changed).into());
        }
        Ok(())
    }
}
