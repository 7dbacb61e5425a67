//! What the records must say of each other: each signature is its person's, each dispatch had its
//! decision, and each decision its authority and its quorum.

use std::collections::{HashMap, HashSet};

use super::Payload;
use super::Verification;
use super::holds::Holds;
use super::line::{AuthorizedData, Fact, Line, Membership, Said, Word};
use super::people::KnownPeople;
use super::plan::OpenPlan;
use super::verification::{Checked, fail};
use super::versions::Versions;
use crate::model::call::CallState;
use crate::model::call::Part;
use crate::model::digest::Digest;
use crate::model::ids::{AgentName, Tenant, UserName};
use crate::model::signature::{Act, Nonce, PublicKey};
use crate::model::succession::Succession;
use crate::model::time::Timestamp;

/// It keeps what is in force and forgets each call at its end, so calls cost it no memory.
pub(super) struct Rules {
    /// The key in force at this point of the ledger.
    pub key: PublicKey,
    /// The trusted key, until the ledger shows that it is or was the registry's.
    awaited: Option<PublicKey>,
    pub plan: Option<OpenPlan>,
    pub verdict: Verification,
    /// Only some of the records are there, and so only some of a batch.
    pub is_excerpt: bool,
    pub people: KnownPeople,
    /// Those of all signatures so far.
    pub nonces: HashSet<Nonce>,
    holds: Holds,
    policy: Digest,
    versions: Versions,
    delegations: HashMap<String, Lent>,
    /// Calls that were authorized and have no certain outcome yet.
    running: HashSet<String>,
}

struct Lent {
    agent: AgentName,
    user: UserName,
    tenant: Option<Tenant>,
    expires_at: Timestamp,
}

impl Rules {
    pub fn trusting(key: PublicKey) -> Self {
        Self {
            awaited: Some(key.clone()),
            key,
            plan: None,
            verdict: Verification::default(),
            is_excerpt: false,
            people: KnownPeople::default(),
            nonces: HashSet::new(),
            holds: Holds::default(),
            policy: Digest::ZERO,
            versions: Versions::default(),
            delegations: HashMap::new(),
            running: HashSet::new(),
        }
    }

