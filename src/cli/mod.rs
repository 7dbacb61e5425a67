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
use std::time::Duration;

use clap::{Parser, Subcommand};
use context::Context;
use exit::CommandResult;
use futures_util::future::LocalBoxFuture;

const AFTER_HELP: &str = "\
Start here:
  sayso demo             Try Sayso on a sample shop
  sayso setup .mcp.json  Put your own MCP servers behind Sayso

Exit codes:
  0  Success
  1  The request was refused, or a check found differences, findings or a broken ledger
  2  Wrong usage, or another error such as an unreachable server";

/// Approve or deny what AI agents try to do.
///
/// Agents connect to Sayso instead of to your MCP servers. Sayso checks each tool call, holds the
/// calls that need a person's approval, and records the decisions in a ledger. To start, run
/// `sayso demo` or `sayso setup`.
///
/// With no command, sayso opens the console. If the home folder belongs to a server that is not
/// running, sayso also runs that server.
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
    /// The home: the folder with a server's files, or with your login and signing key [default:
    /// your system's folder for application data]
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
    /// Try Sayso: open the console on a sample shop, in a temporary home
    Demo(demo::Demo),
    /// Test each security boundary, using a real broker and the sample shop
    Matrix(matrix::Matrix),
    /// Put a client's MCP servers behind Sayso, and print its new settings
    Setup(setup::Setup),
    /// Create a home folder for a new server, and log in its first user
    Init(init::Init),
    /// Run the server: the registry and the MCP broker
    Serve(serve::Serve),
    /// Print a unit for systemd or launchd that keeps this home's server running
    Service,
    /// Check the configuration, store, providers and login, and say how to fix each problem
    Doctor,
    /// Make a consistent copy of a SQLite home, even while its server runs
    Backup(backup::Backup),
    /// Move a home's store from SQLite to PostgreSQL. Stop the server first
    Migrate(backup::Migrate),
    /// Connect a stdio MCP client to a Sayso server, using the token in SAYSO_TOKEN
    Connect(connect::Connect),
    /// Log in to a Sayso server, with an invite or by single sign-on
    Login(login::Login),
    /// List and switch saved logins, and manage your token
    #[command(subcommand)]
    Logins(login::Saved),
    /// Show or replace your signing key, or replace the registry's key
    #[command(subcommand)]
    Keys(keys::Command),
    /// Show who you are logged in as, and what waits for you
    Status,
    /// Open a call, incident or drift item in the console, or print it if there is no terminal
    Open(open::Open),
    /// Approve or deny the calls that wait for a person
    #[command(subcommand)]
    Approvals(approvals::Command),
    /// List and inspect the calls that agents have made
    #[command(subcommand)]
    Calls(calls::Command),
    /// Compare what providers reported about writes with what Sayso read afterwards
    #[command(subcommand)]
    Effects(effects::Command),
    /// List and resolve problems that need a person, such as a call with an unknown outcome
    #[command(subcommand)]
    Incidents(incidents::Command),
    /// Summarize a period: calls, decisions, money and incidents
    Report(report::Report),
    /// List, export, verify and prune the ledger (the audit log)
    #[command(subcommand)]
    Audit(audit::Command),
    /// Inspect and retry notifications to the [[notify]] receivers in sayso.toml
    #[command(subcommand)]
    Deliveries(deliveries::Command),
    /// Manage providers: the MCP servers behind Sayso
    #[command(subcommand)]
    Providers(providers::Command),
    /// List the tools that providers offer, admitted or not, and draft contracts for them
    #[command(subcommand)]
    Tools(tools::Command),
    /// Propose, admit, suspend and revoke capabilities: tools with a contract
    #[command(subcommand)]
    Capabilities(capabilities::Command),
    /// Show what applying a folder of contracts and policy would change. Exits 1 on any change
    Plan(plan::Plan),
    /// Apply all the changes that `sayso plan` shows, with one signature
    Apply(plan::Apply),
    /// Write the admitted contracts and the policy to a folder, for `plan` and `apply`
    Pull(plan::Pull),
    /// Review and pin agent skills: folders of instructions for agents
    #[command(subcommand)]
    Skills(skills::Command),
    /// Review tools and providers that have changed since they were admitted
    #[command(subcommand)]
    Drift(drift::Command),
    /// Compare two tool catalogs. Exits 1 if they differ
    Diff(review::Diff),
    /// Scan a tool catalog for hidden text and prompt injection. Exits 1 on a high finding
    Scan(review::Scan),
    /// Manage delegations: expiring permissions for agents to use capabilities
    #[command(subcommand)]
    Delegations(delegations::Command),
    /// List and revoke standing grants: approvals that also cover later calls
    #[command(subcommand)]
    Grants(grants::Command),
    /// Emergency stop: deny calls immediately, until the stop is lifted
    Stop(stops::Place),
    /// List and lift emergency stops
    #[command(subcommand)]
    Stops(stops::Command),
    /// Show, test and apply the Cedar policy that decides which calls need approval
    #[command(subcommand)]
    Policy(policy::Command),
    /// Manage people, their roles and their groups
    #[command(subcommand)]
    Users(users::Command),
    /// Print the completion script for a shell
    Completions(manual::Completions),
    /// Print the man page
    Man(manual::Man),
}

/// How long the exit waits for the runtime's threads, so that they do not end while the allocator is
/// cleaning up. It is bounded because a read of stdin may never return.
const THREADS_END_WITHIN: Duration = Duration::from_millis(200);

pub fn run() -> ExitCode {
    let cli = Cli::parse();
    let json = cli.global.json;
    exit::conclude(execute(cli), json)
}

fn execute(Cli { command, console, global }: Cli) -> CommandResult {
    anyhow::ensure!(
        command.is_none() || console == console::Console::default(),
        "--read-only and --open are for the console, and cannot be used with a command"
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
    runtime.shutdown_timeout(THREADS_END_WITHIN);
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
