//! The rows that say what came of sending a call.

use super::quotas::{Quotas, StorageRoom};
use crate::ledger::{Actor, Event};
use crate::model::call::{Call, CallStatus, Part, SaltedPayload};
use crate::model::json;
use crate::model::time::Timestamp;
use crate::store::Prepared;

/// A plain read's result is left out once its delegation has stored much.
pub fn outcome_rows(
    quotas: &Quotas,
    call: &Call,
    result: Option<&SaltedPayload>,
    now: Timestamp,
) -> Prepared {
    let mut rows = Prepared::default();
    let event = Event::CallFinished {
        state: call.state(),
        result_digest: result.map(SaltedPayload::digest),
    };
    rows.record(Actor::Sayso, &call.id, event);
    let delegation = &call.request.delegation;
    let is_kept = || {
        !call.is_read()
            || call.hold.is_some()
            || quotas.store(delegation, 0, now) == StorageRoom::Payloads
    };
    if let Some(result) = result.filter(|_| is_kept()) {
        quotas.store(delegation, json::size_of(&result.value), now);
        rows.put_payload(&call.id, Part::Result, result);
    }
    rows.put_call(call);
    rows
}
