//! A delegation: the authority that a person lends an agent, and its bounds.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wildmatch::WildMatch;

use super::capability::{Capability, Epoch};
use super::contract::Contract;
use super::digest::{Digest, Domain};
use super::ids::{AgentName, DataClass, DelegationId, RegistryId, Tenant, UserName, Workflow};
use super::money::Money;
use super::reason::{Denial, Reason};
use super::signature::{Act, Statement};
use super::text::Text;
use super::time::Timestamp;
use super::user::Remark;

keywords! {
    /// Whether a delegation's token works.
    DelegationState {
        Active = "active",
        Expired = "expired",
        Revoked = "revoked",
    }
}

/// The versions whose id matches a pattern and that were admitted by an epoch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Cover {
    /// Globs over capability ids.
    pub patterns: Vec<Text>,
    pub as_of: Epoch,
    /// It leaves out whatever could reach another tenant's data without saying so.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub bounded_only: bool,
}

impl Cover {
    pub fn names(&self, contract: &Contract) -> bool {
        let is_bounded = contract.has_tenant_boundary() || contract.waives_tenant_boundary();
        let matches = |glob: &Text| matches_glob(glob.raw(), contract.id.as_str());
        (is_bounded || !self.bounded_only) && self.patterns.iter().any(matches)
    }
}

/// Most patterns are an id, or a prefix and a star, and every call is matched against them.
fn matches_glob(glob: &str, id: &str) -> bool {
    match glob.find(['*', '?']).map(|at| glob.split_at(at)) {
        None => glob == id,
        Some((prefix, rest)) => {
            id.starts_with(prefix) && (rest == "*" || WildMatch::new(glob).matches(id))
        }
    }
}

/// What the issuer signs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Terms {
    pub agent: AgentName,
    /// Whom the agent acts for. They need not be enrolled.
    pub user: UserName,
    pub tenant: Option<Tenant>,
    pub workflow: Option<Workflow>,
    pub purpose: Option<Text>,
    pub expires_at: Timestamp,
    pub covers: Vec<Cover>,
    pub data: BTreeSet<DataClass>,
    /// The issuer named no data classes, so extending it adds those of the new capabilities.
    pub data_follows_cover: bool,
    pub limit: Option<Money>,
    pub budget: Option<Money>,
    /// The agent's name at the identity provider, whose JWT then stands in for a token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<Text>,
}

impl Terms {
    pub fn digest(&self) -> Digest {
        Digest::of(Domain::Terms, self)
    }

    pub fn statement(&self, registry: &RegistryId, id: &DelegationId) -> Statement {
        Statement::new(registry, Act::Delegate, id.as_str(), self.digest())
    }

    pub fn covers(&self, capability: &Capability) -> bool {
        let admission = capability.admission.as_ref();
        admission.is_some_and(|it| self.reaches(&capability.contract, it.covered_since))
    }

    /// Whether it covers this version or an earlier one. If not, the agent must not learn that
    /// the tool exists.
    pub fn ever_covered(&self, capability: &Capability) -> bool {
        let admission = capability.admission.as_ref();
        admission.is_some_and(|it| self.reaches(&capability.contract, it.known_since))
    }

    fn reaches(&self, contract: &Contract, since: Epoch) -> bool {
        self.covers.iter().any(|cover| cover.as_of >= since && cover.names(contract))
    }

    /// Checks that the capability was qualified for this workflow, data and tenancy.
    pub fn suit(&self, capability: &Capability) -> Result<(), Denial> {
        let contract = &capability.contract;
        let in_workflow = self.workflow.as_ref().is_some_and(|it| contract.workflows.contains(it));
        if !contract.workflows.is_empty() && !in_workflow {
            let cause = format!("{} is not qualified for the delegation's workflow.", contract.id);
            return Err(Reason::WrongWorkflow.because(cause));
        }
        if let Some(class) = contract.data.difference(&self.data).next() {
            let cause = format!("The delegation does not allow access to {class} data.");
            return Err(Reason::DataNotDelegated.because(cause));
        }
        if contract.has_tenant_boundary() && self.tenant.is_none() {
            let cause = format!("{} needs a delegation that names a tenant.", contract.id);
            return Err(Reason::NoTenant.because(cause));
        }
        if contract.is_payment() && contract.amount.is_none() && self.budget.is_some() {
            let cause = format!(
                "The contract of {} has no [amount], so a delegation with a budget cannot call \
                 it.",
                contract.id
            );
            return Err(Reason::NoAmount.because(cause));
        }
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Delegation {
    pub id: DelegationId,
    pub state: DelegationState,
    #[serde(flatten)]
    pub terms: Terms,
    pub issuer: UserName,
    /// Others who renewed or extended it. They are its issuers too, where self-approval is barred.
    pub amended_by: BTreeSet<UserName>,
    pub issued_at: Timestamp,
    /// How much of the budget is reserved.
    pub spent: Option<Money>,
    pub revocation: Option<Remark>,
    /// The store was restored, so what it has spent is not known. It counts as expired until a
    /// person renews it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_renewal: bool,
}

impl Delegation {
    pub fn state_at(&self, now: Timestamp) -> DelegationState {
        match self.revocation {
            Some(_) => DelegationState::Revoked,
            None if now >= self.terms.expires_at || self.awaits_renewal => DelegationState::Expired,
            None => DelegationState::Active,
        }
    }

    pub fn check_alive(&self, now: Timestamp) -> Result<(), Denial> {
        match self.state_at(now) {
            DelegationState::Active => Ok(()),
            DelegationState::Expired if self.awaits_renewal => Err(Reason::DelegationExpired
                .because(
                    "Sayso was restored from a backup, and a person must renew the delegation.",
                )),
            DelegationState::Expired => Err(Reason::DelegationExpired
                .because(format!(
                    "The delegation expired at {}. Its issuer can run `sayso delegations renew {} --expires 8h`.",
                    self.terms.expires_at, self.id
                ))),
            DelegationState::Revoked => {
                Err(Reason::DelegationRevoked.because("The delegation was revoked."))
            }
        }
    }

    /// The people whose own request a call under this delegation is.
    pub fn requesters(&self) -> BTreeSet<UserName> {
        [&self.terms.user, &self.issuer].into_iter().chain(&self.amended_by).cloned().collect()
    }
}
