//! Sayso as a server: `/mcp`, over Streamable HTTP, in both eras.
//!
//! No request depends on state kept here, so any replica can answer any of them.

mod adapt;
mod calls;
mod dialect;
mod methods;
mod notices;
mod offerings;
mod reply;
mod routes;
mod tasks;
mod waits;

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use self::routes::bearer;
pub use self::tasks::{Task, TaskRequest, TaskStatus};
pub use self::waits::{CallReply, Deferral, Patience};
use super::progress::ProgressSender;
use super::quota::{ReplyRoom, RequestQuota};
use crate::model::ids::CallId;
use crate::model::limits::Limits;
use crate::model::offering::RESOURCE_PREFIX;
use crate::model::time::Timestamp;

/// What stands behind the endpoint and decides.
pub trait Gateway: Send + Sync + 'static {
    type Caller: Clone + Send + Sync + 'static;

    fn authenticate(
        &self,
        bearer: Option<&str>,
    ) -> impl Future<Output = Result<Self::Caller, Refusal>> + Send;

    /// A caller can cancel only requests that were made under the same id.
    fn caller_id(caller: &Self::Caller) -> &str;

    /// The caller's tools, and whatever else it is offered in the form of tools, in a stable order.
    fn list_tools(
        &self,
        caller: &Self::Caller,
    ) -> impl Future<Output = Result<Vec<Arc<Value>>, Refusal>> + Send;

    /// One of the caller's tools. Every modern call asks for it, to check the headers that mirror
    /// its arguments, so a gateway with many tools should look it up directly.
    fn definition(
        &self,
        caller: &Self::Caller,
        name: &str,
    ) -> impl Future<Output = Option<Arc<Value>>> + Send {
        async move { self.list_tools(caller).await.ok()?.into_iter().find(|tool| tool["name"] == name) }
    }

    /// When the caller's authority runs out.
    fn expiry(&self, _caller: &Self::Caller) -> impl Future<Output = Option<Timestamp>> + Send {
        std::future::ready(None)
    }

    /// The name of the resource or template that serves a URI to the caller.
    fn resource_at(
        &self,
        _caller: &Self::Caller,
        uri: &str,
    ) -> impl Future<Output = String> + Send {
        std::future::ready(format!("{RESOURCE_PREFIX}{uri}"))
    }

    /// Runs to its end in a task of its own, whatever becomes of the connection.
    fn call_tool(
        self: Arc<Self>,
        caller: Self::Caller,
        call: AgentCall,
        patience: Patience,
    ) -> impl Future<Output = Result<CallReply, CallRejection>> + Send;

    /// Acts on one of the caller's tasks. `None` if it has no such task.
    fn task(
        self: Arc<Self>,
        caller: Self::Caller,
        id: CallId,
        ask: TaskRequest,
    ) -> impl Future<Output = Result<Option<Task>, Refusal>> + Send;

    /// Whenever this bumps, each listening agent whose tools have changed is told so.
    fn tool_changes(&self) -> watch::Receiver<u64>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    Unauthorized(String),
    InsufficientScope(String),
    Unavailable(String),
}

/// Why a call gets a protocol error in place of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallRejection {
    UnknownTool,
    /// Its `requestState` was given for another caller, tool or arguments.
    ForeignState,
}

#[derive(Debug)]
pub struct AgentCall {
    pub name: String,
    /// Always an object.
    pub arguments: Value,
    pub idempotency_key: Option<String>,
    /// A well-formed W3C trace context, from `_meta` or else the header.
    pub traceparent: Option<String>,
    /// Present if the caller sent a progress token.
    pub progress: Option<ProgressSender>,
    /// Where the provider's reply is charged. Absent if no agent is there to read it.
    pub room: Option<ReplyRoom>,
    /// Nobody will hear the reply: the caller disconnected or cancelled.
    pub gone: CancellationToken,
    /// The caller cancelled: by a notification in the legacy era, by disconnecting in the modern.
    pub cancelled: CancellationToken,
}

pub struct Endpoint<G> {
    gateway: Arc<G>,
    limits: Limits,
    shutdown: CancellationToken,
    cancellable: Arc<calls::Cancellable>,
    quota: Arc<RequestQuota>,
}

impl<G: Gateway> Endpoint<G> {
    /// `shutdown` ends the listening streams; calls under way still get their replies.
    pub fn new(gateway: Arc<G>, limits: Limits, shutdown: CancellationToken) -> Self {
        let quota = RequestQuota::new(&limits);
        Self { gateway, limits, shutdown, cancellable: Arc::default(), quota }
    }
}
