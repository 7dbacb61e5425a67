//! Resources, prompts and instructions. Reading one is a call like any other.

use std::sync::Arc;

use serde_json::{Value, json};

use super::methods::{Exchange, Fresh};
use super::{CallRejection, CallReply, Gateway};
use crate::mcp::protocol::{self, Revision, RpcError, code, first_text};
use crate::model::offering::{Offering, PROMPT_PREFIX};

/// What a request is for, as far as its answer has to know.
pub enum Asked {
    Tool(String),
    Resource(String),
    Prompt(String),
}

pub fn only(all: &[Arc<Value>], offering: Offering) -> impl Iterator<Item = &Arc<Value>> {
    all.iter().filter(move |it| Offering::of(it) == offering)
}

impl<G: Gateway> Exchange<'_, G> {
    /// Rewrites the parameters of `resources/read` as those of a call.
    pub async fn as_reading(&self, params: &mut Value) -> Result<Asked, RpcError> {
        let uri = params["uri"].as_str().filter(|it| it.len() <= LONGEST_URI).map(str::to_owned);
        let uri = uri.ok_or_else(|| {
            RpcError::invalid_params(format!(
                "\"uri\" must be a string of at most {LONGEST_URI} bytes"
            ))
        })?;
        params["name"] = self.endpoint.gateway.resource_at(&self.caller, &uri).await.into();
        params["arguments"] = json!({"uri": uri});
        Ok(Asked::Resource(uri))
    }

    /// Adds the admitted instructions of the caller's providers.
    pub async fn with_instructions(&self, mut greeting: Value) -> Value {
        let all = self.endpoint.gateway.list_tools(&self.caller).await.unwrap_or_default();
        let texts: Vec<_> = only(&all, Offering::Instructions)
            .filter_map(|it| it["description"].as_str())
            .collect();
        if !texts.is_empty() {
            greeting["instructions"] = texts.join("\n\n").into();
        }
        greeting
    }
}

/// With its prefix, it has to fit as the name of a call.
const LONGEST_URI: usize = 1000;

impl Asked {
    /// Rewrites the parameters of `prompts/get` as those of a call.
    pub fn prompt(params: &mut Value) -> Result<Self, RpcError> {
        let name = params["name"].as_str().map(str::to_owned);
        let name = name.ok_or_else(|| RpcError::invalid_params("\"name\" must be a string"))?;
        params["name"] = format!("{PROMPT_PREFIX}{name}").into();
        Ok(Self::Prompt(name))
    }

    pub fn is_tool(&self) -> bool {
        matches!(self, Self::Tool(_))
    }

    pub fn rejection(&self, rejection: CallRejection, revision: Revision) -> RpcError {
        match (self, rejection) {
            (Self::Resource(uri), CallRejection::UnknownTool) => RpcError {
                code: if revision.is_modern() {
                    code::INVALID_PARAMS
                } else {
                    code::RESOURCE_NOT_FOUND
                },
                message: "Resource not found".into(),
                data: Some(Box::new(json!({"uri": uri}))),
            },
            (Self::Prompt(name), CallRejection::UnknownTool) => {
                RpcError::invalid_params(format!("Unknown prompt: {name}"))
            }
            (Self::Tool(name) | Self::Resource(name) | Self::Prompt(name), _) => {
                rejection.error(name)
            }
        }
    }

    /// Only a tool's result can say that it failed, so anything else gets an error.
    pub fn answer(&self, id: &Value, reply: CallReply, revision: Revision) -> String {
        let CallReply::Result(Value::Object(mut fields)) = reply else {
            return RpcError::new(code::INTERNAL_ERROR, "the request has no result").answer(id);
        };
        if fields.get("isError").is_some_and(|it| *it == true) {
            let result = Value::Object(fields);
            let is_invalid = result["_meta"]["sayso/decision"]["reason"] == "invalid-arguments";
            let code = if is_invalid { code::INVALID_PARAMS } else { code::NOT_SERVED };
            let data = Some(Box::new(result["_meta"].clone()));
            return RpcError { code, message: first_text(&result).into(), data }.answer(id);
        }
        // The provider's word on caching would outlast a stop or a revocation.
        fields.retain(|key, _| {
            !["content", "resultType", "ttlMs", "cacheScope"].contains(&key.as_str())
        });
        if !revision.is_modern() {
            return protocol::answer(id, &fields);
        }
        let meta = fields.shift_remove("_meta").unwrap_or_default();
        protocol::answer(id, &Fresh { meta, ..Fresh::new(fields) })
    }
}
