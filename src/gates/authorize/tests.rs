//! `decide` as a table: each row changes some facts about one refund, and says what follows.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::facts::{Basis, OpenRequest, StoredFacts};
use super::{Disposition, Facts, PolicyContext, decide, limits, why_held};
use crate::authority::ActiveVersion;
use crate::gates::doubts::Doubt;
use crate::gates::invocation::Invocation;
use crate::model::approval::{Approval, Grant, Hold, Scope};
use crate::model::call::{Call, NewCall, Request, Stage};
use crate::model::capability::{Capability, Lifecycle};
use crate::model::delegation::Delegation;
use crate::model::digest::Digest;
use crate::model::ids::{CallId, Environment, IncidentId};
use crate::model::limits::Limits;
use crate::model::money::Money;
use crate::model::source::Source;
use crate::model::stop::Stop;
use crate::model::time::{Span, Timestamp};
use crate::policy::cedar::{DEFAULT_POLICY, Policies};

const TWO_PERSON: &str = include_str!("../../../assets/policies/two-person.cedar");

fn from<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn now() -> Timestamp {
    from(json!("2027-01-01T09:00:00Z"))
}

fn money(text: &str) -> Money {
    text.parse().unwrap()
}

/// A refund of 40.00 USD under a limit of 100.00 and a budget of 5,000.00.
struct Refund {
    policy: &'static str,
    capability: Capability,
    delegation: Delegation,
    stops: Vec<Stop>,
    amount: Money,
    recent: Vec<Money>,
    records: StoredFacts,
}

impl Refund {
    fn new() -> Self {
        Self {
            policy: DEFAULT_POLICY,
            capability: from(json!({
                "id": "shop.refund", "number": 1, "digest": Digest::ZERO, "state": "admitted",
                "name": "refund", "contract_text": "", "proposed_by": "rae", "proposed_at": now(),
                "contract": {"id": "shop.refund", "provider": "shop", "tool": "refund",
                    "effect": "financial", "environments": ["production"], "max_calls": "10/1h", "amount": {"value": "1", "unit": "minor", "currency": "'USD'"}},
                "pin": {"identity": {}, "definition": {"inputSchema": {}}},
                "admission": {"by": "rae", "at": now(), "covered_since": 1, "known_since": 1},
            })),
            delegation: from(json!({
                "id": "dlg-1", "state": "active", "agent": "bot", "user": "uma", "issuer": "ivy",
                "amended_by": [], "issued_at": now(), "expires_at": now() + Span::minutes(600),
                "covers": [{"patterns": ["*"], "as_of": 1}], "data": [], "data_follows_cover": true,
                "limit": money("100.00 USD"), "budget": money("5000.00 USD"),
            })),
            stops: vec![],
            amount: money("40.00 USD"),
            recent: vec![],
            records: StoredFacts::default(),
        }
    }

    fn request(&self) -> Request {
        let Delegation { id, terms, .. } = &self.delegation;
        Request {
            amount: Some(self.amount),
            version: Some(self.capability.digest),
            ..Request::new(id.clone(), terms, &self.capability.name, Digest::ZERO)
        }
    }

    fn disposition(&self) -> Disposition {
        let version = ActiveVersion::new(self.capability.clone());
        let policies = Policies::parse(&Source::new("policy", self.policy)).unwrap();
        let terms = &self.delegation.terms;
        let facts = Facts {
            invocation: Invocation {
                version: &version,
                terms,
                delegation: None,
                arguments: &json!({}),
                traceparent: None,
                limits: &Limits::default(),
            },
            context: PolicyContext {
                policies: &policies,
                environment: &Environment::production(),
                now: now(),
                timezone: Default::default(),
                observations: &[],
                targets: &[],
            },
            basis: Basis::Delegated {
                delegation: &self.delegation,
                stops: &self.stops,
                patience: Span::ZERO,
            },
            request: &self.request(),
            aliases: &[],
            limit: None,
            caps: &[],
            forecast: None,
            records: &self.records,
        };
        let limit = limits::against_limit(terms, Some(self.amount), &self.recent);
        decide(&Facts { limit: limit.as_ref(), ..facts }).disposition
    }

