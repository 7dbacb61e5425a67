//! One call as the ledger tells it: version, delegation, decision, signatures, dispatch, effect.

use serde_json::Value;

use super::{Card, audit};
use crate::api::CallDetail;
use crate::cards::text::{counted, joined};
use crate::cards::{Doc, Line, Tone, call};
use crate::console::context::Context;
use crate::console::keys::Action;
use crate::console::request::Subject;
use crate::ledger::{Event, LedgerEntry, RecordKind};
use crate::model::json::to_value;
use crate::model::reason::Reason;
use crate::model::stop::StopScope;

const STEP_WIDTH: usize = 11;

pub struct Timeline(pub CallDetail);

impl Card for Timeline {
    fn id(&self) -> String {
        self.0.id()
    }

    fn status(&self, context: &Context) -> Line {
        self.0.status(context)
    }

    fn write(&self, doc: &mut Doc, context: &Context) {
        call::headline(&self.0.call, doc);
        doc.gap();
        let times: Vec<_> = self.0.timeline.iter().map(|it| context.clock(it.at)).collect();
        let widest = times.iter().map(String::len).max().unwrap_or(0);
        for (entry, time) in self.0.timeline.iter().zip(times) {
            let (mark, tone) = audit::mark(entry);
            let step = tone.of(format!("{mark} {:STEP_WIDTH$}", step(entry.kind)));
            let lead = Tone::Muted.of(format!("{time:>widest$} ")) + step + " ";
            let number = Tone::Muted.of(format!("#{}", entry.seq));
            doc.hanging(lead, Line::join([self.account(entry), number], "  "));
        }
    }

    fn json(&self) -> Value {
        to_value(&self.0.timeline)
    }

    fn links(&self) -> Vec<(Action, Subject)> {
        let mut links = self.0.links();
        links.retain(|link| !matches!(link.0, Action::ToCall | Action::ToTimeline));
        links.insert(0, (Action::ToCall, Subject::Call(self.0.call.id.clone())));
        links
    }

    fn parties(&self) -> Vec<StopScope> {
        self.0.parties()
    }

    fn why_not(&self, _: Action, context: &Context) -> Option<String> {
        let key = context.keys.label(Action::ToCall);
        Some(format!("A timeline decides nothing. Press {key} for the call itself."))
    }
}

impl Timeline {
    fn account(&self, entry: &LedgerEntry) -> Line {
        let call = &self.0.call;
        let rules = || Line::from(joined(call.rules.iter().map(|rule| &rule.id), ", "));
        let by = || match entry.actor {
            crate::ledger::Actor::Sayso => Line::default(),
            _ => Tone::Muted.of("by ") + audit::actor(entry),
        };
        let parts = match audit::event(entry) {
            Some(Event::CapabilityAdmitted { version, .. }) => {
                vec![format!("{} {}", entry.subject, version.short()).into(), by()]
            }
            Some(Event::CallHeld { quorum, reason, .. }) => {
                // Only policy's own holds are explained by its rules.
                let why = if reason == Reason::ApprovalRequired {
                    rules()
                } else {
                    reason.to_string().into()
                };
                vec![format!("for {}", counted(quorum.into(), "approval")).into(), why]
            }
            Some(Event::CallDenied { reason, .. }) => {
                vec![reason.to_string().into(), call.message.as_ref().into()]
            }
            Some(Event::CallAuthorized { approvers, grant, .. }) => {
                let grounds = match (grant, approvers.is_empty()) {
                    (Some(grant), _) => format!("under {grant}").into(),
                    (None, true) => Line::join(["allowed by policy".into(), rules()], " "),
                    (None, false) => {
                        format!("on the word of {}", joined(approvers, " and ")).into()
                    }
                };
                vec![call.provider.as_ref().map(|it| format!("to {it}")).into(), grounds]
            }
            Some(Event::CallFinished { .. } | Event::EffectObserved { .. }) => {
                vec![audit::gist(entry)]
            }
            _ => vec![audit::gist(entry), by()],
        };
        Line::join(parts, " · ")
    }
}

fn step(kind: RecordKind) -> &'static str {
    use RecordKind::*;
    match kind {
        CapabilityAdmitted => "admitted",
        DelegationIssued => "delegated",
        DelegationAmended => "amended",
        DelegationRevoked | GrantRevoked => "revoked",
        CallHeld => "held",
        CallOffered => "offered",
        CallDenied | DenialSigned => "denied",
        ApprovalSigned => "signed",
        GrantIssued => "granted",
        CallAuthorized => "dispatched",
        CallFinished => "result",
        EffectObserved => "effect",
        CallRepeated => "repeated",
        CallEnded => "ended",
        CallSettled => "settled",
        IncidentOpened => "incident",
        IncidentResolved => "resolved",
        other => other.as_str(),
    }
}
