//! What needs a person, and when it is time to look again.

use std::collections::BTreeSet;

use super::services::Services;
use crate::api::{CapabilitySummary, Counts, Expiring, Overview, ProviderState, Pulse};
use crate::model::capability::Lifecycle;
use crate::model::delegation::Delegation;
use crate::model::ids::GroupName;
use crate::model::problem::Outcome;
use crate::model::time::Span;
use crate::model::user::{Role, User};

const SOON: Span = Span::minutes(60);
const JUST_EXPIRED: Span = Span::days(1);

impl Services {
    pub async fn overview(&self, me: &User, paged: &BTreeSet<GroupName>) -> Outcome<Overview> {
        let (snapshot, now) = (self.authority.snapshot().await?, self.store.now());
        let mut db = self.store.read().await?;
        let groups = if me.has(Role::Approver) { &me.groups } else { &BTreeSet::new() };
        let (approvals, newest_hold) = db.holds_for(groups).await?;
        let mut counts = Counts { approvals, ..Counts::default() };
        counts.incidents = db.count_open_incidents(groups, me.has(Role::Operator)).await?;
        if me.has(Role::Reviewer) {
            counts.admissions = db.count_candidates().await? + db.count_proposed_skills().await?;
            counts.drift = db.count_open_drift().await?;
        }
        if me.confined_to().is_none() {
            counts.deliveries_failing = db.count_failing_deliveries(now).await?;
        }
        let needy = (snapshot.live().map(|active| CapabilitySummary::of(&active.capability, now)))
            .filter(|it| it.review_pressing || it.state == Lifecycle::Suspended);
        counts.capabilities = needy.count() as u64;
        let down = self.providers.upstreams().into_iter().filter(|it| {
            matches!(it.summary().state, ProviderState::Down | ProviderState::NeedsLogin)
        });
        counts.providers_down = down.count() as u64;
        let owners = snapshot.live().map(|it| &it.contract().owner).collect();
        let unreachable = match me.confined_to() {
            None => super::reach::unreachable(&owners, paged, &db.all_users().await?),
            Some(_) => vec![],
        };
        let ending = match me.has(Role::Operator) || me.has(Role::Issuer) {
            true => db.delegations_ending(&me.id, now - JUST_EXPIRED).await?,
            false => vec![],
        };
        let is_last = |it: &Delegation| {
            let takes_over = |other: &Delegation| {
                (&other.terms.agent, &other.terms.tenant) == (&it.terms.agent, &it.terms.tenant)
                    && other.terms.expires_at > it.terms.expires_at
            };
            it.revocation.is_none() && !ending.iter().any(takes_over)
        };
        let expiring = ending.iter().filter(|it| it.terms.expires_at < now + SOON && is_last(it));
        let expiring = expiring.map(|it| Expiring {
            id: it.id.clone(),
            agent: it.terms.agent.clone(),
            expires_at: it.terms.expires_at,
        });
        Ok(Overview {
            expiring: expiring.collect(),
            unreachable,
            registry: self.instance.registry.clone(),
            environment: self.instance.environment.clone(),
            now,
            me: me.clone(),
            counts,
            newest_hold,
            stops: snapshot.stops.clone(),
        })
    }

    pub fn pulse(&self) -> Pulse {
        let head = self.store.head();
        let revision = head.revision.unsigned_abs() + *self.providers.watch_changes().borrow();
        Pulse { seq: head.seq, revision }
    }

    /// Returns once the revision is no longer that of `seen`.
    pub async fn changed(&self, seen: Pulse) {
        let mut head = self.store.watch_head();
        let mut providers = self.providers.watch_changes();
        while self.pulse().revision == seen.revision {
            tokio::select! {
                _ = head.changed() => {}
                _ = providers.changed() => {}
            }
        }
    }
}
