//! A version of a skill, and how its files differ from the one before.

use super::reader::Reader;
use super::text::{counted, joined};
use super::{Doc, Line, Tone, findings};
use crate::api::{FileChange, SkillDetail};

pub fn write(detail: &SkillDetail, doc: &mut Doc, reader: &Reader) {
    summary(detail, doc, reader);
    files(detail, doc);
}

pub fn summary(detail: &SkillDetail, doc: &mut Doc, reader: &Reader) {
    let skill = &detail.skill;
    let version = Tone::Muted.of(format!(" version {}", skill.number));
    doc.line(Tone::Strong.of(&skill.id) + version + " · " + counted(skill.files.0.len(), "file"));
    doc.quote(skill.description.raw(), Tone::Claim);
    doc.gap();
    doc.field("Retired", skill.halt.as_ref().map(|it| reader.remark(it)));
    doc.field("Admitted", skill.admission.as_ref().map(|it| reader.remark(it)));
    doc.field("Uses", joined(skill.capabilities.keys(), ", "));
    doc.field("Outdated", Tone::Warning.of(joined(&detail.outdated, ", ")));
    doc.field("Workflows", joined(&skill.workflows, ", "));
    let asks = skill.allowed_tools.as_ref().map(|it| Tone::Claim.of(it.raw()));
    doc.field("Asks for", asks.map(|it| it + Tone::Muted.of("  which grants nothing")));
    skill.warnings.iter().for_each(|warning| doc.hanging(Tone::Warning.of("! "), warning));
    findings::write(&skill.findings, doc);
    doc.must_be_read();
}

fn files(detail: &SkillDetail, doc: &mut Doc) {
    for change in &detail.changes {
        let since = detail.compared_with.map(|number| format!(" since version {number}"));
        doc.heading(change.path.raw(), Line::from(change.status.as_str()) + since);
        write_hunks(change, doc);
    }
}

fn write_hunks(change: &FileChange, doc: &mut Doc) {
    let Some(diff) = &change.diff else {
        return doc
            .line(Tone::Warning.of("! A binary file: pinned, but neither scanned nor shown."));
    };
    for line in diff.raw().split_terminator('\n') {
        let mut chars = line.chars();
        match chars.next() {
            Some('+') => doc.barred(Tone::Added.of("+ "), Tone::Added.of(chars.as_str())),
            Some('-') => doc.barred(Tone::Removed.of("- "), Tone::Removed.of(chars.as_str())),
            Some(' ') => doc.barred(Line::blank(2), chars.as_str()),
            _ => doc.line(Tone::Muted.of(line)),
        }
    }
}
