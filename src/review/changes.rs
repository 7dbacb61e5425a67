//! Every difference between what a version pinned and what a provider serves.

use super::{diff_identity, diff_tool};
use crate::model::capability::{Capability, Pin};
use crate::model::review::Change;

pub struct Changes {
    pub identity: Vec<Change>,
    pub tool: Vec<Change>,
    pub observer: Vec<Change>,
}

impl Changes {
    pub fn between(version: &Capability, seen: &Pin, seen_observer: Option<&Pin>) -> Self {
        let mut changes = Self {
            identity: diff_identity("the provider", &version.pin.identity, &seen.identity),
            tool: diff_tool(&version.pin.definition, &seen.definition),
            observer: vec![],
        };
        if let Some((pinned, seen_observer)) = version.observer_pin.as_ref().zip(seen_observer) {
            changes.observer = diff_tool(&pinned.definition, &seen_observer.definition);
            let (old, new) = (&pinned.identity, &seen_observer.identity);
            if (old, new) != (&version.pin.identity, &seen.identity) {
                changes.identity.extend(diff_identity("the observer's provider", old, new));
            }
        }
        changes
    }
}
