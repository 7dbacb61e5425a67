//! Reading what happened: calls, effects, grants and the ledger, each as far as a person may.

use super::Registry;
use crate::api::{CallDetail, EarlierAttempt, EffectSummary, Salts};
use crate::ledger::{LedgerEntry, LedgerFilter, RecordKind};
use crate::mcp::protocol::first_text;
use crate::model::approval::{FactChange, Grant};
use crate::model::call::{Call, Part};
use crate::model::ids::CallId;
use crate::model::listing::{CallFilter, Listing, Page};
use crate::model::problem::{Outcome, Problem};
use crate::model::text::Text;
use crate::model::user::User;
use crate::store::{Db, Stored};

impl Registry {
    pub async fn approvals(&self, me: &User, listing: &Listing) -> Outcome<Page<Call>> {
        Ok(self.store.read().await?.approval_page(me, listing).await?)
    }

    pub async fn approval(&self, me: &User, id: &CallId) -> Outcome<CallDetail> {
        self.call(me, id).await
    }

    pub async fn calls(
        &self,
        me: &User,
        listing: &Listing,
        filter: &CallFilter,
    ) -> Outcome<Page<Call>> {
        Ok(self.store.read().await?.call_page(me, filter, listing).await?)
    }

    pub async fn call(&self, me: &User, id: &CallId) -> Outcome<CallDetail> {
        let (mut db, now) = (self.store.read().await?, self.now());
        let call = db.call(id).await?.filter(|call| me.sees_issue_of(&call.issuer));
        let call = call.ok_or_else(|| Problem::not_found("call", id))?;
        let delegation = db.delegation(&call.request.delegation).await?;
        let users = if call.state.is_open() { db.active_users().await? } else { vec![] };
        let may_sign = users.into_iter().filter(|user| call.check_approver(user, now).is_ok());
        let mut detail = CallDetail {
            arguments: None,
            before: vec![],
            after: vec![],
            result: None,
            changes: vec![],
            earlier: earlier_attempt(&mut db, me, &call).await?,
            salts: None,
            may_sign: may_sign.map(|user| user.id).collect(),
            budget: delegation.as_ref().and_then(|it| it.terms.budget),
            spent: delegation.and_then(|it| it.spent),
            incidents: db.incidents_of(id).await?,
            timeline: vec![],
            call: call.shown_to(me),
        };
        detail.timeline = timeline(&mut db, &detail).await?;
        if detail.call.opens_to(me) {
            let arguments = db.payload(id, Part::Arguments).await?;
            if let Some(arguments) = arguments.as_ref().filter(|_| detail.call.state.is_open()) {
                let facts = db.payload(id, Part::Facts).await?.map(|it| it.salt);
                detail.salts = Some(Salts { arguments: arguments.salt.clone(), facts });
            }
            detail.arguments = arguments.map(|it| it.value);
            detail.result = db.payload(id, Part::Result).await?.map(|it| it.value);
            detail.before = db.observations(id, Part::Before).await?;
            detail.after = db.observations(id, Part::After).await?;
            if let Some(old) = detail.call.hold.as_ref().and_then(|hold| hold.replaces.as_ref()) {
                let seen = db.observations(old, Part::Before).await?;
                detail.changes = FactChange::between(&seen, &detail.before);
            }
        }
        Ok(detail)
    }

    pub async fn effects(&self, me: &User, listing: &Listing) -> Outcome<Page<EffectSummary>> {
        let Page { items, next } = self.store.read().await?.effect_page(me, listing).await?;
        Ok(Page { items: items.into_iter().filter_map(EffectSummary::of).collect(), next })
    }

    pub async fn grants(&self, me: &User, listing: &Listing) -> Outcome<Page<Grant>> {
        me.require_staff()?;
        let now = self.now();
        let page = self.store.read().await?.grant_page(now, listing).await?;
        Ok(page.map(|grant| Grant { state: grant.state_at(now), ..grant }))
    }

    pub async fn ledger(
        &self,
        me: &User,
        listing: &Listing,
        filter: &LedgerFilter,
    ) -> Outcome<Page<LedgerEntry>> {
        me.require_staff()?;
        Ok(self.store.read().await?.ledger_page(filter, listing).await?)
    }
}

async fn earlier_attempt(db: &mut Db, me: &User, call: &Call) -> Stored<Option<EarlierAttempt>> {
    let Some(id) = call.hold.as_ref().and_then(|hold| hold.doubt.as_ref()) else { return Ok(None) };
    let Some(earlier) = db.call(id).await?.filter(|it| me.sees_issue_of(&it.issuer)) else {
        return Ok(None);
    };
    let result = db.payload(id, Part::Result).await?.filter(|_| earlier.opens_to(me));
    Ok(Some(EarlierAttempt {
        is_repeated: earlier.repeat == call.repeat,
        error: result.map(|it| Text::clipped(first_text(&it.value), 300)),
        id: earlier.id,
        sent_at: earlier.dispatched_at,
        tool: earlier.request.tool,
        amount: earlier.request.amount,
        effect: earlier.effect,
    }))
}

async fn timeline(db: &mut Db, detail: &CallDetail) -> Stored<Vec<LedgerEntry>> {
    let Call { id, request, grant, .. } = &detail.call;
    let mut entries = db.history(id.as_str()).await?;
    let began = entries.first().map_or(i64::MAX, |entry| entry.seq);
    if let (Some(capability), Some(version)) = (&request.capability, request.version) {
        let admissions = db.history(capability.as_str()).await?.into_iter().filter(|entry| {
            entry.kind == RecordKind::CapabilityAdmitted
                && entry.data["version"] == version.to_string()
        });
        entries.extend(admissions.take_while(|entry| entry.seq < began).last());
    }
    let of_delegation = db.history(request.delegation.as_str()).await?;
    entries.extend(of_delegation.into_iter().filter(|entry| entry.seq < began));
    let incidents = detail.incidents.iter().map(|incident| incident.id.as_str());
    let linked: Vec<_> = incidents.chain(grant.iter().map(|id| id.as_str())).collect();
    for subject in linked {
        entries.extend(db.history(subject).await?);
    }
    entries.sort_by_key(|entry| entry.seq);
    Ok(entries)
}
