//! Capability versions, and the tie between each and the signature that admitted it.

use std::collections::BTreeMap;
use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Check;
use super::verification::{Checked, fail};
use crate::model::capability::PinDigests;
use crate::model::digest::{Digest, Domain};

#[derive(Default)]
pub(super) struct Versions {
    all: HashMap<Digest, Version>,
    /// The version that each drift digest was seen on.
    drifted: HashMap<Digest, Digest>,
    batch: Option<Batch>,
}

/// What a version's digest is made of.
#[derive(Deserialize, Serialize)]
pub(super) struct Proposal {
    #[serde(skip_serializing)]
    version: Digest,
    number: u32,
    name: String,
    #[serde(rename(serialize = "contract"))]
    contract_digest: Digest,
    tool: PinDigests,
    observer: Option<PinDigests>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    lookups: BTreeMap<String, PinDigests>,
}

struct Version {
    proposal: Proposal,
    /// The drift item that it is about to be admitted for.
    drift: Option<Digest>,
    owner: Option<String>,
    halted: bool,
}

/// Admissions that share one signature, which is over the list of them all.
struct Batch {
    first_seq: i64,
    signed: Digest,
    members: Vec<Digest>,
}

impl Versions {
    pub fn propose(&mut self, proposal: Proposal) -> Checked {
        if Digest::of(Domain::Version, &proposal) != proposal.version {
            fail!(AuthorizedData, "the version's digest is not that of its tool and contract");
        }
        let version = Version { proposal, drift: None, owner: None, halted: false };
        self.all.insert(version.proposal.version, version);
        Ok(())
    }

    pub fn see_drift(&mut self, digest: Digest, version: Digest) {
        self.drifted.insert(digest, version);
    }

    /// The new version must be the old contract, on just the tool that the reviewer was shown.
    pub fn accept_drift(&mut self, digest: Digest, version: Digest) -> Checked {
        let old = self.drifted.get(&digest).and_then(|old| self.all.get(old));
        let old = old.map(|it| (it.proposal.version, it.proposal.contract_digest));
        let follows = |new: &&mut Version| {
            let Proposal { tool, observer, lookups, contract_digest, .. } = &new.proposal;
            old.is_some_and(|(old, contract)| {
                let mut parts = json!({"version": old, "tool": tool, "observer": observer});
                if !lookups.is_empty() {
                    parts["lookups"] = json!(lookups);
                }
                contract == *contract_digest && Digest::of_json(Domain::Drift, &parts) == digest
            })
        };
        let Some(new) = self.all.get_mut(&version).filter(follows) else {
            fail!(AuthorizedData, "the new version is not the change that was seen");
        };
        new.drift = Some(digest);
        Ok(())
    }

    /// Gives the digest that its reviewer must have signed, alone or in a batch.
    pub fn admit(&mut self, version: Digest, owner: String) -> Checked<Digest> {
        let Some(admitted) = self.all.get_mut(&version) else {
            fail!(AuthorizedData, "this version was never proposed");
        };
        admitted.owner = Some(owner);
        Ok(admitted.drift.take().unwrap_or(version))
    }

    pub fn join_batch(&mut self, seq: i64, signed: Digest, member: Digest) -> Checked {
        // Two renewals in a row sign the same list, and the second begins by repeating a member.
        let is_over =
            |batch: &Batch| batch.signed != signed || batch.members.first() == Some(&member);
        if self.batch.as_ref().is_some_and(is_over) {
            self.end_batch()?;
        }
        let batch = Batch { first_seq: seq, signed, members: Vec::new() };
        self.batch.get_or_insert(batch).members.push(member);
        Ok(())
    }

    /// A batch is one transaction, so it is whole by the next call or checkpoint.
    pub fn end_batch(&mut self) -> Checked {
        match self.batch.take() {
            Some(batch) if Digest::of(Domain::Batch, &batch.members) != batch.signed => {
                let cause = "what was admitted from here on is not what its reviewer signed";
                Err(Check::Signature.because(cause).at(batch.first_seq))
            }
            _ => Ok(()),
        }
    }

    pub fn set_halted(&mut self, version: Digest, halted: bool) {
        self.all.entry(version).and_modify(|it| it.halted = halted);
    }

    /// The owner group of a version that may serve calls.
    pub fn serving(&self, version: Digest) -> Option<&str> {
        self.all.get(&version).filter(|it| !it.halted)?.owner.as_deref()
    }
}
