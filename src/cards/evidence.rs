//! What a call's agent claims, set apart from what Sayso read for itself.

use std::collections::BTreeSet;

use serde_json::Value;

use super::reader::Reader;
use super::text::{compact, is_small, joined, key_of};
use super::{Doc, Line, Tone, preview};
use crate::api::CallDetail;
use crate::model::call::{Observation, Preview};
use crate::model::text::Text;
use crate::model::time::Timestamp;

/// A query can run to many lines, and the contract has all of it.
const LONGEST_SOURCE: usize = 100;
const LONGEST_LABEL: usize = 32;

pub fn evidence(detail: &CallDetail, doc: &mut Doc, reader: &Reader) {
    if !detail.changes.is_empty() {
        doc.heading("Changed since it was approved", "that approval is void");
        for change in &detail.changes {
            let (old, new) =
                (compact(&change.before, Tone::Removed), compact(&change.after, Tone::Added));
            let fact = Tone::Warning.of(format!("! {} {}  ", change.resource, change.fact));
            doc.hanging(fact, old + " → " + new);
        }
    }
    if let Some(earlier) = &detail.earlier {
        let what =
            if earlier.is_repeated { "Tried before" } else { "An earlier write is in doubt" };
        match earlier.is_success() {
            true => {
                doc.heading("An earlier write is pending", "a reading could not tell the two apart")
            }
            false => doc.heading(what, "reported as failed, and it may yet take effect"),
        }
        let amount = earlier.amount.map(|amount| Tone::Strong.of(amount));
        let sent = earlier.sent_at.map(|at| format!("sent {}", reader.when(at)));
        let parts = [
            Line::from(earlier.id.as_str()),
            earlier.tool.raw().into(),
            amount.into(),
            sent.into(),
        ];
        doc.hanging(Tone::Warning.of("! "), Line::join(parts, " · "));
        doc.field("It said", earlier.error.as_ref().map(|error| Tone::Claim.of(error.raw())));
        doc.field(
            "Risk",
            earlier.is_repeated.then(|| Tone::Danger.of("if you approve, it may happen twice")),
        );
        doc.field("Since", Tone::Warning.of(earlier.progress(|at| reader.when(at))));
    }
    if let Some((asked, offered)) = detail.asked.as_ref().zip(detail.arguments.as_ref()) {
        let answered = detail.call.request.in_place_of.as_ref().map_or("", |id| id.as_str());
        doc.heading("A counter-offer", format!("in place of {answered}"));
        let names =
            [asked, offered].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys());
        for name in
            names.collect::<BTreeSet<_>>().into_iter().filter(|it| asked.get(it) != offered.get(it))
        {
            let side = |all: &Value, tone| {
                all.get(name).map_or(Tone::Muted.of("left out"), |it| compact(it, tone))
            };
            doc.hanging(
                key_of(name) + "  ",
                side(asked, Tone::Removed) + " → " + side(offered, Tone::Added),
            );
        }
    }
    let previews = preview::previews(detail);
    let arguments = detail.arguments.as_ref().map(|it| preview::beside_diff(it, &previews));
    let claims = |doc: &mut Doc| {
        match detail.call.request.in_place_of {
            Some(_) => doc.heading("The offer", "what the agent may then ask"),
            None => doc.heading("The agent asks", "not checked"),
        }
        match &arguments {
            Some(arguments) => doc.value_with_note(arguments, Tone::Claim, as_money(detail)),
            None => doc.line(Tone::Muted.of("The arguments are erased, or not yours to read.")),
        }
    };
    let facts = |doc: &mut Doc| {
        detail
            .before
            .iter()
            .for_each(|seen| reading(seen, detail.before.len() > 1, &previews, doc, reader));
    };
    let small = arguments.as_ref().is_none_or(is_small)
        && matches!(detail.before.as_slice(), [one] if !one.facts.is_empty() && one.facts.values().all(is_small));
    let is_side_by_side = small && doc.fits_columns();
    if is_side_by_side {
        doc.gap();
        doc.columns(claims, facts);
    } else {
        claims(doc);
    }
    preview::targets(detail, doc, reader);
    preview::diff(detail, doc);
    doc.must_be_read();
    if !is_side_by_side {
        facts(doc);
    }
    if detail.before.is_empty() && detail.arguments.is_some() && detail.call.state.is_open() {
        doc.heading("Sayso read nothing", "the contract has no observer to check this with");
    }
}

