//! Tables and cards. Whatever is put in one is shown as text, with hidden characters as escapes.

use std::fmt::{self, Display};

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::model::text::{Text, escape, terminal_safe_json};
use crate::model::time::{Clock, SystemClock, Timestamp};
use crate::model::user::Remark;

/// Free text in a table is cut here. A card shows it whole.
const BRIEF_CHARS: usize = 60;

/// A row for a [`Table`], from values of any type that can be shown.
macro_rules! row {
    ($($cell:expr),+ $(,)?) => { [$($cell.to_string()),+] };
}
pub(super) use row;

pub struct Table(Vec<Vec<String>>);

impl Table {
    pub fn new<const N: usize>(
        headings: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        let rows = std::iter::once(headings.map(String::from)).chain(rows);
        Self(rows.map(|row| row.map(one_line).to_vec()).collect())
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns = self.0.first().map_or(0, Vec::len);
        let widest = |column: usize| self.0.iter().map(|row| row[column].width()).max();
        let widths: Vec<_> = (0..columns).filter_map(widest).collect();
        for row in &self.0 {
            let cells = row.iter().zip(&widths).map(|(cell, width)| pad(cell, width + 2));
            writeln!(f, "{}", cells.collect::<String>().trim_end())?;
        }
        Ok(())
    }
}

/// One item: a title, then labelled values.
pub struct Summary {
    title: String,
    lines: Vec<(String, String)>,
}

impl Summary {
    pub fn new(title: impl Display) -> Self {
        Self { title: one_line(title), lines: Vec::new() }
    }

    pub fn field(&mut self, label: &str, value: impl Display) -> &mut Self {
        self.list(label, [value])
    }

    /// One line a value. With none, as for `None`, the label is left out too.
    pub fn list(&mut self, label: &str, values: impl IntoIterator<Item: Display>) -> &mut Self {
        let mut label = one_line(label);
        for value in values {
            self.lines.push((std::mem::take(&mut label), one_line(value)));
        }
        self
    }

    /// Text whose line breaks are kept, such as a table or a file.
    pub fn block(&mut self, label: &str, text: impl Display) -> &mut Self {
        self.list(label, text.to_string().lines())
    }

    pub fn json(&mut self, label: &str, value: &Value) -> &mut Self {
        self.block(label, terminal_safe_json(&format!("{value:#}")))
    }
}

impl Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.title)?;
        let width = self.lines.iter().map(|(label, _)| label.width()).max().unwrap_or(0);
        for (label, value) in &self.lines {
            writeln!(f, "{}", format!("  {}{value}", pad(label, width + 2)).trim_end())?;
        }
        Ok(())
    }
}

/// Escapes all but line breaks and tabs, and drops the line breaks at the end.
pub fn escape_lines(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.trim_end_matches('\n').chars() {
        match escape(c).filter(|_| !matches!(c, '\n' | '\t')) {
            Some(escaped) => shown.push_str(&escaped),
            None => shown.push(c),
        }
    }
    shown
}

pub fn brief(text: &Text) -> Text {
    Text::clipped(text.raw(), BRIEF_CHARS)
}

/// The values with commas between, or a dash if there are none. An `Option` will do.
pub fn joined(values: impl IntoIterator<Item: Display>) -> String {
    let values: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
    if values.is_empty() { "-".into() } else { values.join(", ") }
}

/// `3m 5s ago`, or `in 2h`.
pub fn relative(at: Timestamp) -> String {
    let now = SystemClock.now();
    if at > now {
        format!("in {}", at.since(now).rough())
    } else {
        format!("{} ago", now.since(at).rough())
    }
}

pub fn moment(at: Timestamp) -> String {
    format!("{at} ({})", relative(at))
}

pub fn remark(Remark { by, at, reason }: &Remark) -> String {
    let by = by.as_ref().map_or("Sayso", |user| user.as_str());
    let reason = if reason.is_blank() { String::new() } else { format!(": {reason}") };
    format!("by {by}, {}{reason}", relative(*at))
}

fn one_line(value: impl Display) -> String {
    Text::from(value.to_string()).to_string()
}

fn pad(text: &str, width: usize) -> String {
    format!("{text}{}", " ".repeat(width.saturating_sub(text.width())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_align_and_hidden_ones_show() {
        let table = Table::new(["A", "B"], [row!["漢字", 1], row!["x\ny", "\x1b[2J"]]);
        assert_eq!(table.to_string(), "A     B\n漢字  1\nx\\ny  \\u{1b}[2J\n");
    }

    #[test]
    fn a_value_cannot_forge_a_field() {
        let mut card = Summary::new("call");
        card.field("purpose", "x\n  amount  1").list("absent", None::<u8>).block("file", "a\nb");
        assert_eq!(
            card.to_string(),
            "call\n  purpose  x\\n  amount  1\n  file     a\n           b\n"
        );
    }
}
