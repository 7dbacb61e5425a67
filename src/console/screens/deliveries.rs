//! Pages that have not got through, so that nobody assumes that somebody was woken.

use std::sync::Arc;

use serde_json::Value;

use super::{About, Card, Offer, Row, Target};
use crate::cards::{Doc, Line, Tone};
use crate::console::context::Context;
use crate::console::dialog::Step;
use crate::console::keys::Action;
use crate::console::request::{Act, Subject};
use crate::model::alert::{Delivery, DeliveryState};
use crate::model::json::to_value;
use crate::model::user::Role;

pub const DELIVERIES: About = About {
    title: "Pages",
    columns: &["STATE", "RECEIVER", "ABOUT", "ERROR", "WHEN"],
    empty: (
        "No page is failing.",
        "A [[notify]] entry in the server's sayso.toml pages people about holds, drift and \
         incidents. Press {all} for the pages that got through.",
    ),
};

impl Row for Delivery {
    fn key(&self) -> String {
        self.id.to_string()
    }

    fn cells(&self, context: &Context) -> Vec<Line> {
        vec![
            self.status(context),
            (&self.receiver).into(),
            Line::from(self.alert.topic.as_str())
                + self.alert.capability.as_ref().map(|id| format!(" of {id}")),
            self.error.as_ref().into(),
            Tone::Muted.of(context.when(self.created_at)),
        ]
    }

    fn number(&self, column: usize) -> Option<i64> {
        (column == 4).then(|| self.created_at.millis())
    }

    fn target(self: Arc<Self>) -> Target {
        Target::Remote(Subject::Delivery(self.id.clone()))
    }
}

impl Card for Delivery {
    fn id(&self) -> String {
        self.id.to_string()
    }

    fn status(&self, _: &Context) -> Line {
        let (mark, tone) = match self.state {
            DeliveryState::Pending => ('…', Tone::Plain),
            DeliveryState::Retrying => ('!', Tone::Warning),
            DeliveryState::Delivered => ('✓', Tone::Good),
            DeliveryState::Failed => ('✗', Tone::Danger),
            DeliveryState::Cancelled => ('-', Tone::Muted),
        };
        tone.of(format!("{mark} {}", self.state))
    }

    fn write(&self, doc: &mut Doc, context: &Context) {
        doc.line(Tone::Strong.of(self.alert.summary.raw()));
        doc.gap();
        doc.field("To", Line::from(&self.receiver) + format!(", for {}", self.alert.owner));
        doc.field("Error", self.error.as_ref().map(|it| Tone::Danger.of(it.raw())));
        let last = self.last_attempt_at.map(|at| format!(", the last {}", context.when(at)));
        doc.field("Attempts", Line::from(self.attempts.to_string()) + last);
        doc.field("Next", self.next_attempt_at.map(|at| context.when(at)));
        doc.field("About", &self.alert.subject);
        let resolves = self.resolves.as_ref();
        doc.field("Resolves", resolves.map(|it| format!("{}, as {}", it.page, it.outcome)));
    }

    fn json(&self) -> Value {
        to_value(self)
    }

    fn links(&self) -> Vec<(Action, Subject)> {
        let subject = Subject::of_id(self.alert.subject.raw());
        subject.map(|it| (Action::ToSubject, it)).into_iter().collect()
    }

    fn offers(&self, context: &Context) -> Vec<Offer> {
        let me = context.me;
        let may = me.require(&[Role::Operator, Role::Admin]);
        let retry = (Action::Retry, may.or_else(|_| me.require_owner(&self.alert.owner)));
        self.state.is_failing().then_some(retry).into_iter().collect()
    }

    fn begin(self: Arc<Self>, _: Action, _: &Context) -> Option<Step> {
        Some(Act::Retry(self.id.clone()).into())
    }
}
