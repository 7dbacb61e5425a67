//! Where the interpreter departs from the CEL specification, the expression is rewritten.

use cel::common::ast::{CallExpr, Expr, LiteralValue};
use cel::common::types::CelTimestamp;
use cel::common::value::CowVal;
use cel::{ExecutionError, IdedExpr};

use super::check::children;

/// No source text can spell this name.
pub const IN_UTC: &str = "@utc";

pub fn rewrite(node: &mut IdedExpr) {
    children(&mut node.expr).into_iter().for_each(rewrite);
    let Expr::Call(call) = &mut node.expr else { return };
    match (call.func_name.as_str(), call.args.last_mut().map(|last| &mut last.expr)) {
        ("matches", Some(Expr::Literal(LiteralValue::String(pattern)))) => {
            *pattern = with_ascii_classes(pattern.inner()).into();
        }
        // The interpreter keeps the offset that a time was written in, and reads its hours there.
        ("timestamp", _) => {
            let args = vec![std::mem::take(node)];
            node.expr = Expr::Call(CallExpr { func_name: IN_UTC.into(), target: None, args });
        }
        _ => {}
    }
}

pub fn in_utc<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let at = arguments.first().and_then(|it| it.downcast_ref::<CelTimestamp>());
    let at = at.ok_or(ExecutionError::MissingArgumentOrTarget)?;
    Ok(CowVal::owned(CelTimestamp::from(at.inner().to_utc().fixed_offset())))
}

/// CEL's patterns are RE2's, whose `\d`, `\w`, `\s` and `\b` know ASCII alone.
fn with_ascii_classes(pattern: &str) -> String {
    let (mut rewritten, mut characters) = (String::new(), pattern.chars());
    while let Some(c) = characters.next() {
        if c != '\\' {
            rewritten.push(c);
            continue;
        }
        match characters.next() {
            Some('d') => rewritten.push_str("[0-9]"),
            Some('D') => rewritten.push_str("[^0-9]"),
            Some('w') => rewritten.push_str("[0-9A-Za-z_]"),
            Some('W') => rewritten.push_str("[^0-9A-Za-z_]"),
            Some('s') => rewritten.push_str(r"[\t\n\f\r\x20]"),
            Some('S') => rewritten.push_str(r"[^\t\n\f\r\x20]"),
            Some('b') => rewritten.push_str(r"(?-u:\b)"),
            Some('B') => rewritten.push_str(r"(?-u:\B)"),
            other => rewritten.extend(std::iter::once(c).chain(other)),
        }
    }
    rewritten
}
