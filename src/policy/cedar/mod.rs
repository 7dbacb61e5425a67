//! How many people must approve a call, if any number will do.

mod memo;
mod reads;
mod request;
mod schema;
mod shape;
#[cfg(test)]
mod tests;
mod traps;
mod validate;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use cedar_policy::{
    ActionConstraint, AuthorizationError, Authorizer, Decision, Effect, Entities, Policy, PolicyId,
    PolicySet, Request,
};
use miette::Diagnostic;
use serde_json::Value;

use self::memo::Memo;
use self::request::{Action, Needs, Requests};
pub use self::validate::Validation;
use super::{with_evaluator_stack, with_parser_stack};
use crate::model::call::{Observation, Rule, TargetCheck};
use crate::model::capability::Capability;
use crate::model::contract::EffectClass;
use crate::model::delegation::Terms;
use crate::model::fold::fold_id;
use crate::model::ids::{CapabilityId, Environment};
use crate::model::money::Money;
use crate::model::problem::Problem;
use crate::model::source::{FileError, Source};
use crate::model::text::Text;
use crate::model::time::{Timestamp, Zone};

pub const DEFAULT_POLICY: &str = include_str!("../../../assets/policies/default.cedar");
pub const MAX_QUORUM: u8 = 3;
const MAX_BYTES: usize = 2 << 20;
const MAX_DEPTH: usize = 48;

/// A call, as policy sees it.
#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub terms: &'a Terms,
    pub capability: &'a Capability,
    pub environment: &'a Environment,
    pub now: Timestamp,
    pub timezone: Zone,
    pub arguments: &'a Value,
    pub resources: &'a [Text],
    /// How the agent spelt them, where the contract gives a canonical id. Only a `forbid` sees these.
    pub aliases: &'a [Text],
    /// Where the resources' facts are.
    pub observations: &'a [Observation],
    pub targets: &'a [TargetCheck],
    pub amount: Option<Money>,
    pub within_limit: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ruling {
    /// The least number of approvals that allows the call. `None` denies it.
    pub quorum: Option<u8>,
    /// The policies that allowed, held or forbade it. None, if it is denied for want of a permit.
    pub rules: Vec<Rule>,
}

/// Policy could not be evaluated, which denies the call.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PolicyError(Text);

impl PolicyError {
    fn new(cause: impl ToString) -> Self {
        Self(Text::clipped(&cause.to_string(), 500))
    }
}

/// One policy of the file.
#[derive(Debug)]
struct Entry {
    policy: Policy,
    rule: Rule,
    offset: Option<usize>,
    /// The capabilities and effect classes in its scope. `None` is any.
    actions: Option<Vec<String>>,
    needs: Needs,
}

impl Entry {
    fn applies_to(&self, capability: &Capability) -> bool {
        let names = [capability.id.as_str(), capability.contract.effect.as_str()];
        let names_it = |action: &String| names.contains(&action.as_str());
        self.actions.as_ref().is_none_or(|actions| actions.iter().any(names_it))
    }
}

/// The policies that can apply to one capability. Cedar pays for each that it is given.
#[derive(Debug)]
struct Slice {
    policies: PolicySet,
    needs: Needs,
    /// The resources that its `forbid`s name, by their folded ids.
    forbidden: HashMap<String, BTreeSet<String>>,
    actions: Mutex<HashMap<CapabilityId, Arc<Action>>>,
    memo: Memo,
}

impl Slice {
    /// The other spellings under which a `forbid` may know the call's resources.
    fn other_spellings<'a>(&'a self, question: &Question<'a>) -> BTreeSet<&'a str> {
        if self.forbidden.is_empty() {
            return BTreeSet::new();
        }
        let given = question.resources.iter().chain(question.aliases);
        let named = given.filter_map(|id| self.forbidden.get(&fold_id(id.raw()))).flatten();
        let is_other = |name: &&str| question.resources.iter().all(|id| id.raw() != *name);
        named.map(String::as_str).filter(is_other).collect()
    }

    fn action(&self, capability: &Capability) -> Result<Arc<Action>, PolicyError> {
        let mut actions = self.actions.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = actions.get(&capability.id) {
            return Ok(known.clone());
        }
        let action = Arc::new(Action::of(capability)?);
        actions.insert(capability.id.clone(), action.clone());
        Ok(action)
    }
}

