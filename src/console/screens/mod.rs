//! The screens, their lists, and what every kind of item must be able to say about itself.

pub mod admissions;
pub mod adoption;
pub mod approvals;
mod audit;
mod call;
mod capabilities;
pub mod contracts;
pub mod delegate;
mod delegations;
mod deliveries;
pub mod drift;
pub mod drift_decisions;
pub mod effects;
mod grants;
pub mod offers;
pub mod providers;
pub mod report;
mod scopes;
mod skills;
pub mod stops;
pub mod timeline;
mod verification;
mod version;
mod waiver;
pub mod withdrawal;

use std::sync::Arc;

use serde_json::Value;

use super::context::Context;
use super::dialog::Step;
use super::keys::Action;
use super::request::Subject;
use crate::api::Counts;
use crate::cards::{Doc, Line};
use crate::model::digest::Digest;
use crate::model::listing::CallFilter;
use crate::model::problem::Outcome;
use crate::model::stop::StopScope;
use crate::model::text::Text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumIter)]
pub enum Screen {
    Approvals,
    Admissions,
    Drift,
    Effects,
    Capabilities,
    Audit,
    Report,
}

impl Screen {
    pub fn lists(self) -> &'static [List] {
        match self {
            Self::Approvals => &[List::Approvals],
            Self::Admissions => &[List::Admissions, List::Tools, List::Skills],
            Self::Drift => &[List::Drift],
            Self::Effects => &[List::Effects, List::Incidents],
            Self::Capabilities => {
                &[List::Capabilities, List::Delegations, List::Grants, List::Stops, List::Providers]
            }
            Self::Audit => &[List::Audit, List::Calls, List::Pages],
            Self::Report => &[List::Report],
        }
    }

    pub fn action(self) -> Action {
        match self {
            Self::Approvals => Action::Approvals,
            Self::Admissions => Action::Admissions,
            Self::Drift => Action::Drift,
            Self::Effects => Action::Effects,
            Self::Capabilities => Action::Capabilities,
            Self::Audit => Action::Audit,
            Self::Report => Action::Report,
        }
    }

    /// How much on it needs me.
    pub fn count(self, counts: &Counts) -> u64 {
        match self {
            Self::Approvals => counts.approvals,
            Self::Admissions => counts.admissions,
            Self::Drift => counts.drift,
            Self::Effects => counts.incidents,
            Self::Capabilities => counts.capabilities,
            Self::Audit => counts.deliveries_failing,
            Self::Report => 0,
        }
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumIter, strum::IntoStaticStr,
)]
#[strum(serialize_all = "lowercase")]
pub enum List {
    Approvals,
    Admissions,
    Tools,
    Skills,
    Drift,
    Effects,
    Incidents,
    Capabilities,
    Delegations,
    Grants,
    Stops,
    Providers,
    Audit,
    Calls,
    Pages,
    Report,
}

pub struct About {
    pub title: &'static str,
    /// The first is the item's status, wherever items can leave the list.
    pub columns: &'static [&'static str],
    /// What it says when empty, and what to do next. `{name}` stands for an action's key.
    pub empty: (&'static str, &'static str),
}

impl List {
    pub fn of(subject: &Subject) -> Self {
        match subject {
            Subject::Call(_) => Self::Approvals,
            Subject::Timeline(_) => Self::Audit,
            Subject::Capability(..) => Self::Capabilities,
            Subject::Skill(..) => Self::Skills,
            Subject::Incident(_) => Self::Incidents,
            Subject::Delegation(_) => Self::Delegations,
            Subject::Grant(_) => Self::Grants,
            Subject::Stop(_) => Self::Stops,
            Subject::Drift(_) => Self::Drift,
            Subject::Delivery(_) => Self::Pages,
        }
    }

