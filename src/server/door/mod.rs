//! The MCP door: it turns an agent's requests into intents, and the broker's verdicts into replies.

mod entrance;
mod reply;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};
use tokio::sync::watch;

pub use self::entrance::Entrance;
use super::services::Services;
use crate::authority::ActiveVersion;
use crate::gates::authorize::eligibility;
use crate::gates::intent::{Intent, Origin};
use crate::gates::verdict::Verdict;
use crate::identity::sso::AgentRefusal;
use crate::ledger::{Actor, Event};
use crate::mcp::endpoint::{
    AgentCall, CallRejection, CallReply, Deferral, Gateway, Patience, Refusal, Task, TaskRequest,
};
use crate::model::call::{Call, CallStatus, Part};
use crate::model::capability::Capability;
use crate::model::digest::{Digest, Domain};
use crate::model::ids::{CallId, DelegationId};
use crate::model::offering::{Offering, RESOURCE_PREFIX, folded_uri};
use crate::model::problem::Problem;
use crate::model::secret::Secret;
use crate::model::time::{Span, Timestamp};
use crate::store::Stored;

/// The most that a client can ask for, in place of `hold_for`.
const LONGEST_WAIT: Span = Span::minutes(10);

pub struct McpDoor {
    services: Arc<Services>,
    hold_for: Span,
    /// The refused tokens that the ledger has not counted yet.
    refused_tokens: AtomicU64,
    tool_changes: watch::Sender<u64>,
}

impl McpDoor {
    pub fn new(services: Arc<Services>, hold_for: Span) -> Self {
        Self {
            services,
            hold_for,
            refused_tokens: AtomicU64::new(0),
            tool_changes: watch::Sender::new(0),
        }
    }

    pub fn announce_tool_change(&self) {
        self.tool_changes.send_modify(|count| *count += 1);
    }

    pub async fn record_refused_tokens(&self) -> Stored<()> {
        let count = self.refused_tokens.load(Ordering::Relaxed);
        if count > 0 {
            let mut tx = self.services.store.begin().await?;
            tx.record(Actor::Sayso, "tokens", Event::TokensRefused { count });
            tx.commit().await?;
            self.refused_tokens.fetch_sub(count, Ordering::Relaxed);
        }
        Ok(())
    }

    async fn submit(
        &self,
        caller: DelegationId,
        call: AgentCall,
        patience: Patience,
    ) -> Result<CallReply, CallRejection> {
        let Patience { deferral, resumes, wait } = patience;
        let mut origin = Origin::Agent;
        if let Some(id) = resumes {
            match Box::pin(self.call_in_round(&caller, &call, &id)).await {
                // An open call is joined as by any repeat. One that ended between two rounds must
                // give its outcome, where a repeat might ask people anew.
                Ok(Some(held)) if held.is_open() => {}
                Ok(Some(_)) => origin = Origin::Return(id),
                Ok(None) => return Err(CallRejection::ForeignState),
                Err(error) => {
                    return Ok(CallReply::Result(reply::render(Verdict::lost_track(
                        &id,
                        &error.into(),
                    ))));
                }
            }
        }
        let patience = match wait.filter(|_| self.hold_for > Span::ZERO) {
            _ if deferral == Deferral::Task => Span::ZERO,
            Some(wait) => wait.min(LONGEST_WAIT),
            None => self.hold_for,
        };
        let intent = Intent { delegation: caller.clone(), call, patience, origin };
        let verdict = self.services.broker.submit(intent).await;
        // Rounds that do not wait, or that a stopping server would refuse, are of no use.
        let waits = self.hold_for > Span::ZERO && !self.services.stopping.is_cancelled();
        match (&verdict, deferral) {
            (Verdict::UnknownTool { .. }, _) => return Err(CallRejection::UnknownTool),
            (Verdict::Held(held), Deferral::AnotherRound) if waits => {
                return Ok(CallReply::AnotherRound(held.id.clone()));
            }
            (Verdict::Held(held), Deferral::Task) => {
                if let Ok(Some(task)) =
                    Box::pin(self.services.call_tasks.begin(&caller, &held.id)).await
                {
                    return Ok(CallReply::Task(reply::render_task(task)));
                }
            }
            _ => {}
        }
        Ok(CallReply::Result(reply::render(verdict)))
    }

    /// The held call that `id` names, if the request is another round of it.
    async fn call_in_round(
        &self,
        caller: &DelegationId,
        request: &AgentCall,
        id: &CallId,
    ) -> Stored<Option<Call>> {
        let mut db = self.services.store.read().await?;
        let is_ours = |call: &Call| {
            call.hold.is_some()
                && call.request.delegation == *caller
                && call.request.tool.raw() == request.name
        };
        let Some(call) = db.call(id).await?.filter(is_ours) else { return Ok(None) };
        let digest = |arguments| Digest::of_json(Domain::Arguments, arguments);
        let sent = digest(&request.arguments);
        if call.repeat.is_some_and(|repeat| repeat.arguments == sent) {
            return Ok(Some(call));
        }
        // Its repeats are known by canonical ids, which the agent may have spelt otherwise.
        let stored = db.payload(id, Part::Arguments).await?;
        Ok(stored.as_ref().is_some_and(|it| digest(&it.value) == sent).then_some(call))
    }
}

