//! What the last frame measured and laid out, which keys and the mouse go by.

use std::sync::Arc;

use ratatui::layout::Rect;

use crate::cards::Doc;
use crate::cards::reader::Preferences;
use crate::console::context::Context;
use crate::console::screens::List;
use crate::model::time::Timestamp;

/// What the last frame measured.
#[derive(Default)]
pub struct Measures {
    /// How far a page key scrolls.
    pub page: usize,
    pub spots: Vec<(Rect, Spot)>,
    pub card: LayoutCache,
    pub dialog: LayoutCache,
}

impl Measures {
    /// Where the card's next or previous section begins.
    pub fn landmark(&self, line: usize, below: bool) -> usize {
        self.card.doc.landmark(line, below)
    }
}

/// Something that the mouse can point at.
#[derive(Clone, Debug)]
pub enum Spot {
    Tab(List),
    Row(String),
}

/// A longer text is laid out for its clocks less often than each second, so that it idles cheaply.
const LINES_A_SECOND: usize = 2000;

/// A text as it was last laid out, so that scrolling a huge one costs no more than a small one.
#[derive(Default)]
pub struct LayoutCache {
    /// Holding the source keeps its address from being used for another.
    key: Option<(Arc<dyn Send + Sync>, Timestamp, Preferences)>,
    pub doc: Arc<Doc>,
}

impl LayoutCache {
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
            Arc::ptr_eq(held, &source) && *display == context.preferences && lag <= may_lag * 1000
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
            *self = Self { key: Some((source, context.now, context.preferences)), doc: doc.into() };
        }
        self.doc.clone()
    }
}
