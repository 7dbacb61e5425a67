//! One key of the registry handing over to the next.

use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::digest::{Digest, canonical};
use super::ids::RegistryId;
use super::server_key::ServerKey;
use super::signature::{PublicKey, Signature};

/// Both keys sign it. The old key's signature leads forward from the first key, and the new key's
/// keeps a stranger from claiming to have come before it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Succession {
    pub replaces: PublicKey,
    pub key: PublicKey,
    pub by_old: Signature,
    pub by_new: Signature,
}

impl Succession {
    pub fn sign(registry: &RegistryId, old: &ServerKey, new: &ServerKey) -> ssh_key::Result<Self> {
        let (replaces, key) = (old.public(), new.public());
        let message = message(registry, &replaces, &key);
        let by_old = Signature::make(old.private(), &message)?;
        Ok(Self { by_new: Signature::make(new.private(), &message)?, by_old, replaces, key })
    }

    /// What the admin who asks for it signs.
    pub fn digest_of(replaced: &PublicKey) -> Digest {
        Digest::of_bytes(replaced.to_string().as_bytes())
    }

    pub fn follows(&self, registry: &RegistryId, key: &PublicKey) -> bool {
        let message = message(registry, key, &self.key);
        self.replaces == *key
            && key.verifies(&message, &self.by_old)
            && self.key.verifies(&message, &self.by_new)
    }

    /// The newest key that `all`, oldest first, lead to from `trusted`.
    pub fn follow(registry: &RegistryId, trusted: &PublicKey, all: &[Self]) -> PublicKey {
        let step =
            |key, next: &Self| if next.follows(registry, &key) { next.key.clone() } else { key };
        all.iter().fold(trusted.clone(), step)
    }
}

fn message(registry: &RegistryId, replaces: &PublicKey, key: &PublicKey) -> String {
    canonical(
        &json!({"v": 1, "act": "succeed", "registry": registry, "replaces": replaces, "key": key}),
    )
}
