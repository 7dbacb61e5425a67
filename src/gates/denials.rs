//! The denials that more than one check gives. A cause that may quote a resource goes in the
//! detail, which the agent is not told.

use std::fmt::Display;

use crate::model::problem::Problem;
use crate::model::reason::{Denial, Reason};
use crate::policy::rules::RuleError;
use crate::store::StoreError;

impl From<Problem> for Denial {
    fn from(problem: Problem) -> Self {
        tracing::error!(%problem, "a call was denied because the store is unavailable");
        let message = "Sayso's store is unavailable, and no call runs without a record.";
        Reason::StoreUnavailable.because(message).detailed(problem)
    }
}

impl From<StoreError> for Denial {
    fn from(error: StoreError) -> Self {
        Problem::from(error).into()
    }
}

pub fn invalid_arguments(cause: impl Display) -> Denial {
    Reason::InvalidArguments.because(format!("The arguments are invalid: {cause}."))
}

/// For an id or a key that could not be taken from the arguments. If they are at fault, the agent
/// can correct them, and no owner need hear of it.
pub fn no_id(error: RuleError, what: &str) -> Denial {
    if !error.is_about_input() {
        return unevaluable(error);
    }
    invalid_arguments(format!("{what} is missing, empty, too long or of the wrong type"))
        .detailed(error)
}

pub fn unevaluable(cause: impl Display) -> Denial {
    Reason::ExpressionError
        .because("The contract could not be evaluated for this call.")
        .detailed(cause)
}

pub fn observer_down(cause: impl Display) -> Denial {
    Reason::ObserverUnreachable
        .because("The resource could not be read, so the call cannot be checked.")
        .detailed(cause)
}

pub fn provider_down(cause: impl Display) -> Denial {
    Reason::ProviderUnreachable.because("The tool's provider cannot be reached.").detailed(cause)
}

pub fn no_answer(cause: impl Display) -> Denial {
    Reason::OutcomeUnknown
        .because("The call was sent, and no usable answer came back.")
        .detailed(cause)
}
