//! Delegations, standing grants and stops.

use super::select::{Order, Select};
use super::sql::{Db, body};
use super::{Stored, Tx};
use crate::model::approval::{Grant, GrantState};
use crate::model::delegation::Delegation;
use crate::model::digest::Digest;
use crate::model::ids::{DelegationId, GrantId, StopId, UserName};
use crate::model::listing::{Listing, Page};
use crate::model::secret::Secret;
use crate::model::stop::Stop;
use crate::model::text::Text;
use crate::model::time::Timestamp;

/// A subject is outside text, which a column could not always hold.
fn subject_hash(subject: &Text) -> Digest {
    Digest::of_bytes(subject.raw().as_bytes())
}

impl Db {
    pub async fn delegation(&mut self, id: &DelegationId) -> Stored<Option<Delegation>> {
        if let Some(delegation) = self.known().and_then(|known| known.delegations.get(id)) {
            return Ok(Some(delegation.clone()));
        }
        self.one("SELECT body FROM delegations WHERE id = $1", params![id]).await
    }

    pub async fn delegation_by_token(&mut self, hash: Digest) -> Stored<Option<Delegation>> {
        self.one("SELECT body FROM delegations WHERE token_hash = $1", params![&hash]).await
    }

    /// The one in force, or else the last to expire.
    pub async fn delegation_by_subject(&mut self, subject: &Text) -> Stored<Option<Delegation>> {
        let sql = "SELECT body FROM delegations WHERE subject_hash = $1 \
            ORDER BY live_until DESC, id DESC LIMIT 1";
        self.one(sql, params![&subject_hash(subject)]).await
    }

    pub async fn live_delegations(&mut self, now: Timestamp) -> Stored<Vec<Delegation>> {
        self.all("SELECT body FROM delegations WHERE live_until > $1", params![now]).await
    }

    /// The few of one issuer's that end soonest after `after`.
    pub async fn delegations_ending(
        &mut self,
        issuer: &UserName,
        after: Timestamp,
    ) -> Stored<Vec<Delegation>> {
        let sql = "SELECT body FROM delegations WHERE live_until > $1 AND issuer = $2 ORDER BY live_until LIMIT 50";
        self.all(sql, params![after, issuer]).await
    }

    pub async fn delegation_page(
        &mut self,
        issuer: Option<&UserName>,
        now: Timestamp,
        listing: &Listing,
    ) -> Stored<Page<Delegation>> {
        Select::from("delegations")
            .given("issuer = ?", issuer)
            .given("live_until > ?", (!listing.all).then_some(now))
            .page(self, Order::Descending, listing)
            .await
    }

    pub async fn grant(&mut self, id: &GrantId) -> Stored<Option<Grant>> {
        self.one("SELECT body FROM grants WHERE id = $1", params![id]).await
    }

    pub async fn live_grants(&mut self, now: Timestamp) -> Stored<Vec<Grant>> {
        self.all("SELECT body FROM grants WHERE live_until > $1 ORDER BY id", params![now]).await
    }

    pub async fn live_grants_of(
        &mut self,
        delegation: &DelegationId,
        now: Timestamp,
    ) -> Stored<Vec<Grant>> {
        let sql = "SELECT body FROM grants WHERE delegation = $1 AND live_until > $2 ORDER BY id";
        self.all(sql, params![delegation, now]).await
    }

    pub async fn grant_page(&mut self, now: Timestamp, listing: &Listing) -> Stored<Page<Grant>> {
        let live = (!listing.all).then_some(now);
        Select::from("grants")
            .given("live_until > ?", live)
            .page(self, Order::Descending, listing)
            .await
    }

    pub async fn stop(&mut self, id: &StopId) -> Stored<Option<Stop>> {
        self.one("SELECT body FROM stops WHERE id = $1", params![id]).await
    }

    pub async fn active_stops(&mut self) -> Stored<Vec<Stop>> {
        self.all("SELECT body FROM stops WHERE state = 'active' ORDER BY id", vec![]).await
    }

    pub async fn stop_page(&mut self, listing: &Listing) -> Stored<Page<Stop>> {
        Select::from("stops")
            .when(!listing.all, "state = 'active'")
            .page(self, Order::Descending, listing)
            .await
    }
}

impl Tx {
    pub async fn add_delegation(&mut self, delegation: &Delegation, token: &Secret) -> Stored<()> {
        let Delegation { id, issuer, terms, .. } = delegation;
        let (hash, subject) = (token.hash(), terms.subject.as_ref().map(subject_hash));
        let sql = "INSERT INTO delegations VALUES ($1, $2, $3, $4, $5, $6)";
        let row = params![id, &hash, issuer, terms.expires_at, body(delegation), subject.as_ref()];
        self.run(sql, row).await
    }

    pub async fn replace_delegation_token(
        &mut self,
        id: &DelegationId,
        token: &Secret,
    ) -> Stored<()> {
        let sql = "UPDATE delegations SET token_hash = $2 WHERE id = $1";
        self.run(sql, params![id, &token.hash()]).await
    }

    pub async fn update_delegation(&mut self, delegation: &Delegation) -> Stored<()> {
        let live_until = delegation.revocation.is_none().then_some(delegation.terms.expires_at);
        let sql = "UPDATE delegations SET live_until = $2, body = $3 WHERE id = $1";
        self.run(sql, params![&delegation.id, live_until.unwrap_or_default(), body(delegation)])
            .await
    }

    pub async fn put_grant(&mut self, grant: &Grant) -> Stored<()> {
        let live_until = (grant.state == GrantState::Active).then_some(grant.expires_at);
        let sql = "INSERT INTO grants VALUES ($1, $2, $3, $4) \
            ON CONFLICT (id) DO UPDATE SET live_until = $3, body = $4";
        self.run(
            sql,
            params![&grant.id, &grant.delegation, live_until.unwrap_or_default(), body(grant)],
        )
        .await
    }

    pub async fn put_stop(&mut self, stop: &Stop) -> Stored<()> {
        let sql = "INSERT INTO stops VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET state = $2, body = $3";
        self.run(sql, params![&stop.id, &stop.state, body(stop)]).await
    }
}
