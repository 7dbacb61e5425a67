//! A look-up in an SQLite file, over a connection of its own that cannot write.

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rusqlite::types::{Value as Bound, ValueRef};
use rusqlite::{Connection, InterruptHandle, OpenFlags};
use serde_json::Value;

use super::{Query, QueryError, Rows, check_count};
use crate::model::limits::Limits;

impl From<rusqlite::Error> for QueryError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

/// Ends the query when nobody waits for it any longer.
struct Interrupt(InterruptHandle);

impl Drop for Interrupt {
    fn drop(&mut self) {
        self.0.interrupt();
    }
}

pub async fn rows(file: &Path, query: Query<'_>, limits: Limits) -> Result<Rows, QueryError> {
    let connection = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    connection.busy_timeout(query.timeout)?;
    let _interrupt = Interrupt(connection.get_interrupt_handle());
    let (sql, parameters) = (query.sql.to_owned(), query.parameters.to_vec());
    let reading = tokio::task::spawn_blocking(move || read(&connection, &sql, &parameters, limits));
    reading.await.map_err(|error| QueryError::Failed(error.to_string()))?
}

fn read(
    connection: &Connection,
    sql: &str,
    parameters: &[Value],
    limits: Limits,
) -> Result<Rows, QueryError> {
    let mut statement = connection.prepare(sql)?;
    if !statement.readonly() {
        return Err(QueryError::Failed("the query would write".into()));
    }
    let names: Vec<_> = statement.column_names().map(str::to_owned).collect();
    let mut rows = Rows::with_columns(names.iter().map(String::as_str), limits)?;
    check_count(statement.parameter_count(), parameters)?;
    for place in 1..=parameters.len() {
        // SQLite numbers `$2` by where it stands, and not by what it says.
        let name = statement.parameter_name(place).and_then(|name| name.strip_prefix('$'));
        let number = name.and_then(|digits| digits.parse().ok()).unwrap_or(place);
        let value = number.checked_sub(1).and_then(|at| parameters.get(at));
        let value = value.ok_or_else(|| QueryError::Failed(format!("there is no ${number}")))?;
        statement.raw_bind_parameter(place, bound(value))?;
    }
    let mut found = statement.raw_query();
    while let Some(row) = found.next()? {
        let column = |(at, name): (usize, &String)| Ok((name.clone(), value_of(row.get_ref(at)?)));
        rows.push(names.iter().enumerate().map(column).collect::<Result<_, QueryError>>()?)?;
    }
    Ok(rows)
}

/// A list or a map is JSON text, for `json_each`.
fn bound(value: &Value) -> Bound {
    match (value, value.as_i64(), value.as_f64()) {
        (Value::Null, ..) => Bound::Null,
        (Value::Bool(truth), ..) => Bound::Integer((*truth).into()),
        (Value::String(text), ..) => Bound::Text(text.clone()),
        (_, Some(whole), _) => Bound::Integer(whole),
        (_, _, Some(float)) if value.is_f64() => Bound::Real(float),
        _ => Bound::Text(value.to_string()),
    }
}

fn value_of(column: ValueRef<'_>) -> Value {
    match column {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(whole) => whole.into(),
        ValueRef::Real(float) => float.into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Blob(bytes) => BASE64_STANDARD.encode(bytes).into(),
    }
}
