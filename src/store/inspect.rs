//! Looking at a store without changing it, whether or not a server is using it.

use std::sync::Arc;

use super::clock::SharedClock;
use super::connect::Pool;
use super::sql::Db;
use super::{Head, Location, RegistryIdentity, Stored, migrate};
use crate::model::digest::Digest;
use crate::model::time::SystemClock;

const LINES_AT_A_TIME: i64 = 1000;

pub struct Inspection {
    pub version: u64,
    /// The version that this build migrates to.
    pub known_version: u64,
    /// The rest is looked at only if the two agree.
    pub registry_identity: Option<RegistryIdentity>,
    pub records: i64,
    /// How far the database's clock is ahead of this machine's, in milliseconds.
    pub clock_lead: i64,
    /// Whether the writer's lock can be had.
    pub writable: Stored<()>,
    /// Whether the newest records link up, and end at the head.
    pub chain: Result<(), String>,
}

pub async fn inspect(location: &Location) -> Stored<Inspection> {
    let pool = Pool::open(location).await?;
    let found = async { look(&mut pool.acquire().await?).await }.await;
    pool.close().await;
    found
}

async fn look(db: &mut Db) -> Stored<Inspection> {
    // Closing it undoes the transaction that tries the lock.
    db.connection.discard();
    let mut found = Inspection {
        version: migrate::version_of(db).await?,
        known_version: migrate::VERSION,
        registry_identity: None,
        records: 0,
        clock_lead: 0,
        writable: Ok(()),
        chain: Ok(()),
    };
    if found.version == found.known_version {
        let clock = SharedClock::new(Arc::new(SystemClock));
        let head = db.sync(&clock).await?;
        (found.registry_identity, found.records) = (db.registry_identity().await?, head.seq);
        found.chain = db.check_chain(head.seq - LINES_AT_A_TIME, head).await?;
        found.clock_lead = clock.lead();
        found.writable = db.lock_head(&clock).await.map(drop);
    }
    Ok(found)
}

#[derive(serde::Deserialize)]
struct Link {
    seq: i64,
    prev: Digest,
}

impl Db {
    /// Checks that the records from `first` on each name the one before, and end at `head`.
    pub(super) async fn check_chain(
        &mut self,
        first: i64,
        head: Head,
    ) -> Stored<Result<(), String>> {
        let (mut seq, mut hash) = (first.max(1), (first <= 1).then_some(Digest::ZERO));
        while seq <= head.seq {
            let sql = "SELECT line FROM ledger WHERE seq >= $1 AND seq <= $2 ORDER BY seq";
            let last = head.seq.min(seq + LINES_AT_A_TIME);
            for row in self.rows(sql, params![seq, last]).await? {
                let follows = |link: Link| link.seq == seq && hash.is_none_or(|it| it == link.prev);
                if !row.json(0).is_ok_and(follows) {
                    return Ok(Err(format!("the ledger's chain is broken at record {seq}")));
                }
                (seq, hash) = (seq + 1, Some(Digest::of_bytes(row.text(0)?.as_bytes())));
            }
            if seq <= last {
                return Ok(Err(format!("the ledger lacks record {seq}")));
            }
        }
        let ends = hash == Some(head.hash);
        Ok(ends.then_some(()).ok_or_else(|| "the ledger's last record is not its head".into()))
    }

    /// Checks the whole chain, and gives its head.
    pub(super) async fn whole_chain(&mut self) -> Stored<Result<Head, String>> {
        let head = self.head().await?;
        Ok(self.check_chain(1, head).await?.map(|()| head))
    }
}
