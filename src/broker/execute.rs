//! Execute: send an authorized call once, and put what came of it on record.

use std::sync::Arc;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::authorize::{Authorized, Order};
use super::observe::is_failure;
use super::quotas::Room;
use super::reply::Telling;
use super::verify::Flight;
use super::{Broker, reply};
use crate::ledger::{Actor, Event};
use crate::mcp::endpoint::AgentCall;
use crate::mcp::protocol::first_text;
use crate::mcp::provider::{CallError, Certainty, ToolCall};
use crate::model::call::{Call, CallState, Part, SaltedPayload};
use crate::model::json;
use crate::model::reason::{Denial, Reason};
use crate::registry::Freshness;
use crate::store::Tx;

impl Broker {
    pub(super) async fn execute(
        self: &Arc<Self>,
        authorized: Authorized,
        agent: &AgentCall,
    ) -> Value {
        let mut order = authorized.redeem();
        let mut sent = match self.note_head_before(&order).await {
            Ok(()) => send(&order, agent).await,
            Err(error) => {
                Err(CallError::NotSent(format!("the ledger's head could not be noted: {error}")))
            }
        };
        // A session that had quietly expired. A write never meets one: it has just been compared.
        if matches!(sent, Err(CallError::NotSent(_)))
            && order.call.is_read()
            && !order.connection.is_open()
        {
            let epoch = self.store().head().epoch;
            if let Ok(listing) = self.registry.look(&order.upstream, Freshness::Recent).await
                && listing.inventory.digests(Some(&order.served.contract().tool))
                    == order.served.pins().0
                && self.store().head().epoch == epoch
            {
                order.connection = listing.connection.clone();
                sent = send(&order, agent).await;
            }
        }
        let Outcome { state, why, result, is_final } = judge(&order, sent);
        let Order { mut call, served, delegation, arguments, before, turn, running, .. } = order;
        (call.state, call.finished_at) = (state, Some(self.registry.now()));
        if let Some(why) = why {
            call.explain(why);
        }

        let Some(turn) = turn else {
            (call.due_at, call.delivered) = (None, !agent.gone.is_cancelled());
            let reply = reply::outcome(&call, result.clone(), &served, Telling::First);
            let (broker, room) = (self.clone(), agent.room.clone());
            self.tasks.spawn(async move {
                let _kept = (running, room);
                let result = result.map(SaltedPayload::new);
                // If this fails, the call falls due and is put down as unknown.
                if let Ok(mut tx) = broker.store().begin_unhurried().await {
                    broker.record_outcome(&mut tx, &call, result.as_ref());
                    if call.hold.is_none() {
                        tx.mark_routine();
                    }
                    let _ = tx.commit().await;
                }
            });
            return reply;
        };
        let (id, result) = (call.id.clone(), result.map(SaltedPayload::new));
        let traceparent = agent.traceparent.clone();
        let mut flight =
            Flight { call, served, delegation, arguments, before, result, is_final, traceparent };
        match Box::pin(self.land(&mut flight, turn, &agent.gone)).await {
            Ok(()) => {
                let result = flight.result.map(|salted| salted.value);
                reply::outcome(&flight.call, result, &flight.served, Telling::First)
            }
            Err(why) => {
                if flight.call.effect.is_none() && why.reason == Reason::OutcomeUnknown {
                    Box::pin(self.record_late_answer(flight)).await;
                }
                reply::lost_track(&id, &why)
            }
        }
    }

    /// So that a restore to before this write's decision is noticed.
    async fn note_head_before(&self, order: &Order) -> std::io::Result<()> {
        match order.turn {
            Some(_) => self.registry.note_head(order.served.contract().is_payment()).await,
            None => Ok(()),
        }
    }

