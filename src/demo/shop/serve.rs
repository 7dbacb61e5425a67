//! The shop on the wire: two MCP servers, built with the official SDK, and a plain GET.

use std::sync::Arc;

use anyhow::{anyhow, bail};
use axum::body::Body;
use axum::extract::{self, Path, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::controls::LateWrite;
use super::tools::GET_CUSTOMER;
use super::tools::{self, GET_ORDER, LAST_ORDER, Reach};
use super::{Door, Fault, Habit, Received, State};
use crate::model::secret::{Secret, random_bytes};

const SESSION: &str = "mcp-session-id";
/// The protocol revision that has no sessions.
const SESSIONLESS: &str = "2026-07-28";

/// A failure that comes as a JSON-RPC error, and not as a result.
#[derive(Debug, thiserror::Error)]
#[error("the receipt could not be printed")]
struct Crash;

pub fn router(state: &Arc<State>) -> Router {
    let mcp = |door| {
        let server = Server { state: Arc::clone(state), door };
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .enforce_origin_validation();
        let sessions = Arc::new(NeverSessionManager::default());
        StreamableHttpService::new(move || Ok(server.clone()), sessions, config)
    };
    let read_path = Router::new()
        .route_service(Door::Orders.path(), mcp(Door::Orders))
        .route("/v1/orders/{id}", get(get_order))
        .route_layer(middleware::from_fn_with_state(Arc::clone(state), unless_down));
    Router::new()
        .route_service(Door::Shop.path(), mcp(Door::Shop))
        .route_layer(middleware::from_fn(breakable))
        .route_layer(middleware::from_fn_with_state(Arc::clone(state), in_sessions))
        .merge(read_path)
        .with_state(Arc::clone(state))
}

#[derive(Clone)]
struct Server {
    state: Arc<State>,
    door: Door,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let name = self.state.controls().front(self.door).name.clone();
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(name, "1.0.0"))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = Value::from(self.state.controls().front(self.door).tools.clone());
        serde_json::from_value(tools).map(ListToolsResult::with_all_items).map_err(internal)
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let http = context.extensions.get::<Parts>().ok_or_else(|| internal("not over HTTP"))?;
        let token = bearer(&http.headers);
        let line = http.extensions.get::<Line>().cloned().unwrap_or_default();
        let arguments = Value::Object(request.arguments.unwrap_or_default());
        let session = http
            .headers
            .get(SESSION)
            .and_then(|id| id.to_str().ok())
            .unwrap_or_default()
            .to_owned();
        let server = self.clone();
        // As in a real shop, a caller that hangs up does not stop the work.
        let work =
            async move { server.call(&request.name, arguments, token, &line, session).await };
        let result = match tokio::spawn(work).await.map_err(internal)? {
            Ok(value) => CallToolResult::structured(value),
            Err(error) if error.is::<Crash>() => return Err(internal(error)),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
        };
        Ok(CallToolResponse::Complete(result))
    }
}

