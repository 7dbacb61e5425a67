//! Finds the names and types in a policy that no call will have.
//!
//! Cedar's validator checks the types. The names are checked here, since to Cedar
//! `context has amuont` is merely false, and a `forbid` that asks it merely never applies.

use std::collections::{BTreeMap, BTreeSet};

use cedar_policy::{
    Effect, PolicySet, Schema, ValidationError, ValidationMode, ValidationResult, Validator,
};
use miette::Diagnostic;

use super::reads::Read;
use super::schema::{Argument, CONTEXT, LOCAL};
use super::traps::like_traps;
use super::{Entry, Policies, PolicyError, schema};
use crate::model::capability::Capability;
use crate::model::contract::EffectClass;
use crate::model::ids::CapabilityId;
use crate::model::policy::PolicyFinding;
use crate::model::source::{Source, near_match};
use crate::model::text::Text;
use crate::policy::with_parser_stack;

#[derive(Default)]
pub struct Validation {
    pub errors: Vec<PolicyFinding>,
    pub warnings: Vec<PolicyFinding>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    Error,
    Warning,
}

/// The same remark on several capabilities is one finding.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Remark {
    offset: Option<usize>,
    policy: Text,
    weight: Weight,
    message: String,
}

#[derive(Default)]
struct Remarks(BTreeMap<Remark, BTreeSet<CapabilityId>>);

impl Remarks {
    fn add(&mut self, entry: &Entry, weight: Weight, message: String, of: Option<&Capability>) {
        let remark =
            Remark { offset: entry.offset, policy: entry.rule.id.clone(), weight, message };
        self.0.entry(remark).or_default().extend(of.map(|it| it.id.clone()));
    }
}

impl Policies {
    /// Checks the policies of `source` against `capabilities`. `idle` are the ids that are known
    /// but not admitted.
    pub fn validate(
        &self,
        source: &Source,
        capabilities: &[Capability],
        idle: &[CapabilityId],
    ) -> Result<Validation, PolicyError> {
        let mut remarks = Remarks::default();
        with_parser_stack(|| {
            let mut well_named = Vec::new();
            for entry in &self.entries {
                let reads = Read::all_in(&entry.policy);
                let mut mistakes = unknown_entities(entry, capabilities, idle, &mut remarks);
                mistakes.extend(reads.iter().filter_map(|it| misread(entry, it, capabilities)));
                // Where a match only restricts, it still restricts something, and may be a freeze.
                let is_permit = entry.policy.effect() == Effect::Permit;
                for trap in like_traps(&entry.policy) {
                    let weight =
                        if is_permit && trap.must_match { Weight::Error } else { Weight::Warning };
                    remarks.add(entry, weight, trap.advice, None);
                }
                if mistakes.is_empty() {
                    well_named.push((entry, reads));
                }
                mistakes.into_iter().for_each(|it| remarks.add(entry, Weight::Error, it, None));
            }
            capabilities.iter().try_for_each(|it| check_types(it, &well_named, &mut remarks))
        })?;
        let mut validation = Validation::default();
        for (Remark { offset, policy, weight, message }, capabilities) in remarks.0 {
            let error = source.error_at(offset, Text::clipped(&message, 500));
            let capabilities = capabilities.into_iter().collect();
            let finding =
                PolicyFinding { policy, line: error.line, message: error.cause, capabilities };
            match weight {
                Weight::Error => validation.errors.push(finding),
                Weight::Warning => validation.warnings.push(finding),
            }
        }
        Ok(validation)
    }
}

fn unknown_entities(
    entry: &Entry,
    capabilities: &[Capability],
    idle: &[CapabilityId],
    remarks: &mut Remarks,
) -> Vec<String> {
    let classes = EffectClass::ALL.iter().map(|class| class.as_str());
    let actions = classes.chain(capabilities.iter().map(|it| it.id.as_str()));
    let mut mistakes = Vec::new();
    for entity in entry.policy.entity_literals() {
        let name = entity.id().unescaped();
        match entity.type_name().to_string().as_str() {
            "Agent" | "Resource" => {}
            "Action" if actions.clone().any(|known| known == name) => {}
            "Action" if idle.iter().any(|id| id.as_str() == name) => {
                remarks.add(entry, Weight::Warning, format!("`{name}` is not admitted"), None);
            }
            "Action" => {
                let hint = hint(near_match(name, actions.clone()));
                mistakes.push(format!("there is no capability or effect class `{name}`{hint}"));
            }
            other => mistakes
                .push(format!("there is no type `{other}`; write Agent, Action or Resource")),
        }
    }
    mistakes
}

