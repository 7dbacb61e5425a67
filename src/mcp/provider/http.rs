//! One session with a Streamable HTTP server. No call is ever posted twice.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::header::{
    AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, LOCATION, WWW_AUTHENTICATE,
};
use reqwest::{Body, Client, Method, Response, StatusCode};
use serde_json::Value;
use tokio::time::{sleep, timeout};
use url::Url;

use super::exchange::{Closing, Context, Request, RpcMethod};
use super::fence::{FencedBody, TOO_LATE};
use super::{BearerSource, CallError, ToolCall, exchange};
use crate::mcp::framing::{Events, ReadError};
use crate::mcp::protocol::{Message, Revision, code, method};
use crate::mcp::{framing, headers};
use crate::model::offering::Offering;
use crate::model::secret::Secret;

const NOTICE_TIMEOUT: Duration = Duration::from_secs(10);
const GOODBYE_TIMEOUT: Duration = Duration::from_secs(1);
const SHORTEST_RESUME_DELAY: Duration = Duration::from_millis(100);
const ERROR_BODY_BYTES: usize = 64 * 1024;

pub struct Session {
    pub context: Arc<Context>,
    client: Client,
    url: Url,
    /// `url` with or without its last slash, if the handshake was sent there.
    moved: OnceLock<Url>,
    headers: HeaderMap,
    bearer: Option<Arc<dyn BearerSource>>,
    next_id: AtomicU64,
    id: OnceLock<HeaderValue>,
    pub closing: Closing,
}

/// Who is reading a reply: which request, and for which call.
#[derive(Clone, Copy)]
struct Reader<'a> {
    id: Option<u64>,
    revision: Revision,
    call: Option<&'a ToolCall<'a>>,
    /// It lists resources or prompts, whose refusal says nothing of the session or the token.
    is_aside: bool,
}

