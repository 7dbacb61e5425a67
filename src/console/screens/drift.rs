//! Drift: what a provider changed after admission, and what that does to authority.

use std::sync::Arc;

use serde_json::Value;

use super::{About, Card, Offer, Row, Target, drift_decisions};
use crate::cards::drift::DriftCard;
use crate::cards::{Doc, Line, Tone, drift};
use crate::console::context::Context;
use crate::console::dialog::Step;
use crate::console::keys::Action;
use crate::console::request::Subject;
use crate::model::digest::Digest;
use crate::model::drift::{Drift, DriftState};
use crate::model::json::to_value;
use crate::model::problem::ProblemCode;
use crate::model::stop::StopScope;
use crate::model::text::Text;
use crate::model::user::Role;

pub const DRIFT: About = About {
    title: "Drift",
    columns: &["STATE", "CAPABILITY", "CHANGE", "SEEN"],
    empty: (
        "No change waits for a decision.",
        "A tool that changes after admission appears here, and is suspended unless the change is \
         provably equivalent. Press {all} for what was decided.",
    ),
};

impl Row for Drift {
    fn key(&self) -> String {
        self.id.to_string()
    }

    fn cells(&self, context: &Context) -> Vec<Line> {
        let seen = Tone::Muted.of(context.when(self.seen_at));
        vec![
            drift::own_status(self),
            self.capability.as_str().into(),
            (&self.own_change().1).into(),
            seen,
        ]
    }

    fn banner(&self) -> Option<Text> {
        self.identity_note().filter(|_| self.state == DriftState::Open)
    }

    fn number(&self, column: usize) -> Option<i64> {
        match column {
            0 => Some(self.own_change().0 as i64),
            3 => Some(self.seen_at.millis()),
            _ => None,
        }
    }

    fn target(self: Arc<Self>) -> Target {
        Target::Remote(Subject::Drift(self.id.clone()))
    }
}

impl Card for DriftCard {
    fn id(&self) -> String {
        self.detail.drift.id.to_string()
    }

    fn digest(&self) -> Option<Digest> {
        Some(self.detail.drift.digest)
    }

    fn status(&self, _: &Context) -> Line {
        drift::status(&self.detail.drift)
    }

    fn write(&self, doc: &mut Doc, context: &Context) {
        DriftCard::write(self, doc, context);
    }

    fn json(&self) -> Value {
        to_value(&self.detail)
    }

    fn views(&self) -> &'static [Action] {
        &[Action::NextPart, Action::Unified, Action::Raw]
    }

    fn links(&self) -> Vec<(Action, Subject)> {
        let drift = &self.detail.drift;
        let version = Subject::Capability(drift.capability.clone(), Some(drift.version));
        let refused = self.detail.recent_calls.examples.first().cloned().map(Subject::Call);
        let refused = refused.map(|call| (Action::ToCall, call));
        [(Action::ToCapability, version)].into_iter().chain(refused).collect()
    }

    fn parties(&self) -> Vec<StopScope> {
        vec![StopScope::Provider(self.detail.drift.provider.clone())]
    }

    fn offers(&self, context: &Context) -> Vec<Offer> {
        if self.detail.drift.state != DriftState::Open {
            return Vec::new();
        }
        let may = context.me.require(&[Role::Reviewer]);
        let obstacle = self.detail.obstacles.first().cloned();
        let unhindered = obstacle.map_or(Ok(()), |why| Err(ProblemCode::Conflict.because(why)));
        vec![
            (Action::Accept, may.clone().and(unhindered)),
            (Action::Reject, may.clone()),
            (Action::AcceptMany, may),
        ]
    }

    fn why_not(&self, _: Action, context: &Context) -> Option<String> {
        let Drift { id, state, decision, .. } = &self.detail.drift;
        let remark = context.remark(decision.as_ref()?).text();
        Some(match state {
            DriftState::Rejected => {
                format!("{id} was {state} {remark}. `sayso drift accept` can still accept it")
            }
            _ => format!("{id} was {state} {remark}"),
        })
    }

    fn begin(self: Arc<Self>, action: Action, _: &Context) -> Option<Step> {
        Some(match action {
            Action::Accept => drift_decisions::accept(self),
            Action::Reject => drift_decisions::reject(self),
            _ => drift_decisions::ask_batch(&self.detail.drift.provider),
        })
    }
}
