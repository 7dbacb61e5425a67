//! Lists as CSV, in which no cell can become a formula.

use super::context::Context;
use super::exit::CommandResult;
use crate::model::text::Text;

/// What starts a formula, with the full-width forms that some spreadsheets take too.
const STARTS: &str = "=+-@＝＋－＠";

impl Context {
    pub fn csv<T, const N: usize>(
        &self,
        items: &[T],
        headings: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> CommandResult {
        let mut writer = csv::Writer::from_writer(vec![]);
        writer.write_record(headings)?;
        items.iter().try_for_each(|item| writer.write_record(row(item).map(|it| inert(&it))))?;
        self.answer_with_file(&String::from_utf8(writer.into_inner()?)?)
    }
}

/// A cell for a value that may be absent.
pub fn cell(values: impl IntoIterator<Item: ToString>) -> String {
    crate::cards::text::joined(values, " ")
}

/// Where a spreadsheet splits at semicolons, a cell can start after one, whatever the quotes.
fn inert(cell: &str) -> String {
    let guarded = |part: &str| {
        let first = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        let guard = if first.starts_with(|c| STARTS.contains(c)) { "'" } else { "" };
        format!("{guard}{part}")
    };
    Text::from(cell).to_string().split(';').map(guarded).collect::<Vec<_>>().join(";")
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_cell_starts_a_formula() {
        let cells = ["=1", " +1", "＠a", "a;-1", "a;\"=1", "\t=1", "a-b"].map(super::inert);
        assert_eq!(cells, ["'=1", "' +1", "'＠a", "a;'-1", "a;'\"=1", "\\t=1", "a-b"]);
    }
}
