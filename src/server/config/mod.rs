//! `sayso.toml`: reading it, and refusing it with file, line and cause.

mod exposure;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use axum::http::uri::Authority;
use serde::Deserialize;
use url::Url;

use super::home::{CONFIG_FILE, DATABASE_FILE};
use super::tls::TlsTable;
use crate::alerts::{self, NotifyTable, Receiver};
use crate::identity::sso::SsoTable;
use crate::mcp::guard::Allowed;
use crate::model::ids::{Environment, ProviderName};
use crate::model::limits::Limits;
use crate::model::retention::Retention;
use crate::model::secret::Secret;
use crate::model::source::{FileError, Source};
use crate::model::time::{Span, Zone};
use crate::providers::settings::{ProviderSettings, ProviderTable, Template, parse_origin};
use crate::store::Location;

const LISTEN: &str = "127.0.0.1:7340";
const HOLD_FOR: Span = Span::seconds(25);
/// serde_json reads no deeper.
const DEEPEST_NESTING: usize = 120;

/// The file as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    listen: Option<Template>,
    environment: Option<Environment>,
    timezone: Zone,
    database: Option<Template>,
    hold_for: Option<Span>,
    public_url: Option<Template>,
    tls: Option<TlsTable>,
    behind_proxy: bool,
    sso: Option<SsoTable>,
    allowed_hosts: Vec<String>,
    allowed_origins: Vec<String>,
    limits: Limits,
    retention: Retention,
    providers: BTreeMap<ProviderName, ProviderTable>,
    notify: Vec<NotifyTable>,
}

pub struct Config {
    pub listen: SocketAddr,
    pub environment: Environment,
    pub timezone: Zone,
    pub database: Location,
    pub hold_for: Span,
    /// Where other machines reach the server. It ends in a slash.
    pub public_url: Option<Url>,
    /// A proxy in front ends TLS, and names the client in `X-Forwarded-For`.
    pub behind_proxy: bool,
    tls: Option<TlsTable>,
    sso: Option<SsoTable>,
    pub allowed: Allowed,
    pub limits: Limits,
    pub retention: Retention,
    providers: BTreeMap<ProviderName, ProviderTable>,
    notify: Vec<NotifyTable>,
    home: PathBuf,
    source: Source,
}

impl Config {
    /// A home without the file has the defaults.
    pub fn load(home: &Path) -> Result<Self, FileError> {
        let path = home.join(CONFIG_FILE);
        let name = path.to_string_lossy();
        let bytes = match std::fs::read(&path) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            Err(error) => {
                return Err(
                    Source::new(&name, "").error_at(None, format!("cannot be read: {error}"))
                );
            }
        };
        Self::parse(Source::decode(&name, &bytes)?, home)
    }

    pub fn parse(source: Source, home: &Path) -> Result<Self, FileError> {
        let file: File = source.toml().map_err(without_value)?;
        let fill = |key, template: &Option<Template>| {
            let filled = template.as_ref().map(Template::fill).transpose();
            filled.map_err(|cause| source.error_in(key, cause))
        };
        let listen = fill("listen", &file.listen)?;
        let listen = parse_address(listen.as_ref().map_or(LISTEN, Secret::expose))
            .map_err(|cause| source.error_in("listen", cause))?;
        let database = match fill("database", &file.database)? {
            None => Location::Sqlite(home.join(DATABASE_FILE)),
            Some(url) if is_postgres(&url) => Location::Postgres(url),
            Some(_) => {
                let cause = "must start with postgres://; leave it out for SQLite";
                return Err(source.error_in("database", cause));
            }
        };
        check_limits(&file.limits, &source)?;
        let public_url = fill("public_url", &file.public_url)?;
        let public_url = public_url.map(|url| exposure::public_url(&url, &source)).transpose()?;
        exposure::check(&file, listen, &source)?;
        let mut allowed = allowed(&file, listen, &source)?;
        allowed.hosts.extend(public_url.iter().flat_map(Url::host_str).map(str::to_owned));
        Ok(Self {
            allowed,
            public_url,
            behind_proxy: file.behind_proxy,
            tls: file.tls,
            sso: file.sso,
            listen,
            environment: file.environment.unwrap_or_else(Environment::production),
            timezone: file.timezone,
            database,
            hold_for: file.hold_for.unwrap_or(HOLD_FOR),
            limits: file.limits,
            retention: file.retention,
            providers: file.providers,
            notify: file.notify,
            home: home.to_owned(),
            source,
        })
    }

    /// Apart from the rest, since only a running server needs its providers' secrets.
    pub fn providers(&self) -> Result<Vec<ProviderSettings>, FileError> {
        let resolve = |(name, table): (_, &ProviderTable)| {
            table.resolve(name, &self.home, self.limits, &self.source)
        };
        self.providers.iter().map(resolve).collect()
    }

    pub fn receivers(&self) -> Result<Vec<Receiver>, FileError> {
        alerts::receivers(&self.notify, &self.source)
    }

    /// The owner groups that `[[notify]]` names.
    pub fn paged_groups(&self) -> std::collections::BTreeSet<crate::model::ids::GroupName> {
        self.notify.iter().flat_map(|it| it.groups.clone()).collect()
    }

    /// The keys that differ from `other`'s and that a reload does not apply.
    pub fn needs_restart(&self, other: &Self) -> Vec<String> {
        let [ours, theirs] =
            [self, other].map(|config| config.source.toml::<toml::Table>().unwrap_or_default());
        let added = theirs.keys().filter(|key| !ours.contains_key(*key));
        let changed = |key: &&String| *key != "providers" && ours.get(*key) != theirs.get(*key);
        ours.keys().chain(added).filter(changed).cloned().collect()
    }
}

