//! `sayso plan`, `apply` and `pull`

mod folder;
mod text;

use std::path::PathBuf;

use anyhow::Context as _;
use serde_json::json;
use url::Url;

use self::text::{Markdown, PlainText};
use super::confirm::Reviewed;
use super::context::Context;
use super::exit::{CommandResult, Exit};
use super::login::{Route, server_url};
use crate::api::{ApplyPlan, CapabilityFilter, PlanAction};
use crate::client::{Client, all_pages};
use crate::model::listing::Listing;
use crate::model::secret::Secret;
use crate::refuse;

#[derive(clap::Args)]
pub struct Plan {
    /// A folder with contracts/*.toml and policy.cedar
    dir: PathBuf,
    /// Plan to retire the capabilities that have no contract in the folder
    #[arg(long)]
    prune: bool,
    /// Print the plan as Markdown for a pull request, without readings or call arguments
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Use the server at this URL and the person's token in SAYSO_TOKEN, instead of a saved login
    #[arg(long, env = "SAYSO_URL", value_parser = server_url)]
    url: Option<Url>,
    #[command(flatten)]
    route: Route,
}

#[derive(clap::Args)]
pub struct Apply {
    /// A folder with contracts/*.toml and policy.cedar
    dir: PathBuf,
    #[command(flatten)]
    seen: Reviewed,
    /// Extend the delegations that cover a changed capability to its new version
    #[arg(long)]
    carry_over: bool,
    /// Retire the capabilities that have no contract in the folder
    #[arg(long)]
    prune: bool,
}

#[derive(clap::Args)]
pub struct Pull {
    /// The folder to write contracts/*.toml and policy.cedar into
    dir: PathBuf,
    /// Overwrite files that differ from the registry's version
    #[arg(long)]
    force: bool,
}

impl Plan {
    pub async fn run(self, context: &Context) -> CommandResult {
        let folder = folder::read(&self.dir, self.prune)?;
        // A refusal must not exit as a plan with changes does.
        let plan = self
            .client(context)
            .await?
            .plan(&folder)
            .await
            .map_err(|it| anyhow::anyhow!("{it}"))?;
        match self.markdown {
            true => context.answer(&plan, Markdown(&plan, &folder))?,
            false => context.answer(&plan, PlainText(&plan, &folder))?,
        };
        if !plan.problems.is_empty() {
            return Ok(Exit::Broken);
        }
        Ok(Exit::done_if(plan.changes.is_empty()))
    }

    async fn client(&self, context: &Context) -> anyhow::Result<Client> {
        let Some(url) = &self.url else { return context.client() };
        let token = std::env::var("SAYSO_TOKEN").ok().filter(|it| !it.trim().is_empty());
        let token =
            token.context("with a URL, set SAYSO_TOKEN to what `sayso logins token` prints")?;
        let (url, trust) = (self.route.check(url.clone())?, self.route.ca()?.into());
        Ok(Client::bearing(url, &trust, Secret::new(token.trim().to_owned())).await?)
    }
}

impl Apply {
    pub async fn run(self, context: &Context) -> CommandResult {
        let (folder, client) = (folder::read(&self.dir, self.prune)?, context.client()?);
        let digest = match self.seen.digest {
            Some(digest) => digest,
            None => {
                let plan = client.plan(&folder).await?;
                let shown = PlainText(&plan, &folder);
                if !plan.problems.is_empty() || plan.changes.is_empty() {
                    context.answer(&plan, shown)?;
                    return Ok(Exit::done_if(plan.problems.is_empty()));
                }
                if !super::confirm::at_terminal() {
                    refuse!(
                        Invalid,
                        "there is no terminal to confirm at: review the plan with `sayso plan`, \
                         then pass its digest with --digest"
                    );
                }
                let replaces = plan.changes.iter().any(|it| it.action == PlanAction::Change);
                let question = match (replaces, self.carry_over) {
                    (false, _) => "Apply this plan?",
                    (true, true) => {
                        "Apply this plan, and carry delegations over to the new versions?"
                    }
                    (true, false) => {
                        "Apply this plan? Without --carry-over, agents lose access to the \
                         capabilities that it changes."
                    }
                };
                self.seen.confirm(plan.digest, shown, question)?
            }
        };
        let request = ApplyPlan { folder, digest, carry_over: self.carry_over };
        let plan = client.apply(&request).await?;
        let mut said = format!("Applied to {}: {}.", plan.environment, text::tally(&plan));
        if !self.carry_over && plan.changes.iter().any(|it| it.action == PlanAction::Change) {
            said += "\nNo delegation covers a changed capability yet. To extend one: \
                     sayso delegations extend ID --capability GLOB";
        }
        context.answer(&plan, said)
    }
}

impl Pull {
    pub async fn run(self, context: &Context) -> CommandResult {
        let client = &context.client()?;
        let admitted = &CapabilityFilter { candidate: Some(false), ..CapabilityFilter::default() };
        let page = |listing| async move { client.capabilities(&listing, admitted).await };
        let mut files = vec![(folder::POLICY.to_owned(), client.policy().await?.text)];
        for it in all_pages(Listing::default(), page).await? {
            let version = client.capability(&it.id, Some(it.digest)).await?.capability;
            files.push((format!("{}/{}.toml", folder::CONTRACTS, it.id), version.contract_text));
        }
        folder::write(&self.dir, &files, self.force)?;
        let (names, dir): (Vec<_>, _) =
            (files.iter().map(|it| &it.0).collect(), self.dir.display());
        let said = format!(
            "Wrote the policy and {} to {dir}. After an edit: sayso plan {dir}",
            crate::cards::text::counted(files.len() - 1, "contract")
        );
        context.answer(&json!({"files": names}), said)
    }
}
