//! The broker's answer to an intent. A door puts it into its own protocol's words.

use serde::Serialize;
use serde_json::Value;

use crate::authority::ActiveVersion;
use crate::model::call::{AgentView, Call, CallState};
use crate::model::effect::EffectState;
use crate::model::ids::CallId;
use crate::model::reason::{Denial, Explanation, Reason};

pub enum Verdict {
    /// The agent may not know of a tool by that name.
    UnknownTool { call: CallId },
    /// Nothing ran.
    Denied { call: CallId, why: Explanation },
    /// Nothing ran, and a person has approved other arguments in the call's place.
    Countered { call: CallId, why: Explanation, offer: Box<OfferState> },
    /// People have been asked, and have not decided yet.
    Held(AgentView),
    /// The call was sent, and is over.
    Finished(Box<FinishedCall>),
    /// The call was sent, and its agent has since lost the authority to hear the result.
    Withheld { call: CallId, why: Explanation },
    /// Nothing was sent, since nobody knows yet whether this identical call happened.
    Unsettled(AgentView),
    /// The call's record cannot be read or written just now.
    LostTrack { call: CallId, why: Explanation },
    /// No agent is there to be told.
    Unheard,
}

pub enum OfferState {
    /// The agent can take it up.
    Open {
        call: AgentView,
        arguments: Value,
    },
    TakenUp(CallId),
    Closed,
}

pub struct FinishedCall {
    pub call: AgentView,
    /// The provider's own answer, if there was one and it is still stored.
    pub result: Option<Value>,
    pub has_output_schema: bool,
    pub delivery: ReplyDelivery,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplyDelivery {
    First,
    /// An agent has been given this result before.
    Replay,
}

keywords! {
    /// The one word that an agent, the log and the metrics get for a verdict.
    VerdictStatus {
        Allowed = "allowed",
        Held = "held",
        Denied = "denied",
        Replayed = "replayed",
        Unknown = "unknown",
    }
}

#[derive(Serialize)]
pub struct VerdictSummary {
    pub status: VerdictStatus,
    pub call: CallId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<EffectState>,
    /// The arguments that are approved in place of the call's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offer: Option<Value>,
}

impl Verdict {
    pub fn denied(call: &CallId, denial: &Denial) -> Self {
        Self::Denied { call: call.clone(), why: denial.explanation() }
    }

    pub fn withheld(call: &CallId, denial: &Denial) -> Self {
        Self::Withheld { call: call.clone(), why: denial.explanation() }
    }

    pub fn lost_track(call: &CallId, denial: &Denial) -> Self {
        Self::LostTrack { call: call.clone(), why: denial.explanation() }
    }

    /// For a call that never reached its provider.
    pub fn not_sent(call: &Call) -> Self {
        let why = call
            .explanation()
            .cloned()
            .unwrap_or_else(|| Reason::Withdrawn.because("").explanation());
        Self::Denied { call: call.id.clone(), why }
    }

    pub fn finished(
        call: &Call,
        result: Option<Value>,
        version: &ActiveVersion,
        delivery: ReplyDelivery,
    ) -> Self {
        if call.reason() == Some(Reason::NotSent) {
            return Self::not_sent(call);
        }
        let has_output_schema = version.definition().get("outputSchema").is_some();
        Self::Finished(Box::new(FinishedCall {
            call: call.view_for_agent(),
            result,
            has_output_schema,
            delivery,
        }))
    }

    /// `None` if nobody is told.
    pub fn summary(&self) -> Option<VerdictSummary> {
        use VerdictStatus::{Allowed, Denied, Held, Replayed, Unknown};
        let reason_of = |view: &AgentView| view.why.as_ref().map(|why| why.reason);
        let (status, call, reason, effect) = match self {
            Self::UnknownTool { call } => (Denied, call, Some(Reason::UnknownTool), None),
            Self::Denied { call, why } | Self::Countered { call, why, .. } => {
                (Denied, call, Some(why.reason), None)
            }
            Self::Held(view) => (Held, &view.id, reason_of(view), None),
            Self::Finished(finished) => {
                let view = &finished.call;
                let status = match finished.delivery {
                    _ if view.state == CallState::Unknown => Unknown,
                    ReplyDelivery::First => Allowed,
                    ReplyDelivery::Replay => Replayed,
                };
                (status, &view.id, reason_of(view), view.effect)
            }
            Self::Withheld { call, why } | Self::LostTrack { call, why } => {
                (Unknown, call, Some(why.reason), None)
            }
            Self::Unsettled(view) => (Unknown, &view.id, Some(Reason::Unsettled), view.effect),
            Self::Unheard => return None,
        };
        let offer = match self {
            Self::Countered { offer, .. } if let OfferState::Open { arguments, .. } = &**offer => {
                Some(arguments.clone())
            }
            _ => None,
        };
        Some(VerdictSummary { status, call: call.clone(), reason, effect, offer })
    }
}
