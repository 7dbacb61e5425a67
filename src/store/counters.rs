//! Rolling totals whose cost does not grow with history.
//!
//! A counter keeps the sum of all that came after a moment. To read it for a later moment, only
//! what lies between the two is added up, and each claim moves the moment on.

use super::sql::{Db, Param};
use super::{Stored, Tx};
use crate::model::call::Call;
use crate::model::capability::Capability;
use crate::model::digest::Digest;
use crate::model::ids::{CallId, CapabilityId};
use crate::model::time::Timestamp;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Counter {
    /// One total of a cap. It counts rows of `claims`.
    Cap(Digest),
    /// A capability's sent calls. It counts rows of `charges`, and so knows of those that earlier
    /// versions sent. Each version has its own, since one without `max_calls` keeps none.
    Calls { version: Digest, capability: CapabilityId },
}

/// A counter's sum, less what lies between its moment and `$2`, or plus that if `$2` is earlier. One
/// that has no row yet has counted nothing after the end of time.
macro_rules! used_since {
    ($counted:literal) => {
        concat!(
            "SELECT '', '', CAST(used - (", $counted, " AND at > since AND at <= $2) + (",
            $counted, " AND at > $2 AND at <= since) AS BIGINT) FROM \
            (SELECT COALESCE(MAX(since), 9223372036854775807) AS since, COALESCE(MAX(used), 0) AS used \
            FROM counters WHERE counter = $1) AS kept"
        )
    };
}

impl Counter {
    pub fn of_calls(version: &Capability) -> Self {
        Self::Calls { version: version.digest, capability: version.id.clone() }
    }

    pub(super) fn key(&self) -> Digest {
        match self {
            Self::Cap(key) | Self::Calls { version: key, .. } => *key,
        }
    }

    /// The sum after `start` is its third column, as for any [`super::Fact`].
    pub(super) fn query(&self, start: Timestamp) -> (&'static str, Vec<Param>) {
        match self {
            Self::Cap(key) => (
                used_since!("SELECT COALESCE(SUM(units), 0) FROM claims WHERE counter = $1"),
                params![key, start],
            ),
            Self::Calls { version, capability } => (
                used_since!("SELECT COUNT(DISTINCT call_id) FROM charges WHERE capability = $3"),
                params![version, start, capability],
            ),
        }
    }
}

impl Db {
    /// The sum of what was counted after `start`.
    pub async fn used_since(&mut self, counter: &Counter, start: Timestamp) -> Stored<i64> {
        if let Some(used) = self.known().and_then(|known| known.used_since(counter, start)) {
            return Ok(used);
        }
        let (sql, params) = counter.query(start);
        self.rows(sql, params).await?.first().map_or(Ok(0), |row| row.int(2))
    }

    /// The newest calls that were counted toward one total of a cap.
    pub async fn calls_under(&mut self, counter: Digest, most: i64) -> Stored<Vec<Call>> {
        let sql = "SELECT body FROM calls WHERE id IN \
            (SELECT call_id FROM claims WHERE counter = $1 ORDER BY at DESC LIMIT $2)";
        self.all(sql, params![&counter, most]).await
    }
}

impl Tx {
    /// Counts a call that is being sent, in a window that begins after `start`. It comes before
    /// the call's charge.
    pub async fn claim(
        &mut self,
        counter: &Counter,
        start: Timestamp,
        call: &CallId,
        units: i64,
    ) -> Stored<()> {
        let used = self.used_since(counter, start).await?.saturating_add(units);
        let key = counter.key();
        self.staged().counters.insert(key, params![&key, start, used]);
        self.known_mut().used.insert(key, (start, used));
        if let Counter::Cap(_) = counter {
            let row = params![call, &key, self.now(), units];
            self.staged().claims.push(row);
        }
        Ok(())
    }

    /// Gives a call's claims back, or makes them again. Doing either twice changes nothing more.
    pub(super) async fn set_claimed(&mut self, call: &Call, is_claimed: bool) -> Stored<()> {
        for cap in &call.caps {
            let share = cap.share.unwrap_or(0);
            let (old, new) = if is_claimed { (0, share) } else { (share, 0) };
            let sql = "UPDATE claims SET units = $4 \
                WHERE call_id = $1 AND counter = $2 AND units = $3 RETURNING at";
            if let Some(row) =
                self.rows(sql, params![&call.id, &cap.counter, old, new]).await?.first()
            {
                let sql = "UPDATE counters SET used = used + $2 WHERE counter = $1 AND since < $3";
                self.run(sql, params![&cap.counter, new - old, row.int(0)?]).await?;
            }
        }
        Ok(())
    }
}
