//! How a call is shown. What the agent claims stays apart from what Sayso read for itself.

use super::layout::{Card, brief, joined, moment, relative, remark};
use crate::api::{CallDetail, EarlierAttempt};
use crate::model::approval::{Approval, Hold};
use crate::model::call::{CallStatus, CallView, LimitCheck, Observation, Rule};
use crate::model::effect::Effect;
use crate::model::text::Text;
use crate::model::time::{Clock, SystemClock};

pub fn card(detail: &CallDetail) -> Card {
    let (call, request) = (&detail.call, &detail.call.request);
    let class = call.class.map(|class| format!(" ({class})")).unwrap_or_default();
    let mut card = Card::new(format!("{}: {}", call.id, call.state));
    card.field("capability", format!("{}{class}", subject(call)))
        .field("agent", format!("{}, acting for {}", request.agent, request.user))
        .field("delegation", format!("{}, issued by {}", request.delegation, call.issuer))
        .list("tenant", &request.tenant)
        .list("workflow", &request.workflow)
        .list("purpose", &request.purpose)
        .field("asked", moment(call.created_at));
    match &detail.arguments {
        Some(arguments) => card.json("agent says", arguments),
        None => card.field("agent says", "(erased, or not yours to read)"),
    };
    card.list("resources", &request.resources)
        .list("Sayso read", detail.before.iter().flat_map(reading))
        .list(
            "changed",
            detail.changes.iter().map(|it| {
                format!("{} of {} was {} and is now {}", it.fact, it.resource, it.before, it.after)
            }),
        )
        .list("amount", request.amount)
        .list("limit", call.limit.as_ref().map(limit))
        .list("budget", detail.budget.map(|all| format!("{} of {all}", joined(detail.spent))))
        .list("why", call.reason.map(|code| format!("{code}: {}", joined(&call.message))))
        .list("detail", &call.detail)
        .list("rules", call.rules.iter().map(rule))
        .list("grant", &call.grant);
    if let Some(hold) = &call.hold {
        add_hold(&mut card, detail, hold);
    }
    add_outcome(&mut card, detail);
    card.field("digest", call.digest);
    card
}

/// The capability, or else the name that the agent called.
pub fn subject(call: &CallView) -> String {
    let request = &call.request;
    request
        .capability
        .as_ref()
        .map_or_else(|| brief(&request.tool).to_string(), ToString::to_string)
}

/// Resources in the room of a table's cell.
pub fn resources(resources: &[Text]) -> String {
    match resources {
        [first, rest @ ..] if !rest.is_empty() => format!("{} +{}", brief(first), rest.len()),
        _ => joined(resources.iter().map(brief)),
    }
}

pub fn observed(effect: &Effect) -> String {
    let seen = match effect.observed {
        Some(true) => "as expected",
        Some(false) => "not as expected",
        None => "nothing",
    };
    format!("{seen}{}", if effect.self_reported { " (self-reported)" } else { "" })
}

fn add_hold(card: &mut Card, detail: &CallDetail, hold: &Hold) {
    let call = &detail.call;
    let needs =
        format!("{} of {}, from {}", hold.approvals.len(), hold.quorum, joined(&call.owner));
    card.field("approvals", needs)
        .list("", hold.approvals.iter().map(|it| approval(it, call.state.is_open())))
        .list("denied", hold.denial.as_ref().map(remark))
        .list("open incident", &hold.incident)
        .list("replaces", &hold.replaces)
        .list("in doubt", detail.earlier.iter().flat_map(earlier));
    if call.state.is_open() {
        let runs = match (hold.run_on_approval, call.is_awaited(SystemClock.now())) {
            (true, _) => "as soon as it is approved",
            (false, true) => "once approved: the agent is waiting",
            (false, false) => "once approved, when the agent repeats the call",
        };
        card.field("can sign", joined(&detail.may_sign))
            .field("runs", runs)
            .list("expires", call.due_at.map(moment));
    }
}

fn add_outcome(card: &mut Card, detail: &CallDetail) {
    let call = &detail.call;
    card.list("sent", call.dispatched_at.map(moment));
    if let Some(result) = &detail.result {
        card.json("result", result);
    }
    card.list("read after", detail.after.iter().flat_map(reading));
    if let Some(effect) = &call.effect {
        let (state, reported) = (effect.state, effect.reported);
        card.field(
            "effect",
            format!("{state}: reported {reported}, observed {}", observed(effect)),
        )
        .list("expected", &effect.expect);
        if call.is_unconfirmed_failure() {
            let until = effect.watch_until.map_or("an owner settles it".into(), moment);
            card.field(
                "in doubt",
                format!("it may yet take effect, so its repeat needs a person until {until}"),
            );
        }
    }
    let settled = call.settlement.as_ref().map(|it| {
        format!("as {}happened {}", if it.happened { "" } else { "not " }, remark(&it.remark))
    });
    let incidents =
        detail.incidents.iter().map(|it| format!("{} ({}, {})", it.id, it.kind, it.state));
    card.list("settled", settled).list("incidents", incidents);
}

fn reading(seen: &Observation) -> Vec<String> {
    let source = format!("{} from {}, {}", seen.resource, seen.source, relative(seen.at));
    let tenant = seen.tenant.iter().map(|tenant| format!("  belongs to {tenant}"));
    let facts = seen.facts.iter().map(|(name, value)| format!("  {name} = {value}"));
    let whole = seen.facts.is_empty().then(|| format!("  {}", seen.value));
    std::iter::once(source).chain(tenant).chain(facts).chain(whole).collect()
}

fn earlier(attempt: &EarlierAttempt) -> Vec<String> {
    let relation = if attempt.is_repeated { "which this repeats" } else { "on the same resource" };
    let amount = attempt.amount.map(|amount| format!(" for {amount}")).unwrap_or_default();
    let sent = joined(attempt.sent_at.map(relative));
    let head =
        format!("{}, {relation}, was sent{amount} {sent} and reported as failed", attempt.id);
    let error = attempt.error.iter().map(|error| format!("  it said: {error}"));
    [head].into_iter().chain(error).chain([format!("  {}", attempt.standing(relative))]).collect()
}

fn limit(check: &LimitCheck) -> String {
    let Some(limit) = check.limit else {
        return "the delegation has none".into();
    };
    let side = if check.within_limit { "within" } else { "not within" };
    match check.recent.minor {
        0 => format!("{side} {limit}"),
        _ => format!("{side} {limit}, counting a recent {}", check.recent),
    }
}

fn rule(Rule { id, reason }: &Rule) -> String {
    reason.as_ref().map_or_else(|| id.to_string(), |reason| format!("{id}: {reason}"))
}

fn approval(Approval { by, scope, expires_at, reason, .. }: &Approval, is_open: bool) -> String {
    let ends = if is_open { format!(", ends {}", relative(*expires_at)) } else { String::new() };
    let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("{by} ({scope}{ends}){reason}")
}
