//! A call in Cedar's terms. Values are built directly: Cedar's JSON reader would turn an argument
//! such as `{"__entity": …}` into an entity.

use std::collections::HashSet;
use std::sync::LazyLock;

use cedar_policy::{
    Context, Entities, Entity, EntityId, EntityTypeName, EntityUid, Policy, Request,
    ResourceConstraint, RestrictedExpression as Term,
};
use chrono::{Datelike, Timelike};
use rust_decimal::Decimal;
use serde::Serialize;
use serde_json::{Number, Value};
use strum::{IntoStaticStr, VariantArray};

use super::schema::LOCAL;
use super::shape::Shape;
use super::{PolicyError, Question};
use crate::model::call::Observation;
use crate::model::capability::Capability;
use crate::model::fold::fold_id;

/// Cedar's decimals are 64-bit counts of ten-thousandths.
const DECIMAL_PLACES: u32 = 4;

#[derive(Clone, Copy)]
enum Kind {
    Agent,
    Action,
    Resource,
    /// A number that Cedar cannot hold. Ordering it is an error, which denies, whereas leaving it
    /// out or rounding it could slip past a `forbid`.
    InexactNumber,
}

impl Kind {
    fn named(self, id: &str) -> Result<EntityUid, PolicyError> {
        static TYPES: LazyLock<[Result<EntityTypeName, PolicyError>; 4]> = LazyLock::new(|| {
            ["Agent", "Action", "Resource", "InexactNumber"]
                .map(|name| name.parse().map_err(PolicyError::new))
        });
        Ok(EntityUid::from_type_name_and_id(TYPES[self as usize].clone()?, EntityId::new(id)))
    }
}

/// What policies read of a request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Needs {
    /// No other attribute of the context is built.
    attributes: [bool; Attribute::VARIANTS.len()],
    resource: bool,
}

#[derive(Clone, Copy, VariantArray, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Attribute {
    User,
    Tenant,
    Workflow,
    Purpose,
    Environment,
    Data,
    Now,
    Local,
    Facts,
    Targets,
    Unvouched,
    Arguments,
    Amount,
    Currency,
    WithinLimit,
    Approvals,
}

