//! Connections to a SQLite file.
//!
//! Handing a statement to another thread costs more than most statements do. So a connection that
//! holds the write lock runs its statements where it is, since they wait for nobody. All that can
//! wait, for a lock, a sync or a long read, runs on a thread that may block.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::types::{ToSqlOutput, Value, ValueRef};
use rusqlite::{ToSql, params_from_iter};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::bulk::Found;
use super::connect::{LONGEST_QUEUE, PATIENCE};
use super::sql::{self, Param};
use super::{StoreError, Stored};

const CONNECTIONS: u32 = 5;
const CACHED_STATEMENTS: usize = 128;
/// Each commit is synced. What is erased is overwritten, not just unlinked.
const SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; \
    PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY";

pub(super) type Row = Vec<Value>;

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self(error.to_string())
    }
}

impl ToSql for Param {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Self::Text(text) => text.as_deref().into(),
            Self::Int(int) => int.map_or(ValueRef::Null, ValueRef::Integer),
            Self::Texts(_) | Self::Ints(_) => return Err(rusqlite::Error::InvalidQuery),
        }))
    }
}

pub(super) struct Pool {
    file: PathBuf,
    idle: Mutex<Vec<rusqlite::Connection>>,
    places: Arc<Semaphore>,
}

impl Pool {
    pub async fn open(file: &Path) -> Stored<Arc<Self>> {
        // SQLite would read a name that starts with `file:` as a URI.
        let file = std::path::absolute(file).map_err(|error| StoreError(error.to_string()))?;
        let places = Arc::new(Semaphore::new(CONNECTIONS as usize));
        let pool = Arc::new(Self { file, idle: Mutex::default(), places });
        pool.acquire().await.map(|_| pool)
    }

    pub async fn acquire(self: &Arc<Self>) -> Stored<Connection> {
        let place = timeout(LONGEST_QUEUE, self.places.clone().acquire_owned()).await;
        let place = place.map_err(|_| StoreError::no_connection())?;
        let place = place.map_err(|_| StoreError::closed())?;
        let idle = lock(&self.idle).pop();
        let open = match idle {
            Some(open) => open,
            None => {
                let file = self.file.clone();
                aside(move || connect(&file)).await?
            }
        };
        let loan = Loan { open: Some(open), pool: self.clone(), is_reusable: true, _place: place };
        Ok(Connection { loan: Arc::new(Mutex::new(loan)), runs_here: false })
    }

    /// Waits for the connections that are in use. Closing the last moves the log into the file.
    pub async fn close(&self) {
        let _all = self.places.acquire_many(CONNECTIONS).await;
        self.places.close();
        let idle = std::mem::take(&mut *lock(&self.idle));
        let _ = spawn_blocking(move || drop(idle)).await;
    }
}

fn connect(file: &Path) -> Stored<rusqlite::Connection> {
    let open = rusqlite::Connection::open(file)?;
    open.busy_timeout(PATIENCE)?;
    open.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    // Without this, SQLite prepares a statement on a partial index anew for each value that is bound.
    open.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    open.execute_batch(SETTINGS)?;
    Ok(open)
}

/// It goes back to the pool when neither its borrower nor a statement that they abandoned has it.
struct Loan {
    open: Option<rusqlite::Connection>,
    pool: Arc<Pool>,
    is_reusable: bool,
    _place: OwnedSemaphorePermit,
}

impl Loan {
    fn with<T>(&self, work: impl FnOnce(&rusqlite::Connection) -> Stored<T>) -> Stored<T> {
        work(self.open.as_ref().ok_or_else(StoreError::closed)?)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let reusable = self.open.take().filter(|open| self.is_reusable && open.is_autocommit());
        lock(&self.pool.idle).extend(reusable);
    }
}

pub(super) struct Connection {
    loan: Arc<Mutex<Loan>>,
    runs_here: bool,
}

impl Connection {
    /// Takes the write lock. It is nearly always free.
    pub async fn begin(&mut self) -> Stored<()> {
        let at_once = lock(&self.loan).with(|open| {
            open.busy_timeout(Duration::ZERO)?;
            let begun = query(open, "BEGIN IMMEDIATE", &[]);
            open.busy_timeout(PATIENCE)?;
            Ok(begun.is_ok())
        })?;
        if !at_once {
            self.script("BEGIN IMMEDIATE").await?;
        }
        self.runs_here = true;
        Ok(())
    }

    /// Runs its next statements where it is, if they are sure to be short.
    pub fn stay_here(&mut self, are_short: bool) {
        self.runs_here |= are_short;
    }

    /// Runs the rest of the transaction on a thread that may block.
    pub fn step_aside(&mut self) {
        self.runs_here = false;
    }

    pub async fn commit(&mut self) -> Stored<()> {
        self.step_aside();
        self.run("COMMIT", vec![]).await.map(drop)
    }

    pub async fn run(&mut self, sql: &str, params: Vec<Param>) -> Stored<Vec<Row>> {
        // SQLite would number `$2` and `$1` in the order in which they appear.
        let sql = sql.replace('$', "?");
        self.work(move |open| query(open, &sql, &params)).await
    }

    /// Runs each statement once for each of its rows of parameters.
    pub async fn run_each(
        &mut self,
        statements: Vec<(String, Vec<Vec<Param>>)>,
    ) -> Stored<Vec<Found>> {
        self.work(move |open| {
            let mut found = vec![];
            for (statement, (sql, each)) in statements.into_iter().enumerate() {
                let mut prepared = open.prepare_cached(&sql.replace('$', "?"))?;
                for (asked, params) in each.iter().enumerate() {
                    let rows = rows_of(&mut prepared, params)?.into_iter().map(sql::Row::Sqlite);
                    found.extend(rows.map(|row| Found { statement, asked, row }));
                }
            }
            Ok(found)
        })
        .await
    }

    pub async fn script(&mut self, sql: &str) -> Stored<()> {
        let sql = sql.to_owned();
        self.work(move |open| Ok(open.execute_batch(&sql)?)).await
    }

    pub fn discard(&mut self) {
        lock(&self.loan).is_reusable = false;
    }

    async fn work<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&rusqlite::Connection) -> Stored<T> + Send + 'static,
    ) -> Stored<T> {
        if self.runs_here {
            return lock(&self.loan).with(work);
        }
        let loan = self.loan.clone();
        aside(move || lock(&loan).with(work)).await
    }
}

fn query(open: &rusqlite::Connection, sql: &str, params: &[Param]) -> Stored<Vec<Row>> {
    rows_of(&mut *open.prepare_cached(sql)?, params)
}

fn rows_of(statement: &mut rusqlite::Statement<'_>, params: &[Param]) -> Stored<Vec<Row>> {
    let rows = statement.query_map(params_from_iter(params), |row| {
        (0..row.as_ref().column_count()).map(|column| row.get(column)).collect()
    })?;
    Ok(rows.collect::<Result<_, _>>()?)
}

async fn aside<T: Send + 'static>(work: impl FnOnce() -> Stored<T> + Send + 'static) -> Stored<T> {
    spawn_blocking(work).await.map_err(|_| StoreError::closed())?
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
