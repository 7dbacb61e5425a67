//! A held call as an MCP task. The task is the call's own record, under the call's id, so it is as
//! durable as the hold. A poll counts as the agent being there: without one, nothing runs.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::reply::Telling;
use super::{Broker, reply, standing};
use crate::ledger::{Actor, Event};
use crate::mcp::endpoint::{Task, TaskRequest, TaskStatus};
use crate::model::call::{Call, CallState, Part};
use crate::model::ids::{CallId, DelegationId};
use crate::model::problem::Outcome;
use crate::model::reason::Reason;
use crate::model::time::{Span, Timestamp};
use crate::store::{Db, Stored};

/// How long a poll that starts the call waits to give its result too.
const PROMPT: Duration = Duration::from_secs(1);
/// For how long approvers are shown that the agent is there, and how near its end a poll renews that.
const PRESENCE: Span = Span::seconds(15);
const RENEWAL: Span = Span::seconds(5);

/// What does not change when changed facts put another call in the place of a task's first.
struct Origin {
    id: CallId,
    created_at: Timestamp,
}

impl Broker {
    pub(super) async fn begin_task(
        &self,
        caller: &DelegationId,
        id: &CallId,
    ) -> Outcome<Option<Task>> {
        let Some((origin, call)) = find(&mut self.store().read().await?, caller, id).await? else {
            return Ok(None);
        };
        self.show_polling(&call).await?;
        self.describe(origin, &call, working(&call)).await.map(Some)
    }

    pub(super) async fn tend_task(
        self: &Arc<Self>,
        caller: &DelegationId,
        id: &CallId,
        ask: TaskRequest,
    ) -> Outcome<Option<Task>> {
        let Some((origin, mut call)) = find(&mut self.store().read().await?, caller, id).await?
        else {
            return Ok(None);
        };
        let status = match ask {
            TaskRequest::Update => working(&call),
            TaskRequest::Cancel => {
                self.cancel_task(caller, id).await?;
                working(&call)
            }
            TaskRequest::Poll { traceparent } => {
                if self.may_run(&call).await?
                    && let Some(running) = self.run_stored(&call, traceparent)
                {
                    let _ = tokio::time::timeout(PROMPT, running).await;
                    let found = find(&mut self.store().read().await?, caller, id).await?;
                    call = found.map_or(call, |(_, current)| current);
                }
                self.status_of(&call).await?
            }
        };
        self.describe(origin, &call, status).await.map(Some)
    }

    async fn describe(&self, origin: Origin, call: &Call, status: TaskStatus) -> Outcome<Task> {
        let snapshot = self.registry.snapshot().await?;
        let delegation = self.registry.delegation_in(&snapshot, &call.request.delegation).await?;
        let signed_at = call.hold.as_ref().and_then(|hold| Some(hold.approvals.last()?.at));
        let changed_at = call.finished_at.or(call.dispatched_at).or(signed_at);
        Ok(Task {
            id: origin.id,
            status,
            created_at: origin.created_at,
            updated_at: changed_at.unwrap_or(call.created_at),
            expires_at: delegation.terms.expires_at,
        })
    }

    /// Whether it is worth asking the gates, which decide.
    async fn may_run(&self, call: &Call) -> Stored<bool> {
        let now = self.registry.now();
        Ok(match call.state {
            _ if self.stopping.is_cancelled() => false,
            CallState::Approved => true,
            CallState::Held => {
                let mut db = self.store().read().await?;
                let grants = db.live_grants_of(&call.request.delegation, now).await?;
                grants.iter().any(|grant| grant.has_room_for(&call.request, now))
            }
            _ => false,
        })
    }

    async fn status_of(&self, call: &Call) -> Outcome<TaskStatus> {
        Ok(if call.state.is_open() || call.is_in_flight() {
            self.show_polling(call).await?;
            working(call)
        } else if call.dispatched_at.is_some() {
            TaskStatus::Completed(self.hand_over(call).await?)
        } else if call.reason == Some(Reason::TaskCancelled) {
            TaskStatus::Cancelled
        } else {
            TaskStatus::Completed(reply::ended(call))
        })
    }

