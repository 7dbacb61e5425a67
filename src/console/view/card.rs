//! The card of the selected item.

use ratatui::layout::Rect;

use super::{Canvas, above, behead, padded};
use crate::cards::text::sentence;
use crate::cards::{Doc, Line, Tone};
use crate::console::keys::Action;
use crate::console::state::State;

pub(super) fn draw(state: &mut State, canvas: &mut Canvas, area: Rect) {
    let (top, body) = behead(area);
    let body = padded(body);
    let mut cache = std::mem::take(&mut state.measures.card);
    let (Some(card), Some(context)) = (state.card(), state.context()) else {
        let id = state.target().map(|target| Tone::Muted.of(target.id()));
        canvas.rule(top, id.into(), Line::default());
        let mut doc = Doc::new(body.width.into());
        doc.line(match state.card_error() {
            Some(error) => Tone::Danger.of(sentence(error)),
            None => Tone::Muted.of("Reading…"),
        });
        return canvas.lines(body, doc.lines());
    };
    let doc = cache.doc(card.clone(), &context, body.width, state.scroll, |doc| {
        if context.preferences.raw {
            format!("{:#}", card.json()).lines().for_each(|line| {
                let text = line.trim_start_matches(' ');
                doc.barred_text(
                    Line::blank(line.len() - text.len()),
                    text,
                    Tone::Plain,
                    Line::default(),
                );
            });
        } else {
            card.write(doc, &context);
        }
    });
    let is_stale = state.staleness().is_some() || state.card_error().is_some();
    let status = if is_stale { Tone::Alarm.of(" STALE ") } else { card.status(&context) };
    let trail = &state.session.trail;
    let from = trail.iter().take(trail.len().saturating_sub(1)).next_back();
    let path = [from.map(|it| Tone::Muted.of(it.id())).into(), Tone::Strong.of(card.id())];
    let key = state.settings.keys.label(Action::PageDown);
    canvas.scrolled(body, &doc, &mut state.scroll, &key);
    canvas.rule(top, Line::join(path, " › "), Line::join([above(state.scroll), status], " · "));
    state.measures.page = usize::from(body.height).saturating_sub(2).max(1);
    state.measures.card = cache;
}
