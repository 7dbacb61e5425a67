//! A `[providers.NAME]` table as it is written, and its checking.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reqwest::header::{HeaderName, HeaderValue};
use serde::Deserialize;
use url::Url;

use super::credentials::OAuthTable;
use super::login::LoginTable;
use super::secrets::credentials_of;
use super::{IN_THE_CLEAR, ProviderSettings, Reach, SessionScope, SuspendOn, Template, read_trust};
use crate::mcp::provider::{BearerSource, Credentials};
use crate::model::ids::ProviderName;
use crate::model::limits::Limits;
use crate::model::secret::Secret;
use crate::model::source::{FileError, Source};
use crate::model::text::Text;
use crate::model::time::Span;
use crate::net::{http_client_trusting, is_confidential};
use crate::policy::cel::Expression;
use crate::providers::sql::Database;

const RECHECK: Span = Span::seconds(30);
/// Long enough for a launcher such as `npx` to fetch its package.
const START_TIMEOUT: Span = Span::seconds(60);
const SESSION_IDLE: Span = Span::minutes(30);
const SHORTEST_RECHECK_MILLIS: i64 = 100;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderTable {
    pub(super) command: Option<Template>,
    pub(super) args: Vec<Template>,
    pub(super) env: BTreeMap<String, Template>,
    pub(super) cwd: Option<Template>,
    pub(super) pin_files: Vec<PathBuf>,
    pub(super) url: Option<Template>,
    sql: Option<Template>,
    pub(super) headers: BTreeMap<String, Template>,
    pub(super) credential: Option<Credential>,
    pub(super) audience: Option<String>,
    pub(super) oauth: Option<OAuthTable>,
    login: Option<LoginTable>,
    ca: Option<PathBuf>,
    allow_http: bool,
    pub(super) observer_origins: Vec<String>,
    recheck: Option<Span>,
    timeout: Option<Span>,
    start_timeout: Option<Span>,
    pub(super) include_tools: Option<Vec<String>>,
    pub(super) exclude_tools: Vec<String>,
    prefix: String,
    suspend_on: Option<SuspendOn>,
    session: Option<SessionScope>,
    session_idle: Option<Span>,
    observers: Vec<Text>,
    error_when: Option<String>,
}

keywords! {
    /// What a provider is sent to show who calls.
    Credential {
        Static = "static",
        PerCall = "per-call",
    }
}

/// Where the table stands in its file.
struct Place<'a> {
    source: &'a Source,
    name: &'a ProviderName,
}

impl Place<'_> {
    fn error(&self, key: &str, cause: impl Display) -> FileError {
        let steps = ["providers", self.name.as_str()].into_iter().chain(key.split('.'));
        self.source.error_under(&steps.collect::<Vec<_>>(), cause)
    }

    fn fill(&self, key: &str, template: &Template) -> Result<Secret, FileError> {
        template.fill().map_err(|cause| self.error(key, cause))
    }

    fn fill_table(
        &self,
        key: &str,
        table: &BTreeMap<String, Template>,
        fault: fn(&str, &str) -> Option<&'static str>,
    ) -> Result<Vec<(String, Secret)>, FileError> {
        let entry = |(name, template): (&String, _)| {
            let key = format!("{key}.{name}");
            let value = self.fill(&key, template)?;
            match fault(name, value.expose()) {
                Some(cause) => Err(self.error(&key, cause)),
                None => Ok((name.clone(), value)),
            }
        };
        table.iter().map(entry).collect()
    }
}

