//! Calls that a crash or a stall left in flight. None is ever sent a second time.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::gates::denials::no_answer;
use crate::gates::lease::Leases;
use crate::gates::outcome::outcome_rows;
use crate::gates::presence::Presence;
use crate::gates::quotas::Quotas;
use crate::gates::verify::EffectVerifier;
use crate::model::call::{Call, CallStatus, Completion, Part};
use crate::model::ids::CallId;
use crate::model::reason::Denial;
use crate::model::time::Timestamp;
use crate::store::{Store, Stored, Tx};

/// How long recovery waits for a lease. The next sweep tries again.
const LEASE_PATIENCE: Duration = Duration::from_secs(1);

pub struct Recovery {
    pub store: Arc<Store>,
    pub verifier: Arc<EffectVerifier>,
    pub leases: Arc<Leases>,
    pub quotas: Arc<Quotas>,
    /// The calls that this process is seeing through.
    pub running: Presence,
}

impl Recovery {
    /// With a database of its own, whatever is in flight at start-up was this server's last life.
    pub async fn after_restart(&self) -> Stored<()> {
        let mut tx = self.store.begin().await?;
        tx.lapse_all_leases().await?;
        for call in tx.calls_in_flight().await?.into_iter().filter(Call::is_read) {
            self.give_up_read(&mut tx, call);
        }
        tx.commit().await
    }

    /// Takes over a call whose server stopped renewing its lease, or never finished it.
    pub async fn take_over(&self, id: &CallId) -> Result<(), Denial> {
        let Some(_running) = self.running.enter_alone(id) else {
            return Ok(());
        };
        let mut tx = self.store.begin().await?;
        let call = match tx.call(id).await?.filter(Call::is_in_flight) {
            Some(write) if !write.is_read() => write,
            Some(read) => {
                self.give_up_read(&mut tx, read);
                return Ok(tx.commit().await?);
            }
            None => {
                tx.free_lapsed_leases(id).await?;
                return Ok(tx.commit().await?);
            }
        };
        drop(tx);
        let mut sent = self.verifier.load(call).await?;
        let keys = sent.lease_keys();
        let lease = self.leases.acquire(keys, Some(id), LEASE_PATIENCE).await?;
        // The call's own server may have got further before the lease changed hands.
        let mut db = self.store.read().await?;
        let Some(call) = db.call(id).await?.filter(Call::is_in_flight) else {
            return Ok(());
        };
        sent.result = db.payload(id, Part::Result).await?;
        drop(db);
        sent.call = mark_unanswered(call, self.store.now());
        tracing::warn!(call = %id, state = %sent.call.state(), "taking over a call that was left");
        let nobody = CancellationToken::new();
        nobody.cancel();
        self.verifier.finish(&mut sent, lease, &nobody).await
    }

    fn give_up_read(&self, tx: &mut Tx, call: Call) {
        let now = tx.now();
        tx.apply(outcome_rows(&self.quotas, &mark_unanswered(call, now), None, now));
    }
}

/// A call whose answer is on record stays as it is.
fn mark_unanswered(mut call: Call, now: Timestamp) -> Call {
    let why = no_answer("the server that sent it stopped before it had recorded an answer");
    call.finish(Completion::Unknown, Some(why), now);
    call
}
