//! One page of a list, with a selection that follows the item and not the row.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::remote::{Remote, Round};
use crate::client::{Error, Result};
use crate::console::context::Context;
use crate::console::screens::{List, Row};
use crate::model::listing::{CallFilter, Listing, Page};

const PAGE: usize = 100;

/// What a pane asks for.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    pub listing: Listing,
    /// The column, for a list that is too long to be sorted on screen.
    pub sort: Option<usize>,
    pub scope: CallFilter,
}

impl View {
    /// Whether it may take reading the whole list.
    pub fn is_costly(&self) -> bool {
        self.sort.is_some() || self.listing.search.is_some()
    }
}

#[derive(Default)]
pub struct Pane {
    /// The report row whose calls it lists.
    pub scope: Option<(String, CallFilter)>,
    pub(super) page: Remote<View, Page<Arc<dyn Row>>>,
    /// The cursors that lead to this page, from whichever end the person came.
    cursors: Vec<String>,
    from_end: bool,
    pub filter: String,
    /// The list is longer than a page, so it is filtered and sorted as it is read.
    pub is_long: bool,
    pub all: bool,
    pub reverse: bool,
    pub sort: Option<usize>,
    rows: Vec<Arc<dyn Row>>,
    selected: Option<usize>,
    /// The selected item has left the list. It keeps its row until the selection moves, so that
    /// nothing slides under a key, and so that a decided call can be watched.
    departed: bool,
    /// Select the last row, not the first, of the page that is on its way.
    land_last: bool,
    /// Select this item, if it is on the page that is on its way.
    pub(super) seek: Option<String>,
    /// The ledger's feed, in which nothing is decided and nothing ever leaves.
    pub is_feed: bool,
    /// The selection of a feed stays on its newest record, until it is moved.
    pub is_following: bool,
    pub marks: BTreeSet<String>,
    /// The first row on screen.
    pub top: usize,
}

impl Pane {
    pub(super) fn of(list: List) -> Self {
        let is_feed = list == List::Audit;
        Self { is_feed, is_following: is_feed, ..Self::default() }
    }

    pub fn view(&self) -> View {
        let listing = Listing {
            cursor: self.cursors.last().cloned(),
            limit: Some(PAGE),
            all: self.all,
            search: Some(self.filter.clone()).filter(|it| self.is_long && !it.trim().is_empty()),
            reverse: self.reverse != self.from_end,
        };
        let scope = self.scope.as_ref().map(|it| it.1.clone()).unwrap_or_default();
        View { listing, sort: self.sort.filter(|_| self.is_long), scope }
    }

    pub fn rows(&self) -> &[Arc<dyn Row>] {
        &self.rows
    }

    pub fn position(&self) -> Option<usize> {
        self.selected
    }

    pub fn selected(&self) -> Option<&Arc<dyn Row>> {
        self.rows.get(self.selected?)
    }

    pub fn has_departed(&self) -> bool {
        self.departed
    }

    pub fn marked(&self) -> impl Iterator<Item = &Arc<dyn Row>> {
        self.rows.iter().filter(|row| self.marks.contains(&row.key()))
    }

    pub fn is_loaded(&self) -> bool {
        self.page.get(&self.view()).is_some()
    }

    pub fn error(&self) -> Option<&Error> {
        self.page.error(&self.view())
    }

    pub(super) fn is_fresh(&self, round: Round) -> bool {
        self.page.is_fresh(&self.view(), round)
    }

    /// Whether there are pages above and below this one.
    pub fn more(&self) -> (bool, bool) {
        let (back, on) = (!self.cursors.is_empty(), self.next_cursor().is_some());
        if self.from_end { (on, back) } else { (back, on) }
    }

    fn next_cursor(&self) -> Option<&String> {
        self.page.get(&self.view())?.next.as_ref()
    }

    pub(super) fn answer(&mut self, page: Result<Page<Arc<dyn Row>>>) {
        self.page.answer(page);
        let view = self.view();
        let (Some(page), listing) = (self.page.get(&view), &view.listing) else { return };
        if listing.cursor.is_none() && listing.search.is_none() {
            self.is_long = page.next.is_some();
        } else if page.items.is_empty() {
            self.cursors.pop();
        }
    }

