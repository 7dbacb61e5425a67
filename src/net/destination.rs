//! One URL that a great many requests go to.
//!
//! reqwest's layers for redirects and retries cost as much as the request itself. So plain HTTP with
//! no proxy goes to hyper's pool directly, and reqwest is left with what needs it.

use std::time::Duration;

use hyper::header::{HeaderValue, USER_AGENT};
use hyper::{HeaderMap, Method, Request, Response, Uri};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use reqwest::Body;
use url::Url;

use super::http::{CONNECT_TIMEOUT, NAME_AND_VERSION};
use super::{is_loopback, root_cause};

const KEEPALIVE: Duration = Duration::from_secs(15);

pub struct Destination {
    pub url: Url,
    pub client: reqwest::Client,
    direct: Option<(Client<HttpConnector, Body>, Uri)>,
}

/// Why a request got no response. The cause leaves out the URL, which may hold a secret.
pub enum SendError {
    NotConnected(String),
    Broken(String),
}

impl Destination {
    pub fn new(url: Url, client: reqwest::Client) -> Self {
        let is_plain = url.scheme() == "http" && url.username() == "" && url.password().is_none();
        let is_direct =
            |uri: &Uri| is_loopback(&url) || Matcher::from_system().intercept(uri).is_none();
        let uri = url.as_str().parse().ok().filter(|uri| is_plain && is_direct(uri));
        Self { direct: uri.map(|uri| (pool(), uri)), url, client }
    }

    pub async fn send(
        &self,
        method: Method,
        mut headers: HeaderMap,
        body: Body,
    ) -> Result<Response<Body>, SendError> {
        let failed = |is_unsent, cause| match is_unsent {
            true => SendError::NotConnected(cause),
            false => SendError::Broken(cause),
        };
        let Some((pool, uri)) = &self.direct else {
            let request = self.client.request(method, self.url.clone()).headers(headers).body(body);
            return Box::pin(request.send()).await.map(Into::into).map_err(|error| {
                failed(error.is_connect() || error.is_builder(), root_cause(&error.without_url()))
            });
        };
        headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(NAME_AND_VERSION));
        let mut request = Request::new(body);
        *request.method_mut() = method;
        *request.uri_mut() = uri.clone();
        *request.headers_mut() = headers;
        let response = pool.request(request).await;
        Ok(response
            .map_err(|error| failed(error.is_connect(), root_cause(&error)))?
            .map(Body::wrap))
    }
}

fn pool() -> Client<HttpConnector, Body> {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    connector.set_keepalive(Some(KEEPALIVE));
    connector.set_keepalive_interval(Some(KEEPALIVE));
    connector.set_keepalive_retries(Some(3));
    // Keepalive does not run while sent bytes wait to be acknowledged.
    #[cfg(target_os = "linux")]
    connector.set_tcp_user_timeout(Some(2 * KEEPALIVE));
    Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector)
}
