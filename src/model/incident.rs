//! Something that Sayso could not settle by itself, put to the capability's owners.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::call::{Call, CallStatus};
use super::effect::EffectState;
use super::ids::{CallId, CapabilityId, GroupName, IncidentId, UserName};
use super::problem::Outcome;
use super::text::Text;
use super::time::Timestamp;
use super::user::{Remark, Role, User};

keywords! {
    /// What went wrong.
    IncidentKind {
        Mismatch = "mismatch",
        UnknownOutcome = "unknown-outcome",
        UnreadableEffect = "unreadable-effect",
        /// Two writes to one resource were under way together.
        OverlappingEffects = "overlapping-effects",
        MissingContext = "missing-context",
        ReplayAfterRevocation = "replay-after-revocation",
        /// A provider answered a call that another server had already taken over.
        LateSend = "late-send",
        /// The store is an older copy of itself.
        Restore = "restore",
        /// The clock has stepped back.
        Clock = "clock",
        /// The login to a provider has lapsed.
        NeedsLogin = "needs-login",
    }
}

impl IncidentKind {
    /// Whether writes to the resource need a fresh approval until it is resolved.
    pub fn guards_resource(self) -> bool {
        matches!(self, Self::Mismatch | Self::UnknownOutcome | Self::LateSend)
    }
}

keywords! {
    /// Whether an incident still needs a person.
    IncidentState {
        Open = "open",
        Resolved = "resolved",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Incident {
    pub id: IncidentId,
    pub state: IncidentState,
    pub kind: IncidentKind,
    pub opened_at: Timestamp,
    pub summary: Text,
    /// Absent, like `call`, if it is about the whole registry. An operator may then resolve it too.
    pub capability: Option<CapabilityId>,
    pub owner: GroupName,
    pub resources: Vec<Text>,
    /// The call that it is about. For a replay, the first call.
    pub call: Option<CallId>,
    /// Who approved that call.
    pub approvers: Vec<UserName>,
    pub effect: Option<EffectState>,
    /// For a replay: the denied repeat, and the revocation that it came after.
    pub repeat: Option<CallId>,
    pub revocation: Option<Remark>,
    /// How many calls have met this cause.
    pub occurrences: u64,
    pub resolution: Option<Remark>,
}

impl Incident {
    /// An incident about the whole registry, which is for `owners` and for operators.
    pub fn new(kind: IncidentKind, summary: impl Into<Text>, now: Timestamp) -> Self {
        Self {
            id: IncidentId::generate(now),
            state: IncidentState::Open,
            kind,
            opened_at: now,
            summary: summary.into(),
            capability: None,
            owner: GroupName::owners(),
            resources: vec![],
            call: None,
            approvers: vec![],
            effect: None,
            repeat: None,
            revocation: None,
            occurrences: 1,
            resolution: None,
        }
    }

    /// Makes it an incident about a call. `None` if the call names no capability.
    pub fn about(self, call: &Call) -> Option<Self> {
        let approvals = call.hold.iter().flat_map(|hold| &hold.approvals);
        Some(Self {
            capability: Some(call.request.capability.clone()?),
            owner: call.owner()?.clone(),
            resources: call.request.resources.clone(),
            call: Some(call.id.clone()),
            approvers: approvals.map(|approval| approval.by.clone()).collect(),
            effect: call.effect_state(),
            ..self
        })
    }
    pub fn check_resolver(&self, user: &User) -> Outcome<()> {
        match self.call.is_none() && user.has(Role::Operator) {
            true => Ok(()),
            false => user.require_owner(&self.owner),
        }
    }
}
