//! The class of one change: what it does to the values accepted, and to what the model is told.

use std::collections::HashSet;

use serde_json::Value;

use super::place::{Entry, Spot, Subject};
use super::{MOST_FIELDS, Site, Walk};
use crate::model::drift::ChangeClass::{self, Equivalent, Narrows, Reshapes, Widens};
use crate::review::diff::document::Node;
use crate::review::diff::keywords::list;
use crate::review::diff::plain::Pair;
use crate::review::diff::proof::Prover;
use crate::review::diff::say;
use crate::review::diff::told::Told;

/// What is proved of a change.
#[derive(Clone, Copy)]
pub struct Assessment {
    /// It lets in nothing new.
    pub no_more: bool,
    /// It shuts out nothing that was let in.
    pub no_less: bool,
}

impl Assessment {
    pub fn class(self) -> ChangeClass {
        match (self.no_more, self.no_less) {
            (true, true) => Equivalent,
            (true, false) => Narrows,
            (false, true) => Widens,
            (false, false) => Reshapes,
        }
    }
}

impl<'a> Walk<'a> {
    /// A subschema that is reported as one change.
    pub(super) fn whole_schema(&mut self, subject: &Subject, old: &Spot<'a>, new: &Spot<'a>) {
        let verdict = Assessment {
            no_more: self.prover.within(new.node, old.node),
            no_less: self.prover.within(old.node, new.node),
        };
        let told = |spot: &Spot<'a>| Told::by(spot.node, None, &self.fuel);
        let (before, after) = (told(old), told(new));
        let class = verdict.class().max(after.gained_over(&before)).max(before.lost_in(&after));
        let pair = Pair::of(old.node.value, new.node.value);
        let summary = (self.kinds_changed(subject, (old.node, new.node)))
            .unwrap_or_else(|| say::rewritten(subject.name(), class, pair));
        self.report(subject, &new.pointer, class, pair, summary, true);
    }

    /// A keyword that is reported as one change.
    pub(super) fn constraint(&mut self, site: &Site<'_, 'a>) {
        let (Site { subject, keyword, .. }, pair) = (site, site.pair());
        let verdict = self.verdict(site);
        // Giving up one value or requirement does not make up for being let off another.
        let loosens = !verdict.no_more && matches!(*keyword, "enum" | "required");
        let class = if loosens { Widens } else { verdict.class().max(self.told(site)) };
        let kinds = if *keyword == "type" { self.kinds_changed(subject, site.nodes) } else { None };
        let summary = kinds.unwrap_or_else(|| match *keyword {
            "required" => {
                say::required(subject.name(), |it| subject.property(it).name().into(), pair)
            }
            _ => say::constraint(subject.name(), subject.member_noun(), keyword, class, pair),
        });
        let start = self.found.len();
        self.report(subject, site.path(), class, pair, summary, true);
        if let Some(found) = self.found.get_mut(start).filter(|_| *keyword == "required") {
            let (old, new) = (names(pair.old), names(pair.new));
            let mut changed: Vec<_> = old.symmetric_difference(&new).collect();
            changed.sort_unstable();
            let fields = changed.into_iter().take(MOST_FIELDS).map(|it| subject.property(it).field);
            found.change.fields = fields.collect();
        }
    }

    pub(super) fn verdict(&mut self, site: &Site<'_, 'a>) -> Assessment {
        let mut keeps = |inner, entry: &Option<Entry<'a>>| {
            entry.as_ref().is_none_or(|it| self.prover.keeps(inner, it.holder, site.keyword))
        };
        Assessment {
            no_more: keeps(site.nodes.1, &site.old),
            no_less: keeps(site.nodes.0, &site.new),
        }
    }

    pub(super) fn told(&self, site: &Site<'_, 'a>) -> ChangeClass {
        let whole = |node| Told::by(node, None, &self.fuel);
        let part = |entry: &Entry<'a>| Told::by(entry.holder, Some(site.keyword), &self.fuel);
        let gained = site.new.as_ref().map(|it| part(it).gained_over(&whole(site.nodes.0)));
        let lost = site.old.as_ref().map(|it| part(it).lost_in(&whole(site.nodes.1)));
        gained.max(lost).unwrap_or(Equivalent)
    }

    pub(super) fn properties(&mut self, site: &Site<'_, 'a>) {
        self.if_empty(site);
        for (name, old, new) in site.members() {
            let (subject, noun) = (site.subject.property(name), site.subject.member_noun());
            match (old, new) {
                (Some(old), Some(new)) => self.schemas(&subject, old, new),
                (None, Some(new)) => {
                    let pair = Pair { old: None, new: Some(new.node.value) };
                    let summary = format!("{} is a new {noun}", subject.name());
                    self.report(&subject, &new.pointer, Widens, pair, summary, true);
                }
                (Some(old), None) => {
                    let now = Prover::property(site.nodes.1, name);
                    let (class, rest) = match self.prover.within(now, old.node) {
                        true => (Narrows, ""),
                        false => (Reshapes, ", though the schema does not forbid it"),
                    };
                    let pair = Pair { old: Some(old.node.value), new: None };
                    let summary = format!("the {noun} {} is gone{rest}", subject.name());
                    self.report(&subject, &old.pointer, class, pair, summary, true);
                }
                (None, None) => {}
            }
        }
    }

    fn kinds_changed(
        &mut self,
        subject: &Subject,
        (old, new): (Node<'a>, Node<'a>),
    ) -> Option<String> {
        let (before, after) = (self.prover.kinds(old), self.prover.kinds(new));
        (before != after).then(|| say::kinds(subject.name(), &before, &after))
    }
}

fn names(required: Option<&Value>) -> HashSet<&str> {
    list(required).iter().filter_map(Value::as_str).collect()
}
