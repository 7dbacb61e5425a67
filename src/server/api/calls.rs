//! Calls, decisions on them, their effects, and incidents.

use axum::Json;
use axum::extract::{Path, Query};
use utoipa_axum::routes;

use super::{Answer, Person, Routes};
use crate::api::*;
use crate::model::call::Call;
use crate::model::ids::{CallId, IncidentId};
use crate::model::incident::Incident;
use crate::model::listing::{CallFilter, Listing, Page};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(approvals))
        .routes(routes!(approval))
        .routes(routes!(approve))
        .routes(routes!(deny))
        .routes(routes!(calls))
        .routes(routes!(call))
        .routes(routes!(settle))
        .routes(routes!(effects))
        .routes(routes!(incidents))
        .routes(routes!(incident))
        .routes(routes!(resolve_incident))
}

/// Lists the calls that wait for a decision.
#[utoipa::path(get, path = "/approvals", params(Listing),
    responses((status = OK, body = Page<Call>)))]
async fn approvals(
    Person { app, me }: Person,
    Query(listing): Query<Listing>,
) -> Answer<Page<Call>> {
    app.registry.approvals(&me, &listing).await.map(Json)
}

/// One held call, with all that a decision needs.
#[utoipa::path(get, path = "/approvals/{id}", responses((status = OK, body = CallDetail)))]
async fn approval(Person { app, me }: Person, Path(id): Path<CallId>) -> Answer<CallDetail> {
    app.registry.approval(&me, &id).await.map(Json)
}

/// Approves a held call, on an owner's signature.
#[utoipa::path(post, path = "/approvals/{id}/approve", request_body = WithSignature<Approve>,
    responses((status = OK, body = CallDetail)))]
async fn approve(
    Person { app, me }: Person,
    Path(id): Path<CallId>,
    Json(decision): Json<WithSignature<Approve>>,
) -> Answer<CallDetail> {
    app.broker.approve(&me, &id, decision).await.map(Json)
}

/// Denies a held call, on an owner's signature.
#[utoipa::path(post, path = "/approvals/{id}/deny", request_body = WithSignature<Deny>,
    responses((status = OK, body = CallDetail)))]
async fn deny(
    Person { app, me }: Person,
    Path(id): Path<CallId>,
    Json(decision): Json<WithSignature<Deny>>,
) -> Answer<CallDetail> {
    app.broker.deny(&me, &id, decision).await.map(Json)
}

/// Lists calls.
#[utoipa::path(get, path = "/calls", params(Listing, CallFilter),
    responses((status = OK, body = Page<Call>)))]
async fn calls(
    Person { app, me }: Person,
    Query(listing): Query<Listing>,
    Query(filter): Query<CallFilter>,
) -> Answer<Page<Call>> {
    app.registry.calls(&me, &listing, &filter).await.map(Json)
}

/// One call, from its request to its effect.
#[utoipa::path(get, path = "/calls/{id}", responses((status = OK, body = CallDetail)))]
async fn call(Person { app, me }: Person, Path(id): Path<CallId>) -> Answer<CallDetail> {
    app.registry.call(&me, &id).await.map(Json)
}

/// Says whether a doubtful call happened.
#[utoipa::path(post, path = "/calls/{id}/settle", request_body = WithSignature<Settle>,
    responses((status = OK, body = CallDetail)))]
async fn settle(
    Person { app, me }: Person,
    Path(id): Path<CallId>,
    Json(settle): Json<WithSignature<Settle>>,
) -> Answer<CallDetail> {
    app.broker.settle(&me, &id, settle).await.map(Json)
}

/// Lists effects, reported beside observed.
#[utoipa::path(get, path = "/effects", params(Listing),
    responses((status = OK, body = Page<EffectSummary>)))]
async fn effects(
    Person { app, me }: Person,
    Query(listing): Query<Listing>,
) -> Answer<Page<EffectSummary>> {
    app.registry.effects(&me, &listing).await.map(Json)
}

/// Lists incidents.
#[utoipa::path(get, path = "/incidents", params(Listing),
    responses((status = OK, body = Page<Incident>)))]
async fn incidents(
    Person { app, me }: Person,
    Query(listing): Query<Listing>,
) -> Answer<Page<Incident>> {
    app.registry.incidents(&me, &listing).await.map(Json)
}

/// One incident.
#[utoipa::path(get, path = "/incidents/{id}", responses((status = OK, body = Incident)))]
async fn incident(Person { app, me }: Person, Path(id): Path<IncidentId>) -> Answer<Incident> {
    app.registry.incident(&me, &id).await.map(Json)
}

/// Resolves an incident.
#[utoipa::path(post, path = "/incidents/{id}/resolve", request_body = WithSignature<Because>,
    responses((status = OK, body = Incident)))]
async fn resolve_incident(
    Person { app, me }: Person,
    Path(id): Path<IncidentId>,
    Json(because): Json<WithSignature<Because>>,
) -> Answer<Incident> {
    app.registry.resolve_incident(&me, &id, because).await.map(Json)
}
