//! A verdict as an MCP result. Every reply says what happened and what the model should do next.

use serde_json::{Value, json};

use crate::calls::tasks::{CallTask, TaskProgress};
use crate::gates::verdict::{FinishedCall, OfferState, ReplyDelivery, Verdict};
use crate::mcp::endpoint::{Task, TaskStatus};
use crate::mcp::protocol::{error_result, first_text};
use crate::model::call::{AgentView, CallState};
use crate::model::effect::EffectState;
use crate::model::json;
use crate::model::reason::{Explanation, Reason};

const DECISION_KEY: &str = "sayso/decision";
const DO_NOT_RETRY: &str = "The call may or may not have happened. Do not try it again in any \
    form; tell the user that a person has been asked to check.";

pub fn render(verdict: Verdict) -> Value {
    let summary = verdict.summary();
    let mut result = match verdict {
        Verdict::UnknownTool { .. } => error_result("There is no such tool."),
        Verdict::Denied { why, .. } => denied(&why),
        Verdict::Countered { why, offer, .. } => countered(&why, &offer),
        Verdict::Held(call) => held(&call),
        Verdict::Finished(finished) => outcome(*finished),
        Verdict::Withheld { call, why } => error_result(&format!(
            "Sayso sent {call}, but can no longer give you its result. {} Do not try it again; \
             tell the user.",
            why.message
        )),
        Verdict::Unsettled(call) => error_result(&format!(
            "Sayso did not send this call: an identical call, {}, was sent before, and its \
             outcome is not settled. {DO_NOT_RETRY}",
            call.id
        )),
        Verdict::LostTrack { call, why } => error_result(&format!(
            "Sayso cannot tell what happened to {call}. {} The call may or may not have \
             happened. Repeat the identical call later to find out; it will not be sent twice.",
            why.message
        )),
        Verdict::Unheard => Value::Null,
    };
    // The summary replaces whatever the provider may have put under the same key.
    if let Some((summary, fields)) = summary.zip(result.as_object_mut()) {
        let meta = fields.entry("_meta").or_insert(Value::Null);
        if !meta.is_object() {
            *meta = json!({});
        }
        meta[DECISION_KEY] = json::to_value(&summary);
    }
    result
}

pub fn render_task(task: CallTask) -> Task {
    let CallTask { id, progress, created_at, updated_at, expires_at } = task;
    let status = match progress {
        TaskProgress::Waiting(call) => TaskStatus::Working(match call.state {
            CallState::Held => format!(
                "Waiting for people in {} to decide {}; nothing has run.",
                owner(&call),
                call.id
            ),
            CallState::Approved => format!("{} is approved, and runs as soon as it can.", call.id),
            _ => format!("Waiting for the result of {}.", call.id),
        }),
        TaskProgress::Done(verdict) => TaskStatus::Completed(render(verdict)),
        TaskProgress::Cancelled => TaskStatus::Cancelled,
    };
    Task { id, status, created_at, updated_at, expires_at }
}

fn owner(call: &AgentView) -> &str {
    call.owner.as_ref().map_or("its owners", |group| group.as_str())
}

fn message(call: &AgentView) -> String {
    call.why.as_ref().map(|why| why.message.to_string()).unwrap_or_default()
}

fn denied(why: &Explanation) -> Value {
    let next = match why.reason {
        reason if reason.is_transient() || reason == Reason::NotSent => {
            "You may repeat the identical call in a little while."
        }
        Reason::InvalidArguments => "Correct the arguments and call again.",
        Reason::KeyReused => "Use a new idempotency key for a new request.",
        Reason::RequestExpired | Reason::ApprovalExpired => {
            "If it is still needed, repeat the call to ask again."
        }
        Reason::TooManyHolds => {
            "Wait until people have decided the earlier calls, then repeat this call."
        }
        // The person's reason may well say what to do instead.
        Reason::DeniedByOwner => "Use that reason to decide what to do next, and tell the user.",
        _ => "Do not retry it or work around it; tell the user.",
    };
    error_result(&format!("Denied by Sayso; nothing ran. {} {next}", why.message))
}

