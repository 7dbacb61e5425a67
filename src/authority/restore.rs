//! Noticing that the store is an older copy of itself, and taking away the authority in it.
//!
//! An approval in such a copy may have been used since, and a budget spent. A backup carries a mark
//! that says what it is. For any other copy, the server keeps the ledger's head in a file outside
//! the database, and moves it before each write is sent.

use std::collections::BTreeSet;
use std::fs::{File, OpenOptions};
use std::io;
use std::io::{Read, Seek, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::voiding::Touched;
use crate::ledger::{Actor, Event, Mark};
use crate::model::capability::Epoch;
use crate::model::ids::{RegistryId, StopId};
use crate::model::incident::{Incident, IncidentKind};
use crate::model::instance::Instance;
use crate::model::json;
use crate::model::problem::Outcome;
use crate::model::stop::{Stop, StopScope, StopState};
use crate::model::sync::lock;
use crate::model::time::Timestamp;
use crate::model::user::Remark;
use crate::store::{Db, Fact, Setting, Store, Stored, Tx};

/// The file is always this long and is written in place, so that a full disk does not stop it.
const FILE_BYTES: usize = 512;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct KnownHead {
    registry: RegistryId,
    #[serde(flatten)]
    mark: Mark,
    epoch: Epoch,
    at: Timestamp,
    last_payment: Option<Timestamp>,
}

/// The newest record that this server knows to have been committed.
pub struct HeadFile {
    known: Mutex<Option<KnownHead>>,
    file: Mutex<File>,
    /// Counts the changes to `known`.
    changes: AtomicU64,
    /// Held while the file is written, so that the writes of one commit share that.
    saved: tokio::sync::Mutex<Saved>,
}

/// How many changes are in the file, and how many are sure to be on the disk.
#[derive(Default)]
struct Saved {
    written: u64,
    synced: u64,
}

impl HeadFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.read(true).write(true).create(true).truncate(false).open(path)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok(Self {
            known: Mutex::new(serde_json::from_slice(&bytes).ok()),
            file: Mutex::new(file),
            changes: AtomicU64::new(0),
            saved: Default::default(),
        })
    }

    fn save(&self, durably: bool) -> io::Result<()> {
        let mut file = lock(&self.file);
        let text = json::to_string(&*lock(&self.known));
        file.rewind()?;
        file.write_all(format!("{text:<0$}\n", FILE_BYTES - 1).as_bytes())?;
        if durably { file.sync_data() } else { Ok(()) }
    }
}

pub struct RestoreGuard {
    pub store: Arc<Store>,
    pub instance: Arc<Instance>,
    pub head_file: Arc<HeadFile>,
}

impl RestoreGuard {
    fn known_head(&self) -> Option<KnownHead> {
        lock(&self.head_file.known).clone().filter(|known| known.registry == self.instance.registry)
    }

    /// Moves the file to the newest commit. Before a payment it waits for the disk.
    pub async fn note_head(&self, is_payment: bool) -> io::Result<()> {
        {
            let mut known = lock(&self.head_file.known);
            let (head, at) = (self.store.head(), self.store.now());
            let last_payment =
                is_payment.then_some(at).or(known.as_ref().and_then(|it| it.last_payment));
            let registry = self.instance.registry.clone();
            *known = Some(KnownHead {
                registry,
                mark: head.mark(),
                epoch: head.epoch,
                at,
                last_payment,
            });
        }
        let own = self.head_file.changes.fetch_add(1, Ordering::SeqCst) + 1;
        let mut saved = self.head_file.saved.lock().await;
        if own > if is_payment { saved.synced } else { saved.written } {
            let (file, all) =
                (Arc::clone(&self.head_file), self.head_file.changes.load(Ordering::SeqCst));
            tokio::task::spawn_blocking(move || file.save(is_payment)).await??;
            *saved = Saved { written: all, synced: if is_payment { all } else { saved.synced } };
        }
        Ok(())
    }

    /// What [`Self::has_lost_records`] reads.
    pub fn fact(&self) -> Option<Fact> {
        self.known_head().map(|known| Fact::Record(known.mark.seq))
    }

    /// Whether the ledger lacks a record that this server has seen, and nobody has dealt with that.
    pub async fn has_lost_records(&self, db: &mut Db) -> Stored<bool> {
        let Some(known) = self.known_head() else { return Ok(false) };
        if db.line_digest(known.mark.seq).await? == Some(known.mark.hash) {
            return Ok(false);
        }
        Ok(db
            .setting::<Timestamp>(Setting::Restored)
            .await?
            .is_none_or(|handled| handled < known.at))
    }

