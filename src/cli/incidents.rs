//! `sayso incidents`

use super::cards;
use super::context::Context;
use super::exit::CommandResult;
use super::layout::{brief, joined, relative, row};
use super::listing::ListFlags;
use crate::model::ids::IncidentId;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List open incidents
    List(ListFlags),
    /// Show an incident, with its call, approvers and effect
    Show {
        /// The incident's id, from `sayso incidents list`
        id: IncidentId,
    },
    /// Close an incident
    Resolve {
        /// The incident's id, from `sayso incidents list`
        id: IncidentId,
        /// What was found and done, recorded in the ledger
        #[arg(long, value_name = "REASON")]
        reason: String,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> CommandResult {
        let client = context.client()?;
        match self {
            Self::List(flags) => {
                let incidents = flags.fetch(async |page| client.incidents(page).await).await?;
                let headings = ["ID", "STATE", "KIND", "OPENED", "CAPABILITY", "SUMMARY"];
                context.table(&incidents, "No open incidents.", headings, |it| {
                    let opened = relative(it.opened_at);
                    row![
                        it.id,
                        it.state,
                        it.kind,
                        opened,
                        joined(&it.capability),
                        brief(&it.summary)
                    ]
                })
            }
            Self::Show { id } => {
                let incident = client.incident(&id).await?;
                let call = match incident.call.as_ref().filter(|_| !context.json) {
                    Some(id) => Some(client.call(id).await?),
                    None => None,
                };
                context.answer(&incident, cards::incident(context, &incident, call.as_ref()))
            }
            Self::Resolve { id, reason } => {
                let incident = client.resolve_incident(&id, reason).await?;
                context.answer(&incident, format!("{id} is {}.", incident.state))
            }
        }
    }
}
