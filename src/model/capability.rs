//! Capability versions: a pinned tool, its contract, and where it stands.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::contract::{Contract, Expectation, ObserverPins, Slot};
use super::digest::{Digest, Domain};
use super::ids::{CapabilityId, UserName};
use super::problem::Outcome;
use super::reason::{Denial, Reason};
use super::text::Text;
use super::time::Timestamp;
use super::user::Remark;
use crate::refuse;

/// Rises with every change to authority. A decision commits only under the epoch that it read.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(transparent)]
pub struct Epoch(pub i64);

keywords! {
    /// Where a capability version stands.
    Lifecycle {
        Proposed = "proposed",
        /// Checked, without a passing receipt.
        Inspected = "inspected",
        Qualified = "qualified",
        Admitted = "admitted",
        /// Admitted, and it has served a call.
        Monitored = "monitored",
        Suspended = "suspended",
        Retired = "retired",
    }
}

impl Lifecycle {
    /// Waiting for a reviewer.
    pub fn is_candidate(self) -> bool {
        matches!(self, Self::Proposed | Self::Inspected | Self::Qualified)
    }

    pub fn is_serving(self) -> bool {
        matches!(self, Self::Admitted | Self::Monitored)
    }

    fn leads_to(self, next: Self) -> bool {
        match next {
            Self::Proposed => false,
            Self::Inspected | Self::Qualified => self.is_candidate(),
            Self::Admitted => matches!(self, Self::Qualified | Self::Suspended),
            Self::Monitored => matches!(self, Self::Admitted | Self::Suspended),
            Self::Suspended => self.is_serving(),
            Self::Retired => self != Self::Retired,
        }
    }
}

/// Which program or endpoint a provider is, part by part. Parts that may hold a secret are
/// salted digests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(transparent)]
pub struct Identity(pub BTreeMap<Text, Text>);

/// A tool as one provider served it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Pin {
    pub identity: Identity,
    /// The whole tool object. Null for an observer that is a URL, and for a tool that is gone.
    pub definition: Value,
}

