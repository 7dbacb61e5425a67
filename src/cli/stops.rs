//! `sayso stop` and `sayso stops`

use super::context::{Context, note};
use super::exit::CommandResult;
use super::layout::{remark, row};
use super::listing::ListFlags;
use super::withdrawal::Preview;
use crate::api::{NewStop, Target};
use crate::model::ids::{AgentName, ProviderName, StopId, Tenant, UserName};
use crate::model::stop::{Stop, StopScope};
use crate::model::text::Text;

#[derive(clap::Args)]
pub struct Place {
    #[command(flatten)]
    scope: Scope,
    /// The reason, recorded in the ledger and shown in the console's header
    #[arg(long, value_name = "REASON")]
    reason: Text,
    #[command(flatten)]
    preview: Preview,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Scope {
    /// Stop this agent
    #[arg(long, value_name = "AGENT")]
    agent: Option<AgentName>,
    /// Stop every agent that acts for this user
    #[arg(long, value_name = "USER")]
    user: Option<UserName>,
    /// Stop every delegation of this tenant
    #[arg(long, value_name = "TENANT")]
    tenant: Option<Tenant>,
    /// Send nothing to this provider
    #[arg(long, value_name = "PROVIDER")]
    provider: Option<ProviderName>,
    /// Stop every call that is not a read
    #[arg(long)]
    writes: bool,
    /// Stop every call
    #[arg(long)]
    all: bool,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the active stops
    List(ListFlags),
    /// End a stop, so that the calls that it denied can be made again
    Lift {
        /// The stop's id, from `sayso stops list`
        id: StopId,
        /// The reason, recorded in the ledger
        #[arg(long, value_name = "REASON")]
        reason: Option<String>,
    },
}

impl From<Scope> for StopScope {
    fn from(scope: Scope) -> Self {
        (scope.agent.map(Self::Agent))
            .or(scope.user.map(Self::User))
            .or(scope.tenant.map(Self::Tenant))
            .or(scope.provider.map(Self::Provider))
            .unwrap_or(if scope.writes { Self::Writes } else { Self::All })
    }
}

impl Place {
    pub async fn run(self, context: &Context) -> CommandResult {
        let client = context.client()?;
        let new = NewStop { scope: self.scope.into(), reason: self.reason };
        let title =
            |stop: &Stop| format!("Stopped {}, until `sayso stops lift {}`.", stop.scope, stop.id);
        let target = Target::Stop(new.scope.clone());
        self.preview.or_withdraw(context, &client, target, client.stop(&new), title).await
    }
}

impl Command {
    pub async fn run(self, context: &Context) -> CommandResult {
        let client = context.client()?;
        match self {
            Self::List(flags) => {
                let stops = flags.fetch(async |page| client.stops(page).await).await?;
                let headings = ["ID", "STATE", "STOPS", "PLACED"];
                context.table(&stops, "No stop is in force.", headings, |stop| {
                    row![stop.id, stop.state, stop.scope, remark(&stop.placed)]
                })
            }
            Self::Lift { id, reason } => {
                let stop = client.lift_stop(&id, reason.unwrap_or_default()).await?;
                // The stop is lifted, whether or not the others can be read.
                let others = client.overview().await.map(|it| it.stops).unwrap_or_default();
                for Stop { id, scope, .. } in others {
                    note(format!("Still in force: {id}, on {scope}."));
                }
                context.answer(&stop, format!("Lifted the stop on {}.", stop.scope))
            }
        }
    }
}
