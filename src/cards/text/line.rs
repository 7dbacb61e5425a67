//! One line of toned text: escaping, measuring, clipping and wrapping.

use std::fmt::Display;
use std::ops::Add;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::cards::Tone;
use crate::model::text::is_hidden;

/// More marks than this on one letter are drawn over the lines around it, or dropped.
const LONGEST_CLUSTER: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub text: String,
    pub tone: Tone,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line(Vec<Span>);

impl Tone {
    /// Text in this tone. ratatui drops what has no width, so all of that becomes an escape.
    pub fn of(self, text: impl Display) -> Line {
        let text = text.to_string();
        let mut line = Line::default();
        if text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
            line.push(&text, self);
            return line;
        }
        let hidden = text.match_indices(is_hidden).map(|it| Some(it.1)).chain([None]);
        for (visible, hidden) in text.split(is_hidden).zip(hidden) {
            for cluster in visible.graphemes(true) {
                if cluster.width() == 0 || cluster.chars().count() > LONGEST_CLUSTER {
                    line.push(&cluster.escape_default().to_string(), Tone::Escape);
                } else {
                    line.push(cluster, self);
                }
            }
            line.push(&hidden.unwrap_or_default().escape_default().to_string(), Tone::Escape);
        }
        line
    }
}

impl Line {
    pub fn blank(width: usize) -> Self {
        Tone::Plain.of(" ".repeat(width))
    }

    pub fn join(parts: impl IntoIterator<Item = Self>, between: &str) -> Self {
        let parts = parts.into_iter().filter(|part| !part.is_empty());
        parts.reduce(|all, part| all + Tone::Muted.of(between) + part).unwrap_or_default()
    }

    pub fn spans(&self) -> &[Span] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn width(&self) -> usize {
        self.0.iter().map(|span| width(&span.text)).sum()
    }

    pub fn text(&self) -> String {
        self.0.iter().map(|span| span.text.as_str()).collect()
    }

    /// The same text in one tone, but for its escapes.
    pub fn toned(mut self, tone: Tone) -> Self {
        self.0.iter_mut().filter(|it| it.tone != Tone::Escape).for_each(|it| it.tone = tone);
        self
    }

    /// At most `room` cells, with a mark where it was cut.
    pub fn clipped(self, room: usize) -> Self {
        if self.width() <= room {
            return self;
        }
        let mut kept = Self::default();
        let mut used = 1;
        for span in &self.0 {
            for cluster in span.text.graphemes(true) {
                used += cluster.width();
                if used > room {
                    return if room == 0 { kept } else { kept + Tone::Muted.of("…") };
                }
                kept.push(cluster, span.tone);
            }
        }
        kept
    }

    /// Exactly `room` cells.
    pub fn fitted(self, room: usize) -> Self {
        let line = self.clipped(room);
        let gap = room.saturating_sub(line.width());
        line + Self::blank(gap)
    }

    /// Breaks after spaces where it can. Every character is kept, spaces too.
    pub fn wrapped(self, room: usize) -> Vec<Self> {
        let room = room.max(2);
        if self.width() <= room {
            return vec![self];
        }
        let (mut lines, mut line, mut used) = (Vec::new(), Self::default(), 0);
        for span in &self.0 {
            for word in span.text.split_inclusive(' ') {
                let pieces =
                    if width(word) > room { word.graphemes(true).collect() } else { vec![word] };
                for piece in pieces {
                    let needs = width(piece);
                    if used + needs > room {
                        lines.push(std::mem::take(&mut line));
                        used = 0;
                    }
                    line.push(piece, span.tone);
                    used += needs;
                }
            }
        }
        lines.push(line);
        lines
    }

    fn push(&mut self, text: &str, tone: Tone) {
        match self.0.last_mut() {
            _ if text.is_empty() => {}
            Some(last) if last.tone == tone => last.text.push_str(text),
            _ => self.0.push(Span { text: text.to_owned(), tone }),
        }
    }
}

/// Cluster by cluster, as it is drawn: measured whole, some pairs of letters count as one cell.
fn width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.graphemes(true).map(|it| it.width()).sum() }
}

impl<T: Into<Line>> Add<T> for Line {
    type Output = Self;
    fn add(mut self, more: T) -> Self {
        more.into().0.iter().for_each(|span| self.push(&span.text, span.tone));
        self
    }
}

impl From<&str> for Line {
    fn from(text: &str) -> Self {
        Tone::Plain.of(text)
    }
}

impl From<String> for Line {
    fn from(text: String) -> Self {
        Tone::Plain.of(text)
    }
}

impl From<&crate::model::text::Text> for Line {
    fn from(text: &crate::model::text::Text) -> Self {
        Tone::Plain.of(text.raw())
    }
}

impl<T: Into<Line>> From<Option<T>> for Line {
    fn from(line: Option<T>) -> Self {
        line.map(Into::into).unwrap_or_default()
    }
}
