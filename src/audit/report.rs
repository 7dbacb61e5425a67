//! Summing up a period. It reads in short steps on connections of its own, so no call waits for it.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::Mutex;

use crate::api::{Report, ReportFilter, Tally};
use crate::model::call::{Call, CallState, CallStatus};
use crate::model::effect::EffectState;
use crate::model::listing::{CallFilter, Listing};
use crate::model::money::Money;
use crate::model::problem::Outcome;
use crate::model::text::Text;
use crate::model::time::{Span, Timestamp};
use crate::refuse;
use crate::store::{CallGroup, Payment, Store, Stored};

const USUAL_PERIOD: Span = Span::days(7);
/// A week in these many parts has one for every six hours.
const PARTS: i64 = 28;
const PARTS_AT_ONCE: usize = 2;
/// A rule is routine if it was decided this often, this share was approved, and half came this fast.
const ROUTINE: (usize, f64, f64) = (10, 0.95, 15.0);

pub struct Reports {
    pub store: Arc<Store>,
    /// One report is made at a time.
    pub turn: Mutex<()>,
}

/// A tally, with the seconds that each of its decisions took.
#[derive(Default)]
struct Running(Tally, Vec<f64>);

#[derive(Default)]
struct Sums {
    total: Running,
    by_rule: BTreeMap<Text, Running>,
    by_capability: BTreeMap<Text, Running>,
    by_agent: BTreeMap<Text, Running>,
    effects: BTreeMap<EffectState, u64>,
    money: Vec<Money>,
    money_in_doubt: Vec<Money>,
}

struct Slice {
    groups: Vec<CallGroup>,
    payments: Vec<Payment>,
}

impl Reports {
    pub async fn report(
        &self,
        ReportFilter { since, until, agent, tenant }: ReportFilter,
    ) -> Outcome<Report> {
        let until = until.unwrap_or_else(|| Timestamp::from_millis(self.store.now().millis() + 1));
        let since = since.unwrap_or(until - USUAL_PERIOD);
        if since >= until {
            refuse!(Invalid, "the period ends at {until}, which is not after its start, {since}");
        }
        let _alone = self.turn.lock().await;
        let whole = CallFilter {
            since: Some(since),
            until: Some(until),
            agent,
            tenant,
            ..CallFilter::default()
        };
        let length = until.since(since).millis();
        let edge = |part: i64| Some(Timestamp::from_millis(since.millis() + length * part / PARTS));
        let parts: Vec<_> = (0..PARTS)
            .map(|part| CallFilter { since: edge(part), until: edge(part + 1), ..whole.clone() })
            .collect();
        let mut slices =
            stream::iter(parts.clone()).map(|part| self.slice(part)).buffered(PARTS_AT_ONCE);
        let mut sums = Sums::default();
        for (part, filter) in parts.into_iter().enumerate() {
            let Some(Slice { groups, payments }) = slices.try_next().await? else { break };
            groups.into_iter().for_each(|group| sums.add_group(part, group));
            payments.into_iter().for_each(|payment| sums.add_payment(payment));
            let (held, mut listing) = (CallFilter { held: true, ..filter }, Listing::largest());
            loop {
                let page = self.store.read().await?.whole_calls(&held, &listing).await?;
                page.items.iter().for_each(|call| sums.add_hold(part, call));
                listing.cursor = page.next;
                if listing.cursor.is_none() {
                    break;
                }
            }
        }
        let mut incidents = BTreeMap::new();
        for kind in self.store.read().await?.incident_kinds(&whole).await? {
            *incidents.entry(kind).or_default() += 1;
        }
        let finished = |all: BTreeMap<Text, Running>| {
            all.into_iter().map(|(key, it)| (key, it.finish())).collect()
        };
        Ok(Report {
            since,
            until,
            agent: whole.agent,
            tenant: whole.tenant,
            total: sums.total.finish(),
            money: sums.money,
            money_in_doubt: sums.money_in_doubt,
            effects: sums.effects,
            incidents,
            by_rule: finished(sums.by_rule),
            by_capability: finished(sums.by_capability),
            by_agent: finished(sums.by_agent),
        })
    }

