//! All SQL: the records, the ledger and the one writer.
//!
//! [`Store::read`] gives a [`Db`] that sees what is committed. [`Store::begin`] gives a [`Tx`],
//! which also writes, and which is alone in doing so across all replicas until it ends. Rows that
//! need nothing read under that lock are [`Prepared`], and handed to the writer whole.

#[macro_use]
mod sql;

mod audit;
mod authority;
mod bulk;
mod call_row;
mod calls;
mod capabilities;
mod charges;
mod clock;
mod connect;
mod copy;
mod counters;
mod deliveries;
mod doubts;
mod epochs;
mod facts;
mod follows;
mod incidents;
mod inspect;
mod leases;
mod ledger;
mod meters;
mod migrate;
mod outbox;
mod payloads;
mod people;
mod prepared;
mod replicas;
mod reserve;
mod select;
mod settings;
mod skills;
mod sqlite;
mod staged;
mod tallies;
mod tx;
mod vouching;
mod writer;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use charges::{ResourceKey, resource_keys};
use clock::SharedClock;
use connect::Pool;
pub use connect::{Location, postgres_options};
pub use copy::{Copied, move_to_postgres, snapshot};
pub use counters::Counter;
pub use facts::Fact;
use futures_util::future::BoxFuture;
pub use inspect::{Inspection, inspect};
pub use ledger::Head;
pub use meters::{StoreMeters, latencies};
pub use outbox::Waiting;
pub use payloads::StoredPayloads;
pub use people::{CredentialKind, RegistryIdentity};
pub use prepared::{Commit, CommitError, Condition, Prepared};
use reserve::Reserve;
pub use settings::Setting;
pub use sql::Db;
pub use tallies::{CallGroup, Payment};
use tokio::sync::{broadcast, watch};
use tokio_util::task::AbortOnDropHandle;
pub use tx::Tx;
use writer::{Queue, Urgency};

use crate::model::ids::CallId;
use crate::model::problem::{Problem, ProblemCode};
use crate::model::secret::random_bytes;
use crate::model::time::{Clock, Span, Timestamp};

#[derive(Clone, Debug, thiserror::Error)]
#[error("the store is unavailable: {0}")]
pub struct StoreError(String);

pub type Stored<T> = Result<T, StoreError>;

impl StoreError {
    fn closed() -> Self {
        Self("it is closed".into())
    }

    fn is_disk_full(&self) -> bool {
        self.0.contains("disk is full")
    }

    fn no_connection() -> Self {
        Self("no connection to the database could be had in time".into())
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        match error {
            sqlx::Error::PoolTimedOut => Self::no_connection(),
            sqlx::Error::Database(error) => Self(error.message().into()),
            error => Self(error.to_string()),
        }
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        ProblemCode::Unavailable.because(error.to_string())
    }
}

/// What has been committed, for those who wait on it.
struct Signals {
    head: watch::Sender<Head>,
    calls: broadcast::Sender<Arc<[CallId]>>,
    /// Tells this process's notices from those of other replicas.
    sender: String,
    last_write_failed: AtomicBool,
    /// PostgreSQL's disk is not Sayso's to keep room on.
    reserve: Option<Reserve>,
}

impl Signals {
    fn publish(&self, head: Head) {
        self.head.send_if_modified(|known| {
            // The epoch comes first, since it alone goes on rising across a restore.
            let order = |head: &Head| (head.epoch, head.seq, head.revision);
            let newer = order(&head) > order(known);
            if newer {
                *known = head;
            }
            newer
        });
    }
}

pub struct Store {
    pool: Pool,
    clock: Arc<SharedClock>,
    writer: Queue,
    signals: Arc<Signals>,
    meters: StoreMeters,
    _listening: Option<AbortOnDropHandle<()>>,
}

