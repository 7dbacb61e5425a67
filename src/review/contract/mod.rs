//! What a new contract changes, in plain words. Only what provably lets less through narrows.

mod checks;
mod money;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt::Display;

use super::Changes;
use crate::model::capability::{Capability, Lifecycle};
use crate::model::contract::{Contract, EffectClass};
use crate::model::drift::ChangeClass::{self, Narrows, Reshapes, Widens, Wording};
use crate::model::review::Change;
use crate::model::time::Span;

/// What admitting `new` in the place of `old` changes, in the contract and in its tools. The
/// gravest comes first.
pub fn diff_versions(old: &Capability, new: &Capability) -> Vec<Change> {
    let mut found = Found(diff_contracts(&old.contract, &new.contract));
    if let Some(halt) = &old.halt {
        let was = if old.state == Lifecycle::Retired { "revoked" } else { "suspended" };
        let by = halt.by.as_ref().map_or("Sayso", |user| user.as_str());
        let summary = format!("is back in service, though {by} {was} it: {}", halt.reason.raw());
        found.0.insert(0, change(Widens, "state", summary));
    }
    if old.name != new.name && old.contract.expose_as == new.contract.expose_as {
        found.add(Reshapes, "name", format!("agents now see it as {}", new.name.raw()));
    }
    let Changes { identity, tool, observer, lookups } =
        Changes::between(old, &new.pin, &new.observer_pins());
    let lookups = lookups.into_iter().map(|(name, all)| (format!("look-up {}: ", name.raw()), all));
    let sides = [("", identity), ("the tool: ", tool), ("its observer: ", observer)];
    for (whose, changes) in sides.map(|(a, b)| (a.to_owned(), b)).into_iter().chain(lookups) {
        let told = |it: Change| Change { summary: (whose.clone() + it.summary.raw()).into(), ..it };
        found.0.extend(changes.into_iter().map(told));
    }
    found.gravest_first()
}

pub fn diff_contracts(old: &Contract, new: &Contract) -> Vec<Change> {
    // Every key is named, so that a new one cannot be forgotten here.
    let Contract {
        id: _,
        uri: _,
        prompt: _,
        provider,
        tool,
        expose_as,
        effect,
        data,
        environments,
        workflows,
        owner,
        review_every,
        timeout,
        operations,
        scopes,
        destinations,
        cases,
        tenant_boundary: _,
        resource: _,
        lookups: _,
        require: _,
        targets: _,
        vouches: _,
        verify: _,
        refused_when: _,
        show: _,
        preview: _,
        approval: _,
        amount: _,
        caps: _,
        max_calls: _,
        repeat: _,
    } = new;
    let mut found = Found::default();
    if *effect != old.effect {
        let (class, summary) = effect_change(old.effect, *effect);
        found.add(class, "effect", summary);
    }
    checks::compare(old, new, &mut found);
    money::compare(old, new, &mut found);
    if (provider, tool) != (&old.provider, &old.tool) {
        let (from, to) = (old.tool.raw(), tool.raw());
        let summary = format!("now calls {to} on {provider}, not {from} on {}", old.provider);
        found.add(Widens, "tool", summary);
    }
    if *owner != old.owner {
        found.add(Widens, "owner", format!("is now approved by {owner}, not by {}", old.owner));
    }
    found.members(
        "data",
        &old.data,
        data,
        // A policy may permit on it.
        (Reshapes, "now needs the data class"),
        (Widens, "no longer needs the data class"),
    );
    found.members(
        "environments",
        &old.environments,
        environments,
        (Widens, "now runs in"),
        (Narrows, "no longer runs in"),
    );
    match (old.workflows.is_empty(), workflows.is_empty()) {
        (false, true) => found.add(Widens, "workflows", "now serves any workflow"),
        (true, false) => {
            found.add(Narrows, "workflows", format!("now serves only {}", listed(workflows)))
        }
        _ => found.members(
            "workflows",
            &old.workflows,
            workflows,
            (Widens, "now serves the workflow"),
            (Narrows, "no longer serves the workflow"),
        ),
    }
    found.span("review_every", "the time between reviews", old.review_every, *review_every, Widens);
    found.span("timeout", "the provider's time to answer", old.timeout, *timeout, Reshapes);
    if *expose_as != old.expose_as {
        let name = expose_as.as_ref().unwrap_or(tool).raw();
        found.add(Reshapes, "expose_as", format!("agents now see it as {name}"));
    }
    let dropped = old.cases.iter().filter(|case| !cases.contains(case)).count();
    if dropped > 0 {
        let summary = format!("changes or drops {dropped} of its {} cases", old.cases.len());
        found.add(Reshapes, "cases", summary);
    } else if *cases != old.cases {
        found.add(Wording, "cases", "has more cases, or has them in another order");
    }
    if (operations, scopes, destinations) != (&old.operations, &old.scopes, &old.destinations) {
        found.add(Wording, "operations", "its notes change, which nothing enforces");
    }
    if found.0.is_empty() && old != new {
        found.add(Reshapes, "", "is written differently");
    }
    found.gravest_first()
}

/// Policy decides by the class, and may be laxer for any of them, so no change of it narrows.
fn effect_change(old: EffectClass, new: EffectClass) -> (ChangeClass, String) {
    match new {
        EffectClass::Read => (Widens, "is now a read, so nobody will be asked".into()),
        EffectClass::Financial => {
            (Widens, format!("is now financial, not {old}, so it can flow within a limit"))
        }
        _ if new < old => (Widens, format!("is now {new}, not {old}, so milder rules apply")),
        _ => (Reshapes, format!("is now {new}, not {old}, so other rules apply")),
    }
}

#[derive(Default)]
struct Found(Vec<Change>);

impl Found {
    fn add(&mut self, class: ChangeClass, key: &str, summary: impl Into<String>) {
        self.0.push(change(class, key, summary.into()));
    }

    fn members<T: Ord + Display>(
        &mut self,
        key: &str,
        old: &BTreeSet<T>,
        new: &BTreeSet<T>,
        added: (ChangeClass, &str),
        removed: (ChangeClass, &str),
    ) {
        for ((class, words), members) in
            [(added, new.difference(old)), (removed, old.difference(new))]
        {
            let members = listed(members);
            if !members.is_empty() {
                self.add(class, key, format!("{words} {members}"));
            }
        }
    }

    /// A longer span is of the class `longer`, and a shorter one of its opposite.
    fn span(&mut self, key: &str, what: &str, old: Span, new: Span, longer: ChangeClass) {
        let (class, verb) = match longer {
            _ if old == new => return,
            _ if new > old => (longer, "rises"),
            Widens => (Narrows, "falls"),
            Narrows => (Widens, "falls"),
            other => (other, "falls"),
        };
        self.add(class, key, format!("{what} {verb} from {old} to {new}"));
    }

    fn gravest_first(mut self) -> Vec<Change> {
        self.0.sort_by_key(|it| Reverse(it.class));
        self.0
    }
}

fn change(class: ChangeClass, key: &str, summary: String) -> Change {
    let (path, summary) = (key.into(), summary.into());
    Change { path, class, before: None, after: None, summary, fields: vec![] }
}

fn listed(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().map(|it| it.to_string()).collect::<Vec<_>>().join(", ")
}

/// An expression on one line, in backticks.
fn code(expression: &crate::model::text::Text) -> String {
    format!("`{}`", expression.raw().split_whitespace().collect::<Vec<_>>().join(" "))
}
