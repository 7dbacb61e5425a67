//! Each act as a request to the HTTP API, and how to find out whether it took effect.

use std::sync::Arc;

use super::reads::{grant, stop};
use crate::api::{AsSeen, Impact, NewStop};
use crate::client::{Client, Error, Result};
use crate::console::request::{Act, Subject, Withdraw};
use crate::console::screens::Target;
use crate::console::screens::admissions::after_qualifying;
use crate::console::screens::approvals::after_approval;
use crate::console::screens::delegate::Issued;
use crate::console::screens::withdrawal::Aftermath;
use crate::console::state::Reply;
use crate::model::capability::Lifecycle;
use crate::model::drift::DriftState;
use crate::model::ids::{DriftId, UserName};
use crate::model::problem::ProblemCode;
use crate::model::text::Text;
use crate::model::user::Remark;

/// Sends the acts in order, and stops at the first that fails.
pub async fn send(client: &Client, acts: Vec<Act>) -> Vec<Result<Reply>> {
    let mut results = Vec::new();
    for act in acts {
        results.push(perform(client, act).await);
        if results.last().is_some_and(Result::is_err) {
            break;
        }
    }
    results
}

async fn perform(client: &Client, act: Act) -> Result<Reply> {
    let mut reply = Reply::default();
    match act {
        Act::Approve(id, terms) => {
            reply.remark = after_approval(&client.approve(&id, terms).await?)
        }
        Act::Deny(id, terms) => drop(client.deny(&id, terms).await?),
        Act::Offer(id, offer) => reply.remark = after_approval(&client.offer(&id, *offer).await?),
        Act::Settle(id, settle) => drop(client.settle(&id, &settle).await?),
        Act::Resolve(id, reason) => drop(client.resolve_incident(&id, reason).await?),
        Act::Propose(id, contract) => {
            let version = client.propose(&contract).await?.capability;
            reply.sequel = Some(Target::Remote(Subject::Capability(id, Some(version.digest))));
            reply.remark = (!version.state.is_candidate()).then(|| "Nothing in it is new.".into());
        }
        Act::Qualify(id) => reply.remark = after_qualifying(&client.qualify(&id).await?),
        Act::Admit { id, digest, carry_over, waive } => {
            if let Some(reason) = waive {
                client.waive(&id, digest, reason).await?;
            }
            let admitted = client.admit(&id, digest, carry_over).await?;
            reply.remark =
                (admitted.delegations == 0).then(|| "No delegation covers it yet.".into());
        }
        Act::Adopt { adopt, digest, .. } => {
            client.adopt(&adopt, digest).await?;
            reply.remark = Some("No delegation covers its tools yet.".into());
        }
        Act::TurnDown(id, digest, why) => {
            drop(client.reject_candidate(&id, AsSeen::new(digest, why)).await?)
        }
        Act::AdmitSkill(id, digest, waive) => drop(client.admit_skill(&id, digest, waive).await?),
        Act::RejectSkill(id, digest, why) => {
            drop(client.reject_skill(&id, AsSeen::new(digest, why)).await?)
        }
        Act::RevokeSkill(id, digest, why) => {
            drop(client.revoke_skill(&id, AsSeen::new(digest, why)).await?)
        }
        Act::Accept { id, digest, carry_over, waive } => {
            let accepted = client.accept_drift(&id, digest, carry_over, waive).await?;
            let cut_off = accepted.delegations > 0 && !accepted.carried_over;
            reply.remark = cut_off.then(|| "Agents cannot call it until they are extended.".into());
        }
        Act::AcceptMany { selection, digest, carry_over, .. } => {
            client.accept_drift_batch(&selection, digest, carry_over).await?;
        }
        Act::Reject(id, digest, why) => {
            drop(client.reject_drift(&id, AsSeen::new(digest, why)).await?)
        }
        Act::Retry(id) => drop(client.retry_delivery(&id).await?),
        Act::Withdraw(what, reason) => {
            let impact = withdraw(client, &what, reason).await?;
            reply.sequel = Some(Target::Local(Arc::new(Aftermath { what, impact })));
        }
        Act::Resume(id, digest, why) => {
            drop(client.resume_capability(&id, AsSeen::new(digest, why)).await?)
        }
        Act::Lift(id, reason) => drop(client.lift_stop(&id, reason).await?),
        Act::Delegate(draft) => {
            let at = client.public_url().await?;
            let issued = Issued { detail: client.issue_delegation(&draft).await?, at };
            reply.sequel = Some(Target::Local(Arc::new(issued)));
        }
        Act::Amend(draft) => drop(client.amend_delegation(&draft).await?),
        Act::LogIn(name, finish) => drop(client.finish_provider_login(&name, &finish).await?),
        Act::Recheck => drop(client.refresh_providers().await?),
    }
    Ok(reply)
}