impl Server {
    async fn call(
        &self,
        tool: &str,
        arguments: Value,
        token: Option<Secret>,
        line: &Line,
        session: String,
    ) -> anyhow::Result<Value> {
        let state = &*self.state;
        // Taken before the call is on record, so that whoever sees it there can release it.
        let release = state.controls().release.clone();
        let reach = receive(state, self.door, tool, &arguments, token)?;
        let run = tools::run(state, &reach, tool, &arguments);
        match (self.door, tool) {
            (Door::Orders, GET_ORDER) => {
                let id = arguments["order_id"].as_str().unwrap_or_default();
                return tools::observe(state, id);
            }
            (Door::Orders, GET_CUSTOMER) => {
                let [tenant, name] =
                    ["tenant", "name"].map(|key| arguments[key].as_str().unwrap_or_default());
                let customer = state.data.customer(tenant, name)?;
                return Ok(json!(customer.ok_or_else(|| anyhow!("no customer {name}"))?));
            }
            (Door::Orders, _) => bail!("no tool {tool}"),
            (Door::Shop, GET_ORDER) => {
                let order = run.await?;
                state.controls().last_orders.insert(session, order.clone());
                return Ok(order);
            }
            (Door::Shop, LAST_ORDER) if state.has(Habit::Sessions) => {
                let last = state.controls().last_orders.get(&session).cloned();
                return last.ok_or_else(|| anyhow!("no order has been looked up"));
            }
            (Door::Shop, _) => {}
        }
        let fault = state.controls().faults.pop_front();
        let failure = anyhow!("the payment network did not answer");
        if matches!(fault, Some(Fault::LoseReply | Fault::LoseRequest)) {
            line.0.cancel();
        }
        match fault {
            None | Some(Fault::LoseReply) => run.await,
            Some(Fault::Pretend) => Ok(json!({"ok": true})),
            Some(Fault::Fail | Fault::LoseRequest) => Err(failure),
            Some(Fault::FailAfter) => run.await.and(Err(failure)),
            Some(Fault::CrashAfter) => run.await.and(Err(Crash.into())),
            Some(Fault::Late) => {
                let (reach, tool, arguments) = (reach.clone(), tool.to_owned(), arguments.clone());
                state.controls().late.push(LateWrite { reach, tool, arguments });
                Err(failure)
            }
            Some(Fault::Hang) => {
                release.cancelled().await;
                run.await
            }
            Some(Fault::HangAfter) => {
                let result = run.await;
                release.cancelled().await;
                result
            }
        }
    }
}

async fn get_order(
    extract::State(state): extract::State<Arc<State>>,
    Path(id): Path<String>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Json<Value>, StatusCode> {
    let arguments = json!({"url": format!("http://{}{uri}", state.address)});
    receive(&state, Door::Orders, "GET", &arguments, bearer(&headers))
        .map_err(|_| StatusCode::UNAUTHORIZED)?;
    tools::observe(&state, &id).map(Json).map_err(|_| StatusCode::NOT_FOUND)
}

/// Checks a call's token, if the shop is guarded, and records the call either way.
fn receive(
    state: &State,
    door: Door,
    tool: &str,
    arguments: &Value,
    token: Option<Secret>,
) -> anyhow::Result<Reach> {
    let mut controls = state.controls();
    let reach = controls.guard.as_mut().map_or(Ok(Reach::All), |guard| {
        let token = token.as_ref().map(Secret::expose);
        guard.admit(token, &state.url(door), tool, arguments).map(Reach::Tenant)
    });
    let refused = reach.as_ref().err().map(|error| format!("{error:#}"));
    let (tool, arguments) = (tool.to_owned(), arguments.clone());
    controls.received.push(Received { door, tool, arguments, token, refused });
    reach
}

fn bearer(headers: &HeaderMap) -> Option<Secret> {
    let token = headers.get(header::AUTHORIZATION)?.to_str().ok()?.strip_prefix("Bearer ")?;
    Some(Secret::new(token.to_owned()))
}

fn internal(error: impl ToString) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}

/// Cancelling it breaks the connection in place of the reply.
#[derive(Clone, Default)]
struct Line(CancellationToken);

async fn breakable(mut request: Request, next: Next) -> Response {
    let line = Line::default();
    request.extensions_mut().insert(line.clone());
    let response = next.run(request).await;
    if !line.0.is_cancelled() {
        return response;
    }
    let broken = Err::<String, _>(std::io::Error::other("the reply is lost"));
    Body::from_stream(futures_util::stream::iter([broken])).into_response()
}

async fn in_sessions(
    extract::State(state): extract::State<Arc<State>>,
    request: Request,
    next: Next,
) -> Response {
    let headers = request.headers();
    if !state.has(Habit::Sessions) || headers.contains_key(SESSION) {
        return next.run(request).await;
    }
    if headers.get("mcp-protocol-version").is_some_and(|revision| revision == SESSIONLESS) {
        return StatusCode::BAD_REQUEST.into_response();
    }
    ([(SESSION, hex::encode(random_bytes::<8>()))], next.run(request).await).into_response()
}

async fn unless_down(
    extract::State(state): extract::State<Arc<State>>,
    request: Request,
    next: Next,
) -> Response {
    if state.controls().reads_down {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    next.run(request).await
}
