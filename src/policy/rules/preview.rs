//! What a call would change, as texts to be set against each other.

use serde_json::Value;

use super::keyed::Scope;
use super::{Evaluated, Resource, Rules, Variables};
use crate::model::call::Preview;
use crate::model::text::Text;
use crate::policy::cel::{ExpressionError, unexpected};

impl Rules {
    /// A preview that is the same for every resource is given for the first alone.
    pub fn preview(
        &self,
        facts: Variables<'_>,
        seen: &Resource,
        is_first: bool,
    ) -> Evaluated<Vec<Preview>> {
        let rules = self
            .preview
            .as_ref()
            .filter(|both| is_first || both.iter().any(|it| it.is_per_resource));
        let Some([before, after]) = rules else { return Ok(vec![]) };
        let old = before.read(Scope::on(facts, seen), as_texts)?;
        let new = after.read(Scope::on(facts, seen), as_texts)?;
        if old.len() != new.len() {
            return Err(
                after.error(ExpressionError::new("must be a list of the same length as `before`"))
            );
        }
        Ok(old.into_iter().zip(new).map(|(before, after)| Preview { before, after }).collect())
    }
}

fn as_texts(value: Value) -> Result<Vec<Text>, ExpressionError> {
    let as_text = |value: Value| match value {
        Value::String(text) => Ok(text.into()),
        other => Err(unexpected(&other, "text")),
    };
    match value {
        Value::Array(items) => items.into_iter().map(as_text).collect(),
        one => Ok(vec![as_text(one)?]),
    }
}
