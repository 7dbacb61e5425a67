//! What a policy would do, found out before it is applied.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::capability::CaseResult;
use crate::model::contract::Expectation;
use crate::model::digest::Digest;
use crate::model::ids::{AgentName, CallId, CapabilityId};
use crate::model::money::Money;
use crate::model::policy::PolicyFinding;
use crate::model::source::Source;
use crate::model::text::Text;
use crate::model::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PolicyTrial {
    #[serde(flatten)]
    pub policy: Source,
    /// Replay all the calls since then, and not only the latest of each capability.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
}

/// What a policy would make of the replayed calls that one rule decides.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RuleTally {
    pub flow: usize,
    pub ask: usize,
    pub denied: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PolicyReport {
    pub digest: Digest,
    /// There are no errors, and every case gave what its contract expects.
    pub passed: bool,
    /// Names and types that the admitted capabilities do not have.
    pub errors: Vec<PolicyFinding>,
    pub warnings: Vec<PolicyFinding>,
    pub cases: Vec<PolicyCase>,
    /// How many recorded calls were put to it.
    pub replayed: usize,
    /// How many were not, since their arguments are erased or not mine to read.
    pub skipped: usize,
    pub total: RuleTally,
    /// By `@id`. A call that several rules decide counts for each.
    pub by_rule: BTreeMap<Text, RuleTally>,
    /// On how many it differs from the policy in force.
    pub changed: usize,
    /// The newest thousand of those.
    pub changes: Vec<PolicyChange>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PolicyCase {
    pub capability: CapabilityId,
    #[serde(flatten)]
    pub result: CaseResult,
}

impl PolicyCase {
    pub fn passed(&self) -> bool {
        self.result.actual == Some(self.result.expected)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PolicyChange {
    pub call: CallId,
    pub capability: CapabilityId,
    pub agent: AgentName,
    pub amount: Option<Money>,
    pub before: PolicyAnswer,
    pub after: PolicyAnswer,
}

/// What one policy set makes of one call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PolicyAnswer {
    pub decision: Expectation,
    /// How many people must approve. Absent if it is denied.
    pub quorum: Option<u8>,
    /// The `@id`s of the policies that decided it.
    pub rules: Vec<Text>,
    /// Why policy could not be evaluated, which denies.
    pub error: Option<Text>,
}
