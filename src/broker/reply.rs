//! What an agent is told. Every reply says what happened and what the model should do next.

use serde::Serialize;
use serde_json::{Value, json};

use crate::mcp::protocol::first_text;
use crate::model::call::{Call, CallState};
use crate::model::effect::EffectState;
use crate::model::ids::CallId;
use crate::model::json;
use crate::model::reason::{Denial, Reason};
use crate::registry::ActiveVersion;

pub const DECISION_KEY: &str = "sayso/decision";
const DO_NOT_RETRY: &str = "It may or may not have happened. Do not try it again in any form; \
    tell the user that a person has been asked to check.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Telling {
    First,
    Replay,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Allowed,
    Held,
    Denied,
    Replayed,
    Unknown,
}

#[derive(Serialize)]
struct Decision<'a> {
    status: Status,
    call: &'a CallId,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    effect: Option<EffectState>,
}

impl<'a> Decision<'a> {
    fn on(call: &'a Call, status: Status) -> Self {
        Self { status, call: &call.id, reason: call.reason, effect: call.effect_state() }
    }

    /// Replaces whatever the provider may have put under the same key.
    fn stamp(&self, mut result: Value) -> Value {
        if let Some(fields) = result.as_object_mut() {
            let meta = fields.entry("_meta").or_insert(Value::Null);
            if !meta.is_object() {
                *meta = json!({});
            }
            meta[DECISION_KEY] = json::to_value(self);
        }
        result
    }
}

pub fn error_text(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}], "isError": true})
}

fn message(call: &Call) -> String {
    call.message.as_ref().map(ToString::to_string).unwrap_or_default()
}

pub fn refusal(call: &CallId, denial: &Denial) -> Value {
    let next = match denial.reason {
        reason if reason.is_transient() => "You may repeat the identical call in a little while.",
        Reason::NotSent => "You may repeat the identical call in a little while.",
        Reason::InvalidArguments => "Correct the arguments and call again.",
        Reason::KeyReused => "Use a new key for a new request.",
        Reason::RequestExpired | Reason::ApprovalExpired => {
            "If it is still needed, repeat the call to ask again."
        }
        Reason::TooManyHolds => "Wait until people have decided the earlier calls.",
        _ => "Do not retry it or work around it; tell the user.",
    };
    let text = format!("Denied by Sayso; nothing ran. {} {next}", denial.message);
    Decision { status: Status::Denied, call, reason: Some(denial.reason), effect: None }
        .stamp(error_text(&text))
}

/// For a call that was denied, or that expired or was voided, before it was sent.
pub fn ended(call: &Call) -> Value {
    let reason = call.reason.unwrap_or(Reason::Withdrawn);
    refusal(&call.id, &reason.because(call.message.clone().unwrap_or_default()))
}

pub fn held(call: &Call) -> Value {
    let owner = call.owner.as_ref().map_or("its owners", |group| group.as_str());
    let until = call.due_at.map(|due| format!(" They have until {due}.")).unwrap_or_default();
    let text = format!(
        "Held by Sayso; nothing has run. {} People in {owner} have been asked ({}).{until} \
        Repeat the identical call to keep waiting and to get the result. \
        Different arguments would be a different request.",
        message(call),
        call.id
    );
    Decision::on(call, Status::Held).stamp(error_text(&text))
}

/// The call that a reply says is held. No provider can say so: its own stamp is replaced.
pub fn held_call(reply: &Value) -> Option<CallId> {
    let decision = &reply["_meta"][DECISION_KEY];
    (decision["status"] == "held").then(|| decision["call"].as_str()?.parse().ok())?
}

/// For a call that was sent, when its agent has lost the authority to hear the result.
pub fn withheld(call: &CallId, why: &Denial) -> Value {
    let text = format!(
        "Sayso sent {call}, but no longer gives its result. {} Do not try it again; tell the user.",
        why.message
    );
    Decision { status: Status::Unknown, call, reason: Some(why.reason), effect: None }
        .stamp(error_text(&text))
}

/// For a repeat of a call whose outcome nobody knows yet.
pub fn unsettled(call: &Call) -> Value {
    let text = format!(
        "Sayso did not send this: the identical {} was sent before, and its outcome is not settled. {DO_NOT_RETRY}",
        call.id
    );
    Decision { reason: Some(Reason::Unsettled), ..Decision::on(call, Status::Unknown) }
        .stamp(error_text(&text))
}

/// For a call whose record cannot be read or written just now.
pub fn lost_track(call: &CallId, why: &Denial) -> Value {
    let text = format!(
        "Sayso cannot say what became of {call}. {} It may or may not have happened. \
        Repeat the identical call later to find out; it will not be sent twice.",
        why.message
    );
    Decision { status: Status::Unknown, call, reason: Some(why.reason), effect: None }
        .stamp(error_text(&text))
}

/// For a call that was sent and is over.
pub fn outcome(
    call: &Call,
    result: Option<Value>,
    served: &ActiveVersion,
    telling: Telling,
) -> Value {
    let status = if telling == Telling::Replay { Status::Replayed } else { Status::Allowed };
    let mut result = match (call.state, &call.settlement, result) {
        _ if call.reason == Some(Reason::NotSent) => return ended(call),
        (CallState::Unknown, _, result) => {
            let next = if call.is_read() {
                "It was only a read, so you may repeat it."
            } else {
                DO_NOT_RETRY
            };
            let mut told =
                error_text(&format!("Sayso does not know the outcome. {} {next}", message(call)));
            if let Some(error) = result.filter(|result| result["isError"] == true) {
                add_text(&mut told, first_text(&error));
            }
            return Decision::on(call, Status::Unknown).stamp(told);
        }
        (_, None, _) if call.effect_state() == Some(EffectState::Mismatch) => error_text(&format!(
            "Sayso checked the effect, and it does not match. {} Do not report success and do not \
            try again; tell the user that a person has been asked to check.",
            message(call)
        )),
        (_, None, Some(result)) => result,
        (CallState::Succeeded, Some(_), Some(result)) if result["isError"] != true => result,
        (CallState::Succeeded, ..) => {
            let mut told = error_text(
                "The call took effect. The provider's own answer is not available. Do not repeat it.",
            );
            // Clients reject a success without the structured content that the tool promises.
            told["isError"] = served.definition().get("outputSchema").is_some().into();
            told
        }
        _ => error_text("The call did not take effect."),
    };
    if call.state == CallState::Failed {
        result["isError"] = true.into();
    }
    if call.is_unconfirmed_failure() {
        add_text(
            &mut result,
            "Sayso: the call was reported as failed, but may yet take effect. If you repeat it, a \
             person will be asked first. Do not try it in another form.",
        );
    }
    if telling == Telling::Replay {
        let text = format!(
            "Sayso: this is a replay of the recorded result of {}. The call was not run again.",
            call.id
        );
        add_text(&mut result, &text);
    }
    Decision::on(call, status).stamp(result)
}

fn add_text(result: &mut Value, text: &str) {
    let block = json!({"type": "text", "text": text});
    match &mut result["content"] {
        Value::Array(content) => content.push(block),
        other => *other = json!([block]),
    }
}
