//! Issuing, renewing and extending delegations. The registry drafts the terms; a person signs them.

use std::collections::BTreeSet;

use super::{Authority, Snapshot};
use crate::api::{Amendment, DelegationDetail, DraftTerms, NamedTerms, NewDelegation};
use crate::ledger::Event;
use crate::model::approval::Grant;
use crate::model::capability::{Capability, Epoch};
use crate::model::delegation::{Cover, Delegation, DelegationState, Terms};
use crate::model::ids::{DataClass, DelegationId};
use crate::model::listing::{Listing, Page};
use crate::model::problem::{Outcome, Problem};
use crate::model::secret::Secret;
use crate::model::signature::{Signed, Stamp};
use crate::model::text::Text;
use crate::model::time::Timestamp;
use crate::model::user::{Role, User, UserState};
use crate::refuse;
use crate::store::Db;

impl Authority {
    pub async fn delegations(&self, me: &User, listing: &Listing) -> Outcome<Page<Delegation>> {
        let now = self.store.now();
        let page = self.store.read().await?.delegation_page(me.confined_to(), now, listing).await?;
        Ok(page.map(|it| Delegation { state: it.state_at(now), ..it }))
    }

    pub async fn grants(&self, listing: &Listing) -> Outcome<Page<Grant>> {
        let now = self.store.now();
        let page = self.store.read().await?.grant_page(now, listing).await?;
        Ok(page.map(|grant| Grant { state: grant.state_at(now), ..grant }))
    }

    pub async fn delegation(&self, me: &User, id: &DelegationId) -> Outcome<DelegationDetail> {
        let delegation = visible(&mut self.store.read().await?, me, id).await?;
        self.delegation_detail(delegation, None).await
    }

    pub async fn draft_delegation(&self, me: &User, new: NewDelegation) -> Outcome<DraftTerms> {
        let snapshot = self.current_snapshot().await?;
        let everything = new.capabilities.is_empty();
        let cover = cover(&snapshot, if everything { vec!["*".into()] } else { new.capabilities })?;
        let cover = Cover { bounded_only: everything && new.tenant.is_some(), ..cover };
        let data_follows_cover = new.data.is_empty();
        let terms = Terms {
            agent: new.agent,
            user: new.user.unwrap_or_else(|| me.id.clone()),
            tenant: new.tenant,
            workflow: new.workflow,
            purpose: new.purpose,
            expires_at: self.store.now() + new.expires,
            data: if data_follows_cover { data_under(&snapshot, &cover) } else { new.data },
            covers: vec![cover],
            data_follows_cover,
            limit: new.limit,
            budget: new.budget,
            subject: new.subject,
        };
        self.draft(&snapshot, DelegationId::generate(self.store.now()), terms)
    }

    /// Raises no epoch: a new token is in no snapshot.
    pub async fn issue_delegation(
        &self,
        me: &User,
        NamedTerms { id, terms }: NamedTerms,
        signed: Signed,
    ) -> Outcome<DelegationDetail> {
        let mut tx = self.store.begin().await?;
        check_terms(&terms, tx.epoch(), tx.now())?;
        if !id.as_str().starts_with("dlg-") || tx.delegation(&id).await?.is_some() {
            refuse!(Conflict, "{id} is not the id of a fresh draft; draft the delegation again");
        }
        self.check_subject(&mut tx, &id, &terms).await?;
        let has_token = terms.subject.is_none();
        let delegation = Delegation {
            id,
            state: DelegationState::Active,
            issuer: me.id.clone(),
            amended_by: BTreeSet::new(),
            issued_at: tx.now(),
            spent: terms.budget.map(|budget| budget.with_minor(0)),
            revocation: None,
            awaits_renewal: false,
            terms: terms.clone(),
        };
        check_nobody_revoked(&mut tx, &delegation).await?;
        let token = Secret::generate("sayso_agent");
        tx.add_delegation(&delegation, &token).await?;
        tx.record(me, &delegation.id, Event::DelegationIssued { terms, signed });
        tx.commit().await?;
        self.delegation_detail(delegation, has_token.then_some(token)).await
    }

