//! Qualifying what a plan would admit, and trying its policy, in the registry as it would be.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Planner;
use super::compare::Comparison;
use crate::api::{PlanProblem, PlannedChange};
use crate::authority::Snapshot;
use crate::catalog::policy_test::{Replay, Trial};
use crate::model::capability::{Admission, Capability, CaseResult, Lifecycle};
use crate::model::ids::CapabilityId;
use crate::model::problem::Outcome;
use crate::model::source::Source;
use crate::model::user::Role;
use crate::policy::cedar::Policies;

impl Planner<'_> {
    pub(super) async fn check(&self, comparison: &mut Comparison) -> Outcome<()> {
        let Comparison { plan, now, versions, elsewhere, policy } = comparison;
        let in_force = Source::new("the policy in force", policy.text.raw());
        let source = self.folder.policy.as_ref().unwrap_or(&in_force);
        let policies = match Policies::parse(source) {
            Ok(policies) => Arc::new(policies),
            Err(mistake) => {
                plan.problems.push(PlanProblem::new(mistake));
                return Ok(());
            }
        };
        let then = self.versions_after(&plan.changes, versions);
        plan.problems.extend(name_clashes(&then));
        let digest = plan.terms.policy.unwrap_or(now.policy_digest);
        let planned = now.supposing(policies, digest, then);

        let mut untried = 0;
        for change in &mut plan.changes {
            let is_tried = self.qualify(change, &planned, &mut plan.problems).await?;
            untried += usize::from(!is_tried);
        }
        if untried > 0 {
            let note = format!(
                "contracts whose cases were not run, since their look-ups need the reviewer \
                 role: {untried}. Applying runs them"
            );
            plan.notes.push(note.into());
        }
        if plan.changes.is_empty() {
            return Ok(());
        }
        let is_new = plan.terms.policy.is_some();
        let has_cases = |version: &Capability| {
            is_new && !plan.terms.admit.contains(&version.digest) && self.may_run_cases(version)
        };
        let trial = Trial {
            source: source.clone(),
            now,
            then: &planned,
            also_known: elsewhere,
            runs_cases_of: &has_cases,
            replay: if is_new { Replay::Recent } else { Replay::Nothing },
        };
        let mut report = self.catalog.try_policy(self.me, trial).await?;
        // They name single calls, with their amounts.
        if !self.me.has(crate::model::user::Role::Reviewer)
            && !self.me.has(crate::model::user::Role::Admin)
        {
            report.changes.clear();
        }
        for it in &report.errors {
            let line = it.line.map(|line| format!(":{line}")).unwrap_or_default();
            let (file, rule, message) = (source.file.raw(), it.policy.raw(), it.message.raw());
            plan.problems.push(PlanProblem::new(format!("{file}{line}: in \"{rule}\": {message}")));
        }
        let failed = report.cases.iter().filter_map(|it| failed_case(&it.capability, &it.result));
        plan.problems.extend(failed);
        plan.policy = Some(report);
        Ok(())
    }

    fn may_run_cases(&self, version: &Capability) -> bool {
        self.me.has(Role::Reviewer) || version.contract.observers().next().is_none()
    }

    /// False if its cases were left out.
    async fn qualify(
        &self,
        change: &mut PlannedChange,
        planned: &Snapshot,
        problems: &mut Vec<PlanProblem>,
    ) -> Outcome<bool> {
        let Some(version) = change.version.as_deref() else { return Ok(true) };
        let (qualifier, id) = (&self.catalog.qualifier, &version.id);
        tokio::task::yield_now().await;
        if let Some(high) =
            change.findings.iter().find(|it| it.is_high() && version.waived().is_none())
        {
            problems.push(PlanProblem::new(format!(
                "{id} has a high finding, {} at {}; propose it alone, and admit it with --waive",
                high.rule,
                high.path.raw()
            )));
        }
        let checks = match self.may_run_cases(version) {
            true => {
                let receipt = qualifier.examine_in(planned, self.me, version).await?;
                let receipt = change.receipt.insert(receipt);
                if receipt.checks.iter().all(|it| it.failure.is_none()) {
                    problems.extend(receipt.cases.iter().filter_map(|it| failed_case(id, it)));
                }
                receipt.checks.clone()
            }
            false => qualifier.checks_in(planned, version),
        };
        let failures = checks.into_iter().filter_map(|it| it.failure);
        problems.extend(failures.map(|why| PlanProblem::new(format!("{id}: {}", why.raw()))));
        Ok(change.receipt.is_some())
    }

    fn versions_after(&self, changes: &[PlannedChange], stored: &[Capability]) -> Vec<Capability> {
        let mut all = stored.to_vec();
        for version in &mut all {
            if changes.iter().any(|it| it.before.as_ref().is_some_and(|it| it.id == version.id)) {
                version.state = Lifecycle::Retired;
            }
        }
        let admission = Admission {
            by: self.me.id.clone(),
            at: self.catalog.store.now(),
            covered_since: Default::default(),
            known_since: Default::default(),
            declared_arguments_only: true,
            format_is_annotation: true,
        };
        all.retain(|it| it.admission.is_some());
        all.extend(changes.iter().filter_map(|it| it.version.as_deref()).map(|it| Capability {
            state: Lifecycle::Admitted,
            admission: Some(admission.clone()),
            ..it.clone()
        }));
        all
    }
}

fn name_clashes(versions: &[Capability]) -> Vec<PlanProblem> {
    let mut bearers = BTreeMap::new();
    let live = versions.iter().filter(|it| it.state != Lifecycle::Retired);
    live.filter_map(|it| {
        let other = bearers.insert(&it.name, &it.id)?;
        Some(PlanProblem::new(format!(
            "agents would see both {other} and {} as {}; set `expose_as`, or retire one with --prune",
            it.id,
            it.name.raw()
        )))
    })
    .collect()
}

fn failed_case(id: &CapabilityId, case: &CaseResult) -> Option<PlanProblem> {
    let actual = case.actual.map_or("not run", |it| it.as_str());
    (case.actual != Some(case.expected)).then(|| PlanProblem {
        summary: format!("{id}: {} should be {} and was {actual}", case.name.raw(), case.expected)
            .into(),
        detail: Some(case.detail.clone()).filter(|it| !it.is_blank()),
    })
}
