//! Providers, capabilities, drift and skills. What a reviewer will sign for is checked against its
//! digest by [`shown`] before it is handed on.

use super::{Client, Result, shown};
use crate::api::endpoints::*;
use crate::api::{
    AcceptDrift, AcceptDriftBatch, AcceptedDrift, Admit, AdmitSkill, Adopt, AdoptPlan, Adoption,
    AsSeen, CapabilityDetail, CapabilityFilter, CapabilitySummary, DiscoveredTool, DriftBatch,
    DriftDetail, DriftSelection, Empty, NewSkill, ProviderSummary, SkillDetail, Waive,
    WhichVersion, Withdrawal,
};
use crate::api::{ApplyPlan, Plan, PlanRequest};
use crate::model::capability::Lifecycle;
use crate::model::digest::Digest;
use crate::model::drift::Drift;
use crate::model::ids::{CapabilityId, DriftId, SkillName};
use crate::model::listing::{Listing, Page};
use crate::model::skill::Skill;
use crate::model::source::Source;
use crate::model::text::Text;
use crate::review::diff_versions;

impl Client {
    pub async fn providers(&self, listing: &Listing) -> Result<Page<ProviderSummary>> {
        self.list(&PROVIDERS, listing).await
    }

    pub async fn refresh_providers(&self) -> Result<Page<ProviderSummary>> {
        self.post(&REFRESH_PROVIDERS, &(), &Empty {}).await
    }

    pub async fn tools(
        &self,
        listing: &Listing,
        filter: &CapabilityFilter,
    ) -> Result<Page<DiscoveredTool>> {
        self.get(&TOOLS, &(), (listing.clone(), filter.clone())).await
    }

    pub async fn capabilities(
        &self,
        listing: &Listing,
        filter: &CapabilityFilter,
    ) -> Result<Page<CapabilitySummary>> {
        self.get(&CAPABILITIES, &(), (listing.clone(), filter.clone())).await
    }

    /// The newest version, unless one is named.
    pub async fn capability(
        &self,
        id: &CapabilityId,
        version: Option<Digest>,
    ) -> Result<CapabilityDetail> {
        self.checked(self.get(&CAPABILITY, id, WhichVersion { version }).await?).await
    }

    pub async fn propose(&self, contract: &Source) -> Result<CapabilityDetail> {
        self.checked(self.post(&PROPOSE, &(), contract).await?).await
    }

    pub async fn qualify(&self, id: &CapabilityId) -> Result<CapabilityDetail> {
        self.checked(self.post(&QUALIFY, id, &Empty {}).await?).await
    }

    /// Lets the version with this digest be admitted in spite of its high findings.
    pub async fn waive(
        &self,
        id: &CapabilityId,
        digest: Digest,
        reason: impl Into<Text>,
    ) -> Result<CapabilityDetail> {
        self.post_signed(&WAIVE, id, &Waive { digest, reason: reason.into() }).await
    }

    pub async fn admit(
        &self,
        id: &CapabilityId,
        digest: Digest,
        carry_over: bool,
    ) -> Result<CapabilityDetail> {
        self.post_signed(&ADMIT, id, &Admit { digest, carry_over }).await
    }

    pub async fn reject_candidate(
        &self,
        id: &CapabilityId,
        seen: impl Into<AsSeen>,
    ) -> Result<CapabilitySummary> {
        self.post(&REJECT_CANDIDATE, id, &seen.into()).await
    }

    pub async fn suspend_capability(
        &self,
        id: &CapabilityId,
        seen: impl Into<AsSeen>,
    ) -> Result<Withdrawal<CapabilitySummary>> {
        self.post(&SUSPEND_CAPABILITY, id, &seen.into()).await
    }

    /// Without a digest, it signs for the version that is suspended now.
    pub async fn resume_capability(
        &self,
        id: &CapabilityId,
        seen: impl Into<AsSeen>,
    ) -> Result<CapabilitySummary> {
        let mut seen = seen.into();
        if seen.digest.is_none() {
            let CapabilityDetail { capability, replaces, .. } = self.capability(id, None).await?;
            let suspended = replaces.filter(|it| it.state == Lifecycle::Suspended);
            seen.digest = Some(suspended.map_or(capability.digest, |it| it.digest));
        }
        self.post_signed(&RESUME_CAPABILITY, id, &seen).await
    }

    pub async fn revoke_capability(
        &self,
        id: &CapabilityId,
        seen: impl Into<AsSeen>,
    ) -> Result<Withdrawal<CapabilitySummary>> {
        self.post(&REVOKE_CAPABILITY, id, &seen.into()).await
    }

