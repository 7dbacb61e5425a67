//! Rows that are serialized before the writer is asked, so that it only chains and inserts them.

use super::call_row::CallRow;
use super::sql::{Param, body};
use super::{Store, StoreError, Tx};
use crate::ledger::{Actor, Event, Unchained};
use crate::model::call::{Call, Ending, Part, SaltedPayload};
use crate::model::capability::Epoch;
use crate::model::ids::CallId;
use crate::model::reason::Denial;
use crate::model::time::Timestamp;

/// Ledger records, calls and payloads that commit together.
#[derive(Default)]
pub struct Prepared {
    records: Vec<Unchained>,
    calls: Vec<CallRow>,
    payloads: Vec<((CallId, Part), Vec<Param>)>,
    is_routine: bool,
}

impl Prepared {
    pub fn record(&mut self, actor: impl Into<Actor>, subject: impl ToString, event: Event) {
        self.records.push(Unchained::new(&actor.into(), subject.to_string(), &event));
    }

    pub fn put_call(&mut self, call: &Call) {
        self.calls.push(CallRow::of(call));
    }

    pub fn put_payload(&mut self, call: &CallId, part: Part, payload: &SaltedPayload) {
        self.payloads.push(((call.clone(), part), params![call, &part, body(payload)]));
    }

    /// See [`Tx::end_call`].
    pub fn end_call(
        &mut self,
        actor: impl Into<Actor>,
        call: &mut Call,
        how: Ending,
        why: Denial,
        at: Timestamp,
    ) {
        self.record(actor, &call.id, Event::CallEnded { state: how.into(), reason: why.reason });
        call.end(how, why, at);
        self.put_call(call);
    }

    /// See [`Tx::mark_routine`].
    pub fn mark_routine(&mut self) {
        self.is_routine = true;
    }
}

/// What must still hold when prepared rows reach the writer.
#[derive(Clone, Copy)]
pub struct Condition {
    /// The epoch of the snapshot that the rows were decided under.
    pub epoch: Epoch,
    /// When the authority for them runs out, which raises no epoch.
    pub before: Timestamp,
}

/// How prepared rows reach the database.
pub enum Commit<'a> {
    /// With a transaction that has read what they rest on.
    With(Tx),
    /// By themselves. The writer does not wait for the task that sent them.
    If(&'a Store, Condition),
}

#[derive(Debug)]
pub enum CommitError {
    /// The condition no longer held, and nothing was written. This is the epoch now.
    Outdated(Epoch),
    Store(StoreError),
}

impl From<StoreError> for CommitError {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl Commit<'_> {
    pub fn now(&self) -> Timestamp {
        match self {
            Self::With(tx) => tx.now(),
            Self::If(store, _) => store.now(),
        }
    }

    /// Returns once the rows are durable.
    pub async fn write(self, rows: Prepared) -> Result<(), CommitError> {
        match self {
            Self::With(mut tx) => {
                tx.apply(rows);
                Ok(tx.commit().await?)
            }
            Self::If(store, condition) => store.writer.write(rows, condition).await,
        }
    }
}

impl Store {
    /// Writes rows that depend on no authority, and that nobody waits for. They wait a moment to
    /// share another's commit. `kept` is dropped once they are committed, or have failed to be.
    pub fn write_later(&self, rows: Prepared, kept: impl Send + Sync + 'static) {
        self.writer.write_later(rows, Box::new(kept));
    }
}

impl Tx {
    pub fn apply(&mut self, rows: Prepared) {
        rows.records.into_iter().for_each(|record| self.append(record));
        rows.calls.into_iter().for_each(|row| self.put_call_row(row));
        self.staged().payloads.extend(rows.payloads);
        if rows.is_routine {
            self.mark_routine();
        }
    }
}
