//! The commands. Each group has a file with its arguments and a `run`.

mod adopt;
mod adopt_all;
mod approvals;
mod audit;
mod backup;
mod calls;
mod capabilities;
mod cards;
mod changes;
mod client_settings;
mod confirm;
mod connect;
mod console;
mod context;
mod csv;
mod delegations;
mod deliveries;
mod demo;
mod detach;
mod doctor;
mod drift;
mod effects;
mod exit;
mod grants;
mod import;
mod incidents;
mod init;
mod keys;
mod layout;
mod listing;
mod login;
mod manual;
mod markdown;
mod matrix;
mod open;
mod plan;
mod policy;
mod progress;
mod providers;
mod report;
mod review;
mod serve;
mod service;
mod setup;
mod signals;
mod skills;
mod status;
mod stops;
mod tools;
mod users;
mod withdrawal;

use std::future::ready;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use context::Context;
use exit::CommandResult;
use futures_util::future::LocalBoxFuture;

const AFTER_HELP: &str = "Exit codes: 0 done; 1 refused, or differences, findings or a broken \
                          ledger; 2 usage or trouble.";

/// Approve or deny what AI agents try to do.
///
/// With no command, opens the console. If the home is a server's and none listens, it serves too.
#[derive(Parser)]
#[command(name = "sayso", version = crate::model::BUILD, after_help = AFTER_HELP, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    console: console::Console,
    #[command(flatten)]
    global: Global,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
struct Global {
    /// The folder that holds a server's files, or your login and key
    #[arg(long, global = true, env = "SAYSO_HOME", value_name = "DIR")]
    home: Option<PathBuf>,
    /// Use this saved login instead of the current one
    #[arg(long, global = true, env = "SAYSO_LOGIN", value_name = "NAME")]
    login: Option<String>,
    /// Print one JSON document on stdout
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Open the console over a sample shop, in a temporary home
    Demo(demo::Demo),
    /// Try to cross each boundary, against a real broker and the sample shop
    Matrix(matrix::Matrix),
    /// Put a client's MCP servers behind Sayso, and print its new settings
    Setup(setup::Setup),
    /// Make a server's home, and log in its first user
    Init(init::Init),
    /// Run the registry and the broker
    Serve(serve::Serve),
    /// Print a unit for systemd or launchd that keeps this home's server running
    Service,
    /// Check the config, store, providers and login, and say how to mend each
    Doctor,
    /// Copy a SQLite home as of one moment, while its server runs
    Backup(backup::Backup),
    /// Move a stopped SQLite home's store to PostgreSQL
    Migrate(backup::Migrate),
    /// Relay an agent's stdio to a server, with the token in SAYSO_TOKEN
    Connect(connect::Connect),
    /// Join a registry, with an invite or by single sign-on
    Login(login::Login),
    /// The registries that this home has joined
    #[command(subcommand)]
    Logins(login::Saved),
    /// The key that you sign with, and the registry's own
    #[command(subcommand)]
    Keys(keys::Command),
    /// Who you are, and what waits for you
    Status,
    /// Open what a page names: in the console at a terminal, and otherwise as text
    Open(open::Open),
    /// Calls that wait for a person
    #[command(subcommand)]
    Approvals(approvals::Command),
    /// Every call that agents have made
    #[command(subcommand)]
    Calls(calls::Command),
    /// What providers reported, beside what a separate read showed
    #[command(subcommand)]
    Effects(effects::Command),
    /// What Sayso could not settle by itself
    #[command(subcommand)]
    Incidents(incidents::Command),
    /// Sum up a period: calls, decisions, money and incidents
    Report(report::Report),
    /// The ledger: list, export, verify and prune it
    #[command(subcommand)]
    Audit(audit::Command),
    /// Pages on their way to the receivers of [[notify]]
    #[command(subcommand)]
    Deliveries(deliveries::Command),
    /// The MCP servers behind the broker
    #[command(subcommand)]
    Providers(providers::Command),
    /// The tools that providers list, admitted or not
    #[command(subcommand)]
    Tools(tools::Command),
    /// Tools under contract: propose, admit, suspend and revoke them
    #[command(subcommand)]
    Capabilities(capabilities::Command),
    /// Show what a folder of contracts and policy would change. Exits 1 if anything would
    Plan(plan::Plan),
    /// Apply all of a folder's plan, on one signature
    Apply(plan::Apply),
    /// Write the admitted contracts and the policy as such a folder
    Pull(plan::Pull),
    /// Folders of instructions for agents, pinned file by file
    #[command(subcommand)]
    Skills(skills::Command),
    /// Providers that no longer serve what was pinned
    #[command(subcommand)]
    Drift(drift::Command),
    /// Compare two tool catalogs. Exits 1 if they differ
    Diff(review::Diff),
    /// Look for hidden text and planted instructions in a tool catalog. Exits 1 on a high finding
    Scan(review::Scan),
    /// The authority that people lend to agents
    #[command(subcommand)]
    Delegations(delegations::Command),
    /// Approvals that stand for later calls
    #[command(subcommand)]
    Grants(grants::Command),
    /// Refuse calls at once, until the stop is lifted
    Stop(stops::Place),
    /// The stops in force
    #[command(subcommand)]
    Stops(stops::Command),
    /// The Cedar policy that decides which calls need a person
    #[command(subcommand)]
    Policy(policy::Command),
    /// People, their roles and their groups
    #[command(subcommand)]
    Users(users::Command),
    /// Print the completion script for a shell
    Completions(manual::Completions),
    /// Print the man page
    Man(manual::Man),
}

