//! Proposing a contract: pinning it to what its provider serves, as a candidate version.

use super::Capabilities;
use crate::api::CapabilityDetail;
use crate::authority::halt;
use crate::ledger::Event;
use crate::model::capability::{Capability, Lifecycle, Pin};
use crate::model::contract::{Contract, Observer, ObserverPins};
use crate::model::digest::Digest;
use crate::model::offering::Offering;
use crate::model::problem::{Outcome, Problem, ProblemCode};
use crate::model::source::{FileError, Source, near_match};
use crate::model::text::{Text, is_hidden};
use crate::model::user::{Remark, User};
use crate::policy::rules::Rules;
use crate::providers::{Inventory, Upstream};
use crate::store::Tx;

impl Capabilities {
    /// Pins a contract to what its provider serves now. Proposing the same again changes nothing.
    pub async fn propose(&self, me: &User, source: Source) -> Outcome<CapabilityDetail> {
        let draft = self.pin_contract(me, &source).await?;
        let mut tx = self.store.begin().await?;
        let version = propose_in(&mut tx, me, draft).await?;
        tx.commit().await?;
        self.describe(version).await
    }

    pub(super) async fn pin_contract(&self, me: &User, source: &Source) -> Outcome<Capability> {
        let contract = Contract::parse(source)?;
        Rules::compile(&contract, source)?;
        let (upstream, active) = self
            .comparer
            .inventory(&contract.provider)
            .await
            .map_err(|it| at(source, "provider", it))?;
        let pin =
            pin_tool(&active, Some(&contract.tool)).map_err(|it| source.error_in("tool", it))?;
        let observers = self.pin_observers(&contract, source).await?;
        Ok(self.candidate(me, contract, source, &upstream, (pin, observers))?)
    }

    pub(super) async fn pin_observers(
        &self,
        contract: &Contract,
        source: &Source,
    ) -> Outcome<ObserverPins<Pin>> {
        let mut pins = ObserverPins::default();
        for (slot, observer) in contract.observers() {
            pins.set(slot, self.pin_observer(&slot.key(), observer, source).await?);
        }
        Ok(pins)
    }

    async fn pin_observer(&self, key: &str, observer: &Observer, source: &Source) -> Outcome<Pin> {
        let offered =
            self.comparer.observer_inventory(observer).await.map_err(|it| at(source, key, it))?;
        let pin =
            pin_tool(&offered, observer.tool.as_ref()).map_err(|it| source.error_in(key, it))?;
        match self.qualifier.unfit_observer(&*self.authority.snapshot().await?, observer, &pin) {
            Some(why) => Err(source.error_in(key, why).into()),
            None => Ok(pin),
        }
    }

    /// A version that has yet to be given its number and its digest.
    pub(super) fn candidate(
        &self,
        me: &User,
        mut contract: Contract,
        source: &Source,
        upstream: &Upstream,
        (pin, observers): (Pin, ObserverPins<Pin>),
    ) -> Result<Capability, FileError> {
        if contract.environments.is_empty() {
            contract.environments.insert(self.instance.environment.clone());
        }
        let offering = Offering::of(&pin.definition);
        if offering != Offering::Tool && !contract.is_read() {
            return Err(source.error_in("effect", format!("a {offering} can only be a \"read\"")));
        }
        let own = offering.bare_name(contract.tool.raw());
        let prefixed = || format!("{}{own}", upstream.settings.prefix).into();
        let chosen = contract.expose_as.clone().unwrap_or_else(prefixed);
        let name = offering.served_name(&contract.provider, &contract.tool, chosen);
        if name.is_blank() || name.raw().chars().any(is_hidden) {
            let cause = format!("agents cannot be shown the name \"{name}\"; choose a plain one");
            return Err(source.error_in("expose_as", cause));
        }
        Ok(Capability {
            id: contract.id.clone(),
            number: 0,
            digest: Digest::ZERO,
            state: Lifecycle::Proposed,
            name,
            contract,
            contract_text: source.text.as_str().into(),
            pin,
            observer_pin: observers.resource,
            lookup_pins: observers.lookups,
            proposed_by: me.id.clone(),
            proposed_at: self.store.now(),
            receipt: None,
            waiver: None,
            admission: None,
            first_served_at: None,
            halt: None,
        })
    }
}

/// Puts a mistake that a contract's key led to at that key.
fn at(source: &Source, key: &str, problem: Problem) -> Problem {
    match problem.code {
        ProblemCode::Invalid => source.error_in(key, problem.message.raw()).into(),
        _ => problem,
    }
}

pub(super) fn pin_tool(inventory: &Inventory, tool: Option<&Text>) -> Result<Pin, String> {
    let Some(name) = tool else {
        return Ok(inventory.pin(None));
    };
    let Some(listed) = inventory.tools.get(name) else {
        let near = near_match(name.raw(), inventory.tools.keys().map(Text::raw));
        let hint = near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
        return Err(format!("the provider lists no tool `{}`{hint}", name.raw()));
    };
    match listed.flaw() {
        Some(flaw) => Err(format!("`{}` cannot be admitted: {}", name.raw(), flaw.raw())),
        None => Ok(inventory.pin(tool)),
    }
}

/// Numbers a draft and stores it as the capability's one candidate.
pub(super) async fn propose_in(
    tx: &mut Tx,
    me: &User,
    mut draft: Capability,
) -> Outcome<Capability> {
    let versions = tx.versions_of(&draft.id).await?;
    let number = versions.first().map_or(1, |newest| newest.number + 1);
    for mut version in versions.into_iter().filter(|it| it.state != Lifecycle::Retired) {
        draft.number = version.number;
        if draft.version_digest() == version.digest {
            return Ok(version);
        }
        if version.waived().is_some() && version.pin.definition == draft.pin.definition {
            draft.waiver.clone_from(&version.waiver);
        }
        if version.state.is_candidate() {
            let why = Remark::new(Some(me), tx.now(), "another contract was proposed");
            halt(tx, &mut version, Lifecycle::Retired, why).await?;
        }
    }
    draft.number = number;
    draft.digest = draft.version_digest();
    let observers = draft.observer_pins().digests();
    let event = Event::CapabilityProposed {
        version: draft.digest,
        number,
        name: draft.name.clone(),
        contract_digest: draft.contract_digest(),
        tool: draft.pin.digests(),
        observer: observers.resource,
        lookups: observers.lookups,
        contract: draft.contract_text.clone(),
    };
    tx.record(me, &draft.id, event);
    tx.put_version(&draft).await?;
    Ok(draft)
}
