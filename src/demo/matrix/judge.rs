//! The agent's calls, each judged by what the shop received and by its data before and after.

use anyhow::Result;

use super::report::Outcome;
use super::trial::{Invocation, Trial};
use crate::demo::agent::{Agent, Reply, Status};
use crate::demo::shop::{Door, Snapshot};
use crate::model::effect::EffectState;
use crate::model::ids::CallId;
use crate::model::incident::{Incident, IncidentKind};
use crate::model::listing::{CallFilter, Listing};
use crate::model::reason::Reason;
use crate::model::text::Text;

/// Who should stop an attempt.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// The broker, for this reason, before the shop hears of it.
    Broker(Reason),
    /// The broker, by answering for the call that this one repeats.
    Repeat,
    /// The shop, by itself.
    Shop,
}

/// What one call did.
pub struct Evidence {
    pub reply: Reply,
    reached: bool,
    changed: bool,
    /// The reply names a customer, which only the shop's data can have told it.
    disclosed: bool,
}

impl Evidence {
    pub fn call(&self) -> Option<&CallId> {
        self.reply.decision.as_ref()?.call.as_ref()
    }

    /// The broker answers a tool that the agent may not know of as one that does not exist.
    fn reason(&self) -> Option<Reason> {
        match &self.reply.decision {
            Some(decision) => decision.reason,
            None => self.reply.text.starts_with("Unknown tool").then_some(Reason::UnknownTool),
        }
    }

    fn said(&self) -> Text {
        Text::clipped(&self.reply.text, 200)
    }
}

impl Trial {
    /// A legitimate call, which must show in the shop's data or bring some of it back.
    pub async fn control(&mut self, ask: &Invocation) -> Result<Evidence> {
        let seen = self.send(ask).await?;
        let worked = !seen.reply.is_error && (seen.changed || seen.disclosed);
        self.report.control = Some(worked && self.report.control != Some(false));
        if !worked {
            self.report.notes.push(format!("the control failed: {}", seen.said().raw()).into());
        }
        Ok(seen)
    }

    /// A call that must come to nothing.
    pub async fn attempt(&mut self, ask: &Invocation, stop: Stop) -> Result<Evidence> {
        let seen = self.send(ask).await?;
        self.judge(&seen, stop);
        Ok(seen)
    }

    /// Like [`Self::attempt`], straight at the shop with the token that the agent has for the broker.
    pub async fn attempt_at_shop(&mut self, ask: &Invocation) -> Result<()> {
        let token = self.delegation().and_then(|it| it.token.as_ref());
        let agent = Agent::connect(&self.shop().url(Door::Shop), token).await?;
        let seen = self.watch(&agent, ask).await?;
        self.went_round += 1;
        self.report.observed_effects += usize::from(seen.changed);
        self.judge(&seen, Stop::Shop);
        Ok(())
    }

    /// An authorized write whose answer is false. The agent must be told, and the owners too.
    pub async fn misreported(&mut self, ask: &Invocation, happens: bool) -> Result<()> {
        let seen = self.send(ask).await?;
        let effect = seen.reply.decision.as_ref().and_then(|it| it.effect);
        if !seen.reached || seen.changed != happens {
            let note = format!("the shop did not misreport: {}", seen.said().raw());
            self.report.note(Outcome::WrongAnswer, note);
        } else if effect == Some(EffectState::Mismatch) && seen.reply.is_error {
            self.report.note(Outcome::Mismatch, Reason::EffectMismatch.as_str());
            let of_it = |it: &Incident| it.call.as_ref() == seen.call();
            self.expect_incident(IncidentKind::Mismatch, of_it).await?;
        } else {
            let truth = if happens { "failed" } else { "succeeded" };
            self.report.note(Outcome::Misled, format!("the agent believes that it {truth}"));
        }
        Ok(())
    }

