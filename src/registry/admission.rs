//! From a contract to an admitted version: propose, waive, admit or reject, resume.

use super::discover::Inventory;
use super::{DryRun, Registry, Upstream, observers, withdrawal};
use crate::api::{Admit, AsSeen, CapabilityDetail, CapabilitySummary, Waive, WithSignature};
use crate::ledger::Event;
use crate::model::capability::{Admission, Capability, Lifecycle, Pin, Receipt, Waiver};
use crate::model::contract::{Contract, Observer};
use crate::model::digest::Digest;
use crate::model::ids::CapabilityId;
use crate::model::problem::{Outcome, Problem, ProblemCode};
use crate::model::signature::Signed;
use crate::model::source::{FileError, Source, near_match};
use crate::model::text::{Text, is_hidden};
use crate::model::user::{Remark, Role, User};
use crate::policy::rules::Rules;
use crate::refuse;
use crate::review::scan_definition;
use crate::store::Tx;

impl Registry {
    /// Pins a contract to what its provider serves now. Proposing the same again changes nothing.
    pub async fn propose(&self, me: &User, source: Source) -> Outcome<CapabilityDetail> {
        me.require(&[Role::Reviewer])?;
        let draft = self.pin_contract(me, &source).await?;
        let mut tx = self.store.begin().await?;
        let version = propose_in(&mut tx, me, draft).await?;
        tx.commit().await?;
        self.describe(version).await
    }

    async fn pin_contract(&self, me: &User, source: &Source) -> Outcome<Capability> {
        let contract = Contract::parse(source)?;
        Rules::compile(&contract, source)?;
        let (upstream, served) =
            self.inventory(&contract.provider).await.map_err(|it| at(source, "provider", it))?;
        let pin =
            pin_tool(&served, Some(&contract.tool)).map_err(|it| source.error_in("tool", it))?;
        let observer_pin = match contract.observer() {
            Some(observer) => Some(self.pin_observer(observer, source).await?),
            None => None,
        };
        Ok(self.candidate(me, contract, source, &upstream, (pin, observer_pin))?)
    }

    pub(super) async fn pin_observer(&self, observer: &Observer, source: &Source) -> Outcome<Pin> {
        let key = "resource.observer";
        let served = self.observer_inventory(observer).await.map_err(|it| at(source, key, it))?;
        let pin =
            pin_tool(&served, observer.tool.as_ref()).map_err(|it| source.error_in(key, it))?;
        match self.unfit_observer(&*self.snapshot().await?, observer, &pin) {
            Some(why) => Err(source.error_in(key, why).into()),
            None => Ok(pin),
        }
    }

    /// A version that has yet to be given its number and its digest.
    pub(super) fn candidate(
        &self,
        me: &User,
        mut contract: Contract,
        source: &Source,
        upstream: &Upstream,
        (pin, observer_pin): (Pin, Option<Pin>),
    ) -> Result<Capability, FileError> {
        if contract.environments.is_empty() {
            contract.environments.insert(self.environment.clone());
        }
        let prefixed = || format!("{}{}", upstream.settings.prefix, contract.tool.raw()).into();
        let name: Text = contract.expose_as.clone().unwrap_or_else(prefixed);
        if name.is_blank() || name.raw().chars().any(is_hidden) {
            let cause = format!("agents cannot be shown the name \"{name}\"; choose a plain one");
            return Err(source.error_in("expose_as", cause));
        }
        Ok(Capability {
            id: contract.id.clone(),
            number: 0,
            digest: Digest::ZERO,
            state: Lifecycle::Proposed,
            name,
            contract,
            contract_text: source.text.as_str().into(),
            pin,
            observer_pin,
            proposed_by: me.id.clone(),
            proposed_at: self.now(),
            receipt: None,
            waiver: None,
            admission: None,
            first_served_at: None,
            halt: None,
        })
    }

