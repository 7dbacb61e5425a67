//! Proposing, admitting and revoking skills. No gate reads any of this.

mod review;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::api::{AdmitSkill, AsSeen, NewSkill, SkillDetail};
use crate::authority::{Authority, Snapshot};
use crate::ledger::Event;
use crate::model::capability::Capability;
use crate::model::delegation::Cover;
use crate::model::digest::Digest;
use crate::model::ids::{CapabilityId, SkillName, Workflow};
use crate::model::listing::{Listing, Page};
use crate::model::problem::{Outcome, Problem};
use crate::model::signature::Signed;
use crate::model::skill::{Skill, SkillState};
use crate::model::text::Text;
use crate::model::user::{Remark, User};
use crate::refuse;
use crate::store::{Db, Store, Tx};

pub struct Skills {
    pub store: Arc<Store>,
    pub authority: Arc<Authority>,
}

impl Skills {
    pub async fn skills(&self, listing: &Listing) -> Outcome<Page<Skill>> {
        Ok(Page::of(
            self.store.read().await?.skills(listing.all).await?,
            listing,
            |it| format!("{} {:010}", it.id, it.number),
            |it| format!("{} {} {}", it.id, it.state, it.description.raw()),
        ))
    }

    /// The newest version that is not retired, unless one is named.
    pub async fn skill(&self, id: &SkillName, version: Option<Digest>) -> Outcome<SkillDetail> {
        let all = versions(&mut self.store.read().await?, id).await?.into_iter();
        let named = all.filter(|it| version.is_none_or(|digest| digest == it.digest));
        let found = named.min_by_key(|it| it.state == SkillState::Retired);
        self.describe_skill(found.ok_or_else(|| Problem::not_found("such version of", id))?).await
    }

    /// For anybody with a login, since a backend checks the folders that it hands to agents.
    pub async fn admitted_skill(&self, id: &SkillName) -> Outcome<SkillDetail> {
        let all = self.store.read().await?.skill_versions(id).await?;
        let Some(skill) = all.iter().find(|it| it.state == SkillState::Admitted).cloned() else {
            // Why it was last taken out of service says more than why a candidate was turned down.
            let relevant = all.iter().find(|it| it.admission.is_some()).or(all.first());
            match relevant.map(|version| &version.halt) {
                Some(Some(why)) => refuse!(NotFound, "{id} was retired: {}", why.reason.raw()),
                Some(None) => refuse!(NotFound, "{id} is proposed, and not admitted"),
                None => refuse!(NotFound, "{id} was never proposed"),
            }
        };
        let outdated = outdated(&*self.authority.snapshot().await?, &skill);
        Ok(SkillDetail { skill, compared_with: None, changes: vec![], outdated })
    }

    /// Makes the folder the skill's one candidate. Proposing the same again changes nothing.
    pub async fn propose_skill(&self, me: &User, new: NewSkill) -> Outcome<SkillDetail> {
        let manifest = new.folder.manifest()?;
        let capabilities =
            qualify(&*self.authority.snapshot().await?, &new.capabilities, &new.workflows)?;
        let review = review::review(new.folder).await?;
        let mut tx = self.store.begin().await?;
        let mut skill = Skill {
            id: manifest.name,
            number: 0,
            digest: Digest::ZERO,
            state: SkillState::Proposed,
            description: manifest.description,
            allowed_tools: manifest.allowed_tools,
            files: review.pinned.files,
            capabilities,
            workflows: new.workflows,
            findings: review.findings,
            warnings: review.warnings,
            proposed_by: me.id.clone(),
            proposed_at: tx.now(),
            admission: None,
            halt: None,
        };
        let known = tx.skill_versions(&skill.id).await?;
        let number = known.first().map_or(1, |newest| newest.number + 1);
        for mut other in known.into_iter().filter(|it| it.state != SkillState::Retired) {
            skill.number = other.number;
            if skill.version_digest() == other.digest {
                tx.commit().await?;
                return self.describe_skill(other).await;
            }
            if other.state == SkillState::Proposed {
                let why = Remark::new(Some(me), tx.now(), "another folder was proposed");
                retire(&mut tx, &mut other, why).await?;
            }
        }
        skill.number = number;
        skill.digest = skill.version_digest();
        for (path, file) in &skill.files.0 {
            if let Some(text) = review.pinned.texts.get(path) {
                tx.put_skill_text(file.digest, text).await?;
            }
        }
        let Skill { digest: version, files, capabilities, workflows, .. } = skill.clone();
        let event = Event::SkillProposed { version, number, files, capabilities, workflows };
        tx.record(me, &skill.id, event);
        tx.put_skill(&skill).await?;
        tx.commit().await?;
        self.describe_skill(skill).await
    }

