//! Copying a SQLite home: to a backup, or for good into PostgreSQL.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};

use super::config::{Config, is_postgres};
use super::home::{CONFIG_FILE, DATABASE_FILE, KEY_FILE, Lock, is_home};
use crate::model::source::Source;
use crate::net::write_private;
use crate::providers::settings::Template;
use crate::store;
use crate::store::{Copied, Location};

pub const MOVED_FILE: &str = "sayso.db.moved";

/// Makes `to` a home as of one commit. It appears whole or not at all. The inner error says that
/// its ledger is broken: the backup is kept, since it may be the evidence.
///
/// `keep_logins` saves the home's logins in the copy, and names their key files.
pub async fn backup(
    home: &Path,
    to: &Path,
    keep_logins: fn(&Path, &Path) -> anyhow::Result<Vec<String>>,
) -> anyhow::Result<Result<Copied, String>> {
    let Location::Sqlite(file) = store_of(home)? else {
        bail!("this home's store is PostgreSQL: back it up with pg_dump, and keep {KEY_FILE}");
    };
    let to = std::path::absolute(to)?;
    let free = !to.exists() || to.read_dir().is_ok_and(|mut inside| inside.next().is_none());
    ensure!(free, "{} is already there and not empty; name a new or empty folder", to.display());
    let failed = || format!("cannot write {}", to.display());
    let parent = to.parent().with_context(failed)?;
    std::fs::create_dir_all(parent).with_context(failed)?;
    let scratch = tempfile::Builder::new().prefix(".sayso-").tempdir_in(parent);
    let scratch = scratch.with_context(failed)?;

    // `write_private` makes the folder, and the store takes the mode of its empty file.
    let made = scratch.path().join("home");
    write_private(&made.join(DATABASE_FILE), "")?;
    // With these beside the store, a backup can be served and logged in to.
    let keys = keep_logins(home, &made)?;
    for name in [CONFIG_FILE, KEY_FILE].into_iter().chain(keys.iter().map(String::as_str)) {
        match std::fs::read(home.join(name)) {
            Ok(bytes) => write_private(&made.join(name), &Source::decode(name, &bytes)?.text)?,
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error).with_context(|| format!("cannot read {name}")),
        }
    }
    let copied = store::snapshot(&file, &made.join(DATABASE_FILE)).await.with_context(failed)?;
    if to.exists() {
        std::fs::remove_dir(&to).with_context(failed)?;
    }
    std::fs::rename(&made, &to).with_context(failed)?;
    Ok(copied)
}

/// Copies the store, points `sayso.toml` at the copy, and sets the old file aside so that the
/// ledger cannot go on in two places. Run again, it finishes an attempt that was cut short.
pub async fn move_to_postgres(home: &Path, to: &Template) -> anyhow::Result<Copied> {
    let url = to.fill().map_err(|cause| anyhow!(cause))?;
    ensure!(is_postgres(&url), "the database's URL must start with postgres://");
    let location = store_of(home)?;
    let Location::Sqlite(file) = &location else {
        bail!("this home's store is PostgreSQL already");
    };
    let _lock = Lock::take(home, &location).context("stop the server first")?;
    let config = with_database(home, to)?;
    let copied = store::move_to_postgres(file, &url).await.context("nothing was moved")?;
    write_private(&home.join(CONFIG_FILE), &config)?;
    for suffix in ["", "-wal", "-shm"] {
        let [old, new]: [PathBuf; 2] =
            [DATABASE_FILE, MOVED_FILE].map(|name| home.join(format!("{name}{suffix}")));
        if old.exists() {
            std::fs::rename(&old, new)
                .with_context(|| format!("cannot rename {}", old.display()))?;
        }
    }
    Ok(copied)
}

fn store_of(home: &Path) -> anyhow::Result<Location> {
    ensure!(is_home(home), "{} is not a server's home", home.display());
    Ok(Config::load(home)?.database)
}

/// The home's configuration, comments and all, with the URL as it was typed.
fn with_database(home: &Path, url: &Template) -> anyhow::Result<String> {
    let file = home.join(CONFIG_FILE);
    let bytes = if file.exists() { std::fs::read(file)? } else { Vec::new() };
    let text = Source::decode(CONFIG_FILE, &bytes)?.text;
    Ok(format!("database = {}\n{text}", toml::Value::from(url.written())))
}
