//! What a contract means, in plain words.

use super::text::joined;
use crate::model::contract::{Cel, Contract, EffectClass, Over};

/// Labelled sentences. They quote the contract's expressions, and none of its cases.
pub fn of(contract: &Contract) -> Vec<(&'static str, String)> {
    let mut lines = vec![("Does", effect(contract))];
    let resource = contract.resource.as_ref();
    let witness = contract.observer().map(|it| it.source());
    lines.extend(resource.map(|rule| {
        let read = witness.as_ref().map(|it| format!(", which Sayso reads from {}", it.raw()));
        ("Acts on", format!("{}{}", code(&rule.id), read.unwrap_or_default()))
    }));
    lines.push((
        "Tenant",
        match contract.has_tenant_boundary() {
            true => "only the delegation's own resources".into(),
            false => "not checked: an agent may name any resource".into(),
        },
    ));
    for it in &contract.require {
        let message = it.message.as_ref().map(|it| format!(" ({})", it.raw()));
        lines.push(("Only if", code(&it.that) + &message.unwrap_or_default()));
    }
    lines.extend(contract.amount.as_ref().map(|it| {
        ("Amount", format!("{}, in {} units of {}", code(&it.value), it.unit, code(&it.currency)))
    }));
    for cap in &contract.caps {
        let per = cap.per.as_ref().map_or("tenant".into(), code);
        let over = if cap.over == Over::Deny { "denied" } else { "a person decides" };
        lines.push((
            "At most",
            format!("{} in {} for each {per}; above that, {over}", cap.ceiling(), cap.window),
        ));
    }
    lines.extend(
        contract.max_calls.map(|it| ("At most", format!("{} calls in {}", it.calls, it.per))),
    );
    for it in &contract.targets {
        lines.push((
            "Sends to",
            format!(
                "the {} in {}; one that nothing vouches for needs a person",
                it.kind.raw(),
                code(&it.value)
            ),
        ));
    }
    for it in &contract.vouches {
        lines.push(("Vouches", format!("for each {} in {}", it.kind.raw(), code(&it.value))));
    }
    if !contract.is_read() {
        let own = if contract.allows_self_approval() { "even" } else { "but not" };
        lines.push((
            "Approver",
            format!("anybody in {}, {own} for their own agent", contract.owner),
        ));
        lines.push((
            "Afterward",
            match &contract.verify {
                Some(it) => format!("a second reading must show {}", code(&it.expect)),
                None => "nothing checks that it happened".into(),
            },
        ));
    }
    if !contract.data.is_empty() {
        lines.push(("Data", joined(&contract.data, ", ")));
    }
    if !contract.workflows.is_empty() {
        lines.push(("Workflows", joined(&contract.workflows, ", ")));
    }
    lines
}

fn effect(contract: &Contract) -> String {
    match contract.effect {
        EffectClass::Read => "only reads, so by default nobody is asked",
        EffectClass::Write => "changes something, so by default a person is asked",
        EffectClass::Destructive => "may destroy something, so by default a person is asked",
        EffectClass::Financial => "moves money; by default a person is asked above the limit",
    }
    .into()
}

fn code(expression: &Cel) -> String {
    joined(expression.raw().split_whitespace(), " ")
}
