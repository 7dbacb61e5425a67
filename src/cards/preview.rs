//! What a call would change, as a diff, and where it would send something.

use serde_json::Value;

use super::reader::Reader;
use super::text::{Diff, Medium, Unchanged, compact, counted};
use super::{Doc, Line, Tone};
use crate::api::CallDetail;
use crate::model::call::{Preview, TargetOrigin};
use crate::model::text::Text;
use crate::review::{Run, hunks};

const IN_THE_DIFF: &str = "(in the diff)";
const LONGEST_REPEATED: usize = 60;
const LONGEST_CONTEXT: usize = 300;

pub fn previews(detail: &CallDetail) -> Vec<&Preview> {
    detail.before.iter().flat_map(|seen| &seen.preview).collect()
}

/// A value without the long texts that the diff accounts for in full.
pub fn beside_diff(value: &Value, previews: &[&Preview]) -> Value {
    let is_shown =
        |text: &str| previews.iter().any(|it| [it.before.raw(), it.after.raw()].contains(&text));
    match value {
        Value::String(text)
            if (text.len() > LONGEST_REPEATED || text.contains('\n')) && is_shown(text) =>
        {
            IN_THE_DIFF.into()
        }
        Value::Array(items) => items.iter().map(|it| beside_diff(it, previews)).collect(),
        Value::Object(all) => {
            all.iter().map(|(key, it)| (key.clone(), beside_diff(it, previews))).collect()
        }
        other => other.clone(),
    }
}

pub fn diff(detail: &CallDetail, doc: &mut Doc) {
    for seen in &detail.before {
        for (number, Preview { before, after }) in (1..).zip(&seen.preview) {
            let of = (detail.before.len() > 1).then(|| Line::from(&seen.resource));
            let part =
                (seen.preview.len() > 1).then(|| format!("{number} of {}", seen.preview.len()));
            let hunks = hunks(before.raw(), after.raw());
            let places = if hunks.is_empty() {
                "nothing changes".into()
            } else {
                counted(hunks.len(), "place")
            };
            doc.heading("The change", Line::join([of.into(), part.into(), places.into()], " · "));
            for (at, hunk) in hunks.iter().enumerate() {
                if at > 0 {
                    doc.section();
                }
                if hunk.line > 1 || at > 0 {
                    doc.line(Tone::Muted.of(format!("from line {}", hunk.line)));
                }
                hunk.runs.iter().for_each(|run| write_run(run, doc));
            }
        }
    }
}

fn write_run(run: &Run, doc: &mut Doc) {
    match run {
        Run::Same(lines) => {
            let lead = if doc.medium() == Medium::Print {
                Tone::Border.of("│ ")
            } else {
                Line::blank(2)
            };
            for line in lines.lines() {
                doc.barred(
                    lead.clone(),
                    Tone::Muted.of(Text::clipped(line, LONGEST_CONTEXT).raw()),
                );
            }
        }
        Run::Changed { before, after } => {
            // A last line ending is shown only where it is what changes.
            let is_whole = [before, after].iter().all(|it| it.is_empty() || it.ends_with('\n'));
            let side = |text: &str| {
                let lines = text.strip_suffix('\n').filter(|it| is_whole && !it.is_empty());
                (!text.is_empty()).then(|| Value::from(lines.unwrap_or(text)))
            };
            Diff::of(side(before).as_ref(), side(after).as_ref(), Unchanged::NearChanges)
                .write(doc, true);
        }
    }
}

pub fn targets(detail: &CallDetail, doc: &mut Doc, reader: &Reader) {
    let values = detail.before.iter().flat_map(|seen| &seen.targets);
    for (at, (target, check)) in values.zip(&detail.call.targets).enumerate() {
        if at == 0 {
            doc.heading("It sends to", "");
        }
        let source = check
            .source()
            .map(|it| format!("{} at {}", it.tool, reader.clock(it.at)))
            .unwrap_or_default();
        let (mark, tone) =
            if check.is_unvouched() { ("! ", Tone::Danger) } else { ("✓ ", Tone::Good) };
        let origin = match check.origin {
            TargetOrigin::Purpose => "named in the purpose".into(),
            TargetOrigin::Vouched { .. } => format!("from {source}"),
            TargetOrigin::Seen { .. } => {
                format!("not vouched for; first seen in the result of {source}")
            }
            TargetOrigin::SeenNowhere => "not vouched for; seen nowhere".into(),
            TargetOrigin::Unvouched => {
                "not vouched for; seen nowhere in the results that could be searched".into()
            }
        };
        let value = compact(&target.value.raw().into(), Tone::Strong);
        doc.hanging(tone.of(mark), Line::from(&target.kind) + " " + value + "  " + tone.of(origin));
    }
}
