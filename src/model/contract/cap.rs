//! Ceilings on how much a capability is used in a sliding window.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Cel, Contract};
use crate::model::money::Money;
use crate::model::text::Text;
use crate::model::time::Span;

keywords! {
    /// What becomes of a call that would pass a cap.
    Over {
        Deny = "deny",
        Ask = "ask",
    }
}

/// A rolling total or count, which all capabilities that use its name share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Cap {
    pub name: Text,
    /// Each value has a total of its own, within the tenant. Without it the tenant has one.
    pub per: Option<Cel>,
    pub amount: Option<Money>,
    pub calls: Option<u32>,
    pub window: Span,
    #[serde(default = "deny")]
    pub over: Over,
}

fn deny() -> Over {
    Over::Deny
}

/// How much a cap allows in its window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ceiling {
    Amount(Money),
    Calls(u32),
}

impl Ceiling {
    /// In minor units or in calls.
    pub fn units(self) -> i64 {
        match self {
            Self::Amount(amount) => amount.minor,
            Self::Calls(calls) => calls.into(),
        }
    }

    /// So many of its units, in words.
    pub fn spell(self, units: i64) -> String {
        match self {
            Self::Amount(amount) => amount.with_minor(units).to_string(),
            Self::Calls(_) if units == 1 => "1 call".into(),
            Self::Calls(_) => format!("{units} calls"),
        }
    }
}

impl fmt::Display for Ceiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.spell(self.units()))
    }
}

impl Cap {
    pub fn ceiling(&self) -> Ceiling {
        self.amount.map_or(Ceiling::Calls(self.calls.unwrap_or(0)), Ceiling::Amount)
    }

    /// What its totals are known by. Letter case makes no second cap.
    pub fn folded_name(&self) -> String {
        self.name.raw().trim().to_lowercase()
    }

    /// `per` may be written differently, since each tool has its own way to the customer.
    fn terms(&self) -> (Ceiling, Span, Over, bool) {
        (self.ceiling(), self.window, self.over, self.per.is_some())
    }
}

impl Contract {
    /// The first cap to whose name the `other` contract gives other terms.
    pub fn cap_at_odds_with(&self, other: &Self) -> Option<&Cap> {
        self.caps.iter().find(|cap| {
            let mut namesakes =
                other.caps.iter().filter(|it| it.folded_name() == cap.folded_name());
            namesakes.any(|it| it.terms() != cap.terms())
        })
    }
}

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
