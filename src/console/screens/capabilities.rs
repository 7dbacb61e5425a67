//! Capabilities: the versions that were admitted, how far each has come, and their use.

use std::sync::Arc;

use super::{About, Context, Row, Target, call, version};
use crate::api::{CapabilityDetail, CapabilitySummary};
use crate::console::request::{Act, Subject};
use crate::console::state::dialog::{Dialog, Step};
use crate::console::state::form::Field;
use crate::console::text::{Doc, Line, counted, sparkline};
use crate::console::theme::Tone;

pub const CAPABILITIES: About = About {
    title: "Capabilities",
    columns: &["STATE", "CAPABILITY", "EFFECT", "OWNER", "WHEN"],
    empty: (
        "Nothing is admitted, so agents can call nothing.",
        "Go to Admissions ({admissions}) to write a contract for a tool and admit it.",
    ),
};

impl Row for CapabilitySummary {
    fn key(&self) -> String {
        format!("{}@{}", self.id, self.number)
    }

    fn cells(&self, context: &Context) -> Vec<Line> {
        let since = self.halt.as_ref().map_or(self.proposed_at, |it| it.at);
        let review = review(self, context).map(|when| Tone::Muted.of("review ") + when);
        vec![
            version::status(self.state),
            self.id.as_str().into(),
            call::class(self.effect),
            self.owner.as_str().into(),
            review.unwrap_or_else(|| Tone::Muted.of(context.when(since))),
        ]
    }

    fn number(&self, column: usize) -> Option<i64> {
        (column == 4).then(|| self.review_due.unwrap_or(self.proposed_at).millis())
    }

    fn target(self: Arc<Self>) -> Target {
        Target::Remote(Subject::Capability(self.id.clone(), Some(self.digest)))
    }
}

fn review(version: &CapabilitySummary, context: &Context) -> Option<Line> {
    let due = version.review_due.filter(|_| version.state.is_serving())?;
    Some(match version.review_pressing {
        _ if due <= context.now => Tone::Danger.of("expired ✗"),
        true => Tone::Warning.of(format!("{} !", context.when(due))),
        false => Tone::Muted.of(context.when(due)),
    })
}

/// Where a version stands on the way from being listed to being seen to work.
pub(super) fn standing(detail: &CapabilityDetail, doc: &mut Doc) {
    let version = &detail.capability;
    let is_admitted = version.admission.is_some();
    let steps = [
        ("discovered", true),
        ("qualified", is_admitted || version.receipt.as_ref().is_some_and(|it| it.passed)),
        ("delegated", detail.delegations > 0),
        ("verified", is_admitted && detail.verified),
    ];
    let steps = steps.map(|(step, reached)| match reached {
        true => Tone::Good.of(format!("✓ {step}")),
        false if step == "verified" && version.contract.verify.is_none() => {
            Tone::Muted.of("- no verifier")
        }
        false => Tone::Muted.of(format!("○ {step}")),
    });
    doc.line(Line::join(steps, " → "));
}

pub(super) fn usage(detail: &CapabilityDetail, doc: &mut Doc, context: &Context) {
    if detail.capability.admission.is_none() {
        return;
    }
    let calls: u64 = detail.activity.iter().sum();
    doc.field("Calls", sparkline(&detail.activity) + format!(" {calls} in 24 hours"));
    let delegations = usize::try_from(detail.delegations).unwrap_or(usize::MAX);
    doc.field("Covered by", counted(delegations, "delegation"));
    let summary = CapabilitySummary::of(&detail.capability, context.now);
    doc.field("Review", review(&summary, context));
}

pub(super) fn resume(detail: Arc<CapabilityDetail>) -> Step {
    let (id, digest) = (detail.capability.id.clone(), detail.capability.digest);
    Dialog::new("Resume", "capability", move |doc, context| version::write(&detail, doc, context))
        .granting()
        .fields([Field::reason("why it is safe now")])
        .then(move |form, _| Ok(Act::Resume(id.clone(), digest, form.reason()?)))
}
