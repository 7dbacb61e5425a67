//! Resources: each must exist, belong to the delegation's tenant, and meet the contract's `require`s.

use std::collections::{BTreeMap, BTreeSet};

use crate::gates::denials::{no_id, unevaluable};
use crate::gates::invocation::Invocation;
use crate::gates::lookup::{Lookup, Moment, ResourceReader};
use crate::model::call::{Observation, Target};
use crate::model::money::Money;
use crate::model::reason::{Denial, Reason};
use crate::model::text::Text;
use crate::policy::rules::{Resource, ResourceId};
use crate::providers::LookupPermit;

/// What Sayso has found out for itself about a call.
pub struct Findings {
    pub seen: Vec<Resource>,
    pub amount: Option<Money>,
    /// Each with the place of its rule.
    pub targets: Vec<(usize, Target)>,
    /// The canonical id of each id that the call names.
    pub canonical: BTreeMap<Text, Text>,
}

impl Findings {
    /// By their canonical ids, sorted and distinct.
    pub fn resources(&self) -> Vec<Text> {
        self.canonical.values().collect::<BTreeSet<_>>().into_iter().cloned().collect()
    }
}

/// Reads the resources, and applies the contract's `require`s and its amount to them. What was read
/// is left in `observations` even if the call is denied.
pub async fn inspect(
    reader: &ResourceReader,
    permit: &LookupPermit,
    invocation: Invocation<'_>,
    ids: Vec<ResourceId>,
    observations: &mut Vec<Observation>,
) -> Result<Findings, Denial> {
    let rules = invocation.rules()?;
    let seen = read_own(reader, permit, invocation, ids, observations).await?;
    let computed = rules.amount(invocation.variables(None), &seen);
    let amount = computed.as_ref().ok().and_then(|it| it.as_ref().map(|it| it.total));
    // A requirement's own message says more than a bad amount does, so it comes first.
    let unmet = rules.unmet(invocation.variables(amount), &seen);
    if let Ok(Some(message)) = unmet {
        return Err(Reason::RequirementFailed.because(message));
    }
    computed.map_err(|error| {
        Reason::InvalidAmount
            .because("The amount is missing, negative or more precise than its currency allows.")
            .detailed(error)
    })?;
    unmet.map_err(unevaluable)?;
    let canonical = invocation.canonical_ids(&seen)?;
    let targets =
        rules.targets(invocation.variables(amount), &seen).map_err(|it| no_id(it, "a target"))?;
    let most = invocation.limits.targets_per_call;
    if targets.len() > most {
        return Err(Reason::InvalidArguments.because(format!(
            "The call names more than the limit of {most} targets (limits.targets_per_call)."
        )));
    }
    for (at, (observation, resource)) in observations.iter_mut().zip(&seen).enumerate() {
        observation.preview =
            rules.preview(invocation.variables(amount), resource, at == 0).map_err(unevaluable)?;
        if at == 0 {
            observation.targets = targets.iter().map(|(_, target)| target.clone()).collect();
        }
        observation.facts = invocation.named_facts(amount, resource)?;
        observation.shown = rules.shown(invocation.variables(amount), resource);
        if observation.facts.is_empty() {
            observation.relied_on = rules.relied_on(resource);
        }
        let id = &resource.id.text;
        observation.canonical = canonical.get(id).filter(|it| *it != id).cloned();
    }
    Ok(Findings { amount, seen, targets, canonical })
}

/// Another tenant's resource is denied in the same words as one that does not exist.
pub async fn read_own(
    reader: &ResourceReader,
    permit: &LookupPermit,
    invocation: Invocation<'_>,
    ids: Vec<ResourceId>,
    observations: &mut Vec<Observation>,
) -> Result<Vec<Resource>, Denial> {
    let contract = invocation.contract();
    let mut seen = vec![];
    let mut missing = None;
    for id in invocation.observed_ids(ids) {
        match reader.read_resource(permit, invocation, &id).await? {
            Lookup::Found(resource) => seen.push(Resource::new(id, resource)),
            Lookup::Gone(why) | Lookup::Unknown(why) => {
                // It is reported in its turn, or the order of denials would tell which ids exist.
                missing = Some(not_found(&id).detailed(why));
                break;
            }
        }
    }
    let failures = match contract.lookups.is_empty() {
        true => vec![None; seen.len()],
        false => reader.read_lookups(permit, invocation, Moment::Before, &mut seen).await?,
    };
    if contract.makes_observations() {
        *observations = seen.iter().map(|it| reader.observation(invocation, it)).collect();
    }
    for ((resource, failure), observation) in seen.iter().zip(&failures).zip(observations) {
        observation.tenant = own_tenant(invocation, resource, failure.as_ref())?;
    }
    missing.into_iter().chain(failures.into_iter().flatten()).next().map_or(Ok(seen), Err)
}

/// The resource's tenant, if that is the delegation's. `failure` is that of a look-up for it.
fn own_tenant(
    invocation: Invocation<'_>,
    resource: &Resource,
    failure: Option<&Denial>,
) -> Result<Option<Text>, Denial> {
    let tenant = invocation.rules()?.tenant(invocation.variables(None), resource);
    let tenant = tenant.map_err(|error| match failure {
        None => unevaluable(error),
        Some(it) if it.reason.is_transient() || it.reason == Reason::Stopped => it.clone(),
        Some(it) => {
            not_found(&resource.id).detailed(it.detail.as_ref().unwrap_or(&it.message).raw())
        }
    })?;
    let ours = invocation.terms.tenant.as_ref().map(|tenant| Text::from(tenant.as_str()));
    if invocation.contract().has_tenant_boundary() && (tenant.is_none() || tenant != ours) {
        return Err(not_found(&resource.id).detailed("it belongs to another tenant"));
    }
    Ok(tenant)
}

fn not_found(id: &ResourceId) -> Denial {
    let shown = Text::clipped(id.text.raw(), 200);
    Reason::ResourceNotFound.because(format!("No resource \"{}\" was found.", shown.raw()))
}
