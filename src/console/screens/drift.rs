//! Drift: what a provider changed after admission, and what that does to authority.

use std::sync::Arc;

use serde_json::Value;

use super::{About, Card, Context, Offer, Row, Target, drift_decisions, findings, version};
use crate::api::DriftDetail;
use crate::console::keys::Action;
use crate::console::request::Subject;
use crate::console::state::dialog::Step;
use crate::console::text::{Diff, Doc, Line, counted, joined};
use crate::console::theme::Tone;
use crate::model::digest::Digest;
use crate::model::drift::{ChangeClass, Drift, DriftCause, DriftState};
use crate::model::json::to_value;
use crate::model::problem::ProblemCode;
use crate::model::review::Change;
use crate::model::stop::StopScope;
use crate::model::user::Role;

pub const DRIFT: About = About {
    title: "Drift",
    columns: &["STATE", "CAPABILITY", "CHANGE", "SEEN"],
    empty: (
        "Every provider serves what was admitted.",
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
        vec![status(self), self.capability.as_str().into(), (&self.summary).into(), seen]
    }

    fn number(&self, column: usize) -> Option<i64> {
        match column {
            0 => Some(self.class as i64),
            3 => Some(self.seen_at.millis()),
            _ => None,
        }
    }

    fn target(self: Arc<Self>) -> Target {
        Target::Remote(Subject::Drift(self.id.clone()))
    }
}

pub(super) fn status(drift: &Drift) -> Line {
    match (drift.state, drift.cause) {
        (DriftState::Open, DriftCause::Missing | DriftCause::Identity) => {
            Tone::Danger.of(format!("! {}", drift.cause))
        }
        (DriftState::Open, _) => class(drift.class),
        (DriftState::Accepted, _) => Tone::Good.of("✓ accepted"),
        (DriftState::Rejected, _) => Tone::Plain.of("✗ rejected"),
        (DriftState::Closed, _) => Tone::Muted.of("- closed"),
    }
}

fn class(class: ChangeClass) -> Line {
    let (mark, tone) = match class {
        ChangeClass::Equivalent => ('=', Tone::Muted),
        ChangeClass::Wording => ('~', Tone::Warning),
        ChangeClass::Narrows => ('▼', Tone::Good),
        ChangeClass::Reshapes => ('◆', Tone::Warning),
        ChangeClass::Widens => ('▲', Tone::Danger),
    };
    tone.of(format!("{mark} {class}"))
}

pub struct DriftCard {
    pub(super) detail: DriftDetail,
    /// Each with whose it is, the gravest first.
    changes: Vec<(&'static str, Change, Diff)>,
}

impl DriftCard {
    pub fn new(detail: DriftDetail) -> Self {
        let all = [
            ("identity ", &detail.identity_changes),
            ("", &detail.changes),
            ("observer ", &detail.observer_changes),
        ];
        let all = all.into_iter().flat_map(|(whose, changes)| {
            changes
                .iter()
                .map(move |it| (whose, it.clone(), Diff::of(it.before.as_ref(), it.after.as_ref())))
        });
        let mut changes: Vec<_> = all.collect();
        changes.sort_by_key(|it| std::cmp::Reverse(it.1.class));
        Self { detail, changes }
    }

    fn authority(&self, doc: &mut Doc) {
        let DriftDetail { drift, readers, recent_calls: recent, impact, .. } = &self.detail;
        doc.heading("What it does to authority", "");
        for (at, reader) in readers.iter().enumerate() {
            let who = Tone::Warning.of(format!("{} {}", reader.kind, reader.name));
            let label = if at == 0 { "Read by" } else { "" };
            doc.field(label, who + format!(" reads {}", joined(&reader.reads, ", ")));
        }
        if readers.is_empty() {
            doc.field("Read by", "no contract expression or policy reads a changed field");
        }
        if recent.checked > 0 {
            let tone = if recent.refused > 0 { Tone::Warning } else { Tone::Plain };
            let of = counted(recent.checked, "recent call");
            doc.field("Refuses", tone.of(format!("{} of {of}", recent.refused)));
            doc.field("", Tone::Muted.of(joined(&recent.examples, ", ")));
        }
        let both = |holds: &[_], grants: &[_]| {
            let ids = Line::join([joined(holds, ", ").into(), joined(grants, ", ").into()], ", ");
            let counts = [counted(holds.len(), "hold"), counted(grants.len(), "grant")];
            let counts = Tone::Warning.of(counts.join(" and ") + "  ");
            (!ids.is_empty()).then(|| counts + ids.toned(Tone::Muted))
        };
        doc.field("Voided", both(&drift.voided_holds, &drift.voided_grants));
        if drift.state == DriftState::Open {
            doc.field("Will void", both(&impact.holds, &impact.grants));
            let delegations = counted(impact.delegations.len(), "delegation");
            let fate = format!("{delegations}, extended only if you choose so on accepting");
            doc.field("Covered by", (!impact.delegations.is_empty()).then_some(fate));
        }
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
        status(&self.detail.drift)
    }

    fn write(&self, doc: &mut Doc, context: &Context) {
        let DriftDetail { drift, standing, obstacles, .. } = &self.detail;
        let on = Tone::Muted.of(" on ") + drift.provider.as_str();
        let parts = [
            Tone::Strong.of(&drift.capability) + on,
            version::status(standing.state),
            counted(self.changes.len(), "change").into(),
        ];
        doc.line(Line::join(parts, " · "));
        doc.field("Decided", drift.decision.as_ref().map(|it| context.remark(it)));
        if self.changes.is_empty() {
            doc.line(&drift.summary);
        }
        for why in obstacles.iter().filter(|_| drift.state == DriftState::Open) {
            doc.hanging(Tone::Danger.of("✗ Cannot be accepted: "), why);
        }
        findings::write(&self.detail.findings, doc);
        for (whose, change, diff) in &self.changes {
            doc.section();
            let path = Tone::Muted.of(format!("{whose}{}", change.path.raw()));
            let said = Line::join([Tone::Strong.of(change.summary.raw()), path], "  ");
            doc.hanging(class(change.class) + "  ", said);
            diff.write(doc, context.display.unified);
        }
        self.authority(doc);
        doc.must_be_read();
        // Only an identity can differ from one replica to the next.
        let by = (drift.cause == DriftCause::Identity).then(|| format!(" by {}", drift.replica));
        doc.field("Seen", Line::from(context.when(drift.seen_at)) + by);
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
        Some(format!("{id} was {state} {}", context.remark(decision.as_ref()?).text()))
    }

    fn begin(self: Arc<Self>, action: Action, _: &Context) -> Option<Step> {
        Some(match action {
            Action::Accept => drift_decisions::accept(self),
            Action::Reject => drift_decisions::reject(self),
            _ => drift_decisions::ask_batch(&self.detail.drift.provider),
        })
    }
}
