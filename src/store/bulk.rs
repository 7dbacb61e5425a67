//! Statements that run for many rows of parameters at once.
//!
//! SQLite runs each statement once for each row. For PostgreSQL, where a round trip costs far more
//! than a row, the columns travel as arrays and all of the statements are joined into one.

use std::fmt::Write;

use super::Stored;
use super::sql::{Connection, Param, Row, placeholders};

/// PostgreSQL refuses a message of 1 GB, so larger writes than this go in parts.
const BYTES_A_STATEMENT: usize = 16 << 20;

/// A statement, and a row of parameters for each time that it runs.
pub(super) struct Bulk {
    pub sql: &'static str,
    pub rows: Vec<Vec<Param>>,
}

/// A row that a look-up gave, with the places of its statement and of its parameters.
pub(super) struct Found {
    pub statement: usize,
    pub asked: usize,
    pub row: Row,
}

impl Bulk {
    fn width(&self) -> usize {
        self.rows.first().map_or(0, Vec::len)
    }

    fn for_sqlite(self) -> (String, Vec<Vec<Param>>) {
        let values = format!("VALUES ({})", placeholders(1, self.width()));
        (self.sql.replace("{rows}", &values), self.rows)
    }

    /// Adds its columns to `params`, and gives the SQL that makes rows of them again, as `asked`.
    fn unnest(self, params: &mut Vec<Param>, is_numbered: bool) -> String {
        let (width, first) = (self.width(), params.len() + 1);
        let mut rows: Vec<_> = self.rows.into_iter().map(Vec::into_iter).collect();
        params.extend((0..width).map(|_| Param::array(rows.iter_mut().filter_map(Iterator::next))));
        let mut names: Vec<_> = (1..=width).map(|column| format!("column{column}")).collect();
        names.extend(is_numbered.then(|| "place".to_owned()));
        let ordinality = if is_numbered { " WITH ORDINALITY" } else { "" };
        format!("unnest({}){ordinality} AS asked({})", placeholders(first, width), names.join(", "))
    }
}

impl Connection {
    /// Runs writes whose `{rows}` stands for a table of their parameters, `column1` and so on. No
    /// two of them may touch the same row.
    pub async fn write_all(&mut self, mut writes: Vec<Bulk>) -> Stored<()> {
        writes.retain(|write| !write.rows.is_empty());
        if writes.is_empty() {
            return Ok(());
        }
        if let Self::Sqlite(db) = self {
            return db.run_each(writes.into_iter().map(Bulk::for_sqlite).collect()).await.map(drop);
        }
        for part in in_parts(writes) {
            let (mut params, mut statements) = (vec![], vec![]);
            for write in part {
                let sql = write.sql;
                let rows = format!("SELECT * FROM {}", write.unnest(&mut params, false));
                statements.push(sql.replace("{rows}", &rows));
            }
            let (last, mut sql) = (statements.pop().unwrap_or_default(), String::new());
            for (at, statement) in statements.iter().enumerate() {
                let _ =
                    write!(sql, "{} w{at} AS ({statement}) ", if at == 0 { "WITH" } else { "," });
            }
            self.run(&(sql + &last), params).await?;
        }
        Ok(())
    }

    /// As [`Self::write_all`], and then commits.
    pub async fn commit_with(&mut self, mut writes: Vec<Bulk>) -> Stored<()> {
        if let Self::Sqlite(db) = self {
            db.step_aside();
            writes.push(Bulk { sql: "COMMIT", rows: vec![vec![]] });
            return self.write_all(writes).await;
        }
        self.write_all(writes).await?;
        self.commit().await
    }

    /// Runs queries that each give two texts and an integer.
    pub async fn look_up_all(&mut self, queries: Vec<Bulk>) -> Stored<Vec<Found>> {
        if let Self::Sqlite(db) = self {
            return db
                .run_each(queries.into_iter().map(|it| (it.sql.into(), it.rows)).collect())
                .await;
        }
        let (mut params, mut selects) = (vec![], vec![]);
        for (at, query) in queries.into_iter().enumerate() {
            let sql = query.sql.replace('$', "asked.column");
            // `OFFSET 0` keeps it one look-up by index for each row, whatever the statistics say.
            selects.push(format!(
                "SELECT one, two, CAST(number AS BIGINT), CAST({at} AS BIGINT), place - 1 \
                FROM {}, LATERAL ({sql} OFFSET 0) AS found(one, two, number)",
                query.unnest(&mut params, true)
            ));
        }
        let place = |row: &Row, column| Ok(usize::try_from(row.int(column)?).unwrap_or_default());
        let found = |row: Row| -> Stored<Found> {
            let places: Stored<_> = place(&row, 3).and_then(|it| Ok((it, place(&row, 4)?)));
            places.map(|(statement, asked)| Found { statement, asked, row })
        };
        self.run(&selects.join(" UNION ALL "), params).await?.into_iter().map(found).collect()
    }
}

fn in_parts(writes: Vec<Bulk>) -> Vec<Vec<Bulk>> {
    let (mut parts, mut part, mut bytes) = (vec![], Vec::<Bulk>::new(), 0);
    for Bulk { sql, rows } in writes {
        let mut taken = Vec::with_capacity(rows.len());
        for row in rows {
            if bytes > BYTES_A_STATEMENT {
                part.extend((!taken.is_empty()).then(|| Bulk { sql, rows: taken.split_off(0) }));
                parts.push(std::mem::take(&mut part));
                bytes = 0;
            }
            bytes += row.iter().map(Param::bytes).sum::<usize>();
            taken.push(row);
        }
        part.push(Bulk { sql, rows: taken });
    }
    parts.push(part);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_writes_go_in_parts_and_keep_every_row_in_order() {
        let bulk = |sql, sizes: &[usize]| Bulk {
            sql,
            rows: sizes.iter().map(|size| params!["x".repeat(*size)]).collect(),
        };
        let large = BYTES_A_STATEMENT + 1;
        let parts =
            in_parts(vec![bulk("a", &[1, large, 2, large]), bulk("b", &[3]), bulk("c", &[4])]);
        let sizes = |it: &Bulk| (it.sql, Vec::from_iter(it.rows.iter().map(|row| row[0].bytes())));
        let parts: Vec<Vec<_>> =
            parts.iter().map(|part| part.iter().map(sizes).collect()).collect();
        let expected = [
            vec![("a", vec![1, large])],
            vec![("a", vec![2, large])],
            vec![("b", vec![3]), ("c", vec![4])],
        ];
        assert_eq!(parts, expected);
    }
}
