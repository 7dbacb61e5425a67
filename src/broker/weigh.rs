//! Step 7: amount against limit, budget and rate, and then policy.

use serde_json::Value;

use super::Broker;
use crate::model::call::{Call, LimitCheck};
use crate::model::delegation::{Delegation, Terms};
use crate::model::ids::{DelegationId, Environment};
use crate::model::limits::Limits;
use crate::model::money::Money;
use crate::model::reason::{Denial, Reason};
use crate::model::text::Text;
use crate::model::time::Timestamp;
use crate::policy::cedar::{Policies, Question};
use crate::policy::rules::Facts;
use crate::registry::{ActiveVersion, Caller};
use crate::store::{Db, resource_keys};

/// Who asks for what: all that reading resources and asking policy need to know.
pub struct Case<'a> {
    pub served: &'a ActiveVersion,
    pub terms: &'a Terms,
    /// Absent in a dry run.
    pub delegation: Option<&'a DelegationId>,
    pub arguments: &'a Value,
    pub traceparent: Option<&'a str>,
    pub limits: &'a Limits,
}

impl Broker {
    pub(super) fn case<'a>(
        &'a self,
        served: &'a ActiveVersion,
        terms: &'a Terms,
        arguments: &'a Value,
    ) -> Case<'a> {
        Case {
            served,
            terms,
            delegation: None,
            arguments,
            traceparent: None,
            limits: self.registry.limits(),
        }
    }

    pub(super) fn case_under<'a>(
        &'a self,
        served: &'a ActiveVersion,
        delegation: &'a Delegation,
        arguments: &'a Value,
    ) -> Case<'a> {
        Case { delegation: Some(&delegation.id), ..self.case(served, &delegation.terms, arguments) }
    }
}

impl<'a> Case<'a> {
    pub fn caller(&self) -> Caller {
        Caller { tenant: self.terms.tenant.clone(), delegation: self.delegation.cloned() }
    }

    pub fn facts(&self, amount: Option<Money>) -> Facts<'a> {
        let (tenant, steps) = (self.terms.tenant.as_ref(), self.limits.expression_steps);
        Facts { arguments: self.arguments, tenant, amount, steps }
    }
}

/// What policy is asked under.
pub struct Regime<'a> {
    pub policies: &'a Policies,
    pub environment: &'a Environment,
    pub now: Timestamp,
}

/// Checks the rate and the budget, and notes how the amount stands against the limit. Within a
/// transaction that then charges the call, no race can overspend any of them.
pub async fn check_allowance(
    db: &mut Db,
    case: &Case<'_>,
    call: &mut Call,
    now: Timestamp,
) -> Result<(), Denial> {
    let contract = case.served.contract();
    if let Some(rate) = contract.max_calls
        && db.count_sent_since(&contract.id, now - rate.per).await? >= rate.calls.into()
    {
        return Err(Reason::RateExceeded
            .because(format!("{} is at its limit of {rate} calls.", contract.id)));
    }
    let Some(rule) = &contract.amount else {
        return Ok(());
    };
    let recent =
        db.amounts_since(&resource_keys(contract, &call.request), now - rule.window).await?;
    let spent = match case.terms.budget {
        Some(_) => db.delegation(&call.request.delegation).await?.and_then(|it| it.spent),
        None => None,
    };
    check_amount(case, call, &recent, spent.map_or(0, |spent| spent.minor))
}

/// Sets the amount, with the `recent` ones on its resources, against the limit, and with what has
/// been `spent` against the budget.
pub fn check_amount(
    case: &Case<'_>,
    call: &mut Call,
    recent: &[Money],
    spent: i64,
) -> Result<(), Denial> {
    check_limit(case.terms, call, recent);
    let (Some(amount), Some(budget)) = (call.request.amount, case.terms.budget) else {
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

/// Notes on the call how its amount, on top of the `recent` ones, stands against the limit.
pub fn check_limit(terms: &Terms, call: &mut Call, recent: &[Money]) {
    let (Some(amount), limit) = (call.request.amount, terms.limit) else {
        return;
    };
    let (same, foreign): (Vec<Money>, _) =
        recent.iter().partition(|it| it.currency == amount.currency);
    let recent = same.iter().fold(0_i64, |sum, it| sum.saturating_add(it.minor));
    let within_limit = foreign.is_empty() && limit.is_some_and(|limit| amount.fits(recent, limit));
    call.limit = Some(LimitCheck { limit, recent: amount.with_minor(recent), within_limit });
}

/// How many people must approve. The rules that decided are noted on the call.
pub fn quorum(
    regime: &Regime<'_>,
    case: &Case<'_>,
    call: &mut Call,
    aliases: &[Text],
) -> Result<u8, Denial> {
    let question = Question {
        terms: case.terms,
        capability: &case.served.capability,
        environment: regime.environment,
        now: regime.now,
        arguments: case.arguments,
        resources: &call.request.resources,
        aliases,
        amount: call.request.amount,
        within_limit: call.is_within_limit(),
    };
    let ruling = regime.policies.decide(&question).map_err(|error| {
        Reason::PolicyError.because("Policy could not be evaluated for this call.").detailed(error)
    })?;
    call.rules = ruling.rules;
    ruling.quorum.ok_or_else(|| {
        Reason::PolicyForbids.because(format!("Policy does not allow it.{}", call.stated_reasons()))
    })
}
