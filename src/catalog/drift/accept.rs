//! Accepting drift admits a new version: the same contract, pinned to what was seen.

use std::collections::HashMap;
use std::sync::Arc;

use super::{drifted, find, gone_back, obstacles, successor};
use crate::api::{
    AcceptDrift, AcceptDriftBatch, AcceptedDrift, CapabilitySummary, DriftBatch, DriftLeftOut,
    DriftSelection,
};
use crate::authority::ActiveVersion;
use crate::catalog::Capabilities;
use crate::catalog::admission::{admit_in, attach_receipt, waive_in};
use crate::catalog::proposal::propose_in;
use crate::gates::compare::Comparer;
use crate::ledger::Event;
use crate::model::capability::{Capability, Pin, Receipt};
use crate::model::contract::ObserverPins;
use crate::model::digest::{Digest, Domain};
use crate::model::drift::{Drift, DriftState};
use crate::model::ids::{DriftId, ProviderName};
use crate::model::listing::Listing;
use crate::model::problem::{Outcome, ProblemCode};
use crate::model::signature::Signed;
use crate::model::text::Text;
use crate::model::user::{Remark, User};
use crate::providers::Inventory;
use crate::refuse;
use crate::review::scan_definition;
use crate::store::Tx;

/// An item whose successor has qualified.
struct Ready {
    item: Drift,
    version: Capability,
    next: Capability,
    receipt: Receipt,
}

/// Each provider is listed once for a decision, however many of its tools drifted.
#[derive(Default)]
struct Listings(HashMap<ProviderName, Outcome<Arc<Inventory>>>);

impl Listings {
    async fn of(&mut self, comparer: &Comparer, name: &ProviderName) -> Outcome<Arc<Inventory>> {
        if let Some(listed) = self.0.get(name) {
            return listed.clone();
        }
        let listed = comparer.inventory(name).await.map(|(_, inventory)| inventory);
        self.0.insert(name.clone(), listed.clone());
        listed
    }

    /// The tool and its observers, as they are served now.
    async fn pins(
        &mut self,
        comparer: &Comparer,
        version: &Capability,
    ) -> Outcome<(Pin, ObserverPins<Pin>)> {
        let contract = &version.contract;
        let tool = self.of(comparer, &contract.provider).await?.pin(Some(&contract.tool));
        let mut observers = ObserverPins::default();
        for (slot, observer) in contract.observers() {
            let inventory = match observer.tool {
                Some(_) => self.of(comparer, &observer.provider).await?,
                None => comparer.observer_inventory(observer).await?,
            };
            observers.set(slot, inventory.pin(observer.tool.as_ref()));
        }
        Ok((tool, observers))
    }
}

impl Capabilities {
    pub async fn accept_drift(
        &self,
        me: &User,
        id: &DriftId,
        AcceptDrift { admit, waive }: AcceptDrift,
        signed: Signed,
    ) -> Outcome<AcceptedDrift> {
        let mut listings = Listings::default();
        let item = find(&mut self.store.read().await?, id).await?;
        let version = drifted(&mut self.store.read().await?, &item).await?;
        // Listing records any newer drift, so the item is read again.
        listings.pins(&self.comparer, &version).await?;
        let item = find(&mut self.store.read().await?, &item.id).await?;
        if item.digest != admit.digest {
            refuse!(
                Stale,
                "{} is now {}, not {}; look at it again",
                item.id,
                item.digest,
                admit.digest
            );
        }
        let ready = match self.prepare(me, &item, &mut listings).await? {
            Ok(ready) => ready,
            Err(why) => refuse!(Conflict, "{} cannot be accepted: {}", item.id, why.raw()),
        };
        let delegations = self.count_covering(std::slice::from_ref(&ready)).await?;
        let mut tx = self.store.begin().await?;
        let (drift, next) = accept_in(&mut tx, me, ready, waive, signed, admit.carry_over).await?;
        tx.commit().await?;
        let admitted = CapabilitySummary::of(&next, self.store.now());
        Ok(AcceptedDrift { drift, admitted, carried_over: admit.carry_over, delegations })
    }

    pub async fn preview_drift_batch(
        &self,
        me: &User,
        selection: &DriftSelection,
    ) -> Outcome<DriftBatch> {
        Ok(self.plan_drift_batch(me, selection).await?.0)
    }

    /// All of the batch, or none of it.
    pub async fn accept_drift_batch(
        &self,
        me: &User,
        AcceptDriftBatch { selection, admit }: AcceptDriftBatch,
        signed: Signed,
    ) -> Outcome<DriftBatch> {
        let (mut batch, ready) = self.plan_drift_batch(me, &selection).await?;
        if batch.digest != admit.digest {
            refuse!(
                Stale,
                "the batch is now {}, not {}; look at it again",
                batch.digest,
                admit.digest
            );
        }
        batch.items.clear();
        let mut tx = self.store.begin().await?;
        for ready in ready {
            let accepted = accept_in(&mut tx, me, ready, None, signed.clone(), admit.carry_over);
            batch.items.push(accepted.await?.0);
        }
        tx.commit().await?;
        Ok(batch)
    }

