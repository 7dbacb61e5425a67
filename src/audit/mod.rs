//! Evidence for outsiders: checkpoints, exports and bundles, and the erasing of payloads.

mod bundle;
mod export;
mod prune;
mod report;

use std::sync::Arc;

pub use self::report::Reports;
use crate::api::{Earlier, LedgerHead};
use crate::ledger::{Actor, Checkpoint, Event, LedgerEntry, LedgerFilter};
use crate::model::instance::Instance;
use crate::model::listing::{Listing, Page};
use crate::model::problem::{Outcome, Problem, ProblemCode};
use crate::model::server_key::ServerKey;
use crate::store::{Db, Store};

pub struct Audit {
    pub store: Arc<Store>,
    pub instance: Arc<Instance>,
}

impl Audit {
    pub async fn ledger(
        &self,
        listing: &Listing,
        filter: &LedgerFilter,
    ) -> Outcome<Page<LedgerEntry>> {
        Ok(self.store.read().await?.ledger_page(filter, listing).await?)
    }

    /// A checkpoint of the ledger as it stands, which is not stored. Anybody who is logged in may
    /// be a witness.
    pub async fn ledger_head(&self, Earlier { earlier }: Earlier) -> Outcome<LedgerHead> {
        let mut db = self.store.read().await?;
        let checkpoint =
            Checkpoint::of(&self.instance.registry, db.head().await?.mark(), self.store.now());
        let earlier = match earlier {
            Some(seq) => db.line_digest(seq).await?,
            None => None,
        };
        Ok(LedgerHead {
            checkpoint: sign(checkpoint, &*self.key_in_force(&mut db).await?)?,
            earlier,
        })
    }

    /// Appends a checkpoint, unless nothing has been recorded since the last one.
    pub async fn store_checkpoint(&self) -> Outcome<()> {
        if self.store.read().await?.ends_with_checkpoint().await? {
            return Ok(());
        }
        let mut tx = self.store.begin_unhurried().await?;
        let key = self.key_in_force(&mut tx).await?;
        let checkpoint = sign(Checkpoint::of(&self.instance.registry, tx.mark(), tx.now()), &key)?;
        tx.record(Actor::Sayso, &self.instance.registry, Event::Checkpoint { checkpoint });
        tx.mark_routine();
        Ok(tx.commit().await?)
    }

    /// As the store has it, since another replica may just have replaced it.
    async fn key_in_force(&self, db: &mut Db) -> Outcome<Arc<ServerKey>> {
        self.instance.key.signing_as(&db.identity().await?.key)
    }
}

fn sign(checkpoint: Checkpoint, key: &ServerKey) -> Outcome<Checkpoint> {
    checkpoint.sign(key.private()).map_err(unsigned)
}

fn unsigned(error: ssh_key::Error) -> Problem {
    ProblemCode::Unavailable.because(format!("the registry cannot sign: {error}"))
}
