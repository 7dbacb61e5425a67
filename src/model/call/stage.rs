//! The states of a call. `docs/architecture.md` has the diagram.

use crate::model::effect::{Effect, EffectState, Settlement};
use crate::model::reason::Explanation;
use crate::model::time::Timestamp;

/// Where a call is in its life. Each variant has only the fields that mean something there.
#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    /// People have been asked, and have `until` to decide.
    Held {
        why: Explanation,
        until: Timestamp,
    },
    /// Enough people have approved. The call may run `until`, if it passes the gates again.
    Approved {
        why: Explanation,
        until: Timestamp,
    },
    /// The call is over and was never sent.
    Ended {
        how: Ending,
        why: Explanation,
        at: Timestamp,
    },
    /// The call has been sent. With no answer by `due_at`, its server counts as lost.
    Running {
        sent_at: Timestamp,
        due_at: Timestamp,
    },
    Finished(Finished),
}

/// A call that was sent, once its provider has answered or is no longer expected to.
#[derive(Clone, Debug, PartialEq)]
pub struct Finished {
    pub sent_at: Timestamp,
    pub at: Timestamp,
    pub completion: Completion,
    pub why: Option<Explanation>,
    /// Present while a write's effect is being looked for under its lease.
    pub verify_by: Option<Timestamp>,
    /// Whether an agent has been given the result.
    pub delivered: bool,
    /// Absent for a read.
    pub effect: Option<Effect>,
    pub settlement: Option<Settlement>,
}

/// How a call ended without being sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Denied,
    Expired,
    /// The agent gave it up, or an identical call made it needless.
    Withdrawn,
    /// The authority or the facts that it rested on are gone.
    Voided,
}

/// What came of sending a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    Succeeded,
    Failed,
    Unknown,
}

keywords! {
    /// Where a call stands.
    CallState {
        Denied = "denied",
        Held = "held",
        Approved = "approved",
        Running = "running",
        Succeeded = "succeeded",
        Failed = "failed",
        Unknown = "unknown",
        Expired = "expired",
        Withdrawn = "withdrawn",
        Voided = "voided",
    }
}

impl CallState {
    /// Whether a call in this state is asked for and not yet sent.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Held | Self::Approved)
    }
}

impl From<Ending> for CallState {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Denied => Self::Denied,
            Ending::Expired => Self::Expired,
            Ending::Withdrawn => Self::Withdrawn,
            Ending::Voided => Self::Voided,
        }
    }
}

impl Stage {
    /// The word for the stage in the API, the ledger and the store.
    pub fn state(&self) -> CallState {
        match self {
            Self::Held { .. } => CallState::Held,
            Self::Approved { .. } => CallState::Approved,
            Self::Ended { how, .. } => (*how).into(),
            Self::Running { .. } => CallState::Running,
            Self::Finished(finished) => match finished.completion {
                Completion::Succeeded => CallState::Succeeded,
                Completion::Failed => CallState::Failed,
                Completion::Unknown => CallState::Unknown,
            },
        }
    }
}

impl Finished {
    pub fn settle(&mut self, settlement: Settlement) {
        self.completion =
            if settlement.happened { Completion::Succeeded } else { Completion::Failed };
        if let Some(effect) = &mut self.effect {
            effect.unconfirmed = false;
            effect.watch_until = None;
            effect.follow_until = None;
            if !settlement.happened {
                effect.state = EffectState::None;
            }
        }
        self.settlement = Some(settlement);
    }

    /// Takes back a settlement that the call did not happen. False if there is none such.
    pub fn reopen(&mut self) -> bool {
        if self.settlement.take_if(|settlement| !settlement.happened).is_none() {
            return false;
        }
        self.completion = Completion::Unknown;
        if let Some(effect) = &mut self.effect {
            effect.state = EffectState::Pending;
        }
        true
    }
}
