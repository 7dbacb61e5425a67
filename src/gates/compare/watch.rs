//! Comparing providers between calls, so that drift is found before an agent meets it.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::mpsc;

use super::{Comparer, ListingError};
use crate::api::{ProviderState, ProviderSummary};
use crate::model::ids::ProviderName;
use crate::model::problem::{Outcome, ProblemCode};
use crate::model::sync::lock;
use crate::providers::{Freshness, Upstream};

/// A provider that sends notices without pause is listed no more often than this.
const RELIST_INTERVAL: Duration = Duration::from_millis(100);
const ABSENCE_RECHECK: Duration = Duration::from_secs(2);

impl Comparer {
    /// Watches each connection that is `started`, until it is retired.
    pub fn watch(self: &Arc<Self>, mut started: mpsc::UnboundedReceiver<Arc<Upstream>>) {
        let comparer = Arc::downgrade(self);
        tokio::spawn(async move {
            while let Some(upstream) = started.recv().await {
                tokio::spawn(watch_connection(comparer.clone(), upstream));
            }
        });
    }

    /// Lists and compares one provider now, and says how it stands.
    pub async fn refresh(&self, name: &ProviderName) -> Outcome<ProviderSummary> {
        let upstream =
            self.providers.upstream(name).map_err(|it| ProblemCode::NotFound.because(it.0))?;
        let _ = self.listing(&upstream, Freshness::Now).await;
        Ok(upstream.summary())
    }

    /// Lists and compares every provider now.
    pub async fn refresh_all(&self) {
        let all = self.providers.upstreams();
        join_all(all.iter().map(|upstream| self.listing(upstream, Freshness::Now))).await;
    }
}

/// Compares on connecting, on each notice that the tools changed, and every `recheck`.
async fn watch_connection(comparer: Weak<Comparer>, upstream: Arc<Upstream>) {
    let mut generation = upstream.watch_generation();
    let mut freshness = Freshness::Recent;
    let mut announced = None;
    let mut is_starting = upstream.summary().state == ProviderState::Starting;
    while let Some(comparer) = comparer.upgrade() {
        generation.mark_unchanged();
        if let Err(ListingError::Store(error)) = comparer.listing(&upstream, freshness).await {
            tracing::error!(provider = %upstream.settings.name, %error, "could not compare");
        }
        if let Ok(snapshot) = comparer.authority.snapshot().await
            && !upstream.retired.is_cancelled()
        {
            let _ = comparer.compare_settings(&upstream, snapshot.live().collect()).await;
        }
        upstream.check_database().await;
        let ProviderSummary { state, detail, .. } = upstream.summary();
        let is_listed = upstream.last_listing().is_some() || upstream.fault().is_some();
        let was_starting = std::mem::replace(&mut is_starting, state == ProviderState::Starting);
        // One that came up only just now has yet to be listed, unless it speaks no MCP.
        if !is_starting && (is_listed || !was_starting || state != ProviderState::Up) {
            upstream.has_been_tried.store(true, Ordering::Relaxed);
        }
        let mut recheck = upstream.settings.recheck.duration();
        if !lock(&upstream.absences).is_empty() {
            recheck = recheck.min(ABSENCE_RECHECK);
        }
        if announced.replace((state, detail.clone())) != Some((state, detail)) {
            comparer.providers.note_change();
        }
        drop(comparer);
        tokio::time::sleep(RELIST_INTERVAL).await;
        freshness = tokio::select! {
            biased;
            () = upstream.retired.cancelled() => return,
            Ok(()) = generation.changed() => Freshness::Recent,
            () = tokio::time::sleep(recheck) => Freshness::Now,
        };
    }
}
