//! The model: its own account of who may spend what, kept from the ledger with none of the
//! broker's code, and set against the shop's database and all that anybody was told.

use std::collections::{BTreeMap, BTreeSet};

use sayso::demo::shop::Door;
use sayso::ledger::{Actor, Event, Record, RecordKind};
use sayso::model::approval::Grant;
use sayso::model::call::Request;
use sayso::model::delegation::Terms;
use sayso::model::effect::{EffectState, Reported};
use sayso::model::ids::{CallId, DelegationId, GrantId};
use sayso::model::incident::IncidentKind;
use sayso::model::time::{Clock, Timestamp};
use serde_json::Value;

use super::{APPROVAL_LASTS, LIMIT_WINDOW, REFUND, WATCH};
use crate::support::{Desk, Reply};

/// Above this many cents, the policy wants two people.
const LARGE: i64 = 50_000;

/// Something that was acknowledged, and so must never be lost.
#[derive(Debug)]
pub struct Promise {
    subject: String,
    any_of: Vec<RecordKind>,
    /// The `request_id` of a refund that the agent was told had been paid.
    paid: Option<String>,
}

impl Promise {
    pub fn record(subject: impl ToString, kind: RecordKind) -> Self {
        Self { subject: subject.to_string(), any_of: vec![kind], paid: None }
    }

    pub fn of_reply(arguments: &Value, reply: &Reply) -> Self {
        use RecordKind::*;
        let reason = reply.decision()["reason"].as_str().unwrap_or_default();
        let any_of = match reply.status() {
            // After its first few, a dead token's refusals are only counted.
            "denied" if reason.starts_with("delegation-") => vec![],
            "held" => vec![CallHeld],
            "denied" => vec![CallDenied, DenialSigned, CallEnded],
            _ => vec![CallFinished],
        };
        let paid = (!reply.is_error()).then(|| key_of(arguments));
        Self { subject: reply.id().to_string(), any_of, paid }
    }
}

/// A decision to send a refund.
struct Dispatch {
    call: String,
    key: String,
    delegation: DelegationId,
    order: String,
    cents: i64,
    at: Timestamp,
    /// It is on record as not having happened.
    undone: bool,
    /// Since which record its reported failure has been in doubt.
    doubted: Option<i64>,
    /// Its resource is still being read for a late effect.
    watched: bool,
}

#[derive(Default)]
pub struct Books {
    lines: Vec<String>,
    recorded: BTreeSet<(String, RecordKind)>,
    promises: Vec<Promise>,
    /// The delegations that are not revoked.
    terms: BTreeMap<String, Terms>,
    suspended: bool,
    /// By call: who signed, when, and in which record.
    signatures: BTreeMap<String, Vec<(String, Timestamp, i64)>>,
    ended: BTreeSet<String>,
    /// Each with the uses and cents that are left, once the call that it was signed on has its own.
    grants: BTreeMap<String, (Grant, u32, i64)>,
    /// By incident: the order in question, and since which record.
    guards: BTreeMap<String, (String, i64)>,
    dispatches: Vec<Dispatch>,
}

fn key_of(arguments: &Value) -> String {
    arguments["request_id"].as_str().unwrap().to_owned()
}

/// The order that the shop takes an id for.
fn order_of(id: &str) -> String {
    id.trim().to_uppercase()
}

impl Books {
    /// Of several attempts under one key, only the last can have been paid.
    pub fn was_paid(&self, desk: &Desk, call: &CallId) -> bool {
        let key = &self.dispatches.iter().find(|it| it.call == call.as_str()).unwrap().key;
        let last = self.dispatches.iter().rfind(|it| it.key == *key).unwrap();
        let refunds = desk.shop.data().refunds().unwrap();
        last.call == call.as_str() && refunds.iter().any(|it| it.request_id.as_ref() == Some(key))
    }

    /// Whether a failure is still watched although it has been paid, or its time is up.
    pub fn has_stale_doubt(&self, desk: &Desk) -> bool {
        self.dispatches.iter().filter(|it| it.watched).any(|it| {
            it.at + WATCH < desk.clock.now() || self.was_paid(desk, &it.call.parse().unwrap())
        })
    }

    fn dispatch(&mut self, call: &str) -> &mut Dispatch {
        self.dispatches.iter_mut().find(|it| it.call == call).unwrap()
    }

    pub fn promise(&mut self, promise: Promise) {
        self.promises.push(promise);
    }

