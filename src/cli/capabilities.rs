//! `sayso capabilities`

use std::path::PathBuf;

use super::adopt::{Drafts, Renewal};
use super::cards;
use super::confirm::{Reviewed, at_terminal};
use super::context::{Context, note, read_source};
use super::exit::{CommandResult, Exit};
use super::layout::{joined, relative, row};
use super::listing::ListFlags;
use super::withdrawal::Preview;
use crate::api::{AsSeen, CapabilityFilter, CapabilitySummary, Target};
use crate::client::Client;
use crate::client::all_pages;
use crate::model::capability::Lifecycle;
use crate::model::digest::Digest;
use crate::model::ids::{CapabilityId, ProviderName};
use crate::model::listing::Listing;
use crate::model::time::{Clock, SystemClock};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List admitted versions, and candidates that wait for a reviewer
    List {
        /// Only this provider's capabilities
        #[arg(long, value_name = "PROVIDER")]
        provider: Option<ProviderName>,
        #[command(flatten)]
        flags: ListFlags,
    },
    /// Show a version of a capability: its contract, pinned definition and qualification results
    Show {
        /// The capability's id, such as files.write_file
        id: CapabilityId,
        /// The digest of the version to show [default: the newest version]
        #[arg(long, value_name = "DIGEST")]
        digest: Option<Digest>,
    },
    /// Propose a contract for a tool. This pins the tool's definition as a candidate for review
    Propose {
        /// The contract, a TOML file. `sayso tools draft` prints one to start from
        file: PathBuf,
    },
    /// Check a candidate and run its contract's cases as a dry run. Exits 1 if a check fails
    Qualify {
        /// The capability's id, such as files.write_file
        id: CapabilityId,
    },
    /// Admit a version, so that it can be delegated to agents. Qualifies it first if needed
    Admit {
        /// The capability's id, such as files.write_file
        id: CapabilityId,
        #[command(flatten)]
        seen: Reviewed,
        /// Extend the delegations that cover the previous version to this version
        #[arg(long)]
        carry_over: bool,
        /// Admit the version despite high-severity scan findings, and record this reason
        #[arg(long, value_name = "REASON")]
        waive: Option<String>,
    },
    /// Draft, qualify and admit contracts for a provider's tools, with one confirmation
    Adopt(Drafts),
    /// Qualify a provider's capabilities again and renew their reviews, with one confirmation
    Renew(Renewal),
    /// Reject a candidate. The admitted version stays in service
    Reject {
        /// The capability's id, such as files.write_file
        id: CapabilityId,
        /// The reason, recorded in the ledger
        #[arg(long, value_name = "REASON")]
        reason: String,
    },
    /// Deny all calls of a capability until it is resumed
    Suspend {
        /// The capability's id, such as files.write_file
        id: CapabilityId,
        /// The reason, recorded in the ledger
        #[arg(long, value_name = "REASON")]
        reason: Option<String>,
        #[command(flatten)]
        preview: Preview,
    },
    /// Put a suspended version back in service
    Resume {
        /// The capability's id, such as files.write_file
        #[arg(required_unless_present = "provider")]
        id: Option<CapabilityId>,
        /// Resume all suspended capabilities of this provider
        #[arg(long, value_name = "PROVIDER", conflicts_with = "id")]
        provider: Option<ProviderName>,
        /// The reason, recorded in the ledger
        #[arg(long, value_name = "REASON")]
        reason: Option<String>,
    },
    /// Retire a capability permanently, and void its calls that wait for approval
    Revoke {
        /// The capability's id, such as files.write_file
        id: CapabilityId,
        /// The reason, recorded in the ledger
        #[arg(long, value_name = "REASON")]
        reason: String,
        #[command(flatten)]
        preview: Preview,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> CommandResult {
        let client = context.client()?;
        match self {
            Self::List { provider, flags } => {
                let filter = CapabilityFilter { provider, ..CapabilityFilter::default() };
                let page = async |page: &_| client.capabilities(page, &filter).await;
                table(context, &flags.fetch(page).await?)
            }
            Self::Show { id, digest } => {
                let detail = client.capability(&id, digest).await?;
                context.answer(&detail, cards::version(context, &detail))
            }
            Self::Propose { file } => {
                let detail = client.propose(&read_source(&file)?).await?;
                context.answer(&detail, cards::version_summary(context, &detail))
            }
            Self::Qualify { id } => {
                let detail = client.qualify(&id).await?;
                context.answer(&detail, cards::version_summary(context, &detail))?;
                Ok(Exit::done_if(detail.capability.receipt.is_some_and(|receipt| receipt.passed)))
            }
            Self::Admit { id, seen, carry_over, waive } => {
                admit(context, &client, &id, seen, carry_over, waive).await
            }
            Self::Adopt(drafts) => drafts.adopt(context, &client).await,
            Self::Renew(batch) => batch.renew(context, &client).await,
            Self::Reject { id, reason } => {
                let rejected = client.reject_candidate(&id, reason).await?;
                context.answer(&rejected, format!("{id}, version {}, is retired.", rejected.number))
            }
            Self::Suspend { id, reason, preview } => {
                let suspend = client.suspend_capability(&id, reason.unwrap_or_default());
                let target = Target::Capability(id.clone());
                preview.or_withdraw(context, &client, target, suspend, state_line).await
            }
            Self::Resume { id: None, provider, reason } => {
                resume_all(context, &client, provider, &reason.unwrap_or_default()).await
            }
            Self::Resume { id: Some(id), reason, .. } => {
                let resumed = client.resume_capability(&id, reason.unwrap_or_default()).await?;
                context.answer(&resumed, state_line(&resumed))
            }
            Self::Revoke { id, reason, preview } => {
                let revoke = client.revoke_capability(&id, reason);
                let target = Target::Capability(id.clone());
                preview.or_withdraw(context, &client, target, revoke, state_line).await
            }
        }
    }
}

