//! Turns replies into HTTP: plain JSON when they come promptly, and otherwise an event stream.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, stream};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::Refusal;
use crate::mcp::headers;
use crate::mcp::protocol::{RpcError, code};
use crate::mcp::quota::Share;

/// A reply that takes longer opens a stream, so that no client or proxy gives up on the silence.
const PROMPT: Duration = Duration::from_secs(1);
const KEEP_ALIVE: Duration = Duration::from_secs(10);

pub enum Frame {
    Notice(String),
    CallReply(String),
}

/// What one message gets.
pub enum Reply {
    Accepted,
    Now(StatusCode, String),
    /// Notices and then the answer, which a cancelled request never gets.
    Later(BoxStream<'static, Frame>),
}

impl Reply {
    pub fn error(status: StatusCode, id: &Value, error: &RpcError) -> Self {
        Self::Now(status, error.answer(id))
    }

    pub fn refusal(id: &Value, refusal: Refusal) -> Self {
        match refusal {
            Refusal::Unauthorized(cause) => {
                Self::error(StatusCode::UNAUTHORIZED, id, &RpcError::invalid_request(cause))
            }
            Refusal::InsufficientScope(cause) => {
                Self::error(StatusCode::FORBIDDEN, id, &RpcError::invalid_request(cause))
            }
            Refusal::Unavailable(cause) => Self::error(
                StatusCode::SERVICE_UNAVAILABLE,
                id,
                &RpcError::new(code::INTERNAL_ERROR, cause),
            ),
        }
    }

    pub async fn respond(self, sent: &HeaderMap) -> Response {
        match self {
            Self::Accepted => StatusCode::ACCEPTED.into_response(),
            Self::Now(status, body) => json(status, body),
            Self::Later(frames) => match gather(frames, sent).await {
                Ok(answers) => json(StatusCode::OK, answers.into_iter().next().unwrap_or_default()),
                Err(stream) => stream,
            },
        }
    }
}

pub async fn respond_to_batch(replies: Vec<Reply>, sent: &HeaderMap) -> Response {
    let frames = stream::select_all(replies.into_iter().filter_map(|reply| match reply {
        Reply::Accepted => None,
        Reply::Now(_, answer) => Some(stream::iter([Frame::CallReply(answer)]).boxed()),
        Reply::Later(frames) => Some(frames),
    }));
    if frames.is_empty() {
        return StatusCode::ACCEPTED.into_response();
    }
    match gather(frames.boxed(), sent).await {
        Ok(answers) => json(StatusCode::OK, format!("[{}]", answers.join(","))),
        Err(stream) => stream,
    }
}

/// All the answers if they are prompt and nothing precedes them, or else the stream to send.
async fn gather(
    mut frames: BoxStream<'static, Frame>,
    sent: &HeaderMap,
) -> Result<Vec<String>, Response> {
    let can_stream = accepts_events(sent);
    let deadline = Instant::now() + PROMPT;
    let mut gathered = Vec::new();
    loop {
        let next = if can_stream {
            timeout_at(deadline, frames.next()).await
        } else {
            Ok(frames.next().await)
        };
        match next {
            Ok(Some(Frame::CallReply(answer))) => gathered.push(answer),
            Ok(Some(Frame::Notice(_))) if !can_stream => {}
            Ok(Some(Frame::Notice(notice))) => {
                gathered.push(notice);
                break;
            }
            Ok(None) if gathered.is_empty() => return Err(events(stream::empty())),
            Ok(None) => return Ok(gathered),
            Err(_elapsed) => break,
        }
    }
    let rest = frames.map(|(Frame::Notice(message) | Frame::CallReply(message))| message);
    Err(events(stream::iter(gathered).chain(rest)))
}

pub fn accepts_events(sent: &HeaderMap) -> bool {
    let mut accepted = sent.get_all(header::ACCEPT).iter().filter_map(|value| value.to_str().ok());
    accepted.any(|types| types.contains(headers::EVENT_STREAM))
}

pub fn events(messages: impl Stream<Item = String> + Send + 'static) -> Response {
    // The opening comment pushes the headers through proxies that wait for a first byte.
    let events = stream::iter([Event::default().comment("")])
        .chain(messages.map(|message| Event::default().event("message").data(message)))
        .map(Ok::<_, Infallible>);
    (
        [("x-accel-buffering", "no")],
        Sse::new(events).keep_alive(KeepAlive::new().interval(KEEP_ALIVE)),
    )
        .into_response()
}

fn json(status: StatusCode, body: String) -> Response {
    let mut response =
        (status, [(header::CONTENT_TYPE, HeaderValue::from_static(headers::JSON))], body)
            .into_response();
    if status == StatusCode::UNAUTHORIZED {
        response
            .headers_mut()
            .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer realm=\"sayso\""));
    }
    response
}

/// Makes the request's share last until each byte of the response has been written to the socket.
pub fn keeping(response: Response, share: Arc<Share>) -> Response {
    response.map(|body| Body::new(Charged { body, share }))
}

struct Charged<T> {
    body: T,
    share: Arc<Share>,
}

impl AsRef<[u8]> for Charged<Bytes> {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

impl HttpBody for Charged<Body> {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<hyper::body::Frame<Bytes>, axum::Error>>> {
        let charge = |body, share| Bytes::from_owner(Charged { body, share });
        let polled = Pin::new(&mut self.body).poll_frame(context);
        polled.map_ok(|frame| frame.map_data(|data| charge(data, Arc::clone(&self.share))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> hyper::body::SizeHint {
        self.body.size_hint()
    }
}