impl ProviderTable {
    /// Checks the table and fills in its variables. Nothing is started or contacted.
    pub fn resolve(
        &self,
        name: &ProviderName,
        home: &Path,
        limits: Limits,
        source: &Source,
    ) -> Result<ProviderSettings, FileError> {
        let place = Place { source, name };
        if let Some((key, cause)) = self.contradiction() {
            return Err(place.error(key, cause));
        }
        let reach = self.reach(&place)?;
        let database = match &reach {
            Reach::Sql(url) => {
                Some(Database::at(url, home, limits).map_err(|it| place.error("sql", it))?)
            }
            _ => None,
        };
        let mut origins = Vec::new();
        for (index, text) in self.observer_origins.iter().enumerate() {
            let origin = parse_origin(text)
                .map_err(|cause| place.error(&format!("observer_origins.{index}"), cause))?;
            origins.push(origin);
        }
        let mut audience = None;
        if let Reach::Url(url) = &reach {
            origins.push(parse_http_url(url.expose()).map_err(|cause| place.error("url", cause))?);
            audience = (self.credential == Some(Credential::PerCall))
                .then(|| self.audience.clone().unwrap_or_else(|| url.expose().to_owned()));
        }
        let error_when = self.error_when.as_ref().map(|text| {
            Expression::compile(text, &["text", "result"])
                .map_err(|cause| place.error("error_when", cause))
        });
        if let Some(key) = self.exposed_at(&origins) {
            return Err(place.error(&key, IN_THE_CLEAR));
        }
        let trust =
            read_trust(home, self.ca.as_deref()).map_err(|cause| place.error("ca", cause))?;
        let own = origins.last().filter(|_| self.url.is_some());
        let oauth = self.oauth.as_ref().map(|table| {
            let oauth = table.resolve(home, own, self.allow_http).map(Arc::new);
            oauth.map_err(|(key, cause)| place.error(&format!("oauth.{key}"), cause))
        });
        let takes_login =
            |url: &&Url| !self.has_credential() && (is_confidential(url) || self.allow_http);
        let login = own.filter(takes_login).map(|url| {
            let login = self.login.clone().unwrap_or_default().resolve(
                url,
                self.url.as_ref().is_some_and(|it| it.written().contains("${")),
                &trust,
                self.allow_http,
            );
            login.map_err(|(key, cause)| place.error(&format!("login.{key}"), cause))
        });
        let http = http_client_trusting(&origins, &trust);
        let oauth = oauth.transpose()?;
        let headers = place.fill_table("headers", &self.headers, header_fault)?;
        let tokens = oauth.clone().map(|it| it as Arc<dyn BearerSource>);
        Ok(ProviderSettings {
            credentials: Credentials::new(credentials_of(self, &reach, &headers), tokens),
            session: self.session.unwrap_or(SessionScope::Tenant),
            session_idle: self.session_idle.unwrap_or(SESSION_IDLE),
            observers: self.observers.clone(),
            name: name.clone(),
            prefix: self.prefix.clone(),
            recheck: self.recheck.unwrap_or(RECHECK),
            timeout: self.timeout,
            start_timeout: self.start_timeout.unwrap_or(START_TIMEOUT),
            login: login.transpose()?,
            suspend_on: self.suspend_on.unwrap_or(SuspendOn::Meaning),
            error_when: error_when.transpose()?,
            audience,
            written: self.clone(),
            home: home.to_owned(),
            limits,
            trust,
            oauth,
            reach,
            database,
            headers,
            origins: origins.iter().map(Url::origin).collect(),
            http: http.map_err(|cause| place.error("url", cause))?,
        })
    }

    /// Whether something other than a login fills the Authorization header.
    fn has_credential(&self) -> bool {
        self.oauth.is_some()
            || self.credential == Some(Credential::PerCall)
            || self.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"))
    }

    /// The key, if any, whose URL would be sent a credential that others on the way could read.
    fn exposed_at(&self, urls: &[Url]) -> Option<String> {
        let shared = !self.headers.is_empty() || self.login.is_some() || self.has_credential();
        let exposed = |url: &Url| {
            let own =
                !url.username().is_empty() || url.password().is_some() || url.query().is_some();
            (shared || own) && !is_confidential(url) && !self.allow_http
        };
        let index = urls.iter().position(exposed)?;
        let is_observer = index < self.observer_origins.len();
        Some(if is_observer { format!("observer_origins.{index}") } else { "url".into() })
    }

    fn reach(&self, place: &Place) -> Result<Reach, FileError> {
        match (&self.command, &self.url) {
            (Some(command), None) => Ok(Reach::Command {
                command: place.fill("command", command)?,
                args: (self.args.iter().enumerate())
                    .map(|(index, arg)| place.fill(&format!("args.{index}"), arg))
                    .collect::<Result<_, _>>()?,
                env: place.fill_table("env", &self.env, variable_fault)?,
                cwd: self.cwd.as_ref().map(|cwd| place.fill("cwd", cwd)).transpose()?,
            }),
            (None, Some(url)) => Ok(Reach::Url(place.fill("url", url)?)),
            (Some(_), Some(_)) => Err(place.error("url", "give `command` or `url`, not both")),
            (None, None) => match &self.sql {
                Some(url) => Ok(Reach::Sql(place.fill("sql", url)?)),
                None if !self.observer_origins.is_empty() => Ok(Reach::Origins),
                None => Err(place.error("command", "a provider needs `command` or `url`, or for look-ups alone `sql` or `observer_origins`")),
            },
        }
    }

