//! `sayso skills`

use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::capability_card::finding;
use super::confirm::Reviewed;
use super::context::Context;
use super::exit::{Exit, Finished};
use super::layout::{Card, brief, joined, remark, row};
use super::listing::ListFlags;
use crate::api::{FileChange, NewSkill, SkillDetail};
use crate::client;
use crate::client::{Client, read_folder};
use crate::model::digest::Digest;
use crate::model::ids::{CapabilityId, SkillName, Workflow};
use crate::model::problem::ProblemCode;
use crate::model::skill::{Skill, SkillState};
use crate::model::text::Text;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Validate, pin and scan a skill's folder, as a candidate
    Propose {
        dir: PathBuf,
        /// The admitted capabilities that it is qualified with, where * matches any text
        #[arg(long = "capability", value_name = "GLOB", num_args = 1..)]
        capabilities: Vec<Text>,
        /// The workflows that it is qualified for
        #[arg(long = "workflow", value_name = "W", num_args = 1..)]
        workflows: Vec<Workflow>,
    },
    /// List admitted skills, and candidates that wait for a reviewer
    List(ListFlags),
    /// Show a version, and its files as a diff from the one admitted before it
    Show {
        id: SkillName,
        /// Which version [default: the newest]
        #[arg(long, value_name = "D")]
        digest: Option<Digest>,
    },
    /// Sign a candidate in, and retire the version before it
    Admit {
        id: SkillName,
        #[command(flatten)]
        seen: Reviewed,
        /// Admit it in spite of its high findings, for this reason
        #[arg(long, value_name = "R")]
        waive: Option<Text>,
    },
    /// Check a folder against the admitted version. Exits 1 if it differs, or if there is none
    Verify { dir: PathBuf },
    /// Turn the candidate down, and leave the admitted version
    Reject {
        id: SkillName,
        /// Why, for the ledger
        #[arg(long, value_name = "R")]
        reason: String,
    },
    /// Retire a skill for good, so that its folder no longer verifies
    Revoke {
        id: SkillName,
        /// Why, for the ledger
        #[arg(long, value_name = "R")]
        reason: String,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> Finished {
        let client = context.client()?;
        let retired = |skill: Skill| {
            context.answer(&skill, format!("{}, version {}, is retired.", skill.id, skill.number))
        };
        match self {
            Self::Propose { dir, capabilities, workflows } => {
                let (folder, workflows) = (read_folder(&dir)?, workflows.into_iter().collect());
                let detail =
                    client.propose_skill(&NewSkill { folder, capabilities, workflows }).await?;
                context.answer(&detail, card(&detail))
            }
            Self::List(flags) => {
                table(context, &flags.fetch(async |page| client.skills(page).await).await?)
            }
            Self::Show { id, digest } => {
                let detail = client.skill(&id, digest).await?;
                context.answer(&detail, with_diff(&detail)?)
            }
            Self::Admit { id, seen, waive } => {
                let detail = client.skill(&id, None).await?;
                let digest =
                    seen.confirm(detail.skill.digest, with_diff(&detail)?, "Admit this skill?")?;
                let admitted = client.admit_skill(&id, digest, waive).await?;
                context.answer(&admitted, card(&admitted))
            }
            Self::Verify { dir } => verify(context, &client, &dir).await,
            Self::Reject { id, reason } => retired(client.reject_skill(&id, reason).await?),
            Self::Revoke { id, reason } => retired(client.revoke_skill(&id, reason).await?),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Standing {
    Admitted,
    Changed,
    Unadmitted,
}

#[derive(Serialize)]
struct Verdict {
    id: SkillName,
    state: Standing,
    /// Of the admitted version.
    digest: Option<Digest>,
    changes: Vec<FileChange>,
    outdated: Vec<CapabilityId>,
}

/// The folder's content stays on this machine: only the admitted digests travel.
async fn verify(context: &Context, client: &Client, dir: &Path) -> Finished {
    let folder = read_folder(dir)?;
    let id: SkillName =
        folder.name.raw().parse().map_err(|cause: String| ProblemCode::Invalid.because(cause))?;
    let files = folder.pin()?.files;
    let mut verdict = Verdict {
        id,
        state: Standing::Unadmitted,
        digest: None,
        changes: vec![],
        outdated: vec![],
    };
    let card = match client.admitted_skill(&verdict.id).await {
        Err(client::Error::Refused(problem)) if problem.code == ProblemCode::NotFound => {
            Card::new(format!("Not admitted: {problem}."))
        }
        answer => {
            let SkillDetail { skill, outdated, .. } = answer?;
            let changes = files.changes_from(&skill.files).into_iter();
            let changes =
                changes.map(|(path, status)| FileChange { path: path.clone(), status, diff: None });
            (verdict.changes, verdict.outdated) = (changes.collect(), outdated);
            verdict.digest = Some(skill.digest);
            let (state, is) = match verdict.changes.is_empty() {
                true => (Standing::Admitted, "is"),
                false => (Standing::Changed, "differs from"),
            };
            verdict.state = state;
            let (id, number) = (&skill.id, skill.number);
            let mut card =
                Card::new(format!("The folder {is} {id}, version {number}, as admitted."));
            for change in &verdict.changes {
                card.field(change.status.as_str(), &change.path);
            }
            card.list("warning", verdict.outdated.iter().map(outdated_note));
            card
        }
    };
    context.answer(&verdict, card)?;
    Ok(Exit::done_if(verdict.state == Standing::Admitted))
}

fn outdated_note(capability: &CapabilityId) -> String {
    format!("{capability} is no longer the version that the skill was qualified with")
}

fn card(detail: &SkillDetail) -> Card {
    let skill = &detail.skill;
    let mut card = Card::new(format!("{}, version {}, is {}", skill.id, skill.number, skill.state));
    let bytes: usize = skill.files.0.values().map(|file| file.size).sum();
    let asks = skill.allowed_tools.as_ref().map(|tools| format!("{tools} (this grants nothing)"));
    let changed = detail.changes.iter().map(|it| format!("{} {}", it.status, it.path));
    card.field("description", &skill.description)
        .field("files", format!("{}, of {bytes} bytes", skill.files.0.len()))
        .list("allowed-tools", asks)
        .field("capabilities", joined(skill.capabilities.keys()))
        .field("workflows", joined(&skill.workflows))
        .list("admitted", skill.admission.as_ref().map(remark))
        .list("retired", skill.halt.as_ref().map(remark));
    if let Some(number) = detail.compared_with {
        card.list(&format!("since version {number}"), changed);
    }
    card.list("findings", skill.findings.iter().map(finding))
        .list("warnings", &skill.warnings)
        .list("outdated", detail.outdated.iter().map(outdated_note))
        .field("digest", skill.digest);
    if skill.state == SkillState::Proposed {
        card.field("next", format!("sayso skills admit {}", skill.id));
    }
    card
}

/// The files come first, so that the findings and the digest stay on the screen.
fn with_diff(detail: &SkillDetail) -> anyhow::Result<String> {
    let mut text = String::new();
    for change in &detail.changes {
        writeln!(text, "=== {} ({})", change.path, change.status)?;
        let diff = change.diff.as_ref().map_or("binary, and not shown", Text::raw);
        // Indented, so that no line of a file can pass for a heading or for the card.
        for line in diff.split_terminator('\n') {
            writeln!(text, "    {line}")?;
        }
        writeln!(text)?;
    }
    Ok(format!("{text}{}", card(detail)))
}

fn table(context: &Context, skills: &[Skill]) -> Finished {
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
