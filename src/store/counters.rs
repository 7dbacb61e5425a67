//! Rolling totals whose cost does not grow with history.
//!
//! A counter keeps the sum of all that came after a moment. To read it for a later moment, only
//! what lies between the two is added up, and each claim moves the moment on.

use super::sql::Db;
use super::{Stored, Tx};
use crate::model::call::Call;
use crate::model::capability::Capability;
use crate::model::digest::Digest;
use crate::model::ids::CallId;
use crate::model::time::Timestamp;

#[derive(Clone, Copy)]
pub enum Counter<'a> {
    /// One total of a cap. It counts rows of `claims`.
    Cap(Digest),
    /// A capability's sent calls. It counts rows of `charges`, and so knows of those that earlier
    /// versions sent. Each version has its own, since one without `max_calls` keeps none.
    Calls(&'a Capability),
}

impl Counter<'_> {
    fn key(self) -> Digest {
        match self {
            Self::Cap(key) => key,
            Self::Calls(version) => version.digest,
        }
    }
}

impl Db {
    /// The sum of what was counted after `start`.
    pub async fn used_since(&mut self, counter: Counter<'_>, start: Timestamp) -> Stored<i64> {
        let sql = "SELECT since, used FROM counters WHERE counter = $1";
        let (since, used) = match self.rows(sql, params![&counter.key()]).await?.first() {
            Some(row) => (row.int(0)?, row.int(1)?),
            None => (i64::MAX, 0),
        };
        let start = start.millis();
        Ok(match start >= since {
            true => used - self.counted_between(counter, since, start).await?,
            false => used.saturating_add(self.counted_between(counter, start, since).await?),
        })
    }

    async fn counted_between(&mut self, counter: Counter<'_>, from: i64, to: i64) -> Stored<i64> {
        let (sql, params) = match counter {
            Counter::Cap(key) => (
                "SELECT CAST(COALESCE(SUM(units), 0) AS BIGINT) FROM claims \
                WHERE counter = $1 AND at > $2 AND at <= $3",
                params![&key, from, to],
            ),
            Counter::Calls(version) => (
                "SELECT COUNT(DISTINCT call_id) FROM charges \
                WHERE capability = $1 AND at > $2 AND at <= $3",
                params![&version.id, from, to],
            ),
        };
        self.rows(sql, params).await?.first().map_or(Ok(0), |row| row.int(0))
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
        counter: Counter<'_>,
        start: Timestamp,
        call: &CallId,
        units: i64,
    ) -> Stored<()> {
        let used = self.used_since(counter, start).await?.saturating_add(units);
        let sql = "INSERT INTO counters VALUES ($1, $2, $3) \
            ON CONFLICT (counter) DO UPDATE SET since = $2, used = $3";
        self.run(sql, params![&counter.key(), start, used]).await?;
        if let Counter::Cap(key) = counter {
            let row = params![call, &key, self.now(), units];
            self.run("INSERT INTO claims VALUES ($1, $2, $3, $4)", row).await?;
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
