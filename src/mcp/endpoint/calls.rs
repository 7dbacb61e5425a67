//! A tool call: its task, its progress, and the ways in which its caller can leave.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::methods::Exchange;
use super::offerings::Asked;
use super::reply::{Frame, Reply};
use super::waits::Round;
use super::{AgentCall, Deferral, Gateway, dialect};
use crate::mcp::progress::{Progress, ProgressSender};
use crate::mcp::protocol::{Revision, RpcError, code, method};
use crate::mcp::quota::ReplyRoom;
use crate::mcp::{headers, protocol};
use crate::model::time::Span;

const IDEMPOTENCY_KEY: &str = "sayso/idempotency-key";
const LONGEST_NAME: usize = 1024;

impl<G: Gateway> Exchange<'_, G> {
    pub async fn call_tool(
        &self,
        id: &Value,
        mut params: Value,
        revision: Revision,
        asked: Option<Asked>,
    ) -> Result<Reply, RpcError> {
        let mut call = self.read_call(&mut params)?;
        let asked = asked.unwrap_or_else(|| Asked::Tool(call.name.clone()));
        let (round, mut patience) = Round::of(&params, revision)?;
        let seconds =
            headers::text(self.sent, headers::WAIT).and_then(|it| it.trim().parse::<u16>().ok());
        patience.wait = seconds.map(|it| Span::seconds(it.into()));
        if !asked.is_tool() {
            patience.deferral = Deferral::Nothing;
        }
        let gateway = Arc::clone(&self.endpoint.gateway);
        if revision.is_modern()
            && let Some(definition) = gateway.definition(&self.caller, &call.name).await
        {
            headers::check_arguments(self.sent, &definition, &call.arguments)
                .map_err(dialect::mismatch)?;
        }
        let progress = Some(&params["_meta"]["progressToken"])
            .filter(|token| protocol::is_id(token))
            .map(|token| {
                let (sender, reports) = ProgressSender::channel();
                call.progress = Some(sender);
                (token.clone(), reports)
            });
        let cancelled = call.cancelled.clone();
        let (on_disconnect, listing) = if revision.is_modern() {
            (call.cancelled.clone(), None)
        } else {
            (
                call.gone.clone(),
                Some(self.endpoint.cancellable.list(self.key(id), cancelled.clone())),
            )
        };
        let (caller, answer_id) = (self.caller.clone(), id.clone());
        let share = Arc::clone(&self.share);
        let task = tokio::spawn(async move {
            let _kept = (listing, call.room.clone());
            let answer = match gateway.call_tool(caller, call, patience).await {
                Ok(answer) if asked.is_tool() => {
                    protocol::answer(&answer_id, &round.result(answer))
                }
                Ok(answer) => asked.answer(&answer_id, answer, revision),
                Err(rejection) => asked.rejection(rejection, revision).answer(&answer_id),
            };
            share.charge_reply(answer.len());
            answer
        });
        let running = Running {
            id: id.clone(),
            task,
            progress,
            cancelled,
            on_disconnect: on_disconnect.drop_guard(),
        };
        Ok(Reply::Later(
            stream::unfold(Some(running), |running| async { running?.next().await }).boxed(),
        ))
    }

    pub fn cancel(&self, request: &Value) {
        self.endpoint.cancellable.cancel(&self.key(request));
    }

    pub fn traceparent(&self, params: &Value) -> Option<String> {
        let in_header = headers::text(self.sent, headers::TRACEPARENT);
        let given = [params["_meta"]["traceparent"].as_str(), in_header];
        given.into_iter().flatten().find(|text| is_traceparent(text)).map(str::to_owned)
    }

    fn key(&self, request: &Value) -> Key {
        Key {
            caller: G::caller_id(&self.caller).to_owned(),
            session: headers::text(self.sent, headers::SESSION).map(str::to_owned),
            request: request.to_string(),
        }
    }

    fn read_call(&self, params: &mut Value) -> Result<AgentCall, RpcError> {
        if let Some(inexact) = self.inexact {
            return Err(RpcError::invalid_params(format!(
                "the call cannot be forwarded exactly: {inexact}"
            )));
        }
        let name = match params.get_mut("name").map(Value::take) {
            Some(Value::String(name)) if name.len() <= LONGEST_NAME => name,
            _ => {
                return Err(RpcError::invalid_params(format!(
                    "\"name\" must be a string of at most {LONGEST_NAME} bytes"
                )));
            }
        };
        let arguments = match params.get_mut("arguments").map(Value::take) {
            None | Some(Value::Null) => json!({}),
            Some(arguments @ Value::Object(_)) => arguments,
            Some(_) => return Err(RpcError::invalid_params("\"arguments\" must be an object")),
        };
        let meta = &params["_meta"];
        let idempotency_key = match &meta[IDEMPOTENCY_KEY] {
            Value::Null => None,
            Value::String(key) if !key.is_empty() => Some(key.clone()),
            // Ignoring it would drop the protection that the caller asked for.
            _ => {
                return Err(RpcError::invalid_params(format!(
                    "_meta[\"{IDEMPOTENCY_KEY}\"] must be a string that is not empty"
                )));
            }
        };
        let traceparent = self.traceparent(params);
        let cancelled = CancellationToken::new();
        Ok(AgentCall {
            name,
            arguments,
            idempotency_key,
            traceparent,
            progress: None,
            room: Some(ReplyRoom::new(Arc::clone(&self.share))),
            gone: cancelled.child_token(),
            cancelled,
        })
    }
}

