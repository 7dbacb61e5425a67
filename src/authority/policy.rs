//! The policy set in force.

use super::Authority;
use crate::ledger::Event;
use crate::model::digest::Digest;
use crate::model::policy::PolicyText;
use crate::model::problem::{Outcome, Problem};
use crate::model::signature::Signed;
use crate::model::source::Source;
use crate::model::user::{Remark, User};
use crate::policy::cedar::Policies;
use crate::store::Tx;

impl Authority {
    pub async fn policy(&self) -> Outcome<PolicyText> {
        let policy = self.store.read().await?.policy().await?;
        policy.ok_or_else(|| Problem::not_found("policy", "in force"))
    }

    /// Replaces the whole set. Calls that are held or approved meet it when they next run.
    pub async fn apply_policy(
        &self,
        me: &User,
        source: Source,
        signed: Signed,
    ) -> Outcome<PolicyText> {
        Policies::parse(&source)?;
        let mut tx = self.store.begin().await?;
        let policy = put_in_force(&mut tx, Some((me, signed)), &source.text).await?;
        tx.commit().await?;
        Ok(policy)
    }
}

/// `by` is absent for a new registry's default policy.
pub async fn put_in_force(
    tx: &mut Tx,
    by: Option<(&User, Signed)>,
    text: &str,
) -> Outcome<PolicyText> {
    let (by, signed) = by.unzip();
    let digest = Digest::of_bytes(text.as_bytes());
    let policy = PolicyText { digest, text: text.into(), applied: Remark::new(by, tx.now(), "") };
    tx.put_policy(&policy).await?;
    tx.record(
        policy.applied.by.clone(),
        "policy",
        Event::PolicyApplied { digest, text: text.into(), signed },
    );
    tx.raise_epoch();
    Ok(policy)
}
