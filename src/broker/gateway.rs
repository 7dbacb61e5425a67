//! The broker as the MCP endpoint sees it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::Value;
use tokio::sync::watch;
use tokio::time::Instant;

use super::attempt::Ask;
use super::{Broker, reply, standing};
use crate::mcp::endpoint::{
    AgentCall, CallReply, Deferral, Gateway, Patience, Refusal, Rejection, Task, TaskRequest,
    UnknownTool,
};
use crate::model::call::{Call, Part};
use crate::model::digest::{Digest, Domain};
use crate::model::ids::{CallId, DelegationId};
use crate::model::problem::Problem;
use crate::model::secret::Secret;
use crate::model::time::Span;
use crate::registry::ActiveVersion;
use crate::registry::sso::AgentRefusal;
use crate::store::Stored;

fn unavailable(problem: Problem) -> Refusal {
    tracing::error!(%problem, "an agent was refused");
    Refusal::Unavailable("Sayso's store is unavailable, so nothing can be authorized".into())
}

impl Gateway for Broker {
    type Caller = DelegationId;

    /// A dead token passes here, so that the denial of its calls is on record against it.
    async fn authenticate(&self, bearer: Option<&str>) -> Result<DelegationId, Refusal> {
        let Some(token) = bearer.map(|token| Secret::new(token.to_owned())) else {
            return Err(Refusal::Unauthorized(
                "send a delegation's token as a bearer token".into(),
            ));
        };
        self.registry.delegation_of(&token).await.map_err(|refusal| match refusal {
            AgentRefusal::Invalid(cause) => {
                self.refused_tokens.fetch_add(1, Ordering::Relaxed);
                Refusal::Unauthorized(cause)
            }
            AgentRefusal::InsufficientScope(cause) => Refusal::InsufficientScope(cause),
            AgentRefusal::Unchecked => Refusal::Unavailable(
                "the identity provider cannot be reached, so the token cannot be checked".into(),
            ),
            AgentRefusal::Store(problem) => unavailable(problem),
        })
    }

    fn caller_id(caller: &DelegationId) -> &str {
        caller.as_str()
    }

    async fn list_tools(&self, caller: &DelegationId) -> Result<Vec<Arc<Value>>, Refusal> {
        let (registry, now) = (&self.registry, self.registry.now());
        let snapshot = registry.snapshot().await.map_err(unavailable)?;
        let delegation = registry.delegation_in(&snapshot, caller).await.map_err(unavailable)?;
        delegation.check_alive(now).map_err(|it| Refusal::Unauthorized(it.message.to_string()))?;
        let usable = |served: &&Arc<ActiveVersion>| {
            standing::check(&snapshot, &delegation, served, registry.environment(), now).is_ok()
        };
        Ok(snapshot.live().filter(usable).map(|served| served.definition().clone()).collect())
    }

    async fn definition(&self, caller: &DelegationId, name: &str) -> Option<Arc<Value>> {
        let snapshot = self.registry.snapshot().await.ok()?;
        let delegation = self.registry.delegation_in(&snapshot, caller).await.ok()?;
        let served = snapshot.named(name).filter(|it| delegation.terms.covers(&it.capability))?;
        Some(served.definition().clone())
    }

    async fn call_tool(
        self: Arc<Self>,
        caller: DelegationId,
        call: AgentCall,
        patience: Patience,
    ) -> Result<CallReply, Rejection> {
        let ask = Ask::new(&self, caller, call);
        self.tasks.track_future(self.answer_or_defer(ask, patience)).await
    }

    async fn task(
        self: Arc<Self>,
        caller: DelegationId,
        id: CallId,
        ask: TaskRequest,
    ) -> Result<Option<Task>, Refusal> {
        // In a task of its own, so that a disconnect does not abandon a transaction.
        let broker = self.clone();
        let tended = self.tasks.spawn(async move { broker.tend_task(&caller, &id, ask).await });
        let failed = |_| Refusal::Unavailable("Sayso failed while handling the task".into());
        tended.await.map_err(failed)?.map_err(unavailable)
    }

    fn tool_changes(&self) -> watch::Receiver<u64> {
        self.tool_changes.subscribe()
    }
}

impl Broker {
    async fn answer_or_defer(
        self: &Arc<Self>,
        mut ask: Ask,
        Patience { deferral, resumes }: Patience,
    ) -> Result<CallReply, Rejection> {
        if let Some(id) = resumes {
            let call = match self.call_in_round(&ask, &id).await {
                Ok(call) => call.ok_or(Rejection::ForeignState)?,
                Err(error) => return Ok(CallReply::Result(reply::lost_track(&id, &error.into()))),
            };
            // An open call is joined as by any repeat. One that ended between two rounds must
            // give its outcome, where a repeat might ask people anew.
            if !call.state.is_open() {
                (ask.joined, ask.looks_back) = (Some(id), true);
            }
        }
        if deferral == Deferral::Task {
            ask.deadline = Instant::now();
        }
        let caller = ask.delegation.clone();
        let result = self.answer(ask).await.map_err(|UnknownTool| Rejection::UnknownTool)?;
        // Rounds that do not wait, or that a stopping server would refuse, are of no use.
        let waits = self.hold_for > Span::ZERO && !self.stopping.is_cancelled();
        Ok(match (reply::held_call(&result), deferral) {
            (Some(id), Deferral::AnotherRound) if waits => CallReply::AnotherRound(id),
            (Some(id), Deferral::Task) => match Box::pin(self.begin_task(&caller, &id)).await {
                Ok(Some(task)) => CallReply::Task(task),
                _ => CallReply::Result(result),
            },
            _ => CallReply::Result(result),
        })
    }

    /// The held call that `id` names, if the request is another round of it.
    async fn call_in_round(&self, ask: &Ask, id: &CallId) -> Stored<Option<Call>> {
        let mut db = self.store().read().await?;
        let is_ours = |call: &Call| {
            call.hold.is_some()
                && call.request.delegation == ask.delegation
                && call.request.tool.raw() == ask.call.name
        };
        let Some(call) = db.call(id).await?.filter(is_ours) else { return Ok(None) };
        let digest = |arguments| Digest::of_json(Domain::Arguments, arguments);
        let sent = digest(&ask.call.arguments);
        if call.repeat.is_some_and(|repeat| repeat.arguments == sent) {
            return Ok(Some(call));
        }
        // Its repeats are known by canonical ids, which the agent may have spelt otherwise.
        let stored = db.payload(id, Part::Arguments).await?;
        Ok(stored.as_ref().is_some_and(|it| digest(&it.value) == sent).then_some(call))
    }
}
