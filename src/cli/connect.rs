//! `sayso connect`

use anyhow::Context as _;
use url::Url;

use super::context::Context;
use super::exit::{CommandResult, Exit};
use super::login::{Route, server_url};
use crate::mcp::bridge;
use crate::model::secret::Secret;
use crate::net::{Trust, http_client_trusting};

const TOKEN: &str = "SAYSO_TOKEN";
const DEFAULT_URL: &str = "http://127.0.0.1:7340";

#[derive(clap::Args)]
pub struct Connect {
    /// The server's base URL [default: this home's server, else http://127.0.0.1:7340]
    #[arg(long, env = "SAYSO_URL", value_parser = server_url)]
    url: Option<Url>,
    #[command(flatten)]
    route: Route,
}

impl Connect {
    pub async fn run(self, context: &Context) -> CommandResult {
        let token = std::env::var(TOKEN).ok().filter(|token| !token.trim().is_empty());
        let token = token.with_context(|| {
            format!("set {TOKEN} to the token that `sayso delegations add` printed")
        })?;
        let (home, logins) = (&context.home, context.logins());
        let url = match self.url {
            Some(url) => self.route.check(url)?,
            None => match context.logins()?.current() {
                Ok(login) => login.current_url(home),
                Err(_) => DEFAULT_URL.parse()?,
            },
        };
        let mut saved = logins.iter().flat_map(|logins| logins.registries.values());
        let known = saved.find(|it| it.current_url(home) == url).map(|it| it.trust(home));
        let trust = self.route.ca()?.map(Trust::Only).or(known).unwrap_or_default();
        let http = http_client_trusting(std::slice::from_ref(&url), &trust)?;
        bridge::run(url, Secret::new(token.trim().to_owned()), http).await?;
        Ok(Exit::Done)
    }
}
