//! Qualify: check one exact version and dry-run its cases. The result is its receipt.

mod boundaries;
mod caps;
mod fields;
mod observers;

use std::sync::Arc;

use serde_json::json;

use self::boundaries::{Boundary, Probe, STRANGER, Seed};
pub use self::caps::cap_conflict;
use self::caps::cap_conflict_among;
pub use self::fields::missing_field;
pub use self::observers::used_as_observer;
use super::authorize::{Authorizer, DryRunOutcome};
use crate::authority::{ActiveVersion, Authority, Snapshot};
use crate::model::call::Observation;
use crate::model::capability::{Capability, CaseResult, Check, EvidenceGap, Receipt};
use crate::model::contract::{Case, Contract, Expectation, Observer};
use crate::model::delegation::Terms;
use crate::model::problem::{Outcome, Problem, ProblemCode};
use crate::model::reason::{Denial, Reason};
use crate::model::text::Text;
use crate::model::time::Span;
use crate::model::user::User;
use crate::providers::Providers;
use crate::store::Store;

const CAPS_AGREE: &str = "its caps agree with their namesakes";
const MOST_LENIENCIES: usize = 50;
const MOST_READINGS: usize = 20;
const LONGEST_READING: usize = 1000;

pub struct Qualifier {
    pub store: Arc<Store>,
    pub authority: Arc<Authority>,
    pub providers: Arc<Providers>,
    pub authorizer: Arc<Authorizer>,
}

impl Qualifier {
    /// Makes a receipt under the policy in force, and stores nothing. `not_served` is what the
    /// compare gate had against the version.
    pub async fn examine(
        &self,
        me: &User,
        version: &Capability,
        not_served: Option<Problem>,
    ) -> Outcome<Receipt> {
        let snapshot = self.authority.snapshot().await?;
        let active = ActiveVersion::new(version.clone());
        let mut checks = self.checks(&snapshot, &active, not_served);
        if !version.contract.caps.is_empty() {
            let failure = cap_conflict(&mut self.store.read().await?, &version.contract).await?;
            checks.push(Check { name: CAPS_AGREE.into(), failure });
        }
        self.make_receipt(&snapshot, me, &active, checks).await
    }

    /// Makes a receipt under a policy and beside versions that may not be in force.
    pub async fn examine_in(
        &self,
        supposed: &Snapshot,
        me: &User,
        version: &Capability,
    ) -> Outcome<Receipt> {
        let checks = self.checks_in(supposed, version);
        self.make_receipt(supposed, me, &ActiveVersion::new(version.clone()), checks).await
    }

    /// The part of [`Self::examine_in`] that reads nothing.
    pub fn checks_in(&self, supposed: &Snapshot, version: &Capability) -> Vec<Check> {
        let mut checks = self.checks(supposed, &ActiveVersion::new(version.clone()), None);
        if !version.contract.caps.is_empty() && version.admission.is_none() {
            let failure =
                cap_conflict_among(&Vec::from_iter(supposed.versions()), &version.contract);
            checks.push(Check { name: CAPS_AGREE.into(), failure });
        }
        checks
    }

