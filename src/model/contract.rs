//! A contract: what a reviewer says a tool does, and how its calls are to be judged.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::ids::{CapabilityId, DataClass, Environment, GroupName, ProviderName, Tenant, Workflow};
use super::money::{Money, Unit};
use super::source::{FileError, Source};
use super::text::Text;
use super::time::Span;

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
    pub tool: Text,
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
    #[serde(default)]
    pub require: Vec<Requirement>,
    pub amount: Option<AmountRule>,
    #[serde(default)]
    pub approval: ApprovalRule,
    #[serde(default)]
    pub repeat: RepeatRule,
    pub verify: Option<VerifyRule>,
    #[serde(default)]
    pub cases: Vec<Case>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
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

/// The separate read path: a `tool` with its `arguments`, or a `url` to GET.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Observer {
    pub provider: ProviderName,
    pub tool: Option<Text>,
    pub arguments: Option<Cel>,
    pub url: Option<Text>,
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
    /// Over `text` and `result`: this error of the observer means that the resource is gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gone_when: Option<Cel>,
    /// For how long a reported failure is read again, in case the write lands late.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watch: Option<Span>,
}

/// A call to dry-run at qualification.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: Option<Text>,
    pub tenant: Option<Tenant>,
    pub workflow: Option<Workflow>,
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
        let contract: Self = source.toml()?;
        match contract.mistake() {
            Some((key, cause)) => Err(source.error_in(key, cause)),
            None => Ok(contract),
        }
    }

    pub fn is_read(&self) -> bool {
        self.effect == EffectClass::Read
    }

    pub fn observer(&self) -> Option<&Observer> {
        self.resource.as_ref()?.observer.as_ref()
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
        stated.or((self.is_payment() || has_key).then_some(FAILURE_WATCH))
    }

    /// Whether the effect is read from the very provider that reports it.
    pub fn is_self_reported(&self) -> bool {
        self.observer().is_some_and(|observer| observer.provider == self.provider)
    }

    pub fn allows_self_approval(&self) -> bool {
        self.approval.self_approval.unwrap_or(self.effect != EffectClass::Financial)
    }

    pub fn repeat_window(&self) -> Span {
        let financial = self.effect == EffectClass::Financial;
        self.repeat.window.unwrap_or(if financial { Span::minutes(10) } else { Span::ZERO })
    }

    fn mistake(&self) -> Option<(&'static str, &'static str)> {
        let waived = self.waives_tenant_boundary();
        let bounded = self.has_tenant_boundary();
        let observer = self.observer();
        let observes = |wrong: fn(&Observer) -> bool| observer.is_some_and(wrong);
        let zero = "must be longer than zero";
        let checks = [
            (self.tool.is_blank(), "tool", "cannot be empty"),
            (
                self.effect == EffectClass::Financial && !bounded && !waived,
                "effect",
                "a financial capability needs `tenant` under [resource], or `tenant_boundary = \"none\"`",
            ),
            (bounded && waived, "resource.tenant", "contradicts `tenant_boundary = \"none\"`"),
            (
                bounded && observer.is_none(),
                "resource.tenant",
                "needs an `observer`: a tenant is read from the resource, never from the agent",
            ),
            (
                observes(|it| it.tool.is_some() == it.url.is_some()),
                "resource.observer",
                "takes either `tool` or `url`",
            ),
            (
                observes(|it| it.tool.is_some() != it.arguments.is_some()),
                "resource.observer",
                "`tool` and `arguments` go together",
            ),
            (
                self.verify.is_some() && observer.is_none(),
                "verify",
                "needs an `observer` under [resource] to read the effect",
            ),
            (self.verify.is_some() && self.is_read(), "verify", "a read has no effect to verify"),
            (
                self.refused_when.is_some() && self.is_read(),
                "refused_when",
                "a read leaves no doubt",
            ),
            (
                self.amount.as_ref().is_some_and(|it| it.decimals.is_some() && it.unit == Unit::Major),
                "amount.decimals",
                "describes a minor unit, so it goes with `unit = \"minor\"`",
            ),
            (self.timeout == Span::ZERO, "timeout", zero),
            (self.review_every == Span::ZERO, "review_every", zero),
            (self.approval.decide_within == Span::ZERO, "approval.decide_within", zero),
            (self.approval.valid_for == Span::ZERO, "approval.valid_for", zero),
        ];
        checks.into_iter().find(|check| check.0).map(|(_, key, cause)| (key, cause))
    }
}

/// So many calls in a sliding window: `1000/1h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    pub calls: u32,
    pub per: Span,
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.calls, self.per)
    }
}

impl FromStr for Rate {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let rate = text.split_once('/').and_then(|(calls, per)| {
            let per: Span = per.parse().or_else(|_| format!("1{per}").parse()).ok()?;
            Some(Self { calls: calls.trim().parse().ok()?, per })
        });
        rate.filter(|rate| rate.per > Span::ZERO)
            .ok_or_else(|| format!("{text:?} is not a rate such as \"1000/1h\""))
    }
}

as_string!(Rate, "Calls in a sliding window, such as 1000/1h");

#[cfg(test)]
mod tests {
    use super::*;

    const MINIMAL: &str = "id = \"a.b\"\nprovider = \"p\"\ntool = \"t\"\neffect = \"write\"\n";

    fn error(text: &str) -> String {
        Contract::parse(&Source::new("c.toml", text)).unwrap_err().to_string()
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let saved = format!("\u{feff}{}", MINIMAL.replace('\n', "\r\n").replace("write", "Write"));
        let clean = Contract::parse(&Source::new("c.toml", MINIMAL));
        assert_eq!(Contract::parse(&Source::decode("c.toml", saved.as_bytes()).unwrap()), clean);
    }

    #[test]
    fn mistakes_name_file_line_and_cause() {
        assert_eq!(
            error(&format!("{MINIMAL}timout = \"1s\"")),
            "c.toml:5: unknown key `timout`; did you mean `timeout`?"
        );
        assert!(error(&MINIMAL.replace("write", "financial")).starts_with("c.toml:4: effect: "));
        let unobserved = format!("{MINIMAL}[resource]\nid = \"1\"\ntenant = \"arguments.t\"");
        assert!(error(&unobserved).starts_with("c.toml:7: resource.tenant: needs an `observer`"));
    }
}
