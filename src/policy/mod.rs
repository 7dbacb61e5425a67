//! Cedar decisions, and the CEL expressions of contracts. Nothing here does I/O.

pub mod cedar;
pub(crate) mod cel;
pub(crate) mod condition;
pub(crate) mod rules;
pub(crate) mod schema;

use rust_decimal::Decimal;

/// A JSON number by its shortest digits, so that 19.99 is 19.99 and not the nearest binary fraction.
fn decimal(number: &serde_json::Number) -> Option<Decimal> {
    let digits = match number.as_f64() {
        // Rust prints a float without an exponent; JSON may not.
        Some(float) if number.is_f64() => float.to_string(),
        _ => number.to_string(),
    };
    Decimal::from_str_exact(&digits).ok()
}

/// Cedar and CEL recurse once for each level of nesting. At the depths allowed, their parsers can
/// need more stack than a thread is given, and an overflow would abort the server.
fn with_parser_stack<T>(parse: impl FnOnce() -> T) -> T {
    stacker::grow(32 << 20, parse)
}

/// Likewise for evaluation, whose frames are large only in an unoptimized build.
fn with_evaluator_stack<T>(evaluate: impl FnOnce() -> T) -> T {
    const ROOM: usize = if cfg!(unoptimized) { 8 << 20 } else { 768 << 10 };
    stacker::maybe_grow(ROOM, ROOM, evaluate)
}
