//! A sample shop, and what can be shown with it.

pub mod agent;
pub(crate) mod matrix;
pub mod samples;
mod script;
pub mod shop;
pub mod stage;

use std::path::Path;
use std::sync::Arc;

use script::Script;
use shop::Shop;
use stage::{FOUNDER, Stage, enrol, support_delegation, temporary_home};
use tokio_util::task::AbortOnDropHandle;

use self::shop::Habit;
use crate::client::Client;
use crate::model::time::SystemClock;
use crate::model::user::Role;

const COLLEAGUE: &str = "ben";

/// A server, the shop and a busy agent. All of it goes through the public interfaces.
pub struct Demo {
    stage: Arc<Stage>,
    colleague: Client,
    script: AbortOnDropHandle<()>,
}

impl Demo {
    /// Returns once there are refunds to decide. Its home is made at `place`, which must not exist.
    pub async fn start(place: Option<&Path>) -> anyhow::Result<Self> {
        let home = temporary_home(place)?;
        let shop = Shop::start_with(&[Habit::Payouts]).await?;
        let stage =
            Stage::start_in(home, shop, "environment = \"demo\"", Arc::new(SystemClock)).await?;
        let roles = [Role::Approver, Role::Reviewer, Role::Operator, Role::Auditor];
        let colleague = enrol(&stage.founder, COLLEAGUE, &roles).await?;
        stage.founder.apply_policy(&samples::policy()).await?;
        for contract in
            [samples::read(), samples::capped_refund(), samples::note(), samples::address()]
        {
            stage.admit(&contract).await?;
        }
        for contract in samples::payouts() {
            stage.admit(&contract).await?;
        }
        let candidate = colleague.propose(&samples::cancel()).await?;
        colleague.qualify(&candidate.capability.id).await?;

        let (_, agent) = stage.delegate(&support_delegation("support-bot", "acme")?).await?;
        let stage = Arc::new(stage);
        let script = Script::open(Arc::clone(&stage), agent, &colleague).await?;
        let script = AbortOnDropHandle::new(tokio::spawn(script.carry_on()));
        Ok(Self { stage, colleague, script })
    }

    /// The two people, each by name.
    pub fn logins(&self) -> Vec<(String, Client)> {
        vec![
            (FOUNDER.to_owned(), self.stage.founder.clone()),
            (COLLEAGUE.to_owned(), self.colleague.clone()),
        ]
    }

    pub fn home(&self) -> &Path {
        self.stage.home()
    }

    pub fn shop(&self) -> &Shop {
        &self.stage.shop
    }

    /// Stops everything and removes the home.
    pub async fn stop(self) {
        self.script.abort();
        let _ = self.script.await;
        if let Some(stage) = Arc::into_inner(self.stage) {
            stage.stop().await;
        }
    }
}
