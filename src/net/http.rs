//! HTTP clients that are fit to carry a credential.

use std::time::Duration;

use url::{Host, Url};

use super::Trust;
use super::trust::install_tls_provider;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(String);

pub(super) const NAME_AND_VERSION: &str = concat!("sayso/", env!("CARGO_PKG_VERSION"));
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Whether a credential sent to `url` is hidden from the network.
pub fn is_confidential(url: &Url) -> bool {
    url.scheme() == "https" || is_loopback(url)
}

/// An HTTP client fit to carry a token to `url`: it follows no redirect, and on loopback uses no
/// proxy. It bounds only connecting; each request brings its own timeout.
pub fn http_client(url: &Url) -> Result<reqwest::Client, SetupError> {
    http_client_trusting(std::slice::from_ref(url), &Trust::System)
}

/// As [`http_client`], for any of several URLs and with these authorities.
pub fn http_client_trusting(urls: &[Url], trust: &Trust) -> Result<reqwest::Client, SetupError> {
    install_tls_provider();
    let mut builder = reqwest::Client::builder()
        .user_agent(NAME_AND_VERSION)
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT);
    if urls.iter().any(is_loopback) || matches!(trust, Trust::OwnServer(_)) {
        builder = builder.no_proxy();
    }
    let tls = trust.config().map_err(|error| SetupError(format!("cannot set up TLS: {error}")))?;
    if let Some(config) = tls {
        builder = builder.tls_backend_preconfigured(config);
    } else if urls.iter().all(|url| url.scheme() == "http") {
        // Loading the system's roots would be most of a command's running time.
        builder = builder.tls_certs_only([]);
    }
    builder
        .build()
        .map_err(|error| SetupError(format!("cannot set up HTTP: {}", root_cause(&error))))
}

/// The innermost error, which is the one that says what happened.
pub fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(inner) = error.source() {
        error = inner;
    }
    error.to_string()
}
