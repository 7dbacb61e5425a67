//! Reading capabilities.

use super::Capabilities;
use crate::api::{CapabilityDetail, CapabilityFilter, CapabilitySummary};
use crate::authority::ActiveVersion;
use crate::model::capability::{Capability, Lifecycle};
use crate::model::digest::Digest;
use crate::model::ids::CapabilityId;
use crate::model::listing::{Listing, Page};
use crate::model::problem::{Outcome, Problem};
use crate::model::time::Span;
use crate::review::{diff_versions, scan_definition};

impl Capabilities {
    pub async fn capabilities(
        &self,
        listing: &Listing,
        filter: &CapabilityFilter,
    ) -> Outcome<Page<CapabilitySummary>> {
        let (versions, now) = (self.store.read().await?.versions().await?, self.store.now());
        let wanted = versions.iter().filter(|it| {
            (listing.all || it.state != Lifecycle::Retired)
                && filter.candidate.is_none_or(|wanted| wanted == it.state.is_candidate())
                && filter.provider.as_ref().is_none_or(|only| *only == it.contract.provider)
        });
        Ok(Page::of(
            wanted.map(|version| CapabilitySummary::of(version, now)),
            listing,
            |it| format!("{} {:010}", it.id, it.number),
            |it| {
                format!(
                    "{} {} {} {} {} {}",
                    it.id, it.name, it.provider, it.effect, it.state, it.owner
                )
            },
        ))
    }

    /// The newest version, unless one is named.
    pub async fn capability(
        &self,
        id: &CapabilityId,
        version: Option<Digest>,
    ) -> Outcome<CapabilityDetail> {
        let Some(digest) = version else {
            return self.describe(self.newest_version(id).await?).await;
        };
        let found = self.store.read().await?.version(digest).await?.filter(|it| it.id == *id);
        self.describe(found.ok_or_else(|| Problem::not_found("version", digest))?).await
    }

    /// The newest that is not retired, if there is one.
    pub(super) async fn newest_version(&self, id: &CapabilityId) -> Outcome<Capability> {
        let versions = self.store.read().await?.versions_of(id).await?;
        let newest = versions.into_iter().min_by_key(|it| it.state == Lifecycle::Retired);
        newest.ok_or_else(|| Problem::not_found("capability", id))
    }

    pub(super) async fn describe(&self, capability: Capability) -> Outcome<CapabilityDetail> {
        let (snapshot, now) = (self.authority.snapshot().await?, self.store.now());
        let replaces = (snapshot.live().map(|active| &*active.capability))
            .find(|live| live.id == capability.id && capability.state.is_candidate());
        let changes = replaces.map(|live| diff_versions(live, &capability)).unwrap_or_default();
        let replaces = replaces.map(|live| CapabilitySummary::of(live, now));
        let mut db = self.store.read().await?;
        let (mut activity, mut delegations) = (vec![0; 24], 0);
        if capability.admission.is_some() {
            let mut end = now + Span::seconds(1);
            for calls in activity.iter_mut().rev() {
                let start = end - Span::minutes(60);
                *calls = db.count_calls(&capability.id, start, end).await?;
                end = start;
            }
            let live = db.live_delegations(now).await?;
            delegations = live.iter().filter(|it| it.terms.covers(&capability)).count() as u64;
        }
        Ok(CapabilityDetail {
            replaces,
            changes,
            evidence_gaps: self.qualifier.evidence_gaps(&ActiveVersion::new(capability.clone())),
            findings: scan_definition(&capability.pin.definition),
            delegations,
            verified: db.has_verified_effect(&capability.id).await?,
            activity,
            capability,
        })
    }
}