    async fn slice(&self, part: CallFilter) -> Stored<Slice> {
        let mut db = self.store.read().await?;
        Ok(Slice { groups: db.call_groups(&part).await?, payments: db.payments(&part).await? })
    }
}

impl Sums {
    fn tallies_of(
        &mut self,
        capability: Option<Text>,
        agent: Text,
    ) -> impl Iterator<Item = &mut Running> {
        let capability = capability.map(|it| self.by_capability.entry(it).or_default());
        [&mut self.total, self.by_agent.entry(agent).or_default()].into_iter().chain(capability)
    }

    fn add_group(&mut self, part: usize, group: CallGroup) {
        if let Some(effect) = group.effect {
            *self.effects.entry(effect).or_default() += group.calls;
        }
        for it in self.tallies_of(group.capability, group.agent) {
            it.count(part, group.calls);
            it.0.refused += group.refused;
        }
    }

    fn add_payment(&mut self, Payment { amount, has_moved }: Payment) {
        let sums = if has_moved { &mut self.money } else { &mut self.money_in_doubt };
        match sums.binary_search_by_key(&amount.currency.code(), |it| it.currency.code()) {
            Ok(at) => sums[at].minor = sums[at].minor.saturating_add(amount.minor),
            Err(at) => sums.insert(at, amount),
        }
    }

    fn add_hold(&mut self, part: usize, call: &Call) {
        // A counter-offer is a person's answer, and no question.
        if call.is_offer() {
            return;
        }
        for rule in call.held_by() {
            let tally = self.by_rule.entry(rule).or_default();
            tally.count(part, 1);
            tally.add_hold(call);
        }
        let capability = call.request.capability.as_ref().map(|it| it.as_str().into());
        self.tallies_of(capability, call.request.agent.as_str().into())
            .for_each(|it| it.add_hold(call));
    }
}

impl Running {
    fn count(&mut self, part: usize, calls: u64) {
        self.0.calls += calls;
        self.0.series.resize(PARTS as usize, 0);
        self.0.series[part] += calls;
    }

    fn add_hold(&mut self, call: &Call) {
        let (Self(tally, times), Some(hold)) = (self, &call.hold) else { return };
        tally.held += 1;
        let approved_at =
            hold.approvals.get(usize::from(hold.quorum).saturating_sub(1)).map(|it| it.at);
        let (count, at) = match (&hold.denial, call.state()) {
            (Some(denial), _) if hold.offer.is_none() => (&mut tally.denied, Some(denial.at)),
            _ if hold.offer.is_some() => (&mut tally.offered, call.finished_at()),
            _ if approved_at.is_some() => (&mut tally.approved, approved_at),
            (_, CallState::Expired) => (&mut tally.expired, None),
            (_, CallState::Held) => (&mut tally.waiting, None),
            (_, CallState::Denied) => (&mut tally.refused, None),
            _ => return,
        };
        *count += 1;
        times.extend(at.map(|at| at.since(call.created_at).duration().as_secs_f64()));
    }

    fn finish(self) -> Tally {
        let Self(mut tally, mut times) = self;
        times.sort_by(f64::total_cmp);
        let within = |percent: usize| {
            times.get((times.len() * percent).div_ceil(100).checked_sub(1)?).copied()
        };
        let (least, share, seconds) = ROUTINE;
        tally.series.resize(PARTS as usize, 0);
        tally.share_approved =
            (!times.is_empty()).then(|| tally.approved as f64 / times.len() as f64);
        (tally.median_seconds_to_decide, tally.p90_seconds_to_decide) = (within(50), within(90));
        tally.is_routine = times.len() >= least
            && tally.share_approved >= Some(share)
            && within(50) <= Some(seconds);
        tally
    }
}
