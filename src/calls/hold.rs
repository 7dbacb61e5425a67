//! An agent's wait for a held or running call. A hold is a row, so hanging up loses nothing.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::broadcast::error::RecvError;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::gates::intent::Submission;
use crate::gates::presence::Presence;
use crate::gates::verdict::Verdict;
use crate::model::call::{Call, CallState, CallStatus, Stage};
use crate::model::ids::CallId;
use crate::model::reason::Reason;
use crate::model::time::Timestamp;
use crate::store::{Store, Stored};

/// Notices are hints. Without one, a waiter looks again after this long.
const POLL_SHARED: Duration = Duration::from_secs(1);
const POLL_ALONE: Duration = Duration::from_secs(5);

pub struct WaitingRoom {
    store: Arc<Store>,
    /// The calls that an agent is on the line for.
    awaited: Presence,
    stopping: CancellationToken,
}

impl WaitingRoom {
    pub fn new(store: Arc<Store>, stopping: CancellationToken) -> Self {
        Self { store, awaited: Presence::default(), stopping }
    }

    /// Waits until a call is decided or has finished. `None` means that the gates come next.
    pub async fn wait(&self, submission: &mut Submission, id: CallId) -> Option<Verdict> {
        if submission.is_unattended() {
            return Some(Verdict::Unheard);
        }
        // The submission's own id may now be the hold's.
        submission.arrive_again(self.store.now());
        submission.join(&id);
        let guard = self.awaited.enter(&id);
        let waited = self.watch(submission, &id).await;
        drop(guard);
        if matches!(waited, Ok(Some(_))) && !self.awaited.contains(&id) {
            let _ = self.set_waiting(&id, self.store.now()).await;
        }
        waited.unwrap_or_else(|error| Some(Verdict::lost_track(&id, &error.into())))
    }

    async fn watch(&self, submission: &Submission, id: &CallId) -> Stored<Option<Verdict>> {
        let agent = &submission.intent.call;
        let mut notices = self.store.watch_calls();
        let poll = if self.store.is_shared() { POLL_SHARED } else { POLL_ALONE };
        let started = Instant::now();
        loop {
            let Some(call) = self.store.read().await?.call(id).await? else {
                return Ok(None);
            };
            let is_held =
                call.state() == CallState::Held && call.expiry(self.store.now()).is_none();
            if !is_held && !call.is_in_flight() {
                let is_over = matches!(&call.stage, Stage::Ended { why, .. } if why.reason != Reason::FactsChanged);
                return Ok(is_over.then(|| Verdict::not_sent(&call)));
            }
            let is_leaving = agent.gone.is_cancelled() || self.stopping.is_cancelled();
            if is_leaving || is_held && Instant::now() >= submission.deadline {
                let view = call.view_for_agent();
                return Ok(Some(if is_held {
                    Verdict::Held(view)
                } else {
                    Verdict::Unsettled(view)
                }));
            }
            if is_held {
                self.show_presence(&call, submission.deadline).await?;
            }
            if let Some(progress) = &agent.progress {
                let doing =
                    if is_held { "Waiting for approval of" } else { "Waiting for the result of" };
                progress.report(
                    started.elapsed().as_secs_f64(),
                    None,
                    Some(format!("{doing} {id}")),
                );
            }
            let noticed = async {
                loop {
                    match notices.recv().await {
                        Ok(changed) if !changed.contains(id) => {}
                        Ok(_) | Err(RecvError::Lagged(_)) => return,
                        Err(RecvError::Closed) => std::future::pending().await,
                    }
                }
            };
            tokio::select! {
                () = noticed => {}
                () = sleep(poll) => {}
                () = sleep_until(submission.deadline), if is_held => {}
                () = agent.gone.cancelled() => {}
                () = self.stopping.cancelled() => {}
            }
        }
    }

    /// Lets approvers see that an agent is still there.
    async fn show_presence(&self, call: &Call, deadline: Instant) -> Stored<()> {
        let left = deadline.saturating_duration_since(Instant::now()).as_millis();
        let until = Timestamp::from_millis(
            self.store.now().millis().saturating_add(left.try_into().unwrap_or(i64::MAX)),
        );
        match &call.hold {
            Some(hold) if until.since(hold.waiting_until).millis() > 1000 => {
                self.set_waiting(&call.id, until).await
            }
            _ => Ok(()),
        }
    }

    pub async fn set_waiting(&self, id: &CallId, until: Timestamp) -> Stored<()> {
        let mut tx = self.store.begin().await?;
        let Some(mut call) = tx.call(id).await?.filter(Call::is_open) else {
            return Ok(());
        };
        if let Some(hold) = &mut call.hold {
            hold.waiting_until = until;
        }
        tx.put_call(&call);
        tx.commit().await
    }
}
