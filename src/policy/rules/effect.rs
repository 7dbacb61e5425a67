//! What a second reading shows of a call's effect.

use std::collections::BTreeSet;

use serde_json::Value;

use super::keyed::{Keyed, Scope, as_truth};
use super::{Evaluated, LookupRule, Resource, Rules, Variables};
use crate::model::contract::Slot;
use crate::model::text::Text;

/// One resource before a call and after it.
#[derive(Clone, Copy)]
pub struct Readings<'a> {
    pub before: &'a Resource,
    pub after: &'a Resource,
    pub result: Option<&'a Value>,
}

impl Rules {
    /// Whether the effect shows. `None` if the contract has no `[verify]`.
    pub fn expect(&self, facts: Variables<'_>, seen: Readings<'_>) -> Evaluated<Option<bool>> {
        self.expect.as_ref().map(|rule| holds(rule, facts, seen)).transpose()
    }

    /// Whether the effect is shown to have failed.
    pub fn has_failed(&self, facts: Variables<'_>, seen: Readings<'_>) -> Evaluated<bool> {
        self.failed_when.as_ref().map_or(Ok(false), |rule| holds(rule, facts, seen))
    }

    /// Whether `expect` can tell this call's effect from another's on the same resource: one of
    /// its parts sets the content of the result against a second reading.
    pub fn identifies_effect(&self) -> bool {
        let is_content = |path: &Vec<String>| matches!(path.as_slice(), [root, member, ..] if root == "result" && member != "isError");
        let is_reading =
            |path: &Vec<String>| path.first().is_some_and(|root| root.ends_with("after"));
        let mut parts = self.expect.iter().flat_map(|rule| rule.expression.conjuncts());
        parts.any(|paths| paths.iter().any(is_content) && paths.iter().any(is_reading))
    }

    /// The look-ups that `expect` reads again and that are not made by the resource's own id.
    pub fn shared_witnesses(&self) -> impl Iterator<Item = &LookupRule> {
        let is_own = |rule: &Keyed| {
            let names_id = |path| self.id.iter().any(|id| id.expression.paths().contains(path));
            rule.expression.reads("id") || rule.expression.paths().iter().any(names_id)
        };
        let all = self.lookups.iter().flatten();
        all.filter(move |it| self.expect_reads(Slot::Lookup(&it.name)) && !it.all().any(is_own))
    }

    /// Whether `expect` rests on this observer's second reading.
    pub fn expect_reads(&self, slot: Slot<'_>) -> bool {
        self.expect.as_ref().is_some_and(|rule| match slot {
            Slot::Resource => rule.expression.reads("after"),
            Slot::Lookup(name) => rule.members_of("lookups_after").any(|it| it == name.raw()),
        })
    }

    /// The look-ups that `[verify]` reads again, with those that they need.
    pub fn lookups_after(&self) -> BTreeSet<Text> {
        let rules = self.expect.iter().chain(&self.failed_when);
        let mut names: BTreeSet<_> =
            rules.flat_map(|rule| rule.members_of("lookups_after")).map(Text::from).collect();
        for lookup in self.lookups.iter().flatten().rev() {
            if names.contains(&lookup.name) {
                names.extend(lookup.needs().map(Text::from));
            }
        }
        names
    }

    /// Whether two readings differ in a member that `expect` reads of the second.
    pub fn expect_sees_change(&self, before: &Resource, after: &Resource) -> bool {
        self.differs_in("after", &before.resource, &after.resource)
            || self.differs_in("lookups_after", &before.lookups, &after.lookups)
    }

    fn differs_in(&self, variable: &str, before: &Value, after: &Value) -> bool {
        let paths = self.expect.iter().flat_map(|rule| rule.expression.paths());
        let read: Vec<_> =
            paths.filter_map(|path| path.strip_prefix(&[variable.to_owned()][..])).collect();
        // `after != null && after.n == 1` is about `n`, and not about every member.
        let is_leaf = |path: &&&[String]| {
            !read.iter().any(|it| it.len() > path.len() && it.starts_with(path))
        };
        read.iter().filter(is_leaf).any(|path| {
            let member = |whole| path.iter().try_fold(whole, |it: &Value, name| it.get(name));
            member(before) != member(after)
        })
    }
}

fn holds(rule: &Keyed, facts: Variables<'_>, seen: Readings<'_>) -> Evaluated<bool> {
    let bindings = (Scope::on(facts, seen.before).bindings)
        .with("before", &seen.before.resource)
        .with("after", &seen.after.resource)
        .with("lookups_after", &seen.after.lookups)
        .with("result", seen.result.unwrap_or(&Value::Null));
    rule.read(Scope { facts, bindings }, as_truth)
}
