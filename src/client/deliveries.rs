//! Pages on their way to the receivers of `[[notify]]`.

use super::{Client, Result};
use crate::model::alert::Delivery;
use crate::model::ids::DeliveryId;
use crate::model::listing::{Listing, Page};

impl Client {
    /// Those that are failing, newest first; with `all`, the rest too.
    pub async fn deliveries(&self, listing: &Listing) -> Result<Page<Delivery>> {
        self.0.transport.get("v1/deliveries", listing).await
    }

    pub async fn delivery(&self, id: &DeliveryId) -> Result<Delivery> {
        self.0.transport.get(&format!("v1/deliveries/{id}"), &()).await
    }

    /// Tries a failing delivery again at once.
    pub async fn retry_delivery(&self, id: &DeliveryId) -> Result<Delivery> {
        self.0.transport.post(&format!("v1/deliveries/{id}/retry"), &serde_json::json!({})).await
    }
}
