//! What every command is given: the home, the login, and a way to answer.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Context as _;
use directories::ProjectDirs;
use serde::Serialize;

use super::Global;
use super::audit::alarm;
use super::exit::{CommandResult, Exit};
use super::layout::escape_lines;
use crate::client::{Client, Logins};
use crate::model::numerals;
use crate::model::problem::Problem;
use crate::model::source::Source;
use crate::model::text::terminal_safe_json;

pub struct Context {
    pub home: PathBuf,
    pub json: bool,
    login: Option<String>,
    /// The client that the command used, and whether the person was told of its alarm.
    pub connected: OnceLock<(Client, bool)>,
}

impl Context {
    pub(super) fn new(Global { home, login, json }: Global) -> anyhow::Result<Self> {
        let platform = || Some(ProjectDirs::from("", "", "sayso")?.data_local_dir().to_owned());
        let home = home.or_else(platform).context("there is no home folder: give --home DIR")?;
        Ok(Self { home: std::path::absolute(home)?, json, login, connected: OnceLock::new() })
    }

    /// The home's logins, with the one that was asked for as the current one.
    pub fn logins(&self) -> anyhow::Result<Logins> {
        let mut logins = Logins::load(&self.home)?;
        if let Some(name) = &self.login {
            logins.choose(name)?;
        }
        Ok(logins)
    }

    pub fn client(&self) -> anyhow::Result<Client> {
        let client = Client::resume(&self.home, self.logins()?.current()?)?;
        self.connected.get_or_init(|| (client.clone(), alarm::tell(&client)));
        Ok(client)
    }

    /// Prints the answer: `value` under `--json`, and otherwise `text`.
    pub fn answer(&self, value: &impl Serialize, text: impl Display) -> CommandResult {
        if self.json {
            print_json(value)?;
        } else {
            print(&escape_lines(&text.to_string()))?;
        }
        Ok(Exit::Done)
    }

    /// Prints text that Sayso itself wrote for another program, tabs and all.
    pub fn answer_with_file(&self, text: &str) -> CommandResult {
        if self.json {
            print_json(&serde_json::json!({"text": text}))?;
        } else {
            print(text.trim_end())?;
        }
        Ok(Exit::Done)
    }
}

/// Reads a contract, a policy or another file that a person wrote.
pub fn read_source(file: &Path) -> anyhow::Result<Source> {
    let bytes = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(Source::decode(&file.to_string_lossy(), &bytes).map_err(Problem::from)?)
}

pub fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    print(&terminal_safe_json(&numerals::restore(&serde_json::to_string_pretty(value)?)))
}

/// Tells the person something that is not the answer, and so stays out of a pipe.
pub fn note(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", escape_lines(&text.to_string()));
}

fn print(text: &str) -> anyhow::Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        // A reader such as `head` has all that it wants.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the answer"),
    }
}
