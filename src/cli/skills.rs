//! `sayso skills`

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::cards;
use super::confirm::Reviewed;
use super::context::Context;
use super::exit::{CommandResult, Exit};
use super::layout::{Summary, brief, row};
use super::listing::ListFlags;
use crate::api::{FileChange, NewSkill, SkillDetail};
use crate::cards::text::counted;
use crate::client;
use crate::client::{Client, read_folder};
use crate::model::digest::Digest;
use crate::model::ids::{CapabilityId, SkillName, Workflow};
use crate::model::problem::ProblemCode;
use crate::model::skill::Skill;
use crate::model::text::Text;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Validate, pin and scan a skill's folder, as a candidate
    Propose {
        /// The skill's folder, which contains SKILL.md
        dir: PathBuf,
        /// The admitted capabilities that the skill is qualified with, where * matches any text
        #[arg(long = "capability", value_name = "GLOB", num_args = 1..)]
        capabilities: Vec<Text>,
        /// The workflows that the skill is qualified for
        #[arg(long = "workflow", value_name = "WORKFLOW", num_args = 1..)]
        workflows: Vec<Workflow>,
    },
    /// List admitted skills, and candidates that wait for a reviewer
    List(ListFlags),
    /// Show a version of a skill, with its files as a diff from the previously admitted version
    Show {
        /// The skill's name, from `sayso skills list`
        id: SkillName,
        /// The digest of the version to show [default: the newest version]
        #[arg(long, value_name = "DIGEST")]
        digest: Option<Digest>,
    },
    /// Admit a candidate, and retire the previous version
    Admit {
        /// The skill's name, from `sayso skills list`
        id: SkillName,
        #[command(flatten)]
        seen: Reviewed,
        /// Admit the skill despite high-severity scan findings, and record this reason
        #[arg(long, value_name = "REASON")]
        waive: Option<Text>,
    },
    /// Check a folder against the admitted version. Exits 1 if it differs or none is admitted
    Verify {
        /// The skill's folder, which contains SKILL.md
        dir: PathBuf,
    },
    /// Reject a candidate. The admitted version stays in service
    Reject {
        /// The skill's name, from `sayso skills list`
        id: SkillName,
        /// The reason, recorded in the ledger
        #[arg(long, value_name = "REASON")]
        reason: String,
    },
    /// Retire a skill permanently, so that its folder no longer verifies
    Revoke {
        /// The skill's name, from `sayso skills list`
        id: SkillName,
        /// The reason, recorded in the ledger
        #[arg(long, value_name = "REASON")]
        reason: String,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> CommandResult {
        let client = context.client()?;
        let retired = |skill: Skill| {
            context.answer(&skill, format!("{}, version {}, is retired.", skill.id, skill.number))
        };
        match self {
            Self::Propose { dir, capabilities, workflows } => {
                let (folder, workflows) = (read_folder(&dir)?, workflows.into_iter().collect());
                let detail =
                    client.propose_skill(&NewSkill { folder, capabilities, workflows }).await?;
                context.answer(&detail, cards::skill_summary(context, &detail))
            }
            Self::List(flags) => {
                table(context, &flags.fetch(async |page| client.skills(page).await).await?)
            }
            Self::Show { id, digest } => {
                let detail = client.skill(&id, digest).await?;
                context.answer(&detail, cards::skill(context, &detail))
            }
            Self::Admit { id, seen, waive } => {
                let detail = client.skill(&id, None).await?;
                let digest = seen.confirm(
                    detail.skill.digest,
                    cards::skill(context, &detail).with_next(None),
                    &question(&detail.skill),
                )?;
                let admitted = client.admit_skill(&id, digest, waive).await?;
                context.answer(&admitted, cards::skill_summary(context, &admitted))
            }
            Self::Verify { dir } => verify(context, &client, &dir).await,
            Self::Reject { id, reason } => retired(client.reject_skill(&id, reason).await?),
            Self::Revoke { id, reason } => retired(client.revoke_skill(&id, reason).await?),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum FolderState {
    Admitted,
    Changed,
    Unadmitted,
}

#[derive(Serialize)]
struct FolderCheck {
    id: SkillName,
    state: FolderState,
    /// Of the admitted version.
    digest: Option<Digest>,
    changes: Vec<FileChange>,
    outdated: Vec<CapabilityId>,
}

/// The folder's content stays on this machine: only the admitted digests travel.
async fn verify(context: &Context, client: &Client, dir: &Path) -> CommandResult {
    let folder = read_folder(dir)?;
    let id: SkillName =
        folder.name.raw().parse().map_err(|cause: String| ProblemCode::Invalid.because(cause))?;
    let files = folder.pin()?.files;
    let mut check = FolderCheck {
        id,
        state: FolderState::Unadmitted,
        digest: None,
        changes: vec![],
        outdated: vec![],
    };
    let card = match client.admitted_skill(&check.id).await {
        Err(client::Error::Refused(problem)) if problem.code == ProblemCode::NotFound => {
            Summary::new(format!("Not admitted: {problem}."))
        }
        answer => {
            let SkillDetail { skill, outdated, .. } = answer?;
            let changes = files.changes_from(&skill.files).into_iter();
            let changes =
                changes.map(|(path, status)| FileChange { path: path.clone(), status, diff: None });
            (check.changes, check.outdated) = (changes.collect(), outdated);
            check.digest = Some(skill.digest);
            let (state, is) = match check.changes.is_empty() {
                true => (FolderState::Admitted, "is"),
                false => (FolderState::Changed, "differs from"),
            };
            check.state = state;
            let (id, number) = (&skill.id, skill.number);
            let mut card =
                Summary::new(format!("The folder {is} {id}, version {number}, as admitted."));
            for change in &check.changes {
                card.field(change.status.as_str(), &change.path);
            }
            card.list("warning", check.outdated.iter().map(outdated_note));
            card
        }
    };
    context.answer(&check, card)?;
    Ok(Exit::done_if(check.state == FolderState::Admitted))
}

/// Its files may have pushed its findings off the screen.
fn question(skill: &Skill) -> String {
    match skill.findings.len() {
        0 => "Admit this skill?".into(),
        found => {
            format!("Admit this skill, with the {} above its files?", counted(found, "finding"))
        }
    }
}

fn outdated_note(capability: &CapabilityId) -> String {
    format!("{capability} is no longer the version that the skill was qualified with")
}

fn table(context: &Context, skills: &[Skill]) -> CommandResult {
    let if_empty = "No skills. Run `sayso skills propose DIR`.";
    let headings = ["NAME", "VERSION", "STATE", "FILES", "FINDINGS", "DESCRIPTION"];
    context.table(skills, if_empty, headings, |it| {
        row![
            it.id,
            it.number,
            it.state,
            it.files.0.len(),
            it.findings.len(),
            brief(&it.description)
        ]
    })
}
