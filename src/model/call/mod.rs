//! A call: what an agent asked for, and all that became of it.
//!
//! [`Call`] is the server's own form, and cannot be serialized. The store has a row for it, and
//! each audience has a view of it.

mod observation;
mod payload;
mod request;
mod stage;
mod status;
mod target;
mod view;

pub use self::observation::{FactChange, LookupReading, Observation, Preview};
pub use self::payload::{Part, SaltedPayload};
pub use self::request::{CapCheck, LimitCheck, RepeatKey, Request, Rule};
pub use self::stage::{CallState, Completion, Ending, Finished, Stage};
pub use self::status::CallStatus;
pub use self::target::{EarlierResult, Target, TargetCheck, TargetOrigin};
pub use self::view::{AgentView, CallView, PayloadAccess};
use super::approval::{Grant, Hold};
use super::contract::{Contract, EffectClass};
use super::digest::Digest;
use super::effect::{Effect, Settlement};
use super::ids::{CallId, GrantId, GroupName, ProviderName, UserName};
use super::reason::{Denial, Explanation, Reason};
use super::text::Text;
use super::time::Timestamp;

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub id: CallId,
    /// The digest of the request. A person's decision names it.
    pub digest: Digest,
    pub created_at: Timestamp,
    pub request: Request,
    pub issuer: UserName,
    /// Absent when the tool's name is no capability's.
    pub contract: Option<ContractSummary>,
    pub repeat: Option<RepeatKey>,
    /// The policies that decided it.
    pub rules: Vec<Rule>,
    pub limit: Option<LimitCheck>,
    pub caps: Vec<CapCheck>,
    pub targets: Vec<TargetCheck>,
    /// Present from the moment that the call is put to a person, in every later stage too.
    pub hold: Option<Hold>,
    /// The standing grant that it draws on.
    pub grant: Option<GrantId>,
    /// What only those who may read its payloads are told. It is erased with them.
    pub detail: Option<Text>,
    pub stage: Stage,
}

/// What a call keeps of its capability's contract.
#[derive(Clone, Debug, PartialEq)]
pub struct ContractSummary {
    pub provider: ProviderName,
    pub class: EffectClass,
    pub owner: GroupName,
}

impl From<&Contract> for ContractSummary {
    fn from(contract: &Contract) -> Self {
        Self {
            provider: contract.provider.clone(),
            class: contract.effect,
            owner: contract.owner.clone(),
        }
    }
}

/// A request that has not been decided. It becomes a [`Call`] when it is sent, held or denied.
#[derive(Clone, Debug)]
pub struct NewCall {
    pub id: CallId,
    pub created_at: Timestamp,
    pub request: Request,
    pub issuer: UserName,
    pub contract: Option<ContractSummary>,
    pub repeat: Option<RepeatKey>,
    pub rules: Vec<Rule>,
    pub limit: Option<LimitCheck>,
    pub caps: Vec<CapCheck>,
    pub targets: Vec<TargetCheck>,
}

impl NewCall {
    pub fn at(self, stage: Stage) -> Call {
        Call {
            id: self.id,
            digest: self.request.digest(),
            created_at: self.created_at,
            request: self.request,
            issuer: self.issuer,
            contract: self.contract,
            repeat: self.repeat,
            rules: self.rules,
            limit: self.limit,
            caps: self.caps,
            targets: self.targets,
            hold: None,
            grant: None,
            detail: None,
            stage,
        }
    }
}

impl Call {
    /// Why the call is held, was not sent, or did not simply succeed.
    pub fn explanation(&self) -> Option<&Explanation> {
        match &self.stage {
            Stage::Held { why, .. } | Stage::Approved { why, .. } | Stage::Ended { why, .. } => {
                Some(why)
            }
            Stage::Running { .. } => None,
            Stage::Finished(finished) => finished.why.as_ref(),
        }
    }

    pub fn reason(&self) -> Option<Reason> {
        self.explanation().map(|why| why.reason)
    }

    pub fn finished(&self) -> Option<&Finished> {
        match &self.stage {
            Stage::Finished(finished) => Some(finished),
            _ => None,
        }
    }

    pub fn finished_mut(&mut self) -> Option<&mut Finished> {
        match &mut self.stage {
            Stage::Finished(finished) => Some(finished),
            _ => None,
        }
    }

