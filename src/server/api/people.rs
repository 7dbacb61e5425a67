//! Users.

use axum::Json;
use axum::extract::{Path, Query};
use utoipa_axum::routes;

use super::{Answer, Person, Routes};
use crate::api::*;
use crate::model::ids::UserName;
use crate::model::listing::{Listing, Page};
use crate::model::user::User;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(overview))
        .routes(routes!(users))
        .routes(routes!(add_user))
        .routes(routes!(edit_user))
        .routes(routes!(revoke_user))
}

/// Who I am, and what waits for me.
#[utoipa::path(get, path = "/overview", responses((status = OK, body = Overview)))]
async fn overview(Person { app, me }: Person) -> Answer<Overview> {
    app.registry.overview(&me).await.map(Json)
}

/// Lists users.
#[utoipa::path(get, path = "/users", params(Listing), responses((status = OK, body = Page<User>)))]
async fn users(Person { app, me }: Person, Query(listing): Query<Listing>) -> Answer<Page<User>> {
    app.registry.users(&me, &listing).await.map(Json)
}

/// Adds a user, and gives the invite that they log in with.
#[utoipa::path(post, path = "/users", request_body = WithSignature<NewUser>,
    responses((status = OK, body = Invitation)))]
async fn add_user(
    Person { app, me }: Person,
    Json(user): Json<WithSignature<NewUser>>,
) -> Answer<Invitation> {
    app.registry.add_user(&me, user).await.map(Json)
}

/// Replaces a user's roles or groups.
#[utoipa::path(post, path = "/users/{id}/edit", request_body = WithSignature<UserEdit>,
    responses((status = OK, body = User)))]
async fn edit_user(
    Person { app, me }: Person,
    Path(id): Path<UserName>,
    Json(edit): Json<WithSignature<UserEdit>>,
) -> Answer<User> {
    app.registry.edit_user(&me, &id, edit).await.map(Json)
}

/// Ends a user's access.
#[utoipa::path(post, path = "/users/{id}/revoke", request_body = Because,
    responses((status = OK, body = User)))]
async fn revoke_user(
    Person { app, me }: Person,
    Path(id): Path<UserName>,
    Json(because): Json<Because>,
) -> Answer<User> {
    app.registry.revoke_user(&me, &id, because).await.map(Json)
}
