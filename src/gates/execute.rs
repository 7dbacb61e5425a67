//! Execute: send an authorized call once, and judge what its provider answered.

use std::sync::Arc;

use serde_json::Value;

use super::authorize::{Authorized, ComparedSession, Exclusion};
use super::compare::Comparer;
use super::denials::no_answer;
use super::invocation::Invocation;
use super::lease::ResourceLease;
use super::outcome::outcome_rows;
use super::presence::PresenceGuard;
use super::quotas::Quotas;
use super::verdict::{ReplyDelivery, Verdict};
use super::verify::SentCall;
use super::vouching::Vouching;
use crate::authority::{ActiveVersion, RestoreGuard};
use crate::mcp::endpoint::AgentCall;
use crate::mcp::progress::ProgressSender;
use crate::mcp::protocol::{error_result, first_text};
use crate::mcp::provider::{CallError, Certainty, Fence};
use crate::model::call::{Completion, SaltedPayload};
use crate::model::contract::Contract;
use crate::model::reason::{Denial, Reason};
use crate::providers::{Freshness, Permit, SendOptions, Sent, Upstream};
use crate::store::Store;

pub struct Executor {
    pub store: Arc<Store>,
    pub comparer: Arc<Comparer>,
    pub restore_guard: Arc<RestoreGuard>,
    pub quotas: Arc<Quotas>,
    pub vouching: Arc<Vouching>,
}

pub enum Executed {
    /// A read is over once it is answered.
    Read(Verdict),
    /// A write keeps its lease until its effect has been looked for.
    Write { sent: Box<SentCall>, lease: ResourceLease, running: PresenceGuard },
}

impl Executor {
    pub async fn execute(&self, authorized: Authorized, agent: &AgentCall) -> Executed {
        let Authorized {
            permit,
            mut call,
            version,
            delegation,
            arguments,
            before,
            session,
            exclusion,
            running,
        } = authorized;
        let lookups = permit.for_verifying();
        let answer = match &exclusion {
            Some(exclusion) => {
                Box::pin(self.send_write(
                    permit,
                    &session,
                    version.contract(),
                    exclusion.fence,
                    agent,
                ))
                .await
            }
            None => self.send_read(permit, &session, &version, agent).await,
        };
        let Judgement { completion, why, result, is_final } =
            judge(&version, &session.upstream, answer);
        call.finish(completion, why, self.store.now());
        let vouches = completion == Completion::Succeeded && !version.contract().vouches.is_empty();
        if let Some(result) = result.as_ref().filter(|_| vouches) {
            let invocation = Invocation::new(
                &version,
                &delegation.terms,
                &arguments,
                &self.vouching.instance.limits,
            );
            // If this fails, nothing is vouched for, and a person is asked.
            if let Err(error) = Box::pin(self.vouching.record(invocation, &call, result)).await {
                tracing::warn!(call = %call.id, %error, "what a result vouches for could not be recorded");
            }
        }
        let Some(Exclusion { lease, .. }) = exclusion else {
            call.set_delivered(!agent.gone.is_cancelled());
            let result = result.map(SaltedPayload::new);
            let mut rows = outcome_rows(&self.quotas, &call, result.as_ref(), self.store.now());
            if call.hold.is_none() {
                rows.mark_routine();
            }
            // The agent does not wait for this. If it fails, the call falls due and is put down as unknown.
            self.store.write_later(rows, (running, agent.room.clone()));
            let result = result.map(|salted| salted.value);
            return Executed::Read(Verdict::finished(
                &call,
                result,
                &version,
                ReplyDelivery::First,
            ));
        };
        let sent = SentCall {
            call,
            version,
            delegation,
            arguments,
            before,
            lookups,
            result: result.map(SaltedPayload::new),
            is_final,
            traceparent: agent.traceparent.clone(),
        };
        Executed::Write { sent: Box::new(sent), lease, running }
    }

    /// The agent cannot cancel a write: that would only turn a known outcome into an unknown one.
    async fn send_write(
        &self,
        permit: Permit,
        session: &ComparedSession,
        contract: &Contract,
        fence: Fence,
        agent: &AgentCall,
    ) -> Result<Value, CallError> {
        // A restore to before this write's decision is noticed only if the head is noted first.
        if let Err(error) = self.restore_guard.note_head(contract.is_payment()).await {
            return Err(CallError::NotSent(format!(
                "the ledger's head could not be noted: {error}"
            )));
        }
        let options = SendOptions {
            traceparent: agent.traceparent.as_deref(),
            // Asked for even if the agent did not, since progress extends the timeout.
            progress: agent.progress.clone().or_else(|| Some(ProgressSender::channel().0)),
            fence: Some(fence),
            ..SendOptions::default()
        };
        session.channel.send(permit, options).await.answer
    }

    /// A read may meet a session that has quietly expired. A write has just been compared on its own.
    async fn send_read(
        &self,
        permit: Permit,
        session: &ComparedSession,
        version: &ActiveVersion,
        agent: &AgentCall,
    ) -> Result<Value, CallError> {
        let options = || SendOptions {
            traceparent: agent.traceparent.as_deref(),
            progress: agent.progress.clone(),
            cancel: agent.cancelled.clone(),
            room: agent.room.clone(),
            fence: None,
        };
        let Sent { answer, unused } = session.channel.send(permit, options()).await;
        let epoch = self.store.head().epoch;
        let was_turned_away = answer.as_ref().is_err_and(|it| session.channel.turned_away(it));
        if let Some(permit) = unused.filter(|_| was_turned_away || !session.channel.is_open())
            && let Ok(listing) =
                Box::pin(self.comparer.listing(&session.upstream, Freshness::Recent)).await
            && listing.inventory.digests(Some(&version.contract().tool)) == version.pins().0
            && self.store.head().epoch == epoch
        {
            return Box::pin(listing.channel.send(permit, options())).await.answer;
        }
        answer
    }
}

struct Judgement {
    completion: Completion,
    why: Option<Denial>,
    result: Option<Value>,
    /// The call failed in a way that leaves no doubt.
    is_final: bool,
}

fn judge(
    version: &ActiveVersion,
    upstream: &Upstream,
    answer: Result<Value, CallError>,
) -> Judgement {
    let is_refusal = |text: &str, result: &Value| {
        version.compiled().is_ok_and(|compiled| compiled.rules.is_refusal(text, result))
    };
    let unknown = |why, result| Judgement {
        completion: Completion::Unknown,
        why: Some(why),
        result,
        is_final: false,
    };
    let failed =
        |why, result, is_final| Judgement { completion: Completion::Failed, why, result, is_final };
    match answer {
        Ok(result) => match upstream.settings.is_failure(&result) {
            Ok(false) => Judgement {
                completion: Completion::Succeeded,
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
            let result = error_result(&format!("The provider answered with an error: {error}"));
            let is_final =
                error.certainty() == Certainty::NothingRan || is_refusal(message, &result);
            if error.certainty() == Certainty::Unknown && !is_final && !version.contract().is_read()
            {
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
