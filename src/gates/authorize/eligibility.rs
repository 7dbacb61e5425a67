//! Eligibility: whether a delegation may use a version at all, whatever the arguments.

use crate::authority::ActiveVersion;
use crate::model::delegation::{Delegation, Terms};
use crate::model::ids::Environment;
use crate::model::reason::{Denial, Reason};
use crate::model::stop::Stop;
use crate::model::time::Timestamp;

pub fn check(
    stops: &[Stop],
    delegation: &Delegation,
    version: &ActiveVersion,
    environment: &Environment,
    now: Timestamp,
) -> Result<(), Denial> {
    let terms = &delegation.terms;
    let capability = &version.capability;
    let id = &capability.id;
    delegation.check_alive(now)?;
    if let Some(stop) = stops.iter().find(|stop| stop.scope.catches(terms, version.contract())) {
        return Err(stop.denial());
    }
    capability.check_serving()?;
    if !terms.covers(capability) {
        let cause = format!(
            "{id} has changed since the delegation was issued. Its issuer can run \
             `sayso delegations extend {} --capability {id}`.",
            delegation.id
        );
        return Err(Reason::VersionNotDelegated.because(cause));
    }
    if capability.review_due().is_none_or(|due| due <= now) {
        return Err(Reason::ReviewExpired.because(format!("The review of {id} has expired.")));
    }
    check_qualified(terms, version, environment)
}

/// The part that holds in a dry run too: the environment, workflow, tenant and data classes.
pub fn check_qualified(
    terms: &Terms,
    version: &ActiveVersion,
    environment: &Environment,
) -> Result<(), Denial> {
    if !version.contract().environments.contains(environment) {
        let cause = format!("{} is not qualified for {environment}.", version.capability.id);
        return Err(Reason::WrongEnvironment.because(cause));
    }
    terms.suit(&version.capability)
}
