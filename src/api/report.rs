//! A period's calls, summed up.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::model::effect::EffectState;
use crate::model::ids::{AgentName, Tenant};
use crate::model::incident::IncidentKind;
use crate::model::listing::CallFilter;
use crate::model::money::Money;
use crate::model::text::Text;
use crate::model::time::Timestamp;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ReportFilter {
    /// Seven days before `until`, unless given.
    pub since: Option<Timestamp>,
    /// Now, unless given.
    pub until: Option<Timestamp>,
    pub agent: Option<AgentName>,
    pub tenant: Option<Tenant>,
}

/// A call belongs to the period in which it was made, whenever it was decided.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Report {
    pub since: Timestamp,
    pub until: Timestamp,
    pub agent: Option<AgentName>,
    pub tenant: Option<Tenant>,
    #[serde(flatten)]
    pub total: Tally,
    /// Of the calls that succeeded and whose effect nothing speaks against, by currency.
    pub money: Vec<Money>,
    /// Of the calls that were sent, and may or may not have taken effect.
    pub money_in_doubt: Vec<Money>,
    pub effects: BTreeMap<EffectState, u64>,
    pub incidents: BTreeMap<IncidentKind, u64>,
    /// Held calls alone. One that several rules held counts for each.
    pub by_rule: BTreeMap<Text, Tally>,
    pub by_capability: BTreeMap<Text, Tally>,
    pub by_agent: BTreeMap<Text, Tally>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Tally {
    pub calls: u64,
    /// Denied by a gate or by policy.
    pub refused: u64,
    /// Put to a person.
    pub held: u64,
    pub approved: u64,
    /// Denied by a person.
    pub denied: u64,
    /// Answered with a counter-offer.
    pub offered: u64,
    /// Nobody decided in time.
    pub expired: u64,
    pub waiting: u64,
    /// From 0 to 1, of those that people decided.
    pub share_approved: Option<f64>,
    pub median_seconds_to_decide: Option<f64>,
    /// The time within which nine of ten were decided.
    pub p90_seconds_to_decide: Option<f64>,
    /// Nearly always approved within seconds, so a grant or a policy may do as well.
    pub is_routine: bool,
    /// The calls in each of the equal parts of the period, oldest first.
    pub series: Vec<u64>,
}

impl Report {
    /// The calls that it sums up.
    pub fn scope(&self) -> CallFilter {
        let (agent, tenant) = (self.agent.clone(), self.tenant.clone());
        CallFilter {
            since: Some(self.since),
            until: Some(self.until),
            agent,
            tenant,
            ..CallFilter::default()
        }
    }
}
