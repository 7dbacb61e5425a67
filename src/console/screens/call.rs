//! The card of a call: what is asked, why it was held, and what became of it.

use std::sync::Arc;

use serde_json::Value;

use super::grounds::{evidence, grounds};
use super::{Card, Context, Offer, approvals, effects};
use crate::api::CallDetail;
use crate::console::keys::Action;
use crate::console::request::Subject;
use crate::console::state::dialog::Step;
use crate::console::text::{Doc, Line, joined};
use crate::console::theme::Tone;
use crate::model::call::{CallState, CallStatus, CallView};
use crate::model::contract::EffectClass;
use crate::model::digest::Digest;
use crate::model::effect::EffectState;
use crate::model::json::to_value;
use crate::model::problem::ProblemCode;
use crate::model::stop::StopScope;

impl Card for CallDetail {
    fn id(&self) -> String {
        self.call.id.to_string()
    }

    fn digest(&self) -> Option<Digest> {
        Some(self.call.digest)
    }

    fn status(&self, context: &Context) -> Line {
        status(&self.call, context)
    }

    fn write(&self, doc: &mut Doc, context: &Context) {
        let call = &self.call;
        if call.state == CallState::Held {
            brief(self, doc, context);
        } else {
            headline(call, doc);
            doc.gap();
            doc.line(progress(call));
            outcome(self, doc, context);
            effects::reported_and_observed(self, doc, context);
            doc.gap();
            grounds(self, doc, context);
            evidence(self, doc, context);
        }
        doc.heading("Bound to", "");
        doc.field("Purpose", call.request.purpose.as_ref());
        let version = call.request.version.map(|it| Tone::Muted.of(it.short()));
        let capability = call.request.capability.as_ref().map(|id| id.as_str());
        doc.field("Capability", Line::join([capability.into(), version.into()], " · "));
        doc.field("Delegation", format!("{}, issued by {}", call.request.delegation, call.issuer));
        doc.field("Grant", call.grant.as_ref().map(|id| id.as_str()));
        doc.field("Digest", call.digest.short());
    }

    fn json(&self) -> Value {
        to_value(self)
    }

    fn links(&self) -> Vec<(Action, Subject)> {
        let request = &self.call.request;
        let guard = self.call.hold.as_ref().and_then(|hold| hold.incident.clone());
        let incident = self.incidents.last().map(|it| it.id.clone()).or(guard);
        let earlier =
            self.call.hold.as_ref().and_then(|hold| hold.doubt.clone().or(hold.replaces.clone()));
        let version = request.capability.clone().map(|id| Subject::Capability(id, request.version));
        let links = [
            incident.map(|id| (Action::ToIncident, Subject::Incident(id))),
            Some((Action::ToTimeline, Subject::Timeline(self.call.id.clone()))),
            version.map(|version| (Action::ToCapability, version)),
            Some((Action::ToDelegation, Subject::Delegation(request.delegation.clone()))),
            earlier.map(|id| (Action::ToCall, Subject::Call(id))),
        ];
        links.into_iter().flatten().collect()
    }

    fn parties(&self) -> Vec<StopScope> {
        let request = &self.call.request;
        let parties = [
            Some(StopScope::Agent(request.agent.clone())),
            Some(StopScope::User(request.user.clone())),
            request.tenant.clone().map(StopScope::Tenant),
            self.call.provider.clone().map(StopScope::Provider),
        ];
        parties.into_iter().flatten().collect()
    }

    fn offers(&self, context: &Context) -> Vec<Offer> {
        let (call, me) = (&self.call, context.me);
        let mut offers = Vec::new();
        if call.state.is_open() {
            let unseen = ProblemCode::Conflict.because("its arguments cannot be shown");
            let approve = call.check_approver(me, context.now).map(drop);
            let approve = approve.and(self.arguments.as_ref().map(drop).ok_or(unseen));
            offers.push((Action::Approve, approve));
            offers.push((Action::Deny, call.check_denier(me, context.now).map(drop)));
        }
        if let Some(owner) = call.owner.as_ref().filter(|_| call.can_be_settled()) {
            offers.push((Action::Settle, me.require_owner(owner)));
        }
        offers
    }

    fn why_not(&self, action: Action, context: &Context) -> Option<String> {
        let decides = matches!(action, Action::Approve | Action::Deny);
        let refusal = self.call.check_denier(context.me, context.now).err();
        refusal.filter(|_| decides).map(|problem| problem.to_string())
    }

    fn begin(self: Arc<Self>, action: Action, _: &Context) -> Option<Step> {
        match action {
            Action::Approve => approvals::approve(self),
            Action::Deny => Some(approvals::deny(self)),
            Action::Settle => Some(effects::settle(self)),
            _ => None,
        }
    }
}

