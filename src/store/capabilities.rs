//! Capability versions and their drift items.

use super::select::{Order, Select};
use super::sql::{Db, body};
use super::{Stored, Tx};
use crate::model::alert::Topic;
use crate::model::capability::Capability;
use crate::model::digest::Digest;
use crate::model::drift::{Drift, DriftState};
use crate::model::ids::{CapabilityId, DriftId};
use crate::model::listing::{Listing, Page};
use crate::model::text::Text;

impl Db {
    pub async fn version(&mut self, digest: Digest) -> Stored<Option<Capability>> {
        self.one("SELECT body FROM versions WHERE digest = $1", params![&digest]).await
    }

    /// Newest first.
    pub async fn versions_of(&mut self, id: &CapabilityId) -> Stored<Vec<Capability>> {
        self.all(
            "SELECT body FROM versions WHERE capability = $1 ORDER BY number DESC",
            params![id],
        )
        .await
    }

    /// By capability, then oldest first.
    pub async fn versions(&mut self) -> Stored<Vec<Capability>> {
        self.all("SELECT body FROM versions ORDER BY capability, number", vec![]).await
    }

    /// The capability, other than `besides`, that agents see under a name.
    pub async fn bearer_of_name(
        &mut self,
        name: &Text,
        besides: &CapabilityId,
    ) -> Stored<Option<CapabilityId>> {
        let sql = "SELECT capability FROM versions WHERE name = $1 AND capability <> $2 \
            AND state IN ('admitted', 'monitored', 'suspended')";
        self.rows(sql, params![name, besides]).await?.first().map(|row| row.parse(0)).transpose()
    }

    pub async fn count_candidates(&mut self) -> Stored<u64> {
        let sql =
            "SELECT COUNT(*) FROM versions WHERE state IN ('proposed', 'inspected', 'qualified')";
        self.count(sql, vec![]).await
    }

    pub async fn drift(&mut self, id: &DriftId) -> Stored<Option<Drift>> {
        self.one("SELECT body FROM drift WHERE id = $1", params![id]).await
    }

    pub async fn drift_of(&mut self, version: Digest) -> Stored<Vec<Drift>> {
        self.all("SELECT body FROM drift WHERE version = $1 ORDER BY id", params![&version]).await
    }

    pub async fn drift_page(&mut self, listing: &Listing) -> Stored<Page<Drift>> {
        Select::from("drift")
            .when(!listing.all, "state = 'open'")
            .page(self, Order::Ascending, listing)
            .await
    }

    pub async fn count_open_drift(&mut self) -> Stored<u64> {
        self.count("SELECT COUNT(*) FROM drift WHERE state = 'open'", vec![]).await
    }
}

impl Tx {
    pub async fn put_version(&mut self, version: &Capability) -> Stored<()> {
        let sql = "INSERT INTO versions VALUES ($1, $2, $3, $4, $5, $6) \
            ON CONFLICT (digest) DO UPDATE SET state = $5, body = $6";
        let number = i64::from(version.number);
        self.run(
            sql,
            params![
                &version.digest,
                &version.id,
                number,
                &version.name,
                &version.state,
                body(version)
            ],
        )
        .await
    }

    pub async fn put_drift(&mut self, drift: &Drift) -> Stored<()> {
        if drift.state == DriftState::Open
            && let Some(version) = self.version(drift.version).await?
        {
            let (owner, source) = (&version.contract.owner, drift.provider.as_str());
            self.call_for_people(Topic::Drift, drift.id.as_str(), owner, Some(source));
        }
        let sql = "INSERT INTO drift VALUES ($1, $2, $3, $4) ON CONFLICT (id) DO UPDATE SET state = $3, body = $4";
        self.run(sql, params![&drift.id, &drift.version, &drift.state, body(drift)]).await
    }
}