    /// A plain read's result is left out once its delegation has stored much.
    pub(super) fn record_outcome(&self, tx: &mut Tx, call: &Call, result: Option<&SaltedPayload>) {
        let event = Event::CallFinished {
            state: call.state,
            result_digest: result.map(SaltedPayload::digest),
        };
        tx.record(Actor::Sayso, &call.id, event);
        let (delegation, now) = (&call.request.delegation, tx.now());
        let is_kept = || {
            !call.is_read()
                || call.hold.is_some()
                || self.quotas.store(delegation, 0, now) == Room::Payloads
        };
        if let Some(result) = result.filter(|_| is_kept()) {
            self.quotas.store(delegation, json::size_of(&result.value), now);
            tx.put_payload(&call.id, Part::Result, result);
        }
        tx.put_call(call);
    }
}

async fn send(order: &Order, agent: &AgentCall) -> Result<Value, CallError> {
    let (contract, resources) = (order.served.contract(), &order.call.request.resources);
    let name = contract.tool.raw();
    let bearer =
        order.upstream.token_for(&order.delegation.terms, name, resources, &order.arguments);
    let call = ToolCall {
        name,
        arguments: &order.arguments,
        definition: &order.served.capability.pin.definition,
        timeout: contract.timeout.duration(),
        bearer: bearer.map_err(|fault| CallError::NotSent(fault.0))?,
        traceparent: agent.traceparent.as_deref(),
        progress: agent.progress.clone(),
        // Cancelling a write would only turn an outcome that we can learn into an unknown one.
        cancel: if contract.is_read() { agent.cancelled.clone() } else { CancellationToken::new() },
        room: agent.room.clone().filter(|_| contract.is_read()),
        fence: order.fence,
    };
    order.connection.call(call).await
}

struct Outcome {
    state: CallState,
    why: Option<Denial>,
    result: Option<Value>,
    /// It failed in a way that leaves no doubt.
    is_final: bool,
}

fn judge(order: &Order, sent: Result<Value, CallError>) -> Outcome {
    let is_refusal = |text: &str, result: &Value| {
        order.served.compiled().is_ok_and(|compiled| compiled.rules.is_refusal(text, result))
    };
    let unknown = |why, result| Outcome {
        state: CallState::Unknown,
        why: Some(why),
        result,
        is_final: false,
    };
    let failed =
        |why, result, is_final| Outcome { state: CallState::Failed, why, result, is_final };
    match sent {
        Ok(result) => match is_failure(&order.upstream, &result) {
            Ok(false) => Outcome {
                state: CallState::Succeeded,
                why: None,
                result: Some(result),
                is_final: false,
            },
            Ok(true) => {
                let is_final = is_refusal(first_text(&result), &result);
                failed(None, Some(result), is_final)
            }
            Err(cause) => unknown(no_answer(cause), Some(result)),
        },
        Err(CallError::NotSent(cause)) => {
            let why = Reason::NotSent.because("The tool's provider cannot be reached.");
            failed(Some(why.detailed(cause)), None, true)
        }
        Err(ref error @ CallError::Rejected { ref message, .. }) => {
            let result =
                reply::error_text(&format!("The provider answered with an error: {error}"));
            let is_final =
                error.certainty() == Certainty::NothingRan || is_refusal(message, &result);
            if error.certainty() == Certainty::Unknown && !is_final && !order.call.is_read() {
                let why =
                    "The call was sent, and the error that came back does not say whether it ran.";
                return unknown(Reason::OutcomeUnknown.because(why).detailed(error), Some(result));
            }
            let why = Reason::ProviderError.because("The provider answered with an error.");
            failed(Some(why.detailed(error)), Some(result), is_final)
        }
        Err(CallError::Unknown(cause)) => unknown(no_answer(cause), None),
        Err(CallError::Oversized(cause)) => unknown(
            Reason::OutcomeUnknown.because(format!("The call was sent, but {cause}.")),
            None,
        ),
    }
}

pub fn no_answer(cause: impl std::fmt::Display) -> Denial {
    Reason::OutcomeUnknown
        .because("The call was sent, and no usable answer came back.")
        .detailed(cause)
}
