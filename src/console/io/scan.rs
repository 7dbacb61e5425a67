//! Filtering and sorting a list of any length. It is read page by page, and only what can still
//! come on screen is kept.

use std::sync::Arc;

use super::reads::page;
use crate::client::{Client, Result};
use crate::console::screens::{List, Row};
use crate::console::state::Viewer;
use crate::console::state::pane::{View, is_exact, resembles};
use crate::model::listing::{Listing, Page};

/// Marks the cursor of a list in which nothing held the words as typed.
const FUZZY: &str = "~";

type Rows = Page<Arc<dyn Row>>;

pub async fn scan(client: &Client, list: List, view: &View, viewer: &Viewer) -> Result<Rows> {
    let scan = Scan { client, list, view, viewer };
    let listing = &view.listing;
    let Some(column) = view.sort else {
        let after = listing.cursor.as_deref().map(|it| it.strip_prefix(FUZZY));
        return match after {
            Some(Some(after)) => scan.fuzzy(Some(after.to_owned())).await,
            _ => match scan.page(listing).await? {
                exact if exact.items.is_empty() && after.is_none() && listing.search.is_some() => {
                    scan.fuzzy(None).await
                }
                exact => Ok(exact),
            },
        };
    };
    match scan.sorted(column, listing.search.clone()).await? {
        exact if exact.items.is_empty() && listing.search.is_some() => {
            scan.sorted(column, None).await
        }
        exact => Ok(exact),
    }
}

struct Scan<'a> {
    client: &'a Client,
    list: List,
    view: &'a View,
    viewer: &'a Viewer,
}

impl Scan<'_> {
    async fn page(&self, listing: &Listing) -> Result<Rows> {
        page(self.client, self.list, listing, &self.view.scope).await
    }

    /// The rows that are like the words, if `listing` does not search for them itself.
    async fn alike(&self, listing: &Listing) -> Result<Rows> {
        let mut page = self.page(listing).await?;
        if let (Some(words), None) = (&self.view.listing.search, &listing.search) {
            let context = self.viewer.context();
            page.items.retain(|row| {
                is_exact(&**row, words, &context) || resembles(&**row, words, &context)
            });
        }
        Ok(page)
    }

    async fn fuzzy(&self, cursor: Option<String>) -> Result<Rows> {
        let Listing { all, reverse, .. } = self.view.listing;
        let (mut listing, mut items) =
            (Listing { cursor, all, reverse, ..Listing::largest() }, vec![]);
        loop {
            let page = self.alike(&listing).await?;
            items.extend(page.items);
            listing.cursor = page.next;
            if listing.cursor.is_none() || items.len() >= self.view.listing.size() {
                return Ok(Page { items, next: listing.cursor.map(|it| format!("{FUZZY}{it}")) });
            }
        }
    }

    /// Its cursor is the number of rows before the page.
    async fn sorted(&self, column: usize, search: Option<String>) -> Result<Rows> {
        let wanted = &self.view.listing;
        let skipped: usize = wanted.cursor.as_deref().and_then(|it| it.parse().ok()).unwrap_or(0);
        let end = skipped + wanted.size();
        let (mut listing, mut best) =
            (Listing { all: wanted.all, search, ..Listing::largest() }, vec![]);
        loop {
            let page = self.alike(&listing).await?;
            let context = self.viewer.context();
            best.extend(
                page.items.into_iter().map(|row| ((row.rank(column, &context), row.key()), row)),
            );
            best.sort_by(|a, b| if wanted.reverse { b.0.cmp(&a.0) } else { a.0.cmp(&b.0) });
            best.truncate(end + 1);
            listing.cursor = page.next;
            if listing.cursor.is_none() {
                let next = (best.len() > end).then(|| end.to_string());
                return Ok(Page {
                    items: best.into_iter().take(end).skip(skipped).map(|it| it.1).collect(),
                    next,
                });
            }
        }
    }
}
