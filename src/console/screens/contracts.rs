//! The tools that providers list, and the way from one of them to a proposed contract.

use std::sync::Arc;

use serde_json::Value;
use toml_edit::{Array, DocumentMut, value};

use super::{About, Card, Offer, Row, Target};
use crate::api::DiscoveredTool;
use crate::cards::text::joined;
use crate::cards::{Doc, Line, Tone, definition, findings};
use crate::console::context::Context;
use crate::console::dialog::form::{Field, Form};
use crate::console::dialog::{Dialog, Step};
use crate::console::keys::Action;
use crate::console::request::{Act, Subject};
use crate::model::contract::{Contract, EffectClass};
use crate::model::digest::Digest;
use crate::model::ids::{CapabilityId, DataClass, GroupName};
use crate::model::json::to_value;
use crate::model::problem::ProblemCode;
use crate::model::source::Source;
use crate::model::stop::StopScope;
use crate::model::time::Span;
use crate::model::user::Role;
use crate::review::scan_definition;

pub const TOOLS: About = About {
    title: "Tools",
    columns: &["STATE", "TOOL", "PROVIDER", "DESCRIPTION"],
    empty: (
        "No provider lists a tool.",
        "Name your MCP servers in the server's sayso.toml, or take them from a client's settings \
         with `sayso providers import FILE`.",
    ),
};

/// More of a description than any column has room for.
const GLIMPSE: usize = 200;

impl Row for DiscoveredTool {
    fn key(&self) -> String {
        self.id()
    }

    fn cells(&self, context: &Context) -> Vec<Line> {
        let about = self.definition["description"].as_str().unwrap_or_default();
        let about: String = about.chars().take(GLIMPSE).collect();
        let provider = self.provider.as_str().into();
        vec![self.status(context), (&self.name).into(), provider, Tone::Muted.of(about)]
    }

    fn target(self: Arc<Self>) -> Target {
        Target::Local(self)
    }
}

impl Card for DiscoveredTool {
    fn id(&self) -> String {
        format!("{}/{}", self.provider, self.name)
    }

    fn digest(&self) -> Option<Digest> {
        Some(self.digest)
    }

    fn status(&self, _: &Context) -> Line {
        match (&self.invalid, self.capabilities.is_empty()) {
            (Some(_), _) => Tone::Danger.of("✗ invalid"),
            (None, true) => "○ no contract".into(),
            (None, false) => Tone::Good.of("✓ contract"),
        }
    }

    fn write(&self, doc: &mut Doc, _: &Context) {
        let on = Tone::Muted.of(" on ") + self.provider.as_str();
        doc.line(Tone::Strong.of(self.name.raw()) + on);
        if self.capabilities.is_empty() {
            doc.line("No agent sees it until a contract for it is admitted and delegated.");
        }
        doc.field("Contract", joined(&self.capabilities, ", "));
        doc.field("Invalid", self.invalid.as_ref().map(|why| Tone::Danger.of(why.raw())));
        findings::write(&scan_definition(&self.definition), doc);
        definition::write(&self.definition, doc);
    }

    fn json(&self) -> Value {
        to_value(self)
    }

    fn links(&self) -> Vec<(Action, Subject)> {
        let first = self.capabilities.iter().take(1).cloned();
        first.map(|id| (Action::ToCapability, Subject::Capability(id, None))).collect()
    }

    fn parties(&self) -> Vec<StopScope> {
        vec![StopScope::Provider(self.provider.clone())]
    }

    fn offers(&self, context: &Context) -> Vec<Offer> {
        let may = match &self.invalid {
            Some(why) => Err(ProblemCode::Invalid.because(why.clone())),
            None => context.me.require(&[Role::Reviewer]),
        };
        vec![(Action::Propose, may.clone()), (Action::Edit, may)]
    }

    fn begin(self: Arc<Self>, action: Action, _: &Context) -> Option<Step> {
        let draft = Source::new(&format!("{}.toml", self.id()), self.draft.raw());
        match action {
            Action::Edit => Some(Step::Edit(draft)),
            _ => ask(self, draft),
        }
    }
}

/// The keys that every contract should think about. The rest are for the editor.
fn ask(tool: Arc<DiscoveredTool>, draft: Source) -> Option<Step> {
    let hinted = Contract::parse(&draft).ok()?;
    let effects: Vec<_> = EffectClass::ALL.iter().map(|it| it.as_str()).collect();
    let fields = [
        Field::text("Id", &hinted.id, ""),
        Field::choice("Effect", &effects).starting_at(hinted.effect.as_str()),
        Field::text("Owner", &hinted.owner, "the group that approves its calls"),
        Field::text("Data", "", "classes, such as customer"),
        Field::text("Review every", hinted.review_every, ""),
    ];
    let dialog = Dialog::new("Draft", "contract", move |doc, context| {
        doc.line(Tone::Muted.of("The effect below is the provider's hint. The contract decides."));
        doc.gap();
        tool.write(doc, context);
    });
    let dialog = dialog.leading_to("See the contract?").fields(fields);
    Some(dialog.then(move |form, _| Ok(propose(filled_in(&draft, form)?))))
}

fn filled_in(draft: &Source, form: &Form) -> Result<Source, String> {
    let mut file = draft.text.parse::<DocumentMut>().map_err(|error| error.to_string())?;
    file["id"] = value(form.required::<CapabilityId>("Id")?.as_str());
    file["effect"] = value(form.value("Effect"));
    file["owner"] = value(form.required::<GroupName>("Owner")?.as_str());
    file["review_every"] = value(form.required::<Span>("Review every")?.to_string());
    let data: Array = form.list::<DataClass>("Data")?.iter().map(DataClass::as_str).collect();
    if !data.is_empty() {
        file["data"] = value(data);
    }
    Ok(Source { text: file.to_string(), ..draft.clone() })
}

/// Shows a draft with its first mistake, if it has one.
pub fn propose(draft: Source) -> Step {
    let parsed = Contract::parse(&draft);
    let (text, wrong) = (draft.text.clone(), parsed.as_ref().err().and_then(|error| error.line));
    let mut dialog = Dialog::new("Propose", "contract", move |doc, _| {
        for (number, line) in (1..).zip(text.lines()) {
            let lead = match wrong == Some(number) {
                true => Tone::Danger.of(format!("✗{number:>3} │ ")),
                false => Tone::Muted.of(format!("{number:>4} │ ")),
            };
            doc.hanging(lead, line);
        }
    });
    let id = parsed.map(|contract| contract.id).map_err(|error| error.to_string());
    dialog.names = draft.file.to_string();
    dialog.complaint = id.clone().err();
    dialog.scroll = wrong.unwrap_or(0).saturating_sub(4);
    dialog.draft = Some(draft.clone());
    dialog.then(move |_, _| Ok(Act::Propose(id.clone()?, draft.clone())))
}
