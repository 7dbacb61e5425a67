//! Trying a policy without applying it: its names and types, the contracts' cases, recent calls.

use std::sync::Arc;

use super::Capabilities;
use crate::api::{PolicyAnswer, PolicyCase, PolicyChange, PolicyReport, PolicyTrial, RuleTally};
use crate::authority::{ActiveVersion, Snapshot};
use crate::gates::authorize::{Decision, Disposition, Facts, PolicyContext, decide};
use crate::gates::invocation::Invocation;
use crate::model::call::Observation;
use crate::model::call::{Call, Part};
use crate::model::capability::Capability;
use crate::model::contract::Expectation;
use crate::model::digest::Digest;
use crate::model::ids::CapabilityId;
use crate::model::listing::{CallFilter, Listing};
use crate::model::problem::{Outcome, ProblemCode};
use crate::model::source::Source;
use crate::model::time::Timestamp;
use crate::model::user::User;
use crate::policy::cedar::{Policies, Validation};

/// Counted for each capability, so that a busy read does not crowd out a rare payment.
const RECENT_CALLS: usize = 200;
const MOST_CHANGES: usize = 1000;
const NO_RULE: &str = "(no rule permits it)";
const AN_ERROR: &str = "(an error)";

/// A policy to try, and the registry that it is tried in.
pub(super) struct Trial<'a> {
    pub source: Source,
    pub now: &'a Snapshot,
    /// It has the policy of `source`.
    pub then: &'a Snapshot,
    /// Capabilities that the policy may name, though the registry does not know them.
    pub also_known: &'a [CapabilityId],
    pub runs_cases_of: &'a (dyn Fn(&Capability) -> bool + Sync),
    pub replay: Replay,
}

#[derive(Clone, Copy)]
pub(super) enum Replay {
    Nothing,
    Recent,
    Since(Timestamp),
}

impl Capabilities {
    pub async fn test_policy(&self, me: &User, trial: PolicyTrial) -> Outcome<PolicyReport> {
        let PolicyTrial { policy: source, since } = trial;
        let policies = Arc::new(Policies::parse(&source)?);
        self.store.catch_up().await?;
        let now = &self.authority.snapshot().await?;
        let digest = Digest::of_bytes(source.text.as_bytes());
        let then = &now.supposing(policies, digest, now.versions().cloned().collect());
        let replay = since.map_or(Replay::Recent, Replay::Since);
        let trial = Trial { source, now, then, also_known: &[], runs_cases_of: &|_| true, replay };
        self.try_policy(me, trial).await
    }

