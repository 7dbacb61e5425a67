//! Calls, and people's decisions on them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::ledger::LedgerEntry;
use crate::model::approval::Scope;
use crate::model::call::FactChange;
use crate::model::call::{CallState, CallView, Observation};
use crate::model::digest::{Digest, Domain};
use crate::model::effect::{Effect, EffectState, Reported, Settlement};
use crate::model::ids::{AgentName, CallId, CapabilityId, RegistryId, UserName};
use crate::model::incident::Incident;
use crate::model::money::Money;
use crate::model::signature::{Act, Nonce, Statement};
use crate::model::text::Text;
use crate::model::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CallDetail {
    #[serde(flatten)]
    pub call: CallView,
    /// The agent's word. Like the other payloads, absent if it is erased or not mine to read.
    pub arguments: Option<Value>,
    /// What the broker read for itself before deciding.
    pub before: Vec<Observation>,
    pub after: Vec<Observation>,
    pub result: Option<Value>,
    /// How the facts differ from those of the request that this one replaces.
    pub changes: Vec<FactChange>,
    /// The earlier call whose open outcome is why this one is held.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<EarlierAttempt>,
    /// For a counter-offer: the arguments that the agent asked with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asked: Option<Value>,
    /// The argument that the contract takes its amount from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub amount_argument: Option<Text>,
    /// While it is held: the latest other calls on its resources, and under its caps' totals.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recent: Vec<RecentCall>,
    /// While it is held: the standing grants that fit it, narrowest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grant_offers: Vec<GrantOffer>,
    /// While it is open: what a client needs to work out its digest from the payloads above.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub salts: Option<Salts>,
    /// Those whose approval would still count.
    pub may_sign: Vec<UserName>,
    /// The delegation's budget, and how much of it is reserved.
    pub budget: Option<Money>,
    pub spent: Option<Money>,
    pub incidents: Vec<Incident>,
    /// Its ledger records, after those that admitted its version and issued its delegation.
    pub timeline: Vec<LedgerEntry>,
}

keywords! {
    /// What an offered grant goes by.
    GrantKind {
        Resource = "resource",
        Targets = "targets",
        Folder = "folder",
        Sql = "sql",
        Arguments = "arguments",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct GrantOffer {
    pub kind: GrantKind,
    /// What it covers, in plain words. Only the condition is signed.
    pub words: Text,
    #[serde(rename = "where")]
    pub condition: Text,
    /// The sibling capabilities that it can name too, each with its version.
    pub also: BTreeMap<CapabilityId, Digest>,
    /// The delegation's other waiting calls that it would cover.
    pub covers: Vec<CallId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RecentCall {
    pub call: CallView,
    /// The cap whose total the two calls share. Absent if they share a resource.
    pub cap: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Salts {
    pub arguments: String,
    pub facts: Option<String>,
}

/// A call that may yet take effect, as the approver of a later one needs to see it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct EarlierAttempt {
    pub id: CallId,
    /// Whether the later call repeats it, and does not only write to the same resource.
    pub is_repeated: bool,
    pub sent_at: Option<Timestamp>,
    pub tool: Text,
    pub amount: Option<Money>,
    /// The provider's error. Absent if it is erased or not mine to read.
    pub error: Option<Text>,
    pub effect: Option<Effect>,
}

impl EarlierAttempt {
    /// Whether it was reported as a success, whose effect had yet to show.
    pub fn is_success(&self) -> bool {
        self.effect.as_ref().is_some_and(|effect| effect.reported == Reported::Success)
    }

    /// What is known of its effect, in words.
    pub fn progress(&self, when: impl Fn(Timestamp) -> String) -> String {
        match self.effect.as_ref().map(|effect| (effect.state, effect.watch_until)) {
            Some((EffectState::Pending, Some(until))) => {
                format!("no effect so far; its watch ends {}", when(until))
            }
            Some((EffectState::Pending, None)) if self.is_success() => "no effect so far".into(),
            Some((EffectState::Verified, _)) => "its effect has shown".into(),
            Some((EffectState::Mismatch, _)) if self.is_success() => "it failed".into(),
            Some((EffectState::None, _)) => "it did not happen".into(),
            Some((EffectState::Mismatch, _)) => "it took effect all the same".into(),
            _ => "its effect cannot be read; check with the provider, and settle it".into(),
        }
    }
}

/// An approver's yes, before it is signed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Approve {
    pub digest: Digest,
    #[serde(default)]
    pub scope: Scope,
    pub expires_at: Timestamp,
    pub reason: Option<Text>,
}

impl Approve {
    pub fn statement(&self, registry: &RegistryId, call: &CallId) -> Statement {
        Statement {
            scope: Some(self.scope.clone()),
            expires_at: Some(self.expires_at),
            reason: self.reason.clone(),
            ..Statement::new(registry, Act::Approve, call.as_str(), self.digest)
        }
    }
}

/// Other arguments for a held call, to be taken through the gates.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DraftOffer {
    /// Of the held request.
    pub digest: Digest,
    #[schema(value_type = Object)]
    pub arguments: Value,
    /// Salts the new request's payloads, so that it has the same digest when it is signed.
    pub salt: Nonce,
}

/// An approver's yes to the call that a draft came to, before it is signed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct MakeOffer {
    pub draft: DraftOffer,
    /// The id and the digest that the draft was answered with.
    pub call: CallId,
    pub digest: Digest,
    /// Of the incident, the doubt and the passed caps that the draft showed.
    pub cautions: Digest,
    pub expires_at: Timestamp,
    /// The agent is told it.
    pub reason: Option<Text>,
}

