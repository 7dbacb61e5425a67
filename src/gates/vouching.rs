//! Vouching: a target needs a person unless the delegation's purpose or a trusted result names it.
//!
//! A provider may store what an agent sends and give it back in a field that vouches. So each value
//! that an agent sends is noted, before it is sent, and no later result can vouch for it.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::invocation::Invocation;
use crate::mcp::protocol::first_text;
use crate::model::address::{addresses, comparable, squashed, stands_in};
use crate::model::call::{Call, EarlierResult, Part, Target, TargetCheck, TargetOrigin};
use crate::model::delegation::Terms;
use crate::model::digest::{Digest, Domain};
use crate::model::ids::DelegationId;
use crate::model::instance::Instance;
use crate::model::listing::{CallFilter, Listing};
use crate::store::{Store, Stored, Tx};

/// Nothing longer is vouched for, so nothing longer need be noted.
const LONGEST_VALUE: usize = 2000;
const MOST_VALUES_A_CALL: usize = 2000;

/// Rows of `sent_values` that stand for no value.
#[derive(Clone, Copy)]
enum Mark {
    /// What the agent sent before any of its capabilities could vouch has been noted too.
    CaughtUp,
    /// The agent has sent more than could be noted, so nothing more is vouched for.
    Overflowed,
}

pub struct Vouching {
    pub store: Arc<Store>,
    pub instance: Arc<Instance>,
}

impl Vouching {
    /// Who vouches for each target. One with no delegation has only its purpose.
    pub async fn check(
        &self,
        delegation: Option<&DelegationId>,
        terms: &Terms,
        targets: &[(usize, Target)],
    ) -> Stored<Vec<TargetCheck>> {
        let keys: Vec<_> = targets.iter().map(|(_, target)| self.vouched_key(target)).collect();
        let vouchers = match delegation.filter(|_| !keys.is_empty()) {
            Some(delegation) => self.store.read().await?.vouchers(delegation, &keys).await?,
            None => Default::default(),
        };
        let is_in_purpose = |value: &str| {
            terms
                .purpose
                .as_ref()
                .is_some_and(|it| value.len() <= it.raw().len() && stands_in(it.raw(), value))
        };
        let check = |((rule, target), key): (&(usize, Target), &Digest)| TargetCheck {
            rule: *rule,
            origin: match vouchers.get(key) {
                _ if is_in_purpose(target.value.raw()) => TargetOrigin::Purpose,
                Some(by) => TargetOrigin::Vouched { by: by.clone() },
                None => TargetOrigin::Unvouched,
            },
        };
        Ok(targets.iter().zip(&keys).map(check).collect())
    }

    /// The values in a call's arguments, to be noted with its decision.
    pub fn sent_keys(&self, arguments: &Value) -> Vec<Digest> {
        let (mut values, mut rest) = (BTreeSet::new(), vec![arguments]);
        let mut note = |text: &str| {
            values.extend(addresses(text).iter().map(|it| squashed(it)));
            if text.chars().filter(|c| c.is_alphanumeric()).nth(2 * LONGEST_VALUE).is_none() {
                values.insert(squashed(text));
            }
            values.len() <= MOST_VALUES_A_CALL
        };
        while let Some(value) = rest.pop() {
            let has_room = match value {
                Value::String(text) => note(text),
                Value::Number(number) => note(number.to_string().trim_end_matches(".0")),
                Value::Object(members) => {
                    rest.extend(members.values());
                    members.keys().all(|key| note(key))
                }
                other => {
                    rest.extend(other.as_array().into_iter().flatten());
                    true
                }
            };
            if !has_room {
                return vec![self.mark(Mark::Overflowed)];
            }
        }
        values.iter().map(|value| self.key(json!(value))).collect()
    }

    /// Commits what a successful call's result vouches for, before its agent can act on it.
    pub async fn record(
        &self,
        invocation: Invocation<'_>,
        call: &Call,
        result: &Value,
    ) -> Stored<()> {
        let Ok(rules) = invocation.rules() else { return Ok(()) };
        let most = invocation.limits.vouched_per_delegation;
        let mut values = rules.vouched(invocation.variables(None), first_text(result), result);
        values.truncate(MOST_VALUES_A_CALL.min(most));
        let delegation = &call.request.delegation;
        let keys: Vec<_> = values.iter().map(|it| self.vouched_key(it)).collect();
        let known = self.store.read().await?.vouchers(delegation, &keys).await?;
        values.retain(|it| !known.contains_key(&self.vouched_key(it)));
        if values.is_empty() {
            return Ok(());
        }
        let earlier = self.uncaught(delegation).await?;
        let as_sent = |it: &Target| self.key(json!(squashed(it.value.raw())));
        let overflowed = self.mark(Mark::Overflowed);
        let asked: Vec<_> = values.iter().map(as_sent).chain([overflowed]).collect();

        let mut tx: Tx = self.store.begin().await?;
        tx.add_sent(delegation, &earlier);
        let sent = tx.sent_among(delegation, &asked).await?;
        values.retain(|it| !sent.contains(&overflowed) && !sent.contains(&as_sent(it)));
        let keys: BTreeSet<_> = values.iter().map(|it| self.vouched_key(it)).collect();
        let by =
            EarlierResult { call: call.id.clone(), tool: call.request.tool.clone(), at: tx.now() };
        let most = most.try_into().unwrap_or(i64::MAX);
        tx.add_vouched(delegation, &Vec::from_iter(keys), &by, most).await?;
        tx.commit().await
    }

    /// What the agent sent while nothing was noted. It is looked for once for each delegation.
    async fn uncaught(&self, delegation: &DelegationId) -> Stored<Vec<Digest>> {
        let (mut db, caught_up) = (self.store.read().await?, self.mark(Mark::CaughtUp));
        if !db.sent_among(delegation, &[caught_up]).await?.is_empty() {
            return Ok(vec![]);
        }
        let filter = CallFilter { delegation: Some(delegation.clone()), ..CallFilter::default() };
        let (mut listing, mut keys) = (Listing::default(), BTreeSet::from([caught_up]));
        loop {
            let page = db.sent_page(&filter, &listing).await?;
            for call in page.items {
                match db.payload(&call.id, Part::Arguments).await? {
                    Some(arguments) => keys.extend(self.sent_keys(&arguments.value)),
                    None => drop(keys.insert(self.mark(Mark::Overflowed))),
                }
            }
            if keys.len() > self.instance.limits.vouched_per_delegation {
                return Ok(vec![caught_up, self.mark(Mark::Overflowed)]);
            }
            listing.cursor = page.next;
            if listing.cursor.is_none() {
                return Ok(keys.into_iter().collect());
            }
        }
    }

    fn vouched_key(&self, target: &Target) -> Digest {
        self.key(json!([target.kind.raw().to_lowercase(), comparable(target.value.raw())]))
    }

    fn mark(&self, mark: Mark) -> Digest {
        self.key(json!(mark as u8))
    }

    fn key(&self, value: Value) -> Digest {
        Digest::of_json(Domain::Key, &json!([self.instance.salt.expose(), value]))
    }
}
