//! Finding and erasing the payloads of calls.

use std::collections::{BTreeMap, BTreeSet};

use super::sql::{Connection, Db, Param, placeholders};
use super::{Stored, Tx};
use crate::model::call::{Call, Part};
use crate::model::ids::CallId;

const CALLS_A_PAGE: usize = 250;

/// A call, and how many bytes each of its payloads takes.
pub struct StoredPayloads {
    pub call: Call,
    pub sizes: Vec<(Part, u64)>,
}

impl Db {
    /// The next calls that still have a payload, oldest first. No payload is read.
    pub async fn calls_with_payloads(
        &mut self,
        after: Option<&CallId>,
    ) -> Stored<Vec<StoredPayloads>> {
        let sql = "SELECT body FROM calls WHERE id IN (SELECT DISTINCT call_id FROM payloads \
            WHERE call_id > $1 ORDER BY call_id LIMIT $2) ORDER BY id";
        let calls = self.all(sql, params![after.map_or("", CallId::as_str), CALLS_A_PAGE as i64]);
        let calls = calls.await?;
        self.payloads_of(calls).await
    }

    /// `calls` are in the order of their ids.
    pub async fn payloads_of(&mut self, calls: Vec<Call>) -> Stored<Vec<StoredPayloads>> {
        let (Some(first), Some(last)) = (calls.first(), calls.last()) else { return Ok(vec![]) };
        let sql = "SELECT call_id, part, CAST(octet_length(body) AS BIGINT) FROM payloads \
            WHERE call_id >= $1 AND call_id <= $2";
        let mut sizes = BTreeMap::<CallId, Vec<_>>::new();
        for row in self.rows(sql, params![&first.id, &last.id]).await? {
            sizes
                .entry(row.parse(0)?)
                .or_default()
                .push((row.parse(1)?, row.int(2)?.unsigned_abs()));
        }
        let with_sizes =
            |call: Call| StoredPayloads { sizes: sizes.remove(&call.id).unwrap_or_default(), call };
        Ok(calls.into_iter().map(with_sizes).collect())
    }

    /// In the order of their ids. `ids` is not empty.
    pub async fn calls_named(&mut self, ids: &[CallId]) -> Stored<Vec<Call>> {
        let list = placeholders(1, ids.len());
        let sql = format!("SELECT body FROM calls WHERE id IN ({list}) ORDER BY id");
        self.all(&sql, ids.iter().map(Param::from).collect()).await
    }

    pub async fn calls_under_open_incidents(&mut self) -> Stored<BTreeSet<CallId>> {
        let sql = "SELECT call_id FROM incidents WHERE state = 'open' AND call_id <> ''";
        self.rows(sql, vec![]).await?.iter().map(|row| row.parse(0)).collect()
    }

    /// Moves SQLite's log into its file and empties it, if nobody is reading. The log keeps the
    /// old pages of what was erased.
    pub async fn empty_log(mut self) -> Stored<()> {
        if self.connection.is_postgres() {
            return Ok(());
        }
        // Waiting for a reader keeps the writer out, so it waits briefly and is not used again.
        self.connection.discard();
        self.connection.script("PRAGMA busy_timeout = 200; PRAGMA wal_checkpoint(TRUNCATE)").await
    }
}

impl Tx {
    /// Says how many payloads there were. Neither list is empty.
    pub async fn erase_payloads(&mut self, calls: &[Call], parts: &[Part]) -> Stored<u64> {
        // Overwriting a large payload takes too long for a thread that must not block.
        if let Connection::Sqlite(sqlite) = &mut self.connection {
            sqlite.step_aside();
        }
        let (ids, kinds) =
            (placeholders(1, calls.len()), placeholders(calls.len() + 1, parts.len()));
        let sql = format!(
            "DELETE FROM payloads WHERE call_id IN ({ids}) AND part IN ({kinds}) RETURNING part"
        );
        let params =
            calls.iter().map(|it| Param::from(&it.id)).chain(parts.iter().map(Param::from));
        let erased = self.rows(&sql, params.collect()).await?;
        // A call's detail may quote a resource or a provider's error.
        for call in calls.iter().filter(|call| call.detail.is_some()) {
            self.put_call(&Call { detail: None, ..call.clone() });
        }
        Ok(erased.len() as u64)
    }
}
