//! People's word on a call: approve, deny, settle.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::broker::Broker;
use super::remember::check_bounds;
use crate::api::{Approve, Deny, Settle};
use crate::authority::{ActiveVersion, Authority};
use crate::gates::authorize::{guarding_incident, read_caps, requesters, why_held};
use crate::gates::doubts;
use crate::ledger::Event;
use crate::model::approval::{Approval, Bounds, Grant, GrantState, Hold, Scope};
use crate::model::call::{Call, CallStatus, CapCheck, Ending, Part, Stage};
use crate::model::contract::Over;
use crate::model::delegation::Delegation;
use crate::model::digest::Digest;
use crate::model::effect::Settlement;
use crate::model::ids::{CallId, GrantId};
use crate::model::problem::{Outcome, Problem};
use crate::model::reason::Reason;
use crate::model::signature::Signed;
use crate::model::text::Text;
use crate::model::time::Timestamp;
use crate::model::user::{Remark, User};
use crate::refuse;
use crate::store::{Db, Store, Stored, Tx};

pub struct Decisions {
    pub store: Arc<Store>,
    pub authority: Arc<Authority>,
    pub broker: Arc<Broker>,
}

impl Decisions {
    /// A signature that would not count is refused here. The authorize gate counts them all again.
    pub async fn approve(
        &self,
        me: &User,
        id: &CallId,
        terms: Approve,
        signed: Signed,
    ) -> Outcome<()> {
        self.store.catch_up().await?;
        let snapshot = self.authority.snapshot().await?;
        let mut tx = self.store.begin().await?;
        let now = tx.now();
        let mut call = as_shown(&mut tx, me, id, terms.digest).await?;
        let version = call.request.version.and_then(|digest| snapshot.version(digest));
        let delegation = tx.delegation(&call.request.delegation).await?;
        if let (Some(version), Some(delegation)) = (version, &delegation)
            && let Some(news) = refresh_hold(&mut tx, &mut call, version, delegation).await?
        {
            call.check_approver(me, now)?;
            tx.put_call(&call);
            tx.commit().await?;
            refuse!(Stale, "{} Look at {id} again", news.raw());
        }
        if let Scope::Standing(bounds) = &terms.scope {
            call.check_approver(me, now)?;
            let arguments =
                tx.payload(id, Part::Arguments).await?.map(|it| it.value).unwrap_or_default();
            check_bounds(&snapshot, &call, &arguments, bounds)?;
        }
        sign(&mut tx, me, &mut call, terms, signed).await?;
        tx.commit().await?;
        if matches!(call.stage, crate::model::call::Stage::Approved { .. }) {
            self.broker.meters.count_decision(now.since(call.created_at));
        }
        self.broker.run_on_approval(&call);
        Ok(())
    }

    pub async fn deny(&self, me: &User, id: &CallId, terms: Deny, signed: Signed) -> Outcome<()> {
        if terms.reason.is_blank() {
            refuse!(Invalid, "give a reason for the denial; the agent will be told the reason");
        }
        let mut tx = self.store.begin().await?;
        let now = tx.now();
        let mut call = as_shown(&mut tx, me, id, terms.digest).await?;
        let mut hold = call.check_denier(me, now)?.clone();
        let why = Remark::new(Some(me), now, terms.reason);
        tx.record(me, id, Event::DenialSigned { signed });
        // A grant that was signed on this call does not outlive an owner's no to it.
        if let Some(grant) = &call.grant
            && let Some(grant) = tx.grant(grant).await?.filter(|it| it.state != GrantState::Revoked)
        {
            tx.record(me, &grant.id, Event::GrantRevoked { reason: why.reason.clone() });
            tx.put_grant(&Grant {
                state: GrantState::Revoked,
                revocation: Some(why.clone()),
                ..grant
            })
            .await?;
        }
        let message = format!("A person denied it: {}", why.reason.as_sentence());
        hold.denial = Some(why);
        call.hold = Some(hold);
        call.end(Ending::Denied, Reason::DeniedByOwner.because(message), now);
        tx.put_call(&call);
        tx.commit().await?;
        self.broker.meters.count_decision(now.since(call.created_at));
        Ok(())
    }

