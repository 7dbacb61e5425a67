//! Repeats: whether a request has been made before, and what it then gets. The rules themselves
//! are in [`crate::model::repeat`].

use serde_json::json;

use super::pass::Pass;
use super::{Interruption, PolicyContext, arguments, offer, policy};
use crate::authority::ActiveVersion;
use crate::gates::denials::{no_id, unevaluable};
use crate::gates::intent::{Attachment, Origin};
use crate::gates::verdict::{ReplyDelivery, Verdict};
use crate::ledger::Event;
use crate::model::approval::Hold;
use crate::model::call::{Call, CallState, CallStatus, Ending, Observation, Part, RepeatKey};
use crate::model::digest::{Digest, Domain};
use crate::model::ids::CallId;
use crate::model::reason::{Denial, Reason};
use crate::model::repeat::{Repeat, Retry, last_sent};
use crate::policy::rules::Variables;
use crate::store::{Db, Stored};

/// What earlier calls mean for a submission.
enum RepeatOutcome {
    /// Go on through the gate: as a new call, or to run this open one.
    Proceed(Option<Call>),
    /// The answer is in this call's record.
    Recall(Call, ReplyDelivery),
    Leave(Interruption),
}

impl RepeatOutcome {
    /// For having joined a call that has been sent.
    fn of_sent(call: Call) -> Self {
        if call.is_in_flight() {
            return Self::Leave(Interruption::Wait(call.id));
        }
        let delivery =
            if call.is_delivered() { ReplyDelivery::Replay } else { ReplyDelivery::First };
        Self::Recall(call, delivery)
    }
}

