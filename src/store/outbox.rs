//! What waits for a person: the source of pages.

use std::collections::{BTreeMap, BTreeSet};

use super::sql::{Db, Param, placeholders};
use super::{Stored, Tx};
use crate::model::alert::Topic;
use crate::model::ids::GroupName;
use crate::model::time::{Span, Timestamp};

/// True of an outbox row whose subject still waits. Asking the subject itself means that no way
/// of deciding it can forget to end its pages.
pub(super) const UNDECIDED: &str = "CASE outbox.topic \
    WHEN 'hold' THEN COALESCE((SELECT state FROM calls WHERE id = outbox.subject), '') = 'held' \
    WHEN 'drift' THEN COALESCE((SELECT state FROM drift WHERE id = outbox.subject), '') = 'open' \
    ELSE COALESCE((SELECT state FROM incidents WHERE id = outbox.subject), '') = 'open' END";

/// The source of what is about the whole registry, which every group's receivers are told.
const REGISTRY: &str = "registry";

const AT_A_TIME: usize = 100;

/// A hold, drift item or incident that was put to people.
pub struct Waiting {
    pub topic: Topic,
    pub subject: String,
    pub owner: GroupName,
    pub since: Timestamp,
    /// Subjects of one source share a rate of pages.
    pub source: String,
}

pub struct Backlog {
    pub depth: i64,
    pub oldest: Timestamp,
}

impl Db {
    /// What has waited since `before`, that a receiver has not been told of, and whose source may
    /// page it now. No groups means all.
    pub async fn unpaged(
        &mut self,
        receiver: &str,
        topics: &BTreeSet<Topic>,
        groups: &BTreeSet<GroupName>,
        before: Timestamp,
        now: Timestamp,
    ) -> Stored<Vec<Waiting>> {
        let mut params = params![receiver, before, now];
        let mut filter = format!("topic IN ({})", placeholders(4, topics.len()));
        params.extend(topics.iter().map(Param::from));
        if !groups.is_empty() {
            let owners = placeholders(params.len() + 1, groups.len());
            filter += &format!(" AND (owner IN ({owners}) OR source = '{REGISTRY}')");
            params.extend(groups.iter().map(Param::from));
        }
        let condition = format!(
            "at <= $2 AND {filter} AND NOT EXISTS \
            (SELECT 1 FROM deliveries WHERE raises = outbox.subject AND receiver = $1) \
            AND NOT EXISTS (SELECT 1 FROM merged_pages \
                WHERE merged_pages.subject = outbox.subject AND receiver = $1) \
            AND NOT EXISTS (SELECT 1 FROM page_rates \
                WHERE page_rates.source = outbox.source AND receiver = $1 AND opens_at > $3) \
            AND {UNDECIDED}"
        );
        self.waiting_where(&condition, params).await
    }

    /// What no longer waits. One whose page is on the wire is left until that attempt has ended,
    /// so that the end of a page cannot overtake its start.
    pub async fn decided(&mut self, now: Timestamp) -> Stored<Vec<Waiting>> {
        let condition = format!(
            "NOT ({UNDECIDED}) AND NOT EXISTS \
            (SELECT 1 FROM deliveries WHERE raises = outbox.subject AND claimed_until > $1)"
        );
        self.waiting_where(&condition, params![now]).await
    }

    async fn waiting_where(&mut self, condition: &str, params: Vec<Param>) -> Stored<Vec<Waiting>> {
        let sql = format!(
            "SELECT topic, subject, owner, at, source FROM outbox WHERE {condition} \
            ORDER BY at LIMIT {AT_A_TIME}"
        );
        let mut found = Vec::new();
        for row in self.rows(&sql, params).await? {
            found.push(Waiting {
                topic: row.parse(0)?,
                subject: row.text(1)?.to_owned(),
                owner: row.parse(2)?,
                since: Timestamp::from_millis(row.int(3)?),
                source: row.text(4)?.to_owned(),
            });
        }
        Ok(found)
    }

    /// A topic under which nothing waits is left out.
    pub async fn backlogs(&mut self) -> Stored<BTreeMap<Topic, Backlog>> {
        let sql =
            format!("SELECT topic, COUNT(*), MIN(at) FROM outbox WHERE {UNDECIDED} GROUP BY topic");
        let mut backlogs = BTreeMap::new();
        for row in self.rows(&sql, vec![]).await? {
            let oldest = Timestamp::from_millis(row.int(2)?);
            backlogs.insert(row.parse(0)?, Backlog { depth: row.int(1)?, oldest });
        }
        Ok(backlogs)
    }
}

impl Tx {
    /// Saying so again of the same subject changes nothing. `cause` is the agent, capability or
    /// provider that brought it about.
    pub(super) fn call_for_people(
        &mut self,
        topic: Topic,
        subject: &str,
        owner: &GroupName,
        cause: Option<&str>,
    ) {
        let source = cause.map_or(REGISTRY.to_owned(), |cause| format!("{topic} {owner} {cause}"));
        let row = params![subject, &topic, owner, self.now(), source];
        self.staged().outbox.push(row);
    }

    /// Counts a page against its source, which may send `burst` at once and then one `every` so
    /// often. False if it must now wait.
    pub async fn count_page(
        &mut self,
        receiver: &str,
        source: &str,
        burst: u32,
        every: Span,
    ) -> Stored<bool> {
        let (now, every) = (self.now().millis(), every.millis());
        let rested = now.saturating_sub(every.saturating_mul(i64::from(burst) - 1));
        self.run("DELETE FROM page_rates WHERE opens_at < $1", params![rested]).await?;
        let sql = "INSERT INTO page_rates VALUES ($1, $2, $3) ON CONFLICT (receiver, source) \
            DO UPDATE SET opens_at = page_rates.opens_at + $4 RETURNING opens_at";
        let rows = self.rows(sql, params![receiver, source, rested + every, every]).await?;
        Ok(rows.first().map(|row| row.int(0)).transpose()? <= Some(now))
    }

    pub async fn merge_page(&mut self, receiver: &str, subject: &str, with: &str) -> Stored<()> {
        self.run("INSERT INTO merged_pages VALUES ($1, $2, $3)", params![subject, receiver, with])
            .await
    }

    /// Takes a subject out of the outbox. Should it wait again, that is a new page. Those that
    /// were merged into its page are paged anew, since that page is being resolved.
    pub async fn close_subject(&mut self, subject: &str) -> Stored<()> {
        let sql = "DELETE FROM merged_pages WHERE subject = $1 OR paged_with = $1";
        self.run(sql, params![subject]).await?;
        self.run("UPDATE deliveries SET raises = NULL WHERE raises = $1", params![subject]).await?;
        self.run("DELETE FROM outbox WHERE subject = $1", params![subject]).await
    }
}
