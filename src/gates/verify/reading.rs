//! One reading of a sent call's resources, and whether its effect shows in that.

use serde_json::Value;

use super::{EffectVerifier, SentCall};
use crate::gates::denials::{observer_down, unevaluable};
use crate::gates::lookup::{Lookup, Moment};
use crate::model::call::Observation;
use crate::model::effect::Reported;
use crate::model::reason::{Denial, Reason};
use crate::model::time::Timestamp;
use crate::policy::rules::{Readings, Resource};

/// One look at all of a call's resources.
pub(super) struct Reading {
    pub began_at: Timestamp,
    /// Whether `expect` held, or why that cannot be said.
    pub expected: Result<bool, Denial>,
    /// Whether `failed_when` held.
    pub has_failed: bool,
    /// Why `failed_when` could not be evaluated.
    pub flaw: Option<Denial>,
    pub after: Vec<Observation>,
}

impl Reading {
    /// One that has shown nothing so far.
    pub fn none(began_at: Timestamp) -> Self {
        let expected = Err(observer_down("it has not answered yet"));
        Self { began_at, expected, has_failed: false, flaw: None, after: vec![] }
    }

    pub fn was_stopped(&self) -> bool {
        self.expected.as_ref().is_err_and(|why| why.reason == Reason::Stopped)
    }
}

impl EffectVerifier {
    pub(super) async fn read_effect(&self, sent: &SentCall) -> Reading {
        let began_at = self.store.now();
        let mut reading = Reading::none(began_at);
        let expected = self.test_each(sent, &mut reading).await.map(|held| match sent.reported() {
            // A failure that changed some of its resources is not one that changed nothing.
            Reported::Failure => held.contains(&true),
            _ => !held.contains(&false),
        });
        let is_watch_over = sent.watch_until().is_some_and(|until| until <= began_at);
        if expected == Ok(false) && is_watch_over && sent.is_disturbed(&reading.after) {
            let why = "The provider reported failure, and the resource has since changed in another way \
                than expected, so a reading cannot tell whether this call took effect. Check with the \
                provider, and settle it.";
            return Reading { expected: Err(Reason::Unsettled.because(why)), ..reading };
        }
        Reading { expected, ..reading }
    }

    /// Whether `expect` holds for each resource.
    async fn test_each(&self, sent: &SentCall, reading: &mut Reading) -> Result<Vec<bool>, Denial> {
        let invocation = sent.invocation(&self.instance.limits);
        let rules = invocation.rules()?;
        let amount = sent.call.request.amount;
        let result = sent.result.as_ref().map(|salted| &salted.value);
        if sent.before.is_empty() {
            return Err(unevaluable("there is no reading from before the call"));
        }
        let (mut now, mut gone) = (vec![], vec![]);
        for before in &sent.before {
            let found =
                match self.reader.read_resource(&sent.lookups, invocation, &before.id).await? {
                    Lookup::Found(resource) => Some(resource),
                    Lookup::Gone(_) => None,
                    Lookup::Unknown(why) => return Err(observer_down(why)),
                };
            gone.push(found.is_none());
            // The look-ups of a resource that is gone are made as they were before.
            now.push(Resource::new(
                before.id.clone(),
                found.unwrap_or_else(|| before.resource.clone()),
            ));
        }
        let failures = self.reader.read_lookups(&sent.lookups, invocation, Moment::After, &mut now);
        failures.await?.into_iter().flatten().next().map_or(Ok(()), Err)?;
        let mut held = vec![];
        for ((before, mut now), is_gone) in sent.before.iter().zip(now).zip(gone) {
            if is_gone {
                // Null is what a deletion expects.
                now.resource = Value::Null;
            }
            let mut whole = Resource { lookups: before.lookups.clone(), ..now.clone() };
            for (name, value) in now.lookups.as_object().into_iter().flatten() {
                whole.lookups[name] = value.clone();
            }
            let facts = invocation.named_facts(amount, &whole).unwrap_or_default();
            reading.after.push(Observation { facts, ..self.reader.observation(invocation, &now) });
            let readings = Readings { before, after: &now, result };
            match rules.has_failed(invocation.variables(amount), readings) {
                Ok(has_failed) => reading.has_failed |= has_failed,
                Err(error) => reading.flaw = Some(unevaluable(error)),
            }
            let expected = rules.expect(invocation.variables(amount), readings);
            held.push(expected.map(|it| it == Some(true)).map_err(unevaluable));
        }
        held.into_iter().collect()
    }
}
