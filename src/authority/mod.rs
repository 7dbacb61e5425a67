//! What agents may do: delegations, grants, stops and policy, and the snapshot of all of them.

mod active_version;
mod delegations;
mod impact;
mod policy;
mod restore;
mod snapshot;
mod voiding;
mod withdrawal;

use std::sync::Arc;

pub use self::active_version::{ActiveVersion, Compiled};
pub use self::policy::put_in_force;
pub use self::restore::{HeadFile, RestoreGuard};
pub use self::snapshot::Snapshot;
pub use self::voiding::{close_drift, halt};
use crate::identity::People;
use crate::model::instance::Instance;
use crate::providers::Providers;
use crate::store::Store;

pub struct Authority {
    store: Arc<Store>,
    instance: Arc<Instance>,
    people: Arc<People>,
    providers: Arc<Providers>,
    snapshots: snapshot::Cache,
}

impl Authority {
    pub fn new(
        store: Arc<Store>,
        instance: Arc<Instance>,
        people: Arc<People>,
        providers: Arc<Providers>,
    ) -> Self {
        Self { store, instance, people, providers, snapshots: Default::default() }
    }
}
