//! Providers that no longer serve what was pinned.

use axum::Json;
use axum::extract::{Path, Query};
use utoipa_axum::routes;

use super::{Answer, Person, Routes};
use crate::api::*;
use crate::model::drift::Drift;
use crate::model::ids::DriftId;
use crate::model::listing::{Listing, Page};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(drift_items))
        .routes(routes!(drift))
        .routes(routes!(accept_drift))
        .routes(routes!(reject_drift))
        .routes(routes!(preview_drift_batch))
        .routes(routes!(accept_drift_batch))
}

/// Lists the drift that awaits a decision.
#[utoipa::path(get, path = "/drift", params(Listing),
    responses((status = OK, body = Page<Drift>)))]
async fn drift_items(
    Person { app, me }: Person,
    Query(listing): Query<Listing>,
) -> Answer<Page<Drift>> {
    app.registry.drift_items(&me, &listing).await.map(Json)
}

/// What changed, and what that does to authority. A capability's id will do for its item's.
#[utoipa::path(get, path = "/drift/{id}", responses((status = OK, body = DriftDetail)))]
async fn drift(Person { app, me }: Person, Path(id): Path<DriftId>) -> Answer<DriftDetail> {
    app.registry.drift(&me, &id).await.map(Json)
}

/// Qualifies what was seen and admits it as a new version, on a reviewer's signature.
#[utoipa::path(post, path = "/drift/{id}/accept", request_body = AcceptDrift,
    responses((status = OK, body = AcceptedDrift)))]
async fn accept_drift(
    Person { app, me }: Person,
    Path(id): Path<DriftId>,
    Json(accept): Json<AcceptDrift>,
) -> Answer<AcceptedDrift> {
    app.registry.accept_drift(&me, &id, accept, &*app.broker).await.map(Json)
}

/// Turns drift down, which leaves its capability suspended.
#[utoipa::path(post, path = "/drift/{id}/reject", request_body = AsSeen,
    responses((status = OK, body = Drift)))]
async fn reject_drift(
    Person { app, me }: Person,
    Path(id): Path<DriftId>,
    Json(reject): Json<AsSeen>,
) -> Answer<Drift> {
    app.registry.reject_drift(&me, &id, reject).await.map(Json)
}

/// Qualifies the open items up to a class, and gives the digest that would accept them.
#[utoipa::path(post, path = "/drift/preview", request_body = DriftSelection,
    responses((status = OK, body = DriftBatch)))]
async fn preview_drift_batch(
    Person { app, me }: Person,
    Json(selection): Json<DriftSelection>,
) -> Answer<DriftBatch> {
    app.registry.preview_drift_batch(&me, &selection, &*app.broker).await.map(Json)
}

/// Accepts a previewed batch, on one signature.
#[utoipa::path(post, path = "/drift/accept", request_body = AcceptDriftBatch,
    responses((status = OK, body = DriftBatch)))]
async fn accept_drift_batch(
    Person { app, me }: Person,
    Json(accept): Json<AcceptDriftBatch>,
) -> Answer<DriftBatch> {
    app.registry.accept_drift_batch(&me, accept, &*app.broker).await.map(Json)
}
