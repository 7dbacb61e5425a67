//! What results have vouched for under a delegation, and what its agent has sent.

use std::collections::{BTreeMap, BTreeSet};

use super::sql::{Connection, Db, Param, body, placeholders};
use super::{Stored, Tx};
use crate::model::call::EarlierResult;
use crate::model::digest::Digest;
use crate::model::ids::DelegationId;

/// Looking up so few takes less time than handing the query to another thread.
const FEW_VALUES: usize = 8;
const ROWS_PER_STATEMENT: usize = 200;

fn chunks(first: Vec<Param>, values: &[Digest]) -> Vec<(Vec<Param>, std::ops::Range<usize>)> {
    let statement = |chunk: &[Digest]| {
        let params = first.iter().cloned().chain(chunk.iter().map(Param::from)).collect();
        (params, first.len() + 1..first.len() + 1 + chunk.len())
    };
    values.chunks(ROWS_PER_STATEMENT).map(statement).collect()
}

impl Db {
    /// The result that vouched for each of these values, if one did.
    pub async fn vouchers(
        &mut self,
        delegation: &DelegationId,
        values: &[Digest],
    ) -> Stored<BTreeMap<Digest, EarlierResult>> {
        if let Connection::Sqlite(sqlite) = &mut self.connection {
            sqlite.stay_here(values.len() <= FEW_VALUES);
        }
        let mut found = BTreeMap::new();
        for (params, places) in chunks(params![delegation], values) {
            let list = placeholders(places.start, places.len());
            let sql = format!(
                "SELECT value, body FROM vouched WHERE delegation = $1 AND value IN ({list})"
            );
            for row in self.rows(&sql, params).await? {
                found.insert(row.parse(0)?, row.json(1)?);
            }
        }
        Ok(found)
    }

    /// Those of these values that the delegation's agent has sent.
    pub async fn sent_among(
        &mut self,
        delegation: &DelegationId,
        values: &[Digest],
    ) -> Stored<BTreeSet<Digest>> {
        let mut found = BTreeSet::new();
        for (params, places) in chunks(params![delegation], values) {
            let list = placeholders(places.start, places.len());
            let sql = format!(
                "SELECT value FROM sent_values WHERE delegation = $1 AND value IN ({list})"
            );
            for row in self.rows(&sql, params).await? {
                found.insert(row.parse(0)?);
            }
        }
        Ok(found)
    }
}

impl Tx {
    pub fn add_sent(&mut self, delegation: &DelegationId, values: &[Digest]) {
        self.staged().sent_values.extend(values.iter().map(|value| params![delegation, value]));
    }

    /// Past `most` values, the delegation's oldest are forgotten.
    pub async fn add_vouched(
        &mut self,
        delegation: &DelegationId,
        values: &[Digest],
        by: &EarlierResult,
        most: i64,
    ) -> Stored<()> {
        for (params, places) in chunks(params![delegation, by.at, body(by)], values) {
            let rows: Vec<_> = places.map(|place| format!("($1, ${place}, $2, $3)")).collect();
            let sql =
                format!("INSERT INTO vouched VALUES {} ON CONFLICT DO NOTHING", rows.join(", "));
            self.run(&sql, params).await?;
        }
        let sql = "DELETE FROM vouched WHERE delegation = $1 AND at <= \
            (SELECT at FROM vouched WHERE delegation = $1 ORDER BY at DESC LIMIT 1 OFFSET $2)";
        self.run(sql, params![delegation, most]).await
    }
}
