//! `sayso serve`

use std::sync::Arc;

use anyhow::{Context as _, bail};
use serde_json::json;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use super::context::Context;
use super::detach;
use super::exit::{CommandResult, Exit};
use super::signals::{Signal, Signals};
use crate::model::time::SystemClock;
use crate::server;
use crate::server::Running;

const LOG_VARIABLE: &str = "SAYSO_LOG";
const DEFAULT_LOG: &str = "warn,sayso=info";

#[derive(clap::Args)]
pub struct Serve {
    /// Tell Sayso that the store was restored from an older copy, such as a machine snapshot. The
    /// server starts with all calls stopped
    #[arg(long)]
    restored: bool,
    /// Run the server in the background, and log to server.log in the home
    #[arg(long)]
    detach: bool,
    /// Stop this home's server, once its running calls have finished
    #[arg(long, conflicts_with_all = ["detach", "restored"])]
    stop: bool,
}

impl Serve {
    pub async fn run(self, context: &Context) -> CommandResult {
        if self.stop {
            let pid = detach::stop(&context.home).await?;
            return context.answer(&json!({"pid": pid}), "The server has stopped.");
        }
        if self.detach {
            let home = &context.home;
            anyhow::ensure!(
                server::is_home(home),
                "{} is not a server's home; run `sayso init`",
                home.display()
            );
            let server = detach::start(home, self.restored).await?;
            let text = format!("Listening on {}, until `sayso serve --stop`.", server.url);
            return context.answer(&server, text);
        }
        log_to(std::io::stderr, context.json)?;
        let mut signals = Signals::listen()?;
        let (home, clock) = (&context.home, Arc::new(SystemClock));
        let start = async {
            match self.restored {
                true => server::start_restored(home, clock).await,
                false => server::start(home, clock).await,
            }
        };
        let server = tokio::select! {
            started = start => started?,
            () = signals.stop() => return Ok(Exit::Done),
        };
        let _until_stopped = detach::claim(home);
        let url = server.url();
        let text = format!("Listening on {url}. Agents connect to {url}mcp.");
        context.answer(&json!({"url": url}), text)?;
        while let Signal::HangUp = signals.next().await {
            match server.reload().await {
                Ok(()) => tracing::info!("reread the providers"),
                Err(error) => tracing::error!(
                    "the providers were not reloaded, so the old ones stay in use: {error}"
                ),
            }
        }
        tracing::info!("stopping once running calls have finished");
        stop(server, &mut signals).await
    }
}

/// Lets running calls finish, unless asked a second time.
pub async fn stop(server: Running, signals: &mut Signals) -> CommandResult {
    tokio::select! {
        () = server.stop() => Ok(Exit::Done),
        () = signals.stop() => bail!("stopped at once; calls that were running have an unknown outcome"),
    }
}

pub fn log_to<W>(writer: W, json: bool) -> anyhow::Result<()>
where
    W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    let filter = std::env::var(LOG_VARIABLE).unwrap_or_else(|_| DEFAULT_LOG.into());
    let filter: Targets = filter.parse().with_context(|| format!("{LOG_VARIABLE} is wrong"))?;
    let log = tracing_subscriber::fmt().with_max_level(LevelFilter::TRACE).with_writer(writer);
    // A log that cannot be written must not take a call down with it.
    let log = log.log_internal_errors(false).with_target(false);
    match json {
        true => log.json().finish().with(filter).try_init()?,
        false => log.finish().with(filter).try_init()?,
    }
    Ok(())
}
