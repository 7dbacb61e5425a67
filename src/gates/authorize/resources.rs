//! Resources: each must exist, belong to the delegation's tenant, and meet the contract's `require`s.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::gates::denials::unevaluable;
use crate::gates::invocation::Invocation;
use crate::gates::lookup::{Lookup, ResourceReader};
use crate::model::call::Observation;
use crate::model::money::Money;
use crate::model::reason::{Denial, Reason};
use crate::model::text::Text;
use crate::policy::rules::{Resource, ResourceId};
use crate::providers::LookupPermit;

/// What Sayso has found out for itself about a call.
pub struct Findings {
    pub seen: Vec<Resource>,
    pub observations: Vec<Observation>,
    pub amount: Option<Money>,
    /// The canonical id of each id that the call names.
    pub canonical: BTreeMap<Text, Text>,
}

impl Findings {
    /// By their canonical ids, sorted and distinct.
    pub fn resources(&self) -> Vec<Text> {
        self.canonical.values().collect::<BTreeSet<_>>().into_iter().cloned().collect()
    }
}

/// Reads the resources, and applies the contract's `require`s and its amount to them.
pub async fn inspect(
    reader: &ResourceReader,
    permit: &LookupPermit,
    invocation: Invocation<'_>,
    ids: Vec<ResourceId>,
) -> Result<Findings, Denial> {
    let rules = invocation.rules()?;
    let (seen, mut observations) = read_own(reader, permit, invocation, ids).await?;
    let computed = rules.amount(invocation.variables(None), &seen);
    let amount = computed.as_ref().ok().and_then(|it| it.as_ref().map(|it| it.total));
    // A requirement's own message says more than a bad amount does, so it comes first.
    let unmet = rules.unmet(invocation.variables(amount), &seen);
    if let Ok(Some(message)) = unmet {
        return Err(Reason::RequirementFailed.because(message));
    }
    computed.map_err(|error| {
        Reason::InvalidAmount.because("The amount is absent, negative or inexact.").detailed(error)
    })?;
    unmet.map_err(unevaluable)?;
    let canonical = invocation.canonical_ids(&seen)?;
    for (observation, resource) in observations.iter_mut().zip(&seen) {
        observation.facts = invocation.named_facts(amount, resource)?;
        let id = &resource.id.text;
        observation.canonical = canonical.get(id).filter(|it| *it != id).cloned();
    }
    Ok(Findings { amount, seen, observations, canonical })
}

/// Another tenant's resource is denied in the same words as one that does not exist.
pub async fn read_own(
    reader: &ResourceReader,
    permit: &LookupPermit,
    invocation: Invocation<'_>,
    ids: Vec<ResourceId>,
) -> Result<(Vec<Resource>, Vec<Observation>), Denial> {
    let rules = invocation.rules()?;
    let contract = invocation.contract();
    let mut seen = vec![];
    let mut observations = vec![];
    for id in ids {
        let Some(observer) = contract.observer() else {
            let unread = Resource { id, resource: Value::Null };
            observations.extend(contract.has_facts().then(|| reader.observation(None, &unread)));
            seen.push(unread);
            continue;
        };
        let shown = Text::clipped(id.text.raw(), 200);
        let not_found =
            Reason::ResourceNotFound.because(format!("No resource \"{}\" was found.", shown.raw()));
        let resource = match reader.read(permit, invocation, observer, &id, None).await? {
            Lookup::Found(resource) => Resource { id, resource },
            Lookup::Gone(why) | Lookup::Unknown(why) => return Err(not_found.detailed(why)),
        };
        let tenant = rules.tenant(invocation.variables(None), &resource).map_err(unevaluable)?;
        let ours = invocation.terms.tenant.as_ref().map(|tenant| Text::from(tenant.as_str()));
        if contract.has_tenant_boundary() && (tenant.is_none() || tenant != ours) {
            return Err(not_found.detailed("it belongs to another tenant"));
        }
        observations.push(Observation { tenant, ..reader.observation(Some(observer), &resource) });
        seen.push(resource);
    }
    Ok((seen, observations))
}
