//! The one place that chooses a test's store.
//!
//! With `SAYSO_TEST_POSTGRES` set to the URL of a throwaway server, each site gets a database there.

use std::path::{Path, PathBuf};

use sayso::model::digest::Digest;
use sayso::model::secret::{Secret, random_bytes};
use sayso::store::Location;
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use url::Url;

#[derive(Clone)]
pub enum Database {
    Sqlite(PathBuf),
    Postgres(Url),
}

impl Database {
    /// An empty store of the kind that this run tests.
    pub async fn fresh(home: &Path) -> Self {
        match std::env::var("SAYSO_TEST_POSTGRES") {
            Ok(server) => Self::postgres(&server).await,
            Err(_) => Self::sqlite(home),
        }
    }

    /// A new database on the server at this URL.
    pub async fn postgres(server: &str) -> Self {
        let mut url: Url = server.parse().unwrap();
        let name = format!("test_{}", hex::encode(random_bytes::<8>()));
        Self::Postgres(url.clone()).query(&format!("CREATE DATABASE {name}")).await;
        url.set_path(&name);
        Self::Postgres(url)
    }

    pub fn sqlite(home: &Path) -> Self {
        Self::Sqlite(home.join("sayso.db"))
    }

    /// Its line in `sayso.toml`.
    pub fn setting(&self) -> String {
        match self {
            Self::Sqlite(_) => String::new(),
            Self::Postgres(url) => format!("database = \"{url}\"\n"),
        }
    }

    pub fn location(&self) -> Location {
        match self {
            Self::Sqlite(file) => Location::Sqlite(file.clone()),
            Self::Postgres(url) => Location::Postgres(Secret::new(url.to_string())),
        }
    }

    /// Runs SQL behind the server's back, and gives each row's first column, which must be text.
    pub async fn query(&self, sql: &str) -> Vec<String> {
        let sql = sql.to_owned();
        match self {
            Self::Sqlite(file) => {
                on_sqlite(file, move |connection| {
                    let mut statement = connection.prepare(&sql)?;
                    statement.query_map([], |row| row.get(0))?.collect()
                })
                .await
            }
            Self::Postgres(url) => {
                let options: sqlx::postgres::PgConnectOptions = url.as_str().parse().unwrap();
                let mut connection =
                    PgConnection::connect_with(&options.extra_float_digits(None)).await.unwrap();
                sqlx::query_scalar(AssertSqlSafe(sql)).fetch_all(&mut connection).await.unwrap()
            }
        }
    }

    /// Runs a dump that `pg_dump --inserts` wrote.
    pub async fn load(&self, dump: &str) {
        let Self::Postgres(url) = self else { panic!("a dump is for PostgreSQL") };
        let mut connection = PgConnection::connect(url.as_str()).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(dump.to_owned())).execute(&mut connection).await.unwrap();
    }

    /// Takes the writers' lock, as another program might, until the answer is dropped.
    pub async fn lock(&self) -> Box<dyn Send> {
        match self {
            Self::Sqlite(file) => {
                let begun =
                    |it: rusqlite::Connection| it.execute("BEGIN IMMEDIATE", []).map(|_| it);
                Box::new(on_sqlite(file, begun).await)
            }
            Self::Postgres(url) => {
                let mut connection = PgConnection::connect(url.as_str()).await.unwrap();
                let lock = sqlx::raw_sql("BEGIN; SELECT seq FROM head FOR UPDATE");
                lock.execute(&mut connection).await.unwrap();
                Box::new(connection)
            }
        }
    }

    /// The ledger's records, having checked that each names the line before it.
    pub async fn unbroken_ledger(&self) -> Vec<Value> {
        let (mut records, mut before) = (Vec::new(), Digest::ZERO);
        for (seq, line) in (1_i64..).zip(self.ledger().await) {
            let record: Value = serde_json::from_str(&line).unwrap();
            assert_eq!((&record["seq"], &record["prev"]), (&json!(seq), &json!(before)));
            before = Digest::of_bytes(line.as_bytes());
            records.push(record);
        }
        records
    }

    /// The ledger's lines as they are stored, oldest first.
    pub async fn ledger(&self) -> Vec<String> {
        self.query("SELECT line FROM ledger ORDER BY seq").await
    }
}

/// On a thread of its own, since the server that it may wait for can be on the test's.
async fn on_sqlite<T: Send + 'static>(
    file: &Path,
    work: impl FnOnce(rusqlite::Connection) -> rusqlite::Result<T> + Send + 'static,
) -> T {
    let connection = rusqlite::Connection::open(file).unwrap();
    connection.busy_timeout(super::PATIENCE).unwrap();
    tokio::task::spawn_blocking(|| work(connection)).await.unwrap().unwrap()
}
