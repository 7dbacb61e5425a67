//! How `sayso diff` and `sayso scan` show changes and findings. The marks are text, so that they survive a pipe or a log.

use std::fmt::Write;

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::layout::escape_lines;
use crate::model::drift::ChangeClass;
use crate::model::review::{Change, Finding};
use crate::model::text::{Text, terminal_safe_json};
use crate::review::{Piece, Side, words};

/// Under the summary, past the class.
const INDENT: &str = "            ";
/// A summary quotes a shorter text whole.
const QUOTED_CHARS: usize = 58;
/// Of the unchanged text around changed words, on each side.
const CONTEXT_CHARS: usize = 60;
/// An icon can be a whole picture. Nothing else that is new is ever cut.
const ICON_CHARS: usize = 200;

#[derive(clap::Args, Clone, Copy, Default)]
pub struct DiffStyle {
    /// Put the old and the new text in two columns
    #[arg(long, short = 'y')]
    pub side_by_side: bool,
    /// Show long texts in full, and also the changes that do not alter the meaning
    #[arg(long)]
    pub full: bool,
}

impl DiffStyle {
    pub fn changes(self, changes: &[Change]) -> String {
        let mut shown = String::new();
        for change in changes {
            let _ = writeln!(shown, "{:<10}  {}", change.class, change.summary);
            if !change.path.is_blank() && (self.full || change.class != ChangeClass::Equivalent) {
                let _ = writeln!(shown, "{INDENT}at {}", change.path);
            }
            for line in self.values(change) {
                let _ = writeln!(shown, "{INDENT}| {line}");
            }
        }
        shown
    }

    fn values(self, Change { path, before, after, class, .. }: &Change) -> Vec<String> {
        let is_unsaid = |value: &Value| match value {
            Value::String(text) => {
                *class == ChangeClass::Wording || text.chars().count() > QUOTED_CHARS
            }
            Value::Array(items) => items.iter().any(Value::is_object),
            other => other.is_object(),
        };
        let unsaid = *class != ChangeClass::Equivalent && before.iter().chain(after).any(is_unsaid);
        if !self.full && !unsaid {
            return vec![];
        }
        let text = |value: &Option<Value>| match value {
            None => String::new(),
            Some(Value::String(text)) => text.clone(),
            Some(value) if self.full => terminal_safe_json(&format!("{value:#}")),
            Some(value) if path.raw() == "/icons" => {
                Text::clipped(&value.to_string(), ICON_CHARS).raw().to_owned()
            }
            Some(value) => value.to_string(),
        };
        let pieces = words(&text(before), &text(after));
        if self.side_by_side {
            columns(&self.marked(&pieces, Side::After), &self.marked(&pieces, Side::Before))
        } else {
            self.marked(&pieces, Side::Both).lines().map(String::from).collect()
        }
    }

    /// `[-gone-]` and `{+new+}`. `without` leaves out one side's own words.
    fn marked(self, pieces: &[Piece], without: Side) -> String {
        let mark = |(place, Piece { side, text }): (usize, &Piece)| match side {
            Side::Both if self.full => text.raw().to_owned(),
            Side::Both => around(text.raw(), place > 0, place + 1 < pieces.len()),
            _ if *side == without => String::new(),
            Side::Before => format!("[-{}-]", text.raw()),
            Side::After => format!("{{+{}+}}", text.raw()),
        };
        escape_lines(&pieces.iter().enumerate().map(mark).collect::<String>())
    }
}

/// The ends of an unchanged stretch that touch a change.
fn around(text: &str, head: bool, tail: bool) -> String {
    let keep = |wanted| if wanted { CONTEXT_CHARS } else { 0 };
    let (head, tail, length) = (keep(head), keep(tail), text.chars().count());
    if length <= head + tail + CONTEXT_CHARS {
        return text.to_owned();
    }
    text.chars().take(head).chain(['…']).chain(text.chars().skip(length - tail)).collect()
}

fn columns(old: &str, new: &str) -> Vec<String> {
    let width = crossterm::terminal::size().map_or(120, |(columns, _)| usize::from(columns));
    let width = (width.saturating_sub(INDENT.len() + 10) / 2).max(20);
    let (old, new) = (old.replace('\t', "    "), new.replace('\t', "    "));
    let (old, new) = (textwrap::wrap(&old, width), textwrap::wrap(&new, width));
    let row = |line: usize| {
        let (left, right) = (old.get(line).map_or("", |it| it), new.get(line).map_or("", |it| it));
        format!("{left}{} | {right}", " ".repeat(width.saturating_sub(left.width())))
    };
    (0..old.len().max(new.len())).map(row).collect()
}

pub fn findings(findings: &[Finding]) -> String {
    let mut shown = String::new();
    for Finding { path, in_key, rule, severity, before, text, after, decoded, .. } in findings {
        let _ = writeln!(shown, "{severity:<10}  {rule}: {}", rule.explain());
        if !path.is_blank() {
            let _ =
                writeln!(shown, "{INDENT}{} {path}", if *in_key { "in the key of" } else { "at" });
        }
        let _ = writeln!(shown, "{INDENT}| {before}>>{text}<<{after}");
        if let Some(decoded) = decoded {
            let _ = writeln!(shown, "{INDENT}it says: {decoded}");
        }
    }
    shown
}
