//! An agent's MCP client, built with the official SDK.

use anyhow::Context;
use rmcp::model::{CallToolRequestParams, CallToolResult, ClientConfig};
use rmcp::service::RunningService;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceError, ServiceExt};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::model::effect::EffectState;
use crate::model::ids::CallId;
use crate::model::reason::Reason;
use crate::model::secret::Secret;
use crate::net::http_client;

pub struct Agent(RunningService<RoleClient, ClientConfig>);

/// What came of a tool call.
#[derive(Clone, Debug)]
pub struct Reply {
    /// A tool's error or the protocol's.
    pub is_error: bool,
    pub text: String,
    /// Absent from a protocol error, and where no broker stands in between.
    pub decision: Option<DecisionMeta>,
}

/// A result's `_meta["sayso/decision"]`, as any client can read it.
#[derive(Clone, Debug, Deserialize)]
pub struct DecisionMeta {
    pub status: Status,
    pub call: Option<CallId>,
    pub reason: Option<Reason>,
    pub effect: Option<EffectState>,
    /// The arguments that a person approved in place of the call's own.
    pub offer: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Allowed,
    Held,
    Denied,
    Replayed,
    Unknown,
}

impl Agent {
    pub async fn connect(endpoint: &str, token: Option<&Secret>) -> anyhow::Result<Self> {
        let mut config = StreamableHttpClientTransportConfig::with_uri(endpoint)
            // Otherwise the SDK resends a call after a 404.
            .reinit_on_expired_session(false);
        if let Some(token) = token {
            config = config.auth_header(token.expose());
        }
        let http = http_client(&Url::parse(endpoint)?)?;
        let transport = StreamableHttpClientTransport::with_client(http, config);
        let service = ClientConfig::default().serve(transport).await;
        Ok(Self(service.with_context(|| format!("the agent cannot connect to {endpoint}"))?))
    }

    /// The descriptions of the tools that it is shown, each after its name.
    pub async fn tools(&self) -> anyhow::Result<Vec<(String, String)>> {
        let tools = self.0.list_all_tools().await?.into_iter();
        Ok(tools.map(|it| (it.name.into(), it.description.unwrap_or_default().into())).collect())
    }

    /// Fails only if no answer came.
    pub async fn call(&self, tool: &str, arguments: &Value) -> anyhow::Result<Reply> {
        let mut request = CallToolRequestParams::new(tool.to_owned());
        request.arguments = arguments.as_object().cloned();
        match self.0.call_tool(request).await {
            Ok(result) => Ok(Reply::read(&result)),
            Err(ServiceError::McpError(error)) => {
                Ok(Reply { is_error: true, text: error.message.into(), decision: None })
            }
            Err(error) => Err(error.into()),
        }
    }
}

impl Reply {
    pub fn status(&self) -> Option<Status> {
        self.decision.as_ref().map(|decision| decision.status)
    }

    fn read(result: &CallToolResult) -> Self {
        let texts = result.content.iter().filter_map(|block| block.as_text());
        let decision = result.meta.as_ref().and_then(|meta| meta.get("sayso/decision"));
        Self {
            is_error: result.is_error == Some(true),
            text: texts.map(|block| block.text.as_str()).collect(),
            decision: decision.and_then(|value| DecisionMeta::deserialize(value).ok()),
        }
    }
}
