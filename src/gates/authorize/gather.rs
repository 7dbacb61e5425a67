//! Gathering the facts about a call from the snapshot, earlier calls and the providers.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::join_all;

use super::facts::{Basis, StoredFacts};
use super::pass::Pass;
use super::policy::PolicyOutcome;
use super::{
    Authorizer, ComparedSession, Facts, Interruption, arguments, caps, eligibility, limits, policy,
    resources,
};
use crate::authority::ActiveVersion;
use crate::gates::denials::{observer_down, provider_down};
use crate::gates::intent::Attachment;
use crate::gates::lease::SEND_WITHIN;
use crate::gates::quotas::{BYTES_A_CALL, StorageRoom};
use crate::mcp::provider::Fence;
use crate::model::call::TargetCheck;
use crate::model::contract::Observer;
use crate::model::delegation::Delegation;
use crate::model::digest::Digest;
use crate::model::ids::CallId;
use crate::model::reason::{Denial, Reason};
use crate::model::text::Text;
use crate::model::time::Timestamp;
use crate::policy::rules::{Resource, ResourceId};
use crate::providers::{Freshness, LookupPermit};
use crate::store::{Commit, ResourceKey};

/// What is known of a call before the store's writer is taken.
pub struct Gathered {
    pub version: Arc<ActiveVersion>,
    pub session: ComparedSession,
    pub resources: Vec<Resource>,
    pub aliases: Vec<Text>,
    pub witnesses: BTreeSet<ResourceKey>,
    /// The values in its arguments, if a result could ever vouch for one under its delegation.
    pub sent_keys: Option<Vec<Digest>>,
    /// The open call that this pass tries to run.
    pub resumed: Option<CallId>,
    pub forecast: PolicyOutcome,
    /// A read that needs nobody's approval, and that no earlier call bears on.
    pub is_plain_read: bool,
    pub room: StorageRoom,
    /// Counted from before the decision, which extends the lease.
    pub fence: Fence,
}

