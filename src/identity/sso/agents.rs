//! An agent's JWT says who it is. What it may do is still a delegation that a person signed.

use serde::Serialize;
use url::Url;

use super::Sso;
use super::issuer::Fault;
use super::table::AgentsTable;
use crate::model::problem::Problem;
use crate::model::secret::Secret;
use crate::model::sync::lock;
use crate::model::text::Text;
use crate::model::time::{Span, Timestamp};

/// Past this many, the checked tokens are forgotten and checked again as they are used.
const REMEMBERED: usize = 10_000;
const CHECK_STANDS_FOR: Span = Span::minutes(1);

#[derive(Clone)]
pub(super) struct Checked {
    subject: Text,
    until: Timestamp,
}

pub enum AgentRefusal {
    Invalid(String),
    InsufficientScope(String),
    /// The identity provider's keys cannot be had.
    Unchecked,
    Store(Problem),
}

/// RFC 9728, section 2.
#[derive(Clone, Serialize)]
pub struct ResourceMetadata {
    pub resource: Url,
    resource_name: &'static str,
    authorization_servers: [String; 1],
    bearer_methods_supported: [&'static str; 1],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scopes_supported: Vec<String>,
}

impl Sso {
    /// The agent that a JWT names. `None` if agents do not sign on, or the token is no JWT.
    pub async fn agent_of(
        &self,
        token: &Secret,
        now: Timestamp,
    ) -> Option<Result<Text, AgentRefusal>> {
        // Sayso's own tokens have no dot.
        let agents = self.table.agents.as_ref().filter(|_| token.expose().contains('.'))?;
        Some(self.subject_of(agents, token, now).await)
    }
    pub fn resource_metadata(&self) -> Option<ResourceMetadata> {
        self.table.agents.as_ref().map(|agents| ResourceMetadata {
            resource: self.resource.clone(),
            resource_name: "Sayso",
            authorization_servers: [self.issuer.name().to_owned()],
            bearer_methods_supported: ["header"],
            scopes_supported: agents.scope.iter().cloned().collect(),
        })
    }

    pub fn takes_agents(&self) -> bool {
        self.table.takes_agents()
    }

    async fn subject_of(
        &self,
        agents: &AgentsTable,
        token: &Secret,
        now: Timestamp,
    ) -> Result<Text, AgentRefusal> {
        let hash = token.hash();
        let known = lock(&self.checked).get(&hash).filter(|it| now < it.until).cloned();
        if let Some(known) = known {
            return Ok(known.subject);
        }
        let invalid = |cause: &str| AgentRefusal::Invalid(format!("the token {cause}"));
        let audience = agents.audience.as_deref().unwrap_or(self.resource.as_str());
        let claims = match self.issuer.check(token.expose(), audience, now).await {
            Ok(claims) => claims,
            Err(Fault::Refused(cause)) => return Err(invalid(&cause)),
            Err(Fault::Unreachable(_)) => return Err(AgentRefusal::Unchecked),
        };
        if claims.get("cnf").is_some() {
            return Err(invalid("is bound to a key, and Sayso accepts only bearer tokens"));
        }
        // Entra ID gives an application `roles` in place of scopes.
        let granted = ["scope", "scp", "roles"].map(|claim| claims.texts(claim)).concat();
        if let Some(scope) = &agents.scope
            && !granted.iter().flat_map(|it| it.split(' ')).any(|it| it == scope)
        {
            return Err(AgentRefusal::InsufficientScope(format!(
                "the token lacks the scope {scope}"
            )));
        }
        let claim = &agents.subject_claim;
        let subject = claims.text(claim).ok_or_else(|| invalid(&format!("has no `{claim}`")))?;
        let until = claims.expires_at.min(now + CHECK_STANDS_FOR);
        let mut checked = lock(&self.checked);
        if checked.len() >= REMEMBERED {
            checked.clear();
        }
        checked.insert(hash, Checked { subject: subject.into(), until });
        Ok(subject.into())
    }
}