impl MakeOffer {
    pub fn of(
        draft: DraftOffer,
        drafted: &CallView,
        expires_at: Timestamp,
        reason: Option<Text>,
    ) -> Self {
        let cautions = drafted.hold.as_ref().map_or(Digest::ZERO, |hold| hold.cautions());
        Self {
            draft,
            call: drafted.id.clone(),
            digest: drafted.digest,
            cautions,
            expires_at,
            reason,
        }
    }

    /// An offer is signed as an approval of the new call, whose request names the old one.
    pub fn approval(&self) -> Approve {
        let Self { digest, expires_at, reason, .. } = self.clone();
        Approve { digest, scope: Scope::Once, expires_at, reason }
    }
}

/// An approver's no, before it is signed. The agent is told the reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Deny {
    pub digest: Digest,
    pub reason: Text,
}

impl Deny {
    pub fn statement(&self, registry: &RegistryId, call: &CallId) -> Statement {
        let statement = Statement::new(registry, Act::Deny, call.as_str(), self.digest);
        Statement { reason: Some(self.reason.clone()), ..statement }
    }
}

/// An owner's word on whether a doubtful call happened.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Settle {
    pub happened: bool,
    #[serde(default)]
    pub reason: Text,
}

impl Settle {
    pub fn statement(&self, registry: &RegistryId, call: &CallId) -> Statement {
        let digest = Digest::of(Domain::Act, &self.happened);
        Statement::new(registry, Act::Settle, call.as_str(), digest).because(&self.reason)
    }
}

/// The effect of one call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct EffectSummary {
    /// The same as `call`.
    pub id: CallId,
    pub call: CallId,
    #[serde(flatten)]
    pub effect: Effect,
    pub call_state: CallState,
    pub capability: Option<CapabilityId>,
    pub agent: AgentName,
    pub resources: Vec<Text>,
    pub amount: Option<Money>,
    pub settlement: Option<Settlement>,
}

impl EffectSummary {
    pub fn of(call: CallView) -> Option<Self> {
        Some(Self {
            id: call.id.clone(),
            call: call.id,
            effect: call.effect?,
            call_state: call.state,
            capability: call.request.capability,
            agent: call.request.agent,
            resources: call.request.resources,
            amount: call.request.amount,
            settlement: call.settlement,
        })
    }
}
