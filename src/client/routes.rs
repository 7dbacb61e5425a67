//! One method a route. Those that need a signature make it.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Client, Error, Result, shown};
use crate::api::*;
use crate::ledger::{LedgerEntry, LedgerFilter};
use crate::model::approval::Grant;
use crate::model::call::Call;
use crate::model::capability::Lifecycle;
use crate::model::delegation::Delegation;
use crate::model::digest::Digest;
use crate::model::ids::{
    CallId, CapabilityId, DelegationId, GrantId, IncidentId, StopId, UserName,
};
use crate::model::incident::Incident;
use crate::model::listing::{CallFilter, Listing, Page};
use crate::model::policy::PolicyText;
use crate::model::problem::ProblemCode;
use crate::model::signature::Act;
use crate::model::source::Source;
use crate::model::stop::Stop;
use crate::model::text::Text;
use crate::model::user::User;

impl Client {
    pub async fn overview(&self) -> Result<Overview> {
        self.0.transport.get("v1/overview", &()).await
    }

    pub async fn users(&self, listing: &Listing) -> Result<Page<User>> {
        self.0.transport.get("v1/users", listing).await
    }

    pub async fn add_user(&self, user: &NewUser) -> Result<Invitation> {
        self.post_signed("v1/users", user.statement(&self.about().registry), user).await
    }

    /// Taking roles and groups away works without a key.
    pub async fn edit_user(&self, id: &UserName, edit: &UserEdit) -> Result<User> {
        let signed = self.sign(edit.statement(&self.about().registry, id)).await;
        let body = WithSignature { terms: edit, signature: signed.clone().ok() };
        match (self.post(&user_path(id, "edit"), &body).await, signed) {
            (Err(Error::Refused(problem)), Err(unsigned))
                if problem.code == ProblemCode::Forbidden =>
            {
                Err(unsigned)
            }
            (edited, _) => edited,
        }
    }

    pub async fn revoke_user(&self, id: &UserName, reason: impl Into<Text>) -> Result<User> {
        self.post(&user_path(id, "revoke"), &because(reason)).await
    }

    pub async fn providers(&self, listing: &Listing) -> Result<Page<ProviderSummary>> {
        self.0.transport.get("v1/providers", listing).await
    }

    pub async fn refresh_providers(&self) -> Result<Page<ProviderSummary>> {
        self.post("v1/providers/refresh", &Empty {}).await
    }

    pub async fn tools(
        &self,
        listing: &Listing,
        filter: &CapabilityFilter,
    ) -> Result<Page<DiscoveredTool>> {
        self.0.transport.get_filtered("v1/tools", listing, filter).await
    }

    pub async fn capabilities(
        &self,
        listing: &Listing,
        filter: &CapabilityFilter,
    ) -> Result<Page<CapabilitySummary>> {
        self.0.transport.get_filtered("v1/capabilities", listing, filter).await
    }

    /// The newest version, unless one is named.
    pub async fn capability(
        &self,
        id: &CapabilityId,
        version: Option<Digest>,
    ) -> Result<CapabilityDetail> {
        checked(
            self.0
                .transport
                .get(&format!("v1/capabilities/{id}"), &WhichVersion { version })
                .await?,
        )
    }

    pub async fn propose(&self, contract: &Source) -> Result<CapabilityDetail> {
        checked(self.post("v1/capabilities", contract).await?)
    }

    pub async fn qualify(&self, id: &CapabilityId) -> Result<CapabilityDetail> {
        checked(self.post(&format!("v1/capabilities/{id}/qualify"), &Empty {}).await?)
    }

    pub async fn admit(
        &self,
        id: &CapabilityId,
        digest: Digest,
        carry_over: bool,
    ) -> Result<CapabilityDetail> {
        let statement = Admit::statement(&self.about().registry, id.as_str(), digest, carry_over);
        let admit = Admit { digest, carry_over, signature: self.sign(statement).await? };
        self.post(&format!("v1/capabilities/{id}/admit"), &admit).await
    }

