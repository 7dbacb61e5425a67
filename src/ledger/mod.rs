//! The ledger's records. Kinds and fields are a stored format: add to them, never change them.

mod acts;
mod bundle;
mod chain;
mod checkpoint;
mod entry;
mod holds;
mod line;
mod people;
mod plan;
mod rules;
mod summary;
mod verification;
mod verifier;
mod versions;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

pub use bundle::Bundle;
pub use chain::Trust;
pub use checkpoint::{Checkpoint, Mark};
pub use entry::{LedgerEntry, LedgerFilter};
pub use plan::PlanTerms;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
pub use verification::{Check, Fault, Verification};
pub use verifier::Verifier;

use crate::model::approval::Grant;
use crate::model::call::{CallState, Part, Request, SaltedPayload};
use crate::model::capability::{PinDigests, Receipt};
use crate::model::delegation::Terms;
use crate::model::digest::Digest;
use crate::model::drift::{ChangeClass, DriftCause};
use crate::model::effect::{EffectState, Reported};
use crate::model::ids::{
    AgentName, CallId, CapabilityId, DelegationId, GrantId, GroupName, RegistryId, UserName,
};
use crate::model::incident::IncidentKind;
use crate::model::json;
use crate::model::reason::Reason;
use crate::model::signature::{PublicKey, Signed};
use crate::model::stop::StopScope;
use crate::model::succession::Succession;
use crate::model::text::{Text, terminal_safe_json};
use crate::model::time::Timestamp;
use crate::model::user::{Role, User};

pub const FORMAT: u32 = 1;

/// One line of the ledger.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub v: u32,
    pub seq: i64,
    pub at: Timestamp,
    pub actor: Actor,
    /// The id of the call, capability, user or other thing that it is about.
    pub subject: String,
    /// The digest of the line before.
    pub prev: Digest,
    #[serde(flatten)]
    pub event: Event,
}

impl Record {
    pub fn after(last: Mark, at: Timestamp, actor: Actor, subject: String, event: Event) -> Self {
        Self {
            v: FORMAT,
            seq: last.seq.saturating_add(1),
            at,
            actor,
            subject,
            prev: last.hash,
            event,
        }
    }

    /// The bytes that are stored, exported and hashed.
    pub fn line(&self) -> String {
        spell(self)
    }
}

/// A record that is serialized but for its place in the chain, which only the writer knows.
pub struct Unchained {
    pub kind: RecordKind,
    pub subject: String,
    /// The line's `actor` and `subject`, which come before `prev`, and the event, which comes after.
    /// Each is spelt as an object.
    parties: String,
    event: String,
}

impl Unchained {
    pub fn new(actor: &Actor, subject: String, event: &Event) -> Self {
        #[derive(Serialize)]
        struct Parties<'a> {
            actor: &'a Actor,
            subject: &'a str,
        }
        let parties = spell(&Parties { actor, subject: &subject });
        Self { kind: event.kind(), subject, parties, event: spell(event) }
    }

    /// The same bytes as [`Record::line`] gives.
    pub fn line(&self, last: Mark, at: Timestamp) -> String {
        const ENVELOPE_BYTES: usize = 160;
        let parties = self.parties.trim_start_matches('{').trim_end_matches('}');
        let event = self.event.strip_prefix('{').unwrap_or(&self.event);
        let Mark { seq, hash } = last;
        let seq = seq.saturating_add(1);
        let mut line = String::with_capacity(ENVELOPE_BYTES + parties.len() + event.len());
        let _ = write!(
            line,
            r#"{{"v":{FORMAT},"seq":{seq},"at":"{at}",{parties},"prev":"{hash}",{event}"#
        );
        line
    }
}

/// Hidden characters are escaped, so that a terminal obeys none and no reader takes U+2028 or
/// U+0085 for the end of a line.
fn spell(record: &impl Serialize) -> String {
    let line = json::to_string(record);
    if line.is_ascii() && !line.contains('\u{7f}') { line } else { terminal_safe_json(&line) }
}

/// One erasable part of a call, as an export or a bundle carries it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Payload {
    pub part: Part,
    #[serde(flatten)]
    pub salted: SaltedPayload,
}

/// Written `user:NAME`, `agent:NAME` or `sayso`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Actor {
    User(UserName),
    Agent(AgentName),
    Sayso,
}

impl From<&User> for Actor {
    fn from(user: &User) -> Self {
        Self::User(user.id.clone())
    }
}

impl From<Option<UserName>> for Actor {
    fn from(by: Option<UserName>) -> Self {
        by.map_or(Self::Sayso, Self::User)
    }
}

impl std::fmt::Display for Actor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::User(name) => write!(f, "user:{name}"),
            Self::Agent(name) => write!(f, "agent:{name}"),
            Self::Sayso => f.write_str("sayso"),
        }
    }
}

