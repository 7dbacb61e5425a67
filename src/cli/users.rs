//! `sayso users`

use std::collections::BTreeSet;

use super::context::Context;
use super::exit::CommandResult;
use super::layout::{Summary, joined, moment, row};
use super::listing::ListFlags;
use crate::api::{NewUser, UserEdit};
use crate::model::ids::{GroupName, UserName};
use crate::model::user::{Role, User};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Invite a person, and print the code that they log in with
    Add {
        /// The new user's name, such as ana
        name: UserName,
        /// The user's roles: approver, reviewer, operator, issuer, auditor or admin
        #[arg(long = "role", value_name = "ROLE", required = true)]
        #[arg(num_args = 1.., value_delimiter = ',')]
        roles: Vec<Role>,
        /// The user's owner groups, such as "owners". An approver decides the calls of the
        /// capabilities that their groups own
        #[arg(long = "group", value_name = "GROUP", num_args = 1..)]
        groups: Vec<GroupName>,
    },
    /// List people
    List(ListFlags),
    /// Replace a person's roles, groups or both
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
    Edit {
        /// The user's name, from `sayso users list`
        name: UserName,
        /// The user's complete new list of roles: approver, reviewer, operator, issuer, auditor or
        /// admin
        #[arg(long = "role", value_name = "ROLE", group = "change")]
        #[arg(num_args = 1.., value_delimiter = ',')]
        roles: Option<Vec<Role>>,
        /// The user's complete new list of groups
        #[arg(long = "group", value_name = "GROUP", group = "change", num_args = 1..)]
        groups: Option<Vec<GroupName>>,
        /// Remove the user from every group
        #[arg(long, group = "change", conflicts_with = "groups")]
        no_groups: bool,
    },
    /// Remove a person's signing key and tokens, so that they can log in again with a new key
    Reset {
        /// The user's name, from `sayso users list`
        name: UserName,
    },
    /// End a person's access
    Revoke {
        /// The user's name, from `sayso users list`
        name: UserName,
        /// The reason, recorded in the ledger
        #[arg(long, value_name = "REASON")]
        reason: Option<String>,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> CommandResult {
        let client = context.client()?;
        match self {
            Self::Add { name, roles, groups } => {
                let (roles, groups) = (BTreeSet::from_iter(roles), BTreeSet::from_iter(groups));
                let url = client.public_url().await?;
                let invitation = client.add_user(&NewUser { name, roles, groups }).await?;
                let code = invitation.invite.expose();
                let mut card = card(&invitation.user);
                card.field("invite ends", moment(invitation.expires_at))
                    .field("they run", format!("sayso login {url} --invite {code}"));
                context.answer(&invitation, card)
            }
            Self::List(flags) => {
                let users = flags.fetch(async |page| client.users(page).await).await?;
                let headings = ["NAME", "STATE", "ROLES", "GROUPS"];
                context.table(&users, "Nobody matches.", headings, |user| {
                    row![user.id, user.state, joined(&user.roles), joined(&user.groups)]
                })
            }
            Self::Edit { name, roles, groups, no_groups } => {
                let edit = UserEdit {
                    roles: roles.map(BTreeSet::from_iter),
                    groups: groups.map(BTreeSet::from_iter).or(no_groups.then(BTreeSet::new)),
                };
                let user = client.edit_user(&name, &edit).await?;
                context.answer(&user, card(&user))
            }
            Self::Reset { name } => {
                let url = client.public_url().await?;
                let reset = client.reset_user(&name).await?;
                let invite = reset.invite.as_ref().map(|it| format!(" --invite {}", it.expose()));
                let mut card = card(&reset.user);
                card.list("invite ends", reset.expires_at.map(moment))
                    .field("they run", format!("sayso login {url}{}", invite.unwrap_or_default()))
                    .field("", "with --passphrase or --key, if their old key is not to be used");
                context.answer(&reset, card)
            }
            Self::Revoke { name, reason } => {
                let user = client.revoke_user(&name, reason.unwrap_or_default()).await?;
                context.answer(&user, format!("{} is {}.", user.id, user.state))
            }
        }
    }
}

fn card(user: &User) -> Summary {
    let idle = user.roles.contains(&Role::Approver) && user.groups.is_empty();
    let mut card = Summary::new(format!("{} is {}", user.id, user.state));
    card.field("roles", joined(&user.roles))
        .field("groups", joined(&user.groups))
        .list("note", idle.then_some("an approver in no group can decide nothing"));
    card
}