    pub fn apply(&mut self, mut line: Line) -> Checked {
        let fact = std::mem::replace(&mut line.fact, Fact::Other { signed: None });
        let (subject, at) = (line.subject.as_str(), line.at);
        if matches!(fact, Fact::Founded { .. }) != self.verdict.registry.is_none() {
            fail!(Order, "a ledger has one registry.created record, and starts with it");
        }
        match fact {
            Fact::Founded { registry, key } => {
                self.verdict.registry = Some(registry);
                self.put_in_force(*key);
            }
            Fact::Succeeded { succession, signed } => {
                if self
                    .verdict
                    .registry
                    .as_ref()
                    .is_none_or(|it| !succession.follows(it, &self.key))
                {
                    fail!(
                        Checkpoint,
                        "the old key and the new one did not both sign for this change"
                    );
                }
                let replaced = Succession::digest_of(&self.key);
                self.expect(&line, *signed, Act::ReplaceRegistryKey.as_str(), Some(replaced))?;
                self.put_in_force(succession.key);
            }
            Fact::Planned { terms, signed } => self.open_plan(&line, *terms, *signed)?,
            Fact::Invited(placement) => {
                let membership = self.check_placement(&line, *placement)?;
                self.dismiss(&line, membership);
            }
            Fact::UserRevoked {} => self.dismiss(&line, Membership::default()),
            Fact::Placed(placement) => {
                let membership = self.check_placement(&line, *placement)?;
                self.people.place(subject, membership);
            }
            Fact::Enrolled { key } => self.people.set_key(subject, Some(*key), at),
            Fact::Rekeyed { key, signed } => {
                if signed.by.as_str() != subject {
                    fail!(Signature, "{} signed for the key of {subject}", signed.by);
                }
                let digest = Digest::of_bytes(key.to_string().as_bytes());
                self.expect(&line, *signed, "replace-key", Some(digest))?;
                self.people.set_key(subject, Some(*key), at);
            }
            Fact::Policy { digest, text, .. } if digest != Digest::of_bytes(text.as_bytes()) => {
                fail!(AuthorizedData, "the policy's text does not have its digest")
            }
            Fact::Policy { digest, signed, .. } => {
                self.check_policy(&line, digest, signed.map(|word| *word))?;
                self.policy = digest;
            }
            Fact::Lifted(act) => self.check_reasoned(&line, Act::Lift, *act)?,
            Fact::Resolved(act) => self.check_reasoned(&line, Act::Resolve, *act)?,
            Fact::Settled(act) => self.check_reasoned(&line, Act::Settle, *act)?,
            Fact::Waived(act) => self.check_reasoned(&line, Act::Waive, *act)?,
            Fact::Proposed(proposal) => self.versions.propose(*proposal)?,
            Fact::DriftSeen { digest, version } => self.versions.see_drift(digest, version),
            Fact::DriftAccepted { digest, version } => {
                self.versions.accept_drift(digest, version)?
            }
            Fact::Admitted { version, owner, signed } => {
                let member = self.versions.admit(version, owner)?;
                self.check_admission(&line, member, *signed)?;
            }
            Fact::Halted { version } => self.versions.set_halted(version, true),
            Fact::Resumed(act) => {
                self.versions.set_halted(act.version.unwrap_or_default(), false);
                self.check_reasoned(&line, Act::Resume, *act)?;
            }
            Fact::SkillAdmitted { version, signed } => {
                self.expect(&line, *signed, "admit-skill", Some(version))?;
            }
            Fact::Delegated { terms, signed } => {
                self.expect(&line, *signed, Act::Delegate.as_str(), line.binds)?;
                let (agent, user, tenant) = (terms.agent, terms.user, terms.tenant);
                let lent = Lent { agent, user, tenant, expires_at: terms.expires_at };
                self.delegations.insert(line.subject, lent);
            }
            Fact::DelegationRevoked {} => drop(self.delegations.remove(subject)),
            Fact::Held { request, .. } => self.holds.hold(&line, request)?,
            Fact::Offered { offer } => self.holds.offer(&line, &offer)?,
            Fact::Approval { signed } => {
                let (by, digest) = (signed.by.clone(), self.holds.awaiting(subject)?);
                let said = self.expect(&line, *signed, Act::Approve.as_str(), digest)?;
                self.holds.approve(subject, by, said);
            }
            Fact::Denial { signed } => {
                let digest = self.holds.awaiting(subject)?;
                self.expect(&line, *signed, Act::Deny.as_str(), digest)?;
                self.holds.close(subject);
            }
            Fact::Denied { .. } | Fact::Ended {} => self.holds.close(subject),
            Fact::Granted { grant } => self.holds.grant(&line, *grant)?,
            Fact::GrantRevoked {} => self.holds.revoke_grant(subject),
            Fact::Authorized(decision) => self.authorize(line, &decision)?,
            Fact::Finished { .. } if !self.running.contains(subject) => {
                fail!(AuthorizedData, "{subject} was sent, and no decision allowed that")
            }
            // One replica may give a read up for lost just before another records its answer.
            Fact::Finished { state, .. } if state == CallState::Unknown.as_str() => {}
            Fact::Finished { .. } => drop(self.running.remove(subject)),
            Fact::Other { signed: Some(signed) } => drop(self.hear(&line, *signed)?),
            Fact::Other { .. } | Fact::Observed { .. } | Fact::Checkpoint(_) | Fact::Payload(_) => {
            }
        }
        self.verdict.records += 1;
        Ok(())
    }

    fn put_in_force(&mut self, key: PublicKey) {
        self.awaited.take_if(|awaited| *awaited == key);
        self.key = key;
    }

