//! `sayso calls`

use chrono::{Local, NaiveDate, NaiveTime};

use super::cards;
use super::context::Context;
use super::csv::cell;
use super::exit::CommandResult;
use super::layout::{Table, brief, joined, relative, row};
use super::listing::ListFlags;
use crate::api::{CallDetail, Settle};
use crate::cards::checks::CheckOutcome;
use crate::client;
use crate::model::call::{CallState, CallStatus, CallView};
use crate::model::ids::{AgentName, CallId, CapabilityId, DelegationId, Tenant};
use crate::model::listing::{CallFilter, Listing, Page};
use crate::model::money::Money;
use crate::model::text::Text;
use crate::model::time::{Clock, Span, SystemClock, Timestamp};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List calls, newest first
    List {
        #[command(flatten)]
        filter: Box<Filter>,
    },
    /// Show a call: its request, the result of each check, and its effect
    Show {
        /// The call's id, from `sayso calls list`
        id: CallId,
    },
    /// Record whether a call took effect, when Sayso could not find that out
    #[command(group = clap::ArgGroup::new("verdict").required(true))]
    Settle {
        /// The call's id, from `sayso calls list`
        id: CallId,
        /// The call took effect
        #[arg(long, group = "verdict")]
        happened: bool,
        /// The call did not take effect and never will. Its amount returns to the budget, and the
        /// agent may try it again
        #[arg(long, group = "verdict")]
        not_happened: bool,
        /// How you know, recorded in the ledger
        #[arg(long, value_name = "REASON")]
        reason: Option<Text>,
    },
}

#[derive(clap::Args)]
pub struct Period {
    /// Start of the period: an age (2h), a local date (2027-01-31) or a time (2027-01-31T09:00:00Z)
    #[arg(long, value_name = "WHEN", value_parser = past)]
    pub since: Option<Timestamp>,
    /// End of the period, in the same forms as --since. A date means the start of that day
    #[arg(long, value_name = "WHEN", value_parser = past)]
    pub until: Option<Timestamp>,
    /// Only this agent's activity
    #[arg(long, value_name = "AGENT")]
    pub agent: Option<AgentName>,
}

#[derive(clap::Args)]
pub struct Filter {
    #[command(flatten)]
    period: Period,
    /// Only calls for this tenant
    #[arg(long, value_name = "TENANT")]
    tenant: Option<Tenant>,
    /// Only calls of this capability, such as files.write_file
    #[arg(long, value_name = "ID")]
    capability: Option<CapabilityId>,
    /// Only calls made under this delegation
    #[arg(long, value_name = "ID")]
    delegation: Option<DelegationId>,
    /// Only calls in this state: denied, held, approved, running, succeeded, failed, unknown,
    /// expired, withdrawn or voided
    #[arg(long)]
    state: Option<CallState>,
    /// Only calls that the policy rule with this @id held for approval
    #[arg(long, value_name = "ID")]
    rule: Option<Text>,
    /// Print all matching rows as CSV
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
    #[command(flatten)]
    flags: ListFlags,
}

impl Filter {
    pub async fn fetch<T>(
        self,
        context: &Context,
        page: impl AsyncFn(&Listing, &CallFilter) -> client::Result<Page<T>>,
    ) -> client::Result<Vec<T>> {
        let Self {
            period: Period { since, until, agent },
            tenant,
            capability,
            delegation,
            state,
            rule,
            ..
        } = self;
        let filter = CallFilter {
            agent,
            tenant,
            capability,
            delegation,
            state,
            since,
            until,
            held: false,
            rule,
        };
        self.flags
            .history(context, self.csv)
            .fetch(async |listing| page(listing, &filter).await)
            .await
    }
}

#[derive(serde::Serialize)]
struct Explained {
    #[serde(flatten)]
    detail: CallDetail,
    gates: Vec<CheckOutcome>,
}

impl Command {
    pub async fn run(self, context: &Context) -> CommandResult {
        let client = context.client()?;
        match self {
            Self::List { filter } => {
                let print = if filter.csv { csv } else { table };
                print(
                    context,
                    &filter.fetch(context, async |page, it| client.calls(page, it).await).await?,
                )
            }
            Self::Show { id } => {
                let detail = client.call(&id).await?;
                let records =
                    detail.timeline.iter().map(|it| row![it.seq, it.at, it.kind, it.actor]);
                let records = Table::new(["SEQ", "AT", "RECORD", "BY"], records);
                let gates = detail.gates();
                let steps = gates.iter().map(|it| row![it.gate, it.outcome, it.why]);
                let steps = Table::new(["GATE", "OUTCOME", "WHY"], steps);
                let text = format!("{}\n{steps}\n{records}", cards::call(context, &detail));
                context.answer(&Explained { detail, gates }, text)
            }
            Self::Settle { id, happened, reason, .. } => {
                let settle = Settle { happened, reason: reason.unwrap_or_default() };
                let settled = client.settle(&id, &settle).await?;
                let verdict = if happened { "happened" } else { "not happened" };
                context.answer(&settled, format!("You settled {id} as {verdict}."))
            }
        }
    }
}

/// A moment, as people name one that has passed.
pub fn past(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || Some(SystemClock.now() - text.trim_end_matches("ago").parse::<Span>().ok()?);
    let midnight = || {
        let day = text.trim().parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN);
        Some(Timestamp::from_millis(day.and_local_timezone(Local).earliest()?.timestamp_millis()))
    };
    let moment = text.parse().ok().or_else(ago).or_else(midnight);
    moment.ok_or("expected a span (2h), a date (2027-01-31) or a time (2027-01-31T09:00:00Z)")
}

fn table(context: &Context, calls: &[CallView]) -> CommandResult {
    let headings =
        ["ID", "WHEN", "STATE", "AGENT", "CAPABILITY", "RESOURCE", "AMOUNT", "EFFECT", "REASON"];
    context.table(calls, "No calls match.", headings, |call| {
        row![
            call.id,
            relative(call.created_at),
            call.state,
            call.request.agent,
            subject(call),
            resources(&call.request.resources),
            joined(call.request.amount),
            joined(call.effect_state()),
            joined(call.reason),
        ]
    })
}

fn csv(context: &Context, calls: &[CallView]) -> CommandResult {
    let headings = [
        "id",
        "at",
        "state",
        "agent",
        "user",
        "tenant",
        "capability",
        "tool",
        "resource",
        "amount",
        "currency",
        "approvers",
        "effect",
        "reason",
    ];
    context.csv(calls, headings, |call| {
        let (it, approvals) = (&call.request, call.hold.iter().flat_map(|hold| &hold.approvals));
        row![
            call.id,
            call.created_at,
            call.state,
            it.agent,
            it.user,
            cell(&it.tenant),
            cell(&it.capability),
            it.tool,
            cell(&it.resources),
            cell(it.amount.map(Money::major)),
            cell(it.amount.map(|it| it.currency)),
            cell(approvals.map(|it| &it.by)),
            cell(call.effect_state()),
            cell(call.reason),
        ]
    })
}

/// The capability, or else the name that the agent called.
pub fn subject(call: &CallView) -> String {
    let request = &call.request;
    request
        .capability
        .as_ref()
        .map_or_else(|| brief(&request.tool).to_string(), ToString::to_string)
}

/// Resources in the room of a table's cell.
pub fn resources(resources: &[Text]) -> String {
    match resources {
        [first, rest @ ..] if !rest.is_empty() => format!("{} +{}", brief(first), rest.len()),
        _ => joined(resources.iter().map(brief)),
    }
}
