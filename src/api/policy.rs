//! What a policy would do, found out before it is applied.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::capability::CaseResult;
use crate::model::contract::Expectation;
use crate::model::digest::Digest;
use crate::model::ids::{AgentName, CallId, CapabilityId};
use crate::model::money::Money;
use crate::model::policy::PolicyFinding;
use crate::model::text::Text;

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
    /// The replayed calls on which it differs from the policy in force, newest first.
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
