//! The HTTP API's endpoints and messages, shared by the server and its client.

mod access;
mod adoption;
mod audit;
mod calls;
mod capabilities;
mod delegations;
mod drift;
pub mod endpoints;
pub(crate) mod openapi;
pub(crate) mod parameters;
mod people;
mod plan;
mod policy;
mod provider_login;
mod report;
pub mod route;
mod skills;
mod status;

use std::fmt::Display;

pub use access::*;
pub use adoption::*;
pub use audit::*;
pub use calls::*;
pub use capabilities::*;
pub use delegations::*;
pub use drift::*;
pub use people::*;
pub use plan::*;
pub use policy::*;
pub use provider_login::*;
pub use report::*;
use serde::{Deserialize, Serialize};
pub use skills::*;
pub use status::*;
use utoipa::ToSchema;

use crate::model::digest::Digest;
use crate::model::ids::{CapabilityId, RegistryId};
use crate::model::problem::Outcome;
use crate::model::signature::{Act, Statement};
use crate::model::text::Text;
use crate::refuse;

/// The body of an action that takes only a reason.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Because {
    #[serde(default)]
    pub reason: Text,
}

impl Because {
    /// For lifting a stop or resolving an incident, neither of which has a digest.
    pub fn statement(&self, registry: &RegistryId, act: Act, subject: &str) -> Statement {
        Statement::new(registry, act, subject, Digest::ZERO).because(&self.reason)
    }
}

/// The body of an action on something that may have changed since the person looked at it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AsSeen {
    /// If given, the action is refused unless this is the digest of what it would act on.
    pub digest: Option<Digest>,
    #[serde(default)]
    pub reason: Text,
}

impl AsSeen {
    pub fn new(digest: Digest, reason: Text) -> Self {
        Self { digest: Some(digest), reason }
    }

    pub fn resume_statement(&self, registry: &RegistryId, id: &CapabilityId) -> Statement {
        let digest = self.digest.unwrap_or_default();
        Statement::new(registry, Act::Resume, id.as_str(), digest).because(&self.reason)
    }

    pub fn check(
        &self,
        id: impl Display,
        current: impl IntoIterator<Item = Digest>,
    ) -> Outcome<()> {
        if self.digest.is_some_and(|seen| current.into_iter().all(|digest| digest != seen)) {
            refuse!(Stale, "{id} has changed since you saw it; look at it again");
        }
        Ok(())
    }
}

/// On whatever is there now.
impl<T: Into<Text>> From<T> for AsSeen {
    fn from(reason: T) -> Self {
        Self { digest: None, reason: reason.into() }
    }
}

/// The body of an action that takes nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Empty {}
