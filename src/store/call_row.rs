//! The stored form of a call. It is a released format: every row ever written must stay readable.

use std::borrow::Cow;

use serde::de::Error as _;
use serde::{Deserialize, Serialize};

use super::sql::{Param, body};
use crate::model::approval::Hold;
use crate::model::call::TargetCheck;
use crate::model::call::{
    Call, CallState, CallStatus, CapCheck, Completion, ContractSummary, Ending, Finished,
    LimitCheck, RepeatKey, Request, Rule, Stage,
};
use crate::model::contract::EffectClass;
use crate::model::digest::Digest;
use crate::model::effect::{Effect, Settlement};
use crate::model::ids::{AgentName, CallId, GrantId, GroupName, ProviderName, UserName};
use crate::model::reason::{Explanation, Reason};
use crate::model::text::Text;
use crate::model::time::Timestamp;

/// The `body` column. It borrows the large fields, since every call is written twice.
#[derive(Serialize, Deserialize)]
struct Body<'a> {
    id: Cow<'a, CallId>,
    state: CallState,
    digest: Digest,
    created_at: Timestamp,
    #[serde(flatten)]
    request: Cow<'a, Request>,
    issuer: Cow<'a, UserName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    provider: Option<ProviderName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    class: Option<EffectClass>,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<GroupName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<Text>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    rules: Cow<'a, [Rule]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    limit: Option<LimitCheck>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    caps: Cow<'a, [CapCheck]>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    targets: Cow<'a, [TargetCheck]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hold: Option<Hold>,
    #[serde(skip_serializing_if = "Option::is_none")]
    grant: Option<GrantId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    repeat: Option<RepeatKey>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dispatched_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    finished_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    due_at: Option<Timestamp>,
    #[serde(default)]
    delivered: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    effect: Option<Effect>,
    #[serde(skip_serializing_if = "Option::is_none")]
    settlement: Option<Settlement>,
}

impl<'a> Body<'a> {
    fn of(call: &'a Call) -> Self {
        Self {
            id: Cow::Borrowed(&call.id),
            state: call.state(),
            digest: call.digest,
            created_at: call.created_at,
            request: Cow::Borrowed(&call.request),
            issuer: Cow::Borrowed(&call.issuer),
            provider: call.contract.as_ref().map(|contract| contract.provider.clone()),
            class: call.class(),
            owner: call.owner().cloned(),
            reason: call.reason(),
            message: call.explanation().map(|why| why.message.clone()),
            detail: call.detail.clone(),
            rules: Cow::Borrowed(&call.rules),
            limit: call.limit.clone(),
            caps: Cow::Borrowed(&call.caps),
            targets: Cow::Borrowed(&call.targets),
            hold: call.hold.clone(),
            grant: call.grant.clone(),
            repeat: call.repeat,
            dispatched_at: call.sent_at(),
            finished_at: call.finished_at(),
            due_at: call.due_at(),
            delivered: call.is_delivered(),
            effect: call.effect().cloned(),
            settlement: call.settlement().cloned(),
        }
    }

    /// `None` if the row lacks a field that its state has.
    fn take_stage(&mut self) -> Option<Stage> {
        let message = self.message.take().unwrap_or_default();
        let why = self.reason.map(|reason| Explanation { reason, message });
        let ended = |how| Some(Stage::Ended { how, why: why.clone()?, at: self.finished_at? });
        let completion = match self.state {
            CallState::Held => return Some(Stage::Held { why: why?, until: self.due_at? }),
            CallState::Approved => return Some(Stage::Approved { why: why?, until: self.due_at? }),
            CallState::Denied => return ended(Ending::Denied),
            CallState::Expired => return ended(Ending::Expired),
            CallState::Withdrawn => return ended(Ending::Withdrawn),
            CallState::Voided => return ended(Ending::Voided),
            CallState::Running => {
                return Some(Stage::Running { sent_at: self.dispatched_at?, due_at: self.due_at? });
            }
            CallState::Succeeded => Completion::Succeeded,
            CallState::Failed => Completion::Failed,
            CallState::Unknown => Completion::Unknown,
        };
        Some(Stage::Finished(Finished {
            sent_at: self.dispatched_at?,
            at: self.finished_at?,
            completion,
            why,
            verify_by: self.due_at,
            delivered: self.delivered,
            effect: self.effect.take(),
            settlement: self.settlement.take(),
        }))
    }
}

impl<'de> Deserialize<'de> for Call {
    fn deserialize<D: serde::Deserializer<'de>>(row: D) -> Result<Self, D::Error> {
        let mut body = Body::deserialize(row)?;
        let stage = body.take_stage().ok_or_else(|| {
            D::Error::custom(format!("{} is {}, but lacks a time or a reason", body.id, body.state))
        })?;
        let contract = match (body.provider, body.class, body.owner) {
            (Some(provider), Some(class), Some(owner)) => {
                Some(ContractSummary { provider, class, owner })
            }
            _ => None,
        };
        Ok(Self {
            id: body.id.into_owned(),
            digest: body.digest,
            created_at: body.created_at,
            request: body.request.into_owned(),
            issuer: body.issuer.into_owned(),
            contract,
            repeat: body.repeat,
            rules: body.rules.into_owned(),
            limit: body.limit,
            caps: body.caps.into_owned(),
            targets: body.targets.into_owned(),
            hold: body.hold,
            grant: body.grant,
            detail: body.detail,
            stage,
        })
    }
}

/// A call, ready to be written.
pub(super) struct CallRow {
    pub id: CallId,
    pub columns: Vec<Param>,
    pub repeat_key: Option<Digest>,
    /// For a held call: the group to page, and the agent that asked.
    pub waits_for: Option<(GroupName, AgentName)>,
    /// Whether a later request may join or repeat it. No request waits for a gate's denial, or for
    /// a read that nobody was asked about.
    pub is_remembered: bool,
}

impl CallRow {
    pub fn of(call: &Call) -> Self {
        let request = &call.request;
        let is_remembered = call.hold.is_some() || call.was_sent() && !call.is_read();
        let repeat_key = call.repeat.filter(|_| is_remembered).map(|repeat| repeat.key);
        let columns = params![
            &call.id,
            &call.state(),
            request.capability.as_ref(),
            &request.delegation,
            &call.issuer,
            &request.agent,
            request.tenant.as_ref(),
            call.owner(),
            Param::Int(call.hold.as_ref().map(|hold| hold.quorum.into())),
            repeat_key.as_ref(),
            call.sent_at(),
            call.due_at(),
            call.effect_state().as_ref(),
            body(&Body::of(call)),
        ];
        let owner = call.owner().filter(|_| call.state() == CallState::Held);
        let waits_for = owner.map(|owner| (owner.clone(), request.agent.clone()));
        Self { id: call.id.clone(), columns, repeat_key, waits_for, is_remembered }
    }
}