type SliceByClass = [OnceLock<Result<Slice, PolicyError>>; EffectClass::ALL.len()];

#[derive(Debug)]
pub struct Policies {
    entries: Vec<Entry>,
    positions: HashMap<PolicyId, usize>,
    named: HashMap<String, SliceByClass>,
    /// Shared by the capabilities that no policy names.
    unnamed: SliceByClass,
}

impl Policies {
    pub fn parse(source: &Source) -> Result<Self, Problem> {
        let entries = with_parser_stack(|| read(source))?;
        let mut ids = BTreeSet::new();
        if let Some(twice) = entries.iter().find(|entry| !ids.insert(&entry.rule.id)) {
            let cause = format!("two policies have the @id \"{}\"", twice.rule.id.raw());
            return Err(source.error_at(twice.offset, cause).into());
        }
        let actions = entries.iter().flat_map(|entry| entry.actions.iter().flatten());
        Ok(Self {
            named: actions.map(|name| (name.clone(), SliceByClass::default())).collect(),
            unnamed: SliceByClass::default(),
            positions: entries.iter().map(|entry| entry.policy.id().clone()).zip(0..).collect(),
            entries,
        })
    }

    /// Finds the least number of approvals with which every resource is allowed.
    pub fn decide(&self, question: &Question<'_>) -> Result<Ruling, PolicyError> {
        let slice = self.slice(question.capability)?;
        let decide = || with_evaluator_stack(|| self.find_quorum(question, slice));
        slice.memo.recall_or(question, slice.needs, decide)
    }

    /// Whether the answer for a capability can depend on a call's arguments.
    pub fn read_arguments(&self, capability: &Capability) -> bool {
        self.slice(capability).is_ok_and(|slice| slice.needs.arguments())
    }

    /// Whether the answer for a capability can depend on its contract's facts.
    pub fn read_facts(&self, capability: &Capability) -> bool {
        capability.contract.has_facts() && self.slice(capability).is_ok_and(|it| it.needs.facts())
    }

    fn find_quorum(&self, question: &Question<'_>, slice: &Slice) -> Result<Ruling, PolicyError> {
        let action = slice.action(question.capability)?;
        let mut resources: Vec<_> = question.resources.iter().map(Text::raw).collect();
        resources.extend(resources.is_empty().then_some("none"));
        let exact = resources.len();
        resources.extend(slice.other_spellings(question));
        let requests = Requests::new(question, &action, slice.needs, &resources)?;
        // By resource: the forbids that refused it with one approval fewer.
        let mut refused: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for approvals in 0..=MAX_QUORUM {
            let mut refused_now = BTreeMap::new();
            let mut deciding = BTreeSet::new();
            for (resource, request) in requests.with(approvals)?.iter().enumerate() {
                let (decision, reasons) = self.ask(request, slice, &action.entities)?;
                match (decision, refused.get(&resource)) {
                    // Another spelling needs no permit of its own, and lends none.
                    (Decision::Deny, _) if resource >= exact && reasons.is_empty() => {}
                    (Decision::Allow, None) if resource >= exact => {}
                    (Decision::Deny, _) => drop(refused_now.insert(resource, reasons)),
                    (_, Some(forbids)) if !forbids.is_empty() => deciding.extend(forbids),
                    (_, None) if approvals > 0 => {}
                    _ => deciding.extend(reasons),
                }
            }
            if refused_now.is_empty() {
                return Ok(self.ruling(Some(approvals), deciding));
            }
            refused = refused_now;
        }
        Ok(self.ruling(None, refused.into_values().flatten().collect()))
    }

    /// Cedar skips a policy that errors, even a `forbid`. Here any error is the answer.
    fn ask(
        &self,
        request: &Request,
        slice: &Slice,
        entities: &Entities,
    ) -> Result<(Decision, Vec<usize>), PolicyError> {
        let response = Authorizer::new().is_authorized(request, &slice.policies, entities);
        let position = |id| self.positions.get(id).copied();
        let errors = response.diagnostics().errors();
        let errors = errors.map(|AuthorizationError::PolicyEvaluationError(error)| error);
        if let Some(error) = errors.min_by_key(|error| position(error.policy_id())) {
            let entry = position(error.policy_id()).and_then(|at| self.entries.get(at));
            let id = entry.map_or("", |entry| entry.rule.id.raw());
            return Err(PolicyError::new(format!("policy \"{id}\": {}", error.inner())));
        }
        Ok((response.decision(), response.diagnostics().reason().filter_map(position).collect()))
    }