type Outcome = Result<Value, CallError>;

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
            client,
            url,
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
                    self.greet(headers, body).await?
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
        let location =
            headers::text(response.headers(), LOCATION).and_then(|it| self.url.join(it).ok());
        let (mut other, path) = (self.url.clone(), self.url.path());
        other.set_path(&path.strip_suffix('/').map_or_else(|| format!("{path}/"), str::to_owned));
        let is_other = |to: Url| {
            (to.host(), to.port(), to.path()) == (other.host(), other.port(), other.path())
        };
        if response.status().is_redirection()
            && location.is_some_and(is_other)
            && self.moved.set(other).is_ok()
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
        let url = self.moved.get().unwrap_or(&self.url).clone();
        let request = self.client.request(method, url).headers(headers).body(body);
        request.send().await.map_err(|error| {
            let unsent = error.is_connect() || error.is_builder();
            let cause = self.context.mask.apply(&framing::describe(error));
            if unsent {
                let cause = format!("cannot connect to it: {cause}");
                self.closing.close(cause.as_str());
                CallError::NotSent(cause)
            } else {
                CallError::Unknown(format!("the connection broke: {cause}"))
            }
        })
    }

    fn events(&self, response: Response) -> Option<Events> {
        let streams = response.status().is_success()
            && headers::has_content_type(response.headers(), headers::EVENT_STREAM);
        streams.then(|| Events::new(response, self.context.limits.result_bytes))
    }

    async fn read(&self, response: Response, reader: Reader<'_>) -> Outcome {
        if !response.status().is_success() {
            return Err(Box::pin(self.refusal(response, reader)).await);
        }
        self.bearer.iter().for_each(|source| source.accepted());
        let limit = self.context.limits.result_bytes;
        let streams = headers::has_content_type(response.headers(), headers::EVENT_STREAM);
        let chunks = match reader.call.and_then(|call| call.room.clone()) {
            Some(room) => framing::chunks_within(response, room, limit),
            None => framing::chunks(response),
        };
        if streams {
            return Box::pin(self.read_events(Events::of(chunks, limit), reader)).await;
        }
        let body = framing::whole_body(chunks, limit)
            .await
            .map_err(|error| self.context.unreadable(&error))?;
        let outcome = self.receive(&body, reader).await;
        outcome.unwrap_or_else(|| {
            Err(CallError::Unknown("its reply is not an MCP answer to the request".to_owned()))
        })
    }

    async fn read_events(&self, mut events: Events, reader: Reader<'_>) -> Outcome {
        let (mut last_event, mut delay) = (None, SHORTEST_RESUME_DELAY);
        loop {
            loop {
                let can_resume = last_event.is_some() && !reader.revision.is_modern();
                let event = match events.next().await {
                    Ok(Some(event)) => event,
                    Ok(None) => break,
                    Err(ReadError::Broken(_)) if can_resume => break,
                    Err(error) => return Err(self.context.unreadable(&error)),
                };
                if let Some(outcome) =
                    self.receive(event.data.unwrap_or_default().as_bytes(), reader).await
                {
                    events.release();
                    return outcome;
                }
                last_event = event.id.or(last_event);
                delay = event.retry.map_or(delay, Duration::from_millis).max(SHORTEST_RESUME_DELAY);
            }
            let resumed = match &last_event {
                Some(event) if !reader.revision.is_modern() => {
                    self.resume(event, delay, reader.revision).await
                }
                _ => None,
            };
            events = resumed.ok_or_else(|| {
                CallError::Unknown("its reply ended before the result".to_owned())
            })?;
        }
    }

    /// A legacy server keeps the rest of a stream that ended early or broke off.
    async fn resume(
        &self,
        last_event: &str,
        delay: Duration,
        revision: Revision,
    ) -> Option<Events> {
        sleep(delay).await;
        let mut headers = self.headers(revision, None).await.ok()?;
        headers.insert("last-event-id", HeaderValue::from_str(last_event).ok()?);
        self.events(self.send(Method::GET, headers, Vec::new()).await.ok()?)
    }

    /// Acts on a body or an event, and returns the reader's outcome if it is there.
    async fn receive(&self, bytes: &[u8], reader: Reader<'_>) -> Option<Outcome> {
        if !matches!(bytes.trim_ascii_start().first(), Some(b'{' | b'[')) {
            return None;
        }
        let messages = match self.context.messages(bytes) {
            Ok(messages) => messages,
            Err(error) => return Some(Err(error)),
        };
        for message in messages {
            match message {
                Message::Response { id, outcome }
                    if id.as_u64() == reader.id || (id.is_null() && outcome.is_err()) =>
                {
                    return Some(outcome.map_err(|error| self.context.rejected(&error, None)));
                }
                Message::Response { .. } => {}
                Message::Request { id, method, .. } => {
                    Box::pin(self.notify(self.context.answer(&id, &method), reader.revision)).await
                }
                Message::Notification { method, params } => match (method.as_str(), reader.call) {
                    (
                        method::TOOLS_CHANGED | method::RESOURCES_CHANGED | method::PROMPTS_CHANGED,
                        _,
                    ) => self.context.announce_change(),
                    (method::PROGRESS, Some(ToolCall { progress: Some(to), bearer, .. })) => {
                        self.context.relay_progress(to, &params, bearer.as_ref());
                    }
                    _ => {}
                },
            }
        }
        None
    }

    async fn refusal(&self, response: Response, reader: Reader<'_>) -> CallError {
        let status = response.status();
        let challenge = headers::text(response.headers(), WWW_AUTHENTICATE);
        if let Some(source) =
            self.bearer.as_ref().filter(|_| status == StatusCode::UNAUTHORIZED && !reader.is_aside)
        {
            source.refused(challenge);
            // A listing shows whether the next token fares better.
            if reader.call.is_some() {
                self.context.announce_change();
            }
        }
        let body = framing::response_body(response, ERROR_BODY_BYTES).await.unwrap_or_default();
        let said =
            self.context.messages(&body).ok().and_then(|mut messages| match messages.next()? {
                Message::Response { id, outcome: Err(error) } => {
                    Some((id.as_u64() == reader.id, error))
                }
                _ => None,
            });
        // A server that has lost the session, or been replaced by one of another era, says 404
        // or, commonly, 400 or 401. Some give the request's id with that.
        let understood = said
            .as_ref()
            .is_some_and(|(ours, error)| *ours && error.code != code::UNSUPPORTED_VERSION);
        let is_about_call = reader.call.is_some()
            && said.as_ref().is_some_and(|(_, error)| {
                [code::INVALID_PARAMS, code::INTERNAL_ERROR].contains(&error.code)
                    && !error.message.to_lowercase().contains("session")
            });
        let lost = match status {
            StatusCode::NOT_FOUND => !understood || !self.is_stateless(),
            StatusCode::BAD_REQUEST => !understood || !self.is_stateless() && !is_about_call,
            StatusCode::UNAUTHORIZED => !self.is_stateless(),
            _ => false,
        };
        if lost && !reader.is_aside {
            self.closing.close(format!("it no longer knows the session (HTTP {status})"));
        }
        // A proxy gives 408 and 499 for a request that it may have passed on.
        let definite = status.is_client_error() && !matches!(status.as_u16(), 408 | 499);
        let http_status = Some(status.as_u16());
        match said {
            Some((ours, error)) if ours || definite => self.context.rejected(&error, http_status),
            _ if definite => CallError::Rejected {
                code: status.as_u16().into(),
                message: format!("it answered HTTP {status}"),
                http_status,
            },
            _ if status.is_redirection() => CallError::Unknown(format!(
                "it answered HTTP {status}, and redirects are not followed"
            )),
            _ => CallError::Unknown(format!("it answered HTTP {status}")),
        }
    }
}
