//! The part of step 8 that is about people: count their signatures, draw on a grant, or ask them.

use std::collections::BTreeSet;

use super::attempt::{Attempt, Detour};
use crate::ledger::Event;
use crate::model::approval::{FactChange, Hold, Scope};
use crate::model::call::{Call, CallState, Observation, Part, SaltedPayload};
use crate::model::delegation::Delegation;
use crate::model::digest::Digest;
use crate::model::ids::{CallId, IncidentId, UserName};
use crate::model::reason::{Denial, Reason};
use crate::model::time::Span;
use crate::registry::ActiveVersion;
use crate::store::{Db, Stored, Tx, resource_keys};

/// Whose word lets a call run.
pub struct Cover {
    pub quorum: u8,
    pub approvers: Vec<UserName>,
}

/// The call with the approvals that it consumes, or else the id of the hold that it now is.
pub async fn claim(
    attempt: &mut Attempt<'_>,
    tx: &mut Tx,
    served: &ActiveVersion,
    mut resumed: Option<Call>,
    mut quorum: u8,
    doubt: Option<CallId>,
) -> Result<Result<(Call, Cover), CallId>, Detour> {
    let (contract, now) = (served.contract(), tx.now());
    let mut replaces = None;
    if let Some(call) = &mut resumed
        && has_changed(tx, call, attempt).await?
    {
        replaces = call.hold.as_ref().and_then(|hold| match hold.approvals.is_empty() {
            true => hold.replaces.clone(),
            false => Some(call.id.clone()),
        });
        let why = Reason::FactsChanged.because("The facts are no longer those that were shown.");
        tx.end_call(attempt.actor(), call, CallState::Voided, why);
        resumed = None;
    }
    let incident = guarding_incident(tx, served, &attempt.draft).await?;
    let mut hold = resumed.as_ref().and_then(|call| call.hold.clone());
    let asks_again = replaces.is_some() || hold.as_ref().is_some_and(|it| it.replaces.is_some());
    let needs_fresh_word = incident.is_some() || doubt.is_some() || asks_again;
    quorum = quorum.max(needs_fresh_word.into());
    if quorum == 0 && resumed.is_none() {
        return Ok(Ok((attempt.file(tx), Cover { quorum, approvers: vec![] })));
    }

    let barred = if contract.allows_self_approval() {
        Default::default()
    } else {
        requesters(tx, &attempt.delegation).await?
    };
    let counts = async |db: &mut Db, name: &UserName| -> Stored<bool> {
        Ok(!name.is_among(&barred)
            && db.user(name).await?.is_some_and(|it| it.owns(&contract.owner)))
    };
    if let Some(hold) = &mut hold {
        hold.note_incident(incident.clone());
        hold.note_doubt(doubt.clone());
        for approval in std::mem::take(&mut hold.approvals) {
            if approval.expires_at > now && counts(tx, &approval.by).await? {
                hold.approvals.push(approval);
            }
        }
    }
    let signers = hold.iter().flat_map(|hold| &hold.approvals);
    let mut approvers: Vec<_> = signers.map(|approval| approval.by.clone()).collect();
    let mut grant_id = resumed.as_ref().and_then(|call| call.grant.clone());
    if approvers.len() < quorum.into() && !needs_fresh_word {
        for mut grant in tx.live_grants_of(&attempt.delegation.id, now).await? {
            let mut signers = vec![];
            for name in &grant.signers {
                signers.extend(counts(tx, name).await?.then(|| name.clone()));
            }
            if signers.len() >= quorum.into() && grant.has_room_for(&attempt.draft.request, now) {
                grant.draw(attempt.draft.request.amount);
                tx.put_grant(&grant).await?;
                (approvers, grant_id) = (signers, Some(grant.id));
                break;
            }
        }
    }

    let (rules, limit) = (attempt.draft.rules.clone(), attempt.draft.limit.clone());
    if approvers.len() >= quorum.into() {
        let call = resumed.unwrap_or_else(|| attempt.file(tx));
        let call = Call { rules, limit, hold, grant: grant_id, ..call };
        return Ok(Ok((call, Cover { quorum, approvers })));
    }
    let decide_by = attempt.delegation.terms.expires_at.min(now + contract.approval.decide_within);
    let (call, before_digest) = match (resumed, hold) {
        (Some(call), Some(mut hold)) => {
            // These signatures have made their grant, and must not make a second.
            if call.grant.is_some() {
                hold.approvals.iter_mut().for_each(|approval| approval.scope = Scope::Once);
            }
            // Those who must now be asked again get the full time to answer.
            let decide_by = if call.state == CallState::Held { hold.decide_by } else { decide_by };
            let hold = Some(Hold { quorum, decide_by, barred, ..hold });
            if call.state == CallState::Held && call.hold == hold && call.limit == limit {
                return Ok(Err(call.id));
            }
            (Call { rules, limit, hold, grant: None, ..call }, None)
        }
        _ => {
            let most = attempt.broker.registry.limits().holds_per_delegation;
            if tx.count_holds_of(&attempt.delegation.id).await? >= most as u64 {
                let cause = format!(
                    "The delegation is at its limit of {most} open holds (limits.holds_per_delegation)."
                );
                return Err(Reason::TooManyHolds.because(cause).into());
            }
            let attended = attempt.ask.unattended.is_none();
            let hold = Hold {
                quorum,
                decide_by,
                valid_for: contract.approval.valid_for,
                run_on_approval: contract.approval.run_on_approval,
                barred,
                approvals: vec![],
                denial: None,
                waiting_until: now + if attended { attempt.broker.hold_for } else { Span::ZERO },
                incident,
                replaces,
                doubt,
            };
            file_hold(attempt, tx, hold)
        }
    };
    Ok(Err(put_to_people(attempt, tx, call, before_digest)))
}

