//! Single sign-on: people by the OIDC device flow, agents by the identity provider's JWTs.

mod agents;
mod device;
mod issuer;
mod people;
mod table;

use std::collections::HashMap;
use std::sync::Mutex;

use issuer::Issuer;
use url::Url;

pub use self::agents::{AgentRefusal, ResourceMetadata};
pub use self::table::SsoTable;
use crate::model::digest::Digest;
use crate::model::secret::Secret;

pub struct Sso {
    table: SsoTable,
    issuer: Issuer,
    client_secret: Option<Secret>,
    /// The server's `/mcp`, as agents name it to the identity provider.
    resource: Url,
    /// Agents' tokens that have been checked, by hash, since a signature is dear.
    checked: Mutex<HashMap<Digest, agents::Checked>>,
}

impl Sso {
    /// The identity provider's name, if people sign on through it.
    pub fn issuer_for_people(&self) -> Option<&str> {
        self.table.client_id.as_ref().map(|_| self.issuer.name())
    }
}
