//! Reviewing drift.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Admit, CapabilitySummary, Impact};
use crate::model::capability::Pin;
use crate::model::digest::Digest;
use crate::model::drift::{ChangeClass, Drift};
use crate::model::ids::{CallId, DriftId, ProviderName, RegistryId};
use crate::model::review::{Change, Finding};
use crate::model::signature::Statement;
use crate::model::text::Text;

/// What changed, and what that does to authority.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DriftDetail {
    #[serde(flatten)]
    pub drift: Drift,
    /// The version that drifted, as it stands now.
    pub standing: CapabilitySummary,
    pub pinned: Pin,
    pub pinned_observer: Option<Pin>,
    /// In the tool's definition.
    pub changes: Vec<Change>,
    pub observer_changes: Vec<Change>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub lookup_changes: BTreeMap<Text, Vec<Change>>,
    /// In the identity of the tool's provider, and of the observer's.
    pub identity_changes: Vec<Change>,
    /// In the definition that was seen. Accepting a high one takes a waiver.
    pub findings: Vec<Finding>,
    pub readers: Vec<Reader>,
    pub recent_calls: RecentCalls,
    /// What accepting touches: the delegations that need a carry-over, and the holds and grants
    /// that are voided either way.
    pub impact: Impact,
    /// Why it cannot be accepted. A high finding is not among them, since it can be waived.
    pub obstacles: Vec<Text>,
}

keywords! {
    /// Where a changed field is read.
    ReaderKind {
        Contract = "contract",
        Policy = "policy",
    }
}

/// A contract's expression or a policy that reads a changed field.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Reader {
    pub kind: ReaderKind,
    /// The contract's key, such as `amount.value`, or the policy's id.
    pub name: Text,
    /// Such as `arguments.amount_cents`.
    pub reads: Vec<Text>,
}

/// The capability's latest calls that fit the pinned schema, tried against the new one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RecentCalls {
    pub checked: usize,
    pub refused: usize,
    /// The newest few of those refused.
    pub examples: Vec<CallId>,
}

/// A reviewer's signed acceptance of one item.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AcceptDrift {
    pub admit: Admit,
    /// Why the high findings in this exact definition are harmless.
    pub waive: Option<Text>,
}

impl AcceptDrift {
    pub fn statement(&self, registry: &RegistryId, id: &DriftId) -> Statement {
        Statement { reason: self.waive.clone(), ..self.admit.statement(registry, id.as_str()) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AcceptedDrift {
    #[serde(flatten)]
    pub drift: Drift,
    /// The version that took the drifted one's place.
    pub admitted: CapabilitySummary,
    pub carried_over: bool,
    /// How many live delegations covered the drifted version.
    pub delegations: usize,
}

/// Which open items a batch is made from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DriftSelection {
    /// Every provider, unless given.
    pub provider: Option<ProviderName>,
    pub up_to: ChangeClass,
}

/// Items that one signature accepts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DriftBatch {
    pub digest: Digest,
    pub items: Vec<Drift>,
    pub left_out: Vec<DriftLeftOut>,
    /// How many live delegations cover any of the drifted versions.
    pub delegations: usize,
}

impl DriftBatch {
    /// The subject of the signed statement.
    pub const SUBJECT: &str = "drift";
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DriftLeftOut {
    #[serde(flatten)]
    pub drift: Drift,
    pub why: Text,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AcceptDriftBatch {
    pub selection: DriftSelection,
    pub admit: Admit,
}
