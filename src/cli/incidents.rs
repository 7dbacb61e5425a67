//! `sayso incidents`

use super::context::Context;
use super::exit::Finished;
use super::layout::{Card, brief, joined, moment, relative, remark, row};
use super::listing::ListFlags;
use crate::model::ids::IncidentId;
use crate::model::incident::Incident;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List open incidents
    List(ListFlags),
    /// Show an incident, with its call, approvers and effect
    Show { id: IncidentId },
    /// Close an incident
    Resolve {
        id: IncidentId,
        /// What was found and done, for the ledger
        #[arg(long, value_name = "R")]
        reason: String,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> Finished {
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
                context.answer(&incident, card(&incident))
            }
            Self::Resolve { id, reason } => {
                let incident = client.resolve_incident(&id, reason).await?;
                context.answer(&incident, format!("{id} is {}.", incident.state))
            }
        }
    }
}

fn card(incident: &Incident) -> Card {
    let mut card = Card::new(format!("{} is {}", incident.id, incident.state));
    card.field(incident.kind.as_str(), &incident.summary)
        .field("opened", moment(incident.opened_at))
        .list(
            "capability",
            incident.capability.as_ref().map(|id| format!("{id}, owned by {}", incident.owner)),
        )
        .list("resources", &incident.resources)
        .list("call", &incident.call)
        .list("approved by", incident.call.as_ref().map(|_| joined(&incident.approvers)))
        .list("effect", incident.effect)
        .list("revoked", incident.revocation.as_ref().map(remark))
        .list("repeated as", &incident.repeat)
        .field("occurrences", incident.occurrences)
        .list("resolved", incident.resolution.as_ref().map(remark));
    card
}