    pub async fn draft_amendment(
        &self,
        me: &User,
        id: &DelegationId,
        amendment: Amendment,
    ) -> Outcome<DraftTerms> {
        if amendment == Amendment::default() {
            refuse!(Invalid, "name a new expiry, more capabilities or more data classes");
        }
        let snapshot = self.current_snapshot().await?;
        let delegation = changeable(&mut self.store.read().await?, me, id).await?;
        let mut terms = delegation.terms.clone();
        terms.expires_at =
            amendment.expires.map_or(terms.expires_at, |span| self.store.now() + span);
        terms.data.extend(amendment.data);
        if !amendment.capabilities.is_empty() {
            let cover = cover(&snapshot, amendment.capabilities)?;
            if terms.data_follows_cover {
                terms.data.extend(data_under(&snapshot, &cover));
            }
            terms.covers.push(cover);
        }
        check_amendment(me, &delegation.terms, &terms)?;
        self.draft(&snapshot, delegation.id, terms)
    }

    pub async fn amend_delegation(
        &self,
        me: &User,
        id: &DelegationId,
        terms: Terms,
        signed: Signed,
    ) -> Outcome<DelegationDetail> {
        let mut tx = self.store.begin().await?;
        let mut delegation = changeable(&mut tx, me, id).await?;
        check_terms(&terms, tx.epoch(), tx.now())?;
        check_amendment(me, &delegation.terms, &terms)?;
        self.check_subject(&mut tx, id, &terms).await?;
        delegation.awaits_renewal &= terms.expires_at == delegation.terms.expires_at;
        delegation.terms = terms.clone();
        check_nobody_revoked(&mut tx, &delegation).await?;
        delegation.amended_by.extend((delegation.issuer != me.id).then(|| me.id.clone()));
        tx.update_delegation(&delegation).await?;
        tx.record(me, id, Event::DelegationAmended { terms, signed });
        tx.raise_epoch_for(vec![id.clone()]).await?;
        tx.commit().await?;
        self.delegation_detail(delegation, None).await
    }

    pub async fn replace_delegation_token(
        &self,
        me: &User,
        id: &DelegationId,
    ) -> Outcome<DelegationDetail> {
        let mut tx = self.store.begin().await?;
        let mut delegation = changeable(&mut tx, me, id).await?;
        if delegation.terms.subject.is_some() {
            refuse!(
                Conflict,
                "{id} has no token: its agent presents a JWT from the identity provider"
            );
        }
        // Whoever holds the token can make its calls, and so may not approve them.
        delegation.amended_by.extend((delegation.issuer != me.id).then(|| me.id.clone()));
        let token = Secret::generate("sayso_agent");
        tx.update_delegation(&delegation).await?;
        tx.replace_delegation_token(id, &token).await?;
        tx.record(me, id, Event::DelegationTokenReplaced {});
        tx.raise_epoch_for(vec![id.clone()]).await?;
        tx.commit().await?;
        self.delegation_detail(delegation, Some(token)).await
    }

    /// A JWT must lead to one delegation, so a subject has no more than one in force.
    async fn check_subject(&self, db: &mut Db, id: &DelegationId, terms: &Terms) -> Outcome<()> {
        let Some(subject) = &terms.subject else { return Ok(()) };
        if !self.people.sso().is_some_and(|sso| sso.takes_agents()) {
            refuse!(Invalid, "a subject needs [sso.agents] in the server's sayso.toml");
        }
        if subject.is_blank() {
            refuse!(Invalid, "a subject cannot be empty");
        }
        let other = db.delegation_by_subject(subject).await?.filter(|other| other.id != *id);
        if let Some(other) = other.filter(|it| it.check_alive(self.store.now()).is_ok()) {
            refuse!(Conflict, "{} already has this subject; renew, extend or revoke it", other.id);
        }
        Ok(())
    }

    /// A snapshot that holds what other replicas have just admitted too.
    async fn current_snapshot(&self) -> Outcome<std::sync::Arc<Snapshot>> {
        self.store.catch_up().await?;
        self.snapshot().await
    }

    fn draft(&self, snapshot: &Snapshot, id: DelegationId, terms: Terms) -> Outcome<DraftTerms> {
        check_terms(&terms, snapshot.epoch, self.store.now())?;
        let unsuited = covered(snapshot, &terms).filter_map(|it| terms.suit(it).err());
        let is_bounded = terms.covers.iter().any(|cover| cover.bounded_only);
        let unbounded = snapshot.live().map(|active| &*active.capability).filter(|it| {
            let names_it = |cover: &Cover| cover.names(&it.contract);
            is_bounded && !terms.covers.iter().any(names_it)
        });
        let stamp = Stamp::new(self.store.now());
        Ok(DraftTerms {
            message: terms.statement(&self.instance.registry, &id).stamped(&stamp).message(),
            stamp,
            left_out: unbounded.map(|it| it.id.clone()).collect(),
            capabilities: covered(snapshot, &terms).map(|it| it.id.clone()).collect(),
            warnings: unsuited.map(|denial| denial.message).collect(),
            id,
            terms,
        })
    }