impl Store {
    /// Connects, creating or migrating the schema as needed.
    pub async fn open(location: &Location, clock: Arc<dyn Clock>) -> Stored<Self> {
        let pool = Pool::open(location).await?;
        let mut db = pool.acquire().await?;
        migrate::run(&mut db).await?;
        let (clock, meters) = (Arc::new(SharedClock::new(clock)), StoreMeters::default());
        let signals = Arc::new(Signals {
            head: watch::Sender::new(db.sync(&clock).await?),
            calls: broadcast::Sender::new(1024),
            sender: hex::encode(random_bytes::<8>()),
            last_write_failed: false.into(),
            reserve: match location {
                Location::Sqlite(file) => Some(Reserve::beside(file)),
                Location::Postgres(_) => None,
            },
        });
        clock.not_before(db.last_record_time().await?);
        let writer = writer::spawn(pool.clone(), clock.clone(), signals.clone(), meters.clone());
        let _listening = replicas::listen(&pool, &signals);
        Ok(Self { pool, clock, writer, signals, meters, _listening })
    }

    pub fn meters(&self) -> &StoreMeters {
        &self.meters
    }

    /// The time that decides expiry. On PostgreSQL it follows the database's clock.
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// From now on the clock is never before `at`.
    pub fn keep_clock_past(&self, at: Timestamp) {
        self.clock.not_before(at);
    }

    /// How far the system's clock, or the database's, is behind the time on record.
    pub fn clock_step_back(&self) -> Span {
        self.clock.step_back()
    }

    /// False while the little room that is left on the disk is kept for people's acts.
    pub fn has_room(&self) -> bool {
        self.signals.reserve.as_ref().is_none_or(Reserve::is_held)
    }

    pub fn check_room(&self) {
        self.signals.reserve.iter().for_each(Reserve::check);
    }

    /// Fails if a call could not be recorded now. After a failed write, it tries another.
    pub async fn check_writable(&self) -> Stored<()> {
        self.check_room();
        if !self.has_room() {
            return Err(StoreError("its disk is full".into()));
        }
        if self.signals.last_write_failed.load(Ordering::Relaxed) {
            self.begin().await?.commit().await?;
        }
        Ok(())
    }

    /// Whether other processes may be using the same database.
    pub fn is_shared(&self) -> bool {
        matches!(self.pool, Pool::Postgres(_))
    }

    pub fn read(&self) -> BoxFuture<'_, Stored<Db>> {
        Box::pin(self.pool.acquire())
    }

    /// Waits for the writer. Do nothing slow, and begin no other, until it is committed or dropped.
    pub async fn begin(&self) -> Stored<Tx> {
        self.begin_with(vec![]).await
    }

    /// As [`Self::begin`], for a transaction that will read these facts.
    pub async fn begin_with(&self, facts: Vec<Fact>) -> Stored<Tx> {
        self.writer.begin(Urgency::Now, facts).await
    }

    /// As [`Self::begin`], but ahead of the queue and in a commit of its own: for taking authority
    /// away, which must not wait for a flood or fail with another's write.
    pub async fn begin_first(&self) -> Stored<Tx> {
        self.writer.begin(Urgency::First, vec![]).await
    }

    /// As [`Self::begin`], but waits a moment in the hope of sharing another's commit.
    pub async fn begin_unhurried(&self) -> Stored<Tx> {
        self.writer.begin(Urgency::Soon, vec![]).await
    }

    /// The newest commit that this process knows of.
    pub fn head(&self) -> Head {
        *self.signals.head.borrow()
    }

    pub fn watch_head(&self) -> watch::Receiver<Head> {
        self.signals.head.subscribe()
    }

    /// The ids of calls as they change, allowed reads aside. It is a hint: waiters also poll.
    pub fn watch_calls(&self) -> broadcast::Receiver<Arc<[CallId]>> {
        self.signals.calls.subscribe()
    }

    /// Learns of what other replicas have committed.
    pub async fn catch_up(&self) -> Stored<()> {
        self.signals.publish(self.read().await?.sync(&self.clock).await?);
        Ok(())
    }

    /// Commits what has queued, then closes every connection.
    pub async fn close(&self) {
        let _ = self.writer.begin(Urgency::Last, vec![]).await;
        self.pool.close().await;
    }
}
