//! Compiling a contract's expressions, each with just the names that it may read.

use std::collections::BTreeSet;

use serde_json::Value;

use super::amount::AmountRules;
use super::keyed::{Keyed, Scope, as_currency};
use super::targets::ValueRule;
use super::{LookupRule, RuleError, Rules, Variables};
use crate::model::contract::{Cel, Contract, EffectClass, KindedValue, PreviewRule, Slot};
use crate::model::problem::Problem;
use crate::model::source::{FileError, Source, near_match};
use crate::model::text::Text;
use crate::policy::cel::{Expression, ExpressionError};

/// What an expression about a provider's error may read.
pub const ERROR: &[&str] = &["text", "result"];

pub struct Compiler<'a> {
    pub contract: &'a Contract,
    pub source: &'a Source,
    /// The look-ups whose value can differ between the resources of one call.
    per_resource: BTreeSet<Text>,
}

impl Compiler<'_> {
    pub fn compile(&self, key: &str, cel: &Cel, variables: &[&str]) -> Result<Keyed, FileError> {
        let expression = Expression::compile(cel.raw(), variables)
            .map_err(|cause| self.source.with_stray(self.source.error_in(key, cause)))?;
        let names = || self.contract.lookups.keys().map(Text::raw);
        for path in expression.paths() {
            let cause = match path.as_slice() {
                [root, ..] if !root.starts_with("lookups") => continue,
                [_, name, ..] if names().any(|it| it == name) => continue,
                [_, name, ..] => {
                    let near =
                        near_match(name, names()).map(|it| format!("; did you mean `{it}`?"));
                    format!("there is no look-up `{name}`{}", near.unwrap_or_default())
                }
                _ => "name the look-up: lookups.NAME".into(),
            };
            return Err(self.source.error_in(key, cause));
        }
        let mut rule = Keyed { key: key.into(), expression, is_per_resource: false };
        rule.is_per_resource = rule.reads_resource(&self.per_resource);
        Ok(rule)
    }

    pub fn optional(
        &self,
        key: &str,
        cel: Option<&Cel>,
        variables: &[&str],
    ) -> Result<Option<Keyed>, FileError> {
        cel.map(|cel| self.compile(key, cel, variables)).transpose()
    }

    fn kinded(
        &self,
        table: &str,
        all: &[KindedValue],
        variables: &[&str],
    ) -> Result<Vec<ValueRule>, FileError> {
        let compile = |(place, KindedValue { kind, value }): (usize, &KindedValue)| {
            let value = self.compile(&format!("{table}.{place}.value"), value, variables)?;
            Ok(ValueRule { kind: kind.clone(), value })
        };
        all.iter().enumerate().map(compile).collect()
    }

    /// The named look-ups, in waves.
    fn lookups(&mut self, variables: &[&str]) -> Result<Vec<Vec<LookupRule>>, FileError> {
        let all = self.contract.lookups.iter();
        let all =
            all.map(|(name, it)| LookupRule::compile(self, Slot::Lookup(name), it, variables));
        let mut waiting = all.collect::<Result<Vec<_>, _>>()?;
        let mut waves: Vec<Vec<LookupRule>> = vec![];
        while let Some(first) = waiting.first().map(|it| it.name.clone()) {
            let is_read = |name: &str| waves.iter().flatten().any(|it| it.name.raw() == name);
            let wave: Vec<_> = waiting.extract_if(.., |it| it.needs().all(is_read)).collect();
            if wave.is_empty() {
                let names: Vec<_> = waiting.iter().map(|it| it.name.raw()).collect();
                let cause =
                    format!("look-ups wait for each other in a circle: {}", names.join(", "));
                return Err(self.source.error_in(&Slot::Lookup(&first).key(), cause));
            }
            for lookup in &wave {
                if lookup.all().any(|rule| rule.reads_resource(&self.per_resource)) {
                    self.per_resource.insert(lookup.name.clone());
                }
            }
            waves.push(wave);
        }
        Ok(waves)
    }
}

