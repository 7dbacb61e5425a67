//! The rule for each keyword, from the inner schema's own keywords alone.

use std::collections::HashSet;

use serde_json::Value;

use super::values::{Alternative, Kind, meets};
use super::{Prover, choices, parts};
use crate::review::diff::document::{Node, members};
use crate::review::diff::keywords::list;
use crate::review::diff::plain::{Pair, same};

impl Prover {
    pub(super) fn directly(
        &mut self,
        inner: Node<'_>,
        outer: Node<'_>,
        keyword: &str,
        wanted: &Value,
        case: Alternative<'_>,
    ) -> bool {
        let mut branches = list(outer.get(keyword)).iter().map(|branch| outer.at(branch));
        match keyword {
            "$ref" => outer.target().is_some_and(|(_, target)| self.holds(inner, target, case)),
            "allOf" => wanted.is_array() && branches.all(|it| self.holds(inner, it, case)),
            "anyOf" => branches.any(|it| self.holds(inner, it, case)),
            "oneOf" => self.same_choice(inner, outer, case) || self.one_branch(inner, outer, case),
            "not" => {
                let barred = outer.under("not");
                self.apart(inner, barred, case)
                    || inner.get("not").is_some_and(|own| self.holds(barred, inner.at(own), case))
            }
            "if" | "then" | "else" => self.conditional(inner, outer, case),
            "const" => case.value.is_some_and(|value| same(value, wanted)),
            "enum" => case.value.is_some() && self.is_listed(wanted, case),
            "required" => {
                let own: HashSet<_> = required(inner).collect();
                self.fuel.spend(own.len())
                    && wanted.is_array()
                    && required(outer).all(|name| own.contains(name))
            }
            "properties" => outer
                .get(keyword)
                .into_iter()
                .flat_map(members)
                .all(|(name, it)| self.within(Self::property(inner, name), outer.at(it))),
            "patternProperties" => {
                outer.get(keyword).into_iter().flat_map(members).all(|(key, it)| {
                    self.within(inner.or_anything(inner.value[keyword].get(key)), outer.at(it))
                })
            }
            "additionalProperties" => self.other_members(inner, outer),
            "propertyNames" => self.holds(
                inner.under(keyword),
                outer.under(keyword),
                Alternative::any(Kind::String),
            ),
            "dependentSchemas" | "dependencies" | "dependentRequired" => {
                outer.get(keyword).into_iter().flat_map(members).all(|(name, it)| {
                    inner.value[keyword].get(name).is_some_and(|own| match own {
                        Value::Array(_) => same(own, it),
                        _ => self.holds(inner.at(own), outer.at(it), case),
                    })
                })
            }
            "items" | "prefixItems" | "additionalItems" => {
                let fixed = tuple(inner).0.len().max(tuple(outer).0.len());
                (0..=fixed).all(|index| self.within(item(inner, index), item(outer, index)))
            }
            "contains" | "minContains" | "maxContains" => self.contains(inner, outer),
            _ => meets(inner, keyword, wanted, case),
        }
    }

