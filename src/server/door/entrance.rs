//! The HTTP in front of the MCP door: who may knock, and where a caller is told to get a token
//! (RFC 9728). The listener calls it without a router, since every call comes this way.

use axum::Json;
use axum::extract::Request;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::McpDoor;
use crate::identity::sso::ResourceMetadata;
use crate::mcp::endpoint::Endpoint;
use crate::mcp::guard::Allowed;

const METADATA: &str = ".well-known/oauth-protected-resource";

pub struct Entrance {
    pub endpoint: Endpoint<McpDoor>,
    pub allowed: Allowed,
    pub metadata: Option<ResourceMetadata>,
}

impl Entrance {
    pub fn serves(&self, path: &str) -> bool {
        let rest = || path.strip_prefix('/')?.strip_prefix(METADATA);
        path == "/mcp" || self.metadata.is_some() && matches!(rest(), Some("" | "/mcp"))
    }

    pub async fn serve(&self, request: Request) -> Response {
        if let Some(refusal) = self.allowed.refuse(&request) {
            return refusal;
        }
        if request.uri().path() != "/mcp" {
            return match *request.method() {
                Method::GET | Method::HEAD => Json(&self.metadata).into_response(),
                _ => {
                    (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "GET,HEAD")]).into_response()
                }
            };
        }
        let had_token = request.headers().contains_key(header::AUTHORIZATION);
        let mut response = self.endpoint.serve(request).await;
        let error = match response.status() {
            StatusCode::UNAUTHORIZED if had_token => ", error=\"invalid_token\"",
            StatusCode::UNAUTHORIZED => "",
            StatusCode::FORBIDDEN => ", error=\"insufficient_scope\"",
            _ => return response,
        };
        if let Some(Ok(value)) =
            self.metadata.as_ref().map(|it| HeaderValue::try_from(challenge(it) + error))
        {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, value);
        }
        response
    }
}

fn challenge(metadata: &ResourceMetadata) -> String {
    // Beside `/mcp` rather than at the origin's root, which a proxy with a prefix may not pass on.
    let base = metadata.resource.as_str().trim_end_matches("mcp");
    let mut challenge = format!("Bearer resource_metadata=\"{base}{METADATA}/mcp\"");
    if !metadata.scopes_supported.is_empty() {
        challenge.push_str(&format!(", scope=\"{}\"", metadata.scopes_supported.join(" ")));
    }
    challenge
}
