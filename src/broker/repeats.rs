//! Step 4: whether a request is one that has been made before, and what it then gets.

use serde_json::{Value, json};

use super::attempt::{Attempt, Detour};
use super::reply::Telling;
use super::standing::{compiled, no_id, unevaluable};
use super::{reply, standing, weigh};
use crate::ledger::Event;
use crate::model::approval::Hold;
use crate::model::call::{Call, CallState, Part, RepeatKey};
use crate::model::digest::{Digest, Domain};
use crate::model::reason::{Denial, Reason};
use crate::model::repeat::{Repeat, Retry, last_sent};
use crate::policy::rules::Facts;
use crate::registry::ActiveVersion;
use crate::store::{Db, Stored};

/// What earlier calls mean for this one.
enum Met {
    /// Go on through the gates: as a new call, or to run the open one.
    Proceed(Option<Call>),
    /// The answer is in this call's record.
    Recall(Call, Telling),
    Leave(Detour),
}

impl Attempt<'_> {
    pub fn repeat_key(&self, served: &ActiveVersion) -> Result<RepeatKey, Denial> {
        if let Some(stored) = self.ask.unattended {
            return Ok(stored);
        }
        let (rules, case) = (&compiled(served)?.rules, self.case(served));
        let respelt =
            self.ask.canonical.as_ref().map(|ids| rules.with_canonical_ids(case.arguments, ids));
        let facts =
            Facts { arguments: respelt.as_ref().unwrap_or(case.arguments), ..case.facts(None) };
        let in_contract =
            rules.repeat_key(facts).map_err(|error| no_id(error, "the idempotency key"))?;
        let given =
            in_contract.or_else(|| self.ask.call.idempotency_key.as_deref().map(Into::into));
        let arguments = Digest::of_json(Domain::Arguments, facts.arguments);
        let terms = &self.delegation.terms;
        let parts = json!({
            "tenant": terms.tenant,
            "user": terms.user,
            "capability": served.capability.id,
            "key": given,
            "arguments": given.is_none().then_some(arguments),
        });
        Ok(RepeatKey {
            key: Digest::of_json(Domain::Key, &parts),
            arguments,
            explicit: given.is_some(),
        })
    }

    /// Returns if the request is a new call, or resumes an open one with its stored arguments.
    pub async fn pass_repeats(&mut self, served: &ActiveVersion) -> Result<(), Detour> {
        let mut db = self.broker.store().read().await?;
        match self.meet(&mut db, served).await? {
            Met::Proceed(None) => Ok(()),
            Met::Proceed(Some(call)) => {
                let stored = db.payload(&call.id, Part::Arguments).await?;
                let stored = stored.ok_or_else(|| unevaluable("its stored arguments are gone"))?;
                self.arguments.value = stored.value;
                self.draft.request.arguments_digest = self.arguments.digest();
                self.resumed = Some(call.id);
                Ok(standing::check_arguments(&self.case(served), &self.snapshot.policies)?)
            }
            Met::Recall(call, telling) => {
                drop(db);
                Err(Detour::Answer(self.recall(served, call, telling).await?))
            }
            Met::Leave(detour) => Err(detour),
        }
    }

    /// Starts over unless step 4 still comes out as it did. Gives the resumed call as it is now.
    pub async fn confirm_repeats(
        &mut self,
        db: &mut Db,
        served: &ActiveVersion,
    ) -> Result<Option<Call>, Detour> {
        match Box::pin(self.meet(db, served)).await? {
            Met::Proceed(call) if call.as_ref().map(|it| &it.id) == self.resumed.as_ref() => {
                Ok(call)
            }
            _ => {
                self.ask.looks_back = true;
                Err(Detour::Again)
            }
        }
    }

    async fn meet(&mut self, db: &mut Db, served: &ActiveVersion) -> Result<Met, Detour> {
        let key = self.draft.repeat.map_or_else(|| self.repeat_key(served), Ok)?;
        let now = self.broker.registry.now();
        self.draft.repeat = Some(key);
        let mut own = match &self.ask.joined {
            Some(id) => db.call(id).await?,
            None => None,
        };
        if let Some(call) = own.take_if(|call| !call.state.is_open()) {
            if call.dispatched_at.is_some() {
                return Ok(outcome_of(call));
            }
            if call.reason != Some(Reason::FactsChanged) || self.ask.unattended.is_some() {
                return Ok(Met::Leave(Detour::Answer(reply::ended(&call))));
            }
            self.ask.joined = None;
        }
        if let Some(expiry) = own.as_ref().and_then(|call| call.expiry(now)) {
            return Ok(Met::Leave(expiry.into()));
        }

        let mut earlier = db.calls_with_key(key.key).await?;
        earlier.retain(|call| Some(&call.id) != self.ask.joined.as_ref());
        let sent = last_sent(&earlier);
        let wrote_since = match sent {
            Some(call) if !call.delivered => db.user_wrote_after(call).await?,
            _ => false,
        };
        let sent_id = sent.map(|call| call.id.clone());
        let overtaken = *self.ask.sent_before.get_or_insert_with(|| sent_id.clone()) != sent_id;
        let (delegation, contract) = (&self.ask.delegation, served.contract());
        let retry = Retry { key, delegation, contract, now, wrote_since };
        let open = match (retry.classify(&earlier), own, sent) {
            (Repeat::KeyReused, ..) => {
                let cause = "The idempotency key was already used, with other arguments.";
                return Ok(Met::Leave(Reason::KeyReused.because(cause).into()));
            }
            (Repeat::Join(call), None, _) if call.state.is_open() => call.clone(),
            (Repeat::Join(call) | Repeat::InDoubt(call), ..) => {
                return Ok(outcome_of(call.clone()));
            }
            (Repeat::Collect(call), ..) => return Ok(Met::Recall(call.clone(), Telling::First)),
            (Repeat::Replay(call), ..) => return Ok(Met::Recall(call.clone(), Telling::Replay)),
            (Repeat::Refused(call), ..) => return Ok(Met::Recall(call.clone(), Telling::First)),
            (Repeat::New, Some(own), _) => own,
            // Its twin was sent while it waited for its turn, so it would have joined that.
            (Repeat::New, None, Some(twin)) if overtaken && !contract.is_read() => {
                return Ok(outcome_of(twin.clone()));
            }
            (Repeat::New, None, _) => return Ok(Met::Proceed(None)),
        };
        self.ask.joined = Some(open.id.clone());
        let ready = open.state == CallState::Approved
            || !self.ask.reweighed && self.may_end_otherwise(db, served, &open).await?;
        Ok(if ready { Met::Proceed(Some(open)) } else { Met::Leave(Detour::Wait(open.id)) })
    }

    /// Whether a new policy, a standing grant or the end of a doubt may have something to say to a held call.
    async fn may_end_otherwise(
        &self,
        db: &mut Db,
        served: &ActiveVersion,
        held: &Call,
    ) -> Stored<bool> {
        let quorum = weigh::quorum(&self.regime(), &self.case(served), &mut held.clone(), &[]);
        let is_unchanged = |hold: &Hold| {
            let least = u8::from(hold.needs_a_person());
            hold.doubt.is_none() && quorum.is_ok_and(|quorum| quorum.max(least) == hold.quorum)
        };
        if !held.hold.as_ref().is_some_and(is_unchanged) {
            return Ok(true);
        }
        let now = self.broker.registry.now();
        let grants = db.live_grants_of(&self.ask.delegation, now).await?;
        Ok(grants.iter().any(|grant| grant.has_room_for(&held.request, now)))
    }

    /// Answers from the record of an earlier call. Nothing is sent.
    async fn recall(
        &mut self,
        served: &ActiveVersion,
        call: Call,
        telling: Telling,
    ) -> Result<Value, Detour> {
        if telling == Telling::Replay && call.state == CallState::Succeeded {
            self.draft.request.resources = call.request.resources.clone();
            self.draft.request.amount = call.request.amount;
            self.draft.limit = call.limit.clone();
            self.quorum(served)?;
        }
        let mut tx = self.transaction().await?;
        // An open twin under another delegation must not run later, now that this has answered it.
        if let Some(id) = self.ask.joined.as_ref().filter(|_| call.dispatched_at.is_some())
            && let Some(mut twin) = tx.call(id).await?.filter(|it| it.state.is_open())
            && !call.is_in_doubt()
        {
            let why = Reason::Withdrawn.because(format!("The identical {} ran instead.", call.id));
            tx.end_call(self.actor(), &mut twin, CallState::Withdrawn, why);
        }
        if self.ask.unattended.is_some() {
            return Ok(tx.commit().await.map(|()| Value::Null)?);
        }
        let Some(mut current) = tx.call(&call.id).await?.filter(|current| *current == call) else {
            return Err(Detour::Again);
        };
        let result = tx.payload(&call.id, Part::Result).await?.map(|salted| salted.value);
        if call.dispatched_at.is_some() && !call.delivered && !self.ask.call.gone.is_cancelled() {
            current.delivered = !call.is_in_doubt();
            tx.put_call(&current);
        }
        tx.record(
            self.actor(),
            &call.id,
            Event::CallRepeated { delegation: self.ask.delegation.clone() },
        );
        tx.commit().await?;
        Ok(match call.dispatched_at {
            None => reply::ended(&call),
            Some(_) if call.is_in_doubt() => reply::unsettled(&call),
            Some(_) => reply::outcome(&call, result, served, telling),
        })
    }
}

/// What a request gets for having joined a call that has been sent.
fn outcome_of(call: Call) -> Met {
    if call.is_in_flight() {
        return Met::Leave(Detour::Wait(call.id));
    }
    let telling = if call.delivered { Telling::Replay } else { Telling::First };
    Met::Recall(call, telling)
}
