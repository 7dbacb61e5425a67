//! Effects that are followed after their call has been answered.

use std::collections::BTreeSet;

use super::charges::{ResourceKey, with_keys};
use super::sql::Db;
use super::{Stored, Tx};
use crate::model::effect::next_reading;
use crate::model::ids::CallId;
use crate::model::time::Timestamp;

/// How many readings one server takes on at a time.
const BATCH: i64 = 32;

impl Db {
    /// The newest call on any of these resources whose effect has yet to show. One that a reading
    /// can tell from others counts only if `with_identified`.
    pub async fn pending_call(
        &mut self,
        keys: &BTreeSet<ResourceKey>,
        with_identified: bool,
    ) -> Stored<Option<CallId>> {
        if self.known().is_some_and(|known| known.are_settled(keys)) {
            return Ok(None);
        }
        let (params, list) = with_keys(params![i64::from(with_identified)], keys);
        let sql = format!(
            "SELECT call_id FROM pending_effects WHERE resource IN ({list}) AND identified <= $1 \
            ORDER BY call_id DESC LIMIT 1"
        );
        self.rows(&sql, params).await?.first().map(|row| row.parse(0)).transpose()
    }

    pub async fn has_readings_due(&mut self, now: Timestamp) -> Stored<bool> {
        let sql = "SELECT call_id FROM follows WHERE next_at <= $1 LIMIT 1";
        Ok(!self.rows(sql, params![now]).await?.is_empty())
    }
}

impl Tx {
    /// Takes on the readings that are due. Each is put off to its next turn, so no other server
    /// makes it too, and a crash loses no more than one reading.
    pub async fn claim_readings(&mut self) -> Stored<Vec<CallId>> {
        let now = self.now();
        let sql = "SELECT call_id, began_at, ends_at FROM follows WHERE next_at <= $1 \
            ORDER BY next_at LIMIT $2";
        let mut calls = vec![];
        for row in self.rows(sql, params![now, BATCH]).await? {
            let call: CallId = row.parse(0)?;
            let [began_at, ends_at] = [row.int(1)?, row.int(2)?].map(Timestamp::from_millis);
            let next = next_reading(began_at, ends_at, now);
            self.run("UPDATE follows SET next_at = $2 WHERE call_id = $1", params![&call, next])
                .await?;
            calls.push(call);
        }
        Ok(calls)
    }

    /// Has a call read again `until` then, or no longer.
    pub async fn follow(&mut self, call: &CallId, until: Option<Timestamp>) -> Stored<()> {
        self.run("DELETE FROM follows WHERE call_id = $1", params![call]).await?;
        let (Some(until), now) = (until, self.now()) else { return Ok(()) };
        let row = params![call, now, until, next_reading(now, until, now)];
        self.run("INSERT INTO follows VALUES ($1, $2, $3, $4)", row).await
    }

    pub async fn add_pending(
        &mut self,
        call: &CallId,
        keys: &BTreeSet<ResourceKey>,
        is_identified: bool,
    ) -> Stored<()> {
        for key in keys {
            let sql = "INSERT INTO pending_effects VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
            self.run(sql, params![&key.0, call, i64::from(is_identified)]).await?;
        }
        Ok(())
    }

    pub async fn remove_pending(&mut self, call: &CallId) -> Stored<()> {
        self.run("DELETE FROM pending_effects WHERE call_id = $1", params![call]).await
    }
}