    pub(super) async fn try_policy(&self, me: &User, trial: Trial<'_>) -> Outcome<PolicyReport> {
        let Trial { source, now: snapshot, then, also_known, runs_cases_of, replay } = trial;
        let (policies, digest) = (&then.policies, then.policy_digest);
        let Validation { errors, warnings } =
            self.validate_policy(then, source, also_known).await?;
        let mut report = PolicyReport {
            digest,
            passed: false,
            errors,
            warnings,
            cases: vec![],
            replayed: 0,
            skipped: 0,
            total: RuleTally::default(),
            by_rule: Default::default(),
            changed: 0,
            changes: vec![],
        };
        for active in then.live() {
            let version = &active.capability;
            let count = self.qualifier.cases_of(&version.contract).count();
            if count > 0 && runs_cases_of(version) {
                let receipt = self.qualifier.examine_in(then, me, version).await?;
                let case = |result| PolicyCase { capability: version.id.clone(), result };
                // The generated cases that follow are all decided before policy is asked.
                report.cases.extend(receipt.cases.into_iter().take(count).map(case));
            }
        }
        let each = snapshot.live().map(|it| CallFilter {
            capability: Some(it.capability.id.clone()),
            ..CallFilter::default()
        });
        let filters = match replay {
            Replay::Nothing => vec![],
            Replay::Recent => each.collect(),
            Replay::Since(at) => vec![CallFilter { since: Some(at), ..CallFilter::default() }],
        };
        for filter in filters {
            let mut listing = Listing { limit: Some(RECENT_CALLS), ..Listing::default() };
            loop {
                let page = self.store.read().await?.whole_calls(&filter, &listing).await?;
                let is_asked =
                    |call: &Call| call.reached_policy() && Some(call.created_at) >= filter.since;
                for call in page.items.into_iter().filter(is_asked) {
                    if let Some(then) =
                        call.request.version.and_then(|digest| snapshot.version(digest))
                    {
                        self.replay(me, snapshot, policies, then, call, &mut report).await?;
                    }
                }
                listing.cursor = page.next.filter(|_| filter.since.is_some());
                if listing.cursor.is_none() {
                    break;
                }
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
        also_known: &[CapabilityId],
    ) -> Outcome<Validation> {
        let policies = snapshot.policies.clone();
        let admitted: Vec<_> = snapshot.live().map(|active| (*active.capability).clone()).collect();
        let versions = self.store.read().await?.versions().await?;
        let known: Vec<_> = versions
            .into_iter()
            .map(|version| version.id)
            .chain(also_known.iter().cloned())
            .collect();
        let validate = move || policies.validate(&source, &admitted, &known);
        let trouble = |cause: String| {
            ProblemCode::Unavailable.because(format!("the policy could not be checked: {cause}"))
        };
        let ended = tokio::task::spawn_blocking(validate).await;
        ended.map_err(|it| trouble(it.to_string()))?.map_err(|it| trouble(it.to_string()))
    }

    /// Decides a recorded call again under both policy sets, as things stood when it was made.
    async fn replay(
        &self,
        me: &User,
        snapshot: &Snapshot,
        policies: &Policies,
        active: &ActiveVersion,
        call: Call,
        report: &mut PolicyReport,
    ) -> Outcome<()> {
        if !me.sees_issue_of(&call.issuer) {
            return Ok(());
        }
        let capability = &active.capability;
        let both = [policies, &snapshot.policies];
        let needed = [
            (Part::Arguments, both.iter().any(|it| it.read_arguments(capability))),
            (Part::Before, both.iter().any(|it| it.read_facts(capability))),
        ];
        let mut payloads = [None, None];
        for ((part, _), payload) in needed.into_iter().zip(&mut payloads).filter(|it| it.0.1) {
            // A policy can ask anything of a payload, so its answer is as private as that is.
            if let Some(access) = call.payloads_for(me) {
                *payload = self.store.read().await?.payload_for_person(access, part).await?;
            }
            if payload.is_none() {
                report.skipped += 1;
                return Ok(());
            }
        }
        let [arguments, before] = payloads;
        let arguments = arguments.map(|stored| stored.value).unwrap_or_default();
        let observations = &Observation::all_in(before);
        let delegation = self.authority.delegation_in(snapshot, &call.request.delegation).await?;
        let invocation =
            Invocation::new(active, &delegation.terms, &arguments, &self.instance.limits);
        let answer_of = |policies| {
            let environment = &self.instance.environment;
            let context = PolicyContext {
                policies,
                environment,
                now: call.created_at,
                timezone: self.instance.timezone,
                targets: &call.targets,
                observations,
            };
            answer(decide(&Facts::of_dry_run(
                invocation,
                context,
                &call.request,
                call.limit.as_ref(),
            )))
        };
        let before = answer_of(&snapshot.policies);
        let after = answer_of(policies);
        // The facts that a later contract adds were never read for this call.
        if after.error.is_some()
            && !snapshot.live().any(|it| it.capability.digest == capability.digest)
        {
            report.skipped += 1;
            return Ok(());
        }
        report.replayed += 1;
        let count = |tally: &mut RuleTally| match after.decision {
            Expectation::Allowed => tally.flow += 1,
            Expectation::Held => tally.ask += 1,
            Expectation::Denied => tally.denied += 1,
        };
        count(&mut report.total);
        let unnamed = after
            .rules
            .is_empty()
            .then(|| if after.error.is_some() { AN_ERROR } else { NO_RULE }.into());
        for rule in after.rules.iter().cloned().chain(unnamed) {
            count(report.by_rule.entry(rule).or_default());
        }
        report.changed += usize::from(before.quorum != after.quorum);
        if before.quorum != after.quorum && report.changes.len() < MOST_CHANGES {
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

fn answer(Decision { rules, disposition }: Decision) -> PolicyAnswer {
    let (decision, quorum, error) = match disposition {
        Disposition::Allow(_) => (Expectation::Allowed, Some(0), None),
        Disposition::Hold(hold) => (Expectation::Held, Some(hold.quorum), None),
        Disposition::Deny(denial) => (Expectation::Denied, None, denial.detail),
    };
    PolicyAnswer { decision, quorum, rules: rules.into_iter().map(|rule| rule.id).collect(), error }
}
