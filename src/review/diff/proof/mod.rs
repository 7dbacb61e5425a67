//! Proves that whatever an inner schema accepts, an outer one accepts too.
//!
//! Every answer is either "proved" or "not proved", and no rule builds on the latter. So running
//! out of fuel, or meeting an unknown form, can only make a change look graver.

mod structure;
mod values;

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use self::values::Alternative;
pub use self::values::Kind;
use super::document::{Address, Fuel, Node};
use super::keywords::{Role, list};
use super::plain::{same, weight};
use crate::model::digest::canonical;

const DEEPEST: usize = 150;

static NULL: [Value; 1] = [Value::Null];
static BOOLEANS: [Value; 2] = [Value::Bool(false), Value::Bool(true)];

type Claim = (Address, Address);

pub struct Prover {
    fuel: Fuel,
    depth: usize,
    /// Claims that are proved or being proved, in the order that they were taken up.
    assumed: Vec<Claim>,
    known: HashMap<Claim, bool>,
    enums: HashMap<Address, Members>,
}

struct Members {
    values: HashSet<String>,
    kinds: HashSet<Kind>,
}

impl Prover {
    pub fn new(fuel: Fuel) -> Self {
        Self { fuel, depth: 0, assumed: vec![], known: HashMap::new(), enums: HashMap::new() }
    }

    /// A claim may lean on itself, as a recursive schema needs. That is sound because the rules
    /// come back here only for a member or an item, which is a smaller value.
    pub fn within(&mut self, inner: Node<'_>, outer: Node<'_>) -> bool {
        let claim = (inner.address(), outer.address());
        if let Some(known) = self.known.get(&claim) {
            return self.fuel.spend(1) && *known;
        }
        let before = self.assumed.len();
        self.assumed.push(claim);
        self.known.insert(claim, true);
        let proved =
            Kind::ALL.into_iter().all(|kind| self.holds(inner, outer, Alternative::any(kind)));
        if !proved {
            for leaning in self.assumed.drain(before..) {
                self.known.remove(&leaning);
            }
            self.known.insert(claim, false);
        }
        proved
    }

    /// Whether all that `inner` accepts meets one keyword of `outer`.
    pub fn keeps(&mut self, inner: Node<'_>, outer: Node<'_>, keyword: &str) -> bool {
        Kind::ALL
            .into_iter()
            .map(Alternative::any)
            .all(|case| self.excludes(inner, case) || self.implies(inner, outer, keyword, case))
    }

    /// The kinds of value that a schema may accept.
    pub fn kinds(&mut self, schema: Node<'_>) -> Vec<Kind> {
        Kind::ALL
            .into_iter()
            .filter(|kind| !self.excludes(schema, Alternative::any(*kind)))
            .collect()
    }

    fn holds(&mut self, inner: Node<'_>, outer: Node<'_>, case: Alternative<'_>) -> bool {
        if outer.value == true || self.excludes(inner, case) {
            return true;
        }
        outer.value.is_object()
            && outer.keywords().all(|(keyword, value)| {
                self.fuel.spend(1)
                    && (!Role::of(keyword, value).constrains()
                        || self.implies(inner, outer, keyword, case))
            })
    }

    fn implies(
        &mut self,
        inner: Node<'_>,
        outer: Node<'_>,
        keyword: &str,
        case: Alternative<'_>,
    ) -> bool {
        let Some(wanted) = outer.get(keyword).filter(|_| !case.kind.escapes(keyword)) else {
            return true;
        };
        self.deeper(|this| {
            // For one value, a lookup is cheaper than comparing two long lists.
            (case.value.is_none() || keyword != "enum") && this.repeats(inner, keyword, wanted)
                || this.directly(inner, outer, keyword, wanted, case)
                || this.by_value(inner, outer, keyword, case)
                || parts(inner).any(|part| this.implies(part, outer, keyword, case))
                || choices(inner).any(|branches| {
                    branches.iter().map(|branch| inner.at(branch)).all(|branch| {
                        this.excludes(branch, case) || this.implies(branch, outer, keyword, case)
                    })
                })
        })
    }

