//! A real server in a temporary home, with the shop behind it and people enrolled.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use tempfile::TempDir;
use url::Url;

use super::agent::Agent;
use super::shop::Shop;
use crate::api::{DelegationDetail, Enrolment, NewDelegation, NewUser};
use crate::client::{Client, Logins, SavedLogin, Signer};
use crate::model::ids::GroupName;
use crate::model::signature::generate_key;
use crate::model::source::Source;
use crate::model::time::{Clock, SystemClock};
use crate::model::user::Role;
use crate::server;
use crate::server::Running;
use crate::server::home::CONFIG_FILE;

/// The first user, who has every role.
pub const FOUNDER: &str = "ana";

pub struct Stage {
    pub shop: Shop,
    pub founder: Client,
    /// Issues the delegations. An issuer may not approve its own agents' refunds, so this is
    /// a help desk's backend and none of the people.
    pub backend: Client,
    server: Running,
    home: TempDir,
}

impl Stage {
    /// `settings` are the keys of `sayso.toml` that come before the providers.
    pub async fn start(shop: Shop, settings: &str, clock: Arc<dyn Clock>) -> anyhow::Result<Self> {
        Self::start_in(temporary_home(None)?, shop, settings, clock).await
    }

    pub async fn start_in(
        home: TempDir,
        shop: Shop,
        settings: &str,
        clock: Arc<dyn Clock>,
    ) -> anyhow::Result<Self> {
        let config = format!("listen = \"127.0.0.1:0\"\n{settings}\n\n{}", shop.providers_toml());
        std::fs::write(home.path().join(CONFIG_FILE), config)?;

        let signer = Signer::load_or_create(&home.path().join(SavedLogin::KEY_FILE))?;
        let made =
            server::init(home.path(), parse(FOUNDER)?, signer.public_key(), clock.clone()).await?;
        let server = server::start(home.path(), clock).await?;
        // Per-call tokens are dated by the wall clock, whatever the server's says.
        shop.guard(&server.url(), Arc::new(SystemClock)).await?;

        // Saved, so that commands work on this home too.
        let mut logins = Logins::default();
        logins.add("local", SavedLogin::new(server.url(), true, made.about, made.session));
        logins.save(home.path())?;
        let founder = Client::open(home.path())?;
        founder.refresh_providers().await?;
        let backend = enrol(&founder, "helpdesk", &[Role::Issuer]).await?;
        Ok(Self { shop, founder, backend, server, home })
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn url(&self) -> Url {
        self.server.url()
    }

    /// Proposes, qualifies and admits a contract.
    pub async fn admit(&self, contract: &Source) -> anyhow::Result<()> {
        let admit = async {
            let proposed = self.founder.propose(contract).await?.capability;
            self.founder.qualify(&proposed.id).await?;
            self.founder.admit(&proposed.id, proposed.digest, false).await
        };
        admit.await.map(drop).with_context(|| format!("cannot admit {}", contract.file))
    }

    /// Issues a delegation, and connects an agent with its token.
    pub async fn delegate(&self, new: &NewDelegation) -> anyhow::Result<(DelegationDetail, Agent)> {
        let draft = self.backend.draft_delegation(new).await?;
        let issued = self.backend.issue_delegation(&draft).await?;
        let agent = Agent::connect(self.url().join("mcp")?.as_str(), issued.token.as_ref()).await?;
        Ok((issued, agent))
    }

    pub async fn stop(self) {
        self.server.stop().await;
    }
}

/// A folder that is deleted with all that is in it, so it is never one that was there before.
pub fn temporary_home(place: Option<&Path>) -> anyhow::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let Some(place) = place else {
        return builder.prefix("sayso-demo-").tempdir().context("cannot make a temporary home");
    };
    let place = std::path::absolute(place)?;
    let unused = place.parent().zip(place.file_name()).filter(|_| !place.exists());
    let (parent, name) = unused.with_context(|| {
        format!(
            "{} exists already; the demo deletes its home, so name a new folder",
            place.display()
        )
    })?;
    let made = builder.prefix(name).rand_bytes(0).tempdir_in(parent);
    made.with_context(|| format!("cannot make {}", place.display()))
}

/// Invites somebody and logs them in. Approvers join the sample contracts' owner group.
pub async fn enrol(admin: &Client, user: &str, roles: &[Role]) -> anyhow::Result<Client> {
    let groups = roles.contains(&Role::Approver).then(GroupName::owners).into_iter().collect();
    let new = NewUser { name: parse(user)?, roles: roles.iter().copied().collect(), groups };
    let invite = admin.add_user(&new).await?.invite;
    let signer = Signer::from(generate_key());
    let enrolment = Enrolment { invite, key: signer.public_key() };
    let session = Client::login(&admin.url(), &enrolment).await?;
    Ok(Client::new(admin.url(), admin.about().clone(), session.token, signer)?)
}

/// What a support agent is given: one tenant, and refunds of up to 100 USD without a person.
pub fn support_delegation(agent: &str, tenant: &str) -> anyhow::Result<NewDelegation> {
    Ok(NewDelegation {
        agent: parse(agent)?,
        expires: parse("24h")?,
        user: Some(parse("sam")?),
        tenant: Some(parse(tenant)?),
        workflow: Some(parse("support")?),
        purpose: Some("Answer customers' tickets".into()),
        capabilities: Vec::new(),
        data: Default::default(),
        limit: Some(parse("100.00 USD")?),
        budget: Some(parse("10000.00 USD")?),
        subject: None,
    })
}

pub fn parse<T: std::str::FromStr<Err = String>>(text: &str) -> anyhow::Result<T> {
    text.parse().map_err(|cause: String| anyhow!(cause))
}
