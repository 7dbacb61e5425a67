//! Providers, their tools, and capabilities.

use axum::Json;
use axum::extract::{Path, Query};
use utoipa_axum::routes;

use super::{Answer, Person, Routes};
use crate::api::*;
use crate::model::ids::CapabilityId;
use crate::model::listing::{Listing, Page};
use crate::model::source::Source;
use crate::model::user::Role;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(providers))
        .routes(routes!(refresh_providers))
        .routes(routes!(tools))
        .routes(routes!(capabilities))
        .routes(routes!(capability))
        .routes(routes!(propose))
        .routes(routes!(qualify))
        .routes(routes!(admit))
        .routes(routes!(suspend_capability))
        .routes(routes!(resume_capability))
        .routes(routes!(revoke_capability))
}

/// Lists providers, and whether each can be reached.
#[utoipa::path(get, path = "/providers", params(Listing),
    responses((status = OK, body = Page<ProviderSummary>)))]
async fn providers(
    Person { app, me }: Person,
    Query(listing): Query<Listing>,
) -> Answer<Page<ProviderSummary>> {
    app.registry.providers(&me, &listing).await.map(Json)
}

/// Rereads the providers of `sayso.toml` and compares their tools. A mistake in the file changes
/// nothing.
#[utoipa::path(post, path = "/providers/refresh",
    responses((status = OK, body = Page<ProviderSummary>)))]
async fn refresh_providers(Person { app, me }: Person) -> Answer<Page<ProviderSummary>> {
    me.require(&[Role::Reviewer, Role::Operator, Role::Admin])?;
    app.reload().await?;
    app.registry.refresh_providers().await;
    let all = Listing { limit: Some(usize::MAX), ..Listing::default() };
    app.registry.providers(&me, &all).await.map(Json)
}

/// Lists the tools that providers offer, admitted or not.
#[utoipa::path(get, path = "/tools", params(Listing, CapabilityFilter),
    responses((status = OK, body = Page<DiscoveredTool>)))]
async fn tools(
    Person { app, me }: Person,
    Query(listing): Query<Listing>,
    Query(filter): Query<CapabilityFilter>,
) -> Answer<Page<DiscoveredTool>> {
    app.registry.tools(&me, &listing, &filter).await.map(Json)
}

/// Lists capability versions.
#[utoipa::path(get, path = "/capabilities", params(Listing, CapabilityFilter),
    responses((status = OK, body = Page<CapabilitySummary>)))]
async fn capabilities(
    Person { app, me }: Person,
    Query(listing): Query<Listing>,
    Query(filter): Query<CapabilityFilter>,
) -> Answer<Page<CapabilitySummary>> {
    app.registry.capabilities(&me, &listing, &filter).await.map(Json)
}

/// One version of a capability.
#[utoipa::path(get, path = "/capabilities/{id}", params(WhichVersion),
    responses((status = OK, body = CapabilityDetail)))]
async fn capability(
    Person { app, me }: Person,
    Path(id): Path<CapabilityId>,
    Query(which): Query<WhichVersion>,
) -> Answer<CapabilityDetail> {
    app.registry.capability(&me, &id, which.version).await.map(Json)
}

/// Proposes a contract.
#[utoipa::path(post, path = "/capabilities", request_body = Source,
    responses((status = OK, body = CapabilityDetail)))]
async fn propose(
    Person { app, me }: Person,
    Json(contract): Json<Source>,
) -> Answer<CapabilityDetail> {
    app.registry.propose(&me, contract).await.map(Json)
}

/// Runs a candidate's checks and cases, and keeps the receipt.
#[utoipa::path(post, path = "/capabilities/{id}/qualify",
    responses((status = OK, body = CapabilityDetail)))]
async fn qualify(
    Person { app, me }: Person,
    Path(id): Path<CapabilityId>,
) -> Answer<CapabilityDetail> {
    app.registry.qualify(&me, &id, &*app.broker).await.map(Json)
}

/// Admits a version, on a reviewer's signature.
#[utoipa::path(post, path = "/capabilities/{id}/admit", request_body = Admit,
    responses((status = OK, body = CapabilityDetail)))]
async fn admit(
    Person { app, me }: Person,
    Path(id): Path<CapabilityId>,
    Json(admit): Json<Admit>,
) -> Answer<CapabilityDetail> {
    app.registry.admit(&me, &id, admit, &*app.broker).await.map(Json)
}

/// Suspends a capability until it is resumed.
#[utoipa::path(post, path = "/capabilities/{id}/suspend", request_body = AsSeen,
    responses((status = OK, body = Withdrawal<CapabilitySummary>)))]
async fn suspend_capability(
    Person { app, me }: Person,
    Path(id): Path<CapabilityId>,
    Json(seen): Json<AsSeen>,
) -> Answer<Withdrawal<CapabilitySummary>> {
    app.registry.suspend_capability(&me, &id, seen).await.map(Json)
}

/// Resumes a suspended capability.
#[utoipa::path(post, path = "/capabilities/{id}/resume", request_body = WithSignature<AsSeen>,
    responses((status = OK, body = CapabilitySummary)))]
async fn resume_capability(
    Person { app, me }: Person,
    Path(id): Path<CapabilityId>,
    Json(seen): Json<WithSignature<AsSeen>>,
) -> Answer<CapabilitySummary> {
    app.registry.resume_capability(&me, &id, seen).await.map(Json)
}

/// Retires a capability and voids its holds.
#[utoipa::path(post, path = "/capabilities/{id}/revoke", request_body = AsSeen,
    responses((status = OK, body = Withdrawal<CapabilitySummary>)))]
async fn revoke_capability(
    Person { app, me }: Person,
    Path(id): Path<CapabilityId>,
    Json(seen): Json<AsSeen>,
) -> Answer<Withdrawal<CapabilitySummary>> {
    app.registry.revoke_capability(&me, &id, seen).await.map(Json)
}
