//! Checkpoints, exports, bundles and erasure.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use utoipa_axum::routes;

use super::{Answer, Person, Routes};
use crate::api::{Earlier, Export, LedgerHead, Prune, Pruned, RECORDS_HEADER, WithSignature};
use crate::ledger::Bundle;
use crate::model::ids::CallId;
use crate::model::problem::Outcome;

const JSON_LINES: &str = "application/jsonl";

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(ledger_checkpoint))
        .routes(routes!(export_ledger))
        .routes(routes!(prune_payloads))
        .routes(routes!(bundle_call))
}

/// A signed checkpoint of the ledger as it stands.
#[utoipa::path(get, path = "/ledger/checkpoint", params(Earlier),
    responses((status = OK, body = LedgerHead)))]
async fn ledger_checkpoint(
    Person { app, .. }: Person,
    Query(earlier): Query<Earlier>,
) -> Answer<LedgerHead> {
    app.registry.ledger_head(earlier).await.map(Json)
}

/// Streams the whole ledger as JSON Lines, ending with its final checkpoint.
#[utoipa::path(post, path = "/ledger/export", request_body = Export,
    responses((status = OK, body = String, content_type = "application/jsonl")))]
async fn export_ledger(
    Person { app, me }: Person,
    Json(export): Json<Export>,
) -> Outcome<Response> {
    let (records, pages) = app.registry.export(&me, export).await?;
    let (kind, count) = ([(CONTENT_TYPE, JSON_LINES)], [(RECORDS_HEADER, records.to_string())]);
    Ok((kind, count, Body::from_stream(pages)).into_response())
}

/// Erases the payloads of calls that are over, some hundreds of calls a request.
#[utoipa::path(post, path = "/ledger/prune", request_body = WithSignature<Prune>,
    responses((status = OK, body = Pruned)))]
async fn prune_payloads(
    Person { app, me }: Person,
    Json(prune): Json<WithSignature<Prune>>,
) -> Answer<Pruned> {
    app.registry.prune(&me, prune).await.map(Json)
}

/// One call's evidence, signed by the registry.
#[utoipa::path(post, path = "/calls/{id}/bundle", request_body = Export,
    responses((status = OK, body = Bundle)))]
async fn bundle_call(
    Person { app, me }: Person,
    Path(id): Path<CallId>,
    Json(export): Json<Export>,
) -> Answer<Bundle> {
    app.registry.bundle(&me, &id, export).await.map(Json)
}
