//! One child process, spoken to in lines of JSON.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use regex::bytes::Regex;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::child::{Child, Pipes};
use super::exchange::{Closing, Context, Request};
use super::fence::{Fence, TOO_LATE};
use super::{CallError, exchange, stderr};
use crate::mcp::framing::{KEPT_END, Line, Lines, ReadError};
use crate::mcp::progress::ProgressSender;
use crate::mcp::protocol::{Message, method};
use crate::mcp::quota::ReplyRoom;

const CLOSED: &str = "its process closed its output";
const QUEUED_LINES: usize = 256;
/// How long to wait for the other signs of an exit once one has shown.
const SETTLE: Duration = Duration::from_millis(250);

pub struct Process {
    pub context: Arc<Context>,
    next_id: AtomicU64,
    lines: mpsc::Sender<Outgoing>,
    waiting: Mutex<HashMap<u64, Waiting>>,
    pub closing: Closing,
    /// Signalled when a request is given up on, which may mean that the process hangs.
    pub unanswered: Notify,
    last_words: OnceLock<String>,
    ended: CancellationToken,
}

struct Outgoing {
    request: Option<u64>,
    line: Vec<u8>,
}

struct Waiting {
    reply: oneshot::Sender<Result<Value, CallError>>,
    progress: Option<ProgressSender>,
    room: Option<ReplyRoom>,
    fence: Option<Fence>,
    /// When a tool call's time is up.
    deadline: Option<Instant>,
    timeout: Duration,
    /// Set before the first byte is written, so while it is false the child knows nothing.
    sent: bool,
}

/// Forgets a request however its caller leaves. One that is still queued is then never written.
struct Forget<'a>(&'a Process, u64);

impl Drop for Forget<'_> {
    fn drop(&mut self) {
        self.0.waiting().remove(&self.1);
    }
}

impl Process {
    pub fn start(child: Child, pipes: Pipes, context: Arc<Context>) -> Arc<Self> {
        let (lines, queue) = mpsc::channel(QUEUED_LINES);
        let process = Arc::new(Self {
            context,
            next_id: AtomicU64::new(1),
            lines,
            waiting: Mutex::default(),
            closing: Closing::default(),
            unanswered: Notify::new(),
            last_words: OnceLock::new(),
            ended: CancellationToken::new(),
        });
        tokio::spawn(Arc::clone(&process).drive(child, pipes, queue));
        process
    }

    pub async fn request(&self, request: Request<'_>) -> Result<Value, CallError> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let line = request.encode(id)?;
        let (reply, mut replied) = oneshot::channel();
        let deadline = request.call().and_then(|_| Instant::now().checked_add(request.timeout));
        let waiting = Waiting {
            reply,
            progress: request.progress().cloned(),
            room: request.call().and_then(|call| call.room.clone()),
            fence: request.call().and_then(|call| call.fence),
            deadline,
            timeout: request.timeout,
            sent: false,
        };
        self.waiting().insert(id, waiting);
        let _forget = Forget(self, id);
        // Checked after joining the table, which is emptied only once the cause is set.
        if let Some(cause) = self.closing.cause() {
            return Err(CallError::NotSent(cause.to_owned()));
        }
        let exchange = async {
            let _ = self.lines.send(Outgoing { request: Some(id), line }).await;
            (&mut replied).await
        };
        let outcome = tokio::select! {
            biased;
            outcome = exchange => outcome,
            reason = request.abandoned() => {
                self.abandon(id, reason);
                replied.await
            }
        };
        outcome.unwrap_or_else(|_| Err(CallError::Unknown("its reply was lost".to_owned())))
    }

    /// Queues a message that has no reply. A child that has stopped reading misses it.
    pub fn send(&self, message: String) {
        let _ = self.lines.try_send(Outgoing { request: None, line: message.into_bytes() });
    }

    /// How long the tool calls under way may still take.
    pub fn busy_for(&self) -> Duration {
        let last = self.waiting().values().filter_map(|waiting| waiting.deadline).max();
        last.map_or(Duration::ZERO, |last| last.saturating_duration_since(Instant::now()))
    }

