//! Gathering one call's records, with all that its authority rests on.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Audit, unsigned};
use crate::api::Export;
use crate::ledger::{Bundle, Payload, PlanTerms, RecordKind};
use crate::model::call::{Call, Part};
use crate::model::ids::CallId;
use crate::model::problem::{Outcome, Problem};
use crate::model::user::User;
use crate::refuse;
use crate::store::{Db, Stored};

impl Audit {
    pub async fn bundle(&self, me: &User, id: &CallId, export: Export) -> Outcome<Bundle> {
        let mut db = self.store.read().await?;
        let call = db.call(id).await?.ok_or_else(|| Problem::not_found("call", id))?;
        let access = call.payloads_for(me).filter(|_| export.payloads);
        if export.payloads && access.is_none() {
            refuse!(
                Forbidden,
                "the payloads of {id} can be read only by its owners, operators and auditors"
            );
        }
        // Read first, so that the records hold their digests even if the call moves on meanwhile.
        let mut payloads = Vec::new();
        if let Some(access) = access {
            for &part in Part::ALL {
                let stored = db.payload_for_person(access, part).await?;
                payloads.extend(stored.map(|salted| Payload { part, salted }));
            }
        }
        let mut records = Records::default();
        records.add(db.records_of(self.instance.registry.as_str(), "registry.").await?);
        records.gather(&mut db, &call).await?;
        let bundle = Bundle::of(
            &self.instance.registry,
            id,
            self.store.now(),
            records.0.into_values().collect(),
        );
        Bundle { payloads, ..bundle }
            .sign(self.key_in_force(&mut db).await?.private())
            .map_err(unsigned)
    }
}

/// By `seq`.
#[derive(Default)]
struct Records(BTreeMap<i64, Value>);

impl Records {
    fn add(&mut self, records: impl IntoIterator<Item = Value>) {
        self.0.extend(records.into_iter().map(|record| (seq(&record), record)));
    }

    async fn gather(&mut self, db: &mut Db, call: &Call) -> Stored<()> {
        let own = db.records_of(call.id.as_str(), "").await?;
        let decided = own.iter().rfind(|it| it["data"]["request"].is_object()).map_or(0, seq);
        let before = move |record: &Value| seq(record) < decided;
        let grants: Vec<_> = own.iter().filter_map(|it| text(&it["data"]["grant"])).collect();
        self.add(own);

        self.add(db.records_of("policy", "policy.").await?.into_iter().rfind(before));
        let request = &call.request;
        if let (Some(capability), Some(version)) = (&request.capability, request.version) {
            let all = db.records_of(capability.as_str(), "capability.").await?;
            let version = version.to_string();
            let of_it = |record: &Value| {
                let data = &record["data"];
                data["version"] == version || data["receipt"]["version"] == version
            };
            self.add(all.into_iter().filter(of_it).filter(before));
        }
        self.add(db.records_of(request.delegation.as_str(), "delegation.").await?);
        for grant in grants {
            let records = db.records_of(&grant, "grant.").await?;
            if let Some(origin) = records.first().and_then(|it| text(&it["data"]["grant"]["call"]))
            {
                self.add(db.records_of(&origin, RecordKind::CallHeld.as_str()).await?);
                self.add(db.records_of(&origin, RecordKind::ApprovalSigned.as_str()).await?);
            }
            self.add(records);
        }
        // A counter-offer is checked against the call that it answers, and so on back.
        let mut asked = request.in_place_of.clone();
        while let Some(id) = asked {
            self.add(db.records_of(id.as_str(), "call.").await?);
            asked = db.call(&id).await?.and_then(|it| it.request.in_place_of);
        }
        if let Some(offer) = call.hold.as_ref().and_then(|hold| hold.offer.as_ref()) {
            self.add(db.records_of(offer.as_str(), RecordKind::CallHeld.as_str()).await?);
            self.add(db.records_of(offer.as_str(), RecordKind::ApprovalSigned.as_str()).await?);
        }
        for incident in db.incidents_of(&call.id).await? {
            self.add(db.records_of(incident.id.as_str(), "incident.").await?);
        }

        for subject in PlanTerms::SUBJECTS {
            let mut plans = db.records_of(subject, "plan.").await?;
            plans.retain(|plan| {
                self.0.values().any(|it| it["data"]["signed"] == plan["data"]["signed"])
            });
            self.add(plans);
        }

        let last = self.0.keys().next_back().copied().unwrap_or(0);
        // Whoever signed a signer's invitation is a signer too.
        let mut gathered = BTreeSet::new();
        loop {
            let mut signers = self.0.values().filter_map(|it| text(&it["data"]["signed"]["by"]));
            let Some(signer) = signers.find(|signer| !gathered.contains(signer)) else {
                return Ok(());
            };
            self.add(
                db.records_of(&signer, "user.").await?.into_iter().filter(|it| seq(it) < last),
            );
            gathered.insert(signer);
        }
    }
}

fn seq(record: &Value) -> i64 {
    record["seq"].as_i64().unwrap_or(0)
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}
