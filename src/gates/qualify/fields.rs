//! Whether the fields that a contract reads are ones that the pinned schemas declare.

use serde_json::Value;

use crate::model::capability::Capability;
use crate::model::contract::Slot;
use crate::model::source::near_match;
use crate::model::text::Text;
use crate::policy::rules::Rules;

/// Bounds the work on a schema whose references go round in circles.
const MOST_BRANCHES: usize = 1000;

/// The first field that is read and cannot be there. An observer is judged by its `outputSchema`,
/// if it has one.
pub fn missing_field(version: &Capability, rules: &Rules) -> Option<Text> {
    let returned = |slot: Slot<'_>| version.pin_of(slot)?.definition.get("outputSchema");
    rules.expressions().find_map(|(key, expression)| {
        expression.paths().iter().find_map(|path| {
            let (variable, members) = path.split_first()?;
            let (schema, members, whose) = match (variable.as_str(), members) {
                ("arguments", _) => (version.input_schema(), members, "the tool takes"),
                ("resource" | "before" | "after", _) => {
                    (returned(Slot::Resource)?, members, "the observer returns")
                }
                ("lookups" | "lookups_after", [name, members @ ..]) => {
                    let name = name.as_str().into();
                    (returned(Slot::Lookup(&name))?, members, "the look-up returns")
                }
                _ => return None,
            };
            let Gap { name, declared } = gap(schema, members, variable == "arguments")?;
            let near = near_match(name, declared).map(|near| format!("; did you mean `{near}`?"));
            let (path, near) = (path.join("."), near.unwrap_or_default());
            Some(format!("{key} reads `{path}`, but {whose} no `{name}`{near}").into())
        })
    })
}

struct Gap<'a> {
    name: &'a str,
    declared: Vec<&'a str>,
}

/// A schema that lists no properties says nothing of them, unless it is `whole`: a tool that
/// lists no arguments takes none.
fn gap<'a>(root: &'a Value, members: &'a [String], whole: bool) -> Option<Gap<'a>> {
    let mut schemas = vec![root];
    for (depth, name) in members.iter().enumerate() {
        let all = branches(root, schemas)?;
        schemas = all.iter().filter_map(|schema| schema["properties"].get(name)).collect();
        if !schemas.is_empty() {
            continue;
        }
        let lists = all.iter().filter_map(|schema| schema["properties"].as_object());
        let declared: Vec<_> = lists.flat_map(|list| list.keys()).map(String::as_str).collect();
        let is_scalar = all.iter().any(|schema| schema.get("type").is_some())
            && !all.iter().any(|schema| may_be_object(schema));
        let says = !declared.is_empty() || is_scalar || whole && depth == 0;
        return (says && !all.into_iter().any(takes_any_name)).then_some(Gap { name, declared });
    }
    None
}

/// The schemas, and all that they refer to or choose among. `None` if that cannot be told.
fn branches<'a>(root: &'a Value, mut all: Vec<&'a Value>) -> Option<Vec<&'a Value>> {
    for next in 0..MOST_BRANCHES {
        let Some(&schema) = all.get(next) else { return Some(all) };
        if let Some(reference) = schema["$ref"].as_str() {
            let target = root.pointer(reference.strip_prefix('#')?)?;
            if !all.iter().any(|seen| std::ptr::eq(*seen, target)) {
                all.push(target);
            }
        }
        let lists = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|it| schema[it].as_array());
        all.extend(lists.flatten());
        all.extend(["then", "else"].into_iter().filter_map(|key| schema.get(key)));
        let dependent = schema["dependentSchemas"].as_object();
        all.extend(dependent.into_iter().flat_map(|by_name| by_name.values()));
    }
    None
}

fn may_be_object(schema: &Value) -> bool {
    let kinds = &schema["type"];
    kinds == "object" || kinds.as_array().is_some_and(|all| all.iter().any(|it| it == "object"))
}

/// Whether it says in so many words that there are members besides those that it names.
fn takes_any_name(schema: &Value) -> bool {
    ["additionalProperties", "unevaluatedProperties", "patternProperties"]
        .into_iter()
        .any(|key| schema.get(key).is_some_and(|rule| rule != false))
}
