//! A connection to a provider that takes a permit for every call.

use std::sync::Arc;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::permit::not_permitted;
use super::tokens::{Minter, TokenSubject};
use super::{LookupPermit, Permit};
use crate::mcp::progress::ProgressSender;
use crate::mcp::provider::{CallError, Connection, Fence, Relist, ToolCall, ToolList, Unreachable};
use crate::mcp::quota::ReplyRoom;
use crate::model::contract::Slot;
use crate::model::ids::ProviderName;
use crate::model::secret::Secret;
use crate::model::text::Text;

/// One process or HTTP session. It never reconnects, so what was listed on it is what it calls.
#[derive(Clone)]
pub struct Channel {
    provider: ProviderName,
    connection: Connection,
    minter: Option<Arc<Minter>>,
}

/// What goes with a call, and has no bearing on what the provider is asked to do.
#[derive(Default)]
pub struct SendOptions<'a> {
    pub traceparent: Option<&'a str>,
    pub progress: Option<ProgressSender>,
    pub cancel: CancellationToken,
    /// For a read: where a large reply has to find room.
    pub room: Option<ReplyRoom>,
    /// For a write: when it is too late to send it.
    pub fence: Option<Fence>,
}

pub struct Sent {
    pub answer: Result<Value, CallError>,
    /// The permit comes back only if the call provably never left, or is a read that was turned away.
    pub unused: Option<Permit>,
}

impl Channel {
    pub(super) fn new(
        provider: ProviderName,
        connection: Connection,
        minter: Option<Arc<Minter>>,
    ) -> Self {
        Self { provider, connection, minter }
    }

    /// False once the process has ended or the session has expired.
    pub fn is_open(&self) -> bool {
        self.connection.is_open()
    }

    pub(super) fn has_session(&self) -> bool {
        self.connection.has_session()
    }

    pub async fn list_tools(&self, relist: Relist) -> Result<ToolList, Unreachable> {
        self.connection.list_tools(relist).await
    }

    /// Whether the error says that the session or its token is no longer known.
    pub fn turned_away(&self, error: &CallError) -> bool {
        match error {
            CallError::Rejected { http_status: Some(401), .. } => true,
            CallError::Rejected { http_status: Some(400 | 404), .. } => !self.is_open(),
            _ => false,
        }
    }

    /// Sends the permitted call, which uses the permit up.
    pub async fn send(&self, permit: Permit, options: SendOptions<'_>) -> Sent {
        let answer = self.send_permitted(&permit, options).await;
        let is_unused = answer.as_ref().is_err_and(|error| {
            matches!(error, CallError::NotSent(_))
                || permit.version.contract.is_read() && self.turned_away(error)
        });
        Sent { unused: is_unused.then_some(permit), answer }
    }

    async fn send_permitted(
        &self,
        permit: &Permit,
        options: SendOptions<'_>,
    ) -> Result<Value, CallError> {
        let contract = &permit.version.contract;
        if contract.provider != self.provider {
            return Err(not_sent(not_permitted(&self.provider)));
        }
        let name = contract.tool.raw();
        let call = ToolCall {
            name,
            arguments: &permit.arguments,
            definition: &permit.version.pin.definition,
            timeout: contract.timeout.duration(),
            bearer: self.token(&permit.subject, name, &permit.resources, &permit.arguments)?,
            traceparent: options.traceparent,
            progress: options.progress,
            cancel: options.cancel,
            room: options.room,
            fence: options.fence,
        };
        self.connection.call(call).await
    }

    /// Reads one resource through an observer that is a tool.
    pub async fn look_up(
        &self,
        permit: &LookupPermit,
        slot: Slot<'_>,
        id: &Text,
        arguments: &Value,
        traceparent: Option<&str>,
    ) -> Result<Value, CallError> {
        let (name, definition) = permit.tool_at(&self.provider, slot).map_err(not_sent)?;
        let call = ToolCall {
            name,
            arguments,
            definition,
            timeout: permit.timeout(),
            bearer: self.token(&permit.subject, name, std::slice::from_ref(id), arguments)?,
            traceparent,
            progress: None,
            cancel: CancellationToken::new(),
            room: None,
            fence: None,
        };
        self.connection.call(call).await
    }

    fn token(
        &self,
        subject: &TokenSubject,
        tool: &str,
        resources: &[Text],
        arguments: &Value,
    ) -> Result<Option<Secret>, CallError> {
        let mint = |minter: &Arc<Minter>| minter.for_call(subject, tool, resources, arguments);
        self.minter.as_ref().map(mint).transpose().map_err(not_sent)
    }
}

fn not_sent(fault: Unreachable) -> CallError {
    CallError::NotSent(fault.0)
}
