//! One call's evidence, as a document that can be read, passed on and checked by itself.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use ssh_key::PrivateKey;
use utoipa::ToSchema;

use super::checkpoint::{Attestation, signed_part};
use super::line::{Line, anchor};
use super::rules::Rules;
use super::verification::{Checked, fail};
use super::{Check, FORMAT, LedgerEntry, Mark, Payload, Verification};
use crate::model::ids::{CallId, RegistryId};
use crate::model::json;
use crate::model::signature::{PublicKey, Signature};
use crate::model::succession::Succession;
use crate::model::text::Text;
use crate::model::time::Timestamp;

/// As deep as JSON is read anywhere.
const NESTING: usize = 127;

/// The signature is the registry's, over the canonical JSON of all the other fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Bundle {
    pub act: Attestation,
    pub v: u32,
    pub registry: RegistryId,
    pub call: CallId,
    pub at: Timestamp,
    /// Each record, in a sentence.
    pub story: Vec<Text>,
    /// Those that were asked for and are not erased.
    pub payloads: Vec<Payload>,
    /// The call's own, and those that its authority rests on, oldest first.
    pub records: Vec<Value>,
    pub signature: Signature,
}

impl Bundle {
    /// Not yet signed.
    pub fn of(registry: &RegistryId, call: &CallId, at: Timestamp, records: Vec<Value>) -> Self {
        let entries = records.iter().filter_map(|record| LedgerEntry::deserialize(record).ok());
        let tell = |it: LedgerEntry| format!("#{} {} {}", it.seq, it.at, it.summary().raw()).into();
        Self {
            act: Attestation::Bundle,
            v: FORMAT,
            registry: registry.clone(),
            call: call.clone(),
            at,
            story: entries.map(tell).collect(),
            payloads: Vec::new(),
            records,
            signature: Signature(String::new()),
        }
    }

    pub fn sign(self, key: &PrivateKey) -> ssh_key::Result<Self> {
        let signature = Signature::make(key, &signed_part(json::to_value(&self)))?;
        Ok(Self { signature, ..self })
    }

    /// Whether a file that starts so is a bundle, in any layout and order of keys. An export's
    /// first record has its `prev` ahead of any key that only a bundle has.
    pub fn starts(start: &[u8]) -> bool {
        let (text, ..) = encoding_rs::UTF_8.decode(start);
        let before_any_record = text.split("\"prev\"").next().unwrap_or_default();
        text.trim_start().starts_with('{')
            && ["\"act\"", "\"story\"", "\"records\""]
                .iter()
                .any(|key| before_any_record.contains(key))
    }

    /// Checks all that an export is checked for, but the links: its records are not neighbours.
    pub fn verify(text: &str, key: PublicKey) -> Verification {
        let mut rules = Rules::trusting(key);
        rules.is_excerpt = true;
        let fault = check(text, &mut rules).err();
        Verification { ok: fault.is_none(), fault, ..rules.verdict }
    }
}

fn check(text: &str, rules: &mut Rules) -> Checked {
    let unreadable = |cause: String| Check::Format.because(format!("it is no bundle: {cause}"));
    let parsed = json::parse(text.as_bytes(), NESTING).map_err(|it| unreadable(it.to_string()))?;
    if let Some(cause) = parsed.inexact.into_iter().next() {
        return Err(unreadable(cause));
    }
    let bundle = Bundle::deserialize(&parsed.value).map_err(|it| unreadable(it.to_string()))?;
    let successions = bundle
        .records
        .iter()
        .filter_map(|it| Succession::deserialize(&it["data"]["succession"]).ok());
    let signer = Succession::follow(&bundle.registry, &rules.key, &successions.collect::<Vec<_>>());
    if bundle.act != Attestation::Bundle
        || !signer.verifies(&signed_part(parsed.value), &bundle.signature)
    {
        let key = rules.key.fingerprint();
        fail!(Checkpoint, "the bundle was changed, or was not signed by the key {key}");
    }
    let mut anchors = Vec::new();
    rules.await_payloads();
    for record in &bundle.records {
        let line = Line::read(super::spell(record).as_bytes()).map_err(unreadable)?;
        let mark = Mark { seq: line.seq, hash: line.hash };
        if mark.seq <= rules.verdict.head.seq {
            return Err(Check::Order.because("it is out of order").at(mark.seq));
        }
        anchors.extend(line.anchors());
        rules.apply(line).map_err(|fault| fault.at(mark.seq))?;
        rules.verdict.head = mark;
    }
    for payload @ Payload { part, salted } in &bundle.payloads {
        if !anchors.contains(&anchor(bundle.call.as_str(), *part, salted.digest())) {
            fail!(Payload, "no record of {} has the digest of this payload ({part})", bundle.call);
        }
        rules.accept_payload(bundle.call.as_str(), payload)?;
    }
    rules.check_anchor()?;
    rules.verdict.signed_at = Some(bundle.at);
    Ok(())
}
