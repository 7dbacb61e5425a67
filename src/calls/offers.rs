//! Counter-offers: an owner approves other arguments than the agent asked with.
//!
//! The offer is a held call of its own, which its maker has signed. Only the agent can have it sent,
//! by making that call.

use tokio_util::sync::CancellationToken;

use super::decisions::{Decisions, as_shown, sign};
use super::records::describe;
use crate::api::{CallDetail, DraftOffer, MakeOffer, Salts};
use crate::gates::authorize::StagedOffer;
use crate::gates::intent::{Intent, Origin, Submission};
use crate::gates::verdict::{OfferState, Verdict};
use crate::ledger::Event;
use crate::mcp::endpoint::AgentCall;
use crate::model::approval::Hold;
use crate::model::call::{CallStatus, Ending, Part};
use crate::model::ids::{CallId, DelegationId};
use crate::model::problem::{Outcome, Problem, ProblemCode};
use crate::model::reason::{Denial, Explanation, Reason};
use crate::model::signature::Signed;
use crate::model::time::Span;
use crate::model::user::User;
use crate::refuse;
use crate::store::{Store, Stored};

/// How long after its draft an offer can be made. Lists go by the time in a call's id.
const DRAFT_LASTS: Span = Span::minutes(60);
const CLOCK_SKEW: Span = Span::minutes(1);

impl Decisions {
    /// The call that an offer would make.
    pub async fn draft_offer(
        &self,
        me: &User,
        id: &CallId,
        draft: DraftOffer,
    ) -> Outcome<CallDetail> {
        let offered = CallId::generate(self.store.now());
        let StagedOffer { call, before, .. } = self.stage(me, id, &draft, offered).await?;
        let snapshot = self.authority.snapshot().await?;
        let mut db = self.store.read().await?;
        let detail = describe(&mut db, &snapshot, me, &call, self.store.now()).await?;
        let salt = draft.salt.to_string();
        let salts = Salts { facts: Some(salt.clone()), arguments: salt };
        Ok(CallDetail { arguments: Some(draft.arguments), salts: Some(salts), before, ..detail })
    }

    pub async fn offer(
        &self,
        me: &User,
        id: &CallId,
        offer: MakeOffer,
        signed: Signed,
    ) -> Outcome<()> {
        let now = self.store.now();
        let newest = CallId::floor(now + CLOCK_SKEW).max(CallId::generate(now));
        let is_fresh = (CallId::floor(now - DRAFT_LASTS)..newest).contains(&offer.call);
        if !is_fresh || self.store.read().await?.call(&offer.call).await?.is_some() {
            refuse!(
                Stale,
                "that draft is too old, or has been offered already; make the offer again"
            );
        }
        let StagedOffer { mut tx, mut call, .. } =
            self.stage(me, id, &offer.draft, offer.call.clone()).await?;
        if call.digest != offer.digest || call.hold().map(Hold::cautions) != Some(offer.cautions) {
            refuse!(Stale, "the facts changed since you were shown the offer; look at it again");
        }
        let mut held = as_shown(&mut tx, me, id, offer.draft.digest).await?;
        held.check_offerer(me, tx.now())?;
        if let Some((old, new)) = held.hold.as_mut().zip(call.hold()) {
            old.offer = Some(call.id.clone());
            // Its repeats are told of the offer for as long as that can run, and a while after.
            old.decide_by = old.decide_by.max(new.decide_by.max(offer.expires_at) + new.valid_for);
        }
        let reason =
            offer.reason.as_ref().map_or(".".into(), |it| format!(": {}", it.as_sentence()));
        let why = format!("A person offers other arguments in its place{reason}");
        tx.record(me, id, Event::CallOffered { offer: call.id.clone() });
        tx.end_call(me, &mut held, Ending::Voided, Reason::CounterOffer.because(why));
        sign(&mut tx, me, &mut call, offer.approval(), signed).await?;
        Ok(tx.commit().await?)
    }

    async fn stage(
        &self,
        me: &User,
        id: &CallId,
        draft: &DraftOffer,
        offered: CallId,
    ) -> Outcome<StagedOffer> {
        self.store.catch_up().await?;
        let mut db = self.store.read().await?;
        let held = as_shown(&mut db, me, id, draft.digest).await?;
        held.check_offerer(me, self.store.now())?;
        if db.payload(id, Part::Arguments).await?.is_some_and(|it| it.value == draft.arguments) {
            refuse!(
                Invalid,
                "the offer has the same arguments as {id}; change one, or approve the call \
                 as it is"
            );
        }
        drop(db);
        let repeat = held.repeat.ok_or_else(|| Problem::not_found("held call", id))?;
        let call = AgentCall {
            name: held.request.tool.raw().to_owned(),
            arguments: draft.arguments.clone(),
            idempotency_key: None,
            traceparent: None,
            progress: None,
            room: None,
            gone: CancellationToken::new(),
            cancelled: CancellationToken::new(),
        };
        let origin = Origin::Offer { call: held.id, repeat, salt: draft.salt.to_string() };
        let intent =
            Intent { delegation: held.request.delegation, call, patience: Span::ZERO, origin };
        let mut submission =
            Submission { id: offered, ..Submission::new(intent, self.store.now()) };
        Box::pin(self.broker.authorizer.stage_offer(&mut submission)).await.map_err(refusal)
    }
}

fn refusal(Denial { reason, message, detail }: Denial) -> Problem {
    let code = match reason {
        Reason::StoreUnavailable => ProblemCode::Unavailable,
        Reason::InvalidArguments => ProblemCode::Invalid,
        _ => ProblemCode::Conflict,
    };
    // Whether an id is another tenant's is no more an approver's business than an agent's.
    let detail = detail.filter(|_| reason != Reason::ResourceNotFound);
    let detail = detail.map(|it| format!(" ({})", it.raw())).unwrap_or_default();
    code.because(format!("that call would be denied as {reason}: {}{detail}", message.raw()))
}

/// Adds to the denial of a call what was offered in its place.
pub async fn with_offer(store: &Store, caller: &DelegationId, verdict: Verdict) -> Verdict {
    match verdict {
        Verdict::Denied { call, why } if why.reason == Reason::CounterOffer => {
            let countered = Box::pin(countered(store, caller, &call, why)).await;
            countered.unwrap_or_else(|error| Verdict::denied(&call, &error.into()))
        }
        other => other,
    }
}

/// An offer can be answered with another, so this goes by the last.
async fn countered(
    store: &Store,
    caller: &DelegationId,
    id: &CallId,
    mut why: Explanation,
) -> Stored<Verdict> {
    let mut db = store.read().await?;
    let mut last = db.call(id).await?;
    while let Some((next, answered)) =
        last.as_ref().and_then(|it| Some((it.hold()?.offer.clone()?, it)))
    {
        why = answered.explanation().cloned().unwrap_or(why);
        last = db.call(&next).await?;
    }
    let offer = match last {
        Some(call) if call.was_sent() => OfferState::TakenUp(call.id),
        Some(call)
            if call.is_open()
                && call.expiry(store.now()).is_none()
                && call.request.delegation == *caller =>
        {
            let arguments =
                db.payload(&call.id, Part::Arguments).await?.map(|it| it.value).unwrap_or_default();
            OfferState::Open { call: call.view_for_agent(), arguments }
        }
        _ => OfferState::Closed,
    };
    Ok(Verdict::Countered { call: id.clone(), why, offer: offer.into() })
}
