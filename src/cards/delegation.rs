//! A delegation: which agent may do what, for whom, and until when.

use super::reader::Reader;
use super::text::{gauge, joined};
use super::{Doc, Line, Tone};
use crate::api::DelegationDetail;
use crate::model::delegation::{Delegation, Terms};
use crate::model::ids::CapabilityId;

pub fn write(detail: &DelegationDetail, doc: &mut Doc, reader: &Reader) {
    let it = &detail.delegation;
    write_terms(&it.terms, Some(it), doc, reader);
    doc.field("Issued", format!("by {} {}", reader.name(&it.issuer), reader.when(it.issued_at)));
    doc.field("Amended by", joined(it.amended_by.iter().map(|by| reader.name(by)), ", "));
    doc.field("Revoked", it.revocation.as_ref().map(|it| reader.remark(it).toned(Tone::Danger)));
    doc.field(
        "Restored",
        it.awaits_renewal.then(|| Tone::Warning.of("it spends nothing until it is renewed")),
    );
    match it.revocation {
        Some(_) => doc.field("Covered", joined(&detail.capabilities, ", ")),
        None => write_cover(&detail.capabilities, doc),
    }
}

/// The agent, and whom it acts for.
pub fn parties(terms: &Terms) -> Line {
    let who = [
        Some(Tone::Strong.of(&terms.agent) + Tone::Muted.of(" for ") + terms.user.as_str()),
        terms.tenant.as_ref().map(|it| Tone::Muted.of("tenant ") + it.as_str()),
        terms.workflow.as_ref().map(|it| Tone::Muted.of("workflow ") + it.as_str()),
    ];
    Line::join(who.into_iter().flatten(), " · ")
}

/// `issued` is the delegation that has these terms, or is to get them.
pub fn write_terms(terms: &Terms, issued: Option<&Delegation>, doc: &mut Doc, reader: &Reader) {
    doc.line(parties(terms));
    doc.gap();
    doc.field("Subject", terms.subject.as_ref());
    doc.field("Purpose", terms.purpose.as_ref());
    let is_revoked = issued.is_some_and(|it| it.revocation.is_some());
    doc.field(if is_revoked { "Was to end" } else { "Ends" }, reader.moment(terms.expires_at));
    doc.field("Limit", terms.limit.map(|it| it.to_string()));
    if let Some(budget) = terms.budget {
        let spent = issued.and_then(|it| it.spent).unwrap_or(budget.with_minor(0));
        doc.field("Budget", gauge(spent.minor, budget.minor) + format!(" {spent} of {budget}"));
    }
    doc.field("Data", joined(&terms.data, ", "));
}

pub fn write_cover(capabilities: &[CapabilityId], doc: &mut Doc) {
    doc.heading("Covers", "a new tool or version is not covered until a person extends it");
    match capabilities {
        [] => doc.line(Tone::Warning.of("! nothing that is in service")),
        all => doc.line(joined(all, ", ")),
    }
}
