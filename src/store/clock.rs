//! One clock for all replicas, which never runs backward.
//!
//! On PostgreSQL it follows the database's, without a query for each look at it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use crate::model::time::{Clock, Span, SystemClock, Timestamp};

pub(super) struct SharedClock {
    local: Arc<dyn Clock>,
    started: Instant,
    offsets: Mutex<Offsets>,
}

/// Each is a time less the monotonic clock's, in milliseconds.
#[derive(Default)]
struct Offsets {
    database: Option<i64>,
    /// The greatest that has been seen. After a step back, time goes on from there.
    highest: i64,
}

impl SharedClock {
    pub fn new(local: Arc<dyn Clock>) -> Self {
        Self { local, started: Instant::now(), offsets: Mutex::default() }
    }

    /// The database read its clock as `theirs` at some moment between `asked` and now.
    /// The correction moves only as far as that proves it wrong, so a slow answer moves nothing.
    pub fn correct(&self, asked: Instant, theirs: Timestamp) {
        // Each of the three is rounded to a millisecond.
        let least = theirs.millis() - self.monotonic(Instant::now()) - 1;
        let most = theirs.millis() - self.monotonic(asked) + 1;
        let own = SystemClock.now().millis() - self.monotonic(Instant::now());
        let mut offsets = self.offsets();
        offsets.database = Some(offsets.database.unwrap_or(own).clamp(least, most));
    }

    /// From now on it is never before `at`, which is the time of something on record.
    pub fn not_before(&self, at: Timestamp) {
        let mut offsets = self.offsets();
        offsets.highest = offsets.highest.max(at.millis() - self.monotonic(Instant::now()));
    }

    /// How far the database's clock is ahead of this machine's, in milliseconds.
    pub fn lead(&self) -> i64 {
        let own = SystemClock.now().millis() - self.monotonic(Instant::now());
        self.offsets().database.map_or(0, |theirs| theirs - own)
    }

    /// How far the clock that it follows has fallen behind it.
    pub fn step_back(&self) -> Span {
        let (ours, followed) = self.read();
        ours.since(followed)
    }

    fn read(&self) -> (Timestamp, Timestamp) {
        let mut offsets = self.offsets();
        // In this order, a pause between two readings can only make an offset smaller.
        let local = self.local.now().millis();
        let shift = offsets.database.map(|theirs| theirs + local - SystemClock.now().millis());
        let monotonic = self.monotonic(Instant::now());
        let followed = shift.unwrap_or(local - monotonic);
        offsets.highest = offsets.highest.max(followed);
        let at = |offset| Timestamp::from_millis(monotonic + offset);
        (at(offsets.highest), at(followed))
    }

    fn monotonic(&self, at: Instant) -> i64 {
        self.local.between(self.started, at).as_millis().try_into().unwrap_or(i64::MAX)
    }

    fn offsets(&self) -> MutexGuard<'_, Offsets> {
        self.offsets.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Clock for SharedClock {
    fn now(&self) -> Timestamp {
        self.read().0
    }
}
