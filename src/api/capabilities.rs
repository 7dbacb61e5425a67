//! Providers, their tools, and the capabilities made of them.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::openapi::{AllOfBuilder, ObjectBuilder, Ref, RefOr, Schema};
use utoipa::{IntoParams, PartialSchema, ToSchema};

use crate::model::capability::{Capability, EvidenceGap, Identity, Lifecycle};
use crate::model::contract::EffectClass;
use crate::model::digest::Digest;
use crate::model::ids::{
    CallId, CapabilityId, DelegationId, GrantId, GroupName, ProviderName, RegistryId,
};
use crate::model::review::Finding;
use crate::model::signature::{Act, Statement};
use crate::model::stop::StopScope;
use crate::model::text::Text;
use crate::model::time::{Span, Timestamp};
use crate::model::user::Remark;

keywords! {
    /// Whether a provider can be reached.
    ProviderState {
        Starting = "starting",
        Up = "up",
        Down = "down",
        NeedsLogin = "needs-login",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ProviderSummary {
    pub id: ProviderName,
    pub state: ProviderState,
    /// The protocol revision in use, or why it is down.
    pub detail: Text,
    pub identity: Identity,
    /// Whether TLS or a pinned file vouches for it. The name that it reports proves nothing.
    pub proven: bool,
    pub tools: usize,
    /// How many resources, templates, prompts and instructions it offers besides.
    #[serde(default)]
    pub others: usize,
    pub checked_at: Option<Timestamp>,
}

/// A tool that a provider lists. Being listed gives it no standing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct DiscoveredTool {
    pub provider: ProviderName,
    pub name: Text,
    pub digest: Digest,
    pub definition: Value,
    /// Why it cannot be admitted.
    pub invalid: Option<Text>,
    /// The capabilities, proposed or admitted, that name it.
    pub capabilities: Vec<CapabilityId>,
    /// A contract to start from, pre-filled from the tool's hints.
    pub draft: Text,
}

/// One version in a list. A capability has at most two that are not retired: one that was
/// admitted, and a candidate.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct CapabilitySummary {
    pub id: CapabilityId,
    pub number: u32,
    pub digest: Digest,
    pub state: Lifecycle,
    pub name: Text,
    pub provider: ProviderName,
    pub tool: Text,
    pub effect: EffectClass,
    pub owner: GroupName,
    pub proposed_at: Timestamp,
    pub review_due: Option<Timestamp>,
    /// The review has run out, or is about to.
    pub review_pressing: bool,
    pub halt: Option<Remark>,
}

impl CapabilitySummary {
    pub fn of(capability: &Capability, now: Timestamp) -> Self {
        let contract = &capability.contract;
        let review_due = capability.review_due();
        // The last fortnight, or the last quarter of a short period.
        let notice = Span::days(14).millis().min(contract.review_every.millis() / 4);
        Self {
            id: capability.id.clone(),
            number: capability.number,
            digest: capability.digest,
            state: capability.state,
            name: capability.name.clone(),
            provider: contract.provider.clone(),
            tool: contract.tool.clone(),
            effect: contract.effect,
            owner: contract.owner.clone(),
            proposed_at: capability.proposed_at,
            review_due,
            review_pressing: capability.state.is_serving()
                && review_due.is_some_and(|due| due.since(now).millis() <= notice),
            halt: capability.halt.clone(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct CapabilityFilter {
    /// Only versions that wait for a reviewer, or only those that do not.
    pub candidate: Option<bool>,
    pub provider: Option<ProviderName>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct WhichVersion {
    /// The newest version, unless given.
    pub version: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CapabilityDetail {
    #[serde(flatten)]
    pub capability: Capability,
    /// For a candidate: the version that admitting it would retire.
    pub replaces: Option<CapabilitySummary>,
    /// How it differs from that version, the gravest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<crate::model::review::Change>,
    pub evidence_gaps: Vec<EvidenceGap>,
    /// What the scan finds in the definition. A high one needs a waiver before admission.
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// How many live delegations cover it.
    pub delegations: u64,
    /// Whether any call's effect has been verified.
    pub verified: bool,
    /// Calls in each of the last 24 hours, oldest first.
    pub activity: Vec<u64>,
}

/// A reviewer's signed admission.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Admit {
    pub digest: Digest,
    /// Let the delegations that cover the version before cover this one.
    #[serde(default)]
    pub carry_over: bool,
}

impl Admit {
    pub fn statement(&self, registry: &RegistryId, subject: &str) -> Statement {
        let act = if self.carry_over { Act::CarryOver } else { Act::Admit };
        Statement::new(registry, act, subject, self.digest)
    }
}

/// Authority that can be taken away.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Target {
    Capability(CapabilityId),
    Delegation(DelegationId),
    Grant(GrantId),
    Stop(StopScope),
}

/// What taking authority away touches: asked beforehand as a preview, and returned afterwards.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Impact {
    pub delegations: Vec<DelegationId>,
    /// Held and approved calls, which are voided.
    pub holds: Vec<CallId>,
    /// Revoked, except by a stop, under which they only wait.
    pub grants: Vec<GrantId>,
    /// Calls already sent, which may still finish.
    pub running: Vec<CallId>,
    pub last_allowed: Option<CallId>,
}

/// The thing that was suspended, revoked or stopped, and what that touched.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Withdrawal<T> {
    #[serde(flatten)]
    pub item: T,
    pub impact: Impact,
}

// By hand, for the same reason as a page's.
impl<T: ToSchema> ToSchema for Withdrawal<T> {
    fn name() -> Cow<'static, str> {
        format!("Withdrawal_{}", T::name()).into()
    }

    fn schemas(all: &mut Vec<(String, RefOr<Schema>)>) {
        all.push((T::name().into(), T::schema()));
        T::schemas(all);
    }
}

impl<T: ToSchema> PartialSchema for Withdrawal<T> {
    fn schema() -> RefOr<Schema> {
        let rest = ObjectBuilder::new().property("impact", Ref::from_schema_name(Impact::name()));
        AllOfBuilder::new()
            .item(Ref::from_schema_name(T::name()))
            .item(rest.required("impact"))
            .into()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewStop {
    pub scope: StopScope,
    pub reason: Text,
}
