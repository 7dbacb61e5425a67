//! The parts of a call that can be erased: its arguments, readings and result.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::model::digest::{Digest, Domain};

keywords! {
    /// The erasable parts of a call, which lie beside the ledger.
    Part {
        Arguments = "arguments",
        /// The facts that approvers were shown.
        Facts = "facts",
        Before = "before",
        Result = "result",
        After = "after",
    }
}

/// A payload with the salt that keeps its digest from being guessed once both are erased.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Sealed)]
pub struct SaltedPayload {
    pub salt: String,
    pub value: Value,
}

impl SaltedPayload {
    pub fn new(value: Value) -> Self {
        Self { salt: hex::encode(rand::random::<[u8; 16]>()), value }
    }

    pub fn digest(&self) -> Digest {
        Self::digest_of(&self.salt, &self.value)
    }

    pub fn digest_of(salt: &str, value: &Value) -> Digest {
        Digest::of_members(Domain::Payload, vec![("salt", &salt.into()), ("value", value)])
    }
}
