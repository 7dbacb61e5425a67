//! A card's text, wrapped to a width as it is written. Nothing is ever cut off.
//!
//! A request of a few megabytes can come to millions of lines, so only those near the screen are
//! kept. The rest are counted, and the text is written again when it is scrolled that far.

use std::ops::Range;

use super::Line;
use crate::cards::Tone;
use crate::model::digest::Digest;

const LABEL_WIDTH: usize = 12;
const GUTTER: &str = " │ ";
/// How many lines are kept on each side of the one that is looked at.
const NEARBY: usize = 5000;
/// Longer text is laid out in pieces of this many bytes, each from a new line.
pub(super) const PIECE: usize = 64 * 1024;

const COLUMNS_FROM: usize = 72;
/// The width of print that goes to a pipe or a file, where nothing is wrapped.
const UNBOUNDED: usize = usize::MAX / 4;

/// Where a text ends up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Medium {
    #[default]
    Screen,
    /// A command's output. It has no colour, and things are copied from it.
    Print,
}

#[derive(Clone, Debug, Default)]
pub struct Doc {
    medium: Medium,
    width: usize,
    /// Those of `kept` that have been written.
    lines: Vec<Line>,
    kept: Range<usize>,
    height: usize,
    ends_in_text: bool,
    essential: usize,
    /// The lines at which sections and changes begin.
    landmarks: Vec<usize>,
}

impl Doc {
    pub fn new(width: usize) -> Self {
        Self::around(width, 0)
    }

    /// A text that is to be shown from this line.
    pub fn around(width: usize, line: usize) -> Self {
        Self {
            width,
            kept: line.saturating_sub(NEARBY)..line.saturating_add(NEARBY),
            ..Self::default()
        }
    }

    /// A text that is to be printed whole.
    pub fn for_print(width: Option<usize>) -> Self {
        let width = width.unwrap_or(UNBOUNDED);
        Self { medium: Medium::Print, width, kept: 0..usize::MAX, ..Self::default() }
    }

    pub fn medium(&self) -> Medium {
        self.medium
    }

    pub fn fits_columns(&self) -> bool {
        (COLUMNS_FROM..UNBOUNDED).contains(&self.width)
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// How many lines it has in all.
    pub fn height(&self) -> usize {
        self.height
    }

    /// The lines that are kept.
    pub fn lines(&self) -> &[Line] {
        &self.lines
    }

    pub fn lines_from(&self, line: usize) -> &[Line] {
        line.checked_sub(self.kept.start).and_then(|at| self.lines.get(at..)).unwrap_or_default()
    }

    /// Whether it can fill any screen that is scrolled to this line.
    pub fn is_around(&self, line: usize) -> bool {
        let (line, screen) = (line.min(self.height), NEARBY / 5);
        self.kept.start <= line.saturating_sub(screen)
            && (line + screen).min(self.height) <= self.kept.end
    }

    fn push(&mut self, line: Line) {
        self.ends_in_text = !line.is_empty();
        if self.kept.contains(&self.height) {
            self.lines.push(line);
        }
        self.height += 1;
    }

    /// How many lines must have been on screen before a person may sign.
    pub fn essential(&self) -> usize {
        self.essential
    }

    /// Makes all that is written so far essential.
    pub fn must_be_read(&mut self) {
        self.essential = self.height;
    }

    pub fn line(&mut self, line: impl Into<Line>) {
        line.into().wrapped(self.width).into_iter().for_each(|line| self.push(line));
    }

    pub fn gap(&mut self) {
        if self.ends_in_text {
            self.push(Line::default());
        }
    }

    /// Begins a part that a key can jump to.
    pub fn section(&mut self) {
        self.gap();
        self.landmarks.push(self.height);
    }

    /// The start of the next section below `line`, or of the last one above it.
    pub fn landmark(&self, line: usize, below: bool) -> usize {
        let mut all = self.landmarks.iter().copied();
        if below {
            all.find(|it| *it > line).unwrap_or(line)
        } else {
            all.rfind(|it| *it < line).unwrap_or(0)
        }
    }

    pub fn heading(&mut self, title: &str, note: impl Into<Line>) {
        self.section();
        self.line(Line::join([Tone::Heading.of(title), note.into().toned(Tone::Muted)], "  "));
    }

    /// A labelled value. An empty one is left out.
    pub fn field(&mut self, label: &str, value: impl Into<Line>) {
        let value = value.into();
        if !value.is_empty() {
            self.hanging(lead(label), value);
        }
    }

    /// A field of Sayso's own that is there to be copied, and so stays on one line.
    pub fn unbroken_field(&mut self, label: &str, value: impl Into<Line>) {
        self.push(lead(label) + value);
    }

    /// Print has the whole of it, which is what `--digest` takes.
    pub fn digest(&mut self, digest: Digest) {
        match self.medium {
            Medium::Screen => self.field("Digest", digest.short()),
            Medium::Print => self.unbroken_field("Digest", digest.to_string()),
        }
    }

    /// `text` wraps under itself, so that no part of it can pass for a line of ours.
    pub fn hanging(&mut self, lead: Line, text: impl Into<Line>) {
        let indent = Line::blank(lead.width());
        self.prefixed(lead, &indent, text.into());
    }

    /// Like `hanging`, with the lead repeated on every line.
    pub fn barred(&mut self, lead: Line, text: impl Into<Line>) {
        self.prefixed(lead.clone(), &lead, text.into());
    }

    /// Outside text of several lines, behind a bar.
    pub fn quote(&mut self, text: &str, tone: Tone) {
        for line in text.trim_end_matches('\n').split('\n') {
            self.barred_text(Tone::Border.of("│ "), line, tone, Line::default());
        }
    }

    /// Like `barred`, for one line of outside text of any length, with `end` after it.
    pub fn barred_text(&mut self, lead: Line, mut text: &str, tone: Tone, end: Line) {
        while text.len() > PIECE {
            let (piece, rest) = text.split_at(text.floor_char_boundary(PIECE));
            self.barred(lead.clone(), tone.of(piece));
            text = rest;
        }
        self.barred(lead, tone.of(text) + end);
    }

    /// Two texts side by side.
    pub fn columns(&mut self, left: impl FnOnce(&mut Self), right: impl FnOnce(&mut Self)) {
        let half = self.width.saturating_sub(GUTTER.chars().count()) / 2;
        let kept =
            self.kept.start.saturating_sub(self.height)..self.kept.end.saturating_sub(self.height);
        let mut one =
            Self { medium: self.medium, width: half, kept: kept.clone(), ..Self::default() };
        let mut other = one.clone();
        left(&mut one);
        right(&mut other);
        let height = one.height.max(other.height);
        let (mut one, mut other) = (one.lines.into_iter(), other.lines.into_iter());
        for row in 0..height {
            let (left, right) =
                if kept.contains(&row) { (one.next(), other.next()) } else { (None, None) };
            self.push(left.unwrap_or_default().fitted(half) + Tone::Border.of(GUTTER) + right);
        }
    }

    fn prefixed(&mut self, first: Line, rest: &Line, text: Line) {
        if first.width() > self.width * 2 / 3 {
            self.line(first);
            let lines = text.wrapped(self.width.saturating_sub(4));
            return lines.into_iter().for_each(|line| self.push(Line::blank(4) + line));
        }
        let mut first = Some(first);
        for line in text.wrapped(self.width - rest.width()) {
            self.push(first.take().unwrap_or_else(|| rest.clone()) + line);
        }
    }
}

fn lead(label: &str) -> Line {
    Tone::Muted.of(format!("{label:<0$} ", LABEL_WIDTH - 1))
}
