//! A capability version: its contract, its receipt and the tool that it pins.

use super::reader::Reader;
use super::text::{counted, joined, sparkline};
use super::{Doc, Line, Tone, call, definition, drift, findings, meaning};
use crate::api::{CapabilityDetail, CapabilitySummary};
use crate::model::capability::{Capability, Identity, Lifecycle, Receipt};
use crate::model::contract::Slot;

pub fn status(state: Lifecycle) -> Line {
    match state {
        Lifecycle::Proposed => Tone::Plain.of("○ proposed"),
        Lifecycle::Inspected => Tone::Danger.of("✗ failed checks"),
        Lifecycle::Qualified => Tone::Warning.of("● qualified"),
        Lifecycle::Admitted | Lifecycle::Monitored => Tone::Good.of(format!("✓ {state}")),
        Lifecycle::Suspended => Tone::Danger.of("! suspended"),
        Lifecycle::Retired => Tone::Muted.of("- retired"),
    }
}

/// All that a reviewer signs for.
pub fn write(detail: &CapabilityDetail, doc: &mut Doc, reader: &Reader) {
    summary(detail, doc, reader);
    texts(&detail.capability, doc, reader);
}

/// A version with the tool's description, and without its schema and its TOML.
pub fn brief(detail: &CapabilityDetail, doc: &mut Doc, reader: &Reader) {
    summary(detail, doc, reader);
    if let Some(description) = detail.capability.pin.definition["description"].as_str() {
        doc.heading("What the model is told", "written by the provider");
        doc.quote(description, Tone::Claim);
    }
}

/// Where a version stands, what its contract means, and what qualifying it found.
pub fn summary(detail: &CapabilityDetail, doc: &mut Doc, reader: &Reader) {
    let (version, contract) = (&detail.capability, &detail.capability.contract);
    let title =
        Tone::Strong.of(&version.id) + Tone::Muted.of(format!(" version {}", version.number));
    doc.line(Line::join([title, call::class(contract.effect)], " · "));
    progress(detail, doc);
    doc.gap();
    doc.field("Halted", version.halt.as_ref().map(|it| reader.remark(it).toned(Tone::Danger)));
    let replaces = detail.replaces.as_ref();
    doc.field(
        "Replaces",
        replaces.map(|it| format!("version {}, which admitting retires", it.number)),
    );
    for change in &detail.changes {
        doc.hanging(
            Line::blank(2) + drift::class(change.class).fitted(14),
            Tone::Strong.of(change.summary.raw()),
        );
    }
    doc.gap();
    let alias =
        (version.name != contract.tool).then(|| format!(", which agents see as {}", version.name));
    doc.field("Tool", Line::from(&contract.tool) + format!(" on {}", contract.provider) + alias);
    meaning::of(contract).into_iter().for_each(|(label, text)| doc.field(label, text));
    doc.field("Owner", Some(contract.owner.as_str()).filter(|_| contract.is_read()));
    doc.gap();
    usage(detail, doc, reader);
    for (at, gap) in detail.evidence_gaps.iter().enumerate() {
        doc.field(if at == 0 { "Gaps" } else { "" }, Tone::Warning.of("! ") + gap.explain());
    }
    let notes = [
        ("operations", &contract.operations),
        ("scopes", &contract.scopes),
        ("destinations", &contract.destinations),
    ];
    let notes = notes.into_iter().filter(|(_, values)| !values.is_empty());
    let notes = joined(notes.map(|(key, values)| format!("{key} {}", joined(values, ", "))), " · ");
    doc.field(
        "Notes",
        (!notes.is_empty()).then(|| Tone::Muted.of("nothing enforces these: ") + notes),
    );
    findings::write(&detail.findings, doc);
    doc.field("Waived", version.waived().map(|it| reader.remark(it)));
    doc.must_be_read();
    match &version.receipt {
        Some(receipt) => write_receipt(receipt, doc, reader),
        None => {
            doc.heading("No receipt yet", "");
            doc.line("Qualifying runs the checks; admitting runs them first.");
        }
    }
}

