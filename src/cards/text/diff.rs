//! Two values set against each other, with the words that changed picked out.

use serde_json::Value;

use super::{Doc, Line, Medium};
use crate::cards::Tone;
use crate::review::{Piece, Side, words};

/// How many unchanged characters stay on each side of a change.
const CONTEXT: usize = 160;
const LONGEST_ON_ONE_LINE: usize = 60;

/// Worked out once, since finding the words can be slow, and laid out for any width.
pub struct Diff {
    pieces: Vec<Piece>,
    /// The side that a value is on, if it is on only one.
    only: Option<Side>,
    unchanged: Unchanged,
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
        let (side, text) = match (before.map(text), after.map(text)) {
            (Some(before), Some(after)) => {
                return Self { pieces: words(&before, &after), only: None, unchanged };
            }
            (Some(before), None) => (Side::Before, Some(before)),
            (None, after) => (Side::After, after),
        };
        let pieces = text.map(|text| Piece { side, text: text.into() }).into_iter().collect();
        Self { pieces, only: Some(side), unchanged }
    }

    pub fn write(&self, doc: &mut Doc, unified: bool) {
        let before = |doc: &mut Doc| self.write_sides(doc, &[Side::Before], Tone::Removed.of("- "));
        let after = |doc: &mut Doc| self.write_sides(doc, &[Side::After], Tone::Added.of("+ "));
        match self.only {
            _ if self.pieces.is_empty() => {}
            Some(Side::Before) => before(doc),
            Some(_) => after(doc),
            None if unified && doc.medium() == Medium::Print => {
                self.write_sides(doc, &[Side::Before, Side::After], Tone::Border.of("│ "));
            }
            None if unified || !doc.fits_columns() => {
                before(doc);
                after(doc);
            }
            None => doc.columns(before, after),
        }
    }

    fn write_sides(&self, doc: &mut Doc, sides: &[Side], sign: Line) {
        let mut line = Line::default();
        for piece in
            self.pieces.iter().filter(|it| it.side == Side::Both || sides.contains(&it.side))
        {
            for (text, tone) in self.parts(piece, doc.medium()) {
                for (at, text) in text.split('\n').enumerate() {
                    if at > 0 {
                        doc.barred(sign.clone(), std::mem::take(&mut line));
                    }
                    line = line + tone.of(text);
                }
            }
        }
        doc.barred(sign, line);
    }

    /// Print has no colour to pick words out with, so it has `[-gone-]` and `{+new+}`.
    fn parts(&self, piece: &Piece, medium: Medium) -> Vec<(String, Tone)> {
        let text = piece.text.raw();
        let changed = || text.replace('\n', "↵\n");
        vec![match (piece.side, medium) {
            (Side::Both, _) if self.unchanged == Unchanged::NearChanges => return folded(text),
            (Side::Both, _) => (text.to_owned(), Tone::Plain),
            (Side::Before, _) if self.only.is_some() => (text.to_owned(), Tone::Removed),
            (Side::After, _) if self.only.is_some() => (text.to_owned(), Tone::Added),
            (Side::Before, Medium::Screen) => (changed(), Tone::RemovedWord),
            (Side::After, Medium::Screen) => (changed(), Tone::AddedWord),
            (Side::Before, Medium::Print) => (format!("[-{}-]", changed()), Tone::RemovedWord),
            (Side::After, Medium::Print) => (format!("{{+{}+}}", changed()), Tone::AddedWord),
        }]
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn print_marks_a_hidden_character_as_added_or_gone() {
        let printed = |before: &str, after: &str| {
            let mut doc = Doc::for_print(None);
            Diff::of(Some(&before.into()), Some(&after.into()), Unchanged::Whole)
                .write(&mut doc, true);
            doc.lines()[0].text()
        };
        assert_eq!(printed("Find.", "Find.\u{200b}"), r"│ Find.{+\u{200b}+}");
        assert_eq!(printed("Find.\u{200b}", "Find."), r"│ Find.[-\u{200b}-]");
    }
}
