//! The deliveries of pages, as people see them.

use std::sync::Arc;

use crate::model::alert::{Delivery, DeliveryState};
use crate::model::ids::DeliveryId;
use crate::model::listing::{Listing, Page};
use crate::model::problem::{Outcome, Problem};
use crate::model::user::{Role, User};
use crate::refuse;
use crate::store::Store;

pub struct Deliveries {
    pub store: Arc<Store>,
}

impl Deliveries {
    pub async fn deliveries(&self, listing: &Listing) -> Outcome<Page<Delivery>> {
        Ok(self.store.read().await?.delivery_page(self.store.now(), listing).await?)
    }

    pub async fn delivery(&self, id: &DeliveryId) -> Outcome<Delivery> {
        let delivery = self.store.read().await?.delivery(id).await?;
        delivery.ok_or_else(|| Problem::not_found("delivery", id))
    }

    /// Makes a failing delivery due at once.
    pub async fn retry_delivery(&self, me: &User, id: &DeliveryId) -> Outcome<Delivery> {
        let mut tx = self.store.begin().await?;
        let mut delivery =
            tx.delivery(id).await?.ok_or_else(|| Problem::not_found("delivery", id))?;
        if !me.owns(&delivery.alert.owner) {
            me.require(&[Role::Operator, Role::Admin])?;
        }
        if !delivery.state.is_failing() {
            refuse!(Conflict, "{id} is {}, so there is nothing to retry", delivery.state);
        }
        let subject = &delivery.alert.subject;
        if delivery.resolves.is_none()
            && !tx.deliveries_raising(subject.raw()).await?.iter().any(|it| it.id == *id)
        {
            refuse!(Conflict, "{subject} no longer waits for anybody");
        }
        (delivery.state, delivery.next_attempt_at) = (DeliveryState::Retrying, Some(tx.now()));
        tx.put_delivery(&delivery).await?;
        tx.commit().await?;
        Ok(delivery)
    }
}
