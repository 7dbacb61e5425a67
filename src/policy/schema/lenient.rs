//! Reading the schemas that generators really write. Each rule restates what a schema says in the
//! form that its draft wants, and none drops a bound, a type or a pattern.

use serde_json::{Map, Value, json};

const NAMED_SCHEMAS: [&str; 5] =
    ["properties", "patternProperties", "$defs", "definitions", "dependentSchemas"];
const SCHEMAS: &str = "items prefixItems additionalItems additionalProperties unevaluatedItems \
    unevaluatedProperties contains propertyNames not if then else allOf anyOf oneOf";

/// The schema as it is checked against, and each place where that is not as it was written.
pub fn read(schema: &Value, takes_nullable: bool) -> (Value, Vec<String>) {
    let draft = schema["$schema"].as_str().unwrap_or("2020-12");
    let mut reader = Reader {
        has_flag_bounds: draft.contains("draft-04"),
        has_prefix_items: draft.contains("2020"),
        takes_nullable,
        notes: vec![],
    };
    let mut schema = schema.clone();
    // A lone `$schema` is what is left when a generator has failed, and says nothing of the arguments.
    let is_object = |root: &Map<String, Value>| root.is_empty() || root.contains_key("properties");
    if let Some(root) =
        schema.as_object_mut().filter(|root| !root.contains_key("type") && is_object(root))
    {
        root.insert("type".into(), "object".into());
        reader.notes.push("/type is missing, and is read as \"object\"".into());
    }
    reader.visit(&mut schema, "");
    (schema, reader.notes)
}

struct Reader {
    has_flag_bounds: bool,
    has_prefix_items: bool,
    takes_nullable: bool,
    notes: Vec<String>,
}

impl Reader {
    fn note(&mut self, path: &str, key: &str, what: &str) {
        self.notes.push(format!("{path}/{key} {what}"));
    }

    fn visit(&mut self, schema: &mut Value, path: &str) {
        let Value::Object(keywords) = schema else { return };
        self.fill_blanks(keywords, path);
        self.restate(keywords, path);
        for (key, value) in keywords.iter_mut() {
            let path = format!("{path}/{key}");
            match value {
                Value::Object(named) if NAMED_SCHEMAS.contains(&key.as_str()) => {
                    for (name, schema) in named.iter_mut() {
                        if *schema == json!([]) {
                            *schema = json!({});
                            self.note(&path, name, "is an empty list, and is read as {}");
                        }
                        self.visit(schema, &format!("{path}/{name}"));
                    }
                }
                _ if !SCHEMAS.split(' ').any(|it| it == key) => {}
                Value::Array(all) => (all.iter_mut().enumerate())
                    .for_each(|(index, schema)| self.visit(schema, &format!("{path}/{index}"))),
                schema => self.visit(schema, &path),
            }
        }
    }

    /// Go writes an unset field as null, and PHP an empty map as a list.
    fn fill_blanks(&mut self, keywords: &mut Map<String, Value>, path: &str) {
        if keywords.get("items") == Some(&json!([])) {
            keywords
                .shift_remove("additionalItems")
                .map(|rest| keywords.insert("items".into(), rest));
        }
        keywords.retain(|key, value| {
            let is_map = NAMED_SCHEMAS.contains(&key.as_str()) || key == "items";
            if is_map && *value == json!([]) {
                *value = json!({});
                self.note(path, key, "is an empty list, and is read as {}");
            }
            let is_unset = value.is_null() && !["const", "default", "type"].contains(&key.as_str());
            if is_unset {
                self.note(path, key, "is null, and is read as absent");
            }
            !is_unset
        });
    }

    fn restate(&mut self, keywords: &mut Map<String, Value>, path: &str) {
        if self.takes_nullable
            && keywords.get("nullable") == Some(&Value::Bool(true))
            && let Some(kind @ Value::String(_)) =
                keywords.get_mut("type").filter(|it| **it != "null")
        {
            *kind = json!([kind.take(), "null"]);
            self.note(path, "nullable", "adds null to the type");
        }
        for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
            let is_set =
                keywords.get(flag).and_then(Value::as_bool).filter(|_| !self.has_flag_bounds);
            match (is_set, keywords.get(bound).cloned()) {
                (Some(true), Some(limit)) => keywords.insert(flag.into(), limit),
                (Some(false), _) => keywords.shift_remove(flag),
                _ => continue,
            };
            self.note(path, flag, &format!("is a flag on `{bound}`"));
        }
        if self.has_prefix_items
            && keywords.get("items").is_some_and(Value::is_array)
            && !keywords.contains_key("prefixItems")
        {
            for (old, new) in [("items", "prefixItems"), ("additionalItems", "items")] {
                keywords.shift_remove(old).map(|value| keywords.insert(new.into(), value));
            }
            self.note(path, "items", "is a list, and is read as `prefixItems`");
        }
        self.lift_required(keywords, path);
        if let Some(Value::String(pattern)) = keywords.get_mut("pattern") {
            let strict = strict_pattern(pattern);
            if strict != *pattern {
                *pattern = strict;
                self.note(path, "pattern", "is read as a browser reads it");
            }
        }
    }

    /// Draft 3 put `required` on the property itself.
    fn lift_required(&mut self, keywords: &mut Map<String, Value>, path: &str) {
        let mut names = vec![];
        let properties = keywords.get_mut("properties").and_then(Value::as_object_mut);
        for (name, property) in properties.into_iter().flatten() {
            if let Some(is_required) = property["required"].as_bool() {
                property.as_object_mut().map(|it| it.shift_remove("required"));
                names.extend(is_required.then(|| Value::from(name.as_str())));
                self.note(path, &format!("properties/{name}/required"), "is a flag");
            }
        }
        if !names.is_empty()
            && let Value::Array(required) = keywords.entry("required").or_insert(json!([]))
        {
            names.retain(|name| !required.contains(name));
            required.extend(names);
        }
    }
}

/// Escapes a dash beside a class such as `\w`, where it can be no range, and spells out `[^]`.
fn strict_pattern(pattern: &str) -> String {
    let is_class = |text: &str| {
        [r"\w", r"\d", r"\s", r"\W", r"\D", r"\S"].iter().any(|it| text.starts_with(it))
    };
    let (mut strict, mut rest) = (String::new(), pattern);
    let (mut in_class, mut after_class) = (false, false);
    while !rest.is_empty() {
        if let Some(after) = rest.strip_prefix("[^]").filter(|_| !in_class) {
            strict += r"[\s\S]";
            rest = after;
            continue;
        }
        let characters = if rest.starts_with('\\') { 2 } else { 1 };
        let (token, after) = rest.split_at(rest.chars().take(characters).map(char::len_utf8).sum());
        let is_between = in_class && !strict.ends_with('[') && !after.starts_with(']');
        match token {
            "[" => in_class = true,
            "]" => in_class = false,
            "-" if is_between && (after_class || is_class(after)) => strict.push('\\'),
            _ => {}
        }
        strict += token;
        (after_class, rest) = (is_class(token), after);
    }
    strict
}
