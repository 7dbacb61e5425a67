//! Approvals: the calls that wait for a person, and the dialogs that decide them.

use std::sync::Arc;

use super::{About, Row, Target, scopes};
use crate::api::{Approve, CallDetail, Deny};
use crate::cards::text::joined;
use crate::cards::{Line, Tone, call};
use crate::console::context::Context;
use crate::console::dialog::form::Field;
use crate::console::dialog::{Dialog, Step};
use crate::console::request::{Act, Subject};
use crate::model::call::{CallState, CallView};
use crate::model::time::Span;

pub const COLUMNS: &[&str] = &["STATE", "TOOL", "AMOUNT", "ON", "AGENT", "TIME"];

pub const APPROVALS: About = About {
    title: "Requests",
    columns: COLUMNS,
    empty: (
        "Nothing is waiting for a decision.",
        "A call that needs a person appears here by itself. Press {all} for past requests. \
         An agent can call only what is admitted ({admissions}) and delegated to it.",
    ),
};

impl Row for CallView {
    fn key(&self) -> String {
        self.id.to_string()
    }

    fn cells(&self, context: &Context) -> Vec<Line> {
        let time = match self.due_at.filter(|_| self.state.is_open()) {
            Some(due) => context.countdown(due),
            None => Tone::Muted.of(context.when(self.created_at)),
        };
        vec![
            super::call::status(self, context),
            (&self.request.tool).into(),
            self.request.amount.map(|amount| amount.to_string()).into(),
            joined(&self.request.resources, ", ").into(),
            self.request.agent.as_str().into(),
            time,
        ]
    }

    fn number(&self, column: usize) -> Option<i64> {
        match column {
            2 => self.request.amount.map(|amount| amount.minor),
            5 => Some(self.due_at.unwrap_or(self.created_at).millis()),
            _ => None,
        }
    }

    fn target(self: Arc<Self>) -> Target {
        Target::Remote(Subject::Call(self.id.clone()))
    }
}

pub(super) fn approve(detail: Arc<CallDetail>) -> Option<Step> {
    let call = detail.call.clone();
    let hold = call.hold.as_ref()?;
    let valid_for = hold.valid_for;
    let mut fields = vec![
        Field::reason("optional, for the record"),
        Field::text("Valid for", valid_for, "how long the agent has to use it"),
    ];
    fields.extend(scopes::fields(&detail));
    let offers = detail.grant_offers.clone();
    let dialog =
        Dialog::new("Approve", "call", move |doc, context| call::brief(&detail, doc, context));
    Some(dialog.granting().fields(fields).then(move |form, now| {
        let scope = scopes::chosen(form, &call, &offers)?;
        call.hold
            .iter()
            .try_for_each(|hold| hold.check_scope(&scope, &call.request))
            .map_err(|problem| problem.to_string())?;
        let lasts = form.optional("Valid for")?.unwrap_or(valid_for);
        if lasts == Span::ZERO {
            return Err("Valid for: must be longer than zero".into());
        }
        let terms = Approve {
            digest: call.digest,
            scope,
            expires_at: now + lasts,
            reason: form.reason().ok(),
        };
        Ok(Act::Approve(call.id.clone(), terms))
    }))
}

pub(super) fn deny(detail: Arc<CallDetail>) -> Step {
    let (id, digest) = (detail.call.id.clone(), detail.call.digest);
    Dialog::new("Deny", "call", move |doc, context| call::brief(&detail, doc, context))
        .fields([Field::reason("the agent is told this")])
        .then(move |form, _| Ok(Act::Deny(id.clone(), Deny { digest, reason: form.reason()? })))
}

/// What an approver should know about a call that they have just signed.
pub fn after_approval(detail: &CallDetail) -> Option<String> {
    match detail.call.state {
        CallState::Held => Some(format!("It still needs {}.", joined(&detail.may_sign, " or "))),
        CallState::Denied | CallState::Voided | CallState::Expired | CallState::Withdrawn => {
            Some(format!("It will not run: it is {}.", detail.call.state))
        }
        _ => detail.call.grant.as_ref().map(|grant| format!("{grant} was issued with it.")),
    }
}
