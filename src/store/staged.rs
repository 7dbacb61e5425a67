//! The writes of one batch. The rows that every call adds are held back and inserted together.

use std::collections::BTreeMap;

use super::sql::{Connection, Param, Row};
use super::{StoreError, Stored};
use crate::model::call::Part;
use crate::model::ids::CallId;

#[derive(Default)]
pub(super) struct Rows {
    pub ledger: Vec<Vec<Param>>,
    pub calls: BTreeMap<CallId, Vec<Param>>,
    pub payloads: BTreeMap<(CallId, Part), Vec<Param>>,
    pub outbox: Vec<Vec<Param>>,
}

impl Rows {
    fn absorb(&mut self, later: Self) {
        self.ledger.extend(later.ledger);
        self.calls.extend(later.calls);
        self.payloads.extend(later.payloads);
        self.outbox.extend(later.outbox);
    }

    async fn flush(&mut self, connection: &mut Connection) -> Stored<()> {
        let Self { ledger, calls, payloads, outbox } = std::mem::take(self);
        connection.insert("outbox", outbox, "ON CONFLICT (subject) DO NOTHING").await?;
        connection.insert("ledger", ledger, "").await?;
        let update = "ON CONFLICT (id) DO UPDATE SET state = excluded.state, quorum = excluded.quorum, \
            repeat_key = excluded.repeat_key, dispatched_at = excluded.dispatched_at, \
            due_at = excluded.due_at, effect = excluded.effect, body = excluded.body";
        connection.insert("calls", calls.into_values().collect(), update).await?;
        let update = "ON CONFLICT (call_id, part) DO UPDATE SET body = excluded.body";
        connection.insert("payloads", payloads.into_values().collect(), update).await
    }
}

/// Lets each transaction of a batch be undone alone. One that only stages rows needs no savepoint.
#[derive(Default)]
pub(super) struct Staging {
    /// The rows of the transaction under way.
    pub own: Rows,
    /// The rows of those that have committed into this batch.
    kept: Rows,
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
        // SQLite's statements never wait, so a long transaction would keep its thread to itself.
        tokio::task::coop::consume_budget().await;
        self.check()?;
        self.fault = Some(StoreError("a statement was abandoned".into()));
        let result = async {
            if !self.savepoint {
                self.kept.flush(connection).await?;
                connection.run("SAVEPOINT tx", vec![]).await?;
                self.savepoint = true;
            }
            self.own.flush(connection).await?;
            connection.run(sql, params).await
        }
        .await;
        self.fault = result.as_ref().err().cloned();
        result
    }

    /// Ends the transaction under way, keeping or undoing what it wrote.
    pub async fn end(&mut self, connection: &mut Connection, keep: bool) -> Stored<()> {
        self.check()?;
        let own = std::mem::take(&mut self.own);
        if keep {
            self.kept.absorb(own);
        }
        if std::mem::take(&mut self.savepoint) {
            if !keep {
                connection.run("ROLLBACK TO tx", vec![]).await?;
            }
            connection.run("RELEASE tx", vec![]).await?;
        }
        Ok(())
    }

    pub async fn flush(mut self, connection: &mut Connection) -> Stored<()> {
        self.kept.flush(connection).await
    }

    fn check(&self) -> Stored<()> {
        self.fault.clone().map_or(Ok(()), Err)
    }
}
