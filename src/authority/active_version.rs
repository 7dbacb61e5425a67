//! A capability version in the form that the gates use.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use crate::model::capability::{Capability, PinDigests};
use crate::model::contract::{Contract, ObserverPins};
use crate::model::source::Source;
use crate::model::text::Text;
use crate::policy::rules::Rules;
use crate::policy::schema::{Format, InputSchema};

/// A capability version, ready for the gates.
pub struct ActiveVersion {
    pub capability: Arc<Capability>,
    /// Whether it is known to have served a call.
    pub has_served: AtomicBool,
    fixed: Arc<Fixed>,
}

/// What follows from a version's digest alone, and so outlives a snapshot.
struct Fixed {
    definition: Arc<Value>,
    pin: PinDigests,
    observer_pins: ObserverPins<PinDigests>,
    compiled: OnceLock<Result<Compiled, Text>>,
}

pub struct Compiled {
    pub rules: Rules,
    pub schema: InputSchema,
}

impl ActiveVersion {
    pub fn new(capability: Capability) -> Self {
        let mut definition = capability.pin.definition.clone();
        if let Some(name) = definition.get_mut("name") {
            *name = capability.name.raw().into();
        }
        let fixed = Fixed {
            definition: Arc::new(definition),
            pin: capability.pin.digests(),
            observer_pins: capability.observer_pins().digests(),
            compiled: OnceLock::new(),
        };
        Self::with(capability, Arc::new(fixed))
    }

    /// The same version in a later state. What has been compiled is kept.
    pub(super) fn updated(&self, capability: Capability) -> Self {
        Self::with(capability, self.fixed.clone())
    }

    fn with(capability: Capability, fixed: Arc<Fixed>) -> Self {
        let has_served = capability.first_served_at.is_some().into();
        Self { capability: Arc::new(capability), has_served, fixed }
    }

    pub fn contract(&self) -> &Contract {
        &self.capability.contract
    }

    /// The pinned definition, under the name that agents see.
    pub fn definition(&self) -> &Arc<Value> {
        &self.fixed.definition
    }

    pub fn pins(&self) -> (PinDigests, &ObserverPins<PinDigests>) {
        (self.fixed.pin, &self.fixed.observer_pins)
    }

    /// Whether all that shows the effect is read from the very provider that reports it.
    pub fn is_self_reported(&self) -> bool {
        let contract = self.contract();
        let is_witness = |slot| self.compiled().is_ok_and(|it| it.rules.expect_reads(slot));
        contract.verify.is_some()
            && !contract
                .observers()
                .any(|(slot, it)| it.provider != contract.provider && is_witness(slot))
    }

    /// Whether its `expect` could take another call's effect for its own.
    pub fn may_mistake_effects(&self) -> bool {
        self.contract().verify.is_some()
            && !self.compiled().is_ok_and(|it| it.rules.identifies_effect())
    }

    /// Compiled at first use, so that start-up does not wait for a thousand schemas.
    pub fn compiled(&self) -> Result<&Compiled, &Text> {
        let compile = || {
            let Capability { id, contract, contract_text, .. } = &*self.capability;
            let source = Source::new(id.as_str(), contract_text.raw());
            let format = match &self.capability.admission {
                Some(admission) if !admission.format_is_annotation => Format::AsItsDraftSays,
                _ => Format::Annotation,
            };
            Ok(Compiled {
                rules: Rules::compile(contract, &source).map_err(|error| error.to_string())?,
                schema: InputSchema::compile(self.capability.input_schema(), format)?,
            })
        };
        self.fixed.compiled.get_or_init(compile).as_ref()
    }
}
