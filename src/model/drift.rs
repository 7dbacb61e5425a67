//! A provider that no longer serves what was pinned.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::capability::Pin;
use super::contract::ObserverPins;
use super::digest::{Digest, Domain};
use super::ids::{CallId, CapabilityId, DriftId, GrantId, ProviderName};
use super::text::Text;
use super::time::Timestamp;
use super::user::Remark;

keywords! {
    /// How grave a change to a definition is, mildest first.
    ChangeClass {
        Equivalent = "equivalent",
        Wording = "wording",
        Narrows = "narrows",
        Reshapes = "reshapes",
        Widens = "widens",
    }
}

keywords! {
    /// What drifted, gravest last.
    DriftCause {
        Definition = "definition",
        Observer = "observer",
        Missing = "missing",
        Identity = "identity",
    }
}

keywords! {
    /// Where a drift item stands.
    DriftState {
        Open = "open",
        Accepted = "accepted",
        Rejected = "rejected",
        /// Its version was retired or resumed, so nothing is left to decide.
        Closed = "closed",
    }
}

/// A version has at most one open item, which follows what the provider last served.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Drift {
    pub id: DriftId,
    pub state: DriftState,
    /// Covers the pinned version and what was seen. A decision names it.
    pub digest: Digest,
    pub capability: CapabilityId,
    pub version: Digest,
    pub provider: ProviderName,
    pub cause: DriftCause,
    pub class: ChangeClass,
    /// The gravest change to the tool or its observers, in words, or else that to the provider.
    pub summary: Text,
    /// Present if the provider's identity has changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<IdentityChange>,
    pub suspends: bool,
    /// The holds and grants that its suspension voided.
    pub voided_holds: Vec<CallId>,
    pub voided_grants: Vec<GrantId>,
    /// The server that saw it.
    pub replica: Text,
    pub seen_at: Timestamp,
    pub seen: Pin,
    pub seen_observer: Option<Pin>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub seen_lookups: BTreeMap<Text, Pin>,
    pub decision: Option<Remark>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct IdentityChange {
    pub summary: Text,
    /// The class of what changed besides, if anything did.
    pub besides: Option<ChangeClass>,
}

impl Drift {
    /// What a table says of it, below the change of identity that its provider's items share.
    pub fn own_change(&self) -> (ChangeClass, Text) {
        match self.identity.as_ref().map(|it| it.besides) {
            Some(None) => (ChangeClass::Equivalent, "the tool itself is unchanged".into()),
            besides => (besides.flatten().unwrap_or(self.class), self.summary.clone()),
        }
    }

    /// The line above such a table.
    pub fn identity_note(&self) -> Option<Text> {
        let change = self.identity.as_ref()?.summary.raw();
        Some(
            format!(
                "{} has another identity, which widens each of its tools: {change}",
                self.provider
            )
            .into(),
        )
    }

    pub fn digest_of(version: Digest, seen: &Pin, observers: &ObserverPins<Pin>) -> Digest {
        let parts = serde_json::json!({"version": version, "tool": seen.digests()});
        Digest::of_json(Domain::Drift, &observers.digests().added_to(parts))
    }

    pub fn seen_observers(&self) -> ObserverPins<Pin> {
        ObserverPins { resource: self.seen_observer.clone(), lookups: self.seen_lookups.clone() }
    }
}
