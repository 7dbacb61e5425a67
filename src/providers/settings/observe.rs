//! Reading a resource by a GET that carries a provider's credential.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::ACCEPT;
use serde_json::Value;

use super::{ProviderSettings, parse_http_url};
use crate::mcp::framing;
use crate::mcp::provider::BearerSource;
use crate::model::json;
use crate::model::limits::Limits;
use crate::model::secret::Secret;

/// What an observer that is a URL or a query answered.
pub enum Fetched {
    /// The body, as JSON or else as text.
    Body(Value),
    /// HTTP 404 or 410, or no row.
    Gone,
    /// The resource may exist, but cannot be read by this id or with this credential.
    Refused(String),
}

impl ProviderSettings {
    /// Refuses a URL to which this provider's credential may not be sent.
    pub fn observed_url(&self, url: &str) -> Result<reqwest::Url, String> {
        let url = parse_http_url(url).map_err(|cause| format!("the observer's url {cause}"))?;
        if !self.origins.contains(&url.origin()) {
            return Err(format!(
                "{} is not among the `observer_origins` of the provider {}",
                url.origin().ascii_serialization(),
                self.name
            ));
        }
        Ok(url)
    }

    pub(in crate::providers) async fn get(
        &self,
        url: &str,
        bearer: Option<Secret>,
        traceparent: Option<&str>,
        timeout: Duration,
    ) -> Result<Fetched, String> {
        // A URL parser would resolve these, and so read another resource than the one named.
        let is_dots = |part: &str| matches!(&*part.to_lowercase().replace("%2e", "."), "." | "..");
        if url.split(['?', '#']).take(1).flat_map(|path| path.split(['/', '\\'])).any(is_dots) {
            return Ok(Fetched::Refused("the id cannot be part of a URL".into()));
        }
        let url = self.observed_url(url)?;
        let mut request = self.http.get(url).timeout(timeout).header(ACCEPT, "application/json");
        for (name, value) in &self.headers {
            request = request.header(name, value.expose().trim());
        }
        let bearer = match &self.oauth {
            Some(oauth) => oauth.bearer().await?,
            None => bearer,
        };
        if let Some(token) = &bearer {
            request = request.bearer_auth(token.expose());
        }
        if let Some(traceparent) = traceparent {
            request = request.header("traceparent", traceparent);
        }
        let response = request.send().await.map_err(framing::describe)?;
        if let (StatusCode::UNAUTHORIZED, Some(oauth)) = (response.status(), &self.oauth) {
            oauth.refused(None);
        }
        match response.status() {
            StatusCode::NOT_FOUND | StatusCode::GONE => return Ok(Fetched::Gone),
            StatusCode::FORBIDDEN => {
                return Ok(Fetched::Refused("the observer answered HTTP 403".into()));
            }
            status if status.is_success() => {}
            status => return Err(format!("it answered HTTP {status}")),
        }
        let Limits { result_bytes, nesting, .. } = self.limits;
        let body = framing::response_body(response, result_bytes).await;
        let body = body.map_err(|error| error.to_string())?;
        let (text, _) = encoding_rs::UTF_8.decode_with_bom_removal(&body);
        let mut value = json::reading(&text, nesting);
        self.credentials.mask_value(&mut value, bearer.as_ref());
        Ok(Fetched::Body(value))
    }
}
