//! Stops: the switch that denies an agent, a user, a tenant, a provider, all writes or everything.

use std::sync::Arc;

use serde_json::Value;

use super::{About, Card, Offer, Row, Target};
use crate::cards::{Doc, Line, Tone};
use crate::console::context::Context;
use crate::console::dialog::form::Field;
use crate::console::dialog::{Dialog, Step};
use crate::console::keys::Action;
use crate::console::request::{Act, Subject, Withdraw};
use crate::model::json::to_value;
use crate::model::stop::{Stop, StopScope, StopState};
use crate::model::user::Role;

pub const STOPS: About = About {
    title: "Stops",
    columns: &["STATE", "STOPS", "REASON", "BY", "WHEN"],
    empty: (
        "No stop is in force.",
        "Press {stop} on any screen to stop an agent, a user, a tenant, a provider, all writes or \
         everything. You see what it touches before it acts.",
    ),
};

const KINDS: [&str; 6] = ["agent", "user", "tenant", "provider", "writes", "all"];

impl Row for Stop {
    fn key(&self) -> String {
        self.id.to_string()
    }

    fn cells(&self, context: &Context) -> Vec<Line> {
        vec![
            self.status(context),
            self.scope.to_string().into(),
            (&self.placed.reason).into(),
            self.placed.by.as_ref().map(|by| by.as_str()).into(),
            Tone::Muted.of(context.when(self.placed.at)),
        ]
    }

    fn number(&self, column: usize) -> Option<i64> {
        (column == 4).then(|| self.placed.at.millis())
    }

    fn target(self: Arc<Self>) -> Target {
        Target::Remote(Subject::Stop(self.id.clone()))
    }
}

impl Card for Stop {
    fn id(&self) -> String {
        self.id.to_string()
    }

    fn status(&self, _: &Context) -> Line {
        match self.state {
            StopState::Active => Tone::Danger.of("! in force"),
            StopState::Lifted => Tone::Muted.of("- lifted"),
        }
    }

    fn write(&self, doc: &mut Doc, context: &Context) {
        doc.line(Tone::Strong.of(format!("A stop on {}", self.scope)));
        doc.gap();
        doc.field("Placed", context.remark(&self.placed));
        doc.field("Lifted", self.lifted.as_ref().map(|it| context.remark(it)));
    }

    fn json(&self) -> Value {
        to_value(self)
    }

    fn offers(&self, context: &Context) -> Vec<Offer> {
        let lift = (Action::Lift, context.me.require(&[Role::Operator]));
        (self.state == StopState::Active).then_some(lift).into_iter().collect()
    }

    fn why_not(&self, _: Action, context: &Context) -> Option<String> {
        Some(format!("{} was lifted {}", self.id, context.remark(self.lifted.as_ref()?).text()))
    }

    fn begin(self: Arc<Self>, _: Action, _: &Context) -> Option<Step> {
        let id = self.id.clone();
        let dialog = Dialog::new("Lift", "stop", move |doc, context| {
            self.write(doc, context);
            doc.gap();
            doc.line("Calls run again, and standing grants apply again. Voided holds stay void.");
            doc.must_be_read();
        });
        let dialog = dialog.granting().fields([Field::reason("why it is safe now")]);
        Some(dialog.then(move |form, _| Ok(Act::Lift(id.clone(), form.reason()?))))
    }
}

/// Asks what to stop, starting from the parties of the item on screen.
pub fn ask_scope(parties: &[StopScope]) -> Step {
    let name = |kind: &str| {
        let mut names = parties.iter().map(ToString::to_string);
        let prefix = format!("{kind} ");
        names.find_map(|it| it.strip_prefix(&prefix).map(str::to_owned)).unwrap_or_default()
    };
    let first = KINDS.into_iter().find(|kind| !name(kind).is_empty()).unwrap_or(KINDS[0]);
    let fields = [
        Field::choice("Stop", &KINDS).starting_at(first),
        Field::text("Agent", name("agent"), "").only_if("Stop", &["agent"]),
        Field::text("User", name("user"), "whom agents act for").only_if("Stop", &["user"]),
        Field::text("Tenant", name("tenant"), "").only_if("Stop", &["tenant"]),
        Field::text("Provider", name("provider"), "").only_if("Stop", &["provider"]),
    ];
    let dialog = Dialog::new("Stop", "scope", |doc, _| {
        doc.line("A stop denies calls at once, and voids those that wait, until it is lifted.");
    });
    dialog.leading_to("See what it touches?").fields(fields).then(|form, _| {
        Ok(Withdraw::Stop(match form.value("Stop") {
            "agent" => StopScope::Agent(form.required("Agent")?),
            "user" => StopScope::User(form.required("User")?),
            "tenant" => StopScope::Tenant(form.required("Tenant")?),
            "provider" => StopScope::Provider(form.required("Provider")?),
            "writes" => StopScope::Writes,
            _ => StopScope::All,
        }))
    })
}
