//! What can be done with a call, and where its card leads.

use std::sync::Arc;

use serde_json::Value;

use super::{Card, Offer, approvals, effects, offers};
use crate::api::CallDetail;
use crate::cards::{Doc, Line, call};
use crate::console::context::Context;
use crate::console::dialog::Step;
use crate::console::keys::Action;
use crate::console::request::Subject;
use crate::model::call::{CallStatus, CallView};
use crate::model::digest::Digest;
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
        call::write(self, doc, context);
    }

    fn json(&self) -> Value {
        to_value(self)
    }

    fn links(&self) -> Vec<(Action, Subject)> {
        let request = &self.call.request;
        let guard = self.call.hold.as_ref().and_then(|hold| hold.incident.clone());
        let incident = self.incidents.last().map(|it| it.id.clone()).or(guard);
        let earlier =
            self.call.hold.as_ref().and_then(|hold| {
                hold.offer.clone().or(hold.doubt.clone()).or(hold.replaces.clone())
            });
        let earlier = earlier.or(request.in_place_of.clone());
        let version = request.capability.clone().map(|id| Subject::Capability(id, request.version));
        let (unvouched, vouched): (Vec<_>, Vec<_>) =
            self.call.targets.iter().partition(|it| it.is_unvouched());
        let source = unvouched.into_iter().chain(vouched).find_map(|it| it.source());
        let links = [
            incident.map(|id| (Action::ToIncident, Subject::Incident(id))),
            Some((Action::ToTimeline, Subject::Timeline(self.call.id.clone()))),
            version.map(|version| (Action::ToCapability, version)),
            Some((Action::ToDelegation, Subject::Delegation(request.delegation.clone()))),
            source.map(|it| (Action::ToSource, Subject::Call(it.call.clone()))),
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
            let is_shown = self.arguments.as_ref().map(drop).ok_or(unseen);
            offers.push((
                Action::Approve,
                call.check_approver(me, context.now).and(is_shown.clone()),
            ));
            offers.push((Action::Deny, call.check_denier(me, context.now).map(drop)));
            offers.push((Action::CounterOffer, call.check_offerer(me, context.now).and(is_shown)));
        }
        if let Some(owner) = call.owner.as_ref().filter(|_| call.can_be_settled()) {
            offers.push((Action::Settle, me.require_owner(owner)));
        }
        offers
    }

    fn why_not(&self, action: Action, context: &Context) -> Option<String> {
        let decides = matches!(action, Action::Approve | Action::Deny | Action::CounterOffer);
        let refusal = self.call.check_denier(context.me, context.now).err();
        refusal.filter(|_| decides).map(|problem| problem.to_string())
    }

    fn begin(self: Arc<Self>, action: Action, _: &Context) -> Option<Step> {
        match action {
            Action::Approve => approvals::approve(self),
            Action::Deny => Some(approvals::deny(self)),
            Action::CounterOffer => offers::edit(self),
            Action::Settle => Some(effects::settle(self)),
            _ => None,
        }
    }
}

pub(super) fn status(call: &CallView, context: &Context) -> Line {
    call::status(call, context.now, call.check_approver(context.me, context.now).is_ok())
}
