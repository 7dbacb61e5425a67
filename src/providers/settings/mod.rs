//! One provider's configuration: how it is reached, and what makes it the same provider.

mod credentials;
mod identity;
mod login;
mod observe;
mod secrets;
mod table;
mod template;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use url::{Origin, Url};

use self::credentials::ClientCredentials;
pub(super) use self::login::LoginSettings;
pub use self::observe::Fetched;
pub use self::table::{ProviderTable, parse_http_url, parse_origin};
pub use self::template::Template;
use super::sql::Database;
use crate::mcp::protocol::first_text;
use crate::mcp::provider::{BearerSource, Credentials, ProviderSpec, Transport};
use crate::model::contract::Observer;
use crate::model::ids::ProviderName;
use crate::model::limits::Limits;
use crate::model::offering::Offering;
use crate::model::secret::Secret;
use crate::model::text::Text;
use crate::model::time::Span;
use crate::net::{Certificates, Trust};
use crate::policy::cel::{Bindings, Expression};

const IN_THE_CLEAR: &str = "would carry a credential unencrypted to another machine: \
    use https://, or set `allow_http = true` on the provider if a proxy or the network encrypts it";

/// A `ca` key: a PEM file, relative to the home, or else the system's authorities.
pub fn read_trust(home: &Path, ca: Option<&Path>) -> Result<Trust, String> {
    ca.map(|file| Certificates::read(&home.join(file))).transpose().map(Trust::from)
}

keywords! {
    /// Which changes to a tool suspend its capability.
    SuspendOn {
        /// All but those that provably keep its meaning.
        Meaning = "meaning",
        Any = "any",
        /// All but new wording, and a schema that provably takes less.
        Widening = "widening",
    }
}

keywords! {
    /// Whose calls share one session or process of a provider.
    SessionScope {
        Delegation = "delegation",
        Tenant = "tenant",
        Shared = "shared",
    }
}

pub struct ProviderSettings {
    pub name: ProviderName,
    pub prefix: String,
    pub recheck: Span,
    /// The `timeout` that drafts of its contracts get.
    pub timeout: Option<Span>,
    start_timeout: Span,
    pub suspend_on: SuspendOn,
    /// Absent if it has a credential of another kind, or can be sent none.
    pub(super) login: Option<LoginSettings>,
    pub session: SessionScope,
    /// For how long a session of its own is kept without a call.
    pub session_idle: Span,
    /// Tools that may be looked up through, besides those hinted or admitted as reads.
    pub observers: Vec<Text>,
    error_when: Option<Expression>,
    /// The `aud` of per-call tokens; absent if the provider takes none.
    pub audience: Option<String>,
    written: ProviderTable,
    home: PathBuf,
    reach: Reach,
    database: Option<Database>,
    headers: Vec<(String, Secret)>,
    /// Where its credential may be sent. Its own origin, if it has one, is last.
    origins: Vec<Origin>,
    http: reqwest::Client,
    trust: Trust,
    oauth: Option<Arc<ClientCredentials>>,
    credentials: Credentials,
    limits: Limits,
}

#[derive(PartialEq)]
enum Reach {
    Command {
        command: Secret,
        args: Vec<Secret>,
        env: Vec<(String, Secret)>,
        cwd: Option<Secret>,
    },
    Url(Secret),
    Sql(Secret),
    /// A plain HTTP API, which look-ups read at its `observer_origins`.
    Origins,
}

impl ProviderSettings {
    /// Whether a reload can leave the running provider alone.
    pub fn same_as(&self, other: &Self) -> bool {
        (&self.name, &self.written, &self.reach, &self.headers)
            == (&other.name, &other.written, &other.reach, &other.headers)
            && (&self.trust, &self.login) == (&other.trust, &other.login)
            && self.oauth.as_ref().map(|it| &it.request)
                == other.oauth.as_ref().map(|it| &it.request)
    }

    /// Whether a result reports failure, by `isError` or by the provider's `error_when`.
    pub fn is_failure(&self, result: &Value) -> Result<bool, String> {
        match &self.error_when {
            _ if result["isError"] == true => Ok(true),
            None => Ok(false),
            Some(test) => {
                let text = first_text(result).into();
                let bindings = Bindings::default().with("text", &text).with("result", result);
                test.test(&bindings).map_err(|error| format!("error_when: {error}"))
            }
        }
    }

    /// Whether `include_tools` and `exclude_tools` let a definition be listed.
    pub fn lists(&self, definition: &Value) -> bool {
        let ProviderTable { include_tools, exclude_tools, .. } = &self.written;
        let is_among = |names: &Vec<String>| names.iter().any(|name| definition["name"] == **name);
        let is_tool = Offering::of(definition) == Offering::Tool;
        !is_among(exclude_tools) && (!is_tool || include_tools.as_ref().is_none_or(is_among))
    }

    pub fn takes_login(&self) -> bool {
        self.login.is_some()
    }

    pub(super) fn database(&self) -> Option<&Database> {
        self.database.as_ref()
    }

    /// Refuses an observer of a kind that this provider cannot be read by.
    pub fn check_serves(&self, observer: &Observer) -> Result<(), String> {
        match (&observer.url, observer.query.is_some(), self.database.is_some()) {
            (_, true, false) => {
                Err(format!("a `query` needs `sql` under [providers.{}]", self.name))
            }
            (_, false, true) => {
                Err(format!("{} is a database, so the look-up needs a `query`", self.name))
            }
            (Some(url), ..) => self.observed_url(url.raw()).map(drop),
            _ => Ok(()),
        }
    }

    /// `None` if it does not speak MCP.
    pub(super) fn spec(
        &self,
        limits: Limits,
        bearer: Option<Arc<dyn BearerSource>>,
    ) -> Option<ProviderSpec> {
        let credentials = bearer.iter().cloned().fold(self.credentials.clone(), Credentials::with);
        let transport = match &self.reach {
            Reach::Command { command, args, env, cwd } => Transport::Stdio {
                command: command.expose().to_owned(),
                args: args.clone(),
                env: env.clone(),
                cwd: cwd.as_ref().map_or(self.home.clone(), |cwd| self.home.join(cwd.expose())),
            },
            Reach::Url(url) => Transport::Http {
                url: url.clone(),
                headers: self.headers.clone(),
                client: self.http.clone(),
                bearer: bearer.or(self.oauth.clone().map(|it| it as Arc<dyn BearerSource>)),
            },
            Reach::Sql(_) | Reach::Origins => return None,
        };
        let (name, start_timeout) = (self.name.clone(), self.start_timeout.duration());
        Some(ProviderSpec { name, transport, credentials, limits, start_timeout })
    }

    /// Whether TLS or a pinned file vouches for it.
    pub fn proven(&self) -> bool {
        match &self.reach {
            Reach::Command { .. } => !self.written.pin_files.is_empty(),
            Reach::Url(url) => Url::parse(url.expose()).is_ok_and(|url| url.scheme() == "https"),
            Reach::Sql(_) => false,
            Reach::Origins => {
                self.origins.iter().all(|it| it.ascii_serialization().starts_with("https:"))
            }
        }
    }
}
