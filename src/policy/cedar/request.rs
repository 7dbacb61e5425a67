//! A call in Cedar's terms. Values are built directly: Cedar's JSON reader would turn an argument
//! such as `{"__entity": …}` into an entity.

use std::collections::HashSet;
use std::sync::LazyLock;

use cedar_policy::{
    Context, Entities, Entity, EntityId, EntityTypeName, EntityUid, Policy, Request,
    RestrictedExpression as Term,
};
use rust_decimal::Decimal;
use serde_json::{Number, Value};
use strum::{IntoStaticStr, VariantArray};

use super::shape::Shape;
use super::{PolicyError, Question};
use crate::model::capability::Capability;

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

/// The attributes of the context that policies read. No other is built.
#[derive(Clone, Copy, Debug, Default)]
pub struct Needs([bool; Attribute::VARIANTS.len()]);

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
        // A policy that uses the context as a whole, to compare it say, reads all of it.
        let by_name = json.filter(|json| {
            json.split(r#"{"Var":"context"}"#).skip(1).all(|rest| rest.starts_with(r#","attr":""#))
        });
        let reads =
            |name: &str| by_name.as_ref().is_none_or(|it| it.contains(&format!("{name:?}")));
        Self(std::array::from_fn(|at| reads(Attribute::VARIANTS[at].into())))
    }

    pub fn and(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] || other.0[at]))
    }

    pub fn arguments(self) -> bool {
        self.has(Attribute::Arguments)
    }

    fn has(self, attribute: Attribute) -> bool {
        self.0[attribute as usize]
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
    needs: Needs,
}

impl Requests {
    pub fn new(
        question: &Question<'_>,
        action: &Action,
        needs: Needs,
    ) -> Result<Self, PolicyError> {
        let mut context = Vec::new();
        for attribute in Attribute::VARIANTS.iter().copied().filter(|it| needs.has(*it)) {
            context.extend(attribute.of(question)?.map(|term| attribute.with(term)));
        }
        let principal = Kind::Agent.named(question.terms.agent.as_str())?;
        Ok(Self { principal, action: action.uid.clone(), context, needs })
    }

    /// One request for each resource.
    pub fn with(&self, approvals: u8, resources: &[&str]) -> Result<Vec<Request>, PolicyError> {
        let count = (self.needs.has(Attribute::Approvals))
            .then(|| Attribute::Approvals.with(Term::new_long(approvals.into())));
        let context = self.context.iter().cloned().chain(count);
        let context = Context::from_pairs(context).map_err(PolicyError::new)?;
        let request = |resource: &&str| {
            let (principal, action) = (self.principal.clone(), self.action.clone());
            Request::new(principal, action, Kind::Resource.named(resource)?, context.clone(), None)
                .map_err(PolicyError::new)
        };
        resources.iter().map(request).collect()
    }
}

impl Attribute {
    fn with(self, term: Term) -> (String, Term) {
        (<&str>::from(self).to_owned(), term)
    }

    /// `None` if the call lacks it.
    fn of(self, question: &Question<'_>) -> Result<Option<Term>, PolicyError> {
        let Question { terms, capability, amount, .. } = question;
        let string = |text: &str| Term::new_string(text.to_owned());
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
            Self::Arguments => term(question.arguments, &Shape::of(capability.input_schema()))?,
            Self::Amount => amount.map(|amount| Term::new_long(amount.minor)),
            Self::Currency => amount.map(|amount| string(amount.currency.code())),
            Self::WithinLimit => amount.map(|_| Term::new_bool(question.within_limit)),
            Self::Approvals => None,
        })
    }
}

/// `None` for null, which Cedar lacks.
fn term(value: &Value, shape: &Shape<'_>) -> Result<Option<Term>, PolicyError> {
    Ok(Some(match value {
        Value::Null => return Ok(None),
        Value::Bool(truth) => Term::new_bool(*truth),
        Value::String(text) => Term::new_string(text.clone()),
        Value::Number(number) => match exact(number, shape.allows("number")) {
            Some(term) => term,
            None => Term::new_entity_uid(Kind::InexactNumber.named(&number.to_string())?),
        },
        Value::Array(items) => {
            let shape = shape.item();
            let terms = items.iter().filter_map(|item| term(item, &shape).transpose());
            Term::new_set(terms.collect::<Result<Vec<_>, _>>()?)
        }
        Value::Object(members) => {
            let mut fields = Vec::with_capacity(members.len());
            for (key, member) in members {
                fields.extend(term(member, &shape.member(key))?.map(|term| (key.clone(), term)));
            }
            Term::new_record(fields).map_err(PolicyError::new)?
        }
    }))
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
