//! `sayso capabilities adopt` and `renew`

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::adopt_all::AllProviders;
use super::confirm::Reviewed;
use super::context::{Context, read_source};
use super::exit::{CommandResult, Exit};
use super::layout::{Summary, Table, brief, joined, row};
use crate::api::{Adopt, Adopted, Adoption, LeftOut, Omission};
use crate::client::Client;
use crate::model::contract::EffectClass;
use crate::model::ids::ProviderName;
use crate::model::offering::RESOURCE_PREFIX;
use crate::model::text::Text;

#[derive(clap::Args)]
pub struct Drafts {
    /// The provider whose tools to admit, as named in sayso.toml
    #[arg(required_unless_present = "all")]
    provider: Option<ProviderName>,
    /// Admit the tools of every provider that is up, shown in one table
    #[arg(long, conflicts_with_all = ["provider", "tools", "template"])]
    all: bool,
    #[command(flatten)]
    batch: Batch,
    /// A contract file without the `tool` key, used as the template for each tool's contract
    #[arg(long, value_name = "FILE")]
    template: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Renewal {
    /// The provider whose capabilities to renew, as named in sayso.toml
    provider: ProviderName,
    #[command(flatten)]
    batch: Batch,
}

#[derive(clap::Args)]
struct Batch {
    /// Only the tools with these names, where * matches any text, such as 'get_*' [default: all]
    #[arg(long = "tool", value_name = "GLOB", num_args = 1..)]
    tools: Vec<Text>,
    /// Print the table of tools and its digest, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    seen: Reviewed,
}

impl Drafts {
    pub async fn adopt(self, context: &Context, client: &Client) -> CommandResult {
        let Some(provider) = self.provider else {
            let mut all = AllProviders::plan(client).await?;
            if self.batch.dry_run {
                return context.answer(&all, all.table());
            }
            all.admit(client, &self.batch.seen, "").await?;
            context.answer(&all, all.outcome())?;
            return Ok(Exit::done_if(all.has_any()));
        };
        let template = self.template.as_deref().map(read_source).transpose()?;
        self.batch.run(context, client, Adopt { template, ..self.batch.selection(provider) }).await
    }
}

impl Renewal {
    pub async fn renew(self, context: &Context, client: &Client) -> CommandResult {
        self.batch
            .run(context, client, Adopt { renew: true, ..self.batch.selection(self.provider) })
            .await
    }
}

impl Batch {
    fn selection(&self, provider: ProviderName) -> Adopt {
        Adopt {
            provider,
            tools: self.tools.clone(),
            template: None,
            renew: false,
            with_others: false,
        }
    }

    async fn run(&self, context: &Context, client: &Client, adopt: Adopt) -> CommandResult {
        let done = if adopt.renew { "renewed" } else { "admitted" };
        let digest = match self.seen.digest {
            Some(digest) if !self.dry_run => digest,
            _ => {
                let plan = client.plan_adoption(&adopt).await?;
                if self.dry_run {
                    return context.answer(&plan, table(&plan, done));
                }
                if plan.capabilities.is_empty() {
                    return conclude(context, &plan, &adopt, done);
                }
                let question = format!("Sign for these {}?", plan.capabilities.len());
                self.seen.confirm(plan.digest, table(&plan, done), &question)?
            }
        };
        conclude(context, &client.adopt(&adopt, digest).await?, &adopt, done)
    }
}

/// Finding everything admitted already is no failure.
fn conclude(context: &Context, adoption: &Adoption, adopt: &Adopt, done: &str) -> CommandResult {
    let admitted = adoption.capabilities.len();
    let mut card = Summary::new(format!("{}: {admitted} {done}.", adoption.id));
    summarize(&mut card, adoption);
    if admitted > 0 && !adopt.renew {
        card.field("next", "sayso delegations add --agent NAME --expires 8h --print-config CLIENT");
    }
    context.answer(adoption, card)?;
    let was_done = adoption.left_out.iter().any(|it| it.cause == Omission::Admitted);
    Ok(Exit::done_if(admitted > 0 || was_done))
}

/// The reads stand apart, since nobody will be asked about them.
pub fn rows(all: &[&Adopted]) -> String {
    let part = |(title, is_read): (&str, bool)| {
        let rows = all.iter().filter(|it| (it.effect == EffectClass::Read) == is_read).map(|it| {
            let rules: BTreeSet<_> = it.findings.iter().map(|finding| finding.rule).collect();
            row![it.id, it.effect, it.owner, joined(rules), summary(it)]
        });
        let rows: Vec<_> = rows.collect();
        let headings = ["CAPABILITY", "EFFECT", "OWNER", "FINDINGS", "DESCRIPTION"];
        (!rows.is_empty()).then(|| format!("{title}\n{}\n", Table::new(headings, rows)))
    };
    let parts = [("Reads, which need no approval:", true), ("Writes, which need approval:", false)];
    parts.into_iter().filter_map(part).collect::<Vec<_>>().join("\n")
}

fn table(plan: &Adoption, done: &str) -> String {
    let table = rows(&Vec::from_iter(&plan.capabilities));
    let mut card = Summary::new(format!("{}: {} can be {done}.", plan.id, plan.capabilities.len()));
    summarize(&mut card, plan);
    card.field("digest", plan.digest);
    if plan.capabilities.is_empty() {
        return card.to_string();
    }
    card.field("check", "that each read only reads: by default, a read needs no approval");
    format!("{table}\n{card}")
}

fn summary(adopted: &Adopted) -> Text {
    let words: Vec<_> = adopted.description.raw().split_ascii_whitespace().collect();
    // An id does not show which URIs are signed for.
    let uri = adopted.tool.raw().strip_prefix(RESOURCE_PREFIX).map(|uri| format!("{uri}  "));
    format!("{}{}", uri.unwrap_or_default(), brief(&words.join(" ").into()).raw()).into()
}

pub fn summarize(card: &mut Summary, adoption: &Adoption) {
    let all = &adoption.capabilities;
    let effects = EffectClass::ALL.iter().filter_map(|effect| {
        let count = all.iter().filter(|it| it.effect == *effect).count();
        (count > 0).then(|| format!("{count} {effect}"))
    });
    let profiled: Vec<_> = all.iter().filter_map(|it| it.profile.as_ref()).collect();
    let profile = profiled.first().map(|name| {
        format!(
            "{name}, for {} of {}; any others are drafted from their hints",
            profiled.len(),
            all.len()
        )
    });
    let gaps: BTreeSet<_> = all.iter().flat_map(|it| &it.evidence_gaps).collect();
    let (known, left_out): (Vec<&LeftOut>, _) =
        adoption.left_out.iter().partition(|it| it.cause == Omission::Admitted);
    card.list("effects", (!all.is_empty()).then(|| joined(effects)))
        .list("profile", profile)
        .list("gaps", gaps.iter().map(|gap| gap.explain()))
        .list("already admitted", (!known.is_empty()).then_some(known.len()))
        .list(
            "left out",
            left_out.iter().map(|it| format!("{} ({}): {}", it.tool, it.cause, it.detail)),
        );
}
