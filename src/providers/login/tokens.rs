//! What a login comes to, and asking the authorization server for it.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use oauth2::{
    AuthorizationCode, ClientId, ClientSecret, PkceCodeVerifier, RefreshToken, RequestTokenError,
    TokenResponse, TokenUrl,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use crate::model::digest::Digest;
use crate::model::secret::Secret;
use crate::model::text::Text;
use crate::model::time::{Span, Timestamp};
use crate::providers::oauth::{self, ClientAuth, OidcClient};
use crate::providers::settings::LoginSettings;

const LONGEST_LIFE_SECONDS: u64 = 365 * 86_400;

/// Sayso as one authorization server knows it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Registration {
    pub issuer: String,
    pub token_url: Url,
    /// RFC 8707's, as the provider spells it.
    pub resource: String,
    pub client_id: String,
    /// One that registering gave. One from the configuration is not stored, so that it can rotate.
    pub client_secret: Option<Secret>,
    pub client_auth: Option<ClientAuth>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    /// Tells one login from the next. Renewing keeps it.
    pub login: Digest,
    /// The provider's URL when it was logged in to.
    pub provider: Url,
    pub registration: Registration,
    pub account: Option<Text>,
    pub access: Secret,
    pub refresh: Option<Secret>,
    pub renew_at: Option<Timestamp>,
    pub paused_until: Option<Timestamp>,
}

pub enum NotRenewed {
    /// Only a person can mend it.
    Refused,
    Failed(String),
}

impl Registration {
    fn client(&self, settings: &LoginSettings) -> (OidcClient, Option<Secret>) {
        let client = OidcClient::new(ClientId::new(self.client_id.clone()));
        let client = client.set_auth_type(oauth::auth_type(self.client_auth));
        let is_configured =
            settings.client_id.as_ref().is_some_and(|it| it.expose() == self.client_id);
        let secret =
            self.client_secret.clone().or(settings.client_secret.clone().filter(|_| is_configured));
        let with = |client: OidcClient, it: &Secret| {
            client.set_client_secret(ClientSecret::new(it.expose().into()))
        };
        (secret.iter().fold(client, with), secret)
    }

    pub async fn redeem(
        self,
        settings: &LoginSettings,
        [code, verifier, redirect_uri]: [&str; 3],
        now: Timestamp,
    ) -> Result<Tokens, String> {
        let (http, (client, secret)) = (settings.http(&self.token_url)?, self.client(settings));
        let client = client.set_token_uri(TokenUrl::from_url(self.token_url.clone()));
        let request = client
            .exchange_code(AuthorizationCode::new(code.into()))
            .set_pkce_verifier(PkceCodeVerifier::new(verifier.into()))
            .add_extra_param("redirect_uri", redirect_uri)
            .add_extra_param("resource", self.resource.clone());
        let answer = request
            .request_async(&http)
            .await
            .map_err(|it| oauth::describe(it, secret.as_ref()))?;
        let access = Secret::new(answer.access_token().secret().clone());
        let subject = answer.extra_fields().id_token.iter().chain([&access]).find_map(subject_of);
        let tokens = Tokens {
            login: Secret::generate("login").hash(),
            provider: settings.resource.clone(),
            account: subject.map(|it| Text::clipped(&format!("{it} at {}", self.issuer), 300)),
            registration: self,
            access,
            refresh: None,
            renew_at: None,
            paused_until: None,
        };
        Ok(tokens.with(&answer, now))
    }
}

impl Tokens {
    pub async fn renew(
        &self,
        settings: &LoginSettings,
        now: Timestamp,
    ) -> Result<Self, NotRenewed> {
        let (registration, refresh) =
            (&self.registration, self.refresh.as_ref().ok_or(NotRenewed::Refused)?);
        let http = settings.http(&registration.token_url).map_err(NotRenewed::Failed)?;
        let client = registration.client(settings).0;
        let client = client.set_token_uri(TokenUrl::from_url(registration.token_url.clone()));
        let token = RefreshToken::new(refresh.expose().into());
        let request = client
            .exchange_refresh_token(&token)
            .add_extra_param("resource", &registration.resource);
        match request.request_async(&http).await {
            Ok(answer) => Ok(self.clone().with(&answer, now)),
            Err(RequestTokenError::ServerResponse(said))
                if said.error().as_ref() == "invalid_grant" =>
            {
                Err(NotRenewed::Refused)
            }
            // Its description might quote the token.
            Err(RequestTokenError::ServerResponse(said)) => {
                Err(NotRenewed::Failed(Text::clipped(said.error().as_ref(), 40).to_string()))
            }
            Err(error) => Err(NotRenewed::Failed(oauth::describe(error, Some(refresh)))),
        }
    }

    fn with(self, answer: &oauth::Tokens, now: Timestamp) -> Self {
        // Replaced well before it expires, so that none dies on its way.
        let life = answer.expires_in().map(|it| it.as_secs().min(LONGEST_LIFE_SECONDS) * 4 / 5);
        Self {
            access: Secret::new(answer.access_token().secret().clone()),
            refresh: answer
                .refresh_token()
                .map(|it| Secret::new(it.secret().clone()))
                .or(self.refresh),
            renew_at: life.map(|seconds| now + Span::seconds(seconds.max(1).cast_signed())),
            ..self
        }
    }
}

/// It came straight from the token endpoint, so its signature would add nothing.
fn subject_of(jwt: &Secret) -> Option<String> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(jwt.expose().split('.').nth(1)?).ok()?;
    Some(serde_json::from_slice::<Value>(&claims).ok()?["sub"].as_str()?.to_owned())
}