    /// At start-up, before any call is served. `declared` is the operator's word that it was restored.
    pub async fn check_for_restore_at_start(&self, declared: bool) -> Outcome<()> {
        self.known_head().into_iter().for_each(|known| self.store.keep_clock_past(known.at));
        let mut tx = self.store.begin_first().await?;
        let backup = tx.setting::<Timestamp>(Setting::Backup).await?;
        let has_lost = self.has_lost_records(&mut tx).await?;
        if declared || has_lost || backup.is_some() {
            self.handle_restore(tx, backup, has_lost).await?;
        }
        self.note_head_or_warn().await;
        Ok(())
    }

    /// While running, since a database on another machine can be put back under a live server.
    pub async fn check_for_restore(&self) -> Outcome<()> {
        if self.has_lost_records(&mut self.store.read().await?).await? {
            let mut tx = self.store.begin_first().await?;
            if self.has_lost_records(&mut tx).await? {
                self.handle_restore(tx, None, true).await?;
            }
        }
        self.note_head_or_warn().await;
        Ok(())
    }

    async fn note_head_or_warn(&self) {
        if let Err(error) = self.note_head(false).await {
            tracing::warn!(%error, "the ledger's head could not be noted outside the database");
        }
    }

    async fn handle_restore(
        &self,
        mut tx: Tx,
        backup: Option<Timestamp>,
        has_lost: bool,
    ) -> Outcome<()> {
        let (lost, now) = (self.known_head().filter(|_| has_lost), tx.now());
        let summary = describe(tx.mark(), backup, lost.as_ref());
        tracing::error!("{summary}");
        let event = Event::RegistryRestored { lost: lost.as_ref().map(|it| it.mark) };
        tx.record(Actor::Sayso, "restore", event);
        tx.remove_setting(Setting::Backup).await?;
        tx.put_setting(Setting::Restored, &now).await?;
        tx.raise_epoch_past(
            lost.map(|it| it.epoch).unwrap_or_default().max(self.store.head().epoch),
        );

        let placed = Remark::new(None, now, "the store was restored from an older copy");
        let (id, scope) = (StopId::generate(now), StopScope::All);
        tx.record(
            Actor::Sayso,
            &id,
            Event::StopPlaced { scope: scope.clone(), reason: placed.reason.clone() },
        );
        let stop = Stop { id, state: StopState::Active, scope, placed, lifted: None };
        tx.put_stop(&stop).await?;
        let mut touched = Touched::find(&mut tx, now, |_| true, |_| true).await?;
        touched.void(&mut tx, &stop.placed, stop.denial()).await?;

        let mut payments = tx.versions().await?;
        payments.retain(|version| version.contract.is_payment());
        for mut delegation in tx.live_delegations(now).await? {
            let terms = &delegation.terms;
            if terms.budget.is_some() || payments.iter().any(|version| terms.covers(version)) {
                delegation.awaits_renewal = true;
                tx.update_delegation(&delegation).await?;
            }
        }
        let incident = Incident::new(IncidentKind::Restore, summary, now);
        tx.raise_incident(incident, stop.id.as_str(), &BTreeSet::new()).await?;
        Ok(tx.commit().await?)
    }
}

fn describe(end: Mark, backup: Option<Timestamp>, lost: Option<&KnownHead>) -> String {
    let copy = backup.map_or("an older copy".to_owned(), |at| format!("a backup of {at}"));
    let reached = lost.map(|KnownHead { mark, at, last_payment, .. }| {
        let paid = last_payment.map(|at| format!(", and last sent a payment at {at}"));
        format!(" This server had seen record {} by {at}{}.", mark.seq, paid.unwrap_or_default())
    });
    format!(
        "The store was restored from {copy}, which ends at record {}.{} Payments, their \
         idempotency keys, stops and revocations since then are not in it, so a repeat of such a \
         payment would be paid again. All calls are stopped, and approvals and grants are void. \
         Compare with the providers' own records and repeat any revocation. Then run `sayso stops \
         lift`, and `sayso delegations renew` for each that `sayso delegations list --all` shows \
         as expired at the restore.",
        end.seq,
        reached.unwrap_or_default()
    )
}