async fn withdraw(client: &Client, what: &Withdraw, reason: Text) -> Result<Impact> {
    Ok(match what {
        Withdraw::Suspend(id, digest) => {
            client.suspend_capability(id, AsSeen::new(*digest, reason)).await?.impact
        }
        Withdraw::Retire(id, digest) => {
            client.revoke_capability(id, AsSeen::new(*digest, reason)).await?.impact
        }
        Withdraw::Delegation(id) => client.revoke_delegation(id, reason).await?.impact,
        Withdraw::Grant(id) => client.revoke_grant(id, reason).await?.impact,
        Withdraw::Stop(scope) => {
            client.stop(&NewStop { scope: scope.clone(), reason }).await?.impact
        }
    })
}

/// Whether the registry shows that `me` did this.
pub(super) async fn is_recorded(client: &Client, act: Act, me: &UserName) -> Result<bool> {
    match look_up(client, act, me).await {
        Err(Error::Refused(problem)) if problem.code == ProblemCode::NotFound => Ok(false),
        found => found,
    }
}

async fn look_up(client: &Client, act: Act, me: &UserName) -> Result<bool> {
    let mine = |remark: Option<Remark>| remark.is_some_and(|it| it.by.as_ref() == Some(me));
    Ok(match act {
        Act::Approve(id, terms) => client.call(&id).await?.call.hold.is_some_and(|hold| {
            hold.approvals.iter().any(|it| it.by == *me && it.expires_at == terms.expires_at)
        }),
        Act::Deny(id, _) => mine(client.call(&id).await?.call.hold.and_then(|hold| hold.denial)),
        Act::Offer(id, offer) => {
            client.call(&id).await?.call.hold.and_then(|hold| hold.offer) == Some(offer.call)
        }
        Act::Settle(id, _) => mine(client.call(&id).await?.call.settlement.map(|it| it.remark)),
        Act::Resolve(id, _) => mine(client.incident(&id).await?.resolution),
        Act::Propose(id, contract) => {
            client.capability(&id, None).await?.capability.contract_text.raw() == contract.text
        }
        Act::Qualify(id) => client.capability(&id, None).await?.capability.receipt.is_some(),
        Act::Admit { id, digest, .. } | Act::Adopt { first: (id, digest), .. } => {
            let version = client.capability(&id, Some(digest)).await?.capability;
            version.admission.is_some_and(|it| it.by == *me)
        }
        Act::AdmitSkill(id, digest, _) => {
            mine(client.skill(&id, Some(digest)).await?.skill.admission)
        }
        Act::RejectSkill(id, digest, _) | Act::RevokeSkill(id, digest, _) => {
            mine(client.skill(&id, Some(digest)).await?.skill.halt)
        }
        Act::Withdraw(Withdraw::Suspend(id, digest), _) | Act::TurnDown(id, digest, _) => {
            mine(client.capability(&id, Some(digest)).await?.capability.halt)
        }
        Act::Withdraw(Withdraw::Retire(id, digest), _) => {
            let version = client.capability(&id, Some(digest)).await?.capability;
            version.state == Lifecycle::Retired && mine(version.halt)
        }
        Act::Withdraw(Withdraw::Delegation(id), _) => {
            mine(client.delegation(&id).await?.delegation.revocation)
        }
        Act::Withdraw(Withdraw::Grant(id), _) => mine(grant(client, &id).await?.revocation),
        Act::Withdraw(Withdraw::Stop(scope), _) => {
            let mut stops = client.overview().await?.stops.into_iter();
            stops.any(|it| it.scope == scope && mine(Some(it.placed)))
        }
        Act::Resume(id, digest, _) => {
            client.capability(&id, Some(digest)).await?.capability.state.is_serving()
        }
        Act::Lift(id, _) => mine(stop(client, &id).await?.lifted),
        Act::Delegate(draft) | Act::Amend(draft) => {
            client.delegation(&draft.id).await?.delegation.terms == draft.terms
        }
        Act::Accept { id, .. } => mine(decision(client, &id, DriftState::Accepted).await?),
        Act::Reject(id, ..) => mine(decision(client, &id, DriftState::Rejected).await?),
        // A batch is one transaction, so one of its items speaks for all.
        Act::AcceptMany { ids, .. } => match ids.first() {
            Some(id) => mine(decision(client, id, DriftState::Accepted).await?),
            None => false,
        },
        Act::Retry(id) => !client.delivery(&id).await?.state.is_failing(),
        Act::Recheck | Act::LogIn(..) => false,
    })
}

async fn decision(client: &Client, id: &DriftId, state: DriftState) -> Result<Option<Remark>> {
    let drift = client.drift(id).await?.drift;
    Ok(drift.decision.filter(|_| drift.state == state))
}
