//! Bounds the work of one evaluation. The interpreter has no such bound, so each value that an
//! expression reads is routed through a function that charges for its size.

use std::cell::Cell;

use cel::common::ast::{CallExpr, Expr, LiteralValue};
use cel::common::types::{CelInt, CelList, CelMap, CelOptional, CelString};
use cel::common::value::{CowVal, Val};
use cel::{ExecutionError, IdedExpr};

use super::ExpressionError;
use super::check::{children, is_lookup};

/// No source text can spell this name.
pub const SPEND: &str = "@spend";
/// A step is one value read, or 64 bytes of text.
const BYTES_PER_STEP: usize = 64;
/// A pattern is compiled each time that it is used.
const PATTERN_STEPS: i64 = 1000;
const PARSE_STEPS: i64 = 10_000;

thread_local! {
    /// The interpreter takes plain function pointers, and an evaluation never leaves its thread.
    static STEPS_LEFT: Cell<i64> = const { Cell::new(0) };
}

/// Fails if the steps ran out, even where `||` or `exists` swallowed that error.
pub fn run<T>(steps: u32, evaluate: impl FnOnce() -> T) -> Result<T, ExpressionError> {
    STEPS_LEFT.set(steps.into());
    let outcome = evaluate();
    if STEPS_LEFT.get() < 0 {
        let cause = format!("took more than the limit of {steps} steps (limits.expression_steps)");
        return Err(ExpressionError::new(cause));
    }
    Ok(outcome)
}

pub fn install(node: &mut IdedExpr) {
    let extra = match &node.expr {
        // A loop's accumulator: its items were charged as they were read.
        Expr::Ident(name) if name.starts_with('@') => None,
        Expr::Ident(_) | Expr::Literal(_) | Expr::Select(_) => Some(0),
        Expr::Call(call) if call.func_name == "matches" => Some(PATTERN_STEPS),
        Expr::Call(call) if call.func_name == "sql_reads_only" => Some(PARSE_STEPS),
        Expr::Call(call) if is_lookup(call) => Some(0),
        // These make many values out of one.
        Expr::Call(call) if ["split", "json", "addresses"].contains(&call.func_name.as_str()) => {
            Some(0)
        }
        _ => None,
    };
    install_inside(node);
    if let Some(extra) = extra {
        let extra = IdedExpr { id: node.id, expr: Expr::Literal(LiteralValue::Int(extra.into())) };
        let args = vec![std::mem::take(node), extra];
        node.expr = Expr::Call(CallExpr { func_name: SPEND.into(), target: None, args });
    }
}

/// In `a.b[c]` only the result is charged: `a` and `a.b` are passed through, not read.
fn install_inside(node: &mut IdedExpr) {
    let passes_through = match &node.expr {
        Expr::Call(call) => is_lookup(call),
        other => matches!(other, Expr::Select(_)),
    };
    for (position, child) in children(&mut node.expr).into_iter().enumerate() {
        if passes_through && position == 0 { install_inside(child) } else { install(child) }
    }
}

pub fn spend<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let mut arguments = arguments.into_iter();
    let value = arguments.next().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    let extra = arguments.next().and_then(|it| Some(*it.downcast_ref::<CelInt>()?.inner()));
    if STEPS_LEFT.get() >= 0 {
        let steps = i64::from(u32::try_from(size(value.as_ref())).unwrap_or(u32::MAX));
        STEPS_LEFT.set(STEPS_LEFT.get() - steps - extra.unwrap_or(0));
    }
    if STEPS_LEFT.get() < 0 {
        return Err(ExecutionError::function_error(SPEND, "out of steps"));
    }
    Ok(value)
}

fn size(value: &dyn Val) -> usize {
    1 + if let Some(text) = value.downcast_ref::<CelString>() {
        text.inner().len() / BYTES_PER_STEP
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| size(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().map(|(key, member)| size(key.inner()) + size(member.as_ref())).sum()
    } else {
        value.downcast_ref::<CelOptional>().and_then(CelOptional::option).map_or(0, size)
    }
}
