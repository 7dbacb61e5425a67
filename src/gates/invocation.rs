//! One version called with some arguments under some terms: all that a contract's rules can see.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::denials::{no_id, unevaluable};
use crate::authority::{ActiveVersion, Compiled};
use crate::model::contract::{Contract, Observer};
use crate::model::delegation::Terms;
use crate::model::digest::{Digest, Domain};
use crate::model::ids::DelegationId;
use crate::model::limits::Limits;
use crate::model::money::Money;
use crate::model::reason::{Denial, Reason};
use crate::model::text::Text;
use crate::policy::rules::{Resource, ResourceId, RuleError, Rules, Variables};
use crate::providers::SessionKey;
use crate::store::ResourceKey;

#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    pub version: &'a ActiveVersion,
    pub terms: &'a Terms,
    /// Absent in a dry run.
    pub delegation: Option<&'a DelegationId>,
    pub arguments: &'a Value,
    pub traceparent: Option<&'a str>,
    pub limits: &'a Limits,
}

impl<'a> Invocation<'a> {
    /// With no delegation and no trace, as in a dry run.
    pub fn new(
        version: &'a ActiveVersion,
        terms: &'a Terms,
        arguments: &'a Value,
        limits: &'a Limits,
    ) -> Self {
        Self { version, terms, delegation: None, arguments, traceparent: None, limits }
    }

    pub fn contract(&self) -> &'a Contract {
        self.version.contract()
    }

    pub fn compiled(&self) -> Result<&'a Compiled, Denial> {
        self.version.compiled().map_err(|cause| unevaluable(cause.raw()))
    }

    pub fn rules(&self) -> Result<&'a Rules, Denial> {
        Ok(&self.compiled()?.rules)
    }

    pub fn session_key(&self) -> SessionKey {
        SessionKey { tenant: self.terms.tenant.clone(), delegation: self.delegation.cloned() }
    }

    pub fn variables(&self, amount: Option<Money>) -> Variables<'a> {
        Variables {
            arguments: self.arguments,
            tenant: self.terms.tenant.as_ref(),
            amount,
            steps: self.limits.expression_steps,
        }
    }

    /// The ids that the arguments name, as the agent spelt them.
    pub fn resource_ids(&self) -> Result<Vec<ResourceId>, Denial> {
        let ids = self.rules()?.resource_ids(self.variables(None));
        let ids = ids.map_err(|error| no_id(error, "a resource's id"))?;
        let most = self.limits.resources_per_call;
        if ids.len() > most {
            return Err(Reason::InvalidArguments.because(format!(
                "The call names more than the limit of {most} resources (limits.resources_per_call)."
            )));
        }
        Ok(ids)
    }

    /// What readings are filed under: the ids, or a stand-in if the contract names no resource.
    pub fn observed_ids(&self, mut ids: Vec<ResourceId>) -> Vec<ResourceId> {
        ids.extend((ids.is_empty() && self.contract().makes_observations()).then(ResourceId::none));
        ids
    }

    /// The canonical id of each of these resources, by the id that the agent gave.
    pub fn canonical_ids(&self, resources: &[Resource]) -> Result<BTreeMap<Text, Text>, Denial> {
        let rules = self.rules()?;
        let canonical = |one: &Resource| {
            Ok((one.id.text.clone(), rules.canonical_id(self.variables(None), one)?))
        };
        let named = resources.iter().filter(|it| it.id != ResourceId::none());
        named.map(canonical).collect::<Result<_, RuleError>>().map_err(unevaluable)
    }

    /// The readings that show the call's effect, and that calls on other resources may change too,
    /// such as a gift card's. They are taken in turns like resources, unless `expect` can tell.
    pub fn shared_witnesses(&self, seen: &[Resource]) -> BTreeSet<ResourceKey> {
        let Some(rules) = self.rules().ok().filter(|_| self.version.may_mistake_effects()) else {
            return BTreeSet::new();
        };
        let mut keys = BTreeSet::new();
        for (rule, resource) in
            rules.shared_witnesses().flat_map(|rule| seen.iter().map(move |it| (rule, it)))
        {
            let source = self.contract().lookups.get(&rule.name).map(Observer::source);
            for item in rule.items(self.variables(None), resource).unwrap_or_default() {
                let input = rule.input(self.variables(None), resource, &item).ok();
                let parts = json!({"witness": source, "input": input});
                keys.insert(ResourceKey(Digest::of_json(Domain::Key, &parts)));
            }
        }
        keys
    }

    /// The contract's `facts` about one resource.
    pub fn named_facts(
        &self,
        amount: Option<Money>,
        resource: &Resource,
    ) -> Result<BTreeMap<Text, Value>, Denial> {
        let named = self.rules()?.facts(self.variables(amount), resource).map_err(unevaluable)?;
        Ok(named.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }
}
