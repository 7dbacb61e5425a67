//! `sayso setup`: from a client's settings to an agent behind Sayso, on one confirmation.

use std::path::PathBuf;

use serde::Serialize;

use super::adopt_all::AllProviders;
use super::client_settings::{ClientSettings, McpClient};
use super::confirm::Reviewed;
use super::context::{Context, note};
use super::exit::CommandResult;
use super::import::{Import, Imported};
use super::init::Init;
use super::{detach, layout};
use crate::api::{DelegationDetail, NewDelegation};
use crate::model::ids::AgentName;
use crate::model::time::Span;
use crate::{refuse, server};

#[derive(clap::Args)]
pub struct Setup {
    /// A client's MCP settings file, such as .mcp.json. Sayso does not change the file
    file: PathBuf,
    /// The client to print settings for [default: the one that FILE seems to be from]
    #[arg(long, value_name = "CLIENT", ignore_case = true)]
    client: Option<McpClient>,
    /// The agent's name [default: the client's name]
    #[arg(long, value_name = "AGENT")]
    agent: Option<AgentName>,
    /// How long the agent's delegation lasts, such as 8h
    #[arg(long, value_name = "DURATION", default_value = "30d")]
    expires: Span,
    /// Print the table of tools and its digest, but admit and delegate nothing. This still imports
    /// the providers and leaves the server running
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    seen: Reviewed,
    #[command(flatten)]
    init: Init,
}

#[derive(Serialize)]
struct Done {
    servers: Vec<Imported>,
    #[serde(flatten)]
    adopted: AllProviders,
    delegation: Option<DelegationDetail>,
    config: Option<ClientSettings>,
}

impl Setup {
    pub async fn run(self, context: &Context) -> CommandResult {
        let home = &context.home;
        let imported = Import::all_of(self.file.clone()).write(home)?;
        note(imported.table());
        if !server::is_home(home) {
            self.init.make(context).await?;
            note(format!("Made a server's home in {}.", home.display()));
        }
        if !context.logins()?.current()?.local {
            refuse!(
                Invalid,
                "the current login is to another registry; choose this home's own with --login"
            );
        }
        if !detach::is_served(context).await? {
            let url = detach::start(home, false).await?.url;
            note(format!(
                "The server runs at {url}, until `sayso serve --stop`. `sayso service` prints a unit that starts it at each login."
            ));
        }
        let client = context.client()?;
        note("Starting the providers.");
        let adopted = AllProviders::plan(&client).await?;
        let mut done = Done { servers: imported.servers, adopted, delegation: None, config: None };
        if self.dry_run {
            return context.answer(&done, done.adopted.table());
        }
        let target = self.client.unwrap_or_else(|| McpClient::of_file(&self.file));
        let agent =
            self.agent.map_or_else(|| target.name().parse().map_err(anyhow::Error::msg), Ok)?;
        let also = format!(", and delegate them to {agent} for {}", self.expires);
        done.adopted.admit(&client, &self.seen, &also).await?;
        note(done.adopted.outcome());
        if !done.adopted.has_any() {
            refuse!(
                Conflict,
                "no provider has anything to admit; fix the problems above, and run this again"
            );
        }
        let draft = client.draft_delegation(&NewDelegation::new(agent, self.expires)).await?;
        let (program, url) = (std::env::current_exe()?, client.public_url().await?);
        let issued = client.issue_delegation(&draft).await?;
        done.config = issued.token.as_ref().map(|token| target.settings(&url, token, &program));
        let (file, text) =
            done.config.as_ref().map(|it| (it.file, it.text.clone())).unwrap_or_default();
        note(format!(
            "\n{} lasts until {}.\nPut this in {file}, in place of the servers that are now behind Sayso. It holds \
             the token,\nso keep it out of version control. Then run `sayso` to answer the agent's requests.\n",
            issued.delegation.id,
            layout::moment(issued.delegation.terms.expires_at),
        ));
        done.delegation = Some(issued);
        context.answer(&done, text)
    }
}
