//! Finding a provider's authorization server (RFC 9728, RFC 8414), and registering there (RFC 7591).

use std::time::Duration;

use reqwest::header::WWW_AUTHENTICATE;
use serde::Deserialize;
use serde_json::json;
use url::{Host, Url};

use super::tokens::Registration;
use crate::mcp::headers;
use crate::mcp::protocol::method;
use crate::model::secret::Secret;
use crate::net::{http_client_trusting, is_confidential, is_loopback};
use crate::providers::oauth::{ClientAuth, Http};
use crate::providers::settings::LoginSettings;

const CHALLENGE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
struct ProtectedResource {
    resource: String,
    authorization_servers: Vec<Url>,
    #[serde(default)]
    scopes_supported: Vec<String>,
}

#[derive(Deserialize)]
pub struct Authorizer {
    issuer: String,
    pub authorization_endpoint: Url,
    token_endpoint: Url,
    registration_endpoint: Option<Url>,
    #[serde(default)]
    scopes_supported: Vec<String>,
    #[serde(default)]
    code_challenge_methods_supported: Vec<String>,
    #[serde(default)]
    token_endpoint_auth_methods_supported: Vec<String>,
    #[serde(default)]
    pub authorization_response_iss_parameter_supported: bool,
}

pub struct Discovered {
    pub authorizer: Authorizer,
    resource: String,
    pub scopes: Vec<String>,
}

#[derive(Deserialize)]
struct Registered {
    client_id: String,
    client_secret: Option<Secret>,
    token_endpoint_auth_method: Option<String>,
}

impl LoginSettings {
    /// A client for a URL that the provider named, unless that points where it has no business.
    pub(super) fn http(&self, url: &Url) -> Result<Http, String> {
        self.check_reach(url)?;
        http_client_trusting(std::slice::from_ref(url), &self.trust)
            .map(Http)
            .map_err(|it| it.to_string())
    }

    fn check_reach(&self, url: &Url) -> Result<(), String> {
        let is_address = is_loopback(url) || !matches!(url.host(), Some(Host::Domain(_)));
        let is_beside =
            url.host() == self.resource.host() || is_loopback(url) && is_loopback(&self.resource);
        match url.scheme() {
            _ if is_address && !is_beside => {
                Err(format!("it names {url}, an address other than its own"))
            }
            "http" | "https" if is_confidential(url) || self.allows_http => Ok(()),
            _ => Err(format!("it names {url}, which is not https://")),
        }
    }

    /// What the provider says in `WWW-Authenticate` to a request without a token.
    async fn challenge(&self) -> Option<String> {
        let ping = json!({"jsonrpc": "2.0", "id": 0, "method": method::PING});
        let request = self.http(&self.resource).ok()?.0.post(self.resource.clone());
        let request = request.headers(headers::for_client()).json(&ping).timeout(CHALLENGE_TIMEOUT);
        headers::text(request.send().await.ok()?.headers(), WWW_AUTHENTICATE).map(str::to_owned)
    }

