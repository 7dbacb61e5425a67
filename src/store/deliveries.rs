//! Messages on their way to the receivers of pages.

use super::outbox::UNDECIDED;
use super::select::{Order, Select};
use super::sql::{Db, body};
use super::{Stored, Tx};
use crate::model::alert::Delivery;
use crate::model::ids::DeliveryId;
use crate::model::listing::{Listing, Page};
use crate::model::time::{Span, Timestamp};

const FAILING: &str = "state IN ('retrying', 'failed')";
/// For how long one that has failed for good is still put in front of people.
const SHOWN_FOR: Span = Span::days(7);
const KEPT_FOR: Span = Span::days(30);

impl Db {
    pub async fn delivery(&mut self, id: &DeliveryId) -> Stored<Option<Delivery>> {
        self.one("SELECT body FROM deliveries WHERE id = $1", params![id]).await
    }

    /// The pages for a subject that is still in the outbox.
    pub async fn deliveries_raising(&mut self, subject: &str) -> Stored<Vec<Delivery>> {
        self.all("SELECT body FROM deliveries WHERE raises = $1 ORDER BY id", params![subject])
            .await
    }

    /// What a receiver should be sent next, unless it has asked for a pause.
    pub async fn next_delivery(
        &mut self,
        receiver: &str,
        now: Timestamp,
    ) -> Stored<Option<Delivery>> {
        let sql = format!(
            "SELECT body FROM deliveries WHERE receiver = $1 AND due_at <= $2 \
            AND claimed_until <= $2 \
            AND NOT EXISTS (SELECT 1 FROM pauses WHERE pauses.receiver = $1 AND ends_at > $2) \
            AND (raises IS NULL OR EXISTS \
                (SELECT 1 FROM outbox WHERE outbox.subject = deliveries.raises AND {UNDECIDED})) \
            ORDER BY due_at, id LIMIT 1"
        );
        self.one(&sql, params![receiver, now]).await
    }

    /// Those that were due by then, and that no server has taken up.
    pub async fn deliveries_due_by(&mut self, by: Timestamp) -> Stored<Vec<Delivery>> {
        self.all("SELECT body FROM deliveries WHERE due_at <= $1 LIMIT 500", params![by]).await
    }

    pub async fn delivery_page(
        &mut self,
        now: Timestamp,
        listing: &Listing,
    ) -> Stored<Page<Delivery>> {
        Select::from("deliveries")
            .when(!listing.all, FAILING)
            .given("changed_at > ?", (!listing.all).then(|| now - SHOWN_FOR))
            .page(self, Order::Descending, listing)
            .await
    }

    pub async fn count_failing_deliveries(&mut self, now: Timestamp) -> Stored<u64> {
        let sql = format!("SELECT COUNT(*) FROM deliveries WHERE {FAILING} AND changed_at > $1");
        self.count(&sql, params![now - SHOWN_FOR]).await
    }

    pub async fn has_old_deliveries(&mut self, now: Timestamp) -> Stored<bool> {
        let sql = format!("SELECT id FROM deliveries WHERE {OLD} LIMIT 1");
        Ok(!self.rows(&sql, params![now - KEPT_FOR]).await?.is_empty())
    }
}

const OLD: &str =
    "state IN ('delivered', 'failed', 'cancelled') AND changed_at < $1 AND raises IS NULL";

impl Tx {
    /// Stores a delivery, and ends any claim on it.
    pub async fn put_delivery(&mut self, delivery: &Delivery) -> Stored<()> {
        let Delivery { id, receiver, state, next_attempt_at, .. } = delivery;
        let raises = delivery.resolves.is_none().then_some(&delivery.alert.subject);
        let sql = "INSERT INTO deliveries VALUES ($1, $2, $3, $4, $5, 0, $6, $7) ON CONFLICT (id) \
            DO UPDATE SET state = $4, due_at = $5, claimed_until = 0, changed_at = $6, body = $7";
        let row = params![
            id,
            receiver.raw(),
            raises,
            state,
            *next_attempt_at,
            self.now(),
            body(delivery)
        ];
        self.run(sql, row).await
    }

    /// Keeps other servers off a delivery while this one sends it.
    pub async fn claim_delivery(&mut self, delivery: &Delivery, until: Timestamp) -> Stored<()> {
        let sql = "UPDATE deliveries SET claimed_until = $2, body = $3 WHERE id = $1";
        self.run(sql, params![&delivery.id, until, body(delivery)]).await
    }

    /// Nothing goes to the receiver before `until`, from any server.
    pub async fn pause_receiver(&mut self, receiver: &str, until: Timestamp) -> Stored<()> {
        let sql =
            "INSERT INTO pauses VALUES ($1, $2) ON CONFLICT (receiver) DO UPDATE SET ends_at = $2";
        self.run(sql, params![receiver, until]).await
    }

    pub async fn forget_old_deliveries(&mut self) -> Stored<()> {
        let before = self.now() - KEPT_FOR;
        self.run(&format!("DELETE FROM deliveries WHERE {OLD}"), params![before]).await
    }
}
