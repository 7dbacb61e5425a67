//! `sayso tools`

use serde::Serialize;

use super::context::Context;
use super::exit::CommandResult;
use super::layout::{Summary, brief, joined, row};
use super::listing::ListFlags;
use crate::api::{CapabilityFilter, DiscoveredTool};
use crate::client::Client;
use crate::model::ids::ProviderName;
use crate::model::source::near_match;
use crate::refuse;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the tools that providers offer. Agents cannot use a tool until it is admitted
    List {
        /// Only this provider's tools
        #[arg(long, value_name = "PROVIDER")]
        provider: Option<ProviderName>,
        #[command(flatten)]
        flags: ListFlags,
    },
    /// Show a tool's definition as its provider serves it now
    Show {
        /// The tool's id from `sayso tools list`, such as files/write_file
        #[arg(value_name = "PROVIDER/TOOL")]
        id: String,
    },
    /// Print a draft contract for a tool. Edit it, then run `sayso capabilities propose`
    Draft {
        /// The tool's id from `sayso tools list`, such as files/write_file
        #[arg(value_name = "PROVIDER/TOOL")]
        id: String,
    },
}

#[derive(Serialize)]
struct Tool {
    id: String,
    #[serde(flatten)]
    found: DiscoveredTool,
}

impl Command {
    pub async fn run(self, context: &Context) -> CommandResult {
        let client = context.client()?;
        match self {
            Self::List { provider, flags } => {
                let tools = fetch(&client, provider, flags).await?;
                let if_empty = "No tools. `sayso providers list` shows whether providers are up.";
                context.table(&tools, if_empty, ["ID", "CAPABILITIES", "DESCRIPTION"], |tool| {
                    let found = &tool.found;
                    let about = match &found.invalid {
                        Some(cause) => format!("INVALID: {cause}"),
                        None => found.definition["description"].as_str().unwrap_or("").to_owned(),
                    };
                    row![tool.id, joined(&found.capabilities), brief(&about.into())]
                })
            }
            Self::Show { id } => {
                let tool = find(&client, &id).await?;
                let mut card = Summary::new(&tool.id);
                card.list("invalid", &tool.found.invalid)
                    .field("capabilities", joined(&tool.found.capabilities))
                    .field("digest", tool.found.digest)
                    .json("definition", &tool.found.definition);
                context.answer(&tool, card)
            }
            Self::Draft { id } => {
                let tool = find(&client, &id).await?;
                if let Some(cause) = &tool.found.invalid {
                    refuse!(Invalid, "{id} cannot be admitted: {cause}");
                }
                context.answer(&tool, tool.found.draft.raw())
            }
        }
    }
}

async fn fetch(
    client: &Client,
    provider: Option<ProviderName>,
    flags: ListFlags,
) -> anyhow::Result<Vec<Tool>> {
    let filter = CapabilityFilter { provider, ..CapabilityFilter::default() };
    let tools = flags.fetch(async |page| client.tools(page, &filter).await).await?;
    let tool = |found: DiscoveredTool| Tool {
        id: format!("{}/{}", found.provider, found.name.raw()),
        found,
    };
    Ok(tools.into_iter().map(tool).collect())
}

async fn find(client: &Client, id: &str) -> anyhow::Result<Tool> {
    let provider = id.split_once('/').and_then(|(provider, _)| provider.parse().ok());
    let mut tools = fetch(client, provider, ListFlags::default()).await?;
    if let Some(index) = tools.iter().position(|tool| tool.id == id) {
        return Ok(tools.swap_remove(index));
    }
    match near_match(id, tools.iter().map(|tool| tool.id.as_str())) {
        Some(near) => refuse!(NotFound, "there is no tool {id}; did you mean {near}?"),
        None => refuse!(NotFound, "there is no tool {id}; `sayso tools list` shows the ids"),
    }
}
