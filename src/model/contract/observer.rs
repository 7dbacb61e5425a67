//! The read paths of a contract: its resource's observer, and its named look-ups.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Not;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Cel;
use crate::model::ids::ProviderName;
use crate::model::text::Text;

/// A separate read path: a `tool` with its `arguments`, a `url` to GET, or an SQL `query`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Observer {
    pub provider: ProviderName,
    pub tool: Option<Text>,
    /// A map: the tool's arguments, or the values of the URL's `{placeholders}`.
    pub arguments: Option<Cel>,
    pub url: Option<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<Text>,
    /// A list: the values of the query's `$1`, `$2` and so on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parameters: Option<Cel>,
    /// The query gives a list of rows, and not its one row.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub rows: bool,
    /// A list. There is one reading for each `item`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub each: Option<Cel>,
    /// What is not there is null, and does not deny the call.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub optional: bool,
    /// Over `text` and `result`: this error means that it is not there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gone_when: Option<Cel>,
}

impl Observer {
    /// Its tool, URL or query, on one line.
    pub fn through(&self) -> Text {
        let written = [&self.tool, &self.url, &self.query].into_iter().flatten().next();
        written.map_or("", Text::raw).split_whitespace().collect::<Vec<_>>().join(" ").into()
    }

    /// Where a reading came from, for people.
    pub fn source(&self) -> Text {
        format!("{} {}", self.provider, self.through().raw()).into()
    }
}

/// Where in a contract an observer stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot<'a> {
    Resource,
    Lookup(&'a Text),
}

impl Slot<'_> {
    pub fn key(self) -> String {
        match self {
            Self::Resource => "resource.observer".into(),
            Self::Lookup(name) => format!("lookups.{}", name.raw()),
        }
    }
}

impl fmt::Display for Slot<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Resource => f.write_str("observer"),
            Self::Lookup(name) => write!(f, "look-up {name}"),
        }
    }
}

/// A pin, or its digests, for each of a contract's observers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObserverPins<P> {
    pub resource: Option<P>,
    pub lookups: BTreeMap<Text, P>,
}

impl<P> Default for ObserverPins<P> {
    fn default() -> Self {
        Self { resource: None, lookups: BTreeMap::new() }
    }
}

impl<P> ObserverPins<P> {
    pub fn get(&self, slot: Slot<'_>) -> Option<&P> {
        match slot {
            Slot::Resource => self.resource.as_ref(),
            Slot::Lookup(name) => self.lookups.get(name),
        }
    }

    pub fn set(&mut self, slot: Slot<'_>, pin: P) {
        match slot {
            Slot::Resource => self.resource = Some(pin),
            Slot::Lookup(name) => drop(self.lookups.insert(name.clone(), pin)),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Slot<'_>, &P)> {
        let lookups = self.lookups.iter().map(|(name, pin)| (Slot::Lookup(name), pin));
        self.resource.iter().map(|pin| (Slot::Resource, pin)).chain(lookups)
    }
}
