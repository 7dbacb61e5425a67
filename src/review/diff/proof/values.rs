//! Kinds of JSON value, and the assertions that look at a value itself.

use serde_json::Value;

use crate::review::diff::document::Node;
use crate::review::diff::keywords::list;

/// Below this, every integer is a float, and so are its neighbours.
const EXACT: f64 = (1_u64 << 53) as f64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    String,
    Integer,
    /// A number that is not whole.
    Fraction,
    Boolean,
    Array,
    Object,
    Null,
}

impl Kind {
    pub const ALL: [Self; 7] = [
        Self::String,
        Self::Integer,
        Self::Fraction,
        Self::Boolean,
        Self::Array,
        Self::Object,
        Self::Null,
    ];

    pub fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(_) => Self::Boolean,
            Value::Number(it) if it.as_f64().is_some_and(|it| it.fract() == 0.0) => Self::Integer,
            Value::Number(_) => Self::Fraction,
            Value::String(_) => Self::String,
            Value::Array(_) => Self::Array,
            Value::Object(_) => Self::Object,
        }
    }

    /// Whether the value of a `type` keyword lets it in.
    pub fn is_in(self, types: &Value) -> bool {
        let names: &[&str] = match self {
            Self::String => &["string"],
            Self::Integer => &["integer", "number"],
            Self::Fraction => &["number"],
            Self::Boolean => &["boolean"],
            Self::Array => &["array"],
            Self::Object => &["object"],
            Self::Null => &["null"],
        };
        let is_named = |it: &Value| it.as_str().is_some_and(|name| names.contains(&name));
        is_named(types) || list(Some(types)).iter().take(Self::ALL.len()).any(is_named)
    }

    /// Most keywords let values of other kinds pass.
    pub fn escapes(self, keyword: &str) -> bool {
        match keyword {
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => {
                !matches!(self, Self::Integer | Self::Fraction)
            }
            "minLength" | "maxLength" | "pattern" => self != Self::String,
            "items" | "prefixItems" | "additionalItems" | "contains" | "minContains"
            | "maxContains" | "minItems" | "maxItems" | "uniqueItems" => self != Self::Array,
            "properties"
            | "patternProperties"
            | "additionalProperties"
            | "propertyNames"
            | "required"
            | "dependentRequired"
            | "dependentSchemas"
            | "dependencies"
            | "minProperties"
            | "maxProperties" => self != Self::Object,
            _ => false,
        }
    }
}

/// The values that a proof is about: all of one kind, or just one.
#[derive(Clone, Copy)]
pub struct Alternative<'a> {
    pub kind: Kind,
    pub value: Option<&'a Value>,
}

impl Alternative<'_> {
    pub fn any(kind: Kind) -> Self {
        Self { kind, value: None }
    }
}

/// Whether the case, kept within `inner`'s own assertions, meets `keyword: wanted`.
pub fn meets(inner: Node<'_>, keyword: &str, wanted: &Value, case: Alternative<'_>) -> bool {
    let size = |key: &str| match case.value {
        Some(Value::String(text)) => Some(text.chars().count() as u64),
        Some(Value::Array(items)) => Some(items.len() as u64),
        Some(Value::Object(members)) => Some(members.len() as u64),
        _ => inner.get(key).and_then(Value::as_u64),
    };
    match keyword {
        "type" => case.kind.is_in(wanted),
        "minimum" | "exclusiveMinimum" => {
            bounded(inner, ["minimum", "exclusiveMinimum"], -1, (keyword, wanted), case)
        }
        "maximum" | "exclusiveMaximum" => {
            bounded(inner, ["maximum", "exclusiveMaximum"], 1, (keyword, wanted), case)
        }
        "minLength" | "minItems" | "minProperties" => {
            wanted.as_u64().is_some_and(|least| size(keyword).unwrap_or(0) >= least)
        }
        "maxLength" | "maxItems" | "maxProperties" => {
            size(keyword).zip(wanted.as_u64()).is_some_and(|(size, most)| size <= most)
        }
        "multipleOf" => {
            let step = inner.get(keyword).and_then(whole_step);
            let step = step.or((case.kind == Kind::Integer).then_some(1));
            step.zip(whole_step(wanted)).is_some_and(|(step, wanted)| step % wanted == 0)
        }
        "uniqueItems" => wanted == false,
        _ => false,
    }
}

/// A step small enough that no validator rounds when it divides by it.
fn whole_step(value: &Value) -> Option<u32> {
    u32::try_from(value.as_u64()?).ok().filter(|step| *step > 0)
}

/// An upper bound. A lower one is the upper bound of the negated number.
struct Bound {
    limit: f64,
    /// Its digits, where a float would round them.
    large: Option<i128>,
    exclusive: bool,
}

impl Bound {
    fn new(written: &Value, sign: i8, exclusive: bool, kind: Kind) -> Option<Self> {
        let limit = written.as_f64()? * f64::from(sign);
        Some(if limit.abs() >= EXACT {
            let large = written.as_number()?.as_i128().map(|it| it * i128::from(sign));
            Self { limit, large, exclusive }
        } else if kind == Kind::Integer {
            let limit = if exclusive { limit.ceil() - 1.0 } else { limit.floor() };
            Self { limit, large: None, exclusive: false }
        } else {
            Self { limit, large: None, exclusive }
        })
    }

    fn is_within(&self, outer: &Self) -> bool {
        let order = match (self.large, outer.large) {
            (Some(own), Some(wanted)) => Some(own.cmp(&wanted)),
            (None, None) => self.limit.partial_cmp(&outer.limit),
            _ => self.limit.partial_cmp(&outer.limit).filter(|order| order.is_ne()),
        };
        order.is_some_and(|it| it.is_lt() || it.is_eq() && (self.exclusive || !outer.exclusive))
    }
}

fn bounded(
    inner: Node<'_>,
    [inclusive, exclusive]: [&str; 2],
    sign: i8,
    (keyword, wanted): (&str, &Value),
    case: Alternative<'_>,
) -> bool {
    let Some(outer) = Bound::new(wanted, sign, keyword == exclusive, case.kind) else {
        return false;
    };
    [(case.value, false), (inner.get(inclusive), false), (inner.get(exclusive), true)]
        .into_iter()
        .filter_map(|(limit, exclusive)| Bound::new(limit?, sign, exclusive, case.kind))
        .any(|bound| bound.is_within(&outer))
}
