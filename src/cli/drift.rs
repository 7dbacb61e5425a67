//! `sayso drift`

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::cards;
use super::changes::DiffStyle;
use super::confirm::Reviewed;
use super::context::Context;
use super::exit::CommandResult;
use super::layout::{Table, brief, relative, row};
use super::listing::ListFlags;
use super::review::count;
use crate::api::{DriftBatch, DriftSelection};
use crate::client::Client;
use crate::model::drift::{ChangeClass, Drift};
use crate::model::ids::{DriftId, ProviderName};
use crate::model::text::Text;
use crate::refuse;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the changes to tools and providers that await a decision
    List(ListFlags),
    /// Show what changed, and how the change affects what agents can do
    Show {
        /// The drift item's id, or the id of its capability
        id: DriftId,
        #[command(flatten)]
        style: DiffStyle,
    },
    /// Qualify a changed tool and admit it as a new version. With --up-to, accept several
    Accept(Accept),
    /// Reject a change. The capability stays suspended
    Reject {
        /// The drift item's id, or the id of its capability
        id: DriftId,
        /// The reason, recorded in the ledger
        #[arg(long, value_name = "REASON")]
        reason: String,
    },
}

#[derive(clap::Args)]
pub struct Accept {
    /// The drift item's id, or the id of its capability
    #[arg(required_unless_present = "up_to", conflicts_with_all = ["up_to", "provider", "dry_run"])]
    id: Option<DriftId>,
    /// Accept every open item of this class or a less serious one. From least to most serious:
    /// equivalent, wording, narrows, reshapes, widens
    #[arg(long, value_name = "CLASS")]
    up_to: Option<ChangeClass>,
    /// With --up-to, accept only this provider's items
    #[arg(long, value_name = "PROVIDER")]
    provider: Option<ProviderName>,
    /// Print the batch and its digest, and accept nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    seen: Reviewed,
    /// Extend the delegations that cover the previous version to the new version
    #[arg(long)]
    carry_over: bool,
    /// Accept one item despite high-severity scan findings, and record this reason
    #[arg(long, value_name = "REASON", conflicts_with = "up_to")]
    waive: Option<String>,
}

impl Command {
    pub async fn run(self, context: &Context) -> CommandResult {
        let client = context.client()?;
        match self {
            Self::List(flags) => {
                let mut items = flags.fetch(async |page| client.drift_items(page).await).await?;
                if items.is_empty() {
                    return context.answer(&items, "No drift awaits a decision.");
                }
                items.sort_by_key(|it| (it.state, Reverse(it.own_change().0)));
                let rows = items.iter().map(|it| {
                    let (class, change) = it.own_change();
                    row![
                        it.capability,
                        class,
                        brief(&change),
                        it.state,
                        it.cause,
                        relative(it.seen_at),
                        it.id
                    ]
                });
                let table = Table::new(
                    ["CAPABILITY", "CLASS", "CHANGE", "STATE", "CAUSE", "SEEN", "ID"],
                    rows,
                );
                context.answer(&items, format!("{}{table}", identity_notes(&items)))
            }
            Self::Show { id, style } => {
                let detail = client.drift(&id).await?;
                context.answer(&detail, cards::drift(context, &detail, style))
            }
            Self::Accept(accept) => match (&accept.id, accept.up_to) {
                (Some(id), _) => accept.one(context, &client, id).await,
                (None, Some(up_to)) => accept.batch(context, &client, up_to).await,
                (None, None) => anyhow::bail!("name an item, or give --up-to"),
            },
            Self::Reject { id, reason } => {
                let item = client.reject_drift(&id, reason).await?;
                let state =
                    client.capability(&item.capability, Some(item.version)).await?.capability.state;
                let text = format!("{} is rejected, and {} is {state}.", item.id, item.capability);
                context.answer(&item, text)
            }
        }
    }
}

