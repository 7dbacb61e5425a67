//! A dialog: what is being decided, its fields, and the question.

use ratatui::layout::{Constraint, Layout, Rect};

use super::chrome::hint;
use super::{Canvas, above, cells, entry, padded};
use crate::cards::{Doc, Line, Tone};
use crate::console::dialog::form::{Entry, Field};
use crate::console::dialog::{Dialog, Phase};
use crate::console::keys::Action;
use crate::console::state::State;

const WIDEST: u16 = 110;
const LEAST_BODY: u16 = 4;

pub(super) fn draw(state: &mut State, canvas: &mut Canvas, area: Rect) {
    let area = area.centered_horizontally(Constraint::Max(WIDEST));
    let width = padded(area).width;
    let mut cache = std::mem::take(&mut state.measures.dialog);
    let (Some(dialog), Some(context)) = (state.dialog(), state.context()) else { return };
    let doc = cache.doc(dialog.body.clone(), &context, width, dialog.scroll, |doc| {
        (dialog.body)(doc, &context)
    });
    let controls = controls(state, dialog, width.into());
    let (key, now) = (state.settings.keys.label(Action::ReadOn), state.uptime());
    state.measures.dialog = cache;

    let room = area.height.saturating_sub(cells(controls.lines().len() + 2));
    let Some(dialog) = state.dialog_mut() else { return };
    if room < LEAST_BODY {
        canvas.line(padded(area), Tone::Warning.of("The window is too small to decide in."));
        return dialog.drawn(None, now);
    }
    let heights = [1, room.min(cells(doc.height())), 1, cells(controls.lines().len())];
    let area = area.centered_vertically(Constraint::Length(heights.iter().sum()));
    let [top, body, line, bottom] = Layout::vertical(heights).areas(area);
    let shown = canvas.scrolled(padded(body), &doc, &mut dialog.scroll, &key);
    dialog.drawn(Some((&doc, dialog.scroll + shown)), now);
    let names = Line::join([above(dialog.scroll), dialog.names.as_str().into()], " · ");
    canvas.rule(top, Tone::Accent.of(dialog.verb), names);
    canvas.rule(line, Line::default(), Line::default());
    canvas.lines(padded(bottom), controls.lines());
    state.measures.page = usize::from(body.height).saturating_sub(2).max(1);
}

fn controls(state: &State, dialog: &Dialog, width: usize) -> Doc {
    let mut doc = Doc::new(width);
    let labels = dialog.form.fields.iter().map(|field| field.label.len()).max().unwrap_or(0);
    for (field, focused) in dialog.form.shown() {
        let label = format!("{:labels$}  ", field.label);
        let label = if focused {
            Tone::Accent.of(format!("▸ {label}"))
        } else {
            Tone::Muted.of(format!("  {label}"))
        };
        let room = width.saturating_sub(label.width());
        doc.hanging(label, value(field, focused, room));
    }
    doc.gap();
    if let Some(why) = dialog.void.as_ref().or(dialog.complaint.as_ref()) {
        doc.hanging(Tone::Danger.of("✗ "), Tone::Danger.of(why).clipped(width * 4));
    }
    let key = |action| hint(state, action, true);
    let fields = (dialog.form.shown().count() > 1).then(|| key(Action::NextField));
    let parts = match dialog.phase {
        _ if dialog.void.is_some() => vec![key(Action::Cancel)],
        Phase::Unseen | Phase::Arming { .. } => vec![Tone::Muted.of("…")],
        Phase::Waiting { .. } => vec![Tone::Muted.of("Reading…"), key(Action::Cancel)],
        Phase::Sending => vec![Tone::Warning.of("Sending…")],
        Phase::Armed | Phase::Confirming { .. } => {
            let question = Tone::Strong.of(dialog.question());
            let editor = dialog.draft.as_ref().map(|_| key(Action::Reedit));
            vec![question, key(Action::Confirm), key(Action::Cancel), fields.or(editor).into()]
        }
    };
    doc.line(Line::join(parts, "   "));
    doc
}

fn value(field: &Field, focused: bool, room: usize) -> Line {
    let value = match &field.entry {
        Entry::Text(input) if focused => entry(input, room),
        Entry::Text(input) => Line::from(input.value()).clipped(room),
        Entry::Note(note) => note.clone(),
        Entry::Choice { options, chosen } => {
            let options =
                options.iter().enumerate().map(|(at, option)| match *chosen == Some(at) {
                    true if focused => Tone::Accent.of(format!("(•) {option}")),
                    true => Tone::Strong.of(format!("(•) {option}")),
                    false => Tone::Muted.of(format!("( ) {option}")),
                });
            let all = Line::join(options.clone(), "  ");
            // Where they do not fit on one line, only the chosen one is shown.
            match chosen
                .filter(|_| all.width() > room)
                .and_then(|at| Some((at, options.clone().nth(at)?)))
            {
                Some((at, option)) => {
                    option + Tone::Muted.of(format!("  {} of {}", at + 1, options.count()))
                }
                None => all,
            }
        }
    };
    let hint =
        if focused && matches!(field.entry, Entry::Choice { .. }) { "← →" } else { field.hint };
    let hinted = Line::join([value.clone(), Tone::Muted.of(hint)], "  ");
    if hinted.width() <= room { hinted } else { value }
}
