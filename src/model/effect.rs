//! What a provider reported, set beside what a separate read showed.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::text::Text;
use super::time::Timestamp;
use super::user::Remark;

keywords! {
    /// What the provider said of a call.
    Reported {
        Success = "success",
        Failure = "failure",
        Nothing = "nothing",
    }
}

keywords! {
    /// What reading the resource again showed.
    EffectState {
        Verified = "verified",
        None = "none",
        Mismatch = "mismatch",
        Pending = "pending",
        Unreadable = "unreadable",
        NoVerifier = "no-verifier",
    }
}

impl EffectState {
    /// Judges the last reading: whether `expect` held, or `None` if there was no reading.
    pub fn judge(reported: Reported, expected: Option<bool>) -> Self {
        match (reported, expected) {
            (_, None) => Self::Unreadable,
            (Reported::Success | Reported::Nothing, Some(true)) => Self::Verified,
            (Reported::Failure, Some(false)) => Self::None,
            (Reported::Success, Some(false)) | (Reported::Failure, Some(true)) => Self::Mismatch,
            // The write may yet land, so only the owner can say that it did not.
            (Reported::Nothing, Some(false)) => Self::Pending,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Effect {
    pub state: EffectState,
    pub reported: Reported,
    /// The contract's `expect`.
    pub expect: Option<Text>,
    /// Whether it held at the last reading.
    pub observed: Option<bool>,
    /// The observer is the provider that acted.
    pub self_reported: bool,
    /// The provider reported failure, and it is not yet certain that nothing happened.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unconfirmed: bool,
    /// Until when such a failure is read again. Absent if it cannot be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watch_until: Option<Timestamp>,
    pub at: Timestamp,
}

/// The last word on whether a doubtful call happened: an owner's, or a reading's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Settlement {
    pub happened: bool,
    #[serde(flatten)]
    pub remark: Remark,
}
