//! What the console asks of the registry, as plain data.

use serde_json::Value;

use crate::api;
use crate::api::MakeOffer;
use crate::api::{Amendment, Approve, Deny, DraftTerms, DriftSelection, NewDelegation, Settle};
use crate::cards::text::counted;
use crate::model::call::CallView;
use crate::model::digest::Digest;
use crate::model::ids::{
    CallId, CapabilityId, DelegationId, DeliveryId, DriftId, GrantId, IncidentId, ProviderName,
    SkillName, StopId,
};
use crate::model::source::Source;
use crate::model::stop::StopScope;
use crate::model::text::Text;

/// Something that has a card of its own on the server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Call(CallId),
    /// A call as its ledger records tell it.
    Timeline(CallId),
    /// One version, or the newest.
    Capability(CapabilityId, Option<Digest>),
    Skill(SkillName, Digest),
    Incident(IncidentId),
    Delegation(DelegationId),
    Grant(GrantId),
    Stop(StopId),
    Drift(DriftId),
    Delivery(DeliveryId),
}

impl Subject {
    /// What an id names, going by its prefix.
    pub fn of_id(id: &str) -> Option<Self> {
        match id.split_once('-').filter(|it| !it.1.contains('.')).map(|it| it.0) {
            Some("call") => id.parse().ok().map(Self::Call),
            Some("inc") => id.parse().ok().map(Self::Incident),
            Some("dlg") => id.parse().ok().map(Self::Delegation),
            Some("grant") => id.parse().ok().map(Self::Grant),
            Some("stop") => id.parse().ok().map(Self::Stop),
            Some("drift") => id.parse().ok().map(Self::Drift),
            Some("page") => id.parse().ok().map(Self::Delivery),
            _ => id.parse().ok().map(|id| Self::Capability(id, None)),
        }
    }

    pub fn id(&self) -> &str {
        match self {
            Self::Call(id) | Self::Timeline(id) => id.as_str(),
            Self::Capability(id, _) => id.as_str(),
            Self::Skill(id, _) => id.as_str(),
            Self::Incident(id) => id.as_str(),
            Self::Delegation(id) => id.as_str(),
            Self::Grant(id) => id.as_str(),
            Self::Stop(id) => id.as_str(),
            Self::Drift(id) => id.as_str(),
            Self::Delivery(id) => id.as_str(),
        }
    }
}

/// What the registry must work out before a person can be asked. It changes nothing.
#[derive(Clone, Debug, PartialEq)]
pub enum Preview {
    Withdraw(Withdraw),
    Delegate(Box<NewDelegation>),
    Amend(DelegationId, Amendment),
    Drift(DriftSelection),
    Adopt(api::Adopt),
    LogIn(ProviderName),
    /// Other arguments for a held call.
    Offer(Box<CallView>, Value),
}

/// A way to take authority away.
#[derive(Clone, Debug, PartialEq)]
pub enum Withdraw {
    Suspend(CapabilityId, Digest),
    Retire(CapabilityId, Digest),
    Delegation(DelegationId),
    Grant(GrantId),
    Stop(StopScope),
}

impl Withdraw {
    pub fn target(&self) -> api::Target {
        match self.clone() {
            Self::Suspend(id, _) | Self::Retire(id, _) => api::Target::Capability(id),
            Self::Delegation(id) => api::Target::Delegation(id),
            Self::Grant(id) => api::Target::Grant(id),
            Self::Stop(scope) => api::Target::Stop(scope),
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Suspend(id, _) | Self::Retire(id, _) => id.to_string(),
            Self::Delegation(id) => id.to_string(),
            Self::Grant(id) => id.to_string(),
            Self::Stop(scope) => scope.to_string(),
        }
    }

    pub fn done(&self) -> &'static str {
        match self {
            Self::Suspend(..) => "suspended",
            Self::Stop(_) => "stopped",
            _ => "revoked",
        }
    }
}

/// A change. It is sent once, and never again by the console itself.
#[derive(Clone, Debug, PartialEq)]
pub enum Act {
    Approve(CallId, Approve),
    Deny(CallId, Deny),
    Offer(CallId, Box<MakeOffer>),
    Settle(CallId, Settle),
    Resolve(IncidentId, Text),
    Propose(CapabilityId, Source),
    Qualify(CapabilityId),
    Admit { id: CapabilityId, digest: Digest, carry_over: bool, waive: Option<Text> },
    Adopt { adopt: api::Adopt, digest: Digest, first: (CapabilityId, Digest) },
    TurnDown(CapabilityId, Digest, Text),
    AdmitSkill(SkillName, Digest, Option<Text>),
    RejectSkill(SkillName, Digest, Text),
    RevokeSkill(SkillName, Digest, Text),
    Accept { id: DriftId, digest: Digest, carry_over: bool, waive: Option<Text> },
    AcceptMany { selection: DriftSelection, digest: Digest, carry_over: bool, ids: Vec<DriftId> },
    Reject(DriftId, Digest, Text),
    Withdraw(Withdraw, Text),
    Resume(CapabilityId, Digest, Text),
    Lift(StopId, Text),
    Delegate(Box<DraftTerms>),
    Amend(Box<DraftTerms>),
    Recheck,
    LogIn(ProviderName, api::FinishLogin),
    Retry(DeliveryId),
}

impl Act {
    /// What was done, to follow "You".
    pub fn done(&self) -> String {
        match self {
            Self::Approve(id, _) => format!("approved {id}"),
            Self::Offer(id, offer) => format!("offered {} in place of {id}", offer.call),
            Self::Deny(id, _) => format!("denied {id}"),
            Self::Settle(id, Settle { happened: true, .. }) => format!("settled {id} as happened"),
            Self::Settle(id, _) => format!("settled {id} as not happened"),
            Self::Resolve(id, _) => format!("resolved {id}"),
            Self::Propose(id, _) => format!("proposed {id}"),
            Self::Qualify(id) => format!("ran the checks of {id}"),
            Self::Admit { id, .. } => format!("admitted {id}"),
            Self::Adopt { adopt, .. } => format!("adopted {}", adopt.provider),
            Self::Withdraw(what, _) => format!("{} {}", what.done(), what.name()),
            Self::TurnDown(id, ..) => format!("rejected {id}"),
            Self::AdmitSkill(id, ..) => format!("admitted {id}"),
            Self::RejectSkill(id, ..) => format!("rejected {id}"),
            Self::RevokeSkill(id, ..) => format!("revoked {id}"),
            Self::Accept { id, .. } => format!("accepted {id}"),
            Self::AcceptMany { ids, .. } => format!("accepted {}", counted(ids.len(), "change")),
            Self::Reject(id, ..) => format!("rejected {id}"),
            Self::Retry(id) => format!("had {id} sent again"),
            Self::Resume(id, ..) => format!("resumed {id}"),
            Self::Lift(id, _) => format!("lifted {id}"),
            Self::Delegate(draft) => format!("issued {}", draft.id),
            Self::Amend(draft) => format!("changed the terms of {}", draft.id),
            Self::LogIn(name, _) => format!("logged in to {name}"),
            Self::Recheck => "had the providers checked again".into(),
        }
    }
}
