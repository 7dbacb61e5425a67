//! Arguments that a schema lets through without declaring them.
//!
//! Most schemas leave `additionalProperties` unsaid, and a provider may act on such an argument, or
//! take it for a declared one, where no gate has looked at it.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};

use percent_encoding::percent_decode_str;
use regex::{Regex, RegexBuilder};
use serde_json::{Map, Value};

use super::cost::MAX_PATTERN_BYTES;
use crate::model::fold::fold_key;
use crate::model::text::Text;

/// An argument that must not reach the provider. Its path is as in `arguments/items/0/sku`.
#[derive(Debug, PartialEq, Eq)]
pub enum Stray {
    Undeclared { path: String },
    LookAlike { path: String, of: String },
}

impl std::fmt::Display for Stray {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let clipped = |path| Text::clipped(path, 200).raw().to_owned();
        match self {
            Self::Undeclared { path } => {
                write!(f, "{} is not an argument that the tool declares", clipped(path))
            }
            Self::LookAlike { path, of } => {
                write!(
                    f,
                    "{} could be mistaken for `{}`; use exactly that spelling",
                    clipped(path),
                    clipped(of)
                )
            }
        }
    }
}

/// The first stray argument. With `declared_only` false, only look-alikes are.
///
/// `read` gives the paths into the arguments that the contract and policy read. Their names count
/// as declared for look-alikes, since a schema that takes any name does not list them.
pub fn find(
    schema: &Value,
    arguments: &Value,
    declared_only: bool,
    read: &dyn Fn() -> Vec<Vec<String>>,
) -> Option<Stray> {
    let walk = Walk {
        root: schema,
        declared_only,
        read,
        read_names: OnceCell::new(),
        anchors: OnceCell::new(),
        patterns: RefCell::default(),
    };
    walk.value(&walk.shape(vec![schema]), arguments, &mut vec![])
}

struct Walk<'a> {
    root: &'a Value,
    declared_only: bool,
    read: &'a dyn Fn() -> Vec<Vec<String>>,
    /// By their folded form.
    read_names: OnceCell<HashMap<String, HashSet<String>>>,
    anchors: OnceCell<HashMap<String, &'a Value>>,
    patterns: RefCell<HashMap<&'a str, Option<Regex>>>,
}

/// All the schemas that may apply to one value.
struct Shape<'a> {
    schemas: Vec<&'a Value>,
    /// A reference leads nowhere that can be found, so the value cannot count as free-form.
    is_incomplete: bool,
    /// The declared names, by their folded form.
    folded: OnceCell<HashMap<String, &'a str>>,
}

impl<'a> Shape<'a> {
    fn members(&self, keyword: &'static str) -> impl Iterator<Item = &'a Map<String, Value>> {
        self.schemas.iter().filter_map(move |schema| schema[keyword].as_object())
    }

    fn keyword(&self, names: &'static [&str]) -> impl Iterator<Item = &'a Value> {
        self.schemas.iter().flat_map(move |schema| names.iter().filter_map(|it| schema.get(it)))
    }

    fn declared(&self) -> impl Iterator<Item = &'a str> {
        let required = self.keyword(&["required"]).filter_map(Value::as_array).flatten();
        let listed = self.members("properties").flat_map(|it| it.keys().map(String::as_str));
        listed.chain(required.filter_map(Value::as_str))
    }
}

impl<'a> Walk<'a> {
    fn value(&self, shape: &Shape<'a>, value: &Value, path: &mut Vec<String>) -> Option<Stray> {
        match value {
            Value::Object(members) => {
                members.iter().find_map(|(key, member)| self.member(shape, key, member, path))
            }
            Value::Array(items) if items.iter().any(is_nested) => self.items(shape, items, path),
            _ => None,
        }
    }

