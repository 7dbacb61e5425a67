//! For how long payloads are kept: the `[retention]` table of `sayso.toml`.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use super::time::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// The results and readings of reads that nobody was asked about.
    pub read_results: Keep,
    /// The arguments, readings and results of every call that is over.
    pub payloads: Keep,
}

impl Default for Retention {
    fn default() -> Self {
        Self { read_results: Keep::For(Span::days(1)), payloads: Keep::Forever }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    For(Span),
    Forever,
}

impl fmt::Display for Keep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::For(span) => span.fmt(f),
            Self::Forever => f.pad("forever"),
        }
    }
}

impl FromStr for Keep {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("forever") {
            return Ok(Self::Forever);
        }
        text.parse().map(Self::For).map_err(|cause| format!("{cause}, or \"forever\""))
    }
}

as_string!(Keep, "A length of time such as 90d, or forever");
