//! A page of a list, as a table.

use ratatui::layout::{Margin, Rect};

use super::padded;
use super::{Canvas, behead, cells};
use crate::cards::text::sentence;
use crate::cards::{Doc, Line, Tone};
use crate::console::context::Context;
use crate::console::keys::Action;
use crate::console::state::pane::Pane;
use crate::console::state::{Spot, State};
use crate::model::text::Text;
use ratatui::layout::{Constraint, Layout};
use std::collections::BTreeSet;

const GAP: usize = 2;
const LEAD: usize = 3;

pub(super) fn draw(state: &mut State, canvas: &mut Canvas, area: Rect) {
    let (top, rest) = behead(area);
    let notes = banners(state, area.width);
    let [above, table] =
        Layout::vertical([Constraint::Length(cells(notes.len())), Constraint::Fill(1)]).areas(rest);
    canvas.lines(padded(above), &notes);
    let (heads, body) = behead(table);
    let names = names(state, top);
    let (pane, height) = (state.pane_mut(), usize::from(body.height).max(1));
    let at = pane.position().unwrap_or(0);
    let lowest = pane.rows().len().saturating_sub(height);
    pane.top = pane.top.min(lowest).clamp((at + 1).saturating_sub(height), at);
    let Some(pane) = state.pane() else { return };
    canvas.rule(top, names, summary(pane));
    let Some(context) = state.context().filter(|_| !pane.rows().is_empty()) else {
        return nothing(state, pane, canvas, rest.inner(Margin::new(3, 1)));
    };

    let mut table: Vec<_> = pane.rows().iter().map(|row| row.cells(&context)).collect();
    if pane.has_departed() && !state.list.follows_traffic() {
        table[at].iter_mut().for_each(|cell| *cell = std::mem::take(cell).toned(Tone::Muted));
        table[at][0] = fate(state, &context);
        // Its last cell is a time that no longer runs.
        table[at].pop();
    }
    let titles = state.list.about().columns.iter().enumerate().map(|(column, title)| {
        let arrow = if pane.reverse { "↓" } else { "↑" };
        Tone::Muted.of(title) + (pane.sort == Some(column)).then(|| Tone::Accent.of(arrow))
    });
    let titles: Vec<_> = titles.collect();
    let widths = widths(&titles, &table, usize::from(area.width).saturating_sub(LEAD + 1));
    canvas.line(heads, Line::blank(LEAD) + laid_out(titles, &widths));
    let about = |index: usize| pane.rows()[index].clone().target().id();
    let mut spots = Vec::new();
    for (row, (index, cells)) in body.rows().zip(table.into_iter().enumerate().skip(pane.top)) {
        let key = pane.rows()[index].key();
        let cursor = Tone::Accent.of(if index == at { "▸" } else { " " });
        let is_kin = pane.is_feed && index != at && about(index) == about(at);
        let mark = match pane.marks.contains(&key) {
            true => Tone::Warning.of("* "),
            false => Tone::Accent.of(if is_kin { "│ " } else { "  " }),
        };
        let mut line = cursor + mark + laid_out(cells, &widths);
        if index == at {
            canvas.fill(row, Tone::Selected);
            // Reversed, each colour would become a block of background.
            if canvas.theme.style(Tone::Selected).bg.is_none() {
                line = line.toned(Tone::Selected);
            }
        }
        canvas.line(row, line);
        spots.push((row, Spot::Row(key)));
    }
    state.measures.spots.extend(spots);
}

/// What the rows share, each thing once.
pub(super) fn banners(state: &State, width: u16) -> Vec<Line> {
    const MOST_LINES: usize = 3;
    let rows = state.pane().map_or(&[][..], Pane::rows);
    let notes: BTreeSet<_> = rows.iter().filter_map(|row| row.banner()).collect();
    let lines = |note: Text| {
        Tone::Danger.of(format!("! {}", note.raw())).wrapped(usize::from(width).saturating_sub(2))
    };
    notes.into_iter().flat_map(lines).take(MOST_LINES).collect()
}

