//! Reading the ledger and its payloads in bulk.

use serde_json::Value;

use super::Stored;
use super::sql::Db;
use crate::ledger::{Payload, RecordKind};
use crate::model::call::Part;
use crate::model::digest::Digest;
use crate::model::ids::CallId;

const LINES_A_PAGE: i64 = 2000;
const PAYLOADS_A_PAGE: usize = 1000;
const PAYLOAD_BYTES_A_PAGE: i64 = 4 << 20;

impl Db {
    /// The digest of one record's line.
    pub async fn line_digest(&mut self, seq: i64) -> Stored<Option<Digest>> {
        if let Some(digest) = self.known().and_then(|known| known.records.get(&seq)) {
            return Ok(Some(*digest));
        }
        let rows = self.rows("SELECT line FROM ledger WHERE seq = $1", params![seq]).await?;
        rows.first().map(|row| Ok(Digest::of_bytes(row.text(0)?.as_bytes()))).transpose()
    }

    pub async fn ends_with_checkpoint(&mut self) -> Stored<bool> {
        let rows = self.rows("SELECT kind FROM ledger ORDER BY seq DESC LIMIT 1", vec![]).await?;
        Ok(rows.first().map(|row| row.text(0)).transpose()?
            == Some(RecordKind::Checkpoint.as_str()))
    }

    /// The next lines, each with its newline, and the `seq` of the last.
    pub async fn lines(&mut self, after: i64, through: i64) -> Stored<Option<(String, i64)>> {
        let sql = "SELECT line, seq FROM ledger WHERE seq > $1 AND seq <= $2 ORDER BY seq LIMIT $3";
        let (mut lines, mut last) = (String::new(), None);
        for row in self.rows(sql, params![after, through, LINES_A_PAGE]).await? {
            lines.extend([row.text(0)?, "\n"]);
            last = Some(row.int(1)?);
        }
        Ok(last.map(|last| (lines, last)))
    }

    /// The records about one thing whose kinds start with `kinds`, whole and oldest first.
    pub async fn records_of(&mut self, subject: &str, kinds: &str) -> Stored<Vec<Value>> {
        let sql = "SELECT line FROM ledger WHERE subject = $1 AND kind LIKE $2 ORDER BY seq";
        self.all(sql, params![subject, format!("{kinds}%")]).await
    }

    /// The next payloads in the order of their keys. It leaves out the calls that have a record
    /// after `through`, since their payloads may be newer than their digests up to there.
    pub async fn payload_page(
        &mut self,
        after: Option<&(CallId, Part)>,
        through: i64,
    ) -> Stored<Vec<(CallId, Payload)>> {
        let key = after.map(|(call, part)| (call.as_str(), part.as_str())).unwrap_or_default();
        let select = |columns: &str| {
            format!(
                "SELECT {columns} FROM payloads WHERE (call_id, part) > ($1, $2) AND NOT EXISTS \
                 (SELECT 1 FROM ledger WHERE subject = call_id AND seq > $3) \
                 ORDER BY call_id, part LIMIT $4"
            )
        };
        let first = |count: usize| params![key.0, key.1, through, count as i64];
        let sizes = select("CAST(octet_length(body) AS BIGINT)");
        let (mut count, mut bytes) = (0, 0);
        for row in self.rows(&sizes, first(PAYLOADS_A_PAGE)).await? {
            count += usize::from(bytes < PAYLOAD_BYTES_A_PAGE);
            bytes += row.int(0)?;
        }
        let rows = self.rows(&select("call_id, part, body"), first(count)).await?;
        let read = rows
            .iter()
            .map(|row| Ok((row.parse(0)?, Payload { part: row.parse(1)?, salted: row.json(2)? })));
        read.collect()
    }
}
