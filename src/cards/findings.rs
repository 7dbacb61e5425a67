//! What the scan found in a definition or a skill.

use super::{Doc, Line, Tone};
use crate::model::review::Finding;

pub fn write(findings: &[Finding], doc: &mut Doc) {
    if !findings.is_empty() {
        doc.heading("The scan found", "");
    }
    for finding in findings {
        let (mark, tone) =
            if finding.is_high() { ('✗', Tone::Danger) } else { ('!', Tone::Warning) };
        let about = [
            finding.rule.explain().into(),
            Tone::Muted.of(finding.path.raw()),
            Tone::Muted.of(format!("[{}]", finding.rule)),
        ];
        doc.hanging(tone.of(format!("{mark} {} ", finding.severity)), Line::join(about, "  "));
        let span = Tone::Finding.of(format!("»{}«", finding.text.raw()));
        let quoted =
            Tone::Muted.of(finding.before.raw()) + span + Tone::Muted.of(finding.after.raw());
        doc.barred(Tone::Border.of("  │ "), quoted);
        if let Some(decoded) = &finding.decoded {
            doc.hanging(Tone::Muted.of("  it says "), Tone::Claim.of(decoded.raw()));
        }
    }
}
