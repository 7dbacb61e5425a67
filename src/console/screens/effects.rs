//! Effects: what providers reported beside what was observed, with incidents first.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{About, Card, Offer, Row, Target};
use crate::api::{CallDetail, EffectSummary, Settle};
use crate::cards::text::joined;
use crate::cards::{Doc, Line, Tone, call, effect, incident};
use crate::console::context::Context;
use crate::console::dialog::form::Field;
use crate::console::dialog::{Dialog, Step};
use crate::console::keys::Action;
use crate::console::request::{Act, Subject};
use crate::model::call::CallState;
use crate::model::effect::{EffectState, Reported};
use crate::model::incident::{Incident, IncidentState};
use crate::model::stop::StopScope;

const COLUMNS: &[&str] = &["STATE", "REPORTED", "OBSERVED", "CAPABILITY", "ON", "WHEN"];

pub const EFFECTS: About = About {
    title: "Effects",
    columns: COLUMNS,
    empty: (
        "No call has changed anything yet.",
        "After each write, Sayso reads the resource again and sets what it finds beside what the \
         provider reported. A contract's [verify] table says what to expect.",
    ),
};

pub const INCIDENTS: About = About {
    title: "Incidents",
    columns: COLUMNS,
    empty: ("No incident is open.", "Press {all} for those that were resolved."),
};

const HAPPENED: &str = "it happened";
const DID_NOT: &str = "it did not happen";

impl Row for EffectSummary {
    fn key(&self) -> String {
        self.id.to_string()
    }

    fn cells(&self, context: &Context) -> Vec<Line> {
        vec![
            match (self.effect.state, self.call_state, &self.settlement) {
                (EffectState::NoVerifier, CallState::Succeeded, None) => {
                    effect::status(self.effect.state)
                }
                (EffectState::Pending | EffectState::NoVerifier, _, None)
                    if self.effect.unconfirmed =>
                {
                    effect::in_doubt()
                }
                (state, call, settlement) => {
                    effect::outcome(call, Some(state), settlement.as_ref())
                }
            },
            effect::reported(self.effect.reported),
            effect::observed(self.effect.observed),
            self.capability.as_ref().map(|id| id.as_str()).into(),
            joined(&self.resources, ", ").into(),
            Tone::Muted.of(context.when(self.effect.at)),
        ]
    }

    fn number(&self, column: usize) -> Option<i64> {
        (column == 5).then(|| self.effect.at.millis())
    }

    fn target(self: Arc<Self>) -> Target {
        Target::Remote(Subject::Call(self.call.clone()))
    }
}

fn incident_status(incident: &Incident) -> Line {
    match incident.state {
        IncidentState::Open => Tone::Danger.of("! incident"),
        IncidentState::Resolved => Tone::Muted.of("✓ resolved"),
    }
}

impl Row for Incident {
    fn key(&self) -> String {
        self.id.to_string()
    }

    fn cells(&self, context: &Context) -> Vec<Line> {
        use crate::model::incident::IncidentKind::*;
        let kind = match self.kind {
            Mismatch => "mismatch",
            UnknownOutcome => "unknown",
            UnreadableEffect => "unreadable",
            OverlappingEffects => "overlap",
            MissingContext => "no context",
            ReplayAfterRevocation => "replay",
            LateSend => "late send",
            Restore => "restore",
            Clock => "clock",
            NeedsLogin => "login",
        };
        vec![
            incident_status(self),
            Line::default(),
            Tone::Danger.of(kind),
            self.capability.as_ref().map(|id| id.as_str()).into(),
            joined(&self.resources, ", ").into(),
            Tone::Muted.of(context.when(self.opened_at)),
        ]
    }

    fn number(&self, column: usize) -> Option<i64> {
        (column == 5).then(|| self.opened_at.millis())
    }

    fn target(self: Arc<Self>) -> Target {
        Target::Remote(Subject::Incident(self.id.clone()))
    }
}

/// An open incident, which stands for the effect of its call too.
struct OpenIncident {
    incident: Incident,
    reported: Option<Reported>,
}