impl Pass<'_> {
    pub(super) async fn gather_from_providers(&mut self) -> Result<Gathered, Interruption> {
        let version = self.eligible_version()?;
        let contract = version.contract();
        let is_write = !contract.is_read();
        let room = self.check_room()?;
        arguments::check(self.invocation(&version), &self.snapshot.policies)?;

        if is_write && contract.has_canonical_id() && self.submission.canonical.is_none() {
            Box::pin(self.learn_canonical_ids(&version)).await?;
        }
        let looks_back = is_write || self.submission.attachment != Attachment::Alone;
        let leased = if is_write { Box::pin(self.lease_if_new(&version)).await? } else { None };
        let resumed = match looks_back && leased.is_none() {
            true => Box::pin(self.check_repeats(&version)).await?,
            false => None,
        };

        let ids = self.invocation(&version).resource_ids()?;
        self.draft.request.resources = self.known_canonical_ids(&ids);
        if is_write && leased.is_none() {
            Box::pin(self.lease_resources(&version, resumed.as_ref())).await?;
        }
        let session = self.compare(&version).await?;
        let permit = match leased {
            // Comparing can take long, and an expiry raises no epoch.
            Some(_) if self.gate.store.now() >= self.authority_ends(&version) => {
                return Err(Interruption::StartOver);
            }
            Some(permit) => permit,
            None => self.permit_lookup(self.conditional_commit(&version), &version, &ids).await?,
        };
        let (reader, mut before) = (&self.gate.reader, vec![]);
        let findings =
            resources::inspect(reader, &permit, self.invocation(&version), ids, &mut before)
                .await?;
        if contract.has_canonical_id() {
            self.confirm_canonical_ids(&version, &findings)?;
        }
        self.before = before;
        self.draft.request.amount = findings.amount;
        self.draft.limit = limits::against_limit(&self.delegation.terms, findings.amount, &[]);
        let salt = &self.gate.instance.salt;
        self.draft.caps =
            caps::of_call(self.invocation(&version), salt, findings.amount, &findings.seen)?;
        if !findings.targets.is_empty() {
            let Delegation { id, terms, .. } = &*self.delegation;
            self.draft.targets =
                Box::pin(self.gate.vouching.check(Some(id), terms, &findings.targets)).await?;
        }
        let witnesses = self.invocation(&version).shared_witnesses(&findings.seen);
        if !witnesses.is_subset(&self.submission.witnesses) {
            // They are known only now, and must be leased before they are read.
            self.submission.witnesses.extend(witnesses);
            return Err(Interruption::StartOver);
        }
        let sent_keys = (self.snapshot.may_vouch_under(&self.delegation.terms))
            .then(|| self.gate.vouching.sent_keys(&self.arguments.value));

        let fence = Fence::after(SEND_WITHIN);
        let aliases = self.aliases();
        let context = self.policy_context(self.gate.store.now());
        let forecast = policy::ask(
            self.invocation(&version),
            context,
            &self.draft.request,
            &aliases,
            self.draft.limit.as_ref(),
        );
        let is_plain_read =
            !looks_back && !matches!(forecast.quorum, Ok(1..)) && !self.has_unvouched();
        Ok(Gathered {
            version,
            session,
            resources: findings.seen,
            aliases,
            witnesses,
            sent_keys,
            resumed,
            forecast,
            is_plain_read,
            room,
            fence,
        })
    }

    pub(super) fn facts<'b>(
        &'b self,
        gathered: &'b Gathered,
        records: &'b StoredFacts,
        now: Timestamp,
    ) -> Facts<'b> {
        Facts {
            invocation: self.invocation(&gathered.version),
            context: self.policy_context(now),
            basis: Basis::Delegated {
                delegation: &self.delegation,
                stops: &self.snapshot.stops,
                patience: self.submission.intent.patience,
            },
            request: &self.draft.request,
            aliases: &gathered.aliases,
            limit: self.draft.limit.as_ref(),
            caps: &self.draft.caps,
            forecast: Some(&gathered.forecast),
            records,
        }
    }

    pub(super) fn has_unvouched(&self) -> bool {
        self.draft.targets.iter().any(TargetCheck::is_unvouched)
    }

    /// A tool that the delegation never covered is denied as one that does not exist.
    fn eligible_version(&self) -> Result<Arc<ActiveVersion>, Denial> {
        let now = self.gate.store.now();
        self.delegation.check_alive(now)?;
        let known =
            self.version.clone().filter(|it| self.delegation.terms.ever_covered(&it.capability));
        let version = known.ok_or_else(|| Reason::UnknownTool.because("There is no such tool."))?;
        eligibility::check(
            &self.snapshot.stops,
            &self.delegation,
            &version,
            &self.gate.instance.environment,
            now,
        )?;
        Ok(version)
    }

    fn check_room(&self) -> Result<StorageRoom, Denial> {
        let Authorizer { store, quotas, instance, .. } = self.gate;
        if !store.has_room() {
            return Err(Reason::StoreUnavailable
                .because("Sayso's disk is full, and no call runs without a record."));
        }
        match quotas.store(&self.delegation.id, BYTES_A_CALL, store.now()) {
            StorageRoom::Nothing => Err(Reason::RateExceeded.because(format!(
                "The delegation has stored its limit of {} bytes a day (limits.stored_per_delegation).",
                instance.limits.stored_per_delegation
            ))),
            room => Ok(room),
        }
    }

    /// Any drift that this finds raises the epoch, so the call starts over and meets a suspension.
    pub(super) async fn compare(
        &self,
        version: &Arc<ActiveVersion>,
    ) -> Result<ComparedSession, Interruption> {
        let Authorizer { store, providers, comparer, .. } = self.gate;
        let contract = version.contract();
        let freshness = if contract.is_read() { Freshness::Recent } else { Freshness::ToolsNow };
        let key = self.invocation(version).session_key();
        let upstream =
            providers.session(&contract.provider, key.clone()).await.map_err(provider_down)?;
        let compare_observer = async |observer: &Observer| {
            let first = providers.upstream(&observer.provider).map_err(observer_down)?;
            let compared = match observer.tool {
                Some(_) if observer.provider == contract.provider => Ok(()),
                Some(_) => {
                    let session = providers.session(&observer.provider, key.clone()).await;
                    let session = session.map_err(observer_down)?;
                    comparer.listing(&session, freshness).await.map(drop)
                }
                None => comparer.compare_settings(&first, vec![version]).await,
            };
            compared.map_err(|error| error.into_denial(observer_down))
        };
        let (mut distinct, mut observers) = (BTreeSet::new(), vec![]);
        for (_, observer) in contract.observers() {
            if distinct.insert((&observer.provider, observer.tool.is_some())) {
                observers.push(compare_observer(observer));
            }
        }
        let (listing, observers) = tokio::join!(
            comparer.listing_with(&upstream, freshness, [&contract.tool]),
            join_all(observers)
        );
        let epoch = store.head().epoch;
        if epoch != self.snapshot.epoch {
            return Err(Interruption::Outdated(epoch));
        }
        let listing = listing.map_err(|error| error.into_denial(provider_down))?;
        observers.into_iter().collect::<Result<(), _>>()?;
        Ok(ComparedSession { upstream, channel: listing.channel.clone() })
    }

    pub(super) async fn permit_lookup(
        &self,
        commit: Commit<'_>,
        version: &ActiveVersion,
        ids: &[ResourceId],
    ) -> Result<LookupPermit, Interruption> {
        let call =
            self.submission.joined().or(self.submission.in_place_of()).unwrap_or(&self.draft.id);
        Ok(LookupPermit::issue(
            commit,
            version.capability.clone(),
            &self.delegation.terms,
            ids,
            Some(call),
        )
        .await?)
    }
}
