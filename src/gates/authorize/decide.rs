//! The decision on a call. It reads no clock, store or provider, and changes nothing.

use super::approvals::Consent;
use super::facts::Basis;
use super::{Facts, approvals, caps, eligibility, limits, policy};
use crate::model::approval::Hold;
use crate::model::call::Rule;
use crate::model::reason::{Denial, Reason};

pub struct Decision {
    /// The policies that decided. Empty if policy was not asked.
    pub rules: Vec<Rule>,
    pub disposition: Disposition,
}

pub enum Disposition {
    Allow(Box<Consent>),
    /// People must be asked, or go on being asked, on these terms.
    Hold(Box<Hold>),
    Deny(Denial),
}

pub fn decide(facts: &Facts<'_>) -> Decision {
    let mut rules = vec![];
    let disposition = apply_checks(facts, &mut rules).unwrap_or_else(Disposition::Deny);
    Decision { rules, disposition }
}

fn apply_checks(facts: &Facts<'_>, rules: &mut Vec<Rule>) -> Result<Disposition, Denial> {
    let Facts { invocation, context, request, records, .. } = facts;
    if let Basis::Delegated { delegation, stops, .. } = facts.basis {
        eligibility::check(
            stops,
            delegation,
            invocation.version,
            context.environment,
            context.now,
        )?;
    }
    limits::check_rate(invocation.contract(), records.sent_in_window)?;

    let room = limits::check_budget(invocation.terms, request.amount, records.spent)
        .and_then(|()| caps::check(facts.caps));
    // The attempt that a call repeats may be what fills the budget or a cap, and a person can settle that.
    let may_be_freed = room
        .as_ref()
        .is_err_and(|denial| matches!(denial.reason, Reason::BudgetExceeded | Reason::CapExceeded))
        && records.doubt.as_ref().is_some_and(|doubt| doubt.is_repeated);
    if !may_be_freed {
        room.clone()?;
    }

    let ruling = match facts.forecast.filter(|forecast| forecast.holds_for(facts.limit)) {
        Some(forecast) => forecast.clone(),
        None => policy::ask(*invocation, *context, request, facts.aliases, facts.limit),
    };
    *rules = ruling.rules;

    let disposition = approvals::count(facts, ruling.quorum?)?;
    if matches!(disposition, Disposition::Allow(_)) {
        room?;
    }
    Ok(disposition)
}
