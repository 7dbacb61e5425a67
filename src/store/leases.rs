//! Leases on resources, so that one write at a time reads, acts and reads again.

use std::collections::BTreeSet;

use super::charges::ResourceKey;
use super::sql::{Db, Row};
use super::{Fact, Stored, Tx};
use crate::model::ids::{CallId, LeaseId};
use crate::model::time::Timestamp;

/// A row of `turns`.
#[derive(Clone)]
pub(super) struct Lease {
    id: LeaseId,
    /// The call that was sent under it.
    call: Option<CallId>,
    expires_at: Timestamp,
}

impl Lease {
    pub fn in_row(row: &Row) -> Stored<Self> {
        let call = if row.text(1)?.is_empty() { None } else { Some(row.parse(1)?) };
        Ok(Self { id: row.parse(0)?, call, expires_at: Timestamp::from_millis(row.int(2)?) })
    }
}

impl Db {
    /// Calls whose broker took a lease, sent them, and then stopped renewing it.
    pub async fn calls_with_lapsed_leases(&mut self, now: Timestamp) -> Stored<Vec<CallId>> {
        let sql =
            "SELECT DISTINCT call_id FROM turns WHERE expires_at <= $1 AND call_id IS NOT NULL";
        self.rows(sql, params![now]).await?.iter().map(|row| row.parse(0)).collect()
    }
}

impl Tx {
    /// Takes all of the leases, or none. A lapsed lease under which a call was sent passes only to
    /// whoever is `recovering` that call, so that no write slips in before the doubt about it is
    /// on record.
    pub async fn take_leases(
        &mut self,
        keys: &BTreeSet<ResourceKey>,
        lease: &LeaseId,
        recovering: Option<&CallId>,
        until: Timestamp,
    ) -> Stored<bool> {
        let now = self.now();
        let is_over = |held: &Lease| {
            held.expires_at <= now && (held.call.is_none() || held.call.as_ref() == recovering)
        };
        if !self.leases_on(keys).await?.iter().all(|(_, held)| is_over(held)) {
            return Ok(false);
        }
        for key in keys {
            let taken = Lease { id: lease.clone(), call: recovering.cloned(), expires_at: until };
            self.put_lease(*key, Some(taken));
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
        let mut own = self.leases_on(keys).await?;
        own.retain(|(_, held)| held.id == *lease);
        let is_whole = own.len() == keys.len();
        for (key, held) in own {
            let call = call.cloned().or(held.call);
            self.put_lease(key, Some(Lease { id: held.id, call, expires_at: until }));
        }
        Ok(is_whole)
    }

    /// Gives up a lease under which nothing was sent, and lets any other lapse at once.
    pub async fn abandon_leases(
        &mut self,
        keys: &BTreeSet<ResourceKey>,
        lease: &LeaseId,
    ) -> Stored<()> {
        for (key, held) in self.leases_on(keys).await?.into_iter().filter(|it| it.1.id == *lease) {
            let lapsed = Lease { expires_at: Timestamp::default(), ..held };
            self.put_lease(key, Some(lapsed).filter(|it| it.call.is_some()));
        }
        Ok(())
    }

    /// Frees the leases of a call whose effect is on record.
    pub async fn free_leases(&mut self, keys: &BTreeSet<ResourceKey>, call: &CallId) -> Stored<()> {
        for (key, held) in self.leases_on(keys).await? {
            if held.call.as_ref() == Some(call) {
                self.put_lease(key, None);
            }
        }
        Ok(())
    }

    async fn leases_on(
        &mut self,
        keys: &BTreeSet<ResourceKey>,
    ) -> Stored<Vec<(ResourceKey, Lease)>> {
        let known = self.fetch(&Vec::from_iter(keys.iter().copied().map(Fact::Lease))).await?;
        Ok(keys.iter().filter_map(|key| Some((*key, known.leases.get(key)?.clone()?))).collect())
    }

    fn put_lease(&mut self, key: ResourceKey, lease: Option<Lease>) {
        let row = lease.as_ref().map(|it| params![&key.0, &it.id, it.call.as_ref(), it.expires_at]);
        self.staged().leases.insert(key, row);
        self.known_mut().leases.insert(key, lease);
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
