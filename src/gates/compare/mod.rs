//! Compare: set what a provider serves now against what was pinned, and record any drift.

mod absence;
mod departure;
mod drift;
mod watch;

use std::sync::Arc;

use futures_util::FutureExt;
use tokio::time::Instant;

pub use self::departure::Departure;
use super::discover;
use super::discover::Discovered;
use crate::api::ProviderState;
use crate::authority::{ActiveVersion, Authority};
use crate::mcp::provider::{Relist, Unreachable};
use crate::model::capability::{Capability, Lifecycle};
use crate::model::contract::{Observer, ObserverPins};
use crate::model::ids::ProviderName;
use crate::model::instance::Instance;
use crate::model::problem::{Outcome, Problem, ProblemCode};
use crate::model::reason::Denial;
use crate::model::sync::lock;
use crate::model::text::Text;
use crate::providers::{Freshness, Inventory, Providers, ToolListing, Upstream};
use crate::store::Store;

#[derive(Debug, thiserror::Error)]
pub enum ListingError {
    #[error(transparent)]
    Provider(#[from] Unreachable),
    #[error(transparent)]
    Store(#[from] Problem),
}

impl ListingError {
    /// `unreachable` says what it means for a call that the provider did not answer.
    pub fn into_denial(self, unreachable: fn(String) -> Denial) -> Denial {
        match self {
            Self::Provider(fault) => unreachable(fault.0),
            Self::Store(problem) => problem.into(),
        }
    }
}

pub struct Comparer {
    pub store: Arc<Store>,
    pub instance: Arc<Instance>,
    pub authority: Arc<Authority>,
    pub providers: Arc<Providers>,
}

impl Comparer {
    /// A listing that has been compared. Callers that arrive together share one.
    pub async fn listing(
        &self,
        upstream: &Upstream,
        freshness: Freshness,
    ) -> Result<Arc<ToolListing>, ListingError> {
        let asked = Instant::now();
        match upstream.usable_listing(freshness, asked) {
            Some(listing) => Ok(listing),
            None => self.renew_listing(upstream, freshness, asked).boxed().await,
        }
    }

    /// As [`Self::listing`], but an error unless it has all of these tools.
    pub async fn listing_with<'a>(
        &self,
        upstream: &Upstream,
        freshness: Freshness,
        tools: impl IntoIterator<Item = &'a Text> + Copy,
    ) -> Result<Arc<ToolListing>, ListingError> {
        let lacks = |it: &ToolListing| {
            tools.into_iter().find(|tool| !it.inventory.tools.contains_key(*tool))
        };
        let mut listing = self.listing(upstream, freshness).await?;
        if freshness == Freshness::Recent && lacks(&listing).is_some() {
            listing = self.listing(upstream, Freshness::Now).await?;
        }
        match lacks(&listing) {
            Some(tool) => {
                Err(Unreachable(format!("it does not list {} just now", tool.raw())).into())
            }
            None => Ok(listing),
        }
    }

    async fn renew_listing(
        &self,
        upstream: &Upstream,
        freshness: Freshness,
        asked: Instant,
    ) -> Result<Arc<ToolListing>, ListingError> {
        // Outside the lock, so that callers do not each wait out a provider that is starting.
        upstream.channel().await?;
        let has_waited = upstream.listing_lock.try_lock().is_err();
        let _alone = upstream.listing_lock.lock().await;
        if let Some(listing) = upstream.usable_listing(freshness, asked) {
            return Ok(listing);
        }
        if let Some(fault) = upstream.fault().filter(|_| has_waited) {
            return Err(fault.into());
        }
        let relist =
            if freshness == Freshness::ToolsNow { Relist::Tools } else { Relist::Everything };
        let listing = self.list_and_compare(upstream, relist).await;
        match &listing {
            Ok(listing) => upstream.set_listing(Some(listing.clone())),
            Err(ListingError::Provider(fault)) => upstream.set_fault(fault.clone()),
            // Drift that could not be recorded must not be hidden by an older listing.
            Err(ListingError::Store(_)) => upstream.set_listing(None),
        }
        listing
    }

    async fn list_and_compare(
        &self,
        upstream: &Upstream,
        relist: Relist,
    ) -> Result<Arc<ToolListing>, ListingError> {
        let began = Instant::now();
        // The snapshot comes first: a version pinned after this listing began is not judged by it.
        let snapshot = self.authority.snapshot().await?;
        let Discovered { channel, generation, inventory, is_unchanged } =
            discover::list_tools(upstream, &self.instance, relist).await?;
        let compared_under = snapshot.versions_epoch();
        let was_compared =
            upstream.last_listing().is_some_and(|it| it.compared_under == compared_under);
        if !(is_unchanged && was_compared && lock(&upstream.absences).is_empty()) {
            self.compare(upstream, &inventory, snapshot.live().collect()).await?;
        }
        if !is_unchanged {
            self.providers.note_change();
        }
        let at = self.store.now();
        Ok(Arc::new(ToolListing { channel, inventory, at, began, generation, compared_under }))
    }

    /// An observer that is a URL or a query pins only its provider's settings.
    pub async fn compare_settings(
        &self,
        upstream: &Upstream,
        versions: Vec<&Arc<ActiveVersion>>,
    ) -> Result<(), ListingError> {
        let inventory = discover::identify(upstream, &self.instance).await?;
        Ok(self.compare(upstream, &inventory, versions).await?)
    }

    async fn compare(
        &self,
        upstream: &Upstream,
        inventory: &Inventory,
        mut versions: Vec<&Arc<ActiveVersion>>,
    ) -> Outcome<()> {
        versions.retain(|version| differs(version, &upstream.settings.name, inventory));
        if inventory.is_listing() {
            absence::excuse(&mut versions, upstream, inventory, self.store.now());
        }
        if versions.is_empty() {
            return Ok(());
        }
        let mut tx = self.store.begin().await?;
        let mut has_changed = false;
        for active in versions {
            let version = tx.version(active.capability.digest).await?;
            if let Some(version) = version.filter(|it| it.state != Lifecycle::Retired) {
                has_changed |=
                    drift::record(&mut tx, version, upstream, inventory, &self.instance.replica)
                        .await?;
            }
        }
        if has_changed {
            tx.commit().await?;
        }
        Ok(())
    }

    /// Refuses unless the providers serve, right now, what the version pinned or its equivalent.
    pub async fn check_still_served(&self, version: &Capability) -> Outcome<()> {
        let contract = &version.contract;
        let (upstream, inventory) = self.inventory(&contract.provider).await?;
        let mut observers = ObserverPins::default();
        for (slot, it) in contract.observers() {
            let served = match it.provider == contract.provider && inventory.speaks_for(it) {
                true => inventory.clone(),
                false => self.observer_inventory(it).await?,
            };
            observers.set(slot, served.pin(it.tool.as_ref()));
        }
        match Departure::of(version, &inventory.pin(Some(&contract.tool)), &observers) {
            Some(Departure { cause, class, .. }) if drift::suspends(&upstream, class) => Err(
                ProblemCode::Conflict.because(format!("{}: {}", version.id, drift::explain(cause))),
            ),
            _ => Ok(()),
        }
    }

    pub async fn observer_inventory(&self, observer: &Observer) -> Outcome<Arc<Inventory>> {
        if observer.tool.is_some() {
            return Ok(self.inventory(&observer.provider).await?.1);
        }
        let invalid = |fault: Unreachable| ProblemCode::Invalid.because(fault.0);
        let upstream = self.providers.upstream(&observer.provider).map_err(invalid)?;
        Ok(Arc::new(discover::identify(&upstream, &self.instance).await.map_err(invalid)?))
    }

    /// What a provider serves at this moment, for a person who is about to rely on it.
    pub async fn inventory(&self, name: &ProviderName) -> Outcome<(Arc<Upstream>, Arc<Inventory>)> {
        let upstream =
            self.providers.upstream(name).map_err(|it| ProblemCode::Invalid.because(it.0))?;
        match self.listing(&upstream, Freshness::Now).await {
            Ok(listing) => Ok((upstream, listing.inventory.clone())),
            Err(ListingError::Store(problem)) => Err(problem),
            Err(ListingError::Provider(_))
                if upstream.summary().state == ProviderState::NeedsLogin =>
            {
                Err(ProblemCode::Conflict
                    .because(format!("{name} needs a login: run `sayso providers login {name}`")))
            }
            Err(ListingError::Provider(fault)) => Err(ProblemCode::Conflict
                .because(format!("the provider {name} cannot be reached: {fault}"))),
        }
    }
}

fn differs(version: &ActiveVersion, provider: &ProviderName, inventory: &Inventory) -> bool {
    let contract = version.contract();
    let (pin, observer_pins) = version.pins();
    let is_listed_here = contract.provider == *provider && inventory.is_listing();
    let mut observers =
        contract.observers().filter(|(_, it)| it.provider == *provider && inventory.speaks_for(it));
    is_listed_here && inventory.digests(Some(&contract.tool)) != pin
        || observers
            .any(|(slot, it)| Some(&inventory.digests(it.tool.as_ref())) != observer_pins.get(slot))
}