    fn contradiction(&self) -> Option<(&'static str, &'static str)> {
        let remote = self.url.is_some() && self.command.is_none();
        let local = self.command.is_some() && self.url.is_none();
        let per_call = self.credential == Some(Credential::PerCall);
        let authorizes = self.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"));
        let in_tool_name = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        let bare = Self { sql: self.sql.clone(), recheck: self.recheck, ..Self::default() };
        let is_api =
            self.command.is_none() && self.url.is_none() && !self.observer_origins.is_empty();
        let checks = [
            (
                self.sql.is_some() && *self != bare,
                "sql",
                "cannot be combined with any key except `recheck`",
            ),
            (is_api && per_call, "credential", "a per-call token can be sent only to a `url`"),
            (
                is_api && !self.env.is_empty(),
                "env",
                "works only with `command`; for an API, use `headers`",
            ),
            (
                self.command.as_ref().is_some_and(|command| command.written().trim().is_empty()),
                "command",
                "cannot be empty",
            ),
            (remote && !self.args.is_empty(), "args", "works only with `command`, not `url`"),
            (remote && self.cwd.is_some(), "cwd", "works only with `command`, not `url`"),
            (
                remote && !self.env.is_empty(),
                "env",
                "works only with `command`; with a `url`, use `headers`",
            ),
            (
                local && !self.headers.is_empty() && self.observer_origins.is_empty(),
                "headers",
                "works only with `url` or `observer_origins`; with a `command`, use `env`",
            ),
            (local && per_call, "credential", "a per-call token can be sent only to a `url`"),
            (per_call && authorizes, "credential", "contradicts the Authorization header"),
            (
                self.oauth.is_some() && (per_call || authorizes),
                "oauth",
                "contradicts a per-call credential or an Authorization header",
            ),
            (
                self.oauth.is_some() && local && self.observer_origins.is_empty(),
                "oauth",
                "works only with `url` or `observer_origins`",
            ),
            (
                self.ca.is_some() && local && self.observer_origins.is_empty(),
                "ca",
                "works only with `url` or `observer_origins`",
            ),
            (self.audience.is_some() && !per_call, "audience", "needs `credential = \"per-call\"`"),
            (
                self.recheck.is_some_and(|span| span.millis() < SHORTEST_RECHECK_MILLIS),
                "recheck",
                "must be at least 100ms",
            ),
            (self.timeout == Some(Span::ZERO), "timeout", "must be longer than zero"),
            (self.start_timeout == Some(Span::ZERO), "start_timeout", "must be longer than zero"),
            (
                self.login.is_some() && (!remote || self.has_credential()),
                "login",
                "works only with `url`, and with no other credential",
            ),
            (self.session_idle == Some(Span::ZERO), "session_idle", "must be longer than zero"),
            (
                !self.prefix.chars().all(in_tool_name),
                "prefix",
                "use letters, digits, '_', '.' and '-'",
            ),
        ];
        checks.into_iter().find(|(wrong, ..)| *wrong).map(|(_, key, cause)| (key, cause))
    }
}

fn header_fault(name: &str, value: &str) -> Option<&'static str> {
    (HeaderName::try_from(name).is_err() || HeaderValue::from_str(value.trim()).is_err())
        .then_some("has a character that an HTTP header cannot hold")
}

fn variable_fault(name: &str, value: &str) -> Option<&'static str> {
    (name.is_empty() || name.contains(['=', '\0']) || value.contains('\0'))
        .then_some("is not a valid environment variable")
}

/// The error never quotes the URL, which may hold a secret.
pub fn parse_http_url(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            Err("must start with https:// or http://".into())
        }
        Err(error) => Err(format!("is not a URL: {error}")),
    }
}

pub fn parse_origin(text: &str) -> Result<Url, String> {
    let url = parse_http_url(text)?;
    let origin = url.origin().ascii_serialization();
    if url.as_str().trim_end_matches('/') != origin {
        return Err(format!(
            "an origin must have only a scheme, a host and a port, such as {origin}"
        ));
    }
    Ok(url)
}
