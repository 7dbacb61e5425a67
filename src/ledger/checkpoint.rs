//! The registry's signed word on where its ledger stood.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use ssh_key::PrivateKey;
use utoipa::ToSchema;

use super::{Actor, Event, FORMAT, Record};
use crate::model::digest::{Digest, canonical};
use crate::model::ids::RegistryId;
use crate::model::json;
use crate::model::signature::{PublicKey, Signature};
use crate::model::time::Timestamp;

/// A record's number and the digest of its line, which stands for all the lines before it too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Mark {
    pub seq: i64,
    pub hash: Digest,
}

keywords! {
    /// What the registry's own signature is on.
    Attestation {
        Checkpoint = "checkpoint",
        Bundle = "bundle",
    }
}

/// The signature is over the canonical JSON of all the other fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Checkpoint {
    pub v: u32,
    pub act: Attestation,
    pub registry: RegistryId,
    pub at: Timestamp,
    pub seq: i64,
    pub hash: Digest,
    /// It ends an export, so that one cut off at any other checkpoint does not pass as whole.
    #[serde(rename = "final")]
    pub is_final: bool,
    /// How many `payload` lines come before it. Only an export has any.
    pub payloads: u64,
    pub signature: Signature,
}

impl Checkpoint {
    /// Not yet signed.
    pub fn of(registry: &RegistryId, Mark { seq, hash }: Mark, at: Timestamp) -> Self {
        Self {
            v: FORMAT,
            act: Attestation::Checkpoint,
            registry: registry.clone(),
            at,
            seq,
            hash,
            is_final: false,
            payloads: 0,
            signature: Signature(String::new()),
        }
    }

    pub fn sign(self, key: &PrivateKey) -> ssh_key::Result<Self> {
        let signature = Signature::make(key, &signed_part(json::to_value(&self)))?;
        Ok(Self { signature, ..self })
    }

    pub fn is_signed_by(&self, key: &PublicKey) -> bool {
        self.act == Attestation::Checkpoint
            && key.verifies(&signed_part(json::to_value(self)), &self.signature)
    }

    /// What the last line of an export's last bytes claims, unchecked.
    pub fn ending(tail: &[u8]) -> Option<Self> {
        let line = tail.trim_ascii_end().rsplit(|byte| *byte == b'\n').next()?;
        Self::deserialize(serde_json::from_slice::<Value>(line).ok()?.get("data")?).ok()
    }

    pub fn mark(&self) -> Mark {
        Mark { seq: self.seq, hash: self.hash }
    }

    /// The record that follows what it signs. Every byte of it comes from the checkpoint, since no
    /// later line vouches for the last one.
    pub fn record(&self) -> Record {
        let event = Event::Checkpoint { checkpoint: self.clone() };
        Record::after(self.mark(), self.at, Actor::Sayso, self.registry.to_string(), event)
    }
}

/// The message that an object's own `signature` is over.
pub(super) fn signed_part(mut object: Value) -> String {
    if let Some(members) = object.as_object_mut() {
        members.remove("signature");
    }
    canonical(&object)
}
