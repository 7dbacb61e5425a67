//! Checkpoints, exports and erasure.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::ledger::Checkpoint;
use crate::model::digest::{Digest, Domain};
use crate::model::ids::{CallId, RegistryId};
use crate::model::signature::{Act, Statement};
use crate::model::time::Timestamp;

/// The header of an export that says how many records it has, for showing progress.
pub const RECORDS_HEADER: &str = "sayso-records";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Earlier {
    /// The `seq` of a record that was seen before.
    pub earlier: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LedgerHead {
    pub checkpoint: Checkpoint,
    /// The digest of the record that was asked about. Absent if there is no such record.
    pub earlier: Option<Digest>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Export {
    /// Include the arguments, readings and results that are not erased.
    pub payloads: bool,
}

/// Whose payloads to erase.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Erasure {
    /// The calls made before this time.
    Before(Timestamp),
    Call(CallId),
}

impl Erasure {
    /// One signature serves every step.
    pub fn statement(&self, registry: &RegistryId) -> Statement {
        Statement::new(registry, Act::Prune, "payloads", Digest::of(Domain::Act, self))
    }
}

/// One step of erasing, which is short enough not to hold calls up. A dry run needs no signature.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Prune {
    pub erase: Erasure,
    #[serde(default)]
    pub dry_run: bool,
    /// The `next` of the step before.
    pub cursor: Option<CallId>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Pruned {
    pub calls: u64,
    pub payloads: u64,
    /// Calls whose payloads are still needed: open, running, in doubt or under an open incident.
    pub kept: u64,
    /// Absent after the last step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<CallId>,
}
