//! Changes to a contract's amount, caps and repeats.

use super::checks::expression;
use super::{Found, code};
use crate::model::contract::{Cap, Ceiling, Contract, Over};
use crate::model::drift::ChangeClass::{Narrows, Reshapes, Widens};

pub(super) fn compare(old: &Contract, new: &Contract, found: &mut Found) {
    amount(old, new, found);
    let namesake = |caps: &'_ [Cap], cap: &Cap| {
        caps.iter().find(|it| it.folded_name() == cap.folded_name()).cloned()
    };
    for before in &old.caps {
        match namesake(&new.caps, before) {
            Some(after) => cap(before, &after, found),
            None => found.add(Widens, "cap", format!("no longer has {}", terms(before))),
        }
    }
    for added in new.caps.iter().filter(|it| namesake(&old.caps, it).is_none()) {
        found.add(Narrows, "cap", format!("now has {}", terms(added)));
    }
    match (old.max_calls, new.max_calls) {
        (None, Some(rate)) => {
            found.add(Narrows, "max_calls", format!("is now limited to {rate} calls"))
        }
        (Some(rate), None) => {
            found.add(Widens, "max_calls", format!("is no longer limited to {rate} calls"))
        }
        (Some(before), Some(after)) if before != after => {
            let is_less = after.calls <= before.calls && after.per >= before.per;
            let summary = format!("is limited to {after} calls, not {before}");
            found.add(if is_less { Narrows } else { Widens }, "max_calls", summary);
        }
        _ => {}
    }
    expression(
        found,
        "repeat.key",
        (old.repeat.key.as_ref(), new.repeat.key.as_ref()),
        (Widens, "now knows a repeat by a key, and not by its arguments"),
        (Widens, "no longer knows a repeat by its key"),
    );
    found.span(
        "repeat.window",
        "the time in which a repeat is not sent again",
        old.repeat_window(),
        new.repeat_window(),
        Narrows,
    );
}

fn amount(old: &Contract, new: &Contract, found: &mut Found) {
    let values = (old.amount.as_ref().map(|it| &it.value), new.amount.as_ref().map(|it| &it.value));
    expression(
        found,
        "amount.value",
        values,
        (Widens, "now has an amount, so it can flow within a limit"),
        (Widens, "no longer counts its amount"),
    );
    let (Some(before), Some(after)) = (&old.amount, &new.amount) else { return };
    if before.unit != after.unit {
        let summary = format!("its amount is now in {} units, not {}", after.unit, before.unit);
        found.add(Widens, "amount.unit", summary);
    }
    if before.currency != after.currency {
        let summary = format!(
            "its currency is now {}, not {}",
            code(&after.currency),
            code(&before.currency)
        );
        found.add(Widens, "amount.currency", summary);
    }
    expression(
        found,
        "amount.decimals",
        (before.decimals.as_ref(), after.decimals.as_ref()),
        (Widens, "now has decimals of its own"),
        (Widens, "now has the currency's usual decimals"),
    );
    found.span(
        "amount.window",
        "the time that a limit looks back",
        before.window,
        after.window,
        Narrows,
    );
}

fn terms(cap: &Cap) -> String {
    format!("the cap {} of {} in {}", cap.name.raw(), cap.ceiling(), cap.window)
}

fn cap(old: &Cap, new: &Cap, found: &mut Found) {
    let (name, from, to) = (format!("the cap {}", new.name.raw()), old.ceiling(), new.ceiling());
    let is_comparable = match (from, to) {
        (Ceiling::Amount(from), Ceiling::Amount(to)) => from.currency == to.currency,
        (Ceiling::Calls(_), Ceiling::Calls(_)) => true,
        _ => false,
    };
    if from != to {
        let (class, verb) = match to.units() < from.units() {
            _ if !is_comparable => (Widens, "changes"),
            true => (Narrows, "falls"),
            false => (Widens, "rises"),
        };
        found.add(class, "cap", format!("{name} {verb} from {from} to {to}"));
    }
    if old.window != new.window {
        // A counter that starts afresh has room again, whichever way its window went.
        let class = if new.window > old.window { Reshapes } else { Widens };
        found.add(class, "cap", format!("{name} counts over {}, not {}", new.window, old.window));
    }
    if old.per != new.per {
        let per = |it: &Cap| it.per.as_ref().map_or("tenant".into(), code);
        found.add(
            Widens,
            "cap",
            format!("{name} is now for each {}, not each {}", per(new), per(old)),
        );
    }
    match (old.over, new.over) {
        (Over::Deny, Over::Ask) => {
            found.add(Widens, "cap", format!("a person may now let a call pass {name}"))
        }
        (Over::Ask, Over::Deny) => {
            found.add(Narrows, "cap", format!("nobody may now let a call pass {name}"))
        }
        _ => {}
    }
}
