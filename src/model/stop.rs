//! The stop switch: a standing refusal that covers later delegations too.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::contract::{Contract, EffectClass};
use super::delegation::Terms;
use super::fold::same_name;
use super::ids::{AgentName, ProviderName, StopId, Tenant, UserName};
use super::reason::{Denial, Reason};
use super::user::Remark;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", content = "name", rename_all = "kebab-case")]
pub enum StopScope {
    Agent(AgentName),
    User(UserName),
    Tenant(Tenant),
    Provider(ProviderName),
    Writes,
    All,
}

impl StopScope {
    pub fn catches(&self, terms: &Terms, contract: &Contract) -> bool {
        self.catches_delegation(terms) && self.catches_capability(contract)
    }

    pub fn catches_delegation(&self, terms: &Terms) -> bool {
        self.catches_caller(&terms.agent, &terms.user, terms.tenant.as_ref())
    }

    /// Names are typed by hand, on the delegation and on the stop, so any spelling is caught.
    pub fn catches_caller(
        &self,
        agent: &AgentName,
        user: &UserName,
        tenant: Option<&Tenant>,
    ) -> bool {
        match self {
            Self::Agent(name) => same_name(agent.as_str(), name.as_str()),
            Self::User(name) => same_name(user.as_str(), name.as_str()),
            Self::Tenant(name) => tenant.is_some_and(|it| same_name(it.as_str(), name.as_str())),
            Self::Provider(_) | Self::Writes | Self::All => true,
        }
    }

    /// A look-up is a read, so a stop on writes lets it through.
    pub fn catches_lookup(&self, terms: &Terms, observer: &ProviderName) -> bool {
        match self {
            Self::Provider(name) => name == observer,
            Self::Writes => false,
            _ => self.catches_delegation(terms),
        }
    }

    pub fn catches_capability(&self, contract: &Contract) -> bool {
        match self {
            // A stopped provider is sent nothing, not even an observer's read.
            Self::Provider(name) => {
                contract.provider == *name
                    || contract.observers().any(|(_, it)| it.provider == *name)
            }
            Self::Writes => contract.effect != EffectClass::Read,
            Self::Agent(_) | Self::User(_) | Self::Tenant(_) | Self::All => true,
        }
    }
}

impl fmt::Display for StopScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Agent(name) => write!(f, "agent {name}"),
            Self::User(name) => write!(f, "user {name}"),
            Self::Tenant(name) => write!(f, "tenant {name}"),
            Self::Provider(name) => write!(f, "provider {name}"),
            Self::Writes => f.write_str("all writes"),
            Self::All => f.write_str("everything"),
        }
    }
}

keywords! {
    /// Whether a stop is in force.
    StopState {
        Active = "active",
        Lifted = "lifted",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Stop {
    pub id: StopId,
    pub state: StopState,
    pub scope: StopScope,
    pub placed: Remark,
    pub lifted: Option<Remark>,
}

impl Stop {
    pub fn denial(&self) -> Denial {
        let denial = Reason::Stopped.because(format!("An operator has stopped {}.", self.scope));
        denial.detailed(format_args!("{}: {}", self.id, self.placed.reason.raw()))
    }
}
