//! `sayso audit`

pub mod alarm;
mod export;
mod list;
mod verify;

use std::path::PathBuf;

use serde_json::json;

use super::calls::past;
use super::context::Context;
use super::exit::{CommandResult, Exit};
use super::layout::{Summary, joined, moment};
use super::progress;
use crate::api::{Erasure, Export, Pruned};
use crate::model::ids::CallId;
use crate::model::time::Timestamp;

const RECORDS_BAR: &str = "{wide_bar} {human_pos} of {human_len} records, {eta} left";

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the ledger's records, newest first
    List(Box<list::List>),
    /// Write the whole ledger to a file that can be verified anywhere
    Export {
        /// The file to write, or - for stdout
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        /// Include the calls' arguments, readings and results, unless they were erased. The ledger
        /// records that you exported them
        #[arg(long)]
        payloads: bool,
    },
    /// Write one call's evidence as a readable, signed document
    Bundle {
        /// The call's id, from `sayso calls list`
        id: CallId,
        /// The file to write, or - for stdout
        #[arg(long, value_name = "FILE", default_value = "-")]
        out: PathBuf,
        /// Leave out the call's arguments, readings and result
        #[arg(long)]
        no_payloads: bool,
    },
    /// Verify the server's ledger, or verify an export or a bundle offline
    Verify {
        /// An export or a bundle, or - for stdin [default: the server's ledger]
        file: Option<PathBuf>,
        /// The registry's public key, or a file that contains it [default: the key pinned at login]
        #[arg(long, value_name = "PUBLIC-KEY")]
        key: Option<String>,
    },
    /// Print the registry's public key, as pinned by the current login
    Key,
    /// Show the ledger's latest checkpoint, and compare it with the last one that this home saw
    Checkpoint,
    /// Accept a changed ledger history and clear the alarm, for example after a restore
    Accept,
    /// Erase the arguments, readings and results of finished calls. The ledger still verifies
    #[command(group = clap::ArgGroup::new("which").required(true))]
    Prune {
        /// Erase for calls older than an age (90d), a local date (2027-01-31) or a time
        /// (2027-01-31T09:00:00Z)
        #[arg(long, visible_alias = "older-than", group = "which", value_name = "WHEN")]
        #[arg(value_parser = past)]
        before: Option<Timestamp>,
        /// Erase for this call only
        #[arg(long, group = "which", value_name = "ID")]
        call: Option<CallId>,
        /// Count what would be erased, and erase nothing
        #[arg(long)]
        dry_run: bool,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> CommandResult {
        match self {
            Self::List(list) => list.run(context).await,
            Self::Export { out, payloads } => {
                export::ledger(context, &out, Export { payloads }).await
            }
            Self::Bundle { id, out, no_payloads } => {
                export::bundle(context, &id, &out, Export { payloads: !no_payloads }).await
            }
            Self::Verify { file, key } => verify::run(context, file, key).await,
            Self::Key => {
                let about = context.logins()?.current()?.about.clone();
                context.answer(&json!({"registry": about.registry, "key": about.key}), &about.key)
            }
            Self::Checkpoint => checkpoint(context).await,
            Self::Accept => {
                let client = context.client()?;
                client.witness().await?;
                let ended = client.accept_history().await?;
                let said = match ended {
                    Some(_) => "The alarm is cleared. This home now follows the server's history.",
                    None => "There is no alarm: the server has all that this home has seen.",
                };
                context.answer(&json!({"accepted": ended}), said)
            }
            Self::Prune { before, call, dry_run } => {
                let erase = call.map_or(Erasure::Before(before.unwrap_or_default()), Erasure::Call);
                prune(context, erase, dry_run).await
            }
        }
    }
}

async fn checkpoint(context: &Context) -> CommandResult {
    let client = context.client()?;
    let history = client.witness().await?;
    let checkpoint = &history.checkpoint;
    let mut card = Summary::new(format!("The ledger of {}", checkpoint.registry));
    card.field("records", checkpoint.seq)
        .field("last line", checkpoint.hash)
        .field("signed", moment(checkpoint.at))
        .field("key", client.known_key().fingerprint())
        .field("verified to", joined(history.verified.map(|it| format!("record {}", it.seq))))
        .list("alarm", history.alarm.as_ref().map(|alarm| alarm.cause.raw()));
    context.answer(&history, card)?;
    Ok(Exit::done_if(history.alarm.is_none()))
}

async fn prune(context: &Context, erase: Erasure, dry_run: bool) -> CommandResult {
    let bar = progress::bar("{spinner} {human_pos} calls")?;
    let pruned = context.client()?.prune(erase, dry_run, |it| bar.set_position(it.calls)).await?;
    drop(bar);
    let Pruned { calls, payloads, kept, .. } = pruned;
    let verb = if dry_run { "Would erase" } else { "Erased" };
    let mut card = Summary::new(format!("{verb} the payloads of finished calls."));
    let why_kept = format!("{kept} that are not finished, are in doubt or have an open incident");
    card.field("calls", calls).field("payloads", payloads);
    card.list("kept", (kept > 0).then_some(why_kept));
    context.answer(&pruned, card)
}
