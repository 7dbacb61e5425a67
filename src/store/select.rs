//! Filtered lists, paged by key so that a page costs the same however deep it lies.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Stored;
use super::sql::{Db, Param, Row};
use crate::model::json;
use crate::model::listing::{Listing, Page};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Ascending,
    Descending,
}

#[derive(Clone)]
pub(super) struct Select {
    table: &'static str,
    key: &'static str,
    body: &'static str,
    conditions: Vec<String>,
    params: Vec<Param>,
}

impl Select {
    pub fn from(table: &'static str) -> Self {
        let (key, body) = if table == "ledger" { ("seq", "line") } else { ("id", "body") };
        Self { table, key, body, conditions: vec!["1 = 1".into()], params: vec![] }
    }

    pub fn when(mut self, applies: bool, condition: &'static str) -> Self {
        self.conditions.extend(applies.then(|| condition.into()));
        self
    }

    /// Adds a condition with one `?`, if there is a value for it.
    pub fn given(mut self, condition: &str, value: Option<impl Into<Param>>) -> Self {
        if let Some(value) = value {
            self.params.push(value.into());
            self.conditions.push(condition.replace('?', &format!("${}", self.params.len())));
        }
        self
    }

    /// Adds a condition with a `?` for each of the values, if there are any.
    pub fn given_each(mut self, condition: &str, values: Option<Vec<Param>>) -> Self {
        let Some(values) = values else { return self };
        let mut condition = condition.to_owned();
        for value in values {
            self.params.push(value);
            condition = condition.replacen('?', &format!("${}", self.params.len()), 1);
        }
        self.conditions.push(condition);
        self
    }

    pub async fn rows(self, db: &mut Db, columns: &str, tail: &str) -> Stored<Vec<Row>> {
        let conditions = self.conditions.join(" AND ");
        db.rows(
            &format!("SELECT {columns} FROM {} WHERE {conditions} {tail}", self.table),
            self.params,
        )
        .await
    }

    pub async fn page<T: DeserializeOwned>(
        mut self,
        db: &mut Db,
        order: Order,
        listing: &Listing,
    ) -> Stored<Page<T>> {
        let Self { table, key, body, .. } = self;
        let ascending = (order == Order::Ascending) != listing.reverse;
        let (beyond, direction) = if ascending { (">", "ASC") } else { ("<", "DESC") };
        let cursor = listing.cursor.as_deref().map(|cursor| match key {
            "seq" => Param::from(cursor.parse::<i64>().unwrap_or(0)),
            _ => Param::from(cursor.replace('\0', "")),
        });
        self = self.given(&format!("{key} {beyond} ?"), cursor);
        for word in words(listing) {
            // Both databases fold ASCII alone in a column, but not so in a parameter.
            let condition = format!("LOWER({body}) LIKE ? ESCAPE '!'");
            self =
                self.given(&condition, Some(format!("%{}%", literal(word).to_ascii_lowercase())));
        }
        let size = listing.size();
        let sql = format!(
            "SELECT {body}, CAST({key} AS TEXT) AS position FROM {table} WHERE {} ORDER BY {key} {direction} LIMIT {}",
            self.conditions.join(" AND "),
            size + 1
        );
        let rows = db.rows(&sql, self.params).await?;
        let last = rows.get(size - 1).filter(|_| rows.len() > size);
        Ok(Page {
            next: last.map(|row| row.text(1).map(str::to_owned)).transpose()?,
            items: rows.iter().take(size).map(|row| row.json(0)).collect::<Stored<_>>()?,
        })
    }
}

/// Whether a record's JSON holds each word of the search, as [`Select::page`] looks for them.
pub(super) fn has_words(record: &impl Serialize, listing: &Listing) -> bool {
    let text = json::to_string(record).to_ascii_lowercase();
    words(listing).all(|word| text.contains(&word.to_ascii_lowercase()))
}

fn words(listing: &Listing) -> impl Iterator<Item = &str> {
    listing.search.iter().flat_map(|words| words.split_whitespace()).take(8)
}

/// Text that `LIKE … ESCAPE '!'` takes as it is.
pub(super) fn literal(text: &str) -> String {
    text.replace('\0', "").replace('!', "!!").replace('%', "!%").replace('_', "!_")
}
