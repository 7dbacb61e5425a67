//! Logging in to a provider.

use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use crate::model::ids::{ProviderName, RegistryId};
use crate::model::secret::Secret;
use crate::model::signature::{Act, Statement};
use crate::model::time::Span;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BeginLogin {
    /// Where the person's client listens on its own loopback, for the browser to come back.
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LoginPrompt {
    /// What the person opens in a browser.
    #[schema(value_type = String)]
    pub url: Url,
    /// Where the browser is sent back to, with this `state`.
    #[schema(value_type = String)]
    pub redirect_uri: Url,
    pub state: Secret,
    /// To be handed back. Only the server can read it.
    pub ticket: Secret,
}

impl LoginPrompt {
    pub const LASTS: Span = Span::minutes(15);
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FinishLogin {
    pub ticket: Secret,
    /// The address that the browser ended at.
    pub answer: Secret,
}

impl FinishLogin {
    pub fn statement(&self, registry: &RegistryId, provider: &ProviderName) -> Statement {
        Statement::new(registry, Act::LogIn, &format!("providers/{provider}"), self.answer.hash())
    }
}
