//! A call: what an agent asked for, and all that became of it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::approval::Hold;
use super::contract::{Contract, EffectClass};
use super::delegation::Terms;
use super::digest::{Digest, Domain};
use super::effect::{Effect, EffectState, Settlement};
use super::ids::{
    AgentName, CallId, CapabilityId, DelegationId, GrantId, GroupName, ProviderName, Tenant,
    UserName, Workflow,
};
use super::money::Money;
use super::reason::{Denial, Reason};
use super::text::Text;
use super::time::Timestamp;
use super::user::{Role, User};

keywords! {
    /// Where a call stands.
    CallState {
        Denied = "denied",
        Held = "held",
        Approved = "approved",
        Running = "running",
        Succeeded = "succeeded",
        Failed = "failed",
        Unknown = "unknown",
        Expired = "expired",
        Withdrawn = "withdrawn",
        Voided = "voided",
    }
}

impl CallState {
    /// Asked for and not yet sent.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Held | Self::Approved)
    }
}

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

/// How an amount stood against the delegation's limit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LimitCheck {
    pub limit: Option<Money>,
    /// Recent amounts on the same resource, which count toward the limit.
    pub recent: Money,
    pub within_limit: bool,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Call {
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
    /// Present on every call that was put to a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
    /// The standing grant that it draws on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant: Option<GrantId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeat: Option<RepeatKey>,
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

impl Call {
    /// A call that nothing has allowed yet. Its digest is set once its request is complete.
    pub fn new(
        id: CallId,
        request: Request,
        issuer: UserName,
        contract: Option<&Contract>,
        now: Timestamp,
    ) -> Self {
        Self {
            id,
            state: CallState::Denied,
            digest: Digest::ZERO,
            created_at: now,
            request,
            issuer,
            provider: contract.map(|it| it.provider.clone()),
            class: contract.map(|it| it.effect),
            owner: contract.map(|it| it.owner.clone()),
            reason: None,
            message: None,
            detail: None,
            rules: vec![],
            limit: None,
            hold: None,
            grant: None,
            repeat: None,
            dispatched_at: None,
            finished_at: None,
            due_at: None,
            delivered: false,
            effect: None,
            settlement: None,
        }
    }

    pub fn is_read(&self) -> bool {
        self.class == Some(EffectClass::Read)
    }

    pub fn is_within_limit(&self) -> bool {
        self.limit.as_ref().is_some_and(|check| check.within_limit)
    }

    /// Whether policy's answer decided it.
    pub fn reached_policy(&self) -> bool {
        self.dispatched_at.is_some()
            || self.hold.is_some()
            || matches!(self.reason, Some(Reason::PolicyForbids | Reason::PolicyError))
    }

    pub fn effect_state(&self) -> Option<EffectState> {
        self.effect.as_ref().map(|effect| effect.state)
    }

    /// Sent, and its outcome or effect is still being found out.
    pub fn is_in_flight(&self) -> bool {
        self.dispatched_at.is_some() && self.due_at.is_some()
    }

    /// Whether nobody knows yet if it happened, so that repeating it could do it twice.
    pub fn is_in_doubt(&self) -> bool {
        use EffectState::{Mismatch, Pending, Unreadable};
        let doubtful = matches!(self.effect_state(), Some(Pending | Unreadable | Mismatch));
        !self.is_read()
            && self.settlement.is_none()
            && !self.is_unconfirmed_failure()
            && (self.state == CallState::Unknown || self.state == CallState::Failed && doubtful)
    }

    /// Whether it was reported as failed, nothing speaks against that, and nothing proves it yet.
    /// Its amount stays reserved, and its repeat goes to a person.
    pub fn is_unconfirmed_failure(&self) -> bool {
        let is_open = |effect: &Effect| {
            effect.unconfirmed
                && matches!(effect.state, EffectState::Pending | EffectState::NoVerifier)
        };
        self.settlement.is_none() && self.effect.as_ref().is_some_and(is_open)
    }

    /// Whether an owner may say if it happened: it is over, and reading has not shown either way.
    pub fn can_be_settled(&self) -> bool {
        let shown =
            matches!(self.effect_state(), None | Some(EffectState::Verified | EffectState::None));
        !shown && !self.is_in_flight() && self.settlement.is_none()
    }

    /// Whether an agent is on the line for it right now.
    pub fn is_awaited(&self, now: Timestamp) -> bool {
        self.state.is_open() && self.hold.as_ref().is_some_and(|hold| hold.waiting_until > now)
    }

    /// Whether `user` may see its arguments, facts and result.
    pub fn opens_to(&self, user: &User) -> bool {
        user.has(Role::Operator)
            || user.has(Role::Auditor)
            || self.owner.as_ref().is_some_and(|group| user.owns(group))
            || user.has(Role::Issuer) && self.issuer == user.id
    }

    /// The repeat key is an unsalted digest of the arguments, so it never leaves the server.
    pub fn shown_to(self, user: &User) -> Self {
        let detail = self.detail.clone().filter(|_| self.opens_to(user));
        Self { repeat: None, detail, ..self }
    }

    /// Why an open call can no longer run, if its time is up.
    pub fn expiry(&self, now: Timestamp) -> Option<Denial> {
        match self.state {
            _ if self.due_at.is_none_or(|due| due > now) => None,
            CallState::Held => Some(Reason::RequestExpired.because("Nobody decided it in time.")),
            CallState::Approved => {
                Some(Reason::ApprovalExpired.because("Its approval expired before it was used."))
            }
            _ => None,
        }
    }

    /// The `@reason`s of its rules, each after a space.
    pub fn stated_reasons(&self) -> String {
        let reasons = self.rules.iter().filter_map(|rule| rule.reason.as_ref());
        reasons.map(|reason| format!(" {}", reason.raw())).collect()
    }

    pub fn settle(&mut self, settlement: Settlement) {
        self.state = if settlement.happened { CallState::Succeeded } else { CallState::Failed };
        if let Some(effect) = &mut self.effect {
            (effect.unconfirmed, effect.watch_until) = (false, None);
            if !settlement.happened {
                effect.state = EffectState::None;
            }
        }
        self.settlement = Some(settlement);
    }

    /// Ends a call that was never sent.
    pub fn end(&mut self, state: CallState, denial: Denial, now: Timestamp) {
        self.state = state;
        self.explain(denial);
        self.finished_at = Some(now);
        self.due_at = None;
    }

    pub fn explain(&mut self, denial: Denial) {
        self.reason = Some(denial.reason);
        self.message = Some(denial.message);
        self.detail = denial.detail;
    }
}

/// One reading of one resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Observation {
    pub resource: Text,
    /// The observer's provider and tool or URL.
    pub source: Text,
    pub at: Timestamp,
    pub value: Value,
    /// Whose the resource says it is.
    pub tenant: Option<Text>,
    pub facts: BTreeMap<Text, Value>,
}

