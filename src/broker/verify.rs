//! Verify: read the resource again, and set what is there beside what the provider reported.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::observe::{Lookup, named_facts, observer_down};
use super::standing::{compiled, unevaluable};
use super::turns::Turn;
use super::weigh::Case;
use super::{Broker, doubts};
use crate::ledger::{Actor, Event};
use crate::model::call::{Call, CallState, Observation, Part, SaltedPayload};
use crate::model::delegation::Delegation;
use crate::model::effect::{Effect, EffectState, Reported, Settlement};
use crate::model::incident::IncidentKind;
use crate::model::json;
use crate::model::reason::{Denial, Reason};
use crate::model::time::Timestamp;
use crate::model::user::Remark;
use crate::policy::rules::Resource;
use crate::registry::{ActiveVersion, incidents};
use crate::store::{Stored, Tx, resource_keys};

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const OUTAGE_WAITED_OUT: Duration = Duration::from_secs(10);

/// A write that has been sent.
pub struct Flight {
    pub call: Call,
    pub served: Arc<ActiveVersion>,
    pub delegation: Arc<Delegation>,
    pub arguments: Value,
    pub before: Vec<Resource>,
    pub result: Option<SaltedPayload>,
    /// It failed in a way that leaves no doubt: nothing ran, or the contract's `refused_when` holds.
    pub is_final: bool,
    pub traceparent: Option<String>,
}

/// One look at all of a call's resources: whether `expect` held, or why that cannot be said.
pub struct Reading {
    pub began_at: Timestamp,
    pub expected: Result<bool, Denial>,
    pub after: Vec<Observation>,
}

impl Flight {
    pub fn reported(&self) -> Reported {
        self.call.effect.as_ref().map(|effect| effect.reported).unwrap_or(match self.call.state {
            CallState::Succeeded => Reported::Success,
            CallState::Failed => Reported::Failure,
            _ => Reported::Nothing,
        })
    }

    fn set_effect(&mut self, tx: &Tx, state: EffectState, observed: Option<bool>) {
        let contract = self.served.contract();
        let (unconfirmed, watch_until) = match &self.call.effect {
            _ if matches!(state, EffectState::None | EffectState::Mismatch) => (false, None),
            Some(earlier) => (earlier.unconfirmed, earlier.watch_until),
            None => {
                let has_key = self.call.repeat.is_some_and(|repeat| repeat.explicit);
                let is_claim = self.reported() == Reported::Failure && !self.is_final;
                let watch = contract.failure_watch(has_key).filter(|_| is_claim);
                (watch.is_some(), contract.verify.as_ref().and(watch).map(|span| tx.now() + span))
            }
        };
        self.call.effect = Some(Effect {
            unconfirmed,
            watch_until,
            state,
            reported: self.reported(),
            expect: contract.verify.as_ref().map(|verify| verify.expect.clone()),
            observed,
            self_reported: contract.verify.is_some() && contract.is_self_reported(),
            at: tx.now(),
        });
    }

    pub fn watch_until(&self) -> Option<Timestamp> {
        self.call.effect.as_ref()?.watch_until
    }

    /// Whether anything that `expect` reads is not as it was before the call.
    fn is_disturbed(&self, after: &[Observation]) -> bool {
        let Ok(compiled) = self.served.compiled() else { return true };
        let mut pairs = self.before.iter().zip(after);
        pairs.any(|(before, after)| {
            compiled.rules.expect_sees_change(&before.resource, &after.value)
        })
    }

    /// A failure that shows no effect counts as none only once its watch is over.
    pub fn judge(&self, reading: &Reading) -> EffectState {
        match EffectState::judge(self.reported(), reading.expected.clone().ok()) {
            EffectState::Unreadable if self.is_final => EffectState::None,
            EffectState::None if self.watch_until() > Some(reading.began_at) => {
                EffectState::Pending
            }
            state => state,
        }
    }

    pub async fn raise(&self, tx: &mut Tx, kind: IncidentKind, summary: &str) -> Stored<()> {
        let Some(incident) = incidents::about(&self.call, kind, summary.into(), tx.now()) else {
            return Ok(());
        };
        let resources = resource_keys(self.served.contract(), &self.call.request);
        incidents::raise(tx, incident, self.call.id.as_str(), &resources).await
    }

