//! A contract's expressions, compiled, and what each of them makes of a call.

mod amount;
mod caps;
mod compile;
mod effect;
mod keyed;
mod lookups;
mod preview;
mod targets;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde_json::Value;

use self::amount::AmountRules;
pub use self::effect::Readings;
use self::keyed::{Keyed, Scope, as_id, as_truth, each};
pub use self::lookups::{Input, LookupRule};
use self::targets::ValueRule;
use super::cel::{Bindings, Expression, ExpressionError};
use crate::model::call::Observation;
use crate::model::ids::Tenant;
use crate::model::limits::Limits;
use crate::model::money::Money;
use crate::model::text::Text;

/// What is known of a call apart from its resources.
#[derive(Clone, Copy)]
pub struct Variables<'a> {
    pub arguments: &'a Value,
    pub tenant: Option<&'a Tenant>,
    pub amount: Option<Money>,
    /// How many steps one evaluation may take.
    pub steps: u32,
}

impl<'a> Variables<'a> {
    /// No more is known than the arguments.
    pub fn of(arguments: &'a Value) -> Self {
        Self { arguments, tenant: None, amount: None, steps: Limits::default().expression_steps }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ResourceId {
    pub text: Text,
    /// The string or integer that expressions see as `id`.
    pub value: Value,
}

impl ResourceId {
    /// Stands in where a contract reads or shows something, yet names no resource.
    pub fn none() -> Self {
        Self { text: Text::default(), value: Value::Null }
    }
}

/// A resource as its observer returned it; null if there is no observer.
#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub id: ResourceId,
    pub resource: Value,
    /// What each named look-up returned for it.
    pub lookups: Value,
}

impl Resource {
    pub fn new(id: ResourceId, resource: Value) -> Self {
        Self { id, resource, lookups: Value::Object(Default::default()) }
    }

