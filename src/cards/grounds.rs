//! What a decision on a call rests on: the rules, the limits and the signatures.

use super::reader::Reader;
use super::text::{gauge, joined};
use super::{Doc, Line, Tone};
use crate::api::CallDetail;
use crate::model::approval::Hold;
use crate::model::call::{CallState, CallStatus, CapCheck, LimitCheck};
use crate::model::money::Money;

const LONGEST_CELL: usize = 24;

/// Why it was held, and where the hold stands.
pub fn grounds(detail: &CallDetail, doc: &mut Doc, reader: &Reader) {
    let call = &detail.call;
    // Such a call is held whatever policy says, so the rules do not explain it.
    let cause = call.hold.as_ref().and_then(cause_beyond_policy);
    let cause = cause.or_else(|| call.is_offer().then(|| "it is a counter-offer".into()));
    doc.field("Held by", cause.as_ref().map(|cause| Tone::Warning.of(cause)));
    for (at, rule) in call.rules.iter().enumerate() {
        let label = if call.hold.is_some() && cause.is_none() { "Held by" } else { "Rule" };
        let why = [rule.reason.as_ref().into(), Tone::Muted.of(format!("[{}]", rule.id))];
        doc.field(if at == 0 { label } else { "" }, Line::join(why, " "));
    }
    if let Some((amount, check)) = call.request.amount.zip(call.limit.as_ref()) {
        doc.field("Limit", against_limit(amount, check));
    }
    for cap in &call.caps {
        doc.field("Cap", against_cap(cap));
    }
    if let Some(hold) = &call.hold {
        wait(detail, hold, doc, reader);
    }
    if let Some(budget) = detail.budget {
        doc.field(
            "Budget",
            format!("{} of {budget} used", detail.spent.unwrap_or(budget.with_minor(0))),
        );
    }
}

fn cause_beyond_policy(hold: &Hold) -> Option<String> {
    match hold {
        Hold { doubt: Some(earlier), .. } => Some(format!("{earlier} is in doubt")),
        Hold { incident: Some(_), .. } => {
            Some("an earlier call on this resource is in question".into())
        }
        Hold { replaces: Some(earlier), .. } => {
            Some(format!("the facts changed after {earlier} was approved"))
        }
        _ if !hold.over_caps.is_empty() => Some("it would pass a cap".into()),
        Hold { unvouched: true, .. } => Some("nothing vouches for a target".into()),
        _ => None,
    }
}

fn wait(detail: &CallDetail, hold: &Hold, doc: &mut Doc, reader: &Reader) {
    let call = &detail.call;
    if let Some(incident) = &hold.incident {
        doc.field("Incident", Tone::Danger.of(format!("{incident} is open on this resource")));
    }
    for (grant, miss) in &hold.outside {
        doc.field("Grant", Tone::Warning.of(miss.explain(grant)));
    }
    signatures(detail, hold, doc, reader);
    if call.state == CallState::Held {
        let agent = match call.is_awaited(reader.now) {
            true if hold.run_on_approval => {
                Tone::Good.of("the agent is waiting")
                    + "; it runs on approval even if the agent leaves"
            }
            true => Tone::Good.of("the agent is waiting"),
            false if hold.run_on_approval => "the agent has left; it runs on approval".into(),
            false if call.request.in_place_of.is_some() => {
                "it runs if the agent makes the call".into()
            }
            false => "the agent has left; it runs if the agent asks again".into(),
        };
        doc.field("Time", Line::join([reader.countdown(hold.decide_by), agent], " · "));
    }
}

