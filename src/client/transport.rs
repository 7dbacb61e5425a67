//! Requests and replies on the wire.

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use reqwest::{Method, RequestBuilder, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{Mutex, watch};
use url::Url;

use super::{Error, Result};
use crate::api::parameters::PathId;
use crate::api::route::{Post, Route, Verb};
use crate::api::{About, Welcome, endpoints};
use crate::model::ids::RegistryId;
use crate::model::json;
use crate::model::problem::{Problem, ProblemCode};
use crate::model::secret::Secret;
use crate::model::signature::PublicKey;
use crate::model::succession::Succession;
use crate::net::{Trust, http_client_trusting, root_cause};

pub(super) const READ_TIMEOUT: Duration = Duration::from_secs(20);
/// An action may wait on providers: qualifying reads through observers, refreshing starts them.
const ACTION_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) enum Address {
    Fixed(Url),
    /// Wherever the home's own server last listened, which `file` records.
    Local {
        file: PathBuf,
        fallback: Url,
    },
}

impl Address {
    pub fn url(&self) -> Url {
        match self {
            Self::Fixed(url) => url.clone(),
            Self::Local { file, fallback } => std::fs::read_to_string(file)
                .ok()
                .and_then(|text| text.trim().parse().ok())
                .unwrap_or_else(|| fallback.clone()),
        }
    }
}

/// Reads a login's token from where it is saved.
pub(super) type SavedToken = Box<dyn Fn() -> Option<Secret> + Send + Sync>;

/// Saves the key that a registry's earlier one has signed for.
pub(super) type SaveKey = Box<dyn Fn(&Welcome) + Send + Sync>;

struct Pinned {
    registry: RegistryId,
    key: watch::Sender<PublicKey>,
    save: SaveKey,
}

pub(super) struct Transport {
    http: reqwest::Client,
    address: Address,
    token: watch::Sender<Option<Secret>>,
    saved: Option<SavedToken>,
    pinned: Option<Pinned>,
    /// The URL at which the pinned registry last answered.
    recognised: Mutex<Option<Url>>,
}

impl Transport {
    pub fn new(address: Address, trust: &Trust) -> Result<Self> {
        let http = http_client_trusting(&[address.url()], trust)?;
        let (token, recognised) = (watch::Sender::new(None), Mutex::default());
        Ok(Self { http, address, token, saved: None, pinned: None, recognised })
    }

    pub fn bearing(self, token: Secret) -> Self {
        Self { token: watch::Sender::new(Some(token)), ..self }
    }

    pub fn pinned_key(&self) -> Option<PublicKey> {
        self.pinned.as_ref().map(|it| it.key.borrow().clone())
    }

    pub fn of_login(self, about: About, saved: SavedToken, save: SaveKey) -> Self {
        let pinned = Pinned { registry: about.registry, key: watch::Sender::new(about.key), save };
        Self { pinned: Some(pinned), saved: Some(saved), ..self }
    }

    pub fn url(&self) -> Url {
        self.address.url()
    }

    pub fn http(&self) -> reqwest::Client {
        self.http.clone()
    }

    pub fn token(&self) -> Option<Secret> {
        self.token.borrow().clone()
    }

    pub async fn welcome(&self) -> Result<Welcome> {
        self.welcome_at(&self.url()).await
    }

