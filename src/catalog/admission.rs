//! From a candidate to an admitted version: qualify, waive, admit or reject, resume.

use super::Capabilities;
use crate::api::{Admit, AsSeen, CapabilityDetail, CapabilitySummary, Waive};
use crate::authority::{close_drift, halt};
use crate::gates::qualify::cap_conflict;
use crate::gates::qualify::used_as_observer;
use crate::ledger::Event;
use crate::model::capability::{Admission, Capability, Lifecycle, Receipt, Waiver};
use crate::model::digest::Digest;
use crate::model::ids::CapabilityId;
use crate::model::problem::{Outcome, Problem};
use crate::model::signature::Signed;
use crate::model::text::Text;
use crate::model::user::{Remark, User};
use crate::refuse;
use crate::review::scan_definition;
use crate::store::Tx;

impl Capabilities {
    /// Qualifies the newest version again. An admitted one keeps its state, whatever is found.
    pub async fn qualify(&self, me: &User, id: &CapabilityId) -> Outcome<CapabilityDetail> {
        let version = self.requalify(me, self.newest_version(id).await?).await?;
        self.describe(version).await
    }

    async fn requalify(&self, me: &User, version: Capability) -> Outcome<Capability> {
        let still_served = self.comparer.check_still_served(&version).await;
        let receipt = self.qualifier.examine(me, &version, still_served.err()).await?;
        let mut tx = self.store.begin().await?;
        let mut version = tx.version(version.digest).await?.unwrap_or(version);
        attach_receipt(&mut tx, me, &mut version, receipt.clone()).await?;
        tx.commit().await?;
        // The readings of a failing case are in this answer alone.
        Ok(Capability { receipt: Some(receipt), ..version })
    }

    /// Admits a candidate, or renews the review of the admitted version.
    pub async fn admit(
        &self,
        me: &User,
        id: &CapabilityId,
        Admit { digest, carry_over }: Admit,
        signed: Signed,
    ) -> Outcome<CapabilityDetail> {
        let versions = self.store.read().await?.versions_of(id).await?;
        let version = named(&versions, id, digest)?;

        let snapshot = self.authority.snapshot().await?;
        let is_current = |it: &Receipt| it.passed && it.policy == snapshot.policy_digest;
        // What else has been admitted since the receipt bears on which tools may be observers.
        let is_unfit = |(slot, observer)| {
            let pin = version.pin_of(slot);
            pin.and_then(|pin| self.qualifier.unfit_observer(&snapshot, observer, pin)).is_some()
        };
        let current = version.receipt.as_ref().is_some_and(is_current)
            && !version.contract.observers().any(is_unfit)
            && used_as_observer(&snapshot, &version.contract).is_none();
        if current && version.state.is_candidate() {
            self.comparer.check_still_served(version).await?;
        } else {
            self.requalify(me, version.clone()).await?;
        }
        let mut tx = self.store.begin().await?;
        let mut version = tx.version(digest).await?.unwrap_or_else(|| version.clone());
        admit_in(&mut tx, me, &mut version, signed, carry_over).await?;
        tx.commit().await?;
        self.describe(version).await
    }

    pub async fn waive(
        &self,
        me: &User,
        id: &CapabilityId,
        Waive { digest, reason }: Waive,
        signed: Signed,
    ) -> Outcome<CapabilityDetail> {
        let mut tx = self.store.begin().await?;
        let mut version = named(&tx.versions_of(id).await?, id, digest)?.clone();
        waive_in(&mut tx, me, &mut version, reason, Some(signed)).await?;
        tx.commit().await?;
        self.describe(version).await
    }

    /// Retires the candidate alone.
    pub async fn reject_candidate(
        &self,
        me: &User,
        id: &CapabilityId,
        seen: AsSeen,
    ) -> Outcome<CapabilitySummary> {
        let mut tx = self.store.begin().await?;
        let newest = tx.versions_of(id).await?.into_iter().next();
        let mut version = newest.ok_or_else(|| Problem::not_found("capability", id))?;
        if !version.state.is_candidate() {
            refuse!(Conflict, "no version of {id} awaits a reviewer");
        }
        seen.check(id, [version.digest])?;
        let why = Remark::required(me, tx.now(), seen.reason)?;
        halt(&mut tx, &mut version, Lifecycle::Retired, why).await?;
        tx.commit().await?;
        Ok(CapabilitySummary::of(&version, self.store.now()))
    }

    /// Ends a suspension, if the provider serves what was pinned.
    pub async fn resume_capability(
        &self,
        me: &User,
        id: &CapabilityId,
        seen: AsSeen,
        signed: Signed,
    ) -> Outcome<CapabilitySummary> {
        let versions = self.store.read().await?.versions_of(id).await?;
        let newest = versions.iter().min_by_key(|it| it.state == Lifecycle::Retired);
        let newest = newest.ok_or_else(|| Problem::not_found("capability", id))?;
        let Some(suspended) = versions.iter().find(|it| it.state == Lifecycle::Suspended) else {
            refuse!(Conflict, "{id} is {}, not suspended", newest.state);
        };
        if seen.digest.is_none() {
            refuse!(
                Invalid,
                "give the digest of the version to resume, since the signature covers that digest"
            );
        }
        seen.check(id, [suspended.digest])?;
        self.comparer.check_still_served(suspended).await?;

        let mut tx = self.store.begin().await?;
        let mut version = tx.version(suspended.digest).await?.unwrap_or_else(|| suspended.clone());
        let has_served = version.first_served_at.is_some();
        version.move_to(if has_served { Lifecycle::Monitored } else { Lifecycle::Admitted })?;
        version.halt = None;
        tx.put_version(&version).await?;
        let why = Remark::new(Some(me), tx.now(), seen.reason);
        close_drift(&mut tx, version.digest, &why).await?;
        tx.record(
            me,
            id,
            Event::CapabilityResumed {
                version: version.digest,
                reason: why.reason,
                signed: Some(signed),
            },
        );
        tx.raise_epoch();
        tx.commit().await?;
        Ok(CapabilitySummary::of(&version, self.store.now()))
    }
}

