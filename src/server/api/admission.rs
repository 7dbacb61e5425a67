//! Adopting a provider, waiving findings and turning a candidate down.

use axum::Json;
use axum::extract::Path;
use utoipa_axum::routes;

use super::{Answer, Person, Routes};
use crate::api::*;
use crate::model::ids::CapabilityId;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(plan_adoption))
        .routes(routes!(adopt))
        .routes(routes!(waive))
        .routes(routes!(reject_candidate))
}

/// Drafts and qualifies contracts for a provider's tools, and stores nothing.
#[utoipa::path(post, path = "/adoptions/plan", request_body = Adopt,
    responses((status = OK, body = Adoption)))]
async fn plan_adoption(Person { app, me }: Person, Json(adopt): Json<Adopt>) -> Answer<Adoption> {
    app.registry.plan_adoption(&me, &adopt, &*app.broker).await.map(Json)
}

/// Admits all of a plan, on a reviewer's signature over its digest.
#[utoipa::path(post, path = "/adoptions", request_body = SignedAdopt,
    responses((status = OK, body = Adoption)))]
async fn adopt(Person { app, me }: Person, Json(signed): Json<SignedAdopt>) -> Answer<Adoption> {
    app.registry.adopt(&me, signed, &*app.broker).await.map(Json)
}

/// Waives the findings in one version's definition.
#[utoipa::path(post, path = "/capabilities/{id}/waive", request_body = WithSignature<Waive>,
    responses((status = OK, body = CapabilityDetail)))]
async fn waive(
    Person { app, me }: Person,
    Path(id): Path<CapabilityId>,
    Json(waive): Json<WithSignature<Waive>>,
) -> Answer<CapabilityDetail> {
    app.registry.waive(&me, &id, waive).await.map(Json)
}

/// Retires a capability's candidate, and leaves its admitted version in service.
#[utoipa::path(post, path = "/capabilities/{id}/reject", request_body = AsSeen,
    responses((status = OK, body = CapabilitySummary)))]
async fn reject_candidate(
    Person { app, me }: Person,
    Path(id): Path<CapabilityId>,
    Json(seen): Json<AsSeen>,
) -> Answer<CapabilitySummary> {
    app.registry.reject_candidate(&me, &id, seen).await.map(Json)
}