impl Gateway for McpDoor {
    type Caller = DelegationId;

    /// A dead token passes here, so that the denial of its calls is on record against it.
    async fn authenticate(&self, bearer: Option<&str>) -> Result<DelegationId, Refusal> {
        let Some(token) = bearer.map(|token| Secret::new(token.to_owned())) else {
            return Err(Refusal::Unauthorized(
                "send a delegation's token as a bearer token".into(),
            ));
        };
        self.services.authority.delegation_of(&token).await.map_err(|refusal| match refusal {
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
        let Services { store, instance, authority, .. } = &*self.services;
        let now = store.now();
        let snapshot = authority.snapshot().await.map_err(unavailable)?;
        let delegation = authority.delegation_in(&snapshot, caller).await.map_err(unavailable)?;
        delegation.check_alive(now).map_err(|it| Refusal::Unauthorized(it.message.to_string()))?;
        let is_usable = |version: &&Arc<ActiveVersion>| {
            eligibility::check(&snapshot.stops, &delegation, version, &instance.environment, now)
                .is_ok()
        };
        Ok(snapshot.live().filter(is_usable).map(|version| version.definition().clone()).collect())
    }

    async fn definition(&self, caller: &DelegationId, name: &str) -> Option<Arc<Value>> {
        let snapshot = self.services.authority.snapshot().await.ok()?;
        let delegation = self.services.authority.delegation_in(&snapshot, caller).await.ok()?;
        let version = snapshot.named(name).filter(|it| delegation.terms.covers(&it.capability))?;
        Some(version.definition().clone())
    }

    async fn expiry(&self, caller: &DelegationId) -> Option<Timestamp> {
        let snapshot = self.services.authority.snapshot().await.ok()?;
        Some(self.services.authority.delegation_in(&snapshot, caller).await.ok()?.terms.expires_at)
    }

    /// A resource's own capability comes before any template, even while it is suspended.
    async fn resource_at(&self, caller: &DelegationId, uri: &str) -> String {
        let Services { instance, authority, .. } = &*self.services;
        let own = format!("{RESOURCE_PREFIX}{uri}");
        let template = async {
            let snapshot = authority.snapshot().await.ok().filter(|it| it.named(&own).is_none())?;
            let delegation = authority.delegation_in(&snapshot, caller).await.ok()?;
            let arguments = json!({"uri": uri});
            let folded = folded_uri(&own);
            let mut spellings = snapshot.versions().filter(|it| {
                Offering::of(&it.pin.definition) == Offering::Resource
                    && folded_uri(it.name.raw()) == folded
            });
            let is_open = |it: &Capability| it.state.is_serving() && delegation.terms.covers(it);
            let is_barred = |it: &&Capability| {
                snapshot.named(it.name.raw()).is_none_or(|it| !is_open(&it.capability))
            };
            if let Some(barred) = spellings.find(is_barred) {
                return Some(barred.name.raw().to_owned());
            }
            let fitting = snapshot.live().filter(|it| {
                Offering::of(it.definition()) == Offering::Template
                    && it
                        .compiled()
                        .is_ok_and(|it| it.schema.check(&arguments, &instance.limits).is_ok())
            });
            // The one with the most fixed text is the most specific.
            let fixed = |name: &str| name.split(['{', '}']).step_by(2).map(str::len).sum::<usize>();
            fitting.map(|it| it.capability.name.raw()).max_by_key(|it| fixed(it)).map(str::to_owned)
        };
        template.await.unwrap_or(own)
    }

    async fn call_tool(
        self: Arc<Self>,
        caller: DelegationId,
        call: AgentCall,
        patience: Patience,
    ) -> Result<CallReply, CallRejection> {
        self.services.tasks.track_future(self.submit(caller, call, patience)).await
    }

    async fn task(
        self: Arc<Self>,
        caller: DelegationId,
        id: CallId,
        request: TaskRequest,
    ) -> Result<Option<Task>, Refusal> {
        // The work is spawned, so that a disconnect does not abandon a transaction.
        let services = self.services.clone();
        let handled = self.services.tasks.spawn(async move {
            let tasks = &services.call_tasks;
            match request {
                TaskRequest::Update => tasks.peek(&caller, &id).await,
                TaskRequest::Cancel => tasks.cancel(&caller, &id).await,
                TaskRequest::Poll { traceparent } => tasks.poll(&caller, &id, traceparent).await,
            }
        });
        let failed = |_| Refusal::Unavailable("Sayso failed while handling the task".into());
        Ok(handled.await.map_err(failed)?.map_err(unavailable)?.map(reply::render_task))
    }

    fn tool_changes(&self) -> watch::Receiver<u64> {
        self.tool_changes.subscribe()
    }
}

fn unavailable(problem: Problem) -> Refusal {
    tracing::error!(%problem, "an agent was refused");
    Refusal::Unavailable("Sayso's store is unavailable, so nothing can be authorized".into())
}