fn is_traceparent(text: &str) -> bool {
    text.split('-').map(str::len).eq([2, 32, 16, 2])
        && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f' | b'-'))
        && !text.starts_with("ff")
        && text.split('-').skip(1).take(2).all(|id| id.bytes().any(|digit| digit != b'0'))
}

/// The connection's side of a call. Dropping it is how a disconnect shows; the task runs on.
struct Running {
    id: Value,
    task: JoinHandle<String>,
    progress: Option<(Value, mpsc::Receiver<Progress>)>,
    cancelled: CancellationToken,
    on_disconnect: DropGuard,
}

impl Running {
    async fn next(mut self) -> Option<(Frame, Option<Self>)> {
        let progress = async {
            let (token, reports) = self.progress.as_mut()?;
            let mut params = json!(reports.recv().await?);
            params["progressToken"] = token.clone();
            Some(protocol::notification(method::PROGRESS, params))
        };
        let frame = tokio::select! {
            biased;
            () = self.cancelled.cancelled() => return None,
            Some(notice) = progress => Frame::Notice(notice),
            answer = &mut self.task => Frame::CallReply(answer.unwrap_or_else(|_| {
                RpcError::new(code::INTERNAL_ERROR, "Sayso failed while handling the call; it may have run").answer(&self.id)
            })),
        };
        if matches!(frame, Frame::Notice(_)) {
            return Some((frame, Some(self)));
        }
        self.on_disconnect.disarm();
        Some((frame, None))
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    caller: String,
    session: Option<String>,
    request: String,
}

/// The legacy calls under way on this replica, which a notification can cancel.
#[derive(Default)]
pub struct Cancellable(Mutex<HashMap<Key, Vec<CancellationToken>>>);

/// Keeps a call cancellable until it is dropped.
struct Registration {
    calls: Arc<Cancellable>,
    key: Key,
    token: CancellationToken,
}

impl Cancellable {
    fn calls(&self) -> MutexGuard<'_, HashMap<Key, Vec<CancellationToken>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn list(self: &Arc<Self>, key: Key, token: CancellationToken) -> Registration {
        self.calls().entry(key.clone()).or_default().push(token.clone());
        Registration { calls: Arc::clone(self), key, token }
    }

    /// An id that names two calls cancels neither.
    fn cancel(&self, key: &Key) {
        if let Some([only]) = self.calls().get(key).map(Vec::as_slice) {
            only.cancel();
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut calls = self.calls.calls();
        if let Some(tokens) = calls.get_mut(&self.key) {
            tokens.retain(|token| *token != self.token);
            if tokens.is_empty() {
                calls.remove(&self.key);
            }
        }
    }
}
