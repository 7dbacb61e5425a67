//! The providers of the server's file: started, watched, replaced and stopped.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use futures_util::future::{BoxFuture, join_all};
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::Registry;
use super::compare::{Freshness, LookError, ToolListing};
use super::sessions::Sessions;
use super::settings::ProviderSettings;
use crate::api::{ProviderState, ProviderSummary};
use crate::mcp::provider::{BearerSource, Provider, Status, Unreachable};
use crate::model::delegation::Terms;
use crate::model::digest::{Digest, canonical};
use crate::model::ids::{ProviderName, RegistryId};
use crate::model::listing::{Listing, Page};
use crate::model::problem::Outcome;
use crate::model::secret::{Secret, random_bytes};
use crate::model::server_key::{ActingParty, ServerKey, TokenClaims};
use crate::model::sync::lock;
use crate::model::text::Text;
use crate::model::time::{Clock, SystemClock};
use crate::model::user::User;

const TOKEN_SECONDS: i64 = 60;
/// A provider that sends notices without pause is listed no more often than this.
const RELIST_INTERVAL: std::time::Duration = std::time::Duration::from_millis(100);
/// For how many breaths a reload waits to see a replaced provider end.
const RETIREMENT_POLLS: u32 = 5;

pub(super) type Upstreams = Mutex<BTreeMap<ProviderName, Arc<Upstream>>>;

/// One connection to a configured provider, and what it was last seen to serve.
pub struct Upstream {
    pub settings: Arc<ProviderSettings>,
    /// The provider's further connections. Only its first has any.
    pub(super) sessions: Sessions,
    pub(super) provider: Arc<Provider>,
    pub(super) changes: watch::Receiver<u64>,
    pub(super) last: Mutex<Option<Arc<ToolListing>>>,
    /// Why the last look failed, if it did.
    pub(super) fault: Mutex<Option<Unreachable>>,
    pub(super) looking: tokio::sync::Mutex<()>,
    minter: Option<Arc<Minter>>,
    tried: AtomicBool,
    retired: CancellationToken,
}

impl Drop for Upstream {
    /// A call that was under way at a reload may have started one more session.
    fn drop(&mut self) {
        self.sessions.take_all().iter().for_each(|session| session.release());
    }
}

impl Upstream {
    /// A token for this one call, if the provider takes those.
    pub fn token_for(
        &self,
        terms: &Terms,
        tool: &str,
        resources: &[Text],
        arguments: &Value,
    ) -> Result<Option<Secret>, Unreachable> {
        let mint = |minter: &Arc<Minter>| {
            minter.key.mint(&TokenClaims {
                sub: Some(terms.user.clone()),
                act: Some(ActingParty { sub: terms.agent.clone() }),
                tenant: terms.tenant.clone(),
                tool: Some(tool.to_owned()),
                resources: resources.to_vec(),
                args_digest: Some(Digest::of_bytes(canonical(arguments).as_bytes())),
                ..minter.claims()
            })
        };
        let token = self.minter.as_ref().map(mint).transpose();
        token.map_err(|error| Unreachable(format!("its token could not be signed: {error}")))
    }

    pub fn summary(&self) -> ProviderSummary {
        let last = lock(&self.last).clone();
        let (state, detail) = match (self.provider.status(), lock(&self.fault).clone()) {
            (Status::Starting, _) => (ProviderState::Starting, String::new()),
            (Status::Down { cause }, _) | (Status::Up { .. }, Some(Unreachable(cause))) => {
                (ProviderState::Down, cause)
            }
            (Status::Up { protocol }, None) => (ProviderState::Up, protocol),
        };
        ProviderSummary {
            id: self.settings.name.clone(),
            state,
            detail: detail.into(),
            identity: last.as_ref().map(|it| it.inventory.identity.clone()).unwrap_or_default(),
            proven: self.settings.proven(),
            tools: last.as_ref().map_or(0, |it| it.inventory.tools.len()),
            checked_at: last.map(|it| it.at),
        }
    }

    /// Cutting off a write would leave its outcome unknown. So a provider that is still in use
    /// stops only when the last call lets go of it.
    async fn retire(self: Arc<Self>) {
        self.release();
        self.sessions.take_all().iter().for_each(|session| session.release());
        for _ in 0..RETIREMENT_POLLS {
            if Arc::strong_count(&self) == 1 {
                return self.stop().await;
            }
            tokio::time::sleep(RELIST_INTERVAL).await;
        }
    }

    /// Ends the watch over it, so that it stops when its last holder lets go.
    pub(super) fn release(&self) {
        self.retired.cancel();
    }

    async fn stop(&self) {
        let sessions = self.sessions.take_all();
        let all = sessions.iter().map(Arc::as_ref).chain([self]);
        join_all(all.map(async |upstream| {
            upstream.release();
            upstream.provider.stop().await;
        }))
        .await;
    }
}

struct Minter {
    key: Arc<ServerKey>,
    issuer: RegistryId,
    audience: String,
}

