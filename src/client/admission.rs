//! The routes for adopting a provider, waiving findings and turning a candidate down.

use super::{Client, Result, shown};
use crate::api::{
    Adopt, Adoption, AsSeen, CapabilityDetail, CapabilitySummary, SignedAdopt, Waive,
};
use crate::model::digest::Digest;
use crate::model::ids::CapabilityId;
use crate::model::text::Text;

impl Client {
    /// What adopting would admit and leave out. It changes nothing.
    pub async fn plan_adoption(&self, adopt: &Adopt) -> Result<Adoption> {
        let plan = self.0.transport.post("v1/adoptions/plan", adopt).await?;
        shown::adoption(&plan).map(|()| plan)
    }

    /// Admits the plan that has this digest, all of it or nothing.
    pub async fn adopt(&self, adopt: &Adopt, digest: Digest) -> Result<Adoption> {
        let signature = self.sign(adopt.statement(&self.about().registry, digest)).await?;
        let signed = SignedAdopt { adopt: adopt.clone(), digest, signature };
        self.0.transport.post("v1/adoptions", &signed).await
    }

    /// Lets the version with this digest be admitted in spite of its high findings.
    pub async fn waive(
        &self,
        id: &CapabilityId,
        digest: Digest,
        reason: impl Into<Text>,
    ) -> Result<CapabilityDetail> {
        let waive = Waive { digest, reason: reason.into() };
        let statement = waive.statement(&self.about().registry, id);
        self.post_signed(&format!("v1/capabilities/{id}/waive"), statement, waive).await
    }

    /// Retires the candidate, and leaves the admitted version in service.
    pub async fn reject_candidate(
        &self,
        id: &CapabilityId,
        seen: impl Into<AsSeen>,
    ) -> Result<CapabilitySummary> {
        self.0.transport.post(&format!("v1/capabilities/{id}/reject"), &seen.into()).await
    }
}
