//! Delegations and standing grants.

use axum::Json;
use axum::extract::{Path, Query};
use utoipa_axum::routes;

use super::{Answer, Person, Routes};
use crate::api::*;
use crate::model::approval::Grant;
use crate::model::delegation::Delegation;
use crate::model::ids::{DelegationId, GrantId};
use crate::model::listing::{Listing, Page};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(delegations))
        .routes(routes!(delegation))
        .routes(routes!(draft_delegation))
        .routes(routes!(issue_delegation))
        .routes(routes!(draft_amendment))
        .routes(routes!(amend_delegation))
        .routes(routes!(revoke_delegation))
        .routes(routes!(grants))
        .routes(routes!(revoke_grant))
}

/// Lists delegations.
#[utoipa::path(get, path = "/delegations", params(Listing),
    responses((status = OK, body = Page<Delegation>)))]
async fn delegations(
    Person { app, me }: Person,
    Query(listing): Query<Listing>,
) -> Answer<Page<Delegation>> {
    app.registry.delegations(&me, &listing).await.map(Json)
}

/// One delegation, and what it covers today.
#[utoipa::path(get, path = "/delegations/{id}", responses((status = OK, body = DelegationDetail)))]
async fn delegation(
    Person { app, me }: Person,
    Path(id): Path<DelegationId>,
) -> Answer<DelegationDetail> {
    app.registry.delegation(&me, &id).await.map(Json)
}

/// Drafts the terms of a delegation, for signing. It changes nothing.
#[utoipa::path(post, path = "/delegations/draft", request_body = NewDelegation,
    responses((status = OK, body = DraftTerms)))]
async fn draft_delegation(
    Person { app, me }: Person,
    Json(new): Json<NewDelegation>,
) -> Answer<DraftTerms> {
    app.registry.draft_delegation(&me, new).await.map(Json)
}

/// Issues a delegation on signed terms. Its token is shown only here.
#[utoipa::path(post, path = "/delegations", request_body = SignedTerms,
    responses((status = OK, body = DelegationDetail)))]
async fn issue_delegation(
    Person { app, me }: Person,
    Json(terms): Json<SignedTerms>,
) -> Answer<DelegationDetail> {
    app.registry.issue_delegation(&me, terms).await.map(Json)
}

/// Drafts a renewal or an extension, for signing. It changes nothing.
#[utoipa::path(post, path = "/delegations/{id}/draft", request_body = Amendment,
    responses((status = OK, body = DraftTerms)))]
async fn draft_amendment(
    Person { app, me }: Person,
    Path(id): Path<DelegationId>,
    Json(amendment): Json<Amendment>,
) -> Answer<DraftTerms> {
    app.registry.draft_amendment(&me, &id, amendment).await.map(Json)
}

/// Renews or extends a delegation on signed terms.
#[utoipa::path(post, path = "/delegations/{id}/amend", request_body = SignedTerms,
    responses((status = OK, body = DelegationDetail)))]
async fn amend_delegation(
    Person { app, me }: Person,
    Path(id): Path<DelegationId>,
    Json(terms): Json<SignedTerms>,
) -> Answer<DelegationDetail> {
    app.registry.amend_delegation(&me, &id, terms).await.map(Json)
}

/// Revokes a delegation and voids its holds.
#[utoipa::path(post, path = "/delegations/{id}/revoke", request_body = Because,
    responses((status = OK, body = Withdrawal<Delegation>)))]
async fn revoke_delegation(
    Person { app, me }: Person,
    Path(id): Path<DelegationId>,
    Json(because): Json<Because>,
) -> Answer<Withdrawal<Delegation>> {
    app.registry.revoke_delegation(&me, &id, because).await.map(Json)
}

/// Lists standing grants.
#[utoipa::path(get, path = "/grants", params(Listing),
    responses((status = OK, body = Page<Grant>)))]
async fn grants(Person { app, me }: Person, Query(listing): Query<Listing>) -> Answer<Page<Grant>> {
    app.registry.grants(&me, &listing).await.map(Json)
}

/// Revokes a standing grant.
#[utoipa::path(post, path = "/grants/{id}/revoke", request_body = Because,
    responses((status = OK, body = Withdrawal<Grant>)))]
async fn revoke_grant(
    Person { app, me }: Person,
    Path(id): Path<GrantId>,
    Json(because): Json<Because>,
) -> Answer<Withdrawal<Grant>> {
    app.registry.revoke_grant(&me, &id, because).await.map(Json)
}