pub fn run() -> ExitCode {
    let cli = Cli::parse();
    let json = cli.global.json;
    exit::conclude(execute(cli), json)
}

fn execute(Cli { command, console, global }: Cli) -> CommandResult {
    anyhow::ensure!(
        command.is_none() || console == console::Console::default(),
        "--read-only and --open are for the console, and go with no command"
    );
    let context = Context::new(global)?;
    let runtime = tokio::runtime::Runtime::new()?;
    let finished = match command {
        Some(command) => runtime.block_on(command.start(&context)),
        None => runtime.block_on(console.run(&context)),
    };
    if let Some((client, told)) = context.connected.get() {
        runtime.block_on(audit::alarm::check_after(client, &finished, *told));
    }
    // Waiting for the runtime would wait for a read of stdin that may never end.
    runtime.shutdown_background();
    finished
}

impl Command {
    /// Each future is boxed, or this one would be as large as the largest, with code to match.
    fn start(self, context: &Context) -> LocalBoxFuture<'_, CommandResult> {
        match self {
            Self::Demo(command) => Box::pin(command.run(context)),
            Self::Matrix(command) => Box::pin(command.run(context)),
            Self::Init(command) => Box::pin(command.run(context)),
            Self::Serve(command) => Box::pin(command.run(context)),
            Self::Setup(command) => Box::pin(command.run(context)),
            Self::Service => Box::pin(ready(service::run(context))),
            Self::Doctor => Box::pin(doctor::run(context)),
            Self::Backup(command) => Box::pin(command.run(context)),
            Self::Migrate(command) => Box::pin(command.run(context)),
            Self::Connect(command) => Box::pin(command.run(context)),
            Self::Login(command) => Box::pin(command.run(context)),
            Self::Logins(command) => Box::pin(command.run(context)),
            Self::Keys(command) => Box::pin(command.run(context)),
            Self::Status => Box::pin(status::run(context)),
            Self::Open(command) => Box::pin(command.run(context)),
            Self::Approvals(command) => Box::pin(command.run(context)),
            Self::Calls(command) => Box::pin(command.run(context)),
            Self::Effects(command) => Box::pin(command.run(context)),
            Self::Incidents(command) => Box::pin(command.run(context)),
            Self::Audit(command) => Box::pin(command.run(context)),
            Self::Deliveries(command) => Box::pin(command.run(context)),
            Self::Providers(command) => Box::pin(command.run(context)),
            Self::Tools(command) => Box::pin(command.run(context)),
            Self::Capabilities(command) => Box::pin(command.run(context)),
            Self::Plan(command) => Box::pin(command.run(context)),
            Self::Apply(command) => Box::pin(command.run(context)),
            Self::Pull(command) => Box::pin(command.run(context)),
            Self::Report(command) => Box::pin(command.run(context)),
            Self::Skills(command) => Box::pin(command.run(context)),
            Self::Drift(command) => Box::pin(command.run(context)),
            Self::Diff(command) => Box::pin(ready(command.run(context))),
            Self::Scan(command) => Box::pin(ready(command.run(context))),
            Self::Delegations(command) => Box::pin(command.run(context)),
            Self::Grants(command) => Box::pin(command.run(context)),
            Self::Stop(command) => Box::pin(command.run(context)),
            Self::Stops(command) => Box::pin(command.run(context)),
            Self::Policy(command) => Box::pin(command.run(context)),
            Self::Users(command) => Box::pin(command.run(context)),
            Self::Completions(command) => Box::pin(ready(command.run(context))),
            Self::Man(command) => Box::pin(ready(command.run(context))),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_two_arguments_clash() {
        super::Cli::command().debug_assert();
    }
}
