//! Brings a database's schema up to this build's.

#[path = "migrations/fold_keys.rs"]
mod fold_keys;

use super::sql::Db;
use super::{StoreError, Stored};

/// Version N is the first N of these. A released one never changes.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/001_initial.sql"),
    include_str!("migrations/002_doubts.sql"),
    include_str!("migrations/003_counters.sql"),
];

pub(super) const VERSION: u64 = MIGRATIONS.len() as u64;

pub(super) async fn run(db: &mut Db) -> Stored<()> {
    let result = migrate(db).await;
    if result.is_err() {
        db.connection.discard();
    }
    result
}

pub(super) fn check_known(version: u64) -> Stored<()> {
    if version > VERSION {
        return Err(StoreError(format!(
            "its schema is version {version} and this build knows only {VERSION}; run a newer sayso"
        )));
    }
    Ok(())
}

/// Zero for a database that Sayso has never used.
pub(super) async fn version_of(db: &mut Db) -> Stored<u64> {
    let exists = if db.connection.is_postgres() {
        "SELECT COUNT(to_regclass('migrations'))"
    } else {
        "SELECT COUNT(*) FROM sqlite_master WHERE name = 'migrations'"
    };
    match db.count(exists, vec![]).await? {
        0 => Ok(0),
        _ => db.count("SELECT COUNT(*) FROM migrations", vec![]).await,
    }
}

async fn migrate(db: &mut Db) -> Stored<()> {
    let postgres = db.connection.is_postgres();
    if postgres {
        check_encoding(db).await?;
    }
    // Replicas that start together queue here, and the later ones find nothing left to do.
    let begin = if postgres {
        "BEGIN; SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(7340)"
    } else {
        "BEGIN IMMEDIATE"
    };
    db.connection.script(begin).await?;
    db.connection
        .script("CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)")
        .await?;
    let found = db.count("SELECT COUNT(*) FROM migrations", vec![]).await?;
    check_known(found)?;
    if postgres && (1..VERSION).contains(&found) {
        // Older replicas finish their writes first, and meet the new version at their next.
        db.connection.script("LOCK TABLE head").await?;
    }
    for (version, sql) in (1_i64..).zip(MIGRATIONS).skip(found as usize) {
        let sql = if postgres {
            // Ids sort by time only if text sorts by its bytes, as it does in SQLite.
            sql.replace(" TEXT", " TEXT COLLATE \"C\"")
        } else {
            // Only under this name is a number the row's own key, with no index beside it.
            sql.replace(" BIGINT", " INTEGER")
        };
        db.connection.script(&sql).await?;
        if version == 2 {
            fold_keys::run(db).await?;
        }
        db.run("INSERT INTO migrations VALUES ($1)", params![version]).await?;
    }
    db.connection.script("COMMIT").await
}

/// In another encoding, one character in one agent's arguments could fail everybody's batch.
async fn check_encoding(db: &mut Db) -> Stored<()> {
    let rows = db.rows("SELECT current_setting('server_encoding')", vec![]).await?;
    match rows.first().map(|row| row.text(0)).transpose()? {
        Some("UTF8") | None => Ok(()),
        Some(other) => {
            Err(StoreError(format!("its encoding is {other}; create it with ENCODING 'UTF8'")))
        }
    }
}
