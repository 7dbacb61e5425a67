//! `[providers.NAME.oauth]`: a provider's token, got with OAuth client credentials.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use oauth2::basic::BasicClient;
use oauth2::{ClientId, ClientSecret, Scope, TokenResponse, TokenUrl};
use serde::Deserialize;
use url::Url;

use super::{Template, parse_http_url, read_trust};
use crate::mcp::provider::BearerSource;
use crate::model::secret::Secret;
use crate::model::sync::lock;
use crate::net::{Trust, http_client_trusting, is_confidential};
use crate::providers::oauth;
use crate::providers::oauth::{ClientAuth, Http};

/// For a token that does not say how long it lasts.
const USUAL_LIFE: Duration = Duration::from_secs(300);
const LONGEST_LIFE: Duration = Duration::from_secs(86_400);
/// After a failure, requests share it for this long instead of each asking again.
const PAUSE: Duration = Duration::from_secs(1);
/// A reply may still echo a token that has just been replaced.
const TOKENS_MASKED: usize = 3;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct OAuthTable {
    pub token_url: Template,
    pub client_id: Template,
    client_secret: Template,
    client_auth: Option<ClientAuth>,
    #[serde(default)]
    pub scopes: Vec<String>,
    pub resource: Option<String>,
    #[serde(default)]
    pub params: BTreeMap<String, String>,
    ca: Option<PathBuf>,
}

/// The table with its variables filled in.
#[derive(PartialEq)]
pub(super) struct TokenRequest {
    pub url: Url,
    pub trust: Trust,
    client_id: Secret,
    client_secret: Secret,
    client_auth: Option<ClientAuth>,
    scopes: Vec<String>,
    params: BTreeMap<String, String>,
}

pub(super) struct ClientCredentials {
    pub request: TokenRequest,
    http: Http,
    fetching: tokio::sync::Mutex<()>,
    /// The last answer, and until when it stands.
    current: Mutex<Option<(Result<Secret, String>, Instant)>>,
    issued: Mutex<VecDeque<Secret>>,
}

impl OAuthTable {
    /// An error names the key at fault. Nothing is contacted.
    pub fn resolve(
        &self,
        home: &Path,
        provider: Option<&Url>,
        allow_http: bool,
    ) -> Result<ClientCredentials, (&'static str, String)> {
        let fill = |key: &'static str, template: &Template| {
            let filled = template.fill().map_err(|cause| (key, cause));
            filled.map(|value| Secret::new(value.expose().trim().to_owned()))
        };
        let url = parse_http_url(fill("token_url", &self.token_url)?.expose());
        let url = url.map_err(|cause| ("token_url", cause))?;
        if !is_confidential(&url) && !allow_http {
            return Err(("token_url", super::IN_THE_CLEAR.into()));
        }
        let mut params = self.params.clone();
        // Entra ID takes the resource from such a scope, and refuses another.
        let is_implied = self.scopes.iter().any(|scope| scope.ends_with("/.default"));
        let resource =
            self.resource.clone().or_else(|| provider.filter(|_| !is_implied).map(canonical));
        params.extend(resource.filter(|it| !it.is_empty()).map(|it| ("resource".to_owned(), it)));
        let trust = read_trust(home, self.ca.as_deref()).map_err(|cause| ("ca", cause))?;
        let http = http_client_trusting(std::slice::from_ref(&url), &trust);
        Ok(ClientCredentials {
            http: Http(http.map_err(|error| ("token_url", error.to_string()))?),
            request: TokenRequest {
                url,
                trust,
                client_id: fill("client_id", &self.client_id)?,
                client_secret: fill("client_secret", &self.client_secret)?,
                client_auth: self.client_auth,
                scopes: self.scopes.clone(),
                params,
            },
            fetching: Default::default(),
            current: Mutex::default(),
            issued: Mutex::default(),
        })
    }
}

/// A provider's URL as an RFC 8707 resource, without the parts that may hold a secret.
pub fn canonical(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}

impl ClientCredentials {
    async fn token(&self) -> Result<Secret, String> {
        let _alone = self.fetching.lock().await;
        let standing = lock(&self.current).clone().filter(|(_, until)| Instant::now() < *until);
        if let Some((answer, _)) = standing {
            return answer;
        }
        let (answer, life) = match self.fetch().await {
            Ok((token, life)) => {
                let mut issued = lock(&self.issued);
                issued.push_front(token.clone());
                issued.truncate(TOKENS_MASKED);
                // Replaced well before it expires, so that none dies on its way.
                (Ok(token), life.min(LONGEST_LIFE) * 4 / 5)
            }
            Err(cause) => (Err(format!("its OAuth token could not be obtained: {cause}")), PAUSE),
        };
        *lock(&self.current) = Some((answer.clone(), Instant::now() + life));
        answer
    }

    async fn fetch(&self) -> Result<(Secret, Duration), String> {
        let asked = &self.request;
        let client = BasicClient::new(ClientId::new(asked.client_id.expose().to_owned()))
            .set_client_secret(ClientSecret::new(asked.client_secret.expose().to_owned()))
            .set_auth_type(oauth::auth_type(asked.client_auth))
            .set_token_uri(TokenUrl::from_url(asked.url.clone()));
        let mut request = client.exchange_client_credentials();
        for scope in &asked.scopes {
            request = request.add_scope(Scope::new(scope.clone()));
        }
        for (name, value) in &asked.params {
            request = request.add_extra_param(name.clone(), value.clone());
        }
        let answer = request.request_async(&self.http).await;
        let answer = answer.map_err(|error| oauth::describe(error, Some(&asked.client_secret)))?;
        let token = Secret::new(answer.access_token().secret().clone());
        Ok((token, answer.expires_in().unwrap_or(USUAL_LIFE)))
    }
}

impl BearerSource for ClientCredentials {
    fn bearer(&self) -> BoxFuture<'_, Result<Option<Secret>, String>> {
        Box::pin(async { self.token().await.map(Some) })
    }

    fn refused(&self, _: Option<&str>) {
        lock(&self.current).take_if(|(answer, _)| answer.is_ok());
    }

    fn secrets(&self) -> Vec<Secret> {
        lock(&self.issued).iter().cloned().collect()
    }
}
