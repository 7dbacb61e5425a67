//! `sayso open`: the command that a page names.

use super::confirm::at_terminal;
use super::console::Console;
use super::context::Context;
use super::exit::CommandResult;
use super::{calls, drift, incidents};
use crate::model::problem::ProblemCode;

#[derive(clap::Args)]
pub struct Open {
    /// The id of a call, an incident or a drift item
    id: String,
}

impl Open {
    pub async fn run(self, context: &Context) -> CommandResult {
        // As it may come from a chat or a pager, with the marks that stood around it.
        let id = self.id.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
        if at_terminal() && !context.json {
            return Console::at(id).run(context).await;
        }
        let invalid = |cause: String| ProblemCode::Invalid.because(cause);
        match id.split_once('-').map(|(kind, _)| kind) {
            Some("call") => {
                calls::Command::Show { id: id.parse().map_err(invalid)? }.run(context).await
            }
            Some("inc") => {
                incidents::Command::Show { id: id.parse().map_err(invalid)? }.run(context).await
            }
            Some("drift") => {
                let id = id.parse().map_err(invalid)?;
                drift::Command::Show { id, style: Default::default() }.run(context).await
            }
            _ => {
                Err(invalid(format!("{id:?} is not the id of a call, an incident or a drift item"))
                    .into())
            }
        }
    }
}