    async fn plan_drift_batch(
        &self,
        me: &User,
        selection: &DriftSelection,
    ) -> Outcome<(DriftBatch, Vec<Ready>)> {
        let mut listings = Listings::default();
        if let Some(provider) = &selection.provider {
            listings.of(&self.comparer, provider).await?;
        }
        for (_, version) in self.open_drift(selection).await? {
            // A provider that cannot be reached leaves out its own items, below.
            let _ = listings.pins(&self.comparer, &version).await;
        }
        let (mut ready, mut left_out) = (Vec::<Ready>::new(), vec![]);
        for (item, version) in self.open_drift(selection).await? {
            let prepared = match kept_from_batch(me, &item, &version, selection) {
                Some(why) => Err(why.into()),
                None => self.prepare(me, &item, &mut listings).await?,
            };
            match prepared {
                Ok(prepared) => ready.push(prepared),
                Err(why) => left_out.push(DriftLeftOut { drift: item, why }),
            }
        }
        let items: Vec<_> = ready.iter().map(|it| it.item.clone()).collect();
        let digests: Vec<_> = items.iter().map(|item| item.digest).collect();
        let delegations = self.count_covering(&ready).await?;
        let digest = Digest::of(Domain::Batch, &digests);
        Ok((DriftBatch { digest, items, left_out, delegations }, ready))
    }

    /// The open items whose tool or observer is the selected provider's, by capability.
    async fn open_drift(&self, selection: &DriftSelection) -> Outcome<Vec<(Drift, Capability)>> {
        let (mut db, mut open) = (self.store.read().await?, vec![]);
        let mut listing = Listing::default();
        loop {
            let page = db.drift_page(&listing).await?;
            for item in page.items {
                let version = drifted(&mut db, &item).await?;
                let providers = [&item.provider, &version.contract.provider];
                if selection.provider.as_ref().is_none_or(|only| providers.contains(&only)) {
                    open.push((item, version));
                }
            }
            listing.cursor = page.next;
            if listing.cursor.is_none() {
                open.sort_by(|a, b| a.0.capability.cmp(&b.0.capability));
                return Ok(open);
            }
        }
    }

    /// Qualifies the successor and stores nothing. The inner error says why it cannot be accepted.
    async fn prepare(
        &self,
        me: &User,
        item: &Drift,
        listings: &mut Listings,
    ) -> Outcome<Result<Ready, Text>> {
        let mut db = self.store.read().await?;
        let version = drifted(&mut db, item).await?;
        let next = ActiveVersion::new(successor(me, &version, item));
        let obstacle = obstacles(&mut db, item, &version, &next).await?.into_iter().next();
        drop(db);
        if let Some(obstacle) = obstacle {
            return Ok(Err(obstacle));
        }
        let offered = match listings.pins(&self.comparer, &version).await {
            Ok((tool, observers)) => (tool.digests(), observers.digests()),
            Err(problem) if problem.code == ProblemCode::Unavailable => return Err(problem),
            Err(problem) => return Ok(Err(problem.message)),
        };
        if offered == (version.pin.digests(), version.observer_pins().digests()) {
            return Ok(Err(gone_back(&version)));
        }
        if (offered.0, &offered.1) != next.pins() {
            let replica = item.replica.raw();
            return Ok(Err(format!("the provider no longer serves what {replica} saw").into()));
        }
        let receipt = self.qualifier.examine(me, &next.capability, None).await?;
        Ok(match receipt.passed {
            true => Ok(Ready {
                item: item.clone(),
                version,
                next: Arc::unwrap_or_clone(next.capability),
                receipt,
            }),
            false => Err(format!("it does not qualify: {}", receipt.failures()).into()),
        })
    }

    async fn count_covering(&self, ready: &[Ready]) -> Outcome<usize> {
        let live = self.store.read().await?.live_delegations(self.store.now()).await?;
        Ok(live
            .iter()
            .filter(|it| ready.iter().any(|ready| it.terms.covers(&ready.version)))
            .count())
    }
}

/// Why an item needs a decision of its own.
fn kept_from_batch(
    me: &User,
    item: &Drift,
    version: &Capability,
    selection: &DriftSelection,
) -> Option<String> {
    if item.class > selection.up_to {
        return Some(format!("it is more serious than {}", selection.up_to));
    }
    if let Some(person) = version.halt.as_ref().and_then(|halt| halt.by.as_ref()) {
        return Some(format!("{person} suspended it, and accepting would end that suspension"));
    }
    let high = scan_definition(&item.seen.definition).into_iter().find(|it| it.is_high())?;
    let is_waived = successor(me, version, item).waived().is_some();
    (!is_waived).then(|| format!("it has a high finding, {}", high.rule))
}

async fn accept_in(
    tx: &mut Tx,
    me: &User,
    Ready { item: examined, version, mut next, mut receipt }: Ready,
    waive: Option<Text>,
    signed: Signed,
    carry_over: bool,
) -> Outcome<(Drift, Capability)> {
    let mut item = find(tx, &examined.id).await?;
    let standing = drifted(tx, &item).await?;
    if (item.state, item.digest, &standing.halt) != (examined.state, examined.digest, &version.halt)
    {
        refuse!(Stale, "{} changed while it was being qualified; look at it again", item.id);
    }
    next.proposed_at = tx.now();
    let mut next = propose_in(tx, me, next).await?;
    // What was examined differs from what is stored in its number alone.
    receipt.version = next.digest;
    attach_receipt(tx, me, &mut next, receipt).await?;
    if let Some(reason) = waive.clone() {
        waive_in(tx, me, &mut next, reason, None).await?;
    }
    item.state = DriftState::Accepted;
    item.decision = Some(Remark::new(Some(me), tx.now(), waive.unwrap_or_default()));
    tx.put_drift(&item).await?;
    tx.record(me, &item.id, Event::DriftAccepted { digest: item.digest, version: next.digest });
    admit_in(tx, me, &mut next, signed, carry_over).await?;
    Ok((item, next))
}
