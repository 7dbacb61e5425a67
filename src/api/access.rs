//! Signing on, and replacing keys and tokens.

use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use super::route::Signatory;
use super::{About, Session};
use crate::model::digest::Digest;
use crate::model::ids::{RegistryId, UserName};
use crate::model::secret::Secret;
use crate::model::signature::{Act, PublicKey, Signature, Statement};
use crate::model::succession::Succession;
use crate::model::text::Text;
use crate::model::time::Timestamp;
use crate::model::user::User;

/// What a client needs before login.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Welcome {
    #[serde(flatten)]
    pub about: About,
    /// Where other machines reach the server, if its configuration says.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub public_url: Option<Url>,
    /// The identity provider, if people can sign on through one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sso_issuer: Option<Text>,
    /// The server's clock, by which signatures are dated.
    #[serde(default)]
    pub now: Timestamp,
    /// How the registry's first key led to `key`, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub successions: Vec<Succession>,
}

/// Where to send a person, and what to poll with meanwhile (RFC 8628).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SignOnPrompt {
    pub url: Text,
    pub user_code: Text,
    pub device_code: Secret,
    /// Seconds between polls.
    pub interval: u32,
    /// Seconds until the codes expire.
    pub expires_in: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SignOnPoll {
    pub device_code: Secret,
    /// The last interval that the server named.
    pub interval: u32,
    /// The key that this person signs with, and its signature over the device code.
    pub key: PublicKey,
    pub signature: Signature,
}

impl SignOnPoll {
    pub fn statement(registry: &RegistryId, device_code: &Secret) -> Statement {
        Statement::new(registry, Act::SignOn, "device-code", device_code.hash())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum SignOnProgress {
    Pending { interval: u32 },
    Done { session: Box<Session> },
}

/// The key to follow the one in force, which signs for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    pub key: PublicKey,
}

impl NewKey {
    pub fn statement(&self, registry: &RegistryId, user: &UserName) -> Statement {
        let digest = Digest::of_bytes(self.key.to_string().as_bytes());
        Statement::new(registry, Act::ReplaceKey, user.as_str(), digest)
    }
}

/// It is signed, so that a token alone cannot be traded for another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {}

impl NewToken {
    /// `subject` is a person's name or a delegation's id. It binds the token that is presented.
    pub fn statement(by: Signatory<'_>, subject: &str) -> Statement {
        Statement::new(by.registry, Act::ReplaceToken, subject, by.token.hash())
    }
}

/// A person whose key and tokens have been forgotten.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Reset {
    #[serde(flatten)]
    pub user: User,
    /// Absent for somebody who signs on through the identity provider.
    pub invite: Option<Secret>,
    pub expires_at: Option<Timestamp>,
}

impl Reset {
    pub fn statement(registry: &RegistryId, user: &UserName) -> Statement {
        Statement::new(registry, Act::ResetUser, user.as_str(), Digest::ZERO)
    }
}

/// A request to replace the registry's key, if it is still this one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReplaceRegistryKey {
    pub replaces: PublicKey,
}

impl ReplaceRegistryKey {
    pub fn statement(&self, registry: &RegistryId) -> Statement {
        let digest = Succession::digest_of(&self.replaces);
        Statement::new(registry, Act::ReplaceRegistryKey, registry.as_str(), digest)
    }
}
