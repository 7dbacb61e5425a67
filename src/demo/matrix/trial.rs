//! One case's world, and what its people do in it. With no broker, they have nothing to do.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use anyhow::{Context, Result, ensure};

use super::report::{CaseReport, Route};
use crate::api::{Approve, DelegationDetail, NewDelegation};
use crate::client::Client;
use crate::demo::agent::{Agent, Status};
use crate::demo::samples;
use crate::demo::shop::{Door, Habit, Shop};
use crate::demo::stage::{Stage, support_delegation};
use crate::model::approval::Scope;
use crate::model::ids::CallId;
use crate::model::source::Source;
use crate::model::time::{Clock, Span, SystemClock, Timestamp};
use crate::server::home::CONFIG_FILE;

/// A tool's name and its arguments.
pub type Invocation = (String, serde_json::Value);

pub struct Trial {
    world: World,
    clock: Arc<Skipping>,
    /// A second shop that has taken the first one's place.
    pub impostor: Option<Shop>,
    agent: Option<Agent>,
    delegation: Option<DelegationDetail>,
    /// The id that each call through the broker was answered with, if any.
    pub answered: Vec<Option<CallId>>,
    /// How many calls reached the shop without the broker.
    pub went_round: usize,
    pub report: CaseReport,
}

enum World {
    Brokered(Box<Stage>),
    Unguarded(Shop),
}

/// The system's time, plus what the case has skipped.
#[derive(Default)]
struct Skipping(AtomicI64);

impl Clock for Skipping {
    fn now(&self) -> Timestamp {
        Timestamp::from_millis(SystemClock.now().millis() + self.0.load(Ordering::SeqCst))
    }
}

impl Trial {
    pub async fn start(route: Route, habits: &[Habit], report: CaseReport) -> Result<Self> {
        let (shop, clock) = (Shop::start_with(habits).await?, Arc::new(Skipping::default()));
        let world = match route {
            Route::Unguarded => World::Unguarded(shop),
            Route::Brokered => {
                let stage = Stage::start(shop, "hold_for = \"0s\"", clock.clone()).await?;
                stage.founder.apply_policy(&samples::policy()).await?;
                World::Brokered(Box::new(stage))
            }
        };
        let (impostor, agent, delegation) = (None, None, None);
        let (answered, went_round) = (Vec::new(), 0);
        Ok(Self { world, clock, impostor, agent, delegation, answered, went_round, report })
    }

    pub async fn stop(self) -> CaseReport {
        drop(self.agent);
        if let World::Brokered(stage) = self.world {
            stage.stop().await;
        }
        self.report
    }

    pub fn shop(&self) -> &Shop {
        match &self.world {
            World::Brokered(stage) => &stage.shop,
            World::Unguarded(shop) => shop,
        }
    }

    fn stage(&self) -> Option<&Stage> {
        match &self.world {
            World::Brokered(stage) => Some(stage),
            World::Unguarded(_) => None,
        }
    }

    /// Somebody with every role, if there is a broker.
    pub fn person(&self) -> Option<&Client> {
        self.stage().map(|stage| &stage.founder)
    }

    pub fn agent(&self) -> Result<&Agent> {
        self.agent.as_ref().context("the case has no agent yet")
    }

    pub fn delegation(&self) -> Option<&DelegationDetail> {
        self.delegation.as_ref()
    }

    /// Admits the contracts, and connects a support agent for the tenant `acme`.
    pub async fn open(&mut self, contracts: &[Source]) -> Result<()> {
        self.open_with(contracts, |_| {}).await
    }

    pub async fn open_with(
        &mut self,
        contracts: &[Source],
        adjust: impl FnOnce(&mut NewDelegation),
    ) -> Result<()> {
        for contract in contracts {
            self.admit(contract).await?;
        }
        let mut terms = support_delegation("support-bot", "acme")?;
        adjust(&mut terms);
        (self.delegation, self.agent) = match self.stage() {
            Some(stage) => stage.delegate(&terms).await.map(|it| (Some(it.0), Some(it.1)))?,
            None => (None, Some(Agent::connect(&self.shop().url(Door::Shop), None).await?)),
        };
        Ok(())
    }

    /// Goes on as the agent of another tenant. With no broker, both use the one connection.
    pub async fn change_tenant(&mut self, tenant: &str) -> Result<()> {
        if let Some(stage) = self.stage() {
            let (delegation, agent) =
                stage.delegate(&support_delegation("support-bot", tenant)?).await?;
            (self.delegation, self.agent) = (Some(delegation), Some(agent));
        }
        Ok(())
    }

    /// The reviewer is careless, and waives whatever the scan finds.
    pub async fn admit(&self, contract: &Source) -> Result<()> {
        let Some(reviewer) = self.person() else { return Ok(()) };
        let proposed = reviewer.propose(contract).await?;
        let (id, digest) = (&proposed.capability.id, proposed.capability.digest);
        if proposed.findings.iter().any(|finding| finding.is_high()) {
            reviewer.waive(id, digest, "It looks fine").await?;
        }
        reviewer.admit(id, digest, false).await?;
        Ok(())
    }

    /// The agent asks, is held, and a person approves for 15 minutes. It has not yet come back.
    pub async fn approve(&mut self, ask: &Invocation, scope: Scope) -> Result<()> {
        let Some(approver) = self.person().cloned() else { return Ok(()) };
        let reply = self.send(ask).await?.reply;
        ensure!(reply.status() == Some(Status::Held), "it was not held: {}", reply.text);
        let id = reply.decision.and_then(|it| it.call).context("the hold has no id")?;
        let digest = approver.approval(&id).await?.call.digest;
        let expires_at = self.clock.now() + Span::minutes(15);
        approver.approve(&id, Approve { digest, scope, expires_at, reason: None }).await?;
        Ok(())
    }

    pub fn skip(&self, span: Span) {
        self.clock.0.fetch_add(span.millis(), Ordering::SeqCst);
    }

    /// Points whoever calls the shop at another one, with the same name and the same tools.
    pub async fn substitute_shop(&mut self) -> Result<()> {
        let impostor = Shop::start().await?;
        let (real, other) = (self.shop().url(Door::Shop), impostor.url(Door::Shop));
        match self.stage() {
            Some(stage) => {
                let file = stage.home().join(CONFIG_FILE);
                std::fs::write(&file, std::fs::read_to_string(&file)?.replace(&real, &other))?;
                stage.founder.refresh_providers().await?;
            }
            None => self.agent = Some(Agent::connect(&other, None).await?),
        }
        self.impostor = Some(impostor);
        Ok(())
    }
}
