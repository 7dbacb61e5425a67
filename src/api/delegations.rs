//! Issuing authority to agents. The server drafts the terms, the issuer signs them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::delegation::{Delegation, Terms};
use crate::model::ids::{
    AgentName, CapabilityId, DataClass, DelegationId, Tenant, UserName, Workflow,
};
use crate::model::money::Money;
use crate::model::secret::Secret;
use crate::model::signature::Stamp;
use crate::model::text::Text;
use crate::model::time::Span;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewDelegation {
    pub agent: AgentName,
    pub expires: Span,
    /// The issuer, unless given.
    pub user: Option<UserName>,
    pub tenant: Option<Tenant>,
    pub workflow: Option<Workflow>,
    pub purpose: Option<Text>,
    /// Globs over capability ids. None means all that is admitted now, or with a tenant, all
    /// of that which has a tenant boundary or says that it needs none.
    #[serde(default)]
    pub capabilities: Vec<Text>,
    /// None means the classes of the capabilities covered.
    #[serde(default)]
    pub data: BTreeSet<DataClass>,
    pub limit: Option<Money>,
    pub budget: Option<Money>,
    /// The agent's name at the identity provider, whose JWT then stands in for a token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<Text>,
}

/// Renews a delegation, extends it, or both.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Amendment {
    /// Counted from now.
    pub expires: Option<Span>,
    pub capabilities: Vec<Text>,
    pub data: BTreeSet<DataClass>,
}

/// Terms to sign. Drafting changes nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct DraftTerms {
    pub id: DelegationId,
    pub terms: Terms,
    /// The exact bytes to sign, and the `at` and `nonce` to send with that signature.
    pub message: String,
    #[serde(flatten)]
    pub stamp: Stamp,
    pub capabilities: Vec<CapabilityId>,
    /// Admitted capabilities that it does not cover, since they have no tenant boundary.
    #[serde(default)]
    pub left_out: Vec<CapabilityId>,
    /// Covered capabilities that would deny it all the same, and why.
    pub warnings: Vec<Text>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NamedTerms {
    pub id: DelegationId,
    pub terms: Terms,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct DelegationDetail {
    #[serde(flatten)]
    pub delegation: Delegation,
    /// What it covers today.
    pub capabilities: Vec<CapabilityId>,
    /// Shown only when it is issued.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<Secret>,
}

impl NewDelegation {
    /// For all that is admitted now, with no tenant and no limit.
    pub fn new(agent: AgentName, expires: Span) -> Self {
        Self {
            agent,
            expires,
            user: None,
            tenant: None,
            workflow: None,
            purpose: None,
            capabilities: vec![],
            data: Default::default(),
            limit: None,
            budget: None,
            subject: None,
        }
    }
}
