//! Every difference between what a version pinned and what a provider serves.

use std::collections::BTreeMap;

use super::{diff_identity, diff_tool};
use crate::model::capability::{Capability, Pin};
use crate::model::contract::{ObserverPins, Slot};
use crate::model::review::Change;
use crate::model::text::Text;

#[derive(Default)]
pub struct Changes {
    pub identity: Vec<Change>,
    pub tool: Vec<Change>,
    pub observer: Vec<Change>,
    /// Only the look-ups that changed.
    pub lookups: BTreeMap<Text, Vec<Change>>,
}

impl Changes {
    pub fn between(version: &Capability, seen: &Pin, observers: &ObserverPins<Pin>) -> Self {
        let mut changes = Self {
            identity: diff_identity("the provider", &version.pin.identity, &seen.identity),
            tool: diff_tool(&version.pin.definition, &seen.definition),
            ..Self::default()
        };
        let mut compared = vec![(&version.pin.identity, &seen.identity)];
        for (slot, seen) in observers.iter() {
            let Some(pinned) = version.pin_of(slot) else { continue };
            let found = diff_tool(&pinned.definition, &seen.definition);
            match slot {
                _ if found.is_empty() => {}
                Slot::Resource => changes.observer = found,
                Slot::Lookup(name) => drop(changes.lookups.insert(name.clone(), found)),
            }
            let (old, new) = (&pinned.identity, &seen.identity);
            if !compared.contains(&(old, new)) {
                compared.push((old, new));
                changes.identity.extend(diff_identity(&format!("the {slot}'s provider"), old, new));
            }
        }
        changes
    }

    pub fn of_observer(&self, slot: Slot<'_>) -> &[Change] {
        match slot {
            Slot::Resource => &self.observer,
            Slot::Lookup(name) => self.lookups.get(name).map_or(&[], Vec::as_slice),
        }
    }

    pub fn count(&self) -> usize {
        let own = [&self.identity, &self.tool, &self.observer];
        own.into_iter().chain(self.lookups.values()).map(Vec::len).sum()
    }
}
