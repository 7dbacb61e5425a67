//! What the identity provider publishes, kept fresh, and the checking of its JWTs.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Header, Validation};
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::time::{Instant, sleep_until};
use url::Url;

use crate::model::sync::lock;
use crate::model::time::{Span, Timestamp};
use crate::net::is_confidential;
use crate::providers::oauth::Http;

/// So a key that is withdrawn stops working within this long.
const KEYS_FRESH_FOR: Span = Span::minutes(5);
/// How long keys go on serving while they cannot be fetched again.
const KEYS_USABLE_FOR: Span = Span::minutes(60);
/// Strangers can name unknown keys, and must not make Sayso flood the identity provider.
const BETWEEN_FETCHES: Duration = Duration::from_secs(2);
/// How far the identity provider's clock may run ahead.
const SKEW: Span = Span::seconds(60);

pub struct Issuer {
    name: String,
    pub http: Http,
    known: Mutex<Option<Arc<Published>>>,
    last_fetch: tokio::sync::Mutex<Option<Fetch>>,
}

struct Fetch {
    ended: Instant,
    outcome: Result<Arc<Published>, String>,
}

pub struct Published {
    pub endpoints: Endpoints,
    keys: Vec<(Option<String>, DecodingKey)>,
    at: Timestamp,
}

#[derive(Deserialize)]
pub struct Endpoints {
    issuer: String,
    jwks_uri: Url,
    pub token_endpoint: Option<Url>,
    pub device_authorization_endpoint: Option<Url>,
    pub userinfo_endpoint: Option<Url>,
}

#[derive(Deserialize)]
struct KeySet {
    /// Read one by one, so that a key of an unknown kind does not hide the rest.
    keys: Vec<Value>,
}

pub enum Fault {
    Refused(String),
    Unreachable(String),
}

/// The claims of a JWT that has been checked.
pub struct Claims {
    pub all: Map<String, Value>,
    pub expires_at: Timestamp,
}

impl Claims {
    /// A claim by its name, or by a JSON Pointer if it is nested.
    pub fn get(&self, name: &str) -> Option<&Value> {
        let Some(path) = name.strip_prefix('/') else { return self.all.get(name) };
        match path.split_once('/') {
            Some((first, rest)) => self.all.get(first)?.pointer(&format!("/{rest}")),
            None => self.all.get(path),
        }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_str().filter(|text| !text.is_empty())
    }

    /// A list of strings, which some providers write as a bare string when it has one item.
    pub fn texts(&self, name: &str) -> Vec<&str> {
        match self.get(name) {
            Some(Value::Array(items)) => items.iter().filter_map(Value::as_str).collect(),
            other => other.and_then(Value::as_str).into_iter().collect(),
        }
    }
}

impl Issuer {
    pub fn new(name: &str, http: Http) -> Self {
        Self { name: name.into(), http, known: Mutex::default(), last_fetch: Default::default() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Checks the signature, the issuer, the audience and the times.
    pub async fn check(
        &self,
        token: &str,
        audience: &str,
        now: Timestamp,
    ) -> Result<Claims, Fault> {
        let refused = |cause: &str| Fault::Refused(cause.into());
        let header =
            jsonwebtoken::decode_header(token).map_err(|_| refused("is not a signed JWT"))?;
        if header.alg.family() == AlgorithmFamily::Hmac || header.crit.is_some() {
            return Err(refused("is signed in a way that Sayso does not accept"));
        }
        let mut published = self.published(now).await.map_err(Fault::Unreachable)?;
        if published.keys_for(&header).next().is_none() {
            published = self.fetch_again(now).await.map_err(Fault::Unreachable)?;
        }
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.name]);
        validation.set_audience(&[audience]);
        validation.set_required_spec_claims(&["iss", "aud", "exp"]);
        // The times are compared below, with the registry's clock.
        validation.validate_exp = false;
        let decode = |key| jsonwebtoken::decode::<Map<String, Value>>(token, key, &validation);
        let mut cause = "is not signed by a key of the identity provider".to_owned();
        for key in published.keys_for(&header) {
            match decode(key).map_err(|error| error.into_kind()) {
                Ok(token) => return in_date(token.claims, now).map_err(refused),
                Err(ErrorKind::InvalidIssuer) => cause = format!("is not from {}", self.name),
                Err(ErrorKind::InvalidAudience) => cause = format!("is not for {audience}"),
                Err(ErrorKind::MissingRequiredClaim(name)) => cause = format!("has no `{name}`"),
                Err(_) => {}
            }
        }
        Err(Fault::Refused(cause))
    }

