//! Effects and answers that come after a write's lease has ended.

use std::sync::Arc;

use super::{EffectVerifier, SentCall};
use crate::gates::denials::unevaluable;
use crate::gates::invocation::Invocation;
use crate::ledger::{Actor, Event};
use crate::model::call::{Call, CallState, CallStatus, Finished, Part};
use crate::model::effect::EffectState;
use crate::model::ids::CallId;
use crate::model::incident::IncidentKind;
use crate::model::reason::{Denial, Reason};
use crate::policy::rules::Resource;
use crate::providers::LookupPermit;
use crate::store::{Db, Stored};

impl EffectVerifier {
    /// Reads once more for an effect that had not shown or could not be read.
    pub async fn read_again(&self, id: &CallId) -> Result<(), Denial> {
        let mut db = self.store.read().await?;
        let Some(call) = open_question(&mut db, id).await? else { return Ok(()) };
        // After another write, what a reading shows can no longer be put down to this call.
        let is_overwritten = db.resource_written_after(id).await?;
        drop(db);
        let mut sent = self.load(call).await?;
        let is_watch_over = sent.watch_until().is_some_and(|until| until <= self.store.now());
        let is_unconfirmed = sent.call.is_unconfirmed_failure();
        if is_watch_over && !is_unconfirmed {
            self.end_watch(id).await?;
        }
        if is_overwritten {
            if is_watch_over && is_unconfirmed {
                self.give_up_watch(sent).await?;
            }
            return Ok(());
        }
        let reading = self.read_effect(&sent).await;
        let state = sent.judge(&reading);
        let may_yet_be_read =
            state == EffectState::Unreadable && (reading.was_stopped() || !is_watch_over);
        if may_yet_be_read || Some(state) == sent.call.effect_state() {
            return Ok(());
        }
        // A write is charged before it is sent, so one that this reading saw is on record by now.
        let mut tx = self.store.begin().await?;
        if let Some(call) =
            open_question(&mut tx, id).await?.filter(|it| it.effect() == sent.call.effect())
            && !tx.resource_written_after(id).await?
        {
            sent.call = call;
            sent.record_effect(&mut tx, state, Some(reading)).await?;
            if state == EffectState::Unreadable {
                tx.end_watch(id).await?;
            }
            tx.put_call(&sent.call);
            tx.commit().await?;
            self.meters.count_effect(state);
        }
        Ok(())
    }

    /// For a failure whose effect is unreadable. Its incident has it read for a while longer.
    async fn end_watch(&self, id: &CallId) -> Stored<()> {
        if self.store.read().await?.watched_calls().await?.iter().all(|(call, _)| call != id) {
            return Ok(());
        }
        let mut tx = self.store.begin().await?;
        tx.end_watch(id).await?;
        tx.commit().await
    }

    /// Hands a failure that can no longer be checked to its owners.
    async fn give_up_watch(&self, mut sent: SentCall) -> Stored<()> {
        let mut tx = self.store.begin().await?;
        if tx.call(&sent.call.id).await?.as_ref() != Some(&sent.call) {
            return Ok(());
        }
        sent.update(|finished| {
            finished.effect.iter_mut().for_each(|effect| effect.watch_until = None)
        });
        tx.put_call(&sent.call);
        tx.end_watch(&sent.call.id).await?;
        let summary = "The provider reported failure, and the resource has been written to since, so \
            a reading cannot tell whether this call took effect. Check with the provider, and settle it.";
        sent.raise_incident(&mut tx, IncidentKind::UnreadableEffect, summary).await?;
        tx.commit().await
    }

    /// For a write that this server sent, and whose answer came after another had taken it over.
    /// If people have said meanwhile that it did not happen, the question is open again.
    pub(super) async fn record_late_answer(&self, mut sent: SentCall) {
        if sent.call.reason() == Some(Reason::NotSent) {
            return;
        }
        let id = sent.call.id.clone();
        let answered = sent.call.state();
        let recorded: Stored<()> = async {
            let mut tx = self.store.begin().await?;
            let Some(mut call) = tx.call(&id).await? else { return Ok(()) };
            tx.record(Actor::Sayso, &id, Event::CallAnsweredLate { state: answered });
            if answered != CallState::Failed && call.finished_mut().is_some_and(Finished::reopen) {
                tx.reserve_amount_again(&call).await?;
                tx.put_call(&call);
            }
            sent.call = call;
            let summary = format!(
                "The server that sent this call stood still, and heard the outcome ({answered}) only \
                 after the call had been taken over. If it was repeated meanwhile, it may have \
                 happened twice."
            );
            sent.raise_incident(&mut tx, IncidentKind::LateSend, &summary).await?;
            tx.commit().await
        }
        .await;
        if let Err(error) = recorded {
            tracing::error!(call = %id, %answered, %error, "a late answer could not be recorded");
        }
    }

    /// Puts a sent write together again from its record.
    pub async fn load(&self, call: Call) -> Result<SentCall, Denial> {
        let snapshot = self.authority.snapshot().await?;
        let delegation = self.authority.delegation_in(&snapshot, &call.request.delegation).await?;
        let version = call.request.version.and_then(|digest| snapshot.version(digest)).cloned();
        let version = version.ok_or_else(|| unevaluable("its version is not known here yet"))?;
        let mut db = self.store.read().await?;
        let lookups = LookupPermit::for_sent_call(
            &mut db,
            &call.id,
            version.capability.clone(),
            &delegation.terms,
        )
        .await?;
        let lookups = lookups.ok_or_else(|| unevaluable("it was never sent"))?;
        let arguments = db.payload(&call.id, Part::Arguments).await?.map(|salted| salted.value);
        let arguments = Arc::new(arguments.unwrap_or_default());
        let invocation =
            Invocation::new(&version, &delegation.terms, &arguments, &self.instance.limits);
        let ids = invocation.observed_ids(invocation.resource_ids().unwrap_or_default());
        let before = ids.into_iter().zip(db.observations(&call.id, Part::Before).await?);
        let before = before.map(|(id, seen)| Resource::observed(id, &seen)).collect();
        let result = db.payload(&call.id, Part::Result).await?;
        Ok(SentCall {
            call,
            version,
            delegation,
            arguments,
            before,
            lookups,
            result,
            is_final: false,
            traceparent: None,
        })
    }
}

/// The call, if a reading could still settle its effect.
async fn open_question(db: &mut Db, id: &CallId) -> Stored<Option<Call>> {
    Ok(db.call(id).await?.filter(|call| {
        matches!(call.effect_state(), Some(EffectState::Pending | EffectState::Unreadable))
            && call.can_be_settled()
            && !call.is_pending_success()
            && call.effect().is_some_and(|effect| !effect.overlapped)
    }))
}