    pub async fn suspend_capability(
        &self,
        id: &CapabilityId,
        seen: impl Into<AsSeen>,
    ) -> Result<Withdrawal<CapabilitySummary>> {
        self.post(&format!("v1/capabilities/{id}/suspend"), &seen.into()).await
    }

    /// Without a digest, it signs for the version that is suspended now.
    pub async fn resume_capability(
        &self,
        id: &CapabilityId,
        seen: impl Into<AsSeen>,
    ) -> Result<CapabilitySummary> {
        let mut seen = seen.into();
        if seen.digest.is_none() {
            let CapabilityDetail { capability, replaces, .. } = self.capability(id, None).await?;
            let suspended = replaces.filter(|it| it.state == Lifecycle::Suspended);
            seen.digest = Some(suspended.map_or(capability.digest, |it| it.digest));
        }
        let statement = seen.resume_statement(&self.about().registry, id);
        self.post_signed(&format!("v1/capabilities/{id}/resume"), statement, seen).await
    }

    pub async fn revoke_capability(
        &self,
        id: &CapabilityId,
        seen: impl Into<AsSeen>,
    ) -> Result<Withdrawal<CapabilitySummary>> {
        self.post(&format!("v1/capabilities/{id}/revoke"), &seen.into()).await
    }

    pub async fn delegations(&self, listing: &Listing) -> Result<Page<Delegation>> {
        self.0.transport.get("v1/delegations", listing).await
    }

    pub async fn delegation(&self, id: &DelegationId) -> Result<DelegationDetail> {
        self.0.transport.get(&format!("v1/delegations/{id}"), &()).await
    }

    pub async fn draft_delegation(&self, new: &NewDelegation) -> Result<DraftTerms> {
        let draft = self.post("v1/delegations/draft", new).await?;
        shown::delegation(&draft, new).map(|()| draft)
    }

    /// Signs drafted terms. The answer holds the token, which is never shown again.
    pub async fn issue_delegation(&self, draft: &DraftTerms) -> Result<DelegationDetail> {
        self.post("v1/delegations", &self.sign_terms(draft).await?).await
    }

    pub async fn draft_amendment(
        &self,
        id: &DelegationId,
        amendment: &Amendment,
    ) -> Result<DraftTerms> {
        let draft = self.post(&format!("v1/delegations/{id}/draft"), amendment).await?;
        let terms = self.delegation(id).await?.delegation.terms;
        shown::amendment(&draft, &terms, amendment).map(|()| draft)
    }

    pub async fn amend_delegation(&self, draft: &DraftTerms) -> Result<DelegationDetail> {
        let path = format!("v1/delegations/{}/amend", draft.id);
        self.post(&path, &self.sign_terms(draft).await?).await
    }

    pub async fn revoke_delegation(
        &self,
        id: &DelegationId,
        reason: impl Into<Text>,
    ) -> Result<Withdrawal<Delegation>> {
        self.post(&format!("v1/delegations/{id}/revoke"), &because(reason)).await
    }

    pub async fn approvals(&self, listing: &Listing) -> Result<Page<Call>> {
        self.0.transport.get("v1/approvals", listing).await
    }

    pub async fn approval(&self, id: &CallId) -> Result<CallDetail> {
        shown::call(self.0.transport.get(&format!("v1/approvals/{id}"), &()).await?)
    }

    pub async fn approve(&self, id: &CallId, terms: Approve) -> Result<CallDetail> {
        let statement = terms.statement(&self.about().registry, id);
        self.post_signed(&format!("v1/approvals/{id}/approve"), statement, terms).await
    }

    pub async fn deny(&self, id: &CallId, terms: Deny) -> Result<CallDetail> {
        let statement = terms.statement(&self.about().registry, id);
        self.post_signed(&format!("v1/approvals/{id}/deny"), statement, terms).await
    }

    pub async fn calls(&self, listing: &Listing, filter: &CallFilter) -> Result<Page<Call>> {
        self.0.transport.get_filtered("v1/calls", listing, filter).await
    }

