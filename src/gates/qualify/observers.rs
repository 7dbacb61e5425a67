//! Which tools may be looked up through. A look-up passes no policy and asks nobody, so a tool that
//! writes must never be one.

use super::Qualifier;
use crate::authority::Snapshot;
use crate::model::capability::{Capability, Lifecycle, Pin};
use crate::model::contract::{Contract, Observer};

impl Qualifier {
    /// Why a new contract cannot have this observer, which its provider serves as `pin`.
    pub fn unfit_observer(
        &self,
        snapshot: &Snapshot,
        observer: &Observer,
        pin: &Pin,
    ) -> Option<String> {
        let (provider, tool) = (&observer.provider, observer.tool.as_ref()?);
        let is_listed =
            self.providers.upstream(provider).is_ok_and(|it| it.settings.observers.contains(tool));
        let admitted = || snapshot.versions().filter(|it| is_of(&it.contract, observer));
        let is_live = |version: &&Capability| version.state != Lifecycle::Retired;
        let is_admitted_read = admitted().filter(is_live).any(|it| it.contract.is_read());
        // Revoking a write does not make it a read. The operator or a reviewer has to say so.
        let counts = |version: &&Capability| is_live(version) || !is_listed && !is_admitted_read;
        let tool = tool.raw();
        if let Some(write) = admitted().filter(counts).find(|it| !it.contract.is_read()) {
            let (id, effect) = (&write.id, write.contract.effect);
            return Some(format!(
                "`{tool}` is admitted as {effect} ({id}), and an observer must only read"
            ));
        }
        let is_hinted = pin.definition["annotations"]["readOnlyHint"] == true;
        (!is_hinted && !is_listed && !is_admitted_read).then(|| {
            format!(
                "nothing says that `{tool}` only reads. If it does, admit it as a read, or add \
                 `observers = [\"{tool}\"]` under [providers.{provider}] in sayso.toml"
            )
        })
    }
}

/// Why a tool cannot be admitted under this contract: it is what another one looks up through.
pub fn used_as_observer(snapshot: &Snapshot, contract: &Contract) -> Option<String> {
    let observes_it = |other: &Contract| {
        other.id != contract.id && other.observers().any(|(_, it)| is_of(contract, it))
    };
    let user =
        snapshot.live().find(|active| !contract.is_read() && observes_it(active.contract()))?;
    let (tool, effect, id) = (contract.tool.raw(), contract.effect, &user.capability.id);
    Some(format!(
        "`{tool}` is the observer of {id}, so its effect class must be read, not {effect}"
    ))
}

fn is_of(contract: &Contract, observer: &Observer) -> bool {
    contract.provider == observer.provider && Some(&contract.tool) == observer.tool.as_ref()
}
