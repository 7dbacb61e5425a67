//! `sayso effects`

use super::calls::{Filter, resources};
use super::context::Context;
use super::csv::cell;
use super::exit::CommandResult;
use super::layout::{joined, relative, row};
use crate::model::effect::Effect;
use crate::model::money::Money;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the effects of writes, newest first
    List(Filter),
}

impl Command {
    pub async fn run(self, context: &Context) -> CommandResult {
        let Self::List(filter) = self;
        let (client, is_csv) = (context.client()?, filter.csv);
        let effects =
            filter.fetch(context, async |page, it| client.effects(page, it).await).await?;
        if is_csv {
            let headings = [
                "call",
                "at",
                "effect",
                "reported",
                "observed",
                "settled",
                "agent",
                "capability",
                "resource",
                "amount",
                "currency",
            ];
            return context.csv(&effects, headings, |it| {
                let settled = it
                    .settlement
                    .as_ref()
                    .map(|it| if it.happened { "happened" } else { "not happened" });
                row![
                    it.call,
                    it.effect.at,
                    it.effect.state,
                    it.effect.reported,
                    observed(&it.effect),
                    cell(settled),
                    it.agent,
                    cell(&it.capability),
                    cell(&it.resources),
                    cell(it.amount.map(Money::major)),
                    cell(it.amount.map(|it| it.currency)),
                ]
            });
        }
        let headings = ["CALL", "WHEN", "EFFECT", "REPORTED", "OBSERVED", "CAPABILITY", "RESOURCE"];
        context.table(&effects, "No write has been sent.", headings, |it| {
            let settled = if it.settlement.is_some() { " (settled)" } else { "" };
            row![
                it.call,
                relative(it.effect.at),
                format!("{}{settled}", it.effect.state),
                it.effect.reported,
                observed(&it.effect),
                joined(&it.capability),
                resources(&it.resources),
            ]
        })
    }
}

fn observed(effect: &Effect) -> String {
    let seen = match effect.observed {
        Some(true) => "as expected",
        Some(false) => "not as expected",
        None => "nothing",
    };
    format!("{seen}{}", if effect.self_reported { " (self-reported)" } else { "" })
}
