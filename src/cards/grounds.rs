//! What a decision on a call rests on: the agent's word, the broker's reading, and the rules.

use serde_json::Value;

use super::reader::Reader;
use super::text::{compact, gauge, is_small, joined};
use super::{Doc, Line, Tone};
use crate::api::CallDetail;
use crate::model::approval::Hold;
use crate::model::call::{CallState, CallStatus, LimitCheck};
use crate::model::money::Money;

/// Why it was held, and where the hold stands.
pub fn grounds(detail: &CallDetail, doc: &mut Doc, reader: &Reader) {
    let call = &detail.call;
    // Such a call is held whatever policy says, so the rules do not explain it.
    let cause = call.hold.as_ref().and_then(cause_beyond_policy);
    doc.field("Held by", cause.as_ref().map(|cause| Tone::Warning.of(cause)));
    for (at, rule) in call.rules.iter().enumerate() {
        let label = if call.hold.is_some() && cause.is_none() { "Held by" } else { "Rule" };
        let why = [rule.reason.as_ref().into(), Tone::Muted.of(format!("[{}]", rule.id))];
        doc.field(if at == 0 { label } else { "" }, Line::join(why, " "));
    }
    if let Some((amount, check)) = call.request.amount.zip(call.limit.as_ref()) {
        doc.field("Limit", against_limit(amount, check));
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
        _ => None,
    }
}

fn wait(detail: &CallDetail, hold: &Hold, doc: &mut Doc, reader: &Reader) {
    let call = &detail.call;
    if let Some(incident) = &hold.incident {
        doc.field("Incident", Tone::Danger.of(format!("{incident} is open on this resource")));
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

/// The agent's word, set apart from what the broker read.
pub fn evidence(detail: &CallDetail, doc: &mut Doc, reader: &Reader) {
    if !detail.changes.is_empty() {
        doc.heading("Changed since it was approved", "that approval is void");
        for change in &detail.changes {
            let (old, new) =
                (compact(&change.before, Tone::Removed), compact(&change.after, Tone::Added));
            let fact = Tone::Warning.of(format!("! {} {}  ", change.resource, change.fact));
            doc.hanging(fact, old + " → " + new);
        }
    }
    if let Some(earlier) = &detail.earlier {
        let what =
            if earlier.is_repeated { "Tried before" } else { "An earlier write is in doubt" };
        match earlier.is_success() {
            true => doc.heading("An earlier write is pending", "a reading could not tell the two apart"),
            false => doc.heading(what, "reported as failed, and it may yet take effect"),
        }
        let amount = earlier.amount.map(|amount| Tone::Strong.of(amount));
        let sent = earlier.sent_at.map(|at| format!("sent {}", reader.when(at)));
        let parts = [
            Line::from(earlier.id.as_str()),
            earlier.tool.raw().into(),
            amount.into(),
            sent.into(),
        ];
        doc.hanging(Tone::Warning.of("! "), Line::join(parts, " · "));
        doc.field("It said", earlier.error.as_ref().map(|error| Tone::Claim.of(error.raw())));
        doc.field(
            "Risk",
            earlier.is_repeated.then(|| Tone::Danger.of("if you approve, it may happen twice")),
        );
        doc.field("Since", Tone::Warning.of(earlier.progress(|at| reader.when(at))));
    }
    let claims = |doc: &mut Doc| {
        doc.heading("The agent asks", "its own word");
        match &detail.arguments {
            Some(arguments) => doc.value(arguments, Tone::Claim),
            None => doc.line(Tone::Muted.of("The arguments are erased, or not yours to read.")),
        }
    };
    let facts = |doc: &mut Doc| {
        for seen in &detail.before {
            doc.heading("Sayso read", format!("{} {}", seen.source, reader.when(seen.at)));
            let resource =
                (detail.before.len() > 1).then(|| ("id", Value::from(seen.resource.raw())));
            let tenant = seen.tenant.as_ref().map(|tenant| ("tenant", Value::from(tenant.raw())));
            let mut own: Vec<_> = resource.into_iter().chain(tenant).collect();
            // A whole reading follows, and may say just the same.
            own.retain(|(key, value)| !seen.facts.is_empty() || seen.value.get(key) != Some(value));
            let facts = seen.facts.iter().map(|(name, value)| (name.raw(), value));
            doc.members(own.iter().map(|it| (it.0, &it.1)).chain(facts), Tone::Fact);
            if seen.facts.is_empty() {
                doc.value(&seen.value, Tone::Fact);
            }
        }
    };
    let small = detail.arguments.as_ref().is_none_or(is_small)
        && matches!(detail.before.as_slice(), [one] if !one.facts.is_empty() && one.facts.values().all(is_small));
    if small && doc.fits_columns() {
        doc.gap();
        doc.columns(claims, facts);
        return doc.must_be_read();
    }
    claims(doc);
    doc.must_be_read();
    facts(doc);
    if detail.before.is_empty() && detail.arguments.is_some() && detail.call.state.is_open() {
        doc.heading("Sayso read nothing", "the contract has no observer to check this with");
    }
}
