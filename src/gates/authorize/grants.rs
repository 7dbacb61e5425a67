//! Grants: whether a standing grant's conditions cover a call.

use serde_json::Value;

use crate::authority::ActiveVersion;
use crate::model::approval::{Bounds, Miss};
use crate::model::call::{Request, TargetCheck};
use crate::policy::condition::Conditions;

/// A call, as a grant's conditions are asked about it.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub version: &'a ActiveVersion,
    pub request: &'a Request,
    pub arguments: &'a Value,
    pub targets: &'a [TargetCheck],
}

impl Candidate<'_> {
    /// Why the call is outside these bounds, if it is. Uses and totals are not looked at.
    pub fn miss(self, bounds: &Bounds) -> Option<Miss> {
        let Ok(conditions) = Conditions::compile(&bounds.conditions) else {
            return Some(Miss::Error);
        };
        let is_read = |rule| {
            self.version.compiled().is_ok_and(|it| it.rules.is_target_read_by(rule, &conditions))
        };
        let is_unread = |target: &TargetCheck| {
            target.is_unvouched() && (bounds.conditions.is_empty() || !is_read(target.rule))
        };
        match conditions.hold(self.request, self.arguments) {
            Ok(true) => self.targets.iter().any(is_unread).then_some(Miss::Target),
            Ok(false) => Some(Miss::Condition),
            Err(_) => Some(Miss::Error),
        }
    }
}

/// Why a grant that is signed on a call of `own` cannot name `sibling` too.
pub fn unfit_sibling(
    own: &ActiveVersion,
    sibling: &ActiveVersion,
    conditions: &Conditions,
) -> Option<&'static str> {
    let (ours, theirs) = (own.contract(), sibling.contract());
    let is_bound = sibling.compiled().is_ok_and(|it| {
        (theirs.resource.is_none() || it.rules.is_resource_read_by(conditions))
            && (0..theirs.targets.len()).all(|place| it.rules.is_target_read_by(place, conditions))
    });
    let names_any = theirs.resource.is_some() || !theirs.targets.is_empty();
    let checks = [
        (!sibling.capability.state.is_serving(), "is not in service"),
        (ours.id == theirs.id, "is the call's own capability"),
        (ours.provider != theirs.provider, "belongs to another provider"),
        (ours.owner != theirs.owner, "has another owner"),
        (theirs.effect > ours.effect, "has a more serious effect class"),
        (
            theirs.is_payment() && (ours.amount.is_none() || theirs.amount.is_none()),
            "moves money that the grant cannot count",
        ),
        (!names_any, "names no resource or target that a condition could restrict"),
        (
            !is_bound || conditions.paths().next().is_none(),
            "has a resource or a target that the condition does not read",
        ),
    ];
    checks.into_iter().find(|check| check.0).map(|(_, why)| why)
}
