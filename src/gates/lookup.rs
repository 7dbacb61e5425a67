//! Reading one resource through a contract's observer, before a call and after it.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::compare::Comparer;
use super::denials::{observer_down, unevaluable};
use super::invocation::Invocation;
use crate::authority::Authority;
use crate::mcp::protocol::{error_result, first_text};
use crate::mcp::provider::CallError;
use crate::model::call::Observation;
use crate::model::contract::Observer;
use crate::model::json;
use crate::model::limits::Limits;
use crate::model::money::Money;
use crate::model::reason::Denial;
use crate::model::text::Text;
use crate::policy::rules::{Resource, ResourceId};
use crate::providers::settings::Fetched;
use crate::providers::{Freshness, LookupPermit, Providers};
use crate::store::Store;

/// Rejections that say nothing about the id: not authenticated, too slow, too many, broken.
const OUTAGE_CODES: [i64; 5] = [401, 408, 429, -32601, -32603];

/// What an observer said of one id.
pub enum Lookup {
    Found(Value),
    /// HTTP 404, or an error that fits the contract's `gone_when`.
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

impl ResourceReader {
    /// A stop catches the reading even if it was placed after the permit was issued.
    pub fn read<'a>(
        &'a self,
        permit: &'a LookupPermit,
        invocation: Invocation<'a>,
        observer: &'a Observer,
        id: &'a ResourceId,
        amount: Option<Money>,
    ) -> BoxFuture<'a, Result<Lookup, Denial>> {
        Box::pin(async move {
            if let Some(stop) =
                self.authority.snapshot().await?.stop_on_lookup(invocation.terms, observer)
            {
                return Err(stop.denial());
            }
            if observer.tool.is_some() {
                return self.call_tool(permit, invocation, observer, id, amount).await;
            }
            let upstream = self.providers.upstream(&observer.provider).map_err(observer_down)?;
            let fetched = upstream.fetch(permit, &id.text, invocation.traceparent).await;
            Ok(match fetched.map_err(observer_down)? {
                Fetched::Body(resource) => Lookup::Found(resource),
                Fetched::Gone => Lookup::Gone("the observer answered that there is none".into()),
                Fetched::Refused(why) => Lookup::Unknown(why.into()),
            })
        })
    }

    async fn call_tool(
        &self,
        permit: &LookupPermit,
        invocation: Invocation<'_>,
        observer: &Observer,
        id: &ResourceId,
        amount: Option<Money>,
    ) -> Result<Lookup, Denial> {
        let session = self.providers.session(&observer.provider, invocation.session_key()).await;
        let upstream = session.map_err(observer_down)?;
        let rules = invocation.rules()?;
        let arguments =
            rules.observer_arguments(invocation.variables(amount), id).map_err(unevaluable)?;
        let listing = self.comparer.listing(&upstream, Freshness::Recent).await;
        let listing = listing.map_err(|error| error.into_denial(observer_down))?;
        let error = match listing
            .channel
            .look_up(permit, &id.text, &arguments, invocation.traceparent)
            .await
        {
            Ok(result) if upstream.settings.is_failure(&result).map_err(unevaluable)? => result,
            Ok(result) => return Ok(Lookup::Found(content_of(result, invocation.limits))),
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
        Ok(if rules.means_gone(text, &error) { Lookup::Gone(why) } else { Lookup::Unknown(why) })
    }

    /// A reading as it is stored and shown.
    pub fn observation(&self, observer: Option<&Observer>, seen: &Resource) -> Observation {
        let source = observer.map(|it| {
            let through = it.tool.as_ref().or(it.url.as_ref()).map_or("", Text::raw);
            format!("{} {through}", it.provider)
        });
        Observation {
            resource: seen.id.text.clone(),
            canonical: None,
            source: source.unwrap_or_default().into(),
            at: self.store.now(),
            value: seen.resource.clone(),
            tenant: None,
            facts: Default::default(),
        }
    }
}

/// A result's structured content, or else its text, as JSON if it is that.
fn content_of(mut result: Value, limits: &Limits) -> Value {
    if let Some(value) = result.get_mut("structuredContent").filter(|it| !it.is_null()) {
        return value.take();
    }
    let text = first_text(&result);
    json::parse(text.as_bytes(), limits.nesting).map_or_else(|_| text.into(), |parsed| parsed.value)
}
