//! Standing grants: approvals that cover later calls too.

use std::sync::Arc;

use serde_json::Value;

use super::{About, Card, Offer, Row, Target};
use crate::cards::text::{gauge, joined};
use crate::cards::{Doc, Line, Tone};
use crate::console::context::Context;
use crate::console::dialog::Step;
use crate::console::keys::Action;
use crate::console::request::{Subject, Withdraw};
use crate::model::approval::{Grant, GrantState};
use crate::model::json::to_value;
use crate::model::stop::StopScope;
use crate::model::user::Role;

pub const GRANTS: About = About {
    title: "Grants",
    columns: &["STATE", "CAPABILITY", "AGENT", "USED", "ENDS"],
    empty: (
        "No standing grant is in force.",
        "To let an agent make several calls on one approval, choose a scope other than \
         this call when you approve ({approvals}). Press {all} for those that have ended.",
    ),
};

impl Row for Grant {
    fn key(&self) -> String {
        self.id.to_string()
    }

    fn cells(&self, context: &Context) -> Vec<Line> {
        vec![
            self.status(context),
            self.capability.as_str().into(),
            self.agent.as_str().into(),
            format!("{}/{}", self.used, self.bounds.uses).into(),
            Tone::Muted.of(context.when(self.expires_at)),
        ]
    }

    fn number(&self, column: usize) -> Option<i64> {
        match column {
            3 => Some(self.used.into()),
            4 => Some(self.expires_at.millis()),
            _ => None,
        }
    }

    fn target(self: Arc<Self>) -> Target {
        Target::Remote(Subject::Grant(self.id.clone()))
    }
}

impl Card for Grant {
    fn id(&self) -> String {
        self.id.to_string()
    }

    fn status(&self, context: &Context) -> Line {
        match self.state_at(context.now) {
            GrantState::Active => Tone::Good.of("✓ active"),
            ended => Tone::Muted.of(format!("- {ended}")),
        }
    }

    fn write(&self, doc: &mut Doc, context: &Context) {
        let between = Tone::Muted.of(" may call ");
        doc.line(Tone::Strong.of(&self.agent) + between + Tone::Strong.of(&self.capability));
        doc.gap();
        doc.field("Revoked", self.revocation.as_ref().map(|it| context.remark(it)));
        let (used, uses) = (self.used, self.bounds.uses);
        doc.field("Uses", gauge(used.into(), uses.into()) + format!(" {used} of {uses}"));
        if let Some(total) = self.bounds.total {
            let spent = self.spent.unwrap_or(total.with_minor(0));
            doc.field("Total", gauge(spent.minor, total.minor) + format!(" {spent} of {total}"));
        }
        let anywhere = self.bounds.conditions.is_empty().then_some("any resource");
        doc.field("On", self.bounds.resource.as_ref().map_or(anywhere.into(), Line::from));
        self.bounds.conditions.iter().for_each(|condition| doc.field("Where", condition));
        doc.field("Also", joined(self.bounds.also.keys(), ", "));
        doc.field("Ends", context.when(self.expires_at));
        doc.field("Signed by", joined(self.signers.iter().map(|it| context.name(it)), ", "));
        doc.field("Signed on", self.call.as_str());
        doc.field("Delegation", self.delegation.as_str());
    }

    fn json(&self) -> Value {
        to_value(self)
    }

    fn links(&self) -> Vec<(Action, Subject)> {
        vec![
            (Action::ToCall, Subject::Call(self.call.clone())),
            (
                Action::ToCapability,
                Subject::Capability(self.capability.clone(), Some(self.version)),
            ),
            (Action::ToDelegation, Subject::Delegation(self.delegation.clone())),
        ]
    }

    fn parties(&self) -> Vec<StopScope> {
        vec![StopScope::Agent(self.agent.clone())]
    }

    fn offers(&self, context: &Context) -> Vec<Offer> {
        let me = context.me;
        let may = me.require(&[Role::Operator]).or_else(|_| me.require_owner(&self.owner));
        let is_active = self.state_at(context.now) == GrantState::Active;
        is_active.then_some((Action::Revoke, may)).into_iter().collect()
    }

    fn why_not(&self, _: Action, context: &Context) -> Option<String> {
        let revocation = context.remark(self.revocation.as_ref()?);
        Some(format!("{} was revoked {}", self.id, revocation.text()))
    }

    fn begin(self: Arc<Self>, _: Action, _: &Context) -> Option<Step> {
        Some(Withdraw::Grant(self.id.clone()).into())
    }
}