fn countered(why: &Explanation, offer: &OfferState) -> Value {
    let next = match offer {
        OfferState::Closed => {
            "That offer is no longer open. Do not repeat this call; tell the user.".into()
        }
        OfferState::TakenUp(call) => {
            format!(
                "That offer was already taken up, and sent as {call}. Do not repeat either call."
            )
        }
        OfferState::Open { call, arguments } => {
            let standing = match call.state {
                CallState::Held => "need more approvals, which the call will wait for",
                _ => "are approved",
            };
            let until = call.due_at.map(|due| format!(" before {due}")).unwrap_or_default();
            format!(
                "These arguments {standing}: {arguments} If they suit the task, call the same \
                 tool with exactly these arguments{until}, and with the same idempotency key if \
                 you sent one. Tell the user what was changed."
            )
        }
    };
    error_result(&format!(
        "Denied by Sayso with your arguments; nothing ran. {} {next}",
        why.message
    ))
}

fn held(call: &AgentView) -> Value {
    let until =
        call.due_at.map(|due| format!(" They have until {due} to decide.")).unwrap_or_default();
    error_result(&format!(
        "Held by Sayso; nothing has run. {} People in {} have been asked to approve it \
         ({}).{until} Repeat the identical call to keep waiting and to get the result. Different \
         arguments would be a different request.",
        message(call),
        owner(call),
        call.id
    ))
}

fn outcome(finished: FinishedCall) -> Value {
    let FinishedCall { call, result, has_output_schema, delivery } = finished;
    let mut result = match (call.state, call.is_settled, result) {
        (CallState::Unknown, _, result) => return unknown_outcome(&call, result),
        (_, false, _) if call.effect == Some(EffectState::Mismatch) => error_result(&format!(
            "Sayso sent the call and checked the effect, which does not match what the provider \
             reported. {} Do not report success and do not try again; tell the user that a \
             person has been asked to check.",
            message(&call)
        )),
        (_, false, Some(result)) => result,
        (CallState::Succeeded, true, Some(result)) if result["isError"] != true => result,
        (CallState::Succeeded, ..) => {
            let mut told = error_result(
                "The call took effect. The provider's own answer is not available. Do not repeat it.",
            );
            // Clients reject a success without the structured content that the tool promises.
            told["isError"] = has_output_schema.into();
            told
        }
        _ => error_result("The call did not take effect."),
    };
    if call.state == CallState::Failed {
        result["isError"] = true.into();
    }
    if call.is_unconfirmed_failure {
        add_text(
            &mut result,
            "Sayso: the call was reported as failed, but may yet take effect. If you repeat it, a \
             person will be asked first. Do not try it in another form.",
        );
    }
    if call.is_pending_success {
        add_text(
            &mut result,
            "Sayso: the provider accepted the call, but its effect is not visible yet. Tell the \
             user that it is pending. Repeating the identical call sends nothing, and returns \
             its current status.",
        );
    }
    if delivery == ReplyDelivery::Replay {
        let text = format!(
            "Sayso: this is a replay of the recorded result of {}. The call was not run again.",
            call.id
        );
        add_text(&mut result, &text);
    }
    result
}

fn unknown_outcome(call: &AgentView, result: Option<Value>) -> Value {
    let next =
        if call.is_read { "It was only a read, so you may repeat it." } else { DO_NOT_RETRY };
    let mut told =
        error_result(&format!("Sayso does not know the outcome. {} {next}", message(call)));
    if let Some(error) = result.filter(|result| result["isError"] == true) {
        add_text(&mut told, first_text(&error));
    }
    told
}

fn add_text(result: &mut Value, text: &str) {
    let block = json!({"type": "text", "text": text});
    match &mut result["content"] {
        Value::Array(content) => content.push(block),
        other => *other = json!([block]),
    }
}
