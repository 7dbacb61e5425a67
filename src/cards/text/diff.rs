//! Two values set against each other, with the words that changed picked out.

use serde_json::Value;

use super::{Doc, Line, Medium, Span};
use crate::cards::Tone;
use crate::review::{Piece, Side, words};

/// How many unchanged characters stay on each side of a change.
const CONTEXT: usize = 160;
const LONGEST_ON_ONE_LINE: usize = 60;

/// Worked out once, since finding the words can be slow, and laid out for any width.
pub struct Diff {
    before: Vec<Line>,
    after: Vec<Line>,
    /// Both in one text. Empty if either is absent.
    merged: Vec<Line>,
}

/// How much of a text's unchanged part is shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unchanged {
    NearChanges,
    Whole,
}

impl Diff {
    pub fn of(before: Option<&Value>, after: Option<&Value>, unchanged: Unchanged) -> Self {
        let is_prose = before.iter().chain(&after).all(|value| value.is_string());
        let text = |value: &Value| match (value, value.to_string()) {
            (Value::String(text), _) if is_prose && !text.is_empty() => text.clone(),
            (_, json) if json.len() <= LONGEST_ON_ONE_LINE => json,
            _ => format!("{value:#}"),
        };
        let whole = |text: Option<String>, tone: Tone| {
            text.iter().flat_map(|it| it.split('\n')).map(|line| tone.of(line)).collect()
        };
        match (before.map(text), after.map(text)) {
            (Some(before), Some(after)) => {
                let pieces = words(&before, &after);
                let lines = |sides: &[Side]| lines_of(&pieces, sides, unchanged);
                Self {
                    before: lines(&[Side::Before]),
                    after: lines(&[Side::After]),
                    merged: lines(&[Side::Before, Side::After]),
                }
            }
            (before, after) => Self {
                before: whole(before, Tone::Removed),
                after: whole(after, Tone::Added),
                merged: vec![],
            },
        }
    }

    pub fn write(&self, doc: &mut Doc, unified: bool) {
        let write = |doc: &mut Doc, lines: &[Line], sign: Line| {
            for line in lines {
                let line =
                    if doc.medium() == Medium::Print { bracketed(line) } else { line.clone() };
                doc.barred(sign.clone(), line);
            }
        };
        let before = |doc: &mut Doc| write(doc, &self.before, Tone::Removed.of("- "));
        let after = |doc: &mut Doc| write(doc, &self.after, Tone::Added.of("+ "));
        let is_one_sided = self.before.is_empty() || self.after.is_empty();
        if unified && !is_one_sided && doc.medium() == Medium::Print {
            write(doc, &self.merged, Tone::Border.of("│ "));
        } else if unified || is_one_sided || !doc.fits_columns() {
            before(doc);
            after(doc);
        } else {
            doc.columns(before, after);
        }
    }
}

/// `[-gone-]` and `{+new+}`, for where there is no colour to pick them out.
fn bracketed(line: &Line) -> Line {
    let spans = line.spans().iter().map(|Span { text, tone }| match tone {
        Tone::RemovedWord => tone.of(format_args!("[-{text}-]")),
        Tone::AddedWord => tone.of(format_args!("{{+{text}+}}")),
        _ => tone.of(text),
    });
    Line::join(spans, "")
}

fn lines_of(pieces: &[Piece], sides: &[Side], unchanged: Unchanged) -> Vec<Line> {
    let (mut lines, mut line) = (Vec::new(), Line::default());
    for piece in pieces {
        let text = piece.text.raw();
        let parts = match piece.side {
            Side::Both if unchanged == Unchanged::Whole => vec![(text.to_owned(), Tone::Plain)],
            Side::Both => folded(text),
            side if !sides.contains(&side) => continue,
            Side::Before => vec![(text.replace('\n', "↵\n"), Tone::RemovedWord)],
            Side::After => vec![(text.replace('\n', "↵\n"), Tone::AddedWord)],
        };
        for (text, tone) in parts {
            for (at, text) in text.split('\n').enumerate() {
                lines.extend((at > 0).then(|| std::mem::take(&mut line)));
                line = line + tone.of(text);
            }
        }
    }
    lines.push(line);
    lines
}

/// A long unchanged stretch gives way to a count of it, so that the changes are not buried.
fn folded(text: &str) -> Vec<(String, Tone)> {
    let Some(hidden) = text.chars().count().checked_sub(2 * CONTEXT).filter(|it| *it > CONTEXT)
    else {
        return vec![(text.to_owned(), Tone::Plain)];
    };
    vec![
        (text.chars().take(CONTEXT).collect(), Tone::Plain),
        (format!("\n⋯ {hidden} unchanged characters ⋯\n"), Tone::Muted),
        (text.chars().skip(CONTEXT + hidden).collect(), Tone::Plain),
    ]
}
