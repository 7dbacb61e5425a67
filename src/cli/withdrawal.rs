//! What the commands that take authority away share: a preview, and a report of what was touched.

use std::fmt::Display;

use serde::Serialize;

use super::context::{Context, note};
use super::exit::CommandResult;
use super::layout::Summary;
use crate::api::{Impact, Target, Withdrawal};
use crate::client;
use crate::client::Client;
use crate::model::stop::StopScope;

/// A card names this many ids of a kind; `--json` has them all.
const NAMED: usize = 10;

#[derive(clap::Args)]
pub struct Preview {
    /// Show what this command would affect, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// It has `impact` too, so that a script finds the fields where a real run puts them.
#[derive(Serialize)]
struct DryRun<'a> {
    #[serde(flatten)]
    fields: &'a Impact,
    impact: &'a Impact,
}

impl Preview {
    /// Runs `withdraw`, unless this is a dry run.
    pub async fn or_withdraw<T: Serialize, D: Display>(
        self,
        context: &Context,
        client: &Client,
        target: Target,
        withdraw: impl Future<Output = client::Result<Withdrawal<T>>>,
        title: impl FnOnce(&T) -> D,
    ) -> CommandResult {
        let grants =
            if matches!(target, Target::Stop(_)) { "grants paused" } else { "grants revoked" };
        if self.dry_run {
            let impact = client.impact(&target).await?;
            warn_if_nobody(&target, &impact);
            let card = card("Nothing was changed. This would affect:", grants, &impact);
            return context.answer(&DryRun { fields: &impact, impact: &impact }, card);
        }
        let withdrawal = withdraw.await?;
        warn_if_nobody(&target, &withdrawal.impact);
        context.answer(&withdrawal, card(title(&withdrawal.item), grants, &withdrawal.impact))
    }
}

/// A stop may name somebody who has no delegation yet, so a misspelt name is not refused.
fn warn_if_nobody(target: &Target, impact: &Impact) {
    if let Target::Stop(scope @ (StopScope::Agent(_) | StopScope::User(_) | StopScope::Tenant(_))) =
        target
        && impact.delegations.is_empty()
    {
        note(format!(
            "warning: no delegation of {scope} can call anything now; \
             `sayso delegations list` has the names."
        ));
    }
}

fn card(title: impl Display, grants: &str, impact: &Impact) -> Summary {
    let mut card = Summary::new(title);
    card.list("delegations", ids(&impact.delegations))
        .list("holds voided", ids(&impact.holds))
        .list(grants, ids(&impact.grants))
        .list("already sent", ids(&impact.running))
        .list("last allowed", &impact.last_allowed);
    card
}

fn ids(ids: &[impl Display]) -> Vec<String> {
    let rest = match ids.len() {
        0 => Some("none".into()),
        1..=NAMED => None,
        all => Some(format!("and {} more", all - NAMED)),
    };
    ids.iter().take(NAMED).map(ToString::to_string).chain(rest).collect()
}
