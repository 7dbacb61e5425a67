//! Bounds on the work of checking arguments. A provider writes the schema, and an agent the
//! arguments, so neither can be trusted to be modest.

use std::collections::BTreeSet;

use serde_json::Value;

const MAX_SCHEMA_VALUES: u64 = 50_000;
const MAX_REFERENCES: usize = 2000;
const MAX_PATTERNS: usize = 200;
/// Of one pattern, once compiled.
pub const MAX_PATTERN_BYTES: usize = 2 << 20;
/// Of one match. A match that cannot finish never lets arguments pass.
pub const MAX_BACKTRACKS: usize = 10_000;
const BYTES_PER_STEP: usize = 256;
/// Listing errors is slower than finding that there are some, and each takes memory.
const MAX_LISTING_STEPS: u64 = 500_000;
const MAX_LISTING_SUBSCHEMAS: u64 = 10_000;
const MAX_LISTING_LEVELS: usize = 200;

/// How much there is of a JSON value.
#[derive(Default)]
pub struct Size {
    values: u64,
    /// Keys count too.
    strings: u64,
    bytes: usize,
    pub depth: usize,
}

impl Size {
    pub fn of(value: &Value) -> Self {
        let mut size = Self::default();
        size.add(value, 1);
        size
    }

    fn add(&mut self, value: &Value, depth: usize) {
        self.values += 1;
        self.depth = self.depth.max(depth);
        match value {
            Value::String(text) => self.add_string(text),
            Value::Array(items) => items.iter().for_each(|item| self.add(item, depth + 1)),
            Value::Object(members) => {
                for (key, member) in members {
                    self.add_string(key);
                    self.add(member, depth + 1);
                }
            }
            _ => {}
        }
    }

    fn add_string(&mut self, text: &str) {
        self.strings += 1;
        self.bytes += text.len();
    }

    fn steps(&self) -> u64 {
        self.values + (self.bytes / BYTES_PER_STEP) as u64
    }
}

/// The validator remembers what each `$ref` made of each value, so at worst every part of the
/// schema meets every part of the arguments.
pub struct SchemaCost {
    values: u64,
    references: usize,
    /// Patterns that no linear-time engine can match.
    backtracking: u64,
}

impl SchemaCost {
    pub fn of(schema: &Value) -> Result<Self, String> {
        let values = Size::of(schema).values;
        if values > MAX_SCHEMA_VALUES {
            return Err(format!(
                "its inputSchema has over the limit of {MAX_SCHEMA_VALUES} values"
            ));
        }
        let (mut patterns, mut references, mut unseen) = (Vec::new(), 0, vec![schema]);
        while let Some(node) = unseen.pop() {
            patterns.extend(node["pattern"].as_str());
            let by_pattern = node["patternProperties"].as_object().into_iter().flatten();
            patterns.extend(by_pattern.map(|(pattern, _)| pattern.as_str()));
            references += references_in(node).count();
            unseen.extend(node.as_array().into_iter().flatten());
            unseen.extend(node.as_object().into_iter().flat_map(|members| members.values()));
        }
        if references > MAX_REFERENCES {
            return Err(format!(
                "its inputSchema has over the limit of {MAX_REFERENCES} references"
            ));
        }
        if patterns.iter().collect::<BTreeSet<_>>().len() > MAX_PATTERNS {
            return Err(format!("its inputSchema has over the limit of {MAX_PATTERNS} patterns"));
        }
        let backtracking =
            patterns.into_iter().filter(|pattern| backtracks(pattern)).count() as u64;
        Ok(Self { values, references, backtracking })
    }

    pub fn steps_for(&self, arguments: &Size) -> u64 {
        let backtracks = self.backtracking * MAX_BACKTRACKS as u64;
        (self.values.saturating_mul(arguments.steps()))
            .saturating_add(backtracks.saturating_mul(arguments.strings))
    }

    /// The validator may follow every reference at each level of the arguments before it returns
    /// from any, and an overflow would abort the server.
    pub fn with_stack<T>(&self, depth: usize, validate: impl FnOnce() -> T) -> T {
        const BASE: usize = if cfg!(unoptimized) { 4 << 20 } else { 512 << 10 };
        const PER_VALUE: usize = if cfg!(unoptimized) { 2048 } else { 256 };
        let followed = if self.references == 0 { 0 } else { self.values as usize * depth };
        let room = BASE + followed * PER_VALUE;
        stacker::maybe_grow(room, room, validate)
    }
}

/// Whether it has a look-around or a back-reference.
fn backtracks(pattern: &str) -> bool {
    let refers_back = |rest: &str| rest.starts_with(|c| matches!(c, '1'..='9' | 'k'));
    ["(?=", "(?!", "(?<=", "(?<!", "(?>"].iter().any(|opening| pattern.contains(opening))
        || pattern.split('\\').skip(1).any(refers_back)
}

fn references_in(node: &Value) -> impl Iterator<Item = &str> {
    ["$ref", "$dynamicRef", "$recursiveRef"].into_iter().filter_map(|key| node[key].as_str())
}

/// An error is listed once for each way that references lead to it, which can double at every
/// level. So errors are listed only if the schema stays small with its references written out.
pub fn can_list_errors(schema: &Value, arguments: &Size) -> bool {
    let mut left = MAX_LISTING_SUBSCHEMAS.min(MAX_LISTING_STEPS / arguments.values);
    let mut unseen = vec![(schema, arguments.depth, MAX_LISTING_LEVELS)];
    while let Some((node, depth, levels)) = unseen.pop() {
        if left == 0 || levels == 0 {
            return false;
        }
        left -= 1;
        for reference in references_in(node) {
            let target = reference.strip_prefix('#').and_then(|path| schema.pointer(path));
            let Some(target) = target else { return false };
            unseen.push((target, depth, levels - 1));
        }
        for (keyword, inner) in node.as_object().into_iter().flatten() {
            // Whether its subschemas go by name, and whether they are about a level further in.
            let (named, inward) = match keyword.as_str() {
                "properties" | "patternProperties" => (true, 1),
                "dependentSchemas" | "dependencies" => (true, 0),
                "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" => (false, 0),
                "items"
                | "prefixItems"
                | "additionalItems"
                | "unevaluatedItems"
                | "contains"
                | "additionalProperties"
                | "unevaluatedProperties"
                | "propertyNames" => (false, 1),
                _ => continue,
            };
            let subschemas = match inner {
                _ if depth <= inward => vec![],
                Value::Object(members) if named => members.values().collect(),
                Value::Array(items) => items.iter().collect(),
                one => vec![one],
            };
            unseen.extend(subschemas.into_iter().map(|it| (it, depth - inward, levels - 1)));
        }
    }
    true
}
