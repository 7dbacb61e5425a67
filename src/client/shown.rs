//! Checks that what a server shows is what its digest names, before a person sees it and signs.

use std::collections::BTreeSet;

use super::{Error, Result};
use crate::api::DraftOffer;
use crate::api::{
    Adopted, Adoption, Amendment, CallDetail, DraftTerms, DriftBatch, DriftDetail, NewDelegation,
};
use crate::api::{Plan, PlanRequest};
use crate::model::call::{CallView, Request};
use crate::model::call::{Observation, SaltedPayload};
use crate::model::capability::{Capability, version_digest};
use crate::model::contract::Contract;
use crate::model::contract::ObserverPins;
use crate::model::delegation::Terms;
use crate::model::digest::{Digest, Domain};
use crate::model::drift::Drift;
use crate::model::ids::Environment;
use crate::model::review::Change;
use crate::model::skill::Skill;
use crate::model::source::Source;
use crate::model::text::Text;
use crate::model::time::Span;
use crate::review::{Changes, diff_versions};

/// Between working out a draft's expiry and dating the draft.
const DRAFTING_TIME: Span = Span::minutes(1);

fn require(holds: bool, what: &str) -> Result<()> {
    let warning = "so it is not shown and cannot be signed; tell whoever runs the server";
    match holds {
        true => Ok(()),
        false => Err(Error::not_sent(format!("the server's {what}, {warning}"))),
    }
}

/// Only an open call can be signed.
pub fn call(mut detail: CallDetail) -> Result<CallDetail> {
    let (call, salts) = (&detail.call, detail.salts.take());
    if !call.state.is_open() {
        return Ok(detail);
    }
    require(
        call.request.digest() == call.digest,
        "request does not have the digest that it names",
    )?;
    let Some(arguments) = &detail.arguments else {
        detail.before.clear();
        return Ok(detail);
    };
    let of_arguments =
        salts.as_ref().map(|salts| SaltedPayload::digest_of(&salts.arguments, arguments));
    require(
        of_arguments == Some(call.request.arguments_digest),
        "arguments are not those of the request",
    )?;

    let salt = salts.and_then(|salts| salts.facts).unwrap_or_default();
    let mut bound = Observation::bound(&detail.before);
    let is_bound = |facts: &_| match call.request.facts_digest {
        Some(digest) => SaltedPayload::digest_of(&salt, facts) == digest,
        None => detail.before.is_empty(),
    };
    if !is_bound(&bound) {
        // A hold stored in format version 1 binds no whole reading, so none is shown with it.
        let readings =
            bound.as_array_mut().into_iter().flatten().filter_map(|it| it.as_object_mut());
        readings.for_each(|reading| drop(reading.remove(Observation::READING)));
        require(is_bound(&bound), "readings are not those of the request")?;
        detail.before.iter_mut().for_each(|seen| seen.value = serde_json::Value::Null);
    }
    Ok(detail)
}

/// A counter-offer is the held request, with the arguments that were typed and what follows from them.
pub fn offer(detail: CallDetail, held: &CallView, draft: &DraftOffer) -> Result<CallDetail> {
    let new = &detail.call.request;
    let expected = Request {
        in_place_of: Some(held.id.clone()),
        resources: new.resources.clone(),
        amount: new.amount,
        arguments_digest: SaltedPayload::digest_of(&draft.salt.to_string(), &draft.arguments),
        facts_digest: new.facts_digest,
        ..held.request.clone()
    };
    let is_whole = *new == expected && detail.call.state.is_open() && detail.arguments.is_some();
    require(is_whole, "counter-offer is not the one that was typed")?;
    call(detail)
}

/// A contract that names no environment is for the one that it was proposed in.
fn contract_in(text: &Text, environments: &BTreeSet<Environment>) -> Option<Contract> {
    let mut contract = Contract::read(&Source::new("contract", text.raw())).ok()?;
    if contract.environments.is_empty() {
        contract.environments.extend(environments.first().cloned());
    }
    Some(contract)
}

pub fn capability(version: &Capability) -> Result<()> {
    let is_whole = version.version_digest() == version.digest
        && version.id == version.contract.id
        && contract_in(&version.contract_text, &version.contract.environments).as_ref()
            == Some(&version.contract);
    require(is_whole, "contract and tool do not have the digest that it names")
}

pub fn adoption(plan: &Adoption) -> Result<()> {
    let is_whole = |it: &Adopted| {
        contract_in(&it.contract_text, &it.environments).is_some_and(|contract| {
            let observers =
                ObserverPins { resource: it.observer_pin, lookups: it.lookup_pins.clone() };
            let digest = version_digest(it.number, &it.name, &contract, &it.pin, &observers);
            let description = it.pin.definition["description"].as_str().unwrap_or_default();
            (digest, description) == (it.digest, it.description.raw())
                && (&contract.id, &contract.tool) == (&it.id, &it.tool)
                && (contract.effect, &contract.owner) == (it.effect, &it.owner)
        })
    };
    let versions: Vec<_> = plan.capabilities.iter().map(|it| it.digest).collect();
    let is_whole = plan.capabilities.iter().all(is_whole)
        && Digest::of(Domain::Batch, &versions) == plan.digest;
    require(is_whole, "list of tools does not have the digest that it names")
}