    /// The same words mean the same, unless they refer elsewhere or depend on their neighbours.
    fn repeats(&mut self, inner: Node<'_>, keyword: &str, wanted: &Value) -> bool {
        let depends = matches!(
            keyword,
            "$ref"
                | "additionalProperties"
                | "items"
                | "additionalItems"
                | "contains"
                | "minContains"
                | "maxContains"
                | "if"
                | "then"
                | "else"
        );
        inner.get(keyword).filter(|_| !depends).is_some_and(|own| {
            self.fuel.spend(weight(own) / 8) && same(own, wanted) && !refers(own)
        })
    }

    fn by_value(
        &mut self,
        inner: Node<'_>,
        outer: Node<'_>,
        keyword: &str,
        case: Alternative<'_>,
    ) -> bool {
        self.for_each_value(inner, case, |this, case| this.implies(inner, outer, keyword, case))
    }

    /// Splits a case into its values, where the schema leaves it only so many.
    fn for_each_value(
        &mut self,
        schema: Node<'_>,
        case: Alternative<'_>,
        mut proves: impl FnMut(&mut Self, Alternative<'_>) -> bool,
    ) -> bool {
        let values = match (schema.get("const"), schema.get("enum"), case.kind) {
            _ if case.value.is_some() => return false,
            (Some(only), _, _) => std::slice::from_ref(only),
            (_, Some(Value::Array(values)), _) => values.as_slice(),
            (_, _, Kind::Null) => NULL.as_slice(),
            (_, _, Kind::Boolean) => BOOLEANS.as_slice(),
            _ => return false,
        };
        self.fuel.spend(values.len() / 8)
            && values
                .iter()
                .filter(|value| Kind::of(value) == case.kind)
                .all(|value| proves(self, Alternative { kind: case.kind, value: Some(value) }))
    }

    /// Whether a schema accepts nothing of a case.
    fn excludes(&mut self, schema: Node<'_>, case: Alternative<'_>) -> bool {
        self.deeper(|this| {
            schema.value == false
                || schema.get("type").is_some_and(|types| !case.kind.is_in(types))
                || schema.get("const").is_some_and(|only| {
                    Kind::of(only) != case.kind || case.value.is_some_and(|it| !same(it, only))
                })
                || schema.get("enum").is_some_and(|values| !this.is_listed(values, case))
                || parts(schema).any(|part| this.excludes(part, case))
                || choices(schema)
                    .any(|all| all.iter().all(|it| this.excludes(schema.at(it), case)))
        })
    }

    /// Whether an `enum` has the case's value, or any of its kind.
    fn is_listed(&mut self, values: &Value, case: Alternative<'_>) -> bool {
        let members = self.enums.entry(std::ptr::from_ref(values)).or_insert_with(|| Members {
            values: list(Some(values)).iter().map(canonical).collect(),
            kinds: list(Some(values)).iter().map(Kind::of).collect(),
        });
        match case.value {
            Some(value) => {
                self.fuel.spend(weight(value));
                members.values.contains(&canonical(value))
            }
            None => members.kinds.contains(&case.kind),
        }
    }

    fn deeper(&mut self, prove: impl FnOnce(&mut Self) -> bool) -> bool {
        // References that go round in a circle would only come this deep again.
        if !self.fuel.spend(if self.depth < DEEPEST { 1 } else { usize::MAX }) {
            return false;
        }
        self.depth += 1;
        let proved = prove(self);
        self.depth -= 1;
        proved
    }
}

/// Schemas that accept all that this one does.
fn parts(schema: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let all_of = list(schema.get("allOf")).iter().map(move |part| schema.at(part));
    schema.target().map(|(_, target)| target).into_iter().chain(all_of)
}

/// Lists of schemas that, between them, accept all that this one does.
fn choices(schema: Node<'_>) -> impl Iterator<Item = &[Value]> {
    ["anyOf", "oneOf"]
        .into_iter()
        .filter_map(move |it| Some(schema.get(it)?.as_array()?.as_slice()))
}

fn refers(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(refers),
        Value::Object(members) => members.contains_key("$ref") || members.values().any(refers),
        _ => false,
    }
}
