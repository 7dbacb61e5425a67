//! Leases on resources, so that one write at a time reads, acts and reads again.

use std::collections::BTreeSet;

use super::charges::{ResourceKey, with_keys};
use super::sql::Db;
use super::{Stored, Tx};
use crate::model::ids::{CallId, LeaseId};
use crate::model::time::Timestamp;

impl Db {
    /// Calls whose broker took a lease, sent them, and then stopped renewing it.
    pub async fn calls_with_lapsed_leases(&mut self, now: Timestamp) -> Stored<Vec<CallId>> {
        let sql =
            "SELECT DISTINCT call_id FROM turns WHERE expires_at <= $1 AND call_id IS NOT NULL";
        self.rows(sql, params![now]).await?.iter().map(|row| row.parse(0)).collect()
    }
}

impl Tx {
    /// Takes all of the leases, or returns false, after which the transaction must be dropped.
    /// A lapsed lease under which a call was sent passes only to whoever is `recovering` that
    /// call, so that no write slips in before the doubt about it is on record.
    pub async fn take_leases(
        &mut self,
        keys: &BTreeSet<ResourceKey>,
        lease: &LeaseId,
        recovering: Option<&CallId>,
        until: Timestamp,
    ) -> Stored<bool> {
        let sql = "INSERT INTO turns VALUES ($1, $2, $3, $4) ON CONFLICT (resource) \
            DO UPDATE SET lease = $2, call_id = $3, expires_at = $4 \
            WHERE turns.expires_at <= $5 AND (turns.call_id IS NULL OR turns.call_id = $3) \
            RETURNING resource";
        let now = self.now();
        for key in keys {
            if self.rows(sql, params![&key.0, lease, recovering, until, now]).await?.is_empty() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Extends a lease and, if given one, ties it to a call. False if any of it has been lost.
    pub async fn keep_leases(
        &mut self,
        keys: &BTreeSet<ResourceKey>,
        lease: &LeaseId,
        call: Option<&CallId>,
        until: Timestamp,
    ) -> Stored<bool> {
        let (params, list) = with_keys(params![lease, call, until], keys);
        let sql = format!(
            "UPDATE turns SET call_id = COALESCE($2, call_id), expires_at = $3 \
            WHERE lease = $1 AND resource IN ({list}) RETURNING resource"
        );
        Ok(self.rows(&sql, params).await?.len() == keys.len())
    }

    /// Gives up a lease under which nothing was sent, and lets any other lapse at once.
    pub async fn abandon_leases(&mut self, lease: &LeaseId) -> Stored<()> {
        self.run("DELETE FROM turns WHERE lease = $1 AND call_id IS NULL", params![lease]).await?;
        self.run("UPDATE turns SET expires_at = 0 WHERE lease = $1", params![lease]).await
    }

    /// Frees the leases of a call whose effect is on record.
    pub async fn free_leases(&mut self, call: &CallId) -> Stored<()> {
        self.run("DELETE FROM turns WHERE call_id = $1", params![call]).await
    }

    /// Frees leases that outlived their call.
    pub async fn free_lapsed_leases(&mut self, call: &CallId) -> Stored<()> {
        let now = self.now();
        self.run("DELETE FROM turns WHERE call_id = $1 AND expires_at <= $2", params![call, now])
            .await
    }

    /// For start-up on a database that no other process uses.
    pub async fn lapse_all_leases(&mut self) -> Stored<()> {
        self.run("DELETE FROM turns WHERE call_id IS NULL", vec![]).await?;
        self.run("UPDATE turns SET expires_at = 0", vec![]).await
    }
}
