//! `sayso backup` and `sayso migrate`

use std::path::{Component, Path, PathBuf};

use serde_json::json;

use super::context::Context;
use super::exit::{CommandResult, Exit};
use crate::client::Logins;
use crate::providers::settings::Template;
use crate::server::relocate;
use crate::server::relocate::MOVED_FILE;
use crate::store::Copied;

#[derive(clap::Args)]
pub struct Backup {
    /// A new or empty folder for the copy. The copy is a complete home that a server can run from
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

#[derive(clap::Args)]
pub struct Migrate {
    /// The postgres:// URL of an empty database. It is written to sayso.toml as typed, so use
    /// '${NAME}' to read the password from an environment variable
    #[arg(long, value_name = "URL")]
    to: String,
}

impl Backup {
    pub async fn run(self, context: &Context) -> CommandResult {
        let folder = self.folder.display().to_string();
        match relocate::backup(&context.home, &self.folder, keep_own_logins).await? {
            Ok(Copied { records, head }) => context.answer(
                &json!({"folder": folder, "records": records, "head": head}),
                format!(
                    "Backed up to {folder}, with {records} ledger records. The backup contains \
                     the registry's key, so protect it as you protect the home."
                ),
            ),
            Err(fault) => {
                let text = format!("Backed up to {folder}, but {fault}. Run `sayso audit verify`.");
                context.answer(&json!({"folder": folder, "fault": fault}), text)?;
                Ok(Exit::Negative)
            }
        }
    }
}

impl Migrate {
    pub async fn run(self, context: &Context) -> CommandResult {
        let copied = relocate::move_to_postgres(&context.home, &Template::new(self.to)).await?;
        let text = format!(
            "Moved to PostgreSQL, where the chain of all {} ledger records is intact. sayso.toml \
             now names that database, and the old store is {MOVED_FILE}.",
            copied.records
        );
        context.answer(&copied, text)
    }
}

/// Saves the logins to this registry, and none to others. Gives their keys that lie in the home.
fn keep_own_logins(home: &Path, to: &Path) -> anyhow::Result<Vec<String>> {
    let mut logins = Logins::load(home)?;
    logins.registries.retain(|_, login| login.local);
    if !logins.registries.contains_key(&logins.current) {
        logins.current = logins.registries.keys().next().cloned().unwrap_or_default();
    }
    logins.save(to)?;
    let keys = logins.registries.values().map(|login| &login.signing_key);
    let inside = keys.filter(|key| key.components().all(|it| matches!(it, Component::Normal(_))));
    Ok(inside.map(|key| key.to_string_lossy().into_owned()).collect())
}
