//! Audit: the ledger as a live feed, and every call.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{About, Card, Row, Target, approvals};
use crate::cards::text::{counted, joined};
use crate::cards::{Doc, Line, Tone, effect};
use crate::console::context::Context;
use crate::console::keys::Action;
use crate::console::request::Subject;
use crate::ledger::{Actor, Event, LedgerEntry, RecordKind};
use crate::model::call::{CallState, Request};
use crate::model::effect::EffectState;
use crate::model::json::to_value;
use crate::model::signature::{Signed, Statement};

pub const AUDIT: About = About {
    title: "Ledger",
    columns: &["TIME", "RECORD", "BY", "WHAT"],
    empty: ("The ledger is empty.", "Every decision, call and change of authority appears here."),
};

pub const CALLS: About = About {
    title: "Calls",
    columns: approvals::COLUMNS,
    empty: (
        "No agent has called anything yet.",
        "Admit a tool ({admissions}), then press {delegate} to give an agent a token.",
    ),
};

impl Row for LedgerEntry {
    fn key(&self) -> String {
        format!("{} {}", self.seq, self.subject)
    }

    fn cells(&self, context: &Context) -> Vec<Line> {
        let time = Tone::Muted.of(context.clock(self.at));
        let subject = Some(&self.subject).filter(|it| !is_generated(it.raw()));
        vec![time, kind(self), actor(self), Line::join([subject.into(), gist(self)], " · ")]
    }

    fn number(&self, column: usize) -> Option<i64> {
        (column == 0).then_some(self.seq)
    }

    fn target(self: Arc<Self>) -> Target {
        match subject(&self) {
            Some(Subject::Call(id)) => Target::Remote(Subject::Timeline(id)),
            _ => Target::Local(self),
        }
    }
}

impl Card for LedgerEntry {
    fn id(&self) -> String {
        format!("record {}", self.seq)
    }

    fn status(&self, _: &Context) -> Line {
        kind(self)
    }

    fn write(&self, doc: &mut Doc, context: &Context) {
        doc.line(Tone::Strong.of(self.summary().raw()));
        doc.gap();
        doc.field("About", &self.subject);
        doc.field("By", self.actor.to_string());
        doc.field("At", format!("{} · {}", context.clock(self.at), context.when(self.at)));
        doc.heading("As recorded", "");
        doc.value(&self.data, Tone::Plain);
    }

    fn json(&self) -> Value {
        to_value(self)
    }

    fn copied(&self) -> (String, String) {
        (self.subject.to_string(), self.subject.to_string())
    }

    fn links(&self) -> Vec<(Action, Subject)> {
        subject(self).map(|it| (Action::ToSubject, it)).into_iter().collect()
    }
}

/// An id that Sayso made up, which tells a reader less than the record's own words do.
fn is_generated(id: &str) -> bool {
    id.starts_with("reg-") || !matches!(Subject::of_id(id), None | Some(Subject::Capability(..)))
}

/// Goes by the record's kind, since a user may be named anything.
fn subject(entry: &LedgerEntry) -> Option<Subject> {
    match entry.kind.as_str().split_once('.')?.0 {
        "capability" => {
            let version = entry.data["version"].as_str().and_then(|it| it.parse().ok());
            Some(Subject::Capability(entry.subject.raw().parse().ok()?, version))
        }
        "user" => None,
        _ => {
            Subject::of_id(entry.subject.raw()).filter(|it| !matches!(it, Subject::Capability(..)))
        }
    }
}

pub(super) fn event(entry: &LedgerEntry) -> Option<Event> {
    serde_json::from_value(json!({"kind": entry.kind, "data": entry.data})).ok()
}

pub(super) fn actor(entry: &LedgerEntry) -> Line {
    match &entry.actor {
        Actor::User(name) => Tone::Strong.of(name),
        Actor::Agent(name) => Tone::Claim.of(name),
        Actor::Sayso => Tone::Muted.of("sayso"),
    }
}

