//! Calls, and the payloads that lie beside them.

use std::collections::BTreeSet;

use super::call_row::CallRow;
use super::select::{Order, Select, has_words};
use super::sql::{Db, Param, body, placeholders};
use super::{Prepared, Stored, Tx};
use crate::ledger::Actor;
use crate::model::alert::Topic;
use crate::model::call::{Call, CallView, Ending, Observation, Part, PayloadAccess, SaltedPayload};
use crate::model::digest::Digest;
use crate::model::ids::{CallId, CapabilityId, DelegationId, GroupName};
use crate::model::listing::{CallFilter, Listing, Page};
use crate::model::reason::Denial;
use crate::model::text::Text;
use crate::model::time::Timestamp;
use crate::model::user::User;

/// Spelled so that both databases use the partial index on live calls.
const HELD: &str = "due_at IS NOT NULL AND state = 'held'";

impl Db {
    pub async fn call(&mut self, id: &CallId) -> Stored<Option<Call>> {
        self.one("SELECT body FROM calls WHERE id = $1", params![id]).await
    }

    /// The calls that a repeat with this key has to reckon with: the live ones, the last sent,
    /// the last that succeeded, and the last few that ended unsent.
    pub async fn calls_with_key(&mut self, key: Digest) -> Stored<Vec<Call>> {
        if self.known().is_some_and(|known| known.repeated.get(&key) == Some(&false)) {
            return Ok(vec![]);
        }
        let sql = "SELECT body FROM calls WHERE repeat_key = $1 ORDER BY \
            CASE WHEN due_at IS NOT NULL OR state = 'unknown' THEN 0 ELSE 1 END, \
            COALESCE(dispatched_at, 0) DESC, id DESC LIMIT 16";
        let mut calls: Vec<Call> = self.all(sql, params![&key]).await?;
        if calls.len() == 16 {
            let sql = "SELECT body FROM calls WHERE repeat_key = $1 \
                AND (due_at IS NOT NULL OR state = 'denied') ORDER BY id DESC LIMIT 256";
            calls.extend(self.all(sql, params![&key]).await?);
            let sql = "SELECT body FROM calls WHERE repeat_key = $1 AND dispatched_at IS NOT NULL \
                ORDER BY dispatched_at DESC, id DESC LIMIT 1";
            calls.extend(self.one(sql, params![&key]).await?);
            let sql = "SELECT body FROM calls WHERE repeat_key = $1 AND state = 'succeeded' \
                ORDER BY dispatched_at DESC, id DESC LIMIT 1";
            calls.extend(self.one(sql, params![&key]).await?);
        }
        Ok(calls)
    }

    /// Calls that are held, approved or in flight.
    pub async fn live_calls(&mut self) -> Stored<Vec<Call>> {
        self.all("SELECT body FROM calls WHERE due_at IS NOT NULL", vec![]).await
    }

    pub async fn calls_to_run_on_approval(&mut self) -> Stored<Vec<Call>> {
        let sql = "SELECT body FROM calls WHERE due_at IS NOT NULL AND state = 'approved'";
        let mut calls: Vec<Call> = self.all(sql, vec![]).await?;
        calls.retain(|call| call.hold.as_ref().is_some_and(|hold| hold.run_on_approval));
        Ok(calls)
    }

    pub async fn calls_in_flight(&mut self) -> Stored<Vec<Call>> {
        let sql = "SELECT body FROM calls WHERE due_at IS NOT NULL \
            AND state IN ('running', 'succeeded', 'failed', 'unknown')";
        self.all(sql, vec![]).await
    }

    pub async fn calls_due(&mut self, now: Timestamp) -> Stored<Vec<Call>> {
        self.all(
            "SELECT body FROM calls WHERE due_at <= $1 ORDER BY due_at LIMIT 500",
            params![now],
        )
        .await
    }

