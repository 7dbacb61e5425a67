//! The tasks extension: a held call that its agent polls for.

use std::sync::Arc;

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::methods::Exchange;
use super::reply::Reply;
use super::{Gateway, adapt};
use crate::mcp::protocol;
use crate::mcp::protocol::{META_CAPABILITIES, Revision, RpcError, TASKS_EXTENSION, code, method};
use crate::model::ids::CallId;
use crate::model::time::{Span, Timestamp};

const POLL_INTERVAL: Span = Span::seconds(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TaskRequest {
    /// The caller is there to hear, so an approved call may run.
    Poll {
        traceparent: Option<String>,
    },
    /// No task asks for input, so this changes nothing.
    Update,
    Cancel,
}

#[derive(Debug)]
pub struct Task {
    pub id: CallId,
    pub status: TaskStatus,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub expires_at: Timestamp,
}

#[derive(Debug)]
pub enum TaskStatus {
    /// With what it is waiting for.
    Working(String),
    /// With the tool's result, which may be a denial.
    Completed(Value),
    Cancelled,
}

impl Task {
    /// The result of the call that became this task.
    pub(super) fn created(self) -> Value {
        self.describe("task")
    }

    fn describe(self, result_type: &str) -> Value {
        let mut task = json!({
            "resultType": result_type,
            "taskId": self.id,
            "createdAt": self.created_at,
            "lastUpdatedAt": self.updated_at,
            "ttlMs": self.expires_at.since(self.created_at).millis(),
            "pollIntervalMs": POLL_INTERVAL.millis(),
        });
        let status = match self.status {
            TaskStatus::Working(doing) => {
                task["statusMessage"] = doing.into();
                "working"
            }
            TaskStatus::Completed(mut result) => {
                adapt::result(&mut result, Revision::MODERN);
                task["result"] = result;
                "completed"
            }
            TaskStatus::Cancelled => "cancelled",
        };
        task["status"] = status.into();
        task
    }
}

pub fn are_declared(params: &Value) -> bool {
    params["_meta"][META_CAPABILITIES]["extensions"][TASKS_EXTENSION].is_object()
}

pub fn require(params: &Value) -> Result<(), RpcError> {
    if are_declared(params) {
        return Ok(());
    }
    let required = json!({"requiredCapabilities": {"extensions": {TASKS_EXTENSION: {}}}});
    Err(RpcError {
        code: code::MISSING_CAPABILITY,
        message: format!("The request must declare the extension {TASKS_EXTENSION}"),
        data: Some(Box::new(required)),
    })
}

impl<G: Gateway> Exchange<'_, G> {
    pub async fn task(&self, id: &Value, asked: &str, params: &Value) -> Result<Reply, RpcError> {
        require(params)?;
        let unknown = || RpcError::invalid_params("\"taskId\" names no task of this delegation");
        let task = params["taskId"].as_str().and_then(|it| it.parse().ok()).ok_or_else(unknown)?;
        let ask = match asked {
            method::GET_TASK => TaskRequest::Poll { traceparent: self.traceparent(params) },
            method::CANCEL_TASK => TaskRequest::Cancel,
            _ => TaskRequest::Update,
        };
        let gateway = Arc::clone(&self.endpoint.gateway);
        let task = match gateway.task(self.caller.clone(), task, ask).await {
            Ok(task) => task.ok_or_else(unknown)?,
            Err(refusal) => return Ok(Reply::refusal(id, refusal)),
        };
        let result = match asked {
            method::GET_TASK => task.describe("complete"),
            _ => json!({"resultType": "complete"}),
        };
        Ok(Reply::Now(StatusCode::OK, protocol::answer(id, &result)))
    }
}
