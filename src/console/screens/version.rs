//! What can be done with a capability version, and where its card leads.

use std::sync::Arc;

use serde_json::Value;

use super::{Card, Offer, admissions, capabilities};
use crate::api::CapabilityDetail;
use crate::cards::{Doc, Line, Tone, version};
use crate::console::context::Context;
use crate::console::dialog::Step;
use crate::console::keys::Action;
use crate::console::request::{Act, Subject, Withdraw};
use crate::model::capability::{Capability, Lifecycle};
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
        version::status(self.capability.state)
    }

    fn write(&self, doc: &mut Doc, context: &Context) {
        if context.preferences.sources {
            return version::texts(&self.capability, doc, context);
        }
        version::brief(self, doc, context);
        doc.gap();
        doc.line(
            context.key(Action::Sources)
                + Tone::Muted.of(" shows the schema, the contract's TOML and the pins."),
        );
    }

    fn views(&self) -> &'static [Action] {
        &[Action::Sources]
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