    /// Records the effect, with all that follows from it.
    pub async fn record_effect(
        &mut self,
        tx: &mut Tx,
        state: EffectState,
        reading: Option<Reading>,
    ) -> Stored<()> {
        let (id, reported) = (self.call.id.clone(), self.reported());
        let was_unreadable = self.call.effect_state() == Some(EffectState::Unreadable);
        let was_unconfirmed = self.call.effect.as_ref().is_some_and(|effect| effect.unconfirmed);
        let expected = reading.as_ref().map(|reading| reading.expected.clone());
        self.set_effect(tx, state, expected.clone().and_then(Result::ok));
        let after = reading.map(|it| it.after).filter(|after| !after.is_empty());
        let after = after.map(|after| SaltedPayload::new(json::to_value(&after)));
        if let Some(after) = &after {
            tx.put_payload(&id, Part::After, after);
        }
        let after_digest = after.as_ref().map(SaltedPayload::digest);
        tx.record(Actor::Sayso, &id, Event::EffectObserved { state, reported, after_digest });
        self.call.due_at = None;
        match state {
            _ if !was_unconfirmed => {}
            EffectState::None => doubts::close(tx, &self.call, false).await?,
            EffectState::Mismatch => doubts::close(tx, &self.call, true).await?,
            _ => doubts::open(tx, self.served.contract(), &self.call).await?,
        }
        match (state, reported) {
            (EffectState::None, _) => tx.release_amount(&self.call).await?,
            (EffectState::Verified, Reported::Nothing) => {
                let remark = Remark::new(None, tx.now(), "reading the resource showed the effect");
                tx.record(
                    Actor::Sayso,
                    &id,
                    Event::CallSettled {
                        happened: true,
                        reason: remark.reason.clone(),
                        signed: None,
                    },
                );
                self.call.settle(Settlement { happened: true, remark });
            }
            (EffectState::Mismatch, _) => {
                let summary = match reported {
                    Reported::Failure => {
                        "The provider reported failure, but the resource shows the effect."
                    }
                    _ => {
                        "The provider reported success, but the resource does not show the effect."
                    }
                };
                self.call.explain(Reason::EffectMismatch.because(summary));
                self.raise(tx, IncidentKind::Mismatch, summary).await?;
            }
            (EffectState::Unreadable, Reported::Success | Reported::Failure) => {
                let why = expected.and_then(Result::err);
                self.call.detail = why.as_ref().and_then(|why| why.detail.clone());
                let summary = match &why {
                    Some(why) if why.reason == Reason::Unsettled => why.message.raw(),
                    _ => {
                        "The resource could not be read after the call, so its effect is not known."
                    }
                };
                self.raise(tx, IncidentKind::UnreadableEffect, summary).await?;
            }
            _ => {}
        }
        // Only a success that is verified at first sight can have no incident.
        if was_unreadable || state != EffectState::Verified || reported != Reported::Success {
            incidents::follow_effect(tx, &self.call).await?;
        }
        Ok(())
    }
}

impl Broker {
    /// Step 9 of a write: record the outcome, read again, record the effect, and end the turn.
    pub(super) async fn land(
        &self,
        flight: &mut Flight,
        turn: Turn,
        gone: &CancellationToken,
    ) -> Result<(), Denial> {
        let id = flight.call.id.clone();
        let mut tx = self.begin_under(&turn).await?;
        let has_verifier = flight.served.contract().verify.is_some();
        let certain =
            if flight.call.reason == Some(Reason::NotSent) || flight.is_final && !has_verifier {
                Some(EffectState::None)
            } else {
                (!has_verifier).then_some(EffectState::NoVerifier)
            };
        // After a crash, the outcome may be on record already.
        if flight.call.effect.is_none() {
            flight.set_effect(&tx, certain.unwrap_or(EffectState::Pending), None);
            self.record_outcome(&mut tx, &flight.call, flight.result.as_ref());
            if flight.call.state == CallState::Unknown {
                let summary =
                    "The call was sent and no usable answer came back. It will not be sent again.";
                flight.raise(&mut tx, IncidentKind::UnknownOutcome, summary).await?;
            }
        }
        if let Some(state) = certain {
            flight.record_effect(&mut tx, state, None).await?;
        } else {
            tx.commit().await?;
            let reading = self.await_effect(flight).await;
            tx = self.begin_under(&turn).await?;
            flight.record_effect(&mut tx, flight.judge(&reading), Some(reading)).await?;
        }
        // One who is told that the outcome is unknown has yet to hear the result.
        flight.call.delivered = !gone.is_cancelled() && flight.call.state != CallState::Unknown;
        tx.put_call(&flight.call);
        turn.end_with(tx, &id).await?;
        flight.call.effect_state().into_iter().for_each(|state| self.meters.effect(state));
        Ok(())
    }

