//! One way to run a statement on either database. Values travel only as parameters.

use std::fmt::Write;
use std::time::Duration;

use futures_util::future::BoxFuture;
use rusqlite::types::Value;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::pool::PoolConnection;
use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, Postgres, Row as _};
use tokio::time::timeout;

use super::facts::Known;
use super::staged::Staging;
use super::{StoreError, Stored, sqlite};
use crate::model::json;
use crate::model::time::Timestamp;

/// How long PostgreSQL may be silent. A broken network would otherwise keep a caller for minutes.
const SILENCE: Duration = Duration::from_secs(15);

/// PostgreSQL needs to know the type even of a null.
#[derive(Clone, Debug)]
pub(super) enum Param {
    Text(Option<String>),
    Int(Option<i64>),
    /// Arrays are for PostgreSQL alone.
    Texts(Vec<Option<String>>),
    Ints(Vec<Option<i64>>),
}

impl Param {
    /// A column of values, all of one type, as an array.
    pub fn array(column: impl Iterator<Item = Self>) -> Self {
        let (mut texts, mut ints) = (vec![], vec![]);
        for value in column {
            match value {
                Self::Text(text) => texts.push(text),
                Self::Int(int) => ints.push(int),
                Self::Texts(_) | Self::Ints(_) => {}
            }
        }
        if ints.is_empty() { Self::Texts(texts) } else { Self::Ints(ints) }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Text(Some(text)) => text.len(),
            _ => size_of::<i64>(),
        }
    }
}

macro_rules! params {
    ($($value:expr),* $(,)?) => { vec![$($crate::store::sql::Param::from($value)),*] };
}

impl<T: ToString + ?Sized> From<&T> for Param {
    fn from(value: &T) -> Self {
        value.to_string().into()
    }
}

impl<T: ToString + ?Sized> From<Option<&T>> for Param {
    fn from(value: Option<&T>) -> Self {
        value.map_or(Self::Text(None), Self::from)
    }
}

impl From<String> for Param {
    /// PostgreSQL cannot store a NUL, and its refusal would fail a whole batch.
    fn from(text: String) -> Self {
        Self::Text(Some(if text.contains('\0') { text.replace('\0', "\u{fffd}") } else { text }))
    }
}

impl From<i64> for Param {
    fn from(value: i64) -> Self {
        Self::Int(Some(value))
    }
}

impl From<Timestamp> for Param {
    fn from(at: Timestamp) -> Self {
        Self::Int(Some(at.millis()))
    }
}

impl From<Option<Timestamp>> for Param {
    fn from(at: Option<Timestamp>) -> Self {
        Self::Int(at.map(Timestamp::millis))
    }
}

pub(super) fn body(record: &impl Serialize) -> Param {
    json::to_string(record).into()
}

/// `$first, $first+1, …` for `count` parameters.
pub(super) fn placeholders(first: usize, count: usize) -> String {
    let mut list = String::new();
    for number in first..first + count {
        let _ = write!(list, "{}${number}", if number == first { "" } else { ", " });
    }
    list
}

pub(super) enum Row {
    Sqlite(sqlite::Row),
    Postgres(PgRow),
}

impl Row {
    pub fn text(&self, column: usize) -> Stored<&str> {
        match self {
            Self::Sqlite(row) => match row.get(column) {
                Some(Value::Text(text)) => Ok(text),
                _ => Err(unreadable(format!("column {column} is not text"))),
            },
            Self::Postgres(row) => Ok(row.try_get(column)?),
        }
    }

    pub fn int(&self, column: usize) -> Stored<i64> {
        match self {
            Self::Sqlite(row) => match row.get(column) {
                Some(Value::Integer(int)) => Ok(*int),
                _ => Err(unreadable(format!("column {column} is not an integer"))),
            },
            Self::Postgres(row) => Ok(row.try_get(column)?),
        }
    }

    pub fn json<T: DeserializeOwned>(&self, column: usize) -> Stored<T> {
        serde_json::from_slice(self.text(column)?.as_bytes()).map_err(unreadable)
    }

    pub fn parse<T: std::str::FromStr<Err = String>>(&self, column: usize) -> Stored<T> {
        self.text(column)?.parse().map_err(unreadable)
    }
}

fn unreadable(cause: impl std::fmt::Display) -> StoreError {
    StoreError(format!("a stored record cannot be read: {cause}"))
}

pub(super) enum Connection {
    Sqlite(sqlite::Connection),
    Postgres(PoolConnection<Postgres>),
}