/// The open incident, if any, that makes a write to the call's resources need a fresh approval.
pub async fn guarding_incident(
    db: &mut Db,
    served: &ActiveVersion,
    call: &Call,
) -> Stored<Option<IncidentId>> {
    if served.contract().is_read() {
        return Ok(None);
    }
    let keys = resource_keys(served.contract(), &call.request);
    Ok(db.guarding_incident(&keys).await?.map(|incident| incident.id))
}

async fn has_changed(db: &mut Db, call: &Call, attempt: &Attempt<'_>) -> Stored<bool> {
    let (then, now) = (&call.request, &attempt.draft.request);
    if (&then.resources, then.amount, then.version) != (&now.resources, now.amount, now.version) {
        return Ok(true);
    }
    let shown = db.observations(&call.id, Part::Before).await?;
    if FactChange::between(&shown, &attempt.before).is_empty() {
        return Ok(false);
    }
    let bound = db.payload(&call.id, Part::Facts).await?;
    let binds_reading = bound.is_none_or(|it| it.value[0].get(Observation::READING).is_some());
    Ok(binds_reading || shown.iter().any(|seen| !seen.facts.is_empty()))
}

/// Files the draft as a request whose digest binds the facts that approvers will see. Gives the
/// digest of the reading too.
fn file_hold(attempt: &mut Attempt<'_>, tx: &mut Tx, hold: Hold) -> (Call, Option<Digest>) {
    let id = attempt.draft.id.clone();
    let before_digest = attempt.file_before(tx, &id);
    if before_digest.is_some() {
        let facts = SaltedPayload::new(Observation::bound(&attempt.before));
        attempt.draft.request.facts_digest = Some(facts.digest());
        tx.put_payload(&id, Part::Facts, &facts);
    }
    (Call { hold: Some(hold), ..attempt.file(tx) }, before_digest)
}

fn put_to_people(
    attempt: &Attempt<'_>,
    tx: &mut Tx,
    mut call: Call,
    before_digest: Option<Digest>,
) -> CallId {
    if let Some(Hold { quorum, decide_by, .. }) = call.hold {
        let why = why_held(&call);
        let event = Event::CallHeld {
            request: call.request.clone(),
            quorum,
            reason: why.reason,
            decide_by,
            before_digest,
        };
        tx.record(attempt.actor(), &call.id, event);
        (call.state, call.due_at) = (CallState::Held, Some(decide_by));
        call.explain(why);
        tx.put_call(&call);
    }
    call.id
}

pub fn why_held(call: &Call) -> Denial {
    match &call.hold {
        Some(Hold { incident: Some(incident), .. }) => Reason::OpenIncident
            .because(format!("An earlier call on this resource is in question ({incident}).")),
        Some(Hold { doubt: Some(earlier), .. }) => Reason::EarlierInDoubt.because(format!(
            "The earlier {earlier} was reported as failed, but may yet take effect."
        )),
        Some(Hold { replaces: Some(earlier), .. }) => {
            Reason::FactsChanged.because(format!("The facts changed after {earlier} was approved."))
        }
        _ => Reason::ApprovalRequired
            .because(format!("Policy wants a person's approval.{}", call.stated_reasons())),
    }
}

/// The people whose own request a call is, with anybody whose own JWT leads to its delegation.
pub async fn requesters(db: &mut Db, delegation: &Delegation) -> Stored<BTreeSet<UserName>> {
    let mut names = delegation.requesters();
    if let Some(subject) = &delegation.terms.subject {
        let mut users = db.active_users().await?;
        users.retain(|user| user.sign_on.as_ref().is_some_and(|it| it.account == *subject));
        names.extend(users.into_iter().map(|user| user.id));
    }
    Ok(names)
}
