//! What exists, what is admitted and who may use it: providers, capabilities, people, delegations,
//! policy and stops. Every method that takes `me` checks that person's roles itself.

mod admission;
mod adoption;
mod audit;
mod boundaries;
mod capabilities;
mod compare;
mod delegations;
mod deliveries;
mod discover;
mod drafting;
mod drift;
mod fields;
mod impact;
pub mod incidents;
pub mod key;
mod oauth;
mod observers;
mod people;
mod policy;
mod policy_test;
mod providers;
mod qualify;
mod records;
mod replacement;
mod restore;
mod schema;
mod schema_cost;
mod sessions;
pub mod settings;
mod signatures;
mod skill_review;
mod skills;
mod snapshot;
pub mod sso;
mod status;
pub mod undeclared;
mod withdrawal;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::{Context, ensure};
use tokio::sync::watch;

pub use compare::{Freshness, LookError};
pub use discover::flaw_in;
pub use providers::Upstream;
pub use qualify::{DryRun, Trial};
pub use restore::HeadFile;
pub use sessions::Caller;
pub use snapshot::{Compiled, Served, Snapshot};

use crate::model::api::{About, Listing, Page};
use crate::model::ids::{Environment, RegistryId};
use crate::model::limits::Limits;
use crate::model::signature::PublicKey;
use crate::model::text::Text;
use crate::model::time::{Clock, Timestamp};
use crate::store::{Founding, Store};
use key::ServerKey;

pub struct Setup {
    pub store: Store,
    pub key: ServerKey,
    pub head_file: HeadFile,
    pub environment: Environment,
    pub limits: Limits,
    /// Names this server in the drift that it sees.
    pub replica: Text,
    pub clock: Arc<dyn Clock>,
}

pub struct Registry {
    store: Store,
    key: Arc<ServerKey>,
    head_file: Arc<HeadFile>,
    founding: Founding,
    environment: Environment,
    limits: Limits,
    replica: Text,
    clock: Arc<dyn Clock>,
    snapshots: snapshot::Cache,
    upstreams: providers::Upstreams,
    sso: OnceLock<sso::Sso>,
    /// Those that the ledger has not counted yet.
    refused_logins: AtomicU64,
    /// Counts changes in what providers serve, which the store knows nothing of.
    provider_changes: watch::Sender<u64>,
}

impl Registry {
    pub async fn open(setup: Setup) -> anyhow::Result<Arc<Self>> {
        let Setup { store, key, head_file, environment, limits, replica, clock } = setup;
        let founding = store.read().await?.founding().await?;
        let founding = founding.context("the database holds no registry; run `sayso init`")?;
        let ours: PublicKey = key.public();
        ensure!(
            founding.key == ours,
            "this home's key is {}, but the database belongs to the key {}",
            ours.fingerprint(),
            founding.key.fingerprint()
        );
        let registry = Self {
            store,
            key: Arc::new(key),
            head_file: Arc::new(head_file),
            founding,
            environment,
            limits,
            replica,
            clock,
            snapshots: Default::default(),
            upstreams: Default::default(),
            sso: OnceLock::new(),
            refused_logins: AtomicU64::new(0),
            provider_changes: watch::Sender::new(0),
        };
        registry.snapshot().await?;
        Ok(Arc::new(registry))
    }

    pub fn about(&self) -> About {
        About {
            registry: self.id().clone(),
            key: self.founding.key.clone(),
            environment: self.environment.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
        }
    }

    pub fn id(&self) -> &RegistryId {
        &self.founding.registry
    }

    pub fn key(&self) -> &ServerKey {
        &self.key
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Stops the providers, then closes the store.
    pub async fn stop(&self) {
        self.stop_providers().await;
        if let Err(problem) = self.store_checkpoint().await {
            tracing::warn!(%problem, "the ledger was left without a last checkpoint");
        }
        if let Err(problem) = self.check_for_restore().await {
            tracing::debug!(%problem, "the ledger's last head was not noted");
        }
        self.store.close().await;
    }
}

/// These mutexes guard plain data that is whole between statements, so poisoning tells nothing.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One page of a list that is held in memory. `key` orders it, and `words` is what is searched.
fn page_of<T>(
    items: impl IntoIterator<Item = T>,
    listing: &Listing,
    key: impl Fn(&T) -> String,
    words: impl Fn(&T) -> String,
) -> Page<T> {
    let search = listing.search.as_deref().unwrap_or_default().to_lowercase();
    let found = |item: &T| {
        let text = words(item).to_lowercase();
        search.split_whitespace().all(|word| text.contains(word))
    };
    let beyond = |key: &String| match &listing.cursor {
        Some(cursor) if listing.reverse => key < cursor,
        Some(cursor) => key > cursor,
        None => true,
    };
    let keyed = items.into_iter().filter(found).map(|item| (key(&item), item));
    let mut keyed: Vec<_> = keyed.filter(|(key, _)| beyond(key)).collect();
    keyed.sort_by(|a, b| if listing.reverse { b.0.cmp(&a.0) } else { a.0.cmp(&b.0) });
    let more = keyed.len() > listing.size();
    keyed.truncate(listing.size());
    let next = keyed.last().filter(|_| more).map(|(key, _)| key.clone());
    Page { items: keyed.into_iter().map(|(_, item)| item).collect(), next }
}
