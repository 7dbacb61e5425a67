//! `sayso login` and `sayso logins`

use std::path::{Path, PathBuf};

use anyhow::{Context as _, anyhow, ensure};
use serde::Serialize;
use url::Url;

use super::context::{Context, note};
use super::exit::CommandResult;
use super::keys::KeyChoice;
use super::layout::{Summary, joined, moment, row};
use crate::api::{About, Enrolment, Session};
use crate::client::{Client, Door, Logins, SavedLogin, Signer};
use crate::model::ids::UserName;
use crate::model::secret::Secret;
use crate::net::{Certificates, is_confidential};

#[derive(clap::Args)]
pub struct Login {
    /// The server's base URL, such as https://sayso.example.com [default: the current login's URL]
    #[arg(value_parser = server_url)]
    url: Option<Url>,
    /// The invite code that `sayso users add` printed. It works once. Without a code, Sayso uses
    /// single sign-on
    #[arg(long, env = "SAYSO_INVITE", hide_env_values = true, value_name = "CODE")]
    invite: Option<String>,
    /// The name to save this login under [default: the server's host]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    key: KeyChoice,
    #[command(flatten)]
    route: Route,
}

/// How a server is reached safely.
#[derive(clap::Args)]
pub struct Route {
    /// Trust only this PEM file for the server's certificate: a private CA, or the certificate itself
    #[arg(long, env = "SAYSO_CA", value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Allow an http:// URL to another machine, which sends the token unencrypted
    #[arg(long)]
    allow_http: bool,
}

#[derive(clap::Subcommand)]
pub enum Saved {
    /// List the saved logins
    List,
    /// Make a saved login the current one
    Use {
        /// The login's name, from `sayso logins list`
        name: String,
    },
    /// Get a new token for the current login, and revoke all your other tokens
    ReplaceToken,
    /// Print the current login's token, for `sayso plan` in CI. A token alone cannot sign
    Token,
}

/// A saved login without its token.
#[derive(Serialize)]
pub struct LoginSummary {
    pub id: String,
    pub current: bool,
    pub url: Url,
    pub user: UserName,
    #[serde(flatten)]
    pub about: About,
}

impl Login {
    pub async fn run(self, context: &Context) -> CommandResult {
        let (home, mut logins) = (&context.home, context.logins()?);
        let url = match &self.url {
            Some(url) => self.route.check(url.clone())?,
            None => logins.current()?.current_url(home),
        };
        // Logging in again keeps the CA and the key of the login before.
        let mut saved = logins.current().ok().into_iter().chain(logins.registries.values());
        let before = saved.find(|it| it.current_url(home) == url).cloned();
        let ca = self.route.ca()?.or_else(|| before.as_ref()?.ca.clone());
        let own = before.as_ref().filter(|it| it.local).map(|it| it.trust(home));
        let door = Door::new(&url, &own.unwrap_or_else(|| ca.clone().into()))?;
        let welcome = door.welcome().await?;
        logins.follow(&welcome);
        let before = logins
            .registries
            .values()
            .find(|it| before.as_ref().is_some_and(|old| old.token == it.token))
            .cloned();
        let about = welcome.about;
        let is_pinned =
            |it: &SavedLogin| (&it.about.registry, &it.about.key) == (&about.registry, &about.key);
        if self.invite.is_none()
            && url.scheme() == "https"
            && let Some(before) = before.as_ref().filter(|it| is_pinned(it) && !it.local)
            && before.ca != ca
        {
            let logins = trust_anew(home, before, ca.clone())?;
            let has_lapsed = welcome.sso_issuer.is_some()
                && Client::resume(home, logins.current()?)?.overview().await.is_err();
            if !has_lapsed && self.name.is_none() && !self.key.is_made() {
                let text = format!("Your login to {url} now trusts that file.");
                return context.answer(&LoginSummary::current(context, &logins)?, text);
            }
        }
        ensure!(
            self.invite.is_some() || welcome.sso_issuer.is_some(),
            "{url} has no single sign-on: ask an admin for an invite, and give it with --invite"
        );
        ensure!(
            self.url.is_some() || before.as_ref().is_some_and(is_pinned),
            "{url} is no longer the registry that was pinned; to join it, name its URL"
        );

        // An invite works once, so all that can fail here comes before it is spent.
        Logins::load(home)?.save(home)?;
        let usual = before.filter(is_pinned).map(|it| it.signing_key);
        let usual = usual.filter(|file| home.join(file).exists());
        let usual = usual.unwrap_or_else(|| SavedLogin::KEY_FILE.into());
        let (signer, key_file) = self.key.signer(home, &usual).await?;
        let session = match &self.invite {
            Some(invite) => {
                let invite = Secret::new(invite.trim().to_owned());
                door.login(&Enrolment { invite, key: signer.public_key() }).await?
            }
            None => sign_on(&door, &about, &signer).await?,
        };

        let mut card = Summary::new(format!("Logged in to {url} as {}.", session.user.id));
        card.field("roles", joined(&session.user.roles))
            .field("groups", joined(&session.user.groups))
            .list("lapses", session.user.sign_on.as_ref().map(|it| moment(it.until)))
            .field("registry", format!("{} ({})", about.registry, about.environment))
            .field("pinned key", about.key.fingerprint())
            .field("next", "run `sayso` to open the console");
        let host = url.host_str().unwrap_or_default().to_owned();
        let mut login = SavedLogin::new(url, false, about, session);
        (login.signing_key, login.ca) = (key_file, ca);
        // Signing on takes a while, and another command may have saved meanwhile.
        logins = Logins::load(home)?;
        if !logins.renew(self.name.as_deref(), home, &login) {
            logins.add(&self.name.unwrap_or(host), login);
        }
        logins.save(home)?;
        context.answer(&LoginSummary::current(context, &logins)?, card)
    }
}