fn against_limit(amount: Money, check: &LimitCheck) -> Line {
    let LimitCheck { limit, recent, within_limit } = *check;
    let Some(limit) = limit else {
        return Tone::Warning.of("the delegation has no limit, so every amount needs a person");
    };
    if limit.currency != amount.currency {
        return Tone::Warning.of(format!("{limit} is in another currency than {amount}"));
    }
    let sum = amount.minor.saturating_add(recent.minor);
    if sum <= limit.minor && !within_limit {
        return Tone::Warning.of(format!(
            "not within {limit}: a recent call on this resource was in another currency"
        ));
    }
    let words = match sum > limit.minor {
        true => Tone::Danger.of(format!("{} over", amount.with_minor(sum - limit.minor))),
        false => Tone::Good.of("within"),
    };
    let recent = (recent.minor > 0).then(|| format!(", counting {recent} of recent calls"));
    gauge(sum, limit.minor) + " " + words + format!(" the {limit} limit") + recent
}

fn against_cap(cap: &CapCheck) -> Line {
    let CapCheck { name, ceiling, window, used, .. } = cap;
    let terms = format!(" {ceiling} in {window}");
    let Some(sum) = cap.share.map(|share| share.saturating_add(*used)) else {
        return Line::from(name) + ": " + Tone::Danger.of("in another currency than") + terms;
    };
    let words = match sum - ceiling.units() {
        over @ 1.. => Tone::Danger.of(format!("{} over the cap of", ceiling.spell(over))),
        under => Tone::Good.of(format!("leaves {} of", ceiling.spell(-under))),
    };
    gauge(sum, ceiling.units()) + " " + name + ": " + words + terms
}

/// The latest other calls on the resource, and under the same total of a cap.
pub fn recent(detail: &CallDetail, doc: &mut Doc, reader: &Reader) {
    for group in detail.recent.chunk_by(|a, b| a.cap.is_some() == b.cap.is_some()) {
        match group.first().and_then(|it| it.cap.as_ref()) {
            Some(cap) => doc.heading(
                "Recent calls",
                format!("others under this {cap}; only what was sent counts"),
            ),
            None => doc.heading("Recent calls", "on this resource"),
        }
        let rows: Vec<_> = (group.iter().map(|it| &it.call))
            .map(|call| {
                [
                    super::call::status(call, reader.now, false),
                    call.request.amount.map(|amount| Tone::Strong.of(amount)).into(),
                    Line::from(&call.request.tool).clipped(LONGEST_CELL),
                    Line::from(joined(&call.request.resources, ", ")).clipped(LONGEST_CELL),
                    Tone::Muted.of(reader.when(call.created_at)),
                ]
            })
            .collect();
        let width = |at: usize| rows.iter().map(|row| row[at].width()).max().unwrap_or(0);
        for row in &rows {
            let cells = row.iter().enumerate().map(|(at, cell)| cell.clone().fitted(width(at)));
            doc.line(Line::join(cells, "  "));
        }
    }
}

fn signatures(detail: &CallDetail, hold: &Hold, doc: &mut Doc, reader: &Reader) {
    let is_open = detail.call.state.is_open();
    for approval in &hold.approvals {
        let lapsed = is_open && approval.expires_at <= reader.now;
        let mark = if lapsed { Tone::Muted.of("- ") } else { Tone::Good.of("✓ ") };
        let expiry = match lapsed {
            true => Some(Tone::Warning.of("expired")),
            false => is_open.then(|| format!("ends {}", reader.when(approval.expires_at)).into()),
        };
        let parts = [
            mark + format!("{} {}", reader.name(&approval.by), reader.when(approval.at)),
            approval.scope.to_string().into(),
            expiry.into(),
            approval.reason.as_ref().into(),
        ];
        doc.field("Signed", Line::join(parts, " · "));
    }
    if detail.call.state == CallState::Held {
        let missing = usize::from(hold.quorum).saturating_sub(hold.unexpired(reader.now).count());
        let names = joined(detail.may_sign.iter().map(|user| reader.name(user)), ", ");
        let owner = detail.call.owner.as_ref().map_or("", |group| group.as_str());
        let more = if hold.approvals.is_empty() { "" } else { " more" };
        let needs = Tone::Strong.of(format!("{missing}{more}")) + format!(" of {owner}: ") + names;
        let short = (detail.may_sign.len() < missing).then(|| Tone::Danger.of(" too few can sign"));
        doc.field("Needs", needs + short);
    }
}
