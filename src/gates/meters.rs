//! What the broker counts and logs of each answer. Labels are fixed words, never an agent's.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;

use super::intent::Intent;
use super::verdict::{Verdict, VerdictStatus, VerdictSummary};
use crate::model::effect::EffectState;
use crate::model::reason::Reason;
use crate::model::text::Text;
use crate::store::latencies;

type Label = (&'static str, &'static str);

pub struct Meters {
    pub decisions: Family<[Label; 1], Counter>,
    pub denials: Family<[Label; 1], Counter>,
    pub effects: Family<[Label; 1], Counter>,
    pub gate_seconds: Histogram,
    pub decide_seconds: Histogram,
}

impl Default for Meters {
    /// Each series starts at zero, so that a rate sees its first rise.
    fn default() -> Self {
        fn zeros(
            key: &'static str,
            values: impl Iterator<Item = &'static str>,
        ) -> Family<[Label; 1], Counter> {
            let family = Family::<[Label; 1], Counter>::default();
            values.for_each(|value| drop(family.get_or_create(&[(key, value)])));
            family
        }
        Self {
            decisions: zeros("outcome", VerdictStatus::ALL.iter().map(|status| status.as_str())),
            denials: zeros("reason", [Reason::StoreUnavailable.as_str()].into_iter()),
            effects: zeros("state", EffectState::ALL.iter().map(|state| state.as_str())),
            gate_seconds: latencies(),
            decide_seconds: Histogram::new([
                2.0, 5.0, 15.0, 30.0, 60.0, 120.0, 300.0, 900.0, 1800.0, 3600.0, 14_400.0,
            ]),
        }
    }
}

impl Meters {
    pub fn count_decision(&self, took: crate::model::time::Span) {
        self.decide_seconds.observe(took.duration().as_secs_f64());
    }

    pub fn count_effect(&self, state: EffectState) {
        self.effects.get_or_create(&[("state", state.as_str())]).inc();
    }

    pub fn count_verdict(&self, intent: &Intent, verdict: &Verdict) {
        let Some(VerdictSummary { status, call, reason, effect, .. }) = verdict.summary() else {
            return;
        };
        let reason = reason.map(Reason::as_str);
        self.decisions.get_or_create(&[("outcome", status.as_str())]).inc();
        if let (VerdictStatus::Denied, Some(reason)) = (status, reason) {
            self.denials.get_or_create(&[("reason", reason)]).inc();
        }

        macro_rules! log {
            ($level:ident) => {
                tracing::$level!(
                    call = call.as_str(), outcome = status.as_str(), reason, effect = effect.map(EffectState::as_str), tool = %Text::clipped(&intent.call.name, 200),
                    delegation = %intent.delegation,
                    trace = intent.call.traceparent.as_deref().and_then(|it| it.split('-').nth(1)),
                    "answered"
                )
            };
        }
        // Every write has an effect, so this is a read that simply ran: too many to log unasked.
        if (status, reason, effect) == (VerdictStatus::Allowed, None, None) {
            log!(debug)
        } else {
            log!(info)
        }
    }
}
