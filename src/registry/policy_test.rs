//! Trying a policy without applying it: its names and types, the contracts' cases, recent calls.

use std::sync::Arc;

use super::{ActiveVersion, DryRun, Registry, Snapshot};
use crate::api::{PolicyAnswer, PolicyCase, PolicyChange, PolicyReport};
use crate::model::call::{Call, Part};
use crate::model::contract::Expectation;
use crate::model::digest::Digest;
use crate::model::problem::{Outcome, ProblemCode};
use crate::model::source::Source;
use crate::model::user::User;
use crate::policy::cedar::{Policies, PolicyError, Question, Ruling, Validation};

/// Counted for each capability, so that a busy read does not crowd out a rare payment.
const RECENT_CALLS: usize = 200;

impl Registry {
    /// `policies` are those of `source`, and `gates` decide by them.
    pub async fn test_policy(
        &self,
        me: &User,
        source: Source,
        policies: &Arc<Policies>,
        gates: &dyn DryRun,
    ) -> Outcome<PolicyReport> {
        self.store.catch_up().await?;
        let (snapshot, digest) = (self.snapshot().await?, Digest::of_bytes(source.text.as_bytes()));
        let Validation { errors, warnings } =
            self.validate_policy(&snapshot, source, policies.clone()).await?;
        let mut report = PolicyReport {
            digest,
            passed: false,
            errors,
            warnings,
            cases: vec![],
            replayed: 0,
            skipped: 0,
            changes: vec![],
        };
        for served in snapshot.live() {
            let version = &served.capability;
            if !version.contract.cases.is_empty() {
                let results = self.examine(me, version, None, gates).await?.cases.into_iter();
                let case = |result| PolicyCase { capability: version.id.clone(), result };
                // The generated cases that follow are all decided before policy is asked.
                report.cases.extend(results.take(version.contract.cases.len()).map(case));
            }
            let recent = self.store.read().await?.recent_calls(&version.id, RECENT_CALLS).await?;
            for call in recent.into_iter().filter(Call::reached_policy) {
                let then = call.request.version.and_then(|digest| snapshot.version(digest));
                self.replay(me, &snapshot, policies, then.unwrap_or(served), call, &mut report)
                    .await?;
            }
        }
        report.changes.sort_by(|a, b| b.call.cmp(&a.call));
        report.passed = report.errors.is_empty() && report.cases.iter().all(PolicyCase::passed);
        Ok(report)
    }

    async fn validate_policy(
        &self,
        snapshot: &Snapshot,
        source: Source,
        policies: Arc<Policies>,
    ) -> Outcome<Validation> {
        let admitted: Vec<_> = snapshot.live().map(|served| served.capability.clone()).collect();
        let versions = self.store.read().await?.versions().await?;
        let known: Vec<_> = versions.into_iter().map(|version| version.id).collect();
        let validate = move || policies.validate(&source, &admitted, &known);
        let trouble = |cause: String| {
            ProblemCode::Unavailable.because(format!("the policy could not be checked: {cause}"))
        };
        let ended = tokio::task::spawn_blocking(validate).await;
        ended.map_err(|it| trouble(it.to_string()))?.map_err(|it| trouble(it.to_string()))
    }

    /// Asks both policy sets the question that the call once asked.
    async fn replay(
        &self,
        me: &User,
        snapshot: &Snapshot,
        policies: &Policies,
        served: &ActiveVersion,
        call: Call,
        report: &mut PolicyReport,
    ) -> Outcome<()> {
        let capability = &served.capability;
        let mut arguments = serde_json::Value::Null;
        if policies.read_arguments(capability) || snapshot.policies.read_arguments(capability) {
            // A policy can ask anything of the arguments, so its answer is as private as they are.
            let stored = self.store.read().await?.payload(&call.id, Part::Arguments).await?;
            let Some(stored) = stored.filter(|_| call.opens_to(me)) else {
                report.skipped += 1;
                return Ok(());
            };
            arguments = stored.value;
        }
        let delegation = self.delegation_in(snapshot, &call.request.delegation).await?;
        let question = Question {
            terms: &delegation.terms,
            capability,
            environment: &self.environment,
            now: call.created_at,
            arguments: &arguments,
            resources: &call.request.resources,
            aliases: &[],
            amount: call.request.amount,
            within_limit: call.is_within_limit(),
        };
        let before = answer(snapshot.policies.decide(&question));
        let after = answer(policies.decide(&question));
        report.replayed += 1;
        if before.quorum != after.quorum {
            report.changes.push(PolicyChange {
                call: call.id,
                capability: capability.id.clone(),
                agent: call.request.agent,
                amount: call.request.amount,
                before,
                after,
            });
        }
        tokio::task::coop::consume_budget().await;
        Ok(())
    }
}

fn answer(decided: Result<Ruling, PolicyError>) -> PolicyAnswer {
    let error = decided.as_ref().err().map(|error| error.to_string().into());
    let Ruling { quorum, rules } = decided.unwrap_or(Ruling { quorum: None, rules: vec![] });
    let decision = match quorum {
        Some(0) => Expectation::Allowed,
        Some(_) => Expectation::Held,
        None => Expectation::Denied,
    };
    PolicyAnswer { decision, quorum, rules: rules.into_iter().map(|rule| rule.id).collect(), error }
}
