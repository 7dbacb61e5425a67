//! `[providers.NAME.login]`: a client that was registered beforehand, for a provider that people log in to.

use serde::Deserialize;
use url::Url;

use super::credentials::canonical;
use super::{Template, parse_http_url};
use crate::model::secret::Secret;
use crate::net::Trust;
use crate::providers::oauth::ClientAuth;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct LoginTable {
    client_id: Option<Template>,
    client_secret: Option<Template>,
    client_auth: Option<ClientAuth>,
    scopes: Vec<String>,
    redirect_uri: Option<String>,
}

#[derive(Clone, PartialEq)]
pub struct LoginSettings {
    /// The provider's URL, without the parts that may hold a secret. Tokens go nowhere else.
    pub resource: Url,
    /// Its URL has a variable in it, so the path may not be shown to a browser.
    pub is_path_secret: bool,
    pub trust: Trust,
    pub allows_http: bool,
    /// Without one, Sayso registers itself.
    pub client_id: Option<Secret>,
    pub client_secret: Option<Secret>,
    pub client_auth: Option<ClientAuth>,
    pub scopes: Vec<String>,
    pub redirect_uri: Option<Url>,
}

impl LoginTable {
    /// An error names the key at fault.
    pub fn resolve(
        &self,
        provider: &Url,
        is_path_secret: bool,
        trust: &Trust,
        allows_http: bool,
    ) -> Result<LoginSettings, (&'static str, String)> {
        let fill = |key: &'static str, template: &Option<Template>| {
            let filled =
                template.as_ref().map(Template::fill).transpose().map_err(|cause| (key, cause))?;
            Ok(filled.map(|value| Secret::new(value.expose().trim().to_owned())))
        };
        if self.client_secret.is_some() && self.client_id.is_none() {
            return Err(("client_secret", "goes with `client_id`".into()));
        }
        let redirect_uri = self.redirect_uri.as_deref().map(parse_http_url).transpose();
        Ok(LoginSettings {
            resource: canonical(provider).parse().unwrap_or_else(|_| provider.clone()),
            is_path_secret,
            trust: trust.clone(),
            allows_http,
            client_id: fill("client_id", &self.client_id)?,
            client_secret: fill("client_secret", &self.client_secret)?,
            client_auth: self.client_auth,
            scopes: self.scopes.clone(),
            redirect_uri: redirect_uri.map_err(|cause| ("redirect_uri", cause))?,
        })
    }
}
