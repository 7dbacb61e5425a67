//! How a capability version is shown.

use super::layout::{Card, Table, moment, relative, remark, row};
use crate::api::{CapabilityDetail, CapabilitySummary};
use crate::model::capability::{Capability, Lifecycle, Receipt};
use crate::model::review::Finding;
use crate::model::time::{Clock, SystemClock};

/// All that a reviewer signs for.
pub fn card(detail: &CapabilityDetail) -> Card {
    let version = &detail.capability;
    let mut card = heading(detail);
    let identity = version.pin.identity.0.iter().map(|(part, value)| format!("{part} = {value}"));
    card.list("identity", identity)
        .json("definition", &version.pin.definition)
        .block("contract", version.contract_text.raw());
    if let Some(observer) = version.observer_pin.as_ref().filter(|pin| !pin.definition.is_null()) {
        card.json("observer", &observer.definition);
    }
    conclude(card, detail)
}

/// Where a version stands, without its texts.
pub fn receipt_card(detail: &CapabilityDetail) -> Card {
    conclude(heading(detail), detail)
}

/// One line, with the stretch that was found between marks.
pub fn finding(found: &Finding) -> String {
    let Finding { severity, rule, path, before, text, after, decoded, .. } = found;
    let says = decoded.as_ref().map(|text| format!(", which says: {text}")).unwrap_or_default();
    format!("{severity} {rule} at {path}: {before}»{text}«{after}{says}")
}

fn heading(detail: &CapabilityDetail) -> Card {
    let Capability { id, number, state, contract, name, .. } = &detail.capability;
    let version = &detail.capability;
    let admission = version.admission.as_ref();
    let mut card = Card::new(format!("{id}, version {number}, is {state}"));
    card.field(
        "tool",
        format!("{}/{}, which agents see as {name}", contract.provider, contract.tool),
    )
    .field("effect", contract.effect)
    .field("owner", &contract.owner)
    .list("replaces", detail.replaces.as_ref().map(|it| format!("version {}", it.number)))
    .list("admitted", admission.map(|it| format!("by {}, {}", it.by, relative(it.at))))
    .list("review due", version.review_due().map(moment))
    .list("delegations", admission.map(|_| detail.delegations))
    .list(state.as_str(), version.halt.as_ref().map(remark));
    card
}

fn conclude(mut card: Card, detail: &CapabilityDetail) -> Card {
    let version = &detail.capability;
    if let Some(receipt) = &version.receipt {
        add_receipt(&mut card, receipt);
    }
    card.list("gaps", detail.evidence_gaps.iter().map(|gap| gap.explain()))
        .list("findings", detail.findings.iter().map(finding))
        .list("waived", version.waived().map(remark))
        .field("digest", version.digest);
    match version.state {
        _ if CapabilitySummary::of(version, SystemClock.now()).review_pressing => {
            card.field(
                "next",
                format!("renew its review: sayso capabilities admit {}", version.id),
            );
        }
        Lifecycle::Proposed | Lifecycle::Qualified => {
            card.field("next", format!("sayso capabilities admit {}", version.id));
        }
        Lifecycle::Admitted if detail.delegations == 0 => {
            card.field("next", "sayso delegations add --agent NAME --expires 8h");
        }
        _ => {}
    }
    card
}

fn add_receipt(card: &mut Card, receipt: &Receipt) {
    let Receipt { executed, total, denials, unexpected_grants, .. } = receipt;
    let verdict = if receipt.passed { "passed" } else { "FAILED" };
    let failures = receipt
        .checks
        .iter()
        .filter_map(|check| Some(format!("{}: {}", check.name, check.failure.as_ref()?)));
    card.field(
        "receipt",
        format!(
            "{verdict}: {executed} of {total} cases ran, {denials} denied, \
             {unexpected_grants} unexpected grants"
        ),
    )
    .list("failed checks", failures);
    let cases = receipt.cases.iter().map(|case| {
        let got = case.actual.map_or("not run", |it| it.as_str());
        let why = match case.actual {
            None => case.detail.to_string(),
            Some(actual) if actual == case.expected => String::new(),
            Some(_) => format!("WRONG {}", case.detail),
        };
        row![case.name, case.expected, got, why]
    });
    if !receipt.cases.is_empty() {
        card.block("cases", Table::new(["CASE", "EXPECTED", "GOT", ""], cases));
    }
}
