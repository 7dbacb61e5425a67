//! The ids, names and tools that a batch of drafts must not run into.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::{Adopt, Omission};
use crate::model::capability::{Capability, Lifecycle};
use crate::model::text::Text;

pub(super) type Omitted = (Omission, Text);

/// What the registry already has, and what the plan has so far.
#[derive(Default)]
pub(super) struct Known {
    /// For each of the provider's tools, the version that says most about it.
    by_tool: BTreeMap<Text, Capability>,
    newest: BTreeMap<String, u32>,
    ids: BTreeSet<String>,
    bearers: BTreeMap<Text, String>,
}

impl Known {
    pub fn of(mut versions: Vec<Capability>, adopt: &Adopt) -> Self {
        let mut known = Self::default();
        for version in &versions {
            known.newest.insert(version.id.to_string(), version.number);
            if version.state != Lifecycle::Retired {
                known.add(version);
            }
        }
        versions.retain(|it| it.contract.provider == adopt.provider);
        versions.sort_by_key(|it| (it.state != Lifecycle::Retired, it.admission.is_some()));
        known.by_tool = versions.into_iter().map(|it| (it.contract.tool.clone(), it)).collect();
        known
    }

    pub fn add(&mut self, version: &Capability) {
        self.ids.insert(version.id.to_string());
        self.bearers.insert(version.name.clone(), version.id.to_string());
    }

    /// A batch never overrules what a person has decided about one tool.
    pub fn check_new(&self, tool: &Text, named: bool) -> Result<(), Omitted> {
        let Some(Capability { id, state, .. }) = self.by_tool.get(tool) else { return Ok(()) };
        let (cause, detail) = match state {
            Lifecycle::Retired if named => return Ok(()),
            Lifecycle::Retired => (
                Omission::Revoked,
                format!("{id} was retired; to bring it back, name it with --tool"),
            ),
            state if state.is_candidate() => {
                (Omission::Proposed, format!("{id} awaits a reviewer"))
            }
            state => (Omission::Admitted, format!("{id} is {state}")),
        };
        Err((cause, detail.into()))
    }

    pub fn number(&self, mut version: Capability) -> Result<Capability, Omitted> {
        let (id, name) = (version.id.as_str(), version.name.raw());
        if self.ids.contains(id) {
            return Err((Omission::Clash, format!("another tool has the id {id}").into()));
        }
        if let Some(other) = self.bearers.get(&version.name) {
            let detail = format!("{other} has the name {name}; give the provider a `prefix`");
            return Err((Omission::Clash, detail.into()));
        }
        version.number = self.newest.get(id).map_or(1, |newest| newest + 1);
        version.digest = version.version_digest();
        Ok(version)
    }
}