    pub async fn plan_adoption(&self, adopt: &Adopt) -> Result<Adoption> {
        let plan = self.post(&PLAN_ADOPTION, &(), adopt).await?;
        shown::adoption(&plan).map(|()| plan)
    }

    /// Admits the plan that has this digest, all of it or nothing.
    pub async fn adopt(&self, adopt: &Adopt, digest: Digest) -> Result<Adoption> {
        self.post_signed(&ADOPT, &(), &AdoptPlan { adopt: adopt.clone(), digest }).await
    }

    pub async fn plan(&self, folder: &PlanRequest) -> Result<Plan> {
        shown::plan(self.post(&PLAN, &(), folder).await?, folder)
    }

    pub async fn apply(&self, plan: &ApplyPlan) -> Result<Plan> {
        self.post_signed(&APPLY_PLAN, &(), plan).await
    }

    /// What a candidate changes is worked out again here, from two versions that have their digests.
    async fn checked(&self, mut detail: CapabilityDetail) -> Result<CapabilityDetail> {
        shown::capability(&detail.capability)?;
        if let Some(old) = &detail.replaces {
            let old =
                self.get(&CAPABILITY, &old.id, WhichVersion { version: Some(old.digest) }).await?;
            shown::capability(&old.capability)?;
            detail.changes = diff_versions(&old.capability, &detail.capability);
        }
        Ok(detail)
    }

    pub async fn drift_items(&self, listing: &Listing) -> Result<Page<Drift>> {
        self.list(&DRIFT_ITEMS, listing).await
    }

    /// A capability's id will do in place of its newest item's.
    pub async fn drift(&self, id: &DriftId) -> Result<DriftDetail> {
        let detail = self.get(&DRIFT, id, ()).await?;
        let pinned = self.capability(&detail.drift.capability, Some(detail.drift.version)).await?;
        shown::drift(detail, &pinned.capability)
    }

    pub async fn accept_drift(
        &self,
        id: &DriftId,
        digest: Digest,
        carry_over: bool,
        waive: Option<Text>,
    ) -> Result<AcceptedDrift> {
        self.post_signed(
            &ACCEPT_DRIFT,
            id,
            &AcceptDrift { admit: Admit { digest, carry_over }, waive },
        )
        .await
    }

    pub async fn reject_drift(&self, id: &DriftId, seen: impl Into<AsSeen>) -> Result<Drift> {
        self.post(&REJECT_DRIFT, id, &seen.into()).await
    }

    /// Changes nothing but what a fresh listing of the providers records.
    pub async fn preview_drift_batch(&self, selection: &DriftSelection) -> Result<DriftBatch> {
        let batch = self.post(&PREVIEW_DRIFT_BATCH, &(), selection).await?;
        shown::drift_batch(&batch).map(|()| batch)
    }

    pub async fn accept_drift_batch(
        &self,
        selection: &DriftSelection,
        digest: Digest,
        carry_over: bool,
    ) -> Result<DriftBatch> {
        let accept =
            AcceptDriftBatch { selection: selection.clone(), admit: Admit { digest, carry_over } };
        self.post_signed(&ACCEPT_DRIFT_BATCH, &(), &accept).await
    }

    pub async fn skills(&self, listing: &Listing) -> Result<Page<Skill>> {
        self.list(&SKILLS, listing).await
    }

    /// The newest version that is not retired, unless one is named.
    pub async fn skill(&self, id: &SkillName, version: Option<Digest>) -> Result<SkillDetail> {
        let detail = self.get(&SKILL, id, WhichVersion { version }).await?;
        shown::skill(&detail.skill).map(|()| detail)
    }

    pub async fn admitted_skill(&self, id: &SkillName) -> Result<SkillDetail> {
        self.get(&ADMITTED_SKILL, id, ()).await
    }

    pub async fn propose_skill(&self, new: &NewSkill) -> Result<SkillDetail> {
        let detail = self.post(&PROPOSE_SKILL, &(), new).await?;
        shown::skill(&detail.skill).map(|()| detail)
    }

    pub async fn admit_skill(
        &self,
        id: &SkillName,
        digest: Digest,
        waive: Option<Text>,
    ) -> Result<SkillDetail> {
        self.post_signed(&ADMIT_SKILL, id, &AdmitSkill { digest, waive }).await
    }

    pub async fn reject_skill(&self, id: &SkillName, seen: impl Into<AsSeen>) -> Result<Skill> {
        self.post(&REJECT_SKILL, id, &seen.into()).await
    }

    pub async fn revoke_skill(&self, id: &SkillName, seen: impl Into<AsSeen>) -> Result<Skill> {
        self.post(&REVOKE_SKILL, id, &seen.into()).await
    }
}
