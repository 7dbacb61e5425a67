//! Users, delegations, policy, stops, calls and alerts. What a person will sign for is checked
//! against its digest by [`shown`] before it is handed on.

use serde_json::Value;

use super::{Client, Error, Result, shown};
use crate::api::PolicyTrial;
use crate::api::endpoints::*;
use crate::api::{
    Amendment, Approve, Because, CallDetail, DelegationDetail, Deny, DraftTerms, EffectSummary,
    Empty, Impact, Invitation, NamedTerms, NewDelegation, NewStop, NewUser, Overview, PolicyReport,
    Settle, Target, UserEdit, Withdrawal,
};
use crate::api::{DraftOffer, MakeOffer, Report, ReportFilter};
use crate::ledger::{LedgerEntry, LedgerFilter};
use crate::model::alert::Delivery;
use crate::model::approval::Grant;
use crate::model::call::CallView;
use crate::model::delegation::Delegation;
use crate::model::ids::{CallId, DelegationId, DeliveryId, GrantId, IncidentId, StopId, UserName};
use crate::model::incident::Incident;
use crate::model::listing::{CallFilter, Listing, Page};
use crate::model::policy::PolicyText;
use crate::model::problem::ProblemCode;
use crate::model::signature::Nonce;
use crate::model::source::Source;
use crate::model::stop::Stop;
use crate::model::text::Text;
use crate::model::user::User;

impl Client {
    pub async fn overview(&self) -> Result<Overview> {
        self.get(&OVERVIEW, &(), ()).await
    }

    pub async fn users(&self, listing: &Listing) -> Result<Page<User>> {
        self.list(&USERS, listing).await
    }

    pub async fn add_user(&self, user: &NewUser) -> Result<Invitation> {
        self.post_signed(&ADD_USER, &(), user).await
    }

    /// Taking roles and groups away works without a key.
    pub async fn edit_user(&self, id: &UserName, edit: &UserEdit) -> Result<User> {
        let signed = self.sign_request(EDIT_USER.signs.0, id, edit).await;
        match (self.post_sometimes_signed(&EDIT_USER, id, edit, signed.as_ref().ok()).await, signed)
        {
            (Err(Error::Refused(problem)), Err(unsigned))
                if problem.code == ProblemCode::Forbidden =>
            {
                Err(unsigned)
            }
            (edited, _) => edited,
        }
    }

    pub async fn revoke_user(&self, id: &UserName, reason: impl Into<Text>) -> Result<User> {
        self.post(&REVOKE_USER, id, &because(reason)).await
    }

    pub async fn delegations(&self, listing: &Listing) -> Result<Page<Delegation>> {
        self.list(&DELEGATIONS, listing).await
    }

    pub async fn delegation(&self, id: &DelegationId) -> Result<DelegationDetail> {
        self.get(&DELEGATION, id, ()).await
    }

    pub async fn draft_delegation(&self, new: &NewDelegation) -> Result<DraftTerms> {
        let draft = self.post(&DRAFT_DELEGATION, &(), new).await?;
        shown::delegation(&draft, new).map(|()| draft)
    }

    /// Signs drafted terms. The answer holds the token, which is never shown again.
    pub async fn issue_delegation(&self, draft: &DraftTerms) -> Result<DelegationDetail> {
        self.post_signed(&ISSUE_DELEGATION, &(), &terms_of(draft)).await
    }

    pub async fn draft_amendment(
        &self,
        id: &DelegationId,
        amendment: &Amendment,
    ) -> Result<DraftTerms> {
        let draft = self.post(&DRAFT_AMENDMENT, id, amendment).await?;
        let terms = self.delegation(id).await?.delegation.terms;
        shown::amendment(&draft, &terms, amendment).map(|()| draft)
    }

    pub async fn amend_delegation(&self, draft: &DraftTerms) -> Result<DelegationDetail> {
        self.post_signed(&AMEND_DELEGATION, &draft.id, &terms_of(draft)).await
    }

    pub async fn revoke_delegation(
        &self,
        id: &DelegationId,
        reason: impl Into<Text>,
    ) -> Result<Withdrawal<Delegation>> {
        self.post(&REVOKE_DELEGATION, id, &because(reason)).await
    }

    pub async fn grants(&self, listing: &Listing) -> Result<Page<Grant>> {
        self.list(&GRANTS, listing).await
    }

    pub async fn revoke_grant(
        &self,
        id: &GrantId,
        reason: impl Into<Text>,
    ) -> Result<Withdrawal<Grant>> {
        self.post(&REVOKE_GRANT, id, &because(reason)).await
    }

    pub async fn policy(&self) -> Result<PolicyText> {
        self.get(&POLICY, &(), ()).await
    }

    pub async fn apply_policy(&self, policy: &Source) -> Result<PolicyText> {
        self.post_signed(&APPLY_POLICY, &(), policy).await
    }

