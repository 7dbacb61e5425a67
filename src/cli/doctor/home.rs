//! The checks of a server's own files, store and providers. They need no running server.

use std::io::Write;
use std::path::Path;

use futures_util::future::join_all;

use super::Report;
use crate::model::limits::Limits;
use crate::model::signature::PublicKey;
use crate::providers::count_tools;
use crate::providers::settings::ProviderSettings;
use crate::server::config::Config;
use crate::server::home::{CONFIG_FILE, KEY_FILE, read_key};
use crate::store;
use crate::store::{Inspection, Location};

const SKEW_WORTH_TELLING: i64 = 2000;
const ROOM_FOR_A_COMMIT: usize = 1 << 20;

/// `serving` says that the home's server answers, and has told of its providers itself.
pub async fn check(home: &Path, serving: bool, report: &mut Report) {
    let key = read_key(home).map(|key| key.public());
    match &key {
        Ok(key) => report.ok("key", key.fingerprint()),
        Err(error) => report.fail("key", error, format!("Restore {KEY_FILE} from a backup.")),
    }
    let mend = "Correct that line, or set the variable that it names.";
    let config = match Config::load(home) {
        Ok(config) => config,
        Err(error) => return report.fail("config", error, mend),
    };
    let filled = config.providers().and_then(|all| Ok((all, config.receivers()?)));
    let filled = filled.and_then(|all| config.check_exposure().map(|()| all));
    let providers = match filled {
        Ok((providers, receivers)) => {
            let counts = format!("providers: {}, [[notify]]: {}", providers.len(), receivers.len());
            report.ok("config", format!("{CONFIG_FILE} is valid ({counts})"));
            providers
        }
        // A service has variables that this shell may lack.
        Err(error) if serving && error.cause.raw().contains("environment variable") => {
            report.warn(
                "config",
                error,
                "Run this with the server's environment to check the rest.",
            );
            Vec::new()
        }
        Err(error) => {
            report.fail("config", error, mend);
            Vec::new()
        }
    };
    check_store(&config.database, key.ok(), report).await;
    if matches!(config.database, Location::Sqlite(_))
        && let Err(error) = try_writing(home)
    {
        let mend = "Free space on the home's disk, or let this account write there. \
            Never delete sayso.db-wal.";
        report.fail("disk", error, mend);
    }
    if !serving {
        try_providers(&providers, config.limits, report).await;
    }
}

async fn check_store(location: &Location, key: Option<PublicKey>, report: &mut Report) {
    let (kind, mend) = match location {
        Location::Sqlite(file) if !file.exists() => {
            let mend = "Restore it from a backup, or set `database` if it was moved to PostgreSQL.";
            return report.fail("store", format!("there is no {}", file.display()), mend);
        }
        Location::Sqlite(_) => (
            "SQLite",
            "Check the owner and mode of sayso.db and the space on its disk. \
            If it is damaged, restore a backup.",
        ),
        Location::Postgres(_) => (
            "PostgreSQL",
            "Check that PostgreSQL runs, and the host, user, password and name in `database`.",
        ),
    };
    let found: Inspection = match store::inspect(location).await {
        Ok(found) => found,
        Err(error) => return report.fail("store", error, mend),
    };
    let versions = format!("its schema is version {}, not {}", found.version, found.known_version);
    if found.version > found.known_version {
        return report.fail("store", versions, "Install the newer sayso that upgraded it.");
    }
    if (1..found.known_version).contains(&found.version) {
        return report.warn("store", versions, "Back it up. The next start upgrades it.");
    }
    let Some(registry_identity) = found.registry_identity else {
        let mend = "Check `database`. For a new registry, run `sayso init`.";
        return report.fail("store", "it holds no registry", mend);
    };
    if key.is_some_and(|key| key != registry_identity.key) {
        let detail = format!("it belongs to the key {}", registry_identity.key.fingerprint());
        return report.fail("store", detail, format!("Copy {KEY_FILE} from that registry's home."));
    }
    match found.writable {
        Ok(()) => report.ok("store", format!("{kind}, registry {}", registry_identity.registry)),
        Err(error) => {
            let mend =
                "Stop the process that holds its lock, or let this account write to the store.";
            report.fail("store", error, mend);
        }
    }
    match found.chain {
        Ok(()) => {
            report.ok("ledger", format!("{} records, and the newest are chained", found.records))
        }
        Err(fault) => {
            let mend = "Keep a copy of the store, run `sayso audit verify`, and compare a backup.";
            report.fail("ledger", fault, mend);
        }
    }
    if found.clock_lead.abs() > SKEW_WORTH_TELLING {
        let seconds = found.clock_lead.abs() / 1000;
        let detail = format!(
            "the database's clock, which decides expiry, is {seconds} s off this machine's clock"
        );
        report.warn("database clock", detail, "Synchronize both machines' clocks.");
    }
}

/// A full disk still lets the store be read and locked. The file has no name, and goes at once.
fn try_writing(home: &Path) -> std::io::Result<()> {
    let mut file = tempfile::tempfile_in(home)?;
    file.write_all(&vec![1; ROOM_FOR_A_COMMIT])?;
    file.sync_all()
}

/// Starts or reaches each provider, lists its tools, and lets it go. No tool is called.
async fn try_providers(all: &[ProviderSettings], limits: Limits, report: &mut Report) {
    let (per_call, direct): (Vec<_>, Vec<_>) = all.iter().partition(|it| it.audience.is_some());
    let found = join_all(direct.iter().map(|it| count_tools(it, limits))).await;
    for (settings, found) in direct.iter().zip(found) {
        match found {
            Ok(tools) => {
                report.ok(&format!("provider {}", settings.name), format!("tools: {tools}"))
            }
            Err(cause) if settings.takes_login() && cause.contains("401") => report.warn(
                &format!("provider {}", settings.name),
                "it needs a login, which only a running server can try",
                "Start the server, and run `sayso doctor` again.",
            ),
            Err(cause) => report.provider_down(&settings.name, cause),
        }
    }
    for settings in per_call {
        let detail = "not tried, since only the server signs its tokens";
        report.warn(&format!("provider {}", settings.name), detail, "Start the server first.");
    }
}

#[cfg(unix)]
pub fn check_secrets(home: &Path, report: &mut Report) {
    use std::os::unix::fs::PermissionsExt;

    use crate::client::SavedLogin;
    use crate::server::home::DATABASE_FILE;

    let is_open = |name: &&str| {
        home.join(name).metadata().is_ok_and(|file| file.permissions().mode() & 0o077 != 0)
    };
    let secrets = [KEY_FILE, DATABASE_FILE, "logins.toml", SavedLogin::KEY_FILE];
    let open: Vec<_> = secrets.into_iter().filter(is_open).collect();
    if !open.is_empty() {
        let detail = format!("other accounts have access to {}", open.join(", "));
        report.fail("secrets", detail, format!("In the home, run: chmod 600 {}", open.join(" ")));
    }
}

#[cfg(not(unix))]
pub fn check_secrets(_: &Path, _: &mut Report) {}
