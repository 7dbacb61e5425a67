//! The terminal console.
//!
//! [`state::State`] takes a message and answers with effects, and does no I/O. `io` carries the
//! effects out, `view` draws the state, and each file in `screens` says how one kind of thing is
//! listed and decided on. Its modules use each other in one direction: `keys`, `theme` and
//! `settings`, then `context` and `request`, `dialog`, `screens`, `state`, `view` and `io`.

mod context;
mod dialog;
pub mod io;
pub mod keys;
pub mod request;
pub(crate) mod screens;
pub mod settings;
pub mod state;
pub mod theme;
pub mod view;

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::ensure;
use settings::Settings;
use state::State;

use crate::client::Client;

pub struct Options {
    /// The console starts with the first.
    pub logins: Vec<Login>,
    /// Where `console.toml` and the person's own themes are.
    pub home: Option<PathBuf>,
    pub read_only: bool,
    /// The name of a list, or an id, to start at.
    pub open: Option<String>,
}

pub struct Login {
    pub label: String,
    pub client: Client,
}

#[derive(Debug)]
pub enum Ending {
    /// The person is still there.
    Quit,
    /// A signal came, or the terminal went away.
    CutOff,
}

pub async fn run(options: Options) -> anyhow::Result<Ending> {
    ensure!(!options.logins.is_empty(), "the console needs a login: run `sayso login`");
    ensure!(
        std::io::stdin().is_terminal() && std::io::stdout().is_terminal(),
        "the console needs a terminal; in a script, use commands such as `sayso approvals list`"
    );
    let mut settings = Settings::load(options.home.as_deref())?;
    settings.read_only |= options.read_only;
    let (labels, clients) = options.logins.into_iter().map(|it| (it.label, it.client)).unzip();
    let mut state = State::new(settings, labels);
    if let Some(place) = &options.open {
        state.open(place);
    }
    io::drive(state, clients).await
}
