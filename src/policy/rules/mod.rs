//! A contract's expressions, compiled, and what each of them makes of a call.

mod amount;
mod keyed;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use self::amount::AmountRules;
use self::keyed::{Keyed, Scope, as_currency, as_id, as_truth, each};
use super::cel::{Bindings, Expression, ExpressionError, unexpected};
use crate::model::contract::{Cel, Contract, EffectClass};
use crate::model::ids::Tenant;
use crate::model::limits::Limits;
use crate::model::money::Money;
use crate::model::problem::Problem;
use crate::model::source::{FileError, Source};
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

/// A resource as its observer returned it; null if there is no observer.
#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub id: ResourceId,
    pub resource: Value,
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

/// What an expression about a provider's error may read.
const ERROR: &[&str] = &["text", "result"];

type Evaluated<T> = Result<T, RuleError>;

#[derive(Debug)]
pub struct Rules {
    repeat_key: Option<Keyed>,
    id: Option<Keyed>,
    observer_arguments: Option<Keyed>,
    canonical: Option<Keyed>,
    tenant: Option<Keyed>,
    facts: Vec<(String, Keyed)>,
    amount: Option<AmountRules>,
    requires: Vec<(Keyed, Text)>,
    expect: Option<Keyed>,
    refused_when: Option<Keyed>,
    gone_when: Option<Keyed>,
}

impl Rules {
    pub fn compile(contract: &Contract, source: &Source) -> Result<Self, Problem> {
        if EffectClass::ALL.iter().any(|class| class.as_str() == contract.id.as_str()) {
            let cause = "in a policy this is the name of an effect class; choose another id";
            return Err(source.error_in("id", cause).into());
        }
        let resource = contract.resource.as_ref();
        let call = vec!["arguments", "tenant"];
        let named = and(&call, "id", resource.is_some());
        let observed = and(&named, "resource", contract.observer().is_some());
        let priced = and(&observed, "amount", contract.amount.is_some());
        let done = [&priced[..], &["before", "after", "result"]].concat();
        let compile = |key: &str, cel: &Cel, variables: &[&str]| -> Result<Keyed, FileError> {
            let expression = Expression::compile(cel.raw(), variables);
            Ok(Keyed {
                key: key.into(),
                expression: expression.map_err(|e| source.with_stray(source.error_in(key, e)))?,
            })
        };
        let optional = |key, cel: Option<&Cel>, variables: &[&str]| {
            cel.map(|cel| compile(key, cel, variables)).transpose()
        };
        let arguments = contract.observer().and_then(|observer| observer.arguments.as_ref());
        let canonical = resource.and_then(|it| it.canonical.as_ref());
        let gone_when = contract.verify.as_ref().and_then(|it| it.gone_when.as_ref());
        let mut rules = Self {
            canonical: optional("resource.canonical", canonical, &observed)?,
            refused_when: optional("refused_when", contract.refused_when.as_ref(), ERROR)?,
            gone_when: optional("verify.gone_when", gone_when, ERROR)?,
            id: optional("resource.id", resource.map(|it| &it.id), &call)?,
            observer_arguments: optional("resource.observer.arguments", arguments, &named)?,
            tenant: optional(
                "resource.tenant",
                resource.and_then(|it| it.tenant.as_ref()),
                &observed,
            )?,
            repeat_key: optional("repeat.key", contract.repeat.key.as_ref(), &call)?,
            expect: optional(
                "verify.expect",
                contract.verify.as_ref().map(|it| &it.expect),
                &done,
            )?,
            facts: Vec::new(),
            amount: None,
            requires: Vec::new(),
        };
        for (name, cel) in resource.iter().flat_map(|resource| &resource.facts) {
            let key = format!("resource.facts.{}", name.raw());
            rules.facts.push((name.raw().into(), compile(&key, cel, &priced)?));
        }
        for (position, require) in contract.require.iter().enumerate() {
            let that = compile(&format!("require.{position}.that"), &require.that, &priced)?;
            let plain = || format!("The contract requires that {}", require.that.raw()).into();
            let message = require.message.clone().filter(|message| !message.is_blank());
            rules.requires.push((that, message.unwrap_or_else(plain)));
        }
        if let Some(amount) = &contract.amount {
            rules.amount = Some(AmountRules {
                value: compile("amount.value", &amount.value, &observed)?,
                unit: amount.unit,
                currency: compile("amount.currency", &amount.currency, &observed)?,
                decimals: optional("amount.decimals", amount.decimals.as_ref(), &observed)?,
            });
        }
        match rules.mistake() {
            Some(RuleError { key, cause, .. }) => Err(source.error_in(key.raw(), cause).into()),
            None => Ok(rules),
        }
    }

