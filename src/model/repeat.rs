//! What a repeat of an earlier call is: the rules that keep a retry from paying twice.

use super::call::{Call, CallState, CallStatus, RepeatKey};
use super::contract::Contract;
use super::ids::DelegationId;
use super::time::Timestamp;

#[derive(Debug, PartialEq)]
pub enum Repeat<'a> {
    /// The key was used before, with other arguments.
    KeyReused,
    /// The earlier call is open under this delegation, or in flight.
    Join(&'a Call),
    /// Nobody knows whether the earlier call happened.
    InDoubt(&'a Call),
    /// The earlier call finished, and no agent has been given its result.
    Collect(&'a Call),
    Replay(&'a Call),
    /// A person said no, or offered other arguments, and that stands until the request would have expired.
    Refused(&'a Call),
    New,
}

/// A call that may be a repeat.
pub struct Retry<'a> {
    pub key: RepeatKey,
    pub delegation: &'a DelegationId,
    pub contract: &'a Contract,
    pub now: Timestamp,
    /// Whether the user has written through the capability since the last of the earlier calls.
    pub wrote_since: bool,
}

/// The most recently sent of some calls.
pub fn last_sent(calls: &[Call]) -> Option<&Call> {
    calls.iter().filter(|call| call.was_sent()).max_by_key(|call| (call.sent_at(), &call.id))
}

impl Retry<'_> {
    /// `earlier` holds the calls with the same key, less the one being resumed.
    pub fn classify<'a>(&self, earlier: &'a [Call]) -> Repeat<'a> {
        let find = |test: &dyn Fn(&Call) -> bool| earlier.iter().find(|call| test(call));
        let open = |call: &Call| {
            call.is_open()
                && call.request.delegation == *self.delegation
                && call.due_at().is_some_and(|due| due > self.now)
        };
        let is_same = |call: &Call| call.repeat.is_none_or(|it| it.arguments == self.key.arguments);
        // A counter-offer has taken over the key of the call that it answers.
        let is_answered = |call: &Call| call.hold().is_some_and(|hold| hold.offer.is_some());
        let newest = earlier.iter().filter(|call| is_same(call)).max_by_key(|call| &call.id);
        let stands = |call: &&Call| {
            self.key.explicit || call.hold().is_some_and(|it| it.decide_by > self.now)
        };
        if let Some(call) = newest.filter(|call| is_answered(call)).filter(stands) {
            return Repeat::Refused(call);
        }
        let is_superseded = |call: &Call| {
            let is_twin = |other: &Call| is_answered(other) && other.repeat == call.repeat;
            !call.is_live(self.now) && !call.was_sent() && earlier.iter().any(is_twin)
        };
        if find(&|call| !is_same(call) && !is_superseded(call)).is_some() {
            return Repeat::KeyReused;
        }
        if let Some(call) = find(&open) {
            return Repeat::Join(call);
        }
        // A read has no effect to protect, so only its holds and denials are remembered.
        if !self.contract.is_read() {
            if let Some(call) = find(&Call::is_in_flight) {
                return Repeat::Join(call);
            }
            if let Some(call) = find(&Call::is_in_doubt) {
                return Repeat::InDoubt(call);
            }
            // An attempt that was in doubt can turn out to have happened after a later one failed.
            let last = last_sent(earlier);
            let success =
                last.filter(|call| self.replays(call)).or_else(|| find(&|call| self.replays(call)));
            match last.filter(|call| self.collects(call)) {
                Some(call) if success.is_none_or(|it| it.id == call.id) => {
                    return Repeat::Collect(call);
                }
                _ => {}
            }
            if let Some(call) = success {
                return Repeat::Replay(call);
            }
        }
        let refused = |call: &Call| {
            call.hold
                .as_ref()
                .is_some_and(|hold| hold.denial.is_some() && hold.decide_by > self.now)
        };
        find(&refused).map_or(Repeat::New, Repeat::Refused)
    }

    fn collects(&self, call: &Call) -> bool {
        let fresh = |at| self.now < at + self.contract.approval.valid_for;
        let undone = call.settlement().is_some_and(|it| !it.happened);
        !call.is_delivered()
            && !undone
            && !self.wrote_since
            && call.finished_at().is_some_and(fresh)
    }

    fn replays(&self, call: &Call) -> bool {
        let settled_at = call.settlement().map(|it| it.remark.at);
        let shown_at = call.effect().map(|effect| effect.at);
        let in_window = |at| self.now < at + self.contract.repeat_window();
        call.state() == CallState::Succeeded
            && (self.key.explicit
                || call.is_pending_success()
                || call.finished_at().max(settled_at).max(shown_at).is_some_and(in_window))
    }
}
