//! The files of a server's home, and making one.

use std::fs::{File, OpenOptions, TryLockError};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use url::Url;

use super::config::Config;
use crate::api::{About, Session};
use crate::authority::put_in_force;
use crate::identity::enrol_founder;
use crate::ledger::{Actor, Event};
use crate::model::ids::{RegistryId, UserName};
use crate::model::secret::Secret;
use crate::model::server_key::ServerKey;
use crate::model::signature::PublicKey;
use crate::model::time::Clock;
use crate::net::write_private;
use crate::policy::cedar::DEFAULT_POLICY;
use crate::store::{Location, RegistryIdentity, Store};

pub const CONFIG_FILE: &str = "sayso.toml";
pub const DATABASE_FILE: &str = "sayso.db";
pub const KEY_FILE: &str = "server.key";
/// The key that is to replace it.
pub const NEXT_KEY_FILE: &str = "server.key.next";
pub const URL_FILE: &str = "server.url";
pub const CERTIFICATE_FILE: &str = "server.crt";
pub const HEAD_FILE: &str = "server.head";
const LOCK_FILE: &str = "server.lock";

pub const FIRST_CONFIG: &str = include_str!("../../assets/sayso.toml");

pub fn is_home(home: &Path) -> bool {
    home.join(KEY_FILE).is_file()
}

pub struct Initialized {
    pub about: About,
    /// Where the server will listen.
    pub url: Url,
    pub session: Session,
}

/// Makes a registry whose one user has every role. It finishes an attempt that was cut short.
pub async fn init(
    home: &Path,
    user: UserName,
    user_key: PublicKey,
    clock: Arc<dyn Clock>,
) -> anyhow::Result<Initialized> {
    let home = &std::path::absolute(home)?;
    if !home.join(CONFIG_FILE).exists() {
        write_private(&home.join(CONFIG_FILE), FIRST_CONFIG)?;
    }
    let config = Config::load(home)?;
    let _lock = Lock::take(home, &config.database)?;
    let store = open_store(&config.database, clock).await?;
    let founded = found(home, &config, &store, user, user_key).await;
    store.close().await;
    founded
}

async fn found(
    home: &Path,
    config: &Config,
    store: &Store,
    user: UserName,
    user_key: PublicKey,
) -> anyhow::Result<Initialized> {
    if let Some(registry_identity) = store.read().await?.registry_identity().await? {
        bail!(
            "{} already has the registry {}; nothing was changed",
            home.display(),
            registry_identity.registry
        );
    }
    if !is_home(home) {
        write_private(&home.join(KEY_FILE), ServerKey::generate().to_openssh()?.expose())?;
    }
    let key = read_key(home)?.public();
    let mut tx = store.begin().await?;
    ensure!(tx.registry_identity().await?.is_none(), "the database already holds a registry");
    let registry = RegistryId::generate(tx.now());
    let identity = RegistryIdentity {
        registry: registry.clone(),
        key: key.clone(),
        salt: Secret::generate("salt"),
        successions: vec![],
    };
    tx.put_registry_identity(&identity).await?;
    tx.record(
        Actor::Sayso,
        &registry,
        Event::RegistryCreated { registry: registry.clone(), key: key.clone() },
    );
    put_in_force(&mut tx, None, DEFAULT_POLICY).await?;
    let session = enrol_founder(&mut tx, user, user_key).await?;
    tx.commit().await?;
    let about = About {
        registry,
        key,
        environment: config.environment.clone(),
        version: env!("CARGO_PKG_VERSION").into(),
    };
    Ok(Initialized { about, url: local_url(config.listen, config.has_tls())?, session })
}

pub fn read_key(home: &Path) -> anyhow::Result<ServerKey> {
    read_key_in(&home.join(KEY_FILE))
}

pub fn read_key_in(file: &Path) -> anyhow::Result<ServerKey> {
    let failed = || format!("cannot read the server's key {}", file.display());
    ServerKey::from_openssh(std::fs::read(file).with_context(failed)?).with_context(failed)
}

pub async fn open_store(location: &Location, clock: Arc<dyn Clock>) -> anyhow::Result<Store> {
    if let Location::Sqlite(file) = location
        && !file.exists()
    {
        // SQLite would let everybody read it. Its other files take this one's mode.
        write_private(file, "")?;
    }
    Store::open(location, clock).await.with_context(|| match location {
        Location::Sqlite(file) => format!("cannot open {}", file.display()),
        Location::Postgres(_) => "cannot open the PostgreSQL database".to_owned(),
    })
}

/// How this machine reaches a server that listens on `address`.
pub fn local_url(mut address: SocketAddr, tls: bool) -> anyhow::Result<Url> {
    match address {
        _ if !address.ip().is_unspecified() => {}
        SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    let scheme = if tls { "https" } else { "http" };
    Ok(format!("{scheme}://{address}").parse()?)
}

/// Keeps a second server off a SQLite home, where starting ends every lease. The system releases
/// it however the process ends.
pub struct Lock(File);

impl Lock {
    pub fn take(home: &Path, database: &Location) -> anyhow::Result<Option<Self>> {
        if matches!(database, Location::Postgres(_)) {
            return Ok(None);
        }
        let path = home.join(LOCK_FILE);
        let failed = || format!("cannot lock {}", path.display());
        let file = OpenOptions::new().create(true).append(true).open(&path).with_context(failed)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => {
                bail!("another Sayso server is already running in {}", home.display())
            }
            Err(TryLockError::Error(error)) => Err(error).with_context(failed),
        }
    }
}

impl Drop for Lock {
    /// Closing is not enough while a child that is just being started shares the file.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
