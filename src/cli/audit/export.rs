//! `sayso audit export` and `sayso audit bundle`. Each verifies what it writes.

use std::io::Write;
use std::path::Path;

use anyhow::{Context as _, ensure};
use tempfile::NamedTempFile;

use super::RECORDS_BAR;
use super::verify::card;
use crate::api::Export;
use crate::cli::context::{Context, note};
use crate::cli::exit::{CommandResult, Exit};
use crate::cli::progress;
use crate::ledger::{Bundle, Verification};
use crate::model::ids::CallId;
use crate::model::text::terminal_safe_json;

/// A broken ledger is written whole all the same: it is evidence.
pub async fn ledger(context: &Context, path: &Path, export: Export) -> CommandResult {
    let (client, mut out) = (context.client()?, Out::open(path)?);
    let mut download = client.download_ledger(export, client.registry_key().await?).await?;
    let bar = progress::bar(RECORDS_BAR)?;
    while let Some(chunk) = download.chunk().await? {
        out.write(&chunk)?;
        let (done, total) = download.progress();
        progress::advance(&bar, done, total);
    }
    drop(bar);
    out.close(context, &download.verify(|_, _| {}).await?)
}

pub async fn bundle(context: &Context, id: &CallId, path: &Path, export: Export) -> CommandResult {
    let (client, mut out) = (context.client()?, Out::open(path)?);
    let text = terminal_safe_json(&format!("{:#}\n", client.bundle(id, export).await?));
    out.write(text.as_bytes())?;
    out.close(context, &Bundle::verify(&text, client.registry_key().await?))
}

/// A file takes its name only once it is whole, so a failed export spoils no earlier one.
struct Out<'a> {
    path: &'a Path,
    /// Absent for stdout.
    file: Option<NamedTempFile>,
}

impl<'a> Out<'a> {
    fn open(path: &'a Path) -> anyhow::Result<Self> {
        if path == Path::new("-") {
            return Ok(Self { path, file: None });
        }
        let replaceable = path.symlink_metadata().map_or(true, |it| it.is_file());
        ensure!(replaceable, "{} is not a plain file; name one, or - for stdout", path.display());
        let whole = std::path::absolute(path)?;
        let file = NamedTempFile::new_in(whole.parent().unwrap_or(&whole));
        Ok(Self { path, file: Some(file.with_context(|| unwritable(path))?) })
    }

    fn write(&mut self, bytes: &[u8]) -> anyhow::Result<()> {
        let written = match &mut self.file {
            Some(file) => file.write_all(bytes),
            None => std::io::stdout().write_all(bytes),
        };
        written.with_context(|| unwritable(self.path))
    }

    fn close(self, context: &Context, verdict: &Verification) -> CommandResult {
        match self.file {
            Some(file) => {
                file.as_file().sync_all().with_context(|| unwritable(self.path))?;
                file.persist(self.path).with_context(|| unwritable(self.path))?;
                context.answer(verdict, card(verdict).field("written to", self.path.display()))?;
            }
            None => note(verdict),
        }
        Ok(Exit::done_if(verdict.ok))
    }
}

fn unwritable(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
