//! JSON to CEL and back. The crate's serde bridge makes integers unsigned, so `n + 1` would fail.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use cel::ExecutionError;
use cel::common::types::{
    CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelUInt,
};
use cel::common::value::{CowVal, Val};
use cel::objects::OptionalValue;
use serde_json::{Number, Value};

use super::ExpressionError;
use super::text::text_at;
use crate::model::fold::fold_key;
use crate::model::json::{self, Parsed};
use crate::model::limits::Limits;

pub fn to_cel<'v>(value: &'v Value) -> Box<dyn Val + 'v> {
    convert(value, Cow::Borrowed)
}

/// `json(text)`. The text may be on its way to a provider, so what two parsers could read
/// differently is an error.
pub fn json<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let refuse = |cause: String| ExecutionError::function_error("json", cause);
    let parsed = json::parse(text_at(&arguments, 0)?.as_bytes(), Limits::default().nesting);
    let Parsed { value, inexact } = parsed.map_err(|error| refuse(error.to_string()))?;
    if let Some(cause) = inexact.into_iter().next().or_else(|| look_alike(&value)) {
        return Err(refuse(cause));
    }
    Ok(CowVal::Owned(convert(&value, |text| Cow::Owned(text.to_owned()))))
}

fn look_alike(value: &Value) -> Option<String> {
    let Some(members) = value.as_object() else {
        return value.as_array()?.iter().find_map(look_alike);
    };
    let mut folded = HashSet::new();
    let twice = members.keys().find(|key| !folded.insert(fold_key(key)));
    let cause =
        twice.map(|key| format!("`{key}` differs from another key only in case, `_` or `-`"));
    cause.or_else(|| members.values().find_map(look_alike))
}

fn convert<'a, 'v>(value: &'a Value, keep: fn(&'a str) -> Cow<'v, str>) -> Box<dyn Val + 'v> {
    let string = |text| match keep(text) {
        Cow::Borrowed(text) => CelString::from(text),
        Cow::Owned(text) => CelString::from(text),
    };
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(truth) => Box::new(CelBool::from(*truth)),
        Value::String(text) => Box::new(string(text)),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(int), _) => Box::new(CelInt::from(int)),
            (None, Some(large)) => Box::new(CelUInt::from(large)),
            (None, None) => Box::new(CelDouble::from(number.as_f64().unwrap_or(f64::NAN))),
        },
        Value::Array(items) => {
            Box::new(CelList::from(items.iter().map(|it| convert(it, keep)).collect::<Vec<_>>()))
        }
        Value::Object(members) => {
            let members =
                members.iter().map(|(key, it)| (CelMapKey::String(string(key)), convert(it, keep)));
            Box::new(CelMap::from(members.collect::<HashMap<_, _>>()))
        }
    }
}

pub fn to_json(value: &cel::Value) -> Result<Value, ExpressionError> {
    use cel::Value as Cel;
    let not_json =
        || ExpressionError::new(format!("gave a {} that JSON cannot hold", value.type_of()));
    Ok(match value {
        Cel::Null => Value::Null,
        Cel::Bool(truth) => (*truth).into(),
        Cel::Int(int) => (*int).into(),
        Cel::UInt(int) => (*int).into(),
        Cel::Float(float) => Number::from_f64(*float).ok_or_else(not_json)?.into(),
        Cel::String(text) => text.as_str().into(),
        Cel::Timestamp(at) => at.to_rfc3339().into(),
        Cel::List(items) => items.iter().map(to_json).collect::<Result<_, _>>()?,
        Cel::Map(map) => {
            // Sorted, since CEL's maps have no order and people compare what they are shown.
            let sorted: BTreeMap<_, _> = map.map.iter().collect();
            let members = sorted.into_iter().map(|(key, it)| Ok((key.to_string(), to_json(it)?)));
            Value::Object(members.collect::<Result<_, ExpressionError>>()?)
        }
        other => match <&OptionalValue>::try_from(other).map_err(|_| not_json())?.value() {
            Some(inner) => to_json(inner)?,
            None => Value::Null,
        },
    })
}
