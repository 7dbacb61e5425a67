//! The protocol's vocabulary: revisions, error codes and the shapes of JSON-RPC messages.

use serde::Serialize;
use serde_json::{Value, json};

use crate::model::numerals;
use crate::model::offering::Offering;

pub const META_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const META_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub const META_SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
pub const META_SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

pub mod method {
    pub const INITIALIZE: &str = "initialize";
    pub const DISCOVER: &str = "server/discover";
    pub const PING: &str = "ping";
    pub const LIST_TOOLS: &str = "tools/list";
    pub const CALL_TOOL: &str = "tools/call";
    pub const LIST_RESOURCES: &str = "resources/list";
    pub const LIST_TEMPLATES: &str = "resources/templates/list";
    pub const READ_RESOURCE: &str = "resources/read";
    pub const LIST_PROMPTS: &str = "prompts/list";
    pub const GET_PROMPT: &str = "prompts/get";
    pub const LISTEN: &str = "subscriptions/listen";
    pub const GET_TASK: &str = "tasks/get";
    pub const UPDATE_TASK: &str = "tasks/update";
    pub const CANCEL_TASK: &str = "tasks/cancel";
    pub const INITIALIZED: &str = "notifications/initialized";
    pub const CANCELLED: &str = "notifications/cancelled";
    pub const PROGRESS: &str = "notifications/progress";
    pub const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
    pub const RESOURCES_CHANGED: &str = "notifications/resources/list_changed";
    pub const PROMPTS_CHANGED: &str = "notifications/prompts/list_changed";
    pub const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
}

pub mod code {
    pub const PARSE_ERROR: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL_ERROR: i64 = -32603;
    /// Sayso's own: a resource or a prompt was held or denied, or its provider failed.
    pub const NOT_SERVED: i64 = -32000;
    /// Before 2026-07-28, which has `INVALID_PARAMS` for it.
    pub const RESOURCE_NOT_FOUND: i64 = -32002;
    pub const HEADER_MISMATCH: i64 = -32020;
    pub const MISSING_CAPABILITY: i64 = -32021;
    pub const UNSUPPORTED_VERSION: i64 = -32022;
}

/// The method that lists these, and the key of the list in its result.
pub fn listing_of(offering: Offering) -> (&'static str, &'static str) {
    match offering {
        Offering::Tool | Offering::Instructions => (method::LIST_TOOLS, "tools"),
        Offering::Resource => (method::LIST_RESOURCES, "resources"),
        Offering::Template => (method::LIST_TEMPLATES, "resourceTemplates"),
        Offering::Prompt => (method::LIST_PROMPTS, "prompts"),
    }
}

/// A revision of the protocol, oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Revision {
    Nov2024,
    Mar2025,
    Jun2025,
    Nov2025,
    Jul2026,
}

impl Revision {
    pub const MODERN: Self = Self::Jul2026;
    pub const NEWEST_LEGACY: Self = Self::Nov2025;
    pub const NEWEST_FIRST: [Self; 5] =
        [Self::Jul2026, Self::Nov2025, Self::Jun2025, Self::Mar2025, Self::Nov2024];

    pub fn parse(text: &str) -> Option<Self> {
        Self::NEWEST_FIRST.into_iter().find(|revision| revision.as_str() == text)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Nov2024 => "2024-11-05",
            Self::Mar2025 => "2025-03-26",
            Self::Jun2025 => "2025-06-18",
            Self::Nov2025 => "2025-11-25",
            Self::Jul2026 => "2026-07-28",
        }
    }

    /// Modern revisions have no handshake: every request says what it speaks.
    pub fn is_modern(self) -> bool {
        self >= Self::MODERN
    }
}

/// How Sayso names itself, as a client and as a server.
#[derive(Clone, Copy, Serialize)]
pub struct Implementation {
    name: &'static str,
    version: &'static str,
}

pub const SAYSO: Implementation =
    Implementation { name: "sayso", version: env!("CARGO_PKG_VERSION") };

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RpcError {
    pub code: i64,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Box<Value>>,
}

impl RpcError {
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(code::INVALID_REQUEST, message)
    }

    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(code::INVALID_PARAMS, message)
    }

    /// The response that gives this error to request `id`.
    pub fn answer(&self, id: &Value) -> String {
        json!({"jsonrpc": "2.0", "id": id, "error": self}).to_string()
    }
}

