//! A tool's input schema, compiled. Nothing that it refers to is ever fetched.

mod cost;
mod lenient;
pub mod undeclared;

use jsonschema::PatternOptions;
use serde_json::Value;

use self::cost::{MAX_BACKTRACKS, MAX_PATTERN_BYTES, SchemaCost, Size};
use crate::model::limits::Limits;
use crate::model::text::Text;

const MOST_ERRORS: usize = 5;

pub struct InputSchema {
    validator: jsonschema::Validator,
    schema: Value,
    cost: SchemaCost,
    /// Where it is not read as it is written.
    pub leniencies: Vec<String>,
}

/// What `format` does. A version that was admitted with it checked also goes on ignoring `nullable`.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Annotation,
    /// Up to draft 7 it is checked, and more strictly than most providers do.
    AsItsDraftSays,
}

impl InputSchema {
    pub fn compile(written: &Value, format: Format) -> Result<Self, Text> {
        let (schema, leniencies) = lenient::read(written, format == Format::Annotation);
        if schema["type"] != "object" {
            return Err("its inputSchema is not a schema of type \"object\"".into());
        }
        let cost = SchemaCost::of(&schema)?;
        let patterns = PatternOptions::fancy_regex()
            .backtrack_limit(MAX_BACKTRACKS)
            .size_limit(MAX_PATTERN_BYTES);
        let build = || {
            let options = jsonschema::options().offline().with_pattern_options(patterns);
            match format {
                Format::Annotation => options.should_validate_formats(false).build(&schema),
                Format::AsItsDraftSays => options.build(&schema),
            }
        };
        let validator = cost.with_stack(1, build).map_err(|error| {
            let path = error.instance_path().to_string();
            let place = if path.is_empty() { path } else { format!(" at {path}") };
            Text::clipped(&format!("its inputSchema does not compile{place}: {error}"), 400)
        })?;
        Ok(Self { validator, schema, cost, leniencies })
    }

    /// The schema as it is read.
    pub fn as_read(&self) -> &Value {
        &self.schema
    }

    /// Says what is wrong and where, without quoting the values, which not everybody may read.
    pub fn check(&self, arguments: &Value, limits: &Limits) -> Result<(), Text> {
        let (size, most) = (Size::of(arguments), limits.schema_steps);
        if self.cost.steps_for(&size) > most {
            let cause = format!("checking them could take over {most} steps (limits.schema_steps)");
            return Err(cause.into());
        }
        self.cost.with_stack(size.depth, || {
            if self.validator.is_valid(arguments) {
                return Ok(());
            }
            if !cost::can_list_errors(&self.schema, &size) {
                return Err("they do not fit the tool's inputSchema".into());
            }
            let errors = self.validator.iter_errors(arguments).take(MOST_ERRORS);
            let errors: Vec<_> = errors
                .map(|error| format!("arguments{}: {}", error.instance_path(), error.masked()))
                .collect();
            Err(Text::clipped(&errors.join("; "), 1000))
        })
    }
}

/// Why a definition cannot be admitted.
pub fn flaw_in(definition: &Value) -> Option<Text> {
    if definition.is_array() {
        return Some("its name is listed more than once".into());
    }
    if definition["name"].as_str().is_none_or(str::is_empty) {
        return Some("it has no name".into());
    }
    InputSchema::compile(&definition["inputSchema"], Format::Annotation).err()
}
