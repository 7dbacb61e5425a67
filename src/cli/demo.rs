//! `sayso demo`

use serde_json::json;

use super::console::require_terminal;
use super::context::{Context, note};
use super::exit::{CommandResult, Exit};
use super::signals::Signals;
use crate::console::{self, Login, Options};
use crate::demo::shop::{Door, Shop};
use crate::demo::{self};

#[derive(clap::Args)]
pub struct Demo {
    /// Run only the sample shop, as a provider for your own Sayso server
    #[arg(long)]
    shop: bool,
    /// The shop's port on 127.0.0.1. Use 0 for any free port
    #[arg(long, requires = "shop", default_value_t = 7341)]
    port: u16,
    /// Make the demo's home in this new folder, so that other commands can use it as their home.
    /// It is deleted when the demo ends. Default: a temporary folder
    #[arg(long, value_name = "DIR", conflicts_with = "shop")]
    dir: Option<std::path::PathBuf>,
}

impl Demo {
    pub async fn run(self, context: &Context) -> CommandResult {
        // Caught from the start, so that the temporary folders are removed however it ends.
        let mut signals = Signals::listen()?;
        if self.shop {
            return shop_alone(context, self.port, signals).await;
        }
        require_terminal()?;
        let demo = tokio::select! {
            started = demo::Demo::start(self.dir.as_deref()) => started?,
            _ = signals.next() => return Ok(Exit::Done),
        };
        let logins = demo.logins().into_iter().map(|(label, client)| Login { label, client });
        let home = Some(demo.home().to_owned());
        let options = Options { logins: logins.collect(), home, read_only: false, open: None };
        let shown = console::run(options).await;
        demo.stop().await;
        shown?;
        note("The demo's temporary home was deleted. `sayso init` makes a permanent one.");
        Ok(Exit::Done)
    }
}

async fn shop_alone(context: &Context, port: u16, mut signals: Signals) -> CommandResult {
    let running = Shop::start_on(port).await?;
    let (shop, orders) = (running.url(Door::Shop), running.url(Door::Orders));
    let next = if context.json { "" } else { " Add this to sayso.toml:" };
    note(format!("The sample shop runs until Ctrl-C, and keeps nothing.{next}"));
    let providers = json!({"providers": {"shop": {"url": shop}, "orders": {"url": orders}}});
    context.answer(&providers, format!("\n{}", toml::to_string(&providers)?))?;
    signals.next().await;
    Ok(Exit::Done)
}
