//! JSON values as people read them: one member a line, and long text as text.

use serde_json::Value;

use super::doc::PIECE;
use super::{Doc, Line};
use crate::cards::Tone;
use crate::model::numerals;

const WIDEST_KEY: usize = 22;

/// A value on one line. Strings keep their quotes, so that "25" is not taken for 25.
pub fn compact(value: &Value, tone: Tone) -> Line {
    match value {
        Value::String(_) if numerals::has_marked(value) => {
            tone.of(numerals::restore(&value.to_string()).into_owned())
        }
        Value::String(text) => Tone::Muted.of("\"") + tone.of(text) + Tone::Muted.of("\""),
        other => tone.of(other),
    }
}

/// Whether a value reads well in half a card.
pub fn is_small(value: &Value) -> bool {
    match value {
        Value::Object(members) => members.len() <= 12 && members.values().all(is_flat),
        other => is_flat(other),
    }
}

fn is_flat(value: &Value) -> bool {
    match value {
        Value::String(text) => text.len() <= 80 && !text.contains('\n'),
        Value::Array(items) => items.len() <= 4 && items.iter().all(|it| it.is_number()),
        Value::Object(members) => members.is_empty(),
        _ => true,
    }
}

impl Doc {
    pub fn value(&mut self, value: &Value, tone: Tone) {
        self.nested(Line::default(), value, tone, 0);
    }

    /// With a note beside the value of one of its own members.
    pub fn value_with_note(&mut self, value: &Value, tone: Tone, note: Option<(&str, Line)>) {
        match value.as_object().filter(|_| note.is_some()) {
            Some(all) => {
                self.aligned(all.iter().map(|(key, it)| (key.as_str(), it)), tone, 0, note)
            }
            None => self.value(value, tone),
        }
    }

    pub fn members<'a>(&mut self, all: impl Iterator<Item = (&'a str, &'a Value)>, tone: Tone) {
        self.aligned(all.collect::<Vec<_>>().into_iter(), tone, 0, None);
    }

    fn aligned<'a>(
        &mut self,
        members: impl Iterator<Item = (&'a str, &'a Value)> + Clone,
        tone: Tone,
        depth: usize,
        note: Option<(&str, Line)>,
    ) {
        // A key that heads lines of its own has no value to line up.
        let lined_up =
            members.clone().filter(|(key, value)| !value.is_object() && key.len() <= PIECE);
        let widths = lined_up.map(|(key, _)| key_of(key).width());
        let widest = widths.filter(|width| *width <= WIDEST_KEY).max().unwrap_or(0);
        for (key, value) in members {
            let note = note.as_ref().filter(|(name, _)| *name == key && is_flat(value));
            let key = if key.len() > PIECE {
                self.barred_text(
                    self.indent(depth),
                    &Value::from(key).to_string(),
                    Tone::Plain,
                    Line::default(),
                );
                Tone::Muted.of(":")
            } else {
                key_of(key)
            };
            let gap = widest.saturating_sub(key.width()) + 2;
            let lead = self.indent(depth) + key + Line::blank(gap);
            match note {
                Some((_, note)) => self.hanging(lead, compact(value, tone) + note.clone()),
                None => self.nested(lead, value, tone, depth + 1),
            }
        }
    }

    fn nested(&mut self, lead: Line, value: &Value, tone: Tone, depth: usize) {
        let has_lines = match value {
            Value::Object(_) | Value::Array(_) => !is_flat(value),
            other => other.as_str().is_some_and(|text| text.len() > PIECE || text.contains('\n')),
        };
        if !has_lines {
            return self.hanging(lead, compact(value, tone));
        }
        if !lead.is_empty() {
            self.line(lead);
        }
        let bar = self.indent(depth) + Tone::Border.of("│ ");
        for line in value.as_str().into_iter().flat_map(|text| text.split_inclusive('\n')) {
            let end = line.ends_with('\n').then(|| Tone::Muted.of("↵"));
            self.barred_text(
                bar.clone(),
                line.strip_suffix('\n').unwrap_or(line),
                tone,
                end.into(),
            );
        }
        for item in value.as_array().into_iter().flatten() {
            self.nested(
                self.indent(depth) + Tone::Muted.of("-") + Line::blank(2),
                item,
                tone,
                depth + 1,
            );
        }
        if let Some(members) = value.as_object() {
            self.aligned(
                members.iter().map(|(key, value)| (key.as_str(), value)),
                tone,
                depth,
                None,
            );
        }
    }

    fn indent(&self, depth: usize) -> Line {
        Line::blank((depth * 2).min(self.width() / 3))
    }
}

/// Any key but a plain word is quoted, or it could pass for a key and its value.
pub fn key_of(key: &str) -> Line {
    let plain = |c: char| c.is_alphanumeric() || "_-.$/".contains(c);
    if !matches!(key, "" | "-") && key.chars().all(plain) {
        key.into()
    } else {
        Value::from(key).to_string().into()
    }
}
