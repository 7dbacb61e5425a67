//! `sayso init`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context as _;
use serde::Serialize;

use super::context::Context;
use super::exit::CommandResult;
use super::keys::KeyChoice;
use super::layout::Summary;
use super::login::LoginSummary;
use crate::client::{Logins, SavedLogin};
use crate::model::ids::UserName;
use crate::model::time::SystemClock;
use crate::server::home::CONFIG_FILE;
use crate::server::{self, Initialized};

/// What a home calls the login to its own server.
const LOGIN_NAME: &str = "local";

#[derive(clap::Args, Default)]
pub struct Init {
    /// The name of the first user, who gets every role and is in the group "owners" [default: your
    /// system account's name]
    #[arg(long, value_name = "NAME")]
    user: Option<UserName>,
    #[command(flatten)]
    key: KeyChoice,
}

#[derive(Serialize)]
pub struct Made {
    home: PathBuf,
    #[serde(flatten)]
    login: LoginSummary,
}

impl Init {
    pub async fn run(self, context: &Context) -> CommandResult {
        let (made, card) = self.make(context).await?;
        context.answer(&made, card)
    }

    pub async fn make(self, context: &Context) -> anyhow::Result<(Made, Summary)> {
        let home = &context.home;
        let user = match self.user {
            Some(user) => user,
            None => account_name().context("name the first user: `sayso init --user NAME`")?,
        };
        // The first token is given once, so all that can fail here comes before it.
        let mut logins = Logins::load(home)?;
        let (signer, key_file) = self.key.signer(home, SavedLogin::KEY_FILE.as_ref()).await?;
        let Initialized { about, url, session } =
            server::init(home, user, signer.public_key(), Arc::new(SystemClock)).await?;

        let mut card = Summary::new(format!("Made a server's home in {}.", home.display()));
        card.field("registry", format!("{} ({})", about.registry, about.environment))
            .field("its key", about.key.fingerprint())
            .field("you are", format!("{}, with every role, in owners", session.user.id))
            .field(
                "next",
                format!(
                    "1. Run `sayso providers import FILE`, or edit {}",
                    home.join(CONFIG_FILE).display()
                ),
            )
            .field("", "2. Run `sayso` for the server with its console, or `sayso serve`")
            .field("", "3. Admit a provider's tools: `sayso capabilities adopt PROVIDER`")
            .field(
                "",
                "4. Give an agent a token: `sayso delegations add --agent NAME --expires 8h`",
            );
        let mut login = SavedLogin::new(url, true, about, session);
        login.signing_key = key_file;
        logins.add(LOGIN_NAME, login);
        logins.save(home)?;
        let login = LoginSummary::current(context, &logins)?;
        Ok((Made { home: home.clone(), login }, card))
    }
}

fn account_name() -> Option<UserName> {
    whoami::username().ok()?.parse().ok()
}
