//! A counter-offer passes every check that the agent's own call would, and is then held.

use super::pass::Pass;
use super::{Authorizer, Disposition, Interruption, decide};
use crate::gates::intent::Submission;
use crate::model::call::{Call, Observation};
use crate::model::reason::{Denial, Reason};
use crate::model::repeat::Repeat;
use crate::store::{Commit, Prepared, Tx};

/// How often an offer may start over because something changed under it.
const MOST_PASSES: usize = 10;

/// A held call in a transaction that has not committed. Dropping it leaves no trace of the call.
pub struct StagedOffer {
    pub tx: Tx,
    pub call: Call,
    pub before: Vec<Observation>,
}

impl Authorizer {
    /// A denial is not recorded: it is a person's mistake, and no agent was refused anything.
    pub async fn stage_offer(&self, submission: &mut Submission) -> Result<StagedOffer, Denial> {
        for _ in 0..MOST_PASSES {
            match async { Pass::begin(self, submission).await?.stage_offer().await }.await {
                Ok(staged) => return Ok(staged),
                Err(Interruption::Denied(denial)) => return Err(denial),
                Err(_) => self.store.catch_up().await?,
            }
        }
        Err(Reason::ResourceBusy
            .because("Permissions kept changing while the call was being checked."))
    }
}

impl Pass<'_> {
    async fn stage_offer(&mut self) -> Result<StagedOffer, Interruption> {
        let mut gathered = self.gather_from_providers().await?;
        let (commit, records) = self.gather_from_store(&mut gathered).await?;
        let decision = decide(&self.facts(&gathered, &records, commit.now()));
        self.draft.rules = decision.rules;
        match (decision.disposition, commit) {
            (Disposition::Deny(denial), _) => Err(denial.into()),
            (Disposition::Hold(hold), Commit::With(mut tx)) => {
                let mut rows = Prepared::default();
                let call = self.stage_hold(&mut rows, *hold, None);
                tx.apply(rows);
                Ok(StagedOffer { tx, call, before: std::mem::take(&mut self.before) })
            }
            _ => Err(Interruption::StartOver),
        }
    }
}

/// Why the agent, making the offered call, would get an earlier call's answer.
pub fn conflict(repeat: Repeat<'_>) -> Option<Denial> {
    match repeat {
        Repeat::New | Repeat::Refused(_) => None,
        Repeat::KeyReused => {
            Some(Reason::KeyReused.because("Another call has used its idempotency key."))
        }
        Repeat::Join(call)
        | Repeat::InDoubt(call)
        | Repeat::Collect(call)
        | Repeat::Replay(call) => {
            Some(Reason::KeyReused.because(format!("It would repeat {}.", call.id)))
        }
    }
}
