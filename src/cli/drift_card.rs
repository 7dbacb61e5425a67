//! How drift is shown.

use super::changes::{Looks, findings};
use super::layout::{Card, Table, brief, joined, moment, remark, row};
use super::review::count;
use crate::api::{DriftBatch, DriftDetail, RecentCalls};
use crate::model::drift::DriftState;

pub fn card(detail: &DriftDetail, looks: Looks) -> Card {
    let DriftDetail { drift, standing, impact, .. } = detail;
    let mut card = Card::new(format!("{} is {}: {}", drift.id, drift.state, drift.class));
    let (id, number, state) = (&standing.id, standing.number, standing.state);
    let by_hand = standing.halt.as_ref().filter(|halt| halt.by.is_some());
    let readers = detail
        .readers
        .iter()
        .map(|it| format!("{} {} reads {}", it.kind, it.name, joined(&it.reads)));
    card.field("capability", format!("{id}, version {number}, is {state}"))
        .list(state.as_str(), by_hand.map(remark))
        .field("tool", format!("{}/{}", standing.provider, standing.tool))
        .field("seen", format!("{}, by {}", moment(drift.seen_at), drift.replica))
        .block("identity", looks.changes(&detail.identity_changes))
        .block("changes", looks.changes(&detail.changes))
        .block("observer", looks.changes(&detail.observer_changes))
        .block("findings", findings(&detail.findings))
        .list("readers", readers)
        .field("recent calls", recent(&detail.recent_calls))
        .list("voided", holds_and_grants(drift.voided_holds.len(), drift.voided_grants.len()))
        .list("would void", holds_and_grants(impact.holds.len(), impact.grants.len()))
        .list("decided", drift.decision.as_ref().map(remark));
    if matches!(drift.state, DriftState::Open | DriftState::Rejected) {
        let covering = (!impact.delegations.is_empty()).then(|| {
            format!(
                "{}, which only --carry-over extends to a new version",
                impact.delegations.len()
            )
        });
        card.list("delegations", covering).list("cannot accept", &detail.obstacles);
    }
    card.field("digest", drift.digest);
    card
}

fn recent(RecentCalls { checked, refused, examples }: &RecentCalls) -> String {
    match (checked, refused) {
        (0, _) => "none to try against the new schema".into(),
        (_, 0) => format!("the new schema would refuse none of {checked}"),
        _ => format!("the new schema would refuse {refused} of {checked}: {}", joined(examples)),
    }
}

fn holds_and_grants(holds: usize, grants: usize) -> Option<String> {
    (holds + grants > 0).then(|| format!("{} and {}", count(holds, "hold"), count(grants, "grant")))
}

/// What would be accepted, then what is left out. Each table ends with a blank line.
pub fn batch_table(DriftBatch { items, left_out, .. }: &DriftBatch) -> String {
    let mut shown = String::new();
    if !items.is_empty() {
        let rows = items.iter().map(|it| row![it.capability, it.class, brief(&it.summary)]);
        shown += &format!("{}\n", Table::new(["ACCEPT", "CLASS", "CHANGE"], rows));
    }
    if !left_out.is_empty() {
        let rows = left_out.iter().map(|it| row![it.drift.capability, it.drift.class, it.why]);
        shown += &format!("{}\n", Table::new(["LEFT OUT", "CLASS", "WHY"], rows));
    }
    shown
}

pub fn delegations_after(delegations: usize, carried_over: bool, glob: &str) -> String {
    let them = count(delegations, "delegation");
    match (delegations, carried_over) {
        (0, _) => String::new(),
        (_, true) => format!("Carried over: {them}."),
        (_, false) => format!(
            "Not carried over: {them}. To extend one: sayso delegations extend ID --capability {glob}"
        ),
    }
}
