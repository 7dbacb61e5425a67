//! A held call as a task that its agent polls. The task is the call's own record, so it is as
//! durable as the hold. A poll counts as the agent being there: without one, nothing runs.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::broker::Broker;
use super::offers::with_offer;
use crate::authority::Authority;
use crate::gates::authorize::eligibility;
use crate::gates::denials::unevaluable;
use crate::gates::verdict::{ReplyDelivery, Verdict};
use crate::ledger::{Actor, Event};
use crate::model::call::{AgentView, Call, CallState, CallStatus, Ending, Part, Stage};
use crate::model::ids::{CallId, DelegationId};
use crate::model::instance::Instance;
use crate::model::problem::Outcome;
use crate::model::reason::Reason;
use crate::model::time::{Span, Timestamp};
use crate::store::{Db, Store, Stored};

/// How long a poll that starts the call waits to give its result too.
const PROMPT: Duration = Duration::from_secs(1);
/// For how long after a poll approvers are shown that the agent is there.
const PRESENCE: Span = Span::seconds(15);
/// How near the end of that a poll renews it.
const RENEWAL: Span = Span::seconds(5);

pub struct CallTasks {
    pub store: Arc<Store>,
    pub instance: Arc<Instance>,
    pub authority: Arc<Authority>,
    pub broker: Arc<Broker>,
    pub stopping: CancellationToken,
}

pub struct CallTask {
    /// The id of its first call. Changed facts can put another call in that one's place.
    pub id: CallId,
    pub progress: TaskProgress,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub expires_at: Timestamp,
}

pub enum TaskProgress {
    Waiting(AgentView),
    Done(Verdict),
    Cancelled,
}

/// A task's first call, and the one that it now stands for.
struct Lineage {
    id: CallId,
    created_at: Timestamp,
    current: Call,
}

/// Each method gives `None` if the caller has no such task.
impl CallTasks {
    pub async fn begin(&self, caller: &DelegationId, id: &CallId) -> Outcome<Option<CallTask>> {
        let Some(task) = find(&mut self.store.read().await?, caller, id).await? else {
            return Ok(None);
        };
        self.show_polling(&task.current).await?;
        self.describe(task, None).await.map(Some)
    }

    /// Looks at a task without running it.
    pub async fn peek(&self, caller: &DelegationId, id: &CallId) -> Outcome<Option<CallTask>> {
        let Some(task) = find(&mut self.store.read().await?, caller, id).await? else {
            return Ok(None);
        };
        self.describe(task, None).await.map(Some)
    }

    pub async fn poll(
        &self,
        caller: &DelegationId,
        id: &CallId,
        traceparent: Option<String>,
    ) -> Outcome<Option<CallTask>> {
        let Some(mut task) = find(&mut self.store.read().await?, caller, id).await? else {
            return Ok(None);
        };
        if self.may_run(&task.current).await?
            && let Some(running) = self.broker.run_from_record(&task.current, traceparent)
        {
            let _ = timeout(PROMPT, running).await;
            task = find(&mut self.store.read().await?, caller, id).await?.unwrap_or(task);
        }
        let call = &task.current;
        let end = if call.is_open() || call.is_in_flight() {
            self.show_polling(call).await?;
            None
        } else if call.was_sent() {
            Some(TaskProgress::Done(self.hand_over(call).await?))
        } else if call.reason() == Some(Reason::TaskCancelled) {
            Some(TaskProgress::Cancelled)
        } else {
            Some(TaskProgress::Done(
                with_offer(&self.broker.store, caller, Verdict::not_sent(call)).await,
            ))
        };
        self.describe(task, end).await.map(Some)
    }

    /// Withdraws a call that has not been sent. One that has runs on, so that its outcome is known.
    pub async fn cancel(&self, caller: &DelegationId, id: &CallId) -> Outcome<Option<CallTask>> {
        let Some(task) = self.peek(caller, id).await? else { return Ok(None) };
        let mut tx = self.store.begin().await?;
        if let Some(mut call) =
            find(&mut tx, caller, id).await?.map(|task| task.current).filter(Call::is_open)
        {
            let why = Reason::TaskCancelled.because("The agent cancelled it.");
            tx.end_call(
                Actor::Agent(call.request.agent.clone()),
                &mut call,
                Ending::Withdrawn,
                why,
            );
            tx.commit().await?;
        }
        Ok(Some(task))
    }

