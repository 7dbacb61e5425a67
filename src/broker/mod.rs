//! The path of a call: authorize it, hold it for a person if need be, execute it once, and verify
//! its effect.

mod approvals;
mod attempt;
mod authorize;
mod decisions;
mod doubts;
mod dry_run;
mod execute;
mod gateway;
mod hold;
mod meters;
mod observe;
mod quotas;
mod recovery;
mod refusals;
mod repeats;
mod reply;
mod standing;
mod tasks;
mod turns;
mod upkeep;
mod verify;
mod weigh;

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::attempt::{Ask, Detour};
use self::meters::Meters;
use crate::mcp::endpoint::UnknownTool;
use crate::model::ids::CallId;
use crate::model::reason::Reason;
use crate::model::retention::Retention;
use crate::model::sync::lock;
use crate::model::time::Span;
use crate::registry::Registry;
use crate::store::Store;

/// How often one call may start over because authority changed under it.
const MOST_RESTARTS: usize = 100;
/// How long a stop waits for calls that have been sent.
const DRAIN: Duration = Duration::from_secs(60);

pub struct Broker {
    registry: Arc<Registry>,
    hold_for: Span,
    retention: Retention,
    quotas: quotas::Quotas,
    turns: turns::Queues,
    /// Calls that this process is seeing through, which recovery must leave alone.
    running: Presence,
    /// Held calls that an agent is on the line for.
    awaited: Presence,
    /// Approved calls that this process is trying to run with no agent there.
    unattended: Presence,
    refused_tokens: AtomicU64,
    meters: Meters,
    tool_changes: watch::Sender<u64>,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Broker {
    pub async fn start(
        registry: Arc<Registry>,
        hold_for: Span,
        retention: Retention,
    ) -> anyhow::Result<Arc<Self>> {
        let broker = Arc::new(Self {
            retention,
            quotas: quotas::Quotas::new(registry.limits()),
            registry,
            hold_for,
            turns: Default::default(),
            running: Presence::default(),
            awaited: Presence::default(),
            unattended: Presence::default(),
            refused_tokens: AtomicU64::new(0),
            meters: Meters::default(),
            tool_changes: watch::Sender::new(0),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        });
        if !broker.store().is_shared() {
            broker.recover_from_restart().await?;
        }
        broker.tasks.spawn(broker.clone().keep_house());
        broker.tasks.spawn(broker.clone().announce_tool_changes());
        broker.tasks.spawn(broker.clone().erase_old_payloads());
        Ok(broker)
    }

    /// Answers those who wait for a person, and lets calls that have been sent finish.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        let _ = tokio::time::timeout(DRAIN, self.tasks.wait()).await;
    }

    pub fn meters(&self) -> &Meters {
        &self.meters
    }

    pub fn calls_running(&self) -> usize {
        lock(&self.running.0).len()
    }

    fn store(&self) -> &Store {
        self.registry.store()
    }

    async fn answer(self: &Arc<Self>, mut ask: Ask) -> Result<Value, UnknownTool> {
        let answer = self.see_through(&mut ask).await;
        self.meters.answered(&ask, &answer);
        answer
    }

    /// Every wait is followed by all of the gates again.
    async fn see_through(self: &Arc<Self>, ask: &mut Ask) -> Result<Value, UnknownTool> {
        for _ in 0..MOST_RESTARTS {
            let began = Instant::now();
            let verdict = self.authorize(ask).await;
            self.meters.gate_seconds.observe(began.elapsed().as_secs_f64());
            match verdict {
                Ok(authorized) => return Ok(self.execute(authorized, &ask.call).await),
                Err(Detour::Answer(reply)) => return Ok(reply),
                Err(Detour::NoSuchTool) => return Err(UnknownTool),
                Err(Detour::Deny(denial)) => return Ok(reply::refusal(&ask.id, &denial)),
                Err(Detour::Again) => {}
                Err(Detour::Outdated(epoch)) => {
                    let mut head = self.store().watch_head();
                    let known = head.wait_for(|head| head.epoch >= epoch);
                    let _ = tokio::time::timeout(Duration::from_secs(1), known).await;
                }
                Err(Detour::Wait(call)) => {
                    if let Some(reply) = Box::pin(self.wait(ask, call)).await {
                        return Ok(reply);
                    }
                }
            }
        }
        let denial = Reason::ResourceBusy.because("Authority kept changing during the call.");
        Ok(reply::refusal(&ask.id, &denial))
    }
}

/// Counts the tasks of this process that are busy with each call.
#[derive(Clone, Default)]
struct Presence(Arc<Mutex<HashMap<CallId, usize>>>);

struct Present {
    among: Presence,
    call: CallId,
}

impl Presence {
    fn enter(&self, call: &CallId) -> Present {
        *lock(&self.0).entry(call.clone()).or_default() += 1;
        Present { among: self.clone(), call: call.clone() }
    }

    fn enter_alone(&self, call: &CallId) -> Option<Present> {
        let present = self.enter(call);
        // Apart, since dropping `present` takes the same lock.
        let alone = lock(&self.0).get(call) == Some(&1);
        alone.then_some(present)
    }

    fn contains(&self, call: &CallId) -> bool {
        lock(&self.0).contains_key(call)
    }
}

impl Drop for Present {
    fn drop(&mut self) {
        let mut counts = lock(&self.among.0);
        match counts.get_mut(&self.call) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(counts.remove(&self.call)),
        }
    }
}
