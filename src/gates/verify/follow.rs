//! Following a reported success in the background: until its effect shows, then for a reversal.

use std::time::Duration;

use super::{EffectVerifier, Reading, SentCall};
use crate::gates::lease::Leases;
use crate::model::call::CallStatus;
use crate::model::effect::EffectState;
use crate::model::ids::CallId;
use crate::model::incident::IncidentKind;
use crate::model::reason::Denial;
use crate::store::{Stored, Tx};

/// How long a follower waits for the resource's lease. Its next reading tries again.
const LEASE_PATIENCE: Duration = Duration::from_secs(3);

impl EffectVerifier {
    /// Makes one reading, and records it if it changes anything. `leases` is absent if the caller
    /// holds the resource's lease.
    pub async fn follow(&self, id: &CallId, leases: Option<&Leases>) -> Result<(), Denial> {
        let call = self.store.read().await?.call(id).await?.filter(|call| !call.is_in_flight());
        let followed = call.and_then(|call| Some((call.effect()?.follow_until?, call)));
        let Some((until, call)) = followed else { return Ok(()) };
        let mut sent = self.load(call).await?;
        let reading = self.read_effect(&sent).await;
        let is_pending = sent.call.is_pending_success();
        let is_alone = !sent.version.may_mistake_effects();
        let is_overwritten =
            !is_alone && self.store.read().await?.resource_written_after(id).await?;
        let has_news = match is_pending {
            true => is_overwritten || sent.judge(&reading) != EffectState::Pending,
            false => is_reversed(&reading, is_overwritten) || reading.began_at >= until,
        };
        if !has_news {
            return Ok(());
        }
        // A write that has read the resource must still find this effect pending when it is
        // decided, or it would take the effect for its own.
        let keys = sent.lease_keys();
        let _lease = match leases.filter(|_| is_pending) {
            Some(leases) => Some(leases.acquire(keys, None, LEASE_PATIENCE).await?),
            None => None,
        };
        let mut tx = self.store.begin().await?;
        let Some(call) = tx.call(id).await?.filter(|it| it.effect() == sent.call.effect()) else {
            return Ok(());
        };
        sent.call = call;
        // A write is charged before it is sent, so one that this reading saw is on record by now.
        let is_overwritten = !is_alone && tx.resource_written_after(id).await?;
        let state = if is_pending {
            sent.update_effect(|effect| effect.overlapped = is_overwritten);
            Some(sent.judge(&reading))
        } else if is_reversed(&reading, is_overwritten) {
            Some(EffectState::Mismatch)
        } else if reading.began_at < until {
            return Ok(());
        } else {
            None
        };
        match state {
            Some(state) => sent.record_effect(&mut tx, state, Some(reading)).await?,
            None => {
                end_watch(&mut tx, &mut sent, reading.expected.is_ok() || is_overwritten).await?
            }
        }
        tx.put_call(&sent.call);
        tx.commit().await?;
        state.into_iter().for_each(|state| self.meters.count_effect(state));
        Ok(())
    }
}

/// After another write, `expect` is false for that reason alone, and only `failed_when` can tell.
fn is_reversed(reading: &Reading, is_overwritten: bool) -> bool {
    reading.has_failed || reading.expected == Ok(false) && !is_overwritten
}

/// Ends the watch for a reversal. If the last reading failed, its owners hear of that.
async fn end_watch(tx: &mut Tx, sent: &mut SentCall, is_clear: bool) -> Stored<()> {
    sent.update_effect(|effect| effect.follow_until = None);
    tx.follow(&sent.call.id, None).await?;
    if !is_clear {
        let summary = "The effect showed, but the resource could not be read at the end of its \
            watch, so a reversal would have gone unseen.";
        sent.raise_incident(tx, IncidentKind::UnreadableEffect, summary).await?;
    }
    Ok(())
}
