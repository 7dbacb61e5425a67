//! The epochs that changed nothing but a few delegations, so that servers keep their other caches.

use std::collections::{BTreeSet, VecDeque};

use super::sql::Db;
use super::{Setting, Stored, Tx};
use crate::model::capability::Epoch;
use crate::model::ids::DelegationId;

/// A server that is further behind than this, or a larger change, loads everything again.
const EPOCHS_KEPT: usize = 64;
const MOST_DELEGATIONS: usize = 64;

type NarrowEpochs = VecDeque<(Epoch, Vec<DelegationId>)>;

impl Db {
    /// The delegations that changed after one epoch and up to another. `None` if more may have.
    pub async fn delegations_changed(
        &mut self,
        after: Epoch,
        through: Epoch,
    ) -> Stored<Option<BTreeSet<DelegationId>>> {
        let mut narrow: NarrowEpochs =
            self.setting(Setting::NarrowEpochs).await?.unwrap_or_default();
        narrow.retain(|(epoch, _)| after < *epoch && *epoch <= through);
        let are_all = after < through && i64::try_from(narrow.len()) == Ok(through.0 - after.0);
        Ok(are_all.then(|| narrow.into_iter().flat_map(|(_, ids)| ids).collect()))
    }
}

impl Tx {
    /// As [`Self::raise_epoch`], for a change to these delegations alone.
    pub async fn raise_epoch_for(&mut self, delegations: Vec<DelegationId>) -> Stored<()> {
        let epoch = self.raise_epoch();
        if delegations.len() > MOST_DELEGATIONS {
            return Ok(());
        }
        let mut narrow: NarrowEpochs =
            self.setting(Setting::NarrowEpochs).await?.unwrap_or_default();
        narrow.push_back((epoch, delegations));
        narrow.drain(..narrow.len().saturating_sub(EPOCHS_KEPT));
        self.put_setting(Setting::NarrowEpochs, &narrow).await
    }
}
