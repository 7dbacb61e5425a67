//! What the one signature on an applied plan covers.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::line::{Line, Word};
use super::rules::Rules;
use super::verification::{Checked, fail};
use crate::model::digest::{Digest, Domain};
use crate::model::signature::Act;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PlanTerms {
    /// The policy that it puts in force, if that is another.
    pub policy: Option<Digest>,
    /// The versions that it admits.
    pub admit: Vec<Digest>,
    /// The versions that the folder lacks. They are retired only on request.
    pub absent: Vec<Digest>,
    /// Of the policy and the versions that it was worked out against, with their states.
    pub base: Digest,
}

impl PlanTerms {
    /// What the signature names, without and with retiring. No capability's id has a slash.
    pub const SUBJECTS: [&str; 2] = ["plans/apply", "plans/apply-and-prune"];

    pub fn digest(&self) -> Digest {
        Digest::of(Domain::Batch, self)
    }
}

/// What is left to do of the last plan that was signed.
pub(super) struct OpenPlan {
    digest: Digest,
    terms: PlanTerms,
}

impl Rules {
    pub(super) fn open_plan(&mut self, line: &Line, terms: PlanTerms, word: Word) -> Checked {
        let carries_over = word.said.as_ref().is_some_and(|it| it.act == Act::CarryOver.as_str());
        let act = if carries_over { Act::CarryOver } else { Act::Admit };
        let nonce = word.said.as_ref().and_then(|it| it.nonce);
        if nonce.is_none_or(|nonce| self.nonces.contains(&nonce)) {
            fail!(Signature, "its signature was used before");
        }
        let digest = terms.digest();
        self.expect(line, word, act.as_str(), Some(digest))?;
        self.plan = Some(OpenPlan { digest, terms });
        Ok(())
    }

    /// Whether the plan with the digest `signed` has yet to admit this version or apply this policy.
    pub(super) fn take_planned(&mut self, signed: Digest, item: Digest) -> bool {
        let Some(OpenPlan { terms, .. }) = self.plan.as_mut().filter(|it| it.digest == signed)
        else {
            return false;
        };
        let place = terms.admit.iter().position(|it| *it == item);
        place.map(|it| terms.admit.remove(it)).or(terms.policy.take_if(|it| *it == item)).is_some()
    }
}
