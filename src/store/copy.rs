//! Copies of a whole SQLite store: into another file, or into PostgreSQL. Neither names a table,
//! so both take whatever the schema has.

use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use serde::Serialize;

use super::connect::Pool;
use super::sql::Db;
use super::{Head, Location, migrate};
use crate::model::digest::Digest;
use crate::model::secret::Secret;
use crate::model::time::{Clock, SystemClock};

const ROWS_PER_STATEMENT: usize = 1000;
const BYTES_PER_STATEMENT: i64 = 1 << 20;

/// Where the ledger of a copy ends. Its chain has been checked up to there.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Copied {
    pub records: i64,
    pub head: Digest,
}

impl From<Head> for Copied {
    fn from(head: Head) -> Self {
        Self { records: head.seq, head: head.hash }
    }
}

/// Writes the store as of one commit to `to`, which is absent or empty, and marks it as a backup.
/// Writers do not wait.
/// The inner error says that the copy, made all the same, has a broken chain.
pub async fn snapshot(from: &Path, to: &Path) -> anyhow::Result<Result<Copied, String>> {
    let name = to.to_str().context("the path is not UTF-8 text")?;
    with_sqlite(from, async |db| Ok(db.run("VACUUM INTO $1", params![name]).await?)).await?;
    let copied = with_sqlite(to, async |db| {
        db.mark_as_backup(SystemClock.now()).await?;
        Ok(db.whole_chain().await?.map(Copied::from))
    })
    .await?;
    std::fs::OpenOptions::new().write(true).open(to)?.sync_all()?;
    Ok(copied)
}

/// Copies every row in one transaction, which commits only if the ledger's chain holds there.
/// Nothing may be writing to `from`. A database that already has this very ledger is left as it is.
pub async fn move_to_postgres(from: &Path, to: &Secret) -> anyhow::Result<Copied> {
    let pool = Pool::open(&Location::Postgres(to.clone())).await?;
    let moved = with_sqlite(from, async |source| {
        let mut target = pool.acquire().await?;
        // Closing it undoes whatever has not been committed.
        target.connection.discard();
        migrate::run(source).await?;
        migrate::run(&mut target).await?;
        copy_all(source, &mut target).await
    })
    .await;
    pool.close().await;
    moved
}

async fn with_sqlite<T>(
    file: &Path,
    work: impl AsyncFnOnce(&mut Db) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    ensure!(file.is_file(), "there is no {}", file.display());
    let pool = Pool::open(&Location::Sqlite(file.to_owned())).await?;
    let result = async { work(&mut pool.acquire().await?).await }.await;
    pool.close().await;
    result
}

async fn copy_all(source: &mut Db, target: &mut Db) -> anyhow::Result<Copied> {
    let begin = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = 0; \
        SELECT seq FROM head FOR UPDATE";
    target.connection.script(begin).await?;
    let head = source.head().await?;
    if let Some(registry_identity) = target.registry_identity().await? {
        let registry = registry_identity.registry;
        ensure!(target.head().await? == head, "the database already holds the registry {registry}");
        return Ok(head.into());
    }
    let sql = "SELECT name FROM sqlite_master WHERE type = 'table' \
        AND name <> 'migrations' AND name NOT LIKE 'sqlite%'";
    for row in source.rows(sql, vec![]).await? {
        let table = row.text(0)?;
        copy_table(source, target, table).await.with_context(|| format!("in the table {table}"))?;
    }
    let copied = target.whole_chain().await?.map_err(|fault| anyhow!(fault))?;
    ensure!(copied == head, "the store changed while it was being copied");
    target.connection.script("COMMIT").await?;
    Ok(head.into())
}

/// Rows travel as JSON objects, from which PostgreSQL takes each column by name and its own type.
async fn copy_table(source: &mut Db, target: &mut Db, table: &str) -> anyhow::Result<()> {
    let mut members = Vec::new();
    let ours = source.rows("SELECT name FROM pragma_table_info($1)", params![table]).await?;
    for column in &ours {
        let name = column.text(0)?;
        members.push(format!("'{}', {}", name.replace('\'', "''"), quoted(name)));
    }
    let (table, members) = (quoted(table), members.join(", "));
    let columns = ours.iter().map(|it| it.text(0).map(quoted)).collect::<Result<Vec<_>, _>>()?;
    let columns = columns.join(", ");
    let insert = format!(
        "INSERT INTO {table} ({columns}) \
        SELECT {columns} FROM json_populate_recordset(NULL::{table}, CAST($1 AS JSON))"
    );
    // A migration may have put rows there, as it does the head.
    target.run(&format!("DELETE FROM {table}"), vec![]).await?;

    let sizes = format!(
        "SELECT rowid, octet_length(json_object({members})) FROM {table} WHERE rowid > $1 \
        ORDER BY rowid LIMIT {ROWS_PER_STATEMENT}"
    );
    let select = format!(
        "SELECT json_group_array(json_object({members})) FROM {table} \
        WHERE rowid > $1 AND rowid <= $2"
    );
    let mut after = i64::MIN;
    loop {
        let (page, mut bytes) = (source.rows(&sizes, params![after]).await?, 0);
        if page.is_empty() {
            return Ok(());
        }
        for (count, row) in (1..).zip(&page) {
            bytes += row.int(1)?;
            if bytes >= BYTES_PER_STATEMENT || count == page.len() {
                for rows in source.rows(&select, params![after, row.int(0)?]).await? {
                    target.run(&insert, params![rows.text(0)?]).await?;
                }
                (after, bytes) = (row.int(0)?, 0);
            }
        }
    }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
