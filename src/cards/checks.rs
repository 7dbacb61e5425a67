//! A call's record, retold gate by gate.

use serde::Serialize;

use crate::api::CallDetail;
use crate::ledger::RecordKind;
use crate::model::call::{CallState, CallStatus, CallView};
use crate::model::effect::{EffectState, Reported};
use crate::model::reason::{CallCheck, Reason};
use crate::model::text::Text;

keywords! {
    /// What one gate made of a call.
    Passage {
        Passed = "passed",
        /// The gate does not apply to such a call.
        Skipped = "skipped",
        Waiting = "waiting",
        Refused = "refused",
        Failed = "failed",
        Unknown = "unknown",
        NotReached = "not-reached",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CheckOutcome {
    pub gate: CallCheck,
    pub outcome: Passage,
    pub why: Text,
}

impl CallDetail {
    /// Every gate, in the order that a call meets them.
    pub fn gates(&self) -> Vec<CheckOutcome> {
        let call = &self.call;
        let refusal = call.reason.filter(|_| call.dispatched_at.is_none() && !call.state.is_open());
        // A held call had passed all before approval, whichever gate then turned it away.
        let furthest = match refusal {
            _ if call.dispatched_at.is_some() => CallCheck::Effect,
            Some(reason) if call.hold.is_none() => reason.check(),
            _ if call.state == CallState::Approved => CallCheck::Dispatch,
            _ => CallCheck::Approval,
        };
        let step = |&gate: &CallCheck| {
            let (outcome, why) = match refusal {
                Some(reason) if reason.check() == gate => (Passage::Refused, self.refusal(reason)),
                _ if gate > furthest => (Passage::NotReached, String::new()),
                _ => self.passage(gate),
            };
            CheckOutcome { gate, outcome, why: why.into() }
        };
        CallCheck::ALL.iter().map(step).collect()
    }

    fn refusal(&self, reason: Reason) -> String {
        let call = &self.call;
        let later = call.hold.is_some() && reason.check() != CallCheck::Approval;
        let later = if later { "after it was held, " } else { "" };
        let message = call.message.as_ref().map_or("", Text::raw);
        let cause = match (reason, &call.detail) {
            (Reason::PolicyForbids, _) if call.rules.is_empty() => " (no policy permits it)".into(),
            (Reason::PolicyForbids, _) => format!(" ({})", rules(call)),
            (_, Some(detail)) => format!(" ({})", detail.raw()),
            (_, None) => String::new(),
        };
        format!("{later}{reason}: {message}{cause}")
    }

    fn passage(&self, gate: CallCheck) -> (Passage, String) {
        let (call, request) = (&self.call, &self.call.request);
        let passed = |why: &str| (Passage::Passed, why.to_owned());
        let skipped = |why: &str| (Passage::Skipped, why.to_owned());
        match gate {
            CallCheck::Delegation => passed("unexpired and unrevoked"),
            CallCheck::Capability => {
                passed("admitted, its review current, and covered by the delegation")
            }
            CallCheck::Arguments => passed("valid under the pinned schema"),
            CallCheck::Repeat if call.is_read() => skipped("a read is never replayed"),
            CallCheck::Repeat => passed("no earlier call answers it"),
            CallCheck::Compare if call.is_read() => passed("as pinned when last compared"),
            CallCheck::Compare => passed("the provider still served what is pinned"),
            CallCheck::Resource if request.resources.is_empty() => {
                skipped("the contract names none")
            }
            CallCheck::Resource => passed(&self.resources()),
            CallCheck::Policy => passed(&weighing(call)),
            CallCheck::Approval => self.approval(),
            CallCheck::Dispatch => dispatch(call),
            CallCheck::Effect => effect(call),
        }
    }

    fn resources(&self) -> String {
        let names = listed(self.call.request.resources.iter().map(Text::raw));
        let read = self.before.first().and_then(|seen| {
            let lookups = seen.lookups.values().map(|it| &it.source);
            let sources = [&seen.source].into_iter().chain(lookups).filter(|it| !it.is_blank());
            Some((listed(sources.map(Text::raw)), &seen.tenant)).filter(|it| !it.0.is_empty())
        });
        match read {
            Some((source, Some(tenant))) => {
                format!("{names}: of the tenant {}, says {source}", tenant.raw())
            }
            Some((source, None)) => format!("{names}: read from {source}; no tenant boundary"),
            None => names,
        }
    }

    fn approval(&self) -> (Passage, String) {
        let call = &self.call;
        let decision = self.timeline.iter().find(|it| it.kind == RecordKind::CallAuthorized);
        let counted = decision.and_then(|it| it.data["approvers"].as_array());
        let signers: Vec<_> = match (counted, &call.hold) {
            (Some(names), _) => names.iter().filter_map(|name| name.as_str()).collect(),
            (None, Some(hold)) => hold.approvals.iter().map(|it| it.by.as_str()).collect(),
            (None, None) => vec![],
        };
        let (count, names) = (signers.len(), listed(signers));
        let by = if count == 0 { String::new() } else { format!(" ({names})") };
        match (&call.hold, &call.grant) {
            (Some(hold), _) if call.dispatched_at.is_none() => {
                let signed = format!("{count} of {} signed{by}", hold.quorum);
                match (call.state, &call.message) {
                    (CallState::Held, Some(why)) => {
                        (Passage::Waiting, format!("{signed}. {}", why.raw()))
                    }
                    _ if count >= hold.quorum.into() => (Passage::Passed, signed),
                    _ => (Passage::NotReached, signed),
                }
            }
            (_, Some(grant)) => (Passage::Passed, format!("under the standing {grant}{by}")),
            _ if count == 0 => (Passage::Skipped, "policy asked for nobody".into()),
            _ => (Passage::Passed, format!("signed by {names}")),
        }
    }
}

fn weighing(call: &CallView) -> String {
    let by = format!("decided by {}", rules(call));
    let (Some(amount), Some(check)) = (call.request.amount, &call.limit) else {
        return by;
    };
    let side = if check.within_limit { "within" } else { "not within" };
    match (check.limit, check.recent.minor) {
        (None, _) => format!("{amount}, with no limit; {by}"),
        (Some(limit), 0) => format!("{amount} is {side} {limit}; {by}"),
        (Some(limit), _) => {
            format!("{amount} and a recent {} are {side} {limit}; {by}", check.recent)
        }
    }
}

fn dispatch(call: &CallView) -> (Passage, String) {
    let reported = call.effect.as_ref().map(|effect| effect.reported);
    let (outcome, why) = match (call.state, reported) {
        (CallState::Approved, _) => (Passage::Waiting, "not sent yet; every gate runs again first"),
        (CallState::Running, _) => (Passage::Waiting, "sent once; no answer yet"),
        _ if call.reason == Some(Reason::NotSent) => {
            (Passage::Failed, "the provider could not be reached, so nothing was sent")
        }
        (CallState::Unknown, _) | (_, Some(Reported::Nothing)) => {
            (Passage::Unknown, "sent once; no usable answer came back")
        }
        (CallState::Failed, None) | (_, Some(Reported::Failure)) => {
            (Passage::Failed, "sent once; the provider reported failure")
        }
        _ => (Passage::Passed, "sent once; the provider reported success"),
    };
    (outcome, why.into())
}

fn effect(call: &CallView) -> (Passage, String) {
    let state = match (&call.settlement, call.effect_state()) {
        _ if call.is_read() => return (Passage::Skipped, "a read has none".into()),
        (Some(settlement), _) => {
            let by = settlement.remark.by.as_ref().map_or("a reading", |name| name.as_str());
            return match settlement.happened {
                true => (Passage::Passed, format!("settled as happened by {by}")),
                false => (Passage::Failed, format!("settled as not happened by {by}")),
            };
        }
        (None, None) => return (Passage::NotReached, String::new()),
        (None, Some(state)) => state,
    };
    let (outcome, why) = match state {
        EffectState::Verified => (Passage::Passed, "a second reading shows it"),
        EffectState::None => (Passage::Failed, "nothing changed"),
        EffectState::Mismatch => (Passage::Failed, "a second reading contradicts the provider"),
        EffectState::Pending if call.is_unconfirmed_failure() => {
            (Passage::Waiting, "nothing has changed so far, but the write may land late")
        }
        EffectState::NoVerifier if call.is_unconfirmed_failure() => {
            (Passage::Unknown, "the failure cannot be checked, so an owner must settle it")
        }
        EffectState::Pending => (Passage::Waiting, "it has not shown yet"),
        EffectState::Unreadable => (Passage::Unknown, "the resource could not be read again"),
        EffectState::NoVerifier => (Passage::Skipped, "the contract has no [verify]"),
    };
    (outcome, format!("{state}: {why}"))
}

fn rules(call: &CallView) -> String {
    listed(call.rules.iter().map(|rule| rule.id.raw()))
}

fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().collect::<Vec<_>>().join(", ")
}
