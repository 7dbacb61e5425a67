//! What the writer measures, once a batch.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;

#[derive(Clone)]
pub struct StoreMeters {
    pub commit_seconds: Histogram,
    pub transactions: Counter,
    pub failures: Counter,
}

impl Default for StoreMeters {
    fn default() -> Self {
        let (transactions, failures) = Default::default();
        Self { commit_seconds: latencies(), transactions, failures }
    }
}

impl StoreMeters {
    pub(super) fn committed(&self, transactions: usize, took: Duration) {
        self.transactions.inc_by(transactions as u64);
        self.commit_seconds.observe(took.as_secs_f64());
    }
}

/// A histogram of seconds, fine enough for a commit and wide enough for a slow provider.
pub fn latencies() -> Histogram {
    Histogram::new([
        0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0,
        10.0,
    ])
}