    pub async fn published(&self, now: Timestamp) -> Result<Arc<Published>, String> {
        let usable = lock(&self.known).clone().filter(|it| now < it.at + KEYS_USABLE_FOR);
        let Some(known) = usable else { return self.fetch_again(now).await };
        // One request pays for the refresh; the rest go on with what is known.
        if now >= known.at + KEYS_FRESH_FOR
            && let Ok(mut last) = self.last_fetch.try_lock()
            && last
                .as_ref()
                .is_none_or(|it| it.outcome.is_ok() || it.ended.elapsed() > BETWEEN_FETCHES)
            && let Ok(fresh) = self.fetch(&mut last, now).await
        {
            return Ok(fresh);
        }
        Ok(known)
    }

    /// Those who ask while a fetch is due or under way share it.
    async fn fetch_again(&self, now: Timestamp) -> Result<Arc<Published>, String> {
        let asked = Instant::now();
        let mut last = self.last_fetch.lock().await;
        if let Some(fetch) = last.as_ref() {
            if fetch.ended > asked {
                return fetch.outcome.clone();
            }
            sleep_until(fetch.ended + BETWEEN_FETCHES).await;
        }
        self.fetch(&mut last, now).await
    }

    async fn fetch(
        &self,
        last: &mut Option<Fetch>,
        now: Timestamp,
    ) -> Result<Arc<Published>, String> {
        // Noted first too, since a caller that hangs up drops this halfway.
        *last = Some(Fetch { ended: Instant::now(), outcome: Err("it did not answer".into()) });
        let outcome = self.download(now).await.map(Arc::new);
        match &outcome {
            Ok(published) => *lock(&self.known) = Some(published.clone()),
            Err(cause) => tracing::warn!("the identity provider's keys were not fetched: {cause}"),
        }
        *last = Some(Fetch { ended: Instant::now(), outcome: outcome.clone() });
        outcome
    }

    async fn download(&self, at: Timestamp) -> Result<Published, String> {
        let url = format!("{}/.well-known/openid-configuration", self.name.trim_end_matches('/'));
        let url = Url::parse(&url).map_err(|error| error.to_string())?;
        let endpoints: Endpoints = self.http.get(&url, None).await?;
        if endpoints.issuer != self.name {
            return Err(format!(
                "it calls itself {:?}, which `sso.issuer` must match",
                endpoints.issuer
            ));
        }
        if let Some(url) = endpoints.urls().into_iter().flatten().find(|it| !is_confidential(it)) {
            return Err(format!("its endpoint {url} is not https"));
        }
        let set: KeySet = self.http.get(&endpoints.jwks_uri, None).await?;
        Ok(Published {
            endpoints,
            keys: set.keys.into_iter().filter_map(signing_key).collect(),
            at,
        })
    }
}

impl Endpoints {
    fn urls(&self) -> [Option<&Url>; 4] {
        [
            Some(&self.jwks_uri),
            self.token_endpoint.as_ref(),
            self.device_authorization_endpoint.as_ref(),
            self.userinfo_endpoint.as_ref(),
        ]
    }
}

impl Published {
    fn keys_for<'a>(&'a self, header: &'a Header) -> impl Iterator<Item = &'a DecodingKey> {
        let named = self.keys.iter().filter(|(id, _)| header.kid.is_none() || *id == header.kid);
        named.map(|(_, key)| key).filter(|key| key.family() == header.alg.family())
    }
}

fn signing_key(jwk: Value) -> Option<(Option<String>, DecodingKey)> {
    let jwk: Jwk = serde_json::from_value(jwk).ok()?;
    let signs = matches!(jwk.common.public_key_use, None | Some(PublicKeyUse::Signature));
    let key = DecodingKey::from_jwk(&jwk).ok().filter(|_| signs)?;
    Some((jwk.common.key_id, key))
}

fn in_date(all: Map<String, Value>, now: Timestamp) -> Result<Claims, &'static str> {
    let time = |name: &str| Some(Timestamp::from_millis((all.get(name)?.as_f64()? * 1e3) as i64));
    let expires_at = time("exp").filter(|end| now < *end).ok_or("has expired")?;
    if all.contains_key("nbf") && time("nbf").is_none_or(|start| now + SKEW < start) {
        return Err("is not valid yet");
    }
    Ok(Claims { all, expires_at })
}
