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
mod sessions;
pub mod settings;
mod signatures;
mod skill_review;
mod skills;
mod snapshot;
pub mod sso;
mod status;
mod withdrawal;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, ensure};
pub use compare::{Freshness, LookError};
pub use providers::Upstream;
pub use qualify::{DryRun, Trial};
pub use restore::HeadFile;
pub use sessions::Caller;
pub use snapshot::{ActiveVersion, Compiled, Snapshot};
use tokio::sync::watch;

use crate::api::About;
use crate::model::ids::{Environment, RegistryId};
use crate::model::limits::Limits;
use crate::model::server_key::ServerKey;
use crate::model::signature::PublicKey;
use crate::model::text::Text;
use crate::model::time::{Clock, Timestamp};
use crate::store::{RegistryIdentity, Store};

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
    registry_identity: RegistryIdentity,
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
        let registry_identity = store.read().await?.registry_identity().await?;
        let registry_identity =
            registry_identity.context("the database holds no registry; run `sayso init`")?;
        let ours: PublicKey = key.public();
        ensure!(
            registry_identity.key == ours,
            "this home's key is {}, but the database belongs to the key {}",
            ours.fingerprint(),
            registry_identity.key.fingerprint()
        );
        let registry = Self {
            store,
            key: Arc::new(key),
            head_file: Arc::new(head_file),
            registry_identity,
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
            key: self.registry_identity.key.clone(),
            environment: self.environment.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
        }
    }

    pub fn id(&self) -> &RegistryId {
        &self.registry_identity.registry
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
