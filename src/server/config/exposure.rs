//! How the server is reached from other machines: TLS, a proxy, its public URL, single sign-on.

use std::net::SocketAddr;

use url::Url;

use super::{Config, File};
use crate::identity::sso::{Sso, SsoTable};
use crate::model::secret::Secret;
use crate::model::source::{FileError, Source};
use crate::net::is_confidential;
use crate::providers::settings::parse_http_url;
use crate::server::home::local_url;
use crate::server::tls::Credentials;

impl Config {
    pub fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// Reads the certificate and its key, which only a running server needs.
    pub fn tls(&self) -> Result<Option<Credentials>, FileError> {
        self.tls.as_ref().map(|table| table.load(&self.home, &self.source)).transpose()
    }

    /// Checks what a start would, and listens on nothing.
    pub fn check_exposure(&self) -> Result<(), FileError> {
        self.tls()?;
        let local = local_url(self.listen, self.has_tls());
        self.sso(&local.map_err(|cause| self.source.error_in("listen", cause))?).map(drop)
    }

    /// `local` is where the server listens, and stands in for a `public_url`.
    pub fn sso(&self, local: &Url) -> Result<Option<Sso>, FileError> {
        let mut resource = self.public_url.clone().unwrap_or_else(|| local.clone());
        let path = format!("{}mcp", resource.path());
        resource.set_path(&path);
        self.sso.as_ref().map(|table| table.resolve(&self.home, resource, &self.source)).transpose()
    }
}

pub(super) fn public_url(text: &Secret, source: &Source) -> Result<Url, FileError> {
    let error = |cause: &str| source.error_in("public_url", cause);
    let mut url = parse_http_url(text.expose().trim()).map_err(|cause| error(&cause))?;
    if !is_confidential(&url) {
        return Err(error("must start with https://, unless on loopback"));
    }
    let has_user = !url.username().is_empty() || url.password().is_some();
    if has_user || url.query().is_some() || url.fragment().is_some() {
        return Err(error("must be only the server's base URL, such as https://sayso.example.com"));
    }
    let path = format!("{}/", url.path().trim_end_matches('/').trim_end_matches("/mcp"));
    url.set_path(&path);
    Ok(url)
}

pub(super) fn check(file: &File, listen: SocketAddr, source: &Source) -> Result<(), FileError> {
    let exposed = !listen.ip().to_canonical().is_loopback();
    if exposed && file.tls.is_none() && !file.behind_proxy {
        let cause = "tokens would reach this address unencrypted: add [tls], or set \
                     `behind_proxy = true` if a proxy in front terminates TLS";
        return Err(source.error_in("listen", cause));
    }
    let takes_agents = file.sso.as_ref().is_some_and(SsoTable::takes_agents);
    if takes_agents && (exposed || file.behind_proxy) && file.public_url.is_none() {
        let cause = "needs `public_url`, which agents use to identify this server to the \
                     identity provider";
        return Err(source.error_in("sso.agents", cause));
    }
    Ok(())
}
