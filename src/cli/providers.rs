//! `sayso providers`

use super::context::{Context, note};
use super::exit::CommandResult;
use super::import::Import;
use super::layout::row;
use super::listing::ListFlags;
use crate::api::{LoginPrompt, ProviderState, ProviderSummary};
use crate::model::ids::ProviderName;
use crate::model::secret::Secret;
use crate::refuse;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List providers, with the cause for each one that is down
    List(ListFlags),
    /// Make the server reread sayso.toml and each provider's tools
    Refresh,
    /// Add the MCP servers of a client's settings to this home's sayso.toml
    Import(Import),
    /// Log in to a provider with a browser. The server keeps the tokens
    Login {
        /// The provider's name in sayso.toml
        name: ProviderName,
    },
    /// Log out of a provider. The server deletes the tokens
    Logout {
        /// The provider's name in sayso.toml
        name: ProviderName,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> CommandResult {
        match self {
            Self::List(flags) => {
                let client = context.client()?;
                table(context, &flags.fetch(async |page| client.providers(page).await).await?)
            }
            Self::Import(import) => import.run(context).await,
            Self::Login { name } => log_in(context, &name).await,
            Self::Logout { name } => {
                let provider = context.client()?.log_out_of_provider(&name).await?;
                context.answer(&provider, format!("The server has forgotten its login to {name}."))
            }
            Self::Refresh => table(context, &context.client()?.refresh_providers().await?.items),
        }
    }
}

async fn log_in(context: &Context, name: &ProviderName) -> CommandResult {
    let client = context.client()?;
    // A passphrase is asked now, before a pasted line could be taken for it.
    client.signer()?.unlock().await?;
    let mut pending = client.begin_provider_login(name).await?;
    note(format!(
        "Open this in a browser:\n\n{}\n\nIf the browser is on another machine, it ends at a page \
         that does not load. Paste that page's address here.",
        pending.prompt.url
    ));
    let pasted = tokio::task::spawn_blocking(|| {
        std::io::stdin().lines().map_while(Result::ok).find(|line| !line.trim().is_empty())
    });
    let answer = tokio::select! {
        Ok(Some(answer)) = async { pending.answer.wait_for(Option::is_some).await.map(|it| it.clone()) } => answer,
        Ok(Some(line)) = pasted => Secret::new(line),
        () = tokio::time::sleep(LoginPrompt::LASTS.duration()) => refuse!(Stale, "nobody logged in within {}", LoginPrompt::LASTS),
    };
    let provider = client.finish_provider_login(name, &pending.ended_at(answer)).await?;
    let next = match provider.state {
        ProviderState::Up => format!(
            "It lists {}; `sayso capabilities adopt {name}` admits new ones.",
            super::review::count(provider.tools, "tool")
        ),
        state => format!("It is still {state}: {}", provider.detail),
    };
    context.answer(&provider, format!("Logged in to {name}. {next}"))
}

fn table(context: &Context, providers: &[ProviderSummary]) -> CommandResult {
    let if_empty = "No providers. Run `sayso providers import FILE` on a client's settings,\nor add \
                    one to sayso.toml and run `sayso providers refresh`.";
    context.table(providers, if_empty, ["NAME", "STATE", "TOOLS", "IDENTITY", "DETAIL"], |it| {
        row![it.id, it.state, it.tools, if it.proven { "proven" } else { "unproven" }, it.detail]
    })
}
