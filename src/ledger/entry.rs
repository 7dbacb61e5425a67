//! A record as it is listed for people.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::{Actor, RecordKind};
use crate::model::ids::AgentName;
use crate::model::text::Text;
use crate::model::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LedgerEntry {
    pub seq: i64,
    pub at: Timestamp,
    pub kind: RecordKind,
    pub actor: Actor,
    pub subject: Text,
    pub data: Value,
}

impl LedgerEntry {
    /// Those of its request or its look-up.
    pub fn resources(&self) -> Vec<Text> {
        let lists = [&self.data["request"]["resources"], &self.data["resources"]];
        let items = lists.into_iter().filter_map(Value::as_array).flatten();
        items.filter_map(Value::as_str).map(Text::from).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LedgerFilter {
    pub subject: Option<Text>,
    pub kind: Option<RecordKind>,
    /// The kinds that start with this word and a dot, such as `call` or `user`.
    pub family: Option<Text>,
    #[param(value_type = Option<String>)]
    pub actor: Option<Actor>,
    /// What this agent did, and what was recorded of its calls, incidents and delegations.
    pub agent: Option<AgentName>,
    pub since: Option<Timestamp>,
    /// Only those from before this.
    pub until: Option<Timestamp>,
    /// Only those whose `seq` is greater.
    pub after: Option<i64>,
    /// Only those whose `seq` is no greater.
    pub through: Option<i64>,
}
