//! Opens a connection and finds out which era the provider speaks.
//!
//! A server of both eras may describe its tools differently in each, which would look like
//! drift. So the choice must not depend on timing: modern wins whenever the server has it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::timeout;

use super::child::Child;
use super::connection::{Connection, Link};
use super::exchange::{Context, Request, RpcMethod};
use super::http::Session;
use super::stdio::Process;
use super::{CallError, Transport};
use crate::mcp::protocol::{self, META_SERVER_INFO, Revision, method};

/// Silence for this long means a slow start, or a legacy server that ignores the probe.
const PROBE_PATIENCE: Duration = Duration::from_millis(750);
/// How far behind its answer to `initialize` a server's answer to the probe may be.
const PROBE_LAG: Duration = Duration::from_millis(250);
const TOO_MANY_REQUESTS: i64 = 429;

/// Why a provider is down.
#[derive(Clone)]
pub struct Outage {
    pub cause: String,
    /// The end of its stderr, which is for operators only.
    pub last_words: Option<String>,
}

impl From<String> for Outage {
    fn from(cause: String) -> Self {
        Self { cause, last_words: None }
    }
}

/// What a server said of itself.
#[derive(Clone)]
pub struct Greeting {
    pub revision: Revision,
    pub server_name: String,
    pub has_tools: bool,
    pub has_resources: bool,
    pub has_prompts: bool,
    pub instructions: Option<String>,
    pub announces_changes: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Era {
    Unknown,
    /// The probe met a fault, yet `initialize` was answered.
    Doubtful,
    Legacy,
    Modern,
}

/// A failed greeting, and the era in which a fresh link might still succeed.
struct Failure {
    cause: String,
    retry: Option<Era>,
}

pub async fn connect(transport: &Transport, context: &Arc<Context>) -> Result<Connection, Outage> {
    let mut era = Era::Unknown;
    loop {
        let link = open(transport, context)?;
        let unfinished = Unfinished(Some(link.clone()));
        let greeting = match (era, &link) {
            (Era::Unknown, Link::Stdio(_)) => probe_process(&link).await,
            (Era::Unknown, Link::Http(_)) => probe_server(&link).await,
            (Era::Doubtful, _) => discover(&link).await.ok().flatten().ok_or_else(Failure::legacy),
            (Era::Legacy, _) => initialize(&link).await.map_err(Failure::last),
            (Era::Modern, _) => match discover(&link).await {
                Ok(Some(greeting)) => Ok(greeting),
                Ok(None) => Err(Failure::last("it withdrew its offer of the modern protocol")),
                Err(error) => Err(Failure::last(error)),
            },
        };
        match greeting {
            Ok(greeting) => {
                if !greeting.revision.is_modern() {
                    link.notify(
                        protocol::notification(method::INITIALIZED, json!({})),
                        greeting.revision,
                    )
                    .await;
                }
                unfinished.keep();
                return Ok(Connection::new(link, greeting, Arc::clone(context)));
            }
            Err(Failure { cause, retry }) => {
                let last_words = link.end(Revision::NEWEST_LEGACY).await;
                era = retry.ok_or(Outage { cause, last_words })?;
            }
        }
    }
}

/// Closes a link whose greeting was interrupted.
struct Unfinished(Option<Link>);

impl Unfinished {
    fn keep(mut self) {
        self.0 = None;
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let Some(link) = &self.0 {
            link.closing().close("it was stopped");
        }
    }
}

fn open(transport: &Transport, context: &Arc<Context>) -> Result<Link, String> {
    let context = Arc::clone(context);
    match transport {
        Transport::Stdio { command, args, env, cwd } => {
            let (child, pipes) = Child::spawn(command, args, env, cwd)
                .map_err(|error| format!("cannot start {command:?}: {error}"))?;
            Ok(Link::Stdio(Process::start(child, pipes, context)))
        }
        Transport::Http { url, headers, client, bearer } => {
            Session::new(url, headers, client.clone(), bearer.clone(), context).map(Link::Http)
        }
    }
}

async fn probe_server(link: &Link) -> Result<Greeting, Failure> {
    match discover(link).await {
        Ok(Some(greeting)) => Ok(greeting),
        Err(CallError::NotSent(cause) | CallError::Oversized(cause)) => Err(Failure::last(cause)),
        // A passing fault must not decide the era: probe again once the server is seen to answer.
        Err(CallError::Unknown(_) | CallError::Rejected { code: TOO_MANY_REQUESTS, .. }) => {
            initialize(link).await.map_err(Failure::last)?;
            Err(Failure::then(Era::Doubtful, "it did not answer the probe"))
        }
        Ok(None) | Err(CallError::Rejected { .. }) => Err(Failure::legacy()),
    }
}

async fn probe_process(link: &Link) -> Result<Greeting, Failure> {
    // The probe may have killed or wedged a legacy server, so any failure earns a fresh start.
    let start_afresh = |cause| Failure::then(Era::Legacy, cause);
    let mut probe = pin!(discover(link));
    match timeout(PROBE_PATIENCE, &mut probe).await {
        Ok(Ok(Some(greeting))) => return Ok(greeting),
        Ok(_) => return initialize(link).await.map_err(start_afresh),
        Err(_silence) => {}
    }
    let legacy = initialize(link).await;
    match (timeout(PROBE_LAG, probe).await, legacy) {
        // Greeted in both eras, it may now be in either.
        (Ok(Ok(Some(_))), Ok(_)) => Err(Failure::then(Era::Modern, "it speaks both eras")),
        (Ok(Ok(Some(_))), Err(_)) if link.closing().cause().is_some() => {
            Err(Failure::then(Era::Modern, "it is modern"))
        }
        (Ok(Ok(Some(greeting))), Err(_)) => Ok(greeting),
        (_, legacy) => legacy.map_err(start_afresh),
    }
}

/// `None` if the server answers but does not offer the modern revision.
pub async fn discover(link: &Link) -> Result<Option<Greeting>, CallError> {
    let result = greet(link, RpcMethod::Discover, Revision::MODERN).await?;
    let mut offered = result["supportedVersions"].as_array().into_iter().flatten();
    Ok(offered
        .any(|version| version == Revision::MODERN.as_str())
        .then(|| Greeting::read(Revision::MODERN, &result)))
}

pub async fn initialize(link: &Link) -> Result<Greeting, String> {
    let result = greet(link, RpcMethod::Initialize, Revision::NEWEST_LEGACY)
        .await
        .map_err(|error| error.to_string())?;
    match result["protocolVersion"].as_str().and_then(Revision::parse) {
        Some(revision) if !revision.is_modern() => Ok(Greeting::read(revision, &result)),
        _ => {
            Err("it answered initialize with a protocol version that Sayso does not speak"
                .to_owned())
        }
    }
}

async fn greet(link: &Link, method: RpcMethod<'_>, revision: Revision) -> Result<Value, CallError> {
    let timeout = match link {
        Link::Stdio(process) => process.context.start_timeout,
        Link::Http(session) => session.context.start_timeout,
    };
    link.request(Request { method, revision, timeout }).await
}

/// The name that a server gives itself in a result.
pub fn reported_name(result: &Value) -> Option<&str> {
    result["_meta"][META_SERVER_INFO]["name"].as_str().or(result["serverInfo"]["name"].as_str())
}

impl Greeting {
    fn read(revision: Revision, result: &Value) -> Self {
        let [tools, resources, prompts] =
            ["tools", "resources", "prompts"].map(|it| &result["capabilities"][it]);
        let instructions = result["instructions"].as_str().filter(|it| !it.trim().is_empty());
        Self {
            revision,
            server_name: reported_name(result).unwrap_or_default().to_owned(),
            has_tools: tools.is_object(),
            has_resources: resources.is_object(),
            has_prompts: prompts.is_object(),
            instructions: instructions.map(str::to_owned),
            announces_changes: [tools, resources, prompts]
                .iter()
                .any(|it| it["listChanged"] == true),
        }
    }
}

impl Failure {
    fn last(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), retry: None }
    }

    fn legacy() -> Self {
        Self::then(Era::Legacy, "it is not modern")
    }

    fn then(era: Era, cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), retry: Some(era) }
    }
}