/// The version, not yet retired, that a person has looked at.
fn named<'a>(
    versions: &'a [Capability],
    id: &CapabilityId,
    digest: Digest,
) -> Outcome<&'a Capability> {
    let mut live = versions.iter().filter(|it| it.state != Lifecycle::Retired);
    match (live.clone().find(|it| it.digest == digest), live.next()) {
        (Some(version), _) => Ok(version),
        (None, Some(newest)) => {
            refuse!(Stale, "{id} is now {}, not {digest}; look at it again", newest.digest)
        }
        (None, None) if versions.is_empty() => Err(Problem::not_found("capability", id)),
        (None, None) => refuse!(Conflict, "{id} is retired; propose its contract again"),
    }
}

/// Accepts the findings in a stored version's definition, and in no other definition.
pub(super) async fn waive_in(
    tx: &mut Tx,
    me: &User,
    version: &mut Capability,
    reason: Text,
    signed: Option<Signed>,
) -> Outcome<()> {
    let remark = Remark::required(me, tx.now(), reason.clone())?;
    let definition = version.pin.digests().definition;
    version.waiver = Some(Waiver { definition, remark });
    tx.record(
        me,
        &version.id,
        Event::FindingsWaived { version: version.digest, definition, reason, signed },
    );
    Ok(tx.put_version(version).await?)
}

/// Admits a version that has a passing receipt, and retires the one before it.
pub(super) async fn admit_in(
    tx: &mut Tx,
    me: &User,
    version: &mut Capability,
    signed: Signed,
    carry_over: bool,
) -> Outcome<()> {
    let id = version.id.clone();
    let policy = tx.policy().await?.map(|policy| policy.digest);
    match &version.receipt {
        None => refuse!(Conflict, "{id} has no passing receipt"),
        Some(it) if !it.passed => {
            refuse!(Conflict, "{id} has no passing receipt: {}", it.failures())
        }
        Some(it) if Some(it.policy) != policy => {
            refuse!(Stale, "the policy changed while {id} was being qualified; try again")
        }
        Some(_) => {}
    }
    if version.waived().is_none()
        && let Some(high) = scan_definition(&version.pin.definition).iter().find(|it| it.is_high())
    {
        let (rule, path) = (high.rule, high.path.raw());
        refuse!(
            Conflict,
            "{id} has a high finding, {rule} at {path}; to admit it anyway, give --waive with a \
             reason"
        );
    }
    if let Some(why) = cap_conflict(tx, &version.contract).await? {
        refuse!(Conflict, "{id} cannot be admitted: {}", why.raw());
    }
    if version.state.is_candidate()
        && let Some(other) = tx.bearer_of_name(&version.name, &id).await?
    {
        let name = &version.name;
        refuse!(Conflict, "agents already see {other} as {name}; set `expose_as` or `prefix`");
    }
    put_in_service(tx, me, version, signed, carry_over).await
}

/// Admits a version that is known to fit beside the others.
pub(super) async fn put_in_service(
    tx: &mut Tx,
    me: &User,
    version: &mut Capability,
    signed: Signed,
    carry_over: bool,
) -> Outcome<()> {
    let (id, epoch, at) = (version.id.clone(), tx.raise_epoch(), tx.now());
    let mut admission = Admission {
        by: me.id.clone(),
        at,
        covered_since: epoch,
        known_since: epoch,
        declared_arguments_only: true,
        format_is_annotation: true,
    };
    match &version.admission {
        Some(earlier) if version.state != Lifecycle::Retired => {
            admission.covered_since = earlier.covered_since;
            admission.known_since = earlier.known_since;
            admission.format_is_annotation = earlier.format_is_annotation;
        }
        _ => {
            version.move_to(Lifecycle::Admitted)?;
            for mut before in tx.versions_of(&id).await? {
                let Some(earlier) = before.admission.clone() else { continue };
                admission.known_since = admission.known_since.min(earlier.known_since);
                if before.state != Lifecycle::Retired {
                    admission.covered_since =
                        if carry_over { earlier.covered_since } else { epoch };
                    let why = format!("version {} took its place", version.number);
                    let why = Remark::new(Some(me), at, why);
                    halt(tx, &mut before, Lifecycle::Retired, why).await?;
                }
            }
        }
    }
    version.admission = Some(admission);
    let owner = version.contract.owner.clone();
    tx.record(me, &id, Event::CapabilityAdmitted { version: version.digest, owner, signed });
    Ok(tx.put_version(version).await?)
}

pub(super) async fn attach_receipt(
    tx: &mut Tx,
    me: &User,
    version: &mut Capability,
    receipt: Receipt,
) -> Outcome<()> {
    if version.state.is_candidate() || version.state == Lifecycle::Retired {
        version.move_to(if receipt.passed {
            Lifecycle::Qualified
        } else {
            Lifecycle::Inspected
        })?;
    }
    let receipt = receipt.without_readings();
    version.receipt = Some(receipt.clone());
    tx.record(me, &version.id, Event::CapabilityQualified { receipt });
    Ok(tx.put_version(version).await?)
}
