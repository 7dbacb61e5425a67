//! Authorize: gather the facts about a call, decide on them, and commit the decision.
//!
//! Each named check has a file. These end the gathering early, since what comes after them costs
//! a provider a request or cannot be known without them:
//!
//! | Check | Asks |
//! |---|---|
//! | [`eligibility`] | May this delegation use this version at all? |
//! | [`arguments`] | Do the arguments fit the pinned schema, and hide nothing? |
//! | [`spellings`] | Which resources do its ids mean? |
//! | [`repeats`] | Has this request been made before? |
//! | [`resources`] | Do its resources exist, belong to its tenant, and meet the contract? |
//!
//! These are made by [`decide`], a pure function that dry runs call too:
//!
//! | Check | Asks |
//! |---|---|
//! | [`eligibility`] | Again, as of the moment of the decision |
//! | [`limits`] | Is there room in the rate and the budget? |
//! | [`caps`] | And under each cap? |
//! | [`policy`] | How many people must approve? |
//! | [`approvals`] | Have they, by signature or by a standing grant? |
//! | [`grants`] | Do that grant's conditions cover it? |
//!
//! Whatever a plain read never does is boxed. A future is as large as its largest part, and every
//! call would pay for moving it.

mod approvals;
mod arguments;
mod caps;
mod commit;
mod decide;
mod dry_run;
pub mod eligibility;
mod facts;
mod gather;
mod gather_stored;
mod grants;
mod leasing;
mod limits;
mod offer;
mod pass;
mod policy;
mod refusals;
mod repeats;
mod resources;
mod spellings;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde_json::Value;

pub use self::approvals::why_held;
pub use self::caps::read_caps;
pub use self::decide::{Decision, Disposition, decide};
pub use self::dry_run::DryRunOutcome;
pub use self::facts::Facts;
pub use self::gather_stored::{guarding_incident, requesters};
pub use self::grants::{Candidate, unfit_sibling};
pub use self::offer::StagedOffer;
use self::pass::Pass;
pub use self::policy::PolicyContext;
use super::compare::Comparer;
use super::intent::Submission;
use super::lease::{Leases, ResourceLease};
use super::lookup::ResourceReader;
use super::presence::{Presence, PresenceGuard};
use super::quotas::Quotas;
use super::verdict::Verdict;
use super::verify::EffectVerifier;
use super::vouching::Vouching;
use crate::authority::{ActiveVersion, Authority, RestoreGuard};
use crate::mcp::provider::Fence;
use crate::model::call::Call;
use crate::model::capability::Epoch;
use crate::model::delegation::Delegation;
use crate::model::ids::CallId;
use crate::model::instance::Instance;
use crate::model::reason::Denial;
use crate::policy::rules::Resource;
use crate::providers::{Channel, Permit, Providers, Upstream};
use crate::store::{CommitError, Store};

pub struct Authorizer {
    pub store: Arc<Store>,
    pub instance: Arc<Instance>,
    pub authority: Arc<Authority>,
    pub providers: Arc<Providers>,
    pub restore_guard: Arc<RestoreGuard>,
    pub comparer: Arc<Comparer>,
    pub reader: Arc<ResourceReader>,
    pub verifier: Arc<EffectVerifier>,
    pub vouching: Arc<Vouching>,
    pub leases: Arc<Leases>,
    pub quotas: Arc<Quotas>,
    /// The calls that this process is seeing through, which recovery must leave alone.
    pub running: Presence,
}

/// A committed decision to send one call, once.
pub struct Authorized {
    pub permit: Permit,
    pub call: Call,
    pub version: Arc<ActiveVersion>,
    pub delegation: Arc<Delegation>,
    pub arguments: Arc<Value>,
    pub before: Vec<Resource>,
    pub session: ComparedSession,
    /// Absent for a read.
    pub exclusion: Option<Exclusion>,
    pub running: PresenceGuard,
}

/// The connection that was compared, which is the one that is called.
pub struct ComparedSession {
    pub upstream: Arc<Upstream>,
    pub channel: Channel,
}

/// What keeps other writes off a write's resources.
pub struct Exclusion {
    pub lease: ResourceLease,
    /// When the lease can no longer be relied on.
    pub fence: Fence,
}

/// Every way in which a pass through this gate ends without a permit.
pub enum Interruption {
    Verdict(Verdict),
    /// Wait for this call to be decided, or to finish.
    Wait(CallId),
    /// Something that the pass relied on has changed.
    StartOver,
    /// Authority has changed, up to this epoch.
    Outdated(Epoch),
    /// A denial that is not on record.
    Denied(Denial),
}

impl<T: Into<Denial>> From<T> for Interruption {
    fn from(cause: T) -> Self {
        Self::Denied(cause.into())
    }
}

impl From<CommitError> for Interruption {
    fn from(error: CommitError) -> Self {
        match error {
            CommitError::Outdated(epoch) => Self::Outdated(epoch),
            CommitError::Store(error) => error.into(),
        }
    }
}

impl Authorizer {
    pub async fn authorize(&self, submission: &mut Submission) -> Result<Authorized, Interruption> {
        let mut pass = Pass::begin(self, submission).await?;
        match pass.run().await {
            Err(Interruption::Denied(denial)) => Err(Box::pin(pass.refuse(denial)).await?.into()),
            other => other,
        }
    }
}

impl From<Verdict> for Interruption {
    fn from(verdict: Verdict) -> Self {
        Self::Verdict(verdict)
    }
}

impl Pass<'_> {
    async fn run(&mut self) -> Result<Authorized, Interruption> {
        let mut gathered = self.gather_from_providers().await?;
        let (commit, records) = self.gather_from_store(&mut gathered).await?;

        let decision = decide(&self.facts(&gathered, &records, commit.now()));

        self.commit(commit, decision, gathered, records).await
    }
}
