//! `sayso audit verify`

use std::fs::File;
use std::io;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, anyhow};

use super::RECORDS_BAR;
use crate::api::Export;
use crate::cli::context::{Context, note, read_source};
use crate::cli::exit::{CommandResult, Exit};
use crate::cli::layout::{Summary, moment};
use crate::cli::progress;
use crate::client::Witness;
use crate::ledger::{Bundle, Checkpoint, Mark, Trust, Verification, Verifier};
use crate::model::signature::PublicKey;
use crate::model::source::Source;

const CHUNK: u64 = 256 << 10;
/// More than a checkpoint's line.
const TAIL: u64 = 4096;
const LARGEST_BUNDLE: u64 = 256 << 20;

pub async fn run(context: &Context, file: Option<PathBuf>, key: Option<String>) -> CommandResult {
    let is_given = key.is_some();
    let key = match key {
        Some(given) => read_key(&given)?,
        None => {
            let logins = context.logins()?;
            let pinned = logins.current().map(|login| login.about.key.clone());
            pinned.context(
                "give the registry's key with --key; a key taken from the file being \
                     verified proves nothing",
            )?
        }
    };
    let verdict = match file {
        Some(file) => {
            let remembered = remembered(context, &key)?;
            let trust = Trust { key, remembered, is_current: false, payloads: true };
            offline(&file, trust).with_context(|| format!("cannot read {}", file.display()))?
        }
        None => {
            let client = context.client()?;
            let key = if is_given { key } else { client.registry_key().await? };
            let download = client.download_ledger(Export::default(), key).await?;
            let bar = progress::bar(RECORDS_BAR)?;
            download.verify(|done, total| progress::advance(&bar, done, total)).await?
        }
    };
    context.answer(&verdict, card(&verdict))?;
    Ok(Exit::done_if(verdict.ok))
}

pub fn card(verdict: &Verification) -> Summary {
    let mut card = Summary::new(verdict);
    if verdict.ok {
        let Verification { dispatches, approved, .. } = verdict;
        card.list("registry", &verdict.registry)
            .list("signed", verdict.signed_at.map(moment))
            .list("checkpoints", Some(verdict.checkpoints).filter(|count| *count > 0))
            .field("people's signatures", verdict.signatures)
            .field("dispatches", format!("{dispatches}, of which people approved {approved}"))
            .list("payloads", Some(verdict.payloads).filter(|count| *count > 0));
    }
    card
}

fn read_key(given: &str) -> anyhow::Result<PublicKey> {
    let is_file = Path::new(given).is_file();
    let text = if is_file { read_source(Path::new(given))?.text } else { given.to_owned() };
    text.parse().map_err(|cause| {
        anyhow!("--key takes what `sayso audit key` prints, or a file that holds it; {cause}")
    })
}

/// What this home has seen of the registry with that key, if it has joined it.
fn remembered(context: &Context, key: &PublicKey) -> anyhow::Result<Vec<Mark>> {
    match context.logins()?.registries.values().find(|login| login.about.key == *key) {
        Some(login) => Ok(Witness::of(&context.home, &login.about.registry).marks()?),
        None => Ok(Vec::new()),
    }
}

fn offline(path: &Path, mut trust: Trust) -> anyhow::Result<Verification> {
    if path == Path::new("-") {
        return check(io::stdin().lock(), None, trust);
    }
    let mut file = File::open(path)?;
    let length = Some(file.metadata()?).filter(|it| it.is_file()).map(|it| it.len());
    if let Some(length) = length {
        let mut tail = Vec::new();
        file.seek(SeekFrom::Start(length.saturating_sub(TAIL)))?;
        (&file).take(TAIL).read_to_end(&mut tail)?;
        file.rewind()?;
        trust.payloads = Checkpoint::ending(&tail).is_none_or(|last| last.payloads > 0);
    }
    check(file, length, trust)
}

fn check(mut input: impl Read, length: Option<u64>, trust: Trust) -> anyhow::Result<Verification> {
    let mut chunk = Vec::new();
    input.by_ref().take(CHUNK).read_to_end(&mut chunk)?;
    if Bundle::starts(&chunk) {
        let whole = input.take(LARGEST_BUNDLE).read_to_end(&mut chunk)? as u64;
        let limit = LARGEST_BUNDLE >> 20;
        anyhow::ensure!(whole < LARGEST_BUNDLE, "a bundle is past the limit of {limit} MiB");
        return Ok(Bundle::verify(&Source::decode("the bundle", &chunk)?.text, trust.key));
    }
    let seen = trust.remembered.iter().map(|mark| mark.seq).max().unwrap_or(0);
    let mut verifier = Verifier::new(trust);
    let bar = progress::bar(match length {
        Some(_) => "{wide_bar} {bytes} of {total_bytes}, {eta} left",
        None => "{spinner} {bytes}",
    })?;
    bar.set_length(length.unwrap_or(0));
    while !chunk.is_empty() && !verifier.is_broken() {
        verifier.feed(&chunk);
        bar.inc(chunk.len() as u64);
        chunk.clear();
        input.by_ref().take(CHUNK).read_to_end(&mut chunk)?;
    }
    let verdict = verifier.finish();
    drop(bar);
    if verdict.ok && verdict.head.seq < seen {
        note(format!("This export is not the newest: this home has seen record {seen}."));
    }
    Ok(verdict)
}
