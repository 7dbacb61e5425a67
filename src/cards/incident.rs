//! An incident, with the call that it is about.

use super::reader::Reader;
use super::text::joined;
use super::{Doc, Line, Tone, call, effect};
use crate::api::CallDetail;
use crate::model::incident::{Incident, IncidentState};

/// `call` is the one that the incident is about, if it is about one.
pub fn write(incident: &Incident, call: Option<&CallDetail>, doc: &mut Doc, reader: &Reader) {
    doc.line(Tone::Strong.of(incident.summary.raw()));
    if incident.state == IncidentState::Open && incident.kind.guards_resource() {
        doc.line("Until it is resolved, each write to this resource needs its own approval.");
    }
    doc.field("Resolved", incident.resolution.as_ref().map(|it| reader.remark(it)));
    if let Some(detail) = call {
        effect::reported_and_observed(detail, doc, reader);
        doc.heading("The call", detail.call.id.as_str());
        call::headline(&detail.call, doc);
    }
    doc.gap();
    doc.field("Capability", incident.capability.as_ref().map(|id| id.as_str()));
    if call.is_none() {
        doc.field("Resources", joined(&incident.resources, ", "));
    }
    doc.field("Outcome", call.map(|detail| call::status(&detail.call, reader.now, false)));
    doc.field("Detail", call.and_then(|detail| detail.call.detail.as_ref()));
    doc.field("Approved", joined(incident.approvers.iter().map(|it| reader.name(it)), ", "));
    doc.field("Revoked", incident.revocation.as_ref().map(|it| reader.remark(it)));
    doc.field("Repeat", incident.repeat.as_ref().map(|id| id.as_str()));
    let times = (incident.occurrences > 1).then(|| format!(", met {} times", incident.occurrences));
    doc.field("Opened", Line::from(reader.moment(incident.opened_at)) + times);
    doc.field("Owner", incident.owner.as_str());
}
