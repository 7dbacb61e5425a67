//! Spellings: a resource is one resource however its id is spelt, where the contract says how.

use std::sync::Arc;

use super::pass::Pass;
use super::resources::Findings;
use super::{Interruption, resources};
use crate::authority::ActiveVersion;
use crate::model::text::Text;
use crate::policy::rules::ResourceId;

impl Pass<'_> {
    /// A write's repeats and its lease go by the canonical ids, so those are read first. Without
    /// them a repeat could pass for a new call, so it is denied.
    pub(super) async fn learn_canonical_ids(
        &mut self,
        version: &Arc<ActiveVersion>,
    ) -> Result<(), Interruption> {
        let invocation = self.invocation(version);
        let ids = invocation.resource_ids()?;
        self.compare(version).await?;
        let permit = self.permit_lookup(self.conditional_commit(version), version, &ids).await?;
        let seen =
            resources::read_own(&self.gate.reader, &permit, invocation, ids, &mut vec![]).await?;
        self.submission.canonical = Some(invocation.canonical_ids(&seen)?);
        Ok(())
    }

    /// Sorted and distinct. An id that has not been read yet stands for itself.
    pub(super) fn known_canonical_ids(&self, ids: &[ResourceId]) -> Vec<Text> {
        let known = |id| self.submission.canonical.as_ref()?.get(id);
        let mut ids: Vec<_> =
            ids.iter().map(|id| known(&id.text).unwrap_or(&id.text).clone()).collect();
        ids.sort();
        ids.dedup();
        ids
    }

    /// A write starts over if its lease was taken under other ids than the observer now gives.
    pub(super) fn confirm_canonical_ids(
        &mut self,
        version: &ActiveVersion,
        findings: &Findings,
    ) -> Result<(), Interruption> {
        let assumed = self.submission.canonical.clone();
        self.submission.canonical.get_or_insert_default().extend(findings.canonical.clone());
        self.draft.request.resources = findings.resources();
        if assumed != self.submission.canonical && !version.contract().is_read() {
            return Err(Interruption::StartOver);
        }
        Ok(())
    }

    /// Every spelling that the submission has used.
    pub(super) fn aliases(&self) -> Vec<Text> {
        self.submission.canonical.iter().flat_map(|ids| ids.keys().cloned()).collect()
    }
}
