//! `sayso providers import`: from a client's MCP settings to tables of `sayso.toml`.

mod config_file;
mod settings;
mod translate;
mod variables;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;

use self::config_file::{ConfigFile, InConfig};
use self::settings::Server;
use self::translate::Translation;
use super::context::{Context, note, read_source};
use super::exit::{CommandResult, Exit};
use super::layout::{Table, joined, row};
use crate::api::{ProviderState, ProviderSummary};
use crate::client::Client;
use crate::model::ids::ProviderName;
use crate::model::problem::Problem;
use crate::model::text::Text;
use crate::refuse;
use crate::server::home;

#[derive(clap::Args)]
pub struct Import {
    /// The MCP settings file of Claude Desktop, Claude Code, Codex, Cursor, Gemini CLI, VS Code,
    /// Windsurf or Zed, such as .mcp.json
    file: PathBuf,
    /// Import only the servers with these names
    #[arg(long, value_name = "NAME", num_args = 1..)]
    only: Vec<String>,
    /// Show what would be added, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// What became of one of a client's servers.
#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
enum ImportState {
    Added,
    /// `sayso.toml` already has it.
    Present,
    LeftOut,
}

/// It holds no value from the settings, since any of them may be a secret.
#[derive(Serialize)]
pub struct Imported {
    id: Text,
    state: ImportState,
    /// Why it was left out, or what needs a person's eye.
    notes: Vec<String>,
    /// What the server's environment has to hold.
    variables: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct Report {
    file: PathBuf,
    dry_run: bool,
    pub servers: Vec<Imported>,
    /// As a running server reported them once it had reread the file.
    providers: Option<Vec<ProviderSummary>>,
}

impl Import {
    pub fn all_of(file: PathBuf) -> Self {
        Self { file, only: vec![], dry_run: false }
    }

    pub async fn run(self, context: &Context) -> CommandResult {
        let mut report = self.write(&context.home)?;
        if report.has(ImportState::Added) && !self.dry_run {
            report.providers = reload(context).await;
        }
        context.answer(&report, report.text()?)?;
        Ok(Exit::done_if(report.has(ImportState::Added) || report.has(ImportState::Present)))
    }

    pub fn write(&self, home: &Path) -> anyhow::Result<Report> {
        let mut config = ConfigFile::open(home)?;
        let import = |server: &Server| import(server, &mut config);
        let servers = self.servers()?.iter().map(import).collect::<anyhow::Result<Vec<_>>>()?;
        let report =
            Report { file: config.path.clone(), dry_run: self.dry_run, servers, providers: None };
        if report.has(ImportState::Added) && !self.dry_run {
            config.save()?;
        }
        Ok(report)
    }