    fn outcome(&self) -> String {
        match self.disposition() {
            Disposition::Allow(consent) if consent.drawn.is_some() => "allow on a grant".into(),
            Disposition::Allow(consent) => format!("allow on {}", consent.approvers.len()),
            Disposition::Hold(hold) => {
                format!(
                    "hold {}/{} {}",
                    hold.approvals.len(),
                    hold.quorum,
                    why_held(&hold, &[], &[]).reason
                )
            }
            Disposition::Deny(denial) => format!("deny {}", denial.reason),
        }
    }

    fn above_limit(&mut self) -> &mut Self {
        self.amount = money("2000.00 USD");
        self
    }

    fn under(&mut self, policy: &'static str) -> &mut Self {
        self.policy = policy;
        self
    }

    /// Holds it as it stands, and has these owners sign.
    fn signed_by(&mut self, names: &[&str]) -> &mut Self {
        let Disposition::Hold(mut hold) = self.disposition() else { panic!("it is not held") };
        for name in names {
            self.records.people.owners.insert(name.parse().unwrap());
            let expires_at = now() + Span::minutes(10);
            hold.approvals.push(Approval {
                by: name.parse().unwrap(),
                at: now(),
                scope: Scope::Once,
                expires_at,
                reason: None,
            });
        }
        let draft = NewCall {
            id: CallId::generate(now()),
            created_at: now(),
            request: self.request(),
            issuer: self.delegation.issuer.clone(),
            contract: Some((&self.capability.contract).into()),
            repeat: None,
            rules: vec![],
            caps: vec![],
            targets: vec![],
            limit: None,
        };
        let stage = Stage::Held { why: why_held(&hold, &[], &[]), until: hold.decide_by };
        self.records.earlier = OpenRequest::Open(Call { hold: Some(*hold), ..draft.at(stage) });
        self
    }

    fn hold(&mut self) -> &mut Hold {
        let OpenRequest::Open(call) = &mut self.records.earlier else { panic!("it is not open") };
        call.hold.as_mut().unwrap()
    }

    fn facts_changed(&mut self) -> &mut Self {
        self.records.earlier = OpenRequest::Outdated(self.records.earlier.open().unwrap().clone());
        self
    }

    fn granted(&mut self, total: &str) -> &mut Self {
        self.records.people.owners.insert("ana".parse().unwrap());
        self.records.people.grants.push(from::<Grant>(json!({
            "id": "grant-1", "state": "active", "call": "call-1", "delegation": "dlg-1",
            "agent": "bot", "capability": "shop.refund", "version": Digest::ZERO, "owner": "owners",
            "signers": ["ana"], "uses": 3, "total": money(total), "used": 1,
            "expires_at": now() + Span::minutes(10),
        })));
        self
    }

    fn stopped(&mut self, scope: Value) -> &mut Self {
        let placed = json!({"by": "ops", "at": now(), "reason": "drill"});
        self.stops.push(from(
            json!({"id": "stop-1", "state": "active", "scope": scope, "placed": placed}),
        ));
        self
    }

    fn doubted(&mut self, is_repeated: bool) -> &mut Self {
        self.records.doubt = Some(Doubt { call: CallId::generate(now()), is_repeated });
        self
    }

    fn with_incident(&mut self) -> &mut Self {
        self.records.incident = Some(IncidentId::generate(now()));
        self
    }
}

macro_rules! table {
    ($($name:ident: |$it:ident| $change:expr => $outcome:literal;)*) => {$(
        #[test]
        fn $name() {
            let $it = &mut Refund::new();
            let _ = $change;
            assert_eq!($it.outcome(), $outcome);
        }
    )*};
}