/// What became of the selected item, which is no longer in the list.
fn fate(state: &State, context: &Context) -> Line {
    match state.target().zip(state.card()) {
        Some((crate::console::screens::Target::Remote(_), card)) => card.status(context),
        _ => Tone::Muted.of("gone"),
    }
}

/// The lists of this screen.
fn names(state: &mut State, rule: Rect) -> Line {
    let mut names = Line::default();
    for list in state.list.screen().lists() {
        let title = list.about().title;
        let gap = if names.is_empty() { "" } else { "  " };
        let x = rule.x + cells(names.width() + gap.len() + 2);
        let spot = Rect { x, width: cells(title.len() + 2), ..rule };
        state.measures.spots.push((spot, Spot::Tab(*list)));
        let active = *list == state.list;
        names = names
            + gap
            + if active { Tone::Accent.of(format!("[{title}]")) } else { Tone::Muted.of(title) };
    }
    names
}

fn summary(pane: &Pane) -> Line {
    let (above, below) = pane.more();
    let position = pane.position().map(|at| {
        let (before, after) = (if above { "…" } else { "" }, if below { "+" } else { "" });
        Tone::Muted.of(format!("{before}{}/{}{after}", at + 1, pane.rows().len()))
    });
    let parts = [
        pane.scope.as_ref().map(|(name, _)| Tone::Accent.of(name)),
        (!pane.filter.is_empty()).then(|| Tone::Accent.of(format!("/{}", pane.filter))),
        (!pane.marks.is_empty()).then(|| Tone::Warning.of(format!("{} marked", pane.marks.len()))),
        pane.is_following.then(|| Tone::Good.of("following")),
        pane.all.then(|| "all".into()),
        pane.reverse.then(|| "reversed".into()),
        position,
    ];
    Line::join(parts.into_iter().flatten(), " · ")
}

fn nothing(state: &State, pane: &Pane, canvas: &mut Canvas, area: Rect) {
    let mut doc = Doc::new(usize::from(area.width).min(72));
    let keys = &state.settings.keys;
    if let Some(error) = pane.error() {
        doc.line(Tone::Danger.of(sentence(error)));
    } else if state.overview().is_none() && state.staleness().is_some_and(|it| it != "connecting") {
        doc.line(Tone::Strong.of("The registry does not answer."));
        doc.gap();
        doc.line("If it is yours, start it with `sayso serve`. The console connects by itself.");
    } else if !pane.is_loaded() || state.overview().is_none() {
        doc.line(Tone::Muted.of("Reading…"));
    } else if !pane.filter.is_empty() {
        doc.line(format!(
            "Nothing matches. Press {} to clear the filter.",
            keys.label(Action::Back)
        ));
    } else {
        let (headline, advice) = state.list.about().empty;
        doc.line(Tone::Strong.of(headline));
        doc.gap();
        // Actions are named in braces, since their keys can be rebound.
        let parts = advice.split(['{', '}']).enumerate().map(|(at, part)| {
            match Action::named(part).filter(|_| at % 2 == 1) {
                Some(action) => Tone::Accent.of(keys.label(action)),
                None => part.into(),
            }
        });
        doc.line(Line::join(parts, ""));
    }
    canvas.lines(area, doc.lines());
}

/// Each column as wide as its widest cell, and then the widest trimmed until all fit. A column
/// with nothing in it takes no room.
fn widths(titles: &[Line], table: &[Vec<Line>], room: usize) -> Vec<usize> {
    let widest = |(column, title): (usize, &Line)| {
        let cells = table.iter().filter_map(|row| row.get(column)).map(Line::width);
        cells.max().filter(|width| *width > 0).map_or(0, |width| width.max(title.width()).min(room))
    };
    let mut widths: Vec<_> = titles.iter().enumerate().map(widest).collect();
    let gaps = GAP * widths.iter().filter(|width| **width > 0).count().saturating_sub(1);
    for _ in room..widths.iter().sum::<usize>() + gaps {
        if let Some(width) = widths.iter_mut().max() {
            *width = width.saturating_sub(1);
        }
    }
    widths
}

fn laid_out(cells: Vec<Line>, widths: &[usize]) -> Line {
    Line::join(cells.into_iter().zip(widths).map(|(cell, width)| cell.fitted(*width)), "  ")
}