    /// Whether a new refund must be `sent`, `held` or `denied`.
    pub fn predict(&self, token: &DelegationId, arguments: &Value, now: Timestamp) -> &'static str {
        let order = &order_of(arguments["order_id"].as_str().unwrap());
        let cents = arguments["amount_cents"].as_i64().unwrap();
        let Some(quorum) = self.quorum(token, order, cents, now) else { return "denied" };
        let serves = |(grant, uses, left): &(Grant, u32, i64)| {
            (grant.delegation == *token && now < grant.expires_at)
                && (*uses > 0 && cents <= *left && grant.signers.len() >= quorum)
        };
        let granted = self.guarded_since(order).is_none() && self.grants.values().any(serves);
        if quorum == 0 || granted { "sent" } else { "held" }
    }

    /// How many people a refund takes. `None` if no number will do.
    fn quorum(
        &self,
        token: &DelegationId,
        order: &str,
        cents: i64,
        now: Timestamp,
    ) -> Option<usize> {
        let terms = self.terms.get(token.as_str()).filter(|terms| now < terms.expires_at)?;
        let sum = |counts: &dyn Fn(&Dispatch) -> bool| -> i64 {
            self.dispatches.iter().filter(|it| !it.undone && counts(it)).map(|it| it.cents).sum()
        };
        let spent = sum(&|it| it.delegation == *token);
        if self.suspended || order.starts_with('G') || spent + cents > terms.budget?.minor {
            return None;
        }
        let recent = sum(&|it| it.order == order && it.at > now - LIMIT_WINDOW);
        let flows = recent + cents <= terms.limit?.minor && self.guarded_since(order).is_none();
        Some(if cents > LARGE { 2 } else { usize::from(!flows) })
    }

    fn guarded_since(&self, order: &str) -> Option<i64> {
        let incidents = self.guards.values().filter(|(guarded, _)| guarded == order);
        let doubts =
            self.dispatches.iter().filter(|it| it.order == order).filter_map(|it| it.doubted);
        incidents.map(|(_, seq)| *seq).chain(doubts).max()
    }

    pub async fn check(&mut self, desk: &Desk) {
        // The shop is read first: whatever it has seen must be in the ledger already.
        let (received, refunds) = (desk.shop.received(), desk.shop.data().refunds().unwrap());
        let lines = desk.database.ledger().await;
        assert!(lines.starts_with(&self.lines), "lost: the ledger's past has changed");
        for line in &lines[self.lines.len()..] {
            self.enter(desk, serde_json::from_str(line).unwrap()).await;
        }
        self.lines = lines;

        let mut decided: Vec<_> = self.dispatches.iter().collect();
        for call in received.iter().filter(|call| call.door == Door::Shop && call.tool == REFUND) {
            let is_for_it = |it: &&Dispatch| {
                it.key == key_of(&call.arguments)
                    && order_of(call.arguments["order_id"].as_str().unwrap()) == it.order
                    && call.arguments["amount_cents"] == it.cents
            };
            let at = decided.iter().position(is_for_it);
            decided.remove(at.unwrap_or_else(|| panic!("undecided: {} was sent", call.arguments)));
        }

        let mut paid = BTreeSet::new();
        for refund in refunds {
            let key = refund.request_id.unwrap();
            let is_for_it = |it: &Dispatch| {
                (&it.key, &it.order, it.cents) == (&key, &refund.order_id, refund.amount_cents)
            };
            let counted = self.dispatches.iter().any(|it| is_for_it(it) && !it.undone);
            assert!(counted, "overspent: {key} was paid, and counts toward nothing");
            assert!(paid.insert(key.clone()), "twice: {key} was paid again");
        }
        for promise in &self.promises {
            let is_recorded = |kind| self.recorded.contains(&(promise.subject.clone(), kind));
            assert!(
                promise.any_of.is_empty() || promise.any_of.iter().copied().any(is_recorded),
                "lost: {promise:?}"
            );
            assert!(promise.paid.iter().all(|key| paid.contains(key)), "lost: {promise:?}");
        }
    }

    pub fn check_every_decision_was_sent(&self, desk: &Desk) {
        assert_eq!(self.dispatches.len(), desk.sent());
    }

    async fn enter(&mut self, desk: &Desk, record: Record) {
        let Record { seq, at, actor, subject, event, .. } = record;
        self.recorded.insert((subject.clone(), event.kind()));
        match event {
            Event::DelegationIssued { terms, .. } => drop(self.terms.insert(subject, terms)),
            Event::DelegationRevoked { .. } => drop(self.terms.remove(&subject)),
            Event::CapabilitySuspended { .. } => self.suspended = true,
            Event::CapabilityResumed { .. } => self.suspended = false,
            Event::ApprovalSigned { .. } => {
                let Actor::User(name) = actor else { panic!("{actor} approved {subject}") };
                self.signatures.entry(subject).or_default().push((name.to_string(), at, seq));
            }
            Event::DenialSigned { .. } | Event::CallEnded { .. } | Event::CallDenied { .. } => {
                self.ended.insert(subject);
            }
            Event::GrantIssued { grant } => {
                let first = desk.call(&grant.call).await.call.request.amount.unwrap().minor;
                let (uses, cents) =
                    (grant.bounds.uses - 1, grant.bounds.total.unwrap().minor - first);
                assert!(cents >= 0, "overspent: {subject} at its first use");
                self.grants.insert(subject, (grant, uses, cents));
            }
            Event::GrantRevoked { .. } => drop(self.grants.remove(&subject)),
            Event::IncidentOpened { cause, call, .. } if cause.guards_resource() => {
                let order = self.dispatch(call.unwrap().as_str()).order.clone();
                self.guards.insert(subject, (order, seq));
            }
            Event::IncidentOpened { cause: IncidentKind::UnreadableEffect, call, .. } => {
                self.dispatch(call.unwrap().as_str()).watched = false;
            }
            Event::IncidentResolved { .. } => drop(self.guards.remove(&subject)),
            Event::EffectObserved { state, reported: Reported::Failure, .. } => {
                let dispatch = self.dispatch(&subject);
                dispatch.watched = state == EffectState::Pending;
                dispatch.undone = state == EffectState::None;
                dispatch.doubted = match state {
                    EffectState::Pending => dispatch.doubted.or(Some(seq)),
                    EffectState::Unreadable => dispatch.doubted,
                    _ => None,
                };
            }
            Event::CallSettled { happened, .. } => {
                let dispatch = self.dispatch(&subject);
                (dispatch.undone, dispatch.doubted, dispatch.watched) = (!happened, None, false);
            }
            Event::CallAuthorized { request, grant, .. } if request.amount.is_some() => {
                let arguments = desk.call(&subject.parse().unwrap()).await.arguments.unwrap();
                self.enter_dispatch(subject, key_of(&arguments), request, grant, at);
            }
            _ => {}
        }
    }

    fn enter_dispatch(
        &mut self,
        call: String,
        key: String,
        request: Request,
        grant: Option<GrantId>,
        at: Timestamp,
    ) {
        let (order, cents) = (order_of(request.resources[0].raw()), request.amount.unwrap().minor);
        assert!(self.ended.insert(call.clone()), "twice: {call} had ended or been sent");
        // A doubt guards its order, so its repeat is checked below for a person's signature.
        let earlier =
            self.dispatches.iter().find(|it| it.key == key && !it.undone && it.doubted.is_none());
        assert!(earlier.is_none(), "twice: {call} repeats {key}, which may have happened");

        let quorum = self.quorum(&request.delegation, &order, cents, at);
        let quorum =
            quorum.unwrap_or_else(|| panic!("overspent: {call} had no authority or budget"));
        let guarded_since = self.guarded_since(&order);
        let signatures = self.signatures.get(&call).into_iter().flatten();
        let counts = |(_, signed, seq): &&(String, Timestamp, i64)| {
            at < *signed + APPROVAL_LASTS && guarded_since.is_none_or(|since| *seq > since)
        };
        let mut people = signatures.filter(counts).map(|it| &it.0).collect::<BTreeSet<_>>().len();
        if let Some(id) = grant {
            let (grant, uses, left) = self.grants.get_mut(id.as_str()).expect("a revoked grant");
            if grant.call.as_str() != call {
                let applies = grant.delegation == request.delegation && guarded_since.is_none();
                let has_room = at < grant.expires_at && *uses > 0 && cents <= *left;
                assert!(applies && has_room, "overspent: {call} on {id}");
                (*uses, *left, people) = (*uses - 1, *left - cents, grant.signers.len());
            }
        }
        assert!(people >= quorum, "overspent: {call} took {quorum} people and had {people}");
        let delegation = request.delegation;
        let (undone, doubted, watched) = (false, None, false);
        self.dispatches.push(Dispatch {
            call,
            key,
            delegation,
            order,
            cents,
            at,
            undone,
            doubted,
            watched,
        });
    }
}
