//! A write that has been sent, and what follows from each thing that a reading can show.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::Reading;
use crate::authority::ActiveVersion;
use crate::gates::doubts;
use crate::gates::invocation::Invocation;
use crate::gates::lease::lease_keys;
use crate::ledger::{Actor, Event};
use crate::model::call::{Call, CallState, CallStatus, Finished, Observation, Part, SaltedPayload};
use crate::model::delegation::Delegation;
use crate::model::effect::{Effect, EffectState, Reported, Settlement};
use crate::model::incident::{Incident, IncidentKind};
use crate::model::json;
use crate::model::limits::Limits;
use crate::model::reason::{Denial, Reason};
use crate::model::time::Timestamp;
use crate::model::user::Remark;
use crate::policy::rules::Resource;
use crate::providers::LookupPermit;
use crate::store::{ResourceKey, Stored, Tx, resource_keys};

pub struct SentCall {
    pub call: Call,
    pub version: Arc<ActiveVersion>,
    pub delegation: Arc<Delegation>,
    pub arguments: Arc<Value>,
    pub before: Vec<Resource>,
    pub lookups: LookupPermit,
    pub result: Option<SaltedPayload>,
    /// It failed in a way that leaves no doubt: nothing ran, or the contract's `refused_when` holds.
    pub is_final: bool,
    pub traceparent: Option<String>,
}

impl SentCall {
    pub(super) fn invocation<'a>(&'a self, limits: &'a Limits) -> Invocation<'a> {
        Invocation {
            delegation: Some(&self.delegation.id),
            traceparent: self.traceparent.as_deref(),
            ..Invocation::new(&self.version, &self.delegation.terms, &self.arguments, limits)
        }
    }

    pub(super) fn reported(&self) -> Reported {
        self.call.effect().map(|effect| effect.reported).unwrap_or(match self.call.state() {
            CallState::Succeeded => Reported::Success,
            CallState::Failed => Reported::Failure,
            _ => Reported::Nothing,
        })
    }

    pub(super) fn watch_until(&self) -> Option<Timestamp> {
        self.call.effect()?.watch_until
    }

    /// The effect, where no reading can add to what is known.
    pub(super) fn effect_without_reading(&self) -> Option<EffectState> {
        let has_verifier = self.version.contract().verify.is_some();
        if self.call.reason() == Some(Reason::NotSent) || self.is_final && !has_verifier {
            Some(EffectState::None)
        } else {
            (!has_verifier).then_some(EffectState::NoVerifier)
        }
    }

    /// Whether anything that `expect` reads is not as it was before the call.
    pub(super) fn is_disturbed(&self, after: &[Observation]) -> bool {
        let Ok(compiled) = self.version.compiled() else { return true };
        let mut pairs = self.before.iter().zip(after);
        pairs.any(|(before, after)| {
            compiled.rules.expect_sees_change(before, &Resource::observed(before.id.clone(), after))
        })
    }

