//! The hash chain, and the row that marks its end.

use super::bulk::Bulk;
use super::select::{Order, Select, literal};
use super::sql::{Db, Row};
use super::{StoreError, Stored, Tx};
use crate::ledger::{Actor, Event, LedgerEntry, LedgerFilter, Mark, Unchained};
use crate::model::capability::Epoch;
use crate::model::digest::Digest;
use crate::model::json;
use crate::model::listing::{Listing, Page};
use crate::model::time::Timestamp;

const HEAD: &str = "SELECT seq, hash, epoch, revision FROM head";

/// Where the store stands after a commit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Head {
    /// The newest ledger record, and the digest of its line.
    pub seq: i64,
    pub hash: Digest,
    pub epoch: Epoch,
    /// Counts the transactions that a console should hear of.
    pub revision: i64,
}

impl Head {
    pub fn mark(self) -> Mark {
        Mark { seq: self.seq, hash: self.hash }
    }

    pub(super) fn write(self) -> Bulk {
        let sql = "UPDATE head SET seq = column1, hash = column2, epoch = column3, \
            revision = column4 FROM ({rows}) AS changed";
        Bulk { sql, rows: vec![params![self.seq, &self.hash, self.epoch.0, self.revision]] }
    }

    /// Reads it from the first four columns.
    pub(super) fn in_first(rows: &[Row]) -> Stored<Self> {
        let row = rows.first().ok_or_else(|| StoreError("the ledger has no head".into()))?;
        Ok(Self {
            seq: row.int(0)?,
            hash: row.parse(1)?,
            epoch: Epoch(row.int(2)?),
            revision: row.int(3)?,
        })
    }
}

#[derive(serde::Deserialize)]
struct Dated {
    at: Timestamp,
}

impl Db {
    pub async fn head(&mut self) -> Stored<Head> {
        Head::in_first(&self.rows(HEAD, vec![]).await?)
    }

    /// The start of 1970 if there is no record, or if it cannot be read.
    pub(super) async fn last_record_time(&mut self) -> Stored<Timestamp> {
        let rows = self.rows("SELECT line FROM ledger ORDER BY seq DESC LIMIT 1", vec![]).await?;
        let last = rows.first().and_then(|row| row.json::<Dated>(0).ok());
        Ok(last.map(|last| last.at).unwrap_or_default())
    }

    pub async fn ledger_page(
        &mut self,
        filter: &LedgerFilter,
        listing: &Listing,
    ) -> Stored<Page<LedgerEntry>> {
        let family = filter.family.as_ref().map(|word| format!("{}.%", literal(word.raw())));
        // The envelope spells its fields in one order, and quotes inside a value are escaped.
        let by = |actor: &Actor| {
            format!("%,\"actor\":{},\"subject\":%", literal(&json::to_string(actor)))
        };
        let actor = filter.actor.as_ref().map(by);
        let agent = filter.agent.as_ref().map(|name| {
            let terms = format!("%\"agent\":{}%", literal(&json::to_string(name)));
            params![by(&Actor::Agent(name.clone())), name, name, terms]
        });
        let of_agent = "(line LIKE ? ESCAPE '!' \
            OR EXISTS (SELECT 1 FROM calls WHERE id = subject AND agent = ?) \
            OR EXISTS (SELECT 1 FROM incidents JOIN calls ON calls.id = call_id WHERE incidents.id = subject AND agent = ?) \
            OR EXISTS (SELECT 1 FROM delegations WHERE id = subject AND body LIKE ? ESCAPE '!'))";
        let (first, beyond) =
            (self.first_since(filter.since).await?, self.first_since(filter.until).await?);
        Select::from("ledger")
            .given("seq >= ?", first)
            .given("seq < ?", beyond)
            .given("seq > ?", filter.after)
            .given("seq <= ?", filter.through)
            .given_each(of_agent, agent)
            .given("kind LIKE ? ESCAPE '!'", family)
            .given("line LIKE ? ESCAPE '!'", actor)
            .given("subject = ?", filter.subject.as_ref())
            .given("kind = ?", filter.kind.as_ref())
            .page(self, Order::Descending, listing)
            .await
    }

    /// The number of the first record of that time or later. Times never fall along the ledger.
    async fn first_since(&mut self, at: Option<Timestamp>) -> Stored<Option<i64>> {
        let Some(at) = at else { return Ok(None) };
        let (mut low, mut high) = (1, self.head().await?.seq + 1);
        while low < high {
            let middle = low.midpoint(high);
            let record = self
                .one::<Dated>("SELECT line FROM ledger WHERE seq = $1", params![middle])
                .await?;
            if record.is_some_and(|it| it.at < at) { low = middle + 1 } else { high = middle }
        }
        Ok(Some(low))
    }

    /// The records about one thing, oldest first.
    pub async fn history(&mut self, subject: &str) -> Stored<Vec<LedgerEntry>> {
        self.all(
            "SELECT line FROM ledger WHERE subject = $1 ORDER BY seq LIMIT 1000",
            params![subject],
        )
        .await
    }
}

impl Tx {
    /// The ledger's end, with this transaction's own records.
    pub fn mark(&self) -> Mark {
        self.head.mark()
    }

    /// Appends to the ledger. The record commits with the change that it tells of, or neither does.
    pub fn record(&mut self, actor: impl Into<Actor>, subject: impl ToString, event: Event) {
        self.append(Unchained::new(&actor.into(), subject.to_string(), &event));
    }

    pub(super) fn append(&mut self, record: Unchained) {
        let line = record.line(self.mark(), self.now());
        let seq = self.head.seq + 1;
        self.head.seq = seq;
        self.head.hash = Digest::of_bytes(line.as_bytes());
        self.staged().ledger.push(params![seq, &record.kind, record.subject, line]);
    }
}
