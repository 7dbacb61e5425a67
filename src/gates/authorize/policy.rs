//! Policy: how many people must approve a call, if it may run at all.

use crate::gates::invocation::Invocation;
use crate::model::call::{LimitCheck, Observation, Request, Rule, TargetCheck};
use crate::model::ids::Environment;
use crate::model::reason::{Denial, Reason};
use crate::model::text::Text;
use crate::model::time::{Timestamp, Zone};
use crate::policy::cedar::{Policies, Question};

/// What policy is asked under.
#[derive(Clone, Copy)]
pub struct PolicyContext<'a> {
    pub policies: &'a Policies,
    pub environment: &'a Environment,
    pub now: Timestamp,
    pub timezone: Zone,
    /// Where the facts of the call's resources are.
    pub observations: &'a [Observation],
    pub targets: &'a [TargetCheck],
}

#[derive(Clone)]
pub struct PolicyOutcome {
    pub rules: Vec<Rule>,
    pub quorum: Result<u8, Denial>,
    within_limit: bool,
}

impl PolicyOutcome {
    /// Of all that policy is asked, only this can change while a call waits for the store.
    pub fn holds_for(&self, limit: Option<&LimitCheck>) -> bool {
        self.within_limit == is_within(limit)
    }
}

fn is_within(limit: Option<&LimitCheck>) -> bool {
    limit.is_some_and(|check| check.within_limit)
}

pub fn ask(
    invocation: Invocation<'_>,
    context: PolicyContext<'_>,
    request: &Request,
    aliases: &[Text],
    limit: Option<&LimitCheck>,
) -> PolicyOutcome {
    let within_limit = is_within(limit);
    let question = Question {
        terms: invocation.terms,
        capability: &invocation.version.capability,
        environment: context.environment,
        now: context.now,
        timezone: context.timezone,
        targets: context.targets,
        observations: context.observations,
        arguments: invocation.arguments,
        resources: &request.resources,
        aliases,
        amount: request.amount,
        within_limit,
    };
    match context.policies.decide(&question) {
        Ok(answer) => {
            let forbidden = || {
                let reasons = Rule::stated_reasons(&answer.rules);
                Reason::PolicyForbids.because(format!("Policy does not allow it.{reasons}"))
            };
            PolicyOutcome {
                quorum: answer.quorum.ok_or_else(forbidden),
                rules: answer.rules,
                within_limit,
            }
        }
        Err(error) => {
            let denial =
                Reason::PolicyError.because("Policy could not be evaluated for this call.");
            PolicyOutcome { rules: vec![], quorum: Err(denial.detailed(error)), within_limit }
        }
    }
}
