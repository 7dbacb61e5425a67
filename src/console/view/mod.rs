//! Draws the state into a buffer, and notes what the person could see.

mod card;
mod chrome;
mod dialog;
mod help;
mod list;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};

use super::screens::List;
use super::state::{Overlay, State};
use super::theme::Theme;
use crate::cards::{Doc, Line, Tone};

const SMALLEST: (u16, u16) = (48, 14);
const SIDE_BY_SIDE_FROM: u16 = 150;

pub fn draw(state: &mut State, buffer: &mut Buffer) {
    let area = buffer.area;
    let mut canvas = Canvas { buffer, theme: state.settings.theme.clone() };
    canvas.fill(area, Tone::Plain);
    state.measures.spots.clear();
    if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
        let mut doc = Doc::new(area.width.into());
        doc.line(format!("The window is too small: Sayso needs {}×{}.", SMALLEST.0, SMALLEST.1));
        canvas.lines(area, doc.lines());
        let now = state.uptime();
        return state.dialog_mut().into_iter().for_each(|dialog| dialog.drawn(None, now));
    }
    let status = chrome::status(state, usize::from(area.width) - 2);
    let alarm = chrome::alarm(state, usize::from(area.width) - 2);
    let [header, banner, tabs, body, notice, footer] = Layout::vertical([
        Constraint::Length(1),
        Constraint::Length(cells(alarm.len())),
        Constraint::Length(u16::from(state.dialog().is_none())),
        Constraint::Fill(1),
        Constraint::Length(cells(status.len())),
        Constraint::Length(u16::from(state.dialog().is_none())),
    ])
    .areas(area);
    match &state.overlay {
        Some(Overlay::Dialog(_)) => dialog::draw(state, &mut canvas, body),
        Some(Overlay::Help { .. }) => help::draw(state, &mut canvas, body),
        _ if !state.session.trail.is_empty() => card::draw(state, &mut canvas, body),
        _ => list_and_card(state, &mut canvas, body),
    }
    chrome::header(state, &mut canvas, padded(header));
    canvas.fill(banner, Tone::Alarm);
    canvas.lines(padded(banner), &alarm);
    chrome::tabs(state, &mut canvas, tabs);
    canvas.lines(padded(notice), &status);
    chrome::footer(state, &mut canvas, padded(footer));
}

fn list_and_card(state: &mut State, canvas: &mut Canvas, area: Rect) {
    let rows = state.pane().map_or(0, |pane| pane.rows().len());
    if rows == 0 {
        return list::draw(state, canvas, area);
    }
    let (list, card) = if area.width >= SIDE_BY_SIDE_FROM {
        let twentieths = if state.list == List::Audit { 11 } else { 9 };
        let left = Constraint::Length((area.width / 20 * twentieths).clamp(72, 110));
        let [list, line, card] =
            Layout::horizontal([left, Constraint::Length(1), Constraint::Fill(1)]).areas(area);
        for row in line.rows() {
            canvas.line(row, Tone::Border.of(if row.y == line.y { "┬" } else { "│" }));
        }
        (list, card)
    } else {
        let share =
            if state.list.follows_traffic() { area.height / 2 } else { area.height * 3 / 10 };
        let share = if state.list == List::Report { area.height * 9 / 20 } else { share };
        let banners = cells(list::banners(state, area.width).len());
        let top = Constraint::Length(cells(rows + 2).min(share.max(4)) + banners);
        Layout::vertical([top, Constraint::Fill(1)]).areas(area).into()
    };
    list::draw(state, canvas, list);
    card::draw(state, canvas, card);
}

fn cells(count: usize) -> u16 {
    count.try_into().unwrap_or(u16::MAX)
}

fn padded(area: Rect) -> Rect {
    area.inner(Margin::new(1, 0))
}

/// The first row of an area, and the rest.
fn behead(area: Rect) -> (Rect, Rect) {
    Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(area).into()
}

struct Canvas<'a> {
    buffer: &'a mut Buffer,
    theme: Theme,
}

impl Canvas<'_> {
    fn fill(&mut self, area: Rect, tone: Tone) {
        self.buffer.set_style(area, self.theme.style(tone));
    }

    fn line(&mut self, area: Rect, line: Line) {
        if area.is_empty() {
            return;
        }
        let mut x = area.x;
        for span in line.clipped(area.width.into()).spans() {
            // Plain text takes on whatever lies under it, such as the selection.
            let style = Some(span.tone).filter(|it| *it != Tone::Plain);
            let style = style.map(|tone| self.theme.style(tone)).unwrap_or_default();
            let room = usize::from(area.right() - x);
            x = self.buffer.set_stringn(x, area.y, &span.text, room, style).0;
        }
    }

    fn lines(&mut self, area: Rect, lines: &[Line]) {
        area.rows().zip(lines).for_each(|(row, line)| self.line(row, line.clone()));
    }

    /// One text at each end of a row. The left one gives way.
    fn ends(&mut self, area: Rect, left: Line, right: Line) {
        let room = usize::from(area.width).saturating_sub(right.width() + 1);
        self.line(area, left.fitted(room) + " " + right);
    }

    /// A horizontal line with a title at each end.
    fn rule(&mut self, area: Rect, left: Line, right: Line) {
        let spaced = |it: Line| if it.is_empty() { it } else { Line::blank(1) + it + " " };
        let width = usize::from(area.width).saturating_sub(2);
        let right = spaced(right.clipped(width * 2 / 3));
        let left = spaced(left.clipped(width.saturating_sub(right.width() + 3)));
        let between = "─".repeat(width.saturating_sub(left.width() + right.width()));
        let end = || Tone::Border.of("─");
        self.line(area, end() + left + Tone::Border.of(between) + right + end());
    }

    /// Draws a text from `scroll`, with a last line that says how much is below. Gives the number
    /// of lines that fit.
    fn scrolled(&mut self, area: Rect, doc: &Doc, scroll: &mut usize, key: &str) -> usize {
        let height = usize::from(area.height);
        *scroll = doc.height().saturating_sub(height).min(*scroll);
        let (lines, rest) = (doc.lines_from(*scroll), doc.height() - *scroll);
        if rest <= height {
            self.lines(area, lines);
            return rest;
        }
        let fit = height.saturating_sub(1);
        self.lines(area, lines.get(..fit).unwrap_or(lines));
        let more = Tone::Warning.of(format!("↓ {} more lines", rest - fit));
        let last = area.rows().next_back().unwrap_or_default();
        self.line(last, more + Tone::Muted.of(format!("  {key} scrolls")));
        fit
    }
}

/// "↑ 12", where a text has been scrolled.
fn above(scroll: usize) -> Line {
    (scroll > 0).then(|| Tone::Warning.of(format!("↑ {scroll}"))).into()
}

/// A text field with its cursor, scrolled to keep the cursor in view.
fn entry(input: &tui_input::Input, room: usize) -> Line {
    let mut chars = input.value().chars();
    let before: Vec<char> = chars.by_ref().take(input.cursor()).collect();
    let cursor = Tone::Cursor.of(chars.next().map_or(" ".into(), String::from));
    let tail = |from: usize| Line::from(before[from..].iter().collect::<String>());
    let fits = |from: &usize| tail(*from).width() + 3 <= room;
    let from = (before.len().saturating_sub(room)..before.len()).find(fits).unwrap_or(before.len());
    let cut = Line::from((from > 0).then(|| Tone::Muted.of("…")));
    (cut + tail(from) + cursor + chars.as_str()).clipped(room)
}
