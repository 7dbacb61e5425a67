//! Step 6: reading each resource through the observer, and what the contract makes of it.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Broker;
use super::refusals::abridged;
use super::reply::error_text;
use super::standing::{compiled, no_id, unevaluable};
use super::weigh::Case;
use crate::ledger::{Actor, Event};
use crate::mcp::protocol::first_text;
use crate::mcp::provider::{CallError, ToolCall};
use crate::model::call::Observation;
use crate::model::contract::Observer;
use crate::model::ids::CallId;
use crate::model::json;
use crate::model::money::Money;
use crate::model::reason::{Denial, Reason};
use crate::model::text::Text;
use crate::policy::cel::Bindings;
use crate::policy::rules::{Facts, Resource, ResourceId, RuleError};
use crate::registry::settings::Fetched;
use crate::registry::{Freshness, LookError, Upstream};
use crate::store::Tx;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// Rejections that say nothing about the id: not authenticated, too slow, too many, broken.
const OUTAGE_CODES: [i64; 5] = [401, 408, 429, -32601, -32603];

/// What the broker has found out for itself about a call.
pub struct Findings {
    pub seen: Vec<Resource>,
    pub observations: Vec<Observation>,
    pub amount: Option<Money>,
    /// The canonical id of each id that the call names.
    pub canonical: BTreeMap<Text, Text>,
}

impl Findings {
    /// By their canonical ids, sorted and distinct.
    pub fn resources(&self) -> Vec<Text> {
        self.canonical.values().collect::<BTreeSet<_>>().into_iter().cloned().collect()
    }
}

/// What an observer said of one id.
pub enum Lookup {
    Found(Value),
    /// HTTP 404, or an error that fits the contract's `gone_when`.
    Gone(String),
    /// Any other error, which may as well be about the observer as about the id.
    Unknown(String),
}

impl Case<'_> {
    /// The record that must be committed before its observer is read for these ids.
    pub fn record_lookup(&self, tx: &mut Tx, by: Actor, ids: &[ResourceId], call: Option<&CallId>) {
        let Some(observer) = self.served.contract().observer() else { return };
        let event = Event::LookupAuthorized {
            capability: self.served.capability.id.clone(),
            through: observer.tool.clone().or(observer.url.clone()).unwrap_or_default(),
            count: ids.len(),
            resources: abridged(ids.iter().map(|id| &id.text)),
            call: call.cloned(),
        };
        tx.record(by, format!("providers/{}", observer.provider), event);
        tx.mark_routine();
    }
}

impl Broker {
    pub(super) fn resource_ids(&self, case: &Case<'_>) -> Result<Vec<ResourceId>, Denial> {
        let ids = compiled(case.served)?.rules.resource_ids(case.facts(None));
        let ids = ids.map_err(|error| no_id(error, "a resource's id"))?;
        let most = self.registry.limits().resources_per_call;
        if ids.len() > most {
            let cause = format!(
                "The call names more than the limit of {most} resources (limits.resources_per_call)."
            );
            return Err(Reason::InvalidArguments.because(cause));
        }
        Ok(ids)
    }

    /// Each resource must exist and be the delegation's tenant's.
    pub(super) async fn read_own_resources(
        &self,
        case: &Case<'_>,
        ids: Vec<ResourceId>,
    ) -> Result<(Vec<Resource>, Vec<Observation>), Denial> {
        let (rules, contract) = (&compiled(case.served)?.rules, case.served.contract());
        let (mut seen, mut observations) = (vec![], vec![]);
        for id in ids {
            let Some(observer) = contract.observer() else {
                seen.push(Resource { id, resource: Value::Null });
                continue;
            };
            let not_found = Reason::ResourceNotFound.because(format!(
                "No resource \"{}\" was found.",
                Text::clipped(id.text.raw(), 200).raw()
            ));
            let one = match Box::pin(self.read_resource(case, observer, &id, None)).await? {
                Lookup::Found(resource) => Resource { id, resource },
                Lookup::Gone(why) | Lookup::Unknown(why) => return Err(not_found.detailed(why)),
            };
            let tenant = rules.tenant(case.facts(None), &one).map_err(unevaluable)?;
            let ours = case.terms.tenant.as_ref().map(|tenant| Text::from(tenant.as_str()));
            if contract.has_tenant_boundary() && (tenant.is_none() || tenant != ours) {
                return Err(not_found.detailed("it belongs to another tenant"));
            }
            observations.push(Observation { tenant, ..self.observation(observer, &one) });
            seen.push(one);
        }
        Ok((seen, observations))
    }

