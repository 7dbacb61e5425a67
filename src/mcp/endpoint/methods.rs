//! What each message means.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use serde::Serialize;
use serde_json::{Value, json};

use super::offerings::{self, Asked};
use super::reply::Reply;
use super::{Endpoint, Gateway, adapt, dialect, notices, reply, routes, tasks};
use crate::mcp::protocol;
use crate::mcp::protocol::{
    META_SERVER_INFO, Message, Revision, RpcError, SAYSO, TASKS_EXTENSION, code, method,
};
use crate::mcp::quota::Share;
use crate::model::offering::Offering;

/// Large, since some clients read only the first page.
const PAGE_SIZE: usize = 1000;

/// One authenticated POST.
pub struct Exchange<'a, G: Gateway> {
    pub endpoint: &'a Endpoint<G>,
    pub caller: G::Caller,
    pub sent: &'a HeaderMap,
    /// To be kept by whatever outlives the exchange.
    pub share: Arc<Share>,
    /// The first thing in the body that cannot be forwarded exactly.
    pub inexact: Option<&'a str>,
}

impl<G: Gateway> Exchange<'_, G> {
    pub async fn receive(&self, message: Value) -> Reply {
        match Message::from_value(message) {
            Ok(Message::Request { id, method, params }) => {
                match dialect::of_request(self.sent, &method, &params) {
                    Ok(revision) => {
                        self.request(&id, &method, params, revision).await.unwrap_or_else(|error| {
                            let status = match error.code {
                                code::METHOD_NOT_FOUND if revision.is_modern() => {
                                    StatusCode::NOT_FOUND
                                }
                                code::HEADER_MISMATCH | code::MISSING_CAPABILITY => {
                                    StatusCode::BAD_REQUEST
                                }
                                _ => StatusCode::OK,
                            };
                            Reply::error(status, &id, &error)
                        })
                    }
                    Err(error) => Reply::error(StatusCode::BAD_REQUEST, &id, &error),
                }
            }
            Ok(Message::Notification { method, params }) => {
                if method == method::CANCELLED {
                    self.cancel(&params["requestId"]);
                }
                Reply::Accepted
            }
            Ok(Message::Response { .. }) => Reply::Accepted,
            Err(malformed) => Reply::Now(StatusCode::BAD_REQUEST, malformed.answer()),
        }
    }

    async fn request(
        &self,
        id: &Value,
        asked: &str,
        params: Value,
        revision: Revision,
    ) -> Result<Reply, RpcError> {
        match asked {
            method::CALL_TOOL => self.call_tool(id, params, revision, None).await,
            _ => Box::pin(self.other_request(id, asked, params, revision)).await,
        }
    }

    /// Apart from [`Self::request`], so that the future of a call stays small.
    async fn other_request(
        &self,
        id: &Value,
        asked: &str,
        mut params: Value,
        revision: Revision,
    ) -> Result<Reply, RpcError> {
        let list = json!({"listChanged": true});
        let lists = [Offering::Tool, Offering::Resource, Offering::Template, Offering::Prompt];
        if let Some(offering) = lists.into_iter().find(|it| protocol::listing_of(*it).0 == asked) {
            return self.list(id, offering, &params, revision).await;
        }
        let result = match (asked, revision.is_modern()) {
            (method::READ_RESOURCE | method::GET_PROMPT, _) => {
                let asked = match asked {
                    method::READ_RESOURCE => Box::pin(self.as_reading(&mut params)).await?,
                    _ => Asked::prompt(&mut params)?,
                };
                return Box::pin(self.call_tool(id, params, revision, Some(asked))).await;
            }
            (method::LISTEN, true) => return self.listen(id, &params),
            (method::GET_TASK | method::UPDATE_TASK | method::CANCEL_TASK, true) => {
                return Box::pin(self.task(id, asked, &params)).await;
            }
            (method::PING, false) => json!({}),
            (method::INITIALIZE, false) => {
                let greeting = json!({
                    "protocolVersion": agree(&params)?.as_str(),
                    "capabilities": {"tools": list, "resources": list, "prompts": list},
                    "serverInfo": SAYSO,
                });
                self.with_instructions(greeting).await
            }
            (method::DISCOVER, _) => {
                let extensions = json!({TASKS_EXTENSION: {}});
                let greeting = json!({
                    "supportedVersions": Revision::NEWEST_FIRST.map(Revision::as_str),
                    "capabilities": {"tools": list, "resources": list, "prompts": list, "extensions": extensions},
                });
                json!(Fresh::new(self.with_instructions(greeting).await))
            }
            _ => {
                return Err(RpcError::new(
                    code::METHOD_NOT_FOUND,
                    "Method not found: Sayso serves tools, resources and prompts",
                ));
            }
        };
        Ok(Reply::Now(StatusCode::OK, protocol::answer(id, &result)))
    }

    async fn list(
        &self,
        id: &Value,
        offering: Offering,
        params: &Value,
        revision: Revision,
    ) -> Result<Reply, RpcError> {
        let start: usize = match &params["cursor"] {
            Value::Null => 0,
            cursor => cursor.as_str().and_then(|cursor| cursor.parse().ok()).ok_or_else(|| {
                RpcError::invalid_params("the cursor is not one that this server gave")
            })?,
        };
        let tools = match self.endpoint.gateway.list_tools(&self.caller).await {
            Ok(all) => Vec::from_iter(offerings::only(&all, offering).cloned()),
            Err(refusal) => return Ok(Reply::refusal(id, refusal)),
        };
        let end = start.saturating_add(PAGE_SIZE);
        let entries = tools.iter().skip(start).take(PAGE_SIZE).map(|definition| match offering {
            Offering::Tool => adapt::definition(definition, revision),
            _ => Cow::Owned(Offering::entry(definition)),
        });
        let page = Page {
            entries: [(protocol::listing_of(offering).1, entries.collect())].into(),
            next_cursor: (end < tools.len()).then(|| end.to_string()),
        };
        let answer = if revision.is_modern() {
            protocol::answer(id, &Fresh::new(page))
        } else {
            protocol::answer(id, &page)
        };
        Ok(Reply::Now(StatusCode::OK, answer))
    }

    fn listen(&self, id: &Value, params: &Value) -> Result<Reply, RpcError> {
        if !params["notifications"].is_object() {
            return Err(RpcError::invalid_params("\"notifications\" must be an object"));
        }
        if !reply::accepts_events(self.sent) {
            return Err(RpcError::invalid_request(
                "to listen, the Accept header must include text/event-stream",
            ));
        }
        if !params["notifications"]["taskIds"].is_null() {
            tasks::require(params)?;
        }
        Ok(Reply::Later(notices::modern(
            self.endpoint,
            routes::bearer(self.sent),
            Arc::clone(&self.share),
            id.clone(),
            &params["notifications"],
        )))
    }
}

/// The revision that the client asked for if it has a handshake, and else the newest that has.
fn agree(params: &Value) -> Result<Revision, RpcError> {
    let requested = params["protocolVersion"].as_str();
    let requested = requested
        .ok_or_else(|| RpcError::invalid_params("\"protocolVersion\" must be a string"))?;
    Ok(Revision::parse(requested)
        .filter(|revision| !revision.is_modern())
        .unwrap_or(Revision::NEWEST_LEGACY))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Page<'a> {
    #[serde(flatten)]
    entries: BTreeMap<&'static str, Vec<Cow<'a, Value>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

/// A modern result that must not be cached: authority can be taken away at any moment.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fresh<T> {
    pub result_type: &'static str,
    #[serde(flatten)]
    pub body: T,
    pub ttl_ms: u64,
    pub cache_scope: &'static str,
    #[serde(rename = "_meta")]
    pub meta: Value,
}

impl<T> Fresh<T> {
    pub fn new(body: T) -> Self {
        Self {
            result_type: "complete",
            body,
            ttl_ms: 0,
            cache_scope: "private",
            meta: json!({META_SERVER_INFO: SAYSO}),
        }
    }
}
