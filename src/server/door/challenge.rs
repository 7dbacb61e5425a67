//! Tells an agent where to get a token: RFC 9728's metadata, and the challenge that names it.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router, middleware};

use crate::identity::sso::ResourceMetadata;

const METADATA: &str = ".well-known/oauth-protected-resource";

pub fn announce(agents: Router, metadata: Option<ResourceMetadata>) -> Router {
    let Some(metadata) = metadata else { return agents };
    // Beside `/mcp` rather than at the origin's root, which a proxy with a prefix may not pass on.
    let base = metadata.resource.as_str().trim_end_matches("mcp");
    let mut challenge = format!("Bearer resource_metadata=\"{base}{METADATA}/mcp\"");
    if !metadata.scopes_supported.is_empty() {
        challenge.push_str(&format!(", scope=\"{}\"", metadata.scopes_supported.join(" ")));
    }
    let document = get(async move || Json(metadata));
    agents
        .layer(middleware::from_fn_with_state(Arc::<str>::from(challenge), add_challenge))
        .route(&format!("/{METADATA}"), document.clone())
        .route(&format!("/{METADATA}/mcp"), document)
}

async fn add_challenge(
    State(challenge): State<Arc<str>>,
    request: Request,
    next: Next,
) -> Response {
    let had_token = request.headers().contains_key(header::AUTHORIZATION);
    let mut response = next.run(request).await;
    let error = match response.status() {
        StatusCode::UNAUTHORIZED if had_token => ", error=\"invalid_token\"",
        StatusCode::UNAUTHORIZED => "",
        StatusCode::FORBIDDEN => ", error=\"insufficient_scope\"",
        _ => return response,
    };
    if let Ok(value) = HeaderValue::try_from(format!("{challenge}{error}")) {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, value);
    }
    response
}
