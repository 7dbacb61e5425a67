//! CEL over JSON values: checked when it is compiled, and bounded in what it may cost.

mod check;
mod conform;
mod indexed;
mod meter;
mod path;
mod sql;
mod sum;
#[cfg(test)]
mod tests;
mod text;
mod values;

use std::fmt;
use std::sync::{Arc, LazyLock};

use cel::common::types::{DYN_TYPE, INT_TYPE, STRING_TYPE};
use cel::{Context, DeclarationError, Env, ExecutionError, IdedExpr, ParseErrors};
use serde_json::Value;

pub use self::sql::reads_only as sql_reads_only;
use super::{with_evaluator_stack, with_parser_stack};
use crate::model::limits::Limits;
use crate::model::text::Text;

const MAX_CHARS: usize = 4096;
const MAX_DEPTH: u16 = 24;

static ENV: LazyLock<Result<Arc<Env>, ExpressionError>> =
    LazyLock::new(|| environment().map(Arc::new).map_err(ExpressionError::new));

fn environment() -> Result<Env, DeclarationError> {
    let mut env = Env::stdlib();
    cel::extensions::strings(&mut env)?;
    env.add_overload("path_under", "path_under", vec![STRING_TYPE, STRING_TYPE], path::function)?;
    env.add_overload(
        "visible_under",
        "visible_under",
        vec![STRING_TYPE, STRING_TYPE],
        path::visible,
    )?;
    env.add_overload("sql_reads_only", "sql_reads_only", vec![STRING_TYPE], text::sql_reads_only)?;
    env.add_overload("addresses", "addresses", vec![STRING_TYPE], text::addresses)?;
    env.add_overload("digest", "digest", vec![DYN_TYPE], text::digest)?;
    env.add_overload("json", "json", vec![STRING_TYPE], values::json)?;
    env.add_overload("sum", "sum", vec![DYN_TYPE], sum::function)?;
    env.add_overload(indexed::PAIRS, indexed::PAIRS, vec![DYN_TYPE], indexed::pairs)?;
    env.add_overload(conform::IN_UTC, conform::IN_UTC, vec![DYN_TYPE], conform::in_utc)?;
    env.add_overload(meter::SPEND, meter::SPEND, vec![DYN_TYPE, INT_TYPE], meter::spend)?;
    Ok(env)
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct ExpressionError {
    cause: Text,
    absent: bool,
}

impl ExpressionError {
    pub fn new(cause: impl fmt::Display) -> Self {
        Self { cause: Text::clipped(&cause.to_string(), 400), absent: false }
    }

    /// It read a member that is not there.
    pub fn is_absent(&self) -> bool {
        self.absent
    }
}

impl From<ExecutionError> for ExpressionError {
    fn from(error: ExecutionError) -> Self {
        match error {
            ExecutionError::NoSuchKey(key) => {
                Self { absent: true, ..Self::new(format!("there is no `{key}`")) }
            }
            ExecutionError::UndeclaredReference(name) => {
                Self::new(format!("`{name}` has no value"))
            }
            other => Self::new(other),
        }
    }
}

/// The values of an expression's variables.
#[derive(Clone, Default)]
pub struct Bindings<'a>(Vec<(&'a str, &'a Value)>);

impl<'a> Bindings<'a> {
    pub fn with(mut self, name: &'a str, value: &'a Value) -> Self {
        self.0.push((name, value));
        self
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Expression {
    source: Text,
    tree: Arc<IdedExpr>,
    paths: Vec<Vec<String>>,
    /// The paths of each part that `&&` joins at the top.
    conjuncts: Vec<Vec<Vec<String>>>,
}

impl Expression {
    /// Refuses bad syntax, and any name that is neither one of `variables` nor a known function.
    pub fn compile(source: &str, variables: &[&str]) -> Result<Self, ExpressionError> {
        if source.trim().is_empty() {
            return Err(ExpressionError::new("the expression is empty"));
        }
        if source.chars().count() > MAX_CHARS {
            return Err(ExpressionError::new(format!("is longer than {MAX_CHARS} characters")));
        }
        let mut tree = parse(source)?;
        let mut bound = variables.iter().map(|name| (*name).to_owned()).collect();
        indexed::expand(&mut tree, &mut bound)?;
        let paths = check::names(&mut tree, variables)?;
        let conjuncts = check::conjuncts(&mut tree, variables)?;
        conform::rewrite(&mut tree);
        meter::install(&mut tree);
        Ok(Self { source: source.into(), tree: Arc::new(tree), paths, conjuncts })
    }

    /// What it reads, each as a variable and its members: `["arguments", "order_id"]`.
    pub fn paths(&self) -> &[Vec<String>] {
        &self.paths
    }

    /// Its source without white space, to tell whether two are written alike.
    pub fn spelling(&self) -> String {
        self.source.raw().split_whitespace().collect()
    }

    pub fn conjuncts(&self) -> &[Vec<Vec<String>>] {
        &self.conjuncts
    }

    pub fn reads(&self, variable: &str) -> bool {
        self.paths.iter().any(|path| path.first().is_some_and(|root| root == variable))
    }

    pub fn eval(&self, bindings: &Bindings<'_>) -> Result<Value, ExpressionError> {
        self.eval_within(bindings, Limits::default().expression_steps)
    }

    /// Fails once it has taken more than so many steps.
    pub fn eval_within(
        &self,
        bindings: &Bindings<'_>,
        steps: u32,
    ) -> Result<Value, ExpressionError> {
        let mut context = Context::with_env(ENV.clone()?);
        for (name, value) in bindings.0.iter().filter(|(name, _)| self.reads(name)) {
            context.add_variable_as_val(*name, values::to_cel(value));
        }
        let evaluate = || with_evaluator_stack(|| context.resolve(&self.tree));
        values::to_json(&meter::run(steps, evaluate)??)
    }

    pub fn test(&self, bindings: &Bindings<'_>) -> Result<bool, ExpressionError> {
        let value = self.eval(bindings)?;
        value.as_bool().ok_or_else(|| unexpected(&value, "true or false"))
    }
}

fn parse(source: &str) -> Result<IdedExpr, ExpressionError> {
    let parser = ENV.clone()?.parser().max_recursion_depth(MAX_DEPTH);
    with_parser_stack(|| parser.parse(source)).map_err(|mistakes| first_mistake(&mistakes))
}

fn first_mistake(mistakes: &ParseErrors) -> ExpressionError {
    if mistakes.errors.iter().any(|mistake| mistake.msg.contains("Recursion limit")) {
        return ExpressionError::new(format!("nests deeper than the limit of {MAX_DEPTH}"));
    }
    ExpressionError::new(match mistakes.errors.first() {
        Some(first) if first.pos.1 > 0 => format!("at column {}: {}", first.pos.1, first.msg),
        _ => "is not a CEL expression".into(),
    })
}

/// An expression gave `value` where `wanted` belongs.
pub fn unexpected(value: &Value, wanted: &str) -> ExpressionError {
    let given = Text::clipped(&value.to_string(), 60);
    ExpressionError::new(format!("gave {}, which is not {wanted}", given.raw()))
}
