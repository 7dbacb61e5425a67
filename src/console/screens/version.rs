//! The card of a capability version: its contract, its receipt and the tool that it pins.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Card, Context, Offer, admissions, call, capabilities, definition, findings, providers,
};
use crate::api::CapabilityDetail;
use crate::console::keys::Action;
use crate::console::request::{Act, Subject, Withdraw};
use crate::console::state::dialog::Step;
use crate::console::text::{Doc, Line, counted, joined};
use crate::console::theme::Tone;
use crate::model::capability::{Capability, Lifecycle, Receipt};
use crate::model::digest::Digest;
use crate::model::json::to_value;
use crate::model::source::Source;
use crate::model::stop::StopScope;
use crate::model::user::Role;

impl Card for CapabilityDetail {
    fn id(&self) -> String {
        self.capability.id.to_string()
    }

    fn digest(&self) -> Option<Digest> {
        Some(self.capability.digest)
    }

    fn status(&self, _: &Context) -> Line {
        status(self.capability.state)
    }

    fn write(&self, doc: &mut Doc, context: &Context) {
        write(self, doc, context);
    }

    fn json(&self) -> Value {
        to_value(self)
    }

    fn links(&self) -> Vec<(Action, Subject)> {
        let before =
            self.replaces.iter().map(|it| Subject::Capability(it.id.clone(), Some(it.digest)));
        let version = &self.capability;
        // Sayso itself suspends only for drift, and a capability's id names its newest item.
        let by_sayso = version.halt.as_ref().is_some_and(|halt| halt.by.is_none());
        let drift = version.id.as_str().parse().ok().filter(|_| by_sayso).map(Subject::Drift);
        before
            .map(|it| (Action::ToCapability, it))
            .chain(drift.map(|it| (Action::ToDrift, it)))
            .collect()
    }

    fn parties(&self) -> Vec<StopScope> {
        vec![StopScope::Provider(self.capability.contract.provider.clone())]
    }

    fn offers(&self, context: &Context) -> Vec<Offer> {
        let (me, version) = (context.me, &self.capability);
        let as_reviewer = |action| (action, me.require(&[Role::Reviewer]));
        let revoke = (Action::Revoke, me.require(&[Role::Operator]));
        let mut offers = match version.state {
            Lifecycle::Retired => Vec::new(),
            Lifecycle::Suspended => vec![as_reviewer(Action::Resume), revoke],
            Lifecycle::Admitted | Lifecycle::Monitored => {
                let may = revoke.1.clone().or_else(|_| me.require_owner(&version.contract.owner));
                vec![(Action::Suspend, may), revoke, as_reviewer(Action::Renew)]
            }
            _ => [Action::Admit, Action::Qualify, Action::Reject].map(as_reviewer).into(),
        };
        offers.push(as_reviewer(Action::Edit));
        offers
    }

    fn why_not(&self, action: Action, context: &Context) -> Option<String> {
        let Capability { id, state, halt, admission, .. } = &self.capability;
        if let Some(halt) = halt {
            return Some(format!("{id} was {state} {}", context.remark(halt).text()));
        }
        let admission = admission.as_ref().filter(|_| action == Action::Admit)?;
        let (by, when) = (context.name(&admission.by), context.when(admission.at));
        Some(format!("{id} was admitted by {by} {when}."))
    }

    fn begin(self: Arc<Self>, action: Action, _: &Context) -> Option<Step> {
        let (id, digest) = (self.capability.id.clone(), self.capability.digest);
        Some(match action {
            Action::Admit | Action::Renew => admissions::admit(self),
            Action::Qualify => Act::Qualify(id).into(),
            Action::Reject => admissions::reject(self),
            Action::Resume => capabilities::resume(self),
            Action::Suspend => Withdraw::Suspend(id, digest).into(),
            Action::Revoke => Withdraw::Retire(id, digest).into(),
            Action::Edit => {
                Step::Edit(Source::new(&format!("{id}.toml"), self.capability.contract_text.raw()))
            }
            _ => return None,
        })
    }
}

pub(super) fn status(state: Lifecycle) -> Line {
    match state {
        Lifecycle::Proposed => Tone::Plain.of("○ proposed"),
        Lifecycle::Inspected => Tone::Danger.of("✗ inspected"),
        Lifecycle::Qualified => Tone::Warning.of("● qualified"),
        Lifecycle::Admitted | Lifecycle::Monitored => Tone::Good.of(format!("✓ {state}")),
        Lifecycle::Suspended => Tone::Danger.of("! suspended"),
        Lifecycle::Retired => Tone::Muted.of("- retired"),
    }
}

