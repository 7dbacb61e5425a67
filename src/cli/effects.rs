//! `sayso effects`

use super::calls::resources;
use super::context::Context;
use super::exit::CommandResult;
use super::layout::{joined, relative, row};
use super::listing::ListFlags;
use crate::model::effect::Effect;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the effects of writes, newest first
    List(ListFlags),
}

impl Command {
    pub async fn run(self, context: &Context) -> CommandResult {
        let Self::List(flags) = self;
        let client = context.client()?;
        let effects = flags.history(context).fetch(async |page| client.effects(page).await).await?;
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
