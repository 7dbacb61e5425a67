//! One capability as a Cedar schema: the types of what `request` builds for its calls.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::reads::Read;
use super::shape::Shape;
use crate::model::capability::Capability;
use crate::model::source::near_match;

pub const CONTEXT: [&str; 16] = [
    "approvals",
    "user",
    "tenant",
    "workflow",
    "purpose",
    "environment",
    "data",
    "now",
    "local",
    "facts",
    "targets",
    "unvouched",
    "arguments",
    "amount",
    "currency",
    "within_limit",
];

pub const LOCAL: [&str; 3] = ["weekday", "hour", "minute"];

/// What an input schema says of an argument that a policy reads.
pub enum Argument {
    Typed,
    /// It may be there, with no one type that Cedar can be told of.
    Untyped,
    Undeclared {
        near: Option<String>,
    },
}

impl Argument {
    pub fn of(capability: &Capability, read: &Read) -> Option<Self> {
        let mut shape = Shape::of(capability.input_schema());
        for key in read.in_arguments()? {
            if !shape.may_have(key) {
                let near = near_match(key, shape.names()).map(str::to_owned);
                return Some(Self::Undeclared { near });
            }
            if shape.only_type() != Some("object") {
                return Some(Self::Untyped);
            }
            shape = shape.member(key);
        }
        // A record is described only as far as it is read, so it cannot be compared as a whole.
        let typed = type_of(&shape, &[]).is_some_and(|it| read.is_test || it["type"] != "Record");
        Some(if typed { Self::Typed } else { Self::Untyped })
    }
}

/// `actions` are the others that the policies name, and `arguments` the paths that they read.
pub fn describe(
    capability: &Capability,
    actions: impl Iterator<Item = String>,
    arguments: &[&[String]],
) -> Value {
    let contract = &capability.contract;
    let string_if = |required: bool| json!({"type": "String", "required": required});
    let local: Map<_, _> =
        LOCAL.map(|it| (it.to_owned(), json!({"type": "Long"}))).into_iter().collect();
    let mut context = json!({
        "approvals": {"type": "Long"},
        "targets": {"type": "Long"},
        "unvouched": {"type": "Long"},
        "user": {"type": "String"},
        // An earlier gate denies a delegation that lacks what the contract needs.
        "tenant": string_if(contract.has_tenant_boundary()),
        "workflow": string_if(!contract.workflows.is_empty()),
        "purpose": string_if(false),
        "environment": {"type": "String"},
        "data": {"type": "Set", "element": {"type": "String"}},
        "now": {"type": "Extension", "name": "datetime"},
        "local": {"type": "Record", "attributes": local},
        "facts": {"type": "Record", "attributes": {}},
        "arguments": record(&Shape::of(capability.input_schema()), arguments),
    });
    if contract.amount.is_some() {
        context["amount"] = json!({"type": "Long"});
        context["currency"] = json!({"type": "String"});
        context["within_limit"] = json!({"type": "Boolean"});
    }
    let class = contract.effect.as_str();
    let mut actions: Map<_, _> =
        actions.chain([class.to_owned()]).map(|name| (name, json!({}))).collect();
    let applies_to = json!({
        "principalTypes": ["Agent"],
        "resourceTypes": ["Resource"],
        "context": {"type": "Record", "attributes": context},
    });
    let own = json!({"memberOf": [{"id": class}], "appliesTo": applies_to});
    actions.insert(capability.id.to_string(), own);
    json!({"": {"entityTypes": {"Agent": {}, "Resource": {}}, "actions": actions}})
}

/// Only the members on `paths` are described, since a schema may refer to itself.
fn record(shape: &Shape<'_>, paths: &[&[String]]) -> Value {
    let keys: BTreeSet<_> = paths.iter().filter_map(|path| path.first()).collect();
    let attributes = keys.into_iter().filter(|key| shape.may_have(key)).filter_map(|key| {
        let inner = paths.iter().filter_map(|path| path.strip_prefix(std::slice::from_ref(key)));
        let member = shape.member(key);
        let mut described = type_of(&member, &inner.collect::<Vec<_>>())?;
        described["required"] = (shape.requires(key) && !member.allows("null")).into();
        Some((key.clone(), described))
    });
    json!({"type": "Record", "attributes": attributes.collect::<Map<_, _>>()})
}

fn type_of(shape: &Shape<'_>, paths: &[&[String]]) -> Option<Value> {
    match shape.only_type()? {
        "object" => Some(record(shape, paths)),
        "array" => Some(json!({"type": "Set", "element": scalar(shape.item().only_type()?)?})),
        other => scalar(other),
    }
}

fn scalar(json_type: &str) -> Option<Value> {
    Some(match json_type {
        "string" => json!({"type": "String"}),
        "boolean" => json!({"type": "Boolean"}),
        "integer" => json!({"type": "Long"}),
        "number" => json!({"type": "Extension", "name": "decimal"}),
        _ => return None,
    })
}
