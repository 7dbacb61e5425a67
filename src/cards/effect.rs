//! An effect: what the provider reported, beside what was observed.

use std::collections::BTreeSet;

use serde_json::Value;

use super::reader::Reader;
use super::text::compact;
use super::{Doc, Line, Tone};
use crate::api::CallDetail;
use crate::model::call::{CallState, CallStatus};
use crate::model::effect::{EffectState, Reported, Settlement};
use crate::model::text::Text;

/// One word for a call that was sent.
pub fn outcome(
    call: CallState,
    state: Option<EffectState>,
    settlement: Option<&Settlement>,
) -> Line {
    match (call, state.filter(|it| *it != EffectState::NoVerifier), settlement) {
        (.., Some(Settlement { happened: true, .. })) => Tone::Good.of("✓ happened"),
        (.., Some(_)) => Tone::Plain.of("- did not happen"),
        (CallState::Unknown, ..) => Tone::Danger.of("? unknown"),
        (_, Some(state), _) => status(state),
        (CallState::Succeeded, ..) => Tone::Good.of("✓ succeeded"),
        (CallState::Failed, ..) => Tone::Danger.of("✗ failed"),
        (other, ..) => Tone::Plain.of(other),
    }
}

/// A failure that nothing has confirmed yet.
pub fn in_doubt() -> Line {
    Tone::Warning.of("? in doubt")
}

pub fn word(state: EffectState) -> &'static str {
    match state {
        EffectState::None => "no effect",
        EffectState::NoVerifier => "unverified",
        other => other.as_str(),
    }
}

pub fn status(state: EffectState) -> Line {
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

pub fn reported(reported: Reported) -> Line {
    match reported {
        Reported::Nothing => Tone::Warning.of("no reply"),
        other => Tone::Plain.of(other),
    }
}

pub fn observed(held: Option<bool>) -> Line {
    match held {
        Some(true) => "done".into(),
        Some(false) => "not done".into(),
        None => Tone::Muted.of("not read"),
    }
}

pub fn reported_and_observed(detail: &CallDetail, doc: &mut Doc, reader: &Reader) {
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
            let before = detail.before.iter().find(|it| it.resource == after.resource);
            let own = (&after.resource, &after.source, before.map(|it| &it.value), &after.value);
            let lookups = after.lookups.iter().map(|(name, now)| {
                let then = before.and_then(|it| it.lookups.get(name));
                (name, &now.source, then.map(|it| &it.value), &now.value)
            });
            for (name, source, old, new) in
                [own].into_iter().chain(lookups).filter(|it| !it.1.is_blank())
            {
                doc.line(Tone::Muted.of(format!("{source} · {}", reader.when(after.at))));
                changes(name, old.unwrap_or(&Value::Null), new, doc);
            }
        }
        if effect.state == EffectState::NoVerifier {
            doc.line(Tone::Muted.of("The contract has no [verify]."));
        } else if effect.self_reported {
            doc.line(Tone::Warning.of("! self-reported: read from the provider that acted"));
        }
    };
    doc.gap();
    if doc.fits_columns() {
        doc.columns(said, seen);
    } else {
        seen(doc);
        said(doc);
    }
    doc.field("Expected", effect.expect.as_ref());
    let followed = effect.follow_until.map(|until| match effect.state {
        EffectState::Verified => format!("for a reversal; its watch ends {}", reader.when(until)),
        _ => format!("until it shows; its time ends {}", reader.when(until)),
    });
    doc.field("Followed", followed);
    if effect.overlapped && detail.call.settlement.is_none() {
        let why = "another write was under way on the resource, so an owner must settle it";
        doc.field("Overlap", Tone::Warning.of(why));
    } else if detail.call.is_unconfirmed_failure() {
        let until = effect.watch_until.map_or("an owner settles it".into(), |until| {
            format!("its watch ends {}", reader.when(until))
        });
        doc.field(
            "In doubt",
            Tone::Warning
                .of(format!("it may yet take effect, so its repeat needs a person until {until}")),
        );
    }
}

/// The members of a resource that differ between two readings.
fn changes(name: &Text, old: &Value, new: &Value, doc: &mut Doc) {
    if old == new {
        return doc.line(format!("{name} did not change"));
    }
    let change = |old, new| compact(old, Tone::Muted) + " → " + compact(new, Tone::Fact);
    let Some((was, is)) = old.as_object().zip(new.as_object()) else {
        return doc.hanging(Line::blank(1), change(old, new));
    };
    for key in was.keys().chain(is.keys()).collect::<BTreeSet<_>>() {
        if old[key] != new[key] {
            doc.hanging(Line::from(key.as_str()) + "  ", change(&old[key], &new[key]));
        }
    }
}

/// A result's substance. The whole of it is in the card's JSON.
fn write_result(result: &Value, doc: &mut Doc) {
    let structured = result.get("structuredContent");
    let blocks = result["content"].as_array();
    if let Some(value) = structured.or(blocks.is_none().then_some(result)) {
        doc.value(value, Tone::Claim);
    }
    // Servers repeat the structured content as text, for older clients.
    let is_a_copy = |text: &str| {
        structured
            .is_some_and(|it| serde_json::from_str::<Value>(text).is_ok_and(|copy| copy == *it))
    };
    for block in blocks.into_iter().flatten() {
        match block["text"].as_str() {
            Some(text) if is_a_copy(text) => {}
            Some(text) => doc.quote(text, Tone::Claim),
            None => doc.line(Tone::Muted.of(format!("[a block of type {}]", block["type"]))),
        }
    }
}