    /// A schema that accepts whatever this one lets a named member be.
    pub fn property<'a>(schema: Node<'a>, name: &str) -> Node<'a> {
        let other = schema
            .get("additionalProperties")
            .filter(|_| schema.get("patternProperties").is_none());
        schema.or_anything(schema.value["properties"].get(name).or(other))
    }

    fn other_members(&mut self, inner: Node<'_>, outer: Node<'_>) -> bool {
        let wanted = outer.under("additionalProperties");
        self.within(inner.under("additionalProperties"), wanted)
            && ["properties", "patternProperties"].into_iter().all(|keyword| {
                members(&inner.value[keyword]).all(|(key, own)| {
                    self.fuel.spend(1)
                        && (outer.value[keyword].get(key).is_some()
                            || self.within(inner.at(own), wanted))
                })
            })
    }

    fn contains(&mut self, inner: Node<'_>, outer: Node<'_>) -> bool {
        let agree = |keyword| {
            let pair = Pair { old: inner.get(keyword), new: outer.get(keyword) };
            pair.is_unset() || !pair.differs()
        };
        let (own, wanted) = (inner.under("contains"), outer.under("contains"));
        outer.get("contains").is_none()
            || inner.get("contains").is_some()
                && agree("minContains")
                && agree("maxContains")
                && self.within(own, wanted)
                && (outer.get("maxContains").is_none() || self.within(wanted, own))
    }

    fn conditional(&mut self, inner: Node<'_>, outer: Node<'_>, case: Alternative<'_>) -> bool {
        outer.get("if").is_none()
            || inner.get("if").is_some()
                && self.alike(inner.under("if"), outer.under("if"), case)
                && self.holds(inner.under("then"), outer.under("then"), case)
                && self.holds(inner.under("else"), outer.under("else"), case)
    }

    fn alike(&mut self, a: Node<'_>, b: Node<'_>, case: Alternative<'_>) -> bool {
        self.holds(a, b, case) && self.holds(b, a, case)
    }

    /// Both have a `oneOf` of the same branches, in any order.
    fn same_choice(&mut self, inner: Node<'_>, outer: Node<'_>, case: Alternative<'_>) -> bool {
        let mut unmatched: Vec<_> = list(inner.get("oneOf")).iter().collect();
        let wanted = list(outer.get("oneOf"));
        !wanted.is_empty()
            && unmatched.len() == wanted.len()
            && wanted.iter().all(|branch| {
                let twin = unmatched
                    .iter()
                    .position(|own| self.alike(inner.at(own), outer.at(branch), case));
                twin.map(|place| unmatched.remove(place)).is_some()
            })
    }

    /// Tightening a branch of `oneOf` lets in what matched two, unless nothing could.
    fn one_branch(&mut self, inner: Node<'_>, outer: Node<'_>, case: Alternative<'_>) -> bool {
        let branches = || list(outer.get("oneOf")).iter().map(|branch| outer.at(branch));
        branches().any(|chosen| {
            self.holds(inner, chosen, case)
                && branches()
                    .filter(|other| other.address() != chosen.address())
                    .all(|other| self.apart(inner, other, case) || self.apart(chosen, other, case))
        })
    }

    /// Whether nothing of a case is accepted by both.
    fn apart(&mut self, a: Node<'_>, b: Node<'_>, case: Alternative<'_>) -> bool {
        self.deeper(|this| {
            this.plainly_apart(a, b, case)
                || case.kind == Kind::Object && this.tagged_apart(a, b)
                || parts(a).any(|part| this.apart(part, b, case))
                || parts(b).any(|part| this.apart(a, part, case))
                || choices(a).any(|all| all.iter().all(|it| this.apart(a.at(it), b, case)))
        })
    }

    fn plainly_apart(&mut self, a: Node<'_>, b: Node<'_>, case: Alternative<'_>) -> bool {
        self.excludes(a, case)
            || self.excludes(b, case)
            || self.for_each_value(a, case, |this, case| this.excludes(b, case))
    }

    /// A member that must be there cannot be what both want it to be.
    fn tagged_apart(&mut self, a: Node<'_>, b: Node<'_>) -> bool {
        required(a).chain(required(b)).any(|name| {
            let (a, b) = (Self::property(a, name), Self::property(b, name));
            Kind::ALL.into_iter().all(|kind| self.plainly_apart(a, b, Alternative::any(kind)))
        })
    }
}

fn required(schema: Node<'_>) -> impl Iterator<Item = &str> {
    list(schema.get("required")).iter().filter_map(Value::as_str)
}

/// The schemas of the first items, and the keyword for the rest, in either dialect's spelling.
fn tuple(schema: Node<'_>) -> (&[Value], &'static str) {
    match schema.get("items") {
        Some(Value::Array(first)) => (first.as_slice(), "additionalItems"),
        _ => (list(schema.get("prefixItems")), "items"),
    }
}

fn item(schema: Node<'_>, index: usize) -> Node<'_> {
    let (first, rest) = tuple(schema);
    schema.or_anything(first.get(index).or(schema.get(rest)))
}