    pub(super) async fn delegation_detail(
        &self,
        mut delegation: Delegation,
        token: Option<Secret>,
    ) -> Outcome<DelegationDetail> {
        let snapshot = self.snapshot().await?;
        delegation.state = delegation.state_at(self.store.now());
        let capabilities = covered(&snapshot, &delegation.terms).map(|it| it.id.clone()).collect();
        Ok(DelegationDetail { delegation, capabilities, token })
    }
}

pub(super) async fn visible(db: &mut Db, me: &User, id: &DelegationId) -> Outcome<Delegation> {
    let found = db.delegation(id).await?.filter(|it| me.sees_issue_of(&it.issuer));
    found.ok_or_else(|| Problem::not_found("delegation", id))
}

/// A delegation that `me` may renew or revoke.
pub(super) async fn changeable(db: &mut Db, me: &User, id: &DelegationId) -> Outcome<Delegation> {
    let delegation = visible(db, me, id).await?;
    if !(me.has(Role::Issuer) && delegation.issuer == me.id) {
        me.require(&[Role::Operator])?;
    }
    if delegation.revocation.is_some() {
        refuse!(Conflict, "{id} is already revoked");
    }
    Ok(delegation)
}

/// Revoking a person ends their live delegations. An expired one must not come back either.
async fn check_nobody_revoked(db: &mut Db, delegation: &Delegation) -> Outcome<()> {
    let users = db.all_users().await?;
    for name in delegation.requesters() {
        if users.iter().any(|it| it.state == UserState::Revoked && name.is_for(&it.id, &users)) {
            refuse!(Conflict, "{name} is revoked, and cannot be named in a delegation");
        }
    }
    Ok(())
}

fn covered<'a>(snapshot: &'a Snapshot, terms: &'a Terms) -> impl Iterator<Item = &'a Capability> {
    snapshot.live().map(|active| &*active.capability).filter(|it| terms.covers(it))
}

/// A glob that matches nothing now never will, so it is a mistake.
fn cover(snapshot: &Snapshot, patterns: Vec<Text>) -> Outcome<Cover> {
    if snapshot.live().next().is_none() {
        refuse!(
            Conflict,
            "nothing is admitted yet, so a delegation would cover nothing; first run \
             `sayso capabilities adopt PROVIDER`"
        );
    }
    for pattern in &patterns {
        let alone =
            Cover { patterns: vec![pattern.clone()], as_of: snapshot.epoch, bounded_only: false };
        if !snapshot.live().any(|active| alone.names(active.contract())) {
            refuse!(Invalid, "no admitted capability matches \"{}\"", pattern.raw());
        }
    }
    Ok(Cover { patterns, as_of: snapshot.epoch, bounded_only: false })
}

fn data_under(snapshot: &Snapshot, cover: &Cover) -> BTreeSet<DataClass> {
    let named = snapshot.live().filter(|active| cover.names(active.contract()));
    named.flat_map(|active| active.contract().data.iter().cloned()).collect()
}

fn check_terms(terms: &Terms, epoch: Epoch, now: Timestamp) -> Outcome<()> {
    if terms.expires_at <= now {
        refuse!(Invalid, "the delegation would already have expired, at {}", terms.expires_at);
    }
    if terms.covers.iter().any(|cover| cover.as_of > epoch) {
        refuse!(Invalid, "a delegation cannot cover what has not been admitted yet");
    }
    Ok(())
}

/// An amendment moves the expiry and adds reach. Only an operator's may add reach.
fn check_amendment(me: &User, old: &Terms, new: &Terms) -> Outcome<()> {
    let renewed = Terms { expires_at: new.expires_at, ..old.clone() };
    if renewed == *new {
        return Ok(());
    }
    me.require(&[Role::Operator])?;
    let adds = new.covers.starts_with(&old.covers) && new.data.is_superset(&old.data);
    if !adds || *new != (Terms { covers: new.covers.clone(), data: new.data.clone(), ..renewed }) {
        refuse!(Stale, "these terms do not extend the current delegation; draft them again");
    }
    Ok(())
}
