//! What Sayso read for itself about a call's resources.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::SaltedPayload;
use crate::model::text::Text;
use crate::model::time::Timestamp;

/// One reading of one resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Observation {
    pub resource: Text,
    /// The provider's own spelling of the id, if the contract gives one that differs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub canonical: Option<Text>,
    /// The observer's provider and tool or URL. Empty if there is no observer.
    pub source: Text,
    pub at: Timestamp,
    pub value: Value,
    /// Whose the resource says it is.
    pub tenant: Option<Text>,
    pub facts: BTreeMap<Text, Value>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub lookups: BTreeMap<Text, LookupReading>,
    /// Where the contract names no facts: what its rules read of the look-ups, by path.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub relied_on: BTreeMap<Text, Value>,
    /// The contract's `[show]`, by label.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub shown: BTreeMap<Text, Value>,
}

/// What one named look-up returned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LookupReading {
    pub source: Text,
    pub at: Timestamp,
    pub value: Value,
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
            if !seen.relied_on.is_empty() {
                bound["relied_on"] = json!(seen.relied_on);
            }
            bound
        };
        all.iter().map(bound).collect()
    }

    /// The key under which a whole reading is bound. A hold of format version 1 has none.
    pub const READING: &str = "reading";
}
