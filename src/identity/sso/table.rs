//! The `[sso]` table as it is written, and its checking.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use url::Url;

use super::Sso;
use super::issuer::Issuer;
use crate::model::ids::GroupName;
use crate::model::secret::Secret;
use crate::model::source::{FileError, Source};
use crate::model::time::Span;
use crate::model::user::Role;
use crate::net::{http_client_trusting, is_confidential};
use crate::providers::oauth::{ClientAuth, Http};
use crate::providers::settings::{Template, parse_http_url, read_trust};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SsoTable {
    issuer: String,
    ca: Option<PathBuf>,
    pub(super) client_id: Option<String>,
    client_secret: Option<Template>,
    pub(super) client_auth: Option<ClientAuth>,
    pub(super) scopes: Vec<String>,
    pub(super) name_claim: String,
    pub(super) groups_claim: String,
    pub(super) login_lasts: Span,
    /// By the identity provider's name for the group.
    pub(super) groups: BTreeMap<String, Membership>,
    pub(super) agents: Option<AgentsTable>,
}

impl Default for SsoTable {
    fn default() -> Self {
        Self {
            issuer: String::new(),
            ca: None,
            client_id: None,
            client_secret: None,
            client_auth: None,
            scopes: vec!["email".into(), "profile".into()],
            name_claim: "email".into(),
            groups_claim: "groups".into(),
            login_lasts: Span::minutes(12 * 60),
            groups: BTreeMap::new(),
            agents: None,
        }
    }
}

/// What one of the identity provider's groups brings its members.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Membership {
    pub roles: BTreeSet<Role>,
    pub groups: BTreeSet<GroupName>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct AgentsTable {
    pub audience: Option<String>,
    pub subject_claim: String,
    pub scope: Option<String>,
}

impl Default for AgentsTable {
    fn default() -> Self {
        Self { audience: None, subject_claim: "sub".into(), scope: None }
    }
}

impl SsoTable {
    pub fn takes_agents(&self) -> bool {
        self.agents.is_some()
    }

    /// `resource` is the server's `/mcp`. Nothing is contacted.
    pub fn resolve(&self, home: &Path, resource: Url, source: &Source) -> Result<Sso, FileError> {
        let error = |key: &str, cause: &str| source.error_in(&format!("sso.{key}"), cause);
        let name = self.issuer.trim();
        let url = parse_http_url(name).map_err(|cause| error("issuer", &cause))?;
        if let Some((key, cause)) = self.contradiction(&url) {
            return Err(error(key, cause));
        }
        let trust = read_trust(home, self.ca.as_deref()).map_err(|cause| error("ca", &cause))?;
        let http = http_client_trusting(&[url], &trust);
        let http = http.map_err(|cause| error("issuer", &cause.to_string()))?;
        let secret = self.client_secret.as_ref().map(Template::fill).transpose();
        let secret = secret.map_err(|cause| error("client_secret", &cause))?;
        Ok(Sso {
            table: self.clone(),
            issuer: Issuer::new(name, Http(http)),
            client_secret: secret.map(|it| Secret::new(it.expose().trim().to_owned())),
            resource,
            checked: Default::default(),
        })
    }

    fn contradiction(&self, issuer: &Url) -> Option<(&'static str, &'static str)> {
        let for_people = self.client_id.is_some();
        let gives_roles = self.groups.values().any(|group| !group.roles.is_empty());
        let (audience, scope) = self
            .agents
            .as_ref()
            .map_or((None, None), |it| (it.audience.as_ref(), it.scope.as_ref()));
        let in_scope = |c: char| c.is_ascii_graphic() && !matches!(c, '"' | '\\');
        let checks = [
            (!is_confidential(issuer), "issuer", "must start with https://, unless on loopback"),
            (
                !for_people && (!self.takes_agents() || gives_roles),
                "client_id",
                "is needed for people to sign on; for agents alone, add [sso.agents]",
            ),
            (
                for_people && !gives_roles,
                "groups",
                "no group gives a role, so nobody could sign on; add [sso.groups.NAME] with `roles`",
            ),
            (self.login_lasts == Span::ZERO, "login_lasts", "must be more than 0"),
            (
                audience.is_some() && audience == self.client_id.as_ref(),
                "agents.audience",
                "must differ from `client_id`, or a person's ID token would pass as an agent's",
            ),
            (
                scope.is_some_and(|it| it.is_empty() || !it.chars().all(in_scope)),
                "agents.scope",
                "must be one scope, with no space or quotation mark",
            ),
        ];
        checks.into_iter().find(|(wrong, ..)| *wrong).map(|(_, key, cause)| (key, cause))
    }
}
