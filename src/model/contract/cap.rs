//! Ceilings on how much a capability is used in a sliding window.

use std::fmt;
use std::str::FromStr;

use crate::model::time::Span;

/// So many calls in a sliding window: `1000/1h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    pub calls: u32,
    pub per: Span,
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.calls, self.per)
    }
}

impl FromStr for Rate {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let rate = text.split_once('/').and_then(|(calls, per)| {
            let per: Span = per.parse().or_else(|_| format!("1{per}").parse()).ok()?;
            Some(Self { calls: calls.trim().parse().ok()?, per })
        });
        rate.filter(|rate| rate.per > Span::ZERO)
            .ok_or_else(|| format!("{text:?} is not a rate such as \"1000/1h\""))
    }
}

as_string!(Rate, "Calls in a sliding window, such as 1000/1h");