    async fn describe(&self, task: Lineage, end: Option<TaskProgress>) -> Outcome<CallTask> {
        let Lineage { id, created_at, current: call } = task;
        let snapshot = self.authority.snapshot().await?;
        let delegation = self.authority.delegation_in(&snapshot, &call.request.delegation).await?;
        let signed_at = call.hold().and_then(|hold| Some(hold.approvals.last()?.at));
        Ok(CallTask {
            id,
            progress: end.unwrap_or_else(|| TaskProgress::Waiting(call.view_for_agent())),
            created_at,
            updated_at: call
                .finished_at()
                .or(call.sent_at())
                .or(signed_at)
                .unwrap_or(call.created_at),
            expires_at: delegation.terms.expires_at,
        })
    }

    /// Whether it is worth asking the gates, which decide.
    async fn may_run(&self, call: &Call) -> Stored<bool> {
        let now = self.store.now();
        Ok(match call.stage {
            _ if self.stopping.is_cancelled() => false,
            Stage::Approved { .. } => true,
            Stage::Held { .. } => {
                let grants =
                    self.store.read().await?.live_grants_of(&call.request.delegation, now).await?;
                grants.iter().any(|grant| call.may_draw_on(grant, now))
            }
            _ => false,
        })
    }

    async fn show_polling(&self, call: &Call) -> Stored<()> {
        let now = self.store.now();
        if call.state() == CallState::Held && !call.is_awaited(now + RENEWAL) {
            self.broker.waiting_room.set_waiting(&call.id, now + PRESENCE).await?;
        }
        Ok(())
    }

    /// The result of a call that was sent, for an agent that could still make that call.
    async fn hand_over(&self, call: &Call) -> Outcome<Verdict> {
        let request = &call.request;
        let snapshot = self.authority.snapshot().await?;
        let delegation = self.authority.delegation_in(&snapshot, &request.delegation).await?;
        let Some(version) = request.version.and_then(|digest| snapshot.version(digest)) else {
            return Ok(Verdict::withheld(&call.id, &unevaluable("its version is unknown")));
        };
        let environment = &self.instance.environment;
        if let Err(why) =
            eligibility::check(&snapshot.stops, &delegation, version, environment, self.store.now())
        {
            return Ok(Verdict::withheld(&call.id, &why));
        }
        let result = self.store.read().await?.payload(&call.id, Part::Result).await?;
        // From now on the identical call is a new one, or a replay, and does not collect this.
        if !call.is_delivered() && !call.is_in_doubt() {
            let mut tx = self.store.begin().await?;
            if let Some(mut current) = tx.call(&call.id).await?.filter(|it| !it.is_delivered()) {
                let event = Event::CallRepeated { delegation: request.delegation.clone() };
                tx.record(Actor::Agent(request.agent.clone()), &call.id, event);
                current.set_delivered(true);
                tx.put_call(&current);
                tx.commit().await?;
            }
        }
        Ok(Verdict::finished(
            call,
            result.map(|salted| salted.value),
            version,
            ReplyDelivery::First,
        ))
    }
}

async fn find(db: &mut Db, caller: &DelegationId, id: &CallId) -> Stored<Option<Lineage>> {
    let is_own = |call: &Call| call.request.delegation == *caller;
    let Some(mut call) = db.call(id).await?.filter(|call| is_own(call) && call.hold.is_some())
    else {
        return Ok(None);
    };
    let created_at = call.created_at;
    let age = |call: &Call| (call.created_at, call.id.clone());
    while let Some(repeat) = call.repeat.filter(|_| was_replaced(&call)) {
        let twins = db.calls_with_key(repeat.key).await?;
        let later = twins.into_iter().filter(|twin| is_own(twin) && age(twin) > age(&call));
        match later.min_by_key(age) {
            Some(next) => call = next,
            None => break,
        }
    }
    Ok(Some(Lineage { id: id.clone(), created_at, current: call }))
}

fn was_replaced(call: &Call) -> bool {
    call.state() == CallState::Voided && call.reason() == Some(Reason::FactsChanged)
}
