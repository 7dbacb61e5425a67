//! What a provider reported, set beside what a separate read showed.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::text::Text;
use super::time::{Span, Timestamp};
use super::user::Remark;

/// How long an agent waits for an effect to show. A longer `within` goes on without it.
pub const AGENT_WAITS: Span = Span::seconds(2);
const SHORTEST_PAUSE: Span = Span::seconds(1);
const LONGEST_PAUSE: Span = Span::minutes(60);

/// When an effect that has been followed since `began_at` is next read: after a fifth of that
/// time, and once more when it `ends_at`.
pub fn next_reading(began_at: Timestamp, ends_at: Timestamp, now: Timestamp) -> Timestamp {
    let pause =
        (now.since(began_at).millis() / 5).clamp(SHORTEST_PAUSE.millis(), LONGEST_PAUSE.millis());
    let next = Timestamp::from_millis(now.millis().saturating_add(pause));
    if now < ends_at { next.min(ends_at) } else { next }
}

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
    /// Until when a success is read again: for its effect to show, or once it has, for a reversal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follow_until: Option<Timestamp>,
    /// Another write was under way on its resource, so no reading can tell whose an effect is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overlapped: bool,
    pub at: Timestamp,
}

/// The last word on whether a doubtful call happened: an owner's, or a reading's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Settlement {
    pub happened: bool,
    #[serde(flatten)]
    pub remark: Remark,
}
