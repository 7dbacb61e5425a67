//! Per-call tokens: JWTs that let a provider check for itself what Sayso authorized.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::mcp::provider::{BearerSource, Unreachable};
use crate::model::delegation::Terms;
use crate::model::digest::{Digest, canonical};
use crate::model::ids::{AgentName, Tenant, UserName};
use crate::model::instance::Instance;
use crate::model::secret::{Secret, random_bytes};
use crate::model::server_key::{ActingParty, TokenClaims};
use crate::model::text::Text;
use crate::model::time::{Clock, SystemClock};

const TOKEN_SECONDS: i64 = 60;

/// Whom a token says that a request is made for.
#[derive(Clone)]
pub(super) struct TokenSubject {
    user: UserName,
    agent: AgentName,
    tenant: Option<Tenant>,
}

impl From<&Terms> for TokenSubject {
    fn from(terms: &Terms) -> Self {
        Self { user: terms.user.clone(), agent: terms.agent.clone(), tenant: terms.tenant.clone() }
    }
}

pub(super) struct Minter {
    instance: Arc<Instance>,
    audience: String,
}

impl Minter {
    pub fn new(instance: &Arc<Instance>, audience: String) -> Self {
        Self { instance: instance.clone(), audience }
    }

    /// A token for one call with exactly these arguments.
    pub fn for_call(
        &self,
        subject: &TokenSubject,
        tool: &str,
        resources: &[Text],
        arguments: &Value,
    ) -> Result<Secret, Unreachable> {
        let token = self.mint(&TokenClaims {
            sub: Some(subject.user.clone()),
            act: Some(ActingParty { sub: subject.agent.clone() }),
            tenant: subject.tenant.clone(),
            tool: Some(tool.to_owned()),
            resources: resources.to_vec(),
            args_digest: Some(Digest::of_bytes(canonical(arguments).as_bytes())),
            ..self.claims()
        });
        token.map_err(|error| Unreachable(format!("its token could not be signed: {error}")))
    }

    fn mint(&self, claims: &TokenClaims) -> anyhow::Result<Secret> {
        self.instance.key.signing()?.mint(claims)
    }

    /// Claims that allow no tool. Their times are the wall clock's, which is what a provider has.
    fn claims(&self) -> TokenClaims {
        let now = SystemClock.now().millis() / 1000;
        TokenClaims {
            iss: self.instance.registry.to_string(),
            aud: self.audience.clone(),
            sub: None,
            act: None,
            tenant: None,
            tool: None,
            resources: vec![],
            args_digest: None,
            jti: hex::encode(random_bytes::<16>()),
            iat: now,
            exp: now + TOKEN_SECONDS,
        }
    }
}

impl BearerSource for Minter {
    fn bearer(&self) -> BoxFuture<'_, Result<Option<Secret>, String>> {
        Box::pin(async { self.mint(&self.claims()).map(Some).map_err(|error| error.to_string()) })
    }
}
