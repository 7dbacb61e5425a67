//! A contract's named look-ups, read in waves and within bounds.

use std::collections::HashMap;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::iter;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::{Lookup, Request, ResourceReader};
use crate::gates::denials::{observer_down, unevaluable};
use crate::gates::invocation::Invocation;
use crate::model::contract::Slot;
use crate::model::json;
use crate::model::reason::{Denial, Reason};
use crate::model::text::Text;
use crate::policy::rules::{Input, LookupRule, Resource};
use crate::providers::LookupPermit;

/// How many readings of one call are under way together.
const AT_ONCE: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    /// All look-ups are read.
    Before,
    /// Those that `[verify]` uses are read, and what is gone is null.
    After,
}

/// The distinct readings of one wave.
#[derive(Default)]
struct Wave<'a> {
    requests: Vec<Request<'a>>,
    places: HashMap<(&'a Text, Input), usize>,
}

/// What one call's look-ups may still take.
struct Allowance {
    readings: usize,
    bytes: usize,
    until: Instant,
}

impl Allowance {
    fn keep(&mut self, value: &Value) -> Result<(), Denial> {
        let too_much = || observer_down("the look-ups together exceed limits.result_bytes");
        self.bytes = self.bytes.checked_sub(json::size_of(value)).ok_or_else(too_much)?;
        Ok(())
    }
}

impl ResourceReader {
    /// Fills in each resource's look-ups, and gives for each the first that failed. One failure
    /// stops only what depends on it, so that the tenant can be checked before any is reported.
    pub fn read_lookups<'a>(
        &'a self,
        permit: &'a LookupPermit,
        invocation: Invocation<'a>,
        moment: Moment,
        seen: &'a mut [Resource],
    ) -> BoxFuture<'a, Result<Vec<Option<Denial>>, Denial>> {
        Box::pin(async move {
            let rules = invocation.rules()?;
            let only = (moment == Moment::After).then(|| rules.lookups_after());
            let mut failures = vec![None; seen.len()];
            let mut allowance = Allowance {
                readings: invocation.limits.lookups_per_call,
                bytes: invocation.limits.result_bytes,
                until: Instant::now() + invocation.contract().timeout.duration(),
            };
            for rules in rules.lookup_waves() {
                let (mut wave, mut wanted) = (Wave::default(), vec![]);
                for rule in
                    rules.iter().filter(|it| only.as_ref().is_none_or(|o| o.contains(&it.name)))
                {
                    for (at, resource) in seen.iter().enumerate() {
                        if rule.needs().all(|name| resource.lookups.get(name).is_some()) {
                            let places = wave.add(invocation, rule, resource, &mut allowance);
                            wanted.push((at, &rule.name, places));
                        }
                    }
                }
                let values = self.read_wave(permit, invocation, moment, wave, &allowance).await;
                for (at, name, places) in wanted {
                    let value = places.and_then(|places| {
                        let keep = |place: usize| {
                            let value = values[place].as_ref().map_err(Clone::clone)?;
                            allowance.keep(value).map(|()| value.clone())
                        };
                        places.into_iter().map(keep).collect::<Result<Vec<_>, _>>()
                    });
                    let is_list = invocation.contract().lookups[name].each.is_some();
                    match value {
                        Ok(all) if is_list => seen[at].lookups[name.raw()] = all.into(),
                        Ok(mut one) => seen[at].lookups[name.raw()] = one.pop().into(),
                        Err(denial) => drop(failures[at].get_or_insert(naming(name, denial))),
                    }
                }
            }
            Ok(failures)
        })
    }

    async fn read_wave(
        &self,
        permit: &LookupPermit,
        invocation: Invocation<'_>,
        moment: Moment,
        wave: Wave<'_>,
        allowance: &Allowance,
    ) -> Vec<Result<Value, Denial>> {
        let mut readings = vec![];
        for request in wave.requests {
            let may_be_gone = request.observer.optional || moment == Moment::After;
            // Without `gone_when`, an error may be about an id that the agent made up.
            let blames_id = moment == Moment::Before
                && !request.observer.optional
                && request.observer.gone_when.is_none()
                && request.rule.reads_arguments();
            let reading = timeout_at(allowance.until, self.read(permit, invocation, request));
            readings.push(async move {
                let late = |_| observer_down("no answer within the contract's timeout");
                match reading.await.map_err(late)?? {
                    Lookup::Found(value) => Ok(value),
                    Lookup::Gone(_) if may_be_gone => Ok(Value::Null),
                    Lookup::Unknown(why) if !blames_id => Err(observer_down(why)),
                    Lookup::Gone(why) | Lookup::Unknown(why) => Err(Reason::ResourceNotFound
                        .because("Something that the call refers to was not found.")
                        .detailed(why)),
                }
            });
        }
        let mut held = Allowance { ..*allowance };
        let (mut readings, mut values) = (iter(readings).buffered(AT_ONCE), vec![]);
        while let Some(reading) = readings.next().await {
            values.push(reading.and_then(|value| held.keep(&value).map(|()| value)));
        }
        values
    }
}

impl<'a> Wave<'a> {
    /// Where the readings of one look-up for one resource will be. Equal ones are made once.
    fn add(
        &mut self,
        invocation: Invocation<'a>,
        rule: &'a LookupRule,
        seen: &Resource,
        allowance: &mut Allowance,
    ) -> Result<Vec<usize>, Denial> {
        let (variables, name) = (invocation.variables(None), &rule.name);
        let too_many = || {
            Reason::InvalidArguments.because(format!(
                "The call needs more than the limit of {} look-ups (limits.lookups_per_call).",
                invocation.limits.lookups_per_call
            ))
        };
        let items = rule.items(variables, seen).map_err(unevaluable)?;
        if items.len() > invocation.limits.lookups_per_call {
            return Err(too_many());
        }
        let mut places = vec![];
        for item in items {
            let input = rule.input(variables, seen, &item).map_err(unevaluable)?;
            let next = self.requests.len();
            let place = self.places.get(&(name, input.clone())).copied().unwrap_or(next);
            if place == next {
                allowance.readings = allowance.readings.checked_sub(1).ok_or_else(too_many)?;
                self.places.insert((name, input.clone()), place);
                let (observer, id) = (&invocation.contract().lookups[name], seen.id.text.clone());
                self.requests.push(Request { slot: Slot::Lookup(name), observer, rule, id, input });
            }
            places.push(place);
        }
        Ok(places)
    }
}

fn naming(name: &Text, denial: Denial) -> Denial {
    match denial.detail.clone() {
        Some(detail) => denial.detailed(format!("look-up {}: {}", name.raw(), detail.raw())),
        None => denial,
    }
}
