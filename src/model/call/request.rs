//! What an agent asked for, and what the gates noted about it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::contract::{Ceiling, Over};
use crate::model::delegation::Terms;
use crate::model::digest::{Digest, Domain};
use crate::model::ids::CallId;
use crate::model::ids::{AgentName, CapabilityId, DelegationId, Tenant, UserName, Workflow};
use crate::model::money::Money;
use crate::model::text::Text;
use crate::model::time::Span;

/// All that an approval is bound to. Arguments and facts are in it as salted digests, so it can
/// stand in the ledger after they are erased.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Request {
    pub delegation: DelegationId,
    pub agent: AgentName,
    pub user: UserName,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<Tenant>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workflow: Option<Workflow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub purpose: Option<Text>,
    /// The name that the agent called.
    pub tool: Text,
    /// Absent when that name is no capability's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capability: Option<CapabilityId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<Digest>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub amount: Option<Money>,
    pub arguments_digest: Digest,
    /// Of the contract's facts about the resources, if the call was put to a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub facts_digest: Option<Digest>,
    /// For a counter-offer: the call that the agent asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_place_of: Option<CallId>,
}

impl Request {
    /// All that is known of a request before any gate has looked at it.
    pub fn new(
        delegation: DelegationId,
        terms: &Terms,
        tool: &Text,
        arguments_digest: Digest,
    ) -> Self {
        Self {
            delegation,
            agent: terms.agent.clone(),
            user: terms.user.clone(),
            tenant: terms.tenant.clone(),
            workflow: terms.workflow.clone(),
            purpose: terms.purpose.clone(),
            tool: tool.clone(),
            capability: None,
            version: None,
            resources: vec![],
            amount: None,
            arguments_digest,
            facts_digest: None,
            in_place_of: None,
        }
    }

    pub fn digest(&self) -> Digest {
        Digest::of(Domain::Request, self)
    }
}

/// A policy that decided a call, by its `@id` and `@reason`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Rule {
    pub id: Text,
    pub reason: Option<Text>,
}

impl Rule {
    /// The `@reason`s of these rules, each after a space.
    pub fn stated_reasons(rules: &[Self]) -> String {
        let reasons = rules.iter().filter_map(|rule| rule.reason.as_ref());
        reasons.map(|reason| format!(" {}", reason.raw())).collect()
    }
}

/// How an amount stood against the delegation's limit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LimitCheck {
    pub limit: Option<Money>,
    /// Recent amounts on the same resource, which count toward the limit.
    pub recent: Money,
    pub within_limit: bool,
}

/// How a call stands against one total of one cap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct CapCheck {
    pub name: Text,
    /// A salted digest of the cap's name, the tenant and the value of `per`.
    pub counter: Digest,
    /// Whether the total is one of several in the tenant.
    pub is_per: bool,
    pub ceiling: Ceiling,
    pub window: Span,
    pub over: Over,
    /// What other calls have used, in minor units or in calls.
    pub used: i64,
    /// What this call adds. Absent if its amount is in another currency.
    pub share: Option<i64>,
}

impl CapCheck {
    pub fn is_over(&self) -> bool {
        let total = self.share.and_then(|share| share.checked_add(self.used));
        total.is_none_or(|total| total > self.ceiling.units())
    }

    /// The counters of the caps that are passed and that send a call to a person.
    pub fn asking(all: &[Self]) -> BTreeSet<Digest> {
        all.iter().filter(|it| it.over == Over::Ask && it.is_over()).map(|it| it.counter).collect()
    }
}

/// What the repeats of a call are known by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RepeatKey {
    /// Of tenant, user, capability, and the idempotency key or else the arguments.
    pub key: Digest,
    pub arguments: Digest,
    /// Whether there was an idempotency key.
    pub explicit: bool,
}
