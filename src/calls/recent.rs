//! What else has lately happened to a held call's resources, and to its customer.

use std::collections::BTreeMap;

use crate::api::RecentCall;
use crate::model::call::{Call, CallStatus};
use crate::model::contract::Contract;
use crate::model::user::User;
use crate::store::{Db, Stored, resource_keys};

/// How many are shown for the resources, and as many for the caps.
const SHOWN: u8 = 5;
/// Calls that were never sent are indexed by their capability alone, so only its latest are found.
const SEARCHED: usize = 200;

/// Newest first: those on its resources, then those that only share a cap's total with it.
pub async fn recent_calls(
    db: &mut Db,
    me: &User,
    call: &Call,
    contract: &Contract,
) -> Stored<Vec<RecentCall>> {
    let keys = Some(resource_keys(contract, &call.request));
    let keys = keys.filter(|_| !call.request.resources.is_empty()).unwrap_or_default();
    let caps: Vec<_> = call.caps.iter().filter(|cap| cap.is_per).collect();
    if keys.is_empty() && caps.is_empty() {
        return Ok(vec![]);
    }
    let mut found = db.recent_calls(&contract.id, SEARCHED).await?;
    for key in keys.iter().take(SHOWN.into()) {
        found.extend(db.calls_sent_to(*key, SHOWN.into()).await?);
    }
    for cap in caps.iter().take(SHOWN.into()) {
        found.extend(db.calls_under(cap.counter, (2 * SHOWN).into()).await?);
    }
    let found: BTreeMap<_, _> = found.iter().map(|other| (&other.id, other)).collect();
    let is_other =
        |it: &&Call| it.id != call.id && Some(&it.id) != call.request.in_place_of.as_ref();
    let (mut on_resource, mut under_cap) = (vec![], vec![]);
    for other in
        found.into_values().rev().filter(is_other).filter(|it| !it.is_read() || call.is_read())
    {
        let Some(view) = other.view_for(me) else { continue };
        let shared = caps.iter().find(|cap| other.caps.iter().any(|it| it.counter == cap.counter));
        if !keys.is_disjoint(&resource_keys(contract, &other.request)) {
            on_resource.push(RecentCall { call: view, cap: None });
        } else if let Some(cap) = shared {
            under_cap.push(RecentCall { call: view, cap: Some(cap.name.clone()) });
        }
    }
    Ok([on_resource, under_cap]
        .into_iter()
        .flat_map(|it| it.into_iter().take(SHOWN.into()))
        .collect())
}