/// For a server that has a new certificate. The login becomes the current one, and trusts `ca`.
fn trust_anew(home: &Path, login: &SavedLogin, ca: Option<Certificates>) -> anyhow::Result<Logins> {
    let (mut logins, mut login) = (Logins::load(home)?, login.clone());
    login.ca = ca;
    ensure!(logins.renew(None, home, &login), "the login has been removed meanwhile");
    logins.save(home)?;
    Ok(logins)
}

async fn sign_on(door: &Door, about: &About, signer: &Signer) -> anyhow::Result<Session> {
    let prompt = door.begin_sign_on().await?;
    note(format!(
        "To sign on, open this in a browser, on any device:\n\n  {}\n\n\
         The code is {}. Waiting…",
        prompt.url, prompt.user_code
    ));
    Ok(door.finish_sign_on(&about.registry, &prompt, signer).await?)
}

impl Saved {
    pub async fn run(self, context: &Context) -> CommandResult {
        let mut logins = context.logins()?;
        match self {
            Self::List => {
                let summary = |(id, login)| LoginSummary::of(context, &logins, id, login);
                let all: Vec<_> = logins.registries.iter().map(summary).collect();
                let headings = ["", "NAME", "USER", "ENVIRONMENT", "URL"];
                context.table(&all, "This home has no logins.", headings, |it| {
                    let mark = if it.current { "*" } else { "" };
                    row![mark, it.id, it.user, it.about.environment, it.url]
                })
            }
            Self::Use { name } => {
                logins.choose(&name)?;
                logins.save(&context.home)?;
                let login = LoginSummary::current(context, &logins)?;
                context.answer(&login, format!("You are now {} at {}.", login.user, login.url))
            }
            Self::Token => {
                let token = logins.current()?.token.expose();
                context.answer(&serde_json::json!({"token": token}), token)
            }
            Self::ReplaceToken => {
                let login = LoginSummary::current(context, &logins)?;
                let session = context.client()?.next_token(&login.user).await?;
                Logins::update(&context.home, &login.id, |saved| saved.token = session.token)?;
                let ended = context.client()?.end_other_tokens().await;
                ended.context("the new token is saved, but the old ones may still work")?;
                context.answer(
                    &login,
                    format!(
                        "{} has a new token. All other tokens of this user are revoked.",
                        login.user
                    ),
                )
            }
        }
    }
}

impl LoginSummary {
    pub fn current(context: &Context, logins: &Logins) -> anyhow::Result<Self> {
        Ok(Self::of(context, logins, &logins.current, logins.current()?))
    }

    fn of(context: &Context, logins: &Logins, id: &String, login: &SavedLogin) -> Self {
        Self {
            id: id.clone(),
            current: *id == logins.current,
            url: login.current_url(&context.home),
            user: login.user.clone(),
            about: login.about.clone(),
        }
    }
}

impl Route {
    pub fn ca(&self) -> anyhow::Result<Option<Certificates>> {
        self.ca.as_deref().map(Certificates::read).transpose().map_err(|cause| anyhow!(cause))
    }

    pub fn check(&self, url: Url) -> anyhow::Result<Url> {
        ensure!(
            is_confidential(&url) || self.allow_http,
            "{url} would carry the token unencrypted: use https, or pass --allow-http"
        );
        Ok(url)
    }
}

/// A server's base URL. People often paste the agents' endpoint, so its `/mcp` is dropped.
pub fn server_url(text: &str) -> Result<Url, &'static str> {
    let base = text.trim().trim_end_matches('/');
    let url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or("expected a URL such as https://sayso.example.com")?;
    if let Some(prefix) = url.path().strip_suffix("/mcp").map(str::to_owned) {
        url.set_path(&prefix);
    }
    Ok(url)
}
