//! Reading calls and their effects, each as far as a person may.

use std::sync::Arc;

use super::origins::explain_targets;
use super::recent::recent_calls;
use super::remember::grant_offers;
use crate::api::{CallDetail, EarlierAttempt, EffectSummary, Salts};
use crate::authority::{Authority, Snapshot};
use crate::gates::authorize::read_caps;
use crate::ledger::{LedgerEntry, RecordKind};
use crate::mcp::protocol::first_text;
use crate::model::call::FactChange;
use crate::model::call::{Call, CallState, CallStatus, CallView, Observation, Part, PayloadAccess};
use crate::model::ids::CallId;
use crate::model::listing::{CallFilter, Listing, Page};
use crate::model::problem::{Outcome, Problem};
use crate::model::text::Text;
use crate::model::time::Timestamp;
use crate::model::user::User;
use crate::store::{Db, Store, Stored};

pub struct CallRecords {
    pub store: Arc<Store>,
    pub authority: Arc<Authority>,
}

impl CallRecords {
    pub async fn approvals(&self, me: &User, listing: &Listing) -> Outcome<Page<CallView>> {
        Ok(self.store.read().await?.approval_page(me, listing).await?)
    }

    pub async fn calls(
        &self,
        me: &User,
        listing: &Listing,
        filter: &CallFilter,
    ) -> Outcome<Page<CallView>> {
        Ok(self.store.read().await?.call_page(me, filter, listing).await?)
    }

    pub async fn call(&self, me: &User, id: &CallId) -> Outcome<CallDetail> {
        let snapshot = self.authority.snapshot().await?;
        let mut db = self.store.read().await?;
        let call = db.call(id).await?.ok_or_else(|| Problem::not_found("call", id))?;
        describe(&mut db, &snapshot, me, &call, self.store.now()).await
    }

    pub async fn effects(
        &self,
        me: &User,
        listing: &Listing,
        filter: &CallFilter,
    ) -> Outcome<Page<EffectSummary>> {
        let Page { items, next } =
            self.store.read().await?.effect_page(me, filter, listing).await?;
        Ok(Page { items: items.into_iter().filter_map(EffectSummary::of).collect(), next })
    }
}

pub(super) async fn describe(
    db: &mut Db,
    snapshot: &Snapshot,
    me: &User,
    call: &Call,
    now: Timestamp,
) -> Outcome<CallDetail> {
    let id = &call.id;
    let view = call.view_for(me).ok_or_else(|| Problem::not_found("call", id))?;
    let version = call.request.version.and_then(|digest| snapshot.version(digest));
    let rules = version.and_then(|it| it.compiled().ok());
    let delegation = db.delegation(&call.request.delegation).await?;
    let users = if call.is_open() { db.active_users().await? } else { vec![] };
    let may_sign = users.into_iter().filter(|user| call.check_approver(user, now).is_ok());
    let mut detail = CallDetail {
        arguments: None,
        before: vec![],
        after: vec![],
        result: None,
        changes: vec![],
        earlier: earlier_attempt(db, me, call).await?,
        asked: None,
        amount_argument: rules.and_then(|it| it.rules.amount_argument()),
        recent: vec![],
        grant_offers: vec![],
        salts: None,
        may_sign: may_sign.map(|user| user.id).collect(),
        budget: delegation.as_ref().and_then(|it| it.terms.budget),
        spent: delegation.as_ref().and_then(|it| it.spent),
        incidents: db.incidents_of(id).await?,
        timeline: vec![],
        call: view,
    };
    if let Some(version) = version.filter(|_| call.state() == CallState::Held) {
        read_caps(db, &mut detail.call.caps, now).await?;
        detail.recent = recent_calls(db, me, call, version.contract()).await?;
    }
    detail.timeline = timeline(db, &detail).await?;
    if let Some(access) = call.payloads_for(me) {
        add_payloads(db, access, &mut detail).await?;
        let targets: Vec<_> = detail.before.iter().flat_map(|seen| seen.targets.clone()).collect();
        explain_targets(db, call, &targets, &mut detail.call.targets).await?;
        if let Some((arguments, delegation)) = detail.arguments.as_ref().zip(delegation) {
            detail.grant_offers =
                grant_offers(db, snapshot, &delegation.terms, call, arguments).await?;
        }
    }
    Ok(detail)
}

async fn add_payloads(
    db: &mut Db,
    access: PayloadAccess<'_>,
    detail: &mut CallDetail,
) -> Stored<()> {
    let call = access.call();
    let arguments = db.payload_for_person(access, Part::Arguments).await?;
    if let Some(arguments) = arguments.as_ref().filter(|_| call.is_open()) {
        let facts = db.payload_for_person(access, Part::Facts).await?.map(|it| it.salt);
        detail.salts = Some(Salts { arguments: arguments.salt.clone(), facts });
    }
    detail.arguments = arguments.map(|it| it.value);
    detail.result = db.payload_for_person(access, Part::Result).await?.map(|it| it.value);
    detail.before = Observation::all_in(db.payload_for_person(access, Part::Before).await?);
    detail.after = Observation::all_in(db.payload_for_person(access, Part::After).await?);
    // A call that this one takes the place of has the same owners and delegation.
    if let Some(asked) = &call.request.in_place_of {
        detail.asked = db.payload(asked, Part::Arguments).await?.map(|it| it.value);
    }
    if let Some(old) = call.hold.as_ref().and_then(|hold| hold.replaces.as_ref()) {
        let seen = db.observations(old, Part::Before).await?;
        detail.changes = FactChange::between(&seen, &detail.before);
    }
    Ok(())
}

async fn earlier_attempt(db: &mut Db, me: &User, call: &Call) -> Stored<Option<EarlierAttempt>> {
    let Some(id) = call.hold.as_ref().and_then(|hold| hold.doubt.as_ref()) else { return Ok(None) };
    let Some(earlier) = db.call(id).await?.filter(|it| me.sees_issue_of(&it.issuer)) else {
        return Ok(None);
    };
    let result = match earlier.payloads_for(me) {
        Some(access) if earlier.state() != CallState::Succeeded => {
            db.payload_for_person(access, Part::Result).await?
        }
        _ => None,
    };
    Ok(Some(EarlierAttempt {
        is_repeated: earlier.repeat == call.repeat,
        error: result.map(|it| Text::clipped(first_text(&it.value), 300)),
        sent_at: earlier.sent_at(),
        effect: earlier.effect().cloned(),
        id: earlier.id,
        tool: earlier.request.tool,
        amount: earlier.request.amount,
    }))
}

async fn timeline(db: &mut Db, detail: &CallDetail) -> Stored<Vec<LedgerEntry>> {
    let CallView { id, request, grant, .. } = &detail.call;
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
    let offer = detail.call.hold.as_ref().and_then(|hold| hold.offer.as_ref());
    let calls = request.in_place_of.iter().chain(offer).map(CallId::as_str);
    let linked: Vec<_> = incidents.chain(grant.iter().map(|id| id.as_str())).chain(calls).collect();
    for subject in linked {
        entries.extend(db.history(subject).await?);
    }
    entries.sort_by_key(|entry| entry.seq);
    Ok(entries)
}
