//! A reported failure is a claim. Until it is certain, the call's amount stays reserved, and its
//! repeat and other writes to its resources go to a person. So does a write whose effect could be
//! taken for that of an earlier one that has yet to show.

use std::collections::BTreeSet;

use crate::authority::ActiveVersion;
use crate::ledger::Actor;
use crate::model::call::{Call, CallStatus, Ending, RepeatKey, Request};
use crate::model::contract::Contract;
use crate::model::ids::CallId;
use crate::model::reason::Reason;
use crate::store::{Db, ResourceKey, Stored, Tx, resource_keys};

/// The earlier call that bears on a write, since it may yet take effect.
#[derive(Clone, Debug)]
pub struct Doubt {
    pub call: CallId,
    /// The write repeats that call, and does not only touch its resource.
    pub is_repeated: bool,
}

fn repeat_keys(repeat: Option<RepeatKey>) -> BTreeSet<ResourceKey> {
    repeat.iter().map(|repeat| ResourceKey(repeat.key)).collect()
}

/// Every key that [`find`] looks under.
pub fn keys(
    contract: &Contract,
    request: &Request,
    repeat: Option<RepeatKey>,
    witnesses: &BTreeSet<ResourceKey>,
) -> BTreeSet<ResourceKey> {
    let mut keys = resource_keys(contract, request);
    keys.extend(repeat_keys(repeat).iter().chain(witnesses));
    keys
}

pub async fn find(
    db: &mut Db,
    version: &ActiveVersion,
    request: &Request,
    repeat: Option<RepeatKey>,
    witnesses: &BTreeSet<ResourceKey>,
) -> Stored<Option<Doubt>> {
    let contract = version.contract();
    if contract.is_read() {
        return Ok(None);
    }
    let repeat = repeat_keys(repeat);
    let resources = resource_keys(contract, request);
    let Some(newest) = db.doubted_call(&(&repeat | &resources)).await? else {
        let pending =
            db.pending_call(&(&resources | witnesses), version.may_mistake_effects()).await?;
        return Ok(pending.map(|call| Doubt { call, is_repeated: false }));
    };
    let repeated = if repeat.is_empty() { None } else { db.doubted_call(&repeat).await? };
    Ok(Some(Doubt { is_repeated: repeated.is_some(), call: repeated.unwrap_or(newest) }))
}

pub async fn open(tx: &mut Tx, contract: &Contract, call: &Call) -> Stored<()> {
    let mut keys = repeat_keys(call.repeat);
    // Payments that name no resource count as on one, as they do for the limit.
    if contract.is_payment() || !call.request.resources.is_empty() {
        keys.extend(resource_keys(contract, &call.request));
    }
    tx.add_doubt(&call.id, &keys, call.effect().and_then(|effect| effect.watch_until)).await
}

/// If the call took effect after all, the repeats that wait for a person are withdrawn.
pub async fn close(tx: &mut Tx, call: &Call, happened: bool) -> Stored<()> {
    tx.remove_doubt(&call.id).await?;
    let Some(repeat) = call.repeat.filter(|_| happened) else { return Ok(()) };
    let mut waiting = tx.calls_with_key(repeat.key).await?;
    waiting.retain(Call::is_open);
    waiting.sort_by(|a, b| a.id.cmp(&b.id));
    waiting.dedup_by(|a, b| a.id == b.id);
    for mut twin in waiting {
        let why = format!("The earlier attempt, {}, took effect after all.", call.id);
        tx.end_call(Actor::Sayso, &mut twin, Ending::Withdrawn, Reason::Withdrawn.because(why));
    }
    Ok(())
}
