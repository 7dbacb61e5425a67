//! Approvals: count people's signatures on a call, draw on a standing grant, or ask them.

use std::collections::BTreeMap;

use super::facts::{Basis, OpenRequest, StoredFacts};
use super::grants::Candidate;
use super::{Disposition, Facts};
use crate::gates::invocation::Invocation;
use crate::model::approval::{Grant, Hold, Scope};
use crate::model::call::TargetCheck;
use crate::model::call::{Call, CallState, CallStatus, CapCheck, Rule};
use crate::model::ids::{CallId, UserName};
use crate::model::reason::{Denial, Explanation, Reason};

/// Whose word lets a call run.
#[derive(Default)]
pub struct Consent {
    pub quorum: u8,
    pub approvers: Vec<UserName>,
    /// The call's hold, with only the signatures that count.
    pub hold: Option<Hold>,
    /// The grant that stands in for signatures, with this call drawn from it.
    pub drawn: Option<Grant>,
}

/// `wanted` is how many approvals policy asks for.
pub fn count(facts: &Facts<'_>, wanted: u8) -> Result<Disposition, Denial> {
    let StoredFacts { earlier, incident, doubt, people, .. } = facts.records;
    let now = facts.context.now;
    let doubt = doubt.as_ref().map(|doubt| doubt.call.clone());
    let replaces = replaced_approval(earlier);
    let over_caps = CapCheck::asking(facts.caps);
    let is_offer = facts.request.in_place_of.is_some();
    // No policy and no grant can vouch for a call in one of these cases.
    let needs_a_person = incident.is_some()
        || doubt.is_some()
        || replaces.is_some()
        || !over_caps.is_empty()
        || is_offer;
    let unvouched = facts.context.targets.iter().any(TargetCheck::is_unvouched);
    let quorum = wanted.max((needs_a_person || unvouched).into());
    let counts = |name: &UserName| !name.is_among(&people.barred) && people.owners.contains(name);

    let mut hold = earlier.open().and_then(|call| call.hold.clone());
    if let Some(hold) = &mut hold {
        hold.note_incident(incident.clone());
        hold.note_doubt(doubt.clone());
        hold.note_caps(over_caps.clone());
        hold.approvals.retain(|approval| approval.expires_at > now && counts(&approval.by));
    }
    let approvers: Vec<_> =
        hold.iter().flat_map(|hold| &hold.approvals).map(|it| it.by.clone()).collect();
    if approvers.len() >= quorum.into() {
        return Ok(Disposition::Allow(Box::new(Consent { quorum, approvers, hold, drawn: None })));
    }

    let Invocation { version, arguments, .. } = facts.invocation;
    let candidate =
        Candidate { version, request: facts.request, arguments, targets: facts.context.targets };
    let mut outside = BTreeMap::new();
    for grant in people.grants.iter().filter(|_| !needs_a_person) {
        let approvers: Vec<_> = grant.signers.iter().filter(|name| counts(name)).cloned().collect();
        if approvers.len() >= quorum.into() && grant.has_room_for(facts.request, now) {
            if let Some(miss) = candidate.miss(&grant.bounds) {
                outside.insert(grant.id.clone(), miss);
                continue;
            }
            let mut grant = grant.clone();
            grant.draw(facts.request.amount);
            return Ok(Disposition::Allow(Box::new(Consent {
                quorum,
                approvers,
                hold,
                drawn: Some(grant),
            })));
        }
    }

    let terms = &facts.invocation.contract().approval;
    let barred = people.barred.clone();
    let decide_by = facts.invocation.terms.expires_at.min(now + terms.decide_within);
    if let Some((call, mut hold)) = earlier.open().zip(hold) {
        // These signatures have made their grant, and must not make a second.
        if call.grant.is_some() {
            hold.approvals.iter_mut().for_each(|approval| approval.scope = Scope::Once);
        }
        // People who must be asked again after an approval get the full time to answer.
        let decide_by = if call.state() == CallState::Held { hold.decide_by } else { decide_by };
        return Ok(Disposition::Hold(Box::new(Hold {
            quorum,
            decide_by,
            barred,
            unvouched,
            outside,
            ..hold
        })));
    }

    let mut waiting_until = now;
    if let Basis::Delegated { patience, .. } = facts.basis {
        let most = facts.invocation.limits.holds_per_delegation;
        if !is_offer && people.open_holds >= most as u64 {
            return Err(Reason::TooManyHolds.because(format!(
                "The delegation is at its limit of {most} open holds (limits.holds_per_delegation)."
            )));
        }
        waiting_until = now + patience;
    }
    Ok(Disposition::Hold(Box::new(Hold {
        quorum,
        decide_by,
        valid_for: terms.valid_for,
        // Nothing is sent that the agent did not send.
        run_on_approval: terms.run_on_approval && !is_offer,
        offer: None,
        unvouched,
        outside,
        barred,
        approvals: vec![],
        denial: None,
        waiting_until,
        incident: incident.clone(),
        replaces,
        doubt,
        over_caps,
    })))
}

/// The request that somebody approved on facts that have since changed.
fn replaced_approval(earlier: &OpenRequest) -> Option<CallId> {
    match earlier {
        OpenRequest::None => None,
        OpenRequest::Outdated(Call { id, hold: Some(hold), .. }) if !hold.approvals.is_empty() => {
            Some(id.clone())
        }
        OpenRequest::Open(call) | OpenRequest::Outdated(call) => {
            call.hold.as_ref()?.replaces.clone()
        }
    }
}

pub fn why_held(hold: &Hold, rules: &[Rule], caps: &[CapCheck]) -> Explanation {
    let outside =
        hold.outside.iter().next_back().map(|(grant, miss)| format!(" {}", miss.explain(grant)));
    let outside = outside.unwrap_or_default();
    let why = match hold {
        Hold { incident: Some(incident), .. } => Reason::OpenIncident.because(format!(
            "An earlier call on this resource has an open incident ({incident})."
        )),
        Hold { doubt: Some(earlier), .. } => Reason::EarlierInDoubt
            .because(format!("An earlier call, {earlier}, may yet take effect.")),
        Hold { replaces: Some(earlier), .. } => {
            Reason::FactsChanged.because(format!("The facts changed after {earlier} was approved."))
        }
        _ if let Some(cap) = caps.iter().find(|it| hold.over_caps.contains(&it.counter)) => {
            Reason::OverCap.because(format!("The call would exceed the cap {}.", cap.name.raw()))
        }
        Hold { unvouched: true, .. } => Reason::UnvouchedTarget
            .because(format!("No trusted source vouches for the call's destination.{outside}")),
        _ => Reason::ApprovalRequired.because(format!(
            "Policy wants a person's approval.{}{outside}",
            Rule::stated_reasons(rules)
        )),
    };
    why.explanation()
}
