//! Delegations: which agent may do what, for whom, and until when.

use std::sync::Arc;

use serde_json::Value;

use super::{About, Card, Offer, Row, Target, delegate};
use crate::api::DelegationDetail;
use crate::cards::{Doc, Line, Tone, delegation};
use crate::console::context::Context;
use crate::console::dialog::Step;
use crate::console::keys::Action;
use crate::console::request::{Subject, Withdraw};
use crate::model::delegation::{Delegation, DelegationState, Terms};
use crate::model::digest::Digest;
use crate::model::json::to_value;
use crate::model::stop::StopScope;
use crate::model::user::Role;

pub const DELEGATIONS: About = About {
    title: "Delegations",
    columns: &["STATE", "AGENT", "FOR", "TENANT", "LIMIT", "ENDS"],
    empty: (
        "No agent holds a delegation.",
        "Press {delegate} to issue one. It covers only what is admitted at that moment. \
         Press {all} for those that have ended.",
    ),
};

impl Row for Delegation {
    fn key(&self) -> String {
        self.id.to_string()
    }

    fn cells(&self, context: &Context) -> Vec<Line> {
        let terms = &self.terms;
        let end = self.revocation.is_none().then(|| context.when(terms.expires_at));
        vec![
            status(self, context),
            terms.agent.as_str().into(),
            terms.user.as_str().into(),
            terms.tenant.as_ref().map(|it| it.as_str()).into(),
            terms.limit.map(|it| it.to_string()).into(),
            Tone::Muted.of(end.unwrap_or_default()),
        ]
    }

    fn number(&self, column: usize) -> Option<i64> {
        match column {
            4 => self.terms.limit.map(|it| it.minor),
            5 => Some(self.terms.expires_at.millis()),
            _ => None,
        }
    }

    fn target(self: Arc<Self>) -> Target {
        Target::Remote(Subject::Delegation(self.id.clone()))
    }
}

fn status(delegation: &Delegation, context: &Context) -> Line {
    match delegation.state_at(context.now) {
        DelegationState::Active => Tone::Good.of("✓ active"),
        DelegationState::Expired if delegation.awaits_renewal => Tone::Warning.of("! to renew"),
        ended => Tone::Muted.of(format!("- {ended}")),
    }
}

impl Card for DelegationDetail {
    fn id(&self) -> String {
        self.delegation.id.to_string()
    }

    fn digest(&self) -> Option<Digest> {
        Some(self.delegation.terms.digest())
    }

    fn status(&self, context: &Context) -> Line {
        status(&self.delegation, context)
    }

    fn write(&self, doc: &mut Doc, context: &Context) {
        delegation::write(self, doc, context);
    }

    fn json(&self) -> Value {
        to_value(self)
    }

    fn parties(&self) -> Vec<StopScope> {
        let Terms { agent, user, tenant, .. } = self.delegation.terms.clone();
        let parties = [StopScope::Agent(agent), StopScope::User(user)];
        parties.into_iter().chain(tenant.map(StopScope::Tenant)).collect()
    }

    fn offers(&self, context: &Context) -> Vec<Offer> {
        let (me, it) = (context.me, &self.delegation);
        let operator = || me.require(&[Role::Operator]);
        let issuer =
            || if me.has(Role::Issuer) && it.issuer == me.id { Ok(()) } else { operator() };
        match it.state_at(context.now) {
            DelegationState::Active => vec![
                (Action::Renew, issuer()),
                (Action::Extend, operator()),
                (Action::Revoke, issuer()),
            ],
            DelegationState::Expired => vec![(Action::Renew, issuer()), (Action::Revoke, issuer())],
            DelegationState::Revoked => Vec::new(),
        }
    }

    fn why_not(&self, _: Action, context: &Context) -> Option<String> {
        let revocation = context.remark(self.delegation.revocation.as_ref()?);
        Some(format!("{} was revoked {}", self.delegation.id, revocation.text()))
    }

    fn begin(self: Arc<Self>, action: Action, context: &Context) -> Option<Step> {
        Some(match action {
            Action::Renew => delegate::ask_renewal(self, context.now),
            Action::Extend => delegate::ask_extension(self),
            _ => Withdraw::Delegation(self.delegation.id.clone()).into(),
        })
    }
}
