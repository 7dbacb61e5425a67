//! The path of a call: authorize it, wait for a person if need be, execute it once, and verify it.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::hold::WaitingRoom;
use super::offers::with_offer;
use crate::gates::authorize::{Authorized, Authorizer, Interruption};
use crate::gates::execute::{Executed, Executor};
use crate::gates::intent::{Intent, Origin, Submission};
use crate::gates::meters::Meters;
use crate::gates::presence::Presence;
use crate::gates::verdict::Verdict;
use crate::gates::verify::EffectVerifier;
use crate::mcp::endpoint::AgentCall;
use crate::model::call::{Call, CallState, CallStatus, Part};
use crate::model::reason::Reason;
use crate::model::time::Span;
use crate::store::Store;

/// How often one call may start over because authority changed under it.
const MOST_PASSES: usize = 100;
/// How long a pass waits to learn of an epoch that another replica has raised.
const EPOCH_LAG: Duration = Duration::from_secs(1);

pub struct Broker {
    pub store: Arc<Store>,
    pub authorizer: Arc<Authorizer>,
    pub executor: Executor,
    pub verifier: Arc<EffectVerifier>,
    pub waiting_room: WaitingRoom,
    pub meters: Arc<Meters>,
    /// The open calls that this process is trying to run with no agent there.
    pub unattended: Presence,
    pub tasks: TaskTracker,
}

impl Broker {
    /// Must be run to its end, whatever becomes of the agent.
    pub async fn submit(&self, intent: Intent) -> Verdict {
        let mut submission = Submission::new(intent, self.store.now());
        let verdict = self.pass_gates(&mut submission).await;
        let verdict = with_offer(&self.store, &submission.intent.delegation, verdict).await;
        self.meters.count_verdict(&submission.intent, &verdict);
        verdict
    }

    /// Every wait is followed by all of the checks again.
    async fn pass_gates(&self, submission: &mut Submission) -> Verdict {
        for _ in 0..MOST_PASSES {
            let began = Instant::now();
            let passed = self.authorizer.authorize(submission).await;
            self.meters.gate_seconds.observe(began.elapsed().as_secs_f64());
            match passed {
                Ok(authorized) => return self.carry_out(authorized, &submission.intent.call).await,
                Err(Interruption::Verdict(verdict)) => return verdict,
                Err(Interruption::Denied(denial)) => {
                    return Verdict::denied(&submission.id, &denial);
                }
                Err(Interruption::StartOver) => {}
                Err(Interruption::Outdated(epoch)) => {
                    let mut head = self.store.watch_head();
                    let _ = timeout(EPOCH_LAG, head.wait_for(|head| head.epoch >= epoch)).await;
                }
                Err(Interruption::Wait(call)) => {
                    if let Some(verdict) = Box::pin(self.waiting_room.wait(submission, call)).await
                    {
                        return verdict;
                    }
                }
            }
        }
        let denial = Reason::ResourceBusy
            .because("Permissions kept changing while the call was being checked.");
        Verdict::denied(&submission.id, &denial)
    }

    async fn carry_out(&self, authorized: Authorized, agent: &AgentCall) -> Verdict {
        match self.executor.execute(authorized, agent).await {
            Executed::Read(verdict) => verdict,
            Executed::Write { sent, lease, running: _until_verified } => {
                Box::pin(self.verifier.verify(sent, lease, &agent.gone)).await
            }
        }
    }

    /// Runs an approved call whose contract says not to wait for the agent.
    pub fn run_on_approval(self: &Arc<Self>, call: &Call) {
        if call.state() == CallState::Approved
            && call.hold().is_some_and(|hold| hold.run_on_approval)
        {
            self.run_from_record(call, None);
        }
    }

    /// Takes an open call through the gates with no agent there, unless that is being done already.
    pub fn run_from_record(
        self: &Arc<Self>,
        call: &Call,
        traceparent: Option<String>,
    ) -> Option<JoinHandle<()>> {
        let origin = Origin::Record { call: call.id.clone(), repeat: call.repeat? };
        let guard = self.unattended.enter_alone(&call.id)?;
        let broker = self.clone();
        let Call { id, request, .. } = call.clone();
        Some(self.tasks.spawn(async move {
            let _until_done = guard;
            let stored = async { broker.store.read().await?.payload(&id, Part::Arguments).await };
            let Ok(Some(arguments)) = stored.await else { return };
            let call = AgentCall {
                name: request.tool.raw().to_owned(),
                arguments: arguments.value,
                idempotency_key: None,
                traceparent,
                progress: None,
                room: None,
                gone: CancellationToken::new(),
                cancelled: CancellationToken::new(),
            };
            call.gone.cancel();
            broker
                .submit(Intent {
                    delegation: request.delegation,
                    call,
                    patience: Span::ZERO,
                    origin,
                })
                .await;
        }))
    }
}