    /// Says whether a doubtful call happened. Its incident stays open until it is resolved.
    pub async fn settle(
        &self,
        me: &User,
        id: &CallId,
        settle: Settle,
        signed: Signed,
    ) -> Outcome<()> {
        let mut tx = self.store.begin().await?;
        let mut call = find(&mut tx, me, id).await?;
        if let Some(owner) = call.owner() {
            me.require_owner(owner)?;
        }
        if let Some(Settlement { remark, .. }) = call.settlement() {
            let by = remark.by.as_ref().map_or("reading the resource", |name| name.as_str());
            refuse!(Conflict, "{id} was already settled by {by}");
        }
        if !call.can_be_settled() {
            let state = if call.is_in_flight() { "still in flight" } else { call.state().as_str() };
            refuse!(
                Conflict,
                "{id} is {state}, and its outcome is not in doubt, so there is nothing to settle"
            );
        }
        let Settle { happened, reason } = settle;
        tx.record(
            me,
            id,
            Event::CallSettled { happened, reason: reason.clone(), signed: Some(signed) },
        );
        if call.effect().is_some_and(|effect| effect.unconfirmed) {
            doubts::close(&mut tx, &call, happened).await?;
        }
        tx.follow(id, None).await?;
        tx.remove_pending(id).await?;
        if let Some(finished) = call.finished_mut() {
            finished
                .settle(Settlement { happened, remark: Remark::new(Some(me), tx.now(), reason) });
        }
        if !happened {
            tx.release_amount(&call).await?;
        }
        tx.put_call(&call);
        tx.update_incidents_of(&call).await?;
        Ok(tx.commit().await?)
    }
}

/// Adds an approval to a held call, unless the call could not run on it.
pub(super) async fn sign(
    tx: &mut Tx,
    me: &User,
    call: &mut Call,
    terms: Approve,
    signed: Signed,
) -> Outcome<()> {
    let (id, now) = (&call.id.clone(), tx.now());
    let delegation = tx.delegation(&call.request.delegation).await?;
    let mut hold = call.check_approver(me, now)?.clone();
    let budget = delegation.as_ref().and_then(|it| it.terms.budget.zip(it.spent));
    if let (Some(earlier), Some(amount), Some((budget, spent))) =
        (&hold.doubt, call.request.amount, budget)
        && !amount.fits(spent.minor, budget)
    {
        refuse!(
            Conflict,
            "the budget cannot cover both this call and {earlier}. If that call did not happen, \
             first run `sayso calls settle {earlier} --not-happened`"
        );
    }
    if let Some(cap) = call.caps.iter().find(|cap| cap.over == Over::Deny && cap.is_over()) {
        let CapCheck { name, ceiling, used, .. } = cap;
        let left = ceiling.spell((ceiling.units() - used).max(0));
        let advice = match &hold.doubt {
            Some(earlier) => format!("if {earlier} did not happen, settle it first"),
            None => "deny the call, offer less, or wait until more of the cap is free".into(),
        };
        refuse!(Conflict, "the cap {name} has {left} left, so {id} could not run; {advice}");
    }
    hold.check_scope(&terms.scope, &call.request)?;
    if let Some(Err(ended)) = delegation.as_ref().map(|it| it.check_alive(now)) {
        refuse!(Conflict, "{id} can no longer run. {}", ended.message.raw());
    }
    if terms.expires_at <= now {
        refuse!(Invalid, "the approval would already have expired, at {}", terms.expires_at);
    }

    for earlier in std::mem::take(&mut hold.approvals) {
        let signer = tx.user(&earlier.by).await?;
        let belongs = signer.zip(call.owner()).is_some_and(|(it, owner)| it.owns(owner));
        if belongs && earlier.expires_at > now && !earlier.by.is_among(&hold.barred) {
            hold.approvals.push(earlier);
        }
    }
    let Approve { scope, expires_at, reason, .. } = terms;
    hold.approvals.push(Approval { by: me.id.clone(), at: now, scope, expires_at, reason });
    tx.record(me, id, Event::ApprovalSigned { signed });
    if hold.approvals.len() >= hold.quorum.into() {
        let expiries = hold.approvals.iter().map(|approval| approval.expires_at);
        let until = expiries.chain(delegation.map(|it| it.terms.expires_at)).min().unwrap_or(now);
        call.approve(until);
        if let Some(grant) = standing_grant(call, &hold, until, now) {
            tx.put_grant(&grant).await?;
            call.grant = Some(grant.id.clone());
            tx.record(me, grant.id.clone(), Event::GrantIssued { grant });
        }
    }
    call.hold = Some(hold);
    tx.put_call(call);
    Ok(())
}

