//! Providers: the MCP servers behind the broker, and whether they can be reached.

use std::sync::Arc;

use serde_json::Value;

use super::{About, Card, Offer, Row, Target};
use crate::api::{ProviderState, ProviderSummary};
use crate::cards::text::counted;
use crate::cards::{Doc, Line, Tone, version};
use crate::console::context::Context;
use crate::console::dialog::Step;
use crate::console::keys::Action;
use crate::console::request::Act;
use crate::model::json::to_value;
use crate::model::stop::StopScope;
use crate::model::user::Role;

pub const PROVIDERS: About = About {
    title: "Providers",
    columns: &["STATE", "PROVIDER", "TOOLS", "DETAIL", "CHECKED"],
    empty: (
        "No provider is set up.",
        "Name your MCP servers in the server's sayso.toml, or take them from a client's settings \
         with `sayso providers import FILE`.",
    ),
};

impl Row for ProviderSummary {
    fn key(&self) -> String {
        self.id.to_string()
    }

    fn cells(&self, context: &Context) -> Vec<Line> {
        vec![
            self.status(context),
            self.id.as_str().into(),
            self.tools.to_string().into(),
            (&self.detail).into(),
            self.checked_at.map(|at| Tone::Muted.of(context.when(at))).into(),
        ]
    }

    fn number(&self, column: usize) -> Option<i64> {
        match column {
            2 => self.tools.try_into().ok(),
            4 => self.checked_at.map(|at| at.millis()),
            _ => None,
        }
    }

    fn target(self: Arc<Self>) -> Target {
        Target::Local(self)
    }
}

impl Card for ProviderSummary {
    fn id(&self) -> String {
        self.id.to_string()
    }

    fn status(&self, _: &Context) -> Line {
        match self.state {
            ProviderState::Up => Tone::Good.of("✓ up"),
            ProviderState::Starting => Tone::Warning.of("… starting"),
            ProviderState::Down => Tone::Danger.of("✗ down"),
        }
    }

    fn write(&self, doc: &mut Doc, context: &Context) {
        doc.line(Tone::Strong.of(&self.id) + format!(" lists {}", counted(self.tools, "tool")));
        doc.gap();
        doc.field(if self.state == ProviderState::Up { "Protocol" } else { "Why" }, &self.detail);
        doc.field("Checked", self.checked_at.map(|at| context.when(at)));
        let proof = match self.proven {
            true => "TLS or a pinned file vouches for it",
            false => "neither TLS nor a pinned file vouches for it",
        };
        doc.heading("Identity", proof);
        version::identity(&self.identity, doc);
    }

    fn json(&self) -> Value {
        to_value(self)
    }

    fn parties(&self) -> Vec<StopScope> {
        vec![StopScope::Provider(self.id.clone())]
    }

    fn offers(&self, context: &Context) -> Vec<Offer> {
        let recheck = context.me.require(&[Role::Reviewer, Role::Operator, Role::Admin]);
        let adopt =
            (self.tools > 0).then(|| (Action::Adopt, context.me.require(&[Role::Reviewer])));
        adopt.into_iter().chain([(Action::Recheck, recheck)]).collect()
    }

    fn begin(self: Arc<Self>, action: Action, _: &Context) -> Option<Step> {
        Some(match action {
            Action::Adopt => super::adoption::begin(&self.id),
            _ => Act::Recheck.into(),
        })
    }
}