    /// Lays the page out anew, around the item that is selected.
    pub(super) fn arrange(&mut self, context: &Context) {
        let view = self.view();
        let (Some(page), listing) = (self.page.get(&view), &view.listing) else { return };
        let mut rows = page.items.clone();
        if self.from_end {
            rows.reverse();
        }
        if listing.search.is_none() && !self.filter.trim().is_empty() {
            rows = matching(rows, &self.filter, context);
        }
        if let Some(column) = self.sort.filter(|_| !self.is_long) {
            rows.sort_by_cached_key(|row| row.rank(column, context));
            if self.reverse {
                rows.reverse();
            }
        }
        self.marks.retain(|key| rows.iter().any(|row| row.key() == *key));
        self.departed = false;
        self.selected = match self.selected().cloned().filter(|_| !self.is_following) {
            None => {
                let sought = self.seek.take();
                let edge = rows.len().checked_sub(1).map(|it| if self.land_last { it } else { 0 });
                rows.iter().position(|row| Some(row.key()) == sought).or(edge)
            }
            Some(item) => rows.iter().position(|row| row.key() == item.key()).or_else(|| {
                let at = self.selected.unwrap_or(0).min(rows.len());
                rows.insert(at, item);
                self.departed = true;
                Some(at)
            }),
        };
        self.rows = rows;
    }

    pub(super) fn step(&mut self, down: bool) {
        self.is_following = false;
        let Some(at) = self.selected else { return };
        let (above, below) = self.more();
        let at_edge = if down { at + 1 == self.rows.len() } else { at == 0 };
        if at_edge && if down { below } else { above } {
            match self.next_cursor().cloned().filter(|_| down != self.from_end) {
                Some(next) => self.cursors.push(next),
                None => drop(self.cursors.pop()),
            }
            return self.await_page(!down);
        }
        self.select(if down { at + 1 } else { at.saturating_sub(1) });
    }

    pub(super) fn jump(&mut self, to_end: bool) {
        let (above, below) = self.more();
        if if to_end { below } else { above } {
            (self.cursors, self.from_end) = (Vec::new(), to_end);
            self.await_page(to_end);
        } else {
            self.select(if to_end { usize::MAX } else { 0 });
        }
        self.is_following = self.is_feed && !to_end;
    }

    pub(super) fn select(&mut self, mut at: usize) {
        if let Some(old) = self.selected.filter(|_| std::mem::take(&mut self.departed)) {
            self.rows.remove(old);
            at -= usize::from(at > old);
        }
        self.selected = self.rows.len().checked_sub(1).map(|last| at.min(last));
        (self.land_last, self.is_following) = (false, false);
    }

    /// Goes back to the top, after a change to what is listed or to its order.
    pub(super) fn restart(&mut self) {
        (self.cursors, self.from_end) = (Vec::new(), false);
        self.await_page(false);
        self.is_following = self.is_feed;
    }

    pub(super) fn toggle_mark(&mut self) {
        if let Some(key) = self.selected().filter(|_| !self.departed).map(|row| row.key())
            && !self.marks.remove(&key)
        {
            self.marks.insert(key);
        }
    }

    /// Marks every row, or none if all are marked.
    pub(super) fn toggle_all_marks(&mut self) {
        let gone = self.selected().filter(|_| self.departed).map(|row| row.key());
        let keys = self.rows.iter().map(|row| row.key()).filter(|key| Some(key) != gone.as_ref());
        let all: BTreeSet<_> = keys.collect();
        self.marks = if self.marks == all { BTreeSet::new() } else { all };
    }

    fn await_page(&mut self, land_last: bool) {
        (self.selected, self.departed, self.land_last) = (None, false, land_last);
        self.rows.clear();
    }
}

/// The rows that hold every word as typed or, if none does, those that resemble the words.
fn matching(rows: Vec<Arc<dyn Row>>, filter: &str, context: &Context) -> Vec<Arc<dyn Row>> {
    let exact: Vec<_> =
        rows.iter().filter(|row| is_exact(&***row, filter, context)).cloned().collect();
    if !exact.is_empty() {
        return exact;
    }
    rows.into_iter().filter(|row| resembles(&**row, filter, context)).collect()
}

fn texts(row: &dyn Row, context: &Context) -> Vec<String> {
    row.cells(context).iter().map(|cell| cell.text().to_lowercase()).collect()
}

pub fn is_exact(row: &dyn Row, filter: &str, context: &Context) -> bool {
    let text = texts(row, context).join(" ") + " " + &row.key().to_lowercase();
    filter.to_lowercase().split_whitespace().all(|word| text.contains(word))
}

/// Each word must be a fuzzy match for one cell: scattered over a whole row or a random id, a few
/// letters would match anything.
pub fn resembles(row: &dyn Row, filter: &str, context: &Context) -> bool {
    let cells = texts(row, context);
    filter
        .to_lowercase()
        .split_whitespace()
        .all(|word| cells.iter().any(|cell| has_in_order(cell, word)))
}

fn has_in_order(text: &str, letters: &str) -> bool {
    let mut rest = text.chars();
    letters.chars().all(|letter| rest.any(|it| it == letter))
}