impl Observation {
    /// What an approval binds of these readings: the contract's facts, or else all of the reading.
    pub fn bound(all: &[Self]) -> Value {
        let bound = |seen: &Self| {
            let mut bound =
                json!({"resource": seen.resource, "tenant": seen.tenant, "facts": seen.facts});
            if seen.facts.is_empty() {
                bound[Self::READING] = seen.value.clone();
            }
            bound
        };
        all.iter().map(bound).collect()
    }

    /// The key under which a whole reading is bound. A hold of format version 1 has none.
    pub const READING: &str = "reading";
}

keywords! {
    /// The erasable parts of a call, which lie beside the ledger.
    Part {
        Arguments = "arguments",
        /// The facts that approvers were shown.
        Facts = "facts",
        Before = "before",
        Result = "result",
        After = "after",
    }
}

/// A payload with the salt that keeps its digest from being guessed once both are erased.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SaltedPayload {
    pub salt: String,
    pub value: Value,
}

impl SaltedPayload {
    pub fn new(value: Value) -> Self {
        Self { salt: format!("{:032x}", rand::random::<u128>()), value }
    }

    pub fn digest(&self) -> Digest {
        Self::digest_of(&self.salt, &self.value)
    }

    pub fn digest_of(salt: &str, value: &Value) -> Digest {
        Digest::of_members(Domain::Payload, vec![("salt", &salt.into()), ("value", value)])
    }
}
