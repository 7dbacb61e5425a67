//! Setting a folder beside the registry.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::Planner;
use crate::api::{Plan, PlanAction, PlanProblem, PlannedChange};
use crate::authority::Snapshot;
use crate::ledger::PlanTerms;
use crate::model::capability::{Capability, Lifecycle};
use crate::model::contract::Contract;
use crate::model::digest::{Digest, Domain};
use crate::model::drift::ChangeClass;
use crate::model::ids::CapabilityId;
use crate::model::policy::PolicyText;
use crate::model::problem::{Outcome, ProblemCode};
use crate::model::review::Change;
use crate::model::source::Source;
use crate::review::{diff_versions, scan_definition};

pub(super) struct Comparison {
    pub plan: Plan,
    pub now: Arc<Snapshot>,
    /// Every version that is stored.
    pub versions: Vec<Capability>,
    /// Contracts of the folder that are for other environments.
    pub elsewhere: Vec<CapabilityId>,
    pub policy: PolicyText,
}

impl Planner<'_> {
    pub(super) async fn compare(&self) -> Outcome<Comparison> {
        let (catalog, environment) = (self.catalog, &self.catalog.instance.environment);
        let mut plan = Plan {
            environment: environment.clone(),
            digest: Digest::ZERO,
            terms: PlanTerms::default(),
            changes: vec![],
            unchanged: 0,
            absent: vec![],
            notes: vec![],
            problems: vec![],
            policy: None,
        };
        let (mut wanted, mut elsewhere) = (BTreeMap::<_, (Contract, &Source)>::new(), vec![]);
        for source in &self.folder.contracts {
            match Contract::parse(source) {
                Err(mistake) => plan.problems.push(PlanProblem::new(mistake)),
                Ok(it) if !it.environments.is_empty() && !it.environments.contains(environment) => {
                    let note =
                        format!("{} is not for {environment}, and is left out", source.file.raw());
                    plan.notes.push(note.into());
                    elsewhere.push(it.id);
                }
                Ok(mut contract) => {
                    contract.environments.insert(environment.clone());
                    let id = contract.id.clone();
                    if let Some((_, other)) = wanted.insert(id.clone(), (contract, source)) {
                        let (one, other) = (source.file.raw(), other.file.raw());
                        plan.problems.push(PlanProblem::new(format!(
                            "{other} and {one} both have the id {id}"
                        )));
                    }
                }
            }
        }
        let has_unread = !plan.problems.is_empty();
        catalog.store.catch_up().await?;
        let known = catalog.authority.snapshot().await?;
        let mut drafts = vec![];
        for (contract, source) in wanted.values() {
            if known.live().any(|it| it.contract() == contract) {
                continue;
            }
            match catalog.pin_contract(self.me, source).await {
                Ok(draft) => drafts.push(draft),
                Err(problem) if problem.code == ProblemCode::Invalid => {
                    plan.problems.push(PlanProblem::new(problem.message.raw()));
                }
                Err(problem) => return Err(problem),
            }
        }
        // Read after the listings, which have suspended whatever has drifted.
        let now = catalog.authority.snapshot().await?;
        let versions = catalog.store.read().await?.versions().await?;
        let policy = catalog.authority.policy().await?;

        let mut live: Vec<_> = now.live().map(|it| &*it.capability).collect();
        live.sort_by_key(|it| &it.id);
        let mut base = vec![];
        for draft in drafts {
            let change = admission(draft, &versions);
            plan.terms.admit.extend(change.version.as_ref().map(|it| it.digest));
            base.extend(change.before.as_deref().map(standing));
            plan.changes.push(change);
        }
        for version in live {
            match wanted.get(&version.id) {
                Some((contract, _)) if *contract != version.contract => {
                    if known.live().any(|it| it.contract() == contract) {
                        crate::refuse!(
                            Stale,
                            "{} changed while the plan was being made",
                            version.id
                        );
                    }
                }
                Some(_) => {
                    plan.unchanged += 1;
                    let is_suspended = version.state == Lifecycle::Suspended;
                    let note = || format!("{} is suspended, and stays so", version.id).into();
                    plan.notes.extend(is_suspended.then(note));
                }
                // It may be in a file that cannot be read.
                None if has_unread => {}
                None => {
                    plan.absent.push(version.id.clone());
                    plan.terms.absent.push(version.digest);
                    plan.changes.extend(self.folder.prune.then(|| retirement(version)));
                }
            }
        }
        let people = catalog.store.read().await?.all_users().await?;
        for version in plan.changes.iter().filter_map(|it| it.version.as_ref()) {
            let owner = &version.contract.owner;
            if !people.iter().any(|it| it.require_owner(owner).is_ok()) {
                plan.notes.push(
                    format!("nobody can approve for {owner}, the owner of {}", version.id).into(),
                );
            }
        }
        let new_policy =
            self.folder.policy.as_ref().filter(|it| !it.text.lines().eq(policy.text.raw().lines()));
        if let Some(source) = new_policy {
            plan.terms.policy = Some(Digest::of_bytes(source.text.as_bytes()));
            let change = planned("policy", PlanAction::Policy, ChangeClass::Widens);
            plan.changes.push(PlannedChange { policy_before: Some(policy.clone()), ..change });
        }
        plan.terms.base =
            Digest::of(Domain::Batch, &(&catalog.instance.registry, policy.digest, base));
        plan.digest = plan.terms.digest();
        plan.changes.sort_by_key(|it| (Reverse(it.class), it.action != PlanAction::Change));
        Ok(Comparison { plan, now, versions, elsewhere, policy })
    }
}

