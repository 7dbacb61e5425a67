//! How much money a call moves.

use rust_decimal::Decimal;
use serde_json::Value;

use super::keyed::{Keyed, as_currency, as_decimal, each};
use super::{Evaluated, Resource, Variables};
use crate::model::money::{Money, Unit};
use crate::policy::cel::{ExpressionError, unexpected};

const MAX_DECIMALS: u32 = 18;

#[derive(Debug)]
pub struct AmountRules {
    pub value: Keyed,
    pub unit: Unit,
    pub currency: Keyed,
    pub decimals: Option<Keyed>,
}

impl AmountRules {
    pub fn all(&self) -> impl Iterator<Item = &Keyed> {
        [&self.value, &self.currency].into_iter().chain(&self.decimals)
    }

    pub fn total(&self, facts: Variables<'_>, seen: &[Resource]) -> Evaluated<Money> {
        let currency = self.currency.read_common(facts, seen, as_currency)?;
        let decimals = self.decimals.as_ref().map(|it| it.read_common(facts, seen, as_decimals));
        let (unit, scale) = match decimals.transpose()? {
            Some(decimals) => (Unit::Major, Decimal::new(1, decimals)),
            None => (self.unit, Decimal::ONE),
        };
        let as_money = |part: Value| {
            let scaled = as_decimal(&part)?.checked_mul(scale);
            let scaled = scaled.ok_or_else(|| unexpected(&part, "an amount"))?;
            Money::new(scaled, unit, currency).map_err(ExpressionError::new)
        };
        let parts = self.value.read_each(facts, seen, |parts| each(parts, as_money))?;
        let minor = parts.iter().flatten().try_fold(0_i64, |sum, part| sum.checked_add(part.minor));
        let too_large = || self.value.error(ExpressionError::new("the sum is too large"));
        Ok(Money { minor: minor.ok_or_else(too_large)?, currency })
    }
}

fn as_decimals(value: Value) -> Result<u32, ExpressionError> {
    let decimals = value.as_u64().and_then(|it| u32::try_from(it).ok());
    let decimals = decimals.filter(|it| *it <= MAX_DECIMALS);
    decimals.ok_or_else(|| unexpected(&value, &format!("a whole number from 0 to {MAX_DECIMALS}")))
}
