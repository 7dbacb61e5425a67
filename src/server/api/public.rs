//! The routes that need no token.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use jsonwebtoken::jwk::JwkSet;
use utoipa_axum::routes;

use super::{App, Routes};
use crate::api::Welcome;
use crate::model::problem::Outcome;
use crate::refuse;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(about)).routes(routes!(jwks))
}

pub fn probes() -> Routes {
    Routes::new().routes(routes!(health)).routes(routes!(readiness))
}

/// What a client needs before login.
#[utoipa::path(get, path = "/.well-known/sayso", responses((status = OK, body = Welcome)))]
async fn about(State(app): State<Arc<App>>) -> Json<Welcome> {
    let sso_issuer = app.registry.sso().and_then(|sso| sso.issuer_for_people()).map(Into::into);
    Json(Welcome {
        about: app.registry.about(),
        public_url: app.config.public_url.clone(),
        sso_issuer,
        now: app.registry.now(),
    })
}

/// The key that signs per-call tokens, as a JWK Set.
#[utoipa::path(get, path = "/.well-known/jwks.json", responses((status = OK, body = Object)))]
async fn jwks(State(app): State<Arc<App>>) -> Json<JwkSet> {
    Json(app.registry.key().jwks())
}

/// Whether the process answers.
#[utoipa::path(get, path = "/healthz", responses((status = OK, body = str)))]
async fn health() -> &'static str {
    "ok\n"
}

/// Whether the store can be read and written, and each provider has been tried once.
#[utoipa::path(get, path = "/readyz", responses((status = OK, body = str)))]
async fn readiness(State(app): State<Arc<App>>) -> Outcome<&'static str> {
    if app.registry.store().catch_up().await.is_err() {
        refuse!(Unavailable, "the store cannot be read");
    }
    app.registry.store().check_writable().await?;
    if !app.registry.is_ready() {
        refuse!(Unavailable, "providers are still starting");
    }
    Ok("ready\n")
}
