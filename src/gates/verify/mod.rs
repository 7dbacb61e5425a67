//! Verify: read the resource again, and set what is there beside what the provider reported.

mod follow;
mod late;
mod reading;
mod sent_call;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use self::reading::Reading;
pub use self::sent_call::SentCall;
use super::lease::ResourceLease;
use super::lookup::ResourceReader;
use super::meters::Meters;
use super::outcome::outcome_rows;
use super::quotas::Quotas;
use super::verdict::{ReplyDelivery, Verdict};
use crate::authority::Authority;
use crate::model::call::{CallState, CallStatus};
use crate::model::effect::{EffectState, Reported};
use crate::model::incident::IncidentKind;
use crate::model::instance::Instance;
use crate::model::reason::{Denial, Reason};
use crate::store::{Store, Tx};

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// For a slow effect. It leaves the time to record the reading before the agent's wait is over.
const LAST_LOOK: Duration = Duration::from_millis(1500);
const OUTAGE_WAITED_OUT: Duration = Duration::from_secs(10);

pub struct EffectVerifier {
    pub store: Arc<Store>,
    pub instance: Arc<Instance>,
    pub authority: Arc<Authority>,
    pub reader: Arc<ResourceReader>,
    pub quotas: Arc<Quotas>,
    pub meters: Arc<Meters>,
}

impl EffectVerifier {
    /// Finishes a write that this server has just sent.
    pub async fn verify(
        &self,
        mut sent: Box<SentCall>,
        lease: ResourceLease,
        gone: &CancellationToken,
    ) -> Verdict {
        match self.finish(&mut sent, lease, gone).await {
            Ok(()) => {
                let result = sent.result.map(|salted| salted.value);
                Verdict::finished(&sent.call, result, &sent.version, ReplyDelivery::First)
            }
            Err(why) => {
                let verdict = Verdict::lost_track(&sent.call.id, &why);
                if sent.call.effect().is_none() && why.reason == Reason::OutcomeUnknown {
                    self.record_late_answer(*sent).await;
                }
                verdict
            }
        }
    }

    /// Records the outcome, reads again, records the effect, and releases the lease.
    pub async fn finish(
        &self,
        sent: &mut SentCall,
        lease: ResourceLease,
        gone: &CancellationToken,
    ) -> Result<(), Denial> {
        let is_plain_success = sent.call.state() == CallState::Succeeded
            && sent.call.effect().is_none()
            && sent.call.hold.is_none()
            && sent.effect_without_reading().is_none();
        let mut tx = match is_plain_success {
            true => self.read_while_recording(sent, &lease).await?,
            false => Box::pin(self.record_then_read(sent, &lease)).await?,
        };
        // An agent that is told that the outcome is unknown has yet to hear the result.
        sent.call.set_delivered(!gone.is_cancelled() && sent.call.state() != CallState::Unknown);
        tx.put_call(&sent.call);
        lease.release_with(tx, &sent.call.id).await?;
        if let Some(state) = sent.call.effect_state() {
            self.meters.count_effect(state);
        }
        Ok(())
    }

    /// Gives the transaction that has the effect. The outcome takes the very next commit, and the
    /// effect shares that only if the reading has come back by then.
    async fn read_while_recording(
        &self,
        sent: &mut SentCall,
        lease: &ResourceLease,
    ) -> Result<Tx, Denial> {
        let now = self.store.now();
        sent.set_effect(EffectState::Pending, None, now);
        let mut outcome = Some(outcome_rows(&self.quotas, &sent.call, sent.result.as_ref(), now));
        let read = async {
            let mut reading = pin!(self.await_effect(sent));
            let mut begun = pin!(self.begin_under(lease));
            let mut tx = tokio::select! {
                biased;
                reading = &mut reading => return Ok((reading, begun.await?)),
                tx = &mut begun => tx?,
            };
            outcome.take().into_iter().for_each(|rows| tx.apply(rows));
            let (reading, ()) = tokio::try_join!(reading.map(Ok), tx.commit())?;
            Ok((reading, self.begin_under(lease).await?))
        };
        let read: Result<_, Denial> = read.await;
        if read.is_err() && outcome.is_some() {
            sent.update(|finished| finished.effect = None);
        }
        let (reading, mut tx) = read?;
        outcome.into_iter().for_each(|rows| tx.apply(rows));
        sent.record_effect(&mut tx, sent.judge(&reading), Some(reading)).await?;
        Ok(tx)
    }

    /// Gives the transaction that has the effect, once the outcome has been committed.
    async fn record_then_read(
        &self,
        sent: &mut SentCall,
        lease: &ResourceLease,
    ) -> Result<Tx, Denial> {
        let mut tx = self.begin_under(lease).await?;
        let certain = sent.effect_without_reading();
        // After a crash, the outcome may be on record already.
        if sent.call.effect().is_none() {
            sent.set_effect(certain.unwrap_or(EffectState::Pending), None, tx.now());
            tx.apply(outcome_rows(&self.quotas, &sent.call, sent.result.as_ref(), tx.now()));
            if sent.call.state() == CallState::Unknown {
                let summary =
                    "The call was sent and no usable answer came back. It will not be sent again.";
                sent.raise_incident(&mut tx, IncidentKind::UnknownOutcome, summary).await?;
            }
        }
        if let Some(state) = certain {
            sent.record_effect(&mut tx, state, None).await?;
        } else {
            let is_overlapped = sent.is_overlapped(&mut tx).await?;
            sent.update_effect(|effect| effect.overlapped = is_overlapped);
            tx.commit().await?;
            let reading = self.await_effect(sent).await;
            tx = self.begin_under(lease).await?;
            sent.record_effect(&mut tx, sent.judge(&reading), Some(reading)).await?;
        }
        Ok(tx)
    }

    /// A transaction, provided that nobody has taken the call over in the meantime.
    async fn begin_under(&self, lease: &ResourceLease) -> Result<Tx, Denial> {
        // The outcome is known here alone, so a short outage of the store is worth waiting out.
        let deadline = Instant::now() + OUTAGE_WAITED_OUT;
        let mut tx = loop {
            match self.store.begin_with(lease.facts()).await {
                Err(_) if Instant::now() < deadline => sleep(LONGEST_PAUSE).await,
                begun => break begun?,
            }
        };
        if !lease.extend(&mut tx, None).await? {
            return Err(Reason::OutcomeUnknown.because("Another server has taken the call over."));
        }
        Ok(tx)
    }

    /// Reads until the effect shows, or `within` or the agent's wait has passed, since a provider's
    /// store may lag. A final failure is read once.
    async fn await_effect(&self, sent: &SentCall) -> Reading {
        let contract = sent.version.contract();
        let is_slow = contract.slow_within().is_some();
        let within = contract.verify.as_ref().map(|verify| verify.within.duration());
        let deadline =
            Instant::now() + if is_slow { LAST_LOOK } else { within.unwrap_or_default() };
        let (mut pause, mut reading) = (FIRST_PAUSE, Reading::none(self.store.now()));
        loop {
            let is_last = Instant::now() >= deadline;
            if is_slow && sent.reported() == Reported::Success {
                // What is not read in time is read in the background.
                let Ok(next) = timeout_at(deadline, self.read_effect(sent)).await else {
                    return reading;
                };
                reading = next;
            } else {
                reading = self.read_effect(sent).await;
            }
            let is_known = reading.expected == Ok(true) || reading.has_failed || sent.is_final;
            if is_last || is_known || reading.was_stopped() {
                return reading;
            }
            sleep(pause.min(deadline.saturating_duration_since(Instant::now()))).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }
}
