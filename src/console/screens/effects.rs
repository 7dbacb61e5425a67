//! Effects: what providers reported beside what was observed, with incidents first.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{About, Card, Context, Offer, Row, Target, call};
use crate::api::{CallDetail, EffectSummary, Settle};
use crate::console::keys::Action;
use crate::console::request::{Act, Subject};
use crate::console::state::dialog::{Dialog, Step};
use crate::console::state::form::Field;
use crate::console::text::{Doc, Line, compact, joined};
use crate::console::theme::Tone;
use crate::model::call::{CallState, CallStatus, Observation};
use crate::model::effect::{EffectState, Reported, Settlement};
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

/// One word for a call that was sent.
pub(super) fn verdict(
    call: CallState,
    state: Option<EffectState>,
    settlement: Option<&Settlement>,
) -> Line {
    match (call, state.filter(|it| *it != EffectState::NoVerifier), settlement) {
        (.., Some(Settlement { happened: true, .. })) => Tone::Good.of("✓ happened"),
        (.., Some(_)) => Tone::Plain.of("- did not happen"),
        (CallState::Unknown, ..) => Tone::Danger.of("? unknown"),
        (_, Some(state), _) => effect(state),
        (CallState::Succeeded, ..) => Tone::Good.of("✓ succeeded"),
        (CallState::Failed, ..) => Tone::Danger.of("✗ failed"),
        (other, ..) => Tone::Plain.of(other),
    }
}

/// A failure that nothing has confirmed yet.
pub(super) fn in_doubt() -> Line {
    Tone::Warning.of("? in doubt")
}

pub(super) fn word(state: EffectState) -> &'static str {
    match state {
        EffectState::None => "no effect",
        EffectState::NoVerifier => "unverified",
        other => other.as_str(),
    }
}

pub(super) fn effect(state: EffectState) -> Line {
    let (mark, tone) = match state {
        EffectState::Verified => ('✓', Tone::Good),
        EffectState::None => ('-', Tone::Plain),
        EffectState::Mismatch => ('✗', Tone::Danger),
        EffectState::Pending => ('…', Tone::Warning),
        EffectState::Unreadable => ('?', Tone::Warning),
        EffectState::NoVerifier => ('-', Tone::Muted),
    };
    tone.of(format!("{mark} {}", word(state)))
}

fn reported(reported: Reported) -> Line {
    match reported {
        Reported::Nothing => Tone::Warning.of("no reply"),
        other => Tone::Plain.of(other),
    }
}

fn observed(held: Option<bool>) -> Line {
    match held {
        Some(true) => "done".into(),
        Some(false) => "not done".into(),
        None => Tone::Muted.of("not read"),
    }
}

impl Row for EffectSummary {
    fn key(&self) -> String {
        self.id.to_string()
    }

    fn cells(&self, context: &Context) -> Vec<Line> {
        vec![
            match (self.effect.state, self.call_state, &self.settlement) {
                (EffectState::NoVerifier, CallState::Succeeded, None) => effect(self.effect.state),
                (EffectState::Pending | EffectState::NoVerifier, _, None)
                    if self.effect.unconfirmed =>
                {
                    in_doubt()
                }
                (state, call, settlement) => verdict(call, Some(state), settlement.as_ref()),
            },
            reported(self.effect.reported),
            observed(self.effect.observed),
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
            MissingContext => "no context",
            ReplayAfterRevocation => "replay",
            LateSend => "late send",
            Restore => "restore",
            Clock => "clock",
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
        let incident = &self.incident;
        doc.line(Tone::Strong.of(incident.summary.raw()));
        if incident.state == IncidentState::Open && incident.kind.guards_resource() {
            doc.line("Until it is resolved, each write to this resource needs its own approval.");
        }
        doc.field("Resolved", incident.resolution.as_ref().map(|it| context.remark(it)));
        if let Some(detail) = &self.call {
            reported_and_observed(detail, doc, context);
            doc.heading("The call", detail.call.id.as_str());
            call::headline(&detail.call, doc);
        }
        doc.gap();
        doc.field("Outcome", self.call.as_ref().map(|detail| detail.status(context)));
        doc.field("Detail", self.call.as_ref().and_then(|detail| detail.call.detail.as_ref()));
        doc.field("Approved", joined(incident.approvers.iter().map(|it| context.name(it)), ", "));
        doc.field("Revoked", incident.revocation.as_ref().map(|it| context.remark(it)));
        doc.field("Repeat", incident.repeat.as_ref().map(|id| id.as_str()));
        let times =
            (incident.occurrences > 1).then(|| format!(", met {} times", incident.occurrences));
        doc.field("Opened", Line::from(context.when(incident.opened_at)) + times);
        doc.field("Owner", incident.owner.as_str());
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
        reported_and_observed(&detail, doc, context);
    });
    let fields =
        [Field::open_choice("Outcome", &[HAPPENED, DID_NOT]), Field::reason("how you know")];
    dialog.fields(fields).then(move |form, _| {
        let happened = form.required::<String>("Outcome")? == HAPPENED;
        Ok(Act::Settle(id.clone(), Settle { happened, reason: form.reason()? }))
    })
}

