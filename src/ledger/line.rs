//! One line, read without regard to any other, so that many can be read at once.
//!
//! Only the fields that a check needs are read. A ledger from a later release, with more kinds,
//! fields or reason codes, still verifies.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, MapDeserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::versions::Proposal;
use super::{Checkpoint, FORMAT, Payload, PlanTerms};
use crate::model::approval::{Grant, Scope};
use crate::model::call::{Part, Request};
use crate::model::delegation::Terms;
use crate::model::digest::{Digest, Domain};
use crate::model::ids::{RegistryId, UserName};
use crate::model::signature::{Nonce, PublicKey, Signed};
use crate::model::succession::Succession;
use crate::model::time::Timestamp;

pub(super) struct Line {
    pub seq: i64,
    pub at: Timestamp,
    pub actor: String,
    pub subject: String,
    pub prev: Digest,
    /// Of its own bytes.
    pub hash: Digest,
    pub fact: Fact,
    /// The digest of the request or the terms in it, where a person's signature names them.
    pub binds: Option<Digest>,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    v: u32,
    seq: i64,
    at: Timestamp,
    actor: String,
    subject: String,
    prev: Digest,
    #[serde(borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    data: &'a RawValue,
}

macro_rules! facts {
    ($($variant:ident = $($word:literal)|+ => $fields:tt,)+) => {
        #[derive(Deserialize)]
        pub(super) enum Fact {
            $($(#[serde(alias = $word)])+ $variant $fields,)+
            Other { signed: Option<Box<Word>> },
        }

        const CHECKED_KINDS: &[&str] = &[$($($word,)+)+];
    };
}

facts! {
    Founded = "registry.created" => { registry: RegistryId, key: Box<PublicKey> },
    Succeeded = "registry.rekeyed" => { succession: Box<Succession>, signed: Box<Word> },
    Planned = "plan.applied" => { terms: Box<PlanTerms>, signed: Box<Word> },
    Invited = "user.invited" => (Box<Placement>),
    Placed = "user.edited" => (Box<Placement>),
    Enrolled = "user.enrolled" => { key: Box<PublicKey> },
    Rekeyed = "user.rekeyed" => { key: Box<PublicKey>, signed: Box<Word> },
    UserRevoked = "user.revoked" => {},
    Policy = "policy.applied" => { digest: Digest, text: String, signed: Option<Box<Word>> },
    Lifted = "stop.lifted" => (Box<Reasoned>),
    Resolved = "incident.resolved" => (Box<Reasoned>),
    Settled = "call.settled" => (Box<Reasoned>),
    Waived = "findings.waived" => (Box<Reasoned>),
    Proposed = "capability.proposed" => (Box<Proposal>),
    DriftSeen = "drift.seen" => { digest: Digest, version: Digest },
    DriftAccepted = "drift.accepted" => { digest: Digest, version: Digest },
    SkillAdmitted = "skill.admitted" => { version: Digest, signed: Box<Word> },
    Admitted = "capability.admitted" => { version: Digest, owner: String, signed: Box<Word> },
    Halted = "capability.suspended" | "capability.retired" => { version: Digest },
    Resumed = "capability.resumed" => (Box<Reasoned>),
    Delegated = "delegation.issued" | "delegation.amended" => {
        terms: Box<Terms>,
        signed: Box<Word>,
    },
    DelegationRevoked = "delegation.revoked" => {},
    Denied = "call.denied" => { request: Box<Request>, before_digest: Option<Digest> },
    Held = "call.held" => { request: Box<Request>, before_digest: Option<Digest> },
    Approval = "approval.signed" => { signed: Box<Word> },
    Denial = "denial.signed" => { signed: Box<Word> },
    Offered = "call.offered" => { offer: String },
    Ended = "call.ended" => {},
    Authorized = "call.authorized" => (Box<AuthorizedData>),
    Finished = "call.finished" => { state: String, result_digest: Option<Digest> },
    Observed = "effect.observed" => { after_digest: Option<Digest> },
    Granted = "grant.issued" => { grant: Box<Grant> },
    GrantRevoked = "grant.revoked" => {},
    Checkpoint = "checkpoint" => (Box<Checkpoint>),
    Payload = "payload" => (Box<Payload>),
}

#[derive(Default)]
pub(super) struct Membership {
    pub roles: BTreeSet<String>,
    pub groups: BTreeSet<String>,
}

#[derive(Deserialize)]
pub(super) struct Placement {
    pub roles: BTreeSet<String>,
    pub groups: BTreeSet<String>,
    pub signed: Option<Word>,
}

/// An act whose signature holds its reason, and names its version or its verdict if it has one.
#[derive(Deserialize)]
pub(super) struct Reasoned {
    pub reason: String,
    pub version: Option<Digest>,
    pub happened: Option<bool>,
    pub signed: Option<Word>,
}

#[derive(Deserialize)]
pub(super) struct AuthorizedData {
    pub request: Request,
    pub quorum: u8,
    #[serde(default)]
    pub approvers: BTreeSet<UserName>,
    pub grant: Option<String>,
    pub policy: Digest,
    pub before_digest: Option<Digest>,
}

/// A person's signature. It is checked as it is read, against the key that it carries; whose key
/// that is depends on the lines before.
#[derive(Deserialize)]
#[serde(from = "Signed")]
pub(super) struct Word {
    pub by: UserName,
    /// Absent if the signature does not fit the message.
    pub key: Option<PublicKey>,
    pub said: Option<Said>,
}

#[derive(Deserialize)]
pub(super) struct Said {
    pub registry: RegistryId,
    pub act: String,
    pub subject: String,
    pub digest: Digest,
    #[serde(default)]
    pub scope: Scope,
    pub expires_at: Option<Timestamp>,
    pub reason: Option<String>,
    /// Absent in format version 1.
    pub nonce: Option<Nonce>,
}

impl From<Signed> for Word {
    fn from(Signed { by, message, signature }: Signed) -> Self {
        Self { by, key: signature.signer(&message), said: serde_json::from_str(&message).ok() }
    }
}

impl Line {
    /// `bytes` are without their line ending.
    pub fn read(bytes: &[u8]) -> Result<Self, String> {
        let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8 text".to_owned())?;
        let Envelope { v, seq, at, actor, subject, prev, kind, data } =
            serde_json::from_str(text).map_err(|error| not_a_record(text, &error))?;
        if v != FORMAT {
            return Err(format!("it has the format {v}, and this release reads {FORMAT}"));
        }
        if text.trim().len() != text.len() {
            return Err("spaces were added at the start or the end of its line".into());
        }
        let variant = if CHECKED_KINDS.contains(&&*kind) { &*kind } else { "Other" };
        let tagged = MapDeserializer::<_, serde_json::Error>::new([(variant, data)].into_iter());
        let fact = Fact::deserialize(MapAccessDeserializer::new(tagged))
            .map_err(|error| format!("its data is not that of a {kind} record: {error}"))?;
        let bound = match &fact {
            Fact::Held { .. } => Some((Domain::Request, "request")),
            Fact::Authorized(it) if !it.approvers.is_empty() => Some((Domain::Request, "request")),
            Fact::Delegated { .. } => Some((Domain::Terms, "terms")),
            _ => None,
        };
        let binds = bound.and_then(|(domain, field)| {
            let data: Value = serde_json::from_str(data.get()).ok()?;
            Some(Digest::of_json(domain, &data[field]))
        });
        Ok(Self { seq, at, actor, subject, prev, hash: Digest::of_bytes(bytes), fact, binds })
    }

    /// The payloads that it holds digests of, each as [`anchor`] names it.
    pub fn anchors(&self) -> impl Iterator<Item = u128> {
        let asked = |request: &Request, before| {
            vec![
                (Part::Arguments, Some(request.arguments_digest)),
                (Part::Facts, request.facts_digest),
                (Part::Before, before),
            ]
        };
        let digests = match &self.fact {
            Fact::Denied { request, before_digest } | Fact::Held { request, before_digest } => {
                asked(request, *before_digest)
            }
            Fact::Authorized(it) => asked(&it.request, it.before_digest),
            Fact::Finished { result_digest, .. } => vec![(Part::Result, *result_digest)],
            Fact::Observed { after_digest } => vec![(Part::After, *after_digest)],
            _ => vec![],
        };
        digests.into_iter().filter_map(|(part, digest)| Some(anchor(&self.subject, part, digest?)))
    }
}

/// One payload of one call, in few enough bytes to keep millions.
pub(super) fn anchor(call: &str, part: Part, digest: Digest) -> u128 {
    Digest::of_bytes(format!("{part} {digest} {call}").as_bytes()).half()
}

fn not_a_record(text: &str, error: &serde_json::Error) -> String {
    let cause = match text.trim() {
        "{" | "[" => "the file was reformatted; an export has one whole record a line".into(),
        _ if text.contains("}\r{") => "lines end in CR; an export's end in LF".into(),
        _ if error.is_eof() => "it is cut short".into(),
        _ => error.to_string().replace("line 1 column", "column"),
    };
    format!("its line is not a ledger record: {cause}")
}