/// A plan must admit just the versions that it shows, and each must be a contract of the folder.
pub fn plan(mut plan: Plan, folder: &PlanRequest) -> Result<Plan> {
    let mut admitted = BTreeSet::new();
    for change in &mut plan.changes {
        change.before.as_deref().map(capability).transpose()?;
        let Some(version) = &change.version else { continue };
        capability(version)?;
        let is_asked = folder.contracts.iter().any(|it| it.text == version.contract_text.raw());
        require(
            is_asked && change.id.raw() == version.id.as_str(),
            "plan has a contract that is not the folder's",
        )?;
        admitted.insert(version.digest);
        if let Some(before) = &change.before {
            change.changes = diff_versions(before, version);
            change.class = Change::gravest(&change.changes);
        }
    }
    let policy = folder.policy.as_ref().map(|it| Digest::of_bytes(it.text.as_bytes()));
    let shows_policy = plan.changes.iter().any(|it| it.policy_before.is_some());
    let retired =
        plan.changes.iter().filter(|it| it.version.is_none()).filter_map(|it| it.before.as_ref());
    let retired: BTreeSet<_> = retired.map(|it| it.digest).collect();
    let is_whole = plan.terms.digest() == plan.digest
        && (!folder.prune || retired == plan.terms.absent.iter().copied().collect())
        && admitted == plan.terms.admit.iter().copied().collect()
        && plan.terms.policy == policy.filter(|_| shows_policy);
    require(is_whole, "plan does not have the digest that it names").map(|()| plan)
}

fn drift_item(item: &Drift) -> Result<()> {
    let digest = Drift::digest_of(item.version, &item.seen, &item.seen_observers());
    require(digest == item.digest, "changed tool does not have the digest that it names")
}

/// The differences are worked out again here, from the two sides that the digest covers.
pub fn drift(detail: DriftDetail, pinned: &Capability) -> Result<DriftDetail> {
    let item = &detail.drift;
    drift_item(item)?;
    require(
        (pinned.digest, &pinned.id) == (item.version, &item.capability),
        "version is not the one that drifted",
    )?;
    let changes = Changes::between(pinned, &item.seen, &item.seen_observers());
    Ok(DriftDetail {
        pinned: pinned.pin.clone(),
        pinned_observer: pinned.observer_pin.clone(),
        changes: changes.tool,
        observer_changes: changes.observer,
        lookup_changes: changes.lookups,
        identity_changes: changes.identity,
        ..detail
    })
}

pub fn drift_batch(batch: &DriftBatch) -> Result<()> {
    batch.items.iter().try_for_each(drift_item)?;
    let items: Vec<_> = batch.items.iter().map(|item| item.digest).collect();
    require(
        Digest::of(Domain::Batch, &items) == batch.digest,
        "list of changes does not have the digest that it names",
    )
}

pub fn skill(skill: &Skill) -> Result<()> {
    require(
        skill.version_digest() == skill.digest,
        "list of files does not have the digest that it names",
    )
}

/// A script signs a draft unseen, so the draft must say what was asked for.
pub fn delegation(draft: &DraftTerms, asked: &NewDelegation) -> Result<()> {
    let terms = &draft.terms;
    let is_as_asked = (&terms.agent, &terms.tenant, &terms.workflow)
        == (&asked.agent, &asked.tenant, &asked.workflow)
        && (&terms.purpose, &terms.subject) == (&asked.purpose, &asked.subject)
        && (terms.limit, terms.budget) == (asked.limit, asked.budget)
        && asked.user.as_ref().is_none_or(|user| *user == terms.user)
        && (asked.data.is_empty() || asked.data == terms.data && !terms.data_follows_cover)
        && matches!(terms.covers.as_slice(), [cover] if match asked.capabilities.is_empty() {
            true => cover.bounded_only == asked.tenant.is_some(),
            false => cover.patterns == asked.capabilities,
        })
        && ends_after(draft, asked.expires);
    require(is_as_asked, "draft is not the delegation that was asked for")
}

pub fn amendment(draft: &DraftTerms, old: &Terms, asked: &Amendment) -> Result<()> {
    let (new, mut expected) = (&draft.terms, old.clone());
    expected.data.extend(asked.data.iter().cloned());
    if asked.expires.is_some_and(|span| ends_after(draft, span)) {
        expected.expires_at = new.expires_at;
    }
    if let Some(added) = new.covers.last().filter(|cover| cover.patterns == asked.capabilities) {
        expected.covers.push(added.clone());
        if old.data_follows_cover {
            expected.data.extend(new.data.iter().cloned());
        }
    }
    let is_as_asked = *new == expected;
    require(is_as_asked, "draft is not the change that was asked for")
}

fn ends_after(draft: &DraftTerms, span: Span) -> bool {
    let latest = draft.stamp.at + span;
    (latest - DRAFTING_TIME..=latest).contains(&draft.terms.expires_at)
}
