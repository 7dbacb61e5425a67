//! Policy, stops and the ledger.

use axum::Json;
use axum::extract::{Path, Query};
use utoipa_axum::routes;

use super::{Answer, Person, Routes};
use crate::api::*;
use crate::ledger::{LedgerEntry, LedgerFilter};
use crate::model::ids::StopId;
use crate::model::listing::{Listing, Page};
use crate::model::policy::PolicyText;
use crate::model::source::Source;
use crate::model::stop::Stop;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(policy))
        .routes(routes!(apply_policy))
        .routes(routes!(test_policy))
        .routes(routes!(stops))
        .routes(routes!(stop))
        .routes(routes!(lift_stop))
        .routes(routes!(impact))
        .routes(routes!(ledger))
}

/// The policy set in force.
#[utoipa::path(get, path = "/policy", responses((status = OK, body = PolicyText)))]
async fn policy(Person { app, me }: Person) -> Answer<PolicyText> {
    app.registry.policy(&me).await.map(Json)
}

/// Replaces the whole policy set.
#[utoipa::path(post, path = "/policy", request_body = WithSignature<Source>,
    responses((status = OK, body = PolicyText)))]
async fn apply_policy(
    Person { app, me }: Person,
    Json(policy): Json<WithSignature<Source>>,
) -> Answer<PolicyText> {
    app.registry.apply_policy(&me, policy).await.map(Json)
}

/// Tries a policy set on the admitted schemas, the contracts' cases and recent calls. It changes
/// nothing.
#[utoipa::path(post, path = "/policy/test", request_body = Source,
    responses((status = OK, body = PolicyReport)))]
async fn test_policy(
    Person { app, me }: Person,
    Json(policy): Json<Source>,
) -> Answer<PolicyReport> {
    app.broker.test_policy(&me, policy).await.map(Json)
}

/// Lists stops.
#[utoipa::path(get, path = "/stops", params(Listing), responses((status = OK, body = Page<Stop>)))]
async fn stops(Person { app, me }: Person, Query(listing): Query<Listing>) -> Answer<Page<Stop>> {
    app.registry.stops(&me, &listing).await.map(Json)
}

/// Stops every call in a scope.
#[utoipa::path(post, path = "/stops", request_body = NewStop,
    responses((status = OK, body = Withdrawal<Stop>)))]
async fn stop(Person { app, me }: Person, Json(stop): Json<NewStop>) -> Answer<Withdrawal<Stop>> {
    app.registry.place_stop(&me, stop).await.map(Json)
}

/// Lifts a stop.
#[utoipa::path(post, path = "/stops/{id}/lift", request_body = WithSignature<Because>,
    responses((status = OK, body = Stop)))]
async fn lift_stop(
    Person { app, me }: Person,
    Path(id): Path<StopId>,
    Json(because): Json<WithSignature<Because>>,
) -> Answer<Stop> {
    app.registry.lift_stop(&me, &id, because).await.map(Json)
}

/// What taking some authority away would touch. It changes nothing.
#[utoipa::path(post, path = "/impact", request_body = Target,
    responses((status = OK, body = Impact)))]
async fn impact(Person { app, me }: Person, Json(target): Json<Target>) -> Answer<Impact> {
    app.registry.impact(&me, target).await.map(Json)
}

/// Lists ledger records.
#[utoipa::path(get, path = "/ledger", params(Listing, LedgerFilter),
    responses((status = OK, body = Page<LedgerEntry>)))]
async fn ledger(
    Person { app, me }: Person,
    Query(listing): Query<Listing>,
    Query(filter): Query<LedgerFilter>,
) -> Answer<Page<LedgerEntry>> {
    app.registry.ledger(&me, &listing, &filter).await.map(Json)
}