table! {
    within_the_limit: |it| &it => "allow on 0";
    at_the_limit: |it| it.amount = money("100.00 USD") => "allow on 0";
    a_cent_above_it: |it| it.amount = money("100.01 USD") => "hold 0/1 approval-required";
    above_it_with_recent_refunds: |it| it.recent = vec![money("70.00 USD")] => "hold 0/1 approval-required";
    recent_refunds_in_another_currency: |it| it.recent = vec![money("1.00 EUR")] => "hold 0/1 approval-required";
    no_limit: |it| it.delegation.terms.limit = None => "hold 0/1 approval-required";

    an_expired_delegation: |it| it.delegation.terms.expires_at = now() => "deny delegation-expired";
    a_suspended_version: |it| it.capability.state = Lifecycle::Suspended => "deny capability-suspended";
    a_version_that_is_not_covered: |it| it.delegation.terms.covers.clear() => "deny version-not-delegated";
    a_stop_on_writes: |it| it.stopped(json!({"kind": "writes"})) => "deny stopped";
    a_stop_on_another_agent: |it| it.stopped(json!({"kind": "agent", "name": "other"})) => "allow on 0";
    a_stop_after_an_approval: |it| it.above_limit().signed_by(&["ana"]).stopped(json!({"kind": "all"})) => "deny stopped";

    the_last_call_of_the_rate: |it| it.records.sent_in_window = 9 => "allow on 0";
    past_the_rate: |it| it.records.sent_in_window = 10 => "deny rate-exceeded";
    the_last_of_the_budget: |it| it.records.spent = 496_000 => "allow on 0";
    past_the_budget: |it| it.records.spent = 496_001 => "deny budget-exceeded";
    past_the_budget_though_approved: |it| it.above_limit().signed_by(&["ana"]).records.spent = 400_000 => "deny budget-exceeded";
    another_currency_than_the_budgets: |it| it.amount = money("1.00 EUR") => "deny budget-currency";

    a_forbid: |it| it.under("forbid (principal, action, resource);") => "deny policy-forbids";
    one_signature: |it| it.above_limit().signed_by(&["ana"]) => "allow on 1";
    one_of_two_signatures: |it| it.under(TWO_PERSON).above_limit().signed_by(&["ana"]) => "hold 1/2 approval-required";
    two_signatures: |it| it.under(TWO_PERSON).above_limit().signed_by(&["ana", "bo"]) => "allow on 2";
    an_expired_signature: |it| it.above_limit().signed_by(&["ana"]).hold().approvals[0].expires_at = now() => "hold 0/1 approval-required";
    a_signer_who_is_no_longer_an_owner: |it| it.above_limit().signed_by(&["ana"]).records.people.owners.clear() => "hold 0/1 approval-required";
    self_approval: |it| it.above_limit().signed_by(&["uma"]).records.people.barred = it.delegation.requesters() => "hold 0/1 approval-required";
    facts_changed_after_a_signature: |it| it.above_limit().signed_by(&["ana"]).facts_changed() => "hold 0/1 facts-changed";
    too_many_holds: |it| it.above_limit().records.people.open_holds = 10_000 => "deny too-many-holds";

    a_grant_with_room: |it| it.above_limit().granted("2000.00 USD") => "allow on a grant";
    a_grant_without_room: |it| it.above_limit().granted("1999.99 USD") => "hold 0/1 approval-required";
    a_grant_of_one_where_two_must_sign: |it| it.under(TWO_PERSON).above_limit().granted("2000.00 USD") => "hold 0/2 approval-required";

    an_incident: |it| it.with_incident() => "hold 0/1 open-incident";
    an_incident_and_a_grant: |it| it.granted("2000.00 USD").with_incident() => "hold 0/1 open-incident";
    an_incident_after_a_signature: |it| it.above_limit().signed_by(&["ana"]).with_incident() => "hold 0/1 open-incident";
    a_signature_after_an_incident: |it| it.with_incident().signed_by(&["ana"]) => "allow on 1";

    a_failure_in_doubt: |it| it.doubted(false) => "hold 0/1 earlier-in-doubt";
    a_repeat_whose_first_attempt_fills_the_budget: |it| it.doubted(true).records.spent = 500_000 => "hold 0/1 earlier-in-doubt";
    that_repeat_once_signed: |it| it.doubted(true).signed_by(&["ana"]).records.spent = 500_000 => "deny budget-exceeded";
    another_write_when_the_budget_is_full: |it| it.doubted(false).records.spent = 500_000 => "deny budget-exceeded";
}
