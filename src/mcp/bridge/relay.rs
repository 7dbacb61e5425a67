//! Posts one of the agent's messages, and sees that each request in it gets one answer.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, anyhow};
use bytes::Bytes;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Client, Response};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};
use url::Url;

use super::LARGEST_MESSAGE;
use crate::mcp::framing::{self, Events};
use crate::mcp::headers;
use crate::mcp::protocol::{self, META_VERSION, RpcError, code, method};
use crate::model::numerals;
use crate::model::secret::Secret;

/// How long a message waits for a server that is down; less than clients wait for a reply.
const PATIENCE: Duration = Duration::from_secs(20);
const RETRY_DELAY: Duration = Duration::from_millis(250);

pub struct Relay {
    client: Client,
    url: Url,
    /// Includes the version and the session once a legacy handshake has settled them.
    headers: Mutex<HeaderMap>,
    to_agent: mpsc::Sender<String>,
}

/// A message from the agent. Its bytes go on unchanged, so that the server judges what was sent.
pub struct Outgoing {
    bytes: Bytes,
    pub message: Value,
    /// The called tool's definition, once the server has wanted its arguments in headers.
    definition: Option<Value>,
}

enum Failure {
    /// The server cannot have seen the message.
    Unsent(String),
    /// It may have.
    Lost(String),
    Refused(RpcError),
}

impl Outgoing {
    pub fn new(bytes: &[u8], message: Value) -> Self {
        Self { bytes: Bytes::copy_from_slice(bytes), message, definition: None }
    }

    pub fn method(&self) -> &str {
        self.message["method"].as_str().unwrap_or_default()
    }

    pub fn modern_version(&self) -> Option<&str> {
        self.message["params"]["_meta"][META_VERSION].as_str()
    }
}

impl Relay {
    pub fn new(
        mut url: Url,
        token: &Secret,
        client: Client,
        to_agent: mpsc::Sender<String>,
    ) -> anyhow::Result<Self> {
        if !url.path().trim_end_matches('/').ends_with("/mcp") {
            url.path_segments_mut()
                .map_err(|()| anyhow!("the server's URL must start with http:// or https://"))?
                .pop_if_empty()
                .push("mcp");
        }
        let bearer = headers::sensitive(&format!("Bearer {}", token.expose().trim()));
        let mut headers = headers::for_client();
        headers.insert(
            AUTHORIZATION,
            bearer.context("the token has a character that HTTP does not allow")?,
        );
        Ok(Self { client, url, headers: Mutex::new(headers), to_agent })
    }

    pub async fn emit(&self, message: String) {
        let _ = self.to_agent.send(message).await;
    }

    pub async fn get(&self) -> reqwest::Result<Response> {
        let headers = self.headers().clone();
        self.client.get(self.url.clone()).headers(headers).send().await
    }

    pub async fn post(&self, outgoing: &Outgoing) -> reqwest::Result<Response> {
        let mut headers = self.headers().clone();
        if let Some(version) = outgoing.modern_version() {
            let params = &outgoing.message["params"];
            headers::mirror(&mut headers, headers::VERSION, version);
            headers::mirror(&mut headers, headers::METHOD, outgoing.method());
            if let Some(name) =
                headers::name_in(outgoing.method(), params).or(params["uri"].as_str())
            {
                headers::mirror(&mut headers, headers::NAME, name);
            }
            if let Some(definition) = &outgoing.definition {
                headers::mirror_arguments(&mut headers, definition, &params["arguments"]);
            }
        }
        self.client
            .post(self.url.clone())
            .headers(headers)
            .body(outgoing.bytes.clone())
            .send()
            .await
    }

    pub async fn forward(&self, mut outgoing: Outgoing) {
        let members = outgoing
            .message
            .as_array()
            .map_or(std::slice::from_ref(&outgoing.message), Vec::as_slice);
        let mut unanswered: Vec<Unanswered> = members.iter().filter_map(Unanswered::of).collect();
        let has_call = unanswered.iter().any(|request| request.is_call);
        let deadline = Instant::now() + PATIENCE;
        let failure = loop {
            match self.attempt(&outgoing, &mut unanswered).await {
                Ok(()) => return,
                // A call is sent again only when it provably did not run.
                Err(Failure::Unsent(_)) if Instant::now() < deadline => sleep(RETRY_DELAY).await,
                Err(Failure::Lost(_)) if !has_call && Instant::now() < deadline => {
                    sleep(RETRY_DELAY).await
                }
                Err(Failure::Refused(error))
                    if error.code == code::HEADER_MISMATCH
                        && has_call
                        && outgoing.definition.is_none() =>
                {
                    outgoing.definition = self.definition(&outgoing.message["params"]).await;
                    if outgoing.definition.is_none() {
                        break Failure::Refused(error);
                    }
                }
                Err(failure) => break failure,
            }
        };
        if let (Failure::Refused(error), None) = (&failure, unanswered.first())
            && outgoing.method().is_empty()
        {
            self.emit(error.answer(&Value::Null)).await;
        }
        for request in unanswered {
            self.emit(request.fail(&failure, outgoing.modern_version().is_some())).await;
        }
    }

