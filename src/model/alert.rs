//! Pages: what calls a person to the console, and how far each has got on its way.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ids::{CallId, CapabilityId, DeliveryId, GroupName};
use super::text::Text;
use super::time::Timestamp;

keywords! {
    /// What a page is about.
    Topic {
        Hold = "hold",
        Drift = "drift",
        Incident = "incident",
    }
}

keywords! {
    /// What a receiver understands.
    PageFormat {
        Json = "json",
        Slack = "slack",
        PagerDuty = "pagerduty",
    }
}

keywords! {
    /// Where a delivery stands.
    DeliveryState {
        Pending = "pending",
        Retrying = "retrying",
        Delivered = "delivered",
        /// The receiver refused it for good, or did not take it in time.
        Failed = "failed",
        /// Its subject was decided before it got through.
        Cancelled = "cancelled",
    }
}

impl DeliveryState {
    pub fn is_failing(self) -> bool {
        matches!(self, Self::Retrying | Self::Failed)
    }
}

/// All that a page says. It holds no argument, resource id, fact or result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Alert {
    pub topic: Topic,
    /// The id of the call, drift item or incident.
    pub subject: Text,
    pub summary: Text,
    /// Absent for an incident about the whole registry.
    pub capability: Option<CapabilityId>,
    pub owner: GroupName,
    pub call: Option<CallId>,
    pub raised_at: Timestamp,
    /// When a held call expires.
    pub decide_by: Option<Timestamp>,
}

/// The end of a page.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AllClear {
    /// The delivery that raised it.
    pub page: DeliveryId,
    /// The state that its subject had come to.
    pub outcome: Text,
}

/// One message to one `[[notify]]` entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Delivery {
    pub id: DeliveryId,
    pub state: DeliveryState,
    /// The entry's name. Its URL may be a secret, and is never shown.
    pub receiver: Text,
    #[serde(flatten)]
    pub alert: Alert,
    /// Present on the message that resolves a page.
    pub resolves: Option<AllClear>,
    pub created_at: Timestamp,
    pub attempts: u32,
    pub last_attempt_at: Option<Timestamp>,
    pub next_attempt_at: Option<Timestamp>,
    /// Why the last attempt failed.
    pub error: Option<Text>,
}