impl Connection {
    /// Boxed, so that the drivers' large futures are not copied into every caller's.
    pub fn run<'a>(
        &'a mut self,
        sql: &'a str,
        params: Vec<Param>,
    ) -> BoxFuture<'a, Stored<Vec<Row>>> {
        match self {
            Self::Sqlite(db) => Box::pin(async move {
                Ok(db.run(sql, params).await?.into_iter().map(Row::Sqlite).collect())
            }),
            Self::Postgres(db) => Box::pin(async move {
                let query = params.into_iter().fold(
                    sqlx::query(AssertSqlSafe(sql)),
                    |query, it| match it {
                        Param::Text(text) => query.bind(text),
                        Param::Int(int) => query.bind(int),
                        Param::Texts(texts) => query.bind(texts),
                        Param::Ints(ints) => query.bind(ints),
                    },
                );
                let answer = timeout(SILENCE, query.fetch_all(&mut **db)).await;
                postgres_rows(db, answer.ok())
            }),
        }
    }

    /// Runs statements that take no parameters, for their rows. PostgreSQL takes several, in one
    /// round trip.
    pub async fn run_together(&mut self, sql: &'static str) -> Stored<Vec<Row>> {
        let Self::Postgres(db) = self else { return self.run(sql, vec![]).await };
        let answer = timeout(SILENCE, sqlx::raw_sql(sql).fetch_all(&mut **db)).await;
        postgres_rows(db, answer.ok())
    }

    /// Runs several statements that take no parameters, however long they take.
    pub async fn script(&mut self, sql: &str) -> Stored<()> {
        match self {
            Self::Sqlite(db) => db.script(sql).await,
            Self::Postgres(db) => {
                sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut **db).await?;
                Ok(())
            }
        }
    }

    pub async fn commit(&mut self) -> Stored<()> {
        match self {
            Self::Sqlite(db) => db.commit().await,
            Self::Postgres(_) => self.run("COMMIT", vec![]).await.map(drop),
        }
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self, Self::Postgres(_))
    }

    /// Keeps it out of the pool: closing rolls back whatever it had begun.
    pub fn discard(&mut self) {
        match self {
            Self::Sqlite(db) => db.discard(),
            Self::Postgres(db) => db.close_on_drop(),
        }
    }
}

fn postgres_rows(
    db: &mut PoolConnection<Postgres>,
    answer: Option<sqlx::Result<Vec<PgRow>>>,
) -> Stored<Vec<Row>> {
    let Some(rows) = answer else {
        db.close_on_drop();
        return Err(StoreError(format!("PostgreSQL did not answer within {SILENCE:?}")));
    };
    Ok(rows?.into_iter().map(Row::Postgres).collect())
}

/// A connection to read from. Inside a transaction it sees that transaction's writes.
pub struct Db {
    pub(super) connection: Connection,
    /// Present while the writer has a transaction open on it.
    pub(super) staging: Option<Staging>,
}

impl Db {
    pub(super) fn new(connection: Connection) -> Self {
        Self { connection, staging: None }
    }

    /// What the writer has fetched ahead for the transactions of its batch.
    pub(super) fn known(&self) -> Option<&Known> {
        self.staging.as_ref().map(|staging| &staging.known)
    }

    pub(super) fn rows<'a>(
        &'a mut self,
        sql: &'a str,
        params: Vec<Param>,
    ) -> BoxFuture<'a, Stored<Vec<Row>>> {
        match &mut self.staging {
            Some(staging) => Box::pin(staging.run(&mut self.connection, sql, params)),
            None => self.connection.run(sql, params),
        }
    }

    pub(super) async fn run(&mut self, sql: &str, params: Vec<Param>) -> Stored<()> {
        self.rows(sql, params).await.map(drop)
    }

    /// The records in the first column.
    pub(super) async fn all<T: DeserializeOwned>(
        &mut self,
        sql: &str,
        params: Vec<Param>,
    ) -> Stored<Vec<T>> {
        self.rows(sql, params).await?.iter().map(|row| row.json(0)).collect()
    }

    pub(super) async fn one<T: DeserializeOwned>(
        &mut self,
        sql: &str,
        params: Vec<Param>,
    ) -> Stored<Option<T>> {
        self.rows(sql, params).await?.first().map(|row| row.json(0)).transpose()
    }

    /// The number in the first column of the first row, or zero if there is no row.
    pub(super) async fn count(&mut self, sql: &str, params: Vec<Param>) -> Stored<u64> {
        let rows = self.rows(sql, params).await?;
        Ok(rows.first().map_or(Ok(0), |row| row.int(0))?.unsigned_abs())
    }
}
