//! Steps 1 to 3, which need only the snapshot: the delegation, the capability, the arguments.

use super::weigh::Case;
use crate::model::delegation::{Delegation, Terms};
use crate::model::ids::Environment;
use crate::model::reason::{Denial, Reason};
use crate::model::time::Timestamp;
use crate::policy::cedar::Policies;
use crate::policy::rules::RuleError;
use crate::policy::schema::undeclared;
use crate::registry::{ActiveVersion, Compiled, Snapshot};

/// Whether the delegation may use this version at all, right now.
pub fn check(
    snapshot: &Snapshot,
    delegation: &Delegation,
    served: &ActiveVersion,
    environment: &Environment,
    now: Timestamp,
) -> Result<(), Denial> {
    let (terms, capability) = (&delegation.terms, &served.capability);
    let id = &capability.id;
    delegation.check_alive(now)?;
    if let Some(stop) = snapshot.stop_on(terms, served.contract()) {
        return Err(stop.denial());
    }
    capability.check_serving()?;
    if !terms.covers(capability) {
        let cause = format!("{id} has changed since the delegation was issued.");
        return Err(Reason::VersionNotDelegated.because(cause));
    }
    if capability.review_due().is_none_or(|due| due <= now) {
        return Err(Reason::ReviewExpired.because(format!("The review of {id} has expired.")));
    }
    check_qualified(terms, served, environment)
}

pub fn check_qualified(
    terms: &Terms,
    served: &ActiveVersion,
    environment: &Environment,
) -> Result<(), Denial> {
    if !served.contract().environments.contains(environment) {
        let cause = format!("{} is not qualified for {environment}.", served.capability.id);
        return Err(Reason::WrongEnvironment.because(cause));
    }
    terms.suit(&served.capability)
}

/// The arguments must fit the pinned schema, and hold nothing that the gates would not see.
pub fn check_arguments(case: &Case<'_>, policies: &Policies) -> Result<(), Denial> {
    let (Compiled { schema, rules }, capability) =
        (compiled(case.served)?, &case.served.capability);
    schema
        .check(case.arguments, case.limits)
        .map_err(|mistakes| invalid_arguments(mistakes.raw()))?;
    let is_closed = capability.admission.as_ref().is_none_or(|it| it.declared_arguments_only);
    let declared_only = is_closed && !capability.contract.is_read()
        || rules.expressions().any(|(_, expression)| expression.reads("arguments"))
        || policies.read_arguments(capability);
    let read = || {
        let in_contract = rules.expressions().flat_map(|(_, it)| it.paths().iter().cloned());
        let in_policy =
            policies.arguments_read(capability).into_iter().flat_map(|(_, paths)| paths);
        let members =
            |path: Vec<String>| Some(path.strip_prefix(&["arguments".to_owned()][..])?.to_vec());
        in_contract.chain(in_policy).filter_map(members).collect()
    };
    let stray = undeclared::find(capability.input_schema(), case.arguments, declared_only, &read);
    stray.map_or(Ok(()), |stray| Err(invalid_arguments(stray)))
}

fn invalid_arguments(cause: impl std::fmt::Display) -> Denial {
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

pub fn compiled(served: &ActiveVersion) -> Result<&Compiled, Denial> {
    served.compiled().map_err(|cause| unevaluable(cause.raw()))
}

/// The cause may quote a resource, so the agent is not told it.
pub fn unevaluable(cause: impl std::fmt::Display) -> Denial {
    Reason::ExpressionError
        .because("The contract could not be evaluated for this call.")
        .detailed(cause)
}
