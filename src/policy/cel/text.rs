//! The functions that judge text, and `digest(value)`.

use cel::ExecutionError;
use cel::common::types::{CelBool, CelList, CelString};
use cel::common::value::{CowVal, Val};

use super::{sql, values};
use crate::model::address;
use crate::model::digest::{Digest, Domain};

type Called<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

pub fn text_at<'a>(arguments: &'a [CowVal<'_, '_>], at: usize) -> Result<&'a str, ExecutionError> {
    let text = arguments.get(at).and_then(|it| it.downcast_ref::<CelString>());
    Ok(text.ok_or(ExecutionError::MissingArgumentOrTarget)?.inner())
}

pub fn sql_reads_only<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Called<'b, 'v> {
    Ok(CowVal::owned(CelBool::from(sql::reads_only(text_at(&arguments, 0)?))))
}

pub fn addresses<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Called<'b, 'v> {
    let all = address::addresses(text_at(&arguments, 0)?).into_iter();
    let all = all.map(|it| -> Box<dyn Val + 'v> { Box::new(CelString::from(it)) });
    Ok(CowVal::owned(CelList::from(all.collect::<Vec<_>>())))
}

pub fn digest<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Called<'b, 'v> {
    let value = arguments.first().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    let value = values::to_json(&cel::Value::try_from(value.as_ref())?);
    let value = value.map_err(|cause| ExecutionError::function_error("digest", cause))?;
    Ok(CowVal::owned(CelString::from(Digest::of_json(Domain::Arguments, &value).to_string())))
}
