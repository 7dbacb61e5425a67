//! Bare `sayso`: the console, over the home's own server if none is listening.

use std::io::IsTerminal;
use std::sync::Arc;

use anyhow::ensure;

use super::confirm::{ask, at_terminal};
use super::context::{Context, note};
use super::exit::{CommandResult, Exit};
use super::init::Init;
use super::signals::Signals;
use super::{detach, serve};
use crate::client::{Client, Logins};
use crate::console::{self, Ending, Login, Options};
use crate::model::listing::Listing;
use crate::model::time::SystemClock;
use crate::server::{self, Running};

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Console options")]
pub struct Console {
    /// Open the console with all keys that decide or change something disabled
    #[arg(long)]
    read_only: bool,
    /// Open the console at a list, such as incidents, or at the item with this id
    #[arg(long, value_name = "PLACE")]
    open: Option<String>,
}

impl Console {
    pub fn at(place: String) -> Self {
        Self { open: Some(place), ..Self::default() }
    }

    pub async fn run(self, context: &Context) -> CommandResult {
        let saved = context.logins()?;
        if saved.registries.is_empty() && !server::is_home(&context.home) && at_terminal() {
            return first_run(context).await;
        }
        let logins = resume_all(context, &saved)?;
        require_terminal()?;
        if !self.read_only {
            unlock(&logins).await;
        }
        let server = serve_unless_served(context, &saved).await?;
        let Self { read_only, open } = self;
        let home = Some(context.home.clone());
        let shown = console::run(Options { logins, home, read_only, open }).await;
        if let Some(server) = server {
            let stays = matches!(shown, Ok(Ending::Quit)) && should_stay(context, &saved).await?;
            if !stays {
                note(
                    "Stopping the server. `sayso serve --detach` keeps one running without the console.",
                );
            }
            serve::stop(server, &mut Signals::listen()?).await?;
            if stays {
                let url = detach::start(&context.home, false).await?.url;
                note(format!(
                    "The server keeps running in the background at {url}, until `sayso serve \
                     --stop`."
                ));
            }
        }
        shown.map(|_| Exit::Done)
    }
}

/// Asks, if stopping the console's own server would cut an agent off.
async fn should_stay(context: &Context, saved: &Logins) -> anyhow::Result<bool> {
    let Some(own) = saved.registries.values().find(|login| login.local) else { return Ok(false) };
    let live = Client::resume(&context.home, own)?.delegations(&Listing::default()).await;
    let Some(first) = live.ok().and_then(|page| page.items.into_iter().next()) else {
        return Ok(false);
    };
    let agent = first.terms.agent;
    let question = format!("Agents such as {agent} still use this server. Leave it running? [Y/n]");
    let mut signals = Signals::listen()?;
    Ok(tokio::select! {
        answer = tokio::task::spawn_blocking(move || ask(&question)) => answer?.is_ok_and(|it| !it.starts_with(['n', 'N'])),
        () = signals.stop() => false,
    })
}

/// Checked before anything is started for the console's sake.
pub fn require_terminal() -> anyhow::Result<()> {
    ensure!(
        std::io::stdin().is_terminal() && std::io::stdout().is_terminal(),
        "the console needs a terminal; in a script, use commands such as `sayso approvals list`"
    );
    Ok(())
}

async fn first_run(context: &Context) -> CommandResult {
    note(
        "Sayso is not set up here yet.\n  \
         To look around first:  sayso demo\n  \
         To join your team's:   sayso login URL --invite CODE",
    );
    let answer = ask(&format!("Make a server's home in {}? [y/N]", context.home.display()))?;
    if ["y", "yes"].contains(&answer.to_lowercase().as_str()) {
        return Init::default().run(context).await;
    }
    note("Nothing was made.");
    Ok(Exit::Done)
}

/// The current login, then each other one.
fn resume_all(context: &Context, saved: &Logins) -> anyhow::Result<Vec<Login>> {
    let client = Client::resume(&context.home, saved.current()?)?;
    let mut logins = vec![Login { label: saved.current.clone(), client }];
    for (label, login) in saved.registries.iter().filter(|(name, _)| **name != saved.current) {
        match Client::resume(&context.home, login) {
            Ok(client) => logins.push(Login { label: label.clone(), client }),
            Err(error) => note(format!("warning: the login {label} is left out: {error:#}")),
        }
    }
    Ok(logins)
}

/// Passphrases are asked now: once open, the console has the keyboard. Without its key a login
/// can still look, and stop.
async fn unlock(logins: &[Login]) {
    for Login { label, client } in logins {
        if let Err(error) = async { client.signer()?.unlock().await }.await {
            note(format!("warning: the login {label} cannot sign: {error:#}"));
        }
    }
}

async fn serve_unless_served(context: &Context, saved: &Logins) -> anyhow::Result<Option<Running>> {
    let home = &context.home;
    if !server::is_home(home)
        || !saved.registries.values().any(|login| login.local)
        || detach::is_served(context).await?
    {
        return Ok(None);
    }
    serve::log_to(detach::open_log(home)?, false)?;
    server::start(home, Arc::new(SystemClock)).await.map(Some)
}
