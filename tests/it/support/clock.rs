//! Time that a test moves.

use std::sync::atomic::{AtomicI64, Ordering};

use sayso::model::time::{Clock, Span, SystemClock, Timestamp};

/// Runs with the system's clock, plus whatever it has been advanced by.
#[derive(Default)]
pub struct ManualClock {
    ahead: AtomicI64,
}

impl ManualClock {
    /// Jumps ahead by a span such as `"16m"`.
    pub fn advance(&self, span: &str) {
        self.ahead.fetch_add(span.parse::<Span>().unwrap().millis(), Ordering::SeqCst);
    }

    pub fn set(&self, now: Timestamp) {
        self.ahead.store(now.millis() - SystemClock.now().millis(), Ordering::SeqCst);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Timestamp {
        Timestamp::from_millis(SystemClock.now().millis() + self.ahead.load(Ordering::SeqCst))
    }
}
