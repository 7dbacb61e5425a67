//! What taking authority away touches: the preview beforehand, and the report afterwards.

use super::voiding::Touched;
use super::{Authority, Snapshot, delegations};
use crate::api::{Impact, Target};
use crate::model::approval::Grant;
use crate::model::call::{Call, CallStatus};
use crate::model::delegation::Delegation;
use crate::model::ids::{CallId, DelegationId};
use crate::model::listing::{CallFilter, Listing};
use crate::model::problem::{Outcome, Problem};
use crate::model::stop::StopScope;
use crate::model::user::{Role, User};
use crate::refuse;
use crate::store::Db;

/// The last call allowed is looked for among this many thousands of the newest.
const PAGES_SEARCHED: usize = 20;

impl Authority {
    /// A preview of what taking `target` away would touch.
    pub async fn impact(&self, me: &User, target: Target) -> Outcome<Impact> {
        let snapshot = self.snapshot().await?;
        let mut db = self.store.read().await?;
        match &target {
            Target::Delegation(id) => drop(delegations::visible(&mut db, me, id).await?),
            _ => me.require(Role::STAFF)?,
        }
        match &target {
            Target::Capability(id) if db.versions_of(id).await?.is_empty() => {
                return Err(Problem::not_found("capability", id));
            }
            Target::Grant(id) if db.grant(id).await?.is_none() => {
                return Err(Problem::not_found("grant", id));
            }
            Target::Stop(scope) => self.check_scope(scope)?,
            _ => {}
        }
        let grant_test = |grant: &Grant| match &target {
            Target::Capability(id) => grant.capability == *id || grant.bounds.also.contains_key(id),
            Target::Delegation(id) => grant.delegation == *id,
            Target::Grant(id) => grant.id == *id,
            Target::Stop(_) => false,
        };
        let caught = |call: &Call| catches(&snapshot, &target, call);
        let touched = Touched::find(&mut db, self.store.now(), caught, grant_test).await?;
        drop(db);
        self.assess(&target, touched).await
    }

    /// A stop on a mistyped provider would stop nothing.
    pub(super) fn check_scope(&self, scope: &StopScope) -> Outcome<()> {
        if let StopScope::Provider(name) = scope
            && let Err(unknown) = self.providers.upstream(name)
        {
            refuse!(Invalid, "{unknown}");
        }
        Ok(())
    }

    /// Adds the slow parts of an impact, which must not keep the writer waiting.
    pub(super) async fn assess(&self, target: &Target, mut touched: Touched) -> Outcome<Impact> {
        let (snapshot, now) = (self.snapshot().await?, self.store.now());
        let mut db = self.store.read().await?;
        let mut filter = CallFilter::default();
        let delegations: Vec<DelegationId> = match target {
            Target::Delegation(id) => {
                filter.since = db.delegation(id).await?.map(|it| it.issued_at);
                filter.delegation = Some(id.clone());
                vec![id.clone()]
            }
            Target::Grant(id) => {
                filter.delegation = db.grant(id).await?.map(|grant| grant.delegation);
                filter.delegation.iter().cloned().collect()
            }
            Target::Capability(id) => {
                filter.capability = Some(id.clone());
                let versions = db.versions_of(id).await?;
                let admitted = versions.iter().find(|it| it.admission.is_some());
                let live = db.live_delegations(now).await?.into_iter();
                let covering = live.filter(|it| admitted.is_some_and(|v| it.terms.covers(v)));
                covering.map(|it| it.id).collect()
            }
            Target::Stop(scope) => {
                let caught = |it: &Delegation| {
                    snapshot.live().any(|active| {
                        scope.catches(&it.terms, active.contract())
                            && it.terms.covers(&active.capability)
                    })
                };
                let live = db.live_delegations(now).await?.into_iter();
                let caught: Vec<_> = live.filter(caught).map(|it| it.id).collect();
                touched.grants = db.live_grants(now).await?;
                touched.grants.retain(|grant| {
                    let active = snapshot.version(grant.version);
                    active.is_some_and(|it| scope.catches_capability(it.contract()))
                        && caught.contains(&grant.delegation)
                });
                caught
            }
        };
        let ids = |calls: Vec<Call>| calls.into_iter().map(|call| call.id).collect();
        Ok(Impact {
            delegations,
            holds: ids(touched.holds),
            grants: touched.grants.into_iter().map(|grant| grant.id).collect(),
            running: ids(touched.running),
            last_allowed: last_allowed(&mut db, &snapshot, target, &filter).await?,
        })
    }
}

async fn last_allowed(
    db: &mut Db,
    snapshot: &Snapshot,
    target: &Target,
    filter: &CallFilter,
) -> Outcome<Option<CallId>> {
    let mut listing = Listing { limit: Some(1000), ..Listing::default() };
    for _ in 0..PAGES_SEARCHED {
        let page = db.sent_page(filter, &listing).await?;
        let caught = page.items.into_iter().filter(|call| catches(snapshot, target, call));
        let last = caught.map(|call| (call.sent_at(), call.id)).max();
        if last.is_some() || page.next.is_none() {
            return Ok(last.map(|(_, id)| id));
        }
        listing.cursor = page.next;
    }
    Ok(None)
}

pub(super) fn catches(snapshot: &Snapshot, target: &Target, call: &Call) -> bool {
    let request = &call.request;
    match target {
        Target::Capability(id) => request.capability.as_ref() == Some(id),
        Target::Delegation(id) => request.delegation == *id,
        Target::Grant(id) => call.grant.as_ref() == Some(id),
        Target::Stop(scope) => {
            let active = request.version.and_then(|digest| snapshot.version(digest));
            scope.catches_caller(&request.agent, &request.user, request.tenant.as_ref())
                && active.is_none_or(|active| scope.catches_capability(active.contract()))
        }
    }
}
