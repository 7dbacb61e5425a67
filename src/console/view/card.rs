//! The card of the selected item.

use std::sync::Arc;

use ratatui::layout::Rect;

use super::{Canvas, above, behead, padded};
use crate::console::keys::Action;
use crate::console::screens::Context;
use crate::console::state::{Display, State};
use crate::console::text::{Doc, Line, sentence};
use crate::console::theme::Tone;
use crate::model::time::Timestamp;

/// A longer text is laid out for its clocks less often than each second, so that it idles cheaply.
const LINES_A_SECOND: usize = 2000;

/// A text as it was last laid out, so that scrolling a huge one costs no more than a small one.
#[derive(Default)]
pub(super) struct Cache {
    /// Holding the source keeps its address from being used for another.
    key: Option<(Arc<dyn Send + Sync>, Timestamp, Display)>,
    pub doc: Arc<Doc>,
}

impl Cache {
    pub fn doc(
        &mut self,
        source: Arc<dyn Send + Sync>,
        context: &Context,
        width: u16,
        scroll: usize,
        write: impl Fn(&mut Doc),
    ) -> Arc<Doc> {
        let is_current = self.key.as_ref().is_some_and(|(held, now, display)| {
            let may_lag = u64::try_from(self.doc.height() / LINES_A_SECOND).unwrap_or(0);
            let lag = context.now.millis().abs_diff(now.millis());
            Arc::ptr_eq(held, &source) && *display == context.display && lag <= may_lag * 1000
        });
        if !is_current || self.doc.width() != usize::from(width) || !self.doc.is_around(scroll) {
            let written = |line| {
                let mut doc = Doc::around(width.into(), line);
                write(&mut doc);
                doc
            };
            let mut doc = written(scroll.min(self.doc.height()));
            if !doc.is_around(scroll) {
                doc = written(scroll.min(doc.height()));
            }
            *self = Self { key: Some((source, context.now, context.display)), doc: doc.into() };
        }
        self.doc.clone()
    }
}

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
        if context.display.raw {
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
