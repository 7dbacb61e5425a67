//! What is fixed about one running server.

use super::ids::{Environment, RegistryId};
use super::keyring::Keyring;
use super::limits::Limits;
use super::secret::Secret;
use super::text::Text;
use super::time::Zone;

pub struct Instance {
    pub registry: RegistryId,
    /// Signs checkpoints, bundles, pages and per-call tokens.
    pub key: Keyring,
    /// Keeps the secrets in a provider's identity from being guessed by their digests.
    pub salt: Secret,
    pub environment: Environment,
    pub timezone: Zone,
    pub limits: Limits,
    /// Names this server in the drift that it sees.
    pub replica: Text,
}
