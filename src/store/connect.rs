//! Connections to either database.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use sqlx::pool::PoolOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{ConnectOptions, Connection as _, PgConnection, PgPool};
use tokio::time::timeout;

use super::sql::{Connection, Db};
use super::{StoreError, Stored, sqlite};
use crate::model::secret::Secret;

/// How long a locked or unreachable database may keep a caller waiting before it is denied.
pub(super) const PATIENCE: Duration = Duration::from_secs(3);
/// How long a caller may queue for a connection while others are getting theirs.
pub(super) const LONGEST_QUEUE: Duration = Duration::from_secs(20);
const FIRST_CONNECTION: Duration = Duration::from_secs(10);

/// Whatever the server's defaults: a commit is durable, a lock is waited for as long as
/// [`PATIENCE`], and a replica that freezes inside a transaction loses its lock on the head.
const SESSION: &str = "SET default_transaction_isolation = 'read committed'; \
    SET lock_timeout = '3s'; SET idle_in_transaction_session_timeout = '10s'; \
    SELECT set_config('synchronous_commit', 'on', false) \
    WHERE current_setting('synchronous_commit') = 'off'";

/// The writer's statements all go by index. Planning one anew for each batch would take longer than
/// running it, and a plan made while a table was small must still do once it is large.
const WRITER_SESSION: &str =
    "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off";
/// A connection that has been idle for this long is tried before it is handed out.
const SUSPECT_AFTER: Duration = Duration::from_millis(100);

const VERIFIED_BY_DEFAULT: &str = "a database on another machine must show a certificate for its \
    name: add `sslrootcert=FILE` to the URL for a private authority, or `sslmode=` to choose otherwise";

#[derive(Clone, Debug)]
pub enum Location {
    Sqlite(PathBuf),
    Postgres(Secret),
}

#[derive(Clone)]
pub(super) enum Pool {
    Sqlite(Arc<sqlite::Pool>),
    Postgres(Postgres),
}

#[derive(Clone)]
pub(super) struct Postgres {
    pub pool: PgPool,
    /// Counts the connections handed out, which tells a busy database from one that is gone.
    served: Arc<AtomicU64>,
}

impl Postgres {
    async fn acquire(&self) -> Stored<Connection> {
        let mut acquiring = pin!(self.pool.acquire());
        loop {
            let before = self.served.load(Ordering::Relaxed);
            if let Ok(acquired) = timeout(PATIENCE, &mut acquiring).await {
                let connection = Connection::Postgres(acquired?);
                self.served.fetch_add(1, Ordering::Relaxed);
                return Ok(connection);
            }
            if self.served.load(Ordering::Relaxed) == before {
                return Err(StoreError::no_connection());
            }
        }
    }
}

impl Pool {
    pub async fn open(location: &Location) -> Stored<Self> {
        Ok(match location {
            Location::Sqlite(file) => Self::Sqlite(sqlite::Pool::open(file).await?),
            Location::Postgres(url) => Self::Postgres(open_postgres(url).await?),
        })
    }

    pub async fn acquire(&self) -> Stored<Db> {
        Ok(Db::new(match self {
            Self::Sqlite(pool) => Connection::Sqlite(pool.acquire().await?),
            Self::Postgres(postgres) => postgres.acquire().await?,
        }))
    }

    pub async fn close(&self) {
        match self {
            Self::Sqlite(pool) => pool.close().await,
            Self::Postgres(postgres) => postgres.pool.close().await,
        }
    }
}

impl Db {
    /// Sets a connection up for the writer. It never goes back to the pool.
    pub(super) async fn keep_for_writer(&mut self) -> Stored<()> {
        if self.connection.is_postgres() {
            self.connection.discard();
            self.connection.run_together(WRITER_SESSION).await?;
        }
        Ok(())
    }
}

/// `None` if it is no PostgreSQL URL. The parser's own message could quote the password.
pub fn postgres_options(url: &Secret) -> Option<PgConnectOptions> {
    let options = url.expose().parse::<PgConnectOptions>().ok()?;
    // PgBouncer refuses this start-up parameter, and PostgreSQL's own default is exact.
    let options = options.extra_float_digits(None);
    let mut options = options.statement_cache_capacity(256).disable_statement_logging();
    if is_remote(&options) && !names_ssl_mode(url) {
        options = options.ssl_mode(PgSslMode::VerifyFull);
    }
    if options.get_application_name().is_none() {
        options = options.application_name("sayso");
    }
    Some(options)
}

async fn open_postgres(url: &Secret) -> Stored<Postgres> {
    let options = postgres_options(url)
        .ok_or_else(|| StoreError("`database` is not a PostgreSQL URL".into()))?;
    // A pool keeps trying, and then says only that its time is up. This names the cause.
    let place = format!("{}:{}", options.get_host(), options.get_port());
    match timeout(FIRST_CONNECTION, PgConnection::connect_with(&options)).await {
        Ok(Ok(connection)) => drop(connection.close().await),
        Ok(Err(error @ (sqlx::Error::Tls(_) | sqlx::Error::Io(_))))
            if is_remote(&options) && !names_ssl_mode(url) =>
        {
            return Err(StoreError(format!("{place}: {error}; {VERIFIED_BY_DEFAULT}")));
        }
        Ok(Err(error)) => return Err(StoreError(format!("{place}: {error}"))),
        Err(_) => return Err(StoreError(format!("{place} does not answer"))),
    }
    let pool =
        PoolOptions::<sqlx::Postgres>::new().max_connections(10).acquire_timeout(LONGEST_QUEUE);
    let pool = pool.after_connect(|connection, _| {
        Box::pin(async move { sqlx::Executor::execute(connection, SESSION).await.map(drop) })
    });
    let pool = pool.test_before_acquire(false).before_acquire(|connection, about| {
        Box::pin(
            async move { Ok(about.idle_for < SUSPECT_AFTER || connection.ping().await.is_ok()) },
        )
    });
    Ok(Postgres { pool: pool.connect_lazy_with(options), served: Arc::default() })
}

fn is_remote(options: &PgConnectOptions) -> bool {
    let host = options.get_host();
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    options.get_socket().is_none()
        && !host.starts_with('/')
        && !host.eq_ignore_ascii_case("localhost")
        && !address.is_ok_and(|address| address.is_loopback())
}

fn names_ssl_mode(url: &Secret) -> bool {
    let names_it =
        |url: url::Url| url.query_pairs().any(|(key, _)| key == "sslmode" || key == "ssl-mode");
    url.expose().parse().is_ok_and(names_it)
}
