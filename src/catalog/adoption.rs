//! Adopting a provider: a contract for each of its tools, admitted on one signature.

use std::collections::{BTreeMap, BTreeSet};

use wildmatch::WildMatch;

use super::Capabilities;
use super::admission::{admit_in, attach_receipt};
use super::drafting::Template;
use super::proposal::propose_in;
use crate::api::{Adopt, AdoptPlan, Adopted, Adoption, AdoptionState, LeftOut, Omission};
use crate::model::capability::{Capability, Lifecycle, Pin, Receipt};
use crate::model::contract::Contract;
use crate::model::contract::ObserverPins;
use crate::model::digest::{Digest, Domain};
use crate::model::problem::Outcome;
use crate::model::review::Finding;
use crate::model::signature::Signed;
use crate::model::source::{Source, near_match};
use crate::model::text::Text;
use crate::model::user::User;
use crate::providers::Listed;
use crate::refuse;
use crate::review::scan_definition;

type Omitted = (Omission, Text);

struct Draft {
    version: Capability,
    receipt: Receipt,
    findings: Vec<Finding>,
}

#[derive(Default)]
struct Plan {
    drafts: Vec<Draft>,
    left_out: Vec<LeftOut>,
}

impl Capabilities {
    pub async fn plan_adoption(&self, me: &User, adopt: &Adopt) -> Outcome<Adoption> {
        Ok(self.plan(me, adopt).await?.shown(adopt, AdoptionState::Planned))
    }

    /// Plans again, and admits the plan if it is still the one that was signed.
    pub async fn adopt(
        &self,
        me: &User,
        AdoptPlan { adopt, digest }: AdoptPlan,
        signed: Signed,
    ) -> Outcome<Adoption> {
        let plan = self.plan(me, &adopt).await?;
        let stale = "that digest is not of what would be admitted now; look at the table again";
        if plan.digest() != digest {
            refuse!(Stale, "{stale}");
        }
        let mut tx = self.store.begin().await?;
        for draft in &plan.drafts {
            let stored = match adopt.renew {
                true => tx.version(draft.version.digest).await?,
                false => Some(propose_in(&mut tx, me, draft.version.clone()).await?),
            };
            let Some(mut version) = stored.filter(|it| it.digest == draft.version.digest) else {
                refuse!(Stale, "{stale}");
            };
            attach_receipt(&mut tx, me, &mut version, draft.receipt.clone()).await?;
            admit_in(&mut tx, me, &mut version, signed.clone(), false).await?;
        }
        tx.commit().await?;
        Ok(plan.shown(&adopt, AdoptionState::Admitted))
    }

    async fn plan(&self, me: &User, adopt: &Adopt) -> Outcome<Plan> {
        let template = match &adopt.template {
            Some(source) => Template::parse(&adopt.provider, source)?,
            None => Template::empty(&adopt.provider),
        };
        let (upstream, inventory) = self.comparer.inventory(&adopt.provider).await?;
        let observers = match (&template.sample, &adopt.template) {
            (Some(sample), Some(source)) => self.pin_observers(sample, source).await?,
            _ => ObserverPins::default(),
        };
        let chosen = choose(&inventory.tools, adopt)?;
        // Read after the listing, which has suspended whatever has drifted.
        let mut versions = self.store.read().await?.versions().await?;
        let mut plan = Plan::default();
        if adopt.renew {
            versions.retain(|it| it.contract.provider == adopt.provider && it.state.is_serving());
            for version in versions.into_iter().filter(|it| chosen.contains_key(&it.contract.tool))
            {
                self.try_draft(me, version, &mut plan).await?;
            }
            return Ok(plan);
        }
        let mut known = Known::of(versions, adopt);
        for (tool, listed) in chosen {
            let draft = || {
                known.check_new(tool, adopt.tools.contains(tool))?;
                listed.flaw().map_or(Ok(()), |flaw| Err((Omission::Invalid, flaw.clone())))?;
                let source = Source::new("", template.draft(tool, &listed.definition).raw());
                let contract =
                    Contract::parse(&source).map_err(|it| (Omission::Unbound, it.cause))?;
                let pins = (inventory.pin(Some(tool)), observers.clone());
                let version = self.candidate(me, contract, &source, &upstream, pins);
                known.number(version.map_err(|it| (Omission::Invalid, it.cause))?)
            };
            match draft() {
                Ok(version) => {
                    if let Some(kept) = self.try_draft(me, version, &mut plan).await? {
                        known.add(kept);
                    }
                }
                Err((cause, detail)) => {
                    plan.left_out.push(LeftOut { tool: tool.clone(), cause, detail });
                }
            }
        }
        Ok(plan)
    }