/// serde quotes a value of the wrong type, and in this file any value may be a secret.
fn without_value(mut error: FileError) -> FileError {
    if let Some(rest) = error.cause.raw().strip_prefix("invalid type: ")
        && let Some((found, expected)) = rest.rsplit_once(", expected ")
    {
        let kind = found.split(['"', '`']).next().unwrap_or_default().trim();
        error.cause = format!("invalid type: {kind}, expected {expected}").into();
    }
    error
}

fn parse_address(text: &str) -> Result<SocketAddr, String> {
    // `localhost` often has two addresses, and more clients try the IPv4 one.
    let found = text.trim().to_socket_addrs().ok().and_then(|all| all.min());
    found.ok_or_else(|| format!("{text:?} is not an address and a port, such as {LISTEN}"))
}

pub(super) fn is_postgres(url: &Secret) -> bool {
    Url::parse(url.expose()).is_ok_and(|url| matches!(url.scheme(), "postgres" | "postgresql"))
}

fn allowed(file: &File, listen: SocketAddr, source: &Source) -> Result<Allowed, FileError> {
    for (index, host) in file.allowed_hosts.iter().enumerate() {
        if host.parse::<Authority>().is_err() || host.contains(['*', '@']) {
            let cause = format!("{host:?} is not a host's name, with or without a port");
            return Err(source.error_in(&format!("allowed_hosts.{index}"), cause));
        }
    }
    for (index, origin) in file.allowed_origins.iter().enumerate() {
        parse_origin(origin)
            .map_err(|cause| source.error_in(&format!("allowed_origins.{index}"), cause))?;
    }
    let hosts = file.allowed_hosts.iter().cloned().chain([listen.to_string()]).collect();
    Ok(Allowed { hosts, origins: file.allowed_origins.clone() })
}

fn check_limits(limits: &Limits, source: &Source) -> Result<(), FileError> {
    let written = source.toml::<toml::Table>()?;
    let mut given = written.get("limits").and_then(toml::Value::as_table).into_iter().flatten();
    if let Some((key, _)) = given.find(|(_, value)| value.as_integer() == Some(0)) {
        return Err(source.error_under(&["limits", key], "must be more than 0"));
    }
    if limits.nesting > DEEPEST_NESTING {
        return Err(source.error_in("limits.nesting", format!("must be at most {DEEPEST_NESTING}")));
    }
    Ok(())
}

#[cfg(test)]
mod tests;
