//! Providers: the MCP servers behind the broker, and whether they can be reached.

use std::sync::Arc;

use serde_json::Value;

use super::{About, Card, Offer, Row, Target};
use crate::api::{ProviderState, ProviderSummary};
use crate::cards::text::counted;
use crate::cards::{Doc, Line, Tone, version};
use crate::client::PendingLogin;
use crate::console::context::Context;
use crate::console::dialog::form::{Field, Form};
use crate::console::dialog::{Dialog, Step};
use crate::console::keys::Action;
use crate::console::request::{Act, Preview};
use crate::model::ids::ProviderName;
use crate::model::json::to_value;
use crate::model::secret::Secret;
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
            ProviderState::NeedsLogin => Tone::Danger.of("✗ needs login"),
            ProviderState::Down => Tone::Danger.of("✗ down"),
        }
    }

    fn write(&self, doc: &mut Doc, context: &Context) {
        doc.line(Tone::Strong.of(&self.id) + format!(" lists {}", counted(self.tools, "tool")));
        doc.gap();
        doc.field(
            "Also",
            (self.others > 0)
                .then(|| format!("{} resources, prompts and instructions", self.others)),
        );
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
        let adopt = (self.tools + self.others > 0)
            .then(|| (Action::Adopt, context.me.require(&[Role::Reviewer])));
        let may_log_in = self.state == ProviderState::NeedsLogin
            || self.identity.0.contains_key(&"account".into());
        let log_in = may_log_in.then(|| (Action::LogIn, context.me.require(&[Role::Operator])));
        log_in.into_iter().chain(adopt).chain([(Action::Recheck, recheck)]).collect()
    }

    fn begin(self: Arc<Self>, action: Action, _: &Context) -> Option<Step> {
        Some(match action {
            Action::Adopt => super::adoption::begin(&self.id),
            Action::LogIn => Step::Preview(vec![Preview::LogIn(self.id.clone())]),
            _ => Act::Recheck.into(),
        })
    }
}

pub fn log_in(name: ProviderName, pending: PendingLogin) -> Dialog {
    let (shortcut, host) =
        (pending.shortcut.clone(), pending.prompt.url.host_str().map(str::to_owned));
    let arrived = pending.answer.clone();
    let mut dialog = Dialog::new("Log in", "provider", move |doc, _| {
        doc.unbroken_field("Open", Tone::Strong.of(shortcut.as_str()));
        doc.field("Leads to", host.clone());
        doc.field(
            "Browser",
            match arrived.borrow().is_some() {
                true => Tone::Good.of("✓ it has come back"),
                false => Tone::Muted.of("confirm once it sends you back here"),
            },
        );
        doc.gap();
        doc.line(
            Tone::Muted.of("If your browser is on another machine, use `sayso providers login`."),
        );
    });
    (dialog.asks, dialog.names) = (Some(format!("Log in to {name}?")), name.to_string());
    dialog.form = Form::new(vec![Field::text(
        "Address",
        "",
        "where the browser ended, if it did not come back",
    )]);
    dialog.granting().building(move |form, _| {
        let pasted = Some(form.value("Address"))
            .filter(|it| !it.is_empty())
            .map(|it| Secret::new(it.into()));
        let answer = pasted.or_else(|| pending.answer.borrow().clone());
        let answer = answer.ok_or_else(|| "The browser has not come back yet.".to_owned())?;
        Ok(Act::LogIn(name.clone(), pending.ended_at(answer)))
    })
}
