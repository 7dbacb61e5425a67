//! Calls that nobody is seeing through: those that a crash left in flight, those whose effect may
//! yet show, and approved ones that run without their agent. None is ever sent a second time.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::attempt::Ask;
use super::execute::no_answer;
use super::standing::unevaluable;
use super::verify::Flight;
use super::{Broker, turns};
use crate::ledger::{Actor, Event};
use crate::mcp::endpoint::AgentCall;
use crate::model::call::{Call, CallState, Part};
use crate::model::effect::EffectState;
use crate::model::ids::CallId;
use crate::model::incident::IncidentKind;
use crate::model::reason::{Denial, Reason};
use crate::policy::rules::Resource;
use crate::store::{Db, Stored};

impl Broker {
    /// With a database of its own, whatever is in flight at start-up was this server's last life.
    pub(super) async fn recover_from_restart(&self) -> Stored<()> {
        let mut tx = self.store().begin().await?;
        tx.lapse_all_leases().await?;
        for call in tx.calls_in_flight().await?.into_iter().filter(Call::is_read) {
            let call = lost(call, self);
            self.record_outcome(&mut tx, &Call { due_at: None, ..call }, None);
        }
        tx.commit().await
    }

    /// Takes over a call whose server stopped renewing its turn, or never finished it.
    pub(super) async fn recover(self: &Arc<Self>, id: &CallId) -> Result<(), Denial> {
        let Some(_running) = self.running.enter_alone(id) else {
            return Ok(());
        };
        let mut tx = self.store().begin().await?;
        let call = match tx.call(id).await?.filter(Call::is_in_flight) {
            Some(call) if !call.is_read() => call,
            Some(read) => {
                self.record_outcome(&mut tx, &Call { due_at: None, ..lost(read, self) }, None);
                return Ok(tx.commit().await?);
            }
            None => {
                tx.free_lapsed_leases(id).await?;
                return Ok(tx.commit().await?);
            }
        };
        drop(tx);
        let mut flight = self.flight_of(call).await?;
        let keys = turns::keys_of(flight.served.contract(), &flight.call);
        let turn = self.take_turn(keys, Some(id), Duration::from_secs(1)).await?;
        // Its own server may have got further before the turn changed hands.
        let mut db = self.store().read().await?;
        let Some(call) = db.call(id).await?.filter(Call::is_in_flight) else {
            return Ok(());
        };
        flight.result = db.payload(id, Part::Result).await?;
        drop(db);
        flight.call = if call.state == CallState::Running { lost(call, self) } else { call };
        tracing::warn!(call = %id, state = %flight.call.state, "taking over a call that was left");
        let nobody = CancellationToken::new();
        nobody.cancel();
        self.land(&mut flight, turn, &nobody).await
    }

    /// Reads once more for an effect that had not shown or could not be read.
    pub(super) async fn read_again(self: &Arc<Self>, id: &CallId) -> Result<(), Denial> {
        let open_question = async |db: &mut Db| -> Stored<Option<Call>> {
            Ok(db.call(id).await?.filter(|call| {
                matches!(call.effect_state(), Some(EffectState::Pending | EffectState::Unreadable))
                    && call.can_be_settled()
            }))
        };
        let mut db = self.store().read().await?;
        let Some(call) = open_question(&mut db).await? else { return Ok(()) };
        // After another write, what a reading shows can no longer be put down to this call.
        let is_overwritten = db.resource_written_after(id).await?;
        drop(db);
        let mut flight = self.flight_of(call).await?;
        let is_watch_over = flight.watch_until().is_some_and(|until| until <= self.registry.now());
        if is_watch_over && !flight.call.is_unconfirmed_failure() {
            self.end_watch(id).await?;
        }
        if is_overwritten {
            return if is_watch_over && flight.call.is_unconfirmed_failure() {
                Ok(self.give_up_watch(flight).await?)
            } else {
                Ok(())
            };
        }
        let reading = self.read_effect(&flight).await;
        let state = flight.judge(&reading);
        let is_stopped = reading.expected.as_ref().is_err_and(|why| why.reason == Reason::Stopped);
        if state == EffectState::Unreadable && (is_stopped || !is_watch_over)
            || Some(state) == flight.call.effect_state()
        {
            return Ok(());
        }
        // A write is charged before it is sent, so one that this reading saw is on record by now.
        let mut tx = self.store().begin().await?;
        if let Some(call) =
            open_question(&mut tx).await?.filter(|it| it.effect == flight.call.effect)
            && !tx.resource_written_after(id).await?
        {
            flight.call = call;
            flight.record_effect(&mut tx, state, Some(reading)).await?;
            if state == EffectState::Unreadable {
                tx.end_watch(id).await?;
            }
            tx.put_call(&flight.call);
            tx.commit().await?;
            self.meters.effect(state);
        }
        Ok(())
    }

    /// For a failure whose effect is unreadable. Its incident has it read for a while longer.
    async fn end_watch(&self, id: &CallId) -> Stored<()> {
        if self.store().read().await?.watched_calls().await?.iter().all(|(call, _)| call != id) {
            return Ok(());
        }
        let mut tx = self.store().begin().await?;
        tx.end_watch(id).await?;
        tx.commit().await
    }

