//! Requests to an authorization server: bounded, and with errors that quote no secret.

use std::time::Duration;

use futures_util::future::BoxFuture;
use oauth2::basic::{
    BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse,
    BasicTokenType,
};
use oauth2::{
    AsyncHttpClient, AuthType, ErrorResponse, ExtraTokenFields, HttpRequest, HttpResponse,
    RequestTokenError, StandardRevocableToken, StandardTokenResponse,
};
use reqwest::header::ACCEPT;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::mcp::framing;
use crate::model::secret::Secret;
use crate::model::text::Text;

const TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_REPLY: usize = 1 << 20;
const LONGEST_CAUSE: usize = 300;

keywords! {
    /// Where a client's secret goes in a request (RFC 6749, section 2.3.1).
    ClientAuth {
        Basic = "basic",
        Post = "post",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IdToken {
    pub id_token: Option<Secret>,
}

impl ExtraTokenFields for IdToken {}

pub type Tokens = StandardTokenResponse<IdToken, BasicTokenType>;
pub type OidcClient = oauth2::Client<
    BasicErrorResponse,
    Tokens,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
>;

pub fn auth_type(auth: Option<ClientAuth>) -> AuthType {
    match auth {
        Some(ClientAuth::Post) => AuthType::RequestBody,
        Some(ClientAuth::Basic) | None => AuthType::BasicAuth,
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Failed(String);

pub struct Http(pub reqwest::Client);

impl Http {
    pub async fn get<T: DeserializeOwned>(
        &self,
        url: &Url,
        bearer: Option<&str>,
    ) -> Result<T, String> {
        let mut request = self.0.get(url.clone()).header(ACCEPT, "application/json");
        if let Some(token) = bearer {
            request = request.bearer_auth(token);
        }
        Self::read(url, request).await
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        url: &Url,
        body: &impl Serialize,
    ) -> Result<T, String> {
        Self::read(url, self.0.post(url.clone()).header(ACCEPT, "application/json").json(body))
            .await
    }

    async fn read<T: DeserializeOwned>(
        url: &Url,
        request: reqwest::RequestBuilder,
    ) -> Result<T, String> {
        let read = async {
            let response = send(request).await.map_err(|failed| failed.0)?;
            if !response.status().is_success() {
                return Err(format!("it answered HTTP {}", response.status()));
            }
            serde_json::from_slice::<T>(response.body())
                .map_err(|error| format!("its answer cannot be read: {error}"))
        };
        read.await.map_err(|cause| format!("{url}: {cause}"))
    }
}

impl<'c> AsyncHttpClient<'c> for Http {
    type Error = Failed;
    type Future = BoxFuture<'c, Result<HttpResponse, Failed>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        let (head, body) = request.into_parts();
        let request = self.0.request(head.method, head.uri.to_string());
        Box::pin(send(request.headers(head.headers).body(body)))
    }
}

async fn send(request: reqwest::RequestBuilder) -> Result<HttpResponse, Failed> {
    let response = request.timeout(TIMEOUT).send().await;
    let response = response.map_err(|error| Failed(framing::describe(error)))?;
    let (status, headers) = (response.status(), response.headers().clone());
    if status.is_redirection() {
        return Err(Failed(format!("it answered HTTP {status}, and redirects are not followed")));
    }
    if status.is_server_error() {
        return Err(Failed(format!("it answered HTTP {status}")));
    }
    let body = framing::response_body(response, LARGEST_REPLY).await;
    let mut reply = HttpResponse::new(body.map_err(|error| Failed(error.to_string()))?);
    (*reply.status_mut(), *reply.headers_mut()) = (status, headers);
    Ok(reply)
}

/// What went wrong, without the reply's body or the client's secret.
pub fn describe<T: ErrorResponse + 'static>(
    error: RequestTokenError<Failed, T>,
    secret: Option<&Secret>,
) -> String {
    let mut cause = match error {
        RequestTokenError::ServerResponse(refusal) => refusal.to_string(),
        RequestTokenError::Request(Failed(cause)) | RequestTokenError::Other(cause) => cause,
        RequestTokenError::Parse(..) => "its answer is not a valid OAuth response".into(),
    };
    if let Some(secret) = secret.filter(|it| !it.expose().is_empty()) {
        cause = cause.replace(secret.expose(), "***");
    }
    Text::clipped(&cause, LONGEST_CAUSE).to_string()
}
