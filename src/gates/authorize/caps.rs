//! Caps: rolling totals that delegations, capabilities and replicas share.

use serde_json::json;

use crate::gates::denials::unevaluable;
use crate::gates::invocation::Invocation;
use crate::model::call::CapCheck;
use crate::model::contract::{Ceiling, Over};
use crate::model::digest::{Digest, Domain};
use crate::model::fold::fold_id;
use crate::model::money::Money;
use crate::model::reason::{Denial, Reason};
use crate::model::secret::Secret;
use crate::model::time::Timestamp;
use crate::policy::rules::Resource;
use crate::store::{Counter, Db, Stored};

/// The totals that a call counts toward, as if nothing had been used yet.
pub fn of_call(
    invocation: Invocation<'_>,
    salt: &Secret,
    amount: Option<Money>,
    seen: &[Resource],
) -> Result<Vec<CapCheck>, Denial> {
    let mut checks = vec![];
    for (place, cap) in invocation.contract().caps.iter().enumerate() {
        let shares = invocation.rules()?.cap_shares(place, invocation.variables(amount), seen);
        let shares = shares.map_err(unevaluable)?;
        if shares.len() > invocation.limits.resources_per_call {
            return Err(unevaluable(
                "a cap's `per` gives more values than limits.resources_per_call",
            ));
        }
        let tenant = invocation.terms.tenant.as_ref().map(|tenant| fold_id(tenant.as_str()));
        let unit = cap.amount.map(|ceiling| ceiling.currency.code());
        checks.extend(shares.into_iter().map(|(key, amount)| CapCheck {
            name: cap.name.clone(),
            is_per: key.is_some(),
            counter: Digest::of_json(
                Domain::Key,
                &json!([salt.expose(), cap.folded_name(), unit, tenant, key]),
            ),
            ceiling: cap.ceiling(),
            window: cap.window,
            over: cap.over,
            used: 0,
            share: match cap.ceiling() {
                Ceiling::Calls(_) => Some(1),
                Ceiling::Amount(ceiling) => {
                    amount.filter(|it| it.currency == ceiling.currency).map(|it| it.minor)
                }
            },
        }));
    }
    Ok(checks)
}

/// Brings each check up to what has been used by `now`.
pub async fn read_caps(db: &mut Db, checks: &mut [CapCheck], now: Timestamp) -> Stored<()> {
    for check in checks {
        check.used = db.used_since(&Counter::Cap(check.counter), now - check.window).await?;
    }
    Ok(())
}

/// The agent is not told what others have used.
pub fn check(checks: &[CapCheck]) -> Result<(), Denial> {
    let Some(cap) = checks.iter().find(|it| it.over == Over::Deny && it.is_over()) else {
        return Ok(());
    };
    let CapCheck { name, ceiling, window, .. } = cap;
    let why = if cap.share.is_some() {
        "The call would exceed"
    } else {
        "The call's currency differs from that of"
    };
    Err(Reason::CapExceeded
        .because(format!("{why} the cap {} ({ceiling} in {window}).", name.raw()))
        .detailed(format!("{} used", ceiling.spell(cap.used))))
}