impl Needs {
    pub fn of(policy: &Policy) -> Self {
        // In the JSON form an attribute is a plain string, however it was spelt.
        let json = policy.to_json().map(|json| json.to_string()).ok();
        let resource = !matches!(policy.resource_constraint(), ResourceConstraint::Any)
            || json.as_ref().is_none_or(|json| json.contains(r#"{"Var":"resource"}"#));
        // A policy that uses the context as a whole, to compare it say, reads all of it.
        let by_name = json.filter(|json| {
            json.split(r#"{"Var":"context"}"#).skip(1).all(|rest| rest.starts_with(r#","attr":""#))
        });
        let reads =
            |name: &str| by_name.as_ref().is_none_or(|it| it.contains(&format!("{name:?}")));
        Self {
            attributes: std::array::from_fn(|at| reads(Attribute::VARIANTS[at].into())),
            resource,
        }
    }

    pub fn and(self, other: Self) -> Self {
        let attributes = std::array::from_fn(|at| self.attributes[at] || other.attributes[at]);
        Self { attributes, resource: self.resource || other.resource }
    }

    /// Bytes that are the same for two questions only if these policies cannot tell them apart.
    /// `None` if they read what is seldom the same twice.
    pub fn all_read_of(self, question: &Question<'_>) -> Option<Vec<u8>> {
        let Question { terms, capability, amount, targets, .. } = question;
        let mut key = Vec::with_capacity(128);
        fn add(key: &mut Vec<u8>, part: impl Serialize) -> Option<()> {
            serde_json::to_writer(key, &[part]).ok()
        }
        add(&mut key, (&terms.agent, &capability.id))?;
        if self.resource {
            add(&mut key, (question.resources, question.aliases))?;
        }
        for attribute in Attribute::VARIANTS.iter().filter(|it| self.has(**it)) {
            let key = &mut key;
            match attribute {
                Attribute::User => add(key, &terms.user),
                Attribute::Tenant => add(key, &terms.tenant),
                Attribute::Workflow => add(key, &terms.workflow),
                Attribute::Purpose => add(key, &terms.purpose),
                Attribute::Environment => add(key, question.environment),
                Attribute::Data => add(key, &capability.contract.data),
                Attribute::Targets => add(key, targets.len()),
                Attribute::Unvouched => {
                    add(key, targets.iter().filter(|it| it.is_unvouched()).count())
                }
                Attribute::Amount => add(key, amount.map(|it| it.minor)),
                Attribute::Currency => add(key, amount.map(|it| it.currency.code())),
                Attribute::WithinLimit => add(key, amount.map(|_| question.within_limit)),
                // Each ruling tries every count.
                Attribute::Approvals => Some(()),
                Attribute::Now | Attribute::Local | Attribute::Facts | Attribute::Arguments => None,
            }?;
        }
        Some(key)
    }

    pub fn arguments(self) -> bool {
        self.has(Attribute::Arguments)
    }

    pub fn facts(self) -> bool {
        self.has(Attribute::Facts)
    }

    fn has(self, attribute: Attribute) -> bool {
        self.attributes[attribute as usize]
    }
}

/// A capability as Cedar's action, a member of its effect class.
#[derive(Debug)]
pub struct Action {
    uid: EntityUid,
    pub entities: Entities,
}

impl Action {
    pub fn of(capability: &Capability) -> Result<Self, PolicyError> {
        let uid = Kind::Action.named(capability.id.as_str())?;
        let class = Kind::Action.named(capability.contract.effect.as_str())?;
        let member = Entity::new_no_attrs(uid.clone(), HashSet::from([class]));
        let entities = Entities::from_entities([member], None).map_err(PolicyError::new)?;
        Ok(Self { uid, entities })
    }
}

/// All of a call's requests but their count of approvals.
pub struct Requests {
    principal: EntityUid,
    action: EntityUid,
    context: Vec<(String, Term)>,
    /// Each with its facts, if a policy reads them.
    resources: Vec<(EntityUid, Option<Term>)>,
    needs: Needs,
}

impl Requests {
    pub fn new(
        question: &Question<'_>,
        action: &Action,
        needs: Needs,
        resources: &[&str],
    ) -> Result<Self, PolicyError> {
        let mut context = Vec::new();
        for attribute in Attribute::VARIANTS.iter().copied().filter(|it| needs.has(*it)) {
            context.extend(attribute.of(question)?.map(|term| attribute.with(term)));
        }
        let principal = Kind::Agent.named(question.terms.agent.as_str())?;
        let resource = |id: &&str| {
            let facts = needs.facts().then(|| facts_of(id, question)).transpose()?;
            Ok((Kind::Resource.named(id)?, facts))
        };
        let resources = resources.iter().map(resource).collect::<Result<_, _>>()?;
        Ok(Self { principal, action: action.uid.clone(), context, resources, needs })
    }

    /// One request for each resource.
    pub fn with(&self, approvals: u8) -> Result<Vec<Request>, PolicyError> {
        let count = (self.needs.has(Attribute::Approvals))
            .then(|| Attribute::Approvals.with(Term::new_long(approvals.into())));
        let context = self.context.iter().cloned().chain(count);
        let shared = Context::from_pairs(context).map_err(PolicyError::new)?;
        let request = |(resource, facts): &(EntityUid, Option<Term>)| {
            let facts = facts.clone().map(|facts| Attribute::Facts.with(facts));
            let context = match facts {
                Some(facts) => shared.clone().merge([facts]).map_err(PolicyError::new)?,
                None => shared.clone(),
            };
            let (principal, action) = (self.principal.clone(), self.action.clone());
            Request::new(principal, action, resource.clone(), context, None)
                .map_err(PolicyError::new)
        };
        self.resources.iter().map(request).collect()
    }
}

/// The facts of the resource that goes by this id, or else by another spelling of it.
fn facts_of(id: &str, question: &Question<'_>) -> Result<Term, PolicyError> {
    if !question.capability.contract.has_facts() {
        return Term::new_record([]).map_err(PolicyError::new);
    }
    let find = |is_it: &dyn Fn(&str) -> bool| {
        let is_named = |seen: &&Observation| {
            seen.canonical.iter().chain([&seen.resource]).any(|name| is_it(name.raw()))
        };
        question.observations.iter().find(is_named)
    };
    let seen = find(&|name| name == id).or_else(|| find(&|name| fold_id(name) == fold_id(id)));
    let seen = seen.ok_or_else(|| PolicyError::new("the call's facts are no longer stored"))?;
    record(seen.facts.iter().map(|(name, fact)| (name.raw(), fact)), None)
}

impl Attribute {
    fn with(self, term: Term) -> (String, Term) {
        (<&str>::from(self).to_owned(), term)
    }

    /// `None` if the call lacks it.
    fn of(self, question: &Question<'_>) -> Result<Option<Term>, PolicyError> {
        let Question { terms, capability, amount, .. } = question;
        let string = |text: &str| Term::new_string(text.to_owned());
        let count = |count: usize| Term::new_long(count.try_into().unwrap_or(i64::MAX));
        Ok(match self {
            Self::User => Some(string(terms.user.as_str())),
            Self::Tenant => terms.tenant.as_ref().map(|tenant| string(tenant.as_str())),
            Self::Workflow => terms.workflow.as_ref().map(|workflow| string(workflow.as_str())),
            Self::Purpose => terms.purpose.as_ref().map(|purpose| string(purpose.raw())),
            Self::Environment => Some(string(question.environment.as_str())),
            Self::Data => {
                Some(Term::new_set(capability.contract.data.iter().map(|it| string(it.as_str()))))
            }
            Self::Now => Some(Term::new_datetime(question.now.to_string())),
            Self::Local => {
                let local = question.timezone.local(question.now);
                let parts = [local.weekday().number_from_monday(), local.hour(), local.minute()];
                let parts = parts.map(|part| Term::new_long(part.into()));
                let record = Term::new_record(LOCAL.map(str::to_owned).into_iter().zip(parts));
                Some(record.map_err(PolicyError::new)?)
            }
            Self::Arguments => {
                term(question.arguments, Some(&Shape::of(capability.input_schema())))?
            }
            Self::Targets => Some(count(question.targets.len())),
            Self::Unvouched => {
                Some(count(question.targets.iter().filter(|it| it.is_unvouched()).count()))
            }
            Self::Amount => amount.map(|amount| Term::new_long(amount.minor)),
            Self::Currency => amount.map(|amount| string(amount.currency.code())),
            Self::WithinLimit => amount.map(|_| Term::new_bool(question.within_limit)),
            Self::Approvals | Self::Facts => None,
        })
    }
}

/// `None` for null, which Cedar lacks. With no `shape`, a number is a decimal if it is a CEL double.
fn term(value: &Value, shape: Option<&Shape<'_>>) -> Result<Option<Term>, PolicyError> {
    Ok(Some(match value {
        Value::Null => return Ok(None),
        Value::Bool(truth) => Term::new_bool(*truth),
        Value::String(text) => Term::new_string(text.clone()),
        Value::Number(number) => {
            match exact(number, shape.map_or(number.is_f64(), |it| it.allows("number"))) {
                Some(term) => term,
                None => Term::new_entity_uid(Kind::InexactNumber.named(&number.to_string())?),
            }
        }
        Value::Array(items) => {
            let shape = shape.map(Shape::item);
            let terms = items.iter().filter_map(|item| term(item, shape.as_ref()).transpose());
            Term::new_set(terms.collect::<Result<Vec<_>, _>>()?)
        }
        Value::Object(members) => record(members.iter().map(|(key, it)| (&**key, it)), shape)?,
    }))
}

fn record<'a>(
    members: impl Iterator<Item = (&'a str, &'a Value)>,
    shape: Option<&Shape<'_>>,
) -> Result<Term, PolicyError> {
    let mut fields = Vec::new();
    for (key, member) in members {
        let shape = shape.map(|it| it.member(key));
        fields.extend(term(member, shape.as_ref())?.map(|term| (key.to_owned(), term)));
    }
    Term::new_record(fields).map_err(PolicyError::new)
}

/// The type follows the schema, not the spelling, so that `5` and `5.0` meet the same rules.
fn exact(number: &Number, as_decimal: bool) -> Option<Term> {
    let value = crate::policy::decimal(number)?;
    if !as_decimal && value.fract().is_zero() {
        return i64::try_from(value).ok().map(Term::new_long);
    }
    let units = value.checked_mul(10_i64.pow(DECIMAL_PLACES).into())?;
    let units = i64::try_from(units).ok().filter(|_| units.fract().is_zero())?;
    Some(Term::new_decimal(Decimal::new(units, DECIMAL_PLACES).to_string()))
}
