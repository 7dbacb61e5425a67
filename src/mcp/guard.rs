//! Checks `Host` and `Origin`, so that a web page cannot reach the server through a browser.

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use url::Url;

use super::headers;
use super::protocol::RpcError;

/// What is accepted besides loopback names.
#[derive(Clone, Debug, Default)]
pub struct Allowed {
    /// `name` for any port, or `name:port`.
    pub hosts: Vec<String>,
    /// `scheme://name` or `scheme://name:port`.
    pub origins: Vec<String>,
}

impl Allowed {
    /// A 403 for a request whose `Host`, or `Origin` if it has one, is not allowed.
    pub fn refuse(&self, request: &Request) -> Option<Response> {
        let body = RpcError::invalid_request(self.refusal(request)?).answer(&Value::Null);
        Some((StatusCode::FORBIDDEN, [(header::CONTENT_TYPE, headers::JSON)], body).into_response())
    }

    /// Why a request is not allowed, if it is not.
    pub fn refusal(&self, request: &Request) -> Option<&'static str> {
        let sent = |name| request.headers().get_all(name).iter();
        let host_allowed = match request.uri().authority() {
            Some(authority) => self.authority(authority),
            None => sent(header::HOST).next().is_some(),
        } && sent(header::HOST).all(|host| self.host(host));
        if !host_allowed {
            return Some("the Host header is not among this server's `allowed_hosts`");
        }
        (!sent(header::ORIGIN).all(|origin| self.origin(origin)))
            .then_some("the Origin header is not among this server's `allowed_origins`")
    }

    fn host(&self, host: &HeaderValue) -> bool {
        Authority::try_from(host.as_bytes()).is_ok_and(|authority| self.authority(&authority))
    }

    fn authority(&self, authority: &Authority) -> bool {
        let listed = |entry: &String| {
            entry.eq_ignore_ascii_case(authority.host())
                || entry.eq_ignore_ascii_case(authority.as_str())
        };
        !authority.as_str().contains('@')
            && (is_loopback(authority.host()) || self.hosts.iter().any(listed))
    }

    fn origin(&self, origin: &HeaderValue) -> bool {
        let Some(origin) = origin.to_str().ok().and_then(|text| Url::parse(text).ok()) else {
            return false;
        };
        let same = |entry: Url| {
            entry.scheme() == origin.scheme()
                && entry.host() == origin.host()
                && entry.port() == origin.port()
        };
        origin.host_str().is_some_and(is_loopback)
            || self.origins.iter().any(|entry| Url::parse(entry).is_ok_and(same))
    }
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host
            .trim_matches(['[', ']'])
            .parse::<std::net::IpAddr>()
            .is_ok_and(|address| address.is_loopback())
}
