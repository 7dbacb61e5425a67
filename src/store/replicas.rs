//! What keeps replicas in step: the lock on the head, the database's clock, and notices.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sqlx::PgPool;
use sqlx::postgres::PgListener;
use tokio_util::task::AbortOnDropHandle;

use super::bulk::Bulk;
use super::clock::SharedClock;
use super::connect::Pool;
use super::sql::{Connection, Db};
use super::{Head, Signals, Stored, migrate};
use crate::model::ids::CallId;
use crate::model::time::{Span, Timestamp};

const CHANNEL: &str = "sayso";
/// A notice holds 8000 bytes. Those who wait for a call that is left out find it by polling.
const CALLS_PER_NOTICE: usize = 300;
const LISTEN_AGAIN: Duration = Duration::from_millis(500);

macro_rules! head_and_time {
    ($before:literal, $after:literal) => {
        concat!(
            $before,
            "SELECT seq, hash, epoch, revision, \
            CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT), \
            (SELECT COUNT(*) FROM migrations) FROM head",
            $after
        )
    };
}

impl Db {
    /// Reads the head, and sets the clock by the database's.
    pub(super) async fn sync(&mut self, clock: &SharedClock) -> Stored<Head> {
        if self.connection.is_postgres() {
            self.sync_by(head_and_time!("", ""), clock).await
        } else {
            self.head().await
        }
    }

    /// Begins a transaction that no other writer, in any process, can overlap.
    pub(super) async fn lock_head(&mut self, clock: &SharedClock) -> Stored<Head> {
        match &mut self.connection {
            Connection::Postgres(_) => {
                self.sync_by(head_and_time!("BEGIN; ", " FOR UPDATE"), clock).await
            }
            Connection::Sqlite(sqlite) => {
                sqlite.begin().await?;
                self.head().await
            }
        }
    }

    async fn sync_by(&mut self, sql: &'static str, clock: &SharedClock) -> Stored<Head> {
        let asked = Instant::now();
        let rows = self.connection.run_together(sql).await?;
        if let Some(row) = rows.first() {
            clock.correct(asked, Timestamp::from_millis(row.int(4)?));
            // A newer replica may have changed the schema since this one started.
            migrate::check_known(row.int(5)?.unsigned_abs())?;
        }
        // While the database's clock is behind, the ledger is what keeps the replicas' together.
        if clock.step_back() > Span::seconds(1) {
            clock.not_before(self.last_record_time().await?);
        }
        Head::in_first(&rows)
    }
}

/// Wakes the other replicas, once the open transaction commits. It must be the last of its writes,
/// since PostgreSQL skips a query within `WITH` that nothing reads.
pub(super) fn notice(sender: &str, calls: &[CallId]) -> Bulk {
    let calls = calls.iter().take(CALLS_PER_NOTICE).map(CallId::as_str);
    let words: Vec<_> = std::iter::once(sender).chain(calls).collect();
    let sql = "SELECT pg_notify(column1, column2) FROM ({rows}) AS notice";
    Bulk { sql, rows: vec![params![CHANNEL, words.join(" ")]] }
}

/// A notice only says that it is time to read. Nothing depends on one: upkeep reads the head
/// anyway, waiters poll, and each decision meets the current epoch as it commits.
pub(super) fn listen(pool: &Pool, signals: &Arc<Signals>) -> Option<AbortOnDropHandle<()>> {
    let Pool::Postgres(postgres) = pool else { return None };
    let (postgres, pool, signals) = (postgres.pool.clone(), pool.clone(), signals.clone());
    Some(AbortOnDropHandle::new(tokio::spawn(async move {
        while !postgres.is_closed() {
            if let Err(error) = relay(&postgres, &pool, &signals).await {
                tracing::debug!(%error, "notices from other replicas are interrupted");
            }
            tokio::time::sleep(LISTEN_AGAIN).await;
        }
    })))
}

async fn relay(postgres: &PgPool, pool: &Pool, signals: &Signals) -> Stored<()> {
    let mut listener = PgListener::connect_with(postgres).await?;
    listener.listen(CHANNEL).await?;
    loop {
        let notice = listener.recv().await?;
        let mut words = notice.payload().split(' ');
        if words.next() == Some(signals.sender.as_str()) {
            continue;
        }
        let calls: Arc<[CallId]> = words.filter_map(|word| word.parse().ok()).collect();
        signals.publish(pool.acquire().await?.head().await?);
        if !calls.is_empty() {
            let _ = signals.calls.send(calls);
        }
    }
}
