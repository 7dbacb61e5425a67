//! Putting drift on record, and suspending the version that it touches.

use super::Departure;
use crate::authority::halt;
use crate::ledger::{Actor, Event};
use crate::model::capability::{Capability, Lifecycle};
use crate::model::drift::{ChangeClass, Drift, DriftCause, DriftState};
use crate::model::ids::DriftId;
use crate::model::problem::Outcome;
use crate::model::text::Text;
use crate::model::user::Remark;
use crate::providers::settings::SuspendOn;
use crate::providers::{Inventory, Upstream};
use crate::store::Tx;

/// Opens or updates the version's one drift item. False if there was nothing new to write.
pub async fn record(
    tx: &mut Tx,
    mut version: Capability,
    upstream: &Upstream,
    inventory: &Inventory,
    replica: &Text,
) -> Outcome<bool> {
    let provider = &upstream.settings.name;
    let contract = &version.contract;
    let earlier = tx.drift_of(version.digest).await?;
    let open = earlier.iter().find(|item| item.state == DriftState::Open);
    // The side that another provider serves stays as it was last seen.
    let seen = match open {
        _ if contract.provider == *provider && inventory.is_listing() => {
            inventory.pin(Some(&contract.tool))
        }
        Some(item) => item.seen.clone(),
        None => version.pin.clone(),
    };
    let mut observers = open.map_or_else(|| version.observer_pins(), Drift::seen_observers);
    for (slot, observer) in contract.observers() {
        if observer.provider == *provider && inventory.speaks_for(observer) {
            observers.set(slot, inventory.pin(observer.tool.as_ref()));
        }
    }
    let digest = Drift::digest_of(version.digest, &seen, &observers);
    let known = earlier.iter().find(|other| {
        other.digest == digest && matches!(other.state, DriftState::Open | DriftState::Rejected)
    });
    let mut item = match known {
        Some(item) => item.clone(),
        None => {
            let departure = Departure::of(&version, &seen, &observers);
            let Some(Departure { cause, class, summary, identity }) = departure else {
                return Ok(false);
            };
            Drift {
                id: open.map_or_else(|| DriftId::generate(tx.now()), |item| item.id.clone()),
                state: DriftState::Open,
                digest,
                capability: version.id.clone(),
                version: version.digest,
                provider: provider.clone(),
                cause,
                class,
                summary,
                identity,
                suspends: suspends(upstream, class),
                voided_holds: open.map(|it| it.voided_holds.clone()).unwrap_or_default(),
                voided_grants: open.map(|it| it.voided_grants.clone()).unwrap_or_default(),
                replica: replica.clone(),
                seen_at: tx.now(),
                seen,
                seen_observer: observers.resource,
                seen_lookups: observers.lookups,
                decision: None,
            }
        }
    };
    if known.is_none() {
        let Drift { capability, version, cause, class, replica, .. } = item.clone();
        let event = Event::DriftSeen { capability, version, digest, cause, class, replica };
        tx.record(Actor::Sayso, &item.id, event);
    }
    let halts = suspends(upstream, item.class) && version.state.is_serving();
    if halts {
        let why = Remark::new(None, tx.now(), explain(item.cause));
        halt(tx, &mut version, Lifecycle::Suspended, why).await?.note_in(&mut item);
        item.suspends = true;
    }
    let has_changed = known.is_none() || halts;
    if has_changed {
        tx.put_drift(&item).await?;
    }
    Ok(has_changed)
}

pub fn suspends(upstream: &Upstream, class: ChangeClass) -> bool {
    match upstream.settings.suspend_on {
        SuspendOn::Any => true,
        SuspendOn::Meaning => class > ChangeClass::Equivalent,
        SuspendOn::Widening => class > ChangeClass::Narrows,
    }
}

pub fn explain(cause: DriftCause) -> &'static str {
    match cause {
        DriftCause::Definition => "the tool's definition is not the one that was pinned",
        DriftCause::Observer => "the observer's definition is not the one that was pinned",
        DriftCause::Missing => "the provider no longer lists the tool or its observer",
        DriftCause::Identity => "the provider is not the one that was pinned",
    }
}
