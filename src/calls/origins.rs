//! Where an agent first met a target that nothing vouches for. This only explains, and decides nothing.

use serde_json::Value;

use crate::model::address::squashed;
use crate::model::call::{
    Call, CallStatus, EarlierResult, Part, Target, TargetCheck, TargetOrigin,
};
use crate::model::listing::{CallFilter, Listing};
use crate::store::{Db, Stored};

const CALLS_SEARCHED: usize = 200;
const BYTES_SEARCHED: u64 = 2 << 20;

/// Searches the latest results of the call's delegation, whatever the spacing and letter case.
pub async fn explain_targets(
    db: &mut Db,
    call: &Call,
    targets: &[Target],
    checks: &mut [TargetCheck],
) -> Stored<()> {
    let pairs = targets.iter().map(|it| squashed(it.value.raw())).zip(checks);
    let mut wanted: Vec<_> =
        pairs.filter(|(value, check)| check.is_unvouched() && !value.is_empty()).collect();
    if wanted.is_empty() {
        return Ok(());
    }
    let filter =
        CallFilter { delegation: Some(call.request.delegation.clone()), ..CallFilter::default() };
    let cursor = Some(call.id.to_string());
    let page = db
        .sent_page(&filter, &Listing { limit: Some(CALLS_SEARCHED), cursor, ..Listing::default() })
        .await?;
    let (mut is_whole, mut room) = (page.next.is_none(), BYTES_SEARCHED);
    let oldest_first = db.payloads_of(page.items.into_iter().rev().collect()).await?;
    for stored in oldest_first.into_iter().rev() {
        let size =
            stored.sizes.iter().find(|(part, _)| *part == Part::Result).map(|(_, size)| *size);
        let Some(left) = size.and_then(|size| room.checked_sub(size)) else {
            is_whole = false;
            continue;
        };
        room = left;
        let result =
            db.payload(&stored.call.id, Part::Result).await?.map(|it| it.value).unwrap_or_default();
        let text = squashed_text(&result);
        let at = stored.call.sent_at().unwrap_or(stored.call.created_at);
        for (_, check) in wanted.iter_mut().filter(|(value, _)| text.contains(value.as_str())) {
            let (call, tool) = (stored.call.id.clone(), stored.call.request.tool.clone());
            check.origin = TargetOrigin::Seen { first_in: EarlierResult { call, tool, at } };
        }
    }
    for (_, check) in
        wanted.into_iter().filter(|(_, it)| is_whole && it.origin == TargetOrigin::Unvouched)
    {
        check.origin = TargetOrigin::SeenNowhere;
    }
    Ok(())
}

fn squashed_text(value: &Value) -> String {
    match value {
        Value::String(text) => squashed(text) + " ",
        Value::Array(items) => items.iter().map(squashed_text).collect(),
        Value::Object(members) => members.values().map(squashed_text).collect(),
        other => format!("{other} "),
    }
}