/// Brings a held call's hold up to date. If a doubt has arisen or a cap has filled up, which its approver cannot have seen,
/// says so.
async fn refresh_hold(
    db: &mut Tx,
    call: &mut Call,
    version: &ActiveVersion,
    delegation: &Delegation,
) -> Stored<Option<Text>> {
    let (Stage::Held { why, .. }, Some(hold)) = (&mut call.stage, &mut call.hold) else {
        return Ok(None);
    };
    let contract = version.contract();
    let doubt = doubts::find(db, version, &call.request, call.repeat, &BTreeSet::new()).await?;
    // A doubt about what the two calls' effects are read from is known to the gate alone.
    let is_pending = match &hold.doubt {
        Some(earlier) => db.call(earlier).await?.is_some_and(|it| it.is_pending_success()),
        None => false,
    };
    let doubt = doubt.map(|doubt| doubt.call).or(hold.doubt.clone().filter(|_| is_pending));
    let now = db.now();
    read_caps(db, &mut call.caps, now).await?;
    let over_caps = CapCheck::asking(&call.caps);
    let is_news = doubt.is_some() && hold.doubt != doubt || !over_caps.is_subset(&hold.over_caps);
    hold.note_caps(over_caps);
    hold.note_incident(guarding_incident(db, contract, &call.request).await?);
    hold.note_doubt(doubt);
    if !contract.allows_self_approval() {
        hold.barred = requesters(db, delegation).await?;
    }
    if is_news {
        *why = why_held(hold, &call.rules, &call.caps);
    }
    Ok(is_news.then(|| why.message.clone()))
}

async fn find(tx: &mut Db, me: &User, id: &CallId) -> Outcome<Call> {
    let call = tx.call(id).await?.filter(|call| me.sees_issue_of(&call.issuer));
    call.ok_or_else(|| Problem::not_found("call", id))
}

pub(super) async fn as_shown(tx: &mut Db, me: &User, id: &CallId, digest: Digest) -> Outcome<Call> {
    let call = find(tx, me, id).await?;
    if call.digest != digest {
        refuse!(Stale, "{id} has the digest {}, not {digest}; look at it again", call.digest);
    }
    Ok(call)
}

/// What all of the signers agreed to, if each of them chose a standing scope.
fn standing_grant(
    call: &Call,
    hold: &Hold,
    expires_at: Timestamp,
    now: Timestamp,
) -> Option<Grant> {
    let bounds = hold.approvals.iter().map(|approval| match &approval.scope {
        Scope::Standing(bounds) => Some(bounds.clone()),
        Scope::Once => None,
    });
    let request = &call.request;
    let mut grant = Grant {
        id: GrantId::generate(now),
        state: GrantState::Active,
        call: call.id.clone(),
        delegation: request.delegation.clone(),
        agent: request.agent.clone(),
        capability: request.capability.clone()?,
        version: request.version?,
        owner: call.owner()?.clone(),
        signers: hold.approvals.iter().map(|approval| approval.by.clone()).collect(),
        bounds: bounds.collect::<Option<Vec<_>>>()?.into_iter().reduce(Bounds::intersect)?,
        expires_at,
        used: 0,
        spent: None,
        revocation: None,
    };
    grant.draw(request.amount);
    Some(grant)
}