    /// Each key of a succession signs for the other, so trust in any of them is trust in all.
    pub fn check_anchor(&self) -> Checked {
        let Some(trusted) = &self.awaited else { return Ok(()) };
        let cause = format!(
            "this is the ledger of the key {}, and the trusted key is {}. If the registry's key was \
             replaced since, give the one that it had then with --key",
            self.key.fingerprint(),
            trusted.fingerprint()
        );
        Err(super::Check::Checkpoint.because(cause).at(1))
    }

    /// Payloads will follow the records.
    pub fn await_payloads(&mut self) {
        self.holds.conditional = Some(HashMap::new());
    }

    /// For a payload whose digest is on record.
    pub fn accept_payload(&mut self, call: &str, payload: &Payload) -> Checked {
        if payload.part == Part::Arguments {
            self.holds.check_arguments(call, &payload.salted.value)?;
        }
        self.verdict.payloads += 1;
        Ok(())
    }

    fn dismiss(&mut self, line: &Line, membership: Membership) {
        self.people.place(&line.subject, membership);
        self.people.set_key(&line.subject, None, line.at);
    }

    /// Checks what could only be checked once more had been read.
    pub fn settle(&mut self) -> Checked {
        self.versions.end_batch()
    }

    pub fn hear(&mut self, line: &Line, word: Word) -> Checked<Said> {
        let said = self.people.hear(line, word, self.verdict.registry.as_ref())?;
        self.check_nonce(&said)?;
        self.verdict.signatures += 1;
        Ok(said)
    }

    /// Checks that the word is this act, on the record's own subject and this digest.
    pub fn expect(
        &mut self,
        line: &Line,
        word: Word,
        act: &str,
        digest: Option<Digest>,
    ) -> Checked<Said> {
        let by = word.by.clone();
        let said = self.hear(line, word)?;
        if said.act != act || said.subject != line.subject {
            fail!(Signature, "what {by} signed is \"{} {}\"", said.act, said.subject);
        }
        if Some(said.digest) != digest {
            fail!(Signature, "{by} signed other terms for {} than the ledger has", line.subject);
        }
        Ok(said)
    }

    fn check_admission(&mut self, line: &Line, member: Digest, word: Word) -> Checked {
        let by = word.by.clone();
        let said = self.hear(line, word)?;
        let admits = [Act::Admit, Act::CarryOver].iter().any(|act| act.as_str() == said.act);
        if admits
            && (said.digest == member
                || self.take_planned(said.digest, member)
                || self.is_excerpt && said.subject != line.subject)
        {
            return Ok(());
        }
        if !admits || self.is_excerpt {
            fail!(Signature, "{by} did not sign the admission of this version");
        }
        self.versions.join_batch(line.seq, said.digest, member)
    }

    fn authorize(&mut self, line: Line, decision: &AuthorizedData) -> Checked {
        self.settle()?;
        let (call, request) = (&line.subject, &decision.request);
        let lent = self.delegations.get(request.delegation.as_str()).filter(|it| {
            (&it.agent, &it.user, &it.tenant) == (&request.agent, &request.user, &request.tenant)
        });
        if lent.is_none_or(|it| it.expires_at <= line.at) {
            fail!(AuthorizedData, "{call} ran, and {} was not in force for it", request.delegation);
        }
        let Some(owner) = request.version.and_then(|digest| self.versions.serving(digest)) else {
            fail!(AuthorizedData, "{call} ran on a version that was not admitted, or was halted");
        };
        if decision.policy != self.policy {
            fail!(AuthorizedData, "{call} was decided under a policy that was not in force");
        }
        if let Some(name) = decision.approvers.iter().find(|name| !self.people.owns(name, owner)) {
            fail!(Quorum, "{name} was counted for {call}, and was no approver in {owner}");
        }
        if self.running.contains(call) {
            fail!(AuthorizedData, "{call} was authorized twice");
        }
        self.holds.consume(&line, decision)?;
        self.running.insert(line.subject);
        self.verdict.dispatches += 1;
        self.verdict.approved += u64::from(!decision.approvers.is_empty());
        Ok(())
    }
}
