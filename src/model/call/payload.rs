//! The parts of a call that can be erased: its arguments, readings and result.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::model::digest::{Digest, Domain};
use crate::model::text::Text;
use crate::model::time::Timestamp;

/// One reading of one resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Observation {
    pub resource: Text,
    /// The observer's provider and tool or URL.
    pub source: Text,
    pub at: Timestamp,
    pub value: Value,
    /// Whose the resource says it is.
    pub tenant: Option<Text>,
    pub facts: BTreeMap<Text, Value>,
}

impl Observation {
    /// The readings in a `before` or `after` payload. Empty if there is none.
    pub fn all_in(payload: Option<SaltedPayload>) -> Vec<Self> {
        payload.and_then(|salted| serde_json::from_value(salted.value).ok()).unwrap_or_default()
    }
    /// What an approval binds of these readings: the contract's facts, or else all of the reading.
    pub fn bound(all: &[Self]) -> Value {
        let bound = |seen: &Self| {
            let mut bound =
                json!({"resource": seen.resource, "tenant": seen.tenant, "facts": seen.facts});
            if seen.facts.is_empty() {
                bound[Self::READING] = seen.value.clone();
            }
            bound
        };
        all.iter().map(bound).collect()
    }

    /// The key under which a whole reading is bound. A hold of format version 1 has none.
    pub const READING: &str = "reading";
}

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
        Self { salt: format!("{:032x}", rand::random::<u128>()), value }
    }

    pub fn digest(&self) -> Digest {
        Self::digest_of(&self.salt, &self.value)
    }

    pub fn digest_of(salt: &str, value: &Value) -> Digest {
        Digest::of_members(Domain::Payload, vec![("salt", &salt.into()), ("value", value)])
    }
}
