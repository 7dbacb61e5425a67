//! Sayso as a client: starts or reaches a provider, keeps it connected, lists and calls its tools.

mod child;
mod connection;
mod exchange;
mod fence;
mod handshake;
mod http;
mod lists;
mod mask;
mod repair;
mod stderr;
mod stdio;
mod supervisor;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

pub use self::connection::Connection;
pub use self::fence::Fence;
pub use self::mask::Credentials;
pub use self::supervisor::Provider;
use super::progress::ProgressSender;
use super::protocol::code;
use super::quota::ReplyRoom;
use crate::model::ids::ProviderName;
use crate::model::limits::Limits;
use crate::model::secret::Secret;

pub struct ProviderSpec {
    pub name: ProviderName,
    pub transport: Transport,
    pub credentials: Credentials,
    pub limits: Limits,
    /// For the handshake, and for each page of a list.
    pub start_timeout: Duration,
}

pub enum Transport {
    Stdio {
        command: String,
        args: Vec<Secret>,
        env: Vec<(String, Secret)>,
        cwd: PathBuf,
    },
    Http {
        url: Secret,
        headers: Vec<(String, Secret)>,
        /// Must follow no redirects, and have no overall timeout: replies may be long streams.
        client: reqwest::Client,
        bearer: Option<Arc<dyn BearerSource>>,
    },
}

/// Gives the token for each request that has none of its own.
pub trait BearerSource: Send + Sync {
    /// `None` sends the request without one.
    fn bearer(&self) -> BoxFuture<'_, Result<Option<Secret>, String>>;

    /// The provider answered 401, with this `WWW-Authenticate`. The next request needs another token.
    fn refused(&self, _challenge: Option<&str>) {}

    /// The provider answered a request with success.
    fn accepted(&self) {}

    /// The tokens that must not be repeated from a provider's errors.
    fn secrets(&self) -> Vec<Secret> {
        Vec::new()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Status {
    /// The first attempt has not ended yet.
    Starting,
    Up {
        protocol: String,
    },
    /// `cause` is for operators: it may quote the provider's stderr, with secrets masked.
    Down {
        cause: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolList {
    /// What the server calls itself; empty if it does not say.
    pub server_name: String,
    /// Its tools, and then what else it offers, in the form of tools.
    pub tools: Vec<Value>,
}

/// What a listing must ask for anew.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relist {
    Everything,
    /// Resources and prompts are taken as last listed, unless a change was announced.
    Tools,
}

const NOT_RELAYED: &str =
    "Sayso does not relay a server's requests, such as sampling, elicitation or roots";

pub struct ToolCall<'a> {
    pub name: &'a str,
    pub arguments: &'a Value,
    /// The pinned definition, which says what arguments to mirror into headers.
    pub definition: &'a Value,
    pub timeout: Duration,
    pub bearer: Option<Secret>,
    pub traceparent: Option<&'a str>,
    pub progress: Option<ProgressSender>,
    pub cancel: CancellationToken,
    /// For a read: where a large reply has to find room. A write's reply is never held back.
    pub room: Option<ReplyRoom>,
    /// For a write: when it is too late to send it.
    pub fence: Option<Fence>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    /// The call provably never reached the tool.
    #[error("{0}")]
    NotSent(String),
    /// A JSON-RPC error, or an HTTP 4xx without one, whose status is then the code too.
    #[error("{message} (code {code})")]
    Rejected { code: i64, message: String, http_status: Option<u16> },
    /// The call may have run.
    #[error("{0}")]
    Unknown(String),
    /// It may have run, and its reply is past a limit. The text quotes nothing of the reply.
    #[error("{0}")]
    Oversized(String),
}

/// What an error says about whether the tool ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Certainty {
    NothingRan,
    /// The provider says that the call failed, as with `isError`.
    ClaimedFailure,
    Unknown,
}

impl CallError {
    /// SDKs and proxies turn an exception or a lost connection into almost any code, so only those
    /// that are given before a handler is found are believed.
    pub fn certainty(&self) -> Certainty {
        match self {
            Self::NotSent(_) => Certainty::NothingRan,
            Self::Unknown(_) | Self::Oversized(_) => Certainty::Unknown,
            // The tool has run as far as asking Sayso for something, and passes the refusal on.
            Self::Rejected { message, .. } if message.contains(NOT_RELAYED) => Certainty::Unknown,
            Self::Rejected { code, http_status, .. } => match (*code, http_status) {
                (_, Some(401 | 403 | 404 | 405 | 413 | 415)) => Certainty::NothingRan,
                (_, Some(408 | 499..)) => Certainty::Unknown,
                (code::PARSE_ERROR | code::INVALID_REQUEST | code::METHOD_NOT_FOUND, _) => {
                    Certainty::NothingRan
                }
                // The TypeScript SDK also sends the first when a result fails its output schema.
                (code::INVALID_PARAMS | code::MISSING_CAPABILITY, _) => Certainty::ClaimedFailure,
                _ => Certainty::Unknown,
            },
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(pub String);

impl From<CallError> for Unreachable {
    fn from(error: CallError) -> Self {
        Self(error.to_string())
    }
}
