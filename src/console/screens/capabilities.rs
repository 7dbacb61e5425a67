//! Capabilities: the versions that were admitted, how far each has come, and their use.

use std::sync::Arc;

use super::{About, Row, Target};
use crate::api::{CapabilityDetail, CapabilitySummary};
use crate::cards::{Line, Tone, call, version};
use crate::console::context::Context;
use crate::console::dialog::form::Field;
use crate::console::dialog::{Dialog, Step};
use crate::console::request::{Act, Subject};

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
        let review = version::review(self, context).map(|when| Tone::Muted.of("review ") + when);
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

pub(super) fn resume(detail: Arc<CapabilityDetail>) -> Step {
    let (id, digest) = (detail.capability.id.clone(), detail.capability.digest);
    Dialog::new("Resume", "capability", move |doc, context| version::write(&detail, doc, context))
        .granting()
        .fields([Field::reason("why it is safe now")])
        .then(move |form, _| Ok(Act::Resume(id.clone(), digest, form.reason()?)))
}
