//! The registry as a whole: what it is, what needs me, what changed.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use crate::model::digest::Digest;
use crate::model::ids::{CallId, Environment, RegistryId};
use crate::model::ledger::{Actor, RecordKind};
use crate::model::signature::{Act, PublicKey, Statement};
use crate::model::stop::Stop;
use crate::model::text::Text;
use crate::model::time::Timestamp;
use crate::model::user::{Remark, User};

/// What a registry says of itself, and a client pins at login.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct About {
    pub registry: RegistryId,
    /// The key that signs the ledger's checkpoints. A client pins it at login.
    pub key: PublicKey,
    pub environment: Environment,
    pub version: Text,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LedgerEntry {
    pub seq: i64,
    pub at: Timestamp,
    pub kind: RecordKind,
    pub actor: Actor,
    pub subject: Text,
    pub data: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LedgerFilter {
    pub subject: Option<Text>,
    pub kind: Option<RecordKind>,
    /// The kinds that start with this word and a dot, such as `call` or `user`.
    pub family: Option<Text>,
    #[param(value_type = Option<String>)]
    pub actor: Option<Actor>,
}

/// The Cedar policy set in force.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PolicyText {
    pub digest: Digest,
    pub text: Text,
    pub applied: Remark,
}

impl PolicyText {
    pub fn statement(registry: &RegistryId, text: &str) -> Statement {
        Statement::new(registry, Act::ApplyPolicy, "policy", Digest::of_bytes(text.as_bytes()))
    }
}