impl Minter {
    /// Claims that allow no tool. Their times are the wall clock's, which is what a provider has.
    fn claims(&self) -> TokenClaims {
        let now = SystemClock.now().millis() / 1000;
        TokenClaims {
            iss: self.issuer.to_string(),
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
    fn bearer(&self) -> BoxFuture<'_, Result<Secret, String>> {
        Box::pin(async { self.key.mint(&self.claims()).map_err(|error| error.to_string()) })
    }
}

impl Registry {
    /// Makes these the providers. One whose settings are unchanged keeps its connection.
    pub async fn set_providers(self: &Arc<Self>, all: Vec<ProviderSettings>) {
        let replaced = {
            let mut upstreams = lock(&self.upstreams);
            let mut before = std::mem::take(&mut *upstreams);
            for settings in all {
                let name = settings.name.clone();
                let same = before.get(&name).is_some_and(|old| old.settings.same_as(&settings));
                let kept = if same { before.remove(&name) } else { None };
                upstreams
                    .insert(name, kept.unwrap_or_else(|| self.start_provider(settings.into())));
            }
            before
        };
        self.note_provider_change();
        join_all(replaced.into_values().map(Upstream::retire)).await;
    }

    pub(super) fn start_provider(
        self: &Arc<Self>,
        settings: Arc<ProviderSettings>,
    ) -> Arc<Upstream> {
        let minter = settings.audience.clone().map(|audience| {
            Arc::new(Minter { key: self.key.clone(), issuer: self.id().clone(), audience })
        });
        let bearer = minter.clone().map(|minter| minter as Arc<dyn BearerSource>);
        let provider = Provider::start(settings.spec(self.limits, bearer));
        let upstream = Arc::new(Upstream {
            settings,
            sessions: Sessions::default(),
            changes: provider.changes(),
            provider,
            last: Mutex::default(),
            fault: Mutex::default(),
            looking: Default::default(),
            minter,
            tried: false.into(),
            retired: CancellationToken::new(),
        });
        tokio::spawn(watch_over(Arc::downgrade(self), upstream.clone()));
        upstream
    }

    pub(super) async fn stop_providers(&self) {
        let all = std::mem::take(&mut *lock(&self.upstreams));
        join_all(all.values().map(|upstream| upstream.stop())).await;
    }

    pub fn upstream(&self, name: &ProviderName) -> Result<Arc<Upstream>, Unreachable> {
        let found = lock(&self.upstreams).get(name).cloned();
        found.ok_or_else(|| {
            Unreachable(format!("there is no provider {name} in sayso.toml as last read"))
        })
    }

    pub fn upstreams(&self) -> Vec<Arc<Upstream>> {
        lock(&self.upstreams).values().cloned().collect()
    }

    /// Lists and compares every provider now.
    pub async fn refresh_providers(&self) {
        let all = self.upstreams();
        join_all(all.iter().map(|upstream| self.look(upstream, Freshness::Now))).await;
    }

    /// Whether each provider has been tried once.
    pub fn is_ready(&self) -> bool {
        self.upstreams().iter().all(|upstream| upstream.tried.load(Ordering::Relaxed))
    }

    pub async fn providers(&self, _me: &User, listing: &Listing) -> Outcome<Page<ProviderSummary>> {
        let name = |summary: &ProviderSummary| summary.id.to_string();
        Ok(Page::of(self.upstreams().iter().map(|it| it.summary()), listing, name, name))
    }

    pub(super) fn note_provider_change(&self) {
        self.provider_changes.send_modify(|count| *count += 1);
    }
}

/// Compares on each connection, on each notice that the tools changed, and every `recheck`.
async fn watch_over(registry: Weak<Registry>, upstream: Arc<Upstream>) {
    let mut changes = upstream.changes.clone();
    let (mut freshness, mut shown) = (Freshness::Recent, None);
    while let Some(registry) = registry.upgrade() {
        changes.mark_unchanged();
        if let Err(LookError::Store(error)) = registry.look(&upstream, freshness).await {
            tracing::error!(provider = %upstream.settings.name, %error, "could not compare");
        }
        if let Ok(snapshot) = registry.snapshot().await
            && !upstream.retired.is_cancelled()
        {
            let _ = registry.compare_url_observers(&upstream, snapshot.live().collect()).await;
        }
        upstream.tried.store(true, Ordering::Relaxed);
        let ProviderSummary { state, detail, .. } = upstream.summary();
        if shown.replace((state, detail.clone())) != Some((state, detail)) {
            registry.note_provider_change();
        }
        drop(registry);
        tokio::time::sleep(RELIST_INTERVAL).await;
        freshness = tokio::select! {
            biased;
            () = upstream.retired.cancelled() => return,
            Ok(()) = changes.changed() => Freshness::Recent,
            () = tokio::time::sleep(upstream.settings.recheck.duration()) => Freshness::Now,
        };
    }
}
