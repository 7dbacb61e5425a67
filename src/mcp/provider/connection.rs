//! One process or HTTP session of a provider. It never reconnects, so what was listed on it is
//! what is called on it.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::exchange::{Closing, Context, Request, RpcMethod};
use super::handshake::{Greeting, Outage};
use super::http::Session;
use super::stdio::Process;
use super::{CallError, ToolCall};
use crate::mcp::protocol::{Revision, code};
use crate::model::offering::Offering;

/// How long a process that missed a request has to show that it is alive.
const PULSE_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_REOPEN_DELAY: Duration = Duration::from_secs(1);
const LONGEST_REOPEN_DELAY: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) enum Link {
    Stdio(Arc<Process>),
    Http(Arc<Session>),
}

impl Link {
    pub async fn request(&self, request: Request<'_>) -> Result<Value, CallError> {
        match self {
            Self::Stdio(process) => Box::pin(process.request(request)).await,
            Self::Http(session) => session.request(request).await,
        }
    }

    pub async fn notify(&self, message: String, revision: Revision) {
        match self {
            Self::Stdio(process) => process.send(message),
            Self::Http(session) => session.notify(message, revision).await,
        }
    }

    pub fn closing(&self) -> &Closing {
        match self {
            Self::Stdio(process) => &process.closing,
            Self::Http(session) => &session.closing,
        }
    }

    /// Returns what a process last said on stderr.
    pub async fn end(&self, revision: Revision) -> Option<String> {
        match self {
            Self::Stdio(process) => process.end().await.map(str::to_owned),
            Self::Http(session) => {
                session.end(revision).await;
                None
            }
        }
    }
}

#[derive(Clone)]
pub struct Connection(pub(super) Arc<Established>);

pub(super) struct Established {
    pub link: Link,
    pub greeting: Greeting,
    pub context: Arc<Context>,
    /// What it offers besides tools, and how many changes had been announced when that was listed.
    pub others: Mutex<Option<(u64, Vec<Value>)>>,
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Connection({})", self.0.context.name)
    }
}

impl Connection {
    pub(super) fn new(link: Link, greeting: Greeting, context: Arc<Context>) -> Self {
        Self(Arc::new(Established { link, greeting, context, others: Mutex::default() }))
    }

    /// False once the process has ended or the session has expired. A fresh connection may then
    /// succeed where this one failed.
    pub fn is_open(&self) -> bool {
        self.0.link.closing().cause().is_none()
    }

    /// Whether the provider can tell the calls on this connection from those on another. An HTTP
    /// server that gives no session id cannot.
    pub fn has_session(&self) -> bool {
        !matches!(&self.0.link, Link::Http(session) if session.is_stateless())
    }

    /// Sends the call at most once and returns the whole result object.
    pub async fn call(&self, call: ToolCall<'_>) -> Result<Value, CallError> {
        if call.cancel.is_cancelled() {
            return Err(CallError::NotSent("the call was cancelled".to_owned()));
        }
        if Offering::of(call.definition) == Offering::Instructions {
            return Err(CallError::NotSent("instructions come with the handshake".to_owned()));
        }
        let (credentials, token) = (&self.0.context.mask.credentials, call.bearer.as_ref());
        let mut answer = self.ask(RpcMethod::Call(&call), call.timeout).await;
        match &mut answer {
            Ok(result) => credentials.mask_value(result, token),
            Err(CallError::Rejected { message, .. }) => credentials.mask_text(message, token),
            Err(_) => {}
        }
        let result = answer?;
        match result["resultType"].as_str() {
            None | Some("complete") if result.is_object() => Ok(result),
            // With nothing to ask, it wants the call again, and may already be at work on it.
            Some("input_required") if result["inputRequests"].as_object().is_none_or(|asked| asked.is_empty()) => {
                Err(CallError::Unknown("it deferred its answer to another round trip, and Sayso sends a call only once".to_owned()))
            }
            Some("input_required") => Err(CallError::Rejected {
                code: code::MISSING_CAPABILITY,
                message: "the tool asked for more input (elicitation, sampling or roots), which Sayso does not relay".to_owned(),
                http_status: None,
            }),
            _ => Err(CallError::Unknown("it answered with something other than a finished result".to_owned())),
        }
    }

    pub(super) async fn ask(
        &self,
        method: RpcMethod<'_>,
        timeout: Duration,
    ) -> Result<Value, CallError> {
        self.0.link.request(Request { method, revision: self.revision(), timeout }).await
    }

    pub(super) fn revision(&self) -> Revision {
        self.0.greeting.revision
    }

    pub(super) fn is_process(&self) -> bool {
        matches!(self.0.link, Link::Stdio(_))
    }

    /// Listens for changes and watches for a hang, until the connection is lost.
    pub(super) async fn attend(&self) {
        let duties = async {
            match &self.0.link {
                Link::Stdio(process) => tokio::join!(self.check_pulse(process), self.subscribe()).0,
                Link::Http(session) => self.follow_notices(session).await,
            }
        };
        tokio::select! {
            _ = self.0.link.closing().closed() => {}
            never = duties => match never {},
        }
    }

    pub(super) async fn end(&self) -> Outage {
        let last_words = self.0.link.end(self.revision()).await;
        Outage { cause: self.0.link.closing().cause().unwrap_or_default().to_owned(), last_words }
    }

    async fn subscribe(&self) {
        if self.revision().is_modern() && self.0.greeting.announces_changes {
            let _ = self.ask(RpcMethod::Listen, Duration::MAX).await;
        }
    }

    async fn check_pulse(&self, process: &Process) -> Infallible {
        let method =
            if self.revision().is_modern() { RpcMethod::Discover } else { RpcMethod::Ping };
        loop {
            process.unanswered.notified().await;
            // A server that does one thing at a time is not hung while a call is within its time.
            let patience = process.busy_for().saturating_add(PULSE_TIMEOUT);
            if let Err(CallError::Unknown(_) | CallError::NotSent(_)) =
                self.ask(method, patience).await
            {
                process.closing.close("its process stopped answering");
            }
        }
    }

    async fn follow_notices(&self, session: &Session) -> Infallible {
        if !self.0.greeting.announces_changes {
            return std::future::pending().await;
        }
        let (mut delay, mut interrupted) = (FIRST_REOPEN_DELAY, false);
        loop {
            let started = Instant::now();
            let opened = session.open_notices(self.revision()).await;
            // A notice may have been missed, or the session lost: either shows in a fresh list.
            if std::mem::replace(&mut interrupted, opened.is_some()) {
                self.0.context.announce_change();
            }
            if let Some(events) = opened {
                session.follow_notices(events, self.revision()).await;
            }
            if started.elapsed() > delay {
                delay = FIRST_REOPEN_DELAY;
            }
            sleep(delay).await;
            delay = (delay * 2).min(LONGEST_REOPEN_DELAY);
        }
    }
}
