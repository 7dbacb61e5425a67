//! Drift: what a provider changed after admission, and what that does to authority.

use super::reader::Reader;
use super::text::{Diff, Unchanged, counted, joined};
use super::{Doc, Line, Tone, findings, version};
use crate::api::DriftDetail;
use crate::model::drift::{ChangeClass, Drift, DriftCause, DriftState};
use crate::model::review::Change;

pub struct DriftCard {
    pub detail: DriftDetail,
    /// Each with whose it is, the gravest first.
    changes: Vec<(String, Change, Diff)>,
}

impl DriftCard {
    pub fn new(detail: DriftDetail, unchanged: Unchanged) -> Self {
        let all = [
            ("identity ", &detail.identity_changes),
            ("", &detail.changes),
            ("observer ", &detail.observer_changes),
        ];
        let lookups = detail.lookup_changes.iter();
        let lookups = lookups.map(|(name, changes)| (format!("look-up {name} "), changes));
        let all = all.map(|(whose, changes)| (whose.to_owned(), changes));
        let all = all.into_iter().chain(lookups).flat_map(|(whose, changes)| {
            changes.iter().map(move |it| {
                (
                    whose.clone(),
                    it.clone(),
                    Diff::of(it.before.as_ref(), it.after.as_ref(), unchanged),
                )
            })
        });
        let mut changes: Vec<_> = all.collect();
        changes.sort_by_key(|it| std::cmp::Reverse(it.1.class));
        Self { detail, changes }
    }

    pub fn write(&self, doc: &mut Doc, reader: &Reader) {
        let DriftDetail { drift, standing, obstacles, .. } = &self.detail;
        let on = Tone::Muted.of(" on ") + drift.provider.as_str();
        let parts = [
            Tone::Strong.of(&drift.capability) + on,
            version::status(standing.state),
            counted(self.changes.len(), "change").into(),
        ];
        doc.line(Line::join(parts, " · "));
        let by_hand = standing.halt.as_ref().filter(|halt| halt.by.is_some());
        doc.field("Halted", by_hand.map(|it| reader.remark(it)));
        doc.field("Decided", drift.decision.as_ref().map(|it| reader.remark(it)));
        if self.changes.is_empty() {
            doc.line(&drift.summary);
        }
        for why in obstacles.iter().filter(|_| drift.state == DriftState::Open) {
            doc.hanging(Tone::Danger.of("✗ Cannot be accepted: "), why);
        }
        findings::write(&self.detail.findings, doc);
        for (whose, change, diff) in &self.changes {
            doc.section();
            let path = Tone::Muted.of(format!("{whose}{}", change.path.raw()));
            let said = Line::join([Tone::Strong.of(change.summary.raw()), path], "  ");
            doc.hanging(class(change.class) + "  ", said);
            diff.write(doc, reader.preferences.unified);
        }
        self.authority(doc);
        doc.must_be_read();
        // Only an identity can differ from one replica to the next.
        let by = (drift.cause == DriftCause::Identity).then(|| format!(" by {}", drift.replica));
        doc.field("Seen", Line::from(reader.moment(drift.seen_at)) + by);
    }

    fn authority(&self, doc: &mut Doc) {
        let DriftDetail { drift, readers, recent_calls: recent, impact, .. } = &self.detail;
        doc.heading("What it does to authority", "");
        for (at, reader) in readers.iter().enumerate() {
            let who = Tone::Warning.of(format!("{} {}", reader.kind, reader.name));
            let label = if at == 0 { "Read by" } else { "" };
            doc.field(label, who + format!(" reads {}", joined(&reader.reads, ", ")));
        }
        if readers.is_empty() {
            doc.field("Read by", "no contract expression or policy reads a changed field");
        }
        if recent.checked > 0 {
            let tone = if recent.refused > 0 { Tone::Warning } else { Tone::Plain };
            let of = counted(recent.checked, "recent call");
            doc.field("Refuses", tone.of(format!("{} of {of}", recent.refused)));
            doc.field("", Tone::Muted.of(joined(&recent.examples, ", ")));
        }
        let both = |holds: &[_], grants: &[_]| {
            let ids = Line::join([joined(holds, ", ").into(), joined(grants, ", ").into()], ", ");
            let counts = [counted(holds.len(), "hold"), counted(grants.len(), "grant")];
            let counts = Tone::Warning.of(counts.join(" and ") + "  ");
            (!ids.is_empty()).then(|| counts + ids.toned(Tone::Muted))
        };
        doc.field("Voided", both(&drift.voided_holds, &drift.voided_grants));
        if drift.state == DriftState::Open {
            doc.field("Will void", both(&impact.holds, &impact.grants));
            let delegations = counted(impact.delegations.len(), "delegation");
            let fate = format!("{delegations}, extended only if you choose so on accepting");
            doc.field("Covered by", (!impact.delegations.is_empty()).then_some(fate));
        }
    }
}

pub fn status(drift: &Drift) -> Line {
    match (drift.state, drift.cause) {
        (DriftState::Open, DriftCause::Missing | DriftCause::Identity) => {
            Tone::Danger.of(format!("! {}", drift.cause))
        }
        (DriftState::Open, _) => class(drift.class),
        (DriftState::Accepted, _) => Tone::Good.of("✓ accepted"),
        (DriftState::Rejected, _) => Tone::Plain.of("✗ rejected"),
        (DriftState::Closed, _) => Tone::Muted.of("- closed"),
    }
}

/// For a table, above which a change of identity is said once.
pub fn own_status(drift: &Drift) -> Line {
    match drift.identity.as_ref().filter(|_| drift.state == DriftState::Open) {
        Some(_) => class(drift.own_change().0),
        None => status(drift),
    }
}

pub fn class(class: ChangeClass) -> Line {
    let (mark, tone) = match class {
        ChangeClass::Equivalent => ('=', Tone::Muted),
        ChangeClass::Wording => ('~', Tone::Warning),
        ChangeClass::Narrows => ('▼', Tone::Good),
        ChangeClass::Reshapes => ('◆', Tone::Warning),
        ChangeClass::Widens => ('▲', Tone::Danger),
    };
    tone.of(format!("{mark} {class}"))
}
