//! Authority as of one epoch, in memory, so that the first gates need no query.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use super::{ActiveVersion, Authority};
use crate::identity::sso::AgentRefusal;
use crate::model::capability::{Capability, Epoch, Lifecycle};
use crate::model::contract::Observer;
use crate::model::delegation::{Delegation, Terms};
use crate::model::digest::Digest;
use crate::model::ids::DelegationId;
use crate::model::problem::{Outcome, Problem};
use crate::model::secret::Secret;
use crate::model::source::Source;
use crate::model::stop::Stop;
use crate::model::sync::lock;
use crate::model::text::Text;
use crate::policy::cedar::Policies;

/// Past this many, the cached delegations are forgotten and read again as they are used.
const CACHED_DELEGATIONS: usize = 10_000;

pub struct Snapshot {
    pub epoch: Epoch,
    pub policies: Arc<Policies>,
    pub policy_digest: Digest,
    pub stops: Vec<Stop>,
    versions: Arc<Versions>,
    delegations: Mutex<Delegations>,
}

/// The versions that were ever admitted. Snapshots that differ only in delegations share them.
struct Versions {
    loaded_under: Epoch,
    /// Under each name, the version that bears it, or else the last one that did.
    by_name: BTreeMap<String, Arc<ActiveVersion>>,
    by_digest: HashMap<Digest, Arc<ActiveVersion>>,
    /// Every version ever admitted that has a `[[vouch]]`.
    vouching: Vec<Arc<Capability>>,
}

#[derive(Default)]
struct Delegations {
    by_id: HashMap<DelegationId, Arc<Delegation>>,
    by_token: HashMap<Digest, DelegationId>,
    by_subject: HashMap<Text, Arc<Delegation>>,
}

impl Snapshot {
    fn of(
        epoch: Epoch,
        (policies, policy_digest): (Arc<Policies>, Digest),
        stops: Vec<Stop>,
        versions: Vec<Capability>,
        older: Option<&Self>,
    ) -> Self {
        let (mut by_name, mut by_digest) =
            (BTreeMap::<String, Arc<ActiveVersion>>::new(), HashMap::new());
        for version in versions.into_iter().filter(|version| version.admission.is_some()) {
            let active = Arc::new(match older.and_then(|older| older.version(version.digest)) {
                Some(known) => known.updated(version),
                None => ActiveVersion::new(version),
            });
            let name = active.capability.name.raw();
            if by_name.get(name).is_none_or(|other| other.capability.state == Lifecycle::Retired) {
                by_name.insert(name.to_owned(), active.clone());
            }
            by_digest.insert(active.capability.digest, active);
        }
        let delegations = Mutex::default();
        let vouching = by_digest.values().filter(|it| !it.contract().vouches.is_empty());
        let vouching = vouching.map(|it| it.capability.clone()).collect();
        let versions = Arc::new(Versions { loaded_under: epoch, by_name, by_digest, vouching });
        Self { epoch, policies, policy_digest, stops, versions, delegations }
    }

    /// The snapshot of a later epoch, in which only these delegations differ. It takes the other
    /// cached delegations over.
    fn followed_by(&self, epoch: Epoch, changed: &BTreeSet<DelegationId>) -> Self {
        let mut kept = std::mem::take(&mut *lock(&self.delegations));
        kept.by_id.retain(|id, _| !changed.contains(id));
        kept.by_token.retain(|_, id| !changed.contains(id));
        kept.by_subject.retain(|_, delegation| !changed.contains(&delegation.id));
        Self {
            epoch,
            policies: self.policies.clone(),
            policy_digest: self.policy_digest,
            stops: self.stops.clone(),
            versions: self.versions.clone(),
            delegations: Mutex::new(kept),
        }
    }

    /// Two snapshots for which this is the same have the same versions.
    pub fn versions_epoch(&self) -> Epoch {
        self.versions.loaded_under
    }

    /// Authority as it would be with this policy and these versions. No call is decided on it.
    pub fn supposing(
        &self,
        policies: Arc<Policies>,
        digest: Digest,
        versions: Vec<Capability>,
    ) -> Self {
        Self::of(self.epoch, (policies, digest), self.stops.clone(), versions, Some(self))
    }

    pub fn named(&self, name: &str) -> Option<&Arc<ActiveVersion>> {
        self.versions.by_name.get(name)
    }

    pub fn version(&self, digest: Digest) -> Option<&Arc<ActiveVersion>> {
        self.versions.by_digest.get(&digest)
    }

    /// Every version that was ever admitted.
    pub fn versions(&self) -> impl Iterator<Item = &Capability> {
        self.versions.by_digest.values().map(|active| &*active.capability)
    }

    /// The versions that are admitted or suspended, by name.
    pub fn live(&self) -> impl Iterator<Item = &Arc<ActiveVersion>> {
        self.versions
            .by_name
            .values()
            .filter(|active| active.capability.state != Lifecycle::Retired)
    }

    /// Whether any result could vouch for something under a delegation. Once true, it stays so.
    pub fn may_vouch_under(&self, terms: &Terms) -> bool {
        self.versions.vouching.iter().any(|version| terms.ever_covered(version))
    }

