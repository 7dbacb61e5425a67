//! Execute: send an authorized call once, and put what came of it on record.

use std::sync::Arc;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Broker;
use super::authorize::{Authorized, Order};
use super::observe::is_failure;
use super::reply::{self, Telling};
use super::verify::Flight;
use crate::mcp::endpoint::AgentCall;
use crate::mcp::provider::{CallError, ToolCall};
use crate::model::call::{Call, CallState, Part, Sealed};
use crate::model::ledger::{Actor, Event};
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
        let mut sent = send(&order, agent).await;
        // A session that had quietly expired. A write never meets one: it has just been compared.
        if matches!(sent, Err(CallError::NotSent(_)))
            && order.call.is_read()
            && !order.connection.is_open()
        {
            let epoch = self.store().head().epoch;
            if let Ok(sighting) = self.registry.look(&order.upstream, Freshness::Recent).await
                && sighting.inventory.digests(Some(&order.served.contract().tool))
                    == order.served.pins().0
                && self.store().head().epoch == epoch
            {
                order.connection = sighting.connection.clone();
                sent = send(&order, agent).await;
            }
        }
        let (state, why, result) = judge(&order, sent);
        let Order { mut call, served, delegation, arguments, before, turn, running, .. } = order;
        (call.state, call.finished_at) = (state, Some(self.registry.now()));
        if let Some(why) = why {
            call.explain(why);
        }

        let Some(turn) = turn else {
            (call.due_at, call.delivered) = (None, !agent.gone.is_cancelled());
            let reply = reply::outcome(&call, result.clone(), &served, Telling::First);
            let broker = self.clone();
            self.tasks.spawn(async move {
                let _running = running;
                let result = result.map(Sealed::new);
                // If this fails, the call falls due and is put down as unknown.
                if let Ok(mut tx) = broker.store().begin_unhurried().await {
                    record_outcome(&mut tx, &call, result.as_ref());
                    if call.hold.is_none() {
                        tx.mark_routine();
                    }
                    let _ = tx.commit().await;
                }
            });
            return reply;
        };
        let (id, result) = (call.id.clone(), result.map(Sealed::new));
        let traceparent = agent.traceparent.clone();
        let mut flight =
            Flight { call, served, delegation, arguments, before, result, traceparent };
        match Box::pin(self.land(&mut flight, turn, &agent.gone)).await {
            Ok(()) => {
                let result = flight.result.map(|sealed| sealed.value);
                reply::outcome(&flight.call, result, &flight.served, Telling::First)
            }
            Err(why) => reply::lost_track(&id, &why),
        }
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
    };
    order.connection.call(call).await
}

fn judge(
    order: &Order,
    sent: Result<Value, CallError>,
) -> (CallState, Option<Denial>, Option<Value>) {
    match sent {
        Ok(result) => match is_failure(&order.upstream, &result) {
            Ok(false) => (CallState::Succeeded, None, Some(result)),
            Ok(true) => (CallState::Failed, None, Some(result)),
            Err(cause) => (CallState::Unknown, Some(no_answer(cause)), Some(result)),
        },
        Err(CallError::NotSent(cause)) => {
            let why = Reason::NotSent.because("The tool's provider cannot be reached.");
            (CallState::Failed, Some(why.detailed(cause)), None)
        }
        Err(rejection @ CallError::Rejected { .. }) => {
            let said = format!("The provider refused the call: {rejection}");
            let result = reply::error_text(&said);
            let why = Reason::ProviderError.because("The provider refused the call.");
            (CallState::Failed, Some(why.detailed(rejection)), Some(result))
        }
        Err(CallError::Unknown(cause)) => (CallState::Unknown, Some(no_answer(cause)), None),
        Err(CallError::Oversized(cause)) => {
            let why = Reason::OutcomeUnknown.because(format!("The call was sent, but {cause}."));
            (CallState::Unknown, Some(why), None)
        }
    }
}

pub fn no_answer(cause: impl std::fmt::Display) -> Denial {
    Reason::OutcomeUnknown
        .because("The call was sent, and no usable answer came back.")
        .detailed(cause)
}

pub fn record_outcome(tx: &mut Tx, call: &Call, result: Option<&Sealed>) {
    let event =
        Event::CallFinished { state: call.state, result_digest: result.map(Sealed::digest) };
    tx.record(Actor::Sayso, &call.id, event);
    if let Some(result) = result {
        tx.put_payload(&call.id, Part::Result, result);
    }
    tx.put_call(call);
}