impl std::str::FromStr for Actor {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once(':') {
            Some(("user", name)) => name.parse().map(Self::User),
            Some(("agent", name)) => name.parse().map(Self::Agent),
            _ if text == "sayso" => Ok(Self::Sayso),
            _ => Err(format!("{text:?} is not an actor: write user:NAME, agent:NAME or sayso")),
        }
    }
}

as_string!(Actor, "user:NAME, agent:NAME or sayso");

/// Declares each record kind's name once, for the event and for its kind alone.
macro_rules! events {
    ($($(#[$meta:meta])* $variant:ident = $word:literal {
        $($(#[$option:meta])* $field:ident: $type:ty),* $(,)?
    },)+) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(tag = "kind", content = "data")]
        pub enum Event {
            $($(#[$meta])* #[serde(rename = $word)] $variant { $($(#[$option])* $field: $type),* },)+
        }

        keywords! {
            /// What a ledger record records.
            RecordKind { $($variant = $word,)+ }
        }

        impl Event {
            pub fn kind(&self) -> RecordKind {
                match self { $(Self::$variant { .. } => RecordKind::$variant,)+ }
            }
        }
    };
}

events! {
    RegistryCreated = "registry.created" { registry: RegistryId, key: PublicKey },
    /// The store was found to be an older copy, which ended with the record before this one.
    RegistryRestored = "registry.restored" {
        /// The newest record that the server knew of, which the copy lacks.
        lost: Option<Mark>,
    },
    /// From here on, the registry signs with the succession's `key`.
    RegistryRekeyed = "registry.rekeyed" { succession: Succession, signed: Signed },
    UserInvited = "user.invited" {
        roles: BTreeSet<Role>,
        groups: BTreeSet<GroupName>,
        #[serde(skip_serializing_if = "Option::is_none")]
        signed: Option<Signed>,
    },
    UserEnrolled = "user.enrolled" { key: PublicKey },
    /// The key in force signs for the next, which the record after this one enrols.
    UserRekeyed = "user.rekeyed" { key: PublicKey, signed: Signed },
    UserSignedOn = "user.signed-on" { issuer: Text, account: Text, until: Timestamp },
    UserTokenReplaced = "user.token-replaced" {},
    /// All of their tokens but the newest.
    UserTokensEnded = "user.tokens-ended" {},
    /// Counted rather than listed.
    LoginsRefused = "logins.refused" { count: u64 },
    UserEdited = "user.edited" {
        roles: BTreeSet<Role>,
        groups: BTreeSet<GroupName>,
        #[serde(skip_serializing_if = "Option::is_none")]
        signed: Option<Signed>,
    },
    UserRevoked = "user.revoked" { reason: Text },
    PolicyApplied = "policy.applied" {
        digest: Digest,
        text: Text,
        #[serde(skip_serializing_if = "Option::is_none")]
        signed: Option<Signed>,
    },
    /// The records of its policy and its admissions follow, each with the same signature.
    PlanApplied = "plan.applied" { terms: PlanTerms, signed: Signed },
    /// Its subject is `providers/NAME`. The account is absent where the tokens do not tell.
    ProviderLoggedIn = "provider.logged-in" { issuer: Text, account: Option<Text>, signed: Signed },
    ProviderLoggedOut = "provider.logged-out" {},
    CapabilityProposed = "capability.proposed" {
        version: Digest,
        number: u32,
        /// With the digests that follow, it lets anybody work out `version`.
        name: Text,
        contract_digest: Digest,
        tool: PinDigests,
        observer: Option<PinDigests>,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        lookups: BTreeMap<Text, PinDigests>,
        contract: Text,
    },
    CapabilityQualified = "capability.qualified" { receipt: Receipt },
    /// The signature is over the version, or over the batch or drift item that it came in.
    CapabilityAdmitted = "capability.admitted" { version: Digest, owner: GroupName, signed: Signed },
    CapabilitySuspended = "capability.suspended" { version: Digest, reason: Text },
    CapabilityResumed = "capability.resumed" { version: Digest, reason: Text, signed: Option<Signed> },
    CapabilityRetired = "capability.retired" { version: Digest, reason: Text },
    /// When drift is accepted, the signature of the admission that follows holds the reason.
    FindingsWaived = "findings.waived" {
        version: Digest,
        definition: Digest,
        reason: Text,
        #[serde(skip_serializing_if = "Option::is_none")]
        signed: Option<Signed>,
    },
    SkillProposed = "skill.proposed" {
        version: Digest,
        number: u32,
        files: crate::model::skill::SkillFiles,
        capabilities: std::collections::BTreeMap<CapabilityId, Digest>,
        workflows: BTreeSet<crate::model::ids::Workflow>,
    },
    SkillAdmitted = "skill.admitted" { version: Digest, signed: Signed },
    SkillRetired = "skill.retired" { version: Digest, reason: Text },
    DriftSeen = "drift.seen" {
        capability: CapabilityId,
        version: Digest,
        digest: Digest,
        cause: DriftCause,
        class: ChangeClass,
        replica: Text,
    },
    DriftAccepted = "drift.accepted" { digest: Digest, version: Digest },
    DriftRejected = "drift.rejected" { digest: Digest, reason: Text },
    DelegationIssued = "delegation.issued" { terms: Terms, signed: Signed },
    DelegationAmended = "delegation.amended" { terms: Terms, signed: Signed },
    DelegationTokenReplaced = "delegation.token-replaced" {},
    DelegationRevoked = "delegation.revoked" { reason: Text },
    StopPlaced = "stop.placed" { scope: StopScope, reason: Text },
    StopLifted = "stop.lifted" { reason: Text, signed: Option<Signed> },
    /// It comes before an observer is read, for a call or for a dry run. Its subject is the
    /// observer's provider, as `providers/NAME`.
    LookupAuthorized = "lookup.authorized" {
        capability: CapabilityId,
        /// The observer's tool or URL.
        through: Text,
        /// How many resources are read, and the first few of them.
        count: usize,
        resources: Vec<Text>,
        /// Absent for a dry run.
        #[serde(skip_serializing_if = "Option::is_none")]
        call: Option<CallId>,
    },
    /// A delegation's refused calls past its limit, counted rather than listed.
    CallsRefused = "calls.refused" { delegation: DelegationId, count: u64 },
    /// A gate refused it.
    CallDenied = "call.denied" {
        request: Request,
        reason: Reason,
        #[serde(skip_serializing_if = "Option::is_none")]
        before_digest: Option<Digest>,
    },
    CallHeld = "call.held" {
        request: Request,
        quorum: u8,
        reason: Reason,
        decide_by: Timestamp,
        #[serde(skip_serializing_if = "Option::is_none")]
        before_digest: Option<Digest>,
    },
    ApprovalSigned = "approval.signed" { signed: Signed },
    DenialSigned = "denial.signed" { signed: Signed },
    /// A person answered it with a counter-offer, whose request names it as `in_place_of`.
    CallOffered = "call.offered" { offer: CallId },
    /// It expired, was withdrawn or was voided, and nothing was sent.
    CallEnded = "call.ended" { state: CallState, reason: Reason },
    /// The decision that every dispatch follows.
    CallAuthorized = "call.authorized" {
        request: Request,
        quorum: u8,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        approvers: Vec<UserName>,
        #[serde(skip_serializing_if = "Option::is_none")]
        grant: Option<GrantId>,
        policy: Digest,
        #[serde(skip_serializing_if = "Option::is_none")]
        before_digest: Option<Digest>,
    },
    CallFinished = "call.finished" { state: CallState, result_digest: Option<Digest> },
    /// A repeat was answered from the record, and nothing was sent.
    CallRepeated = "call.repeated" { delegation: DelegationId },
    /// The provider answered after another server had taken the call over.
    CallAnsweredLate = "call.answered-late" { state: CallState },
    CallSettled = "call.settled" {
        happened: bool,
        reason: Text,
        #[serde(skip_serializing_if = "Option::is_none")]
        signed: Option<Signed>,
    },
    EffectObserved = "effect.observed" {
        state: EffectState,
        reported: Reported,
        after_digest: Option<Digest>,
    },
    /// The calls from `first` to `last` lost their payloads, but for those still needed.
    PayloadsErased = "payloads.erased" {
        first: CallId,
        last: CallId,
        calls: u64,
        payloads: u64,
        /// Absent when `[retention]` erased them.
        #[serde(skip_serializing_if = "Option::is_none")]
        signed: Option<Signed>,
    },
    LedgerExported = "ledger.exported" { payloads: bool },
    Checkpoint = "checkpoint" { #[serde(flatten)] checkpoint: Checkpoint },
    /// Only in an export, between its last record and its final checkpoint.
    Payload = "payload" { #[serde(flatten)] payload: Payload },
    GrantIssued = "grant.issued" { grant: Grant },
    GrantRevoked = "grant.revoked" { reason: Text },
    IncidentOpened = "incident.opened" {
        cause: IncidentKind,
        #[serde(skip_serializing_if = "Option::is_none")]
        call: Option<CallId>,
        /// For a replay: the repeat that was denied.
        #[serde(skip_serializing_if = "Option::is_none")]
        repeat: Option<CallId>,
    },
    IncidentResolved = "incident.resolved" { reason: Text, signed: Option<Signed> },
    /// Requests with a token that nobody issued, counted rather than listed.
    TokensRefused = "tokens.refused" { count: u64 },
}
