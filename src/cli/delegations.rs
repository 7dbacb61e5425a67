//! `sayso delegations`

use super::cards;
use super::client_settings::{ClientSettings, McpClient};
use super::context::{Context, note};
use super::exit::CommandResult;
use super::layout::{joined, relative, row};
use super::listing::ListFlags;
use super::withdrawal::Preview;
use crate::api::{Amendment, DelegationDetail, DraftTerms, NewDelegation, Target};
use crate::cards::Doc;
use crate::client::Client;
use crate::model::delegation::Delegation;
use crate::model::ids::{AgentName, DataClass, DelegationId, Tenant, UserName, Workflow};
use crate::model::money::Money;
use crate::model::text::Text;
use crate::model::time::Span;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Give an agent permission to use capabilities, and print its token once
    Add(Box<Add>),
    /// List the active delegations
    List(ListFlags),
    /// Show a delegation and the capabilities that it covers now
    Show {
        /// The delegation's id, from `sayso delegations list`
        id: DelegationId,
    },
    /// Change when a delegation expires. Its token stays the same
    Renew {
        /// The delegation's id, from `sayso delegations list`
        id: DelegationId,
        /// How long the delegation lasts from now, such as 7d
        #[arg(long, value_name = "DURATION")]
        expires: Span,
    },
    /// Add capabilities to a delegation, or newer versions of those that it covers
    Extend {
        /// The delegation's id, from `sayso delegations list`
        id: DelegationId,
        /// The capability ids to add, where * matches any text, such as 'files.*'
        #[arg(long = "capability", value_name = "GLOB", required = true, num_args = 1..)]
        capabilities: Vec<Text>,
        /// More data classes that the agent may access, as named by `data` in contracts
        #[arg(long, value_name = "CLASS", num_args = 1..)]
        data: Vec<DataClass>,
    },
    /// Give a delegation a new token, and print it once. The old one stops working
    ReplaceToken {
        /// The delegation's id, from `sayso delegations list`
        id: DelegationId,
    },
    /// End a delegation, and void its calls that wait for approval
    Revoke {
        /// The delegation's id, from `sayso delegations list`
        id: DelegationId,
        /// The reason, recorded in the ledger
        #[arg(long, value_name = "REASON")]
        reason: String,
        #[command(flatten)]
        preview: Preview,
    },
}

#[derive(clap::Args)]
pub struct Add {
    /// The agent's name, as approvers and policies will see it
    #[arg(long, value_name = "AGENT")]
    agent: AgentName,
    /// How long the delegation lasts, such as 8h or 30d
    #[arg(long, value_name = "DURATION")]
    expires: Span,
    /// The user that the agent acts for, who does not need a Sayso account [default: you]
    #[arg(long, value_name = "USER")]
    user: Option<UserName>,
    /// The tenant whose resources the agent may use
    #[arg(long, value_name = "TENANT")]
    tenant: Option<Tenant>,
    /// The workflow that the agent runs in, as named by `workflows` in contracts
    #[arg(long, value_name = "WORKFLOW")]
    workflow: Option<Workflow>,
    /// What the agent is meant to do, shown to approvers. An account, address or URL in this text
    /// counts as a trusted target, so do not paste text from outsiders
    #[arg(long, value_name = "TEXT")]
    purpose: Option<Text>,
    /// The capability ids to cover, where * matches any text, such as 'files.*' [default: all that
    /// are admitted now]
    #[arg(long = "capability", value_name = "GLOB", num_args = 1..)]
    capabilities: Vec<Text>,
    /// The data classes that the agent may access, as named by `data` in contracts [default: those
    /// of its capabilities]
    #[arg(long, value_name = "CLASS", num_args = 1..)]
    data: Vec<DataClass>,
    /// The most that the agent may spend on one resource without approval, such as "100.00 USD"
    #[arg(long, value_name = "AMOUNT")]
    limit: Option<Money>,
    /// The most that the agent may spend in total, such as "1000.00 USD". An approval cannot
    /// override the budget
    #[arg(long, value_name = "AMOUNT")]
    budget: Option<Money>,
    /// The agent's subject (`sub`) at the identity provider. The agent then authenticates with that
    /// provider's JWT, and gets no Sayso token
    #[arg(long, value_name = "SUB")]
    subject: Option<Text>,
    /// Print the settings for this MCP client, with the token in them
    #[arg(long, value_name = "CLIENT", ignore_case = true, conflicts_with = "subject")]
    print_config: Option<McpClient>,
}

#[derive(serde::Serialize)]
struct Configured<'a> {
    #[serde(flatten)]
    issued: &'a DelegationDetail,
    config: &'a ClientSettings,
}

