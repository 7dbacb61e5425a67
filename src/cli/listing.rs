//! What the `list` commands share: their flags, pagination and printing.

use std::num::NonZeroUsize;

use serde::Serialize;

use super::context::{Context, note};
use super::exit::CommandResult;
use super::layout::Table;
use crate::client;
use crate::model::listing::{Listing, Page};

/// How much of a history a table shows unless told.
const SCREENFUL: Option<NonZeroUsize> = NonZeroUsize::new(50);
const PAGE: usize = 1000;

#[derive(clap::Args, Default)]
pub struct ListFlags {
    /// Also list items that are decided, expired or no longer active
    #[arg(long)]
    all: bool,
    /// Only items that contain all of these words
    #[arg(long, value_name = "WORDS")]
    search: Option<String>,
    /// List at most this many items
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
}

impl ListFlags {
    /// For a list that only ever grows. A table stops after a screenful; JSON and CSV never stop unasked.
    pub fn history(self, context: &Context, is_csv: bool) -> Self {
        let screenful = SCREENFUL.filter(|_| !self.all && !context.json && !is_csv);
        Self { all: true, limit: self.limit.or(screenful), ..self }
    }

    pub async fn fetch<T>(
        self,
        page: impl AsyncFn(&Listing) -> client::Result<Page<T>>,
    ) -> client::Result<Vec<T>> {
        let wanted = self.limit.map_or(usize::MAX, NonZeroUsize::get);
        let mut listing = Listing { all: self.all, search: self.search, ..Listing::default() };
        let mut items = Vec::new();
        loop {
            listing.limit = Some(PAGE.min(wanted - items.len()));
            let Page { items: more, next } = page(&listing).await?;
            items.extend(more);
            let full = items.len() >= wanted;
            if items.len() > wanted || full && next.is_some() {
                note(format!("There are more than these {wanted}: raise --limit to see them."));
            }
            if full || next.is_none() {
                items.truncate(wanted);
                return Ok(items);
            }
            listing.cursor = next;
        }
    }
}

impl Context {
    /// Prints an array under `--json`, and otherwise a table or what to do about an empty one.
    pub fn table<T: Serialize, const N: usize>(
        &self,
        items: &[T],
        if_empty: &str,
        headings: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> CommandResult {
        if items.is_empty() {
            return self.answer(&items, if_empty);
        }
        self.answer(&items, Table::new(headings, items.iter().map(row)))
    }
}