impl Rules {
    pub fn compile(contract: &Contract, source: &Source) -> Result<Self, Problem> {
        if EffectClass::ALL.iter().any(|class| class.as_str() == contract.id.as_str()) {
            let cause = "in a policy this is the name of an effect class; choose another id";
            return Err(source.error_in("id", cause).into());
        }
        let (resource, verify) = (contract.resource.as_ref(), contract.verify.as_ref());
        let (has_observer, has_lookups) =
            (contract.observer().is_some(), !contract.lookups.is_empty());
        let call = vec!["arguments", "tenant"];
        let named = and(&call, &["id"], resource.is_some());
        let observed = and(&and(&named, &["resource"], has_observer), &["lookups"], has_lookups);
        let priced = and(&observed, &["amount"], contract.amount.is_some());
        let done = and(&and(&priced, &["result"], true), &["before", "after"], has_observer);
        let done = and(&done, &["lookups_after"], has_lookups);

        let mut cel = Compiler { contract, source, per_resource: BTreeSet::new() };
        let lookups = cel.lookups(&observed)?;
        let observer =
            contract.observer().map(|it| LookupRule::compile(&cel, Slot::Resource, it, &named));
        let canonical = resource.and_then(|it| it.canonical.as_ref());
        let tenant = resource.and_then(|it| it.tenant.as_ref());
        let failed_when = verify.and_then(|it| it.failed_when.as_ref());
        let mut rules = Self {
            canonical: cel.optional("resource.canonical", canonical, &observed)?,
            refused_when: cel.optional("refused_when", contract.refused_when.as_ref(), ERROR)?,
            id: cel.optional("resource.id", resource.map(|it| &it.id), &call)?,
            observer: observer.transpose()?,
            lookups,
            tenant: cel.optional("resource.tenant", tenant, &observed)?,
            repeat_key: cel.optional("repeat.key", contract.repeat.key.as_ref(), &call)?,
            expect: cel.optional("verify.expect", verify.map(|it| &it.expect), &done)?,
            failed_when: cel.optional("verify.failed_when", failed_when, &done)?,
            facts: Vec::new(),
            show: Vec::new(),
            amount: None,
            caps: Vec::new(),
            targets: cel.kinded("target", &contract.targets, &priced)?,
            vouches: cel.kinded("vouch", &contract.vouches, &and(&call, ERROR, true))?,
            preview: None,
            requires: Vec::new(),
        };
        for (name, fact) in resource.iter().flat_map(|resource| &resource.facts) {
            let key = format!("resource.facts.{}", name.raw());
            rules.facts.push((name.raw().into(), cel.compile(&key, fact, &priced)?));
        }
        for (label, shown) in &contract.show {
            let key = format!("show.{}", label.raw());
            rules.show.push((label.clone(), cel.compile(&key, shown, &priced)?));
        }
        for (position, require) in contract.require.iter().enumerate() {
            let that = cel.compile(&format!("require.{position}.that"), &require.that, &priced)?;
            let plain = || format!("The contract requires that {}", require.that.raw()).into();
            let message = require.message.clone().filter(|message| !message.is_blank());
            rules.requires.push((that, message.unwrap_or_else(plain)));
        }
        for (position, cap) in contract.caps.iter().enumerate() {
            rules.caps.push(cel.optional(
                &format!("cap.{position}.per"),
                cap.per.as_ref(),
                &observed,
            )?);
        }
        if let Some(PreviewRule { before, after }) = &contract.preview {
            let before = cel.compile("preview.before", before, &priced)?;
            rules.preview = Some([before, cel.compile("preview.after", after, &priced)?]);
        }
        if let Some(amount) = &contract.amount {
            rules.amount = Some(AmountRules {
                value: cel.compile("amount.value", &amount.value, &observed)?,
                unit: amount.unit,
                currency: cel.compile("amount.currency", &amount.currency, &observed)?,
                decimals: cel.optional("amount.decimals", amount.decimals.as_ref(), &observed)?,
            });
        }
        match rules.mistake() {
            Some(RuleError { key, cause, .. }) => Err(source.error_in(key.raw(), cause).into()),
            None => Ok(rules),
        }
    }

    /// Expressions that compile, yet could not do their job on any call.
    fn mistake(&self) -> Option<RuleError> {
        let blind = |rule: &Option<Keyed>, sees: &dyn Fn(&Keyed) -> bool, cause: &str| {
            Some(rule.as_ref().filter(|rule| !sees(rule))?.error(ExpressionError::new(cause)))
        };
        let sees_resource = |rule: &Keyed| {
            rule.expression.reads("resource")
                || rule.members_of("lookups").any(|name| self.is_about_resource(name))
        };
        let sees_effect =
            |rule: &Keyed| rule.expression.reads("after") || rule.expression.reads("lookups_after");
        let of_tenant = "must read `resource`, or a look-up that is made by its id: a tenant is \
            read from the resource, never from the agent";
        let of_effect =
            "must read `after` or `lookups_after`: only a second reading shows an effect";
        let currency = self.amount.as_ref().map(|amount| &amount.currency);
        let fixed = currency.filter(|currency| currency.expression.paths().is_empty());
        let nothing = Variables::of(&Value::Null);
        blind(&self.tenant, &sees_resource, of_tenant)
            .or_else(|| blind(&self.expect, &sees_effect, of_effect))
            .or_else(|| fixed?.read(Scope::of(nothing), as_currency).err())
    }

    /// Whether a look-up follows from the resource's id. One that follows from another argument
    /// could be pointed at the agent's own customer, while the call acts on another's payment.
    fn is_about_resource(&self, name: &str) -> bool {
        let names_id = |path| self.id.iter().any(|id| id.expression.paths().contains(path));
        let mut found = BTreeSet::new();
        for lookup in self.lookups.iter().flatten() {
            let follows = lookup.all().any(|rule| {
                rule.reads_resource(&found) || rule.expression.paths().iter().any(names_id)
            });
            found.extend(follows.then(|| lookup.name.clone()));
        }
        found.contains(&Text::from(name))
    }
}

fn and<'a>(variables: &[&'a str], more: &[&'a str], known: bool) -> Vec<&'a str> {
    variables.iter().chain(more.iter().filter(|_| known)).copied().collect()
}
