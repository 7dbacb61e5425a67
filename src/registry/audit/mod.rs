//! Evidence for outsiders: checkpoints, exports and bundles, and the erasing of payloads.

mod bundle;
mod export;
mod prune;

use super::Registry;
use crate::api::{Earlier, LedgerHead};
use crate::ledger::{Actor, Checkpoint, Event};
use crate::model::problem::{Outcome, Problem, ProblemCode};

impl Registry {
    /// A checkpoint of the ledger as it stands, which is not stored. Anybody who is logged in may
    /// be a witness.
    pub async fn ledger_head(&self, Earlier { earlier }: Earlier) -> Outcome<LedgerHead> {
        let mut db = self.store.read().await?;
        let checkpoint = Checkpoint::of(self.id(), db.head().await?.mark(), self.now());
        let earlier = match earlier {
            Some(seq) => db.line_digest(seq).await?,
            None => None,
        };
        Ok(LedgerHead { checkpoint: self.sign_checkpoint(checkpoint)?, earlier })
    }

    /// Appends a checkpoint, unless nothing has been recorded since the last one.
    pub async fn store_checkpoint(&self) -> Outcome<()> {
        if self.store.read().await?.ends_with_checkpoint().await? {
            return Ok(());
        }
        let mut tx = self.store.begin_unhurried().await?;
        let checkpoint = self.sign_checkpoint(Checkpoint::of(self.id(), tx.mark(), tx.now()))?;
        tx.record(Actor::Sayso, self.id(), Event::Checkpoint { checkpoint });
        tx.mark_routine();
        Ok(tx.commit().await?)
    }

    fn sign_checkpoint(&self, checkpoint: Checkpoint) -> Outcome<Checkpoint> {
        checkpoint.sign(self.key.private()).map_err(unsigned)
    }
}

fn unsigned(error: ssh_key::Error) -> Problem {
    ProblemCode::Unavailable.because(format!("the registry cannot sign: {error}"))
}
