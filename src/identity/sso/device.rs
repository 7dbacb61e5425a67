//! The device flow (RFC 8628). The server runs it, so the identity provider's tokens and the
//! client's secret stay here. The person's client holds the device code, so any replica can poll.

use std::time::Duration;

use oauth2::{
    ClientId, ClientSecret, DeviceAuthorizationUrl, DeviceCodeErrorResponseType, RequestTokenError,
    Scope, StandardDeviceAuthorizationResponse, TokenResponse, TokenUrl,
};
use serde_json::{Map, Value, json};

use super::Sso;
use super::issuer::{Claims, Fault};
use crate::api::SignOnPrompt;
use crate::model::problem::{Outcome, Problem, ProblemCode};
use crate::model::secret::Secret;
use crate::model::time::Timestamp;
use crate::providers::oauth::{self, ClientAuth, OidcClient, Tokens};
use crate::refuse;

pub(super) enum Polled {
    /// Ask again after this many seconds.
    Pending(u32),
    Known(Claims),
}

impl Sso {
    pub(super) async fn begin(&self, now: Timestamp) -> Outcome<SignOnPrompt> {
        let client = self.client()?;
        let published = self.issuer.published(now).await.map_err(unavailable)?;
        let url = published.endpoints.device_authorization_endpoint.clone();
        let url = url.ok_or_else(|| unavailable("it does not offer the device flow".into()))?;
        let client = client.set_device_authorization_url(DeviceAuthorizationUrl::from_url(url));
        let mut request = client.exchange_device_code().add_scope(Scope::new("openid".into()));
        for scope in &self.table.scopes {
            if scope != "openid" {
                request = request.add_scope(Scope::new(scope.clone()));
            }
        }
        if let Some(id) = self.id_for_body() {
            request = request.add_extra_param("client_id", id);
        }
        let answer = request.request_async(&self.issuer.http).await;
        let answer: StandardDeviceAuthorizationResponse =
            answer.map_err(|it| unavailable(oauth::describe(it, self.client_secret.as_ref())))?;
        let with_code = answer.verification_uri_complete().map(|url| url.secret().as_str());
        Ok(SignOnPrompt {
            url: with_code.unwrap_or(answer.verification_uri().as_str()).into(),
            user_code: answer.user_code().secret().as_str().into(),
            device_code: Secret::new(answer.device_code().secret().clone()),
            interval: seconds(answer.interval()),
            expires_in: seconds(answer.expires_in()),
        })
    }

    /// Asks the identity provider once.
    pub(super) async fn poll(
        &self,
        code: &Secret,
        interval: u32,
        now: Timestamp,
    ) -> Outcome<Polled> {
        let client = self.client()?;
        let published = self.issuer.published(now).await.map_err(unavailable)?;
        let url = published.endpoints.token_endpoint.clone();
        let url = url.ok_or_else(|| unavailable("it has no token endpoint".into()))?;
        let begun = json!({
            "device_code": code,
            "interval": interval,
            "user_code": "",
            "verification_uri": url,
            "expires_in": 60,
        });
        let begun: StandardDeviceAuthorizationResponse =
            serde_json::from_value(begun).map_err(|error| unavailable(error.to_string()))?;
        let client = client.set_token_uri(TokenUrl::from_url(url));

        // The crate polls in a loop. Its first wish to sleep is passed to the person's client.
        let (tell, mut told) = tokio::sync::mpsc::unbounded_channel::<Duration>();
        let sleep = move |interval: Duration| {
            let _ = tell.send(interval);
            std::future::pending::<()>()
        };
        let mut request = client.exchange_device_access_token(&begun);
        if let Some(id) = self.id_for_body() {
            request = request.add_extra_param("client_id", id);
        }
        let answer = tokio::select! {
            answer = request.request_async(&self.issuer.http, sleep, None) => answer,
            Some(interval) = told.recv() => return Ok(Polled::Pending(seconds(interval))),
        };
        let tokens = answer.map_err(|error| {
            let cause = match &error {
                RequestTokenError::ServerResponse(said) => match said.error() {
                    DeviceCodeErrorResponseType::AccessDenied => "the sign-on was declined".into(),
                    DeviceCodeErrorResponseType::ExpiredToken => "the code expired".into(),
                    _ => oauth::describe(error, self.client_secret.as_ref()),
                },
                _ => return unavailable(oauth::describe(error, None)),
            };
            ProblemCode::Unauthorized.because(format!("the identity provider refused: {cause}"))
        })?;
        self.claims(&tokens, published.endpoints.userinfo_endpoint.as_ref(), now)
            .await
            .map(Polled::Known)
    }

    async fn claims(
        &self,
        tokens: &Tokens,
        userinfo: Option<&url::Url>,
        now: Timestamp,
    ) -> Outcome<Claims> {
        let token = tokens.extra_fields().id_token.as_ref();
        let token = token.ok_or_else(|| unavailable("it gave no ID token".into()))?;
        let client_id = self.table.client_id.as_deref().unwrap_or_default();
        let mut claims = match self.issuer.check(token.expose(), client_id, now).await {
            Ok(claims) => claims,
            Err(Fault::Refused(cause)) => refuse!(Unauthorized, "the ID token {cause}"),
            Err(Fault::Unreachable(cause)) => return Err(unavailable(cause)),
        };
        // Many providers keep all but the subject out of the ID token.
        let complete = claims.get(&self.table.name_claim).is_some()
            && claims.get(&self.table.groups_claim).is_some();
        if let Some(url) = userinfo.filter(|_| !complete) {
            let more = self.issuer.http.get(url, Some(tokens.access_token().secret().as_str()));
            let mut more: Map<String, Value> = more.await.map_err(unavailable)?;
            if more.get("sub") != claims.all.get("sub") {
                refuse!(Unauthorized, "the identity provider described another account");
            }
            more.append(&mut claims.all);
            claims.all = more;
        }
        Ok(claims)
    }

    /// Entra ID wants the client's id in the body, even beside Basic authentication.
    fn id_for_body(&self) -> Option<&str> {
        let is_basic =
            self.client_secret.is_some() && self.table.client_auth != Some(ClientAuth::Post);
        self.table.client_id.as_deref().filter(|_| is_basic)
    }

    fn client(&self) -> Outcome<OidcClient> {
        let id = self.table.client_id.clone().ok_or_else(super::people::no_sign_on)?;
        let client = OidcClient::new(ClientId::new(id));
        let client = client.set_auth_type(oauth::auth_type(self.table.client_auth));
        Ok(match &self.client_secret {
            Some(secret) => client.set_client_secret(ClientSecret::new(secret.expose().to_owned())),
            None => client,
        })
    }
}

fn unavailable(cause: String) -> Problem {
    ProblemCode::Unavailable.because(format!("the identity provider cannot be used: {cause}"))
}

fn seconds(duration: Duration) -> u32 {
    duration.as_secs().try_into().unwrap_or(u32::MAX)
}
