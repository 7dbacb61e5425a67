//! Calls that were reported as failed and may yet take effect, by what they would touch.

use std::collections::BTreeSet;

use super::charges::{ResourceKey, with_keys};
use super::sql::Db;
use super::{Stored, Tx};
use crate::model::ids::CallId;
use crate::model::time::Timestamp;

impl Db {
    /// The newest such call under any of these keys.
    pub async fn doubted_call(&mut self, keys: &BTreeSet<ResourceKey>) -> Stored<Option<CallId>> {
        if self.known().is_some_and(|known| known.are_settled(keys)) {
            return Ok(None);
        }
        let (params, list) = with_keys(vec![], keys);
        let sql = format!(
            "SELECT call_id FROM doubts WHERE resource IN ({list}) ORDER BY call_id DESC LIMIT 1"
        );
        self.rows(&sql, params).await?.first().map(|row| row.parse(0)).transpose()
    }

    /// Those that are being read again, each with the end of its watch.
    pub async fn watched_calls(&mut self) -> Stored<Vec<(CallId, Timestamp)>> {
        let sql = "SELECT DISTINCT call_id, watch_until FROM doubts WHERE watch_until IS NOT NULL";
        let rows = self.rows(sql, vec![]).await?;
        rows.iter().map(|row| Ok((row.parse(0)?, Timestamp::from_millis(row.int(1)?)))).collect()
    }
}

impl Tx {
    pub async fn add_doubt(
        &mut self,
        call: &CallId,
        keys: &BTreeSet<ResourceKey>,
        watch_until: Option<Timestamp>,
    ) -> Stored<()> {
        for key in keys {
            let sql = "INSERT INTO doubts VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
            self.run(sql, params![&key.0, call, watch_until]).await?;
        }
        Ok(())
    }

    /// Leaves the doubt for a person to end.
    pub async fn end_watch(&mut self, call: &CallId) -> Stored<()> {
        self.run("UPDATE doubts SET watch_until = NULL WHERE call_id = $1", params![call]).await
    }

    pub async fn remove_doubt(&mut self, call: &CallId) -> Stored<()> {
        self.run("DELETE FROM doubts WHERE call_id = $1", params![call]).await
    }
}
