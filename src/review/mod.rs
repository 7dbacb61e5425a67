//! The diff of tool definitions and of contracts, and the scan of text. Nothing here does I/O.

mod catalog;
mod changes;
mod contract;
mod diff;
mod lines;
mod scan;
mod words;

pub use catalog::{Catalog, CatalogFile};
pub use changes::Changes;
pub use contract::{diff_contracts, diff_versions};
pub use diff::{diff_catalogs, diff_identity, diff_tool};
pub use lines::{Run, hunks};
pub use scan::{scan_definition, scan_text};
pub use words::{Piece, Side, words};

/// A JSON Pointer, one step further.
fn step(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}