impl Pass<'_> {
    pub(super) fn repeat_key(&self, version: &ActiveVersion) -> Result<RepeatKey, Denial> {
        if let Origin::Record { repeat, .. } = self.submission.intent.origin {
            return Ok(repeat);
        }
        let invocation = self.invocation(version);
        let rules = invocation.rules()?;
        let respelt = self
            .submission
            .canonical
            .as_ref()
            .map(|ids| rules.with_canonical_ids(invocation.arguments, ids));
        let arguments = respelt.as_ref().unwrap_or(invocation.arguments);
        let in_contract = rules.repeat_key(Variables { arguments, ..invocation.variables(None) });
        let in_contract = in_contract.map_err(|error| no_id(error, "the idempotency key"))?;
        let given = in_contract
            .or_else(|| self.submission.intent.call.idempotency_key.as_deref().map(Into::into));
        let arguments = Digest::of_json(Domain::Arguments, arguments);
        // A key that came in `_meta` is not stored, and its digest does not depend on the arguments.
        if let (Origin::Offer { repeat, .. }, None) = (&self.submission.intent.origin, &given)
            && repeat.explicit
        {
            return Ok(RepeatKey { arguments, ..*repeat });
        }
        let parts = json!({
            "tenant": invocation.terms.tenant,
            "user": invocation.terms.user,
            "capability": version.capability.id,
            "key": given,
            "arguments": given.is_none().then_some(arguments),
        });
        Ok(RepeatKey {
            key: Digest::of_json(Domain::Key, &parts),
            arguments,
            explicit: given.is_some(),
        })
    }

    /// Gives the open call that the request resumes, if any, and takes over its stored arguments.
    pub(super) async fn check_repeats(
        &mut self,
        version: &ActiveVersion,
    ) -> Result<Option<CallId>, Interruption> {
        let mut db = self.gate.store.read().await?;
        match self.classify(&mut db, version).await? {
            RepeatOutcome::Proceed(None) => Ok(None),
            RepeatOutcome::Proceed(Some(call)) => {
                let stored = db.payload(&call.id, Part::Arguments).await?;
                self.arguments.value =
                    stored.ok_or_else(|| unevaluable("its stored arguments are gone"))?.value;
                self.draft.request.arguments_digest = self.arguments.digest();
                arguments::check(self.invocation(version), &self.snapshot.policies)?;
                Ok(Some(call.id))
            }
            RepeatOutcome::Recall(call, delivery) => {
                drop(db);
                Err(self.recall(version, call, delivery).await?.into())
            }
            RepeatOutcome::Leave(interruption) => Err(interruption),
        }
    }

    /// Starts over unless the request still resumes just that call. Gives the call as it is now.
    pub(super) async fn confirm_repeats(
        &mut self,
        db: &mut Db,
        version: &ActiveVersion,
        resumed: Option<&CallId>,
    ) -> Result<Option<Call>, Interruption> {
        match self.classify(db, version).await? {
            RepeatOutcome::Proceed(call) if call.as_ref().map(|call| &call.id) == resumed => {
                Ok(call)
            }
            _ => {
                if self.submission.attachment == Attachment::Alone {
                    self.submission.attachment = Attachment::LooksBack;
                }
                Err(Interruption::StartOver)
            }
        }
    }

    async fn classify(
        &mut self,
        db: &mut Db,
        version: &ActiveVersion,
    ) -> Result<RepeatOutcome, Interruption> {
        use RepeatOutcome::{Leave, Proceed, Recall};
        let key = self.draft.repeat.map_or_else(|| self.repeat_key(version), Ok)?;
        self.draft.repeat = Some(key);
        let now = self.gate.store.now();
        let mut own = match self.submission.joined() {
            Some(id) => db.call(id).await?,
            None => None,
        };
        if let Some(call) = own.take_if(|call| !call.is_open()) {
            if call.was_sent() {
                return Ok(RepeatOutcome::of_sent(call));
            }
            if call.reason() != Some(Reason::FactsChanged) || self.submission.is_unattended() {
                return Ok(Leave(Verdict::not_sent(&call).into()));
            }
            self.submission.attachment = Attachment::LooksBack;
        }
        if let Some(expiry) = own.as_ref().and_then(|call| call.expiry(now)) {
            return Ok(Leave(expiry.into()));
        }

        let mut earlier = db.calls_with_key(key.key).await?;
        earlier.retain(|call| Some(&call.id) != self.submission.joined());
        if let Some(held) = self.submission.in_place_of() {
            let asked = earlier.iter().find(|call| call.id == *held).and_then(|call| call.repeat);
            earlier.retain(|call| {
                call.id != *held && (call.repeat != asked || call.is_live(now) || call.was_sent())
            });
            let (delegation, contract) = (&self.delegation.id, version.contract());
            let retry = Retry { key, delegation, contract, now, wrote_since: true };
            return Ok(offer::conflict(retry.classify(&earlier))
                .map_or(Proceed(None), |it| Leave(it.into())));
        }
        let sent = last_sent(&earlier);
        let wrote_since = match sent {
            Some(call) if !call.is_delivered() => db.user_wrote_after(call).await?,
            _ => false,
        };
        let sent_id = sent.map(|call| call.id.clone());
        let is_overtaken =
            *self.submission.sent_before.get_or_insert_with(|| sent_id.clone()) != sent_id;
        let contract = version.contract();
        let retry = Retry { key, delegation: &self.delegation.id, contract, now, wrote_since };
        let open = match (retry.classify(&earlier), own, sent) {
            (Repeat::KeyReused, ..) => {
                let cause = "The idempotency key was already used, with other arguments.";
                return Ok(Leave(Reason::KeyReused.because(cause).into()));
            }
            (Repeat::Join(call), None, _) if call.is_open() => call.clone(),
            (Repeat::Join(call) | Repeat::InDoubt(call), ..) => {
                return Ok(RepeatOutcome::of_sent(call.clone()));
            }
            (Repeat::Collect(call) | Repeat::Refused(call), ..) => {
                return Ok(Recall(call.clone(), ReplyDelivery::First));
            }
            (Repeat::Replay(call), ..) => return Ok(Recall(call.clone(), ReplyDelivery::Replay)),
            (Repeat::New, Some(own), _) => own,
            // An identical call was sent while this one waited for its lease, so it joins that.
            (Repeat::New, None, Some(twin)) if is_overtaken && !contract.is_read() => {
                return Ok(RepeatOutcome::of_sent(twin.clone()));
            }
            (Repeat::New, None, _) => return Ok(Proceed(None)),
        };
        self.submission.join(&open.id);
        let is_known_held = matches!(self.submission.attachment, Attachment::Held(_));
        let is_ready = open.state() == CallState::Approved
            || !is_known_held && self.may_end_otherwise(db, version, &open).await?;
        Ok(if is_ready { Proceed(Some(open)) } else { Leave(Interruption::Wait(open.id)) })
    }

    /// Whether a new policy, a standing grant or the end of a doubt may bear on a held call.
    async fn may_end_otherwise(
        &self,
        db: &mut Db,
        version: &ActiveVersion,
        held: &Call,
    ) -> Stored<bool> {
        let now = self.gate.store.now();
        let observations = &db.observations(&held.id, Part::Before).await?;
        let ruling = policy::ask(
            self.invocation(version),
            PolicyContext { observations, targets: &held.targets, ..self.policy_context(now) },
            &held.request,
            &[],
            held.limit.as_ref(),
        );
        let is_unchanged = |hold: &Hold| {
            let least = u8::from(hold.needs_a_person());
            hold.doubt.is_none()
                && hold.over_caps.is_empty()
                && !hold.unvouched
                && ruling.quorum.is_ok_and(|quorum| quorum.max(least) == hold.quorum)
        };
        if !held.hold().is_some_and(is_unchanged) {
            return Ok(true);
        }
        let grants = db.live_grants_of(&self.delegation.id, now).await?;
        Ok(grants.iter().any(|grant| held.may_draw_on(grant, now)))
    }

    /// Answers from the record of an earlier call. Nothing is sent.
    async fn recall(
        &mut self,
        version: &ActiveVersion,
        call: Call,
        delivery: ReplyDelivery,
    ) -> Result<Verdict, Interruption> {
        if delivery == ReplyDelivery::Replay && call.state() == CallState::Succeeded {
            let seen = self.gate.store.read().await?.observations(&call.id, Part::Before).await?;
            self.check_policy_still_allows(version, &call, &seen)?;
        }
        let mut tx = self.transaction(vec![]).await?;
        // An identical call that is open under this delegation must not run later.
        if let Some(id) =
            self.submission.joined().filter(|_| call.was_sent() && !call.is_in_doubt())
            && let Some(mut twin) = tx.call(id).await?.filter(Call::is_open)
        {
            let why =
                Reason::Withdrawn.because(format!("An identical call, {}, ran instead.", call.id));
            tx.end_call(self.actor(), &mut twin, Ending::Withdrawn, why);
        }
        if self.submission.is_unattended() {
            tx.commit().await?;
            return Ok(Verdict::Unheard);
        }
        let Some(mut current) = tx.call(&call.id).await?.filter(|current| *current == call) else {
            return Err(Interruption::StartOver);
        };
        let result = tx.payload(&call.id, Part::Result).await?.map(|salted| salted.value);
        if call.was_sent() && !call.is_delivered() && !self.submission.is_abandoned() {
            current.set_delivered(!call.is_in_doubt());
            tx.put_call(&current);
        }
        tx.record(
            self.actor(),
            &call.id,
            Event::CallRepeated { delegation: self.delegation.id.clone() },
        );
        tx.commit().await?;
        Ok(if !call.was_sent() {
            Verdict::not_sent(&call)
        } else if call.is_in_doubt() {
            Verdict::Unsettled(call.view_for_agent())
        } else {
            Verdict::finished(&call, result, version, delivery)
        })
    }

    /// A result is not replayed to an agent that may no longer make the call.
    fn check_policy_still_allows(
        &mut self,
        version: &ActiveVersion,
        call: &Call,
        observations: &[Observation],
    ) -> Result<(), Denial> {
        self.draft.request.resources = call.request.resources.clone();
        self.draft.request.amount = call.request.amount;
        self.draft.limit = call.limit.clone();
        let context = PolicyContext {
            observations,
            targets: &call.targets,
            ..self.policy_context(self.gate.store.now())
        };
        let ruling = policy::ask(
            self.invocation(version),
            context,
            &self.draft.request,
            &self.aliases(),
            call.limit.as_ref(),
        );
        self.draft.rules = ruling.rules;
        ruling.quorum.map(drop)
    }
}
