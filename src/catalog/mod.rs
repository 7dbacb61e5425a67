//! A reviewer's work: proposing, admitting and adopting capabilities, deciding drift, and skills.

mod admission;
mod adoption;
mod capabilities;
mod drafting;
mod drift;
mod known;
mod naming;
mod plan;
mod policy_test;
mod profiles;
mod proposal;
mod skills;
mod tools;

use std::sync::Arc;

pub use self::plan::Planner;
pub use self::skills::Skills;
use crate::authority::Authority;
use crate::gates::compare::Comparer;
use crate::gates::qualify::Qualifier;
use crate::model::instance::Instance;
use crate::providers::Providers;
use crate::store::Store;

pub struct Capabilities {
    pub store: Arc<Store>,
    pub instance: Arc<Instance>,
    pub authority: Arc<Authority>,
    pub providers: Arc<Providers>,
    pub comparer: Arc<Comparer>,
    pub qualifier: Qualifier,
}
