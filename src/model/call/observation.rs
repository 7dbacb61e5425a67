//! What Sayso read for itself about a call's resources.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::{SaltedPayload, Target};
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub preview: Vec<Preview>,
    /// All of the call's, on its first observation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<Target>,
}

/// A text as it is, and as the call would leave it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Preview {
    pub before: Text,
    pub after: Text,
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
            if !seen.preview.is_empty() {
                bound["preview"] = json!(seen.preview);
            }
            if !seen.targets.is_empty() {
                bound["targets"] = json!(seen.targets);
            }
            bound
        };
        all.iter().map(bound).collect()
    }

    /// The key under which a whole reading is bound. A hold of format version 1 has none.
    pub const READING: &str = "reading";
}

/// A fact that is no longer what an approver saw.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FactChange {
    pub resource: Text,
    pub fact: Text,
    pub before: Value,
    pub after: Value,
}

impl FactChange {
    /// How the facts of a later reading differ from an earlier one's. Where the contract names no
    /// facts, each member of the reading is one.
    pub fn between(earlier: &[Observation], later: &[Observation]) -> Vec<Self> {
        let mut changes = vec![];
        for now in later {
            let then = earlier.iter().find(|then| then.resource == now.resource);
            let mut note = |fact: &str, before: Value, after: Value| {
                changes.push(Self {
                    resource: now.resource.clone(),
                    fact: fact.into(),
                    before,
                    after,
                });
            };
            if then.is_some_and(|then| then.preview != now.preview) {
                note("preview", "as it was approved".into(), "edited since".into());
            }
            if let Some(then) = then.filter(|then| then.targets != now.targets) {
                note("targets", json!(then.targets), json!(now.targets));
            }
            let (before, after) = (then.map(facts_of).unwrap_or_default(), facts_of(now));
            for fact in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
                let [before, after] = [&before, &after].map(|facts| facts.get(fact).copied());
                if before != after {
                    note(
                        fact,
                        before.cloned().unwrap_or_default(),
                        after.cloned().unwrap_or_default(),
                    );
                }
            }
        }
        changes
    }
}

fn facts_of(seen: &Observation) -> BTreeMap<&str, &Value> {
    let named = seen.facts.iter().chain(&seen.relied_on);
    let mut facts: BTreeMap<_, _> = named.map(|(name, it)| (name.raw(), it)).collect();
    match &seen.value {
        _ if !seen.facts.is_empty() => {}
        Value::Object(members) => facts.extend(members.iter().map(|(name, it)| (&**name, it))),
        whole => facts.extend([(Observation::READING, whole)]),
    }
    facts
}
