//! `sum(list)`: in decimal, so that `sum([0.1, 0.2]) == 0.3`.

use cel::ExecutionError;
use cel::common::types::{CelDouble, CelInt, CelList, CelString, CelUInt};
use cel::common::value::{CowVal, Val};
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;

/// Gives an integer where the total is whole. A total that a number cannot hold is an error.
pub fn function<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let refuse = |cause| ExecutionError::function_error("sum", cause);
    let inexact = || refuse("the total has more digits than can be kept exactly");
    let list = arguments.first().and_then(|it| it.downcast_ref::<CelList>());
    let mut total = Decimal::ZERO;
    for item in list.ok_or_else(|| refuse("takes a list"))?.inner() {
        let part = part(item.as_ref()).ok_or_else(|| refuse("an item is not a number"))?;
        // Addition drops decimals when it runs out of digits.
        let is_exact =
            |sum: &Decimal| sum.is_zero() || sum.scale() >= total.scale().max(part.scale());
        total = total.checked_add(part).filter(is_exact).ok_or_else(inexact)?.normalize();
    }
    if total.is_integer() {
        return Ok(CowVal::owned(CelInt::from(total.to_i64().ok_or_else(inexact)?)));
    }
    let float = total.to_string().parse().ok().filter(|float| of_float(*float) == Some(total));
    Ok(CowVal::owned(CelDouble::from(float.ok_or_else(inexact)?)))
}

/// Text counts as a number, since that is how databases and many APIs give decimals.
fn part(item: &dyn Val) -> Option<Decimal> {
    let exact = if let Some(int) = item.downcast_ref::<CelInt>() {
        Decimal::from(*int.inner())
    } else if let Some(int) = item.downcast_ref::<CelUInt>() {
        Decimal::from(*int.inner())
    } else if let Some(float) = item.downcast_ref::<CelDouble>() {
        of_float(*float.inner())?
    } else {
        let digits = item.downcast_ref::<CelString>()?.inner();
        Decimal::from_str_exact(digits).ok().filter(|_| !digits.contains('_'))?
    };
    Some(exact.normalize())
}

/// The shortest decimal that reads back as this float: the one that its writer wrote.
fn of_float(float: f64) -> Option<Decimal> {
    Decimal::from_str_exact(&float.to_string()).ok()
}
