//! A provider's identity and tools, in the form that versions pin them.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use serde_json::Value;

use crate::model::capability::{Identity, Pin, PinDigests};
use crate::model::contract::Observer;
use crate::model::digest::{Digest, Domain};
use crate::model::text::Text;
use crate::policy::schema::flaw_in;
use crate::review::Catalog;

/// Who a provider is and what it serves.
pub struct Inventory {
    pub identity: Identity,
    identity_digest: Digest,
    pub tools: BTreeMap<Text, Listed>,
    /// The list as it came, to tell cheaply that the next one is the same.
    as_listed: Option<Vec<Value>>,
}

pub struct Listed {
    /// All of the definitions, in an array, if the name is listed more than once.
    pub definition: Value,
    pub digest: Digest,
    flaw: OnceLock<Option<Text>>,
}

impl Inventory {
    pub fn new(identity: Identity, as_listed: Vec<Value>) -> Self {
        let listed = |(name, definition): (Text, Value)| {
            let digest = Digest::of_json(Domain::Definition, &definition);
            (name, Listed { definition, digest, flaw: OnceLock::new() })
        };
        let tools = Catalog::new(as_listed.iter().cloned()).0.into_iter().map(listed).collect();
        Self {
            identity_digest: Digest::of(Domain::Identity, &identity),
            identity,
            tools,
            as_listed: Some(as_listed),
        }
    }

    /// A provider as an observer's URL uses it: settings, and no tools.
    pub fn unlisted(identity: Identity) -> Self {
        Self { as_listed: None, ..Self::new(identity, vec![]) }
    }

    pub fn is_listing(&self) -> bool {
        self.as_listed.is_some()
    }

    /// Whether an observer of this provider is pinned to this kind of inventory.
    pub fn speaks_for(&self, observer: &Observer) -> bool {
        observer.tool.is_some() == self.is_listing()
    }

    pub fn is(&self, identity: &Identity, as_listed: &[Value]) -> bool {
        self.identity == *identity && self.as_listed.as_deref() == Some(as_listed)
    }

    /// A tool as it is served now. No tool, or one that is gone, has a null definition.
    pub fn pin(&self, tool: Option<&Text>) -> Pin {
        let listed = tool.and_then(|tool| self.tools.get(tool));
        let definition = listed.map(|it| it.definition.clone()).unwrap_or_default();
        Pin { identity: self.identity.clone(), definition }
    }

    /// The digests of [`Self::pin`], without the copy.
    pub fn digests(&self, tool: Option<&Text>) -> PinDigests {
        let listed = tool.and_then(|tool| self.tools.get(tool));
        let gone = || Digest::of_json(Domain::Definition, &Value::Null);
        PinDigests {
            identity: self.identity_digest,
            definition: listed.map_or_else(gone, |it| it.digest),
        }
    }
}

impl Listed {
    /// Why it cannot be admitted.
    pub fn flaw(&self) -> Option<&Text> {
        self.flaw.get_or_init(|| flaw_in(&self.definition)).as_ref()
    }
}
