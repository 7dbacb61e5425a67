//! One session with a Streamable HTTP server. No call is ever posted twice.

mod replies;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, LOCATION};
use reqwest::{Body, Client, Method};
use tokio::time::timeout;
use url::Url;

use self::replies::{Outcome, Reader};
use super::exchange::{Closing, Context, Request, RpcMethod};
use super::fence::{FencedBody, TOO_LATE};
use super::{BearerSource, CallError, exchange};
use crate::mcp::framing::{Events, Response};
use crate::mcp::headers;
use crate::mcp::protocol::Revision;
use crate::model::offering::Offering;
use crate::model::secret::Secret;
use crate::net::{Destination, SendError};

const NOTICE_TIMEOUT: Duration = Duration::from_secs(10);
const GOODBYE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Session {
    pub context: Arc<Context>,
    destination: Destination,
    /// The same URL with or without its last slash, if the handshake was sent there.
    moved: OnceLock<Destination>,
    headers: HeaderMap,
    bearer: Option<Arc<dyn BearerSource>>,
    next_id: AtomicU64,
    id: OnceLock<HeaderValue>,
    pub closing: Closing,
}

impl Session {
    pub fn new(
        url: &Secret,
        configured: &[(String, Secret)],
        client: Client,
        bearer: Option<Arc<dyn BearerSource>>,
        context: Arc<Context>,
    ) -> Result<Arc<Self>, String> {
        let url =
            Url::parse(url.expose()).map_err(|error| format!("its URL is not valid: {error}"))?;
        let mut headers = headers::for_client();
        for (name, value) in configured {
            match (HeaderName::try_from(name), headers::sensitive(value.expose())) {
                (Ok(name), Some(value)) => headers.insert(name, value),
                _ => {
                    return Err(format!(
                        "its header {name:?} has a character that HTTP does not allow"
                    ));
                }
            };
        }
        let (next_id, id, closing) = (AtomicU64::new(1), OnceLock::new(), Closing::default());
        Ok(Arc::new(Self {
            context,
            destination: Destination::new(url, client),
            moved: OnceLock::new(),
            headers,
            bearer,
            next_id,
            id,
            closing,
        }))
    }

    /// Without a session id, nothing shows that the server behind the URL is still the same one.
    pub fn is_stateless(&self) -> bool {
        self.id.get().is_none()
    }

    pub async fn request(self: &Arc<Self>, request: Request<'_>) -> Outcome {
        if let Some(cause) = self.closing.cause() {
            return Err(CallError::NotSent(cause.to_owned()));
        }
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let sent = AtomicBool::new(false);
        let exchange = async {
            let (headers, body) = (self.request_headers(request).await?, request.encode(id)?);
            sent.store(true, Ordering::Relaxed);
            let response = match request.call().and_then(|call| call.fence) {
                None if matches!(request.method, RpcMethod::Discover | RpcMethod::Initialize) => {
                    Box::pin(self.greet(headers, body)).await?
                }
                None => self.send(Method::POST, headers, body).await?,
                Some(fence) => {
                    let withheld = Arc::new(AtomicBool::new(false));
                    let body =
                        FencedBody { bytes: Some(body.into()), fence, withheld: withheld.clone() };
                    let response = self.send(Method::POST, headers, Body::wrap(body)).await;
                    if withheld.load(Ordering::Acquire) {
                        return Err(CallError::NotSent(TOO_LATE.to_owned()));
                    }
                    response?
                }
            };
            if matches!(request.method, RpcMethod::Initialize)
                && let Some(session) = response.headers().get(headers::SESSION)
            {
                let _ = self.id.set(session.clone());
            }
            self.read(
                response,
                Reader { id: Some(id), revision: request.revision, call: request.call(), is_aside: matches!(request.method, RpcMethod::List { of, .. } if of != Offering::Tool) },
            )
            .await
        };
        let reason = tokio::select! {
            biased;
            outcome = exchange => return outcome,
            reason = request.abandoned() => reason,
        };
        if !sent.load(Ordering::Relaxed) {
            return Err(CallError::NotSent(reason));
        }
        // Closing the stream has already cancelled a modern request.
        if !request.revision.is_modern() && request.call().is_some() {
            let (session, notice, revision) =
                (Arc::clone(self), exchange::cancellation(id, &reason), request.revision);
            tokio::spawn(async move { session.notify(notice, revision).await });
        }
        Err(CallError::Unknown(reason))
    }

