//! Questions about a call that the server and its clients must answer alike.

use super::CallState;
use crate::model::approval::Hold;
use crate::model::contract::EffectClass;
use crate::model::effect::{Effect, EffectState, Reported, Settlement};
use crate::model::ids::{CallId, GroupName};
use crate::model::problem::Outcome;
use crate::model::reason::{Denial, Reason};
use crate::model::time::Timestamp;
use crate::model::user::User;
use crate::refuse;

/// Implemented by the server's [`Call`](super::Call) and by the [`CallView`](super::CallView) that
/// a person is sent, so that a console offers just what the server would accept.
pub trait CallStatus {
    fn id(&self) -> &CallId;
    fn state(&self) -> CallState;
    fn class(&self) -> Option<EffectClass>;
    fn owner(&self) -> Option<&GroupName>;
    /// Whether a person made it, as a counter-offer.
    fn is_offer(&self) -> bool;
    fn hold(&self) -> Option<&Hold>;
    fn sent_at(&self) -> Option<Timestamp>;
    /// When Sayso must look at the call again: its expiry, or the end of its time to run.
    fn due_at(&self) -> Option<Timestamp>;
    fn effect(&self) -> Option<&Effect>;
    fn settlement(&self) -> Option<&Settlement>;

    /// Whether the call is held or approved: asked for, and not yet sent.
    fn is_open(&self) -> bool {
        self.state().is_open()
    }

    fn is_read(&self) -> bool {
        self.class() == Some(EffectClass::Read)
    }

    fn effect_state(&self) -> Option<EffectState> {
        self.effect().map(|effect| effect.state)
    }

    /// Whether the call was sent, and its outcome or effect is still being found out.
    fn is_in_flight(&self) -> bool {
        self.sent_at().is_some() && self.due_at().is_some()
    }

    /// Whether nobody knows yet if the call happened, so that repeating it could do it twice.
    fn is_in_doubt(&self) -> bool {
        use EffectState::{Mismatch, Pending, Unreadable};
        let is_unclear = match self.state() {
            CallState::Unknown => true,
            CallState::Failed => {
                matches!(self.effect_state(), Some(Pending | Unreadable | Mismatch))
            }
            _ => false,
        };
        is_unclear
            && !self.is_read()
            && self.settlement().is_none()
            && !self.is_unconfirmed_failure()
    }

    /// Whether the call was reported as failed, nothing speaks against that, and nothing proves it
    /// yet. Its amount stays reserved, and its repeat goes to a person.
    fn is_unconfirmed_failure(&self) -> bool {
        let is_open = |effect: &Effect| {
            effect.unconfirmed
                && matches!(effect.state, EffectState::Pending | EffectState::NoVerifier)
        };
        self.settlement().is_none() && self.effect().is_some_and(is_open)
    }

    /// Whether the provider reported success, and the effect has yet to show.
    fn is_pending_success(&self) -> bool {
        let is_pending =
            |it: &Effect| (it.reported, it.state) == (Reported::Success, EffectState::Pending);
        self.settlement().is_none() && self.effect().is_some_and(is_pending)
    }

    /// Whether an owner may say if the call happened: it is over, and no reading has shown that.
    fn can_be_settled(&self) -> bool {
        let shown =
            matches!(self.effect_state(), None | Some(EffectState::Verified | EffectState::None));
        !shown && !self.is_in_flight() && self.settlement().is_none()
    }

    /// Whether the call is open, and its time is not up.
    fn is_live(&self, now: Timestamp) -> bool {
        self.is_open() && self.expiry(now).is_none()
    }

    /// Why an open call can no longer run, if its time is up.
    fn expiry(&self, now: Timestamp) -> Option<Denial> {
        self.due_at().filter(|due| *due <= now)?;
        match self.state() {
            CallState::Held => {
                Some(Reason::RequestExpired.because("Nobody approved or denied the call in time."))
            }
            CallState::Approved => Some(
                Reason::ApprovalExpired.because("The call's approval expired before it was used."),
            ),
            _ => None,
        }
    }

    /// Whether an agent is connected and waiting for the call right now.
    fn is_awaited(&self, now: Timestamp) -> bool {
        self.is_open() && self.hold().is_some_and(|hold| hold.waiting_until > now)
    }

    /// Checks that `user` may deny it. An approval can be overruled until the call is sent.
    fn check_denier(&self, user: &User, now: Timestamp) -> Outcome<&Hold> {
        let (Some(hold), Some(owner)) = (self.hold(), self.owner()) else {
            refuse!(Conflict, "{} is {} and was never held", self.id(), self.state());
        };
        user.require_owner(owner)?;
        if !self.state().is_open() {
            let verb = match self.state() {
                CallState::Succeeded | CallState::Failed => "has",
                _ => "is",
            };
            refuse!(Conflict, "{} {verb} already {}{}", self.id(), self.state(), hold.deciders());
        }
        if self.due_at().is_some_and(|due| due <= now) {
            refuse!(Conflict, "{} has expired", self.id());
        }
        Ok(hold)
    }

    /// Checks that an approval by `user` would count.
    fn check_approver(&self, user: &User, now: Timestamp) -> Outcome<&Hold> {
        let hold = self.check_offerer(user, now)?;
        if self.state() == CallState::Approved {
            refuse!(Conflict, "{} is already approved{}", self.id(), hold.deciders());
        }
        if hold.unexpired(now).any(|approval| approval.by == user.id) {
            refuse!(
                Conflict,
                "{} has already signed; the call needs approval from {} people",
                user.id,
                hold.quorum
            );
        }
        Ok(hold)
    }

    /// Checks that `user` may approve other arguments in its place.
    fn check_offerer(&self, user: &User, now: Timestamp) -> Outcome<&Hold> {
        let hold = self.check_denier(user, now)?;
        // An offer can be corrected until its agent takes it up.
        if self.state() == CallState::Approved && !self.is_offer() {
            refuse!(Conflict, "{} is already approved{}", self.id(), hold.deciders());
        }
        if user.id.is_among(&hold.barred) {
            refuse!(
                Forbidden,
                "no self-approval: the agent acts for {0}, or on a delegation that {0} issued",
                user.id
            );
        }
        Ok(hold)
    }
}
