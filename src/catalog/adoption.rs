//! Adopting a provider: a contract for each of its tools, admitted on one signature.

use std::collections::{BTreeMap, BTreeSet};

use wildmatch::WildMatch;

use super::Capabilities;
use super::admission::{admit_in, attach_receipt};
use super::drafting::Template;
use super::known::{Known, Omitted};
use super::naming::Naming;
use super::profiles::Profile;
use super::proposal::{pin_tool, propose_in};
use crate::api::{Adopt, AdoptPlan, Adopted, Adoption, AdoptionState, LeftOut, Omission};
use crate::model::capability::{Capability, Pin, Receipt};
use crate::model::contract::Contract;
use crate::model::contract::ObserverPins;
use crate::model::digest::{Digest, Domain};
use crate::model::offering::Offering;
use crate::model::problem::Outcome;
use crate::model::review::Finding;
use crate::model::signature::Signed;
use crate::model::source::{Source, near_match};
use crate::model::text::Text;
use crate::model::user::User;
use crate::providers::{Inventory, Listed};
use crate::refuse;
use crate::review::scan_definition;

struct Draft {
    version: Capability,
    receipt: Receipt,
    findings: Vec<Finding>,
    profile: Option<&'static str>,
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
        let stale =
            "that digest does not match what would be admitted now; look at the table again";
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
        let mut naming = Naming::of(&inventory, &upstream.settings.prefix);
        let mut taken = BTreeSet::new();
        if adopt.with_others {
            let mut shared = BTreeSet::new();
            for other in
                self.providers.upstreams().iter().filter(|it| it.settings.name != adopt.provider)
            {
                let listed = other.last_listing().map(|it| it.inventory.clone());
                for (name, tool) in listed.iter().flat_map(|it| &it.tools) {
                    // A URI cannot be renamed, so it goes to the first provider that has it.
                    match Offering::of(&tool.definition) {
                        Offering::Resource | Offering::Template
                            if other.settings.name < adopt.provider =>
                        {
                            taken.insert(name.clone())
                        }
                        _ => other.settings.prefix.is_empty() && shared.insert(name.clone()),
                    };
                }
            }
            naming = naming.beside(adopt.provider.as_str(), shared);
        }
        let template = template.fitted(naming, upstream.settings.timeout);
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
                self.try_draft(me, version, None, &mut plan).await?;
            }
            return Ok(plan);
        }
        let mut known = Known::of(versions, adopt);
        let profile = Profile::of(&inventory).filter(|_| adopt.template.is_none());
        for (tool, listed) in chosen {
            let is_new = known.check_new(tool, adopt.tools.contains(tool));
            let is_valid =
                listed.flaw().map_or(Ok(()), |flaw| Err((Omission::Invalid, flaw.clone())));
            let is_free = match taken.contains(tool) {
                true => Err((Omission::Clash, "another provider has this URI".into())),
                false => Ok(()),
            };
            if let Err((cause, detail)) = is_new.and(is_valid).and(is_free) {
                plan.left_out.push(LeftOut { tool: tool.clone(), cause, detail });
                continue;
            }
            let profiled = profile.iter().flat_map(|it| it.drafts(tool, &inventory)).map(|body| {
                (profile.map(|it| it.name), template.draft_from(tool, &listed.definition, body))
            });
            let left_out = plan.left_out.len();
            // The first draft that binds is taken, and the hints come last.
            for (profile, text) in profiled
                .chain([(None, template.draft(tool, &listed.definition))])
                .collect::<Vec<_>>()
            {
                plan.left_out.truncate(left_out);
                let source = Source::new("", text.raw());
                let draft = Contract::parse(&source)
                    .map_err(|it| (Omission::Unbound, it.cause))
                    .and_then(|contract| {
                        let observers = match profile {
                            Some(_) => own_pins(&contract, &inventory)?,
                            None => observers.clone(),
                        };
                        let version = self.candidate(
                            me,
                            contract,
                            &source,
                            &upstream,
                            (inventory.pin(Some(tool)), observers),
                        );
                        known.number(version.map_err(|it| (Omission::Invalid, it.cause))?)
                    });
                match draft {
                    Ok(version) => {
                        if let Some(kept) = self.try_draft(me, version, profile, &mut plan).await? {
                            known.add(kept);
                            break;
                        }
                    }
                    Err((cause, detail)) => {
                        plan.left_out.push(LeftOut { tool: tool.clone(), cause, detail })
                    }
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
        profile: Option<&'static str>,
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
                    plan.drafts.push(Draft { version, receipt, findings, profile });
                    return Ok(plan.drafts.last().map(|draft| &draft.version));
                }
                (Omission::Unbound, receipt.failures())
            }
        };
        plan.left_out.push(LeftOut { tool: version.contract.tool, cause, detail: detail.into() });
        Ok(None)
    }
}

/// A profile's look-ups are all through its own provider.
fn own_pins(contract: &Contract, inventory: &Inventory) -> Result<ObserverPins<Pin>, Omitted> {
    let mut pins = ObserverPins::default();
    for (slot, observer) in contract.observers() {
        let pin = pin_tool(inventory, observer.tool.as_ref());
        pins.set(slot, pin.map_err(|cause| (Omission::Unbound, cause.into()))?);
    }
    Ok(pins)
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

impl Plan {
    fn digest(&self) -> Digest {
        let versions: Vec<_> = self.drafts.iter().map(|draft| draft.version.digest).collect();
        Digest::of(Domain::Batch, &versions)
    }

    fn shown(self, adopt: &Adopt, state: AdoptionState) -> Adoption {
        let adopted = |Draft { version, receipt, findings, profile }: Draft| Adopted {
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
            profile: profile.map(Text::from),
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