    /// Follows one redirect, if it only adds or drops the path's last slash. The scheme and port stay.
    async fn greet(&self, headers: HeaderMap, body: Vec<u8>) -> Result<Response, CallError> {
        let response = self.send(Method::POST, headers.clone(), body.clone()).await?;
        let Destination { url, client, .. } = &self.destination;
        let location = headers::text(response.headers(), LOCATION).and_then(|it| url.join(it).ok());
        let (mut other, path) = (url.clone(), url.path());
        other.set_path(&path.strip_suffix('/').map_or_else(|| format!("{path}/"), str::to_owned));
        let is_other = |to: Url| {
            (to.host(), to.port(), to.path()) == (other.host(), other.port(), other.path())
        };
        if response.status().is_redirection()
            && location.is_some_and(is_other)
            && self.moved.set(Destination::new(other, client.clone())).is_ok()
        {
            return self.send(Method::POST, headers, body).await;
        }
        Ok(response)
    }

    /// Posts a message that has no reply. Whatever is wrong will show in the next request.
    pub async fn notify(&self, message: String, revision: Revision) {
        let post = async {
            self.send(Method::POST, self.headers(revision, None).await?, message.into_bytes()).await
        };
        let _ = timeout(NOTICE_TIMEOUT, post).await;
    }

    /// Opens the stream on which the server announces changes; `None` if it offers none now.
    pub async fn open_notices(&self, revision: Revision) -> Option<Events> {
        let response = if revision.is_modern() {
            let request = Request { method: RpcMethod::Listen, revision, timeout: Duration::MAX };
            let body = request.encode(self.next_id.fetch_add(1, Ordering::Relaxed)).ok()?;
            self.send(Method::POST, self.request_headers(request).await.ok()?, body).await
        } else {
            self.send(Method::GET, self.headers(revision, None).await.ok()?, Vec::new()).await
        };
        self.events(response.ok()?)
    }

    pub async fn follow_notices(&self, mut events: Events, revision: Revision) {
        while let Ok(Some(event)) = events.next().await {
            let data = event.data.unwrap_or_default();
            self.receive(
                data.as_bytes(),
                Reader { id: None, revision, call: None, is_aside: true },
            )
            .await;
        }
    }

    /// Tells the server that the session is over, unless it already is.
    pub async fn end(&self, revision: Revision) {
        if self.closing.cause().is_none() && !self.is_stateless() {
            let delete = async {
                self.send(Method::DELETE, self.headers(revision, None).await?, Vec::new()).await
            };
            let _ = timeout(GOODBYE_TIMEOUT, delete).await;
        }
        self.closing.close("it was stopped");
    }

    async fn headers(
        &self,
        revision: Revision,
        own_bearer: Option<&Secret>,
    ) -> Result<HeaderMap, CallError> {
        let mut headers = self.headers.clone();
        headers.insert(headers::VERSION, HeaderValue::from_static(revision.as_str()));
        if let Some(session) = self.id.get() {
            headers.insert(headers::SESSION, session.clone());
        }
        let fetched = match (own_bearer, &self.bearer) {
            (None, Some(source)) => source.bearer().await.map_err(CallError::NotSent)?,
            _ => None,
        };
        if let Some(token) = own_bearer.or(fetched.as_ref()) {
            let value =
                headers::sensitive(&format!("Bearer {}", token.expose())).ok_or_else(|| {
                    CallError::NotSent(
                        "its token has a character that HTTP does not allow".to_owned(),
                    )
                })?;
            headers.insert(AUTHORIZATION, value);
        }
        Ok(headers)
    }

    async fn request_headers(&self, request: Request<'_>) -> Result<HeaderMap, CallError> {
        let call = request.call();
        let mut headers =
            self.headers(request.revision, call.and_then(|call| call.bearer.as_ref())).await?;
        if matches!(request.method, RpcMethod::Initialize) {
            // No version is agreed yet, and an older server refuses a header that it does not know.
            headers.remove(headers::VERSION);
        }
        if let Some(Ok(traceparent)) =
            call.and_then(|call| call.traceparent).map(HeaderValue::from_str)
        {
            headers.insert(headers::TRACEPARENT, traceparent);
        }
        if request.revision.is_modern() {
            headers.insert(headers::METHOD, HeaderValue::from_static(request.method()));
            if let Some((call, name)) = call.zip(request.name()) {
                headers::mirror(&mut headers, headers::NAME, name);
                headers::mirror_arguments(&mut headers, call.definition, call.arguments);
            }
        }
        Ok(headers)
    }

    async fn send(
        &self,
        method: Method,
        headers: HeaderMap,
        body: impl Into<Body>,
    ) -> Result<Response, CallError> {
        let destination = self.moved.get().unwrap_or(&self.destination);
        destination.send(method, headers, body.into()).await.map_err(|error| match error {
            SendError::NotConnected(cause) => {
                let cause = format!("cannot connect to it: {}", self.context.mask.apply(&cause));
                self.closing.close(cause.as_str());
                CallError::NotSent(cause)
            }
            SendError::Broken(cause) => CallError::Unknown(format!(
                "the connection broke: {}",
                self.context.mask.apply(&cause)
            )),
        })
    }
}
