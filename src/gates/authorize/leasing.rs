//! Taking a write's lease on its resources, before anything is read of them.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Interruption;
use super::pass::Pass;
use crate::authority::ActiveVersion;
use crate::gates::doubts;
use crate::gates::intent::Attachment;
use crate::gates::lease::lease_keys;
use crate::model::call::NewCall;
use crate::model::ids::CallId;
use crate::providers::LookupPermit;
use crate::store::{Commit, Fact, ResourceKey};

/// How long a write waits for its lease before it is told to come back.
const LEASE_PATIENCE: Duration = Duration::from_secs(45);

impl Pass<'_> {
    /// Most writes repeat no call, and find their resources free and settled. Such a write takes
    /// its lease and records its look-ups in one commit. For any other, this changes nothing.
    pub(super) async fn lease_if_new(
        &mut self,
        version: &ActiveVersion,
    ) -> Result<Option<LookupPermit>, Interruption> {
        if self.submission.attachment != Attachment::Alone {
            return Ok(None);
        }
        let repeat = self.repeat_key(version)?;
        let Ok(ids) = self.invocation(version).resource_ids() else { return Ok(None) };
        self.draft.repeat = Some(repeat);
        self.draft.request.resources = self.known_canonical_ids(&ids);
        let Some(turn) = self.gate.leases.turn_at_once(self.keys_to_lease(version)) else {
            return Ok(None);
        };
        let witnesses = &self.submission.witnesses;
        let keys = doubts::keys(version.contract(), &self.draft.request, Some(repeat), witnesses);
        let mut facts = turn.facts();
        facts.extend(keys.iter().copied().map(Fact::Unsettled).chain([Fact::Repeated(repeat.key)]));
        let mut tx = self.transaction(facts).await?;
        if tx.now() >= self.authority_ends(version)
            || !tx.is_untouched(repeat.key, &keys).await?
            || !turn.take(&mut tx, None).await?
        {
            return Ok(None);
        }
        self.submission.sent_before.get_or_insert(None);
        let permit = self.permit_lookup(Commit::With(tx), version, &ids).await?;
        self.lease = Some(self.gate.leases.hold(turn));
        Ok(Some(permit))
    }

    /// Under the lease, an earlier call's late effect can still be told from this call's.
    pub(super) async fn lease_resources(
        &mut self,
        version: &ActiveVersion,
        resumed: Option<&CallId>,
    ) -> Result<(), Interruption> {
        let NewCall { request, repeat, .. } = &self.draft;
        let witnesses = &self.submission.witnesses;
        let keys = self.keys_to_lease(version);
        self.lease = Some(self.gate.leases.acquire(keys, None, LEASE_PATIENCE).await?);
        let mut db = self.gate.store.read().await?;
        if let Some(doubt) = doubts::find(&mut db, version, request, *repeat, witnesses).await? {
            drop(db);
            self.gate.verifier.read_again(&doubt.call).await?;
            self.gate.verifier.follow(&doubt.call, None).await?;
            db = self.gate.store.read().await?;
        }
        self.confirm_repeats(&mut db, version, resumed).await.map(drop)
    }

    fn keys_to_lease(&self, version: &ActiveVersion) -> BTreeSet<ResourceKey> {
        let mut keys = lease_keys(version.contract(), &self.draft.request, self.draft.repeat);
        keys.extend(&self.submission.witnesses);
        keys
    }
}
