//! What a door submits to the broker, and what the broker keeps about it between passes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use tokio::time::Instant;

use crate::mcp::endpoint::AgentCall;
use crate::model::call::{RepeatKey, SaltedPayload};
use crate::model::ids::{CallId, DelegationId};
use crate::model::text::Text;
use crate::model::time::{Span, Timestamp};
use crate::store::ResourceKey;

/// An agent's request to call a tool.
pub struct Intent {
    pub delegation: DelegationId,
    pub call: AgentCall,
    /// How long the agent stays on the line for a person's decision.
    pub patience: Span,
    pub origin: Origin,
}

pub enum Origin {
    /// An agent sent it. It may still turn out to repeat an earlier call.
    Agent,
    /// An agent came back for this call, which has been decided meanwhile.
    Return(CallId),
    /// Sayso runs this open call from its record, with no agent there.
    Record { call: CallId, repeat: RepeatKey },
    /// A person tries these arguments in place of this held call's.
    Offer { call: CallId, repeat: RepeatKey, salt: String },
}

/// An intent on its way through the gates. It outlasts each wait and each fresh start.
pub struct Submission {
    pub intent: Intent,
    /// The id that it gets if it turns out to be a call of its own.
    pub id: CallId,
    /// The time in its id, by which lists filter.
    pub arrived_at: Timestamp,
    /// When to stop waiting for a person.
    pub deadline: Instant,
    pub attachment: Attachment,
    /// The last identical call that had been sent when this one arrived, once that is known.
    pub sent_before: Option<Option<CallId>>,
    /// The canonical id of each id that it names, once the observer has been asked.
    pub canonical: Option<BTreeMap<Text, Text>>,
    /// What its effect is read from besides its resources, once the look-ups have been made.
    pub witnesses: BTreeSet<ResourceKey>,
}

/// How a submission stands to the calls on record.
#[derive(PartialEq, Eq)]
pub enum Attachment {
    /// No earlier call is known to bear on it, so a read need not look for one.
    Alone,
    /// Earlier calls bear on it, even if it is a read.
    LooksBack,
    /// It waits for this call, or resumes it.
    Joined(CallId),
    /// It waits for this call, which the gates have just found must stay with people.
    Held(CallId),
}

impl Submission {
    pub fn new(intent: Intent, now: Timestamp) -> Self {
        let attachment = match &intent.origin {
            Origin::Agent => Attachment::Alone,
            Origin::Offer { .. } => Attachment::LooksBack,
            Origin::Return(call) | Origin::Record { call, .. } => Attachment::Joined(call.clone()),
        };
        Self {
            id: CallId::generate(now),
            arrived_at: now,
            deadline: Instant::now() + intent.patience.duration(),
            intent,
            attachment,
            sent_before: None,
            canonical: None,
            witnesses: BTreeSet::new(),
        }
    }

    /// Takes a new id, and with it the time by which its call would sort.
    pub fn arrive_again(&mut self, now: Timestamp) {
        (self.id, self.arrived_at) = (CallId::generate(now), now);
    }

    pub fn joined(&self) -> Option<&CallId> {
        match &self.attachment {
            Attachment::Joined(call) | Attachment::Held(call) => Some(call),
            Attachment::Alone | Attachment::LooksBack => None,
        }
    }

    /// The held call that this is a counter-offer to.
    pub fn in_place_of(&self) -> Option<&CallId> {
        match &self.intent.origin {
            Origin::Offer { call, .. } => Some(call),
            _ => None,
        }
    }

    /// A payload of its request, which a counter-offer must be able to make twice alike.
    pub fn salted(&self, value: Value) -> SaltedPayload {
        match &self.intent.origin {
            Origin::Offer { salt, .. } => SaltedPayload { salt: salt.clone(), value },
            _ => SaltedPayload::new(value),
        }
    }

    pub fn join(&mut self, call: &CallId) {
        if self.joined() != Some(call) {
            self.attachment = Attachment::Joined(call.clone());
        }
    }

    pub fn is_unattended(&self) -> bool {
        matches!(self.intent.origin, Origin::Record { .. })
    }

    /// Whether nobody will hear the verdict.
    pub fn is_abandoned(&self) -> bool {
        self.intent.call.gone.is_cancelled()
    }
}
