//! Admissions: the versions that wait for a reviewer.

use std::sync::Arc;

use super::{About, waiver};
use crate::api::CapabilityDetail;
use crate::cards::version;
use crate::console::dialog::form::{Field, Form};
use crate::console::dialog::{Dialog, Step};
use crate::console::request::Act;
use crate::model::review::Finding;

pub const ADMISSIONS: About = About {
    title: "Candidates",
    columns: &["STATE", "CANDIDATE", "KIND", "WHOSE", "WHEN"],
    empty: (
        "Nothing is waiting for a reviewer.",
        "Press {next-list} for the tools that providers list, and write a contract for one. \
         `sayso capabilities adopt PROVIDER` drafts them for a whole provider.",
    ),
};

const KEEP: &str = "lose access";
const CARRY: &str = "carry over to this version";

/// Whether the delegations of the version before are to cover the next. By default they do not.
pub(super) fn carry_over_field() -> Field {
    Field::choice("Delegations", &[KEEP, CARRY]).shared()
}

pub(super) fn carries_over(form: &Form) -> bool {
    form.value("Delegations") == CARRY
}

pub(super) fn admit(detail: Arc<CapabilityDetail>) -> Step {
    let (id, digest) = (detail.capability.id.clone(), detail.capability.digest);
    let replaces = detail.replaces.is_some();
    let is_flagged =
        detail.findings.iter().any(Finding::is_high) && detail.capability.waived().is_none();
    let verb = if detail.capability.state.is_candidate() { "Admit" } else { "Renew" };
    Dialog::new(verb, "version", move |doc, context| version::write(&detail, doc, context))
        .granting()
        .fields(replaces.then(carry_over_field).into_iter().chain(is_flagged.then(waiver::field)))
        .then(move |form, _| {
            let waive = waiver::read(form, is_flagged, id.as_str())?;
            Ok(Act::Admit {
                id: id.clone(),
                digest,
                carry_over: replaces && carries_over(form),
                waive,
            })
        })
}

pub(super) fn reject(detail: Arc<CapabilityDetail>) -> Step {
    let (id, digest) = (detail.capability.id.clone(), detail.capability.digest);
    Dialog::new("Reject", "version", move |doc, context| version::write(&detail, doc, context))
        .fields([Field::reason("for the record")])
        .then(move |form, _| Ok(Act::TurnDown(id.clone(), digest, form.reason()?)))
}

pub fn after_qualifying(detail: &CapabilityDetail) -> Option<String> {
    let passed = detail.capability.receipt.as_ref()?.passed;
    Some(if passed { "It is qualified." } else { "It did not pass: see its receipt." }.into())
}
