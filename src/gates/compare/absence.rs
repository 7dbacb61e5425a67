//! A provider that has just started may list its tools late. Until they are back their calls are
//! refused, and only an absence that lasts is drift.

use std::sync::Arc;

use crate::authority::ActiveVersion;
use crate::model::capability::PinDigests;
use crate::model::sync::lock;
use crate::model::text::Text;
use crate::model::time::{Span, Timestamp};
use crate::providers::{Inventory, Upstream};

const GRACE: Span = Span::seconds(60);

/// Of the versions that differ, leaves out those that have only been absent for a short while.
pub fn excuse(
    versions: &mut Vec<&Arc<ActiveVersion>>,
    upstream: &Upstream,
    inventory: &Inventory,
    now: Timestamp,
) {
    let mut absences = lock(&upstream.absences);
    let before = std::mem::take(&mut *absences);
    versions.retain(|version| {
        if !version.capability.state.is_serving() || !is_only_absent(version, upstream, inventory) {
            return true;
        }
        let digest = version.capability.digest;
        now >= *absences.entry(digest).or_insert(before.get(&digest).copied().unwrap_or(now))
            + GRACE
    });
}

fn is_only_absent(version: &ActiveVersion, upstream: &Upstream, inventory: &Inventory) -> bool {
    let (contract, (pin, observer_pins)) = (version.contract(), version.pins());
    let provider = &upstream.settings.name;
    let is_absent_or = |tool: &Text, pin: &PinDigests| {
        let served = inventory.digests(Some(tool));
        served == *pin || served.identity == pin.identity && !inventory.tools.contains_key(tool)
    };
    let mut observers = contract.observers().filter(|(_, it)| it.provider == *provider);
    (contract.provider != *provider || is_absent_or(&contract.tool, &pin))
        && observers.all(|(slot, it)| {
            it.tool
                .as_ref()
                .zip(observer_pins.get(slot))
                .is_none_or(|(tool, pin)| is_absent_or(tool, pin))
        })
}
