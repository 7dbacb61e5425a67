//! What transactions are known to be about to read, fetched for a whole batch in one statement.
//!
//! The writer holds the lock on the head, so what it has fetched stays true until it writes. A
//! staged write changes what is [`Known`] to match, and any other write empties it. A method that
//! misses what it needs here asks the database, so a list of [`Fact`]s bears on speed alone.

use std::collections::{HashMap, HashSet};

use super::Stored;
use super::bulk::{Bulk, Found};
use super::charges::{Charge, ResourceKey};
use super::counters::Counter;
use super::leases::Lease;
use super::sql::{Connection, Param, Row};
use crate::model::delegation::Delegation;
use crate::model::digest::Digest;
use crate::model::ids::DelegationId;
use crate::model::time::{Span, Timestamp};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Fact {
    Lease(ResourceKey),
    /// Whether a doubt, a pending effect or an open incident is on the key.
    Unsettled(ResourceKey),
    /// Whether any call has this repeat key.
    Repeated(Digest),
    /// The amounts sent to a resource within a window.
    Amounts(ResourceKey, Span),
    Used(Counter, Span),
    Delegation(DelegationId),
    /// The digest of a ledger record.
    Record(i64),
}

#[derive(Default)]
pub(super) struct Known {
    pub leases: HashMap<ResourceKey, Option<Lease>>,
    pub unsettled: HashMap<ResourceKey, bool>,
    pub repeated: HashMap<Digest, bool>,
    /// These two have the start of their window.
    pub amounts: HashMap<ResourceKey, (Timestamp, Vec<Charge>)>,
    pub used: HashMap<Digest, (Timestamp, i64)>,
    pub delegations: HashMap<DelegationId, Delegation>,
    pub records: HashMap<i64, Digest>,
}

impl Fact {
    fn query(&self, now: Timestamp) -> (&'static str, Vec<Param>) {
        match self {
            Self::Lease(key) => (
                "SELECT lease, COALESCE(call_id, ''), expires_at FROM turns WHERE resource = $1",
                params![&key.0],
            ),
            Self::Unsettled(key) => (
                "SELECT '', '', 0 WHERE EXISTS (SELECT 1 FROM doubts WHERE resource = $1) \
                OR EXISTS (SELECT 1 FROM pending_effects WHERE resource = $1) \
                OR EXISTS (SELECT 1 FROM guards WHERE resource = $1)",
                params![&key.0],
            ),
            Self::Repeated(key) => {
                ("SELECT '', '', 0 FROM calls WHERE repeat_key = $1 LIMIT 1", params![key])
            }
            Self::Amounts(key, window) => (
                "SELECT call_id, currency, minor FROM charges \
                WHERE resource = $1 AND at > $2 AND minor > 0",
                params![&key.0, now - *window],
            ),
            Self::Used(counter, window) => counter.query(now - *window),
            Self::Delegation(id) => {
                ("SELECT body, '', 0 FROM delegations WHERE id = $1", params![id])
            }
            Self::Record(seq) => ("SELECT line, '', 0 FROM ledger WHERE seq = $1", params![*seq]),
        }
    }
}

impl Known {
    pub fn has(&self, fact: &Fact, now: Timestamp) -> bool {
        match fact {
            Fact::Lease(key) => self.leases.contains_key(key),
            Fact::Unsettled(key) => self.unsettled.contains_key(key),
            Fact::Repeated(key) => self.repeated.contains_key(key),
            Fact::Amounts(key, window) => self.amounts_since(key, now - *window).is_some(),
            Fact::Used(counter, window) => self.used_since(counter, now - *window).is_some(),
            Fact::Delegation(id) => self.delegations.contains_key(id),
            Fact::Record(seq) => self.records.contains_key(seq),
        }
    }

    pub fn amounts_since(&self, key: &ResourceKey, start: Timestamp) -> Option<&[Charge]> {
        self.amounts.get(key).filter(|it| it.0 == start).map(|it| &*it.1)
    }

    pub fn used_since(&self, counter: &Counter, start: Timestamp) -> Option<i64> {
        self.used.get(&counter.key()).filter(|it| it.0 == start).map(|it| it.1)
    }

    /// Whether it is known that no doubt, pending effect or open incident is on any of the keys.
    pub fn are_settled<'a>(&self, keys: impl IntoIterator<Item = &'a ResourceKey>) -> bool {
        keys.into_iter().all(|key| self.unsettled.get(key) == Some(&false))
    }

    /// Fetches those of the facts that it lacks. Nothing may be staged and unwritten.
    pub async fn fetch(
        &mut self,
        connection: &mut Connection,
        facts: &[&Fact],
        now: Timestamp,
    ) -> Stored<()> {
        let mut seen = HashSet::new();
        let lacking = facts.iter().filter(|fact| !self.has(fact, now) && seen.insert(**fact));
        let mut lacking: Vec<_> = lacking.map(|fact| (fact.query(now), *fact)).collect();
        // One order of the queries makes one prepared statement.
        lacking.sort_by_key(|((sql, _), _)| *sql);
        let (mut queries, mut answers) = (vec![], vec![]);
        for same in lacking.chunk_by_mut(|one, next| one.0.0 == next.0.0) {
            let sql = same.first().map_or("", |it| it.0.0);
            let rows = same.iter_mut().map(|it| std::mem::take(&mut it.0.1)).collect();
            queries.push(Bulk { sql, rows });
            answers.push(same.iter().map(|it| (it.1, vec![])).collect::<Vec<_>>());
        }
        if queries.is_empty() {
            return Ok(());
        }
        for Found { statement, asked, row } in connection.look_up_all(queries).await? {
            if let Some((_, rows)) = answers.get_mut(statement).and_then(|it| it.get_mut(asked)) {
                rows.push(row);
            }
        }
        answers.into_iter().flatten().try_for_each(|(fact, rows)| self.learn(fact, &rows, now))
    }

    fn learn(&mut self, fact: &Fact, rows: &[Row], now: Timestamp) -> Stored<()> {
        match (fact, rows.first()) {
            (Fact::Lease(key), row) => {
                self.leases.insert(*key, row.map(Lease::in_row).transpose()?);
            }
            (Fact::Unsettled(key), row) => drop(self.unsettled.insert(*key, row.is_some())),
            (Fact::Repeated(key), row) => drop(self.repeated.insert(*key, row.is_some())),
            (Fact::Amounts(key, window), _) => {
                let charges = rows.iter().map(Charge::in_row).collect::<Stored<_>>()?;
                self.amounts.insert(*key, (now - *window, charges));
            }
            (Fact::Used(counter, window), Some(row)) => {
                self.used.insert(counter.key(), (now - *window, row.int(2)?));
            }
            (Fact::Delegation(id), Some(row)) => {
                self.delegations.insert(id.clone(), row.json(0)?);
            }
            (Fact::Record(seq), Some(row)) => {
                self.records.insert(*seq, Digest::of_bytes(row.text(0)?.as_bytes()));
            }
            (Fact::Used(..) | Fact::Delegation(_) | Fact::Record(_), None) => {}
        }
        Ok(())
    }
}