    /// Reads the resources, and applies the contract's `require`s and its amount to them.
    pub(super) async fn inspect(
        &self,
        case: &Case<'_>,
        ids: Vec<ResourceId>,
    ) -> Result<Findings, Denial> {
        let rules = &compiled(case.served)?.rules;
        let (seen, mut observations) = self.read_own_resources(case, ids).await?;
        let amount = rules.amount(case.facts(None), &seen);
        let facts = case.facts(amount.as_ref().ok().and_then(|it| it.as_ref().map(|it| it.total)));
        let unmet = rules.unmet(facts, &seen);
        if let Ok(Some(message)) = unmet {
            return Err(Reason::RequirementFailed.because(message));
        }
        amount.map_err(|error| {
            Reason::InvalidAmount
                .because("The amount is absent, negative or inexact.")
                .detailed(error)
        })?;
        unmet.map_err(unevaluable)?;
        for (observation, one) in observations.iter_mut().zip(&seen) {
            observation.facts = named_facts(case, facts, one)?;
        }
        let canonical = canonical_ids(case, &seen)?;
        Ok(Findings { amount: facts.amount, seen, observations, canonical })
    }

    pub(super) fn observation(&self, observer: &Observer, seen: &Resource) -> Observation {
        let through = observer.tool.as_ref().or(observer.url.as_ref()).map_or("", Text::raw);
        Observation {
            resource: seen.id.text.clone(),
            source: format!("{} {through}", observer.provider).into(),
            at: self.registry.now(),
            value: seen.resource.clone(),
            tenant: None,
            facts: Default::default(),
        }
    }

    pub(super) async fn read_resource(
        &self,
        case: &Case<'_>,
        observer: &Observer,
        id: &ResourceId,
        amount: Option<Money>,
    ) -> Result<Lookup, Denial> {
        if let Some(stop) = self.registry.snapshot().await?.stop_on_lookup(case.terms, observer) {
            return Err(stop.denial());
        }
        let (resources, timeout) =
            (std::slice::from_ref(&id.text), case.served.contract().timeout.duration());
        let Some(tool) = &observer.tool else {
            let upstream = self.registry.upstream(&observer.provider).map_err(observer_down)?;
            // Encoding cannot keep these from being read as a step along the path.
            if matches!(id.text.raw(), "" | "." | "..") {
                return Ok(Lookup::Unknown("it cannot be part of a URL".into()));
            }
            let escaped = utf8_percent_encode(id.text.raw(), ESCAPED).to_string();
            let url = observer.url.as_ref().map_or("", Text::raw).replace("{id}", &escaped);
            let bearer = upstream.token_for(case.terms, "GET", resources, &json!({"url": url}));
            let found = upstream
                .settings
                .get(&url, bearer.map_err(observer_down)?, case.traceparent, timeout)
                .await;
            return Ok(match found.map_err(observer_down)? {
                Fetched::Body(resource) => Lookup::Found(resource),
                Fetched::Gone => Lookup::Gone("the observer answered that there is none".into()),
                Fetched::Refused(why) => Lookup::Unknown(why.into()),
            });
        };
        let upstream = self
            .registry
            .session(&observer.provider, case.caller())
            .await
            .map_err(observer_down)?;
        let rules = &compiled(case.served)?.rules;
        let arguments = rules.observer_arguments(case.facts(amount), id).map_err(unevaluable)?;
        let listing = self.registry.look(&upstream, Freshness::Recent).await;
        let listing = listing.map_err(|error| look_failed(error, observer_down))?;
        let bearer = upstream.token_for(case.terms, tool.raw(), resources, &arguments);
        let pin = case.served.capability.observer_pin.as_ref();
        let call = ToolCall {
            name: tool.raw(),
            arguments: &arguments,
            definition: pin.map_or(&Value::Null, |pin| &pin.definition),
            timeout,
            bearer: bearer.map_err(observer_down)?,
            traceparent: case.traceparent,
            progress: None,
            cancel: CancellationToken::new(),
            room: None,
            fence: None,
        };
        let error = match listing.connection.call(call).await {
            Ok(result) if is_failure(&upstream, &result).map_err(unevaluable)? => result,
            Ok(result) => return Ok(Lookup::Found(self.value_of(result))),
            // At an MCP endpoint, HTTP 404 is about the session and not about the resource.
            Err(CallError::Rejected { code, message, http_status })
                if !OUTAGE_CODES.contains(&code)
                    && !matches!(http_status, Some(401 | 404 | 429 | 500..)) =>
            {
                error_text(&message)
            }
            Err(error) => return Err(observer_down(error)),
        };
        let (text, why) =
            (first_text(&error), format!("the observer said: {}", first_text(&error)));
        Ok(if rules.means_gone(text, &error) { Lookup::Gone(why) } else { Lookup::Unknown(why) })
    }

