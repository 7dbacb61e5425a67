//! How much each delegation may add to the store, so that one agent cannot fill the disk.
//!
//! The counts are this server's own and drain with time. They guard the disk and no authority, so
//! they need not outlive a restart or agree between replicas.

use std::collections::HashMap;
use std::sync::Mutex;

use crate::model::ids::DelegationId;
use crate::model::limits::Limits;
use crate::model::sync::lock;
use crate::model::time::{Span, Timestamp};

const REFUSALS_DRAIN_IN: Span = Span::minutes(60);
const BYTES_DRAIN_IN: Span = Span::days(1);
/// So many refusals of a revoked or expired token use up the whole allowance.
const REFUSALS_WHEN_DEAD: f64 = 5.0;
/// About what a call's row and records take.
pub const BYTES_A_CALL: usize = 1000;

/// What may still be stored for a delegation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StorageRoom {
    Payloads,
    /// Its plain reads run, and leave only their digests.
    Digests,
    Nothing,
}

pub struct Quotas {
    most_refusals: f64,
    most_bytes: f64,
    by_delegation: Mutex<HashMap<DelegationId, Usage>>,
}

#[derive(Default)]
struct Usage {
    at: Timestamp,
    /// Each as a part of its allowance.
    refusals: f64,
    bytes: f64,
    /// Refusals that were not recorded, and that the ledger has not counted yet.
    uncounted: u64,
}

impl Usage {
    fn drain(&mut self, now: Timestamp) {
        let part_of = |span: Span| now.since(self.at).millis() as f64 / span.millis() as f64;
        self.refusals = (self.refusals - part_of(REFUSALS_DRAIN_IN)).max(0.0);
        self.bytes = (self.bytes - part_of(BYTES_DRAIN_IN)).max(0.0);
        self.at = now;
    }
}

impl Quotas {
    pub fn new(limits: &Limits) -> Self {
        Self {
            most_refusals: limits.refusals_per_delegation.into(),
            most_bytes: limits.stored_per_delegation as f64,
            by_delegation: Mutex::default(),
        }
    }

    /// Charges `bytes`, unless there is no room at all, and says how much there was.
    pub fn store(&self, id: &DelegationId, bytes: usize, now: Timestamp) -> StorageRoom {
        self.with(id, now, |usage| {
            let room = match usage.bytes {
                ..0.25 => StorageRoom::Payloads,
                ..1.0 => StorageRoom::Digests,
                _ => return StorageRoom::Nothing,
            };
            usage.bytes += bytes as f64 / self.most_bytes;
            room
        })
    }

    /// Whether one more refusal gets a record of its own.
    pub fn take_refusal(&self, id: &DelegationId, is_alive: bool, now: Timestamp) -> bool {
        let cost = if is_alive { self.most_refusals } else { REFUSALS_WHEN_DEAD }.recip();
        self.with(id, now, |usage| {
            let fits = usage.refusals + cost <= 1.0 + f64::from(f32::EPSILON);
            usage.refusals += if fits { cost } else { 0.0 };
            fits
        })
    }

    pub fn count_refusals(&self, id: &DelegationId, count: u64, now: Timestamp) {
        self.with(id, now, |usage| usage.uncounted += count);
    }

    /// The refusals to put in the ledger. It also forgets the delegations that use nothing.
    pub fn take_uncounted(&self, now: Timestamp) -> Vec<(DelegationId, u64)> {
        let mut counts = vec![];
        lock(&self.by_delegation).retain(|id, usage| {
            usage.drain(now);
            counts.extend(
                (usage.uncounted > 0).then(|| (id.clone(), std::mem::take(&mut usage.uncounted))),
            );
            usage.refusals > 0.0 || usage.bytes > 0.0
        });
        counts
    }

    fn with<T>(
        &self,
        id: &DelegationId,
        now: Timestamp,
        change: impl FnOnce(&mut Usage) -> T,
    ) -> T {
        let mut all = lock(&self.by_delegation);
        let usage = all.entry(id.clone()).or_default();
        usage.drain(now);
        change(usage)
    }
}