    pub async fn call(&self, id: &CallId) -> Result<CallDetail> {
        shown::call(self.0.transport.get(&format!("v1/calls/{id}"), &()).await?)
    }

    pub async fn settle(&self, id: &CallId, settle: &Settle) -> Result<CallDetail> {
        let statement = settle.statement(&self.about().registry, id);
        self.post_signed(&format!("v1/calls/{id}/settle"), statement, settle).await
    }

    pub async fn grants(&self, listing: &Listing) -> Result<Page<Grant>> {
        self.0.transport.get("v1/grants", listing).await
    }

    pub async fn revoke_grant(
        &self,
        id: &GrantId,
        reason: impl Into<Text>,
    ) -> Result<Withdrawal<Grant>> {
        self.post(&format!("v1/grants/{id}/revoke"), &because(reason)).await
    }

    pub async fn effects(&self, listing: &Listing) -> Result<Page<EffectSummary>> {
        self.0.transport.get("v1/effects", listing).await
    }

    pub async fn incidents(&self, listing: &Listing) -> Result<Page<Incident>> {
        self.0.transport.get("v1/incidents", listing).await
    }

    pub async fn incident(&self, id: &IncidentId) -> Result<Incident> {
        self.0.transport.get(&format!("v1/incidents/{id}"), &()).await
    }

    pub async fn resolve_incident(
        &self,
        id: &IncidentId,
        reason: impl Into<Text>,
    ) -> Result<Incident> {
        let why = because(reason);
        let statement = why.statement(&self.about().registry, Act::Resolve, id.as_str());
        self.post_signed(&format!("v1/incidents/{id}/resolve"), statement, why).await
    }

    pub async fn policy(&self) -> Result<PolicyText> {
        self.0.transport.get("v1/policy", &()).await
    }

    pub async fn apply_policy(&self, policy: &Source) -> Result<PolicyText> {
        self.post_signed(
            "v1/policy",
            PolicyText::statement(&self.about().registry, &policy.text),
            policy,
        )
        .await
    }

    pub async fn test_policy(&self, policy: &Source) -> Result<PolicyReport> {
        self.post("v1/policy/test", policy).await
    }

    pub async fn stops(&self, listing: &Listing) -> Result<Page<Stop>> {
        self.0.transport.get("v1/stops", listing).await
    }

    pub async fn stop(&self, stop: &NewStop) -> Result<Withdrawal<Stop>> {
        self.post("v1/stops", stop).await
    }

    pub async fn lift_stop(&self, id: &StopId, reason: impl Into<Text>) -> Result<Stop> {
        let why = because(reason);
        let statement = why.statement(&self.about().registry, Act::Lift, id.as_str());
        self.post_signed(&format!("v1/stops/{id}/lift"), statement, why).await
    }

    /// A preview of what taking `target` away would touch.
    pub async fn impact(&self, target: &Target) -> Result<Impact> {
        self.post("v1/impact", target).await
    }

    pub async fn ledger(
        &self,
        listing: &Listing,
        filter: &LedgerFilter,
    ) -> Result<Page<LedgerEntry>> {
        self.0.transport.get_filtered("v1/ledger", listing, filter).await
    }

    /// Signs a message built here from the terms, never the bytes that the server suggested.
    async fn sign_terms(&self, draft: &DraftTerms) -> Result<SignedTerms> {
        let statement = draft.terms.statement(&self.about().registry, &draft.id);
        let signature = self.sign(statement).await?;
        Ok(SignedTerms { id: draft.id.clone(), terms: draft.terms.clone(), signature })
    }

    async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.0.transport.post(path, body).await
    }
}

fn checked(detail: CapabilityDetail) -> Result<CapabilityDetail> {
    shown::capability(&detail.capability).map(|()| detail)
}

fn because(reason: impl Into<Text>) -> Because {
    Because { reason: reason.into() }
}

/// Unlike an id, a name may hold a slash or a question mark.
pub(super) fn user_path(name: &UserName, action: &str) -> String {
    format!("v1/users/{}/{action}", utf8_percent_encode(name.as_str(), NON_ALPHANUMERIC))
}
