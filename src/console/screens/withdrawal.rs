//! Taking authority away: what it will touch, and afterwards what it did.

use serde_json::Value;

use super::Card;
use crate::api::Impact;
use crate::cards::delegation::parties;
use crate::cards::text::{counted, joined};
use crate::cards::{Doc, Line, Tone};
use crate::console::context::Context;
use crate::console::dialog::form::Field;
use crate::console::dialog::{Dialog, Step};
use crate::console::keys::Action;
use crate::console::request::{Act, Preview, Subject, Withdraw};
use crate::model::delegation::Terms;
use crate::model::json::to_value;

const NAMED: usize = 12;

impl From<Withdraw> for Step {
    fn from(what: Withdraw) -> Self {
        Self::Preview(vec![Preview::Withdraw(what)])
    }
}

/// `holder` is the terms of a delegation that is being revoked, since its id says little.
pub fn confirm(impact: Impact, what: Withdraw, holder: Option<Terms>) -> Dialog {
    let (verb, noun, meaning) = match what {
        Withdraw::Suspend(..) => {
            ("Suspend", "capability", "Its calls are denied until a reviewer resumes it.")
        }
        Withdraw::Retire(..) => {
            ("Revoke", "capability", "Every version of it is retired. This cannot be undone.")
        }
        Withdraw::Delegation(_) => {
            ("Revoke", "delegation", "Its token stops working. This cannot be undone.")
        }
        Withdraw::Grant(_) => ("Revoke", "grant", "Later calls need an approval again."),
        Withdraw::Stop(_) => {
            ("Stop", "scope", "Its calls are denied, under later delegations too, until lifted.")
        }
    };
    let name = what.name();
    let (title, subject) = (Tone::Strong.of(format!("{verb} {name}")), what.clone());
    let mut dialog = Dialog::new(verb, noun, move |doc, _| {
        doc.line(title.clone());
        holder.iter().for_each(|terms| doc.line(parties(terms)));
        doc.line(meaning);
        doc.gap();
        write(&subject, &impact, "will be", doc);
    });
    dialog.asks = matches!(what, Withdraw::Stop(_)).then(|| format!("Stop {name}?"));
    dialog.names = name;
    dialog
        .fields([Field::reason("for the record")])
        .building(move |form, _| Ok(Act::Withdraw(what.clone(), form.reason()?)))
}

fn write(what: &Withdraw, impact: &Impact, tense: &str, doc: &mut Doc) {
    let voided = format!("{tense} voided");
    if !matches!(what, Withdraw::Delegation(_)) {
        touched(doc, "Covered by", &impact.delegations, "delegation", "");
    }
    touched(doc, "Holds", &impact.holds, "waiting call", &voided);
    let paused = format!("{tense} paused");
    let fate = if matches!(what, Withdraw::Stop(_)) { &paused } else { &voided };
    touched(doc, "Grants", &impact.grants, "grant", fate);
    touched(doc, "Running", &impact.running, "call", "already sent, which may still finish");
    let last = impact.last_allowed.as_ref().map(|id| Line::from(id.as_str()));
    doc.field("Last sent", last.unwrap_or_else(|| Tone::Muted.of("none")));
}

/// A count of things and what becomes of them, with the first few by name.
fn touched(doc: &mut Doc, label: &str, ids: &[impl ToString], noun: &str, fate: &str) {
    if ids.is_empty() {
        return doc.field(label, Tone::Muted.of("none"));
    }
    doc.field(label, Tone::Warning.of(counted(ids.len(), noun)) + format!(" {fate}"));
    let more = ids.len().checked_sub(NAMED).filter(|more| *more > 0);
    let named = Line::from(joined(ids.iter().take(NAMED).map(ToString::to_string), ", "));
    doc.field("", (named + more.map(|more| format!(" and {more} more"))).toned(Tone::Muted));
}

/// What a suspension, a revocation or a stop touched.
pub struct Aftermath {
    pub what: Withdraw,
    pub impact: Impact,
}

impl Card for Aftermath {
    fn id(&self) -> String {
        self.what.name()
    }

    fn status(&self, _: &Context) -> Line {
        Tone::Danger.of(format!("! {}", self.what.done()))
    }

    fn write(&self, doc: &mut Doc, _: &Context) {
        doc.line(Tone::Strong.of("From now on, no call is authorized under it."));
        doc.gap();
        write(&self.what, &self.impact, "now", doc);
    }

    fn json(&self) -> Value {
        to_value(&self.impact)
    }

    fn links(&self) -> Vec<(Action, Subject)> {
        let last = self.impact.last_allowed.iter().cloned();
        last.map(|id| (Action::ToCall, Subject::Call(id))).collect()
    }
}
