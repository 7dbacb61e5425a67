//! A batch of drafted contracts. The reads stand apart, since nobody will be asked about them.

use std::collections::BTreeSet;

use super::text::{counted, joined};
use super::{Doc, Line, Tone, call};
use crate::api::{Adopted, Adoption, Omission};
use crate::model::contract::EffectClass;

const WIDEST_NAME: usize = 40;

pub fn write(plan: &Adoption, doc: &mut Doc) {
    let all = &plan.capabilities;
    let (reads, others): (Vec<_>, Vec<_>) =
        all.iter().partition(|it| it.effect == EffectClass::Read);
    let profiled: Vec<_> = all.iter().filter_map(|it| it.profile.as_ref()).collect();
    let source = match profiled.first() {
        Some(name) => {
            format!("{} from the {name} profile, and any others from their hints", profiled.len())
        }
        None => "drafted from the provider's hints".into(),
    };
    doc.line(Tone::Strong.of(&plan.id) + format!(": {}, {source}", counted(all.len(), "tool")));
    let names = all.iter().map(|it| Line::from(it.tool.raw()).width());
    let width = names.max().unwrap_or(0).min(WIDEST_NAME);
    let parts = [
        ("Reads", "nobody will be asked, so check that each only reads", reads),
        ("Writes", "by default a person is asked", others),
    ];
    for (title, note, tools) in parts.into_iter().filter(|it| !it.2.is_empty()) {
        doc.heading(title, note);
        tools.into_iter().for_each(|tool| row(tool, width, doc));
    }
    doc.must_be_read();
    doc.gap();
    doc.field("Owner", joined(all.iter().map(|it| &it.owner).collect::<BTreeSet<_>>(), ", "));
    let gaps: BTreeSet<_> = all.iter().flat_map(|it| &it.evidence_gaps).collect();
    for (at, gap) in gaps.into_iter().enumerate() {
        doc.field(if at == 0 { "Gaps" } else { "" }, Tone::Warning.of("! ") + gap.explain());
    }
    for (at, it) in plan.left_out.iter().filter(|it| it.cause != Omission::Admitted).enumerate() {
        doc.field(if at == 0 { "Left out" } else { "" }, Line::from(&it.tool) + ": " + &it.detail);
    }
}

fn row(tool: &Adopted, width: usize, doc: &mut Doc) {
    let name = Tone::Strong.of(tool.tool.raw());
    let gap = Line::blank(width.saturating_sub(name.width()) + 2);
    let class = (tool.effect != EffectClass::Read).then(|| call::class(tool.effect).fitted(13));
    let rules: BTreeSet<_> = tool.findings.iter().map(|it| it.rule).collect();
    let found =
        (!rules.is_empty()).then(|| Tone::Warning.of(format!("! {} ", joined(rules, ", "))));
    let lead = name + gap + class + found;
    let about = Tone::Muted.of(joined(tool.description.raw().split_whitespace().take(40), " "));
    let room = doc.width().saturating_sub(lead.width());
    doc.line(lead + about.clipped(room));
}
