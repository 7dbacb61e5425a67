//! A look-up in PostgreSQL, in a read-only transaction that is always rolled back.
//!
//! Values go in as text, which the server casts to the types that the query needs, and rows come
//! back as JSON. So every type works, a user's own enum too, and no decimal passes through a float.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Duration;

use futures_util::TryStreamExt;
use serde_json::Value;
use serde_json::value::RawValue;
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::tokenizer::{Token, Tokenizer};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{AssertSqlSafe, Column, Executor, PgConnection, PgPool, SqlSafeStr, Statement};

use super::{Query, QueryError, Rows, check_count, exact_number};
use crate::model::limits::Limits;
use crate::model::secret::Secret;
use crate::store::postgres_options;

const CONNECTIONS: u32 = 8;
const IDLE: Duration = Duration::from_secs(60);
/// The SQLSTATE class of errors in a value, such as letters where a number belongs.
const DATA_EXCEPTION: &str = "22";

impl From<sqlx::Error> for QueryError {
    fn from(error: sqlx::Error) -> Self {
        match error.as_database_error() {
            Some(it) if it.code().is_some_and(|code| code.starts_with(DATA_EXCEPTION)) => {
                Self::Refused(it.message().into())
            }
            Some(it) => Self::Failed(it.message().into()),
            None => Self::Failed(error.to_string()),
        }
    }
}

pub struct Pool {
    options: Box<PgConnectOptions>,
    /// Made at first use, since it needs a runtime.
    pool: OnceLock<PgPool>,
}

impl Pool {
    pub fn new(url: &Secret) -> Result<Self, String> {
        let options = postgres_options(url).ok_or("is not a PostgreSQL URL")?;
        Ok(Self { options: options.into(), pool: OnceLock::new() })
    }

    pub fn place(&self) -> String {
        let it = &self.options;
        let (user, database) = (it.get_username(), it.get_database().unwrap_or_default());
        format!("{user}@{}:{}/{database}", it.get_host(), it.get_port())
    }

    pub async fn rows(&self, query: Query<'_>, limits: Limits) -> Result<Rows, QueryError> {
        let pool = self.pool.get_or_init(|| {
            let pool = PgPoolOptions::new().max_connections(CONNECTIONS).idle_timeout(IDLE);
            pool.connect_lazy_with((*self.options).clone())
        });
        if pool.size() == 0 {
            // A pool keeps trying until its time is up. This fails at once, and names the cause.
            sqlx::ConnectOptions::connect(&*self.options).await?;
        }
        let mut tx = pool.begin_with("BEGIN READ ONLY").await?;
        let millis = query.timeout.as_millis().min(i32::MAX.unsigned_abs().into()).to_string();
        let limit = sqlx::query("SELECT set_config('statement_timeout', $1, true)");
        limit.bind(millis).execute(&mut *tx).await?;
        let rows = read(&mut tx, query, limits).await;
        tx.rollback().await?;
        rows
    }
}

async fn read(db: &mut PgConnection, query: Query<'_>, limits: Limits) -> Result<Rows, QueryError> {
    // That it can be prepared also shows that it is one whole statement.
    let statement = db.prepare(AssertSqlSafe(query.sql).into_sql_str()).await?;
    let mut rows = Rows::with_columns(statement.columns().iter().map(Column::name), limits)?;
    let types = statement.parameters().and_then(|it| it.left()).unwrap_or_default();
    check_count(types.len(), query.parameters)?;
    let oids: Vec<_> = types.iter().map(|it| it.oid()).collect();
    let names =
        "SELECT format_type(type, -1) FROM unnest($1::oid[]) WITH ORDINALITY t(type, n) ORDER BY n";
    let types: Vec<String> = sqlx::query_scalar(names).bind(oids).fetch_all(&mut *db).await?;

    let sql = format!(
        "SELECT row_to_json(sayso_row)::text FROM (\n{}\n) sayso_row LIMIT {}",
        with_casts(query.sql, &types)?,
        limits.rows_per_lookup.saturating_add(1)
    );
    let mut select = sqlx::query_scalar::<_, String>(AssertSqlSafe(sql));
    for (value, name) in query.parameters.iter().zip(&types) {
        select = select.bind(as_text(value, name.ends_with("[]")));
    }
    let mut found = select.fetch(db);
    while let Some(row) = found.try_next().await? {
        rows.push(exact(&row, limits.nesting)?)?;
    }
    Ok(rows)
}

/// The query with each `$1` as `($1::text::TYPE)`, and without a closing semicolon.
fn with_casts(sql: &str, types: &[String]) -> Result<String, QueryError> {
    let tokens = Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize_with_location();
    let mut lines: Vec<Vec<char>> = sql.split('\n').map(|line| line.chars().collect()).collect();
    for found in tokens.map_err(|error| QueryError::Failed(error.to_string()))?.iter().rev() {
        let (written, cast) = match &found.token {
            Token::SemiColon => (";", String::new()),
            Token::Placeholder(name) => {
                let number = name.strip_prefix('$').and_then(|it| it.parse::<usize>().ok());
                let Some(kind) = number.and_then(|it| types.get(it.checked_sub(1)?)) else {
                    continue;
                };
                (name.as_str(), format!("({name}::text::{kind})"))
            }
            _ => continue,
        };
        let [line, from] = [found.span.start.line, found.span.start.column]
            .map(|number| (number as usize).saturating_sub(1));
        if let Some(line) = lines.get_mut(line).filter(|it| from + written.len() <= it.len()) {
            line.splice(from..from + written.len(), cast.chars());
        }
    }
    Ok(lines.into_iter().map(String::from_iter).collect::<Vec<_>>().join("\n"))
}

fn as_text(value: &Value, is_array: bool) -> Option<String> {
    match value {
        Value::Null => None,
        Value::Array(items) if is_array => {
            let quote =
                |text: String| format!("\"{}\"", text.replace('\\', r"\\").replace('"', r#"\""#));
            let items = items.iter().map(|it| as_text(it, false).map_or("NULL".into(), quote));
            Some(format!("{{{}}}", items.collect::<Vec<_>>().join(",")))
        }
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}

/// JSON with no number rounded.
fn exact(json: &str, depth: usize) -> Result<Value, QueryError> {
    let unreadable = |error: serde_json::Error| QueryError::Failed(error.to_string());
    let too_deep = || QueryError::Refused("a row nests deeper than limits.nesting".into());
    let inner = |raw: &RawValue| exact(raw.get(), depth.checked_sub(1).ok_or_else(too_deep)?);
    match json.as_bytes().first() {
        Some(b'{') => {
            let members: BTreeMap<String, &RawValue> =
                serde_json::from_str(json).map_err(unreadable)?;
            members.into_iter().map(|(name, raw)| Ok((name, inner(raw)?))).collect()
        }
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(json).map_err(unreadable)?;
            items.into_iter().map(inner).collect()
        }
        Some(b'-' | b'0'..=b'9') => Ok(exact_number(json)),
        _ => serde_json::from_str(json).map_err(unreadable),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_placeholders_are_cast() {
        let sql = "select 'é$1;', $$ $2 $$ -- $1\r\n where a = $2 and b = any($1); -- end";
        let cast = with_casts(sql, &["text[]".into(), "integer".into()]).ok().unwrap();
        assert_eq!(
            cast,
            "select 'é$1;', $$ $2 $$ -- $1\r\n where a = ($2::text::integer) \
             and b = any(($1::text::text[])) -- end"
        );
    }
}