    fn member(
        &self,
        shape: &Shape<'a>,
        key: &str,
        value: &Value,
        path: &mut Vec<String>,
    ) -> Option<Stray> {
        let mut own: Vec<_> = shape.members("properties").filter_map(|it| it.get(key)).collect();
        let is_declared = !own.is_empty() || shape.declared().any(|name| name == key);
        let patterns = shape.members("patternProperties").flatten();
        own.extend(patterns.filter(|(pattern, _)| self.matches(pattern, key)).map(|(_, it)| it));
        if own.is_empty() {
            own.extend(shape.keyword(&["additionalProperties", "unevaluatedProperties"]));
            own.retain(|schema| **schema != false);
        }
        if !is_declared {
            let place =
                || ["arguments"].into_iter().chain(path.iter().map(String::as_str)).chain([key]);
            let place = || place().collect::<Vec<_>>().join("/");
            if let Some(of) = self.look_alike(shape, key) {
                return Some(Stray::LookAlike { path: place(), of });
            }
            let is_free_form = !path.is_empty()
                && !shape.is_incomplete
                && shape.members("properties").all(Map::is_empty);
            if self.declared_only && own.is_empty() && !is_free_form {
                return Some(Stray::Undeclared { path: place() });
            }
        }
        if !is_nested(value) {
            return None;
        }
        path.push(key.to_owned());
        let found = self.value(&self.shape(own), value, path);
        path.pop();
        found
    }

    fn items(&self, shape: &Shape<'a>, items: &[Value], path: &mut Vec<String>) -> Option<Stray> {
        let keywords = &["prefixItems", "items", "additionalItems", "unevaluatedItems", "contains"];
        let (tuples, any): (Vec<_>, Vec<_>) = shape.keyword(keywords).partition(|it| it.is_array());
        let usual = self.shape(any.clone());
        items.iter().enumerate().filter(|(_, item)| is_nested(item)).find_map(|(index, item)| {
            let placed: Vec<_> = tuples.iter().filter_map(|tuple| tuple.get(index)).collect();
            let own = (!placed.is_empty()).then(|| self.shape([placed, any.clone()].concat()));
            path.push(index.to_string());
            let found = self.value(own.as_ref().unwrap_or(&usual), item, path);
            path.pop();
            found
        })
    }

    fn look_alike(&self, shape: &Shape<'a>, key: &str) -> Option<String> {
        let folded = fold_key(key);
        let declared =
            shape.folded.get_or_init(|| shape.declared().map(|it| (fold_key(it), it)).collect());
        let read = self.read_names.get_or_init(|| {
            let mut names = HashMap::<_, HashSet<_>>::new();
            for name in (self.read)().into_iter().flatten() {
                names.entry(fold_key(&name)).or_default().insert(name);
            }
            names
        });
        let read = read.get(&folded).filter(|spellings| !spellings.contains(key));
        let read = read.and_then(|spellings| spellings.iter().min().cloned());
        declared.get(&folded).map(|name| (*name).to_owned()).or(read)
    }

