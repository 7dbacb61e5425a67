//! Verify: read the resource again, and set what is there beside what the provider reported.

mod late;
mod sent_call;

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

pub use self::sent_call::SentCall;
use super::denials::{observer_down, unevaluable};
use super::lease::ResourceLease;
use super::lookup::{Lookup, Moment, ResourceReader};
use super::meters::Meters;
use super::outcome::outcome_rows;
use super::quotas::Quotas;
use super::verdict::{ReplyDelivery, Verdict};
use crate::authority::Authority;
use crate::model::call::{CallState, CallStatus, Observation};
use crate::model::effect::{EffectState, Reported};
use crate::model::incident::IncidentKind;
use crate::model::instance::Instance;
use crate::model::reason::{Denial, Reason};
use crate::model::time::Timestamp;
use crate::policy::rules::{Readings, Resource};
use crate::store::{Store, Tx};

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const OUTAGE_WAITED_OUT: Duration = Duration::from_secs(10);

pub struct EffectVerifier {
    pub store: Arc<Store>,
    pub instance: Arc<Instance>,
    pub authority: Arc<Authority>,
    pub reader: Arc<ResourceReader>,
    pub quotas: Arc<Quotas>,
    pub meters: Arc<Meters>,
}

/// One look at all of a call's resources.
struct Reading {
    began_at: Timestamp,
    /// Whether `expect` held, or why that cannot be said.
    expected: Result<bool, Denial>,
    after: Vec<Observation>,
}

impl Reading {
    fn was_stopped(&self) -> bool {
        self.expected.as_ref().is_err_and(|why| why.reason == Reason::Stopped)
    }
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
        let mut tx = self.begin_under(&lease).await?;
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
            tx.commit().await?;
            let reading = self.await_effect(sent).await;
            tx = self.begin_under(&lease).await?;
            sent.record_effect(&mut tx, sent.judge(&reading), Some(reading)).await?;
        }
        // An agent that is told that the outcome is unknown has yet to hear the result.
        sent.call.set_delivered(!gone.is_cancelled() && sent.call.state() != CallState::Unknown);
        tx.put_call(&sent.call);
        lease.release_with(tx, &sent.call.id).await?;
        if let Some(state) = sent.call.effect_state() {
            self.meters.count_effect(state);
        }
        Ok(())
    }

    /// A transaction, provided that nobody has taken the call over in the meantime.
    async fn begin_under(&self, lease: &ResourceLease) -> Result<Tx, Denial> {
        // The outcome is known here alone, so a short outage of the store is worth waiting out.
        let deadline = Instant::now() + OUTAGE_WAITED_OUT;
        let mut tx = loop {
            match self.store.begin().await {
                Err(_) if Instant::now() < deadline => sleep(LONGEST_PAUSE).await,
                begun => break begun?,
            }
        };
        if !lease.extend(&mut tx, None).await? {
            return Err(Reason::OutcomeUnknown.because("Another server has taken the call over."));
        }
        Ok(tx)
    }

    /// Reads until the effect shows or `within` has passed, since a provider's store may lag. A
    /// final failure is read once.
    async fn await_effect(&self, sent: &SentCall) -> Reading {
        let within = sent.version.contract().verify.as_ref().map(|verify| verify.within.duration());
        let deadline = Instant::now() + within.unwrap_or_default();
        let mut pause = FIRST_PAUSE;
        loop {
            let is_last = Instant::now() >= deadline;
            let reading = self.read_effect(sent).await;
            if is_last || sent.is_final || reading.was_stopped() || reading.expected == Ok(true) {
                return reading;
            }
            sleep(pause.min(deadline.saturating_duration_since(Instant::now()))).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    async fn read_effect(&self, sent: &SentCall) -> Reading {
        let began_at = self.store.now();
        let mut after = vec![];
        let expected = self.test_each(sent, &mut after).await.map(|held| match sent.reported() {
            // A failure that changed some of its resources is not one that changed nothing.
            Reported::Failure => held.contains(&true),
            _ => !held.contains(&false),
        });
        let is_watch_over = sent.watch_until().is_some_and(|until| until <= began_at);
        if expected == Ok(false) && is_watch_over && sent.is_disturbed(&after) {
            let why = "The provider reported failure, and the resource has since changed in another way \
                than expected, so a reading cannot tell whether this call took effect. Check with the \
                provider, and settle it.";
            return Reading { began_at, expected: Err(Reason::Unsettled.because(why)), after };
        }
        Reading { began_at, expected, after }
    }

    /// Whether `expect` holds for each resource.
    async fn test_each(
        &self,
        sent: &SentCall,
        after: &mut Vec<Observation>,
    ) -> Result<Vec<bool>, Denial> {
        let invocation = sent.invocation(&self.instance.limits);
        let rules = invocation.rules()?;
        let amount = sent.call.request.amount;
        let result = sent.result.as_ref().map(|salted| &salted.value);
        if sent.before.is_empty() {
            return Err(unevaluable("there is no reading from before the call"));
        }
        let (mut now, mut gone) = (vec![], vec![]);
        for before in &sent.before {
            let found = match self.reader.read_resource(&sent.lookups, invocation, &before.id).await? {
                Lookup::Found(resource) => Some(resource),
                Lookup::Gone(_) => None,
                Lookup::Unknown(why) => return Err(observer_down(why)),
            };
            gone.push(found.is_none());
            // The look-ups of a resource that is gone are made as they were before.
            now.push(Resource::new(before.id.clone(), found.unwrap_or_else(|| before.resource.clone())));
        }
        let failures = self.reader.read_lookups(&sent.lookups, invocation, Moment::After, &mut now);
        failures.await?.into_iter().flatten().next().map_or(Ok(()), Err)?;
        let mut held = vec![];
        for ((before, mut now), is_gone) in sent.before.iter().zip(now).zip(gone) {
            if is_gone {
                // Null is what a deletion expects.
                now.resource = Value::Null;
            }
            let mut whole = Resource { lookups: before.lookups.clone(), ..now.clone() };
            for (name, value) in now.lookups.as_object().into_iter().flatten() {
                whole.lookups[name] = value.clone();
            }
            let facts = invocation.named_facts(amount, &whole).unwrap_or_default();
            after.push(Observation { facts, ..self.reader.observation(invocation, &now) });
            let readings = Readings { before, after: &now, result };
            let expected = rules.expect(invocation.variables(amount), readings);
            held.push(expected.map_err(unevaluable)? == Some(true));
        }
        Ok(held)
    }
}
