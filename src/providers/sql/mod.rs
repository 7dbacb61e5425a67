//! A provider's own database, read as a witness that its tools have no hand in.

mod postgres;
mod sqlite;

use std::path::{Path, PathBuf};
use std::time::Duration;

use rust_decimal::Decimal;
use serde_json::Value;

use super::settings::Fetched;
use crate::model::json;
use crate::model::limits::Limits;
use crate::model::secret::Secret;

const CHECK_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Database {
    engine: Engine,
    limits: Limits,
}

enum Engine {
    Postgres(postgres::Pool),
    Sqlite(PathBuf),
}

#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub sql: &'a str,
    /// They are bound, and never become part of the SQL.
    pub parameters: &'a [Value],
    pub timeout: Duration,
}

enum QueryError {
    /// It is about these values: one is of the wrong kind, or too much matches them.
    Refused(String),
    Failed(String),
}

/// The rows of one query, within the limits.
struct Rows {
    all: Vec<Value>,
    bytes: usize,
    limits: Limits,
}

impl Rows {
    /// A second column of one name would hide the first.
    fn with_columns<'a>(
        names: impl IntoIterator<Item = &'a str>,
        limits: Limits,
    ) -> Result<Self, QueryError> {
        let mut names: Vec<_> = names.into_iter().collect();
        names.sort_unstable();
        if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            let cause = format!("two columns are named `{}`; rename one with `as`", pair[0]);
            return Err(QueryError::Failed(cause));
        }
        if names.is_empty() {
            return Err(QueryError::Failed("the query is not a `select`".into()));
        }
        Ok(Self { all: vec![], bytes: 0, limits })
    }

    fn push(&mut self, row: Value) -> Result<(), QueryError> {
        let Limits { rows_per_lookup, result_bytes, .. } = self.limits;
        self.bytes += json::size_of(&row);
        self.all.push(row);
        Err(QueryError::Refused(if self.all.len() > rows_per_lookup {
            format!("the query gives more than {rows_per_lookup} rows (limits.rows_per_lookup)")
        } else if self.bytes > result_bytes {
            format!("the query gives more than {result_bytes} bytes (limits.result_bytes)")
        } else {
            return Ok(());
        }))
    }
}

impl Database {
    /// Contacts nothing. An error never quotes the URL, which may hold a password.
    pub fn at(url: &Secret, home: &Path, limits: Limits) -> Result<Self, String> {
        let (scheme, rest) = url.expose().trim().split_once(':').unwrap_or_default();
        let engine = match scheme.to_ascii_lowercase().as_str() {
            "postgres" | "postgresql" => Engine::Postgres(postgres::Pool::new(url)?),
            "sqlite" => Engine::Sqlite(home.join(rest.strip_prefix("//").unwrap_or(rest))),
            _ => return Err("must start with postgres:// or sqlite:".into()),
        };
        Ok(Self { engine, limits })
    }

    /// Which database it is, and as whom it is read.
    pub fn place(&self) -> String {
        match &self.engine {
            Engine::Postgres(pool) => pool.place(),
            Engine::Sqlite(file) => file.file_name().unwrap_or_default().to_string_lossy().into(),
        }
    }

    pub async fn check(&self) -> Result<(), String> {
        let query = Query { sql: "select 1 as up", parameters: &[], timeout: CHECK_TIMEOUT };
        self.look_up(query, false).await.map(drop)
    }

    /// The one row as a map, or if `as_list` all of them.
    pub async fn look_up(&self, query: Query<'_>, as_list: bool) -> Result<Fetched, String> {
        let rows = async {
            match &self.engine {
                Engine::Postgres(pool) => pool.rows(query, self.limits).await,
                Engine::Sqlite(file) => sqlite::rows(file, query, self.limits).await,
            }
        };
        let late = |_| "the query took longer than the contract's timeout";
        Ok(match tokio::time::timeout(query.timeout, rows).await.map_err(late)? {
            Ok(rows) if as_list => Fetched::Body(rows.all.into()),
            Ok(rows) if rows.all.len() > 1 => Fetched::Refused(format!(
                "the query gives {} rows; set `rows = true` for a list",
                rows.all.len()
            )),
            Ok(mut rows) => rows.all.pop().map_or(Fetched::Gone, Fetched::Body),
            Err(QueryError::Refused(why)) => Fetched::Refused(why),
            Err(QueryError::Failed(cause)) => return Err(cause),
        })
    }
}

fn check_count(wanted: usize, parameters: &[Value]) -> Result<(), QueryError> {
    let given = parameters.len();
    let cause = || format!("the query takes {wanted} parameters, and `parameters` gives {given}");
    if wanted == given { Ok(()) } else { Err(QueryError::Failed(cause())) }
}

/// A decimal as a number if one holds it exactly, and otherwise as its digits.
fn exact_number(digits: &str) -> Value {
    let is_exact = |float: &f64| {
        let exact = Decimal::from_str_exact(digits).ok();
        exact.is_some() && exact == Decimal::from_str_exact(&float.to_string()).ok()
    };
    match digits.parse::<i64>() {
        Ok(whole) => whole.into(),
        Err(_) => digits.parse().ok().filter(is_exact).map_or_else(|| digits.into(), Value::from),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_decimal_is_rounded() {
        assert_eq!(exact_number("1999"), json!(1999));
        assert_eq!(exact_number("19.90"), json!(19.9));
        assert_eq!(exact_number("12345678901234567.89"), json!("12345678901234567.89"));
        assert_eq!(exact_number("99999999999999999999"), json!("99999999999999999999"));
    }
}
