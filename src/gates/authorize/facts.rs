//! All that a decision rests on.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use super::PolicyContext;
use super::policy::PolicyOutcome;
use crate::gates::doubts::Doubt;
use crate::gates::invocation::Invocation;
use crate::model::approval::Grant;
use crate::model::call::{Call, CapCheck, LimitCheck, Request};
use crate::model::delegation::Delegation;
use crate::model::ids::{IncidentId, UserName};
use crate::model::stop::Stop;
use crate::model::text::Text;
use crate::model::time::Span;

pub struct Facts<'a> {
    pub invocation: Invocation<'a>,
    pub context: PolicyContext<'a>,
    pub basis: Basis<'a>,
    /// With its resources and its amount as the observer showed them.
    pub request: &'a Request,
    /// How the agent spelt those resources, where the contract gives a canonical id.
    pub aliases: &'a [Text],
    /// Absent if the call has no amount.
    pub limit: Option<&'a LimitCheck>,
    pub caps: &'a [CapCheck],
    /// Policy's answer, if it was asked ahead so as not to hold the store's writer up.
    pub forecast: Option<&'a PolicyOutcome>,
    pub records: &'a StoredFacts,
}

/// Where the call's authority comes from.
#[derive(Clone, Copy)]
pub enum Basis<'a> {
    Delegated {
        delegation: &'a Delegation,
        stops: &'a [Stop],
        /// How long the agent stays on the line if the call is held.
        patience: Span,
    },
    /// A dry run takes the delegation and the admission for granted.
    Assumed,
}

/// What the store says that bears on the call.
#[derive(Default)]
pub struct StoredFacts {
    /// Calls of the capability within the window of its `max_calls`.
    pub sent_in_window: i64,
    /// Of the delegation's budget, in minor units.
    pub spent: i64,
    pub earlier: OpenRequest,
    /// An open incident on the call's resources.
    pub incident: Option<IncidentId>,
    pub doubt: Option<Doubt>,
    /// Left empty if nobody can be needed.
    pub people: Signers,
}

/// The open call that a request resumes.
#[derive(Default)]
pub enum OpenRequest {
    #[default]
    None,
    /// Its facts are still those that approvers were shown.
    Open(Call),
    /// Its facts have changed, so no signature on it counts.
    Outdated(Call),
}

/// Whose word could count, and how much has been asked of them already.
#[derive(Default)]
pub struct Signers {
    /// Those whose own request this is, where the contract bars self-approval.
    pub barred: BTreeSet<UserName>,
    /// Of those who signed the open call or a grant, the ones who still own the capability.
    pub owners: BTreeSet<UserName>,
    pub grants: Vec<Grant>,
    /// The delegation's other calls that wait for people.
    pub open_holds: u64,
}

static NO_RECORDS: LazyLock<StoredFacts> = LazyLock::new(StoredFacts::default);

impl<'a> Facts<'a> {
    /// As if nothing had been sent or signed before: a trial must not depend on today's traffic.
    pub fn of_dry_run(
        invocation: Invocation<'a>,
        context: PolicyContext<'a>,
        request: &'a Request,
        limit: Option<&'a LimitCheck>,
    ) -> Self {
        Self {
            invocation,
            context,
            basis: Basis::Assumed,
            request,
            aliases: &[],
            limit,
            caps: &[],
            forecast: None,
            records: &NO_RECORDS,
        }
    }
}

impl OpenRequest {
    pub fn open(&self) -> Option<&Call> {
        match self {
            Self::Open(call) => Some(call),
            Self::None | Self::Outdated(_) => None,
        }
    }
}
