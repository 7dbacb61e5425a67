//! A reviewer's work on drift: reading an item, and accepting or rejecting it.

mod accept;
mod reach;

use super::Capabilities;
use crate::api::{AsSeen, CapabilitySummary, DriftDetail, Impact, Target};
use crate::authority::{ActiveVersion, halt};
use crate::gates::qualify::missing_field;
use crate::ledger::Event;
use crate::model::capability::{Capability, Lifecycle, Pin};
use crate::model::drift::{Drift, DriftState};
use crate::model::ids::{CapabilityId, DriftId, ProviderName};
use crate::model::listing::{Listing, Page};
use crate::model::problem::{Outcome, Problem};
use crate::model::text::Text;
use crate::model::user::{Remark, User};
use crate::policy::schema::flaw_in;
use crate::refuse;
use crate::review::{Changes, scan_definition};
use crate::store::Db;

impl Capabilities {
    pub async fn drift_items(&self, listing: &Listing) -> Outcome<Page<Drift>> {
        Ok(self.store.read().await?.drift_page(listing).await?)
    }

    pub async fn drift(&self, me: &User, id: &DriftId) -> Outcome<DriftDetail> {
        let mut db = self.store.read().await?;
        let drift = find(&mut db, id).await?;
        let version = drifted(&mut db, &drift).await?;
        let next = ActiveVersion::new(successor(me, &version, &drift));
        let mut obstacles = obstacles(&mut db, &drift, &version, &next).await?;
        let recent_calls =
            reach::recent_calls(&mut db, &version, &next, &self.instance.limits).await?;
        drop(db);

        let mut impact = Impact::default();
        if version.state != Lifecycle::Retired {
            impact = self.authority.impact(me, Target::Capability(version.id.clone())).await?;
            obstacles.extend(self.has_gone_back(&drift, &version).then(|| gone_back(&version)));
        }
        let changes = Changes::between(&version, &drift.seen, &drift.seen_observers());
        Ok(DriftDetail {
            readers: reach::readers(&version, &self.authority.snapshot().await?.policies, &changes),
            findings: scan_definition(&drift.seen.definition),
            standing: CapabilitySummary::of(&version, self.store.now()),
            pinned: version.pin,
            pinned_observer: version.observer_pin,
            changes: changes.tool,
            observer_changes: changes.observer,
            lookup_changes: changes.lookups,
            identity_changes: changes.identity,
            recent_calls,
            impact,
            obstacles,
            drift,
        })
    }

    /// Suspends the capability, unless the provider has gone back. The same drift opens no new item.
    pub async fn reject_drift(&self, me: &User, id: &DriftId, reject: AsSeen) -> Outcome<Drift> {
        let mut tx = self.store.begin().await?;
        let mut item = find(&mut tx, id).await?;
        if item.state != DriftState::Open {
            refuse!(Conflict, "{} is already {}", item.id, item.state);
        }
        reject.check(&item.id, [item.digest])?;
        let why = Remark::required(me, tx.now(), reject.reason)?;
        tx.record(
            me,
            &item.id,
            Event::DriftRejected { digest: item.digest, reason: why.reason.clone() },
        );
        let mut version = drifted(&mut tx, &item).await?;
        if version.state.is_serving() && !self.has_gone_back(&item, &version) {
            let voided = halt(&mut tx, &mut version, Lifecycle::Suspended, why.clone());
            voided.await?.note_in(&mut item);
        }
        (item.state, item.decision) = (DriftState::Rejected, Some(why));
        tx.put_drift(&item).await?;
        tx.commit().await?;
        Ok(item)
    }