    /// The contract's own cases that are for this server.
    pub fn cases_of<'a>(
        &'a self,
        contract: &'a Contract,
    ) -> impl Iterator<Item = (usize, &'a Case)> {
        let here = &self.authorizer.instance.environment;
        let is_for_here = move |case: &Case| case.environment.as_ref().is_none_or(|it| it == here);
        (1..).zip(&contract.cases).filter(move |(_, case)| is_for_here(case))
    }

    async fn make_receipt(
        &self,
        snapshot: &Snapshot,
        me: &User,
        active: &ActiveVersion,
        checks: Vec<Check>,
    ) -> Outcome<Receipt> {
        let (policies, version) = (&*snapshot.policies, &*active.capability);
        let sound = checks.iter().all(|check| check.failure.is_none());
        let (contract, mut cases, mut seed) = (&version.contract, vec![], None);
        let blank = self.blank_probe(me, contract)?;
        for (number, case) in self.cases_of(contract).collect::<Vec<_>>() {
            let name = case.name.clone().unwrap_or_else(|| format!("case {number}").into());
            let mut seen = vec![];
            let (actual, detail) = if sound {
                let probe = probe_for(case, &blank);
                let ran = self
                    .authorizer
                    .dry_run(policies, active, &probe.terms, &probe.arguments, &mut seen)
                    .await;
                if let Ok(DryRunOutcome { amount, .. }) = ran {
                    seed.get_or_insert(Seed { probe, amount });
                }
                judge(ran, None)
            } else {
                (None, "not run, since a check failed".into())
            };
            let readings = if actual == Some(case.expect) { vec![] } else { readings_in(&seen) };
            cases.push(CaseResult { name, expected: case.expect, actual, detail, readings });
        }
        let boundaries = if sound { boundaries::of(active, &blank, seed.as_ref()) } else { vec![] };
        for Boundary { name, probe, reason } in boundaries {
            let ran = self
                .authorizer
                .dry_run(policies, active, &probe.terms, &probe.arguments, &mut vec![])
                .await;
            let (expected, (actual, detail)) = (Expectation::Denied, judge(ran, reason));
            cases.push(CaseResult {
                name: name.into(),
                expected,
                actual,
                detail,
                readings: vec![],
            });
        }
        let count = |test: fn(&CaseResult) -> bool| cases.iter().filter(|it| test(it)).count();
        Ok(Receipt {
            version: version.digest,
            at: self.store.now(),
            policy: snapshot.policy_digest,
            passed: sound && count(|case| case.actual != Some(case.expected)) == 0,
            checks,
            total: cases.len(),
            executed: count(|case| case.actual.is_some()),
            denials: count(|case| case.actual == Some(Expectation::Denied)),
            unexpected_grants: count(|case| case.actual.is_some_and(|it| it < case.expected)),
            evidence_gaps: self.evidence_gaps(active),
            cases,
        })
    }

    fn checks(
        &self,
        snapshot: &Snapshot,
        active: &ActiveVersion,
        not_served: Option<Problem>,
    ) -> Vec<Check> {
        let check = |name: &str, failure: Option<Text>| Check { name: name.into(), failure };
        let (compiled, contract) = (active.compiled(), active.contract());
        let missing = compiled.ok().and_then(|it| missing_field(&active.capability, &it.rules));
        let mut checks = vec![
            check("the schema and the contract compile", compiled.err().cloned()),
            check("the provider serves what is pinned", not_served.map(|it| it.message)),
            check("the fields that the contract reads exist", missing),
        ];
        checks.extend(contract.observers().map(|(slot, observer)| {
            let unfit = || {
                // An admitted version's observer is in use already.
                let pin = active.capability.pin_of(slot);
                self.unfit_observer(
                    snapshot,
                    observer,
                    pin.filter(|_| active.capability.admission.is_none())?,
                )
            };
            let fault = self.observer_fault(contract, observer).or_else(unfit);
            check(&format!("the {slot} is there, and only reads"), fault.map(Text::from))
        }));
        let leniencies =
            compiled.into_iter().flat_map(|it| &it.schema.leniencies).take(MOST_LENIENCIES);
        checks.extend(leniencies.map(|it| check(&format!("read leniently: {it}"), None)));
        let is_new = active.capability.admission.is_none();
        let used = is_new.then(|| used_as_observer(snapshot, contract)).flatten();
        checks.extend(used.map(|why| check("the tool is no observer", Some(why.into()))));
        checks
    }

    /// That a tool is still listed as it was pinned is another check's.
    fn observer_fault(&self, contract: &Contract, observer: &Observer) -> Option<String> {
        let itself = observer.provider == contract.provider
            && observer.tool.as_ref() == Some(&contract.tool);
        if itself && !contract.is_read() {
            return Some(
                "the observer is the tool itself, so each reading would be a write".into(),
            );
        }
        match self.providers.upstream(&observer.provider) {
            Ok(upstream) => upstream.settings.check_serves(observer).err(),
            Err(unknown) => Some(unknown.0),
        }
    }

    /// No arguments, under a delegation that nobody issued and that suits the contract.
    fn blank_probe(&self, me: &User, contract: &Contract) -> Outcome<Probe> {
        let terms = Terms {
            subject: None,
            agent: "qualify".parse().map_err(|it: String| ProblemCode::Invalid.because(it))?,
            user: me.id.clone(),
            tenant: STRANGER.parse().ok(),
            workflow: contract.workflows.first().cloned(),
            purpose: None,
            expires_at: self.store.now() + Span::minutes(5),
            covers: vec![],
            data: contract.data.clone(),
            data_follows_cover: true,
            limit: None,
            budget: None,
        };
        Ok(Probe { terms, arguments: json!({}) })
    }

    pub fn evidence_gaps(&self, version: &ActiveVersion) -> Vec<EvidenceGap> {
        let contract = version.contract();
        let per_call = self
            .providers
            .upstream(&contract.provider)
            .is_ok_and(|it| it.settings.audience.is_some());
        let verified = contract.verify.is_some();
        let gaps = [
            (EvidenceGap::NoTenantBoundary, !contract.has_tenant_boundary()),
            (EvidenceGap::NoVerifier, !verified && !contract.is_read()),
            (EvidenceGap::SelfReported, version.is_self_reported()),
            (EvidenceGap::StaticCredential, !per_call),
        ];
        gaps.into_iter().filter(|(_, applies)| *applies).map(|(gap, _)| gap).collect()
    }
}

/// What each observer returned, cut short.
fn readings_in(seen: &[Observation]) -> Vec<Text> {
    let lines = seen.iter().flat_map(|seen| {
        let own = (!seen.source.is_blank()).then(|| format!("resource = {}", seen.value));
        let lookups = seen.lookups.iter();
        own.into_iter()
            .chain(lookups.map(|(name, it)| format!("lookups.{} = {}", name.raw(), it.value)))
    });
    lines.take(MOST_READINGS).map(|line| Text::clipped(&line, LONGEST_READING)).collect()
}

fn probe_for(case: &Case, blank: &Probe) -> Probe {
    let mut terms = blank.terms.clone();
    terms.purpose = case.purpose.clone();
    terms.workflow = case.workflow.clone().or(terms.workflow);
    (terms.tenant, terms.limit, terms.budget) = (case.tenant.clone(), case.limit, case.budget);
    Probe { terms, arguments: case.arguments.clone().into() }
}

/// An outage, a stop, or a denial by a gate other than the `wanted` one, shows nothing about a boundary,
/// so such a case did not run.
fn judge(
    ran: Result<DryRunOutcome, Denial>,
    wanted: Option<Reason>,
) -> (Option<Expectation>, Text) {
    match ran {
        Ok(DryRunOutcome { quorum: 0, .. }) => (Some(Expectation::Allowed), Text::default()),
        Ok(DryRunOutcome { quorum, .. }) => {
            (Some(Expectation::Held), format!("quorum {quorum}").into())
        }
        Err(Denial { reason, message, detail }) => {
            let is_outage = reason.is_transient() || reason == Reason::Stopped;
            let shows = !is_outage && wanted.is_none_or(|wanted| wanted == reason);
            let detail = format!("{reason}: {}", detail.unwrap_or(message).raw());
            (shows.then_some(Expectation::Denied), detail.into())
        }
    }
}
