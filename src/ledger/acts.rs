//! The acts that widen authority without naming a request, a version to admit or terms.
//!
//! Format version 1 recorded them unsigned. A signature with a nonce shows that a later release
//! writes the ledger, so from the first of those on, each such act must be signed.

use super::PlanTerms;
use super::line::{Line, Membership, Placement, Reasoned, Said, Word};
use super::rules::Rules;
use super::verification::{Checked, fail};
use crate::model::digest::{Digest, Domain};
use crate::model::signature::Act;
use crate::model::user::membership_digest;

impl Rules {
    /// A batch's admissions share one signature, as do the steps of a prune.
    pub(super) fn check_nonce(&mut self, said: &Said) -> Checked {
        let is_shared =
            [Act::Admit, Act::CarryOver, Act::Prune].iter().any(|it| it.as_str() == said.act);
        if said.nonce.is_some_and(|nonce| !self.nonces.insert(nonce)) && !is_shared {
            fail!(Signature, "its signature was used before");
        }
        Ok(())
    }

    pub(super) fn check_policy(
        &mut self,
        line: &Line,
        digest: Digest,
        signed: Option<Word>,
    ) -> Checked {
        let is_planned = |word: &Word| {
            word.said.as_ref().is_some_and(|it| PlanTerms::SUBJECTS.contains(&it.subject.as_str()))
        };
        match signed {
            Some(word) if is_planned(&word) => {
                let plan = self.hear(line, word)?.digest;
                if !self.take_planned(plan, digest) {
                    fail!(Signature, "this policy is not that of the plan that was signed");
                }
                Ok(())
            }
            Some(word) => {
                self.expect(line, word, Act::ApplyPolicy.as_str(), Some(digest)).map(drop)
            }
            None => self.allow_unsigned(line),
        }
    }

    pub(super) fn check_reasoned(&mut self, line: &Line, act: Act, fact: Reasoned) -> Checked {
        let Reasoned { reason, version, happened, signed } = fact;
        let Some(word) = signed else {
            return if act == Act::Waive { Ok(()) } else { self.allow_unsigned(line) };
        };
        let digest =
            version.or(happened.map(|it| Digest::of(Domain::Act, &it))).unwrap_or_default();
        if self.expect(line, word, act.as_str(), Some(digest))?.reason != Some(reason) {
            fail!(Signature, "its reason is not the one that was signed");
        }
        Ok(())
    }

    /// Gives the roles and groups that the person has from here on.
    pub(super) fn check_placement(&mut self, line: &Line, fact: Placement) -> Checked<Membership> {
        let Placement { roles, groups, signed } = fact;
        let new = Membership { roles, groups };
        let old = self.people.membership(&line.subject);
        let keeps_roles = old.is_some_and(|old| new.roles.is_subset(&old.roles));
        let keeps_groups = old.is_some_and(|old| new.groups.is_subset(&old.groups));
        let Some(word) = signed else {
            if !(keeps_roles && keeps_groups) {
                self.allow_unsigned(line)?;
            }
            return Ok(new);
        };
        let said = self.hear(line, word)?;
        let roles = || Some(new.roles.iter().map(String::as_str).collect());
        let groups = || Some(new.groups.iter().map(String::as_str).collect());
        let is_signed = match said.act.parse() {
            Ok(Act::ResetUser) => keeps_roles && keeps_groups,
            Ok(Act::AddUser | Act::EditUser) => {
                said.digest == membership_digest(roles(), groups())
                    || keeps_groups && said.digest == membership_digest(roles(), None)
                    || keeps_roles && said.digest == membership_digest(None, groups())
                    || keeps_roles && keeps_groups
            }
            _ => false,
        };
        if !is_signed || said.subject != line.subject {
            fail!(Signature, "these roles and groups of {} are not what was signed", line.subject);
        }
        Ok(new)
    }

    /// What Sayso does by itself, or takes from the identity provider, has no signer.
    fn allow_unsigned(&self, line: &Line) -> Checked {
        if line.actor.starts_with("user:") && !self.nonces.is_empty() {
            fail!(Signature, "it widens authority, and {} did not sign it", line.actor);
        }
        Ok(())
    }
}