    /// Scans and qualifies a version. It joins the plan if it passes, and is listed otherwise.
    async fn try_draft<'a>(
        &self,
        me: &User,
        version: Capability,
        plan: &'a mut Plan,
    ) -> Outcome<Option<&'a Capability>> {
        // Compiling thousands of schemas must not keep calls waiting.
        tokio::task::yield_now().await;
        let findings = scan_definition(&version.pin.definition);
        let (cause, detail) = match findings.iter().find(|it| it.is_high()) {
            Some(Finding { rule, path, text, .. }) if version.waived().is_none() => {
                (Omission::Findings, format!("{rule} at {}: {}", path.raw(), text.raw()))
            }
            _ => {
                // The plan's own listing vouches for this provider, and for no other.
                let contract = &version.contract;
                let elsewhere =
                    contract.observers().any(|(_, it)| it.provider != contract.provider);
                let not_served = match elsewhere && version.admission.is_some() {
                    true => self.comparer.check_still_served(&version).await.err(),
                    false => None,
                };
                let receipt = self.qualifier.examine(me, &version, not_served).await?;
                if receipt.passed {
                    plan.drafts.push(Draft { version, receipt, findings });
                    return Ok(plan.drafts.last().map(|draft| &draft.version));
                }
                (Omission::Unbound, receipt.failures())
            }
        };
        plan.left_out.push(LeftOut { tool: version.contract.tool, cause, detail: detail.into() });
        Ok(None)
    }
}

/// A glob that matches nothing is a mistake.
fn choose<'a>(
    tools: &'a BTreeMap<Text, Listed>,
    adopt: &Adopt,
) -> Outcome<BTreeMap<&'a Text, &'a Listed>> {
    if tools.is_empty() {
        refuse!(Conflict, "{} lists no tools", adopt.provider);
    }
    let globs: Vec<_> = adopt.tools.iter().map(|glob| WildMatch::new(glob.raw())).collect();
    for (glob, typed) in globs.iter().zip(&adopt.tools) {
        if !tools.keys().any(|name| glob.matches(name.raw())) {
            let near = near_match(typed.raw(), tools.keys().map(Text::raw));
            let hint = near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
            refuse!(Invalid, "no tool of {} matches `{}`{hint}", adopt.provider, typed.raw());
        }
    }
    let wanted = |name: &Text| globs.is_empty() || globs.iter().any(|it| it.matches(name.raw()));
    Ok(tools.iter().filter(|(name, _)| wanted(name)).collect())
}

/// What the registry already has, and what the plan has so far.
#[derive(Default)]
struct Known {
    /// For each of the provider's tools, the version that says most about it.
    by_tool: BTreeMap<Text, Capability>,
    newest: BTreeMap<String, u32>,
    ids: BTreeSet<String>,
    bearers: BTreeMap<Text, String>,
}

impl Known {
    fn of(mut versions: Vec<Capability>, adopt: &Adopt) -> Self {
        let mut known = Self::default();
        for version in &versions {
            known.newest.insert(version.id.to_string(), version.number);
            if version.state != Lifecycle::Retired {
                known.add(version);
            }
        }
        versions.retain(|it| it.contract.provider == adopt.provider);
        versions.sort_by_key(|it| (it.state != Lifecycle::Retired, it.admission.is_some()));
        known.by_tool = versions.into_iter().map(|it| (it.contract.tool.clone(), it)).collect();
        known
    }

    fn add(&mut self, version: &Capability) {
        self.ids.insert(version.id.to_string());
        self.bearers.insert(version.name.clone(), version.id.to_string());
    }

    /// A batch never overrules what a person has decided about one tool.
    fn check_new(&self, tool: &Text, named: bool) -> Result<(), Omitted> {
        let Some(Capability { id, state, .. }) = self.by_tool.get(tool) else { return Ok(()) };
        let (cause, detail) = match state {
            Lifecycle::Retired if named => return Ok(()),
            Lifecycle::Retired => (
                Omission::Revoked,
                format!("{id} was retired; to bring it back, name it with --tool"),
            ),
            state if state.is_candidate() => {
                (Omission::Proposed, format!("{id} awaits a reviewer"))
            }
            state => (Omission::Admitted, format!("{id} is {state}")),
        };
        Err((cause, detail.into()))
    }

    fn number(&self, mut version: Capability) -> Result<Capability, Omitted> {
        let (id, name) = (version.id.as_str(), version.name.raw());
        if self.ids.contains(id) {
            return Err((Omission::Clash, format!("another tool has the id {id}").into()));
        }
        if let Some(other) = self.bearers.get(&version.name) {
            let detail = format!("{other} has the name {name}; give the provider a `prefix`");
            return Err((Omission::Clash, detail.into()));
        }
        version.number = self.newest.get(id).map_or(1, |newest| newest + 1);
        version.digest = version.version_digest();
        Ok(version)
    }
}

impl Plan {
    fn digest(&self) -> Digest {
        let versions: Vec<_> = self.drafts.iter().map(|draft| draft.version.digest).collect();
        Digest::of(Domain::Batch, &versions)
    }

    fn shown(self, adopt: &Adopt, state: AdoptionState) -> Adoption {
        let adopted = |Draft { version, receipt, findings }: Draft| Adopted {
            description: version.pin.definition["description"].as_str().unwrap_or("").into(),
            id: version.id,
            digest: version.digest,
            tool: version.contract.tool,
            name: version.name,
            effect: version.contract.effect,
            owner: version.contract.owner,
            contract_text: version.contract_text,
            evidence_gaps: receipt.evidence_gaps,
            findings,
            environments: version.contract.environments,
            number: version.number,
            observer_pin: version.observer_pin.as_ref().map(Pin::digests),
            lookup_pins: (version.lookup_pins.iter())
                .map(|(name, pin)| (name.clone(), pin.digests()))
                .collect(),
            pin: version.pin,
        };
        Adoption {
            id: adopt.provider.clone(),
            state,
            digest: self.digest(),
            capabilities: self.drafts.into_iter().map(adopted).collect(),
            left_out: self.left_out,
        }
    }
}
