//! One connection to a provider, and what it was last seen to serve.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::login::{Login, Vault};
use super::permit::not_permitted;
use super::sessions::Sessions;
use super::settings::{Fetched, ProviderSettings};
use super::sql::Query;
use super::tokens::Minter;
use super::{Channel, Inventory, LookupPermit};
use crate::api::{ProviderState, ProviderSummary};
use crate::mcp::provider::{BearerSource, Provider, Status, Unreachable};
use crate::model::capability::Epoch;
use crate::model::contract::Slot;
use crate::model::digest::Digest;
use crate::model::offering::Offering;
use crate::model::sync::lock;
use crate::model::text::Text;
use crate::model::time::Timestamp;

const NO_TOOLS: &str = "it is for look-ups only, and has no tools";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// While a reload waits for a replaced provider's last call: how often it looks, and how long.
const RETIREMENT_POLL: Duration = Duration::from_millis(100);
const RETIREMENT_POLLS: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// The last listing will do, unless the provider has reconnected or sent a notice since.
    Recent,
    /// Only a listing that begins after this moment will do.
    Now,
    /// As `Now`, for a write, which rests on no resource or prompt.
    ToolsNow,
}

/// One listing of a provider's tools, after any drift that it shows has been recorded.
pub struct ToolListing {
    /// Calls go over the very connection that was listed.
    pub channel: Channel,
    pub inventory: Arc<Inventory>,
    pub at: Timestamp,
    pub began: Instant,
    /// [`Upstream::generation`] when the listing began.
    pub generation: u64,
    pub compared_under: Epoch,
}

pub struct Upstream {
    pub settings: Arc<ProviderSettings>,
    /// The provider's further connections. Only its first has any.
    pub(super) sessions: Sessions,
    /// Absent for a database or a plain HTTP API.
    provider: Option<Arc<Provider>>,
    changes: watch::Receiver<u64>,
    minter: Option<Arc<Minter>>,
    pub(super) login: Option<Arc<Login>>,
    /// The versions whose tool or observer is not listed, and since when.
    pub absences: Mutex<BTreeMap<Digest, Timestamp>>,
    last: Mutex<Option<Arc<ToolListing>>>,
    /// Why the last listing failed, if it did.
    fault: Mutex<Option<Unreachable>>,
    /// Held while the provider is being listed, so that callers share one listing.
    pub listing_lock: tokio::sync::Mutex<()>,
    /// Whether the provider has been listed, or has failed to be, at least once.
    pub has_been_tried: AtomicBool,
    /// Cancelled when the connection is no longer to be watched or handed out.
    pub retired: CancellationToken,
}

impl Drop for Upstream {
    /// A call that was under way at a reload may have started one more session.
    fn drop(&mut self) {
        self.sessions.take_all().iter().for_each(|session| session.release());
    }
}

impl Upstream {
    pub(super) fn start(settings: Arc<ProviderSettings>, vault: &Arc<Vault>) -> Self {
        let instance = &vault.instance;
        let login = settings
            .login
            .clone()
            .map(|it| Arc::new(Login::new(settings.name.clone(), it, vault.clone())));
        let minter =
            settings.audience.clone().map(|audience| Arc::new(Minter::new(instance, audience)));
        let bearer = minter.clone().map(|minter| minter as Arc<dyn BearerSource>);
        let bearer = bearer.or(login.clone().map(|login| login as Arc<dyn BearerSource>));
        let provider = settings.spec(instance.limits, bearer).map(Provider::start);
        Self {
            settings,
            sessions: Sessions::default(),
            changes: provider.as_ref().map_or_else(|| watch::channel(0).1, |it| it.changes()),
            provider,
            minter,
            login,
            absences: Mutex::default(),
            last: Mutex::default(),
            fault: Mutex::default(),
            listing_lock: Default::default(),
            has_been_tried: false.into(),
            retired: CancellationToken::new(),
        }
    }

    /// The open connection. It waits a little for a provider that is starting.
    pub async fn channel(&self) -> Result<Channel, Unreachable> {
        let connection = self
            .provider
            .as_ref()
            .ok_or_else(|| Unreachable(NO_TOOLS.into()))?
            .connection()
            .await?;
        Ok(Channel::new(self.settings.name.clone(), connection, self.minter.clone()))
    }

    pub fn is_login_refused(&self) -> bool {
        self.login.as_ref().is_some_and(|it| it.is_wanted())
    }

    /// The account that its login is for, where the tokens tell.
    pub fn account(&self) -> Option<Text> {
        self.login.as_ref()?.account()
    }

    /// Rises whenever the provider reconnects or says that its tools have changed.
    pub fn generation(&self) -> u64 {
        *self.changes.borrow()
    }

    pub fn watch_generation(&self) -> watch::Receiver<u64> {
        self.changes.clone()
    }

    pub fn last_listing(&self) -> Option<Arc<ToolListing>> {
        lock(&self.last).clone()
    }

