//! Planning and applying a folder of contracts and policy.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Admit, PolicyReport};
use crate::ledger::PlanTerms;
use crate::model::capability::{Capability, Receipt};
use crate::model::digest::Digest;
use crate::model::drift::ChangeClass;
use crate::model::ids::{CapabilityId, Environment, RegistryId};
use crate::model::policy::PolicyText;
use crate::model::review::{Change, Finding};
use crate::model::signature::Statement;
use crate::model::source::Source;
use crate::model::text::Text;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PlanRequest {
    pub contracts: Vec<Source>,
    /// Without one, the policy in force stays.
    #[serde(default)]
    pub policy: Option<Source>,
    /// Retire the capabilities that the folder lacks.
    #[serde(default)]
    pub prune: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ApplyPlan {
    pub folder: PlanRequest,
    pub digest: Digest,
    #[serde(default)]
    pub carry_over: bool,
}

impl ApplyPlan {
    pub fn subject(&self) -> &'static str {
        PlanTerms::SUBJECTS[usize::from(self.folder.prune)]
    }

    pub fn statement(&self, registry: &RegistryId) -> Statement {
        Admit { digest: self.digest, carry_over: self.carry_over }
            .statement(registry, self.subject())
    }
}

keywords! {
    /// What a plan does to one capability, or to the policy.
    PlanAction {
        Add = "add",
        Change = "change",
        Retire = "retire",
        Policy = "policy",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    pub environment: Environment,
    /// Of `terms`. It is the same whoever plans, and with or without pruning.
    pub digest: Digest,
    pub terms: PlanTerms,
    /// The gravest first.
    pub changes: Vec<PlannedChange>,
    pub unchanged: usize,
    /// What is in service and not in the folder.
    pub absent: Vec<CapabilityId>,
    /// What the reader should know, and the plan does not change.
    pub notes: Vec<Text>,
    /// Why it cannot be applied.
    pub problems: Vec<PlanProblem>,
    /// The policy's check against the planned capabilities and, if it changes, its replay.
    pub policy: Option<PolicyReport>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PlannedChange {
    /// A capability's id, or `policy`.
    pub id: Text,
    pub action: PlanAction,
    pub class: ChangeClass,
    /// The gravest first.
    pub changes: Vec<Change>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<Box<Capability>>,
    /// The version that it replaces, retires or brings back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<Box<Capability>>,
    /// Absent if its cases need a look-up, which only a reviewer may cause.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub receipt: Option<Receipt>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    /// The policy that it replaces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy_before: Option<PolicyText>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PlanProblem {
    /// It holds no reading and no argument.
    pub summary: Text,
    /// It may hold either.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<Text>,
}

impl PlanProblem {
    pub fn new(summary: impl ToString) -> Self {
        Self { summary: summary.to_string().into(), detail: None }
    }
}
