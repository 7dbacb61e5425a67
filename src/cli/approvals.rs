//! `sayso approvals`

use super::calls::{resources, subject};
use super::cards;
use super::confirm::Reviewed;
use super::context::Context;
use super::exit::CommandResult;
use super::layout::{joined, relative, row};
use super::listing::ListFlags;
use crate::api::CapabilityFilter;
use crate::api::{Approve, CallDetail, Deny, GrantKind, MakeOffer};
use crate::client::Client;
use crate::model::approval::{Bounds, Scope};
use crate::model::call::{CallState, CallStatus, CallView};
use crate::model::digest::Digest;
use crate::model::edit::Edit;
use crate::model::ids::{CallId, CapabilityId};
use crate::model::listing::Listing;
use crate::model::money::Money;
use crate::model::problem::ProblemCode;
use crate::model::text::Text;
use crate::model::time::{Span, Timestamp};
use crate::refuse;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the calls that await a decision
    List(ListFlags),
    /// Show a held call: who asks, every argument, what Sayso read, and why the call is held
    Show {
        /// The call's id, from `sayso approvals list`
        id: CallId,
    },
    /// Approve one call with exactly its arguments, and sign the approval
    Approve(Box<Approval>),
    /// Make a counter-offer: approve the call with changed arguments
    ///
    /// The original call is not sent. The agent is told the new arguments, and may make that call.
    Offer(Box<Offer>),
    /// Deny a call, and sign the denial. The agent is told the reason
    Deny {
        /// The call's id, from `sayso approvals list`
        id: CallId,
        /// Why you deny the call. The agent is told this, and the ledger records it
        #[arg(long, value_name = "REASON")]
        reason: Text,
        /// Deny only if the request has this digest
        #[arg(long, value_name = "DIGEST")]
        digest: Option<Digest>,
    },
}

#[derive(clap::Args)]
pub struct Approval {
    /// The call's id, from `sayso approvals list`
    id: CallId,
    #[command(flatten)]
    seen: Reviewed,
    /// How long the approval lasts, such as 15m or 8h [default: the contract's valid_for]
    #[arg(long, value_name = "DURATION")]
    valid_for: Option<Span>,
    /// The reason, recorded in the ledger
    #[arg(long, value_name = "REASON")]
    reason: Option<Text>,
    /// Create a standing grant that covers this many calls of the same delegation, including this
    /// call
    #[arg(long, value_name = "N")]
    uses: Option<u32>,
    /// The most that the grant's calls may spend in total, such as "500.00 USD". Required if the
    /// call has an amount
    #[arg(long, value_name = "AMOUNT", requires = "uses")]
    total: Option<Money>,
    /// Limit the grant to the resource with this id
    #[arg(long, value_name = "ID", requires = "uses")]
    resource: Option<Text>,
    /// Limit the grant to calls that meet this CEL condition, such as "path_under(id, '/srv/src')"
    #[arg(long = "where", value_name = "CEL", requires = "uses")]
    condition: Option<Text>,
    /// Let the grant also cover this capability of the same provider, under the same condition
    #[arg(long, value_name = "CAPABILITY", requires = "condition")]
    also: Vec<CapabilityId>,
    /// Use a grant that `sayso approvals show` suggests, with the related capabilities that it
    /// lists: resource, targets, folder, sql or arguments
    #[arg(long, value_name = "KIND", requires = "uses", conflicts_with = "condition")]
    grant: Option<GrantKind>,
}

#[derive(clap::Args)]
pub struct Offer {
    /// The held call's id, from `sayso approvals list`
    id: CallId,
    /// Change one argument, such as /amount_cents=15000. An empty value removes the argument.
    /// Repeat the flag to change several
    #[arg(long = "set", value_name = "POINTER=JSON", required = true)]
    edits: Vec<Edit>,
    #[command(flatten)]
    seen: Reviewed,
    /// How long the approval lasts, such as 15m or 8h [default: the contract's valid_for]
    #[arg(long, value_name = "DURATION")]
    valid_for: Option<Span>,
    /// Why you changed the arguments. The agent is told this, and the ledger records it
    #[arg(long, value_name = "REASON")]
    reason: Option<Text>,
}

impl Command {
    pub async fn run(self, context: &Context) -> CommandResult {
        let client = context.client()?;
        match self {
            Self::List(flags) => {
                table(context, &flags.fetch(async |page| client.approvals(page).await).await?)
            }
            Self::Show { id } => {
                let detail = client.approval(&id).await?;
                context.answer(&detail, cards::call(context, &detail))
            }
            Self::Approve(approval) => approval.run(context, &client).await,
            Self::Offer(offer) => offer.run(context, &client).await,
            Self::Deny { id, reason, digest } => {
                let digest = match digest {
                    Some(digest) => digest,
                    None => client.approval(&id).await?.call.digest,
                };
                let denied = client.deny(&id, Deny { digest, reason }).await?;
                context.answer(&denied, format!("You denied {id}. Nothing was sent."))
            }
        }
    }
}

