//! How a modern client waits out a hold without its model repeating the call: in rounds of
//! `input_required` that ask for no input, or by polling a task.

use serde_json::{Value, json};

use super::tasks::{self, Task};
use super::{CallRejection, adapt};
use crate::mcp::protocol::{Revision, RpcError};
use crate::model::ids::CallId;
use crate::model::time::Span;

/// The Rust SDK fails a call that takes more requests. The TypeScript and Python SDKs allow 11.
const MOST_ROUNDS: u8 = 10;

/// What a caller can be given in place of a result that has to wait for people.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deferral {
    Nothing,
    AnotherRound,
    Task,
}

#[derive(Clone, Debug)]
pub struct Patience {
    pub deferral: Deferral,
    /// The held call that an earlier round is said to have waited for. The caller could have
    /// written anything here, so it must be checked against the record.
    pub resumes: Option<CallId>,
    /// How long the client says that it can wait on one request.
    pub wait: Option<Span>,
}

#[derive(Debug)]
pub enum CallReply {
    Result(Value),
    AnotherRound(CallId),
    Task(Task),
}

/// One request of a call, counted from 1.
#[derive(Clone, Copy)]
pub struct Round {
    number: u8,
    revision: Revision,
}

impl Round {
    pub fn of(params: &Value, revision: Revision) -> Result<(Self, Patience), RpcError> {
        let (resumes, number) = match &params["requestState"] {
            state if state.is_null() || !revision.is_modern() => (None, 1),
            state => {
                let (call, number) = read_state(state).ok_or_else(foreign_state)?;
                (Some(call), number)
            }
        };
        let deferral = match number {
            _ if !revision.is_modern() => Deferral::Nothing,
            _ if tasks::are_declared(params) => Deferral::Task,
            ..MOST_ROUNDS => Deferral::AnotherRound,
            _ => Deferral::Nothing,
        };
        Ok((Self { number, revision }, Patience { deferral, resumes, wait: None }))
    }

    pub fn result(self, answer: CallReply) -> Value {
        match answer {
            CallReply::Result(mut result) => {
                adapt::result(&mut result, self.revision);
                result
            }
            CallReply::AnotherRound(call) => {
                let state = format!("{call}/{}", self.number.saturating_add(1));
                json!({"resultType": "input_required", "requestState": state})
            }
            CallReply::Task(task) => task.created(),
        }
    }
}

impl CallRejection {
    pub(super) fn error(self, tool: &str) -> RpcError {
        match self {
            Self::UnknownTool => RpcError::invalid_params(format!("Unknown tool: {tool}")),
            Self::ForeignState => foreign_state(),
        }
    }
}

fn read_state(state: &Value) -> Option<(CallId, u8)> {
    let (call, number) = state.as_str()?.split_once('/')?;
    Some((call.parse().ok()?, number.parse().ok().filter(|it| (2..=MOST_ROUNDS).contains(it))?))
}

fn foreign_state() -> RpcError {
    RpcError::invalid_params("\"requestState\" is not one that Sayso gave for this call")
}
