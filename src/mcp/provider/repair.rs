//! Reading a reply that a lenient client would take, without changing what it says.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::model::json::{self, JsonError};
use crate::model::numerals;

/// Replies may nest deeper than an agent's request, so that one deep schema does not make a
/// whole catalog unreadable.
const NESTING: usize = 120;

/// An escaped backslash, a whole surrogate pair, or, as the group, half of one.
#[expect(clippy::expect_used, reason = "the pattern is fixed")]
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    let half = "[0-9a-fA-F]{2}";
    let pair = format!(r"\\u[dD][89abAB]{half}\\u[dD][c-fC-F]{half}");
    Regex::new(&format!(r"\\\\|{pair}|(\\u[dD][89a-fA-F]{half})")).expect("a pattern")
});

/// Broken text becomes U+FFFD, and a result's long numbers keep their digits.
pub fn parse(bytes: &[u8]) -> Result<Value, JsonError> {
    let text = String::from_utf8_lossy(bytes);
    let text = match json::parse(text.as_bytes(), NESTING) {
        Ok(parsed) if parsed.inexact.is_empty() => return Ok(parsed.value),
        Ok(_) => text.as_ref().into(),
        Err(_) => ESCAPE.replace_all(&text, |found: &Captures| {
            found.get(1).map_or(&found[0], |_| "\u{fffd}").to_owned()
        }),
    };
    let marked = json::parse(&numerals::mark(text.as_bytes()), NESTING)?.value;
    // A schema's bounds have to stay numbers.
    match marked["result"].get("tools") {
        Some(_) => json::parse(text.as_bytes(), NESTING).map(|parsed| parsed.value),
        None => Ok(marked),
    }
}