    fn ruling(&self, quorum: Option<u8>, positions: BTreeSet<usize>) -> Ruling {
        let entries = positions.into_iter().filter_map(|at| self.entries.get(at));
        Ruling { quorum, rules: entries.map(|entry| entry.rule.clone()).collect() }
    }

    fn slice(&self, capability: &Capability) -> Result<&Slice, PolicyError> {
        let (id, class) = (capability.id.as_str(), capability.contract.effect);
        let slice = self.named.get(id).unwrap_or(&self.unnamed)[class as usize].get_or_init(|| {
            let entries = self.entries.iter().filter(|entry| entry.applies_to(capability));
            let needs = entries.clone().fold(Needs::default(), |all, entry| all.and(entry.needs));
            let forbids = entries.clone().filter(|it| it.policy.effect() == Effect::Forbid);
            let mut forbidden = HashMap::<_, BTreeSet<_>>::new();
            for named in forbids.flat_map(|entry| entry.policy.entity_literals()) {
                if named.type_name().basename() == "Resource" {
                    let id = named.id().unescaped();
                    forbidden.entry(fold_id(id)).or_default().insert(id.to_owned());
                }
            }
            let policies = PolicySet::from_policies(entries.map(|entry| entry.policy.clone()));
            let policies = policies.map_err(PolicyError::new)?;
            Ok(Slice {
                policies,
                needs,
                forbidden,
                actions: Mutex::default(),
                memo: Memo::default(),
            })
        });
        slice.as_ref().map_err(Clone::clone)
    }
}

/// The file's policies, in the order written.
fn read(source: &Source) -> Result<Vec<Entry>, FileError> {
    if source.text.len() > MAX_BYTES {
        return Err(source.error_at(None, format!("a policy is at most {} MiB", MAX_BYTES >> 20)));
    }
    let set = PolicySet::from_str_with_depth_limit(&source.text, MAX_DEPTH)
        .map_err(|error| source.with_stray(locate(source, &error)))?;
    if let Some(template) = set.templates().next() {
        let cause = "templates are not supported: write a name in place of ?principal or ?resource";
        return Err(source.error_at(source.text.find(&template.to_string()), cause));
    }
    if set.is_empty() {
        let cause =
            "holds no policy; to deny every call, write: forbid (principal, action, resource);";
        return Err(source.error_at(None, cause));
    }
    let mut policies: Vec<_> = set.policies().collect();
    // Cedar numbers them policy0, policy1, …
    policies.sort_by_cached_key(|policy| (policy.id().to_string().len(), policy.id().to_string()));
    let mut searched = 0;
    let entries = policies.into_iter().map(|policy| {
        let text = policy.to_string();
        let offset =
            source.text.get(searched..).and_then(|rest| Some(searched + rest.find(&text)?));
        searched = offset.map_or(searched, |offset| offset + text.len());
        let id = policy.annotation("id").map_or_else(|| policy.id().to_string(), str::to_owned);
        let actions = match policy.action_constraint() {
            ActionConstraint::Any => None,
            ActionConstraint::Eq(action) => Some(vec![action]),
            ActionConstraint::In(actions) => Some(actions),
        };
        Entry {
            rule: Rule { id: id.into(), reason: policy.annotation("reason").map(Text::from) },
            offset,
            actions: actions.map(|all| all.iter().map(|it| it.id().unescaped().into()).collect()),
            needs: Needs::of(policy),
            policy: policy.clone(),
        }
    });
    Ok(entries.collect())
}

/// Cedar's own account of a mistake, at its line.
fn locate(source: &Source, error: &dyn Diagnostic) -> FileError {
    let label = error.labels().and_then(|mut labels| labels.next());
    let hints = [
        label.as_ref().and_then(|label| label.label()).map(str::to_owned),
        error.help().map(|help| help.to_string()),
    ];
    let parts: Vec<_> =
        [error.to_string()].into_iter().chain(hints.into_iter().flatten()).collect();
    source.error_at(label.map(|label| label.offset()), Text::clipped(&parts.join("; "), 500))
}