    fn servers(&self) -> anyhow::Result<Vec<Server>> {
        let (source, path) = (read_source(&self.file)?, std::path::absolute(&self.file)?);
        let mut servers = settings::read(&source, &path).map_err(Problem::from)?;
        let names: Vec<_> = servers.iter().map(|server| server.name.as_str()).collect();
        let is_named =
            |server: &str, name: &str| name == server || name == translate::provider_name(server);
        if let Some(unknown) =
            self.only.iter().find(|name| !names.iter().any(|it| is_named(it, name)))
        {
            refuse!(NotFound, "{} has no server {unknown}, only {}", source.file, names.join(", "));
        }
        servers.retain(|server| {
            self.only.is_empty() || self.only.iter().any(|name| is_named(&server.name, name))
        });
        Ok(servers)
    }
}

fn import(server: &Server, config: &mut ConfigFile) -> anyhow::Result<Imported> {
    let left_out = |cause: String| Imported {
        id: server.name.as_str().into(),
        state: ImportState::LeftOut,
        notes: vec![cause],
        variables: BTreeSet::new(),
    };
    let Translation { name, table, notes, variables } = match translate::server(server) {
        Ok(translation) => translation,
        Err(cause) => return Ok(left_out(cause)),
    };
    let (state, notes) = match config.presence(&name, &table) {
        InConfig::Same => (ImportState::Present, vec![]),
        InConfig::Other => {
            return Ok(left_out(format!(
                "there is already a provider {name}, with other settings"
            )));
        }
        InConfig::Absent => {
            config.add(&name, table)?;
            (ImportState::Added, notes)
        }
    };
    Ok(Imported { id: name.as_str().into(), state, notes, variables })
}

/// Has this home's server, if it runs, read the file again. The import stands either way.
async fn reload(context: &Context) -> Option<Vec<ProviderSummary>> {
    // Not the command's own client, after which a server that is not running would be a warning.
    let client = Client::resume(&context.home, context.logins().ok()?.current().ok()?).ok()?;
    let key = home::read_key(&context.home).ok()?;
    if client.registry_key().await.ok()? != key.public() {
        return None;
    }
    let refreshed = super::adopt_all::settled_providers(&client).await.inspect_err(|error| {
        note(format!("warning: the running server keeps the providers that it had: {error}"));
    });
    refreshed.ok()
}

impl Report {
    fn has(&self, state: ImportState) -> bool {
        self.servers.iter().any(|server| server.state == state)
    }

    fn live(&self, server: &Imported) -> Option<&ProviderSummary> {
        self.providers.iter().flatten().find(|it| it.id.as_str() == server.id.raw())
    }

    pub fn table(&self) -> String {
        let mut rows = vec![];
        for server in &self.servers {
            let status = self.live(server).map(|it| match it.tools {
                0 => format!("{}: {}", it.state, it.detail),
                tools => format!("{}, with {tools} tools", it.state),
            });
            let needs = server.variables.iter().map(|name| format!("needs ${{{name}}}"));
            let mut notes = status.into_iter().chain(needs).chain(server.notes.iter().cloned());
            rows.push(row![server.id, server.state, notes.next().unwrap_or_default()]);
            rows.extend(notes.map(|note| row!["", "", note]));
        }
        format!("{}\n", Table::new(["SERVER", "RESULT", "NOTES"], rows))
    }

    fn text(&self) -> anyhow::Result<String> {
        let mut text = self.table();
        let mut added = self.servers.iter().filter(|it| it.state == ImportState::Added).peekable();
        let first: Option<ProviderName> = added.peek().and_then(|it| it.id.raw().parse().ok());
        let Some(first) = first.filter(|_| !self.dry_run) else {
            return Ok(text + "Nothing was changed.");
        };
        writeln!(text, "Wrote {}.", self.file.display())?;
        if added.any(|server| !server.variables.is_empty()) {
            writeln!(text, "The server starts only with the variables above in its environment.")?;
        }
        let tried = self.servers.iter().filter_map(|server| self.live(server));
        let (up, down): (Vec<_>, Vec<_>) = tried.partition(|it| it.state == ProviderState::Up);
        let names = |all: &[&ProviderSummary]| joined(all.iter().map(|it| &it.id));
        match (&self.providers, up.is_empty(), down.is_empty()) {
            (None, ..) => {
                writeln!(text, "No provider was started, since no server is running here.")?
            }
            (_, true, _) => {
                return Ok(text + "None started. Fix that file, and run `sayso providers refresh`.");
            }
            (_, false, true) => writeln!(text, "Started: {}.", names(&up))?,
            (_, false, false) => {
                writeln!(text, "Started: {}. Did not start: {}.", names(&up), names(&down))?
            }
        }
        let first = up.first().map_or(first, |it| it.id.clone());
        let before = match self.file.parent().is_some_and(home::is_home) {
            false => "`sayso init`, `sayso serve`, then ",
            true if self.providers.is_none() => "`sayso serve`, then ",
            true => "",
        };
        Ok(format!("{text}Next: {before}`sayso capabilities adopt {first}`."))
    }
}
