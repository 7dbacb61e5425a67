//! What checking a ledger found.

use std::fmt;

use serde::Serialize;

use super::Mark;
use crate::model::ids::RegistryId;
use crate::model::text::Text;
use crate::model::time::Timestamp;

keywords! {
    /// The check that a record failed.
    Check {
        Format = "format",
        Order = "order",
        Link = "link",
        Checkpoint = "checkpoint",
        Signature = "signature",
        AuthorizedData = "decision",
        Quorum = "quorum",
        Payload = "payload",
        /// It is not the history that was seen before.
        History = "history",
        End = "end",
    }
}

/// The first bad record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Fault {
    /// Its `seq`, which in an export is also its line. Absent where all of a bundle is at fault.
    pub seq: Option<i64>,
    pub check: Check,
    pub cause: Text,
}

impl Check {
    /// A fault that the caller has yet to place.
    pub(super) fn because(self, cause: impl Into<Text>) -> Fault {
        Fault { seq: None, check: self, cause: cause.into() }
    }
}

impl Fault {
    pub(super) fn at(self, seq: i64) -> Self {
        Self { seq: self.seq.or(Some(seq)), ..self }
    }
}

pub(super) type Checked<T = ()> = Result<T, Fault>;

/// Returns a [`Fault`] of the given check, with a formatted cause.
macro_rules! fail {
    ($check:ident, $($cause:tt)+) => {
        return Err($crate::ledger::Check::$check.because(format!($($cause)+)))
    };
}
pub(super) use fail;

/// The counts are of what passed, up to any fault.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Verification {
    pub ok: bool,
    pub registry: Option<RegistryId>,
    /// An export's payloads and its last checkpoint are not among them.
    pub records: u64,
    pub checkpoints: u64,
    /// People's.
    pub signatures: u64,
    pub dispatches: u64,
    /// The dispatches that people approved.
    pub approved: u64,
    pub payloads: u64,
    /// The newest of the records.
    pub head: Mark,
    /// When the registry signed that this was all.
    pub signed_at: Option<Timestamp>,
    pub fault: Option<Fault>,
}

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.fault {
            Some(Fault { seq: Some(seq), cause, .. }) => {
                write!(f, "BROKEN at record {seq}: {cause}.")
            }
            Some(Fault { cause, .. }) => write!(f, "BROKEN: {cause}."),
            None => write!(f, "Verified {} records.", self.records),
        }
    }
}
