//! What has been sent to each resource: the memory behind limits, rates and budgets.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::sql::{Db, Param, Row, body, placeholders};
use super::{Fact, Stored, Tx};
use crate::model::call::{Call, Request};
use crate::model::contract::Contract;
use crate::model::digest::{Digest, Domain};
use crate::model::fold::fold_id;
use crate::model::ids::{CallId, Tenant};
use crate::model::money::Money;
use crate::model::time::Span;

/// A resource as leases, limits and incidents know it, across capabilities and delegations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResourceKey(pub Digest);

impl ResourceKey {
    /// A provider may ignore case or trim an id, so all such spellings are one resource.
    pub(super) fn folded(id: &str, tenant: Option<&Tenant>) -> Self {
        Self::exact(&fold_id(id), tenant)
    }

    pub(super) fn exact(id: &str, tenant: Option<&Tenant>) -> Self {
        Self(Digest::of_json(Domain::Key, &json!({"resource": id, "tenant": tenant})))
    }
}

/// An amount that a call sent to a resource.
#[derive(Clone)]
pub(super) struct Charge {
    call: CallId,
    amount: Money,
}

impl Charge {
    pub fn in_row(row: &Row) -> Stored<Self> {
        Ok(Self {
            call: row.parse(0)?,
            amount: Money { minor: row.int(2)?, currency: row.parse(1)? },
        })
    }
}

/// Never empty: a call that names no resource counts against its capability and tenant. Without
/// a tenant boundary one id is one resource, whoever names it.
pub fn resource_keys(contract: &Contract, request: &Request) -> BTreeSet<ResourceKey> {
    if request.resources.is_empty() {
        let parts = json!({"capability": contract.id, "tenant": request.tenant});
        return [ResourceKey(Digest::of_json(Domain::Key, &parts))].into();
    }
    let tenant = request.tenant.as_ref().filter(|_| contract.has_tenant_boundary());
    request.resources.iter().map(|id| ResourceKey::folded(id.raw(), tenant)).collect()
}

/// The parameters `before`, then the keys; and the placeholders of the keys.
pub(super) fn with_keys(
    mut before: Vec<Param>,
    keys: &BTreeSet<ResourceKey>,
) -> (Vec<Param>, String) {
    let list = placeholders(before.len() + 1, keys.len());
    before.extend(keys.iter().map(|key| Param::from(&key.0)));
    (before, list)
}

impl Db {
    /// The newest calls that were sent to one resource.
    pub async fn calls_sent_to(&mut self, key: ResourceKey, most: i64) -> Stored<Vec<Call>> {
        let sql = "SELECT body FROM calls WHERE id IN \
            (SELECT call_id FROM charges WHERE resource = $1 ORDER BY at DESC LIMIT $2)";
        self.all(sql, params![&key.0, most]).await
    }

    /// Whether the call's user has sent another through its capability since.
    pub async fn user_wrote_after(&mut self, call: &Call) -> Stored<bool> {
        let sql = "SELECT later.call_id FROM charges own JOIN charges later \
            ON later.capability = own.capability AND later.at >= own.at AND later.seq > own.seq \
            WHERE own.call_id = $1 AND later.user_name = own.user_name LIMIT 1";
        Ok(!self.rows(sql, params![&call.id]).await?.is_empty())
    }

    /// Whether anything has been sent to the call's resources since, so that a reading could no
    /// longer be put down to it.
    pub async fn resource_written_after(&mut self, call: &CallId) -> Stored<bool> {
        let sql = "SELECT later.call_id FROM charges own JOIN charges later \
            ON later.resource = own.resource AND later.seq > own.seq WHERE own.call_id = $1 LIMIT 1";
        Ok(!self.rows(sql, params![call]).await?.is_empty())
    }
}

impl Tx {
    /// The amounts sent to any of these resources within a window, each call counted once.
    pub async fn amounts_within(
        &mut self,
        keys: &BTreeSet<ResourceKey>,
        window: Span,
    ) -> Stored<Vec<Money>> {
        let facts: Vec<_> = keys.iter().map(|key| Fact::Amounts(*key, window)).collect();
        let start = self.now() - window;
        let known = self.fetch(&facts).await?;
        let charges = keys.iter().filter_map(|key| known.amounts_since(key, start)).flatten();
        let by_call: BTreeMap<_, _> = charges.map(|it| (&it.call, it.amount)).collect();
        Ok(by_call.into_values().collect())
    }

    /// Notes a dispatch against its resources, and reserves its amount from the budget. The
    /// dispatch's own record must follow in this transaction, since its `seq` orders the charges.
    pub async fn charge(&mut self, call: &Call, keys: &BTreeSet<ResourceKey>) -> Stored<()> {
        let Request { capability, user, amount, .. } = &call.request;
        let minor = amount.map_or(0, |it| it.minor);
        let currency = amount.map(|it| it.currency);
        let seq = self.head.seq + 1;
        let now = self.now();
        for key in keys {
            let row = params![
                &call.id,
                &key.0,
                capability.as_ref(),
                user,
                seq,
                now,
                minor,
                currency.as_ref()
            ];
            self.staged().charges.push(row);
            if let Some((_, known)) = self.known_mut().amounts.get_mut(key) {
                let amount = amount.filter(|_| minor > 0);
                known.extend(amount.map(|amount| Charge { call: call.id.clone(), amount }));
            }
        }
        self.add_to_spent(call, minor).await
    }

    /// Gives a call's amount back to the limit, the budget and the caps. Doing so twice gives nothing more.
    pub async fn release_amount(&mut self, call: &Call) -> Stored<()> {
        let sql = "UPDATE charges SET minor = 0 WHERE call_id = $1 AND minor > 0 RETURNING call_id";
        let released = !self.rows(sql, params![&call.id]).await?.is_empty();
        let minor = call.request.amount.filter(|_| released).map_or(0, |amount| amount.minor);
        self.set_claimed(call, false).await?;
        self.add_to_spent(call, -minor).await
    }

    /// Undoes [`Self::release_amount`], even past the budget: the money may have left.
    pub async fn reserve_amount_again(&mut self, call: &Call) -> Stored<()> {
        let minor = call.request.amount.map_or(0, |amount| amount.minor);
        let sql =
            "UPDATE charges SET minor = $2 WHERE call_id = $1 AND minor = 0 RETURNING call_id";
        let was_released = !self.rows(sql, params![&call.id, minor]).await?.is_empty();
        self.set_claimed(call, true).await?;
        self.add_to_spent(call, if was_released { minor } else { 0 }).await
    }

    async fn add_to_spent(&mut self, call: &Call, minor: i64) -> Stored<()> {
        if minor != 0
            && let Some(mut delegation) = self.delegation(&call.request.delegation).await?
            && let Some(spent) = &mut delegation.spent
        {
            spent.minor = spent.minor.saturating_add(minor).max(0);
            let row = params![&delegation.id, body(&delegation)];
            self.staged().delegations.insert(delegation.id.clone(), row);
            self.known_mut().delegations.insert(delegation.id.clone(), delegation);
        }
        Ok(())
    }
}