/// What a record means for a reader who skims: a mark and its tone.
pub(super) fn mark(entry: &LedgerEntry) -> (&'static str, Tone) {
    use RecordKind::*;
    let state = entry.data["state"].as_str().unwrap_or_default();
    let wrong = [CallState::Failed.as_str(), EffectState::Mismatch.as_str()];
    let doubtful = [CallState::Unknown.as_str(), EffectState::Unreadable.as_str()];
    match entry.kind {
        CallDenied | DenialSigned | DriftRejected => ("✗", Tone::Danger),
        CallFinished | EffectObserved if wrong.contains(&state) => ("✗", Tone::Danger),
        CallFinished | EffectObserved if doubtful.contains(&state) => ("?", Tone::Danger),
        IncidentOpened | StopPlaced | CapabilitySuspended | TokensRefused | LoginsRefused
        | CallsRefused | CallAnsweredLate | RegistryRestored => ("!", Tone::Danger),
        CallHeld | DriftSeen => ("●", Tone::Warning),
        CallEnded | CapabilityRetired | DelegationRevoked | GrantRevoked | UserRevoked => {
            ("-", Tone::Warning)
        }
        ApprovalSigned | CapabilityAdmitted | DriftAccepted | DelegationIssued => ("✓", Tone::Good),
        EffectObserved if state == EffectState::Verified.as_str() => ("✓", Tone::Good),
        _ => ("·", Tone::Plain),
    }
}

fn kind(entry: &LedgerEntry) -> Line {
    let (mark, tone) = mark(entry);
    tone.of(format!("{mark} {}", entry.kind))
}

/// A record in a few words.
pub(super) fn gist(entry: &LedgerEntry) -> Line {
    let Some(event) = event(entry) else { return Line::default() };
    let parts: Vec<Line> = match &event {
        Event::CallDenied { request, reason, .. } => {
            vec![asked(request), reason.to_string().into()]
        }
        Event::CallHeld { request, .. } | Event::CallAuthorized { request, .. } => {
            vec![asked(request)]
        }
        Event::ApprovalSigned { signed, .. } | Event::DenialSigned { signed, .. } => terms(signed),
        Event::CallEnded { state, reason, .. } => vec![format!("{state}: {reason}").into()],
        Event::LookupAuthorized { through, resources, .. } => {
            vec![format!("{through} {}", joined(resources, ", ")).into()]
        }
        Event::CallsRefused { delegation, count } => {
            vec![format!("{count} more under {delegation}").into()]
        }
        Event::CallFinished { state, .. } | Event::CallAnsweredLate { state } => {
            vec![state.to_string().into()]
        }
        Event::CallRepeated { .. } => vec!["answered from the record; nothing was sent".into()],
        Event::CallSettled { happened, reason, .. } => {
            vec![if *happened { "it happened" } else { "it did not happen" }.into(), reason.into()]
        }
        Event::EffectObserved { state, reported, .. } => {
            vec![format!("{}, reported as {reported}", effect::word(*state)).into()]
        }
        Event::DelegationIssued { terms, .. } | Event::DelegationAmended { terms, .. } => {
            vec![format!("{} for {}", terms.agent, terms.user).into()]
        }
        Event::CapabilityProposed { number, .. } => vec![format!("version {number}").into()],
        Event::CapabilityQualified { receipt, .. } => {
            vec![if receipt.passed { "passed" } else { "failed" }.into()]
        }
        Event::DriftSeen { capability, class, .. } => vec![format!("{capability} {class}").into()],
        Event::GrantIssued { grant, .. } => {
            vec![format!("{} uses of {}", grant.bounds.uses, grant.capability).into()]
        }
        Event::StopPlaced { scope, reason, .. } => vec![scope.to_string().into(), reason.into()],
        Event::IncidentOpened { cause, .. } => vec![cause.to_string().into()],
        Event::UserInvited { roles, .. } | Event::UserEdited { roles, .. } => {
            vec![joined(roles, ", ").into()]
        }
        Event::RegistryCreated { registry, .. } => vec![registry.as_str().into()],
        Event::TokensRefused { count, .. } | Event::LoginsRefused { count, .. } => {
            vec![counted(usize::try_from(*count).unwrap_or(usize::MAX), "request").into()]
        }
        _ => vec![entry.data["reason"].as_str().into()],
    };
    Line::join(parts, " · ")
}

fn asked(request: &Request) -> Line {
    let amount = request.amount.map(|it| it.to_string());
    let on = joined(&request.resources, ", ");
    Line::join([(&request.tool).into(), amount.into(), on.into()], " ")
}

/// What a signature says, read from the very bytes that it covers.
fn terms(signed: &Signed) -> Vec<Line> {
    let Ok(statement) = serde_json::from_str::<Statement>(&signed.message) else {
        return Vec::new();
    };
    vec![statement.scope.map(|it| it.to_string()).into(), statement.reason.as_ref().into()]
}