    pub fn stop_on_lookup(&self, terms: &Terms, observer: &Observer) -> Option<&Stop> {
        self.stops.iter().find(|stop| stop.scope.catches_lookup(terms, &observer.provider))
    }

    fn remember(&self, delegation: Delegation, token: Option<Digest>) -> Arc<Delegation> {
        let mut cached = lock(&self.delegations);
        if cached.by_id.len() >= CACHED_DELEGATIONS {
            *cached = Delegations::default();
        }
        let delegation = Arc::new(delegation);
        cached.by_token.extend(token.map(|token| (token, delegation.id.clone())));
        cached.by_id.insert(delegation.id.clone(), delegation.clone());
        delegation
    }
}

#[derive(Default)]
pub(super) struct Cache {
    newest: Mutex<Option<Arc<Snapshot>>>,
    loading: tokio::sync::Mutex<()>,
}

impl Authority {
    /// A snapshot no older than the last commit that this server knows of.
    pub async fn snapshot(&self) -> Outcome<Arc<Snapshot>> {
        let wanted = self.store.head().epoch;
        let newest = || lock(&self.snapshots.newest).clone();
        if let Some(snapshot) = newest().filter(|it| it.epoch >= wanted) {
            return Ok(snapshot);
        }
        let _alone = self.snapshots.loading.lock().await;
        match newest() {
            Some(snapshot) if snapshot.epoch >= wanted => Ok(snapshot),
            older => {
                let snapshot = Arc::new(Box::pin(self.load_snapshot(older.as_deref())).await?);
                *lock(&self.snapshots.newest) = Some(snapshot.clone());
                Ok(snapshot)
            }
        }
    }

    /// The epoch is read first. What follows may be newer, but then no decision made on it commits.
    async fn load_snapshot(&self, older: Option<&Snapshot>) -> Outcome<Snapshot> {
        let mut db = self.store.read().await?;
        let epoch = db.head().await?.epoch;
        if let Some(older) = older
            && let Some(changed) = db.delegations_changed(older.epoch, epoch).await?
        {
            return Ok(older.followed_by(epoch, &changed));
        }
        let policy = db.policy().await?.ok_or_else(|| Problem::not_found("policy", "in force"))?;
        let (stops, versions) = (db.active_stops().await?, db.versions().await?);
        drop(db);

        let policies = match older.filter(|older| older.policy_digest == policy.digest) {
            Some(older) => older.policies.clone(),
            None => Arc::new(Policies::parse(&Source::new("policy", policy.text.raw()))?),
        };
        Ok(Snapshot::of(epoch, (policies, policy.digest), stops, versions, older))
    }

    /// The delegation of an agent's token or JWT, alive or not.
    pub async fn delegation_of(&self, token: &Secret) -> Result<DelegationId, AgentRefusal> {
        let subject = match self.people.sso() {
            Some(sso) => sso.agent_of(token, self.store.now()).await.transpose()?,
            None => None,
        };
        let found = match &subject {
            Some(subject) => self.delegation_to(subject).await,
            None => self.bearer_of(token).await,
        };
        found.map_err(AgentRefusal::Store)?.ok_or_else(|| {
            AgentRefusal::Invalid(match subject {
                Some(subject) => format!("no delegation has the subject {subject}"),
                None => "this token does not belong to any delegation".into(),
            })
        })
    }

    async fn bearer_of(&self, token: &Secret) -> Outcome<Option<DelegationId>> {
        let (snapshot, hash) = (self.snapshot().await?, token.hash());
        if let Some(id) = lock(&snapshot.delegations).by_token.get(&hash) {
            return Ok(Some(id.clone()));
        }
        let found = self.store.read().await?.delegation_by_token(hash).await?;
        Ok(found.map(|delegation| snapshot.remember(delegation, Some(hash)).id.clone()))
    }

    /// The delegation of an agent that the identity provider knows as `subject`, alive or not.
    async fn delegation_to(&self, subject: &Text) -> Outcome<Option<DelegationId>> {
        let snapshot = self.snapshot().await?;
        let known = lock(&snapshot.delegations).by_subject.get(subject).cloned();
        // A dead one may have been followed by another, since issuing raises no epoch.
        if let Some(alive) = known.filter(|it| it.check_alive(self.store.now()).is_ok()) {
            return Ok(Some(alive.id.clone()));
        }
        let found = self.store.read().await?.delegation_by_subject(subject).await?;
        let Some(found) = found.map(|it| snapshot.remember(it, None)) else { return Ok(None) };
        lock(&snapshot.delegations).by_subject.insert(subject.clone(), found.clone());
        Ok(Some(found.id.clone()))
    }

    /// A delegation as of a snapshot. Its `spent` may be out of date.
    pub async fn delegation_in(
        &self,
        snapshot: &Snapshot,
        id: &DelegationId,
    ) -> Outcome<Arc<Delegation>> {
        if let Some(delegation) = lock(&snapshot.delegations).by_id.get(id) {
            return Ok(delegation.clone());
        }
        let found = self.store.read().await?.delegation(id).await?;
        Ok(snapshot.remember(found.ok_or_else(|| Problem::not_found("delegation", id))?, None))
    }
}
