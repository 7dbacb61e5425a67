//! The server: its home and configuration, its routes, starting and stopping.

mod api;

pub mod config;
mod connections;
mod door;
pub mod home;
mod keeper;
mod listener;
mod maintenance;
mod reach;
pub(crate) mod relocate;
mod services;
mod stall;
mod status;
mod throttle;
mod tls;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use url::Url;

use self::config::Config;
use self::connections::ConnectionLimiter;
use self::door::{Entrance, McpDoor};
use self::home::Lock;
pub use self::home::{Initialized, init, is_home};
use self::listener::Listener;
use self::services::{Services, Setup};
use self::throttle::Throttle;
use self::tls::Tls;
use crate::alerts;
use crate::authority::HeadFile;
use crate::identity::sso::Sso;
use crate::mcp::endpoint::Endpoint;
use crate::model::source::FileError;
use crate::model::text::Text;
use crate::model::time::Clock;
use crate::net::write_private;

/// How long replies may take to leave once the calls behind them have ended.
const LAST_REPLIES: Duration = Duration::from_secs(5);

/// What the routes share.
struct App {
    home: PathBuf,
    /// As it was at start-up.
    config: Config,
    services: Arc<Services>,
    reloading: Mutex<()>,
    tls: Option<Arc<Tls>>,
    throttle: Throttle,
    /// Cancelled when the server begins to stop.
    stopping: CancellationToken,
    /// Connections, and the actions that they began.
    tasks: TaskTracker,
}

impl App {
    /// Applies the providers and the certificate of `sayso.toml`, but only if all of the file is right.
    async fn reload(&self) -> Result<(), FileError> {
        let _alone = self.reloading.lock().await;
        let mut config = Config::load(&self.home)?;
        config.limits = self.config.limits;
        let providers = config.providers()?;
        if let Some((tls, credentials)) = self.tls.as_ref().zip(config.tls()?)
            && let Err(error) = tls.renew(credentials)
        {
            tracing::error!(
                "the certificate was not reloaded, so the old one stays in use: {error:#}"
            );
        }
        self.services.providers.configure(providers).await;
        for key in config.needs_restart(&self.config) {
            tracing::warn!("`{key}` has changed in sayso.toml, and takes effect at the next start");
        }
        Ok(())
    }
}

/// A server that is listening. Dropping it drops every connection.
pub struct Running {
    app: Arc<App>,
    url: Url,
    connections: DropGuard,
    _lock: Option<Lock>,
}

/// Returns once the server listens. Providers start behind it; `/readyz` says when.
pub async fn start(home: &Path, clock: Arc<dyn Clock>) -> anyhow::Result<Running> {
    open(home, clock, false).await
}

/// As [`start`], on the operator's word that the store is an older copy of itself.
pub async fn start_restored(home: &Path, clock: Arc<dyn Clock>) -> anyhow::Result<Running> {
    open(home, clock, true).await
}

async fn open(home: &Path, clock: Arc<dyn Clock>, restored: bool) -> anyhow::Result<Running> {
    let home = std::path::absolute(home)?;
    ensure!(is_home(&home), "{} is not a server's home; run `sayso init`", home.display());
    let config = Config::load(&home)?;
    let providers = config.providers()?;
    let receivers = config.receivers()?;
    let credentials = config.tls()?;
    let key = home::read_key(&home)?.public();
    let lock = Lock::take(&home, &config.database)?;
    let limiter = ConnectionLimiter::new(config.limits.connections)
        .context("cannot raise the limit of open files")?;
    let socket = TcpListener::bind(config.listen).await.with_context(|| {
        format!(
            "cannot listen on {}, which is set by `listen` in {}",
            config.listen,
            home::CONFIG_FILE
        )
    })?;
    let address = socket.local_addr()?;
    let url = home::local_url(address, config.has_tls())?;
    let sso = config.sso(&url)?;
    let metadata = sso.as_ref().and_then(Sso::resource_metadata);
    let tls = credentials.map(|it| Tls::start(it, home.join(home::CERTIFICATE_FILE)).map(Arc::new));
    let tls = tls.transpose()?;

    let store = home::open_store(&config.database, clock).await?;

    let head_file = home.join(home::HEAD_FILE);
    let head_file = HeadFile::open(&head_file)
        .with_context(|| format!("cannot open {}", head_file.display()))?;
    let services = Services::open(Setup {
        head_file,
        store,
        key,
        home: home.clone(),
        environment: config.environment.clone(),
        timezone: config.timezone,
        limits: config.limits,
        replica: replica_name(address),
        sso,
    })
    .await?;
    services.restore_guard.check_for_restore_at_start(restored).await?;
    write_private(&home.join(home::URL_FILE), &format!("{url}\n"))?;
    services.providers.configure(providers).await;
    if !services.store.is_shared() {
        services.recovery.after_restart().await?;
    }
    let door = Arc::new(McpDoor::new(services.clone(), config.hold_for));
    maintenance::start(&services, &door, config.retention);

    let closed = CancellationToken::new();
    let stopping = closed.child_token();
    let tasks = TaskTracker::new();
    alerts::start(&services.store, &services.instance, receivers, &stopping, &tasks);
    let endpoint = Endpoint::new(door, config.limits, stopping.clone());
    let agents = Arc::new(Entrance { endpoint, allowed: config.allowed.clone(), metadata });
    let reloading = Mutex::default();
    let throttle = Throttle::new(config.limits.failed_logins_per_minute);
    let app = Arc::new(App { home, config, services, reloading, tls, throttle, stopping, tasks });
    let listener = Listener {
        agents,
        router: api::router(&app),
        limiter,
        tls: app.tls.clone(),
        stopping: app.stopping.clone(),
        closed: closed.clone(),
        tasks: app.tasks.clone(),
    };
    app.tasks.spawn(listener.serve(socket));
    Ok(Running { app, url, connections: closed.drop_guard(), _lock: lock })
}

impl Running {
    pub fn url(&self) -> Url {
        self.url.clone()
    }

    /// Rereads the providers of `sayso.toml`. After an error, what was in force still is.
    pub async fn reload(&self) -> Result<(), FileError> {
        self.app.reload().await
    }

    /// Takes no new requests, lets running calls finish and answer, then ends the providers.
    pub async fn stop(self) {
        let app = &self.app;
        app.stopping.cancel();
        app.services.drain().await;
        app.tasks.close();
        let _ = tokio::time::timeout(LAST_REPLIES, app.tasks.wait()).await;
        drop(self.connections);
        app.services.close().await;
    }
}

fn replica_name(address: SocketAddr) -> Text {
    #[cfg(unix)]
    let host = nix::unistd::gethostname().ok();
    #[cfg(not(unix))]
    let host = std::env::var_os("COMPUTERNAME");
    format!("{}:{}", host.unwrap_or_default().to_string_lossy(), address.port()).into()
}
