//! Skills.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::digest::Digest;
use crate::model::ids::{CapabilityId, RegistryId, SkillName, Workflow};
use crate::model::signature::{Act, Statement};
use crate::model::skill::{FileStatus, Folder, Skill};
use crate::model::text::Text;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSkill {
    pub folder: Folder,
    /// Globs over the ids of the admitted capabilities that it is qualified with.
    #[serde(default)]
    pub capabilities: Vec<Text>,
    #[serde(default)]
    pub workflows: BTreeSet<Workflow>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SkillDetail {
    #[serde(flatten)]
    pub skill: Skill,
    /// The number of the version that `changes` starts from: the last admitted before this one.
    pub compared_with: Option<u32>,
    /// With nothing to compare with, every file is added.
    pub changes: Vec<FileChange>,
    /// Those of its capabilities that no longer serve the version that it was qualified with.
    pub outdated: Vec<CapabilityId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FileChange {
    pub path: Text,
    pub status: FileStatus,
    /// The hunks of a unified diff. Absent if the file is binary.
    pub diff: Option<Text>,
}

/// A reviewer's signed admission of a skill.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AdmitSkill {
    pub digest: Digest,
    /// Why its high findings are acceptable.
    #[serde(default)]
    pub waive: Option<Text>,
}

impl AdmitSkill {
    pub fn statement(&self, registry: &RegistryId, id: &SkillName) -> Statement {
        Statement {
            reason: self.waive.clone(),
            ..Statement::new(registry, Act::AdmitSkill, id.as_str(), self.digest)
        }
    }
}