    fn headers(&self) -> MutexGuard<'_, HeaderMap> {
        self.headers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn attempt(
        &self,
        outgoing: &Outgoing,
        unanswered: &mut Vec<Unanswered>,
    ) -> Result<(), Failure> {
        let response = self.post(outgoing).await.map_err(|error| {
            let origin = self.url.origin().ascii_serialization();
            if error.is_connect() || error.is_builder() {
                Failure::Unsent(format!(
                    "Sayso cannot be reached at {origin} ({})",
                    framing::describe(error)
                ))
            } else {
                Failure::Lost(framing::describe(error))
            }
        })?;
        let lost = |error: framing::ReadError| Failure::Lost(error.to_string());
        let status = response.status();
        if !status.is_success() {
            return Err(match error_in(response).await {
                Some(error) => Failure::Refused(error),
                None if status.is_server_error() => Failure::Lost(format!("HTTP {status}")),
                None => Failure::Refused(RpcError::invalid_request(format!(
                    "the server answered HTTP {status}; check its URL"
                ))),
            });
        }
        if headers::has_content_type(response.headers(), headers::EVENT_STREAM) {
            let mut events = Events::new(response, LARGEST_MESSAGE);
            while !unanswered.is_empty()
                && let Some(event) = events.next().await.map_err(lost)?
            {
                self.deliver(event.data.unwrap_or_default().as_bytes(), unanswered).await;
            }
            events.release();
        } else {
            let session = response.headers().get(headers::SESSION).cloned();
            let body = framing::response_body(response, LARGEST_MESSAGE).await.map_err(lost)?;
            if outgoing.method() == method::INITIALIZE {
                self.remember_handshake(&body, session);
            }
            self.deliver(&body, unanswered).await;
        }
        if unanswered.is_empty() {
            Ok(())
        } else {
            Err(Failure::Lost("the reply ended early".to_owned()))
        }
    }

    async fn deliver(&self, bytes: &[u8], unanswered: &mut Vec<Unanswered>) {
        let Ok(message) = serde_json::from_slice::<Value>(&numerals::mark(bytes)) else {
            return;
        };
        let line = numerals::restore(&message.to_string()).into_owned();
        for answer in
            protocol::unbatch(message).iter().filter(|member| member.get("method").is_none())
        {
            unanswered.retain(|request| request.id != answer["id"]);
        }
        self.emit(line).await;
    }

    fn remember_handshake(&self, body: &[u8], session: Option<HeaderValue>) {
        let answer: Value = serde_json::from_slice(body).unwrap_or_default();
        if let Some(version) = answer["result"]["protocolVersion"].as_str() {
            let mut headers = self.headers();
            headers::mirror(&mut headers, headers::VERSION, version);
            headers.extend(session.map(|session| (headers::SESSION, session)));
        }
    }

    /// The definition of the tool that a modern call names. Over stdio the agent mirrors no
    /// arguments into headers, so the bridge must.
    async fn definition(&self, call: &Value) -> Option<Value> {
        let mut params = json!({"_meta": call["_meta"]});
        loop {
            let request =
                json!({"jsonrpc": "2.0", "id": 0, "method": method::LIST_TOOLS, "params": params});
            let response =
                self.post(&Outgoing::new(request.to_string().as_bytes(), request)).await.ok()?;
            let page = &json_in(response).await?["result"];
            if let Some(tool) =
                page["tools"].as_array()?.iter().find(|tool| tool["name"] == call["name"])
            {
                return Some(tool.clone());
            }
            params["cursor"] = page["nextCursor"].as_str()?.into();
        }
    }
}

async fn json_in(response: Response) -> Option<Value> {
    serde_json::from_slice(&framing::response_body(response, LARGEST_MESSAGE).await.ok()?).ok()
}

/// The JSON-RPC error that a response carries. The server gives no id if it refuses a request unread.
pub async fn error_in(response: Response) -> Option<RpcError> {
    let body = json_in(response).await.filter(|body| body["jsonrpc"] == "2.0")?;
    let error = &body["error"];
    Some(RpcError {
        code: error["code"].as_i64()?,
        message: error["message"].as_str()?.to_owned(),
        data: error.get("data").cloned().map(Box::new),
    })
}

struct Unanswered {
    id: Value,
    is_call: bool,
}

impl Unanswered {
    fn of(message: &Value) -> Option<Self> {
        let id = message.get("id").filter(|id| protocol::is_id(id))?;
        let is_answer = message.get("result").or(message.get("error")).is_some()
            && message.get("method").is_none();
        (!is_answer)
            .then(|| Self { id: id.clone(), is_call: message["method"] == method::CALL_TOOL })
    }

    /// A call fails with a result, since clients show those to the model.
    fn fail(&self, failure: &Failure, modern: bool) -> String {
        let text = match failure {
            Failure::Refused(error) => return error.answer(&self.id),
            Failure::Unsent(cause) | Failure::Lost(cause) if !self.is_call => {
                return RpcError::new(
                    code::INTERNAL_ERROR,
                    format!("no answer from the server: {cause}"),
                )
                .answer(&self.id);
            }
            Failure::Unsent(cause) => {
                format!("{cause}. Nothing ran. Repeat the identical call later.")
            }
            Failure::Lost(cause) => format!(
                "The connection to Sayso broke before it answered ({cause}), so the call may or may not have run. \
                 Repeat the identical call, with exactly the same arguments, to learn its outcome."
            ),
        };
        let mut result = json!({"content": [{"type": "text", "text": text}], "isError": true});
        if modern {
            result["resultType"] = "complete".into();
        }
        protocol::answer(&self.id, &result)
    }
}
