//! A contract: what a reviewer says a tool does, and how its calls are to be judged.

mod cap;
mod mistakes;
mod observer;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

pub use self::cap::{Cap, Ceiling, Over, Rate};
pub use self::observer::{Observer, ObserverPins, Slot};
use super::effect::AGENT_WAITS;
use super::ids::{CapabilityId, DataClass, Environment, GroupName, ProviderName, Tenant, Workflow};
use super::money::{Money, Unit};
use super::offering::{PROMPT_PREFIX, RESOURCE_PREFIX};
use super::source::{FileError, Source};
use super::text::Text;
use super::time::Span;

/// Each report of progress starts a call's timeout anew, up to this many timeouts in all.
pub const TIMEOUTS_WITH_PROGRESS: u32 = 10;
const FAILURE_WATCH: Span = Span::minutes(15);

keywords! {
    /// What a call can do to the world.
    EffectClass {
        Read = "read",
        Write = "write",
        Destructive = "destructive",
        Financial = "financial",
    }
}

keywords! {
    /// Says on purpose that a capability has no tenant boundary.
    NoBoundary {
        None = "none",
    }
}

keywords! {
    /// What the gates make of a call.
    Expectation {
        Allowed = "allowed",
        Held = "held",
        Denied = "denied",
    }
}

