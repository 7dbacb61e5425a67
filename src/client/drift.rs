//! The routes for drift.

use super::{Client, Result, shown};
use crate::api::*;
use crate::model::digest::Digest;
use crate::model::drift::Drift;
use crate::model::ids::DriftId;
use crate::model::listing::{Listing, Page};
use crate::model::signature::Statement;
use crate::model::text::Text;

impl Client {
    pub async fn drift_items(&self, listing: &Listing) -> Result<Page<Drift>> {
        self.0.transport.get("v1/drift", listing).await
    }

    /// A capability's id will do in place of its newest item's.
    pub async fn drift(&self, id: &DriftId) -> Result<DriftDetail> {
        let detail: DriftDetail = self.0.transport.get(&format!("v1/drift/{id}"), &()).await?;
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
        let admit = self.sign_acceptance(id.as_str(), digest, carry_over, waive.clone()).await?;
        self.0.transport.post(&format!("v1/drift/{id}/accept"), &AcceptDrift { admit, waive }).await
    }

    pub async fn reject_drift(&self, id: &DriftId, seen: impl Into<AsSeen>) -> Result<Drift> {
        self.0.transport.post(&format!("v1/drift/{id}/reject"), &seen.into()).await
    }

    /// Changes nothing but what a fresh look at the providers records.
    pub async fn preview_drift_batch(&self, selection: &DriftSelection) -> Result<DriftBatch> {
        let batch = self.0.transport.post("v1/drift/preview", selection).await?;
        shown::drift_batch(&batch).map(|()| batch)
    }

    pub async fn accept_drift_batch(
        &self,
        selection: &DriftSelection,
        digest: Digest,
        carry_over: bool,
    ) -> Result<DriftBatch> {
        let admit = self.sign_acceptance(DriftBatch::SUBJECT, digest, carry_over, None).await?;
        let accept = AcceptDriftBatch { selection: selection.clone(), admit };
        self.0.transport.post("v1/drift/accept", &accept).await
    }

    async fn sign_acceptance(
        &self,
        subject: &str,
        digest: Digest,
        carry_over: bool,
        waive: Option<Text>,
    ) -> Result<Admit> {
        let statement = Admit::statement(&self.about().registry, subject, digest, carry_over);
        let signature = self.sign(Statement { reason: waive, ..statement }).await?;
        Ok(Admit { digest, carry_over, signature })
    }
}