impl Pin {
    pub fn digests(&self) -> PinDigests {
        PinDigests {
            identity: Digest::of(Domain::Identity, &self.identity),
            definition: Digest::of_json(Domain::Definition, &self.definition),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PinDigests {
    pub identity: Digest,
    pub definition: Digest,
}

impl ObserverPins<Pin> {
    pub fn digests(&self) -> ObserverPins<PinDigests> {
        let mut digests = ObserverPins::default();
        self.iter().for_each(|(slot, pin)| digests.set(slot, pin.digests()));
        digests
    }
}

impl ObserverPins<PinDigests> {
    /// Completes the parts of a digest. Stored digests have no `lookups` where there are none.
    pub fn added_to(&self, mut parts: Value) -> Value {
        parts["observer"] = json!(self.resource);
        if !self.lookups.is_empty() {
            parts["lookups"] = json!(self.lookups);
        }
        parts
    }
}

/// One immutable version of a capability, and what has become of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Capability {
    pub id: CapabilityId,
    /// Counts up from 1. It is part of the digest, so a retired version can never come back.
    pub number: u32,
    pub digest: Digest,
    pub state: Lifecycle,
    /// The tool name that agents see.
    pub name: Text,
    pub contract: Contract,
    /// The contract as it was written, with its comments.
    pub contract_text: Text,
    pub pin: Pin,
    pub observer_pin: Option<Pin>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub lookup_pins: BTreeMap<Text, Pin>,
    pub proposed_by: UserName,
    pub proposed_at: Timestamp,
    pub receipt: Option<Receipt>,
    #[serde(default)]
    pub waiver: Option<Waiver>,
    pub admission: Option<Admission>,
    pub first_served_at: Option<Timestamp>,
    /// Why it is suspended or retired.
    pub halt: Option<Remark>,
}

/// What a reviewer signs.
pub fn version_digest(
    number: u32,
    name: &Text,
    contract: &Contract,
    tool: &Pin,
    observers: &ObserverPins<PinDigests>,
) -> Digest {
    let parts = json!({
        "number": number,
        "name": name,
        "contract": Digest::of(Domain::Contract, contract),
        "tool": tool.digests(),
    });
    Digest::of_json(Domain::Version, &observers.added_to(parts))
}

impl Capability {
    pub fn version_digest(&self) -> Digest {
        let observers = self.observer_pins().digests();
        version_digest(self.number, &self.name, &self.contract, &self.pin, &observers)
    }

    pub fn observer_pins(&self) -> ObserverPins<Pin> {
        ObserverPins { resource: self.observer_pin.clone(), lookups: self.lookup_pins.clone() }
    }

    pub fn pin_of(&self, slot: Slot<'_>) -> Option<&Pin> {
        match slot {
            Slot::Resource => self.observer_pin.as_ref(),
            Slot::Lookup(name) => self.lookup_pins.get(name),
        }
    }

    pub fn contract_digest(&self) -> Digest {
        Digest::of(Domain::Contract, &self.contract)
    }

    pub fn move_to(&mut self, next: Lifecycle) -> Outcome<()> {
        if !self.state.leads_to(next) {
            refuse!(Conflict, "{} is {} and cannot become {next}", self.id, self.state);
        }
        self.state = next;
        Ok(())
    }

    pub fn check_serving(&self) -> Result<(), Denial> {
        let (reason, state) = match self.state {
            state if state.is_serving() => return Ok(()),
            // Sayso itself suspends only for drift.
            Lifecycle::Suspended if self.halt.as_ref().is_some_and(|it| it.by.is_none()) => (
                Reason::CapabilitySuspended,
                "suspended, since its provider has changed. A reviewer must look at `sayso drift list` \
                 and accept the change with --carry-over",
            ),
            Lifecycle::Suspended => {
                (Reason::CapabilitySuspended, "suspended until a reviewer resumes it")
            }
            _ => (Reason::CapabilityRetired, "no longer in service"),
        };
        let denial = reason.because(format!("{} is {state}.", self.id));
        Err(Denial { detail: self.halt.as_ref().map(|halt| halt.reason.clone()), ..denial })
    }

    pub fn input_schema(&self) -> &Value {
        &self.pin.definition["inputSchema"]
    }

    /// Why its high findings were accepted, if they were for this very definition.
    pub fn waived(&self) -> Option<&Remark> {
        let waiver = self.waiver.as_ref()?;
        (waiver.definition == self.pin.digests().definition).then_some(&waiver.remark)
    }

    pub fn review_due(&self) -> Option<Timestamp> {
        self.admission.as_ref().map(|admission| admission.at + self.contract.review_every)
    }
}

/// A reviewer's acceptance of what the scan finds in one definition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Waiver {
    pub definition: Digest,
    pub remark: Remark,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Admission {
    pub by: UserName,
    /// The latest review: admitting a version again renews it.
    pub at: Timestamp,
    /// Delegations issued at or after this epoch cover the version. A carry-over keeps the
    /// epoch of the version before.
    pub covered_since: Epoch,
    /// When any version of this capability was first admitted.
    pub known_since: Epoch,
    /// Every write refuses an argument that its schema does not declare. Unset in format version
    /// 1, whose versions refuse one only if something checks their arguments, until the next review.
    #[serde(default)]
    pub declared_arguments_only: bool,
    /// The schema's `format` describes a value and does not check it. Unset in format version 1.
    #[serde(default)]
    pub format_is_annotation: bool,
}

keywords! {
    /// Something that Sayso cannot vouch for about a capability.
    EvidenceGap {
        NoTenantBoundary = "no-tenant-boundary",
        NoVerifier = "no-verifier",
        SelfReported = "self-reported",
        StaticCredential = "static-credential",
    }
}

impl EvidenceGap {
    pub fn explain(self) -> &'static str {
        match self {
            Self::NoTenantBoundary => "no tenant boundary: any delegation may name any resource",
            Self::NoVerifier => "no verifier: Sayso does not check that a write happened",
            Self::SelfReported => "self-reported: the effect is read from the provider that acts",
            Self::StaticCredential => {
                "static credential: the provider is not told whose call it is"
            }
        }
    }
}

/// What qualifying one exact version found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Receipt {
    pub version: Digest,
    pub at: Timestamp,
    /// The policy that the cases ran under. Under another, the receipt is no longer current.
    pub policy: Digest,
    pub passed: bool,
    pub checks: Vec<Check>,
    pub cases: Vec<CaseResult>,
    pub total: usize,
    pub executed: usize,
    pub denials: usize,
    pub unexpected_grants: usize,
    pub evidence_gaps: Vec<EvidenceGap>,
}

impl Receipt {
    /// For the store and the ledger, where anybody could read them for good.
    pub fn without_readings(mut self) -> Self {
        self.cases.iter_mut().for_each(|case| case.readings.clear());
        self
    }

    /// The first few things that went wrong, in one line.
    pub fn failures(&self) -> String {
        let checks =
            self.checks.iter().filter_map(|it| Some(it.failure.as_ref()?.raw().to_owned()));
        // After a failed check no case runs, and saying so of each would bury the cause.
        let mut all: Vec<_> = checks.collect();
        if all.is_empty() {
            let wrong = self.cases.iter().filter(|case| case.actual != Some(case.expected));
            all.extend(wrong.map(|CaseResult { name, expected, actual, detail, .. }| {
                let actual = actual.map_or("not run", |it| it.as_str());
                let why =
                    if detail.is_blank() { String::new() } else { format!(" ({})", detail.raw()) };
                format!("{} should be {expected} and was {actual}{why}", name.raw())
            }));
        }
        all.truncate(3);
        all.join("; ")
    }
}

/// A check of the definition or the contract that makes no call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Check {
    pub name: Text,
    /// Absent when it passed.
    pub failure: Option<Text>,
}

/// A dry run through the broker's gates.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct CaseResult {
    pub name: Text,
    pub expected: Expectation,
    /// Absent when the case could not be run.
    pub actual: Option<Expectation>,
    pub detail: Text,
    /// What the observers returned, if the case failed. Only the reviewer who ran it is shown them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub readings: Vec<Text>,
}
