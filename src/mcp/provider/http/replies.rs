//! Reading what a Streamable HTTP server answers: a body, a stream of events, or a refusal.

use std::time::Duration;

use reqwest::header::{HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Method, StatusCode};
use serde_json::Value;
use tokio::time::sleep;

use super::Session;
use crate::mcp::framing::{Events, ReadError, Response};
use crate::mcp::protocol::{Message, Revision, code, method};
use crate::mcp::provider::{CallError, ToolCall};
use crate::mcp::{framing, headers};

const SHORTEST_RESUME_DELAY: Duration = Duration::from_millis(100);
const ERROR_BODY_BYTES: usize = 64 * 1024;

/// Who is reading a reply: which request, and for which call.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub id: Option<u64>,
    pub revision: Revision,
    pub call: Option<&'a ToolCall<'a>>,
    /// It lists resources or prompts, whose refusal says nothing of the session or the token.
    pub is_aside: bool,
}

pub(super) type Outcome = Result<Value, CallError>;

impl Session {
    pub(super) fn events(&self, response: Response) -> Option<Events> {
        let streams = response.status().is_success()
            && headers::has_content_type(response.headers(), headers::EVENT_STREAM);
        streams.then(|| Events::new(response, self.context.limits.result_bytes))
    }

    pub(super) async fn read(&self, response: Response, reader: Reader<'_>) -> Outcome {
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
    pub(super) async fn receive(&self, bytes: &[u8], reader: Reader<'_>) -> Option<Outcome> {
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