    /// Expressions that compile, yet could not do their job on any call.
    fn mistake(&self) -> Option<RuleError> {
        let blind = |rule: &Option<Keyed>, variable, why| {
            let rule = rule.as_ref().filter(|rule| !rule.expression.reads(variable))?;
            Some(rule.error(ExpressionError::new(format!("must read `{variable}`: {why}"))))
        };
        let currency = self.amount.as_ref().map(|amount| &amount.currency);
        let fixed = currency.filter(|currency| currency.expression.paths().is_empty());
        let nothing = Variables::of(&Value::Null);
        blind(&self.tenant, "resource", "a tenant is read from the resource, never from the agent")
            .or_else(|| blind(&self.expect, "after", "only a second reading shows an effect"))
            .or_else(|| fixed?.read(Scope::of(nothing), as_currency).err())
    }

    /// Every expression, with its contract key.
    pub fn expressions(&self) -> impl Iterator<Item = (&str, &Expression)> {
        [&self.id, &self.observer_arguments, &self.tenant, &self.repeat_key, &self.expect]
            .into_iter()
            .chain([&self.canonical, &self.refused_when, &self.gone_when])
            .flatten()
            .chain(self.facts.iter().map(|(_, fact)| fact))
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

    pub fn observer_arguments(&self, facts: Variables<'_>, id: &ResourceId) -> Evaluated<Value> {
        let Some(rule) = &self.observer_arguments else { return Ok(json!({})) };
        let scope = Scope { facts, bindings: Bindings::default().with("id", &id.value) };
        rule.read(scope, |value| match value {
            Value::Object(_) => Ok(value),
            _ => Err(unexpected(&value, "a map such as {'order_id': id}")),
        })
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

    /// Whether this error of the observer means that the resource is gone.
    pub fn means_gone(&self, text: &str, result: &Value) -> bool {
        holds_of_error(self.gone_when.as_ref(), text, result)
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

    /// Whether the effect shows in `after`. `None` if the contract has no `[verify]`.
    pub fn expect(
        &self,
        facts: Variables<'_>,
        before: &Resource,
        after: &Value,
        result: Option<&Value>,
    ) -> Evaluated<Option<bool>> {
        let Some(rule) = &self.expect else { return Ok(None) };
        let bindings = (Scope::on(facts, before).bindings)
            .with("before", &before.resource)
            .with("after", after)
            .with("result", result.unwrap_or(&Value::Null));
        rule.read(Scope { facts, bindings }, as_truth).map(Some)
    }

    /// Whether two readings differ in a member that `expect` reads of `after`.
    pub fn expect_sees_change(&self, before: &Value, after: &Value) -> bool {
        let paths = self.expect.iter().flat_map(|rule| rule.expression.paths());
        let read: Vec<_> =
            paths.filter_map(|path| path.strip_prefix(&["after".to_owned()][..])).collect();
        // `after != null && after.n == 1` is about `n`, and not about every member.
        let is_leaf = |path: &&&[String]| {
            !read.iter().any(|it| it.len() > path.len() && it.starts_with(path))
        };
        read.iter().filter(is_leaf).any(|path| {
            let member = |whole| path.iter().try_fold(whole, |it: &Value, name| it.get(name));
            member(before) != member(after)
        })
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

fn and<'a>(variables: &[&'a str], another: &'a str, known: bool) -> Vec<&'a str> {
    variables.iter().copied().chain(known.then_some(another)).collect()
}
