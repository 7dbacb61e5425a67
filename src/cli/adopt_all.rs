//! Adopting every provider, on one table and one confirmation.

use std::time::Duration;

use serde::Serialize;

use super::adopt::{rows, summarize};
use super::confirm::{Reviewed, at_terminal};
use super::layout::Summary;
use crate::api::{Adopt, Adoption, Omission, ProviderState, ProviderSummary};
use crate::client::{self, Client};
use crate::model::digest::{Digest, Domain};
use crate::model::ids::ProviderName;

/// Each provider's `start_timeout` ends its start sooner.
const LONGEST_START: Duration = Duration::from_secs(600);

#[derive(Serialize)]
pub struct AllProviders {
    /// Of the list of the providers' digests.
    digest: Digest,
    providers: Vec<Adoption>,
    not_up: Vec<ProviderSummary>,
}

/// Has the server read its providers again, and waits until none is starting.
pub async fn settled_providers(client: &Client) -> client::Result<Vec<ProviderSummary>> {
    let began = std::time::Instant::now();
    loop {
        let all = client.refresh_providers().await?.items;
        if all.iter().all(|it| it.state != ProviderState::Starting)
            || began.elapsed() > LONGEST_START
        {
            return Ok(all);
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

fn selection(provider: &ProviderName) -> Adopt {
    Adopt {
        provider: provider.clone(),
        tools: vec![],
        template: None,
        renew: false,
        with_others: true,
    }
}

impl AllProviders {
    pub async fn plan(client: &Client) -> anyhow::Result<Self> {
        let (up, not_up): (Vec<_>, _) = settled_providers(client)
            .await?
            .into_iter()
            .partition(|it| it.state == ProviderState::Up);
        let mut providers = vec![];
        for provider in up.iter().filter(|it| it.tools + it.others > 0) {
            providers.push(client.plan_adoption(&selection(&provider.id)).await?);
        }
        let digests: Vec<_> = providers.iter().map(|it| it.digest).collect();
        Ok(Self { digest: Digest::of(Domain::Batch, &digests), providers, not_up })
    }

    /// Asks once, and then signs for each provider. `also` is what else the answer agrees to.
    pub async fn admit(
        &mut self,
        client: &Client,
        seen: &Reviewed,
        also: &str,
    ) -> anyhow::Result<()> {
        let count: usize = self.providers.iter().map(|it| it.capabilities.len()).sum();
        if count > 0 {
            seen.confirm(self.digest, self.table(), &format!("Sign for these {count}{also}?"))?;
        } else if seen.digest.is_some() || at_terminal() && !also.is_empty() && self.has_any() {
            seen.confirm(
                self.digest,
                self.outcome(),
                &format!("Keep those that are admitted{also}?"),
            )?;
        }
        for plan in self.providers.iter_mut().filter(|it| !it.capabilities.is_empty()) {
            *plan = client.adopt(&selection(&plan.id), plan.digest).await?;
        }
        Ok(())
    }

    /// Whether anything is admitted, now or from before.
    pub fn has_any(&self) -> bool {
        let was_done =
            |plan: &Adoption| plan.left_out.iter().any(|it| it.cause == Omission::Admitted);
        self.providers.iter().any(|plan| !plan.capabilities.is_empty() || was_done(plan))
    }

    pub fn table(&self) -> String {
        let all: Vec<_> = self.providers.iter().flat_map(|it| &it.capabilities).collect();
        format!(
            "{}\n{}\nCheck that each read only reads. Digest: {}",
            rows(&all),
            self.summary("can be admitted"),
            self.digest
        )
    }

    pub fn outcome(&self) -> String {
        self.summary("admitted")
    }

    fn summary(&self, done: &str) -> String {
        let planned = self.providers.iter().map(|plan| {
            let mut card =
                Summary::new(format!("{}: {} {done}.", plan.id, plan.capabilities.len()));
            summarize(&mut card, plan);
            card.to_string().trim_end().to_owned()
        });
        let missing = self
            .not_up
            .iter()
            .map(|it| format!("{} is left out ({}): {}", it.id, it.state, it.detail));
        planned.chain(missing).collect::<Vec<_>>().join("\n")
    }
}
