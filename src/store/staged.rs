//! The writes of one batch. The rows that calls add and change are held back and written together.

use std::collections::BTreeMap;

use super::bulk::Bulk;
use super::charges::ResourceKey;
use super::facts::{Fact, Known};
use super::sql::{Connection, Param, Row};
use super::{StoreError, Stored};
use crate::model::call::Part;
use crate::model::digest::Digest;
use crate::model::ids::{CallId, DelegationId};
use crate::model::time::Timestamp;

#[derive(Default)]
pub(super) struct Rows {
    pub ledger: Vec<Vec<Param>>,
    pub calls: BTreeMap<CallId, Vec<Param>>,
    pub payloads: BTreeMap<(CallId, Part), Vec<Param>>,
    pub outbox: Vec<Vec<Param>>,
    /// `None` frees the resource.
    pub leases: BTreeMap<ResourceKey, Option<Vec<Param>>>,
    pub charges: Vec<Vec<Param>>,
    pub claims: Vec<Vec<Param>>,
    pub counters: BTreeMap<Digest, Vec<Param>>,
    pub delegations: BTreeMap<DelegationId, Vec<Param>>,
    pub sent_values: Vec<Vec<Param>>,
    /// False while nothing has been staged.
    pub is_used: bool,
}

impl Rows {
    fn absorb(&mut self, later: Self) {
        self.ledger.extend(later.ledger);
        self.calls.extend(later.calls);
        self.payloads.extend(later.payloads);
        self.outbox.extend(later.outbox);
        self.leases.extend(later.leases);
        self.charges.extend(later.charges);
        self.claims.extend(later.claims);
        self.counters.extend(later.counters);
        self.delegations.extend(later.delegations);
        self.sent_values.extend(later.sent_values);
    }

    fn take_writes(&mut self) -> Vec<Bulk> {
        let all = std::mem::take(self);
        let (mut taken, mut freed) = (vec![], vec![]);
        for (key, lease) in all.leases {
            match lease {
                Some(row) => taken.push(row),
                None => freed.push(params![&key.0]),
            }
        }
        let writes = [
            ("INSERT INTO outbox {rows} ON CONFLICT (subject) DO NOTHING", all.outbox),
            ("INSERT INTO ledger {rows}", all.ledger),
            (
                "INSERT INTO calls {rows} ON CONFLICT (id) DO UPDATE SET state = excluded.state, \
                quorum = excluded.quorum, repeat_key = excluded.repeat_key, \
                dispatched_at = excluded.dispatched_at, due_at = excluded.due_at, \
                effect = excluded.effect, body = excluded.body",
                all.calls.into_values().collect(),
            ),
            (
                "INSERT INTO payloads {rows} \
                ON CONFLICT (call_id, part) DO UPDATE SET body = excluded.body",
                all.payloads.into_values().collect(),
            ),
            (
                "INSERT INTO turns {rows} ON CONFLICT (resource) DO UPDATE SET \
                lease = excluded.lease, call_id = excluded.call_id, expires_at = excluded.expires_at",
                taken,
            ),
            ("DELETE FROM turns WHERE resource IN ({rows})", freed),
            ("INSERT INTO charges {rows}", all.charges),
            ("INSERT INTO claims {rows}", all.claims),
            (
                "INSERT INTO counters {rows} \
                ON CONFLICT (counter) DO UPDATE SET since = excluded.since, used = excluded.used",
                all.counters.into_values().collect(),
            ),
            (
                "UPDATE delegations SET body = column2 FROM ({rows}) AS changed WHERE id = column1",
                all.delegations.into_values().collect(),
            ),
            ("INSERT INTO sent_values {rows} ON CONFLICT DO NOTHING", all.sent_values),
        ];
        writes.into_iter().map(|(sql, rows)| Bulk { sql, rows }).collect()
    }
}

/// Lets each transaction of a batch be undone alone. One that only stages rows needs no savepoint.
#[derive(Default)]
pub(super) struct Staging {
    /// The rows of the transaction under way.
    pub own: Rows,
    /// The rows of those that have committed into this batch.
    kept: Rows,
    pub known: Known,
    savepoint: bool,
    /// Set while a statement runs, and left set if it fails or is abandoned: the database may
    /// have rolled everything back by itself, so nothing more may run or commit.
    fault: Option<StoreError>,
}

impl Staging {
    pub async fn run(
        &mut self,
        connection: &mut Connection,
        sql: &str,
        params: Vec<Param>,
    ) -> Stored<Vec<Row>> {
        let may_write = !sql.starts_with("SELECT");
        if may_write {
            self.known = Known::default();
        }
        self.begin_statement(connection, may_write).await?;
        let result = connection.run(sql, params).await;
        self.fault = result.as_ref().err().cloned();
        result
    }

    /// Makes all of these facts known, with one statement at most.
    pub async fn fetch(
        &mut self,
        connection: &mut Connection,
        facts: &[&Fact],
        now: Timestamp,
    ) -> Stored<()> {
        if facts.iter().all(|fact| self.known.has(fact, now)) {
            return Ok(());
        }
        self.begin_statement(connection, false).await?;
        let result = self.known.fetch(connection, facts, now).await;
        self.fault = result.clone().err();
        result
    }

    /// Writes all that is staged, so that a statement sees it. The caller clears `fault`.
    async fn begin_statement(
        &mut self,
        connection: &mut Connection,
        may_write: bool,
    ) -> Stored<()> {
        // SQLite's statements never wait, so a long transaction would keep its thread to itself.
        tokio::task::coop::consume_budget().await;
        self.check()?;
        self.fault = Some(StoreError("a statement was abandoned".into()));
        let written = async {
            connection.write_all(self.kept.take_writes()).await?;
            if !self.savepoint && (may_write || self.own.is_used) {
                connection.run("SAVEPOINT tx", vec![]).await?;
                self.savepoint = true;
            }
            connection.write_all(self.own.take_writes()).await
        };
        written.await.inspect_err(|error| self.fault = Some(error.clone()))
    }

    /// Ends the transaction under way, keeping or undoing what it wrote.
    pub async fn end(&mut self, connection: &mut Connection, keep: bool) -> Stored<()> {
        self.check()?;
        let own = std::mem::take(&mut self.own);
        if keep {
            self.kept.absorb(own);
        } else if own.is_used || self.savepoint {
            self.known = Known::default();
        }
        if std::mem::take(&mut self.savepoint) {
            if !keep {
                connection.run("ROLLBACK TO tx", vec![]).await?;
            }
            connection.run("RELEASE tx", vec![]).await?;
        }
        Ok(())
    }

    pub fn into_writes(mut self) -> Vec<Bulk> {
        self.kept.take_writes()
    }

    fn check(&self) -> Stored<()> {
        self.fault.clone().map_or(Ok(()), Err)
    }
}
