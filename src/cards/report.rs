//! A report's figures, in words and as charts.

use super::reader::Reader;
use super::text::{bar, joined, sparkline};
use super::{Doc, Line, Tone};
use crate::api::{Report, Tally};
use crate::model::time::Span;

pub const ROUTINE: &str =
    "nearly always approved within seconds: a standing grant or a policy may do as well";

pub fn share(tally: &Tally) -> Option<String> {
    // Rounded down, so that 100% means all.
    tally.share_approved.map(|it| format!("{:.0}%", (it * 100.0 + 1e-9).floor()))
}

pub fn seconds(seconds: Option<f64>) -> Option<String> {
    seconds.map(|it| if it < 1.0 { "<1s".into() } else { Span::seconds(it as i64).rough() })
}

/// Labelled lines about all of a report.
pub fn headlines(report: &Report) -> Vec<(&'static str, String)> {
    let or_none = |text: String| if text.is_empty() { "none".into() } else { text };
    let effects = report.effects.iter().map(|(state, count)| format!("{count} {state}"));
    let incidents = report.incidents.iter().map(|(kind, count)| format!("{count} {kind}"));
    let mut lines = vec![("Money moved", or_none(joined(&report.money, ", ")))];
    if !report.money_in_doubt.is_empty() {
        lines.push(("In doubt", joined(&report.money_in_doubt, ", ")));
    }
    lines.extend([
        ("Effects", or_none(joined(effects, ", "))),
        ("Incidents", or_none(joined(incidents, ", "))),
    ]);
    lines
}

/// What became of the calls that were put to people.
pub fn outcomes(tally: &Tally) -> Vec<(&'static str, u64, Tone)> {
    let decided = [
        ("approved", tally.approved, Tone::Good),
        ("denied", tally.denied, Tone::Danger),
        ("expired", tally.expired, Tone::Warning),
    ];
    let named = tally.approved + tally.denied + tally.expired + tally.offered + tally.waiting;
    let others = [
        ("offered", tally.offered),
        ("waiting", tally.waiting),
        ("other", tally.held.saturating_sub(named)),
    ];
    let others =
        others.into_iter().filter(|it| it.1 > 0).map(|(word, count)| (word, count, Tone::Muted));
    decided.into_iter().chain(others).collect()
}

pub fn time_to_decide(tally: &Tally) -> Option<String> {
    let (half, most) =
        seconds(tally.median_seconds_to_decide).zip(seconds(tally.p90_seconds_to_decide))?;
    Some(format!("half within {half}, nine in ten within {most}"))
}

pub fn write(report: &Report, tally: &Tally, doc: &mut Doc, reader: &Reader) {
    let refused = (tally.refused > 0).then(|| format!(", of which {} refused", tally.refused));
    doc.field("Calls", sparkline(&tally.series) + format!(" {}", tally.calls) + refused);
    doc.field(
        "",
        Tone::Muted.of(format!(
            "{} from {}",
            report.until.since(report.since).rough(),
            reader.clock(report.since)
        )),
    );
    doc.field("Held", tally.held.to_string());
    for (word, count, tone) in outcomes(tally).into_iter().filter(|_| tally.held > 0) {
        doc.field(&format!("  {word}"), bar(count, tally.held, tone) + format!(" {count}"));
    }
    doc.field("Decided", time_to_decide(tally));
    doc.field("Routine", Line::from(tally.is_routine.then(|| Tone::Warning.of(ROUTINE))));
}
