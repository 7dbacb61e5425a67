//! Issuing, renewing and extending a delegation: a form, then the exact terms to sign.

use std::sync::Arc;

use serde_json::Value;
use url::Url;

use super::Card;
use crate::api::{Amendment, DelegationDetail, DraftTerms, NewDelegation};
use crate::cards::delegation::{write_cover, write_terms};
use crate::cards::text::joined;
use crate::cards::{Doc, Line, Tone};
use crate::console::context::Context;
use crate::console::dialog::form::{Field, Form};
use crate::console::dialog::{Dialog, Step};
use crate::console::keys::Action;
use crate::console::request::{Act, Preview, Subject};
use crate::model::json::to_value;
use crate::model::text::Text;
use crate::model::time::{Span, Timestamp};

const NEXT: &str = "See the terms to sign?";
const USUAL_LENGTH: Span = Span::minutes(8 * 60);

pub fn ask_terms() -> Step {
    let fields = [
        Field::text("Agent", "", "its name, such as support-bot"),
        Field::text("Expires", USUAL_LENGTH.to_string(), ""),
        Field::text("Capabilities", "", "globs; all that is admitted now, unless given"),
        Field::text("For user", "", "you, unless given"),
        Field::text("Tenant", "", ""),
        Field::text("Workflow", "", ""),
        Field::text("Purpose", "", ""),
        Field::text("Data", "", "classes; those of the capabilities, unless given"),
        Field::text("Limit", "", "such as 100 USD: above it, a person decides"),
        Field::text("Budget", "", "a ceiling that no approval lifts"),
    ];
    let dialog = Dialog::new("Delegate", "delegation", |doc, _| {
        doc.line("Give an agent authority for a time. It needs a name, an expiry and, for most tools, a tenant.");
    });
    dialog.leading_to(NEXT).fields(fields).then(|form, _| {
        let new = NewDelegation {
            subject: None,
            agent: form.required("Agent")?,
            expires: form.required("Expires")?,
            user: form.optional("For user")?,
            tenant: form.optional("Tenant")?,
            workflow: form.optional("Workflow")?,
            purpose: form.optional::<String>("Purpose")?.map(Text::from),
            capabilities: globs(form)?,
            data: form.list("Data")?.into_iter().collect(),
            limit: form.optional("Limit")?,
            budget: form.optional("Budget")?,
        };
        Ok(Step::Preview(vec![Preview::Delegate(Box::new(new))]))
    })
}

/// It suggests no length that would end the delegation sooner.
pub(super) fn ask_renewal(detail: Arc<DelegationDetail>, now: Timestamp) -> Step {
    let is_longer = now + USUAL_LENGTH >= detail.delegation.terms.expires_at;
    let length = if is_longer { USUAL_LENGTH.to_string() } else { String::new() };
    amend(
        "Renew",
        detail,
        vec![Field::text("Expires", length, "counted from now, such as 30d")],
        |form| Ok(Amendment { expires: Some(form.required("Expires")?), ..Amendment::default() }),
    )
}

pub(super) fn ask_extension(detail: Arc<DelegationDetail>) -> Step {
    let fields = vec![
        Field::text("Capabilities", "", "globs, such as support.*"),
        Field::text("Data", "", "more classes, if it needs them"),
    ];
    amend("Extend", detail, fields, |form| {
        let data = form.list("Data")?.into_iter().collect();
        Ok(Amendment { expires: None, capabilities: globs(form)?, data })
    })
}

fn amend(
    verb: &'static str,
    detail: Arc<DelegationDetail>,
    fields: Vec<Field>,
    amendment: fn(&Form) -> Result<Amendment, String>,
) -> Step {
    let id = detail.delegation.id.clone();
    let dialog = Dialog::new(verb, "delegation", move |doc, context| detail.write(doc, context));
    let preview = move |form: &Form| Ok(vec![Preview::Amend(id.clone(), amendment(form)?)]);
    dialog.leading_to(NEXT).fields(fields).then(move |form, _| preview(form).map(Step::Preview))
}

fn globs(form: &Form) -> Result<Vec<Text>, String> {
    Ok(form.list::<String>("Capabilities")?.into_iter().map(Text::from).collect())
}

pub fn sign_new(draft: DraftTerms) -> Dialog {
    sign("Issue", None, draft, Act::Delegate)
}

pub fn sign_amended(before: DelegationDetail, draft: DraftTerms) -> Dialog {
    let is_renewal = draft.terms.expires_at != before.delegation.terms.expires_at;
    sign(if is_renewal { "Renew" } else { "Extend" }, Some(before), draft, Act::Amend)
}

fn sign(
    verb: &'static str,
    before: Option<DelegationDetail>,
    draft: DraftTerms,
    act: fn(Box<DraftTerms>) -> Act,
) -> Dialog {
    let act = act(Box::new(draft.clone()));
    let names = format!("{} · digest {}", draft.id, draft.terms.digest().short());
    let mut dialog = Dialog::new(verb, "delegation", move |doc, context| {
        write_terms(&draft.terms, before.as_ref().map(|it| &it.delegation), doc, context);
        if let Some(before) = &before {
            let gained = draft.capabilities.iter().filter(|id| !before.capabilities.contains(id));
            doc.field("Gains", Tone::Added.of(joined(gained, ", ")));
            let end = before.delegation.terms.expires_at;
            if draft.terms.expires_at < end {
                let was = format!("this shortens it: it was to end {}", context.when(end));
                doc.hanging(Tone::Warning.of("! "), was);
            }
        }
        write_cover(&draft.capabilities, doc);
        if !draft.left_out.is_empty() {
            doc.hanging(
                Tone::Warning.of("! "),
                Line::from("left out, with no tenant boundary: ") + joined(&draft.left_out, ", "),
            );
        }
        draft.warnings.iter().for_each(|warning| doc.hanging(Tone::Warning.of("! "), warning));
        doc.must_be_read();
    });
    dialog.names = names;
    dialog.granting().building(move |_, _| Ok(act.clone()))
}

/// A new delegation with its token, which the registry never gives again.
pub struct Issued {
    pub detail: DelegationDetail,
    /// The server's base URL.
    pub at: Url,
}

impl Issued {
    fn token(&self) -> &str {
        self.detail.token.as_ref().map_or("", |token| token.expose())
    }
}

impl Card for Issued {
    fn id(&self) -> String {
        self.detail.id()
    }

    fn status(&self, _: &Context) -> Line {
        Tone::Good.of("✓ issued")
    }

    fn write(&self, doc: &mut Doc, context: &Context) {
        doc.heading("The agent's token", "shown only now");
        doc.line(Tone::Accent.of(self.token()));
        doc.gap();
        doc.line(context.key(Action::Copy) + " copies it. The agent connects in one of two ways:");
        doc.field("HTTP", format!("{}mcp, with it as the bearer token", self.at));
        doc.field("Stdio", format!("sayso connect --url {}, with it in SAYSO_TOKEN", self.at));
        doc.gap();
        self.detail.write(doc, context);
    }

    fn json(&self) -> Value {
        to_value(&self.detail)
    }

    fn copied(&self) -> (String, String) {
        (self.token().to_owned(), "the token".into())
    }

    fn links(&self) -> Vec<(Action, Subject)> {
        vec![(Action::ToDelegation, Subject::Delegation(self.detail.delegation.id.clone()))]
    }
}
