//! The parts of a request that travel in its URL.

use utoipa::IntoParams;
use utoipa::openapi::path::{Parameter, ParameterIn};

use super::{CapabilityFilter, Earlier, ReportFilter, WhichVersion};
use crate::ledger::LedgerFilter;
use crate::model::ids::{
    CallId, CapabilityId, DelegationId, DeliveryId, DriftId, GrantId, IncidentId, ProviderName,
    SkillName, StopId, UserName,
};
use crate::model::listing::{CallFilter, Listing};

/// What stands for `{id}` in a path. Under `/v1/me/` it is the caller's own name.
pub trait PathId: Sized + Send + Sync + 'static {
    fn parse(text: &str) -> Result<Self, String>;
    fn text(&self) -> &str;
}

impl PathId for () {
    fn parse(_: &str) -> Result<Self, String> {
        Ok(())
    }

    fn text(&self) -> &str {
        ""
    }
}

macro_rules! path_ids {
    ($($id:ty),*) => {$(
        impl PathId for $id {
            fn parse(text: &str) -> Result<Self, String> {
                text.parse()
            }

            fn text(&self) -> &str {
                self.as_str()
            }
        }
    )*};
}

path_ids!(
    CallId,
    CapabilityId,
    DelegationId,
    DeliveryId,
    DriftId,
    GrantId,
    IncidentId,
    ProviderName,
    SkillName,
    StopId,
    UserName
);

/// A query string. A pair of them shares one string.
pub trait Query: Sized + Send + 'static {
    fn parse(text: &str) -> Result<Self, String>;
    fn encode(&self) -> String;
    fn parameters() -> Vec<Parameter>;
}

impl Query for () {
    fn parse(_: &str) -> Result<Self, String> {
        Ok(())
    }

    fn encode(&self) -> String {
        String::new()
    }

    fn parameters() -> Vec<Parameter> {
        vec![]
    }
}

impl<A: Query, B: Query> Query for (A, B) {
    fn parse(text: &str) -> Result<Self, String> {
        Ok((A::parse(text)?, B::parse(text)?))
    }

    fn encode(&self) -> String {
        format!("{}&{}", self.0.encode(), self.1.encode()).trim_matches('&').to_owned()
    }

    fn parameters() -> Vec<Parameter> {
        A::parameters().into_iter().chain(B::parameters()).collect()
    }
}

macro_rules! queries {
    ($($query:ty),*) => {$(
        impl Query for $query {
            fn parse(text: &str) -> Result<Self, String> {
                let pairs = serde_urlencoded::Deserializer::new(url::form_urlencoded::parse(text.as_bytes()));
                serde_path_to_error::deserialize(pairs).map_err(|error| error.to_string())
            }

            fn encode(&self) -> String {
                serde_urlencoded::to_string(self).unwrap_or_default()
            }

            fn parameters() -> Vec<Parameter> {
                Self::into_params(|| Some(ParameterIn::Query))
            }
        }
    )*};
}

queries!(CallFilter, CapabilityFilter, Earlier, LedgerFilter, Listing, ReportFilter, WhichVersion);
