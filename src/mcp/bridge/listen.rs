//! Keeps the agent's subscription to list-changed notices alive across server restarts.

use std::sync::Arc;
use std::time::Duration;

use reqwest::Response;
use serde_json::Value;
use tokio::time::sleep;

use super::LARGEST_MESSAGE;
use super::relay::{self, Outgoing, Relay};
use crate::mcp::framing::Events;
use crate::mcp::headers;
use crate::mcp::protocol::{self, RpcError, method};

const REOPEN_DELAY: Duration = Duration::from_secs(1);

pub async fn legacy(relay: Arc<Relay>) {
    let mut missed_some = false;
    loop {
        match relay.get().await {
            Ok(response) if streams(&response) => {
                if missed_some {
                    relay.emit(protocol::list_changed(method::TOOLS_CHANGED, None)).await;
                }
                let mut events = Events::new(response, LARGEST_MESSAGE);
                while let Some(message) = next_message(&mut events).await {
                    relay.emit(message.to_string()).await;
                }
            }
            Ok(response) if response.status().is_client_error() => return,
            _ => {}
        }
        missed_some = true;
        sleep(REOPEN_DELAY).await;
    }
}

/// The agent sees one subscription: one acknowledgement, and no end unless the server refuses it.
pub async fn modern(relay: Arc<Relay>, request: Outgoing) {
    let id = &request.message["id"];
    let wants_tools = request.message["params"]["notifications"]["toolsListChanged"] == true;
    let mut acknowledged = false;
    loop {
        match relay.post(&request).await {
            Ok(response) if streams(&response) => {
                let mut events = Events::new(response, LARGEST_MESSAGE);
                while let Some(message) = next_message(&mut events).await {
                    let reopened = message["method"] == method::ACKNOWLEDGED
                        && std::mem::replace(&mut acknowledged, true);
                    if reopened && wants_tools {
                        relay.emit(protocol::list_changed(method::TOOLS_CHANGED, Some(id))).await;
                    } else if !reopened && message.get("method").is_some() {
                        relay.emit(message.to_string()).await;
                    }
                }
            }
            Ok(response) if !response.status().is_server_error() => {
                let unexplained = RpcError::invalid_request(format!(
                    "the server answered HTTP {}",
                    response.status()
                ));
                return relay
                    .emit(relay::error_in(response).await.unwrap_or(unexplained).answer(id))
                    .await;
            }
            _ => {}
        }
        sleep(REOPEN_DELAY).await;
    }
}

fn streams(response: &Response) -> bool {
    response.status().is_success()
        && headers::has_content_type(response.headers(), headers::EVENT_STREAM)
}

async fn next_message(events: &mut Events) -> Option<Value> {
    loop {
        let data = events.next().await.ok()??.data.unwrap_or_default();
        if let Ok(message) = serde_json::from_str(&data) {
            return Some(message);
        }
    }
}
