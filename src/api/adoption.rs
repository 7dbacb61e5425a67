//! Admitting a provider's tools as one batch.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::capability::{EvidenceGap, Pin, PinDigests};
use crate::model::contract::EffectClass;
use crate::model::digest::Digest;
use crate::model::ids::{CapabilityId, Environment, GroupName, ProviderName, RegistryId};
use crate::model::review::Finding;
use crate::model::signature::{Act, Statement};
use crate::model::source::Source;
use crate::model::text::Text;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Adopt {
    pub provider: ProviderName,
    /// Globs over the names of its tools. None means all.
    #[serde(default)]
    pub tools: Vec<Text>,
    /// A contract without its `tool`.
    #[serde(default)]
    pub template: Option<Source>,
    /// Draft nothing, and renew the reviews of the capabilities that are in service.
    #[serde(default)]
    pub renew: bool,
    /// The other providers are being adopted too, so a name that they share gets this one's before it.
    #[serde(default)]
    pub with_others: bool,
}

/// A request to admit the plan that has this digest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AdoptPlan {
    pub adopt: Adopt,
    pub digest: Digest,
}

impl AdoptPlan {
    /// An admission, whose subject `providers/NAME` no capability's id can be taken for.
    pub fn statement(&self, registry: &RegistryId) -> Statement {
        Statement::new(
            registry,
            Act::Admit,
            &format!("providers/{}", self.adopt.provider),
            self.digest,
        )
    }
}

keywords! {
    /// Whether a batch is only a plan.
    AdoptionState {
        Planned = "planned",
        Admitted = "admitted",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Adoption {
    pub id: ProviderName,
    pub state: AdoptionState,
    /// Of the list of the versions' digests.
    pub digest: Digest,
    pub capabilities: Vec<Adopted>,
    pub left_out: Vec<LeftOut>,
}

/// A drafted version that has a passing receipt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Adopted {
    pub id: CapabilityId,
    pub digest: Digest,
    pub tool: Text,
    /// The name that agents see.
    pub name: Text,
    pub description: Text,
    pub effect: EffectClass,
    pub owner: GroupName,
    pub contract_text: Text,
    /// The profile that its contract is from. Without one it is from the hints, or a template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<Text>,
    pub evidence_gaps: Vec<EvidenceGap>,
    /// A high one is here only if it was waived.
    pub findings: Vec<Finding>,
    /// With the contract and the name, these give `digest`.
    pub environments: BTreeSet<Environment>,
    pub number: u32,
    pub pin: Pin,
    pub observer_pin: Option<PinDigests>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub lookup_pins: BTreeMap<Text, PinDigests>,
}

keywords! {
    /// Why a tool is not in a batch.
    Omission {
        /// It is already a capability.
        Admitted = "admitted",
        /// A contract for it waits for a reviewer.
        Proposed = "proposed",
        /// Its capability was revoked, and it was not asked for by name.
        Revoked = "revoked",
        Invalid = "invalid",
        /// The scan has a high finding.
        Findings = "findings",
        /// The template does not fit it, or a case fails.
        Unbound = "unbound",
        /// Another capability has its id, or the name that agents would see.
        Clash = "clash",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LeftOut {
    pub tool: Text,
    pub cause: Omission,
    pub detail: Text,
}

/// A reviewer's word that the findings in one version's definition are acceptable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Waive {
    pub digest: Digest,
    pub reason: Text,
}

impl Waive {
    pub fn statement(&self, registry: &RegistryId, id: &CapabilityId) -> Statement {
        Statement::new(registry, Act::Waive, id.as_str(), self.digest).because(&self.reason)
    }
}