    /// Sends one request, and reads the whole answer.
    pub fn exchange<'a>(
        &'a self,
        route: &'a Route,
        id: &'a str,
        query: String,
        body: Option<Value>,
    ) -> BoxFuture<'a, Result<Bytes>> {
        Box::pin(async move {
            let request = self.request(route, id, &query).await?;
            self.read(match body {
                Some(body) => request.json(&body).timeout(ACTION_TIMEOUT),
                None => request.timeout(READ_TIMEOUT),
            })
            .await
        })
    }

    pub async fn post<Id: PathId, Body: Serialize, Out: DeserializeOwned>(
        &self,
        endpoint: &Post<Id, Body, Out>,
        id: &Id,
        body: &Body,
    ) -> Result<Out> {
        decode(
            self.exchange(&endpoint.route, id.text(), String::new(), Some(json::to_value(body)))
                .await,
        )
    }

    pub async fn request(&self, route: &Route, id: &str, query: &str) -> Result<RequestBuilder> {
        let base = self.url();
        self.recognise(&base).await?;
        let method = if route.method == Verb::Get { Method::GET } else { Method::POST };
        let separator = if query.is_empty() { "" } else { "?" };
        let request = self
            .http
            .request(method, join(&base, &format!("{}{separator}{query}", route.path_to(id))));
        Ok(match self.token() {
            Some(token) => request.bearer_auth(token.expose()),
            None => request,
        })
    }

    /// A refused token is read again for the next request, so that a console outlives
    /// a `sayso login` in another terminal.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let sent = send(request).await;
        if matches!(&sent, Err(Error::Refused(it)) if it.code == ProblemCode::Unauthorized)
            && let Some(token) = self.saved.as_ref().and_then(|saved| saved())
        {
            self.token.send_replace(Some(token));
        }
        sent
    }

    async fn read(&self, request: RequestBuilder) -> Result<Bytes> {
        self.send(request).await?.bytes().await.map_err(failed)
    }

    async fn recognise(&self, base: &Url) -> Result<()> {
        if self.pinned.is_none() || self.recognised.lock().await.as_ref() == Some(base) {
            return Ok(());
        }
        self.welcome_at(base).await?;
        *self.recognised.lock().await = Some(base.clone());
        Ok(())
    }

    async fn welcome_at(&self, base: &Url) -> Result<Welcome> {
        let request = self.http.get(join(base, endpoints::ABOUT.route.path)).timeout(READ_TIMEOUT);
        let welcome: Welcome = decode(self.read(request).await).map_err(|error| match error {
            Error::NotSent(_) if matches!(self.address, Address::Local { .. }) => Error::not_sent(
                format!("{error}; `sayso` or `sayso serve` starts this home's server"),
            ),
            Error::NotSent(_) => error,
            _ => Error::not_sent(format!("{base} does not answer as a Sayso server: {error}")),
        })?;
        let about = &welcome.about;
        let Some(pinned) = &self.pinned else { return Ok(welcome) };
        if pinned.registry != about.registry {
            return Err(Error::not_sent(format!(
                "{base} is the registry {}, but this login is for {}",
                about.registry, pinned.registry
            )));
        }
        let known = pinned.key.borrow().clone();
        if known != about.key {
            if Succession::follow(&about.registry, &known, &welcome.successions) != about.key {
                return Err(Error::not_sent(format!(
                    "{base} has the key {}, but {} was pinned at login",
                    about.key.fingerprint(),
                    known.fingerprint()
                )));
            }
            pinned.key.send_replace(about.key.clone());
            (pinned.save)(&welcome);
        }
        Ok(welcome)
    }
}

pub fn decode<T: DeserializeOwned>(answer: Result<Bytes>) -> Result<T> {
    serde_json::from_slice(&answer?)
        .map_err(|error| Error::lost(format!("the server's answer cannot be read: {error}")))
}

/// Keeps the base's own path, for a server behind a proxy's prefix.
fn join(base: &Url, path: &str) -> String {
    format!("{}{path}", base.as_str().trim_end_matches('/'))
}

pub(super) async fn send(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await.map_err(failed)?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    if status.is_redirection() {
        return Err(Error::not_sent(format!(
            "the server redirects ({status}), which is not followed"
        )));
    }
    let body = response.bytes().await.map_err(failed)?;
    // An answer that is not a problem comes from something in between, such as a proxy.
    Err(serde_json::from_slice::<Problem>(&body)
        .map_or_else(|_| Error::lost(format!("the server answered {status}")), Error::Refused))
}

fn failed(error: reqwest::Error) -> Error {
    let server = error.url().map_or("the server".into(), |url| url.origin().ascii_serialization());
    if error.is_connect() || error.is_builder() {
        let cause = root_cause(&error);
        let untrusted = ["UnknownIssuer", "CaUsedAsEndEntity"].iter().any(|it| cause.contains(it));
        let advice = if untrusted { "; `sayso login --ca FILE` names a private CA" } else { "" };
        Error::not_sent(format!("cannot reach {server}: {cause}{advice}"))
    } else {
        Error::lost(format!("no answer from {server}: {}", root_cause(&error)))
    }
}
