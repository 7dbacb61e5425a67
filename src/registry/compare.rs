//! Compare: what a provider serves now, against what was pinned.

use std::sync::Arc;
use std::time::Instant;

use futures_util::FutureExt;

use super::discover::Inventory;
use super::drift::Departure;
use super::settings::SuspendOn;
use super::{ActiveVersion, Registry, Upstream, withdrawal};
use crate::ledger::{Actor, Event};
use crate::mcp::provider::{Connection, Unreachable};
use crate::model::capability::{Capability, Epoch, Lifecycle};
use crate::model::contract::Observer;
use crate::model::drift::{ChangeClass, Drift, DriftCause, DriftState};
use crate::model::ids::{DriftId, ProviderName};
use crate::model::problem::{Outcome, Problem, ProblemCode};
use crate::model::sync::lock;
use crate::model::time::Timestamp;
use crate::model::user::Remark;
use crate::store::Tx;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// The last listing will do, unless the provider has reconnected or sent a notice since.
    Recent,
    /// Only a listing that begins after this moment will do.
    Now,
}

#[derive(Debug, thiserror::Error)]
pub enum LookError {
    #[error(transparent)]
    Provider(#[from] Unreachable),
    #[error(transparent)]
    Store(#[from] Problem),
}

/// One listing, after any drift that it shows has been recorded.
pub struct ToolListing {
    /// What was listed on it is what is called on it.
    pub connection: Connection,
    pub inventory: Arc<Inventory>,
    pub at: Timestamp,
    began: Instant,
    generation: u64,
    compared_under: Epoch,
}

impl Registry {
    /// Lists a provider and compares it. Callers that arrive together share one listing.
    pub async fn look(
        &self,
        upstream: &Upstream,
        freshness: Freshness,
    ) -> Result<Arc<ToolListing>, LookError> {
        let asked = Instant::now();
        let usable = || {
            lock(&upstream.last).clone().filter(|last| {
                last.connection.is_open()
                    && (last.began > asked
                        || freshness == Freshness::Recent
                            && last.generation == *upstream.changes.borrow())
            })
        };
        match usable() {
            Some(listing) => Ok(listing),
            None => self.look_anew(upstream, &usable).boxed().await,
        }
    }

    async fn look_anew(
        &self,
        upstream: &Upstream,
        usable: &(dyn Fn() -> Option<Arc<ToolListing>> + Sync),
    ) -> Result<Arc<ToolListing>, LookError> {
        // Outside the lock, so that callers do not each wait out a provider that is starting.
        upstream.provider.connection().await?;
        let waited = upstream.looking.try_lock().is_err();
        let _alone = upstream.looking.lock().await;
        if let Some(listing) = usable() {
            return Ok(listing);
        }
        if let Some(fault) = lock(&upstream.fault).clone().filter(|_| waited) {
            return Err(fault.into());
        }
        let listing = self.list_and_compare(upstream).await;
        *lock(&upstream.fault) = match &listing {
            Err(LookError::Provider(fault)) => Some(fault.clone()),
            _ => None,
        };
        // What could not be recorded must not be served from an older, kinder listing.
        if !matches!(listing, Err(LookError::Provider(_))) {
            *lock(&upstream.last) = listing.as_ref().ok().cloned();
        }
        listing
    }

    async fn list_and_compare(&self, upstream: &Upstream) -> Result<Arc<ToolListing>, LookError> {
        let began = Instant::now();
        // Taken first: a version pinned after this listing began must not be judged by it.
        let snapshot = self.snapshot().await?;
        let mut connection = upstream.provider.connection().await?;
        let mut generation = *upstream.changes.borrow();
        let mut catalog = connection.list_tools().await;
        if catalog.is_err() && !connection.is_open() {
            connection = upstream.provider.connection().await?;
            generation = *upstream.changes.borrow();
            catalog = connection.list_tools().await;
        }
        let catalog = catalog?;
        let salt = self.registry_identity.salt.expose();
        let identity = upstream.settings.identity(salt, &catalog.server_name).await?;

        let last = lock(&upstream.last).clone();
        let same = last.filter(|last| last.inventory.is(&identity, &catalog.tools));
        let inventory = match &same {
            Some(last) => last.inventory.clone(),
            None => Arc::new(Inventory::new(identity, catalog.tools)),
        };
        if same.as_ref().is_none_or(|last| last.compared_under != snapshot.epoch) {
            self.compare(upstream, &inventory, snapshot.live().collect()).await?;
        }
        if same.is_none() {
            self.note_provider_change();
        }
        let (at, compared_under) = (self.now(), snapshot.epoch);
        Ok(Arc::new(ToolListing { connection, inventory, at, began, generation, compared_under }))
    }

    /// An observer that is a URL pins its provider's settings alone, since that provider need not
    /// speak MCP at all.
    pub async fn compare_url_observers(
        &self,
        upstream: &Upstream,
        versions: Vec<&Arc<ActiveVersion>>,
    ) -> Result<(), LookError> {
        Ok(self.compare(upstream, &self.unlisted(upstream).await?, versions).await?)
    }

    async fn unlisted(&self, upstream: &Upstream) -> Result<Inventory, Unreachable> {
        Ok(Inventory::unlisted(
            upstream.settings.identity(self.registry_identity.salt.expose(), "").await?,
        ))
    }

    async fn compare(
        &self,
        upstream: &Upstream,
        inventory: &Inventory,
        versions: Vec<&Arc<ActiveVersion>>,
    ) -> Outcome<()> {
        let provider = &upstream.settings.name;
        let drifted: Vec<_> =
            versions.into_iter().filter(|it| differs(it, provider, inventory)).collect();
        if drifted.is_empty() {
            return Ok(());
        }
        let (mut tx, mut changed) = (self.store.begin().await?, false);
        for served in drifted {
            let version = tx.version(served.capability.digest).await?;
            if let Some(version) = version.filter(|it| it.state != Lifecycle::Retired) {
                changed |= self.record_drift(&mut tx, version, upstream, inventory).await?;
            }
        }
        if changed {
            tx.commit().await?;
        }
        Ok(())
    }

    /// Opens or updates the version's one drift item, and suspends it if need be.
    async fn record_drift(
        &self,
        tx: &mut Tx,
        mut version: Capability,
        upstream: &Upstream,
        inventory: &Inventory,
    ) -> Outcome<bool> {
        let (provider, contract) = (&upstream.settings.name, &version.contract);
        let earlier = tx.drift_of(version.digest).await?;
        let open = earlier.iter().find(|item| item.state == DriftState::Open);
        // The side that another provider serves stays as it was last seen.
        let seen = match open {
            _ if contract.provider == *provider && inventory.is_listing() => {
                inventory.pin(Some(&contract.tool))
            }
            Some(item) => item.seen.clone(),
            None => version.pin.clone(),
        };
        let seen_observer = match (contract.observer(), open) {
            (Some(it), _) if it.provider == *provider && inventory.speaks_for(it) => {
                Some(inventory.pin(it.tool.as_ref()))
            }
            (_, Some(item)) => item.seen_observer.clone(),
            (_, None) => version.observer_pin.clone(),
        };
        let digest = Drift::digest_of(version.digest, &seen, seen_observer.as_ref());
        let known = earlier.iter().find(|other| {
            other.digest == digest && matches!(other.state, DriftState::Open | DriftState::Rejected)
        });
        let mut item = match known {
            Some(item) => item.clone(),
            None => {
                let departure = Departure::of(&version, &seen, seen_observer.as_ref());
                let Some(Departure { cause, class, summary }) = departure else { return Ok(false) };
                Drift {
                    id: open.map_or_else(|| DriftId::generate(tx.now()), |item| item.id.clone()),
                    state: DriftState::Open,
                    digest,
                    capability: version.id.clone(),
                    version: version.digest,
                    provider: provider.clone(),
                    cause,
                    class,
                    summary,
                    suspends: suspends(upstream, class),
                    voided_holds: open.map(|it| it.voided_holds.clone()).unwrap_or_default(),
                    voided_grants: open.map(|it| it.voided_grants.clone()).unwrap_or_default(),
                    replica: self.replica.clone(),
                    seen_at: tx.now(),
                    seen,
                    seen_observer,
                    decision: None,
                }
            }
        };
        if known.is_none() {
            let Drift { capability, version, cause, class, replica, .. } = item.clone();
            let event = Event::DriftSeen { capability, version, digest, cause, class, replica };
            tx.record(Actor::Sayso, &item.id, event);
        }
        let halts = suspends(upstream, item.class) && version.state.is_serving();
        if halts {
            let why = Remark::new(None, tx.now(), explain(item.cause));
            withdrawal::halt(tx, &mut version, Lifecycle::Suspended, why).await?.note_in(&mut item);
            item.suspends = true;
        }
        let changed = known.is_none() || halts;
        if changed {
            tx.put_drift(&item).await?;
        }
        Ok(changed)
    }

    /// Refuses unless the providers serve, right now, what the version pinned or its equivalent.
    pub(super) async fn check_still_served(&self, version: &Capability) -> Outcome<()> {
        let contract = &version.contract;
        let (upstream, inventory) = self.inventory(&contract.provider).await?;
        let seen_observer = match contract.observer() {
            Some(it) if it.provider == contract.provider && inventory.speaks_for(it) => {
                Some(inventory.pin(it.tool.as_ref()))
            }
            Some(it) => Some(self.observer_inventory(it).await?.pin(it.tool.as_ref())),
            None => None,
        };
        match Departure::of(version, &inventory.pin(Some(&contract.tool)), seen_observer.as_ref()) {
            Some(Departure { cause, class, .. }) if suspends(&upstream, class) => {
                Err(ProblemCode::Conflict.because(format!("{}: {}", version.id, explain(cause))))
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn observer_inventory(&self, observer: &Observer) -> Outcome<Arc<Inventory>> {
        if observer.tool.is_some() {
            return Ok(self.inventory(&observer.provider).await?.1);
        }
        let invalid = |fault: Unreachable| ProblemCode::Invalid.because(fault.0);
        let upstream = self.upstream(&observer.provider).map_err(invalid)?;
        Ok(Arc::new(self.unlisted(&upstream).await.map_err(invalid)?))
    }

    /// What a provider serves at this moment, for a person who is about to rely on it.
    pub(super) async fn inventory(
        &self,
        name: &ProviderName,
    ) -> Outcome<(Arc<Upstream>, Arc<Inventory>)> {
        let upstream = self.upstream(name).map_err(|it| ProblemCode::Invalid.because(it.0))?;
        match self.look(&upstream, Freshness::Now).await {
            Ok(listing) => Ok((upstream, listing.inventory.clone())),
            Err(LookError::Store(problem)) => Err(problem),
            Err(LookError::Provider(fault)) => Err(ProblemCode::Conflict
                .because(format!("the provider {name} cannot be reached: {fault}"))),
        }
    }
}

fn differs(served: &ActiveVersion, provider: &ProviderName, inventory: &Inventory) -> bool {
    let (contract, (pin, observer_pin)) = (served.contract(), served.pins());
    let observer =
        contract.observer().filter(|it| it.provider == *provider && inventory.speaks_for(it));
    contract.provider == *provider
        && inventory.is_listing()
        && inventory.digests(Some(&contract.tool)) != pin
        || observer.is_some_and(|it| Some(inventory.digests(it.tool.as_ref())) != observer_pin)
}

fn suspends(upstream: &Upstream, class: ChangeClass) -> bool {
    class != ChangeClass::Equivalent || upstream.settings.suspend_on == SuspendOn::Any
}

fn explain(cause: DriftCause) -> &'static str {
    match cause {
        DriftCause::Definition => "the tool's definition is not the one that was pinned",
        DriftCause::Observer => "the observer's definition is not the one that was pinned",
        DriftCause::Missing => "the provider no longer lists the tool or its observer",
        DriftCause::Identity => "the provider is not the one that was pinned",
    }
}