/// One JSON-RPC message. Absent `params` are null.
#[derive(Debug, PartialEq)]
pub enum Message {
    Request { id: Value, method: String, params: Value },
    Notification { method: String, params: Value },
    Response { id: Value, outcome: Result<Value, RpcError> },
}

/// A value that is no JSON-RPC message, with its id if it has a usable one.
#[derive(Debug, PartialEq)]
pub struct Malformed {
    pub id: Value,
    pub cause: &'static str,
}

impl Malformed {
    pub fn answer(&self) -> String {
        RpcError::invalid_request(self.cause).answer(&self.id)
    }
}

impl Message {
    pub fn from_value(value: Value) -> Result<Self, Malformed> {
        let malformed =
            |id: Option<Value>, cause| Err(Malformed { id: id.unwrap_or_default(), cause });
        let Value::Object(mut fields) = value else {
            return malformed(None, "a JSON-RPC message must be an object");
        };
        let mut take = |key: &str| fields.get_mut(key).map(Value::take);
        let given_id = take("id");
        let has_id = given_id.is_some();
        let id = given_id.filter(is_id);
        if take("jsonrpc").is_none_or(|version| version != "2.0") {
            return malformed(id, "\"jsonrpc\" must be \"2.0\"");
        }
        let method = match take("method") {
            Some(Value::String(method)) => method,
            Some(_) => return malformed(id, "\"method\" must be a string"),
            None => {
                let outcome = match (take("error").filter(|error| !error.is_null()), take("result"))
                {
                    (Some(error), _) => Err(RpcError::new(
                        error["code"].as_i64().unwrap_or(code::INTERNAL_ERROR),
                        error["message"].as_str().unwrap_or("no message"),
                    )),
                    (None, Some(result)) => Ok(result),
                    (None, None) => return malformed(id, "\"method\" is missing"),
                };
                return Ok(Self::Response { id: id.unwrap_or_default(), outcome });
            }
        };
        let params = take("params").unwrap_or_default();
        if !params.is_object() && !params.is_null() {
            return malformed(id, "\"params\" must be an object");
        }
        match id {
            Some(id) => Ok(Self::Request { id, method, params }),
            None if has_id => malformed(None, "\"id\" must be a string or an integer"),
            None => Ok(Self::Notification { method, params }),
        }
    }
}

/// Request ids and progress tokens are strings or integers.
pub fn is_id(value: &Value) -> bool {
    value.is_string() || value.is_i64() || value.is_u64()
}

/// The members of a batch, or the lone message.
pub fn unbatch(value: Value) -> Vec<Value> {
    match value {
        Value::Array(messages) => messages,
        message => vec![message],
    }
}

/// The response that gives `result` to request `id`, written without copying the result.
pub fn answer(id: &Value, result: &impl Serialize) -> String {
    #[derive(Serialize)]
    struct Response<'a, T> {
        jsonrpc: &'static str,
        id: &'a Value,
        result: &'a T,
    }
    let text = serde_json::to_string(&Response { jsonrpc: "2.0", id, result })
        .unwrap_or_else(|error| RpcError::new(code::INTERNAL_ERROR, error.to_string()).answer(id));
    match numerals::restore(&text) {
        std::borrow::Cow::Owned(restored) => restored,
        std::borrow::Cow::Borrowed(_) => text,
    }
}

pub fn notification(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string()
}

/// The list-changed notice; a modern one names the `subscriptions/listen` request it belongs to.
pub fn list_changed(notice: &str, subscription: Option<&Value>) -> String {
    let params = match subscription {
        Some(id) => json!({"_meta": {META_SUBSCRIPTION: id}}),
        None => json!({}),
    };
    notification(notice, params)
}

/// The first text block of a tool's result; empty if it has none.
pub fn first_text(result: &Value) -> &str {
    let mut blocks = result["content"].as_array().into_iter().flatten();
    blocks.find(|block| block["type"] == "text").and_then(|it| it["text"].as_str()).unwrap_or("")
}

/// A tool's result that reports an error in these words.
pub fn error_result(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}], "isError": true})
}