    pub async fn count_holds_of(&mut self, delegation: &DelegationId) -> Stored<u64> {
        let sql = format!("SELECT COUNT(*) FROM calls WHERE {HELD} AND delegation = $1");
        self.count(&sql, params![delegation]).await
    }

    /// The oldest of a delegation's held calls.
    pub async fn holds_of(&mut self, delegation: &DelegationId, most: usize) -> Stored<Vec<Call>> {
        let sql = format!(
            "SELECT body FROM calls WHERE {HELD} AND delegation = $1 ORDER BY id LIMIT {most}"
        );
        self.all(&sql, params![delegation]).await
    }

    /// How many calls are held for these owner groups, and the newest of them.
    pub async fn holds_for(
        &mut self,
        groups: &BTreeSet<GroupName>,
    ) -> Stored<(u64, Option<CallId>)> {
        if groups.is_empty() {
            return Ok((0, None));
        }
        let owners = placeholders(1, groups.len());
        let sql =
            format!("SELECT COUNT(*), MAX(id) FROM calls WHERE {HELD} AND owner IN ({owners})");
        match self.rows(&sql, groups.iter().map(Param::from).collect()).await?.first() {
            Some(row) if row.int(0)? > 0 => Ok((row.int(0)?.unsigned_abs(), Some(row.parse(1)?))),
            _ => Ok((0, None)),
        }
    }

    pub async fn approval_page(&mut self, me: &User, listing: &Listing) -> Stored<Page<CallView>> {
        let (which, order) = if listing.all {
            ("quorum IS NOT NULL", Order::Descending)
        } else {
            (HELD, Order::Ascending)
        };
        self.page_for(me, Select::from("calls").when(true, which), None, order, listing).await
    }

    pub async fn call_page(
        &mut self,
        me: &User,
        filter: &CallFilter,
        listing: &Listing,
    ) -> Stored<Page<CallView>> {
        self.page_for(me, matching(filter), filter.rule.as_ref(), Order::Descending, listing).await
    }

    /// Newest first, with all that no one person may see.
    pub async fn whole_calls(
        &mut self,
        filter: &CallFilter,
        listing: &Listing,
    ) -> Stored<Page<Call>> {
        matching(filter).page(self, Order::Descending, listing).await
    }

    /// A capability's newest calls, whole.
    pub async fn recent_calls(&mut self, id: &CapabilityId, most: usize) -> Stored<Vec<Call>> {
        let listing = Listing { limit: Some(most), ..Listing::default() };
        let select = Select::from("calls").given("capability = ?", Some(id));
        Ok(select.page(self, Order::Descending, &listing).await?.items)
    }

    /// Calls as `me` may see them. A search finds only what is shown, and its cursor tells nothing
    /// of the calls that matched in a hidden field.
    async fn page_for(
        &mut self,
        me: &User,
        select: Select,
        rule: Option<&Text>,
        order: Order,
        listing: &Listing,
    ) -> Stored<Page<CallView>> {
        let select = select.given("issuer = ?", me.confined_to());
        let size = listing.size();
        let mut items = Vec::new();
        let mut rest = listing.clone();
        loop {
            let page: Page<Call> = select.clone().page(self, order, &rest).await?;
            let is_wanted = |call: &&Call| rule.is_none_or(|it| call.held_by().contains(it));
            let views = page.items.iter().filter(is_wanted).filter_map(|call| call.view_for(me));
            if listing.search.is_none() && rule.is_none() {
                return Ok(Page { items: views.collect(), next: page.next });
            }
            items.extend(views.filter(|view| has_words(view, listing)));
            rest.cursor = page.next;
            if items.len() > size || rest.cursor.is_none() {
                let last = items.get(size - 1).filter(|_| items.len() > size);
                let next = last.map(|call| call.id.to_string());
                items.truncate(size);
                return Ok(Page { items, next });
            }
        }
    }

