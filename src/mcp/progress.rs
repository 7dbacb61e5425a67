//! Progress of one call, on its way to the agent that asked for it.

use std::sync::{Arc, Mutex, PoisonError};

use serde::Serialize;
use tokio::sync::{Notify, mpsc};

/// Reports that a slow reader has not taken beyond this many are dropped.
const BACKLOG: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Progress {
    pub progress: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Debug)]
pub struct ProgressSender(Arc<Mutex<Scale>>, Arc<Notify>);

#[derive(Debug)]
struct Scale {
    reports: mpsc::Sender<Progress>,
    last: Option<f64>,
    offset: f64,
}

impl ProgressSender {
    pub fn channel() -> (Self, mpsc::Receiver<Progress>) {
        let (reports, receiver) = mpsc::channel(BACKLOG);
        let scale = Scale { reports, last: None, offset: 0.0 };
        (Self(Arc::new(Mutex::new(scale)), Arc::default()), receiver)
    }

    /// Returns at the next report.
    pub async fn reported(&self) {
        self.1.notified().await;
    }

    /// Never blocks. The protocol wants values that increase, so when a count starts over (the
    /// provider's, after a wait for approval) it and its total are shifted past the last value.
    pub fn report(&self, progress: f64, total: Option<f64>, message: Option<String>) {
        self.1.notify_waiters();
        if !progress.is_finite() {
            return;
        }
        let mut scale = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let offset = match scale.last {
            Some(last) if progress + scale.offset <= last => last + 1.0 - progress,
            _ => scale.offset,
        };
        let progress = progress + offset;
        if !progress.is_finite() || scale.last.is_some_and(|last| progress <= last) {
            return;
        }
        scale.offset = offset;
        scale.last = Some(progress);
        let total = total.map(|total| total + offset).filter(|total| total.is_finite());
        let _ = scale.reports.try_send(Progress { progress, total, message });
    }
}