    /// Hands a failure that can no longer be checked to its owners.
    async fn give_up_watch(&self, mut flight: Flight) -> Stored<()> {
        let mut tx = self.store().begin().await?;
        if tx.call(&flight.call.id).await?.as_ref() != Some(&flight.call) {
            return Ok(());
        }
        flight.call.effect.iter_mut().for_each(|effect| effect.watch_until = None);
        tx.put_call(&flight.call);
        tx.end_watch(&flight.call.id).await?;
        let summary = "The provider reported failure, and the resource has been written to since, so \
            a reading cannot tell whether this call took effect. Check with the provider, and settle it.";
        flight.raise(&mut tx, IncidentKind::UnreadableEffect, summary).await?;
        tx.commit().await
    }

    /// For a write that this server sent, and whose answer came after another had taken it over.
    /// If people have said meanwhile that it did not happen, the question is open again.
    pub(super) async fn record_late_answer(&self, mut flight: Flight) {
        let (id, answered) = (flight.call.id.clone(), flight.call.state);
        if flight.call.reason == Some(Reason::NotSent) {
            return;
        }
        let recorded: Stored<()> = async {
            let mut tx = self.store().begin().await?;
            let Some(mut call) = tx.call(&id).await? else { return Ok(()) };
            tx.record(Actor::Sayso, &id, Event::CallAnsweredLate { state: answered });
            if answered != CallState::Failed && call.settlement.take_if(|it| !it.happened).is_some() {
                call.state = CallState::Unknown;
                call.effect.iter_mut().for_each(|effect| effect.state = EffectState::Pending);
                tx.reserve_amount_again(&call).await?;
                tx.put_call(&call);
            }
            flight.call = call;
            let summary = format!(
                "The server that sent this call stood still, and heard the outcome ({answered}) only \
                 after the call had been taken over. If it was repeated meanwhile, it may have \
                 happened twice."
            );
            flight.raise(&mut tx, IncidentKind::LateSend, &summary).await?;
            tx.commit().await
        }
        .await;
        if let Err(error) = recorded {
            tracing::error!(call = %id, %answered, %error, "a late answer could not be recorded");
        }
    }

    async fn flight_of(&self, call: Call) -> Result<Flight, Denial> {
        let snapshot = self.registry.snapshot().await?;
        let delegation = self.registry.delegation_in(&snapshot, &call.request.delegation).await?;
        let served = call.request.version.and_then(|digest| snapshot.version(digest)).cloned();
        let served = served.ok_or_else(|| unevaluable("its version is not known here yet"))?;
        let mut db = self.store().read().await?;
        let arguments = db.payload(&call.id, Part::Arguments).await?.map(|it| it.value);
        let arguments = arguments.unwrap_or_default();
        let case = self.case(&served, &delegation.terms, &arguments);
        let ids = self.resource_ids(&case).unwrap_or_default();
        let before = ids.into_iter().zip(db.observations(&call.id, Part::Before).await?);
        let before =
            before.map(|(id, observation)| Resource { id, resource: observation.value }).collect();
        let result = db.payload(&call.id, Part::Result).await?;
        Ok(Flight {
            call,
            served,
            delegation,
            arguments,
            before,
            result,
            is_final: false,
            traceparent: None,
        })
    }

    /// Runs an approved call whose contract says not to wait for the agent.
    pub(super) fn run_unattended(self: &Arc<Self>, call: &Call) {
        if call.state == CallState::Approved
            && call.hold.as_ref().is_some_and(|it| it.run_on_approval)
        {
            self.run_stored(call, None);
        }
    }

    /// Takes an open call through the gates from its record, unless that is being done already.
    pub(super) fn run_stored(
        self: &Arc<Self>,
        call: &Call,
        traceparent: Option<String>,
    ) -> Option<JoinHandle<()>> {
        let present = self.unattended.enter_alone(&call.id)?;
        let (broker, call) = (self.clone(), call.clone());
        Some(self.tasks.spawn(async move {
            let _present = present;
            let stored =
                async { broker.store().read().await?.payload(&call.id, Part::Arguments).await };
            let Ok(Some(arguments)) = stored.await else { return };
            let agent = AgentCall {
                name: call.request.tool.raw().to_owned(),
                arguments: arguments.value,
                idempotency_key: None,
                traceparent,
                progress: None,
                room: None,
                gone: CancellationToken::new(),
                cancelled: CancellationToken::new(),
            };
            agent.gone.cancel();
            let ask = Ask::new(&broker, call.request.delegation, agent);
            let ask =
                Ask { joined: Some(call.id), unattended: call.repeat, looks_back: true, ..ask };
            let _ = broker.answer(ask).await;
        }))
    }
}

fn lost(mut call: Call, broker: &Broker) -> Call {
    (call.state, call.finished_at) = (CallState::Unknown, Some(broker.registry.now()));
    call.explain(no_answer("the server that sent it stopped before it had recorded an answer"));
    call
}