    pub(super) async fn discover(&self) -> Result<Discovered, String> {
        let challenge = &self.challenge().await.unwrap_or_default();
        let own = &self.resource;
        let named = parameter(challenge, "resource_metadata").and_then(|it| own.join(it).ok());
        let usual =
            [own.path(), ""].map(|path| well_known(own, "", "oauth-protected-resource", path));
        let protected: Option<ProtectedResource> =
            self.first_of(named.into_iter().chain(usual)).await.ok();
        // Before 2025-06-18, a server was its own authorization server.
        let ProtectedResource { resource, authorization_servers, scopes_supported } = protected
            .unwrap_or_else(|| ProtectedResource {
                resource: match self.is_path_secret {
                    true => own.origin().ascii_serialization(),
                    false => own.as_str().trim_end_matches('/').into(),
                },
                authorization_servers: own.join("/").into_iter().collect(),
                scopes_supported: vec![],
            });
        let folder = |url: &str| format!("{}/", url.trim_end_matches('/'));
        if !resource
            .parse()
            .is_ok_and(|it: Url| folder(own.as_str()).starts_with(&folder(it.as_str())))
        {
            return Err(format!("its metadata is that of another resource, {resource}"));
        }
        let issuer = authorization_servers.first().ok_or("it names no authorization server")?;
        let path = issuer.path().trim_end_matches('/');
        let places = [
            well_known(issuer, "", "oauth-authorization-server", path),
            well_known(issuer, "", "openid-configuration", path),
            well_known(issuer, path, "openid-configuration", ""),
        ];
        let authorizer: Authorizer = self.first_of(places).await?;
        if folder(&authorizer.issuer) != folder(issuer.as_str()) {
            return Err(format!(
                "the metadata of {issuer} is that of another issuer, {}",
                authorizer.issuer
            ));
        }
        if !authorizer.code_challenge_methods_supported.iter().any(|it| it == "S256") {
            return Err(format!("{issuer} does not offer PKCE with S256"));
        }
        self.check_reach(&authorizer.authorization_endpoint)?;
        self.check_reach(&authorizer.token_endpoint)?;
        let mut scopes = self.scopes.clone();
        if scopes.is_empty() {
            let asked = parameter(challenge, "scope")
                .map(|it| it.split_whitespace().map(Into::into).collect());
            scopes = asked.unwrap_or(scopes_supported);
            // One tells whose account it is, and the other lets the login last.
            let useful = |it: &&String| {
                ["openid", "offline_access"].contains(&it.as_str()) && !scopes.contains(it)
            };
            let more: Vec<_> = authorizer.scopes_supported.iter().filter(useful).cloned().collect();
            scopes.extend(more);
        }
        Ok(Discovered { authorizer, resource, scopes })
    }

    async fn first_of<T: serde::de::DeserializeOwned>(
        &self,
        places: impl IntoIterator<Item = Url>,
    ) -> Result<T, String> {
        let mut first_cause = None;
        for url in places {
            match async { self.http(&url)?.get(&url, None).await }.await {
                Ok(found) => return Ok(found),
                Err(cause) => first_cause.get_or_insert(cause),
            };
        }
        Err(first_cause.unwrap_or_default())
    }

    pub(super) async fn register(
        &self,
        found: &Discovered,
        redirect_uri: &Url,
    ) -> Result<Registration, String> {
        let Authorizer { issuer, registration_endpoint, token_endpoint, .. } = &found.authorizer;
        let offered = &found.authorizer.token_endpoint_auth_methods_supported;
        let among = |methods: &[&'static str]| {
            methods.iter().copied().find(|it| offered.iter().any(|one| one == it))
        };
        let with_secret = among(&["client_secret_basic", "client_secret_post"]);
        let (client_id, client_secret, method) = match (&self.client_id, registration_endpoint) {
            (Some(id), _) => (id.expose().to_owned(), None, with_secret.map(str::to_owned)),
            (None, Some(url)) => {
                let method = among(&["none"]).or(with_secret).unwrap_or("none");
                let asked = json!({
                    "client_name": "Sayso",
                    "application_type": "native",
                    "redirect_uris": [redirect_uri],
                    "grant_types": ["authorization_code", "refresh_token"],
                    "response_types": ["code"],
                    "token_endpoint_auth_method": method,
                });
                let given: Registered = self.http(url)?.post(url, &asked).await?;
                let method = given.token_endpoint_auth_method.unwrap_or(method.into());
                (given.client_id, given.client_secret.filter(|_| method != "none"), Some(method))
            }
            (None, None) => {
                return Err(format!(
                    "{issuer} accepts only applications that were registered beforehand; \
                     register one, and give its `client_id` and `redirect_uri` in the provider's \
                     [login] table"
                ));
            }
        };
        let posts = (method.as_deref() == Some("client_secret_post")).then_some(ClientAuth::Post);
        Ok(Registration {
            issuer: issuer.clone(),
            token_url: token_endpoint.clone(),
            resource: found.resource.clone(),
            client_id,
            client_secret,
            client_auth: self.client_auth.or(posts),
        })
    }
}

fn well_known(base: &Url, before: &str, name: &str, after: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{before}/.well-known/{name}{}", after.trim_end_matches('/')));
    url
}

fn parameter<'a>(challenge: &'a str, name: &str) -> Option<&'a str> {
    let value =
        [' ', ','].iter().find_map(|lead| challenge.split_once(&format!("{lead}{name}=")))?.1;
    match value.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => value.split([',', ' ']).next(),
    }
}
