//! `sayso deliveries`

use super::context::Context;
use super::exit::CommandResult;
use super::layout::{Summary, joined, moment, row};
use super::listing::ListFlags;
use crate::model::alert::Delivery;
use crate::model::ids::DeliveryId;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the notifications whose delivery is failing
    List(ListFlags),
    /// Show a notification and the result of its last delivery attempt
    Show {
        /// The delivery's id, from `sayso deliveries list`
        id: DeliveryId,
    },
    /// Retry a failing notification now
    Retry {
        /// The delivery's id, from `sayso deliveries list`
        id: DeliveryId,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> CommandResult {
        let client = context.client()?;
        match self {
            Self::List(flags) => {
                let found = flags.fetch(async |page| client.deliveries(page).await).await?;
                let headings = ["ID", "STATE", "RECEIVER", "ABOUT", "ATTEMPTS", "ERROR"];
                context.table(&found, "No page is failing.", headings, |it| {
                    row![it.id, it.state, it.receiver, about(it), it.attempts, joined(&it.error)]
                })
            }
            Self::Show { id } => {
                let delivery = client.delivery(&id).await?;
                context.answer(&delivery, card(&delivery))
            }
            Self::Retry { id } => {
                let delivery = client.retry_delivery(&id).await?;
                context.answer(&delivery, format!("{id} will be retried now."))
            }
        }
    }
}

fn about(delivery: &Delivery) -> String {
    match &delivery.resolves {
        Some(end) => format!("{} ({})", delivery.alert.subject, end.outcome),
        None => delivery.alert.subject.to_string(),
    }
}

fn card(delivery: &Delivery) -> Summary {
    let mut card = Summary::new(format!("{} is {}", delivery.id, delivery.state));
    card.field("receiver", &delivery.receiver)
        .field("about", about(delivery))
        .field("says", &delivery.alert.summary)
        .list("resolves", delivery.resolves.as_ref().map(|end| &end.page))
        .field("attempts", delivery.attempts)
        .list("last", delivery.last_attempt_at.map(moment))
        .list("error", &delivery.error)
        .list("next", delivery.next_attempt_at.map(moment));
    card
}