pub fn texts(version: &Capability, doc: &mut Doc, reader: &Reader) {
    definition::write(&version.pin.definition, doc);
    doc.heading("Contract", "");
    doc.quote(version.contract_text.raw(), Tone::Plain);
    doc.heading("Pinned provider", "a name that it reports proves nothing");
    identity(&version.pin.identity, doc);
    for (slot, pin) in version.observer_pins().iter().filter(|it| !it.1.definition.is_null()) {
        let what = if slot == Slot::Resource { "the resource" } else { "it" };
        doc.heading(&format!("Pinned {slot}"), format!("the tool that Sayso reads {what} with"));
        doc.value(&pin.definition, Tone::Plain);
    }
    doc.gap();
    let proposed =
        format!("by {} {}", reader.name(&version.proposed_by), reader.when(version.proposed_at));
    doc.field("Proposed", proposed);
    let admitted = version.admission.as_ref();
    doc.field(
        "Admitted",
        admitted.map(|it| format!("by {} {}", reader.name(&it.by), reader.when(it.at))),
    );
    doc.digest(version.digest);
}

fn write_receipt(receipt: &Receipt, doc: &mut Doc, reader: &Reader) {
    let mark = |good| if good { Tone::Good.of("✓ ") } else { Tone::Danger.of("✗ ") };
    let verdict = if receipt.passed { Tone::Good.of("passed") } else { Tone::Danger.of("failed") };
    doc.gap();
    doc.line(
        Tone::Heading.of("Receipt  ")
            + verdict
            + Tone::Muted.of(format!(" {}", reader.when(receipt.at))),
    );
    let tone = if receipt.unexpected_grants > 0 { Tone::Danger } else { Tone::Plain };
    let figures = [
        format!("{} of {} run", receipt.executed, counted(receipt.total, "case")).into(),
        counted(receipt.denials, "denial").into(),
        tone.of(format!("{} wrongly allowed", receipt.unexpected_grants)),
    ];
    doc.line(Line::join(figures, " · "));
    for check in &receipt.checks {
        if let Some(failure) = &check.failure {
            doc.hanging(mark(false), Line::from(&check.name) + ": " + failure);
        }
    }
    let passed = receipt.checks.iter().filter(|it| it.failure.is_none()).map(|it| &it.name);
    if let Some(passed) = Some(joined(passed, ", ")).filter(|it| !it.is_empty()) {
        doc.hanging(mark(true), passed);
    }
    for case in &receipt.cases {
        let as_expected = case.actual == Some(case.expected);
        let result = match case.actual {
            Some(actual) if as_expected => Tone::Muted.of(actual),
            Some(actual) => {
                Tone::Danger.of(format!("{actual}, not {}: {}", case.expected, case.detail))
            }
            None => Tone::Warning.of(format!("not run: {}", case.detail)),
        };
        doc.hanging(mark(as_expected), Line::from(&case.name) + "  " + result);
        for reading in &case.readings {
            doc.hanging(Line::from("    "), Tone::Fact.of(reading.raw()));
        }
    }
}

pub fn review(version: &CapabilitySummary, reader: &Reader) -> Option<Line> {
    let due = version.review_due.filter(|_| version.state.is_serving())?;
    Some(match version.review_pressing {
        _ if due <= reader.now => Tone::Danger.of("expired ✗"),
        true => Tone::Warning.of(format!("{} !", reader.when(due))),
        false => Tone::Muted.of(reader.when(due)),
    })
}

/// Where a version stands on the way from being listed to being seen to work.
fn progress(detail: &CapabilityDetail, doc: &mut Doc) {
    let version = &detail.capability;
    let is_admitted = version.admission.is_some();
    let steps = [
        ("discovered", true),
        ("qualified", is_admitted || version.receipt.as_ref().is_some_and(|it| it.passed)),
        ("delegated", detail.delegations > 0),
        ("verified", is_admitted && detail.verified),
    ];
    let steps = steps.map(|(step, reached)| match reached {
        true => Tone::Good.of(format!("✓ {step}")),
        false if step == "verified" && version.contract.verify.is_none() => {
            Tone::Muted.of("- no verifier")
        }
        false => Tone::Muted.of(format!("○ {step}")),
    });
    doc.line(Line::join(steps, " → "));
}

fn usage(detail: &CapabilityDetail, doc: &mut Doc, reader: &Reader) {
    if detail.capability.admission.is_none() {
        return;
    }
    let calls: u64 = detail.activity.iter().sum();
    doc.field("Calls", sparkline(&detail.activity) + format!(" {calls} in 24 hours"));
    let delegations = usize::try_from(detail.delegations).unwrap_or(usize::MAX);
    doc.field("Covered by", counted(delegations, "delegation"));
    let summary = CapabilitySummary::of(&detail.capability, reader.now);
    let exact = summary.review_due.map(|due| reader.exactly(due));
    doc.field("Review", review(&summary, reader).map(|when| when + exact));
}

pub fn identity(identity: &Identity, doc: &mut Doc) {
    for (part, value) in &identity.0 {
        doc.field(part.raw(), value);
    }
}
