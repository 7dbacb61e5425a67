//! Reading through a contract's observers, before a call and after it.

mod named;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;

pub use self::named::Moment;
use super::compare::Comparer;
use super::denials::{observer_down, unevaluable};
use super::invocation::Invocation;
use crate::authority::Authority;
use crate::mcp::protocol::{error_result, first_text};
use crate::mcp::provider::CallError;
use crate::model::call::{LookupReading, Observation};
use crate::model::contract::{Observer, Slot};
use crate::model::json;
use crate::model::limits::Limits;
use crate::model::reason::Denial;
use crate::model::text::Text;
use crate::policy::rules::{Input, LookupRule, Resource, ResourceId};
use crate::providers::settings::Fetched;
use crate::providers::{Freshness, LookupPermit, Providers};
use crate::store::Store;

/// Rejections that say nothing about the id: not authenticated, too slow, too many, broken.
const OUTAGE_CODES: [i64; 5] = [401, 408, 429, -32601, -32603];

/// What an observer said of one id.
pub enum Lookup {
    Found(Value),
    /// HTTP 404, no row, or an error that fits the contract's `gone_when`.
    Gone(String),
    /// Any other error, which may as well be about the observer as about the id.
    Unknown(String),
}

pub struct ResourceReader {
    pub store: Arc<Store>,
    pub authority: Arc<Authority>,
    pub providers: Arc<Providers>,
    pub comparer: Arc<Comparer>,
}

/// One reading to be made.
#[derive(Clone)]
struct Request<'a> {
    slot: Slot<'a>,
    observer: &'a Observer,
    rule: &'a LookupRule,
    /// The resource that it is made for.
    id: Text,
    input: Input,
}

impl ResourceReader {
    /// Reads a resource through the contract's observer. Without one, it is null.
    pub async fn read_resource(
        &self,
        permit: &LookupPermit,
        invocation: Invocation<'_>,
        id: &ResourceId,
    ) -> Result<Lookup, Denial> {
        let observer = invocation.contract().observer().zip(invocation.rules()?.observer());
        let Some((observer, rule)) = observer else { return Ok(Lookup::Found(Value::Null)) };
        let unread = Resource::new(id.clone(), Value::Null);
        let input =
            rule.input(invocation.variables(None), &unread, &Value::Null).map_err(unevaluable)?;
        let request = Request { slot: Slot::Resource, observer, rule, id: id.text.clone(), input };
        self.read(permit, invocation, request).await
    }

    /// A stop catches the reading even if it was placed after the permit was issued.
    fn read<'a>(
        &'a self,
        permit: &'a LookupPermit,
        invocation: Invocation<'a>,
        request: Request<'a>,
    ) -> BoxFuture<'a, Result<Lookup, Denial>> {
        Box::pin(async move {
            let Request { slot, observer, id, input, .. } = &request;
            if let Some(stop) =
                self.authority.snapshot().await?.stop_on_lookup(invocation.terms, observer)
            {
                return Err(stop.denial());
            }
            let upstream = self.providers.upstream(&observer.provider).map_err(observer_down)?;
            let fetched = match input {
                Input::Arguments(arguments) => {
                    return self.call_tool(permit, invocation, &request, arguments).await;
                }
                Input::Placeholders(values) => {
                    upstream.fetch(permit, *slot, id, values, invocation.traceparent).await
                }
                Input::Parameters(values) => upstream.query(permit, *slot, values).await,
            };
            Ok(match fetched.map_err(observer_down)? {
                Fetched::Body(resource) => found(resource)?,
                Fetched::Gone => {
                    Lookup::Gone("the observer answered that the resource does not exist".into())
                }
                Fetched::Refused(why) => Lookup::Unknown(why),
            })
        })
    }

    async fn call_tool(
        &self,
        permit: &LookupPermit,
        invocation: Invocation<'_>,
        Request { slot, observer, rule, id, .. }: &Request<'_>,
        arguments: &Value,
    ) -> Result<Lookup, Denial> {
        let session = self.providers.session(&observer.provider, invocation.session_key()).await;
        let upstream = session.map_err(observer_down)?;
        let ask = async || {
            let listing = self.comparer.listing_with(&upstream, Freshness::Recent, &observer.tool);
            let listing = listing.await.map_err(|error| error.into_denial(observer_down))?;
            let answer =
                listing.channel.look_up(permit, *slot, id, arguments, invocation.traceparent);
            let answer = answer.await;
            let was_turned_away = answer.as_ref().is_err_and(|it| listing.channel.turned_away(it));
            Ok::<_, Denial>((answer, was_turned_away))
        };
        let answer = match ask().await? {
            (_, true) => ask().await?.0,
            (answer, false) => answer,
        };
        let error = match answer {
            Ok(result) if upstream.settings.is_failure(&result).map_err(unevaluable)? => result,
            Ok(result) => return found(content_of(result, invocation.limits)),
            // At an MCP endpoint, HTTP 404 is about the session and not about the resource.
            Err(CallError::Rejected { code, message, http_status })
                if !OUTAGE_CODES.contains(&code)
                    && !matches!(http_status, Some(401 | 404 | 429 | 500..)) =>
            {
                error_result(&message)
            }
            Err(error) => return Err(observer_down(error)),
        };
        let text = first_text(&error);
        let why = format!("the observer said: {text}");
        Ok(if rule.means_gone(text, &error) { Lookup::Gone(why) } else { Lookup::Unknown(why) })
    }

    /// A reading as it is stored and shown.
    pub fn observation(&self, invocation: Invocation<'_>, seen: &Resource) -> Observation {
        let (contract, at) = (invocation.contract(), self.store.now());
        let lookups = contract.lookups.iter().filter_map(|(name, lookup)| {
            let value = seen.lookups.get(name.raw())?.clone();
            Some((name.clone(), LookupReading { source: lookup.source(), at, value }))
        });
        Observation {
            resource: seen.id.text.clone(),
            canonical: None,
            source: contract.observer().map(Observer::source).unwrap_or_default(),
            at,
            value: seen.resource.clone(),
            tenant: None,
            facts: Default::default(),
            lookups: lookups.collect(),
            relied_on: Default::default(),
            shown: Default::default(),
            preview: vec![],
            targets: vec![],
        }
    }
}

/// A result's structured content, or else its text, as JSON if it is that.
fn content_of(mut result: Value, limits: &Limits) -> Value {
    if let Some(value) = result.get_mut("structuredContent").filter(|it| !it.is_null()) {
        return value.take();
    }
    json::reading(first_text(&result), limits.nesting)
}

/// No decision may rest on a rounded number.
fn found(reading: Value) -> Result<Lookup, Denial> {
    match crate::model::numerals::has_marked(&reading) {
        true => Err(unevaluable("the reading has a number that cannot be held exactly")),
        false => Ok(Lookup::Found(reading)),
    }
}