    async fn show_polling(&self, call: &Call) -> Stored<()> {
        let now = self.registry.now();
        if call.state == CallState::Held && !call.is_awaited(now + RENEWAL) {
            self.set_waiting(&call.id, now + PRESENCE).await?;
        }
        Ok(())
    }

    /// The result of a call that was sent, for an agent that could still make that call.
    async fn hand_over(&self, call: &Call) -> Outcome<Value> {
        let (registry, request) = (&self.registry, &call.request);
        let snapshot = registry.snapshot().await?;
        let delegation = registry.delegation_in(&snapshot, &request.delegation).await?;
        let Some(served) = request.version.and_then(|digest| snapshot.version(digest)) else {
            return Ok(reply::withheld(&call.id, &standing::unevaluable("its version is unknown")));
        };
        let (environment, now) = (registry.environment(), registry.now());
        if let Err(why) = standing::check(&snapshot, &delegation, served, environment, now) {
            return Ok(reply::withheld(&call.id, &why));
        }
        let result = self.store().read().await?.payload(&call.id, Part::Result).await?;
        // From now on the identical call is a new one, or a replay, and does not collect this.
        if !call.delivered && !call.is_in_doubt() {
            let mut tx = self.store().begin().await?;
            if let Some(current) = tx.call(&call.id).await?.filter(|it| !it.delivered) {
                let event = Event::CallRepeated { delegation: request.delegation.clone() };
                tx.record(Actor::Agent(request.agent.clone()), &call.id, event);
                tx.put_call(&Call { delivered: true, ..current });
                tx.commit().await?;
            }
        }
        Ok(reply::outcome(call, result.map(|salted| salted.value), served, Telling::First))
    }

    /// Withdraws a call that has not been sent. One that has runs on, so that its outcome is known.
    async fn cancel_task(&self, caller: &DelegationId, id: &CallId) -> Stored<()> {
        let mut tx = self.store().begin().await?;
        let found = find(&mut tx, caller, id).await?;
        let Some((_, mut call)) = found.filter(|(_, call)| call.state.is_open()) else {
            return Ok(());
        };
        let why = Reason::TaskCancelled.because("The agent cancelled it.");
        tx.end_call(Actor::Agent(call.request.agent.clone()), &mut call, CallState::Withdrawn, why);
        tx.commit().await
    }
}

/// The call that the caller's task now stands for.
async fn find(db: &mut Db, caller: &DelegationId, id: &CallId) -> Stored<Option<(Origin, Call)>> {
    let own = |call: &Call| call.request.delegation == *caller;
    let Some(mut call) = db.call(id).await?.filter(|call| own(call) && call.hold.is_some()) else {
        return Ok(None);
    };
    let origin = Origin { id: id.clone(), created_at: call.created_at };
    let age = |call: &Call| (call.created_at, call.id.clone());
    while let Some(repeat) = call.repeat.filter(|_| was_asked_again(&call)) {
        let twins = db.calls_with_key(repeat.key).await?;
        let later = twins.into_iter().filter(|twin| own(twin) && age(twin) > age(&call));
        match later.min_by_key(age) {
            Some(next) => call = next,
            None => break,
        }
    }
    Ok(Some((origin, call)))
}

fn was_asked_again(call: &Call) -> bool {
    call.state == CallState::Voided && call.reason == Some(Reason::FactsChanged)
}

fn working(call: &Call) -> TaskStatus {
    let (id, owner) = (&call.id, call.owner.as_ref().map_or("its owners", |it| it.as_str()));
    TaskStatus::Working(match call.state {
        CallState::Held => {
            format!("Waiting for people in {owner} to decide {id}; nothing has run.")
        }
        CallState::Approved => format!("{id} is approved, and runs as soon as it can."),
        _ => format!("Waiting for the result of {id}."),
    })
}