    /// A transaction, provided that nobody has taken the call over in the meantime.
    pub(super) async fn begin_under(&self, turn: &Turn) -> Result<Tx, Denial> {
        // The outcome is known here alone, so a short outage of the store is worth waiting out.
        let deadline = Instant::now() + OUTAGE_WAITED_OUT;
        let mut tx = loop {
            match self.store().begin().await {
                Err(_) if Instant::now() < deadline => sleep(LONGEST_PAUSE).await,
                begun => break begun?,
            }
        };
        if !turn.keep(&mut tx, None).await? {
            return Err(Reason::OutcomeUnknown.because("Another server has taken the call over."));
        }
        Ok(tx)
    }

    /// Reads until the effect shows or `within` has passed, since a store may lag. A final failure
    /// is read once.
    async fn await_effect(&self, flight: &Flight) -> Reading {
        let within =
            flight.served.contract().verify.as_ref().map(|verify| verify.within.duration());
        let (deadline, mut pause) = (Instant::now() + within.unwrap_or_default(), FIRST_PAUSE);
        loop {
            let last = Instant::now() >= deadline;
            let reading = self.read_effect(flight).await;
            let is_stopped =
                reading.expected.as_ref().is_err_and(|why| why.reason == Reason::Stopped);
            if last || flight.is_final || is_stopped || reading.expected == Ok(true) {
                return reading;
            }
            sleep(pause.min(deadline.saturating_duration_since(Instant::now()))).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    pub(super) async fn read_effect(&self, flight: &Flight) -> Reading {
        let (began_at, mut after) = (self.registry.now(), vec![]);
        let expected =
            self.test_each(flight, &mut after).await.map(|held| match flight.reported() {
                // A failure that changed some of its resources is not one that changed nothing.
                Reported::Failure => held.contains(&true),
                _ => !held.contains(&false),
            });
        let is_watch_over = flight.watch_until().is_some_and(|until| until <= began_at);
        if expected == Ok(false) && is_watch_over && flight.is_disturbed(&after) {
            let why = "The provider reported failure, and the resource has since changed in another way \
                than expected, so a reading cannot tell whether this call took effect. Check with the \
                provider, and settle it.";
            return Reading { began_at, expected: Err(Reason::Unsettled.because(why)), after };
        }
        Reading { began_at, expected, after }
    }

    async fn test_each(
        &self,
        flight: &Flight,
        after: &mut Vec<Observation>,
    ) -> Result<Vec<bool>, Denial> {
        let Flight { call, served, delegation, arguments, before, result, .. } = flight;
        let traceparent = flight.traceparent.as_deref();
        let case = Case { traceparent, ..self.case_under(served, delegation, arguments) };
        let (rules, facts) = (&compiled(served)?.rules, case.facts(call.request.amount));
        let observer = served.contract().observer().filter(|_| !before.is_empty());
        let observer =
            observer.ok_or_else(|| unevaluable("there is no reading from before the call"))?;
        let mut held = vec![];
        for before in before {
            // A resource that is gone is null, which is what a deletion expects.
            let resource =
                match self.read_resource(&case, observer, &before.id, facts.amount).await? {
                    Lookup::Found(resource) => resource,
                    Lookup::Gone(_) => Value::Null,
                    Lookup::Unknown(why) => return Err(observer_down(why)),
                };
            let now = Resource { id: before.id.clone(), resource };
            let facts_now = named_facts(&case, facts, &now).unwrap_or_default();
            after.push(Observation { facts: facts_now, ..self.observation(observer, &now) });
            let result = result.as_ref().map(|salted| &salted.value);
            let expected =
                rules.expect(facts, before, &now.resource, result).map_err(unevaluable)?;
            held.push(expected == Some(true));
        }
        Ok(held)
    }
}