    fn value_of(&self, mut result: Value) -> Value {
        if let Some(value) = result.get_mut("structuredContent").filter(|it| !it.is_null()) {
            return value.take();
        }
        let text = first_text(&result);
        let parsed = json::parse(text.as_bytes(), self.registry.limits().nesting);
        parsed.map_or_else(|_| text.into(), |parsed| parsed.value)
    }
}

/// The canonical id of each id that a call names.
pub fn canonical_ids(case: &Case<'_>, seen: &[Resource]) -> Result<BTreeMap<Text, Text>, Denial> {
    let rules = &compiled(case.served)?.rules;
    let canonical =
        |one: &Resource| Ok((one.id.text.clone(), rules.canonical_id(case.facts(None), one)?));
    seen.iter().map(canonical).collect::<Result<_, RuleError>>().map_err(unevaluable)
}

pub fn named_facts(
    case: &Case<'_>,
    facts: Facts<'_>,
    seen: &Resource,
) -> Result<BTreeMap<Text, Value>, Denial> {
    let named = compiled(case.served)?.rules.facts(facts, seen).map_err(unevaluable)?;
    Ok(named.into_iter().map(|(name, value)| (name.into(), value)).collect())
}

/// Whether a result reports failure, by `isError` or by the provider's `error_when`.
pub fn is_failure(upstream: &Upstream, result: &Value) -> Result<bool, String> {
    match &upstream.settings.error_when {
        _ if result["isError"] == true => Ok(true),
        None => Ok(false),
        Some(test) => {
            let text = first_text(result).into();
            let bindings = Bindings::default().with("text", &text).with("result", result);
            test.test(&bindings).map_err(|error| format!("error_when: {error}"))
        }
    }
}

pub fn observer_down(cause: impl std::fmt::Display) -> Denial {
    Reason::ObserverUnreachable
        .because("The resource could not be read, so the call cannot be checked.")
        .detailed(cause)
}

pub fn provider_down(cause: impl std::fmt::Display) -> Denial {
    Reason::ProviderUnreachable.because("The tool's provider cannot be reached.").detailed(cause)
}

pub fn look_failed(error: LookError, down: fn(String) -> Denial) -> Denial {
    match error {
        LookError::Provider(fault) => down(fault.0),
        LookError::Store(problem) => problem.into(),
    }
}