    /// Whether the last listings had the pinned tool and observer again.
    fn has_gone_back(&self, item: &Drift, version: &Capability) -> bool {
        let serves = |provider: &ProviderName, tool: &Text, pin: &Pin| {
            let last = self.providers.upstream(provider).ok().and_then(|it| it.last_listing());
            last.is_some_and(|it| it.inventory.digests(Some(tool)) == pin.digests())
        };
        let contract = &version.contract;
        let seen = item.seen_observers();
        serves(&contract.provider, &contract.tool, &version.pin)
            && contract.observers().all(|(slot, it)| match (&it.tool, version.pin_of(slot)) {
                (Some(tool), Some(pin)) => serves(&it.provider, tool, pin),
                (_, pin) => seen.get(slot) == pin,
            })
    }
}

/// By its own id, or by its capability's: then the open item, or else the newest.
async fn find(db: &mut Db, id: &DriftId) -> Outcome<Drift> {
    if let Some(item) = db.drift(id).await? {
        return Ok(item);
    }
    let mut items = vec![];
    if let Ok(capability) = id.as_str().parse::<CapabilityId>() {
        for version in db.versions_of(&capability).await? {
            items.extend(db.drift_of(version.digest).await?);
        }
    }
    let newest = items.into_iter().max_by_key(|it| (it.state == DriftState::Open, it.id.clone()));
    newest.ok_or_else(|| Problem::not_found("drift item", id))
}

async fn drifted(db: &mut Db, item: &Drift) -> Outcome<Capability> {
    db.version(item.version).await?.ok_or_else(|| Problem::not_found("version", item.version))
}

/// The same contract, pinned to what was seen. It gets its number when it is stored.
fn successor(me: &User, version: &Capability, item: &Drift) -> Capability {
    let mut next = Capability {
        state: Lifecycle::Proposed,
        pin: item.seen.clone(),
        observer_pin: item.seen_observer.clone(),
        lookup_pins: item.seen_lookups.clone(),
        proposed_by: me.id.clone(),
        receipt: None,
        admission: None,
        first_served_at: None,
        halt: None,
        ..version.clone()
    };
    next.digest = next.version_digest();
    next
}

/// What stands in the way of accepting an item, as far as that can be told without the provider.
async fn obstacles(
    db: &mut Db,
    item: &Drift,
    version: &Capability,
    next: &ActiveVersion,
) -> Outcome<Vec<Text>> {
    if matches!(item.state, DriftState::Accepted | DriftState::Closed) {
        return Ok(vec![format!("it is already {}", item.state).into()]);
    }
    if version.state == Lifecycle::Retired {
        return Ok(vec!["the version that drifted is retired".into()]);
    }
    let seen = item.seen_observers();
    let by_tool = version.contract.observers().filter(|(_, it)| it.tool.is_some());
    let observers = by_tool.filter_map(|(slot, _)| Some((slot.to_string(), seen.get(slot)?)));
    let mut obstacles = vec![];
    for (what, pin) in [("tool".to_owned(), &item.seen)].into_iter().chain(observers) {
        obstacles.extend(match &pin.definition {
            gone if gone.is_null() => Some(format!("the provider no longer lists the {what}")),
            listed => flaw_in(listed).map(|it| format!("the {what} is invalid: {}", it.raw())),
        });
    }
    if obstacles.is_empty()
        && let Ok(compiled) = next.compiled()
        && let Some(gap) = missing_field(&next.capability, &compiled.rules)
    {
        let advice = "propose a contract that does";
        obstacles.push(format!("the contract no longer binds: {}; {advice}", gap.raw()));
    }
    // Accepting would retire a colleague's new contract for the same definition.
    let versions = db.versions_of(&version.id).await?;
    let rival = versions.iter().find(|it| {
        it.state.is_candidate() && it.pin == item.seen && it.contract != version.contract
    });
    obstacles.extend(rival.map(|it| {
        format!("version {} has a new contract for it; admit or reject that first", it.number)
    }));
    Ok(obstacles.into_iter().map(Text::from).collect())
}

fn gone_back(version: &Capability) -> Text {
    let command = match version.state {
        Lifecycle::Suspended => "capabilities resume",
        _ => "drift reject",
    };
    let advice = format!("`sayso {command} {}` closes the item", version.id);
    format!("this server's provider serves what was pinned; {advice}").into()
}
