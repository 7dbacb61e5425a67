//! `sayso providers`

use super::context::Context;
use super::exit::CommandResult;
use super::import::Import;
use super::layout::row;
use super::listing::ListFlags;
use crate::api::ProviderSummary;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List providers, and say why any is down
    List(ListFlags),
    /// Have the server reread sayso.toml and each provider's tools
    Refresh,
    /// Add the MCP servers of a client's settings to this home's sayso.toml
    Import(Import),
}

impl Command {
    pub async fn run(self, context: &Context) -> CommandResult {
        match self {
            Self::List(flags) => {
                let client = context.client()?;
                table(context, &flags.fetch(async |page| client.providers(page).await).await?)
            }
            Self::Import(import) => import.run(context).await,
            Self::Refresh => table(context, &context.client()?.refresh_providers().await?.items),
        }
    }
}

fn table(context: &Context, providers: &[ProviderSummary]) -> CommandResult {
    let if_empty = "No providers. Run `sayso providers import FILE` on a client's settings,\nor add \
                    one to sayso.toml and run `sayso providers refresh`.";
    context.table(providers, if_empty, ["NAME", "STATE", "TOOLS", "IDENTITY", "DETAIL"], |it| {
        row![it.id, it.state, it.tools, if it.proven { "proven" } else { "unproven" }, it.detail]
    })
}