pub(super) fn write(detail: &CapabilityDetail, doc: &mut Doc, context: &Context) {
    let (version, contract) = (&detail.capability, &detail.capability.contract);
    let title =
        Tone::Strong.of(&version.id) + Tone::Muted.of(format!(" version {}", version.number));
    doc.line(Line::join([title, call::class(contract.effect)], " · "));
    capabilities::standing(detail, doc);
    doc.gap();
    doc.field("Halted", version.halt.as_ref().map(|it| context.remark(it).toned(Tone::Danger)));
    capabilities::usage(detail, doc, context);
    let alias =
        (version.name != contract.tool).then(|| format!(", which agents see as {}", version.name));
    doc.field("Tool", Line::from(&contract.tool) + format!(" on {}", contract.provider) + alias);
    doc.field("Owner", contract.owner.as_str());
    let replaces = detail.replaces.as_ref();
    doc.field(
        "Replaces",
        replaces.map(|it| format!("version {}, which admitting retires", it.number)),
    );
    for (at, gap) in detail.evidence_gaps.iter().enumerate() {
        doc.field(if at == 0 { "Gaps" } else { "" }, Tone::Warning.of("! ") + gap.explain());
    }
    findings::write(&detail.findings, doc);
    doc.field("Waived", version.waived().map(|it| context.remark(it)));
    doc.must_be_read();
    match &version.receipt {
        Some(receipt) => write_receipt(receipt, doc, context),
        None => {
            doc.heading("No receipt yet", "");
            doc.line(context.key(Action::Qualify) + " runs the checks; admitting runs them first.");
        }
    }
    definition::write(&version.pin.definition, doc);
    doc.heading("Contract", "");
    doc.quote(version.contract_text.raw(), Tone::Plain);
    doc.heading("Pinned provider", "a name that it reports proves nothing");
    providers::identity(&version.pin.identity, doc);
    doc.gap();
    let proposed =
        format!("by {} {}", context.name(&version.proposed_by), context.when(version.proposed_at));
    doc.field("Proposed", proposed);
    let admitted = version.admission.as_ref();
    doc.field(
        "Admitted",
        admitted.map(|it| format!("by {} {}", context.name(&it.by), context.when(it.at))),
    );
    doc.field("Digest", version.digest.short());
}

pub(super) fn write_receipt(receipt: &Receipt, doc: &mut Doc, context: &Context) {
    let mark = |good| if good { Tone::Good.of("✓ ") } else { Tone::Danger.of("✗ ") };
    let verdict = if receipt.passed { Tone::Good.of("passed") } else { Tone::Danger.of("failed") };
    doc.gap();
    doc.line(
        Tone::Heading.of("Receipt  ")
            + verdict
            + Tone::Muted.of(format!(" {}", context.when(receipt.at))),
    );
    let tone = if receipt.unexpected_grants > 0 { Tone::Danger } else { Tone::Plain };
    let figures = [
        format!("{} of {} run", receipt.executed, counted(receipt.total, "case")).into(),
        counted(receipt.denials, "denial").into(),
        tone.of(counted(receipt.unexpected_grants, "unexpected grant")),
    ];
    doc.line(Line::join(figures, " · "));
    for check in &receipt.checks {
        if let Some(failure) = &check.failure {
            doc.hanging(mark(false), Line::from(&check.name) + ": " + failure);
        }
    }
    let passed = receipt.checks.iter().filter(|it| it.failure.is_none()).map(|it| &it.name);
    if let Some(passed) = Some(joined(passed, ", ")).filter(|it| !it.is_empty()) {
        doc.hanging(mark(true), passed);
    }
    for case in &receipt.cases {
        let as_expected = case.actual == Some(case.expected);
        let result = match case.actual {
            Some(actual) if as_expected => Tone::Muted.of(actual),
            Some(actual) => {
                Tone::Danger.of(format!("{actual}, not {}: {}", case.expected, case.detail))
            }
            None => Tone::Warning.of(format!("not run: {}", case.detail)),
        };
        doc.hanging(mark(as_expected), Line::from(&case.name) + "  " + result);
    }
}
