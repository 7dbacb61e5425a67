//! Limits: a call's place in the capability's rate, and its amount against limit and budget.

use crate::model::call::LimitCheck;
use crate::model::contract::Contract;
use crate::model::delegation::Terms;
use crate::model::money::Money;
use crate::model::reason::{Denial, Reason};

pub fn check_rate(contract: &Contract, sent_in_window: i64) -> Result<(), Denial> {
    match contract.max_calls {
        Some(rate) if sent_in_window >= rate.calls.into() => Err(Reason::RateExceeded
            .because(format!("{} is at its limit of {rate} calls.", contract.id))),
        _ => Ok(()),
    }
}

/// `spent` is in the budget's minor units.
pub fn check_budget(terms: &Terms, amount: Option<Money>, spent: i64) -> Result<(), Denial> {
    let (Some(amount), Some(budget)) = (amount, terms.budget) else {
        return Ok(());
    };
    if budget.currency != amount.currency {
        let cause = format!(
            "The budget is in {}, and this call is in {}.",
            budget.currency, amount.currency
        );
        return Err(Reason::BudgetCurrency.because(cause));
    }
    if !amount.fits(spent, budget) {
        let left = budget.with_minor((budget.minor - spent).max(0));
        return Err(Reason::BudgetExceeded
            .because(format!("{amount} is more than the {left} left of the budget.")));
    }
    Ok(())
}

/// How an amount, on top of the `recent` ones on its resources, stands against the limit. Being
/// over it denies nothing: policy says what follows.
pub fn against_limit(terms: &Terms, amount: Option<Money>, recent: &[Money]) -> Option<LimitCheck> {
    let amount = amount?;
    let (same, foreign): (Vec<Money>, _) =
        recent.iter().partition(|it| it.currency == amount.currency);
    let recent = same.iter().fold(0_i64, |sum, it| sum.saturating_add(it.minor));
    let within_limit =
        foreign.is_empty() && terms.limit.is_some_and(|limit| amount.fits(recent, limit));
    Some(LimitCheck { limit: terms.limit, recent: amount.with_minor(recent), within_limit })
}