    /// The newest calls that were sent to a provider.
    pub async fn sent_page(
        &mut self,
        filter: &CallFilter,
        listing: &Listing,
    ) -> Stored<Page<Call>> {
        matching(filter)
            .when(true, "dispatched_at IS NOT NULL")
            .page(self, Order::Descending, listing)
            .await
    }

    pub async fn effect_page(
        &mut self,
        me: &User,
        filter: &CallFilter,
        listing: &Listing,
    ) -> Stored<Page<CallView>> {
        let select = matching(filter).when(true, "effect IS NOT NULL");
        self.page_for(me, select, filter.rule.as_ref(), Order::Descending, listing).await
    }

    pub async fn count_calls(
        &mut self,
        capability: &CapabilityId,
        from: Timestamp,
        to: Timestamp,
    ) -> Stored<u64> {
        let sql = "SELECT COUNT(*) FROM calls WHERE capability = $1 AND id >= $2 AND id < $3";
        self.count(sql, params![capability, &CallId::floor(from), &CallId::floor(to)]).await
    }

    pub async fn has_verified_effect(&mut self, capability: &CapabilityId) -> Stored<bool> {
        let sql = "SELECT id FROM calls WHERE effect = 'verified' AND capability = $1 LIMIT 1";
        Ok(!self.rows(sql, params![capability]).await?.is_empty())
    }

    /// A payload that is to be shown to a person, or to decide what a person is shown.
    pub async fn payload_for_person(
        &mut self,
        access: PayloadAccess<'_>,
        part: Part,
    ) -> Stored<Option<SaltedPayload>> {
        self.payload(&access.call().id, part).await
    }

    /// A payload for the server's own use.
    pub async fn payload(&mut self, call: &CallId, part: Part) -> Stored<Option<SaltedPayload>> {
        self.one("SELECT body FROM payloads WHERE call_id = $1 AND part = $2", params![call, &part])
            .await
    }

    /// The `before` or `after` payload. Empty if there was no observer, or if it is erased.
    pub async fn observations(&mut self, call: &CallId, part: Part) -> Stored<Vec<Observation>> {
        Ok(Observation::all_in(self.payload(call, part).await?))
    }
}

pub(super) fn matching(filter: &CallFilter) -> Select {
    Select::from("calls")
        .given("agent = ?", filter.agent.as_ref())
        .given("tenant = ?", filter.tenant.as_ref())
        .given("capability = ?", filter.capability.as_ref())
        .given("delegation = ?", filter.delegation.as_ref())
        .given("state = ?", filter.state.as_ref())
        .given("id >= ?", filter.since.map(CallId::floor).as_ref())
        .given("id < ?", filter.until.map(CallId::floor).as_ref())
        .when(filter.held || filter.rule.is_some(), "quorum IS NOT NULL")
}

impl Tx {
    pub fn put_call(&mut self, call: &Call) {
        self.put_call_row(CallRow::of(call));
    }

    pub(super) fn put_call_row(&mut self, row: CallRow) {
        if let Some((owner, agent)) = &row.waits_for {
            self.call_for_people(Topic::Hold, row.id.as_str(), owner, Some(agent.as_str()));
        }
        if row.is_remembered {
            self.changed.push(row.id.clone());
        }
        self.known_mut().repeated.extend(row.repeat_key.map(|key| (key, true)));
        self.staged().calls.insert(row.id, row.columns);
    }

    /// Ends a call that was never sent, as expired, withdrawn or voided.
    pub fn end_call(&mut self, actor: impl Into<Actor>, call: &mut Call, how: Ending, why: Denial) {
        let mut rows = Prepared::default();
        rows.end_call(actor, call, how, why, self.now());
        self.apply(rows);
    }

    pub fn put_payload(&mut self, call: &CallId, part: Part, payload: &SaltedPayload) {
        let row = params![call, &part, body(payload)];
        self.staged().payloads.insert((call.clone(), part), row);
    }
}
