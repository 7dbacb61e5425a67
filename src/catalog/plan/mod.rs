//! A folder of contracts and policy: what it would change, and applying all of that at once.

mod check;
mod compare;

use super::Capabilities;
use super::admission::{attach_receipt, put_in_service};
use super::proposal::propose_in;
use crate::api::{ApplyPlan, Plan, PlanAction, PlanRequest};
use crate::authority::{halt, put_in_force};
use crate::ledger::Event;
use crate::model::capability::{Epoch, Lifecycle};
use crate::model::problem::Outcome;
use crate::model::signature::Signed;
use crate::model::user::{Remark, Role, User};
use crate::refuse;

const STALE: &str = "the plan is stale: the folder, the registry or a provider has changed; \
                     run `sayso plan` again";

pub struct Planner<'a> {
    pub catalog: &'a Capabilities,
    pub me: &'a User,
    pub folder: &'a PlanRequest,
}

impl Planner<'_> {
    pub async fn plan(&self) -> Outcome<Plan> {
        Ok(self.work_out().await?.0)
    }

    /// The plan, and the epoch that it holds for.
    async fn work_out(&self) -> Outcome<(Plan, Epoch)> {
        let mut comparison = self.compare().await?;
        self.check(&mut comparison).await?;
        Ok((comparison.plan, comparison.now.epoch))
    }

    /// Plans again, and applies the plan if it is still the one that was signed.
    pub async fn apply(&self, request: &ApplyPlan, signed: Signed) -> Outcome<Plan> {
        let (me, (plan, epoch)) = (self.me, self.work_out().await?);
        if let Some(problem) = plan.problems.first() {
            refuse!(Conflict, "nothing was applied: {}", problem.summary.raw());
        }
        if plan.digest != request.digest {
            refuse!(Stale, "{STALE}");
        }
        for change in &plan.changes {
            me.require(&[match change.action {
                PlanAction::Add | PlanAction::Change => Role::Reviewer,
                PlanAction::Retire => Role::Operator,
                PlanAction::Policy => Role::Admin,
            }])?;
        }
        if plan.changes.is_empty() {
            return Ok(plan);
        }
        let mut tx = self.catalog.store.begin().await?;
        if tx.epoch() != epoch {
            refuse!(Stale, "the registry changed while the plan was being checked; apply it again");
        }
        let event = Event::PlanApplied { terms: plan.terms.clone(), signed: signed.clone() };
        tx.record(me, request.subject(), event);
        if let Some(policy) = self.folder.policy.as_ref().filter(|_| plan.terms.policy.is_some()) {
            put_in_force(&mut tx, Some((me, signed.clone())), &policy.text).await?;
        }
        for change in plan.changes.iter().filter(|it| it.action == PlanAction::Retire) {
            let Some(absent) = &change.before else { continue };
            for mut version in tx.versions_of(&absent.id).await? {
                if version.state != Lifecycle::Retired {
                    let why = Remark::new(Some(me), tx.now(), "the applied folder lacks it");
                    halt(&mut tx, &mut version, Lifecycle::Retired, why).await?;
                }
            }
        }
        for change in &plan.changes {
            let Some(planned) = &change.version else { continue };
            let Some(receipt) = change.receipt.clone().filter(|it| it.passed) else {
                refuse!(Conflict, "{} has no passing receipt", planned.id);
            };
            let mut version = propose_in(&mut tx, me, (**planned).clone()).await?;
            if version.digest != planned.digest {
                refuse!(Stale, "{STALE}");
            }
            attach_receipt(&mut tx, me, &mut version, receipt).await?;
            put_in_service(&mut tx, me, &mut version, signed.clone(), request.carry_over).await?;
        }
        tx.commit().await?;
        Ok(plan)
    }
}
