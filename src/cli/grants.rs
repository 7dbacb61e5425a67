//! `sayso grants`

use super::context::Context;
use super::exit::CommandResult;
use super::layout::{brief, joined, relative, row};
use super::listing::ListFlags;
use super::withdrawal::Preview;
use crate::api::Target;
use crate::model::approval::Grant;
use crate::model::ids::GrantId;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the active standing grants
    List(ListFlags),
    /// End a standing grant
    Revoke {
        /// The grant's id, from `sayso grants list`
        id: GrantId,
        /// The reason, recorded in the ledger
        #[arg(long, value_name = "REASON")]
        reason: Option<String>,
        #[command(flatten)]
        preview: Preview,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> CommandResult {
        let client = context.client()?;
        match self {
            Self::List(flags) => {
                table(context, &flags.fetch(async |page| client.grants(page).await).await?)
            }
            Self::Revoke { id, reason, preview } => {
                let revoke = client.revoke_grant(&id, reason.unwrap_or_default());
                let title = |grant: &Grant| format!("{} is {}.", grant.id, grant.state);
                preview
                    .or_withdraw(context, &client, Target::Grant(id.clone()), revoke, title)
                    .await
            }
        }
    }
}

fn table(context: &Context, grants: &[Grant]) -> CommandResult {
    let headings = ["ID", "STATE", "AGENT", "CAPABILITY", "ONLY", "USES", "SPENT", "EXPIRES"];
    context.table(grants, "No standing grants.", headings, |it| {
        let spent = |total| format!("{} of {total}", joined(it.spent));
        row![
            it.id,
            it.state,
            it.agent,
            joined([&it.capability].into_iter().chain(it.bounds.also.keys())),
            joined(it.bounds.resource.iter().chain(&it.bounds.conditions).map(brief)),
            format!("{} of {}", it.used, it.bounds.uses),
            joined(it.bounds.total.map(spent)),
            relative(it.expires_at),
        ]
    })
}
