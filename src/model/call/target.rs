//! Where a call sends something, and where that value came from.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::ids::CallId;
use crate::model::text::Text;
use crate::model::time::Timestamp;

/// A payee, a recipient, a URL. Its value is part of a payload.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Target {
    pub kind: Text,
    pub value: Text,
}

/// What is known of one target, without its value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TargetCheck {
    /// The place of its `[[target]]` in the contract.
    pub rule: usize,
    #[serde(flatten)]
    pub origin: TargetOrigin,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "origin", rename_all = "kebab-case")]
pub enum TargetOrigin {
    Purpose,
    Vouched {
        by: EarlierResult,
    },
    /// Nothing vouches for it. The rest only explain that further.
    Unvouched,
    Seen {
        first_in: EarlierResult,
    },
    SeenNowhere,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct EarlierResult {
    pub call: CallId,
    pub tool: Text,
    pub at: Timestamp,
}

impl TargetCheck {
    pub fn is_unvouched(&self) -> bool {
        !matches!(self.origin, TargetOrigin::Purpose | TargetOrigin::Vouched { .. })
    }

    pub fn source(&self) -> Option<&EarlierResult> {
        match &self.origin {
            TargetOrigin::Vouched { by: source } | TargetOrigin::Seen { first_in: source } => {
                Some(source)
            }
            _ => None,
        }
    }
}