pub(super) fn reported_and_observed(detail: &CallDetail, doc: &mut Doc, context: &Context) {
    let Some(effect) = &detail.call.effect else {
        if let Some(result) = &detail.result {
            doc.heading("The provider reported", "");
            write_result(result, doc);
        }
        return;
    };
    let said = |doc: &mut Doc| {
        doc.line(Tone::Heading.of("Reported  ") + reported(effect.reported));
        detail.result.iter().for_each(|result| write_result(result, doc));
    };
    let seen = |doc: &mut Doc| {
        let tone = if effect.state == EffectState::Mismatch { Tone::Danger } else { Tone::Plain };
        doc.line(Tone::Heading.of("Observed  ") + observed(effect.observed).toned(tone));
        for after in &detail.after {
            doc.line(Tone::Muted.of(format!("{} · {}", after.source, context.when(after.at))));
            changes(detail.before.iter().find(|it| it.resource == after.resource), after, doc);
        }
        if effect.state == EffectState::NoVerifier {
            doc.line(Tone::Muted.of("The contract has no [verify]."));
        } else if effect.self_reported {
            doc.line(Tone::Warning.of("! self-reported: read from the provider that acted"));
        }
    };
    doc.gap();
    if doc.width() >= 72 {
        doc.columns(said, seen);
    } else {
        seen(doc);
        said(doc);
    }
    doc.field("Expected", effect.expect.as_ref());
    if detail.call.is_unconfirmed_failure() {
        let until = effect.watch_until.map_or("an owner settles it".into(), |until| {
            format!("its watch ends {}", context.when(until))
        });
        doc.field(
            "In doubt",
            Tone::Warning
                .of(format!("it may yet take effect, so its repeat needs a person until {until}")),
        );
    }
}

/// The members of a resource that differ between two readings.
fn changes(before: Option<&Observation>, after: &Observation, doc: &mut Doc) {
    let old = before.map_or(&Value::Null, |it| &it.value);
    if *old == after.value {
        return doc.line(format!("{} did not change", after.resource));
    }
    let change = |old, new| compact(old, Tone::Muted) + " → " + compact(new, Tone::Fact);
    let Some((was, is)) = old.as_object().zip(after.value.as_object()) else {
        return doc.hanging(Line::blank(1), change(old, &after.value));
    };
    for key in was.keys().chain(is.keys()).collect::<BTreeSet<_>>() {
        if old[key] != after.value[key] {
            doc.hanging(Line::from(key.as_str()) + "  ", change(&old[key], &after.value[key]));
        }
    }
}

/// A result's substance. The whole of it is in the card's JSON.
fn write_result(result: &Value, doc: &mut Doc) {
    match (result.get("structuredContent"), result["content"].as_array()) {
        (Some(structured), _) => doc.value(structured, Tone::Claim),
        (None, Some(blocks)) => {
            for block in blocks {
                match block["text"].as_str() {
                    Some(text) => doc.quote(text, Tone::Claim),
                    None => {
                        doc.line(Tone::Muted.of(format!("[a block of type {}]", block["type"])))
                    }
                }
            }
        }
        (None, None) => doc.value(result, Tone::Claim),
    }
}
