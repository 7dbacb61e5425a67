//! Comparing providers between calls, so that drift is found before an agent meets it.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::mpsc;

use super::{Comparer, ListingError};
use crate::api::ProviderSummary;
use crate::providers::{Freshness, Upstream};

/// A provider that sends notices without pause is listed no more often than this.
const RELIST_INTERVAL: Duration = Duration::from_millis(100);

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
        upstream.has_been_tried.store(true, Ordering::Relaxed);
        let ProviderSummary { state, detail, .. } = upstream.summary();
        if announced.replace((state, detail.clone())) != Some((state, detail)) {
            comparer.providers.note_change();
        }
        drop(comparer);
        tokio::time::sleep(RELIST_INTERVAL).await;
        freshness = tokio::select! {
            biased;
            () = upstream.retired.cancelled() => return,
            Ok(()) = generation.changed() => Freshness::Recent,
            () = tokio::time::sleep(upstream.settings.recheck.duration()) => Freshness::Now,
        };
    }
}