impl Command {
    pub async fn run(self, context: &Context) -> CommandResult {
        let client = context.client()?;
        match self {
            Self::Add(add) => add.run(context, &client).await,
            Self::List(flags) => {
                table(context, &flags.fetch(async |page| client.delegations(page).await).await?)
            }
            Self::Show { id } => {
                let detail = client.delegation(&id).await?;
                context.answer(&detail, cards::delegation(context, &detail))
            }
            Self::Renew { id, expires } => {
                let amendment = Amendment { expires: Some(expires), ..Amendment::default() };
                amend(context, &client, &id, &amendment).await
            }
            Self::Extend { id, capabilities, data } => {
                let data = data.into_iter().collect();
                amend(context, &client, &id, &Amendment { expires: None, capabilities, data }).await
            }
            Self::ReplaceToken { id } => {
                let detail = client.replace_delegation_token(&id).await?;
                let mut card = cards::delegation(context, &detail);
                write_token(&detail, &mut card.doc);
                context.answer(&detail, card)
            }
            Self::Revoke { id, reason, preview } => {
                let revoke = client.revoke_delegation(&id, reason);
                let title = |it: &Delegation| format!("{} is {}.", it.id, it.state);
                let target = Target::Delegation(id.clone());
                preview.or_withdraw(context, &client, target, revoke, title).await
            }
        }
    }
}

impl Add {
    async fn run(self, context: &Context, client: &Client) -> CommandResult {
        let new = NewDelegation {
            agent: self.agent,
            expires: self.expires,
            user: self.user,
            tenant: self.tenant,
            workflow: self.workflow,
            purpose: self.purpose,
            capabilities: self.capabilities,
            data: self.data.into_iter().collect(),
            limit: self.limit,
            budget: self.budget,
            subject: self.subject,
        };
        let draft = client.draft_delegation(&new).await?;
        warn(&draft);
        // The token is given once, so nothing may fail after it is issued.
        let program = std::env::current_exe().unwrap_or_else(|_| "sayso".into());
        let url = client.public_url().await?;
        let issued = client.issue_delegation(&draft).await?;
        if let Some((target, token)) = self.print_config.zip(issued.token.as_ref()) {
            let config = target.settings(&url, token, &program);
            note(cards::delegation(context, &issued));
            note(format!(
                "\nPut this in {}, in place of the servers that are now behind Sayso.\n\
                 It holds the token, which is shown only now: keep it out of version control.\n",
                config.file
            ));
            return context.answer(&Configured { issued: &issued, config: &config }, &config.text);
        }
        let url = url.as_str().trim_end_matches('/');
        let mut card = cards::delegation(context, &issued);
        let doc = &mut card.doc;
        write_token(&issued, doc);
        if issued.token.is_none() {
            doc.field("Over HTTP", format!("{url}/mcp, with the identity provider's JWT"));
        } else {
            doc.field("", "It is shown only now. Give it to the agent in one of two ways:");
            doc.field(
                "Over HTTP",
                format!("{url}/mcp, with the header Authorization: Bearer TOKEN"),
            );
            doc.field("Over stdio", format!("sayso connect --url {url}, with SAYSO_TOKEN set"));
        }
        context.answer(&issued, card)
    }
}

async fn amend(
    context: &Context,
    client: &Client,
    id: &DelegationId,
    amendment: &Amendment,
) -> CommandResult {
    let draft = client.draft_amendment(id, amendment).await?;
    warn(&draft);
    let mut amended = client.amend_delegation(&draft).await?;
    // What is printed is what was signed, whatever the server says now.
    amended.delegation.terms = draft.terms;
    context.answer(&amended, cards::delegation(context, &amended))
}

fn write_token(detail: &DelegationDetail, doc: &mut Doc) {
    doc.gap();
    if let Some(token) = &detail.token {
        doc.unbroken_field("Token", token.expose());
    }
}

fn warn(draft: &DraftTerms) {
    if !draft.left_out.is_empty() {
        note(format!(
            "Left out, since they have no tenant boundary: {}. To cover one anyway, name it with \
             --capability.",
            joined(&draft.left_out)
        ));
    }
    for warning in &draft.warnings {
        note(format!("warning: {warning}"));
    }
}

fn budget(delegation: &Delegation) -> Option<String> {
    let budget = delegation.terms.budget?;
    Some(format!("{} of {budget}", delegation.spent.unwrap_or(budget.with_minor(0))))
}

fn table(context: &Context, delegations: &[Delegation]) -> CommandResult {
    let if_empty = "No delegations. Run `sayso delegations add --agent NAME --expires 8h`.";
    let headings = ["ID", "STATE", "AGENT", "FOR", "TENANT", "LIMIT", "BUDGET", "EXPIRES"];
    context.table(delegations, if_empty, headings, |it| {
        let terms = &it.terms;
        let (tenant, limit) = (joined(&terms.tenant), joined(terms.limit));
        let (budget, expires) = (joined(budget(it)), relative(terms.expires_at));
        let expires = if it.awaits_renewal { "at the restore".into() } else { expires };
        row![it.id, it.state, terms.agent, terms.user, tenant, limit, budget, expires]
    })
}
