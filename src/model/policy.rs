//! The policy set as it is stored, and what is found wrong in one.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::digest::Digest;
use super::ids::{CapabilityId, RegistryId};
use super::signature::{Act, Statement};
use super::text::Text;
use super::user::Remark;

/// The Cedar policy set in force.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PolicyText {
    pub digest: Digest,
    pub text: Text,
    pub applied: Remark,
}

impl PolicyText {
    pub fn statement(registry: &RegistryId, text: &str) -> Statement {
        Statement::new(registry, Act::ApplyPolicy, "policy", Digest::of_bytes(text.as_bytes()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PolicyFinding {
    /// The policy's `@id`.
    pub policy: Text,
    pub line: Option<usize>,
    pub message: Text,
    /// Those that it is true of. Empty if it is true of any.
    pub capabilities: Vec<CapabilityId>,
}
