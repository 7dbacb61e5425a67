//! The HTTP API for people. The table in [`crate::api::endpoints`] says who may call what;
//! [`dispatch`] enforces it, and [`handlers`] only pass requests on to the services.

mod dispatch;
mod events;
mod handlers;
mod login;
mod metrics;
pub mod problem;
mod routes;

use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::header;
use axum::routing::{MethodFilter, get, on};
use bytes::Bytes;

use super::App;
use crate::api::openapi;
use crate::api::route::{Route, Verb};
use crate::model::json;

pub(super) fn router(app: &Arc<App>) -> Router {
    let mut router = Router::new();
    for (route, handler) in handlers::all().into_rows() {
        let method = if route.method == Verb::Get { MethodFilter::GET } else { MethodFilter::POST };
        let serve =
            move |State(app), request| dispatch::serve(app, route, handler.clone(), request);
        router = router.route(route.path, on(method, serve));
    }
    let description =
        Arc::new(LazyLock::new(|| Bytes::from(json::to_string(&openapi::document()))));
    router
        .route(
            "/openapi.json",
            get(async move || ([(header::CONTENT_TYPE, Route::JSON)], Bytes::clone(&description))),
        )
        .method_not_allowed_fallback(problem::wrong_method)
        .fallback(problem::no_route)
        .layer(DefaultBodyLimit::max(app.config.limits.request_bytes))
        .with_state(app.clone())
}