    /// Ends the process and returns what its stderr said last.
    pub async fn end(&self) -> Option<&str> {
        self.closing.close("it was stopped");
        self.ended.cancelled().await;
        self.last_words.get().map(String::as_str)
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<u64, Waiting>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn abandon(&self, id: u64, reason: String) {
        let Some(waiting) = self.waiting().remove(&id) else {
            return;
        };
        if waiting.sent {
            self.send(exchange::cancellation(id, &reason));
        }
        self.unanswered.notify_one();
        waiting.fail(reason);
    }

    /// A reply of `bytes` that finds no room is dropped: waiting would hold up the whole pipe.
    fn settle(&self, id: Option<u64>, bytes: usize, outcome: Result<Value, CallError>) {
        if let Some(waiting) = id.and_then(|id| self.waiting().remove(&id)) {
            let room = waiting.room.map_or(Ok(()), |room| room.take(bytes));
            let room = room.map_err(|excess| CallError::Oversized(excess.to_string()));
            let _ = waiting.reply.send(room.and(outcome));
        }
    }

    async fn drive(
        self: Arc<Self>,
        mut child: Child,
        pipes: Pipes,
        queue: mpsc::Receiver<Outgoing>,
    ) {
        let _ended = self.ended.clone().drop_guard();
        let mut stderr = tokio::spawn(stderr::drain(pipes.stderr, Arc::clone(&self.context)));
        let exited = |status| format!("its process ended ({status})");
        {
            let mut reading = pin!(self.read(pipes.stdout));
            let cause = tokio::select! {
                read = &mut reading => match read {
                    Ok(()) => child_status(&mut child).await.map_or_else(|| CLOSED.to_owned(), exited),
                    // If it now dies of its broken pipe, that is not the cause.
                    Err(fault) => fault.to_string(),
                },
                cause = self.write(pipes.stdin, queue) => {
                    let _ = timeout(SETTLE, reading).await;
                    child_status(&mut child).await.map_or(cause, exited)
                }
                Ok(status) = child.wait() => {
                    // Its last replies may still be in the pipe.
                    self.closing.close(exited(status));
                    let _ = timeout(SETTLE, reading).await;
                    exited(status)
                }
                cause = self.closing.closed() => cause.to_owned(),
            };
            self.closing.close(cause.as_str());
            let unanswered = std::mem::take(&mut *self.waiting());
            unanswered.into_values().for_each(|waiting| waiting.fail(cause.clone()));
        }
        child.end().await;
        if let Ok(Ok(Some(line))) = timeout(SETTLE, &mut stderr).await {
            let _ = self.last_words.set(line);
        }
        stderr.abort();
    }

    async fn write(&self, mut stdin: ChildStdin, mut queue: mpsc::Receiver<Outgoing>) -> String {
        while let Some(Outgoing { request, mut line }) = queue.recv().await {
            if request.is_some_and(|id| !self.may_write(id)) {
                continue;
            }
            line.push(b'\n');
            if stdin.write_all(&line).await.is_err() {
                break;
            }
        }
        "its process closed its input".to_owned()
    }

    /// Marks a request as sent, unless its caller has left or its fence has passed.
    fn may_write(&self, id: u64) -> bool {
        let mut all = self.waiting();
        let Some(waiting) = all.get_mut(&id) else { return false };
        waiting.sent = !waiting.fence.is_some_and(Fence::has_passed);
        if waiting.sent {
            return true;
        }
        all.remove(&id).into_iter().for_each(|late| late.fail(TOO_LATE.to_owned()));
        false
    }

    async fn read(&self, stdout: ChildStdout) -> Result<(), CallError> {
        let limit = self.context.limits.result_bytes;
        let mut lines = Lines::new(stdout, limit);
        loop {
            match lines.next().await {
                Ok(Some(Line::Whole(line))) if line.starts_with(b"{") || line.starts_with(b"[") => {
                    match self.context.messages(line) {
                        Ok(messages) => messages.for_each(|it| self.receive(it, line.len())),
                        Err(error) => self.settle(id_at_either_end(line), 0, Err(error)),
                    }
                }
                Ok(Some(Line::Whole(_noise))) => tokio::task::consume_budget().await,
                Ok(Some(Line::Cut(ends))) => {
                    let error = self.context.unreadable(&ReadError::TooLarge(limit));
                    self.settle(id_at_either_end(ends), 0, Err(error));
                }
                Ok(None) => return Ok(()),
                Err(error) => return Err(self.context.unreadable(&error)),
            }
        }
    }

    fn receive(&self, message: Message, bytes: usize) {
        match message {
            Message::Response { id, outcome } => {
                let outcome = outcome.map_err(|error| self.context.rejected(&error, None));
                self.settle(id.as_u64(), bytes, outcome);
            }
            Message::Request { id, method, .. } => self.send(self.context.answer(&id, &method)),
            Message::Notification { method, params } => match method.as_str() {
                method::TOOLS_CHANGED | method::RESOURCES_CHANGED | method::PROMPTS_CHANGED => {
                    self.context.announce_change()
                }
                method::PROGRESS => {
                    let token = params["progressToken"].as_u64();
                    if let Some(sender) =
                        token.and_then(|id| self.waiting().get_mut(&id)?.prolong())
                    {
                        self.context.relay_progress(&sender, &params, None);
                    }
                }
                _ => {}
            },
        }
    }
}

impl Waiting {
    /// Starts its time anew, if it asked for progress, and gives where the report goes.
    fn prolong(&mut self) -> Option<ProgressSender> {
        let sender = self.progress.clone()?;
        self.deadline = Instant::now().checked_add(self.timeout);
        Some(sender)
    }

    fn fail(self, cause: String) {
        let error = if self.sent { CallError::Unknown(cause) } else { CallError::NotSent(cause) };
        let _ = self.reply.send(Err(error));
    }
}

async fn child_status(child: &mut Child) -> Option<std::process::ExitStatus> {
    timeout(SETTLE, child.wait()).await.ok()?.ok()
}

/// Finds whose reply an unreadable line is, so that this call fails at once and no other does.
/// Servers write the id first or last.
fn id_at_either_end(line: &[u8]) -> Option<u64> {
    static ID: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let (version, id) = (r#"\s*"jsonrpc"\s*:\s*"2\.0"\s*"#, r#"\s*"id"\s*:\s*(\d+)\s*"#);
        let first = format!(r#"^\{{(?:{version},{id}|{id},{version}),\s*"(?:result|error)""#);
        let last =
            format!(r"(?s:^\{{{version},.*,{id}|^\{{.*,(?:{version},{id}|{id},{version}))\}}$");
        Regex::new(&format!("(?-u){first}|{last}")).ok()
    });
    let (head, rest) = line.split_at(line.len().min(KEPT_END));
    let ends = [head, &rest[rest.len().saturating_sub(KEPT_END)..]].concat();
    let digits = ID.as_ref()?.captures(&ends)?.iter().skip(1).flatten().next()?;
    std::str::from_utf8(digits.as_bytes()).ok()?.parse().ok()
}
