//! Which calls this process's tasks are busy with.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::model::ids::CallId;
use crate::model::sync::lock;

#[derive(Clone, Default)]
pub struct Presence(Arc<Mutex<HashMap<CallId, usize>>>);

/// Counts one task as busy with a call, until it is dropped.
pub struct PresenceGuard {
    among: Presence,
    call: CallId,
}

impl Presence {
    pub fn enter(&self, call: &CallId) -> PresenceGuard {
        *lock(&self.0).entry(call.clone()).or_default() += 1;
        PresenceGuard { among: self.clone(), call: call.clone() }
    }

    /// `None` if another task is busy with the call already.
    pub fn enter_alone(&self, call: &CallId) -> Option<PresenceGuard> {
        let guard = self.enter(call);
        // The lock is let go in this statement, since dropping the guard takes it again.
        let is_alone = lock(&self.0).get(call) == Some(&1);
        is_alone.then_some(guard)
    }

    pub fn contains(&self, call: &CallId) -> bool {
        lock(&self.0).contains_key(call)
    }

    pub fn count(&self) -> usize {
        lock(&self.0).len()
    }
}

impl Drop for PresenceGuard {
    fn drop(&mut self) {
        let mut counts = lock(&self.among.0);
        match counts.get_mut(&self.call) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(counts.remove(&self.call)),
        }
    }
}
