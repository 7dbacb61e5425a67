//! What each audience may see of a call.
//!
//! | Who | Sees | Type |
//! |---|---|---|
//! | The agent | How the call ended, and what to do next | [`AgentView`] |
//! | Staff, and the issuer of its delegation | The request, the decision and the effect | [`CallView`] |
//! | Its owners and issuer, operators and auditors | Its arguments, readings and result too | [`PayloadAccess`] |
//!
//! No view has the repeat key, which is an unsalted digest of the arguments.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Call, CallState, CallStatus, CapCheck, LimitCheck, Request, Rule, TargetCheck};
use crate::model::approval::Hold;
use crate::model::contract::EffectClass;
use crate::model::digest::Digest;
use crate::model::effect::{Effect, EffectState, Settlement};
use crate::model::ids::{CallId, GrantId, GroupName, ProviderName, UserName};
use crate::model::reason::{Explanation, Reason};
use crate::model::text::Text;
use crate::model::time::Timestamp;
use crate::model::user::{Role, User};

/// A call, as a person is sent it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Call)]
pub struct CallView {
    pub id: CallId,
    pub state: CallState,
    /// The digest of the request. A decision names it.
    pub digest: Digest,
    pub created_at: Timestamp,
    #[serde(flatten)]
    pub request: Request,
    pub issuer: UserName,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<ProviderName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<EffectClass>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<GroupName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// What the agent is told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<Text>,
    /// What only those who may read the payload are told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<Text>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Rule>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<LimitCheck>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub caps: Vec<CapCheck>,
    /// In the order of the `targets` in its readings.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<TargetCheck>,
    /// Present on every call that was put to a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
    /// The standing grant that it draws on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant: Option<GrantId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dispatched_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Timestamp>,
    /// When Sayso must look at it again: its expiry, or the end of its time to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due_at: Option<Timestamp>,
    /// Whether a caller was there for the result.
    #[serde(default)]
    pub delivered: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Effect>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settlement: Option<Settlement>,
}

/// Proof that a person may read one call's payloads.
#[derive(Clone, Copy)]
pub struct PayloadAccess<'a>(&'a Call);

impl<'a> PayloadAccess<'a> {
    pub fn call(self) -> &'a Call {
        self.0
    }
}

/// A call, as its agent may know it. Nothing here quotes a resource or names an approver.
#[derive(Clone, Debug)]
pub struct AgentView {
    pub id: CallId,
    pub state: CallState,
    pub why: Option<Explanation>,
    pub owner: Option<GroupName>,
    pub due_at: Option<Timestamp>,
    pub effect: Option<EffectState>,
    pub is_read: bool,
    pub is_settled: bool,
    pub is_unconfirmed_failure: bool,
    pub is_pending_success: bool,
}

impl Call {
    /// `None` if `user` may not know that the call exists.
    pub fn view_for(&self, user: &User) -> Option<CallView> {
        user.sees_issue_of(&self.issuer).then(|| CallView {
            id: self.id.clone(),
            state: self.state(),
            digest: self.digest,
            created_at: self.created_at,
            request: self.request.clone(),
            issuer: self.issuer.clone(),
            provider: self.contract.as_ref().map(|contract| contract.provider.clone()),
            class: self.class(),
            owner: self.owner().cloned(),
            reason: self.reason(),
            message: self.explanation().map(|why| why.message.clone()),
            detail: self.payloads_for(user).and_then(|_| self.detail.clone()),
            rules: self.rules.clone(),
            limit: self.limit.clone(),
            caps: self.caps.clone(),
            targets: self.targets.clone(),
            hold: self.hold.clone(),
            grant: self.grant.clone(),
            dispatched_at: self.sent_at(),
            finished_at: self.finished_at(),
            due_at: self.due_at(),
            delivered: self.is_delivered(),
            effect: self.effect().cloned(),
            settlement: self.settlement().cloned(),
        })
    }

    /// `None` if `user` may not read the call's arguments, readings and result.
    pub fn payloads_for(&self, user: &User) -> Option<PayloadAccess<'_>> {
        let may_read = user.has(Role::Operator)
            || user.has(Role::Auditor)
            || self.owner().is_some_and(|group| user.owns(group))
            || user.has(Role::Issuer) && self.issuer == user.id;
        may_read.then_some(PayloadAccess(self))
    }

    pub fn view_for_agent(&self) -> AgentView {
        AgentView {
            id: self.id.clone(),
            state: self.state(),
            why: self.explanation().cloned(),
            owner: self.owner().cloned(),
            due_at: self.due_at(),
            effect: self.effect_state(),
            is_pending_success: self.is_pending_success(),
            is_read: self.is_read(),
            is_settled: self.settlement().is_some(),
            is_unconfirmed_failure: self.is_unconfirmed_failure(),
        }
    }
}

impl CallStatus for CallView {
    fn id(&self) -> &CallId {
        &self.id
    }

    fn state(&self) -> CallState {
        self.state
    }

    fn class(&self) -> Option<EffectClass> {
        self.class
    }

    fn owner(&self) -> Option<&GroupName> {
        self.owner.as_ref()
    }

    fn is_offer(&self) -> bool {
        self.request.in_place_of.is_some()
    }

    fn hold(&self) -> Option<&Hold> {
        self.hold.as_ref()
    }

    fn sent_at(&self) -> Option<Timestamp> {
        self.dispatched_at
    }

    fn due_at(&self) -> Option<Timestamp> {
        self.due_at
    }

    fn effect(&self) -> Option<&Effect> {
        self.effect.as_ref()
    }

    fn settlement(&self) -> Option<&Settlement> {
        self.settlement.as_ref()
    }
}
