//! A session or process of a provider for each tenant, so that none meets another's state.
//!
//! The provider's first connection does the listing, and serves the calls that have no tenant.
//! Each further one is an [`Upstream`] of its own, and so is compared before it is used.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::settings::SessionScope;
use super::{Providers, Upstream};
use crate::mcp::provider::Unreachable;
use crate::model::ids::{DelegationId, ProviderName, Tenant};
use crate::model::sync::lock;

/// Who holds a session that no call is using: the table, and the task that watches over it.
const IDLE_HOLDERS: usize = 2;

/// Whose call it is. A dry run has no delegation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SessionKey {
    pub tenant: Option<Tenant>,
    pub delegation: Option<DelegationId>,
}

#[derive(Default)]
pub(super) struct Sessions(Mutex<HashMap<SessionKey, Session>>);

struct Session {
    upstream: Arc<Upstream>,
    last_used: Instant,
}

impl Session {
    fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.upstream) > IDLE_HOLDERS
    }
}

impl Sessions {
    pub fn take_all(&self) -> Vec<Arc<Upstream>> {
        lock(&self.0).drain().map(|(_, session)| session.upstream).collect()
    }
}

impl Providers {
    /// The connection that this caller's calls go through, started if need be.
    pub async fn session(
        &self,
        provider: &ProviderName,
        mut caller: SessionKey,
    ) -> Result<Arc<Upstream>, Unreachable> {
        let first = self.upstream(provider)?;
        match first.settings.session {
            SessionScope::Shared => return Ok(first),
            SessionScope::Tenant if caller.tenant.is_none() => return Ok(first),
            SessionScope::Tenant => caller.delegation = None,
            SessionScope::Delegation => {}
        }
        let is_known = lock(&first.sessions.0).contains_key(&caller);
        if !is_known && !first.channel().await?.has_session() {
            return Ok(first);
        }
        let mut sessions = lock(&first.sessions.0);
        if !sessions.contains_key(&caller) {
            self.make_room(&mut sessions)?;
        }
        let last_used = Instant::now();
        let start = || Session { upstream: self.start(first.settings.clone()), last_used };
        let session = sessions.entry(caller).or_insert_with(start);
        session.last_used = last_used;
        Ok(session.upstream.clone())
    }

    /// At the limit, ends the session that has been idle longest.
    fn make_room(&self, sessions: &mut HashMap<SessionKey, Session>) -> Result<(), Unreachable> {
        let most = self.instance.limits.sessions_per_provider;
        if sessions.len() < most {
            return Ok(());
        }
        let idle = sessions.iter().filter(|(_, session)| !session.is_in_use());
        let oldest = idle.min_by_key(|(_, it)| it.last_used).map(|(caller, _)| caller.clone());
        let ended = oldest.and_then(|caller| sessions.remove(&caller)).ok_or_else(|| {
            Unreachable(format!(
                "all of its {most} sessions are in use (limits.sessions_per_provider)"
            ))
        })?;
        ended.upstream.release();
        Ok(())
    }

    pub fn end_idle_sessions(&self) {
        for first in self.upstreams() {
            lock(&first.sessions.0).retain(|_, session| {
                if session.is_in_use() {
                    session.last_used = Instant::now();
                }
                let is_kept = session.last_used.elapsed() < first.settings.session_idle.duration();
                if !is_kept {
                    session.upstream.release();
                }
                is_kept
            });
        }
    }
}
