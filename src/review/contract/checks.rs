//! Changes to what a contract reads, requires and verifies, and to who approves.

use std::collections::BTreeSet;

use super::{Found, code};
use crate::model::contract::{Cel, Contract, KindedValue, Observer, ResourceRule, VerifyRule};
use crate::model::drift::ChangeClass::{self, Narrows, Reshapes, Widens, Wording};
use crate::model::time::Span;

pub(super) fn compare(old: &Contract, new: &Contract, found: &mut Found) {
    resource(old, new, found);
    requirements(old, new, found);
    readings(old, new, found);
    kinded("target", &old.targets, &new.targets, found, |it| {
        [
            (Reshapes, format!("now names the target {it}")),
            (Widens, format!("no longer checks the target {it}")),
        ]
    });
    kinded("vouch", &old.vouches, &new.vouches, found, |it| {
        [
            (Widens, format!("now vouches for {it}")),
            (Narrows, format!("no longer vouches for {it}")),
        ]
    });
    verification(old, new, found);
    approval(old, new, found);
}

/// An expression that may be absent. One that is rewritten may let anything through.
pub(super) fn expression(
    found: &mut Found,
    key: &str,
    (old, new): (Option<&Cel>, Option<&Cel>),
    added: (ChangeClass, &str),
    removed: (ChangeClass, &str),
) {
    match (old, new) {
        (None, Some(new)) => found.add(added.0, key, format!("{}: {}", added.1, code(new))),
        (Some(_), None) => found.add(removed.0, key, removed.1),
        (Some(old), Some(new)) if old != new => {
            found.add(Widens, key, format!("{key} is now {}, not {}", code(new), code(old)));
        }
        _ => {}
    }
}

fn resource(old: &Contract, new: &Contract, found: &mut Found) {
    let both = |part: for<'a> fn(&'a ResourceRule) -> Option<&'a Cel>| {
        (old.resource.as_ref().and_then(part), new.resource.as_ref().and_then(part))
    };
    expression(
        found,
        "resource.tenant",
        both(|it| it.tenant.as_ref()),
        match new.is_read() {
            true => (Narrows, "now checks the tenant"),
            false => (Reshapes, "now checks the tenant, and its limits count each resource afresh"),
        },
        (Widens, "no longer checks the tenant"),
    );
    expression(
        found,
        "resource.id",
        both(|it| Some(&it.id)),
        (Reshapes, "now names its resource"),
        (Widens, "no longer names its resource"),
    );
    expression(
        found,
        "resource.canonical",
        both(|it| it.canonical.as_ref()),
        (Reshapes, "now takes the provider's spelling of an id"),
        (Widens, "no longer knows an id's aliases"),
    );
    match (old.waives_tenant_boundary(), new.waives_tenant_boundary()) {
        (false, true) => found.add(
            Widens,
            "tenant_boundary",
            "now says that it needs no tenant, so any tenant's delegation covers it",
        ),
        (true, false) => {
            found.add(Narrows, "tenant_boundary", "no longer says that it needs no tenant")
        }
        _ => {}
    }
    let names: BTreeSet<_> = old.fact_names().chain(new.fact_names()).collect();
    for name in names {
        let fact = |it: &'_ Contract| it.resource.as_ref()?.facts.get(&name.into()).cloned();
        // With no facts an approval binds the whole reading, so the first one binds less.
        let gained =
            if old.has_facts() || old.observers().next().is_none() { Reshapes } else { Widens };
        expression(
            found,
            &format!("resource.facts.{name}"),
            (fact(old).as_ref(), fact(new).as_ref()),
            (gained, &format!("an approval now binds the fact {name}")),
            (Widens, &format!("an approval no longer binds the fact {name}")),
        );
    }
}

fn requirements(old: &Contract, new: &Contract, found: &mut Found) {
    let conditions =
        |it: &Contract| -> BTreeSet<_> { it.require.iter().map(|it| it.that.clone()).collect() };
    let (before, after) = (conditions(old), conditions(new));
    for gone in before.difference(&after) {
        found.add(Widens, "require", format!("no longer requires {}", code(gone)));
    }
    for added in after.difference(&before) {
        found.add(Narrows, "require", format!("now requires {}", code(added)));
    }
    if before == after && old.require != new.require {
        found.add(Wording, "require", "words a refusal differently");
    }
}