    /// The last listing, if it is fresh enough for somebody who asked at `asked`.
    pub fn usable_listing(&self, freshness: Freshness, asked: Instant) -> Option<Arc<ToolListing>> {
        self.last_listing().filter(|last| {
            let is_recent = freshness == Freshness::Recent && last.generation == self.generation();
            last.channel.is_open() && (last.began > asked || is_recent)
        })
    }

    pub fn set_listing(&self, listing: Option<Arc<ToolListing>>) {
        *lock(&self.fault) = None;
        *lock(&self.last) = listing;
    }

    pub fn fault(&self) -> Option<Unreachable> {
        lock(&self.fault).clone()
    }

    pub fn set_fault(&self, fault: Unreachable) {
        *lock(&self.fault) = Some(fault);
    }

    /// Reads for the resource `id` through an observer that is a URL.
    pub async fn fetch(
        &self,
        permit: &LookupPermit,
        slot: Slot<'_>,
        id: &Text,
        placeholders: &BTreeMap<String, Text>,
        traceparent: Option<&str>,
    ) -> Result<Fetched, Unreachable> {
        let name = &self.settings.name;
        let template = permit.observer_at(name, slot)?.url.as_ref();
        let mut url = template.ok_or_else(|| not_permitted(name))?.raw().to_owned();
        for (name, value) in placeholders {
            // Percent-encoding cannot keep these from being read as a step along the path.
            if matches!(value.raw(), "" | "." | "..") {
                return Ok(Fetched::Refused("it cannot be part of a URL".into()));
            }
            let escaped = utf8_percent_encode(value.raw(), ESCAPED).to_string();
            url = url.replace(&format!("{{{name}}}"), &escaped);
        }
        let mint = |minter: &Arc<Minter>| {
            minter.for_call(&permit.subject, "GET", std::slice::from_ref(id), &json!({"url": url}))
        };
        let bearer = self.minter.as_ref().map(mint).transpose()?;
        self.settings.get(&url, bearer, traceparent, permit.timeout()).await.map_err(Unreachable)
    }

    /// Reads through an observer that is an SQL query.
    pub async fn query(
        &self,
        permit: &LookupPermit,
        slot: Slot<'_>,
        parameters: &[Value],
    ) -> Result<Fetched, Unreachable> {
        let name = &self.settings.name;
        let observer = permit.observer_at(name, slot)?;
        let found = self.settings.database().zip(observer.query.as_ref());
        let (database, sql) = found.ok_or_else(|| not_permitted(name))?;
        let query = Query { sql: sql.raw(), parameters, timeout: permit.timeout() };
        database.look_up(query, observer.rows).await.map_err(Unreachable)
    }

    /// Notes whether its database, if it is one, can be read.
    pub async fn check_database(&self) {
        if let Some(database) = self.settings.database() {
            let checked = database.check().await;
            *lock(&self.fault) = checked.err().map(Unreachable);
        }
    }

    pub fn summary(&self) -> ProviderSummary {
        let last = self.last_listing();
        let for_lookups = || Status::Up { protocol: "for look-ups only".into() };
        let status = self.provider.as_ref().map_or_else(for_lookups, |it| it.status());
        let (state, detail) = match (status, self.fault()) {
            (Status::Starting, _) => (ProviderState::Starting, String::new()),
            (Status::Down { .. }, _) | (_, Some(_)) if self.is_login_refused() => (
                ProviderState::NeedsLogin,
                format!("run `sayso providers login {}`", self.settings.name),
            ),
            (Status::Down { cause }, _) | (Status::Up { .. }, Some(Unreachable(cause))) => {
                (ProviderState::Down, cause)
            }
            (Status::Up { protocol }, None) => (ProviderState::Up, protocol),
        };
        let listed = || last.iter().flat_map(|it| it.inventory.tools.values());
        ProviderSummary {
            id: self.settings.name.clone(),
            state,
            detail: detail.into(),
            identity: last.as_ref().map(|it| it.inventory.identity.clone()).unwrap_or_default(),
            proven: self.settings.proven(),
            tools: listed().filter(|it| Offering::of(&it.definition) == Offering::Tool).count(),
            others: listed().filter(|it| Offering::of(&it.definition) != Offering::Tool).count(),
            checked_at: last.as_ref().map(|it| it.at),
        }
    }

    /// Cutting off a write would leave its outcome unknown. So a provider that is still in use
    /// stops only when the last call lets go of it.
    pub(super) async fn retire(self: Arc<Self>) {
        self.release();
        self.sessions.take_all().iter().for_each(|session| session.release());
        for _ in 0..RETIREMENT_POLLS {
            if Arc::strong_count(&self) == 1 {
                return self.stop().await;
            }
            tokio::time::sleep(RETIREMENT_POLL).await;
        }
    }

    /// Ends the watch over it, so that it stops when its last holder lets go.
    pub(super) fn release(&self) {
        self.retired.cancel();
    }

    pub(super) async fn stop(&self) {
        let sessions = self.sessions.take_all();
        let all = sessions.iter().map(Arc::as_ref).chain([self]);
        join_all(all.map(async |upstream| {
            upstream.release();
            if let Some(provider) = &upstream.provider {
                provider.stop().await;
            }
        }))
        .await;
    }
}