/// The rows of the open incidents. Their calls' effects are taken out of `effects`.
pub fn merge(incidents: Vec<Incident>, effects: &mut Vec<EffectSummary>) -> Vec<Arc<dyn Row>> {
    let row = |incident: Incident| {
        let is_of_effect = |it: &EffectSummary| {
            incident.effect.is_some() && incident.call.as_ref() == Some(&it.call)
        };
        let reported =
            effects.iter().position(is_of_effect).map(|at| effects.remove(at).effect.reported);
        Arc::new(OpenIncident { incident, reported }) as Arc<dyn Row>
    };
    incidents.into_iter().map(row).collect()
}

impl Row for OpenIncident {
    fn key(&self) -> String {
        self.incident.key()
    }

    fn cells(&self, context: &Context) -> Vec<Line> {
        let mut cells = self.incident.cells(context);
        cells[1] = self.reported.map(effect::reported).into();
        cells
    }

    fn number(&self, column: usize) -> Option<i64> {
        self.incident.number(column)
    }

    fn target(self: Arc<Self>) -> Target {
        Target::Remote(Subject::Incident(self.incident.id.clone()))
    }
}

/// An incident with the call that it is about, if it is about one.
pub struct IncidentCard {
    pub incident: Incident,
    pub call: Option<CallDetail>,
}

impl Card for IncidentCard {
    fn id(&self) -> String {
        self.incident.id.to_string()
    }

    fn status(&self, _: &Context) -> Line {
        incident_status(&self.incident)
    }

    fn write(&self, doc: &mut Doc, context: &Context) {
        incident::write(&self.incident, self.call.as_ref(), doc, context);
    }

    fn json(&self) -> Value {
        json!({"incident": self.incident, "call": self.call})
    }

    fn links(&self) -> Vec<(Action, Subject)> {
        let Some(CallDetail { call, .. }) = &self.call else { return vec![] };
        let version = self
            .incident
            .capability
            .clone()
            .map(|id| Subject::Capability(id, call.request.version));
        let links = [
            (Action::ToCall, Subject::Call(call.id.clone())),
            (Action::ToTimeline, Subject::Timeline(call.id.clone())),
        ];
        links.into_iter().chain(version.map(|version| (Action::ToCapability, version))).collect()
    }

    fn parties(&self) -> Vec<StopScope> {
        self.call.iter().flat_map(Card::parties).collect()
    }

    fn offers(&self, context: &Context) -> Vec<Offer> {
        let of_call = self.call.iter().flat_map(|detail| detail.offers(context));
        let mut offers: Vec<_> = of_call.filter(|offer| offer.0 == Action::Settle).collect();
        if self.incident.state == IncidentState::Open {
            offers.push((Action::Resolve, self.incident.check_resolver(context.me)));
        }
        offers
    }

    fn why_not(&self, _: Action, context: &Context) -> Option<String> {
        let resolution = context.remark(self.incident.resolution.as_ref()?);
        Some(format!("{} was resolved {}", self.incident.id, resolution.text()))
    }

    fn begin(self: Arc<Self>, action: Action, _: &Context) -> Option<Step> {
        if action == Action::Settle {
            return self.call.clone().map(Arc::new).map(settle);
        }
        let id = self.incident.id.clone();
        let dialog =
            Dialog::new("Resolve", "incident", move |doc, context| self.write(doc, context));
        let dialog = dialog.fields([Field::reason("what you found, and what was done")]);
        Some(dialog.then(move |form, _| Ok(Act::Resolve(id.clone(), form.reason()?))))
    }
}

pub(super) fn settle(detail: Arc<CallDetail>) -> Step {
    let id = detail.call.id.clone();
    let dialog = Dialog::new("Settle", "call", move |doc, context| {
        call::headline(&detail.call, doc);
        doc.gap();
        doc.line("Check the provider's own records first. If you say that it did not happen, its budget is released and the agent may send it again.");
        effect::reported_and_observed(&detail, doc, context);
    });
    let fields =
        [Field::open_choice("Outcome", &[HAPPENED, DID_NOT]), Field::reason("how you know")];
    dialog.naming("Outcome").fields(fields).then(move |form, _| {
        let happened = form.required::<String>("Outcome")? == HAPPENED;
        Ok(Act::Settle(id.clone(), Settle { happened, reason: form.reason()? }))
    })
}