    /// Admits the candidate, and retires the version before it.
    pub async fn admit_skill(
        &self,
        me: &User,
        id: &SkillName,
        AdmitSkill { digest, waive }: AdmitSkill,
        signed: Signed,
    ) -> Outcome<SkillDetail> {
        let snapshot = self.authority.snapshot().await?;
        let mut tx = self.store.begin().await?;
        let mut all = versions(&mut tx, id).await?;
        let mut skill = all.remove(0);
        if skill.digest != digest {
            refuse!(Stale, "{id} is now {}, not {digest}; look at it again", skill.digest);
        }
        if skill.state != SkillState::Proposed {
            refuse!(Conflict, "{id} is {}, and only a proposed skill can be admitted", skill.state);
        }
        if let Some(capability) = outdated(&snapshot, &skill).first() {
            refuse!(Conflict, "{capability} has changed since {id} was proposed; propose it again");
        }
        let waive = waive.unwrap_or_default();
        if let Some(high) = skill.findings.iter().find(|it| it.is_high() && waive.is_blank()) {
            let (rule, path) = (high.rule, high.path.raw());
            refuse!(
                Conflict,
                "{id} has a high finding, {rule} in {path}; to admit it anyway, give --waive \
                 with a reason"
            );
        }
        for before in all.iter_mut().filter(|it| it.state == SkillState::Admitted) {
            let why = format!("version {} took its place", skill.number);
            let why = Remark::new(Some(me), tx.now(), why);
            retire(&mut tx, before, why).await?;
        }
        skill.state = SkillState::Admitted;
        skill.admission = Some(Remark::new(Some(me), tx.now(), waive));
        tx.record(me, id, Event::SkillAdmitted { version: digest, signed });
        tx.put_skill(&skill).await?;
        tx.commit().await?;
        self.describe_skill(skill).await
    }

    pub async fn reject_skill(&self, me: &User, id: &SkillName, seen: AsSeen) -> Outcome<Skill> {
        let retired = self.retire_skill(me, id, seen, &[SkillState::Proposed]).await?;
        retired.map_or_else(|| refuse!(Conflict, "no version of {id} awaits a reviewer"), Ok)
    }

    pub async fn revoke_skill(&self, me: &User, id: &SkillName, seen: AsSeen) -> Outcome<Skill> {
        let states = [SkillState::Proposed, SkillState::Admitted];
        let retired = self.retire_skill(me, id, seen, &states).await?;
        retired.map_or_else(|| refuse!(Conflict, "{id} is already retired"), Ok)
    }

    /// Retires the versions in those states, and gives the oldest of them.
    async fn retire_skill(
        &self,
        me: &User,
        id: &SkillName,
        seen: AsSeen,
        states: &[SkillState],
    ) -> Outcome<Option<Skill>> {
        let mut tx = self.store.begin().await?;
        let mut chosen = versions(&mut tx, id).await?;
        chosen.retain(|it| states.contains(&it.state));
        if chosen.is_empty() {
            return Ok(None);
        }
        seen.check(id, chosen.iter().map(|it| it.digest))?;
        let why = Remark::required(me, tx.now(), seen.reason)?;
        for skill in &mut chosen {
            retire(&mut tx, skill, why.clone()).await?;
        }
        tx.commit().await?;
        Ok(chosen.pop())
    }

    async fn describe_skill(&self, skill: Skill) -> Outcome<SkillDetail> {
        let outdated = outdated(&*self.authority.snapshot().await?, &skill);
        let all = self.store.read().await?.skill_versions(&skill.id).await?;
        let before = all.into_iter().find(|it| it.number < skill.number && it.admission.is_some());
        let compared_with = before.as_ref().map(|it| it.number);
        let old = before.map(|it| it.files).unwrap_or_default();
        let changes = review::changes(&self.store, &old, &skill.files).await?;
        Ok(SkillDetail { skill, compared_with, changes, outdated })
    }
}

/// Newest first, and never none.
async fn versions(db: &mut Db, id: &SkillName) -> Outcome<Vec<Skill>> {
    let all = db.skill_versions(id).await?;
    if all.is_empty() { Err(Problem::not_found("skill", id)) } else { Ok(all) }
}

async fn retire(tx: &mut Tx, skill: &mut Skill, why: Remark) -> Outcome<()> {
    let event = Event::SkillRetired { version: skill.digest, reason: why.reason.clone() };
    tx.record(why.by.clone(), &skill.id, event);
    (skill.state, skill.halt) = (SkillState::Retired, Some(why));
    Ok(tx.put_skill(skill).await?)
}

/// The admitted versions that the globs name, each of which must serve all of the workflows.
fn qualify(
    snapshot: &Snapshot,
    globs: &[Text],
    workflows: &BTreeSet<Workflow>,
) -> Outcome<BTreeMap<CapabilityId, Digest>> {
    let mut versions = BTreeMap::new();
    for glob in globs {
        let cover =
            Cover { patterns: vec![glob.clone()], as_of: snapshot.epoch, bounded_only: false };
        let live = snapshot.live().map(|active| &*active.capability);
        let named: Vec<_> = live.filter(|it| cover.names(&it.contract)).collect();
        if named.is_empty() {
            refuse!(Invalid, "no admitted capability matches \"{}\"", glob.raw());
        }
        for Capability { id, digest, contract, .. } in named {
            let foreign = workflows.difference(&contract.workflows).next();
            if let Some(workflow) = foreign.filter(|_| !contract.workflows.is_empty()) {
                refuse!(Invalid, "{id} is not qualified for the workflow {workflow}");
            }
            versions.insert(id.clone(), *digest);
        }
    }
    Ok(versions)
}

fn outdated(snapshot: &Snapshot, skill: &Skill) -> Vec<CapabilityId> {
    let live: BTreeSet<_> = snapshot.live().map(|active| active.capability.digest).collect();
    let gone = skill.capabilities.iter().filter(|(_, version)| !live.contains(*version));
    gone.map(|(id, _)| id.clone()).collect()
}