/// Why no call in the policy's scope has what it reads.
fn misread(entry: &Entry, read: &Read, capabilities: &[Capability]) -> Option<String> {
    let first = read.path.first()?;
    if !CONTEXT.contains(&first.as_str()) {
        return Some(format!("there is no `context.{first}`{}", hint(near_match(first, CONTEXT))));
    }
    let in_scope = capabilities.iter().filter(|it| entry.applies_to(it));
    if let Some(part) = read.member_of("local").filter(|part| !LOCAL.contains(part)) {
        return Some(format!("there is no `context.local.{part}`; it has {}", LOCAL.join(", ")));
    }
    if let Some(fact) = read.member_of("facts") {
        let named: Vec<_> = in_scope.clone().flat_map(|it| it.contract.fact_names()).collect();
        let hint = hint(near_match(fact, named.iter().copied()));
        return (in_scope.count() > 0 && !named.contains(&fact))
            .then(|| format!("no contract in its scope has the fact `{fact}`{hint}"));
    }
    let mut hints = Vec::new();
    for capability in in_scope {
        match Argument::of(capability, read)? {
            Argument::Undeclared { near } => hints.push(near),
            Argument::Typed | Argument::Untyped => return None,
        }
    }
    let (path, hint) = (read.path.join("."), hint(hints.iter().flatten().next()));
    (!hints.is_empty()).then(|| format!("no tool in its scope declares `context.{path}`{hint}"))
}

fn hint(near: Option<impl std::fmt::Display>) -> String {
    near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default()
}

fn check_types(
    capability: &Capability,
    policies: &[(&Entry, Vec<Read>)],
    remarks: &mut Remarks,
) -> Result<(), PolicyError> {
    let (mut entries, mut paths) = (Vec::new(), Vec::new());
    for (entry, reads) in policies.iter().filter(|(entry, _)| entry.applies_to(capability)) {
        let is_untyped =
            |it: &&Read| matches!(Argument::of(capability, it), Some(Argument::Untyped));
        // A fact is whatever its expression gives, so Cedar can be told only that one is missing.
        let is_fact = |it: &Read| {
            capability.contract.fact_names().any(|name| Some(name) == it.member_of("facts"))
        };
        if reads.iter().any(is_fact) {
            continue;
        }
        if let Some(read) = reads.iter().find(is_untyped) {
            let path = read.path.join(".");
            let message =
                format!("its types were not checked: `context.{path}` has no single type");
            remarks.add(entry, Weight::Warning, message, Some(capability));
        } else {
            entries.push(*entry);
            paths.extend(reads.iter().filter_map(Read::in_arguments));
        }
    }
    for error in ask_cedar(capability, &entries, &paths)?.validation_errors() {
        let Some(entry) = entries.iter().find(|it| it.policy.id() == error.policy_id()) else {
            continue;
        };
        let said = error.to_string().replace(&format!(" for Action::\"{}\"", capability.id), "");
        let said = said.split_once("`, ").map_or(said.as_str(), |(_policy, rest)| rest);
        let (weight, advice) = match error {
            // These run well enough. Cedar's validator bars them for the sake of its analysis.
            ValidationError::EmptySetForbidden(_) | ValidationError::NonLitExtConstructor(_) => {
                continue;
            }
            ValidationError::UnsafeOptionalAttributeAccess(_) => (
                Weight::Warning,
                Some("a call without it is denied, so test for it with `has`".into()),
            ),
            ValidationError::UnsafeAttributeAccess(_) => {
                (Weight::Error, Some("test for it with `has`, or narrow the policy's scope".into()))
            }
            _ => (Weight::Error, error.help().map(|help| help.to_string())),
        };
        let advice = advice.map(|advice: String| format!("; {advice}")).unwrap_or_default();
        remarks.add(entry, weight, format!("{said}{advice}"), Some(capability));
    }
    Ok(())
}

fn ask_cedar(
    capability: &Capability,
    entries: &[&Entry],
    paths: &[&[String]],
) -> Result<ValidationResult, PolicyError> {
    let entities = entries.iter().flat_map(|entry| entry.policy.entity_literals());
    let actions = entities.filter(|it| it.type_name().basename() == "Action");
    let actions = actions.map(|it| it.id().unescaped().to_owned());
    let schema = Schema::from_json_value(schema::describe(capability, actions, paths));
    let policies = PolicySet::from_policies(entries.iter().map(|entry| entry.policy.clone()));
    let validator = Validator::new(schema.map_err(PolicyError::new)?);
    Ok(validator.validate(&policies.map_err(PolicyError::new)?, ValidationMode::Strict))
}