    /// When the call ended, sent or not.
    pub fn finished_at(&self) -> Option<Timestamp> {
        match &self.stage {
            Stage::Ended { at, .. } | Stage::Finished(Finished { at, .. }) => Some(*at),
            _ => None,
        }
    }

    pub fn was_sent(&self) -> bool {
        self.sent_at().is_some()
    }

    pub fn is_delivered(&self) -> bool {
        self.finished().is_some_and(|finished| finished.delivered)
    }

    /// Whether a grant has room for it, and is not already known to miss it.
    pub fn may_draw_on(&self, grant: &Grant, now: Timestamp) -> bool {
        grant.has_room_for(&self.request, now)
            && self.hold().is_none_or(|it| !it.outside.contains_key(&grant.id))
    }

    /// The policies that put it to a person or, where none would have, the reason.
    pub fn held_by(&self) -> Vec<Text> {
        let Some(hold) = &self.hold else { return vec![] };
        let grounds = [
            (hold.unvouched, "unvouched-target"),
            (!hold.over_caps.is_empty(), "over-cap"),
            (hold.doubt.is_some(), "earlier-in-doubt"),
            (hold.incident.is_some(), "open-incident"),
        ];
        let grounds: Vec<Text> =
            grounds.into_iter().filter(|it| it.0).map(|it| it.1.into()).collect();
        if grounds.is_empty() {
            self.rules.iter().map(|rule| rule.id.clone()).collect()
        } else {
            grounds
        }
    }

    /// Whether policy's answer decided the call.
    pub fn reached_policy(&self) -> bool {
        self.was_sent()
            || self.hold.is_some()
            || matches!(self.reason(), Some(Reason::PolicyForbids | Reason::PolicyError))
    }

    /// Held → approved.
    pub fn approve(&mut self, until: Timestamp) {
        if let Stage::Held { why, .. } = &self.stage {
            self.stage = Stage::Approved { why: why.clone(), until };
        }
    }

    /// Held or approved → ended.
    pub fn end(&mut self, how: Ending, denial: Denial, at: Timestamp) {
        if self.is_open() {
            self.stage = Stage::Ended { how, why: denial.explanation(), at };
            self.detail = denial.detail;
        }
    }

    /// Running → finished. A write stays in flight until its effect has been looked for.
    pub fn finish(&mut self, completion: Completion, why: Option<Denial>, at: Timestamp) {
        let Stage::Running { sent_at, due_at } = self.stage else { return };
        self.stage = Stage::Finished(Finished {
            sent_at,
            at,
            completion,
            why: why.as_ref().map(Denial::explanation),
            verify_by: (!self.is_read()).then_some(due_at),
            delivered: false,
            effect: None,
            settlement: None,
        });
        self.detail = why.and_then(|why| why.detail);
    }

    /// Notes whether an agent has been given the result of a finished call.
    pub fn set_delivered(&mut self, delivered: bool) {
        if let Some(finished) = self.finished_mut() {
            finished.delivered = delivered;
        }
    }
}

impl CallStatus for Call {
    fn id(&self) -> &CallId {
        &self.id
    }

    fn state(&self) -> CallState {
        self.stage.state()
    }

    fn class(&self) -> Option<EffectClass> {
        self.contract.as_ref().map(|contract| contract.class)
    }

    fn owner(&self) -> Option<&GroupName> {
        self.contract.as_ref().map(|contract| &contract.owner)
    }

    fn is_offer(&self) -> bool {
        self.request.in_place_of.is_some()
    }

    fn hold(&self) -> Option<&Hold> {
        self.hold.as_ref()
    }

    fn sent_at(&self) -> Option<Timestamp> {
        match self.stage {
            Stage::Running { sent_at, .. } | Stage::Finished(Finished { sent_at, .. }) => {
                Some(sent_at)
            }
            _ => None,
        }
    }

    fn due_at(&self) -> Option<Timestamp> {
        match self.stage {
            Stage::Held { until, .. } | Stage::Approved { until, .. } => Some(until),
            Stage::Ended { .. } => None,
            Stage::Running { due_at, .. } => Some(due_at),
            Stage::Finished(Finished { verify_by, .. }) => verify_by,
        }
    }

    fn effect(&self) -> Option<&Effect> {
        self.finished()?.effect.as_ref()
    }

    fn settlement(&self) -> Option<&Settlement> {
        self.finished()?.settlement.as_ref()
    }
}
