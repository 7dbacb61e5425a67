//! The registry as a whole: what it is, what needs me, what changed.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::ids::{AgentName, CallId, DelegationId, Environment, GroupName, RegistryId};
use crate::model::instance::Instance;
use crate::model::signature::PublicKey;
use crate::model::stop::Stop;
use crate::model::text::Text;
use crate::model::time::Timestamp;
use crate::model::user::User;

/// What a registry says of itself, and a client pins at login.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct About {
    pub registry: RegistryId,
    /// The key that signs the ledger's checkpoints. A client pins it at login.
    pub key: PublicKey,
    pub environment: Environment,
    pub version: Text,
}

impl About {
    pub fn of(instance: &Instance) -> Self {
        Self {
            registry: instance.registry.clone(),
            key: instance.key.public(),
            environment: instance.environment.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Overview {
    pub registry: RegistryId,
    pub environment: Environment,
    /// The server's clock, which decides every expiry.
    pub now: Timestamp,
    pub me: User,
    pub counts: Counts,
    /// The newest held call of my groups.
    pub newest_hold: Option<CallId>,
    /// The stops in force.
    pub stops: Vec<Stop>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unreachable: Vec<Unreachable>,
    /// My delegations that end within the hour or just have, where no later one takes over.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub expiring: Vec<Expiring>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Expiring {
    pub id: DelegationId,
    pub agent: AgentName,
    pub expires_at: Timestamp,
}

impl Expiring {
    pub fn summary(&self, now: Timestamp) -> String {
        let when = match self.expires_at > now {
            true => format!("expires in {}", self.expires_at.since(now).rough()),
            false => format!("expired {} ago", now.since(self.expires_at).rough()),
        };
        format!("The delegation of {} {when}", self.agent)
    }
}

/// An owner group with no approver, or a group of `[[notify]]` that owns nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Unreachable {
    pub group: GroupName,
    pub summary: Text,
    pub mend: Text,
}

/// What waits for the person asking.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Counts {
    pub approvals: u64,
    pub admissions: u64,
    pub drift: u64,
    pub incidents: u64,
    /// Capabilities that are suspended, or whose review is due or nearly so.
    pub capabilities: u64,
    pub providers_down: u64,
    /// Pages that are not getting through.
    #[serde(default)]
    pub deliveries_failing: u64,
}

/// The data of each event on `/v1/events`: one at once, one after each change, and one every few
/// seconds regardless. It says only that it is time to read again, so none can be missed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Pulse {
    /// The newest ledger record.
    pub seq: i64,
    /// Differs whenever anything but the traffic of allowed reads has changed.
    pub revision: u64,
}
