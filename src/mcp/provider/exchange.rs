//! What both transports share: the requests that Sayso sends, and how it treats what comes back.

use std::sync::OnceLock;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::mask::Mask;
use super::{CallError, ProviderSpec, ToolCall, repair};
use crate::mcp::framing::ReadError;
use crate::mcp::progress::ProgressSender;
use crate::mcp::protocol::{Implementation, Message, Revision, RpcError, SAYSO, code, method};
use crate::mcp::{framing, protocol};
use crate::model::contract::TIMEOUTS_WITH_PROGRESS;
use crate::model::ids::ProviderName;
use crate::model::limits::Limits;
use crate::model::offering::Offering;
use crate::model::secret::Secret;
use crate::model::text::Text;

/// Reports wait in memory for an agent that reads slowly.
const LONGEST_PROGRESS: usize = 2000;

/// What every connection to one provider shares.
pub struct Context {
    pub name: ProviderName,
    pub limits: Limits,
    pub start_timeout: Duration,
    pub mask: Mask,
    pub changes: watch::Sender<u64>,
}

impl Context {
    pub fn of(spec: &ProviderSpec) -> Self {
        Self {
            name: spec.name.clone(),
            limits: spec.limits,
            start_timeout: spec.start_timeout,
            mask: Mask::of(&spec.transport, spec.credentials.clone()),
            changes: watch::Sender::new(0),
        }
    }

    pub fn announce_change(&self) {
        self.changes.send_modify(|count| *count += 1);
    }

    /// The JSON-RPC messages in a line, body or event. Other JSON is noise.
    pub fn messages(
        &self,
        bytes: &[u8],
    ) -> Result<impl Iterator<Item = Message> + use<>, CallError> {
        let most = self.limits.result_values;
        if bytes.len() > most && framing::count_values(bytes) > most {
            return Err(CallError::Oversized(format!(
                "its reply has more than the limit of {most} JSON values (limits.result_values)"
            )));
        }
        let parsed = repair::parse(bytes)
            .map_err(|error| self.unreadable(&ReadError::Broken(error.to_string())))?;
        Ok(protocol::unbatch(parsed)
            .into_iter()
            .filter_map(|value| Message::from_value(value).ok()))
    }

    pub fn unreadable(&self, error: &ReadError) -> CallError {
        match error {
            ReadError::TooLarge(most) => CallError::Oversized(format!(
                "its reply is larger than the limit of {most} bytes (limits.result_bytes)"
            )),
            ReadError::Broken(cause) => {
                CallError::Unknown(self.mask.apply(&format!("its reply cannot be read: {cause}")))
            }
        }
    }

    pub fn rejected(&self, error: &RpcError, http_status: Option<u16>) -> CallError {
        let message = self.mask.apply(&error.message);
        CallError::Rejected { code: error.code, message, http_status }
    }

    /// Passes on the parameters of a progress notification.
    pub fn relay_progress(&self, to: &ProgressSender, params: &Value, token: Option<&Secret>) {
        if let Some(progress) = params["progress"].as_f64() {
            let message = params["message"].as_str().map(|text| {
                let mut text = text.to_owned();
                self.mask.credentials.mask_text(&mut text, token);
                Text::clipped(&text, LONGEST_PROGRESS).raw().to_owned()
            });
            to.report(progress, params["total"].as_f64(), message);
        }
    }

    /// Answers a request that the provider makes of Sayso.
    pub fn answer(&self, id: &Value, asked: &str) -> String {
        if asked == method::PING {
            return protocol::answer(id, &json!({}));
        }
        tracing::warn!(provider = %self.name, method = ?self.mask.apply(asked), "refused a provider's request");
        RpcError::new(code::METHOD_NOT_FOUND, super::NOT_RELAYED).answer(id)
    }
}

/// Whether a connection has ended, and why. The first cause stands.
#[derive(Default)]
pub struct Closing {
    cause: OnceLock<String>,
    closed: CancellationToken,
}

impl Closing {
    pub fn close(&self, cause: impl Into<String>) {
        self.cause.get_or_init(|| cause.into());
        self.closed.cancel();
    }

    pub fn cause(&self) -> Option<&str> {
        self.cause.get().map(String::as_str)
    }

    pub async fn closed(&self) -> &str {
        self.closed.cancelled().await;
        self.cause().unwrap_or_default()
    }
}

#[derive(Clone, Copy)]
pub enum RpcMethod<'a> {
    Discover,
    Initialize,
    Ping,
    Listen,
    List { of: Offering, cursor: Option<&'a str> },
    Call(&'a ToolCall<'a>),
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub method: RpcMethod<'a>,
    pub revision: Revision,
    pub timeout: Duration,
}