async fn admit(
    context: &Context,
    client: &Client,
    id: &CapabilityId,
    seen: Reviewed,
    carry_over: bool,
    waive: Option<String>,
) -> CommandResult {
    // The server judges a given digest, which may name the version in service to renew its review.
    let digest = match seen.digest {
        Some(digest) => digest,
        None => {
            let mut detail = client.capability(id, None).await?;
            if detail.capability.state.is_candidate() && at_terminal() {
                detail = client.qualify(id).await?;
            }
            seen.confirm(
                detail.capability.digest,
                cards::version(context, &detail).with_next(None),
                "Admit this version?",
            )?
        }
    };
    if let Some(reason) = waive {
        client.waive(id, digest, reason).await?;
    }
    let admitted = client.admit(id, digest, carry_over).await?;
    context.answer(&admitted, cards::version_summary(context, &admitted))
}

/// One that cannot be resumed is named, and holds up no other.
async fn resume_all(
    context: &Context,
    client: &Client,
    provider: Option<ProviderName>,
    reason: &str,
) -> CommandResult {
    let filter = &CapabilityFilter { provider, ..CapabilityFilter::default() };
    let page = |listing| async move { client.capabilities(&listing, filter).await };
    let all = all_pages(Listing::default(), page).await?;
    anyhow::ensure!(!all.is_empty(), "that provider has no capabilities");
    let (mut resumed, mut is_all) = (vec![], true);
    for version in all.into_iter().filter(|it| it.state == Lifecycle::Suspended) {
        match client
            .resume_capability(&version.id, AsSeen::new(version.digest, reason.into()))
            .await
        {
            Ok(version) => resumed.push(version),
            Err(error) => {
                note(format!("{} stays suspended: {error}", version.id));
                is_all = false;
            }
        }
    }
    let lines = resumed.iter().map(state_line).chain([format!("{} resumed.", resumed.len())]);
    context.answer(&resumed, lines.collect::<Vec<_>>().join("\n"))?;
    Ok(Exit::done_if(is_all))
}

fn state_line(version: &CapabilitySummary) -> String {
    format!("{} is {}.", version.id, version.state)
}

fn table(context: &Context, versions: &[CapabilitySummary]) -> CommandResult {
    let if_empty = "No capabilities. Run `sayso capabilities adopt PROVIDER`, or write one contract \
                    with\n`sayso tools draft` and run `sayso capabilities propose FILE`.";
    let headings = ["ID", "VERSION", "STATE", "EFFECT", "TOOL", "OWNER", "REVIEW DUE"];
    context.table(versions, if_empty, headings, |it| {
        let review = joined(it.review_due.map(|due| match it.review_pressing {
            true if due <= SystemClock.now() => format!("! expired {}", relative(due)),
            true => format!("! {}", relative(due)),
            false => relative(due),
        }));
        let tool = format!("{}/{}", it.provider, it.tool);
        row![it.id, it.number, it.state, it.effect, tool, it.owner, review]
    })
}
