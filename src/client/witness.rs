//! The last checkpoint that a home saw, and the alarm when the server's history has lost it.

use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::{Client, Error, Result};
use crate::api::{Earlier, LedgerHead, endpoints};
use crate::ledger::{Check, Checkpoint, Mark, Verification};
use crate::model::ids::RegistryId;
use crate::model::text::Text;
use crate::model::time::{Clock, SystemClock, Timestamp};
use crate::net::write_private;

/// Where the server's ledger stands, and whether it still has what was seen before.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct History {
    pub checkpoint: Checkpoint,
    /// How far the ledger reached when it was last verified from here.
    pub verified: Option<Mark>,
    pub alarm: Option<Alarm>,
}

/// It stays until a person accepts the history as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alarm {
    pub at: Timestamp,
    pub cause: Text,
    /// The registry's own signature on the history that it no longer has.
    pub lost: Option<Checkpoint>,
}

impl fmt::Display for Alarm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "The ledger's history has changed: {}.", self.cause)
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Memory {
    /// Moves on at the server's word that it still has this one.
    seen: Option<Checkpoint>,
    /// Moves on only once the whole chain has been checked, so a lie cannot displace it.
    verified: Option<Mark>,
    alarm: Option<Alarm>,
    /// Earlier alarms, kept for their signatures.
    accepted: Vec<Alarm>,
}

impl Memory {
    fn raise(&mut self, cause: String) {
        let (at, lost) = (SystemClock.now(), self.seen.clone());
        self.alarm.get_or_insert(Alarm { at, cause: cause.into(), lost });
    }
}

/// What one home remembers of one registry.
#[derive(Default)]
pub struct Witness {
    /// Read anew each time, since the console and commands share it. Without one it is kept here.
    file: Option<PathBuf>,
    memory: Mutex<Memory>,
}

impl Witness {
    pub fn of(home: &Path, registry: &RegistryId) -> Self {
        let file = home.join("checkpoints").join(format!("{registry}.json"));
        Self { file: Some(file), ..Self::default() }
    }

    /// The records that the ledger is known to have had.
    pub fn marks(&self) -> Result<Vec<Mark>> {
        self.update(|it| it.seen.iter().map(Checkpoint::mark).chain(it.verified).collect())
    }

    pub(super) fn learn(&self, verdict: &Verification) -> Result<()> {
        self.update(|memory| match &verdict.fault {
            None if memory.verified.is_some_and(|it| it.seq > verdict.head.seq) => {}
            None => memory.verified = Some(verdict.head),
            Some(fault) if fault.check == Check::History => {
                let seq = fault.seq.unwrap_or_default();
                memory.raise(format!("record {seq} is not as this home saw it"));
            }
            Some(_) => {}
        })
    }

    fn update<T>(&self, change: impl FnOnce(&mut Memory) -> T) -> Result<T> {
        let mut memory = self.memory.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(file) = &self.file else {
            return Ok(change(&mut memory));
        };
        let failed = |cause: String| Error::not_sent(format!("{}: {cause}", file.display()));
        let stored: Memory = match std::fs::read(file) {
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|it| failed(it.to_string()))?,
            Err(error) if error.kind() == ErrorKind::NotFound => Memory::default(),
            Err(error) => return Err(failed(error.to_string())),
        };
        memory.clone_from(&stored);
        let answer = change(&mut memory);
        if *memory != stored {
            let text =
                serde_json::to_string_pretty(&*memory).map_err(|it| failed(it.to_string()))?;
            write_private(file, &text).map_err(|error| Error::not_sent(format!("{error:#}")))?;
        }
        Ok(answer)
    }
}

impl Client {
    /// The alarm that stands, without asking the server.
    pub fn alarm(&self) -> Result<Option<Alarm>> {
        self.0.witness.update(|memory| memory.alarm.clone())
    }

    /// Asks for a checkpoint, and remembers it if the server still has the last one.
    pub async fn witness(&self) -> Result<History> {
        let seen = self.0.witness.update(|memory| memory.seen.clone())?;
        let LedgerHead { checkpoint, earlier } = self.head(seen.as_ref().map(|it| it.seq)).await?;
        self.0.witness.update(|memory| {
            match seen {
                Some(seen) if checkpoint.seq < seen.seq => memory.raise(format!(
                    "it ends at record {}, and at {} it reached record {}",
                    checkpoint.seq, seen.at, seen.seq
                )),
                Some(seen) if earlier != Some(seen.hash) => memory.raise(format!(
                    "record {} is not the one that the registry signed at {}",
                    seen.seq, seen.at
                )),
                _ => {}
            }
            let is_newer = memory.seen.as_ref().is_none_or(|seen| seen.seq < checkpoint.seq);
            if is_newer && memory.alarm.is_none() {
                memory.seen = Some(checkpoint.clone());
            }
            History { checkpoint, verified: memory.verified, alarm: memory.alarm.clone() }
        })
    }

    /// Takes the server's history as it now is, and gives the alarm that this ends.
    pub async fn accept_history(&self) -> Result<Option<Alarm>> {
        let checkpoint = self.head(None).await?.checkpoint;
        self.0.witness.update(|memory| {
            let alarm = memory.alarm.take()?;
            (memory.seen, memory.verified) = (Some(checkpoint), None);
            memory.accepted.push(alarm.clone());
            Some(alarm)
        })
    }

    async fn head(&self, earlier: Option<i64>) -> Result<LedgerHead> {
        let head: LedgerHead =
            self.get(&endpoints::LEDGER_CHECKPOINT, &(), Earlier { earlier }).await?;
        let (checkpoint, about) = (&head.checkpoint, self.about());
        let is_signed = checkpoint.is_signed_by(&self.known_key())
            || checkpoint.is_signed_by(&self.registry_key().await?);
        if !is_signed || checkpoint.registry != about.registry || checkpoint.is_final {
            let cause = "the server's checkpoint is not signed by the pinned key";
            self.0.witness.update(|memory| memory.raise(cause.into()))?;
            return Err(Error::not_sent(cause.into()));
        }
        Ok(head)
    }
}