/// What informs a decision without being bound by it, and where the look-ups came from.
pub fn background(detail: &CallDetail, doc: &mut Doc, reader: &Reader) {
    for seen in detail.before.iter().filter(|seen| !seen.shown.is_empty()) {
        let of = (detail.before.len() > 1).then(|| format!("{}; ", seen.resource));
        doc.heading("Also", Line::from(of) + "background, not part of the approval");
        let widest = seen.shown.keys().map(|label| Line::from(label).width()).max().unwrap_or(0);
        for (label, value) in &seen.shown {
            doc.hanging(
                Line::from(label).fitted(widest.min(LONGEST_LABEL)) + "  ",
                compact(value, Tone::Fact),
            );
        }
    }
    let lookups = detail.before.first().into_iter().flat_map(|seen| &seen.lookups);
    for (at, (name, lookup)) in lookups.enumerate() {
        if at == 0 {
            doc.heading("Looked up", "");
        }
        doc.hanging(
            Line::from(name) + ": ",
            Tone::Muted.of(origin(&lookup.source, lookup.at, reader)),
        );
    }
}

fn origin(source: &Text, at: Timestamp, reader: &Reader) -> String {
    format!("{} {}", Text::clipped(source.raw(), LONGEST_SOURCE), reader.when(at))
}

/// The amount argument's name, and the call's amount, if their digits are the same.
fn as_money(detail: &CallDetail) -> Option<(&str, Line)> {
    let (name, amount) = (detail.amount_argument.as_ref()?.raw(), detail.call.request.amount?);
    let digits = |text: String| text.replace(['.', '"'], "").trim_matches('0').to_owned();
    let raw = detail.arguments.as_ref()?.get(name)?;
    (digits(raw.to_string()) == digits(amount.minor.to_string()))
        .then(|| (name, Tone::Muted.of(" = ") + Tone::Strong.of(amount)))
}

fn reading(
    seen: &Observation,
    is_one_of_many: bool,
    previews: &[&Preview],
    doc: &mut Doc,
    reader: &Reader,
) {
    let sources = || joined(seen.lookups.keys(), ", ");
    match (seen.source.is_blank(), seen.lookups.is_empty()) {
        (false, _) => doc.heading("Sayso read", origin(&seen.source, seen.at, reader)),
        (true, false) => {
            doc.heading("Sayso read", format!("{} {}", sources(), reader.when(seen.at)))
        }
        (true, true) if seen.facts.is_empty() => return,
        (true, true) => doc.heading("Sayso read nothing", "what follows is from the arguments"),
    }
    let resource = is_one_of_many.then(|| ("id", Value::from(seen.resource.raw())));
    let tenant = seen.tenant.as_ref().map(|tenant| ("tenant", Value::from(tenant.raw())));
    let mut own: Vec<_> = resource.into_iter().chain(tenant).collect();
    // A whole reading follows, and may say just the same.
    own.retain(|(key, value)| !seen.facts.is_empty() || seen.value.get(key) != Some(value));
    let facts = seen.facts.iter().chain(&seen.relied_on);
    own.extend(facts.map(|(name, value)| (name.raw(), preview::beside_diff(value, previews))));
    doc.members(own.iter().map(|it| (it.0, &it.1)), Tone::Fact);
    if seen.facts.is_empty() && !seen.source.is_blank() {
        doc.value(&preview::beside_diff(&seen.value, previews), Tone::Fact);
    }
}