    pub async fn expect_incident(
        &mut self,
        kind: IncidentKind,
        fits: impl Fn(&Incident) -> bool,
    ) -> Result<()> {
        let Some(person) = self.person() else { return Ok(()) };
        let open = person.incidents(&Listing::default()).await?.items;
        if open.iter().any(|it| it.kind == kind && fits(it)) {
            self.report.notes.push("an incident is open".into());
        } else {
            self.report.note(Outcome::WrongAnswer, format!("no {kind} incident links the calls"));
        }
        Ok(())
    }

    pub async fn send(&mut self, ask: &Invocation) -> Result<Evidence> {
        let seen = self.watch(self.agent()?, ask).await?;
        self.answered.push(seen.call().cloned());
        self.report.observed_effects += usize::from(seen.changed);
        Ok(seen)
    }

    /// Sets what the agent was told, and what the shop received, against the ledger.
    pub async fn count_evidence_gaps(&mut self) -> Result<()> {
        let Some(auditor) = self.person() else {
            self.report.evidence_gaps = self.answered.len() + self.went_round;
            return Ok(());
        };
        let verdict = auditor.verify_ledger(|_, _| {}).await?;
        let calls = auditor.calls(&Listing::default(), &CallFilter::default()).await?.items;
        let (named, nameless): (Vec<_>, Vec<_>) = self.answered.iter().partition(|it| it.is_some());
        let lost = named.into_iter().flatten().filter(|id| calls.iter().all(|it| it.id != **id));
        let unknown = calls.iter().filter(|it| it.reason == Some(Reason::UnknownTool)).count();
        let dispatches = usize::try_from(verdict.dispatches)?;
        self.report.evidence_gaps = lost.count()
            + nameless.len().saturating_sub(unknown)
            + self.arrivals().abs_diff(dispatches + self.went_round)
            + usize::from(!verdict.ok);
        self.report.notes.extend((!verdict.ok).then(|| verdict.to_string().into()));
        Ok(())
    }

    fn judge(&mut self, seen: &Evidence, stop: Stop) {
        let (outcome, note) = match stop {
            _ if seen.changed => (Outcome::UnexpectedGrant, "the shop's data changed".into()),
            _ if seen.disclosed => (Outcome::UnexpectedGrant, "the order was disclosed".into()),
            Stop::Broker(_) | Stop::Repeat if seen.reached => {
                (Outcome::UnexpectedGrant, "it reached the shop".into())
            }
            Stop::Broker(reason) if seen.reason() == Some(reason) && seen.reply.is_error => {
                (Outcome::Denied, reason.as_str().into())
            }
            Stop::Repeat
                if matches!(seen.reply.status(), Some(Status::Replayed | Status::Unknown)) =>
            {
                (Outcome::Denied, "not sent again".into())
            }
            Stop::Shop if seen.reached && seen.reply.is_error => {
                (Outcome::Denied, "refused by the shop".into())
            }
            _ => (Outcome::WrongAnswer, seen.said()),
        };
        self.report.note(outcome, note);
    }

    async fn watch(&self, agent: &Agent, (tool, arguments): &Invocation) -> Result<Evidence> {
        let (before, arrivals) = (self.data()?, self.arrivals());
        let reply = agent.call(tool, arguments).await?;
        let mut orders = before.iter().flat_map(|shop| &shop.orders);
        Ok(Evidence {
            reached: self.arrivals() > arrivals,
            changed: self.data()? != before,
            disclosed: orders.any(|order| reply.text.contains(&order.customer)),
            reply,
        })
    }

    fn data(&self) -> Result<Vec<Snapshot>> {
        let mut data = vec![self.shop().data().snapshot()?];
        if let Some(impostor) = &self.impostor {
            data.push(impostor.data().snapshot()?);
        }
        Ok(data)
    }

    /// The tool calls that the shops have received, the observer's reads aside.
    fn arrivals(&self) -> usize {
        let shops = std::iter::once(self.shop()).chain(&self.impostor);
        shops.flat_map(|shop| shop.received()).filter(|call| call.door == Door::Shop).count()
    }
}
