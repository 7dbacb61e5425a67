//! A record as it is listed for people.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::{Actor, RecordKind};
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

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LedgerFilter {
    pub subject: Option<Text>,
    pub kind: Option<RecordKind>,
    /// The kinds that start with this word and a dot, such as `call` or `user`.
    pub family: Option<Text>,
    #[param(value_type = Option<String>)]
    pub actor: Option<Actor>,
}
