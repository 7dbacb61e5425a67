//! A call: what is asked, why it was held, and what became of it.

use serde_json::Value;

use super::evidence::{background, evidence};
use super::grounds::{grounds, recent};
use super::reader::Reader;
use super::text::joined;
use super::{Doc, Line, Tone, effect};
use crate::api::CallDetail;
use crate::model::call::{CallState, CallStatus, CallView};
use crate::model::contract::EffectClass;
use crate::model::effect::EffectState;
use crate::model::text::Text;
use crate::model::time::Timestamp;

pub fn write(detail: &CallDetail, doc: &mut Doc, reader: &Reader) {
    let call = &detail.call;
    if call.state == CallState::Held {
        brief(detail, doc, reader);
        grant_offers(detail, doc);
    } else {
        headline(call, doc);
        doc.gap();
        doc.line(progress(call));
        outcome(detail, doc, reader);
        effect::reported_and_observed(detail, doc, reader);
        doc.gap();
        grounds(detail, doc, reader);
        evidence(detail, doc, reader);
        background(detail, doc, reader);
    }
    doc.heading("Bound to", "");
    doc.field("Purpose", call.request.purpose.as_ref());
    let version = call.request.version.map(|it| Tone::Muted.of(it.short()));
    let capability = call.request.capability.as_ref().map(|id| id.as_str());
    doc.field("Capability", Line::join([capability.into(), version.into()], " · "));
    doc.field("Delegation", format!("{}, issued by {}", call.request.delegation, call.issuer));
    doc.field("Grant", call.grant.as_ref().map(|id| id.as_str()));
    doc.field("Asked", reader.moment(call.created_at));
    doc.digest(call.digest);
}

fn grant_offers(detail: &CallDetail, doc: &mut Doc) {
    for (at, offer) in detail.grant_offers.iter().enumerate() {
        if at == 0 {
            doc.heading("An approval can also cover", "as a standing grant");
        }
        let also =
            (!offer.also.is_empty()).then(|| format!("; with {}", joined(offer.also.keys(), ", ")));
        doc.field(offer.kind.as_str(), Line::from(&offer.words) + also);
    }
}

pub fn status(call: &CallView, now: Timestamp, is_mine_to_sign: bool) -> Line {
    match (call.state, &call.hold) {
        (CallState::Held, Some(hold)) => {
            let signed = hold.unexpired(now).count();
            let tally = (hold.quorum > 1).then(|| format!(" {signed}/{}", hold.quorum));
            match is_mine_to_sign {
                true => (Line::from("● held") + tally).toned(Tone::Warning),
                false => Line::from("○ held") + tally,
            }
        }
        (CallState::Held | CallState::Approved | CallState::Running, _) => {
            Tone::Accent.of(format!("… {}", call.state))
        }
        (CallState::Denied, _) => Tone::Danger.of("✗ denied"),
        (CallState::Expired | CallState::Withdrawn | CallState::Voided, _) => {
            Tone::Muted.of(format!("- {}", call.state))
        }
        _ if call.is_unconfirmed_failure() => effect::in_doubt(),
        _ => effect::outcome(call.state, call.effect_state(), call.settlement.as_ref()),
    }
}

pub fn class(class: EffectClass) -> Line {
    match class {
        EffectClass::Read => Tone::Plain.of(class),
        EffectClass::Write => Tone::Warning.of(class),
        EffectClass::Destructive | EffectClass::Financial => Tone::Danger.of(class),
    }
}

/// What a decision is made on.
pub fn brief(detail: &CallDetail, doc: &mut Doc, reader: &Reader) {
    headline(&detail.call, doc);
    evidence(detail, doc, reader);
    doc.gap();
    grounds(detail, doc, reader);
    recent(detail, doc, reader);
    background(detail, doc, reader);
}

pub fn headline(call: &CallView, doc: &mut Doc) {
    let request = &call.request;
    let on = (!request.resources.is_empty()).then(|| {
        Tone::Muted.of("on ") + Line::join(request.resources.iter().map(agents_word), ", ")
    });
    let what = [
        request.amount.map(|amount| Tone::Strong.of(amount)),
        on,
        call.class.map(|it| Tone::Muted.of("· ") + class(it)),
    ];
    doc.hanging(agents_word(&request.tool) + " ", Line::join(what.into_iter().flatten(), " "));
    let who = [
        Some(Line::from(request.agent.as_str()) + Tone::Muted.of(" for ") + request.user.as_str()),
        request.tenant.as_ref().map(|it| Tone::Muted.of("tenant ") + it.as_str()),
        request.workflow.as_ref().map(|it| Tone::Muted.of("workflow ") + it.as_str()),
    ];
    doc.line(Line::join(who.into_iter().flatten(), " · "));
}

/// A name that the agent chose. With spaces in it, it could pass for more of the headline or for
/// the lines below, so it is quoted and cut. The arguments have the whole of it.
fn agents_word(name: &Text) -> Line {
    const LONGEST: usize = 48;
    if !name.raw().contains(char::is_whitespace) {
        return Tone::Strong.of(name.raw());
    }
    Tone::Strong.of(Value::from(Text::clipped(name.raw(), LONGEST).raw()))
}

/// The steps from the decision to the effect, as far as it has come.
fn progress(call: &CallView) -> Line {
    let done = |step: &str| Tone::Good.of(format!("✓ {step}"));
    let ahead = |step: &str| Tone::Muted.of(format!("○ {step}"));
    let decided = done(if call.hold.is_some() { "approved" } else { "allowed" });
    let steps = match call.state {
        CallState::Held => vec![ahead("approved")],
        CallState::Approved => vec![decided, ahead("sent"), ahead("result"), ahead("effect")],
        CallState::Running => vec![decided, done("sent"), ahead("result"), ahead("effect")],
        CallState::Succeeded | CallState::Failed | CallState::Unknown => {
            let result = effect::outcome(call.state, None, None);
            let effect = call.effect_state().map(|state| match state {
                EffectState::NoVerifier => Tone::Muted.of("- no verifier"),
                state => effect::status(state),
            });
            vec![decided, done("sent"), result, effect.into()]
        }
        ended => vec![Tone::Danger.of(format!("✗ {ended}")), "nothing was sent".into()],
    };
    Line::join(steps, " → ")
}

fn outcome(detail: &CallDetail, doc: &mut Doc, reader: &Reader) {
    let call = &detail.call;
    if call.state == CallState::Approved {
        let left = call.due_at.map(|due| reader.countdown(due));
        let when = if call.request.in_place_of.is_some() { "makes the call" } else { "asks again" };
        doc.line(Line::join([format!("It runs when the agent {when}").into(), left.into()], " · "));
        return;
    }
    match call.hold.as_ref().and_then(|hold| hold.denial.as_ref()) {
        Some(denial) => doc.field("Denied", reader.remark(denial)),
        None => {
            let code = call.reason.map(|reason| Tone::Muted.of(format!("[{reason}]")));
            doc.field("Because", Line::join([call.message.as_ref().into(), code.into()], " "));
        }
    }
    doc.field(
        "Offer",
        call.hold.as_ref().and_then(|hold| hold.offer.as_ref()).map(|id| id.as_str()),
    );
    doc.field("Detail", call.detail.as_ref());
    if let Some(settlement) = &call.settlement {
        let word = if settlement.happened { "it happened, " } else { "it did not happen, " };
        doc.field("Settled", Tone::Strong.of(word) + reader.remark(&settlement.remark));
    }
    for incident in &detail.incidents {
        doc.field("Incident", format!("{} is {}", incident.id, incident.state));
    }
}
