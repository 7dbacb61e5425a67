//! The providers of `sayso.toml`: their settings, credentials and connections.
//!
//! This is the one way out. A provider's address and credentials never leave this module, and
//! neither does a bare connection. Others get a [`Channel`], which lists tools for anybody but sends
//! nothing else without a [`Permit`] or a [`LookupPermit`].

mod channel;
mod inventory;
pub mod login;
pub mod oauth;
mod permit;
mod sessions;
pub mod settings;
mod sql;
mod tokens;
mod upstream;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use tokio::sync::{mpsc, watch};

pub use self::channel::{Channel, SendOptions, Sent};
pub use self::inventory::{Inventory, Listed};
use self::login::Vault;
pub use self::permit::{Authorization, LookupPermit, Permit, abridged};
pub use self::sessions::SessionKey;
use self::settings::ProviderSettings;
pub use self::upstream::{Freshness, ToolListing, Upstream};
use crate::api::ProviderSummary;
use crate::mcp::provider::{Provider, Relist, Status, Unreachable};
use crate::model::ids::ProviderName;
use crate::model::instance::Instance;
use crate::model::limits::Limits;
use crate::model::listing::{Listing, Page};
use crate::model::offering::Offering;
use crate::model::sync::lock;
use crate::store::Store;

pub struct Providers {
    instance: Arc<Instance>,
    vault: Arc<Vault>,
    upstreams: Mutex<BTreeMap<ProviderName, Arc<Upstream>>>,
    /// Each connection as it starts, for the gate that keeps comparing it.
    started: mpsc::UnboundedSender<Arc<Upstream>>,
    /// Counts changes in what providers serve, which the store knows nothing of.
    changes: watch::Sender<u64>,
}

impl Providers {
    pub fn new(
        store: Arc<Store>,
        instance: Arc<Instance>,
        started: mpsc::UnboundedSender<Arc<Upstream>>,
    ) -> Self {
        let vault =
            Arc::new(Vault { store, instance: instance.clone(), renewals: Default::default() });
        Self {
            instance,
            vault,
            upstreams: Mutex::default(),
            started,
            changes: watch::Sender::new(0),
        }
    }

    /// Makes these the providers. One whose settings are unchanged keeps its connection.
    pub async fn configure(&self, all: Vec<ProviderSettings>) {
        let replaced = {
            let mut upstreams = lock(&self.upstreams);
            let mut before = std::mem::take(&mut *upstreams);
            for settings in all {
                let name = settings.name.clone();
                let same = before.get(&name).is_some_and(|old| old.settings.same_as(&settings));
                let kept = if same { before.remove(&name) } else { None };
                upstreams.insert(name, kept.unwrap_or_else(|| self.start(settings.into())));
            }
            before
        };
        self.note_change();
        join_all(replaced.into_values().map(Upstream::retire)).await;
    }

    fn start(&self, settings: Arc<ProviderSettings>) -> Arc<Upstream> {
        let upstream = Arc::new(Upstream::start(settings, &self.vault));
        let _ = self.started.send(upstream.clone());
        upstream
    }

    pub async fn stop(&self) {
        let all = std::mem::take(&mut *lock(&self.upstreams));
        self.vault.renewals.close();
        tokio::join!(
            join_all(all.values().map(|upstream| upstream.stop())),
            self.vault.renewals.wait()
        );
    }

    /// A provider's first connection.
    pub fn upstream(&self, name: &ProviderName) -> Result<Arc<Upstream>, Unreachable> {
        let found = lock(&self.upstreams).get(name).cloned();
        found.ok_or_else(|| {
            Unreachable(format!(
                "there is no provider {name} in sayso.toml as last read; if you have just added \
                 it, run `sayso providers refresh`"
            ))
        })
    }

    pub fn upstreams(&self) -> Vec<Arc<Upstream>> {
        lock(&self.upstreams).values().cloned().collect()
    }

    /// Whether each provider has been tried once.
    pub fn is_ready(&self) -> bool {
        self.upstreams().iter().all(|upstream| upstream.has_been_tried.load(Ordering::Relaxed))
    }

    pub fn page(&self, listing: &Listing) -> Page<ProviderSummary> {
        let name = |summary: &ProviderSummary| summary.id.to_string();
        Page::of(self.upstreams().iter().map(|it| it.summary()), listing, name, name)
    }

    pub fn note_change(&self) {
        self.changes.send_modify(|count| *count += 1);
    }

    pub fn watch_changes(&self) -> watch::Receiver<u64> {
        self.changes.subscribe()
    }
}

/// Starts a provider outside any server, counts its tools, and stops it.
pub async fn count_tools(settings: &ProviderSettings, limits: Limits) -> Result<usize, String> {
    if let Some(database) = settings.database() {
        database.check().await?;
    }
    let Some(provider) = settings.spec(limits, None).map(Provider::start) else { return Ok(0) };
    let mut connection = provider.connection().await;
    while connection.is_err() && provider.status() == Status::Starting {
        connection = provider.connection().await;
    }
    let listed = match (connection, provider.status()) {
        (Ok(connection), _) => connection.list_tools(Relist::Tools).await.map_err(|fault| fault.0),
        (Err(_), Status::Down { cause }) => Err(cause),
        (Err(fault), _) => Err(fault.0),
    };
    provider.stop().await;
    listed.map(|list| list.tools.iter().filter(|it| Offering::of(it) == Offering::Tool).count())
}
