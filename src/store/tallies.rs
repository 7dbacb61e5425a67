//! Counting the calls of a period, without reading more of each than it takes.

use serde::Deserialize;

use super::Stored;
use super::calls::matching;
use super::select::{Order, Select};
use super::sql::Db;
use crate::model::call::CallState;
use crate::model::contract::EffectClass;
use crate::model::effect::{EffectState, Settlement};
use crate::model::ids::IncidentId;
use crate::model::incident::IncidentKind;
use crate::model::listing::{CallFilter, Listing};
use crate::model::money::Money;
use crate::model::text::Text;

/// The calls that share an agent, a capability and an effect.
pub struct CallGroup {
    pub agent: Text,
    pub capability: Option<Text>,
    pub effect: Option<EffectState>,
    pub calls: u64,
    /// Denied without having been held.
    pub refused: u64,
}

/// The amount of a call that was sent, and is not known to have come to nothing.
pub struct Payment {
    pub amount: Money,
    pub has_moved: bool,
}

/// The part of a call's stored form that says whether it paid.
#[derive(Deserialize)]
struct Paying {
    state: CallState,
    class: Option<EffectClass>,
    amount: Option<Money>,
    effect: PayingEffect,
    settlement: Option<Settlement>,
}

#[derive(Deserialize)]
struct PayingEffect {
    state: EffectState,
    #[serde(default)]
    unconfirmed: bool,
}

impl Paying {
    fn payment(self) -> Option<Payment> {
        use EffectState::{NoVerifier, Verified};
        let has_moved = match (self.settlement, self.state, self.effect.state) {
            (Some(settled), ..) => settled.happened.then_some(true)?,
            (_, _, Verified) | (_, CallState::Succeeded, NoVerifier) => true,
            (_, _, EffectState::None) => return None,
            (_, CallState::Failed, NoVerifier) if !self.effect.unconfirmed => return None,
            _ => false,
        };
        Some(Payment {
            amount: self.amount.filter(|_| self.class != Some(EffectClass::Read))?,
            has_moved,
        })
    }
}

impl Db {
    pub async fn call_groups(&mut self, filter: &CallFilter) -> Stored<Vec<CallGroup>> {
        let columns = "agent, COALESCE(capability, ''), COALESCE(effect, ''), COUNT(*), \
            COUNT(CASE WHEN state = 'denied' AND quorum IS NULL THEN 1 END)";
        let rows =
            matching(filter).rows(self, columns, "GROUP BY agent, capability, effect").await?;
        let group = |row: &super::sql::Row| {
            Ok(CallGroup {
                agent: row.text(0)?.into(),
                capability: Some(row.text(1)?).filter(|it| !it.is_empty()).map(Text::from),
                effect: row.text(2)?.parse().ok(),
                calls: row.int(3)?.unsigned_abs(),
                refused: row.int(4)?.unsigned_abs(),
            })
        };
        rows.iter().map(group).collect()
    }

    pub async fn payments(&mut self, filter: &CallFilter) -> Stored<Vec<Payment>> {
        let (mut all, mut listing) = (vec![], Listing::largest());
        loop {
            let select = matching(filter).when(true, "effect IS NOT NULL");
            let page = select.page::<Paying>(self, Order::Ascending, &listing).await?;
            all.extend(page.items.into_iter().filter_map(Paying::payment));
            listing.cursor = page.next;
            if listing.cursor.is_none() {
                return Ok(all);
            }
        }
    }

    /// Of each incident that opened in the period.
    pub async fn incident_kinds(&mut self, filter: &CallFilter) -> Stored<Vec<IncidentKind>> {
        #[derive(Deserialize)]
        struct Kind {
            kind: IncidentKind,
        }
        let of_call = |column| {
            format!("EXISTS (SELECT 1 FROM calls WHERE calls.id = call_id AND {column} = ?)")
        };
        let select = Select::from("incidents")
            .given("id >= ?", filter.since.map(IncidentId::floor).as_ref())
            .given("id < ?", filter.until.map(IncidentId::floor).as_ref())
            .given(&of_call("agent"), filter.agent.as_ref())
            .given(&of_call("tenant"), filter.tenant.as_ref());
        select
            .rows(self, "body", "")
            .await?
            .iter()
            .map(|row| Ok(row.json::<Kind>(0)?.kind))
            .collect()
    }
}