/// The source of a CEL expression.
pub type Cel = Text;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Contract {
    pub id: CapabilityId,
    pub provider: ProviderName,
    #[serde(default)]
    pub tool: Text,
    /// Only in a file, in place of `tool`: a resource or a template of them.
    #[serde(default, skip_serializing)]
    #[schema(ignore)]
    pub uri: Option<Text>,
    /// Only in a file, in place of `tool`.
    #[serde(default, skip_serializing)]
    #[schema(ignore)]
    pub prompt: Option<Text>,
    pub expose_as: Option<Text>,
    pub effect: EffectClass,
    #[serde(default)]
    pub data: BTreeSet<DataClass>,
    /// Empty only in a file: proposing fills in the server's.
    #[serde(default)]
    pub environments: BTreeSet<Environment>,
    /// Empty means any.
    #[serde(default)]
    pub workflows: BTreeSet<Workflow>,
    #[serde(default = "GroupName::owners")]
    pub owner: GroupName,
    #[serde(default = "minutes::<129_600>")]
    pub review_every: Span,
    #[serde(default = "seconds::<30>")]
    pub timeout: Span,
    #[serde(default)]
    pub operations: Vec<Text>,
    #[serde(default)]
    pub scopes: Vec<Text>,
    #[serde(default)]
    pub destinations: Vec<Text>,
    pub max_calls: Option<Rate>,
    pub tenant_boundary: Option<NoBoundary>,
    /// Over `text` and `result`: this failure is final, so nothing is left in doubt.
    // The contract's digest covers its nulls, so a key that was added later is left out when unset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused_when: Option<Cel>,
    pub resource: Option<ResourceRule>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub lookups: BTreeMap<Text, Observer>,
    /// By label: what approvers are told besides the facts. An approval does not bind it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub show: BTreeMap<Text, Cel>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preview: Option<PreviewRule>,
    /// Where a call sends something.
    #[serde(default, rename = "target", skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<KindedValue>,
    /// Values of a result that no outsider can set.
    #[serde(default, rename = "vouch", skip_serializing_if = "Vec::is_empty")]
    pub vouches: Vec<KindedValue>,
    #[serde(default)]
    pub require: Vec<Requirement>,
    pub amount: Option<AmountRule>,
    #[serde(default, rename = "cap", skip_serializing_if = "Vec::is_empty")]
    pub caps: Vec<Cap>,
    #[serde(default)]
    pub approval: ApprovalRule,
    #[serde(default)]
    pub repeat: RepeatRule,
    pub verify: Option<VerifyRule>,
    #[serde(default)]
    pub cases: Vec<Case>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ResourceRule {
    pub id: Cel,
    pub observer: Option<Observer>,
    /// The provider's own spelling of the id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub canonical: Option<Cel>,
    pub tenant: Option<Cel>,
    pub tenant_boundary: Option<NoBoundary>,
    #[serde(default)]
    pub facts: BTreeMap<Text, Cel>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    pub that: Cel,
    pub message: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AmountRule {
    pub value: Cel,
    /// No default: a wrong guess is out by a factor of a hundred.
    pub unit: Unit,
    pub currency: Cel,
    /// How many decimals the provider's minor unit has, where that is not what ISO 4217 says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decimals: Option<Cel>,
    #[serde(default = "minutes::<1440>")]
    pub window: Span,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ApprovalRule {
    pub decide_within: Span,
    pub valid_for: Span,
    pub self_approval: Option<bool>,
    pub run_on_approval: bool,
}

impl Default for ApprovalRule {
    fn default() -> Self {
        Self {
            decide_within: Span::minutes(60),
            valid_for: Span::minutes(15),
            self_approval: None,
            run_on_approval: false,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RepeatRule {
    pub key: Option<Cel>,
    pub window: Option<Span>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct VerifyRule {
    pub expect: Cel,
    #[serde(default = "seconds::<2>")]
    pub within: Span,
    /// The effect has failed for good, so there is no need to wait any longer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_when: Option<Cel>,
    /// Over `text` and `result`: this error of the observer means that the resource is gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gone_when: Option<Cel>,
    /// For how long it is read again: a failure may land late, and a success may be reversed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watch: Option<Span>,
}

/// Two texts, or two lists of texts, which approvers see as a diff.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PreviewRule {
    pub before: Cel,
    pub after: Cel,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct KindedValue {
    pub kind: Text,
    /// A string, an integer, or a list of them.
    pub value: Cel,
}

/// A call to dry-run at qualification.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: Option<Text>,
    /// It runs only there. Resources differ from one environment to the next.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<Environment>,
    pub tenant: Option<Tenant>,
    pub workflow: Option<Workflow>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub purpose: Option<Text>,
    pub limit: Option<Money>,
    pub budget: Option<Money>,
    #[serde(default)]
    #[schema(value_type = Object)]
    pub arguments: Map<String, Value>,
    pub expect: Expectation,
}

fn seconds<const N: i64>() -> Span {
    Span::seconds(N)
}

fn minutes<const N: i64>() -> Span {
    Span::minutes(N)
}

impl Contract {
    /// Reads a contract and checks that its parts fit together. Its CEL is compiled elsewhere.
    pub fn parse(source: &Source) -> Result<Self, FileError> {
        let contract = Self::read(source)?;
        match contract.mistake() {
            Some((key, cause)) => Err(source.error_in(&key, cause)),
            None => Ok(contract),
        }
    }

    /// Without the checks, which one that an earlier release admitted may not pass.
    pub fn read(source: &Source) -> Result<Self, FileError> {
        let mut contract: Self = source.toml()?;
        contract.name_offering().map_err(|(key, cause)| source.error_in(key, cause))?;
        Ok(contract)
    }

    /// Puts `uri` or `prompt` as the tool that stands for it.
    fn name_offering(&mut self) -> Result<(), (&'static str, &'static str)> {
        let named = [
            ("uri", RESOURCE_PREFIX, self.uri.take()),
            ("prompt", PROMPT_PREFIX, self.prompt.take()),
        ];
        for (key, prefix, name) in named {
            let Some(name) = name else { continue };
            if !self.tool.raw().is_empty() {
                return Err((key, "give one of `tool`, `uri` and `prompt`"));
            }
            self.tool = format!("{prefix}{}", name.raw()).into();
            if prefix == RESOURCE_PREFIX && self.resource.is_none() {
                self.resource =
                    Some(ResourceRule { id: "arguments.uri".into(), ..Default::default() });
            }
        }
        Ok(())
    }

    /// How long a call may take if it keeps reporting progress.
    pub fn longest_run(&self) -> Span {
        Span::seconds(
            self.timeout.millis().saturating_mul(TIMEOUTS_WITH_PROGRESS.into()) / 1000 + 1,
        )
    }

    pub fn is_read(&self) -> bool {
        self.effect == EffectClass::Read
    }

    pub fn observer(&self) -> Option<&Observer> {
        self.resource.as_ref()?.observer.as_ref()
    }

    /// The resource's observer, then each named look-up.
    pub fn observers(&self) -> impl Iterator<Item = (Slot<'_>, &Observer)> {
        let lookups = self.lookups.iter().map(|(name, it)| (Slot::Lookup(name), it));
        self.observer().map(|it| (Slot::Resource, it)).into_iter().chain(lookups)
    }

    pub fn observer_in(&self, slot: Slot<'_>) -> Option<&Observer> {
        match slot {
            Slot::Resource => self.observer(),
            Slot::Lookup(name) => self.lookups.get(name),
        }
    }

    pub fn has_tenant_boundary(&self) -> bool {
        self.resource.as_ref().is_some_and(|resource| resource.tenant.is_some())
    }

    /// Whether it says in so many words that it has no tenant boundary.
    pub fn waives_tenant_boundary(&self) -> bool {
        self.tenant_boundary.is_some()
            || self.resource.as_ref().is_some_and(|rule| rule.tenant_boundary.is_some())
    }

    pub fn fact_names(&self) -> impl Iterator<Item = &str> {
        self.resource.iter().flat_map(|rule| rule.facts.keys()).map(Text::raw)
    }

    pub fn has_facts(&self) -> bool {
        self.fact_names().next().is_some()
    }

    /// Whether Sayso has anything of its own to say about a call, beside the agent's word.
    pub fn makes_observations(&self) -> bool {
        self.observers().next().is_some()
            || self.has_facts()
            || !self.show.is_empty()
            || self.preview.is_some()
            || !self.targets.is_empty()
    }

    pub fn has_canonical_id(&self) -> bool {
        self.resource.as_ref().is_some_and(|rule| rule.canonical.is_some())
    }

    /// Whether a call of it may move money.
    pub fn is_payment(&self) -> bool {
        self.effect == EffectClass::Financial || self.amount.is_some() && !self.is_read()
    }

    /// Whether a reported failure is left in doubt, and if it can be read, for how long it is.
    pub fn failure_watch(&self, has_key: bool) -> Option<Span> {
        let stated = self.verify.as_ref().and_then(|verify| verify.watch);
        stated.or((self.is_payment() || has_key).then_some(FAILURE_WATCH)).max(self.slow_within())
    }

    /// `[verify] within`, if that is longer than an agent waits.
    pub fn slow_within(&self) -> Option<Span> {
        self.verify.as_ref().map(|verify| verify.within).filter(|within| *within > AGENT_WAITS)
    }

    pub fn allows_self_approval(&self) -> bool {
        self.approval.self_approval.unwrap_or(self.effect != EffectClass::Financial)
    }

    pub fn repeat_window(&self) -> Span {
        let financial = self.effect == EffectClass::Financial;
        self.repeat.window.unwrap_or(if financial { Span::minutes(10) } else { Span::ZERO })
    }
}