    /// Its name after `:`.
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn about(self) -> &'static About {
        match self {
            Self::Approvals => &approvals::APPROVALS,
            Self::Admissions => &admissions::ADMISSIONS,
            Self::Tools => &contracts::TOOLS,
            Self::Skills => &skills::SKILLS,
            Self::Drift => &drift::DRIFT,
            Self::Effects => &effects::EFFECTS,
            Self::Incidents => &effects::INCIDENTS,
            Self::Capabilities => &capabilities::CAPABILITIES,
            Self::Delegations => &delegations::DELEGATIONS,
            Self::Grants => &grants::GRANTS,
            Self::Stops => &stops::STOPS,
            Self::Providers => &providers::PROVIDERS,
            Self::Audit => &audit::AUDIT,
            Self::Calls => &audit::CALLS,
            Self::Pages => &deliveries::DELIVERIES,
            Self::Report => &report::REPORT,
        }
    }

    pub fn screen(self) -> Screen {
        let mut screens = <Screen as strum::IntoEnumIterator>::iter();
        screens.find(|screen| screen.lists().contains(&self)).unwrap_or(Screen::Approvals)
    }

    /// Whether even an allowed read changes it.
    pub fn follows_traffic(self) -> bool {
        matches!(self, Self::Audit | Self::Calls)
    }

    /// What can be started here without an item.
    pub fn starts(self) -> &'static [Action] {
        match self {
            Self::Delegations => &[Action::Delegate, Action::Stop],
            Self::Audit => &[Action::Verify],
            _ if self.screen() == Screen::Capabilities => &[Action::Stop],
            _ => &[],
        }
    }
}

/// An item in a list.
pub trait Row: Send + Sync {
    /// What tells it from every other item, however the list moves.
    fn key(&self) -> String;

    fn cells(&self, context: &Context) -> Vec<Line>;

    fn target(self: Arc<Self>) -> Target;

    /// What is said once, above all the rows that share it.
    fn banner(&self) -> Option<Text> {
        None
    }

    /// The number that a column sorts by, where its text would sort wrongly.
    fn number(&self, _column: usize) -> Option<i64> {
        None
    }

    fn rank(&self, column: usize, context: &Context) -> (Option<i64>, Option<String>) {
        (self.number(column), self.cells(context).get(column).map(Line::text))
    }
}

/// Where an item's card comes from.
#[derive(Clone)]
pub enum Target {
    Remote(Subject),
    /// The list already holds all that there is to show.
    Local(Arc<dyn Card>),
}

impl Target {
    pub fn id(&self) -> String {
        match self {
            Self::Remote(subject) => subject.id().to_owned(),
            Self::Local(card) => card.id(),
        }
    }
}

/// An action that an item is in a state for, and whether I may take it.
pub type Offer = (Action, Outcome<()>);

/// An item in full.
pub trait Card: Send + Sync {
    fn id(&self) -> String;

    /// What a decision on it names.
    fn digest(&self) -> Option<Digest> {
        None
    }

    fn status(&self, context: &Context) -> Line;

    fn write(&self, doc: &mut Doc, context: &Context);

    fn json(&self) -> Value;

    /// What the copy key takes, and what to call it.
    fn copied(&self) -> (String, String) {
        (self.id(), self.id())
    }

    /// Whom a stop placed from here is likely to be meant for.
    fn parties(&self) -> Vec<StopScope> {
        Vec::new()
    }

    /// The ways of looking at it that deserve a place in the footer.
    fn views(&self) -> &'static [Action] {
        &[]
    }

    fn links(&self) -> Vec<(Action, Subject)> {
        Vec::new()
    }

    /// The calls that it sums up.
    fn calls(&self) -> Option<CallFilter> {
        None
    }

    fn offers(&self, _context: &Context) -> Vec<Offer> {
        Vec::new()
    }

    /// Why an action is no longer offered, where there is more to say than the status: who
    /// decided first.
    fn why_not(&self, _action: Action, _context: &Context) -> Option<String> {
        None
    }

    /// Starts an action that it offers.
    fn begin(self: Arc<Self>, _action: Action, _context: &Context) -> Option<Step> {
        None
    }
}