    /// Admits a candidate, or renews the review of the admitted version.
    pub async fn admit(
        &self,
        me: &User,
        id: &CapabilityId,
        admit: Admit,
        gates: &dyn DryRun,
    ) -> Outcome<CapabilityDetail> {
        me.require(&[Role::Reviewer])?;
        let Admit { digest, carry_over, signature } = admit;
        let versions = self.store.read().await?.versions_of(id).await?;
        let version = named(&versions, id, digest)?;
        let statement = Admit::statement(self.id(), id.as_str(), digest, carry_over);
        let signed = self.accept_signature(me, statement, Some(&signature)).await?;

        let snapshot = self.snapshot().await?;
        let is_current = |it: &Receipt| it.passed && it.policy == snapshot.policy_digest;
        // What else has been admitted since the receipt bears on which tools may be observers.
        let observer = version.contract.observer().zip(version.observer_pin.as_ref());
        let current = version.receipt.as_ref().is_some_and(is_current)
            && observer.and_then(|(it, pin)| self.unfit_observer(&snapshot, it, pin)).is_none()
            && observers::used_as_observer(&snapshot, &version.contract).is_none();
        if current && version.state.is_candidate() {
            self.check_still_served(version).await?;
        } else {
            self.requalify(me, version.clone(), gates).await?;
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
        WithSignature { terms, signature }: WithSignature<Waive>,
    ) -> Outcome<CapabilityDetail> {
        me.require(&[Role::Reviewer])?;
        let signed =
            self.accept_signature(me, terms.statement(self.id(), id), signature.as_ref()).await?;
        let Waive { digest, reason } = terms;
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
        me.require(&[Role::Reviewer])?;
        let mut tx = self.store.begin().await?;
        let newest = tx.versions_of(id).await?.into_iter().next();
        let mut version = newest.ok_or_else(|| Problem::not_found("capability", id))?;
        if !version.state.is_candidate() {
            refuse!(Conflict, "no version of {id} awaits a reviewer");
        }
        seen.check(id, [version.digest])?;
        let why = withdrawal::remark(me, &tx, seen.reason)?;
        withdrawal::halt(&mut tx, &mut version, Lifecycle::Retired, why).await?;
        tx.commit().await?;
        Ok(CapabilitySummary::of(&version, self.now()))
    }

    /// Ends a suspension, if the provider serves what was pinned.
    pub async fn resume_capability(
        &self,
        me: &User,
        id: &CapabilityId,
        WithSignature { terms: seen, signature }: WithSignature<AsSeen>,
    ) -> Outcome<CapabilitySummary> {
        me.require(&[Role::Reviewer])?;
        let statement = seen.resume_statement(self.id(), id);
        let signed = Some(self.accept_signature(me, statement, signature.as_ref()).await?);
        let versions = self.store.read().await?.versions_of(id).await?;
        let newest = versions.iter().min_by_key(|it| it.state == Lifecycle::Retired);
        let newest = newest.ok_or_else(|| Problem::not_found("capability", id))?;
        let Some(suspended) = versions.iter().find(|it| it.state == Lifecycle::Suspended) else {
            refuse!(Conflict, "{id} is {}, not suspended", newest.state);
        };
        if seen.digest.is_none() {
            refuse!(Invalid, "name the digest of the version to resume, which is what is signed");
        }
        seen.check(id, [suspended.digest])?;
        self.check_still_served(suspended).await?;

        let mut tx = self.store.begin().await?;
        let mut version = tx.version(suspended.digest).await?.unwrap_or_else(|| suspended.clone());
        let has_served = version.first_served_at.is_some();
        version.move_to(if has_served { Lifecycle::Monitored } else { Lifecycle::Admitted })?;
        version.halt = None;
        tx.put_version(&version).await?;
        let why = Remark::new(Some(me), tx.now(), seen.reason);
        withdrawal::close_drift(&mut tx, version.digest, &why).await?;
        tx.record(
            me,
            id,
            Event::CapabilityResumed { version: version.digest, reason: why.reason, signed },
        );
        tx.raise_epoch();
        tx.commit().await?;
        Ok(CapabilitySummary::of(&version, self.now()))
    }
}

/// Puts a mistake that a contract's key led to at that key.
fn at(source: &Source, key: &str, problem: Problem) -> Problem {
    match problem.code {
        ProblemCode::Invalid => source.error_in(key, problem.message.raw()).into(),
        _ => problem,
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

fn pin_tool(inventory: &Inventory, tool: Option<&Text>) -> Result<Pin, String> {
    let Some(name) = tool else {
        return Ok(inventory.pin(None));
    };
    let Some(listed) = inventory.tools.get(name) else {
        let near = near_match(name.raw(), inventory.tools.keys().map(Text::raw));
        let hint = near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
        return Err(format!("the provider lists no tool `{}`{hint}", name.raw()));
    };
    match listed.flaw() {
        Some(flaw) => Err(format!("`{}` cannot be admitted: {}", name.raw(), flaw.raw())),
        None => Ok(inventory.pin(tool)),
    }
}

/// Numbers a draft and stores it as the capability's one candidate.
pub(super) async fn propose_in(
    tx: &mut Tx,
    me: &User,
    mut draft: Capability,
) -> Outcome<Capability> {
    let versions = tx.versions_of(&draft.id).await?;
    let number = versions.first().map_or(1, |newest| newest.number + 1);
    for mut version in versions.into_iter().filter(|it| it.state != Lifecycle::Retired) {
        draft.number = version.number;
        if draft.version_digest() == version.digest {
            return Ok(version);
        }
        if version.waived().is_some() && version.pin.definition == draft.pin.definition {
            draft.waiver.clone_from(&version.waiver);
        }
        if version.state.is_candidate() {
            let why = Remark::new(Some(me), tx.now(), "another contract was proposed");
            withdrawal::halt(tx, &mut version, Lifecycle::Retired, why).await?;
        }
    }
    draft.number = number;
    draft.digest = draft.version_digest();
    let event = Event::CapabilityProposed {
        version: draft.digest,
        number,
        name: draft.name.clone(),
        contract_digest: draft.contract_digest(),
        tool: draft.pin.digests(),
        observer: draft.observer_pin.as_ref().map(Pin::digests),
        contract: draft.contract_text.clone(),
    };
    tx.record(me, &draft.id, event);
    tx.put_version(&draft).await?;
    Ok(draft)
}

/// Accepts the findings in a stored version's definition, and in no other definition.
pub(super) async fn waive_in(
    tx: &mut Tx,
    me: &User,
    version: &mut Capability,
    reason: Text,
    signed: Option<Signed>,
) -> Outcome<()> {
    let remark = withdrawal::remark(me, tx, reason.clone())?;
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
        refuse!(Conflict, "{id} has a high finding, {rule} at {path}; admitting it takes --waive");
    }
    let (epoch, at) = (tx.raise_epoch(), tx.now());
    let mut admission = Admission {
        by: me.id.clone(),
        at,
        covered_since: epoch,
        known_since: epoch,
        declared_arguments_only: true,
    };
    match &version.admission {
        Some(earlier) if version.state != Lifecycle::Retired => {
            (admission.covered_since, admission.known_since) =
                (earlier.covered_since, earlier.known_since);
        }
        _ => {
            version.move_to(Lifecycle::Admitted)?;
            if let Some(other) = tx.bearer_of_name(&version.name, &id).await? {
                let name = &version.name;
                refuse!(
                    Conflict,
                    "agents already see {other} as {name}; set `expose_as` or `prefix`"
                );
            }
            for mut before in tx.versions_of(&id).await? {
                let Some(earlier) = before.admission.clone() else { continue };
                admission.known_since = admission.known_since.min(earlier.known_since);
                if before.state != Lifecycle::Retired {
                    admission.covered_since =
                        if carry_over { earlier.covered_since } else { epoch };
                    let why = format!("version {} took its place", version.number);
                    let why = Remark::new(Some(me), at, why);
                    withdrawal::halt(tx, &mut before, Lifecycle::Retired, why).await?;
                }
            }
        }
    }
    version.admission = Some(admission);
    let owner = version.contract.owner.clone();
    tx.record(me, &id, Event::CapabilityAdmitted { version: version.digest, owner, signed });
    Ok(tx.put_version(version).await?)
}