    pub async fn test_policy(&self, policy: &Source) -> Result<PolicyReport> {
        self.try_policy(&PolicyTrial { policy: policy.clone(), since: None }).await
    }

    pub async fn try_policy(&self, trial: &PolicyTrial) -> Result<PolicyReport> {
        self.post(&TEST_POLICY, &(), trial).await
    }

    pub async fn stops(&self, listing: &Listing) -> Result<Page<Stop>> {
        self.list(&STOPS, listing).await
    }

    pub async fn stop(&self, stop: &NewStop) -> Result<Withdrawal<Stop>> {
        self.post(&STOP, &(), stop).await
    }

    pub async fn lift_stop(&self, id: &StopId, reason: impl Into<Text>) -> Result<Stop> {
        self.post_signed(&LIFT_STOP, id, &because(reason)).await
    }

    /// A preview of what taking `target` away would touch.
    pub async fn impact(&self, target: &Target) -> Result<Impact> {
        self.post(&IMPACT, &(), target).await
    }

    pub async fn approvals(&self, listing: &Listing) -> Result<Page<CallView>> {
        self.list(&APPROVALS, listing).await
    }

    pub async fn approval(&self, id: &CallId) -> Result<CallDetail> {
        shown::call(self.get(&APPROVAL, id, ()).await?)
    }

    pub async fn approve(&self, id: &CallId, terms: Approve) -> Result<CallDetail> {
        self.post_signed(&APPROVE, id, &terms).await
    }

    pub async fn deny(&self, id: &CallId, terms: Deny) -> Result<CallDetail> {
        self.post_signed(&DENY, id, &terms).await
    }

    /// The call that `held` would come to with these arguments, and the draft to offer it by.
    pub async fn draft_offer(
        &self,
        held: &CallView,
        arguments: Value,
    ) -> Result<(DraftOffer, CallDetail)> {
        let draft = DraftOffer { digest: held.digest, arguments, salt: Nonce::random() };
        let drafted = shown::offer(self.post(&DRAFT_OFFER, &held.id, &draft).await?, held, &draft)?;
        Ok((draft, drafted))
    }

    pub async fn offer(&self, id: &CallId, offer: MakeOffer) -> Result<CallDetail> {
        self.post_signed(&OFFER, id, &offer).await
    }

    pub async fn calls(&self, listing: &Listing, filter: &CallFilter) -> Result<Page<CallView>> {
        self.get(&CALLS, &(), (listing.clone(), filter.clone())).await
    }

    pub async fn call(&self, id: &CallId) -> Result<CallDetail> {
        shown::call(self.get(&CALL, id, ()).await?)
    }

    pub async fn settle(&self, id: &CallId, settle: &Settle) -> Result<CallDetail> {
        self.post_signed(&SETTLE, id, settle).await
    }

    pub async fn effects(
        &self,
        listing: &Listing,
        filter: &CallFilter,
    ) -> Result<Page<EffectSummary>> {
        self.get(&EFFECTS, &(), (listing.clone(), filter.clone())).await
    }

    pub async fn report(&self, filter: ReportFilter) -> Result<Report> {
        self.get(&REPORT, &(), filter).await
    }

    pub async fn incidents(&self, listing: &Listing) -> Result<Page<Incident>> {
        self.list(&INCIDENTS, listing).await
    }

    pub async fn incident(&self, id: &IncidentId) -> Result<Incident> {
        self.get(&INCIDENT, id, ()).await
    }

    pub async fn resolve_incident(
        &self,
        id: &IncidentId,
        reason: impl Into<Text>,
    ) -> Result<Incident> {
        self.post_signed(&RESOLVE_INCIDENT, id, &because(reason)).await
    }

    pub async fn ledger(
        &self,
        listing: &Listing,
        filter: &LedgerFilter,
    ) -> Result<Page<LedgerEntry>> {
        self.get(&LEDGER, &(), (listing.clone(), filter.clone())).await
    }

    /// Those that are failing, newest first; with `all`, the rest too.
    pub async fn deliveries(&self, listing: &Listing) -> Result<Page<Delivery>> {
        self.list(&DELIVERIES, listing).await
    }

    pub async fn delivery(&self, id: &DeliveryId) -> Result<Delivery> {
        self.get(&DELIVERY, id, ()).await
    }

    pub async fn retry_delivery(&self, id: &DeliveryId) -> Result<Delivery> {
        self.post(&RETRY_DELIVERY, id, &Empty {}).await
    }
}

fn because(reason: impl Into<Text>) -> Because {
    Because { reason: reason.into() }
}

fn terms_of(draft: &DraftTerms) -> NamedTerms {
    NamedTerms { id: draft.id.clone(), terms: draft.terms.clone() }
}