/// Serving a first call changes a version's state too, and must not make a plan stale.
fn standing(version: &Capability) -> (Digest, bool, Option<crate::model::user::Remark>) {
    (
        version.digest,
        version.state == Lifecycle::Retired,
        version.halt.clone().filter(|_| !version.state.is_serving()),
    )
}

fn planned(id: &str, action: PlanAction, class: ChangeClass) -> PlannedChange {
    PlannedChange {
        id: id.into(),
        action,
        class,
        changes: vec![],
        version: None,
        before: None,
        receipt: None,
        findings: vec![],
        policy_before: None,
    }
}

fn retirement(version: &Capability) -> PlannedChange {
    let change = planned(version.id.as_str(), PlanAction::Retire, ChangeClass::Narrows);
    PlannedChange { before: Some(Box::new(version.clone())), ..change }
}

/// Numbers a draft as proposing it would.
fn admission(mut draft: Capability, versions: &[Capability]) -> PlannedChange {
    let own: Vec<_> = versions.iter().filter(|it| it.id == draft.id).collect();
    let kept = || own.iter().filter(|it| it.state != Lifecycle::Retired);
    let is_same = |it: &&&Capability| {
        Capability { number: it.number, ..draft.clone() }.version_digest() == it.digest
    };
    let next = own.iter().map(|it| it.number + 1).max().unwrap_or(1);
    draft.number = kept().find(is_same).map_or(next, |it| it.number);
    draft.digest = draft.version_digest();
    let waived =
        kept().find(|it| it.waived().is_some() && it.pin.definition == draft.pin.definition);
    draft.waiver = waived.and_then(|it| it.waiver.clone());

    let before = own.iter().filter(|it| it.admission.is_some()).max_by_key(|it| it.number);
    let changes = before.map(|old| diff_versions(old, &draft));
    let action = if before.is_some() { PlanAction::Change } else { PlanAction::Add };
    let class = changes.as_deref().map_or(ChangeClass::Widens, Change::gravest);
    let change = planned(draft.id.as_str(), action, class);
    PlannedChange {
        changes: changes.unwrap_or_default(),
        findings: scan_definition(&draft.pin.definition),
        before: before.map(|it| Box::new((*it).clone())),
        version: Some(Box::new(draft)),
        ..change
    }
}
