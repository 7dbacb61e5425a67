//! Capabilities that share a cap must agree on its terms.

use crate::model::capability::{Capability, Lifecycle};
use crate::model::contract::{Cap, Contract};
use crate::model::text::Text;
use crate::store::{Db, Stored};

/// Why a contract's caps cannot stand beside those in force. To let shared terms be changed at
/// all, a capability whose own candidate has the new terms does not stand in the way.
pub async fn cap_conflict(db: &mut Db, contract: &Contract) -> Stored<Option<Text>> {
    if contract.caps.is_empty() {
        return Ok(None);
    }
    Ok(cap_conflict_among(&Vec::from_iter(&db.versions().await?), contract))
}

pub(super) fn cap_conflict_among(versions: &[&Capability], contract: &Contract) -> Option<Text> {
    let is_following = |live: &Capability| {
        let mut candidates =
            versions.iter().copied().filter(|it| it.id == live.id && it.state.is_candidate());
        let at_odds = contract.cap_at_odds_with(&live.contract).map(Cap::folded_name);
        let has_it =
            |it: &Capability| it.contract.caps.iter().any(|cap| Some(cap.folded_name()) == at_odds);
        candidates.any(|it| has_it(it) && contract.cap_at_odds_with(&it.contract).is_none())
    };
    let is_live = |it: &&Capability| it.admission.is_some() && it.state != Lifecycle::Retired;
    let others = versions.iter().copied().filter(is_live).filter(|it| it.id != contract.id);
    others.filter(|it| !is_following(it)).find_map(|other| {
        let (name, id) = (contract.cap_at_odds_with(&other.contract)?.name.raw(), &other.id);
        Some(Text::from(format!(
            "{id} gives the cap `{name}` other terms; use the same terms, use another name, or \
             propose the new terms for {id} too"
        )))
    })
}