fn readings(old: &Contract, new: &Contract, found: &mut Found) {
    let mut observer = |key: &str, what: &str, old: Option<&Observer>, new: Option<&Observer>| {
        let (class, summary) = match (old, new) {
            (None, Some(new)) => {
                (Reshapes, format!("now reads {what} from {}", new.source().raw()))
            }
            (Some(_), None) => (Widens, format!("no longer reads {what}")),
            (Some(old), Some(new)) if old.source() != new.source() => (
                Widens,
                format!("now reads {what} from {}, not {}", new.source().raw(), old.source().raw()),
            ),
            (Some(old), Some(new)) if old != new => {
                (Widens, format!("reads {what} in another way"))
            }
            _ => return,
        };
        found.add(class, key, summary);
    };
    observer("resource.observer", "the resource", old.observer(), new.observer());
    for name in old.lookups.keys().chain(new.lookups.keys()).collect::<BTreeSet<_>>() {
        let (key, what) =
            (format!("lookups.{}", name.raw()), format!("the look-up {}", name.raw()));
        observer(&key, &what, old.lookups.get(name), new.lookups.get(name));
    }
    if old.preview != new.preview {
        let (class, summary) = match (&old.preview, &new.preview) {
            (None, _) => (Reshapes, "now shows approvers a diff"),
            (_, None) => (Widens, "no longer shows approvers a diff"),
            _ => (Widens, "shows approvers another diff"),
        };
        found.add(class, "preview", summary);
    }
    if old.show != new.show {
        found.add(Reshapes, "show", "shows approvers other values");
    }
}

fn kinded(
    key: &str,
    old: &[KindedValue],
    new: &[KindedValue],
    found: &mut Found,
    told: impl Fn(&str) -> [(ChangeClass, String); 2],
) {
    let named = |it: &KindedValue| told(&format!("{} {}", it.kind.raw(), code(&it.value)));
    for [(class, summary), _] in new.iter().filter(|it| !old.contains(it)).map(named) {
        found.add(class, key, summary);
    }
    for [_, (class, summary)] in old.iter().filter(|it| !new.contains(it)).map(named) {
        found.add(class, key, summary);
    }
}

fn verification(old: &Contract, new: &Contract, found: &mut Found) {
    let both = |part: for<'a> fn(&'a VerifyRule) -> Option<&'a Cel>| {
        (old.verify.as_ref().and_then(part), new.verify.as_ref().and_then(part))
    };
    expression(
        found,
        "verify.expect",
        both(|it| Some(&it.expect)),
        (Reshapes, "now verifies its effect"),
        (Widens, "no longer verifies its effect"),
    );
    expression(
        found,
        "refused_when",
        (old.refused_when.as_ref(), new.refused_when.as_ref()),
        (Widens, "now takes some failures as final, and frees their amount"),
        (Narrows, "no longer takes any failure as final"),
    );
    let (Some(before), Some(after)) = (&old.verify, &new.verify) else { return };
    expression(
        found,
        "verify.failed_when",
        both(|it| it.failed_when.as_ref()),
        (Reshapes, "now knows when its effect has failed"),
        (Widens, "no longer knows when its effect has failed"),
    );
    expression(
        found,
        "verify.gone_when",
        both(|it| it.gone_when.as_ref()),
        (Widens, "now takes some errors to mean that the resource is gone"),
        (Reshapes, "no longer takes any error to mean that the resource is gone"),
    );
    found.span(
        "verify.within",
        "the time for its effect to show",
        before.within,
        after.within,
        Reshapes,
    );
    if before.watch != after.watch {
        let watch = |it: &VerifyRule| it.watch.map_or("the default".into(), |it| it.to_string());
        let is_longer = before.watch.unwrap_or(Span::ZERO) < after.watch.unwrap_or(Span::ZERO)
            && old.failure_watch(true) <= new.failure_watch(true);
        let summary = format!("its effect is watched for {}, not {}", watch(after), watch(before));
        found.add(if is_longer { Reshapes } else { Widens }, "verify.watch", summary);
    }
}

fn approval(old: &Contract, new: &Contract, found: &mut Found) {
    let (before, after) = (&old.approval, &new.approval);
    match (old.allows_self_approval(), new.allows_self_approval()) {
        (false, true) => found.add(
            Widens,
            "approval.self_approval",
            "people may now approve their own agents' calls",
        ),
        (true, false) => found.add(
            Narrows,
            "approval.self_approval",
            "people may no longer approve their own agents' calls",
        ),
        _ => {}
    }
    match (before.run_on_approval, after.run_on_approval) {
        (false, true) => found.add(
            Widens,
            "approval.run_on_approval",
            "now runs once it is approved, even if its agent has gone",
        ),
        (true, false) => found.add(
            Narrows,
            "approval.run_on_approval",
            "now runs only when its agent repeats it",
        ),
        _ => {}
    }
    if after.valid_for < before.valid_for && !new.is_read() {
        let summary = format!(
            "an approval, and a result that was not collected, now last {}, not {}",
            after.valid_for, before.valid_for
        );
        found.add(Reshapes, "approval.valid_for", summary);
    } else {
        found.span(
            "approval.valid_for",
            "the life of an approval",
            before.valid_for,
            after.valid_for,
            Widens,
        );
    }
    found.span(
        "approval.decide_within",
        "the time to decide",
        before.decide_within,
        after.decide_within,
        Reshapes,
    );
}
