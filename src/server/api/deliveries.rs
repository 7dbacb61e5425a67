//! The deliveries of pages.

use axum::Json;
use axum::extract::{Path, Query};
use utoipa_axum::routes;

use super::{Answer, Person, Routes};
use crate::model::alert::Delivery;
use crate::model::ids::DeliveryId;
use crate::model::listing::{Listing, Page};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(deliveries))
        .routes(routes!(delivery))
        .routes(routes!(retry_delivery))
}

/// Lists the deliveries that are failing.
#[utoipa::path(get, path = "/deliveries", params(Listing),
    responses((status = OK, body = Page<Delivery>)))]
async fn deliveries(
    Person { app, me }: Person,
    Query(listing): Query<Listing>,
) -> Answer<Page<Delivery>> {
    app.registry.deliveries(&me, &listing).await.map(Json)
}

/// One delivery.
#[utoipa::path(get, path = "/deliveries/{id}", responses((status = OK, body = Delivery)))]
async fn delivery(Person { app, me }: Person, Path(id): Path<DeliveryId>) -> Answer<Delivery> {
    app.registry.delivery(&me, &id).await.map(Json)
}

/// Tries a failing delivery again at once.
#[utoipa::path(post, path = "/deliveries/{id}/retry", responses((status = OK, body = Delivery)))]
async fn retry_delivery(
    Person { app, me }: Person,
    Path(id): Path<DeliveryId>,
) -> Answer<Delivery> {
    app.registry.retry_delivery(&me, &id).await.map(Json)
}