impl<'a> Request<'a> {
    pub fn method(&self) -> &'static str {
        match self.method {
            RpcMethod::Discover => method::DISCOVER,
            RpcMethod::Initialize => method::INITIALIZE,
            RpcMethod::Ping => method::PING,
            RpcMethod::Listen => method::LISTEN,
            RpcMethod::List { of, .. } => protocol::listing_of(of).0,
            RpcMethod::Call(call) => match Offering::of(call.definition) {
                Offering::Resource | Offering::Template => method::READ_RESOURCE,
                Offering::Prompt => method::GET_PROMPT,
                Offering::Tool | Offering::Instructions => method::CALL_TOOL,
            },
        }
    }

    /// The tool's or prompt's name, or the resource's URI.
    pub fn name(&self) -> Option<&'a str> {
        let call = self.call()?;
        match Offering::of(call.definition) {
            Offering::Resource | Offering::Template => call.arguments["uri"].as_str(),
            offering => Some(offering.bare_name(call.name)),
        }
    }

    pub fn call(&self) -> Option<&'a ToolCall<'a>> {
        match self.method {
            RpcMethod::Call(call) => Some(call),
            _ => None,
        }
    }

    pub fn progress(&self) -> Option<&'a ProgressSender> {
        self.call()?.progress.as_ref()
    }

    /// Resolves, with the reason, when the request's time is up or its caller cancels.
    pub async fn abandoned(&self) -> String {
        let cancelled = async {
            match self.call() {
                Some(call) => call.cancel.cancelled().await,
                None => std::future::pending().await,
            }
        };
        let silence = async {
            let Some(progress) = self.progress() else {
                sleep(self.timeout).await;
                return self.timeout;
            };
            let ceiling = self.timeout.saturating_mul(TIMEOUTS_WITH_PROGRESS);
            let reports =
                async { while timeout(self.timeout, progress.reported()).await.is_ok() {} };
            Box::pin(timeout(ceiling, reports)).await.map_or(ceiling, |()| self.timeout)
        };
        let waited = tokio::select! {
            () = cancelled => return "the call was cancelled".to_owned(),
            waited = silence => waited,
        };
        format!("it did not answer {} within {}", self.method(), humantime::format_duration(waited))
    }

    /// The request as JSON. Its id is also its progress token.
    pub fn encode(&self, id: u64) -> Result<Vec<u8>, CallError> {
        let body = match self.method {
            RpcMethod::Discover | RpcMethod::Ping | RpcMethod::List { cursor: None, .. } => {
                Body::Other(json!({}))
            }
            RpcMethod::List { cursor: Some(cursor), .. } => Body::Other(json!({"cursor": cursor})),
            RpcMethod::Listen => Body::Other(json!({"notifications": {
                "toolsListChanged": true,
                "resourcesListChanged": true,
                "promptsListChanged": true,
            }})),
            RpcMethod::Initialize => Body::Other(json!({
                "protocolVersion": self.revision.as_str(),
                "capabilities": {},
                "clientInfo": SAYSO,
            })),
            RpcMethod::Call(_) if self.method() == method::READ_RESOURCE => {
                Body::Other(json!({"uri": self.name()}))
            }
            RpcMethod::Call(call) => {
                Body::Call { name: self.name().unwrap_or_default(), arguments: call.arguments }
            }
        };
        let meta = Meta {
            modern: self.revision.is_modern().then(|| ModernMeta {
                version: self.revision.as_str(),
                capabilities: NoCapabilities {},
                client: SAYSO,
            }),
            progress_token: self.progress().map(|_| id),
            traceparent: self.call().and_then(|call| call.traceparent),
        };
        let envelope =
            Envelope { jsonrpc: "2.0", id, method: self.method(), params: Params { body, meta } };
        serde_json::to_vec(&envelope).map_err(|error| CallError::NotSent(error.to_string()))
    }
}

pub fn cancellation(id: u64, reason: &str) -> String {
    protocol::notification(method::CANCELLED, json!({"requestId": id, "reason": reason}))
}

#[derive(Serialize)]
struct Envelope<'a> {
    jsonrpc: &'static str,
    id: u64,
    method: &'static str,
    params: Params<'a>,
}

#[derive(Serialize)]
struct Params<'a> {
    #[serde(flatten)]
    body: Body<'a>,
    #[serde(rename = "_meta", skip_serializing_if = "Meta::is_empty")]
    meta: Meta<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body<'a> {
    Call { name: &'a str, arguments: &'a Value },
    Other(Value),
}

#[derive(Serialize)]
struct Meta<'a> {
    #[serde(flatten)]
    modern: Option<ModernMeta>,
    #[serde(rename = "progressToken", skip_serializing_if = "Option::is_none")]
    progress_token: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    traceparent: Option<&'a str>,
}

impl Meta<'_> {
    fn is_empty(&self) -> bool {
        self.modern.is_none() && self.progress_token.is_none() && self.traceparent.is_none()
    }
}

#[derive(Serialize)]
struct ModernMeta {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    version: &'static str,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    capabilities: NoCapabilities,
    #[serde(rename = "io.modelcontextprotocol/clientInfo")]
    client: Implementation,
}

#[derive(Serialize)]
struct NoCapabilities {}