    /// As it was stored.
    pub fn observed(id: ResourceId, seen: &Observation) -> Self {
        let lookups = seen.lookups.iter().map(|(name, it)| (name.raw(), it.value.clone()));
        Self { id, resource: seen.value.clone(), lookups: lookups.collect() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Amounts {
    pub total: Money,
}

/// An expression failed on a call, which denies it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{key}: {cause}")]
pub struct RuleError {
    key: Text,
    cause: ExpressionError,
    /// The expression ran, and its value is not of the kind that its key takes.
    is_unfit: bool,
}

impl RuleError {
    /// For an expression that reads only the arguments: whether they are at fault, and not it.
    pub fn is_about_input(&self) -> bool {
        self.is_unfit || self.cause.is_absent()
    }
}

type Evaluated<T> = Result<T, RuleError>;

#[derive(Debug)]
pub struct Rules {
    repeat_key: Option<Keyed>,
    id: Option<Keyed>,
    observer: Option<LookupRule>,
    /// In waves: each reads only those of earlier waves.
    lookups: Vec<Vec<LookupRule>>,
    show: Vec<(Text, Keyed)>,
    canonical: Option<Keyed>,
    tenant: Option<Keyed>,
    facts: Vec<(String, Keyed)>,
    amount: Option<AmountRules>,
    /// The `per` of each cap.
    caps: Vec<Option<Keyed>>,
    targets: Vec<ValueRule>,
    vouches: Vec<ValueRule>,
    /// Its `before` and its `after`.
    preview: Option<[Keyed; 2]>,
    requires: Vec<(Keyed, Text)>,
    expect: Option<Keyed>,
    failed_when: Option<Keyed>,
    refused_when: Option<Keyed>,
}

impl Rules {
    /// Every expression, with its contract key.
    pub fn expressions(&self) -> impl Iterator<Item = (&str, &Expression)> {
        [&self.id, &self.tenant, &self.repeat_key, &self.expect]
            .into_iter()
            .chain([&self.canonical, &self.refused_when, &self.failed_when])
            .flatten()
            .chain(
                self.observer.iter().chain(self.lookups.iter().flatten()).flat_map(LookupRule::all),
            )
            .chain(self.show.iter().map(|(_, shown)| shown))
            .chain(self.facts.iter().map(|(_, fact)| fact))
            .chain(self.caps.iter().flatten())
            .chain(self.targets.iter().chain(&self.vouches).map(|rule| &rule.value))
            .chain(self.preview.iter().flatten())
            .chain(self.requires.iter().map(|(that, _)| that))
            .chain(self.amount.iter().flat_map(AmountRules::all))
            .map(|rule| (rule.key.as_str(), &rule.expression))
    }

    /// `None` if the call leaves its key out. Its repeats are then known by their arguments.
    pub fn repeat_key(&self, facts: Variables<'_>) -> Evaluated<Option<Text>> {
        let Some(rule) = &self.repeat_key else { return Ok(None) };
        let key = rule.read(Scope::of(facts), |value| match value {
            Value::Null => Ok(None),
            Value::String(text) if text.is_empty() => Ok(None),
            value => as_id(value).map(|id| Some(id.text)),
        });
        key.or_else(|error| if error.cause.is_absent() { Ok(None) } else { Err(error) })
    }

    /// Sorted and distinct. Empty only if the contract names no resource.
    pub fn resource_ids(&self, facts: Variables<'_>) -> Evaluated<Vec<ResourceId>> {
        let Some(rule) = &self.id else { return Ok(Vec::new()) };
        let mut ids = rule.read(Scope::of(facts), |value| each(value, as_id))?;
        ids.sort_by(|a, b| a.text.cmp(&b.text));
        // To a provider, 7 and "7" may be two resources, of which only one would be checked.
        if ids.windows(2).any(|pair| pair[0].text == pair[1].text && pair[0] != pair[1]) {
            return Err(rule.unfit(ExpressionError::new("gave one id as a number and as text")));
        }
        ids.dedup();
        Ok(ids)
    }

    /// The id that limits, policy and grants know the resource by.
    pub fn canonical_id(&self, facts: Variables<'_>, seen: &Resource) -> Evaluated<Text> {
        let Some(rule) = &self.canonical else { return Ok(seen.id.text.clone()) };
        rule.read(Scope::on(facts, seen), as_id).map(|id| id.text)
    }

    /// The arguments, with each id that `resource.id` reads from them in its canonical spelling.
    pub fn with_canonical_ids(&self, arguments: &Value, ids: &BTreeMap<Text, Text>) -> Value {
        fn respell(value: &mut Value, ids: &BTreeMap<Text, Text>) {
            match value {
                Value::Array(items) => items.iter_mut().for_each(|item| respell(item, ids)),
                // Which of an object's members is the id cannot be told.
                Value::Object(_) => {}
                _ => {
                    let canonical = as_id(value.clone()).ok().and_then(|id| ids.get(&id.text));
                    *value = canonical.map_or_else(|| value.take(), |id| id.raw().into());
                }
            }
        }
        let mut arguments = arguments.clone();
        for path in self.id.iter().flat_map(|rule| rule.expression.paths()) {
            let members = path.strip_prefix(&["arguments".to_owned()][..]);
            let found = members
                .and_then(|all| all.iter().try_fold(&mut arguments, |it, name| it.get_mut(name)));
            found.into_iter().for_each(|value| respell(value, ids));
        }
        arguments
    }

    /// Whether the contract takes this failure as final. An expression that fails says no.
    pub fn is_refusal(&self, text: &str, result: &Value) -> bool {
        holds_of_error(self.refused_when.as_ref(), text, result)
    }

    /// Whose the resource says it is. `None` only if the contract has no tenant boundary.
    pub fn tenant(&self, facts: Variables<'_>, seen: &Resource) -> Evaluated<Option<Text>> {
        let read = |rule: &Keyed| rule.read(Scope::on(facts, seen), as_id).map(|id| id.text);
        self.tenant.as_ref().map(read).transpose()
    }

    pub fn facts(
        &self,
        facts: Variables<'_>,
        seen: &Resource,
    ) -> Evaluated<BTreeMap<String, Value>> {
        let read = |(name, rule): &(String, Keyed)| {
            let facts = self.priced_for(rule, facts, std::slice::from_ref(seen))?;
            Ok((name.clone(), rule.read(Scope::on(facts, seen), Ok)?))
        };
        self.facts.iter().map(read).collect()
    }

    /// A value that reads `id` or `resource` is taken for each resource, and summed.
    pub fn amount(&self, facts: Variables<'_>, seen: &[Resource]) -> Evaluated<Option<Amounts>> {
        let total = self.amount.as_ref().map(|rules| rules.total(facts, seen)).transpose()?;
        Ok(total.map(|total| Amounts { total }))
    }

    /// The one argument that `[amount] value` reads, if it is a member of the arguments themselves.
    pub fn amount_argument(&self) -> Option<Text> {
        let paths = self.amount.as_ref()?.value.expression.paths().iter();
        let read: Vec<_> =
            paths.filter(|path| path.first().is_some_and(|it| it == "arguments")).collect();
        match read.as_slice() {
            [path] if path.len() == 2 => Some(path[1].as_str().into()),
            _ => None,
        }
    }

    /// The message of the first `require` that does not hold for every resource.
    pub fn unmet(&self, facts: Variables<'_>, seen: &[Resource]) -> Evaluated<Option<Text>> {
        for (that, message) in &self.requires {
            let facts = self.priced_for(that, facts, seen)?;
            if that.read_each(facts, seen, as_truth)?.contains(&false) {
                return Ok(Some(message.clone()));
            }
        }
        Ok(None)
    }

    /// The `[show]` values. One that fails says so, since it decides nothing.
    pub fn shown(&self, facts: Variables<'_>, seen: &Resource) -> BTreeMap<Text, Value> {
        let read = |rule: &Keyed| {
            let value = rule.read(Scope::on(facts, seen), Ok);
            value.unwrap_or_else(|error| format!("(not known: {})", error.cause).into())
        };
        self.show.iter().map(|(label, rule)| (label.clone(), read(rule))).collect()
    }

    /// Resources are checked before the amount is, so a rule that reads it may have to work it out.
    fn priced_for<'a>(
        &self,
        rule: &Keyed,
        facts: Variables<'a>,
        seen: &[Resource],
    ) -> Evaluated<Variables<'a>> {
        if facts.amount.is_some() || !rule.expression.reads("amount") {
            return Ok(facts);
        }
        Ok(Variables { amount: self.amount(facts, seen)?.map(|amounts| amounts.total), ..facts })
    }
}

fn holds_of_error(rule: Option<&Keyed>, text: &str, result: &Value) -> bool {
    rule.is_some_and(|rule| {
        let text = text.into();
        let bindings = Bindings::default().with("text", &text).with("result", result);
        rule.expression.test(&bindings) == Ok(true)
    })
}
