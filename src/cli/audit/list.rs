//! `sayso audit list`

use std::io::Write;
use std::time::Duration;

use crate::cli::calls::{Period, resources};
use crate::cli::context::{Context, note};
use crate::cli::csv::cell;
use crate::cli::exit::{CommandResult, Exit};
use crate::cli::layout::row;
use crate::cli::listing::ListFlags;
use crate::client::{Client, Error};
use crate::ledger::{Actor, LedgerEntry, LedgerFilter, RecordKind};
use crate::model::json;
use crate::model::listing::Listing;
use crate::model::problem::ProblemCode;
use crate::model::text::{Text, terminal_safe_json};

const POLL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct List {
    /// Only records about the call, capability, person or other item with this id
    #[arg(long, value_name = "ID")]
    subject: Option<Text>,
    /// Only records of this kind, such as call.denied
    #[arg(long)]
    kind: Option<RecordKind>,
    /// Only records whose kind starts with this word, such as call or user
    #[arg(long, value_name = "WORD")]
    family: Option<Text>,
    /// Only records of this actor: user:NAME, agent:NAME or sayso
    #[arg(long)]
    actor: Option<Actor>,
    #[command(flatten)]
    period: Period,
    /// Only records after this sequence number, oldest first
    #[arg(long, value_name = "SEQ")]
    after: Option<i64>,
    /// Keep printing new records, one per line. With --json, each line is a JSON object
    #[arg(long, conflicts_with_all = ["csv", "until", "limit", "search"])]
    follow: bool,
    /// Print all matching records as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    flags: ListFlags,
}

impl List {
    pub async fn run(self, context: &Context) -> CommandResult {
        let Self { subject, kind, family, actor, period: Period { since, until, agent }, .. } =
            self;
        let (client, after) = (context.client()?, self.after);
        let filter = LedgerFilter {
            subject,
            kind,
            family,
            actor,
            since,
            until,
            agent,
            after,
            through: None,
        };
        if self.follow {
            return follow(context, &client, filter).await;
        }
        let page = async |page: &Listing| {
            client.ledger(&Listing { reverse: after.is_some(), ..page.clone() }, &filter).await
        };
        let records = self.flags.history(context, self.csv).fetch(page).await?;
        if self.csv {
            let headings = ["seq", "at", "kind", "actor", "subject", "resource", "what"];
            return context.csv(&records, headings, |it| {
                row![
                    it.seq,
                    it.at,
                    it.kind,
                    it.actor,
                    it.subject,
                    cell(it.resources()),
                    it.summary()
                ]
            });
        }
        let headings = ["SEQ", "AT", "KIND", "SUBJECT", "RESOURCE", "WHAT"];
        context.table(&records, "No records match.", headings, columns)
    }
}

fn columns(it: &LedgerEntry) -> [String; 6] {
    row![
        it.seq,
        it.at,
        it.kind,
        it.subject,
        resources(&it.resources()),
        Text::clipped(it.summary().raw(), 120)
    ]
}

/// Outlasts a server's restart, and neither skips nor repeats a record.
async fn follow(context: &Context, client: &Client, mut filter: LedgerFilter) -> CommandResult {
    let head = async || client.witness().await.map(|it| it.checkpoint.seq);
    if filter.after.is_none() && filter.since.is_none() {
        filter.after = Some(head().await?);
    }
    let (oldest_first, mut is_lost) = (Listing { reverse: true, ..Listing::largest() }, false);
    loop {
        let read = async {
            let through = Some(head().await?);
            Ok((
                through,
                client.ledger(&oldest_first, &LedgerFilter { through, ..filter.clone() }).await?,
            ))
        };
        match read.await {
            Ok((through, page)) => {
                if let Some(alarm) = client.alarm()? {
                    anyhow::bail!(
                        "{alarm} Records may be missing; once you know why, run `sayso audit accept`"
                    );
                }
                for record in &page.items {
                    let line = match context.json {
                        true => terminal_safe_json(&json::to_string(record)),
                        false => columns(record).join("  "),
                    };
                    if writeln!(std::io::stdout(), "{line}").is_err() {
                        return Ok(Exit::Done);
                    }
                }
                is_lost = false;
                if page.next.is_some() {
                    filter.after = page.items.last().map(|it| it.seq);
                    continue;
                }
                filter.after = filter.after.max(through);
            }
            Err(Error::Refused(problem)) if problem.code != ProblemCode::Unavailable => {
                return Err(problem.into());
            }
            Err(error) if !std::mem::replace(&mut is_lost, true) => {
                note(format!("{error}; trying again"))
            }
            Err(_) => {}
        }
        tokio::time::sleep(POLL).await;
    }
}