impl Approval {
    async fn run(self, context: &Context, client: &Client) -> CommandResult {
        let Self { id, seen, valid_for, reason, uses, total, resource, condition, also, grant } =
            self;
        let detail = client.approval(&id).await?;
        let overview = client.overview().await?;
        let mut bounds = Bounds {
            total,
            resource,
            conditions: condition.into_iter().collect(),
            ..Bounds::default()
        };
        if let Some(kind) = grant {
            let Some(offer) = detail.grant_offers.iter().find(|it| it.kind == kind) else {
                refuse!(
                    Invalid,
                    "no `{kind}` grant fits {id}; `sayso approvals show {id}` lists those that do"
                );
            };
            (bounds.conditions, bounds.also) =
                ([offer.condition.clone()].into(), offer.also.clone());
        }
        for sibling in also {
            let naming = Listing { search: Some(sibling.to_string()), ..Listing::default() };
            let all = client.capabilities(&naming, &CapabilityFilter::default()).await?.items;
            let serving = all.into_iter().find(|it| it.id == sibling && it.state.is_serving());
            let Some(version) = serving else { refuse!(Invalid, "{sibling} is not in service") };
            bounds.also.insert(sibling, version.digest);
        }
        let scope = uses.map_or(Scope::Once, |uses| Scope::Standing(Bounds { uses, ..bounds }));
        // Nobody is asked to review what they could not then sign.
        let hold = detail.call.check_approver(&overview.me, overview.now)?;
        hold.check_scope(&scope, &detail.call.request)?;
        if detail.arguments.is_none() {
            refuse!(Conflict, "the arguments of {id} cannot be shown, so it cannot be approved");
        }
        let valid_for = valid_for.unwrap_or(hold.valid_for);

        let question = format!("Approve this call ({scope}, valid for {valid_for})?");
        let digest = seen.confirm(detail.call.digest, cards::call(context, &detail), &question)?;
        // The server's clock decides expiry, and the person may have read for a while.
        let now = client.overview().await?.now;
        let terms = Approve { digest, scope, expires_at: now + valid_for, reason };
        let approved = client.approve(&id, terms).await?;
        let grant = approved.call.grant.as_ref().map(|it| format!(" Later calls can use {it}."));
        let (next, grant) = (what_follows(&approved, now), grant.unwrap_or_default());
        context.answer(&approved, format!("You approved {id}. {next}{grant}"))
    }
}

impl Offer {
    async fn run(self, context: &Context, client: &Client) -> CommandResult {
        let Self { id, edits, seen, valid_for, reason } = self;
        let held = client.approval(&id).await?;
        let overview = client.overview().await?;
        let valid_for =
            valid_for.unwrap_or(held.call.check_offerer(&overview.me, overview.now)?.valid_for);
        let Some(mut arguments) = held.arguments else {
            refuse!(Conflict, "the arguments of {id} cannot be shown, so they cannot be changed");
        };
        for edit in edits {
            edit.apply(&mut arguments).map_err(|cause| ProblemCode::Invalid.because(cause))?;
        }
        let (draft, drafted) = client.draft_offer(&held.call, arguments).await?;
        let question = format!("Void {id}, and approve this in its place (valid for {valid_for})?");
        seen.confirm(held.call.digest, cards::call(context, &drafted), &question)?;

        let now = client.overview().await?.now;
        let offer = MakeOffer::of(draft, &drafted.call, now + valid_for, reason);
        let offered = client.offer(&id, offer).await?;
        let next = match offered.call.state {
            CallState::Approved => "It runs if the agent makes that call.".into(),
            _ => what_follows(&offered, now),
        };
        context.answer(
            &offered,
            format!(
                "You offered {} in place of {}. {next}",
                named(&offered.call),
                named(&held.call)
            ),
        )
    }
}

/// With its amount, so that a slip of the unit shows.
fn named(call: &CallView) -> String {
    call.request.amount.map_or(call.id.to_string(), |amount| format!("{amount} ({})", call.id))
}

fn what_follows(detail: &CallDetail, now: Timestamp) -> String {
    let call = &detail.call;
    match (call.state, &call.hold) {
        (CallState::Held, Some(hold)) => format!(
            "The call needs approval from {} people; these can still sign: {}.",
            hold.quorum,
            joined(&detail.may_sign)
        ),
        (CallState::Approved, Some(hold)) if !hold.run_on_approval && !call.is_awaited(now) => {
            "It runs when the agent repeats the call.".into()
        }
        (CallState::Approved | CallState::Running, _) => {
            format!("`sayso calls show {}` shows its progress and its effect.", call.id)
        }
        (state, _) => format!("Its state is now: {state}."),
    }
}

fn table(context: &Context, calls: &[CallView]) -> CommandResult {
    let headings =
        ["ID", "STATE", "AGENT", "CAPABILITY", "RESOURCE", "AMOUNT", "SIGNED", "EXPIRES"];
    context.table(calls, "Nothing awaits a decision.", headings, |call| {
        let hold = call.hold.as_ref();
        row![
            call.id,
            call.state,
            call.request.agent,
            subject(call),
            resources(&call.request.resources),
            joined(call.request.amount),
            joined(hold.map(|hold| format!("{} of {}", hold.approvals.len(), hold.quorum))),
            joined(call.due_at.filter(|_| call.state.is_open()).map(relative)),
        ]
    })
}