impl Accept {
    async fn one(&self, context: &Context, client: &Client, id: &DriftId) -> CommandResult {
        let detail = client.drift(id).await?;
        // The server judges a given digest, after a fresh look at the provider.
        let digest = match (self.seen.digest, detail.obstacles.first()) {
            (Some(digest), _) => digest,
            (None, Some(why)) => {
                refuse!(Conflict, "{} cannot be accepted: {}", detail.drift.id, why.raw())
            }
            (None, None) => {
                let question = self.question("this", detail.impact.delegations.len());
                self.seen.confirm(
                    detail.drift.digest,
                    cards::drift(context, &detail, DiffStyle::default()),
                    &question,
                )?
            }
        };
        let waive = self.waive.clone().map(Text::from);
        let done = client.accept_drift(&detail.drift.id, digest, self.carry_over, waive).await?;
        let (id, number) = (&done.admitted.id, done.admitted.number);
        let after = delegations_after(done.delegations, self.carry_over, id.as_str());
        context.answer(&done, format!("{id}, version {number}, is admitted.\n{after}"))
    }

    async fn batch(&self, context: &Context, client: &Client, up_to: ChangeClass) -> CommandResult {
        let selection = DriftSelection { provider: self.provider.clone(), up_to };
        let digest = match self.seen.digest.filter(|_| !self.dry_run) {
            Some(digest) => digest,
            None => {
                let batch = client.preview_drift_batch(&selection).await?;
                let table = batch_table(&batch);
                if batch.items.is_empty() {
                    return context
                        .answer(&batch, format!("{table}Nothing to accept up to {up_to}."));
                }
                let table = format!("{table}digest  {}", batch.digest);
                if self.dry_run {
                    return context.answer(&batch, table);
                }
                let question = self.question(&count(batch.items.len(), "item"), batch.delegations);
                self.seen.confirm(batch.digest, table, &question)?
            }
        };
        let done = client.accept_drift_batch(&selection, digest, self.carry_over).await?;
        let (accepted, left) = (count(done.items.len(), "item"), done.left_out.len());
        let after = delegations_after(done.delegations, self.carry_over, "GLOB");
        context.answer(&done, format!("Accepted {accepted}, and left {left} open.\n{after}"))
    }

    fn question(&self, what: &str, delegations: usize) -> String {
        let them = count(delegations, "delegation");
        match (delegations, self.carry_over) {
            (0, _) => format!("Accept {what}?"),
            (_, true) => format!("Accept {what}, and carry {them} over?"),
            (_, false) => format!("Accept {what}? Without --carry-over, {them} will not cover it."),
        }
    }
}

fn identity_notes(items: &[Drift]) -> String {
    let notes: BTreeSet<_> = items.iter().filter_map(Drift::identity_note).collect();
    notes.iter().map(|note| format!("{note}\n\n")).collect()
}

/// What would be accepted, then what is left out. Each table ends with a blank line.
fn batch_table(DriftBatch { items, left_out, .. }: &DriftBatch) -> String {
    let mut shown = identity_notes(items);
    if !items.is_empty() {
        let mut rows: Vec<_> = items.iter().map(|it| (it.own_change(), &it.capability)).collect();
        rows.sort_by_key(|it| Reverse(it.0.0));
        let rows = rows.into_iter().map(|((class, change), id)| row![id, class, change]);
        shown += &format!("{}\n", Table::new(["ACCEPT", "CLASS", "CHANGE"], rows));
    }
    if !left_out.is_empty() {
        let rows = left_out.iter().map(|it| row![it.drift.capability, it.drift.class, it.why]);
        shown += &format!("{}\n", Table::new(["LEFT OUT", "CLASS", "WHY"], rows));
    }
    shown
}

fn delegations_after(delegations: usize, carried_over: bool, glob: &str) -> String {
    let them = count(delegations, "delegation");
    match (delegations, carried_over) {
        (0, _) => String::new(),
        (_, true) => format!("Carried over: {them}."),
        (_, false) => format!(
            "Not carried over: {them}. To extend one: sayso delegations extend ID --capability {glob}"
        ),
    }
}