    /// Whether an earlier write to its resources may yet land, and pass for this call's effect.
    /// Only a call that was put to a person for that can meet one.
    pub(super) async fn is_overlapped(&self, tx: &mut Tx) -> Stored<bool> {
        let hold = self.call.hold().filter(|it| it.doubt.is_some() || it.incident.is_some());
        let Some(hold) = hold.filter(|_| !self.is_final && self.version.may_mistake_effects())
        else {
            return Ok(false);
        };
        if tx.pending_call(&self.turn_keys(), true).await?.is_some() {
            return Ok(true);
        }
        // What shows at once after a success is that success. What shows later could be anybody's.
        let guarded = match &hold.incident {
            Some(incident) => tx.incident(incident).await?.and_then(|it| it.call),
            None => None,
        };
        for earlier in hold.doubt.iter().chain(&guarded).filter(|_| self.deadline().is_some()) {
            if tx
                .call(earlier)
                .await?
                .is_some_and(|it| it.is_in_doubt() || it.is_unconfirmed_failure())
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn resources(&self) -> BTreeSet<ResourceKey> {
        resource_keys(self.version.contract(), &self.call.request)
    }

    fn witnesses(&self) -> BTreeSet<ResourceKey> {
        self.invocation(&Limits::default()).shared_witnesses(&self.before)
    }

    /// All that its effect is read from.
    fn turn_keys(&self) -> BTreeSet<ResourceKey> {
        &self.resources() | &self.witnesses()
    }

    pub fn lease_keys(&self) -> BTreeSet<ResourceKey> {
        &lease_keys(self.version.contract(), &self.call.request, self.call.repeat)
            | &self.witnesses()
    }

    /// When a slow effect must have shown.
    fn deadline(&self) -> Option<Timestamp> {
        Some(self.call.finished_at()? + self.version.contract().slow_within()?)
    }

    /// A failure that shows no effect counts as none only once its watch is over.
    pub(super) fn judge(&self, reading: &Reading) -> EffectState {
        if self.call.effect().is_some_and(|effect| effect.overlapped) {
            return EffectState::Pending;
        }
        let is_success = self.reported() == Reported::Success;
        let has_time = self.deadline().is_some_and(|it| reading.began_at < it);
        match EffectState::judge(self.reported(), reading.expected.clone().ok()) {
            _ if is_success && reading.has_failed => EffectState::Mismatch,
            EffectState::Mismatch | EffectState::Unreadable if is_success && has_time => {
                EffectState::Pending
            }
            EffectState::Unreadable if self.is_final => EffectState::None,
            EffectState::None if self.watch_until() > Some(reading.began_at) => {
                EffectState::Pending
            }
            state => state,
        }
    }

    pub(super) fn set_effect(
        &mut self,
        state: EffectState,
        observed: Option<bool>,
        now: Timestamp,
    ) {
        let contract = self.version.contract();
        let (unconfirmed, watch_until) = match self.call.effect() {
            _ if matches!(state, EffectState::None | EffectState::Mismatch) => (false, None),
            Some(earlier) => (earlier.unconfirmed, earlier.watch_until),
            None => {
                let has_key = self.call.repeat.is_some_and(|repeat| repeat.explicit);
                let is_claim = self.reported() == Reported::Failure && !self.is_final;
                let watch = contract.failure_watch(has_key).filter(|_| is_claim);
                (watch.is_some(), contract.verify.as_ref().and(watch).map(|span| now + span))
            }
        };
        let overlapped = self.call.effect().is_some_and(|effect| effect.overlapped);
        let follow_until = match state {
            _ if overlapped || self.reported() == Reported::Failure => None,
            EffectState::Pending if self.reported() == Reported::Success => self.deadline(),
            EffectState::Verified => contract.verify.as_ref().and_then(|it| Some(now + it.watch?)),
            _ => None,
        };
        let effect = Effect {
            follow_until,
            overlapped,
            unconfirmed,
            watch_until: watch_until.filter(|_| !overlapped),
            state,
            reported: self.reported(),
            expect: contract.verify.as_ref().map(|verify| verify.expect.clone()),
            observed: observed.filter(|_| !overlapped),
            self_reported: self.version.is_self_reported(),
            at: now,
        };
        self.update(|finished| finished.effect = Some(effect));
    }

    /// A sent call has finished by the time that it is verified.
    pub(super) fn update(&mut self, change: impl FnOnce(&mut Finished)) {
        if let Some(finished) = self.call.finished_mut() {
            change(finished);
        }
    }

    pub(super) fn update_effect(&mut self, change: impl FnOnce(&mut Effect)) {
        self.update(|finished| finished.effect.as_mut().map_or((), change));
    }

    pub(super) async fn raise_incident(
        &self,
        tx: &mut Tx,
        kind: IncidentKind,
        summary: &str,
    ) -> Stored<()> {
        let Some(incident) = Incident::new(kind, summary, tx.now()).about(&self.call) else {
            return Ok(());
        };
        tx.raise_incident(incident, self.call.id.as_str(), &self.resources()).await
    }

    /// Records the effect, with all that follows from it.
    pub(super) async fn record_effect(
        &mut self,
        tx: &mut Tx,
        state: EffectState,
        reading: Option<Reading>,
    ) -> Stored<()> {
        let reported = self.reported();
        let was_unreadable = self.call.effect_state() == Some(EffectState::Unreadable);
        let was_unconfirmed = self.call.effect().is_some_and(|effect| effect.unconfirmed);
        let was_verified = self.call.effect_state() == Some(EffectState::Verified);
        let was_followed = !self.call.is_in_flight()
            && self.call.effect().is_some_and(|effect| effect.follow_until.is_some());
        let has_failed = reading.as_ref().is_some_and(|reading| reading.has_failed);
        let expected = reading.as_ref().map(|reading| reading.expected.clone());
        self.set_effect(state, expected.clone().and_then(Result::ok), tx.now());
        self.update(|finished| finished.verify_by = None);
        if reported == Reported::Success {
            // A mistake in `[verify]` would otherwise look like an effect that is only slow.
            let flaws = reading
                .iter()
                .flat_map(|it| it.expected.as_ref().err().into_iter().chain(&it.flaw));
            let mut flaws = flaws.filter(|it| it.reason == Reason::ExpressionError);
            self.call.detail = flaws.next().and_then(|it| it.detail.clone());
        }

        let after = reading.map(|reading| reading.after).filter(|after| !after.is_empty());
        let after = after.map(|after| SaltedPayload::new(json::to_value(&after)));
        if let Some(after) = &after {
            tx.put_payload(&self.call.id, Part::After, after);
        }
        let after_digest = after.as_ref().map(SaltedPayload::digest);
        tx.record(
            Actor::Sayso,
            &self.call.id,
            Event::EffectObserved { state, reported, after_digest },
        );

        self.record_following(tx, was_followed).await?;
        match state {
            _ if !was_unconfirmed => {}
            EffectState::None => doubts::close(tx, &self.call, false).await?,
            EffectState::Mismatch => doubts::close(tx, &self.call, true).await?,
            _ => doubts::open(tx, self.version.contract(), &self.call).await?,
        }
        match (state, reported) {
            (EffectState::None, _) => tx.release_amount(&self.call).await?,
            (EffectState::Verified, Reported::Nothing) => self.settle_by_reading(tx),
            (EffectState::Mismatch, _) => {
                self.report_mismatch(tx, was_verified, has_failed).await?
            }
            (EffectState::Unreadable, Reported::Success | Reported::Failure) => {
                self.report_unreadable(tx, expected.and_then(Result::err)).await?;
            }
            _ => {}
        }
        // Only a success that is verified at first sight can have no incident.
        if was_unreadable || state != EffectState::Verified || reported != Reported::Success {
            tx.update_incidents_of(&self.call).await?;
        }
        Ok(())
    }

    /// Keeps the rows that say which effects are pending and followed in step with this one.
    async fn record_following(&self, tx: &mut Tx, was_followed: bool) -> Stored<()> {
        let (Some(effect), id) = (self.call.effect(), &self.call.id) else { return Ok(()) };
        if was_followed || effect.follow_until.is_some() {
            tx.follow(id, effect.follow_until).await?;
        }
        if effect.overlapped {
            let summary = "Another write to the resource was under way together with this one, so a \
                reading cannot tell whose an effect is. Check with the provider, and settle it.";
            self.raise_incident(tx, IncidentKind::OverlappingEffects, summary).await?;
        }
        if self.call.is_pending_success() {
            tx.add_pending(id, &self.turn_keys(), !self.version.may_mistake_effects()).await?;
        } else if was_followed {
            tx.remove_pending(id).await?;
        }
        Ok(())
    }

    fn settle_by_reading(&mut self, tx: &mut Tx) {
        let remark = Remark::new(None, tx.now(), "reading the resource showed the effect");
        let event =
            Event::CallSettled { happened: true, reason: remark.reason.clone(), signed: None };
        tx.record(Actor::Sayso, &self.call.id, event);
        self.update(|finished| finished.settle(Settlement { happened: true, remark }));
    }

    async fn report_mismatch(
        &mut self,
        tx: &mut Tx,
        was_verified: bool,
        has_failed: bool,
    ) -> Stored<()> {
        let summary = match self.reported() {
            Reported::Failure => {
                "The provider reported failure, but the resource shows the effect."
            }
            _ if was_verified => {
                "The effect showed, and has since been reversed. Settle it to free its amount."
            }
            _ if has_failed => {
                "The provider reported success, but the resource shows that it failed. \
                 Settle it to free its amount."
            }
            _ => "The provider reported success, but the resource does not show the effect.",
        };
        self.update(|finished| {
            finished.why = Some(Reason::EffectMismatch.because(summary).explanation())
        });
        self.call.detail = None;
        self.raise_incident(tx, IncidentKind::Mismatch, summary).await
    }

    async fn report_unreadable(&mut self, tx: &mut Tx, why: Option<Denial>) -> Stored<()> {
        self.call.detail = why.as_ref().and_then(|why| why.detail.clone());
        let summary = match &why {
            Some(why) if why.reason == Reason::Unsettled => why.message.raw(),
            Some(why) if why.reason == Reason::Stopped => {
                "A stop keeps the resource from being read, so the call's effect is not known."
            }
            _ => "The resource could not be read after the call, so its effect is not known.",
        };
        self.raise_incident(tx, IncidentKind::UnreadableEffect, summary).await
    }
}