    /// The schemas, and all that they refer to or choose among.
    fn shape(&self, mut unseen: Vec<&'a Value>) -> Shape<'a> {
        let (mut schemas, mut seen, mut is_incomplete) = (vec![], HashSet::new(), false);
        while let Some(schema) = unseen.pop() {
            if !seen.insert(std::ptr::from_ref(schema)) {
                continue;
            }
            schemas.push(schema);
            for keyword in ["$ref", "$dynamicRef", "$recursiveRef"] {
                let target = schema[keyword].as_str().map(|reference| self.resolve(reference));
                is_incomplete |= matches!(target, Some(None));
                unseen.extend(target.flatten());
            }
            for keyword in ["allOf", "anyOf", "oneOf"] {
                unseen.extend(schema[keyword].as_array().into_iter().flatten());
            }
            unseen.extend(["if", "then", "else"].into_iter().filter_map(|it| schema.get(it)));
            for keyword in ["dependentSchemas", "dependencies"] {
                unseen.extend(schema[keyword].as_object().into_iter().flat_map(Map::values));
            }
        }
        Shape { schemas, is_incomplete, folded: OnceCell::new() }
    }

    fn resolve(&self, reference: &str) -> Option<&'a Value> {
        let (base, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let fragment = percent_decode_str(fragment).decode_utf8().ok()?;
        let named =
            |name: &str| self.anchors.get_or_init(|| anchors_in(self.root)).get(name).copied();
        if !fragment.is_empty() && !fragment.starts_with('/') {
            return named(&format!("#{fragment}"));
        }
        if base.is_empty() { self.root } else { named(base)? }.pointer(&fragment)
    }

    /// A pattern that only a backtracking engine takes is left to the validator.
    fn matches(&self, pattern: &'a str, key: &str) -> bool {
        let compile = || RegexBuilder::new(pattern).size_limit(MAX_PATTERN_BYTES).build().ok();
        let mut patterns = self.patterns.borrow_mut();
        patterns.entry(pattern).or_insert_with(compile).as_ref().is_none_or(|it| it.is_match(key))
    }
}

fn is_nested(value: &Value) -> bool {
    value.is_object() || value.is_array()
}

/// Each subschema that has an `$id`, and under `#NAME` each that has an anchor.
fn anchors_in(root: &Value) -> HashMap<String, &Value> {
    let (mut anchors, mut unseen) = (HashMap::new(), vec![root]);
    while let Some(node) = unseen.pop() {
        anchors.extend(node["$id"].as_str().map(|id| (id.to_owned(), node)));
        for keyword in ["$anchor", "$dynamicAnchor"] {
            anchors.extend(node[keyword].as_str().map(|name| (format!("#{name}"), node)));
        }
        unseen.extend(node.as_array().into_iter().flatten());
        unseen.extend(node.as_object().into_iter().flat_map(Map::values));
    }
    anchors
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn stray(schema: &Value, arguments: Value, declared_only: bool) -> String {
        let read = || vec![vec!["order_id".to_owned()]];
        find(schema, &arguments, declared_only, &read).map(|it| it.to_string()).unwrap_or_default()
    }

    #[test]
    fn an_undeclared_argument_is_found_at_any_depth() {
        let line = json!({"$anchor": "line", "properties": {"sku": {}}});
        let schema = json!({
            "$defs": {"a line": line},
            "properties": {
                "lines": {"items": {"$ref": "#/$defs/a%20line"}},
                "pair": {"prefixItems": [{"$ref": "#line"}]},
                "maybe": {"anyOf": [{"type": "null"}, {"allOf": [{"$ref": "#line"}, {"properties": {"n": {}}}]}]},
                "by_name": {"additionalProperties": {"$ref": "#line"}},
                "tagged": {"properties": {"a": {}}, "patternProperties": {"^x-": {}}},
                "free": {"type": "object"},
                "lost": {"$ref": "elsewhere.json"},
            },
        });
        let fine = json!({
            "lines": [{"sku": 1}], "pair": [{"sku": 1}, {"any": 1}], "maybe": {"sku": 1, "n": 1},
            "by_name": {"any": {"sku": 1}}, "tagged": {"x-a": 1}, "free": {"a": {"b": 1}},
        });
        assert_eq!(stray(&schema, fine, true), "");
        for (arguments, path) in [
            (json!({"force": true}), "force"),
            (json!({"lines": [{"sku": 1}, {"price": 0}]}), "lines/1/price"),
            (json!({"pair": [{"price": 0}]}), "pair/0/price"),
            (json!({"maybe": {"price": 0}}), "maybe/price"),
            (json!({"by_name": {"a": {"price": 0}}}), "by_name/a/price"),
            (json!({"tagged": {"y": 0}}), "tagged/y"),
            (json!({"lost": {"a": 0}}), "lost/a"),
        ] {
            let expected = format!("arguments/{path} is not an argument that the tool declares");
            assert_eq!(stray(&schema, arguments.clone(), true), expected);
            assert_eq!(stray(&schema, arguments, false), "");
        }
        assert_ne!(stray(&json!({"type": "object"}), json!({"a": 1}), true), "");
    }

    #[test]
    fn a_look_alike_is_found_even_where_any_name_is_allowed() {
        let open = |properties| json!({"properties": properties, "additionalProperties": true});
        let schema = open(json!({"amount_cents": {}, "to": open(json!({"iban": {}}))}));
        for (arguments, of) in [
            (json!({"amount_cents": 1, "Amount_Cents": 9}), "amount_cents"),
            (json!({"amountCents": 9}), "amount_cents"),
            (json!({"amount_centſ": 9}), "amount_cents"),
            (json!({"to": {"IBAN": 9}}), "iban"),
            (json!({"order_id": 1, "Order-ID": 9}), "order_id"),
        ] {
            assert!(
                stray(&schema, arguments, false).contains(&format!("taken for `{of}`")),
                "{of}"
            );
        }
        assert_eq!(stray(&schema, json!({"order_id": 1, "note": 1, "Note": 2}), true), "");
    }
}
