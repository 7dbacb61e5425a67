//! Evaluating one expression of a contract, and reading its value as the type that its key takes.

use std::collections::BTreeSet;

use rust_decimal::Decimal;
use serde_json::Value;

use super::{Evaluated, Resource, ResourceId, RuleError, Variables};
use crate::model::money::Currency;
use crate::model::text::Text;
use crate::policy::cel::{Bindings, Expression, ExpressionError, unexpected};
use crate::policy::decimal;

/// Ids and keys are stored in indexes and shown in lists.
const MAX_ID_BYTES: usize = 2000;

/// An expression and the contract key that it stands under.
#[derive(Debug)]
pub struct Keyed {
    pub key: String,
    pub expression: Expression,
    /// Its value can differ between the resources of one call.
    pub is_per_resource: bool,
}

/// All that one evaluation may read.
pub struct Scope<'a> {
    pub facts: Variables<'a>,
    pub bindings: Bindings<'a>,
}

impl<'a> Scope<'a> {
    pub fn of(facts: Variables<'a>) -> Self {
        Self { facts, bindings: Bindings::default() }
    }

    pub fn on(facts: Variables<'a>, seen: &'a Resource) -> Self {
        let bindings = Bindings::default()
            .with("id", &seen.id.value)
            .with("resource", &seen.resource)
            .with("lookups", &seen.lookups);
        Self { facts, bindings }
    }
}

impl Keyed {
    /// The members that it reads of one variable.
    pub fn members_of<'a>(&'a self, variable: &'a str) -> impl Iterator<Item = &'a str> {
        let paths = self.expression.paths().iter();
        paths
            .filter_map(move |path| path.get(1).filter(|_| path[0] == variable))
            .map(String::as_str)
    }

    /// Whether it reads the resource, its id, or one of these look-ups.
    pub fn reads_resource(&self, lookups: &BTreeSet<Text>) -> bool {
        self.expression.reads("id")
            || self.expression.reads("resource")
            || self.members_of("lookups").any(|name| lookups.contains(&Text::from(name)))
    }

    pub fn error(&self, cause: ExpressionError) -> RuleError {
        RuleError { key: self.key.as_str().into(), cause, is_unfit: false }
    }

    pub fn unfit(&self, cause: ExpressionError) -> RuleError {
        RuleError { is_unfit: true, ..self.error(cause) }
    }

    pub fn read<T>(
        &self,
        Scope { facts, bindings }: Scope<'_>,
        convert: impl Fn(Value) -> Result<T, ExpressionError>,
    ) -> Evaluated<T> {
        let tenant = facts.tenant.map(|tenant| Value::from(tenant.as_str()));
        let amount = facts.amount.map(|amount| Value::from(amount.minor));
        let mut bindings = bindings.with("arguments", facts.arguments);
        // What is missing stays unbound, so that reading it is an error and never equal to null.
        for (name, value) in [("tenant", &tenant), ("amount", &amount)] {
            if let Some(value) = value {
                bindings = bindings.with(name, value);
            }
        }
        let value = self.expression.eval_within(&bindings, facts.steps);
        convert(value.map_err(|cause| self.error(cause))?).map_err(|cause| self.unfit(cause))
    }

    /// Once for each resource if it reads one; otherwise once.
    pub fn read_each<T>(
        &self,
        facts: Variables<'_>,
        seen: &[Resource],
        convert: impl Fn(Value) -> Result<T, ExpressionError>,
    ) -> Evaluated<Vec<T>> {
        if seen.is_empty() || !self.is_per_resource {
            let scope = seen.first().map_or(Scope::of(facts), |first| Scope::on(facts, first));
            return Ok(vec![self.read(scope, convert)?]);
        }
        seen.iter().map(|seen| self.read(Scope::on(facts, seen), &convert)).collect()
    }

    /// The one value that all the resources give.
    pub fn read_common<T: PartialEq>(
        &self,
        facts: Variables<'_>,
        seen: &[Resource],
        convert: impl Fn(Value) -> Result<T, ExpressionError>,
    ) -> Evaluated<T> {
        let mut values = self.read_each(facts, seen, convert)?;
        let common = values.pop().filter(|last| values.iter().all(|it| it == last));
        common.ok_or_else(|| self.error(ExpressionError::new("differs between the resources")))
    }
}

/// An empty list is refused: with nothing to check, every check would pass.
pub fn each<T>(
    value: Value,
    convert: impl Fn(Value) -> Result<T, ExpressionError>,
) -> Result<Vec<T>, ExpressionError> {
    match value {
        Value::Array(items) if items.is_empty() => Err(ExpressionError::new("gave an empty list")),
        Value::Array(items) => items.into_iter().map(convert).collect(),
        one => Ok(vec![convert(one)?]),
    }
}

pub fn as_id(value: Value) -> Result<ResourceId, ExpressionError> {
    let text = match &value {
        Value::String(text) if text.len() > MAX_ID_BYTES => {
            return Err(ExpressionError::new(format!("gave more than {MAX_ID_BYTES} bytes")));
        }
        Value::String(text) if !text.trim().is_empty() && !text.contains('\0') => {
            Some(text.clone())
        }
        Value::Number(number) => {
            decimal(number).filter(|it| it.fract().is_zero()).map(|it| it.normalize().to_string())
        }
        _ => None,
    };
    let text = text.ok_or_else(|| unexpected(&value, "a name or a whole number"))?;
    Ok(ResourceId { text: text.into(), value })
}

pub fn as_truth(value: Value) -> Result<bool, ExpressionError> {
    value.as_bool().ok_or_else(|| unexpected(&value, "true or false"))
}

pub fn as_currency(value: Value) -> Result<Currency, ExpressionError> {
    let currency = value.as_str().and_then(|code| code.parse().ok());
    currency.ok_or_else(|| unexpected(&value, "an ISO 4217 currency such as 'USD'"))
}

pub fn as_decimal(value: &Value) -> Result<Decimal, ExpressionError> {
    let exact = match value {
        Value::Number(number) => decimal(number),
        Value::String(digits) if !digits.contains('_') => Decimal::from_str_exact(digits).ok(),
        _ => None,
    };
    exact.ok_or_else(|| unexpected(value, "an amount"))
}
