//! The HTTP side of `/mcp`: who is calling, and what the body holds.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;
use serde_json::Value;
use tokio::time::timeout;

use super::methods::Exchange;
use super::reply::Reply;
use super::{Endpoint, Gateway, dialect, notices, reply};
use crate::mcp::framing::ReadError;
use crate::mcp::protocol::{Revision, RpcError, code, method};
use crate::mcp::quota::{BYTES_A_VALUE, Excess, Share};
use crate::mcp::{framing, headers};
use crate::model::json;
use crate::model::json::Parsed;

const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const DISCARD_TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_BATCH: usize = 100;

impl<G: Gateway> Endpoint<G> {
    /// Answers a request for `/mcp`.
    pub async fn serve(&self, request: Request) -> Response {
        let (Parts { method, headers, .. }, body) = request.into_parts();
        match method {
            Method::POST => match answer(self, &headers, body).await {
                Ok(response) => response,
                Err(refusal) => Box::pin(refusal.respond(&headers)).await,
            },
            Method::GET | Method::HEAD => Box::pin(listen(self, headers)).await,
            // A session holds nothing and so cannot be ended: DELETE gets 405, as the protocol asks.
            _ => {
                (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "POST,GET,HEAD")]).into_response()
            }
        }
    }
}

/// The legacy stream of list-changed notices.
async fn listen<G: Gateway>(endpoint: &Endpoint<G>, sent: HeaderMap) -> Response {
    let refusal = match (authenticate(endpoint, &sent).await, dialect::of_headers(&sent)) {
        (Err(refusal), _) => refusal,
        (_, Err(error)) => Reply::error(StatusCode::BAD_REQUEST, &Value::Null, &error),
        (_, Ok(revision)) if revision.is_modern() || !reply::accepts_events(&sent) => {
            return (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "POST")]).into_response();
        }
        (Ok(caller), _) => match endpoint.quota.take(G::caller_id(&caller)) {
            Ok(share) => {
                return reply::events(notices::legacy(endpoint, bearer(&sent), share));
            }
            Err(excess) => excess.into(),
        },
    };
    refusal.respond(&sent).await
}

async fn answer<G: Gateway>(
    endpoint: &Endpoint<G>,
    sent: &HeaderMap,
    body: Body,
) -> Result<Response, Reply> {
    // Before the body, so that a stranger cannot make the server hold or parse one.
    let caller = authenticate(endpoint, sent).await?;
    let (Parsed { value, inexact }, share) = read(endpoint, &caller, sent, body).await?;
    let inexact = inexact.first().map(String::as_str);
    let exchange = Exchange { endpoint, caller, sent, share: Arc::clone(&share), inexact };
    let Value::Array(batch) = value else {
        let greets = value["method"] == method::INITIALIZE;
        let mut response = exchange.receive(value).await.respond(sent).await;
        if greets && response.status() == StatusCode::OK {
            response.headers_mut().extend(session_id().map(|id| (headers::SESSION, id)));
        }
        return Ok(reply::keeping(response, share));
    };
    check_batch(&batch, sent)
        .map_err(|error| Reply::error(StatusCode::BAD_REQUEST, &Value::Null, &error))?;
    let mut replies = Vec::with_capacity(batch.len());
    for message in batch {
        replies.push(Box::pin(exchange.receive(message)).await);
    }
    Ok(reply::keeping(Box::pin(reply::respond_to_batch(replies, sent)).await, share))
}

fn check_batch(batch: &[Value], sent: &HeaderMap) -> Result<(), RpcError> {
    let cause = if dialect::of_headers(sent)? > Revision::Mar2025 {
        "this protocol version does not support batches".to_owned()
    } else if batch.is_empty() || batch.len() > LARGEST_BATCH {
        format!("a batch must have from 1 to {LARGEST_BATCH} messages")
    } else if batch.iter().any(|message| message["method"] == method::INITIALIZE) {
        "initialize cannot be part of a batch".to_owned()
    } else {
        return Ok(());
    };
    Err(RpcError::invalid_request(cause))
}

async fn authenticate<G: Gateway>(
    endpoint: &Endpoint<G>,
    sent: &HeaderMap,
) -> Result<G::Caller, Reply> {
    endpoint
        .gateway
        .authenticate(bearer(sent))
        .await
        .map_err(|refusal| Reply::refusal(&Value::Null, refusal))
}

pub fn bearer(sent: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers::text(sent, header::AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

async fn read<G: Gateway>(
    endpoint: &Endpoint<G>,
    caller: &G::Caller,
    sent: &HeaderMap,
    body: Body,
) -> Result<(Parsed, Arc<Share>), Reply> {
    let mut chunks = body.into_data_stream();
    let received = async {
        if !headers::has_content_type(sent, headers::JSON) {
            let cause = format!("Content-Type must be {}", headers::JSON);
            return Err(invalid(StatusCode::UNSUPPORTED_MEDIA_TYPE, cause));
        }
        let share = endpoint.quota.take(G::caller_id(caller))?;
        let bytes = collect(&mut chunks, endpoint.limits.request_bytes, &share);
        let bytes = timeout(BODY_TIMEOUT, bytes).await.map_err(|_| {
            let cause =
                format!("the request body took more than {}s to arrive", BODY_TIMEOUT.as_secs());
            invalid(StatusCode::REQUEST_TIMEOUT, cause)
        })??;
        Ok((bytes, share))
    };
    let received: Result<(Vec<u8>, Arc<Share>), Reply> = received.await;
    if received.is_err() {
        // Closing on a client that is still writing would show it a reset, not the refusal.
        tokio::spawn(timeout(DISCARD_TIMEOUT, chunks.try_for_each(|_| async { Ok(()) })));
    }
    let (bytes, share) = received?;
    share.grow(framing::count_values(&bytes).saturating_mul(BYTES_A_VALUE))?;
    let parsed = json::parse(&bytes, endpoint.limits.nesting).map_err(|error| {
        let limit = if error.is_too_deep() { " (limits.nesting)" } else { "" };
        let error = RpcError::new(code::PARSE_ERROR, format!("{error}{limit}"));
        Reply::error(StatusCode::BAD_REQUEST, &Value::Null, &error)
    })?;
    Ok((parsed, share))
}

async fn collect(
    chunks: &mut BodyDataStream,
    limit: usize,
    share: &Share,
) -> Result<Vec<u8>, Reply> {
    let too_large = || {
        let cause = format!("{} (limits.request_bytes)", ReadError::TooLarge(limit));
        invalid(StatusCode::PAYLOAD_TOO_LARGE, cause)
    };
    if HttpBody::size_hint(chunks).lower() > limit as u64 {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    while let Some(chunk) =
        chunks.try_next().await.map_err(|it| invalid(StatusCode::BAD_REQUEST, it.to_string()))?
    {
        if bytes.len() + chunk.len() > limit {
            return Err(too_large());
        }
        share.grow(chunk.len())?;
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

fn invalid(status: StatusCode, cause: String) -> Reply {
    Reply::error(status, &Value::Null, &RpcError::invalid_request(cause))
}

impl From<Excess> for Reply {
    fn from(excess: Excess) -> Self {
        invalid(excess.status(), excess.to_string())
    }
}

/// Never stored or required. It only keeps apart the request ids of clients that share a token,
/// so that one cannot cancel another's call by accident.
fn session_id() -> Option<HeaderValue> {
    let mut random = [0; 16];
    getrandom::fill(&mut random).ok()?;
    HeaderValue::try_from(hex::encode(random)).ok()
}