pub(super) fn status(call: &CallView, context: &Context) -> Line {
    match (call.state, &call.hold) {
        (CallState::Held, Some(hold)) => {
            let signed = hold.unexpired(context.now).count();
            let tally = (hold.quorum > 1).then(|| format!(" {signed}/{}", hold.quorum));
            match call.check_approver(context.me, context.now) {
                Ok(_) => (Line::from("● held") + tally).toned(Tone::Warning),
                Err(_) => Line::from("○ held") + tally,
            }
        }
        (CallState::Held | CallState::Approved | CallState::Running, _) => {
            Tone::Accent.of(format!("… {}", call.state))
        }
        (CallState::Denied, _) => Tone::Danger.of("✗ denied"),
        (CallState::Expired | CallState::Withdrawn | CallState::Voided, _) => {
            Tone::Muted.of(format!("- {}", call.state))
        }
        _ if call.is_unconfirmed_failure() => effects::in_doubt(),
        _ => effects::verdict(call.state, call.effect_state(), call.settlement.as_ref()),
    }
}

pub(super) fn class(class: EffectClass) -> Line {
    match class {
        EffectClass::Read => Tone::Plain.of(class),
        EffectClass::Write => Tone::Warning.of(class),
        EffectClass::Destructive | EffectClass::Financial => Tone::Danger.of(class),
    }
}

/// What a decision is made on.
pub(super) fn brief(detail: &CallDetail, doc: &mut Doc, context: &Context) {
    headline(&detail.call, doc);
    evidence(detail, doc, context);
    doc.gap();
    grounds(detail, doc, context);
}

pub(super) fn headline(call: &CallView, doc: &mut Doc) {
    let request = &call.request;
    let on = (!request.resources.is_empty())
        .then(|| Tone::Muted.of("on ") + Tone::Strong.of(joined(&request.resources, ", ")));
    let what = [
        Some(Tone::Strong.of(request.tool.raw())),
        request.amount.map(|amount| Tone::Strong.of(amount)),
        on,
        call.class.map(|it| Tone::Muted.of("· ") + class(it)),
    ];
    doc.line(Line::join(what.into_iter().flatten(), " "));
    let who = [
        Some(Line::from(request.agent.as_str()) + Tone::Muted.of(" for ") + request.user.as_str()),
        request.tenant.as_ref().map(|it| Tone::Muted.of("tenant ") + it.as_str()),
        request.workflow.as_ref().map(|it| Tone::Muted.of("workflow ") + it.as_str()),
    ];
    doc.line(Line::join(who.into_iter().flatten(), " · "));
}

/// The steps from the decision to the effect, as far as it has come.
fn progress(call: &CallView) -> Line {
    let done = |step: &str| Tone::Good.of(format!("✓ {step}"));
    let ahead = |step: &str| Tone::Muted.of(format!("○ {step}"));
    let decided = done(if call.hold.is_some() { "approved" } else { "allowed" });
    let steps = match call.state {
        CallState::Held => vec![ahead("approved")],
        CallState::Approved => vec![decided, ahead("sent"), ahead("result"), ahead("effect")],
        CallState::Running => vec![decided, done("sent"), ahead("result"), ahead("effect")],
        CallState::Succeeded | CallState::Failed | CallState::Unknown => {
            let result = effects::verdict(call.state, None, None);
            let effect = call.effect_state().map(|state| match state {
                EffectState::NoVerifier => Tone::Muted.of("- no verifier"),
                state => effects::effect(state),
            });
            vec![decided, done("sent"), result, effect.into()]
        }
        ended => vec![Tone::Danger.of(format!("✗ {ended}")), "nothing was sent".into()],
    };
    Line::join(steps, " → ")
}

fn outcome(detail: &CallDetail, doc: &mut Doc, context: &Context) {
    let call = &detail.call;
    if call.state == CallState::Approved {
        let left = call.due_at.map(|due| context.countdown(due));
        doc.line(Line::join(["It runs when the agent asks again".into(), left.into()], " · "));
        return;
    }
    match call.hold.as_ref().and_then(|hold| hold.denial.as_ref()) {
        Some(denial) => doc.field("Denied", context.remark(denial)),
        None => {
            let code = call.reason.map(|reason| Tone::Muted.of(format!("[{reason}]")));
            doc.field("Because", Line::join([call.message.as_ref().into(), code.into()], " "));
        }
    }
    doc.field("Detail", call.detail.as_ref());
    if let Some(settlement) = &call.settlement {
        let word = if settlement.happened { "it happened, " } else { "it did not happen, " };
        doc.field("Settled", Tone::Strong.of(word) + context.remark(&settlement.remark));
    }
    for incident in &detail.incidents {
        doc.field("Incident", format!("{} is {}", incident.id, incident.state));
    }
}
