//! Where a call sends something, what a result vouches for, and whether a condition speaks of them.

use std::collections::BTreeSet;

use serde_json::Value;

use super::keyed::{Keyed, Scope, as_id};
use super::{Evaluated, Resource, Rules, Variables};
use crate::model::call::Target;
use crate::model::text::Text;
use crate::policy::cel::{Bindings, ExpressionError};
use crate::policy::condition::Conditions;

/// A `[[target]]` or a `[[vouch]]`.
#[derive(Debug)]
pub struct ValueRule {
    pub kind: Text,
    pub value: Keyed,
}

impl Rules {
    /// Each with the place of its rule. They are distinct within one rule.
    pub fn targets(
        &self,
        facts: Variables<'_>,
        seen: &[Resource],
    ) -> Evaluated<Vec<(usize, Target)>> {
        let mut all = vec![];
        for (place, ValueRule { kind, value }) in self.targets.iter().enumerate() {
            let values =
                value.read_each(facts, seen, |it| listed(it).into_iter().map(as_text).collect())?;
            let values: BTreeSet<Text> = values.into_iter().flat_map(|it: Vec<Text>| it).collect();
            all.extend(
                values.into_iter().map(|value| (place, Target { kind: kind.clone(), value })),
            );
        }
        Ok(all)
    }

    /// What a result vouches for. A rule that fails, and an item that is no value, give nothing.
    pub fn vouched(&self, facts: Variables<'_>, text: &str, result: &Value) -> Vec<Target> {
        let text = text.into();
        let of_rule = |ValueRule { kind, value }: &ValueRule| {
            let bindings = Bindings::default().with("result", result).with("text", &text);
            let values =
                value.read(Scope { facts, bindings }, |it| Ok(listed(it))).unwrap_or_default();
            let kind = kind.clone();
            let values = values.into_iter().filter_map(|it| as_id(it).ok());
            values.map(move |id| Target { kind: kind.clone(), value: id.text })
        };
        self.vouches.iter().flat_map(of_rule).collect()
    }

    /// Whether conditions read all that says which resources a call is on.
    pub fn is_resource_read_by(&self, conditions: &Conditions) -> bool {
        self.id.as_ref().is_some_and(|id| reads_id(conditions) || self.is_read_by(id, conditions))
    }

    /// Whether conditions read all that the target at `place` is made from.
    pub fn is_target_read_by(&self, place: usize, conditions: &Conditions) -> bool {
        self.targets.get(place).is_some_and(|ValueRule { value, .. }| {
            // A condition sees no reading, and an outsider may change one at any time.
            !["resource", "lookups"].iter().any(|it| value.expression.reads(it))
                && self.is_read_by(value, conditions)
                && (!value.is_per_resource || self.is_resource_read_by(conditions))
        })
    }

    /// The arguments that the targets are made from.
    pub fn target_arguments(&self) -> BTreeSet<&str> {
        let paths = self.targets.iter().flat_map(|it| arguments_of(&it.value));
        paths.filter_map(|path| path.get(1)).map(String::as_str).collect()
    }

    /// Reading `id` counts as reading a rule that is written just as the id's is.
    fn is_read_by(&self, rule: &Keyed, conditions: &Conditions) -> bool {
        let is_id = |id: &Keyed| id.expression.spelling() == rule.expression.spelling();
        reads_id(conditions) && self.id.as_ref().is_some_and(is_id)
            || arguments_of(rule).all(|path| conditions.paths().any(|it| path.starts_with(it)))
    }
}

fn arguments_of(rule: &Keyed) -> impl Iterator<Item = &Vec<String>> {
    rule.expression
        .paths()
        .iter()
        .filter(|path| path.first().is_some_and(|root| root == "arguments"))
}

fn reads_id(conditions: &Conditions) -> bool {
    conditions.paths().any(|path| path.first().is_some_and(|root| root == "id"))
}

fn listed(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        one => vec![one],
    }
}

/// Text of any length is a target, though nothing vouches for an empty or a very long one.
fn as_text(value: Value) -> Result<Text, ExpressionError> {
    match value {
        Value::String(text) => Ok(text.into()),
        other => as_id(other).map(|id| id.text),
    }
}
